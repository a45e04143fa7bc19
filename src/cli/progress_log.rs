//! Progress lines for a long job whose standard error is not a terminal.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use wordcount_bigtable::Phase;

/// A job that finishes sooner logs nothing.
const INITIAL_DELAY: Duration = Duration::from_secs(10);
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// All times are offsets from the start of the job.
#[derive(Default)]
pub struct ProgressLog {
    phase: Phase,
    phase_start_time: Duration,
    /// `None` until the first line of `phase`.
    last_line_time: Option<Duration>,
}

impl ProgressLog {
    /// Returns the line that is due at `now`, if any.
    pub fn next_line(
        &mut self,
        now: Duration,
        phase: &Phase,
        completed: u64,
        total: Option<u64>,
    ) -> Option<String> {
        if *phase != self.phase {
            *self = Self { phase: phase.clone(), phase_start_time: now, last_line_time: None };
        }
        if now < INITIAL_DELAY || self.last_line_time.is_some_and(|last| now < last + LOG_INTERVAL)
        {
            return None;
        }
        let elapsed = now - self.phase_start_time;
        let format_bytes = |bytes| HumanBytes(bytes).to_string();
        let format_rows = |rows| format!("{} rows", HumanCount(rows));
        let line = match phase {
            Phase::Counting => {
                format!("Counting: {}", format_progress(completed, total, elapsed, format_bytes))
            }
            Phase::Scanning => {
                format!(
                    "Reading the table: {}",
                    format_progress(completed, total, elapsed, format_rows)
                )
            }
            Phase::Writing => {
                format!("Writing: {}", format_progress(completed, total, elapsed, format_rows))
            }
            // The start of these two phases is printed by `ProgressRenderer::announce_phase`.
            Phase::Stage(name) if elapsed >= LOG_INTERVAL => {
                format!("Cluster stage {name}: {} so far", HumanDuration(elapsed))
            }
            Phase::Waiting(_) if elapsed >= LOG_INTERVAL => {
                format!("Waiting for the other writer: {} so far", HumanDuration(elapsed))
            }
            _ => return None,
        };
        self.last_line_time = Some(now);
        Some(line)
    }
}

fn format_progress(
    completed: u64,
    total: Option<u64>,
    elapsed: Duration,
    format_amount: fn(u64) -> String,
) -> String {
    let mut text = format_amount(completed);
    if let Some(total) = total {
        text += &format!(" of {}", format_amount(total));
    }
    if completed == 0 || elapsed.is_zero() {
        return text;
    }
    let rate = completed as f64 / elapsed.as_secs_f64();
    text += &format!(", {}/s", format_amount(rate as u64));
    let seconds_left = total.map(|total| total.saturating_sub(completed) as f64 / rate);
    if let Some(Ok(remaining)) = seconds_left.map(Duration::try_from_secs_f64) {
        text += &format!(", about {} left", HumanDuration(remaining));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_job_logs_each_phase_and_every_30_seconds() {
        let mut log = ProgressLog::default();
        let mut lines = Vec::new();
        for second in 0..100 {
            let (phase, completed, total) = match second {
                0..50 => (Phase::Counting, second << 20, Some(50 << 20)),
                50..55 => (Phase::Scanning, 0, None),
                _ => (Phase::Writing, (second - 55) * 100, Some(5000)),
            };
            let line = log.next_line(Duration::from_secs(second), &phase, completed, total);
            lines.extend(line.map(|line| format!("{second} {line}")));
        }
        let expected = [
            "10 Counting: 10.00 MiB of 50.00 MiB, 1.00 MiB/s, about 40 seconds left",
            "40 Counting: 40.00 MiB of 50.00 MiB, 1.00 MiB/s, about 10 seconds left",
            "50 Reading the table: 0 rows",
            "55 Writing: 0 rows of 5,000 rows",
            "85 Writing: 3,000 rows of 5,000 rows, 100 rows/s, about 20 seconds left",
        ];
        assert_eq!(lines, expected);
    }
}
