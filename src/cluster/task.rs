//! One task of a cluster job. It reads records from standard input, writes records to standard
//! output, and reports progress on standard error.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use super::hadoop;
use super::partition::{MergedPartitions, get_key_range, merge_partitions, write_partition};
use super::protocol::{
    JOB_FILE, JobSpec, Record, Stage, TableStage, corrupt_data_error, encode_task_error,
    read_json_file,
};
use crate::counter::Counter;
use crate::counts::Totals;
use crate::error::{Error, Result};
use crate::input::InputStats;
use crate::net::read_env_variable;
use crate::output::LineFormat;
use crate::progress::Progress;
use crate::table::Table;
use crate::table::metadata::key_list::{KeyList, list_row_keys};
use crate::table::write::InputSummary;
use crate::words::WordOptions;

const STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// Set by `spark_driver.py`.
const ONLY_ATTEMPT_VARIABLE: &str = "WORDCOUNT_ONLY_ATTEMPT";

/// Runs one task of the stage in `stage_file`, as the hidden `task` command does for an engine.
/// `stage_file` and the job's file are in `directory`. `format_error` formats the message that the
/// driver shows if the task fails.
pub fn run_task(
    stage_file: &str,
    directory: &Path,
    input: impl BufRead,
    mut output: impl Write + Send,
    mut log: impl Write + Send,
    format_error: impl Fn(&Error) -> String,
) -> Result<()> {
    let progress = Progress::default();
    let result = std::thread::scope(|scope| {
        let (_stop_sender, stop_receiver) = mpsc::channel();
        scope.spawn(|| report_status_until(stop_receiver, &progress, &mut log));
        let mut job: JobSpec = read_json_file(&directory.join(JOB_FILE))?;
        let stage = read_json_file(&directory.join(stage_file))?;
        let mut options = std::mem::take(&mut job.count_options);
        if !matches!(stage, Stage::Count) {
            // Later stages read no text, and large word lists would cost them time and memory.
            options.words = WordOptions::default();
        }
        let counter = Counter::with(options, &job.resources, &progress)?;
        let records =
            input.lines().map(|line| Record::parse_line(&line.map_err(corrupt_data_error)?));
        let task_counters = Task { job, counter }.execute_stage(stage, records, &mut output)?;
        output.flush().map_err(Error::Output)?;
        Ok(task_counters)
    });
    match result {
        Ok(task_counters) => {
            for TaskCounter { name, value } in task_counters {
                write_log(&mut log, &format!("reporter:counter:wordcount-bigtable,{name},{value}"));
            }
            Ok(())
        }
        Err(error) => {
            let line = encode_task_error(&format_error(&error));
            write_log(&mut log, &line);
            if let Err(cause) = hadoop::upload_task_error(&line) {
                write_log(&mut log, &format!("cannot send the error to the driver: {cause}"));
            }
            Err(error)
        }
    }
}

/// Writes a status line until `stop_receiver` disconnects. Hadoop shows the line in its UI, and
/// kills a task that reports nothing.
fn report_status_until(stop_receiver: Receiver<()>, progress: &Progress, log: &mut impl Write) {
    while stop_receiver.recv_timeout(STATUS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let (phase, completed, total) = progress.position();
        let total_suffix = total.map_or_default(|total| format!(" of {total}"));
        write_log(log, &format!("reporter:status:{phase:?} {completed}{total_suffix}"));
    }
}

/// Ignores write errors: the log affects no count, and there is no other stream to report them on.
fn write_log(log: &mut impl Write, line: &str) {
    let _ = writeln!(log, "{line}");
}

/// False if another attempt at this task may have left requests in flight.
fn is_only_attempt() -> bool {
    hadoop::is_only_attempt() || read_env_variable(ONLY_ATTEMPT_VARIABLE).is_some()
}

struct Task {
    job: JobSpec,
    counter: Counter,
}

/// An increment of one of the engine's counters. `COUNTER_NAMES` in `spark_driver.py` lists them.
struct TaskCounter {
    name: &'static str,
    value: u64,
}

impl Task {
    fn execute_stage(
        &self,
        stage: Stage,
        records: impl Iterator<Item = Result<Record>>,
        output: &mut (impl Write + Send),
    ) -> Result<Vec<TaskCounter>> {
        let Self { job, counter } = self;
        let to_task_counters =
            |totals: Totals| vec![TaskCounter { name: "Distinct words", value: totals.distinct }];
        let report = match stage {
            Stage::Count => return self.count_splits(records, output),
            Stage::Sum => {
                let MergedPartitions { counts, trailer } =
                    merge_partitions(counter, records, job.task_count)?;
                let totals = write_partition(
                    &counts,
                    &job.key_ranges,
                    trailer.range_index,
                    trailer.input_stats,
                    output,
                )?;
                return Ok(to_task_counters(totals));
            }
            Stage::Print => {
                let merged = merge_partitions(counter, records, job.task_count)?;
                return merged.counts.write(output, LineFormat::Tsv).map(to_task_counters);
            }
            Stage::Summarize { with_digest, with_keys } => {
                let totals = merge_partitions(counter, records, 1)?;
                let (summary, in_key_order) = InputSummary::compute(&totals.counts, with_digest)?;
                if with_keys {
                    self.write_keys(&list_row_keys(&in_key_order)?, output)?;
                }
                Record::Summary(summary, totals.trailer)
            }
            Stage::Table(stage) => {
                let totals = merge_partitions(counter, records, 1)?;
                let runtime = tokio::runtime::Runtime::new().map_err(Error::Resources)?;
                runtime.block_on(self.execute_table_stage(*stage, totals))?
            }
        };
        report.write_line(0, job.key_ranges.len(), output)?;
        Ok(match report {
            Record::Written { row_count, .. } => {
                vec![TaskCounter { name: "Rows written", value: row_count }]
            }
            _ => Vec::new(),
        })
    }

    fn count_splits(
        &self,
        records: impl Iterator<Item = Result<Record>>,
        output: &mut impl Write,
    ) -> Result<Vec<TaskCounter>> {
        let [Record::Splits(splits)] = &records.collect::<Result<Vec<_>>>()?[..] else {
            return Err(corrupt_data_error("expected exactly one list of splits"));
        };
        let counts = self.counter.count_task_splits(splits)?;
        let key_ranges = &self.job.key_ranges;
        let write_range = |range_index| {
            let input_stats =
                if range_index == 0 { counts.input().clone() } else { InputStats::default() };
            write_partition(&counts, key_ranges, range_index, input_stats, output)
        };
        let totals: Totals = (0..key_ranges.len()).map(write_range).sum::<Result<_>>()?;
        Ok(vec![
            TaskCounter { name: "Bytes read", value: counts.input().bytes },
            TaskCounter { name: "Words", value: totals.words },
            TaskCounter { name: "Combined counts", value: totals.distinct },
        ])
    }

    fn write_keys(&self, keys: &KeyList, output: &mut impl Write) -> Result<()> {
        for chunk_index in 0..keys.get_chunk_count() {
            let record = Record::Keys(keys.read_values(chunk_index)?);
            record.write_line(0, self.job.key_ranges.len(), output)?;
        }
        Ok(())
    }

    async fn execute_table_stage(
        &self,
        stage: TableStage,
        totals: MergedPartitions,
    ) -> Result<Record> {
        let TableStage { kind, table, spec } = stage;
        let MergedPartitions { counts, trailer } = totals;
        let writer = Table::with(table, &self.counter.progress).await?.writer();
        let range = get_key_range(&self.job.key_ranges, trailer.range_index)?;
        let Some(kind) = kind else {
            return Ok(Record::PlanStats(writer.plan_range(&counts, range, &spec).await?.stats));
        };
        let tracker = writer.mutate_range(kind, &counts, range, &spec).await?;
        Ok(Record::Written {
            row_count: tracker.get_acknowledged_rows(),
            all_acknowledged: tracker.are_all_resolved() && is_only_attempt(),
        })
    }
}
