//! What every transaction on one table shares.

use super::planner::{Planner, PriorContent};
use crate::counts::Counts;
use crate::error::Result;
use crate::net::permit::WritePermit;
use crate::store::Timestamp;
use crate::table::bulk::BulkSender;
use crate::table::client::Client;
use crate::table::lease::LeaseTiming;

pub struct Writer {
    pub client: Client,
    pub timing: LeaseTiming,
    pub max_rows_per_second: Option<f64>,
}

impl Writer {
    pub(super) fn make_planner(&self, counts: Counts, prior_content: PriorContent) -> Planner {
        Planner::new(&self.client, counts, prior_content, self.max_rows_per_second)
    }

    pub(super) fn make_sender(
        &self,
        permit: WritePermit,
        timestamp: Timestamp,
    ) -> Result<BulkSender> {
        let Client { store, retry, .. } = &self.client;
        let drain_time = self.timing.safety_margin();
        BulkSender::new(&**store, retry, permit, drain_time, timestamp, self.max_rows_per_second)
    }
}
