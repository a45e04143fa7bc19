//! Bounds the requests in flight with a congestion window, and applies the rate limit.

use std::sync::Mutex;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::rate_limiter::RateLimiter;
use crate::parallel::lock;
use crate::store::RateLimitHint;

/// A slow start, as the server's load is unknown.
const INITIAL_WINDOW: f64 = 2.0;

pub struct FlowController {
    max_window: f64,
    state: Mutex<FlowState>,
    slot_released: Notify,
}

struct FlowState {
    /// The weight that may be in flight. It doubles each round trip until the first backpressure.
    /// From then on backpressure halves it, and it grows by one each round trip.
    window: f64,
    in_flight: usize,
    last_halved_at: Option<Instant>,
    rate_limiter: RateLimiter,
}

/// The right to have one request in flight.
pub struct RequestSlot<'a> {
    controller: &'a FlowController,
    row_count: usize,
    weight: usize,
    sent_at: Instant,
}

impl FlowController {
    pub fn new(max_window: usize, rows_per_second: Option<f64>) -> Self {
        let max_window = max_window as f64;
        let state = Mutex::new(FlowState {
            window: INITIAL_WINDOW.min(max_window),
            in_flight: 0,
            last_halved_at: None,
            rate_limiter: RateLimiter::new(rows_per_second),
        });
        Self { max_window, state, slot_released: Notify::new() }
    }

    /// Waits until a request of `row_count` rows may be sent. It occupies `weight` of the window.
    pub async fn acquire_slot(&self, row_count: usize, weight: usize) -> RequestSlot<'_> {
        loop {
            let released = self.slot_released.notified();
            if self.try_acquire(weight) {
                break;
            }
            released.await;
        }
        let mut slot = RequestSlot { controller: self, row_count, weight, sent_at: Instant::now() };
        let send_at = lock(&self.state).rate_limiter.reserve_rows(row_count);
        if let Some(send_at) = send_at {
            slot.sent_at = send_at;
            sleep_until(send_at).await;
        }
        slot
    }

    fn try_acquire(&self, weight: usize) -> bool {
        let mut state = lock(&self.state);
        let fits = state.in_flight == 0 || (state.in_flight + weight) as f64 <= state.window;
        if fits {
            state.in_flight += weight;
        }
        fits
    }
}

impl RequestSlot<'_> {
    pub fn release(self, has_backpressure: bool, hint: Option<RateLimitHint>) {
        let mut state = lock(&self.controller.state);
        state.rate_limiter.record_response(self.row_count, self.sent_at, hint);
        if !has_backpressure {
            let growth = if state.last_halved_at.is_none() { 1.0 } else { 1.0 / state.window };
            state.window = (state.window + growth).min(self.controller.max_window);
        } else if state.last_halved_at.is_none_or(|halved_at| self.sent_at >= halved_at) {
            // A request that was sent before the last halving says nothing about the new window.
            state.window = (state.window / 2.0).max(1.0);
            state.last_halved_at = Some(Instant::now());
        }
    }
}

impl Drop for RequestSlot<'_> {
    fn drop(&mut self) {
        lock(&self.controller.state).in_flight -= self.weight;
        self.controller.slot_released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    fn fill_window(controller: &FlowController) -> Vec<RequestSlot<'_>> {
        std::iter::from_fn(|| controller.acquire_slot(1, 1).now_or_never()).collect()
    }

    #[tokio::test]
    async fn the_window_starts_small_and_backpressure_halves_it_once_a_round_trip() {
        let controller = FlowController::new(16, None);
        let backpressure = [false, false, false, true, true, false, false, false];
        let windows = backpressure.map(|has_backpressure| {
            let slots = fill_window(&controller);
            let window = slots.len();
            std::thread::sleep(Duration::from_millis(1));
            slots.into_iter().for_each(|slot| slot.release(has_backpressure, None));
            window
        });
        assert_eq!(windows, [2, 4, 8, 16, 8, 4, 4, 5]);
    }
}
