//! Counting within a memory budget.

use rustix::process::Signal;

use crate::support::{
    CommandOutput, PROGRAM, Sandbox, count_words, format_tsv, generate_distinct_words, send_signal,
};

#[test]
fn spilled_counts_are_exact_and_leave_no_file() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(1_500_000);
    sandbox.write("a", &text).write("tmp/keep", "");
    let output = sandbox
        .run_shell("ulimit -n 64; $W a a --memory 64M --temp-dir tmp")
        .assert_exit(0, &["Spilled"]);
    assert!(output.stdout == format_tsv(&count_words(&text.repeat(2))));
    assert_eq!(sandbox.list_directory("tmp"), ["keep"]);

    // A file size limit simulates a full disk.
    let output =
        sandbox.run_shell("trap '' XFSZ; ulimit -f 100; $W a a --memory 64M --temp-dir tmp");
    assert_eq!(output.assert_exit(7, &["temporary file in tmp", "--temp-dir"]).stdout, "");

    let mut child = sandbox
        .command(PROGRAM, "--memory 64M --temp-dir tmp")
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), text.repeat(2).as_bytes()).unwrap();
    send_signal(&child, Signal::KILL);
    CommandOutput::from_child(child).assert_exit(137, &[]);
    assert_eq!(sandbox.list_directory("tmp"), ["keep"]);
}

#[test]
fn invalid_resources_are_rejected() {
    let sandbox = Sandbox::new();
    sandbox.run_with_stdin("a", "--memory 1M").assert_exit(2, &["at least 64M"]);
    sandbox.run_with_stdin("a", "--memory lots").assert_exit(2, &["256M"]);
    sandbox.run_with_stdin("a", "--threads 0").assert_exit(2, &["--threads"]);
    sandbox.run_with_stdin("a", "--temp-dir nowhere").assert_exit(7, &["nowhere"]);
}

/// Counted in place of the resident code, whose size depends on the build profile.
#[cfg(target_os = "linux")]
const CODE_MEBIBYTES: u64 = 24;

#[cfg(target_os = "linux")]
fn parse_kibibytes(status: &str, field: &str) -> Option<u64> {
    status.split_once(field)?.1.split_whitespace().next()?.parse().ok()
}

/// Runs the program with `--memory`, and asserts that its peak resident size is within 125% of
/// that.
#[cfg(target_os = "linux")]
#[track_caller]
fn run_within_memory(mebibytes: u64, sandbox: &Sandbox, arguments: &str) -> CommandOutput {
    let child = sandbox.spawn(&format!("{arguments} --memory {mebibytes}M"));
    let status = format!("/proc/{}/status", child.id());
    // The kernel tracks the peak until the process exits, so only the last millisecond can be
    // missed.
    let measure_peak = || {
        let mut peak = None;
        while let Ok(status) = std::fs::read_to_string(&status)
            && let Some(total) = parse_kibibytes(&status, "VmHWM:")
            && let Some(code) = parse_kibibytes(&status, "RssFile:")
        {
            peak = peak.max(Some(total.saturating_sub(code)));
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        peak.expect("the process exited before its first sample") / 1024 + CODE_MEBIBYTES
    };
    std::thread::scope(|scope| {
        let peak = scope.spawn(measure_peak);
        let output = CommandOutput::from_child(child);
        let peak = peak.join().unwrap();
        assert!(peak <= mebibytes * 5 / 4, "{peak} MiB for {arguments}");
        output
    })
}

#[test]
#[cfg(target_os = "linux")]
fn resident_memory_stays_within_the_budget() {
    let sandbox = Sandbox::new();
    let words = 4_000_000;
    // Each word twice, in one document that is far larger than the hash tables.
    sandbox.write("a", generate_distinct_words(words).repeat(2));
    for (options, line_end) in [
        ("--threads 64", "\t2"),
        ("--top 10000000", "\t2"),
        ("--sort count", "\t2"),
        ("--document-frequency --per file", "\t2\t1"),
    ] {
        let output =
            run_within_memory(64, &sandbox, &format!("a {options}")).assert_exit(0, &["Spilled"]);
        assert_eq!(output.stdout.lines().filter(|line| line[8..] == *line_end).count(), words);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn ngrams_of_normalized_words_stay_within_the_budget() {
    let sandbox = Sandbox::new();
    sandbox.write("a", generate_distinct_words(1_000_000));
    let output = run_within_memory(64, &sandbox, "a --words unicode --ngrams 1-3")
        .assert_exit(0, &["Spilled"]);
    assert_eq!(output.stdout.lines().count(), 100_000 * (10 + 9 + 8));
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_list_is_rejected_with_the_memory_that_it_needs() {
    let sandbox = Sandbox::new();
    sandbox.write("patterns", (0..1000).map(|n| format!("\\bfoo{n}\\w+\n")).collect::<String>());
    sandbox
        .write("stop", generate_distinct_words(1_500_000))
        .write("a", "é foo7é w0000000 sea\n".repeat(50));
    for (option, dropped) in [("--skip patterns", "foo"), ("--stop-words stop", "w0")] {
        let message = run_within_memory(64, &sandbox, &format!("a {option}"))
            .assert_exit(2, &["--memory must be at least"])
            .stderr;
        let required_mebibytes =
            message.split(' ').find_map(|word| word.strip_suffix('M')?.parse().ok());
        let counted =
            run_within_memory(required_mebibytes.unwrap(), &sandbox, &format!("a {option}"))
                .expect_stdout();
        assert!(counted.contains("sea\t50") && !counted.contains(dropped));
    }
}

#[test]
fn the_default_budget_holds_under_a_limit_on_address_space() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(1_000_000);
    sandbox.write("a", text.repeat(4));
    let expected = format_tsv(&count_words(&text.repeat(4)));
    for (kibibytes, threads) in [(1_000_000, 16), (500_000, 8)] {
        assert!(
            sandbox
                .run_shell(&format!("ulimit -v {kibibytes}; $W a --threads {threads}"))
                .expect_stdout()
                == expected
        );
    }
}

#[test]
fn too_many_open_files_get_their_own_advice() {
    let sandbox = Sandbox::new();
    // The input takes the last file descriptor, which leaves none for a spill file.
    let output = sandbox
        .write("a", generate_distinct_words(3_000_000))
        .run_shell("(ulimit -n 4; exec $W --memory 64M) < a");
    assert_eq!(output.assert_exit(7, &["Too many open files", "ulimit -n"]).stdout, "");
}

#[test]
#[cfg(target_os = "linux")]
fn words_of_a_megabyte_stay_within_the_budget() {
    let sandbox = Sandbox::new();
    let word_count = 160;
    let padding = "x".repeat(1 << 20);
    // The order is scrambled, so that the sorted runs overlap.
    let to_line = |index| format!("{:03}{padding}\n", index * 37 % word_count);
    sandbox.write("a", (0..word_count).map(to_line).collect::<String>());
    for options in ["", "--top 1000"] {
        let output = run_within_memory(64, &sandbox, &format!("a {options}")).expect_stdout();
        let indexes = output.lines().map(|line| line[..3].parse::<usize>().unwrap());
        assert!(indexes.eq(0..word_count));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn records_of_six_megabytes_stay_within_the_budget() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(100_000).replace('\n', " ").repeat(7);
    sandbox.write("a", format!("{{\"text\":\"{text}\"}}\n").repeat(4));
    let arguments = "a --json-field text --ngrams 1-2 --lowercase --document-frequency";
    let output = run_within_memory(64, &sandbox, arguments).expect_stdout();
    assert_eq!(output.lines().filter(|line| line.ends_with("\t4")).count(), 200_000);
}

#[test]
#[cfg(target_os = "linux")]
fn a_table_load_of_megabyte_words_stays_within_the_budget() {
    use crate::support::Backend;

    let emulator = crate::support::emulator::Emulator::start();
    let sandbox = emulator.sandbox();
    let words = (0..150).map(|index| format!("{index:05}").repeat(200_000) + "\n");
    sandbox.write("a", words.collect::<String>());
    for expected in ["150 created", "150 unchanged"] {
        run_within_memory(64, &sandbox, "a --table words").assert_exit(0, &[expected]);
    }
}
