//! Text output, the summary and the help.

use crate::support::{CommandOutput, Sandbox, count_words, format_tsv, generate_distinct_words};

#[test]
fn an_output_directory_must_be_new_and_gets_a_success_marker() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "x y x").run("a --output deep/out").expect_stdout();
    assert_eq!(sandbox.list_directory("deep/out"), ["_SUCCESS", "part-r-00000"]);
    assert_eq!(sandbox.read("deep/out/part-r-00000"), "x\t2\ny\t1\n");
    sandbox.run("a --output deep/out").assert_exit(5, &["already exists", "--replace"]);
    sandbox.write("bad", b"\xff").run("bad --output never").assert_exit(3, &[]);
    sandbox.run("a --output never --dry-run").expect_stdout();
    assert!(!sandbox.path("never").exists());
}

#[test]
fn replace_accepts_only_a_previous_result_that_is_not_an_input() {
    let sandbox = Sandbox::new();
    for name in ["part-r-00000", "part-r-00001", ".part-r-00000.crc", "_SUCCESS", "._SUCCESS.crc"] {
        sandbox.write(&format!("out/{name}"), "old\t1\n");
    }
    sandbox.run("out --output out/../out --replace").assert_exit(5, &["also an input"]);
    sandbox.write("empty", "").run("empty --output out --replace").assert_exit(5, &["no words"]);
    sandbox.write("a", "x").run("a --output out --replace").expect_stdout();
    assert_eq!(sandbox.list_directory("out"), ["_SUCCESS", "part-r-00000"]);
    sandbox
        .write("out/notes.txt", "mine")
        .run_with_stdin("y", "--output out --replace")
        .assert_exit(5, &["notes.txt"]);
    assert_eq!(sandbox.read("out/part-r-00000"), "x\t1\n");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .write("a", generate_distinct_words(200_000))
        .run_shell("$W a | head -1")
        .assert_exit(0, &[]);
    assert_eq!((&*output.stdout, &*output.stderr), ("w0000000\t1\n", ""));
    if cfg!(target_os = "linux") {
        sandbox.run_shell("$W a >/dev/full").assert_exit(7, &["No space left"]);
    }
}

#[test]
fn top_and_jsonl_work_without_a_table() {
    let sandbox = Sandbox::new();
    let text = "b a c c \"\x1b\u{9b}";
    assert_eq!(sandbox.run_with_stdin(text, "--top 2").expect_stdout(), "c\t2\n\"\x1b\u{9b}\t1\n");
    let lines = "{\"word\":\"c\",\"count\":2}\n{\"word\":\"\\\"\\u001b\\u009b\",\"count\":1}\n";
    assert_eq!(sandbox.run_with_stdin(text, "--top 2 --format jsonl").expect_stdout(), lines);
    assert_eq!(
        sandbox.run_with_stdin("a", "--format jsonl").expect_stdout(),
        "{\"word\":\"a\",\"count\":1}\n"
    );
    sandbox.run_with_stdin(text, "--top 2 --format jsonl --output out").expect_stdout();
    assert_eq!(sandbox.read("out/part-r-00000.jsonl"), lines);
    sandbox.run_with_stdin(text, "--top 2 --table t").assert_exit(2, &["--top"]);
    sandbox.run_with_stdin(text, "--format jsonl --table t").assert_exit(2, &["--format"]);
    sandbox.run_with_stdin(text, "--instance i").assert_exit(2, &["--table"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_escapes_a_chart_and_a_progress_bar() {
    let sandbox = Sandbox::new().with_env("TERM", "xterm");
    let run_on_terminal = |command: &str| {
        sandbox.run_shell(&format!("script -qec '{command}' /dev/null")).expect_stdout()
    };
    sandbox.write("a", "\x1b[31m b b");
    assert_eq!(run_on_terminal("$W a --quiet"), "\\x1b[31m\t1\r\nb\t2\r\n");
    sandbox.write("bidi", "a\u{202e}b");
    assert_eq!(run_on_terminal("$W bidi --quiet"), "a\\u{202e}b\t1\r\n");
    assert_eq!(sandbox.run("bidi").expect_stdout(), "a\u{202e}b\t1\n");
    let chart = run_on_terminal("$W a --quiet --top 2");
    assert!(chart.starts_with("b         2 ████") && chart.contains("\\x1b[31m  1 █"), "{chart}");
    sandbox.write("grouped", "a\u{202e}\tx\t8\nb\ty\t1\n");
    let chart = run_on_terminal("$W grouped --counts --group-by group --quiet --top 1");
    let lines: Vec<_> = chart.lines().map(|line| line.trim_end_matches('█')).collect();
    assert_eq!(lines, ["a\\u{202e}:", "x  8 ", "b:", "y  1 "]);
    let refusal = run_on_terminal("$W a --format parquet; echo exit $?");
    assert!(refusal.contains("is a terminal") && refusal.ends_with("exit 2\r\n"), "{refusal}");
    run_on_terminal("$W a --format parquet --output out");
    assert!(run_on_terminal("(echo a; sleep 1) | $W").contains("Counting"));
    assert!(!sandbox.run_shell("(echo a; sleep 1) | $W").stderr.contains("Counting"));
}

#[test]
fn the_summary_can_be_silenced_or_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "x y x").write("in/_b", "z");
    sandbox.run("in").assert_exit(0, &["Read 1 file (1 skipped), 5 B: 3 words, 2 distinct"]);
    assert_eq!(
        sandbox
            .write("stats", "x".repeat(999))
            .run("in --quiet --stats-json stats")
            .assert_exit(0, &[])
            .stderr,
        ""
    );
    let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
    assert_eq!(
        ["files", "files_skipped", "bytes", "words", "distinct"]
            .map(|name| stats[name].as_u64().unwrap()),
        [1, 1, 5, 3, 2]
    );
    sandbox.run("in --stats-json in/a").assert_exit(2, &["overwrite"]);
}

#[test]
fn help_completions_and_the_man_page_come_from_the_parser() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("-h").expect_stdout().lines().count() <= 70);
    for command in ["--help", "generate bash", "generate zsh", "generate fish", "generate man"] {
        assert!(
            sandbox
                .run(command)
                .expect_stdout()
                .replace("\\-", "-")
                .contains("max-rows-per-second"),
            "{command}"
        );
    }
}

#[test]
fn completions_work_and_each_command_has_a_man_page() {
    let sandbox = Sandbox::new();
    let complete = "source <($W generate bash); COMP_WORDS=(wordcount-bigtable --tab) COMP_CWORD=1; \
                    $(complete -p wordcount-bigtable | sed 's/.*-F //; s/ .*//') wordcount-bigtable --tab ''; echo $COMPREPLY";
    assert_eq!(sandbox.run_shell(complete).expect_stdout(), "--table\n");
    for shell in ["zsh", "fish"] {
        assert!(sandbox.run(&format!("generate {shell}")).expect_stdout().contains("stop-words"));
    }
    sandbox.run("generate man pages").expect_stdout();
    assert_eq!(
        sandbox.read("pages/wordcount-bigtable.1"),
        sandbox.run("generate man").expect_stdout()
    );
    assert!(sandbox.read("pages/wordcount-bigtable-export.1").contains("prefix"));
    assert_eq!(sandbox.list_directory("pages").len(), 13);
}

#[test]
fn concurrent_writers_leave_the_complete_result_of_one() {
    let sandbox = Sandbox::new();
    let texts =
        [generate_distinct_words(200_000), generate_distinct_words(150_000).replace('w', "v")];
    sandbox.write("0", &texts[0]).write("1", &texts[1]);
    let results = texts.map(|text| format_tsv(&count_words(&text)));
    for round in 0..12 {
        let directory =
            if round % 2 == 0 { "shared --replace".into() } else { format!("new{round}") };
        let outputs = [0, 1]
            .map(|input| sandbox.spawn(&format!("{input} --output {directory}")))
            .map(CommandOutput::from_child);
        let directory = directory.trim_end_matches(" --replace");
        let part = sandbox.read(&format!("{directory}/part-r-00000"));
        assert!(
            outputs
                .iter()
                .zip(&results)
                .any(|(output, result)| output.code == 0 && *result == part)
        );
        assert!(outputs.iter().all(|output| output.code == 0 || output.code == 5), "{outputs:?}");
        assert!(directory == "shared" || outputs.iter().any(|output| output.code == 5));
        assert_eq!(sandbox.list_directory(directory), ["_SUCCESS", "part-r-00000"]);
    }
}

#[test]
fn a_live_writer_blocks_others_and_a_dead_one_does_not() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a", generate_distinct_words(50_000))
        .run_shell("ulimit -f 10; $W a --output out")
        .assert_exit(153, &[]);
    assert!(!sandbox.path("out/_SUCCESS").exists());
    let lock_file = std::fs::File::open(sandbox.path("out/_SUCCESS.tmp")).unwrap();
    lock_file.lock().unwrap();
    sandbox.run("a --output out --replace").assert_exit(5, &["another process"]);
    lock_file.unlock().unwrap();
    // The state after a writer is killed between its last two renames.
    sandbox.write("out/part-r-00000", "x\t1\n").run_with_stdin("y", "--output out").expect_stdout();
    assert_eq!(sandbox.list_directory("out"), ["_SUCCESS", "part-r-00000"]);
    assert_eq!(sandbox.read("out/part-r-00000"), "y\t1\n");
    sandbox
        .write("other/part-r-00000", "x\t1\n")
        .run_with_stdin("y", "--output other")
        .assert_exit(5, &["already exists"]);
}

#[test]
fn every_word_can_be_printed_by_count() {
    let sandbox = Sandbox::new();
    let list = "a\t127\nb\t128\nc\t18446744073709551614\nd\t1\ne\t128\n";
    let by_count = "c\t18446744073709551614\nb\t128\ne\t128\na\t127\nd\t1\n";
    assert_eq!(sandbox.run_with_stdin(list, "--counts --sort count").expect_stdout(), by_count);
    sandbox.run_with_stdin(list, "--counts --sort count --output out").expect_stdout();
    assert_eq!(sandbox.read("out/part-r-00000"), by_count);
}

#[test]
fn top_gives_the_same_bytes_when_it_leaves_rare_words_uncounted() {
    let sandbox = Sandbox::new();
    let lines = (0..80_000).map(|index| format!("sea sea sky {index:0100}\n"));
    sandbox.write("a", String::from_iter(lines));
    // A pipe cannot be read twice.
    for (name, input, distinct) in [("file", "a", None), ("pipe", "<(cat a)", Some(80_002))] {
        let command = format!("$W {input} --top 2 --format parquet --stats-json stats >{name}");
        let output = sandbox.run_shell(&command).assert_exit(0, &["320,000 words"]);
        assert_eq!(output.stderr.contains("distinct"), distinct.is_some());
        let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
        assert_eq!(stats["words"], 320_000);
        assert_eq!(stats.get("distinct"), Some(&distinct.into()));
        assert_eq!(stats.get("total_words"), None);
    }
    sandbox.run_shell("cmp file pipe").expect_stdout();
    assert_eq!(sandbox.run("--counts file").expect_stdout(), "sea\t160000\nsky\t80000\n");
}
