//! The `help` command, the summary, `--verbose` and `RUST_LOG`.

use crate::support::emulator::Emulator;
use crate::support::{Backend, CLOSED_ADDRESS, Sandbox};

#[test]
fn help_command_prints_help_even_if_a_file_has_that_name() {
    let sandbox = Sandbox::new();
    sandbox.write("help", "word");
    assert_eq!(sandbox.run("help top").expect_stdout(), sandbox.run("top --help").expect_stdout());
    assert!(sandbox.run("help").expect_stdout().contains("Exit codes:"));
    assert_eq!(sandbox.run("./help").expect_stdout(), "word\t1\n");
}

#[test]
fn summary_labels_ngram_totals() {
    let sandbox = Sandbox::new();
    sandbox.run_with_stdin("a b a b", "--ngrams 2").assert_exit(0, &["3 n-grams, 2 distinct"]);
    sandbox.run_with_stdin("a b a b", "--ngrams 1").assert_exit(0, &["4 words, 2 distinct"]);
}

#[test]
fn events_are_logged_only_on_request() {
    // Without a PATH, the first stage starts and then fails.
    let run_job = |flags: &str, rust_log: &str| {
        let sandbox = Sandbox::new().with_env("PATH", "").with_env("RUST_LOG", rust_log);
        sandbox.write("text", "a");
        sandbox.run(&format!("--engine spark text {flags}")).assert_exit(8, &[]).stderr
    };
    let event = "INFO wordcount_bigtable::cluster::runner: starting cluster stage";
    assert!(run_job("-v", "").contains(event));
    assert!(run_job("", "info").contains(event));
    assert!(run_job("", "wordcount_bigtable::cluster=info").contains(event));
    assert!(!run_job("", "").contains(event));
    assert!(!run_job("", "warn").contains(event));
    assert!(run_job("", "a=b=c").contains("ignoring RUST_LOG=a=b=c"));
}

#[test]
fn dependency_events_are_not_logged() {
    let emulator = Emulator::start();
    let sandbox = emulator.sandbox().with_env("RUST_LOG", "trace,h2=trace");
    let load = sandbox.run_with_stdin("a", "--table t --quiet -vv").assert_exit(0, &[]);
    let top = sandbox.run("top --table t --quiet -vv").assert_exit(0, &[]);
    assert_eq!(top.stdout, "a\t1\n");
    for line in load.stderr.lines().chain(top.stderr.lines()) {
        assert!(line.contains(" wordcount_bigtable::"), "{line}");
    }
}

#[test]
fn events_hold_no_credential() {
    let output = Sandbox::new()
        .with_env("HBASE_REST_TOKEN", "secret-token")
        .run(&format!("top --hbase http://{CLOSED_ADDRESS} --table t --timeout 1 -vv"))
        .assert_exit(4, &[" wordcount_bigtable::net::retry: "]);
    assert!(!output.stderr.contains("secret-token"), "{}", output.stderr);
}
