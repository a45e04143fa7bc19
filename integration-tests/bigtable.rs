//! Behaviour specific to Bigtable: cbt, resolving the destination, and the first request.

use std::assert_matches;
use std::time::{Duration, Instant};

use tonic::Status;
use wordcount_bigtable::{
    BatchSelection, BigtableOptions, CountOptions, Counter, Error, Mismatch, Mode, Refusal, Server,
    ServerProblem, TableOptions, WordOptions, WriteOptions,
};

use crate::conformance::{Table, YEAR_2100};
use crate::support::emulator::Emulator;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{
    Backend, CLOSED_ADDRESS, CommandOutput, PROGRAM, RUNTIME, Sandbox, generate_distinct_words,
};

conformance_suite!(Emulator::start());

#[test]
fn cbt_reads_what_the_main_command_wrote() {
    let emulator = Emulator::start();
    let home = emulator.sandbox();
    let expected_phrases = [
        "Destination: table words on the Bigtable emulator",
        "cbt -project local-project -instance local-instance read words",
    ];
    home.write("file.txt", "to be or not to be")
        .run("--table words file.txt")
        .assert_exit(0, &expected_phrases);
    home.run("--table words file.txt").assert_exit(0, &["4 unchanged"]);
    let read = emulator.cbt(&format!(
        "read words format-file='{}/scripts/sample/counts.yaml'",
        env!("CARGO_MANIFEST_DIR")
    ));
    let rows: Vec<_> =
        read.lines().filter(|line| !line.starts_with('-') && !line.contains('@')).collect();
    assert_eq!(rows.join("").split_whitespace().collect::<String>(), "be2not1or1to2");
    assert_eq!(emulator.cbt("count words"), "4\n");
    assert!(emulator.cbt("ls words").contains("versions() > 1"));

    home.write("file.txt", "to be or not to be, or")
        .run("--table words file.txt --replace --stats-json stats")
        .expect_stdout();
    assert!(home.read("stats").contains("\"rows_written\": 3"));
    assert_eq!(emulator.cbt("count words"), "6\n", "5 words and the control row");
}

#[test]
fn a_stale_cell_from_the_future_is_removed() {
    let emulator = Emulator::start();
    let table = Table::new(&emulator, "t");
    table.write("a", "").expect_stdout();
    table.put("b", "cf:count", 1u32.to_be_bytes(), YEAR_2100);
    table.write("a", "--replace").expect_stdout();
    table.assert_counts("a");
}

#[test]
fn defaults_come_from_gcloud_cbtrc_and_the_environment() {
    let emulator = Emulator::start();
    let assert_destination = |home: &Sandbox, flags: &str, names: &str| {
        home.run_with_stdin("a", &format!("--table t {flags}")).assert_exit(0, &[names])
    };
    let home = emulator.sandbox();
    home.write(".config/gcloud/active_config", "work\n")
        .write(".config/gcloud/configurations/config_work", "[core]\nproject = gp\n");
    assert_destination(&home, "", "(project gp, instance local-instance)");
    home.write(".cbtrc", "\u{feff}project = rp\r\n\r\ninstance=ri\r\ntimeout = 30s\r\n");
    assert_destination(&home, "", "(project rp, instance ri)");
    let home = home.with_env("GOOGLE_CLOUD_PROJECT", "ep").with_env("BIGTABLE_INSTANCE", "ei");
    assert_destination(&home, "", "(project ep, instance ei)");
    assert_destination(&home, "--project fp --instance fi", "-project fp -instance fi read t");
    home.write(".cbtrc", "oops\nproject = rp\n")
        .run_with_stdin("a", "--table t")
        .assert_exit(2, &[".cbtrc"]);
}

#[test]
fn bad_names_are_refused_and_no_real_instance_is_guessed() {
    let home = Sandbox::new();
    let run = |flags: &str| {
        home.run_with_stdin("a", &format!("--endpoint http://{CLOSED_ADDRESS} {flags}"))
    };
    run("--table t --project p")
        .assert_exit(2, &["no Bigtable instance", "--instance", "env-init"]);
    run("--table t --instance i").assert_exit(2, &["no Bigtable project"]);
    run("--table a/b --project p --instance i").assert_exit(2, &["table name"]);
    run("--table t --project p/x --instance i").assert_exit(2, &["project id"]);
}

#[test]
fn an_absent_or_silent_emulator_is_reported_before_counting() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [CLOSED_ADDRESS.into(), silent.local_addr().unwrap().to_string()] {
        let (home, start_time) =
            (Sandbox::new().with_env("BIGTABLE_EMULATOR_HOST", address), Instant::now());
        home.write("bad", b"\xff")
            .run("--table t bad")
            .assert_exit(4, &["gcloud beta emulators bigtable start"]);
        assert!(start_time.elapsed() < Duration::from_secs(5));
    }
}

#[test]
fn bad_input_stops_the_run_before_any_write() {
    let emulator = Emulator::start();
    let home = emulator.sandbox();
    home.write("good", "a").write("bad", b"a \xff");
    home.run("--table t good missing.txt").assert_exit(3, &["missing.txt"]);
    home.run("--table t good bad").assert_exit(3, &["bad: invalid UTF-8 at byte offset 2"]);
    assert_eq!(emulator.cbt("ls"), "");
}

#[test]
fn a_role_without_admin_permissions_can_write_to_an_existing_table() {
    let emulator = Emulator::start();
    let deny = |denied: &'static [&str]| {
        Proxy::start(&emulator, move |call| {
            if denied.contains(&&*call.method) {
                Fault::Reject(Status::permission_denied("the admin API is off"))
            } else {
                Fault::None
            }
        })
    };
    deny(&["CreateTable"]).sandbox().run_with_stdin("a", "--table t").assert_exit(
        4,
        &["API is off", "roles/bigtable.admin", "createtable t families=cf:maxversions=1"],
    );
    deny(&["GetTable"])
        .sandbox()
        .run_with_stdin("a", "--table t")
        .assert_exit(4, &["the admin API is off"]);
    emulator.create("t", &["cf"]);
    deny(&["GetTable", "CreateTable"]).sandbox().run_with_stdin("a", "--table t").expect_stdout();
    deny(&["CheckAndMutateRow"])
        .sandbox()
        .run_with_stdin(b"\xff", "--table t")
        .assert_exit(4, &["roles/bigtable.user"]);
}

#[test]
fn a_lone_nul_never_makes_an_empty_key() {
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, |_| Fault::None);
    proxy.sandbox().run_with_stdin("\0 a", "--table t --lossy").assert_exit(0, &["2 created"]);
    assert_eq!(proxy.sandbox().run("export --table t").expect_stdout(), "\0\t1\na\t1\n");
}

#[test]
fn a_large_new_table_is_split_and_loaded_across_its_tablets() {
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, |_| Fault::None);
    proxy.sandbox().run_with_stdin(generate_distinct_words(200_000), "--table t").expect_stdout();
    let calls = proxy.calls();
    let splits = &calls.iter().find(|call| call.method == "CreateTable").unwrap().keys;
    assert_eq!(splits.len(), 7);
    let first_writes = calls.iter().filter(|call| call.is_write()).take(16);
    let tablets: std::collections::BTreeSet<_> =
        first_writes.map(|call| splits.partition_point(|split| *split <= call.keys[0])).collect();
    assert_eq!(tablets.len(), 8);
}

fn build_server_options(address: &str) -> Server {
    Server::Bigtable(BigtableOptions {
        project: Some("local-project".into()),
        instance: Some("local-instance".into()),
        emulator: Some(address.into()),
        ..Default::default()
    })
}

#[test]
fn the_library_tells_a_denied_permission_from_a_dead_server() {
    let emulator = Emulator::start();
    let deny = Proxy::start(&emulator, |_| Fault::Reject(Status::permission_denied("no")));
    let servers =
        [(&*deny.address, ServerProblem::Denied), (CLOSED_ADDRESS, ServerProblem::Unreachable)];
    for (address, expected) in servers {
        let error = RUNTIME.block_on(async {
            let table = wordcount_bigtable::Table::new(TableOptions::on(
                build_server_options(address),
                "t",
            ))
            .await;
            table.unwrap().get(&["a"]).await.unwrap_err()
        });
        assert_matches!(error, Error::Server { problem, .. } if problem == expected);
    }
}

#[test]
fn the_cbt_command_in_the_summary_prints_numbers() {
    let emulator = Emulator::start();
    let home = emulator.sandbox();
    for flags in ["--table narrow", "--table wide --count-type int64 --add one"] {
        let summary = home
            .run_with_stdin("word\t4660", &format!("--counts {flags}"))
            .assert_exit(0, &[])
            .stderr;
        let printed =
            home.run_shell(summary.split_once("Read it back with: ").unwrap().1).expect_stdout();
        let lines = printed.lines().filter(|line| !line.starts_with('-') && !line.contains('@'));
        assert_eq!(lines.collect::<String>(), "word    4660", "{printed}");
    }
}

#[test]
fn long_lists_of_words_are_read_within_the_limit_on_a_request() {
    let emulator = Emulator::start();
    let list: String = (0..1000).map(|n| format!("{n:-<2000}\n")).collect();
    emulator.sandbox().run_with_stdin(&list, "--table t").expect_stdout();
    let proxy = Proxy::start(&emulator, |_| Fault::None);
    let queried_words: String = list.split_inclusive('\n').take(500).collect();
    assert!(
        proxy.sandbox().run_with_stdin(&queried_words, "get --table t -").expect_stdout()
            == queried_words.replace('\n', "\t1\n")
    );
    assert!(proxy.calls().len() < 30);
}

#[test]
fn the_library_writes_a_table_and_gives_typed_errors() {
    let emulator = Emulator::start();
    let server = build_server_options(&emulator.address);
    let count = |text: &str| {
        Counter::new(CountOptions::default()).unwrap().count_reader(text.as_bytes()).unwrap()
    };
    let (first, second) = (count("a a b"), count("a"));
    let words = WordOptions { lowercase: true, ..WordOptions::default() };
    let counter = Counter::new(CountOptions { words, ..CountOptions::default() }).unwrap();
    let lower_case = counter.count_reader(&b"A"[..]).unwrap();
    // Spawning shows that the futures can move between threads.
    let task = RUNTIME.spawn(async move {
        let table = wordcount_bigtable::Table::new(TableOptions::on(server, "t")).await.unwrap();
        assert_matches!(table.info().await, Err(Error::NoTable { .. }));
        assert_eq!(table.write(&first, &WriteOptions::default()).await.unwrap().rows.created, 2);
        let result = table.write(&second, &WriteOptions::default()).await;
        assert_matches!(result, Err(Error::Refused(Refusal::WouldLower { rows: 2, .. })));
        let add = WriteOptions { mode: Mode::Add("one".into()), ..WriteOptions::default() };
        let result = table.write(&lower_case, &add).await;
        assert_matches!(
            result,
            Err(Error::Refused(Refusal::Mismatch(Mismatch::WordOptions { .. })))
        );
        table.write(&second, &add).await.unwrap();
        let top = table.reader().of_batches(["o*"]).top(5, "").await.unwrap();
        assert_eq!((&*top[0].word, top[0].count, top.len()), ("a", Some(1.into()), 1));
        let all = BatchSelection::KeepLast(0);
        assert_eq!(table.remove(&all, &Default::default()).await.unwrap().batches, ["one"]);
        assert_eq!(table.get(&["a", "z"]).await.unwrap(), [Some(2), None]);
        let stored = table.read("", &Default::default()).await.unwrap();
        assert_eq!(stored.top(1).unwrap().words, [("a".into(), 2.into())]);
    });
    RUNTIME.block_on(task).unwrap();
}

#[test]
fn the_examples_run() {
    let emulator = Emulator::start();
    let home = emulator.sandbox();
    let example = |name: &str, arguments| {
        let path = std::path::Path::new(PROGRAM).with_file_name("examples").join(name);
        CommandOutput::run_with_stdin(
            home.command(path.to_str().unwrap(), arguments),
            "the cat the",
        )
        .expect_stdout()
    };
    assert_eq!(example("table", ""), "2 rows created; the: Some(2)\n");
    assert_eq!(example("count", "-"), "cat\t1\nthe\t2\n");
}
