//! One fault at a time, between the program and the real emulator.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::conformance::Table;
use crate::lease::assert_exact_or_repairable;
use crate::support::emulator::Emulator;
use crate::support::proxy::{Call, Fault, Proxy, list_error_codes};
use crate::support::{Backend, CommandOutput, count_words, format_tsv, generate_distinct_words};

/// Returns a policy that injects `fault` into the first `call_count` calls of `method`.
fn inject_fault(
    mut call_count: usize,
    method: &'static str,
    fault: Fault,
) -> impl FnMut(&Call) -> Fault + Send {
    move |call| match call_count.checked_sub(1) {
        Some(remaining_count) if call.method == method => {
            call_count = remaining_count;
            fault.clone()
        }
        _ => Fault::None,
    }
}

#[test]
fn only_rows_without_an_ok_are_sent_again() {
    for code in [Some(Code::Unavailable), Some(Code::Aborted), None] {
        let (emulator, text) = (Emulator::start(), generate_distinct_words(100));
        let proxy =
            Proxy::start(&emulator, inject_fault(1, "MutateRows", Fault::FailEntries(4, code)));
        proxy.sandbox().run_with_stdin(&text, "--table t").assert_exit(0, &["1 retry"]);
        assert_eq!((emulator.read_counts("t"), proxy.count_sent_rows()), (count_words(&text), 125));
    }
}

#[test]
fn a_permanent_failure_reports_the_number_of_unwritten_rows() {
    for code in [Some(Code::InvalidArgument), Some(Code::Internal)] {
        let (emulator, text) = (Emulator::start(), generate_distinct_words(100));
        let proxy =
            Proxy::start(&emulator, inject_fault(1, "MutateRows", Fault::FailEntries(4, code)));
        proxy
            .sandbox()
            .run_with_stdin(&text, "--table t")
            .assert_exit(6, &["injected", "25 of 100 rows are unwritten"]);
        assert_eq!(emulator.read_counts("t").len(), 75);
        proxy.sandbox().run("export --table t").assert_exit(6, &["unfinished"]);
        proxy.sandbox().run_with_stdin(&text, "--table t").expect_stdout();
        Table::new(&emulator, "t").assert_counts(&text);
    }
}

#[test]
fn a_server_that_never_answers_cannot_hang_the_run() {
    let emulator = Emulator::start();
    let proxy = Proxy::start(
        &emulator,
        inject_fault(usize::MAX, "MutateRows", Fault::Delay(Duration::from_secs(3600))),
    );
    proxy
        .sandbox()
        .run_with_stdin("a b", "--table t --timeout 3 --lease 6")
        .assert_exit(6, &["gave up", "2 of 2 rows"]);
}

#[test]
fn stale_counts_are_deleted_only_after_all_new_ones_are_stored() {
    let emulator = Emulator::start();
    emulator.sandbox().run_with_stdin("old", "--table t").expect_stdout();
    let proxy = Proxy::start(
        &emulator,
        inject_fault(1, "MutateRows", Fault::FailEntries(2, Some(Code::PermissionDenied))),
    );
    proxy.sandbox().run_with_stdin("a b", "--table t --replace").assert_exit(6, &["2 of 3 rows"]);
    assert_eq!(emulator.read_counts("t"), count_words("b old"));
}

#[test]
fn a_broken_scan_resumes_after_its_last_row() {
    let (emulator, text) = (Emulator::start(), generate_distinct_words(3000));
    emulator.sandbox().run_with_stdin(&text, "--table t").expect_stdout();
    // The first read is that of the control row.
    let start_proxy = |fault| {
        let (mut has_sampled_keys, mut policy) = (false, inject_fault(20, "ReadRows", fault));
        Proxy::start(&emulator, move |call| {
            has_sampled_keys |= call.method == "SampleRowKeys";
            if has_sampled_keys { policy(call) } else { Fault::None }
        })
    };
    for fault in [Fault::BreakStream(40, Code::Internal), Fault::Rechunk] {
        let proxy = start_proxy(fault);
        assert_eq!(
            proxy.sandbox().run("export --table t").expect_stdout(),
            format_tsv(&count_words(&text))
        );
    }
    let proxy = start_proxy(Fault::BreakStream(40, Code::DataLoss));
    assert_eq!(proxy.sandbox().run("export --table t").assert_exit(4, &["DataLoss"]).stdout, "");
}

#[test]
fn a_filtered_scan_that_never_responds_finishes_by_reading_every_row() {
    let emulator = Emulator::start();
    emulator.create("t", &["cf", "a"]);
    let table = Table::new(&emulator, "t");
    table.write(&(generate_distinct_words(1000) + " z z"), "").expect_stdout();
    table.put("y", "a:count", 9u32.to_be_bytes(), 1000);
    table.put("z", "a:count", 9u32.to_be_bytes(), 1000);
    let proxy = Proxy::start(&emulator, |call| {
        if call.filter.contains("ValueRangeFilter") {
            Fault::Reject(Status::deadline_exceeded("injected"))
        } else {
            Fault::None
        }
    });
    assert_eq!(proxy.sandbox().run("top -n 1 --table t --timeout 8").expect_stdout(), "z\t2\n");
    assert!(proxy.calls().iter().any(|call| call.filter.contains("StripValue")));
}

#[test]
fn a_write_that_arrives_late_is_detected_under_every_status() {
    let emulator = Emulator::start();
    let check_code = |code| {
        let faults =
            [("call", Fault::DeliverLate(code)), ("entry", Fault::DeliverEntriesLate(code))];
        for (scope, fault) in faults {
            let name = format!("{scope}-{code:?}");
            let table = Table::new(&emulator, &name);
            let proxy = Proxy::start(&emulator, inject_fault(1, "MutateRows", fault));
            let output = proxy.sandbox().run_with_stdin("kept late", &format!("--table {name}"));
            assert!([0, 6].contains(&output.code), "{name}: {output:?}");
            table.write("kept", "--replace").expect_stdout();
            assert_eq!(proxy.deliver_late_requests(), 1);
            assert_eq!(emulator.read_counts(&name), count_words("kept late"));
            assert_exact_or_repairable(&table, "kept");
        }
    };
    std::thread::scope(|scope| {
        list_error_codes().into_iter().for_each(|code| _ = scope.spawn(move || check_code(code)));
    });
}

#[test]
fn retry_info_is_obeyed_whatever_the_code() {
    let (emulator, delay) = (Emulator::start(), Duration::from_millis(700));
    let status = Status::with_error_details(
        Code::FailedPrecondition,
        "later",
        ErrorDetails::with_retry_info(Some(delay)),
    );
    let (times, mut policy) =
        (Arc::new(Mutex::new(Vec::new())), inject_fault(1, "MutateRows", Fault::Reject(status)));
    let recorded_times = times.clone();
    let proxy = Proxy::start(&emulator, move |call| {
        recorded_times.lock().unwrap().extend(call.is_write().then(Instant::now));
        policy(call)
    });
    proxy.sandbox().run_with_stdin("a", "--table t").expect_stdout();
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= delay);
}

#[test]
fn the_rate_limit_holds() {
    let (emulator, start_time) = (Emulator::start(), Instant::now());
    emulator
        .sandbox()
        .run_with_stdin(generate_distinct_words(1500), "--table t --max-rows-per-second 1000")
        .expect_stdout();
    assert!(start_time.elapsed() >= Duration::from_millis(1500));
    emulator
        .sandbox()
        .run_with_stdin("a", "--table t --max-rows-per-second 0")
        .assert_exit(2, &["at least 0.001"]);
}

/// Each tablet takes 20,000 rows a second, and a table has the tablets that it was created with.
#[test]
#[ignore = "a measurement for docs/performance.md"]
fn measure_loads_into_rate_limited_tablets() {
    let text = generate_distinct_words(400_000);
    for (name, is_split) in
        [("a new table, which is pre-split", true), ("an existing table of one tablet", false)]
    {
        let emulator = Emulator::start();
        if !is_split {
            emulator.create("t", &["cf"]);
        }
        let (mut splits, mut busy_until) = (Vec::new(), vec![Instant::now(); 101]);
        let proxy = Proxy::start(&emulator, move |call| {
            if call.method == "CreateTable" {
                splits = call.keys.clone();
            }
            let (now, mut done) = (Instant::now(), Instant::now());
            for key in call.keys.iter().filter(|_| call.is_write()) {
                let tablet = &mut busy_until[splits.partition_point(|split| split <= key)];
                *tablet = now.max(*tablet) + Duration::from_micros(50);
                done = done.max(*tablet);
            }
            Fault::Delay(done - now)
        });
        let (home, start_time) = (proxy.sandbox(), Instant::now());
        CommandOutput::from_child(home.write("text", &text).spawn("--table t text"))
            .expect_stdout();
        println!("{name}: {:.1?}", start_time.elapsed());
        assert_eq!(emulator.read_counts("t").len(), 400_000);
    }
}
