//! Writers that are paused or killed, and what readers see meanwhile.

use std::process::Child;
use std::sync::mpsc;
use std::time::Duration;

use bstr::ByteSlice;
use rustix::process::Signal;

use super::formats::Fixtures;
use super::{CONTROL_KEY, Table};
use crate::support::relay::Relay;
use crate::support::{CommandOutput, count_words, format_tsv, send_signal};

pub fn make_words(prefix: &str, number: usize) -> String {
    (0..number).map(|n| format!("{prefix}{n} ")).collect()
}

fn has_many(bytes: &[u8], what: &str) -> bool {
    bytes.find_iter(what).count() >= 20
}

pub fn sets_rows(bytes: &[u8]) -> bool {
    has_many(bytes, "count") && has_many(bytes, "fresh")
}

fn removes_rows(bytes: &[u8]) -> bool {
    has_many(bytes, "count") && has_many(bytes, "stale") || bytes.contains_str("?e=b64 HTTP")
}

/// Starts a command, and sends it `signal` at its first request bytes for which `trigger` is true.
pub fn interrupt_command(
    table: &Table,
    arguments: &str,
    trigger: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    signal: Signal,
) -> Child {
    let (triggered, triggers) = mpsc::sync_channel(0);
    let (signalled, resume) = mpsc::channel::<()>();
    let resume = std::sync::Mutex::new(resume);
    let relay = Relay::start(&table.store.address(), move |bytes| {
        if trigger(bytes) && triggered.send(()).is_ok() {
            resume.lock().unwrap().recv().unwrap_err();
        }
    });
    let (command, arguments) = arguments.split_once(':').unwrap();
    let flags = table.store.flags_through(&relay.address, &table.name);
    let mut child = table.home.spawn(&format!("{command} {flags} {arguments} --lease 3"));
    while triggers.recv_timeout(Duration::from_millis(100)).is_err() {
        if child.try_wait().unwrap().is_some() {
            panic!("it exited before the trigger: {}", CommandOutput::from_child(child).stderr);
        }
    }
    send_signal(&child, signal);
    drop((triggers, signalled));
    child
}

pub fn a_writer_paused_while_setting_leaves_its_successors_table_alone(table: &Table) {
    let old = make_words("fresh", 2000).repeat(2);
    let rows = if table.store.deletes_row_by_row() { 12_000 } else { 200_000 };
    table.write(&old, "").expect_stdout();
    table.home.write("new", make_words("fresh", rows));
    let paused = interrupt_command(table, ": new --replace", sets_rows, Signal::STOP);
    table.write(&old, "--replace").assert_exit(0, &["rewrote cells"]);
    send_signal(&paused, Signal::CONT);
    CommandOutput::from_child(paused).assert_exit(6, &["lost the table's lease"]);
    table.assert_counts(&old);
}

pub fn a_writer_paused_while_removing_leaves_its_successors_table_alone(table: &Table) {
    let old = make_words("stale", 30_000);
    table.write(&old, "").expect_stdout();
    table.home.write("new", "a");
    let paused = interrupt_command(table, ": new --replace", removes_rows, Signal::STOP);
    table.write(&old, "--replace").expect_stdout();
    send_signal(&paused, Signal::CONT);
    CommandOutput::from_child(paused).assert_exit(6, &["lost the table's lease"]);
    table.assert_counts(&old);
}

pub fn a_paused_add_is_unseen_until_it_is_repeated(table: &Table) {
    let text = make_words("fresh", 60_000);
    table.write("fresh0 old", "").expect_stdout();
    table.home.write("text", &text);
    let paused = interrupt_command(table, ": text --add one", sets_rows, Signal::STOP);
    assert_eq!(table.run_command("export", "").expect_stdout(), "fresh0\t1\nold\t1\n");
    table.write(&text, "--add two").expect_stdout();
    send_signal(&paused, Signal::CONT);
    CommandOutput::from_child(paused).assert_exit(6, &["run the same command again"]);
    assert_eq!(table.run_command("top", "-n 2").expect_stdout(), "fresh0\t2\nfresh1\t1\n");
    table.write(&text, "--add one").expect_stdout();
    table.assert_counts(&format!("fresh0 old {text} {text}"));
}

pub fn killed_adds_removals_and_folds_are_unseen_and_can_be_finished(table: &Table) {
    let (stale, fresh) = (make_words("stale", 600), make_words("fresh", 600));
    let is_exported = |text: &str| {
        table.run_command("export", "").expect_stdout() == format_tsv(&count_words(text))
    };
    table.write(&stale, "--add one").expect_stdout();
    table.write(&stale, "--add two").expect_stdout();
    table.home.write("fresh", &fresh);

    CommandOutput::from_child(interrupt_command(
        table,
        ": fresh --add three",
        sets_rows,
        Signal::KILL,
    ))
    .assert_exit(137, &[]);
    assert!(is_exported(&stale.repeat(2)));
    table.run_command("info", "").assert_exit(6, &["--add three"]);
    table.run_command("fold", "three").assert_exit(6, &["--add three"]);
    table.run_command("remove", "three").expect_stdout();
    table.assert_counts(&stale.repeat(2));

    let changes_batch_counts =
        |bytes: &[u8]| has_many(bytes, "wc.batch.") && has_many(bytes, "stale");
    CommandOutput::from_child(interrupt_command(
        table,
        "remove: one",
        changes_batch_counts,
        Signal::KILL,
    ))
    .assert_exit(137, &[]);
    assert!(is_exported(&stale));
    table.write("more", "--add one").assert_exit(6, &["remove one"]);
    table.write("more", "--add four").expect_stdout();
    table.run_command("remove", "one").expect_stdout();

    CommandOutput::from_child(interrupt_command(
        table,
        "fold: two",
        changes_batch_counts,
        Signal::KILL,
    ))
    .assert_exit(137, &[]);
    assert!(is_exported(&format!("{stale} more")));
    table.run_command("fold", "two").expect_stdout();
    table.run_command("remove", "four").expect_stdout();
    table.assert_counts(&stale);
    assert!(table.read_cells().keys().all(|(_, column)| !column.starts_with("cf:wc.batch.")));
}

pub fn a_read_waits_for_a_live_writer_until_the_timeout(table: &Table) {
    table.write("old", "").expect_stdout();
    let text = make_words("fresh", 1500);
    table.home.write("text", &text);
    let slowly = ": text --replace --max-rows-per-second 250";
    let writer = interrupt_command(table, slowly, sets_rows, Signal::CONT);
    table
        .run_command("get", "old --timeout 1")
        .assert_exit(6, &["(--replace)", "wait for process"]);
    assert!(
        table.run_command("export", "").assert_exit(0, &["Waiting: process"]).stdout
            == format_tsv(&count_words(&text))
    );
    CommandOutput::from_child(writer).expect_stdout();

    let slowly = ": text text --max-rows-per-second 250";
    CommandOutput::from_child(interrupt_command(table, slowly, sets_rows, Signal::KILL));
    table
        .run_command("get", "old")
        .assert_exit(6, &["unfinished transaction", "run that command again"]);
}

pub fn a_migration_survives_a_kill_at_each_request(sibling: &Table) {
    let fixtures = Fixtures::read(1);
    let before = format_tsv(&count_words(&fixtures.text(&["base", "jan", "feb"])));
    for (number, trigger) in
        [r#""format":3"#, "wc.batch.mar", "wc.record", r#""batches":[]"#].into_iter().enumerate()
    {
        let table = fixtures.restore("batches", sibling, &format!("migration-{number}"));
        table.home.write("mar", fixtures.text(&["mar"]));
        // Reads name these columns too, but only before the transaction has begun.
        let has_begun = std::sync::atomic::AtomicBool::new(false);
        let is_trigger = move |bytes: &[u8]| {
            let marks = bytes.contains_str(r#""format":3"#);
            (has_begun.fetch_or(marks, std::sync::atomic::Ordering::SeqCst) || marks)
                && bytes.contains_str(trigger)
        };
        CommandOutput::from_child(interrupt_command(
            &table,
            ": mar --add mar",
            is_trigger,
            Signal::KILL,
        ))
        .assert_exit(137, &[]);
        let all = fixtures.text(&["base", "jan", "feb", "mar"]);
        assert!(
            [&before, &format_tsv(&count_words(&all))]
                .contains(&&table.run_command("export", "").expect_stdout()),
            "{trigger}"
        );
        table.write(&fixtures.text(&["mar"]), "--add mar -").expect_stdout();
        table.assert_counts(&all);
        table.run_command("remove", "jan").expect_stdout();
        table.assert_counts(&fixtures.text(&["base", "feb", "mar"]));
    }
}

pub fn a_stale_cell_stops_reads_until_it_is_repaired(table: &Table) {
    table.write("a", "--add one").expect_stdout();
    let mut control = table.read_manifest();
    let timestamp = control["last_run"].as_i64().unwrap() - 5;
    control["doubts"] =
        serde_json::json!([{"timestamp": timestamp, "void": true, "expires": null}]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    table.put(CONTROL_KEY, "cf:wc.control", control.to_string(), now);

    let in_doubt =
        serde_json::json!([{"timestamp": timestamp, "fenced": true, "expires_at": null}]);
    assert_eq!(table.read_info("")["in_doubt"], in_doubt);
    assert!(table.run_command("info", "").expect_stdout().contains("(fenced); expires"));

    let repairs: [&dyn Fn() -> CommandOutput; 2] =
        [&|| table.run_command("repair", ""), &|| table.write("a", "--add one")];
    for (word, repair) in ["x", "y"].into_iter().zip(repairs) {
        table.put(word, "cf:count", 7u32.to_be_bytes(), timestamp);
        for (command, arguments) in [("export", ""), ("top", ""), ("get", word)] {
            let output = table
                .run_command(command, arguments)
                .assert_exit(6, &["is a delayed write", "wordcount-bigtable repair"]);
            assert_eq!(output.stdout, "");
        }
        repair().expect_stdout();
        table.assert_counts("a");
    }
    table.put("z", "cf:count", 7u32.to_be_bytes(), timestamp);
    table.write("z", "--add two").expect_stdout();
    table.assert_counts("a z");
}
