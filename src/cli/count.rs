//! The main command: validate the options, count, and write the result.

use std::path::Path;
use std::time::Instant;

use wordcount_bigtable::{
    ClusterJob, Counter, Counts, Error, Inputs, MaintenanceOptions, Order, Resources, Result,
    Table, TableOptions, WriteOptions, is_url,
};

use super::args::{CountArgs, CountsFormat};
use super::destination::Destination;
use super::exit::{
    CommandOutcome, SHUTDOWN_GRACE_PERIOD, get_exit_code, install_cluster_shutdown_handler,
    install_shutdown_handler, is_signalled, print_message,
};
use super::keep::keep_counts_if_expensive;
use super::runtime::build_runtime;
use super::stats::StatsFile;
use super::status::StatusDisplay;
use super::summary::Summary;
use super::{advice, print};

pub fn execute_count(args: &CountArgs) -> Result<CommandOutcome> {
    let Some(path) = &args.stats_json else {
        return count_and_summarize(args, None).map(|_| CommandOutcome::Success);
    };
    let mut stats = StatsFile::new(path, &args.named_files())?;
    match count_and_summarize(args, Some(&mut stats)) {
        Ok(summary) => stats.write(&summary).map(|()| CommandOutcome::Success),
        Err(error) => {
            if let Err(stats_error) =
                stats.write_failure(&advice::format_error(&error), get_exit_code(&error))
                && stats_error.to_string() != error.to_string()
            {
                print_message(&format!("error: {stats_error}"));
            }
            Err(error)
        }
    }
}

fn count_and_summarize(args: &CountArgs, stats: Option<&mut StatsFile>) -> Result<Summary> {
    args.check_batch_name_is_not_input()?;
    let started = Instant::now();
    let status = StatusDisplay::new(args.running.quiet);
    // With an engine, the limits are the tasks'.
    let resources =
        if args.cluster.engine.is_some() { Resources::default() } else { args.running.resources() };
    let counter =
        Counter::with(args.text.to_count_options(&args.running)?, &resources, &status.progress)?;
    let inputs = match &args.kept {
        Some(kept) => counter.list([kept])?,
        None if args.new_files => counter.list_metadata(&args.text.inputs)?,
        None => {
            args.text.list_inputs(&counter).map_err(|error| args.add_missing_input_advice(error))?
        }
    };
    if let Some(stats) = stats {
        stats.claim(inputs.paths())?;
    }

    let mut job = CountJob { args, status, counter, inputs };
    let counted = match &args.table {
        Some(name) => job.count_to_table(name)?,
        None => job.count_to_text()?,
    };
    job.status.clear();
    let has_counts = counted.is_some();
    let summary = Summary {
        counts_ngrams: args.text.counts_ngrams(),
        min_count: args.text.min_count.unwrap_or(0),
        dry_run: args.dry_run,
        retries: job.status.progress.retries(),
        seconds: started.elapsed().as_secs_f64(),
        ..counted.unwrap_or_default()
    };
    if has_counts && args.dry_run {
        print::print_text(&summary.to_string())?;
    } else if has_counts {
        job.status.print_note(&summary.to_string());
    }
    Ok(summary)
}

/// Its methods return no summary if the counts do not come to this process.
struct CountJob<'a> {
    args: &'a CountArgs,
    status: StatusDisplay,
    counter: Counter,
    inputs: Inputs,
}

impl CountJob<'_> {
    fn count_to_table(&mut self, name: &str) -> Result<Option<Summary>> {
        let runtime = build_runtime()?;
        let mut write = self.args.write_options();
        let options = TableOptions {
            max_rows_per_second: self.args.max_rows_per_second,
            ..self.args.server.to_table_options(name, &self.args.running)?
        };
        let table = runtime.block_on(Table::with(options, &self.status.progress))?;
        self.status.print_note(&format!("Destination: {table}"));
        if self.args.new_files {
            let options = MaintenanceOptions {
                dry_run: write.dry_run,
                resources: self.args.running.resources(),
            };
            let (inputs, new_files) = runtime
                .block_on(table.select_new_files(std::mem::take(&mut self.inputs), &options))?;
            self.inputs = inputs;
            write.new_files = Some(new_files);
        }
        let new_files = write.new_files.as_ref();
        let has_input = new_files.is_none_or(|files| files.new_count() > 0);
        let uses_cluster = has_input && self.args.cluster.engine.is_some();
        if uses_cluster {
            runtime.block_on(table.check(&self.counter, &write))?;
        }
        let cluster_job = if uses_cluster { self.plan_cluster_job()? } else { None };
        let summary = match cluster_job {
            Some(job) if write.dry_run => return self.print_job_description(&job, None),
            Some(job) => {
                let (report, input) = runtime.block_on(job.write(&table, &write))?;
                Summary::from_write_report(input, &report, table.cbt_command())
            }
            None => runtime.block_on(self.count_and_write(&table, &write))?,
        };
        let files_known = new_files.map(|files| files.known_count() as u64);
        Ok(Some(Summary { files_known, ..summary }))
    }

    async fn count_and_write(&mut self, table: &Table, options: &WriteOptions) -> Result<Summary> {
        let started = Instant::now();
        let inputs = std::mem::take(&mut self.inputs);
        let counts = match &self.args.kept {
            Some(path) => Counts::read_kept(path, &self.args.running.resources())?,
            None => table.check_and_count(&self.counter, inputs, options).await?,
        };
        let counting_time = started.elapsed();
        let timeout_message = "rows may be unwritten, so run the same command again to finish";
        install_shutdown_handler(&self.status.progress, SHUTDOWN_GRACE_PERIOD, timeout_message)?;
        let written = table.write(&counts, options).await;
        // Kept counts would not record their files, which would then be counted again.
        let can_keep = self.args.kept.is_none() && !self.args.new_files;
        if written.is_err() && can_keep && !is_signalled() {
            self.status.clear();
            keep_counts_if_expensive(self.args, &counts, counting_time);
        }
        Summary::from_write_report(counts.input().clone(), &written?, table.cbt_command())
            .with_groups_of(&counts)
    }

    fn count_to_text(&mut self) -> Result<Option<Summary>> {
        let args = self.args;
        let output = args.output.directory.as_deref();
        if let Some(url) = output.filter(|path| is_url(path)).and_then(Path::to_str)
            && let Some(job) = self.plan_cluster_job()?
        {
            return self.count_to_url(job, url);
        }
        if args.dry_run && args.cluster.engine.is_none() && output.is_none() {
            return Err(Error::setting("dry_run", "needs --table, --output or --engine"));
        }
        let destination =
            Destination::new(&args.output, args.replace, &self.inputs, &self.status.progress)?;
        let counts = match self.plan_cluster_job()? {
            Some(job) if args.dry_run => return self.print_job_description(&job, None),
            Some(job) => job.count()?,
            None if let Some(n) = args.top => self.counter.count_top(&self.inputs, n)?,
            None => self.counter.count(&self.inputs)?,
        };
        self.status.clear();
        let totals = if args.dry_run {
            counts.totals()?
        } else {
            destination.write_counts(&counts, args.sort.order(), args.top)?
        };
        Summary::new(counts.input().clone(), totals).with_groups_of(&counts).map(Some)
    }

    fn count_to_url(&mut self, job: ClusterJob, url: &str) -> Result<Option<Summary>> {
        let local_only = [
            ("replace", self.args.replace),
            ("stats_json", self.args.stats_json.is_some()),
            ("sort", self.args.sort.order() != Order::Word),
            ("top", self.args.top.is_some()),
            ("format", self.args.output.format.is_some_and(|it| it != CountsFormat::Tsv)),
        ];
        if let Some((name, _)) = local_only.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Error::setting(name, "needs a local --output"));
        }
        if self.args.dry_run {
            return self.print_job_description(&job, Some(url));
        }
        job.save(url)?;
        self.status.print_note(&format!("Wrote {url}"));
        Ok(None)
    }

    fn plan_cluster_job(&self) -> Result<Option<ClusterJob>> {
        let Some(options) = self.args.cluster.to_cluster_options(&self.args.running)? else {
            return Ok(None);
        };
        install_cluster_shutdown_handler(&self.status.progress)?;
        ClusterJob::new(&self.counter, &self.inputs, &options).map(Some)
    }

    fn print_job_description(
        &mut self,
        job: &ClusterJob,
        url: Option<&str>,
    ) -> Result<Option<Summary>> {
        self.status.clear();
        print::print_text(&job.describe(url)?.to_string())?;
        Ok(None)
    }
}
