//! Assigns input splits to tasks, and partitions the key space into ranges of similar size.

use std::path::PathBuf;

use super::protocol::JobSpec;
use super::shuffle::MAX_KEY_RANGES;
use crate::counter::{CountOptions, Counter};
use crate::counts::Resources;
use crate::error::{Error, InputProblem, Result};
use crate::input::splits::Split;
use crate::input::{Inputs, Source, is_url};
use crate::key_range::KeyRange;
use crate::words::MemoryFootprint;
use crate::words::rules::get_list_footprint;

/// A core counts about this many bytes in the time that an engine takes to start a task.
const MIN_TASK_BYTES: u64 = 1 << 30;
const MAX_TASK_BYTES: u64 = 8 << 30;
const MAX_TASKS: usize = 100_000;

/// The cost of opening a file, as the number of bytes that take as long to count.
const FILE_OPEN_COST: u64 = 256 << 10;

/// The number of input positions that are sampled to choose the key ranges.
const SAMPLE_COUNT: usize = 64;

/// This and the task's JVM fit in the default container size of 1 GiB.
const DEFAULT_TASK_MEMORY: u64 = 384 << 20;

/// The engine that runs the tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Hadoop Streaming, through `mapred` and `hadoop` on the PATH.
    Hadoop,
    /// Spark, through `spark-submit` on the PATH.
    Spark,
}

/// How to run a job on a cluster.
#[derive(Clone, Debug)]
pub struct ClusterOptions {
    /// The engine.
    pub engine: Engine,
    /// Options for `spark-submit`, or Hadoop's generic options such as `-D`.
    pub arguments: Vec<String>,
    /// The number of counting tasks. By default each task gets 1 to 8 GiB of input, or one tablet
    /// if the job has no input.
    pub tasks: Option<usize>,
    /// The limits of each task. The default is one thread, its working directory, and 384 MiB or
    /// what large word lists need.
    pub resources: Resources,
    /// The `wordcount-bigtable` binary that the tasks run.
    pub program: PathBuf,
}

impl ClusterOptions {
    fn resolve_task_count(&self, default: usize) -> Result<usize> {
        let task_count = self.tasks.unwrap_or(default.clamp(1, MAX_TASKS));
        if !(1..=MAX_TASKS).contains(&task_count) {
            let problem = format!("must be from 1 to {MAX_TASKS}, got {task_count}");
            return Err(Error::setting("tasks", problem));
        }
        Ok(task_count)
    }

    /// Fails here, and not in every task, if the word `lists` do not fit in a task's memory.
    fn resolve_task_resources(&self, lists: MemoryFootprint) -> Result<Resources> {
        let Resources { threads, memory, temp_dir } = self.resources.clone();
        // Large word lists get half as much again for counting.
        let default_memory = DEFAULT_TASK_MEMORY.max(lists.shared as u64 * 3 / 2);
        let resources = Resources {
            threads: threads.or(Some(1)),
            memory: memory.or(Some(default_memory)),
            temp_dir: temp_dir.or(Some(".".into())),
        };
        resources.get_memory_limit()?.validate_footprint(lists)?;
        Ok(resources)
    }
}

pub struct JobPlan {
    pub spec: JobSpec,
    /// The splits of each counting task. There is at least one task.
    pub task_splits: Vec<Vec<Split>>,
}

pub fn plan_count(counter: &Counter, inputs: &Inputs, options: &ClusterOptions) -> Result<JobPlan> {
    let resources = options.resolve_task_resources(get_list_footprint(&counter.options.words))?;
    let sources = inputs.sources.iter().map(to_worker_source).collect::<Result<Vec<_>>>()?;
    let total_cost: u64 = sources.iter().map(|source| estimate_cost(source.size)).sum();
    let task_cost = (total_cost / MAX_KEY_RANGES as u64).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES);
    let task_count = options.resolve_task_count(total_cost.div_ceil(task_cost) as usize)?;
    let total_bytes: u64 = sources.iter().filter_map(|source| source.size).sum();
    let split_size = total_bytes.div_ceil(task_count as u64).max(1);
    let splits = counter.plan_splits(&sources, split_size)?;

    let task_splits = assign_splits(&splits, task_count);
    let key_ranges = if task_count > 1 {
        sample_key_ranges(counter, &splits, task_count.min(MAX_KEY_RANGES))?
    } else {
        vec![KeyRange::default()]
    };
    let spec = JobSpec {
        count_options: counter.options.clone(),
        resources,
        key_ranges,
        task_count: task_splits.len(),
    };
    Ok(JobPlan { spec, task_splits })
}

/// Plans a job without input, whose key ranges start at some of the table's `tablet_keys`.
pub fn plan_maintenance(tablet_keys: &[Vec<u8>], options: &ClusterOptions) -> Result<JobPlan> {
    let range_count = options.resolve_task_count(tablet_keys.len())?.min(MAX_KEY_RANGES);
    let spec = JobSpec {
        count_options: CountOptions::default(),
        resources: options.resolve_task_resources(MemoryFootprint::default())?,
        key_ranges: KeyRange::default()
            .split_by_samples(tablet_keys.iter().map(Vec::as_slice), range_count),
        task_count: 1,
    };
    Ok(JobPlan { spec, task_splits: vec![Vec::new()] })
}

fn estimate_cost(size: Option<u64>) -> u64 {
    size.unwrap_or(0) + FILE_OPEN_COST
}

/// Divides the total cost into `task_count` equal intervals, and assigns each split to the interval
/// that contains its midpoint. Omits empty tasks, but returns at least one.
fn assign_splits(splits: &[Split], task_count: usize) -> Vec<Vec<Split>> {
    let total_cost: u64 = splits.iter().map(|split| estimate_cost(split.size())).sum();
    let mut task_splits = vec![Vec::new(); task_count];
    let mut assigned_cost = 0;
    for split in splits {
        let cost = estimate_cost(split.size());
        let midpoint = assigned_cost + cost / 2;
        let task_index = u128::from(midpoint) * task_count as u128 / u128::from(total_cost);
        task_splits[task_index as usize].push(split.clone());
        assigned_cost += cost;
    }
    task_splits.retain(|splits| !splits.is_empty());
    if task_splits.is_empty() {
        task_splits.push(Vec::new());
    }
    task_splits
}

/// Returns `source` in a form that is valid on another machine.
fn to_worker_source(source: &Source) -> Result<Source> {
    if source.size.is_none() {
        let problem = "cannot read a pipe; name a file or URL that the workers can read";
        return Err(Error::setting("engine", problem));
    }
    if is_url(&source.path) {
        return Ok(source.clone());
    }
    let path = std::path::absolute(&source.path)
        .map_err(|error| InputProblem::from(error).at(&source.path))?;
    // `version` includes the device number, which differs between machines that share a file system.
    Ok(Source { path, version: None, ..source.clone() })
}

/// An unrepresentative sample makes the ranges uneven, but cannot change the counts.
fn sample_key_ranges(
    counter: &Counter,
    splits: &[Split],
    range_count: usize,
) -> Result<Vec<KeyRange>> {
    let total_bytes: u64 = splits.iter().filter_map(Split::size).sum();
    let sample_spacing = (total_bytes / SAMPLE_COUNT as u64).max(1 << 20);
    let subdivide = |split: &Split| {
        if split.is_whole() { vec![split.clone()] } else { split.divide(sample_spacing) }
    };
    let candidates: Vec<_> = splits.iter().flat_map(subdivide).collect();
    let stride = candidates.len().div_ceil(SAMPLE_COUNT).max(1);
    let samples: Vec<_> = candidates.into_iter().step_by(stride).collect();
    Ok(counter.sample_splits(&samples)?.split_into_ranges(range_count))
}
