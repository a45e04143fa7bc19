//! The driver: plans a job, runs its stages in order, and aggregates the reports of their tasks.

use std::fmt;
use std::process::Command;

use super::executor::ClusterExecutor;
use super::partition::{MergedPartitions, merge_partitions};
use super::plan::{ClusterOptions, JobPlan, plan_count};
use super::protocol::{Record, corrupt_data_error};
use super::runner::StageRunner;
use crate::counter::Counter;
use crate::counts::{Counts, Provenance};
use crate::error::{Error, Result};
use crate::input::{InputStats, Inputs, is_url};
use crate::table::runtime::run_blocking;
use crate::table::write::{WriteRequest, validate_mode};
use crate::table::{Table, WriteOptions, WriteReport};

/// A job that is planned for a cluster. Dropping it stops the job and removes its scratch data.
pub struct ClusterJob {
    counter: Counter,
    plan: JobPlan,
    /// The statistics from listing the inputs, to which the tasks' statistics are added.
    listing_stats: InputStats,
    runner: StageRunner,
}

impl ClusterJob {
    /// Plans the splits and key ranges. Nothing is submitted yet.
    pub fn new(counter: &Counter, inputs: &Inputs, options: &ClusterOptions) -> Result<Self> {
        let plan = plan_count(counter, inputs, options)?;
        let runner = StageRunner::new(&plan, options, &counter.progress)?;
        Ok(Self { counter: counter.clone(), plan, listing_stats: inputs.stats(), runner })
    }

    /// Lists the splits of each task, and the command that would be submitted.
    pub fn describe(&self, destination: Option<&str>) -> Result<impl fmt::Display> {
        let task_count = self.plan.task_splits.len();
        let range_count = self.runner.key_ranges().len();
        let mut lines = vec![format!("{task_count} counting tasks, {range_count} key ranges")];
        for (task_index, splits) in self.plan.task_splits.iter().enumerate() {
            for split in splits {
                let path = split.source.path.display();
                let start = split.range.start;
                let end = start + split.size().unwrap_or(0);
                lines.push(format!("task {task_index}: {path} bytes {start}..{end}"));
            }
        }
        lines.push(format_command(&self.runner.build_count_command(destination)?)?);
        Ok(lines.join("\n"))
    }

    /// Counts on the cluster, and fetches the totals to this machine.
    pub fn count(self) -> Result<Counts> {
        self.runner.run_count_blocking(None)?;
        let range_count = self.runner.key_ranges().len();
        let mut merged = None;
        self.runner.fetch_totals(&mut |lines| {
            let records = lines.map(|line| Record::parse_line(&line?));
            merged = Some(merge_partitions(&self.counter, records, range_count)?);
            Ok(())
        })?;
        let MergedPartitions { counts, trailer } =
            merged.ok_or_else(|| corrupt_data_error("the totals are missing"))?;
        let mut input_stats = self.listing_stats;
        input_stats.merge_read_stats(&trailer.input_stats);
        Ok(counts.with_input(input_stats))
    }

    /// Counts into a new directory at `url`, with one part file for each key range. Concatenated in
    /// name order, the parts equal the output of a local count.
    pub fn save(self, url: &str) -> Result<()> {
        if !is_url(url.as_ref()) {
            return Err(Error::setting("output", format!("{url} is not a URL")));
        }
        self.runner.run_count_blocking(Some(url))
    }

    /// As [`Table::write`], but the tasks check and write the rows. Grouped counts are fetched, and
    /// written by this process.
    pub async fn write(
        self,
        table: &Table,
        options: &WriteOptions,
    ) -> Result<(WriteReport, InputStats)> {
        let provenance = self.counter.provenance();
        validate_mode(options, &provenance)?;
        if options.dry_run {
            let problem = "is not supported by ClusterJob::write; call ClusterJob::describe";
            return Err(Error::setting("dry_run", problem));
        }
        if provenance.group_by.is_some() {
            // Each group is a transaction, and stages for each would cost more than they save.
            let counts = run_blocking(move || self.count()).await?;
            return Ok((table.write(&counts, options).await?, counts.input().clone()));
        }
        self.runner.run_count().await?;
        let mut executor = ClusterExecutor::new(&self.runner, table)?;
        let (summary, read_stats) = executor.summarize_totals(options).await?;
        let mut stats = self.listing_stats;
        stats.merge_read_stats(&read_stats);
        let documents = provenance.documents.map(|_| stats.documents.unwrap_or(0));
        let provenance = Provenance { documents, ..provenance };
        let request =
            WriteRequest { options, summary: &summary, provenance: &provenance, dump: None };
        let report = table.writer().execute_write(&mut executor, request).await?;
        Ok((report, stats))
    }
}

/// Formats `command` with shell quoting.
fn format_command(command: &Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    shlex::try_join(words.iter().map(|word| &**word))
        .map_err(|error| Error::setting("arguments", format!("cannot be quoted: {error}")))
}
