//! One writer at a time, and what an interrupted one leaves behind.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use tonic::{Code, Status};

use crate::conformance::Table;
use crate::support::emulator::Emulator;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{
    Backend, CommandOutput, count_words, format_tsv, generate_distinct_words, send_signal,
    wait_until,
};

/// Starts a load that takes `seconds`, and waits until it has written some rows.
fn spawn_slow_writer(emulator: &Emulator, table: &Table, seconds: usize, flags: &str) -> Child {
    table.home.write("slow", generate_distinct_words(100 * seconds));
    let writer = table.home.spawn(&format!("--table t slow --max-rows-per-second 100 {flags}"));
    wait_until("a first row", || !emulator.read_counts("t").is_empty());
    writer
}

/// Asserts that `export` either prints the counts of `text`, or asks for a `repair` that restores
/// them.
#[track_caller]
pub fn assert_exact_or_repairable(table: &Table, text: &str) {
    let export = table.run_command("export", "");
    if export.code != 0 {
        export.assert_exit(6, &["repair"]);
        table.run_command("repair", "").expect_stdout();
    }
    table.assert_counts(text);
}

/// The state of a writer when it was paused.
#[derive(Debug, PartialEq)]
enum PausePoint {
    AfterRelease,
    BeforeFirstMutation,
    AfterFirstMutation,
    /// The writer finished with fewer requests.
    NotReached,
}

/// Pauses a writer at the request `request_index`, lets another one replace the table, and checks
/// how the first ends when it resumes.
fn pause_writer_at(emulator: &Emulator, request_index: usize) -> PausePoint {
    let name = format!("t{request_index}");
    let table = Table::new(emulator, &name);
    table.write("old", "").expect_stdout();
    let (pid_sender, pid_receiver) = mpsc::channel();
    let mut request_indexes = 0..;
    let proxy = Proxy::start(emulator, move |_| {
        if request_indexes.next() != Some(request_index) {
            return Fault::None;
        }
        rustix::process::kill_process(pid_receiver.recv().unwrap(), Signal::STOP).unwrap();
        Fault::Reject(Status::unavailable("injected"))
    });
    let home = proxy.sandbox();
    let mut writer =
        home.write("text", "paused").spawn(&format!("--table {name} text --replace --lease 3"));
    pid_sender.send(rustix::process::Pid::from_child(&writer)).unwrap();
    let is_paused = || proxy.calls().len() > request_index;
    wait_until("a pause or an exit", || is_paused() || writer.try_wait().unwrap().is_some());
    if !is_paused() {
        CommandOutput::from_child(writer).expect_stdout();
        return PausePoint::NotReached;
    }
    let has_mutated = proxy.count_sent_rows() > 0;
    let held_lease =
        table.write("other", "--replace").assert_exit(0, &[]).stderr.contains("Waiting");
    send_signal(&writer, Signal::CONT);
    let output = CommandOutput::from_child(writer);
    if !held_lease {
        assert!(has_mutated && output.code == 0, "request {request_index}: {output:?}");
        return PausePoint::AfterRelease;
    }
    assert_eq!(output.code, 6, "request {request_index}: {}", output.stderr);
    table.assert_counts("other");
    if has_mutated { PausePoint::AfterFirstMutation } else { PausePoint::BeforeFirstMutation }
}

#[test]
fn a_writer_that_resumes_without_its_lease_exits_6_at_every_pause_point() {
    const THREAD_COUNT: usize = 8;
    let emulator = &Emulator::start();
    // A writer has the lease after its preflight requests, a swap, and the read that confirms it.
    // One that is paused earlier has read nothing yet, and acquires the lease when it resumes.
    let preflight_proxy = Proxy::start(emulator, |_| Fault::None);
    emulator.sandbox().run_with_stdin("old", "--table preflight").expect_stdout();
    preflight_proxy
        .sandbox()
        .run_with_stdin(b"\xff", "--table preflight --replace")
        .assert_exit(3, &[]);
    let mut first_index = preflight_proxy.calls().len() + 2;
    let mut pause_points = Vec::new();
    while pause_points.last() != Some(&PausePoint::NotReached) {
        let request_indexes = first_index..first_index + THREAD_COUNT;
        first_index += THREAD_COUNT;
        std::thread::scope(|scope| {
            let threads: Vec<_> = request_indexes
                .map(|index| scope.spawn(move || pause_writer_at(emulator, index)))
                .collect();
            pause_points.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        });
    }
    for expected in [PausePoint::BeforeFirstMutation, PausePoint::AfterFirstMutation] {
        assert!(pause_points.contains(&expected), "{pause_points:?}");
    }
}

#[test]
fn a_second_writer_waits_for_as_long_as_the_first_renews() {
    let emulator = Emulator::start();
    let table = Table::new(&emulator, "t");
    let first = spawn_slow_writer(&emulator, &table, 5, "--add first --lease 3");
    assert_eq!(table.run_command("top", "").expect_stdout(), "");
    table
        .run_command("info", "")
        .assert_exit(6, &["unfinished transaction (--add first)", "wait for process"]);
    table
        .write("w0000000 b", "--add second")
        .assert_exit(0, &[&format!("Waiting: process {}", first.id())]);
    CommandOutput::from_child(first).expect_stdout();
    table.assert_counts(&(generate_distinct_words(500) + " w0000000 b"));
}

#[test]
fn writers_that_race_for_a_new_table_all_count() {
    let emulator = Emulator::start();
    let (table, text) = (Table::new(&emulator, "t"), generate_distinct_words(2000));
    table.home.write("text", &text);
    let writers =
        ["a", "b", "c", "a"].map(|name| table.home.spawn(&format!("--table t text --add {name}")));
    for writer in writers {
        CommandOutput::from_child(writer).expect_stdout();
    }
    table.assert_counts(&text.repeat(3));
}

#[test]
fn a_writer_that_lost_its_lease_stops() {
    let emulator = Emulator::start();
    let table = Table::new(&emulator, "t");
    let first = spawn_slow_writer(&emulator, &table, 30, "--lease 2");
    send_signal(&first, Signal::STOP);
    table.write("other", "--replace").expect_stdout();
    send_signal(&first, Signal::CONT);
    CommandOutput::from_child(first).assert_exit(6, &["lost the table's lease", "unwritten"]);
    table.assert_counts("other");
}

#[test]
fn ctrl_c_reports_unwritten_rows_and_releases_the_lease() {
    let emulator = Emulator::start();
    let table = Table::new(&emulator, "t");
    let first = spawn_slow_writer(&emulator, &table, 30, "");
    send_signal(&first, Signal::INT);
    let stopped = CommandOutput::from_child(first);
    let unwritten = 3000 - emulator.read_counts("t").len();
    stopped.assert_exit(130, &["interrupted", &format!("{unwritten} of 3000 rows are unwritten")]);
    assert!(
        !table
            .write(&generate_distinct_words(3000), "")
            .assert_exit(0, &[])
            .stderr
            .contains("Waiting")
    );
    table.assert_counts(&generate_distinct_words(3000));
}

#[test]
fn a_killed_batch_is_completed_after_others_were_added() {
    let emulator = Emulator::start();
    let (table, text) = (Table::new(&emulator, "t"), generate_distinct_words(3000));
    let first = spawn_slow_writer(&emulator, &table, 30, "--add first --lease 2");
    send_signal(&first, Signal::KILL);
    CommandOutput::from_child(first).assert_exit(137, &[]);
    table.write(&text, "--add second").expect_stdout();
    assert!(table.run_command("export", "").expect_stdout() == format_tsv(&count_words(&text)));
    table.assert_refused("x", "--update", 6, &["--add first"]);
    for _ in 0..2 {
        table.write(&text, "--add first").expect_stdout();
        table.assert_counts(&text.repeat(2));
    }
}

#[test]
fn a_server_that_is_slow_to_renew_does_not_cost_the_lease() {
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, |call| match &*call.method {
        "CheckAndMutateRow" => Fault::Delay(Duration::from_millis(1400)),
        _ => Fault::None,
    });
    proxy
        .sandbox()
        .run_with_stdin(
            generate_distinct_words(600),
            "--table t --lease 6 --max-rows-per-second 100",
        )
        .expect_stdout();
    assert_eq!(emulator.read_counts("t").len(), 600);
}

#[test]
fn a_delayed_request_is_harmless_or_reported() {
    let emulator = Emulator::start();
    let table = Table::new(&emulator, "t");
    let mut is_first = true;
    let proxy = Proxy::start(&emulator, move |call| {
        if call.is_write() && std::mem::take(&mut is_first) {
            Fault::DeliverLate(Code::Unavailable)
        } else {
            Fault::None
        }
    });
    proxy
        .sandbox()
        .run_with_stdin("kept lowered lowered gone", "--table t")
        .assert_exit(0, &["1 retry"]);
    table.write("kept lowered", "--replace").expect_stdout();
    assert_eq!(proxy.deliver_late_requests(), 1);
    assert_eq!(table.run_command("get", "kept lowered").expect_stdout(), "kept\t1\nlowered\t1\n");
    table.run_command("export", "").assert_exit(6, &["\"gone\"", "repair"]);
    table.write("kept lowered", "--replace").assert_exit(0, &["1 removed"]);
    table.assert_counts("kept lowered");
}

#[test]
fn a_writer_that_resumes_without_its_lease_deletes_its_stale_cells() {
    let emulator = Emulator::start();
    let table = Table::new(&emulator, "t");
    static HAS_RESUMED: AtomicBool = AtomicBool::new(false);
    let proxy = Proxy::start(&emulator, |call| {
        if call.is_write() && !HAS_RESUMED.load(SeqCst) {
            Fault::DeliverLate(Code::Unavailable)
        } else {
            Fault::None
        }
    });
    let home = proxy.sandbox();
    let paused = home.write("text", "late").spawn("--table t text --lease 2");
    wait_until("a write", || proxy.count_sent_rows() > 0);
    send_signal(&paused, Signal::STOP);
    table.write("other", "--replace").expect_stdout();
    assert!(proxy.deliver_late_requests() > 0);
    assert_eq!(emulator.read_counts("t"), count_words("late other"));
    HAS_RESUMED.store(true, SeqCst);
    send_signal(&paused, Signal::CONT);
    CommandOutput::from_child(paused).assert_exit(6, &["lost the table's lease"]);
    table.assert_counts("other");
}
