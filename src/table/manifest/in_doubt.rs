//! The transactions that may still have requests in flight.
//!
//! Every mutation has its transaction's timestamp. A delayed one therefore cannot change a cell
//! with a later timestamp, but it can recreate a deleted cell. So a transaction that deletes first
//! rewrites every cell that an in-doubt transaction may touch, and then fences those transactions.
//! From then on, a cell with a fenced timestamp is stale.

use serde::{Deserialize, Serialize};

use super::records::WriteSet;
use crate::store::Timestamp;

/// The failure model's bound on a request's delay. No connection lasts this long.
const MAX_REQUEST_DELAY_MS: Timestamp = 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InDoubtTransaction {
    pub timestamp: Timestamp,
    #[serde(rename = "void")]
    pub is_fenced: bool,
    /// Set by the next writer, which is the first to know when the transaction stopped sending.
    #[serde(rename = "expires")]
    pub expires_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_set: WriteSet,
}

impl InDoubtTransaction {
    pub fn new(timestamp: Timestamp, write_set: WriteSet) -> Self {
        Self { timestamp, is_fenced: false, expires_at: None, write_set }
    }

    /// Sets `expires_at` if it is unset, given that nothing was sent after `last_active_at`.
    pub fn start_expiry(&mut self, last_active_at: Timestamp) {
        self.expires_at.get_or_insert(last_active_at + MAX_REQUEST_DELAY_MS);
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| now > expires_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_expires_a_day_after_it_was_last_active() {
        let mut transaction = InDoubtTransaction::new(1, None);
        assert!(!transaction.is_expired(9 * MAX_REQUEST_DELAY_MS));
        transaction.start_expiry(10);
        transaction.start_expiry(99);
        assert_eq!([86_400_010, 86_400_011].map(|now| transaction.is_expired(now)), [false, true]);
    }
}
