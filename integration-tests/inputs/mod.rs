//! Which files are read, and how their bytes become text.

mod archives;
mod datasets;
mod groups;

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::{Sandbox, count_words, format_tsv, generate_distinct_words};

#[test]
fn every_case_matches_hadoop_byte_for_byte() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("integration-tests/cases");
    let cases: Vec<_> = cases
        .read_dir()
        .unwrap()
        .map(|case| case.unwrap().path())
        .filter(|case| case.is_dir())
        .collect();
    assert_eq!(cases.len(), 16);
    for case in cases {
        let lossy = if case.ends_with("delimiters") || case.ends_with("trailing-nul") {
            "--lossy"
        } else {
            ""
        };
        let output =
            Sandbox::new().run(&format!("'{}/input' {lossy}", case.display())).expect_stdout();
        assert_eq!(
            output.as_bytes(),
            std::fs::read(case.join("expected.tsv")).unwrap(),
            "{case:?}"
        );
    }
}

#[test]
fn directories_are_recursive_and_hidden_names_count_only_when_named() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/a", "a")
        .write("in/ü [x], 100%: y/b", "b")
        .write("in/_log/c", "c")
        .write("in/.d", "d");
    sandbox.run_shell("mkfifo in/pipe").expect_stdout();
    assert_eq!(
        sandbox.run("in").assert_exit(0, &["Read 2 files (3 skipped)"]).stdout,
        "a\t1\nb\t1\n"
    );
    assert_eq!(sandbox.run("in/_log in/.d").expect_stdout(), "c\t1\nd\t1\n");
    assert_eq!(sandbox.run_shell("cd in && $W .").expect_stdout(), "a\t1\nb\t1\n");
    assert_eq!(
        sandbox.run_shell("echo e > in/$'\\xff'; $W in").expect_stdout(),
        "a\t1\nb\t1\ne\t1\n"
    );
}

#[test]
fn pipes_give_the_same_counts_as_files() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(100_000);
    assert_eq!(sandbox.run_with_stdin(&text, "").expect_stdout(), format_tsv(&count_words(&text)));
    assert_eq!(
        sandbox.write("a", "x").run_with_stdin("\u{feff}x y", "a -").expect_stdout(),
        "x\t2\ny\t1\n"
    );
    assert_eq!(sandbox.run_shell("$W <(echo a) <(echo a b)").expect_stdout(), "a\t2\nb\t1\n");
    sandbox.run_with_stdin("x", "- -").assert_exit(2, &["only once"]);
}

#[test]
fn globs_expand_as_in_hadoop() {
    let sandbox = Sandbox::new();
    for name in ["a1", "a2", "b1", "é1", "a[1]", "_a3", "d/x", "d/e/y"] {
        sandbox.write(&format!("in/{name}"), name);
    }
    let list_matches =
        |arguments: &str| sandbox.run(arguments).expect_stdout().replace("\t1\n", " ");
    assert_eq!(list_matches("in/?1"), "a1 b1 é1 ");
    assert_eq!(list_matches("in/[^a]1"), "b1 é1 ");
    assert_eq!(list_matches("in/[!b-é][0-9]"), "a1 a2 ");
    assert_eq!(list_matches("in/{a1,a1,b*}"), "a1 b1 ");
    assert_eq!(list_matches("in/{d/x,a{1,2}}"), "a1 a2 d/x ");
    assert_eq!(list_matches("in/**/x"), "d/x ");
    assert_eq!(list_matches("i*/d"), "d/e/y d/x ");
    assert_eq!(list_matches("in/a[1]"), "a[1] ");
    assert_eq!(list_matches("in/* --exclude a* --exclude d/e/"), "b1 d/x é1 ");
    sandbox.run("in/a1 in/z*").assert_exit(3, &["in/z*", "glob"]);
    sandbox.run("in/{a").assert_exit(2, &["valid glob"]);
}

#[test]
fn links_are_followed_and_broken_ones_are_errors() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "a").write("other/b", "b");
    symlink("a", sandbox.path("in/twin")).unwrap();
    assert_eq!(
        sandbox.run("in").assert_exit(0, &["1 file reached more than once"]).stdout,
        "a\t2\n"
    );
    symlink("gone", sandbox.path("in/dangling")).unwrap();
    sandbox.run("in").assert_exit(3, &["in/dangling", "broken link", "--exclude"]);
    assert_eq!(sandbox.run("in --exclude dangling").expect_stdout(), "a\t2\n");
    symlink("../other", sandbox.path("in/across")).unwrap();
    symlink("../in", sandbox.path("other/back")).unwrap();
    sandbox.run("in --exclude dangling").assert_exit(3, &["in/across/back", "link loop"]);
}

#[test]
fn the_java_sample_argument_order_gets_a_suggestion() {
    Sandbox::new().write("file.txt", "a").run("file.txt words").assert_exit(2, &["--table words"]);
    Sandbox::new().run("--table words top").assert_exit(2, &["comes first"]);
}

#[test]
fn invalid_text_is_reported_with_its_file_and_first_offset() {
    let sandbox = Sandbox::new();
    let mut text = "word ".repeat(3_000_000).into_bytes();
    (text[9_000_002], text[14_000_000]) = (0xE9, 0xFF);
    let run = sandbox.write("big", text).run("big --threads 4");
    assert_eq!(
        run.assert_exit(3, &["big: invalid UTF-8 at byte offset 9000002", "--encoding", "--lossy"])
            .stdout,
        ""
    );
    sandbox.write("marked", b"\xef\xbb\xbfab\xff").run("marked").assert_exit(3, &["offset 5"]);
}

#[test]
fn lossy_substitutes_as_hadoop_does() {
    let text = b"a\xe2\x82 b\xc0\x80 c\xed\xa0\x80 d\xed\xbfx e\xf4\x90\x80\x80";
    let expected = "a?\t1\nb??\t1\nc?\t1\nd?x\t1\ne????\t1\n".replace('?', "\u{fffd}");
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run_with_stdin(text, "--lossy").expect_stdout(), expected);
    sandbox.write("a", text).write("b", "fine").write("c", b"\xff\xfea\0\0\xd8");
    let run = sandbox
        .run("a b c --lossy")
        .assert_exit(0, &["Replaced 15 invalid bytes", "13 in a", "2 in c"]);
    assert!(!run.stderr.contains(" in b"));
}

#[test]
fn other_encodings_give_the_counts_of_utf8() {
    let sandbox = Sandbox::new();
    let text = "мир и\r\nмир 😀 ".repeat(400_000);
    for encode_unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> =
            format!("\u{feff}{text}").encode_utf16().flat_map(encode_unit).collect();
        assert_eq!(
            sandbox.write("wide", bytes).run("wide").expect_stdout(),
            format_tsv(&count_words(&text))
        );
    }
    for (label, text) in
        [("windows-1251", "BZh мир и мир"), ("GBK", "你好 世界"), ("Shift_JIS", "表 ソ 表")]
    {
        let bytes = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(text).0;
        assert_eq!(
            sandbox.run_with_stdin(bytes, &format!("--encoding {label}")).expect_stdout(),
            format_tsv(&count_words(text))
        );
    }
    assert_eq!(sandbox.run_with_stdin("\u{feff}é", "--encoding latin1").expect_stdout(), "é\t1\n");
    sandbox
        .run_with_stdin(b"abc \xff and then some more", "--encoding GBK")
        .assert_exit(3, &["invalid GBK at byte offset 4"]);
    sandbox.run_with_stdin(b"\xff\xfea\0b", "").assert_exit(3, &["invalid UTF-16LE"]);
    assert_eq!(
        sandbox.run_with_stdin(b"\xff\xfea\0b", "--lossy").expect_stdout(),
        "a\u{fffd}\t1\n"
    );
    sandbox.run_with_stdin(b"\xff\xfe\0\0a\0\0\0", "").assert_exit(3, &["not text", "--encoding"]);
    sandbox.run_with_stdin("a", "--encoding klingon").assert_exit(2, &["WHATWG"]);
}

#[test]
fn a_nul_near_the_start_means_that_a_file_is_not_text() {
    let sandbox = Sandbox::new();
    sandbox.run_with_stdin("a\0b\0", "").assert_exit(3, &["not text", "--encoding", "--lossy"]);
    assert_eq!(sandbox.run_with_stdin("a\0b\0", "--encoding utf-16le").expect_stdout(), "ab\t1\n");
    assert_eq!(sandbox.run_with_stdin("a\0b\0", "--lossy").expect_stdout(), "a\0b\0\t1\n");
    sandbox.run_with_stdin(" ".repeat(7999) + "\0", "").assert_exit(3, &["not text"]);
    assert_eq!(sandbox.run_with_stdin(" ".repeat(8000) + "\0", "").expect_stdout(), "\0\t1\n");
    for text in [
        "%PDF-1.4 holds 1 0 obj",
        "PAR1 PAR2",
        "PK and BZh91AY&SY",
        "BZh91AY&SY hello",
        "MZ BM GIF89a",
    ] {
        assert_eq!(
            sandbox.run_with_stdin(text, "").expect_stdout(),
            format_tsv(&count_words(text))
        );
    }
}

#[test]
fn a_word_over_the_limit_is_rejected_or_skipped() {
    let sandbox = Sandbox::new();
    let limit = 8 << 20;
    let text =
        |length: usize| format!("a b {} a", "é".repeat(length / 2) + &"x".repeat(length % 2));
    assert_eq!(
        sandbox.write("fits", text(limit)).run("fits").expect_stdout(),
        format_tsv(&count_words(&text(limit)))
    );
    for length in [limit + 1, 5 * limit] {
        sandbox
            .write("long", text(length))
            .run("long")
            .assert_exit(3, &["long: the word at byte offset 4 ", "--max-length"]);
        assert_eq!(sandbox.run("long --max-length 100").expect_stdout(), "a\t2\nb\t1\n");
    }
    sandbox
        .run_shell(
            "ulimit -v 1000000; tr '\\0' x </dev/zero | timeout 60 $W; exit ${PIPESTATUS[1]}",
        )
        .assert_exit(3, &["8 MiB"]);
}
