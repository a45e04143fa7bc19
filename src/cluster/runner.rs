//! Runs the stages of one job through its launcher, from blocking or async code.

use std::process::Command;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::engine::{LaunchContext, Launcher, LineConsumer, StagingDirectory};
use super::hadoop::HadoopLauncher;
use super::plan::{ClusterOptions, Engine, JobPlan};
use super::protocol::{Record, Stage, corrupt_data_error};
use super::spark::SparkLauncher;
use crate::error::{Error, Result};
use crate::key_range::KeyRange;
use crate::parallel::lock;
use crate::progress::{Phase, Progress};
use crate::table::runtime::run_blocking;

/// Dropping it stops the job and removes its scratch data.
pub struct StageRunner {
    launcher: SharedLauncher,
    key_ranges: Vec<KeyRange>,
    progress: Progress,
    /// A child of the token of `progress`, so that stopping the job does not cancel the caller.
    cancellation: CancellationToken,
}

impl StageRunner {
    /// Stages the job's files on this machine. Nothing is submitted yet.
    pub fn new(plan: &JobPlan, options: &ClusterOptions, progress: &Progress) -> Result<Self> {
        let cancellation = progress.cancellation_token().child_token();
        let context = LaunchContext {
            staging: StagingDirectory::create(&options.program, &plan.spec, &plan.task_splits)?,
            engine_arguments: options.arguments.clone(),
            range_count: plan.spec.key_ranges.len(),
            cancellation: cancellation.clone(),
        };
        let launcher: Box<dyn Launcher> = match options.engine {
            Engine::Hadoop => Box::new(HadoopLauncher::new(context)),
            Engine::Spark => Box::new(SparkLauncher::new(context)),
        };
        Ok(Self {
            launcher: SharedLauncher { launcher: Arc::new(Mutex::new(Some(launcher))) },
            key_ranges: plan.spec.key_ranges.clone(),
            progress: progress.clone(),
            cancellation,
        })
    }

    pub fn key_ranges(&self) -> &[KeyRange] {
        &self.key_ranges
    }

    /// See [`Launcher::build_count_command`].
    pub fn build_count_command(&self, destination: Option<&str>) -> Result<Command> {
        self.launcher.with_lock(|launcher| launcher.build_count_command(destination))
    }

    /// See [`Launcher::run_count`].
    pub fn run_count_blocking(&self, destination: Option<&str>) -> Result<()> {
        self.begin_stage("count");
        self.launcher.with_lock(|launcher| launcher.run_count(destination))
    }

    /// Runs the count and sum stages, and leaves the totals on the cluster for `run_stage`.
    pub async fn run_count(&self) -> Result<()> {
        self.begin_stage("count");
        let launcher = self.launcher.clone();
        run_blocking(move || launcher.with_lock(|launcher| launcher.run_count(None))).await
    }

    /// See [`Launcher::fetch_totals`].
    pub fn fetch_totals(&self, consumer: LineConsumer) -> Result<()> {
        self.begin_stage("fetch");
        self.launcher.with_lock(|launcher| launcher.fetch_totals(consumer))
    }

    /// Runs `stage` on the totals, and returns exactly one record for each key range.
    pub async fn run_stage(&self, stage: Stage) -> Result<Vec<Record>> {
        let push_record = |records: &mut Vec<Record>, record| {
            records.push(record);
            Ok(())
        };
        let records = self.fold_stage(stage, Vec::new(), push_record).await?;
        self.check_report_count(records.len())?;
        Ok(records)
    }

    /// Runs `stage` on the totals, and folds its records into `state`, off the runtime's threads.
    pub async fn fold_stage<S: Send + 'static>(
        &self,
        stage: Stage,
        mut state: S,
        visit: fn(&mut S, Record) -> Result<()>,
    ) -> Result<S> {
        self.begin_stage(stage.name());
        let launcher = self.launcher.clone();
        run_blocking(move || {
            launcher.with_lock(|launcher| {
                launcher.run_stage(&stage, &mut |lines| {
                    for line in lines {
                        visit(&mut state, Record::parse_line(&line?)?)?;
                    }
                    Ok(())
                })
            })?;
            Ok(state)
        })
        .await
    }

    /// Fails unless `report_count` is the number of key ranges.
    pub fn check_report_count(&self, report_count: usize) -> Result<()> {
        let range_count = self.key_ranges.len();
        if report_count != range_count {
            let reason = format!("{report_count} of {range_count} key ranges reported");
            return Err(corrupt_data_error(reason));
        }
        Ok(())
    }

    fn begin_stage(&self, name: &str) {
        tracing::info!(stage = name, key_ranges = self.key_ranges.len(), "starting cluster stage");
        self.progress.begin_phase(Phase::Stage(name.into()), None);
    }
}

impl Drop for StageRunner {
    fn drop(&mut self) {
        // If the lease was lost, a stage may still be running. Taking the lock waits for it to stop.
        self.cancellation.cancel();
        lock(&self.launcher.launcher).take();
        self.progress.begin_phase(Phase::Idle, None);
    }
}

/// Shared with the threads that run stages. The `Option` lets `StageRunner::drop` drop the launcher
/// even while such a thread holds a clone.
#[derive(Clone)]
struct SharedLauncher {
    launcher: Arc<Mutex<Option<Box<dyn Launcher>>>>,
}

impl SharedLauncher {
    fn with_lock<T>(&self, operation: impl FnOnce(&mut dyn Launcher) -> Result<T>) -> Result<T> {
        operation(lock(&self.launcher).as_deref_mut().ok_or(Error::Cancelled)?)
    }
}
