//! Write permits: the deadline until which a writer may send.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};

/// A point in time on two clocks. The monotonic clock stops while the machine is suspended, and
/// the wall clock can be set back, so the deadline has passed when either clock reaches it.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub monotonic: Instant,
    wall: SystemTime,
}

impl Deadline {
    pub fn now() -> Self {
        Self { monotonic: Instant::now(), wall: SystemTime::now() }
    }

    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self { monotonic: self.monotonic + duration, wall: self.wall + duration }
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

/// Sets the deadline of all the permits that it issues.
#[derive(Clone)]
pub struct PermitIssuer {
    deadline: watch::Sender<Deadline>,
}

impl PermitIssuer {
    pub fn until(deadline: Deadline) -> Self {
        Self { deadline: watch::Sender::new(deadline) }
    }

    pub fn issue_permit(&self) -> WritePermit {
        WritePermit { deadline: self.deadline.subscribe() }
    }

    pub fn extend(&self, deadline: Deadline) {
        self.deadline.send_replace(deadline);
    }

    pub fn revoke(&self) {
        self.deadline.send_replace(Deadline::now());
    }
}

#[derive(Clone)]
pub struct WritePermit {
    deadline: watch::Receiver<Deadline>,
}

impl WritePermit {
    pub fn check(&self) -> Result<()> {
        if self.deadline.borrow().has_passed() { Err(Error::LeaseLost) } else { Ok(()) }
    }

    /// Runs `future`, and drops it as soon as the permit expires.
    pub async fn run_while_valid<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.clone().wait_for_expiry() => Err(Error::LeaseLost),
            result = future => result,
        }
    }

    async fn wait_for_expiry(mut self) {
        loop {
            let deadline = self.deadline.borrow_and_update().monotonic;
            tokio::select! {
                biased;
                Ok(()) = self.deadline.changed() => {}
                () = sleep_until(deadline) => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permit_expires_while_the_machine_is_suspended() {
        let hour_from_now = Deadline::now().plus(Duration::from_secs(3600));
        let issuer = PermitIssuer::until(hour_from_now);
        assert!(issuer.issue_permit().check().is_ok());
        issuer.extend(Deadline { wall: SystemTime::now(), ..hour_from_now });
        assert!(issuer.issue_permit().check().is_err());
    }
}
