//! Seeded random sequences of faults, in every write mode and on both stores.
//!
//! A faulted command must exit 0 with an exact table, or fail with an accurate message so that a
//! retry completes it. Its delayed requests arrive after a later command has deleted rows.
//!
//! `SCHEDULES` sets the number of schedules, and `FIRST_SEED` the seed of the first.

mod commands;
mod faults;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fastrand::Rng;
use rustix::process::Signal;

use crate::conformance::Table;
use crate::hbase::HBase;
use crate::support::emulator::Emulator;
use crate::support::{Backend, CommandOutput, WordCounts, format_tsv, send_signal};
use commands::{CommandUnderTest, InputSize, generate_counts, sum_counts};
use faults::{FaultProxy, FaultedWriter, FaultyStore, SignalInjector};

/// A schedule mostly waits for leases and timeouts.
const THREAD_COUNT: usize = 8;

#[test]
fn every_schedule_ends_exact_on_bigtable() {
    run_schedules(50, |seed| run_schedule(&Emulator::start(), "t", seed));
}

/// `scripts/test --all` selects the tests that need HBase by this module's name.
mod hbase {
    use super::*;

    #[test]
    #[ignore = "needs scripts/hbase"]
    fn every_schedule_ends_exact_on_hbase() {
        let prefix = format!("schedule{}", fastrand::u32(..));
        run_schedules(20, |seed| run_schedule(&HBase, &format!("{prefix}-{seed}"), seed));
    }
}

fn run_schedules(default_count: u64, run: impl Fn(u64) -> i32 + Sync) {
    let read_number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first_seed = read_number("FIRST_SEED").unwrap_or(0);
    let schedule_count = read_number("SCHEDULES").unwrap_or(default_count);
    let next_seed = AtomicU64::new(first_seed);
    let exit_codes = Mutex::new(BTreeMap::<i32, u64>::new());
    let run_remaining = || {
        let seeds = std::iter::repeat_with(|| next_seed.fetch_add(1, SeqCst));
        for seed in seeds.take_while(|&seed| seed < first_seed + schedule_count) {
            // The thread's name puts the seed in the message of any panic.
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            let code = std::thread::scope(|scope| {
                thread.spawn_scoped(scope, || run(seed)).unwrap().join()
            });
            *exit_codes.lock().unwrap().entry(code.unwrap()).or_default() += 1;
        }
    };
    std::thread::scope(|scope| (0..THREAD_COUNT).for_each(|_| _ = scope.spawn(run_remaining)));
    let exit_codes = exit_codes.into_inner().unwrap();
    println!("schedules by the exit code of their faulted command: {exit_codes:?}");
    if schedule_count >= default_count {
        assert!([0, 6, 137].iter().all(|code| exit_codes.contains_key(code)), "{exit_codes:?}");
    }
}

/// Returns the exit code of the faulted command.
fn run_schedule(store: &impl FaultyStore, name: &str, seed: u64) -> i32 {
    let mut random = Rng::with_seed(seed);
    let table = Table::new(store, name);
    let flags = store.flags(name);
    let size = InputSize::choose(store.get_word_count(), &mut random);
    let command = CommandUnderTest::prepare(&table, store, name, seed, size, &mut random);
    let other_counts = generate_counts(size, &mut random);
    let write_other_counts = |flags: &str| {
        table.write(&format_tsv(&other_counts), &format!("--counts {flags}")).expect_stdout()
    };
    let initial_counts = store.read_counts(name);

    let injector = SignalInjector::new(&mut random);
    let proxy = store.start_proxy(injector.clone(), random.fork());
    let proxy_flags = store.flags_through(proxy.get_address(), name);
    // Only severe faults make a schedule wait for these limits, so the others need no short ones.
    let limits = if injector.is_mild { "" } else { "--lease 1.5 --timeout 2" };
    let arguments = format!("{} {proxy_flags} {limits}", command.arguments);
    let writer = injector.wait_for_exit_or_pause(table.home.spawn(&arguments));

    let mut expected = command.expected_counts.clone();
    let mut context = arguments.clone();
    if let FaultedWriter::Exited(output) = &writer {
        context = format!("{arguments}: {output:?}");
        assert!(output.code == 0 || !injector.is_mild, "{context}");
        assert_failure_is_accurate(output, store, name, [&initial_counts, &expected], &context);
    }
    if !matches!(writer, FaultedWriter::Exited(CommandOutput { code: 0, .. })) {
        let export = table.run_command("export", "");
        let is_committed_state =
            [&initial_counts, &expected].map(format_tsv).contains(&export.stdout);
        assert!(export.code != 0 || is_committed_state, "{context}");
        assert!(export.code == 0 || !command.allows_readers, "{context}: {export:?}");
        if command.allows_other_batches && random.bool() {
            write_other_counts("--add other");
            expected = sum_counts(&[&expected, &other_counts]);
        }
        let added_counts = command.retry(&table, &flags);
        expected = sum_counts(&[&expected, &added_counts]);
    }
    assert!(store.read_counts(name) == expected, "{context}");
    assert!(table.run_command("export", "").expect_stdout() == format_tsv(&expected), "{context}");

    // A later command lowers and deletes counts. Then the paused writer and delayed requests go on.
    write_other_counts("--replace");
    let output = match writer {
        FaultedWriter::Exited(output) => output,
        FaultedWriter::Paused(child) => {
            send_signal(&child, Signal::CONT);
            let output = CommandOutput::from_child(child);
            assert!(
                store.read_counts(name) == other_counts,
                "after the pause: {context}: {output:?}"
            );
            output
        }
    };
    proxy.deliver_late_requests();
    let mut export = table.run_command("export", "");
    if export.code != 0 {
        export.assert_exit(6, &["repair"]);
        table.run_command("repair", "").expect_stdout();
        export = table.run_command("export", "");
    }
    assert!(export.expect_stdout() == format_tsv(&other_counts), "{context}");
    assert!(store.read_counts(name) == other_counts, "after late requests: {context}");
    output.code
}

/// Asserts that no more rows differ from `expected` than the command's `output` reports.
fn assert_failure_is_accurate(
    output: &CommandOutput,
    store: &impl Backend,
    name: &str,
    [initial, expected]: [&WordCounts; 2],
    context: &str,
) {
    let pattern = regex::Regex::new(r"(\d+) of \d+ rows are unwritten").unwrap();
    let unwritten_rows = pattern.captures(&output.stderr).map(|found| found[1].parse().unwrap());
    match (output.code, unwritten_rows) {
        (0 | 137, _) => {}
        (4 | 6, None) => assert!(store.read_counts(name) == *initial, "{context}"),
        (6, Some(unwritten_rows)) => {
            let cells = store.read_cells(name);
            // The cells may have mixed widths, and every count fits in the last byte.
            let get_stored_count = |word: &String| {
                let cell = cells.get(&(word.clone().into(), "cf:count".into()))?;
                cell.last().copied().map(u64::from)
            };
            let words: BTreeSet<_> = initial.keys().chain(expected.keys()).collect();
            let is_wrong = |word: &&String| get_stored_count(word) != expected.get(*word).copied();
            assert!(words.into_iter().filter(is_wrong).count() <= unwritten_rows, "{context}");
        }
        _ => panic!("{context}"),
    }
}
