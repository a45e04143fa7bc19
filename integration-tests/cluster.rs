//! Tests on real engines with separate worker processes, from `scripts/hadoop` and `scripts/spark`.

use std::collections::BTreeSet;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::conformance::{CONTROL_KEY, Table};
use crate::hbase::HBase;
use crate::support::emulator::Emulator;
use crate::support::{
    Backend, CommandOutput, Sandbox, count_words, format_tsv, generate_distinct_words,
    require_env_variable, send_signal, wait_until,
};

const HADOOP: &str = "--engine hadoop --engine-tasks 2";
const SPARK: &str =
    "--engine spark --engine-tasks 3 --engine-args '--master local-cluster[2,1,1024]'";
const LOCAL_SPARK: &str = "--engine spark --engine-tasks 3 --engine-args '--master local[2]'";

/// Adds the environment that the engines need, and a private TMPDIR.
fn configure_for_cluster(sandbox: Sandbox) -> Sandbox {
    let variables = std::env::vars().filter(|(name, _)| {
        ["SPARK_", "PYSPARK_", "JAVA_HOME"].iter().any(|prefix| name.starts_with(prefix))
    });
    let sandbox = variables.fold(sandbox, |sandbox, (name, value)| sandbox.with_env(&name, value));
    let scratch = sandbox.write("tmp/keep", "").path("tmp");
    sandbox.with_env("TMPDIR", scratch.to_str().unwrap()).with_env("AWS_REGION", get_task_marker())
}

/// Forwarded to the tasks as AWS_REGION, to distinguish this test process's tasks from others.
fn get_task_marker() -> String {
    format!("test-{}", std::process::id())
}

/// Returns the pid and stage name of each of this test process's running tasks.
fn list_running_tasks() -> Vec<(Pid, String)> {
    let parse_task = |entry: std::fs::DirEntry| {
        let command = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
        let [program, "task", stage, ..] = command.split('\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let variables = std::fs::read_to_string(entry.path().join("environ")).ok()?;
        let has_marker = program.ends_with("wordcount-bigtable")
            && variables.contains(&format!("AWS_REGION={}\0", get_task_marker()));
        has_marker.then(|| (pid, stage.to_owned()))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(parse_task).collect()
}

/// Kills one task in each stage until `driver` exits. Returns the sorted stage names.
fn kill_one_task_per_stage(driver: &mut Child) -> Vec<String> {
    let mut stages = BTreeSet::new();
    while driver.try_wait().unwrap().is_none() {
        for (pid, stage) in list_running_tasks() {
            if !stages.contains(&stage) && kill_process(pid, Signal::KILL).is_ok() {
                stages.insert(stage);
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    stages.into_iter().collect()
}

fn assert_no_scratch(sandbox: &Sandbox) {
    assert!(sandbox.list_directory("tmp").iter().all(|name| !name.starts_with("wordcount-job-")));
    let listing =
        sandbox.run_shell("hadoop fs -mkdir -p /tmp/listed && hadoop fs -ls /tmp").expect_stdout();
    assert!(listing.contains("/tmp/listed") && !listing.contains("wordcount-job-"), "{listing}");
}

fn assert_survives_task_kills(store: &dyn Backend, engine: &str) {
    let (table, sandbox) = (Table::new(store, "killed"), configure_for_cluster(store.sandbox()));
    table
        .write(&format!("{} stale zzz", generate_distinct_words(500)), "--add old")
        .expect_stdout();
    let text =
        format!("{} \x01 %09 é\0 {}", generate_distinct_words(60_000).repeat(2), "x".repeat(5000));
    let mut driver = sandbox
        .write("text", &text)
        .spawn(&format!("{engine} {} text --replace", store.flags("killed")));
    let stages = kill_one_task_per_stage(&mut driver);
    CommandOutput::from_child(driver).assert_exit(0, &["2 removed", "120,004 words"]);
    assert_eq!(stages, ["check", "count", "load", "prune", "sum", "summarize"]);
    assert!(table.run_command("export", "").expect_stdout() == format_tsv(&count_words(&text)));
    assert_eq!(table.read_cells().len(), 60_006, "with the control row");
    assert_eq!(table.read_manifest()["doubts"].as_array().unwrap().len(), 1, "the killed tasks");
    assert_no_scratch(&sandbox);
}

#[test]
#[ignore = "needs scripts/hadoop"]
fn hadoop_survives_a_kill_in_each_stage() {
    assert_survives_task_kills(&Emulator::start(), HADOOP);
}

#[test]
#[ignore = "needs scripts/spark, scripts/hbase and scripts/hadoop"]
fn spark_survives_a_kill_in_each_stage_on_hbase() {
    assert_survives_task_kills(&HBase, SPARK);
}

#[test]
#[ignore = "needs scripts/spark"]
fn batches_and_rejections_match_a_local_count() {
    let (emulator, text) = (Emulator::start(), generate_distinct_words(9000));
    let (table, sandbox) = (Table::new(&emulator, "t"), configure_for_cluster(emulator.sandbox()));
    table.write("w0000000 w0000000 other", "").expect_stdout();
    sandbox
        .write("text", &text)
        .run(&format!("{SPARK} --table t text"))
        .assert_exit(5, &["would lower or drop 2"]);
    sandbox
        .run(&format!("{SPARK} --table t text --add one --max-rows-per-second 9000"))
        .expect_stdout();
    table.write(&text, "--add one").assert_exit(0, &["Wrote 0 rows"]);
    table.assert_counts(&format!("{text} w0000000 w0000000 other"));
    sandbox
        .write("text", "other new")
        .run(&format!("{SPARK} --table t text --amend one"))
        .expect_stdout();
    table.assert_counts("w0000000 w0000000 other other new");
    assert_eq!(table.read_manifest()["doubts"], json!([]));
}

fn assert_batch_has_key_list(engine: &str) {
    let emulator = Emulator::start();
    let (table, sandbox) = (Table::new(&emulator, "t"), configure_for_cluster(emulator.sandbox()));
    table.write("w0000000 other", "").expect_stdout();
    let text = format!("{} é {}", generate_distinct_words(40_000), "x".repeat(5000));
    sandbox.write("text", &text).run(&format!("{engine} --table t text --add one")).expect_stdout();
    assert!(table.read_cells().keys().any(|(_, column)| column == "cf:wc.blob"));

    // Both commands read only the rows in the list, unless they log that it is incomplete.
    let exported = table.run_command("export", "-v --batch one").assert_exit(0, &[]);
    assert!(exported.stdout == format_tsv(&count_words(&text)));
    assert!(!exported.stderr.contains("key list"), "{}", exported.stderr);
    table.run_command("remove", "one").expect_stdout();
    table.assert_counts("w0000000 other");
}

#[test]
#[ignore = "needs scripts/spark"]
fn a_batch_from_spark_has_a_key_list() {
    assert_batch_has_key_list(LOCAL_SPARK);
}

#[test]
#[ignore = "needs scripts/hadoop"]
fn a_batch_from_hadoop_has_a_key_list() {
    assert_batch_has_key_list(HADOOP);
}

#[test]
#[ignore = "needs scripts/spark"]
fn documents_reach_the_table_with_their_total() {
    let emulator = Emulator::start();
    let (table, sandbox) = (Table::new(&emulator, "t"), configure_for_cluster(emulator.sandbox()));
    let (text, flags) = ("a a b\na c\nc\nd a", "--document-frequency --per line --add one");
    sandbox.write("text", text).run(&format!("{SPARK} --table t text {flags}")).expect_stdout();
    table.assert_document_counts(text);
    table.write(text, flags).assert_exit(0, &["Wrote 0 rows"]);
}

/// 9,000 records in 6 groups, each of which is in every task.
fn generate_grouped_records() -> String {
    let groups = [json!(null), json!(""), json!("a\tb"), json!(7), json!("é"), json!("z")];
    let format_record = |index: usize| {
        let text = format!("all w{} w{}", index % 1001, index % 13);
        format!("{}\n", json!({"source": groups[index % groups.len()], "text": text}))
    };
    (0..9000).map(format_record).collect()
}

const GROUPED: &str = "records --json-field text --group-by source --document-frequency";

#[test]
#[ignore = "needs scripts/spark"]
fn groups_match_a_local_count() {
    let emulator = Emulator::start();
    let (table, sandbox) = (Table::new(&emulator, "t"), configure_for_cluster(emulator.sandbox()));
    sandbox.write("records", generate_grouped_records());
    let ranked = format!("{GROUPED} --min-count 2 --sort count");
    let local = sandbox.run(&ranked).expect_stdout();
    let summary = ["6 groups, 9,000 documents"];
    assert!(
        sandbox.run(&format!("{ranked} {LOCAL_SPARK}")).assert_exit(0, &summary).stdout == local
    );

    let add = format!("{GROUPED} --table t --add n/");
    sandbox.run(&format!("{add} {LOCAL_SPARK}")).assert_exit(0, &summary);
    assert_eq!(table.read_manifest()["totals"], json!({"documents": 9000, "words": 27_000}));
    // Each batch's digest and documents are compared.
    sandbox.run(&add).assert_exit(0, &["Wrote 0 rows"]);
}

#[test]
#[ignore = "needs scripts/hadoop and scripts/spark"]
fn groups_are_written_to_a_url() {
    let (sandbox, hdfs) = (configure_for_cluster(Sandbox::new()), require_env_variable("HDFS_URL"));
    let local = sandbox.write("records", generate_grouped_records()).run(GROUPED).expect_stdout();
    for (engine, name) in [(HADOOP, "hadoop-groups"), (LOCAL_SPARK, "spark-groups")] {
        sandbox.run(&format!("{GROUPED} {engine} --output {hdfs}/{name}")).expect_stdout();
        let parts = sandbox.run_shell(&format!("hadoop fs -cat '/{name}/part-*'")).expect_stdout();
        assert!(parts == local, "{name}");
    }
}

#[test]
#[ignore = "needs scripts/spark"]
fn new_files_are_ingested_once_by_local_and_cluster_jobs() {
    let emulator = Emulator::start();
    let (table, sandbox) = (Table::new(&emulator, "t"), configure_for_cluster(emulator.sandbox()));
    let ingest = |flags: &str| sandbox.run(&format!("--table t --new-files in {flags}"));
    sandbox.write("in/1", "a b");
    ingest("--add first").expect_stdout();
    sandbox.write("in/2", "b c");
    ingest(&format!("--add second {LOCAL_SPARK}")).expect_stdout();
    table.assert_counts("a b b c");
    ingest("--add third").expect_stdout();
    table.assert_counts("a b b c");
}

#[test]
#[ignore = "needs scripts/hadoop"]
fn a_load_without_faults_leaves_word_rows_only() {
    let emulator = Emulator::start();
    configure_for_cluster(emulator.sandbox())
        .write("text", "a b")
        .run("--engine hadoop --table t text")
        .expect_stdout();
    assert_eq!(emulator.read_cells("t").len(), 2);
}

#[test]
#[ignore = "needs scripts/spark"]
fn many_tasks_and_key_ranges_give_the_local_result() {
    let (sandbox, text) = (configure_for_cluster(Sandbox::new()), generate_distinct_words(200_000));
    sandbox.write("text", &text);
    for tasks in [31, 40] {
        let engine =
            format!("--engine spark --engine-tasks {tasks} --engine-args '--master local[2]'");
        let plan = sandbox.run(&format!("{engine} text --dry-run")).expect_stdout();
        assert!(plan.starts_with(&format!("{tasks} counting tasks, {tasks} key ranges")), "{plan}");
        assert!(
            sandbox.run(&format!("{engine} text")).expect_stdout()
                == format_tsv(&count_words(&text))
        );
    }
}

fn assert_paused_task_is_fenced(store: &dyn Backend) {
    let (table, sandbox) = (Table::new(store, "paused"), configure_for_cluster(store.sandbox()));
    table.write("old", "").expect_stdout();
    let flags = "text --replace --lease 3 --max-rows-per-second 600";
    let job = format!("{SPARK} {} {flags}", store.flags("paused"));
    let driver = sandbox.write("text", generate_distinct_words(30_000)).spawn(&job);
    wait_until("a first row", || store.read_counts("paused").len() > 1);
    let tasks = list_running_tasks();
    assert!(tasks.iter().any(|(_, stage)| stage == "load"));
    let signal_all = |signal| {
        send_signal(&driver, signal);
        tasks.iter().for_each(|(pid, _)| kill_process(*pid, signal).unwrap());
    };
    signal_all(Signal::STOP);
    table.write("other", "--replace").expect_stdout();
    signal_all(Signal::CONT);
    CommandOutput::from_child(driver).assert_exit(6, &["lease"]);
    wait_until("all tasks to exit", || list_running_tasks().is_empty());
    table.assert_counts("other");
}

#[test]
#[ignore = "needs scripts/spark and scripts/hbase"]
fn paused_task_is_fenced_on_both_stores() {
    assert_paused_task_is_fenced(&Emulator::start());
    assert_paused_task_is_fenced(&HBase);
}

#[test]
#[ignore = "needs scripts/spark and scripts/hbase"]
fn batches_are_removed_and_folded_by_tasks() {
    for store in [&Emulator::start() as &dyn Backend, &HBase] {
        let (table, sandbox) =
            (Table::new(store, "maintenance"), configure_for_cluster(store.sandbox()));
        let (old, new) =
            (generate_distinct_words(2000), format!("{} new", generate_distinct_words(1000)));
        table.write(&old, "--add old").expect_stdout();
        table.write(&new, "--add new").expect_stdout();
        let job = format!("{LOCAL_SPARK} {}", store.flags("maintenance"));
        sandbox
            .run(&format!("remove --keep-last 1 {job}"))
            .assert_exit(0, &["1,000 changed, 1,000 removed"]);
        table.assert_counts(&new);
        sandbox.run(&format!("fold 'n*' {job}")).assert_exit(0, &["Folded 1 batch"]);
        table.write(&new, "--add new").expect_stdout();
        table.assert_counts(&new);
        assert!(table.read_cells().keys().all(|(_, column)| !column.contains("wc.batch")));
    }
}

/// Creates a table with 10,000 batches whose names have 100 bytes. Only the last has words.
fn create_table_with_many_batches(emulator: &Emulator) -> Table<'_> {
    let format_name = |index: u32| format!("{index:0100}");
    // A manifest in format 1 lists its batches, which saves 9,999 transactions here.
    let batches: Vec<_> = (1..10_000)
        .map(|index| json!({"name": format_name(index), "words": 0, "distinct": 0, "digest": ""}))
        .collect();
    let table = Table::new(emulator, "t");
    emulator.create("t", &["cf"]);
    table.put(
        CONTROL_KEY,
        "cf:wc.control",
        json!({"format": 1, "batches": batches}).to_string(),
        1000,
    );
    table.write("a a b", &format!("--add {}", format_name(10_000))).expect_stdout();
    table
}

#[test]
#[ignore = "needs scripts/hadoop"]
fn hadoop_removes_10000_batches_with_long_names() {
    let emulator = Emulator::start();
    let table = create_table_with_many_batches(&emulator);
    configure_for_cluster(emulator.sandbox())
        .run("remove '0*' --table t --engine hadoop --engine-tasks 1")
        .assert_exit(0, &["Removed 10,000 batches", "2 removed"]);
    table.assert_counts("");
}

#[test]
#[ignore = "needs scripts/spark"]
fn spark_folds_10000_batches_with_long_names() {
    let emulator = Emulator::start();
    let table = create_table_with_many_batches(&emulator);
    configure_for_cluster(emulator.sandbox())
        .run(&format!("fold '0*' --table t {LOCAL_SPARK}"))
        .assert_exit(0, &["Folded 10,000 batches"]);
    table.assert_counts("a a b");
    assert!(table.read_cells().keys().all(|(_, column)| !column.contains("wc.batch")));
}

#[test]
#[ignore = "needs scripts/spark"]
fn a_file_that_changes_after_the_plan_fails_its_task() {
    let sandbox = configure_for_cluster(Sandbox::new());
    let driver =
        sandbox.write("text", "old\n".repeat(100_000)).spawn(&format!("{LOCAL_SPARK} text"));
    wait_until("the plan", || {
        sandbox.list_directory("tmp").iter().any(|name| name.starts_with("wordcount-"))
    });
    sandbox.write("text", "new\n".repeat(100_000));
    CommandOutput::from_child(driver).assert_exit(8, &["text", "changed while it was being read"]);
}

#[test]
#[ignore = "needs scripts/hadoop and scripts/spark"]
fn output_is_identical_to_a_local_count() {
    let (sandbox, hdfs) = (configure_for_cluster(Sandbox::new()), require_env_variable("HDFS_URL"));
    let record = |line: &str| format!("{{\"text\":\"The {line}, 你好世界 É\"}}\n");
    sandbox
        .write("in/a", generate_distinct_words(30_000).lines().map(record).collect::<String>())
        .write("stop", "the")
        .write("skip", "ff+");
    sandbox.run_shell("gzip -k in/a && hadoop fs -put in /in").expect_stdout();
    let options = "--json-field text --words unicode --lowercase --ngrams 2 --stop-words stop --skip skip --min-length 2 --max-length 20 --min-count 2";
    let local = sandbox.run(&format!("in {options}")).expect_stdout();
    assert!(local.lines().count() > 30_000);

    sandbox.run(&format!("{SPARK} in {options} --output out")).expect_stdout();
    assert!(sandbox.read("out/part-r-00000") == local);
    for (engine, name) in [(HADOOP, "hadoop"), (SPARK, "spark")] {
        sandbox
            .run(&format!("{engine} {hdfs}/in {options} --output {hdfs}/{name}"))
            .expect_stdout();
        assert!(
            sandbox.run_shell(&format!("hadoop fs -cat '/{name}/part-*'")).expect_stdout() == local,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs scripts/hadoop and scripts/spark"]
fn task_error_is_reported_by_the_driver() {
    let sandbox = configure_for_cluster(Sandbox::new());
    sandbox.write("bad", [generate_distinct_words(100_000).as_bytes(), b"\xff"].concat());
    for engine in [&format!("{HADOOP} --engine-args '-D mapreduce.map.maxattempts=1'"), SPARK] {
        sandbox
            .run(&format!("{engine} bad"))
            .assert_exit(8, &["a task failed", "bad: invalid UTF-8 at byte offset 900000"]);
        assert_no_scratch(&sandbox);
    }
}

#[test]
#[ignore = "needs scripts/hadoop and scripts/spark"]
fn ctrl_c_stops_the_job_and_removes_its_scratch_data() {
    for engine in [HADOOP, SPARK] {
        let sandbox = configure_for_cluster(Sandbox::new());
        // Enough input for a task to be observed while it runs.
        let driver = sandbox
            .write("text", generate_distinct_words(1_000_000))
            .spawn(&format!("{engine} {}", "text ".repeat(400)));
        wait_until("a task", || !list_running_tasks().is_empty());
        send_signal(&driver, Signal::INT);
        CommandOutput::from_child(driver).assert_exit(130, &["interrupted"]);
        wait_until("all tasks to exit", || list_running_tasks().is_empty());
        assert!(sandbox.run_shell("mapred job -list").expect_stdout().contains("Total jobs:0"));
        assert_no_scratch(&sandbox);
    }
}

#[test]
fn a_dry_run_prints_the_splits_and_the_command() {
    let sandbox =
        Sandbox::new().with_env("PATH", "").with_env("AWS_SECRET_ACCESS_KEY", "the-secret");
    sandbox.write("text", "a b c d e\n");
    let plan = sandbox
        .run(&format!("{HADOOP} text --dry-run --engine-args '-D mapreduce.job.queuename=night'"))
        .expect_stdout();
    assert!(
        plan.contains("text bytes 0..5\ntask 1: ") && plan.contains("\nmapred streaming "),
        "{plan}"
    );
    assert!(plan.contains("queuename=night") && !plan.contains("the-secret"));
    assert!(
        sandbox
            .run(&format!("{SPARK} text --dry-run"))
            .expect_stdout()
            .contains("'local-cluster[2,1,1024]'")
    );
    sandbox.run(&format!("{SPARK} text")).assert_exit(8, &["cannot run spark-submit", "PATH"]);
    sandbox.run_with_stdin("a", SPARK).assert_exit(2, &["pipe"]);
}

#[test]
fn a_vocabulary_that_exceeds_the_memory_of_a_task_is_refused_before_the_job() {
    let sandbox = Sandbox::new().with_env("PATH", "");
    let entries: String = (0..400).map(|number| format!("{number:020000}\n")).collect();
    sandbox.write("text", "a").write("vocabulary", entries);
    sandbox
        .run(&format!("{SPARK} text --vocabulary vocabulary --memory 64M"))
        .assert_exit(2, &["--memory must be at least"]);
}

/// Returns a sandbox whose `spark-submit` is a shell `script` that never connects to the driver.
fn create_sandbox_with_fake_spark(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let path = format!("{}:{}", sandbox.path("bin").display(), require_env_variable("PATH"));
    sandbox.write("text", "a").write("bin/spark-submit", format!("#!/bin/sh\n{script}\n"));
    sandbox.run_shell("chmod +x bin/spark-submit").expect_stdout();
    sandbox.with_env("PATH", path)
}

#[test]
fn spark_startup_failure_is_reported() {
    create_sandbox_with_fake_spark("echo no such queue >&2; exit 1")
        .run(&format!("{SPARK} text"))
        .assert_exit(8, &["spark-submit failed", "no such queue"]);
}

#[test]
fn ctrl_c_interrupts_spark_startup() {
    let sandbox = create_sandbox_with_fake_spark("touch started; exec sleep 600");
    let driver = sandbox.spawn(&format!("{SPARK} text"));
    wait_until("spark-submit to start", || sandbox.path("started").exists());
    send_signal(&driver, Signal::INT);
    let output = CommandOutput::from_child(driver).assert_exit(130, &["interrupted"]);
    assert!(!output.stderr.contains("may still be running"), "{}", output.stderr);
}

#[test]
#[ignore = "needs scripts/hadoop and scripts/spark"]
fn documents_are_divided_among_tasks_and_counted_once() {
    let sandbox = configure_for_cluster(Sandbox::new());
    let text = generate_distinct_words(100_000).repeat(2);
    let records: String = text.lines().map(|line| format!("{{\"text\":\"{line}\"}}\n")).collect();
    sandbox
        .write("shard", crate::parquet::create_shard(&text, parquet::basic::Compression::SNAPPY))
        .write("records", records);
    let expected: String =
        count_words(&text).keys().map(|word| format!("{word}\t2\t2\n")).collect();
    let parquet = "shard --column text";
    for (input, engine, last_task) in [
        (parquet, LOCAL_SPARK, "task 2: "),
        ("records --json-field text", LOCAL_SPARK, "task 2: "),
        (parquet, HADOOP, "task 1: "),
    ] {
        let job = format!("{input} --document-frequency {engine}");
        assert!(sandbox.run(&format!("{job} --dry-run")).expect_stdout().contains(last_task));
        assert!(sandbox.run(&job).assert_exit(0, &["20,000 documents"]).stdout == expected);
    }
}
