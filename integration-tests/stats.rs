//! `--stats-json` describes the latest invocation, and never overwrites an input.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{CommandOutput, PROGRAM, Sandbox, send_signal, wait_until};

fn read_stats(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("stats")).unwrap()
}

#[test]
fn every_failure_replaces_an_earlier_success() {
    let sandbox = Sandbox::new();
    sandbox.write("good", "a").write("bad", b"\xff").write("out/notes", "");
    let failures = [
        ("bad", 3, "invalid UTF-8"),
        ("missing.txt", 3, "missing.txt"),
        ("good --stop-words none", 3, "none"),
        ("good --threads 0", 2, "--threads"),
        ("good --no-such-flag", 2, "--no-such-flag"),
        ("good --output out", 5, "already exists"),
    ];
    for (arguments, code, phrase) in failures {
        sandbox.run("good --stats-json stats").expect_stdout();
        assert!(read_stats(&sandbox).get("error").is_none());
        for _ in ["over a success", "over nothing"] {
            sandbox.run(&format!("{arguments} --stats-json stats")).assert_exit(code, &[phrase]);
            assert!(read_stats(&sandbox)["error"].as_str().unwrap().contains(phrase));
            assert_eq!(read_stats(&sandbox)["exit_code"], code);
            std::fs::remove_file(sandbox.path("stats")).unwrap();
        }
    }
}

#[test]
fn killed_command_leaves_unfinished_stats() {
    let sandbox = Sandbox::new();
    sandbox.run_with_stdin("a", "--stats-json stats").expect_stdout();
    let mut command = sandbox.command(PROGRAM, "--stats-json stats");
    let child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    wait_until("the unfinished statistics", || sandbox.read("stats").contains("has not finished"));
    send_signal(&child, Signal::KILL);
    CommandOutput::from_child(child).assert_exit(137, &[]);
    assert!(!sandbox.read("stats").contains("words"));
}

#[test]
fn stats_go_to_standard_streams_without_truncating_them() {
    let sandbox = Sandbox::new();
    let output = sandbox.run_with_stdin("a", "--quiet --stats-json -").assert_exit(0, &[]);
    assert_eq!(serde_json::from_str::<Value>(&output.stderr).unwrap()["words"], 1);
    assert!(sandbox.list_directory("").is_empty());
    sandbox.run_shell("echo a | $W --stats-json /dev/stdout >both").expect_stdout();
    assert!(sandbox.read("both").starts_with("a\t1\n{"));
}

#[test]
fn input_files_are_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/mine", "mine")
        .write("other", "a")
        .run_shell("ln in/mine hardlink")
        .expect_stdout();
    let input_arguments = [
        "in",
        "'i*/m*'",
        "hardlink",
        "other --stop-words in/mine",
        "other --skip hardlink",
        "<in/mine",
    ];
    for arguments in input_arguments {
        sandbox
            .run_shell(&format!("$W {arguments} --stats-json in/mine"))
            .assert_exit(2, &["would overwrite"]);
    }
    sandbox.run("in missing.txt --stats-json in/mine").assert_exit(3, &["missing.txt"]);
    sandbox.run("in --no-such-flag --stats-json in/mine").assert_exit(2, &[]);
    assert_eq!(sandbox.read("in/mine"), "mine");
}
