//! What the driver must know of the totals before it writes them to a table.

use super::protocol::{Record, Stage, corrupt_data_error};
use super::runner::StageRunner;
use crate::error::Result;
use crate::input::InputStats;
use crate::table::WriteOptions;
use crate::table::metadata::key_list::KeyList;
use crate::table::write::InputSummary;

/// The merged records of `Stage::Summarize`.
pub struct JobSummary {
    pub input: InputSummary,
    pub read_stats: InputStats,
    /// The row keys of a batch. It stays empty in the other modes.
    pub keys: KeyList,
    key_count: u64,
    report_count: usize,
}

impl JobSummary {
    /// `runner` must have finished `run_count`. `keys` is an empty list.
    pub async fn compute(
        runner: &StageRunner,
        options: &WriteOptions,
        keys: KeyList,
    ) -> Result<Self> {
        let with_keys = options.mode.get_batch_name().is_some();
        let stage = Stage::Summarize { with_digest: options.needs_digest(), with_keys };
        let empty = Self {
            input: InputSummary::default(),
            read_stats: InputStats::default(),
            keys,
            key_count: 0,
            report_count: 0,
        };
        let summary = runner.fold_stage(stage, empty, Self::merge_record).await?;
        runner.check_report_count(summary.report_count)?;
        // A removal would leave the counts of the keys that the list lacks.
        let distinct = summary.input.totals.distinct;
        if with_keys && summary.key_count != distinct {
            let reason = format!("{} of {distinct} row keys arrived", summary.key_count);
            return Err(corrupt_data_error(reason));
        }
        Ok(summary)
    }

    fn merge_record(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Keys(keys) => {
                self.key_count += keys.len() as u64;
                keys.iter().try_for_each(|key| self.keys.push(key))?;
            }
            Record::Summary(range_summary, trailer) => {
                self.input.merge(range_summary);
                self.read_stats.merge_read_stats(&trailer.input_stats);
                self.report_count += 1;
            }
            _ => return Err(corrupt_data_error("expected row keys or a summary record")),
        }
        Ok(())
    }
}
