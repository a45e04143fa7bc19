//! Seeded sequences of transactions, kills, pauses and delayed requests on a table in memory,
//! under a paused clock. `SEQUENCES` sets their number, or a range of seeds such as `2000..3000`.
//!
//! Each command must succeed or be refused as the oracle predicts, each read must return a
//! committed state or fail, and at the end every cell must be correct.

mod cases;
mod commands;
mod faulty_store;
mod oracle;
mod sequence;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::parallel::{self, lock};
use sequence::Sequence;

const DEFAULT_SEEDS: Range<u64> = 0..2000;

fn parse_seeds(text: &str) -> Range<u64> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_sequence_of_commands_and_faults_ends_exact() {
    let seeds = std::env::var("SEQUENCES").map_or(DEFAULT_SEEDS, |text| parse_seeds(&text));
    let seeds: Vec<u64> = seeds.collect();
    let event_counts = Mutex::new(BTreeMap::<&str, u64>::new());
    let failed_seeds = Mutex::new(Vec::new());
    let run_sequence = |_, &seed: &u64| {
        // For the jitter of retries.
        fastrand::seed(seed);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let execute = || runtime.block_on(async { Sequence::new(seed).run().await });
        let Ok(events) = catch_unwind(AssertUnwindSafe(execute)) else {
            lock(&failed_seeds).push(seed);
            return Ok(());
        };
        for event in events {
            *lock(&event_counts).entry(event).or_default() += 1;
        }
        Ok(())
    };
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from);
    parallel::map(thread_count, &seeds, run_sequence).unwrap();
    let failed_seeds = lock(&failed_seeds);
    assert!(failed_seeds.is_empty(), "these seeds failed: {failed_seeds:?}");

    let event_counts = lock(&event_counts);
    println!("{event_counts:?}");
    let expected = [
        "committed",
        "refused",
        "unfinished",
        "killed",
        "paused",
        "stale cell",
        "concurrent read",
        "restore",
        "new files",
        "rollback",
    ];
    // A few seeds are run to reproduce a failure, and need not have every event.
    if seeds.len() >= DEFAULT_SEEDS.count() {
        assert!(expected.iter().all(|event| event_counts.contains_key(event)), "{event_counts:?}");
    }
}
