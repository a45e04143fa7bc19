//! Shows a running job on standard error: notes, and a progress bar or progress lines.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use wordcount_bigtable::{Phase, Progress, escape_controls};

use super::exit::print_message;
use super::progress_log::ProgressLog;

const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

/// The bar of the live `Status`. It is global because any thread may log an event.
static ACTIVE_BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Prints `message` without corrupting the progress bar, if one is shown.
pub fn print_above_progress_bar(message: &str) {
    let active_bar = ACTIVE_BAR.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match active_bar {
        Some(bar) => bar.suspend(|| print_message(message)),
        None => print_message(message),
    }
}

fn replace_active_bar(bar: Option<ProgressBar>) -> Option<ProgressBar> {
    std::mem::replace(&mut ACTIVE_BAR.lock().unwrap_or_else(PoisonError::into_inner), bar)
}

pub struct StatusDisplay {
    pub progress: Progress,
    quiet: bool,
    render_thread: Option<RenderThread>,
}

struct RenderThread {
    /// Dropping it stops the thread.
    stop_sender: mpsc::Sender<()>,
    handle: JoinHandle<()>,
}

impl StatusDisplay {
    pub fn new(quiet: bool) -> Self {
        let progress = Progress::default();
        let renderer = ProgressRenderer {
            progress: progress.clone(),
            bar: ProgressBar::hidden(),
            quiet,
            shows_bar: !quiet && io::stderr().is_terminal(),
        };
        replace_active_bar(Some(renderer.bar.clone()));
        let (stop_sender, stop_receiver) = mpsc::channel();
        // If no thread can be spawned, the job runs without a progress display.
        let handle =
            std::thread::Builder::new().spawn(move || renderer.render_until(stop_receiver));
        let render_thread = handle.ok().map(|handle| RenderThread { stop_sender, handle });
        Self { progress, quiet, render_thread }
    }

    pub fn print_note(&self, message: &str) {
        if !self.quiet {
            print_above_progress_bar(message);
        }
    }

    /// Removes the progress bar. Call it before writing to standard output.
    pub fn clear(&mut self) {
        let Some(RenderThread { stop_sender, handle }) = self.render_thread.take() else { return };
        drop(stop_sender);
        handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if let Some(bar) = replace_active_bar(None) {
            bar.finish_and_clear();
        }
    }
}

impl Drop for StatusDisplay {
    fn drop(&mut self) {
        self.clear();
    }
}

struct ProgressRenderer {
    progress: Progress,
    bar: ProgressBar,
    quiet: bool,
    shows_bar: bool,
}

impl ProgressRenderer {
    /// Returns when `stop_receiver` disconnects.
    fn render_until(&self, stop_receiver: Receiver<()>) {
        let start_time = Instant::now();
        let mut log = (!self.quiet && !self.shows_bar).then(ProgressLog::default);
        let mut displayed_phase = Phase::Idle;
        while stop_receiver.recv_timeout(REFRESH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let (phase, completed, total) = self.progress.position();
            if let Some(log) = &mut log
                && let Some(line) = log.next_line(start_time.elapsed(), &phase, completed, total)
            {
                print_message(&line);
            }
            if phase != displayed_phase {
                self.announce_phase(&phase);
                if self.shows_bar {
                    self.reset_bar(&phase, total);
                }
                displayed_phase = phase;
            }
            self.bar.set_position(completed);
            self.bar.tick();
        }
    }

    fn announce_phase(&self, phase: &Phase) {
        match phase {
            // Printed even with --quiet, because the command would otherwise appear to hang.
            Phase::Waiting(holder) => print_above_progress_bar(&format!(
                "Waiting: {} holds this table's lease. If it has died, the lease expires in seconds.",
                escape_controls(holder)
            )),
            Phase::Stage(name) if !self.quiet => {
                print_above_progress_bar(&format!("Cluster stage: {name}"));
            }
            _ => {}
        }
    }

    fn reset_bar(&self, phase: &Phase, total: Option<u64>) {
        let template = match (phase, total) {
            (Phase::Counting, Some(_)) => {
                "Counting {bar:24} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left"
            }
            (Phase::Counting, None) => "Counting {spinner} {bytes}, {bytes_per_sec}",
            (Phase::Scanning, _) => "Reading the table {spinner} {human_pos} rows",
            (Phase::Writing, _) => "Writing  {bar:24} {human_pos}/{human_len} rows, {eta} left",
            (Phase::Waiting(_) | Phase::Stage(_), _) => "{spinner} {elapsed}",
            _ => "",
        };
        let Ok(style) = ProgressStyle::with_template(template) else { return };
        self.bar.set_style(style);
        self.bar.reset();
        self.bar.set_length(total.unwrap_or(0));
        if self.bar.is_hidden() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}
