//! The options that change what is counted.

use crate::support::Sandbox;

/// Counts `text`, and returns the output on one line, with `=` for each TAB.
fn count_as_line(sandbox: &Sandbox, text: &str, arguments: &str) -> String {
    sandbox
        .run_with_stdin(text, arguments)
        .expect_stdout()
        .lines()
        .map(|line| line.replace('\t', "="))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_three_outputs_of_wordcount_v2_are_reproduced() {
    let sandbox = Sandbox::new();
    let text = "Hello World, Bye World!\nHello Hadoop, Goodbye to hadoop.";
    sandbox.write("patterns", "\u{feff}\\.\r\n\\,\r\n\\!\r\n\r\nto\r\n");
    assert_eq!(
        count_as_line(&sandbox, text, ""),
        "Bye=1 Goodbye=1 Hadoop,=1 Hello=2 World!=1 World,=1 hadoop.=1 to=1"
    );
    assert_eq!(
        count_as_line(&sandbox, text, "--skip patterns"),
        "Bye=1 Goodbye=1 Hadoop=1 Hello=2 World=2 hadoop=1"
    );
    assert_eq!(
        count_as_line(&sandbox, text, "--skip patterns --lowercase"),
        "bye=1 goodbye=1 hadoop=2 hello=2 world=2"
    );
    assert_eq!(count_as_line(&sandbox, "TOmato a,b", "--skip patterns --lowercase"), "ab=1 ma=1");
    sandbox
        .write("bad", "(")
        .run_with_stdin("a", "--skip bad")
        .assert_exit(2, &["--skip", "unclosed group"]);
    sandbox
        .write("list", "w\n".repeat(10_001))
        .run_with_stdin("a", "--skip list")
        .assert_exit(2, &["--stop-words"]);
}

#[test]
fn lowercase_covers_all_of_unicode() {
    assert_eq!(
        count_as_line(&Sandbox::new(), "ΟΔΟΣ οδος ÉTÉ été Мир", "--lowercase"),
        "été=2 οδος=2 мир=1"
    );
}

#[test]
fn unicode_words_are_segmented_and_normalized() {
    let sandbox = Sandbox::new();
    let unicode = |text| count_as_line(&sandbox, text, "--words unicode");
    assert_eq!(
        unicode("“Don't,” she said—twice: 3.14 (cafe\u{301})\u{a0}café!"),
        "3.14=1 Don't=1 café=2 said=1 she=1 twice=1"
    );
    assert_eq!(unicode("你好世界。世界！"), "世界=2 你好=1");
    assert_eq!(unicode("こんにちは世界"), "こんにちは=1 世界=1");
    assert_eq!(unicode("ทุกสองสัปดาห์"), "ทุก=1 สอง=1 สัปดาห์=1");
    for text in ["a\u{a0}b", "cafe\u{301}"] {
        sandbox.run_with_stdin(text, "").assert_exit(0, &["--words unicode"]);
    }
    assert!(!sandbox.run_with_stdin("café", "").stderr.contains("--words unicode"));
}

#[test]
fn the_word_limit_applies_after_segmentation() {
    let sandbox = Sandbox::new();
    assert_eq!(
        count_as_line(&sandbox, &"你好世界。".repeat(1_300_000), "--words unicode"),
        "世界=1300000 你好=1300000"
    );
    sandbox
        .run_with_stdin(format!("a,{}", "b".repeat(9 << 20)), "--words unicode")
        .assert_exit(3, &["offset 2 "]);
}

#[test]
fn filters_apply_to_normalized_words() {
    let sandbox = Sandbox::new();
    sandbox.write("stop", "THE\r\ncafe\u{301} \n");
    assert_eq!(
        count_as_line(
            &sandbox,
            "The theme, the Café.",
            "--stop-words stop --lowercase --words unicode"
        ),
        "theme=1"
    );
    assert_eq!(count_as_line(&sandbox, "THE The", "--stop-words stop"), "The=1");
    assert_eq!(
        count_as_line(&sandbox, "a éé ccc dddd", "--min-length 2 --max-length 3"),
        "ccc=1 éé=1"
    );
    assert_eq!(count_as_line(&sandbox, "A a b", "--lowercase --min-count 2"), "a=2");
    sandbox.run_with_stdin("a", "--min-length 3 --max-length 2").assert_exit(2, &["--max-length"]);
}

#[test]
fn ngrams_stop_at_line_ends_even_within_a_record() {
    let sandbox = Sandbox::new();
    assert_eq!(count_as_line(&sandbox, "a  b\tc\r\nd\ra b", "--ngrams 2"), "a b=2 b c=1");
    assert_eq!(
        count_as_line(&sandbox, "A, b! c", "--ngrams 3 --lowercase --words unicode"),
        "a b c=1"
    );
    assert_eq!(
        count_as_line(
            &sandbox,
            "{\"t\":\"a b\"}\n{\"t\":\"c\\nd e\"}",
            "--ngrams 2 --json-field t"
        ),
        "a b=1 d e=1"
    );
    assert_eq!(
        sandbox.write("line", "a b ".repeat(3_000_000)).run("line --ngrams 2").expect_stdout(),
        "a b\t3000000\nb a\t2999999\n"
    );
    sandbox.run_with_stdin("a", "--ngrams 0").assert_exit(2, &["--ngrams"]);
}

#[test]
fn one_json_field_is_counted() {
    let sandbox = Sandbox::new();
    let records = "\u{feff}{\"id\":{\"text\":\"no\"},\"text\":\"caf\\u00e9\\tb\"}\r\n\r\n{\"te\\u0078t\":\"b \\ud83d\\ude00\"}\n{\"text\":null}";
    assert_eq!(count_as_line(&sandbox, records, "--json-field text"), "b=2 café=1 😀=1");
    assert_eq!(
        count_as_line(&sandbox, "{\"text\":\"a\\ud800\"}", "--json-field text --lossy"),
        "a\u{fffd}=1"
    );
    let valid_records = "{\"text\":\"some words here\"}\n".repeat(400_000);
    for invalid_record in [
        "{\"text\":\"a\"",
        "{\"text\":7}",
        "{\"text\":\"a\",\"text\":\"b\"}",
        "[1]",
        "{\"text\":\"a\"} x",
        "{\"text\":\"\\ud800\"}",
    ] {
        sandbox
            .write("in", format!("{valid_records}{invalid_record}\n"))
            .run("in --json-field text")
            .assert_exit(3, &["in: line 400001: "]);
    }
    let long = format!("{{\"text\":\"{}\"}}", "a ".repeat(10 << 20));
    sandbox
        .run_with_stdin(&long, "--json-field text --memory 64M --threads 2")
        .assert_exit(3, &["--memory"]);
    assert_eq!(
        count_as_line(&sandbox, &long, "--json-field text --memory 1G --threads 2"),
        "a=10485760"
    );
}

#[test]
fn count_lists_are_summed() {
    let sandbox = Sandbox::new();
    sandbox.run_with_stdin("a b a", "--output first").expect_stdout();
    sandbox.write("second", "a\t5000000000\r\nb c\t1\nnone\t0\n");
    assert_eq!(
        sandbox.run("--counts first second").expect_stdout(),
        "a\t5000000002\nb\t1\nb c\t1\n"
    );
    sandbox.run_with_stdin("a\t1\nb 2\n", "--counts").assert_exit(3, &["line 2", "TAB"]);
    sandbox
        .run_with_stdin(format!("a\t{}\na\t9\n", u64::MAX - 5), "--counts")
        .assert_exit(5, &["\"a\"", "too large"]);
}

#[test]
fn words_that_look_the_same_are_one_word() {
    let sandbox = Sandbox::new();
    for (word, lookalikes) in [
        ("isn't", "isn\u{2019}t isn\u{2bc}t \u{2018}isn't\u{2019}"),
        ("harbour", "har\u{ad}bour \u{200f}harbour\u{200e} harb\u{2060}our\u{fe0f}"),
        ("oui", "oui\u{202f}! \u{ab}\u{202f}oui __oui_"),
        ("first", "\u{fb01}rst fir\u{fb06} \u{200d}first\u{200c}"),
        ("caf\u{e9}", "cafe\u{301} cafe\u{34f}\u{301} CAF\u{c9}"),
        ("izmir", "\u{130}zmir I\u{307}zmir \u{130}ZM\u{130}R"),
        ("كتاب", "كت\u{640}\u{640}اب كتاب\u{61c} \u{640}كتاب"),
        ("می\u{200c}روم", "می\u{200c}روم\u{200c} می\u{200c}\u{200c}روم می\u{200c}\u{200f}روم"),
    ] {
        let text = format!("{word} {lookalikes}");
        assert_eq!(
            count_as_line(&sandbox, &text, "--words unicode --lowercase"),
            format!("{word}=4")
        );
    }
    assert_eq!(count_as_line(&sandbox, "_row_key_", "--words unicode"), "row_key=1");
    assert_eq!(
        count_as_line(&sandbox, "\u{130} a\u{2019}\u{ad}", "--lowercase"),
        "a\u{2019}\u{ad}=1 i\u{307}=1"
    );
}

#[test]
fn documents_are_counted_after_the_word_options() {
    let sandbox = Sandbox::new();
    let prose = "calm Sea,\nsea\n \nsea wind\n";
    let count_per = |unit| {
        count_as_line(
            &sandbox,
            prose,
            &format!("--document-frequency --per {unit} --words unicode --lowercase"),
        )
    };
    assert_eq!(count_per("line"), "calm=1=1 sea=3=3 wind=1=1");
    assert_eq!(count_per("paragraph"), "calm=1=1 sea=3=2 wind=1=1");
    assert_eq!(count_per("file"), "calm=1=1 sea=3=1 wind=1=1");
    sandbox.run_with_stdin(prose, "--document-frequency").assert_exit(3, &["--per line"]);
    let output = sandbox
        .run_with_stdin("a a\n\nb\n", "--document-frequency --per line --format jsonl --top 1");
    assert_eq!(
        output.assert_exit(0, &["2 documents, 3 words"]).stdout,
        "{\"word\":\"a\",\"count\":2,\"documents\":1}\n"
    );
}

#[test]
fn ngrams_come_in_ranges_and_cross_lines_within_a_larger_unit() {
    let sandbox = Sandbox::new();
    assert_eq!(count_as_line(&sandbox, "a b\nb\n\nc", "--ngrams 1-2"), "a=1 a b=1 b=2 c=1");
    assert_eq!(count_as_line(&sandbox, "a b\nb\n\nc", "--ngrams 2 --per paragraph"), "a b=1 b b=1");
    sandbox.run_with_stdin("a", "--ngrams 3-1").assert_exit(2, &["--ngrams", "lower size first"]);
}

#[test]
fn a_phrase_in_a_stop_list_does_not_drop_its_words() {
    let sandbox = Sandbox::new();
    sandbox.write("stop", "the\nof\nof course\n");
    let output = sandbox.run_with_stdin("of course the end", "--stop-words stop");
    assert_eq!(output.assert_exit(0, &["1 stop list entry"]).stdout, "course\t1\nend\t1\n");
    sandbox.write("stop", r#"{"en": ["the"]}"#);
    sandbox.run_with_stdin("the", "--stop-words stop").assert_exit(3, &["stop", "JSON array"]);
}

#[test]
fn an_unreadable_list_gets_no_advice_about_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write("directory/a", "").write("truncated.gz", b"\x1f\x8b\x08\0");
    for flag in ["--stop-words", "--skip"] {
        for path in ["missing", "directory", "truncated.gz"] {
            let output = sandbox.run_with_stdin("a", &format!("{flag} {path}"));
            let stderr = output.assert_exit(3, &[path, "check the path"]).stderr;
            assert!(!stderr.contains("--exclude"), "{stderr}");
        }
    }
}

#[test]
fn a_vocabulary_counts_only_its_entries_as_the_text_spells_them() {
    let sandbox = Sandbox::new();
    sandbox
        .write("text", "New York, new\nYork. The state of mind in NEW YORK\n")
        .write("list", "\u{feff}New  York\r\n\r\nmind\r\nState of Mind\r\nof\r\nnever seen\r\nMIND")
        .write("stop", "of\n");
    let options = "--vocabulary list --words unicode --lowercase --stop-words stop";
    let output = sandbox.run(&format!("text {options}")).assert_exit(0, &["Found 3 of 4"]);
    assert_eq!(output.stdout, "mind\t1\nnew york\t2\nstate mind\t1\n");
    let output = sandbox.run(&format!("text {options} --per file")).expect_stdout();
    assert_eq!(output, "mind\t1\nnew york\t3\nstate mind\t1\n");

    let output = sandbox.run_with_stdin("in New York\n", &format!("tokenize {options}"));
    assert_eq!(output.expect_stdout(), "[\"new york\"]\n");
    let output = sandbox.run_with_stdin("New York\t5\nin\t2\n", &format!("--counts {options}"));
    assert_eq!(output.expect_stdout(), "new york\t5\n");
}

#[test]
fn an_unusable_vocabulary_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "").write("long", "a ".repeat(33)).write("list", "a b");
    for (options, message) in [
        ("--vocabulary empty", "has no entry"),
        ("--vocabulary long", "33 words"),
        ("--vocabulary list --ngrams 2", "whose entries decide"),
    ] {
        sandbox.run_with_stdin("a b", options).assert_exit(2, &[message]);
    }
    sandbox.run_with_stdin("a b", "--vocabulary missing").assert_exit(3, &["missing"]);
}
