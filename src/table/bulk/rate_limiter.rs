//! Limits the rows per second: to the user's limit, and to the one derived from the server's hints.

use std::time::Duration;

use tokio::time::Instant;

use crate::store::RateLimitHint;

/// The bounds on one hint's factor, as in Google's Java client.
const MIN_FACTOR: f64 = 0.7;
const MAX_FACTOR: f64 = 1.3;

/// A full batch every ten seconds, which is that client's minimum.
const MIN_HINTED_RATE: f64 = 1000.0;

pub struct RateLimiter {
    user_rate: Option<f64>,
    /// `None` until the server first asks for a lower rate.
    hinted_rate: Option<f64>,
    /// When the rows that are reserved so far may all have been sent.
    reserved_until: Instant,
    last_adjusted_at: Instant,
    rows_since_adjustment: usize,
    next_adjustment_at: Instant,
}

impl RateLimiter {
    pub fn new(user_rate: Option<f64>) -> Self {
        let now = Instant::now();
        Self {
            user_rate,
            hinted_rate: None,
            reserved_until: now,
            last_adjusted_at: now,
            rows_since_adjustment: 0,
            next_adjustment_at: now,
        }
    }

    /// Returns when `row_count` more rows may be sent, or `None` if there is no limit.
    pub fn reserve_rows(&mut self, row_count: usize) -> Option<Instant> {
        let rate = self.user_rate.into_iter().chain(self.hinted_rate).reduce(f64::min)?;
        let duration = Duration::from_secs_f64(row_count as f64 / rate);
        self.reserved_until = self.reserved_until.max(Instant::now()) + duration;
        Some(self.reserved_until)
    }

    /// Ignores `hint` if `sent_at` precedes the last adjustment, as it describes the old rate.
    pub fn record_response(
        &mut self,
        row_count: usize,
        sent_at: Instant,
        hint: Option<RateLimitHint>,
    ) {
        self.rows_since_adjustment += row_count;
        let now = Instant::now();
        let is_current = now >= self.next_adjustment_at
            && now > self.last_adjusted_at
            && sent_at >= self.last_adjusted_at;
        let Some(hint) = hint.filter(|_| is_current) else { return };
        let factor = hint.factor.clamp(MIN_FACTOR, MAX_FACTOR);
        let seconds = (now - self.last_adjusted_at).as_secs_f64();
        let observed_rate = self.rows_since_adjustment as f64 / seconds;
        let rate = match self.hinted_rate {
            None if factor >= 1.0 => None,
            None => Some(observed_rate * factor),
            // A limit far above `observed_rate` would need many hints to take effect again.
            Some(hinted_rate) => Some(hinted_rate.min(2.0 * observed_rate) * factor),
        };
        self.hinted_rate = rate.map(|rate| rate.max(MIN_HINTED_RATE));
        self.last_adjusted_at = now;
        self.rows_since_adjustment = 0;
        self.next_adjustment_at = now + hint.period;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_hint_applies_once_a_period_and_within_bounds() {
        let mut limiter = RateLimiter::new(None);
        let mut rates = Vec::new();
        for factor in [2.0, 0.1, 0.5, 0.1, 0.9, 0.1, 9.0] {
            sleep(Duration::from_secs(1)).await;
            let hint = RateLimitHint { factor, period: Duration::from_secs(2) };
            limiter.record_response(10_000, Instant::now(), Some(hint));
            rates.push(limiter.hinted_rate.map(f64::round));
        }
        let limited = [7000.0, 7000.0, 6300.0, 6300.0, 8190.0].map(Some);
        assert_eq!(rates, [&[None, None], &limited[..]].concat());
        let delay = limiter.reserve_rows(2 * 8190).unwrap() - Instant::now();
        assert_eq!(delay.as_secs_f64().round(), 2.0);

        let before_adjustment = Instant::now() - Duration::from_secs(3);
        sleep(Duration::from_secs(2)).await;
        let hint = RateLimitHint { factor: 0.7, period: Duration::ZERO };
        limiter.record_response(1, before_adjustment, Some(hint));
        assert_eq!(limiter.hinted_rate.map(f64::round), Some(8190.0));
    }
}
