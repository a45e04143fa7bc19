//! Corpora as they are published: JSON, CSV and WET, and directories with other files among them.

use crate::support::Sandbox;

const CALM_SEA_SEA: &str = "calm\t1\nsea\t2\n";

#[test]
fn json_is_read_in_every_layout() {
    let sandbox = Sandbox::new();
    for records in [
        "[\n {\n  \"text\": \"calm sea\"\n },\n {\n  \"text\": \"sea\"\n }\n]",
        "{\n \"text\": \"calm sea\"\n}\n{\n \"text\": \"sea\"\n}\n",
        r#"{"text":"calm sea"}{"text":"sea"}"#,
        r#"{"x":NaN,"y":"\"NaN","text":"calm sea"} {"text":NaN} {"text":"sea","x":[-Infinity]}"#,
        r#"{"text":["calm sea",null,"sea"]}"#,
    ] {
        assert_eq!(
            sandbox.run_with_stdin(records, "--json-field text").expect_stdout(),
            CALM_SEA_SEA,
            "{records}"
        );
    }
    assert_eq!(
        sandbox.run_with_stdin(r#"{"x":NaN,"text":"NaN"}"#, "--json-field text").expect_stdout(),
        "NaN\t1\n"
    );
}

#[test]
fn a_json_path_reaches_into_objects_and_lists_and_an_exact_key_wins() {
    let sandbox = Sandbox::new();
    for (path, record) in [
        ("page.text", r#"{"text":"no","page":{"text":"calm sea sea"}}"#),
        ("page.text", r#"{"page":{"text":"no"},"page.text":"calm sea sea"}"#),
        ("page.text", r#"{"page.text":"calm sea sea","page":{"text":"no"}}"#),
        ("messages[].content", r#"{"messages":[{"content":"calm sea"},{},{"content":"sea"}]}"#),
    ] {
        assert_eq!(
            sandbox.run_with_stdin(record, &format!("--json-field '{path}'")).expect_stdout(),
            CALM_SEA_SEA
        );
    }
}

#[test]
fn a_missing_field_is_null_unless_the_whole_file_lacks_it() {
    let sandbox = Sandbox::new();
    let records_without_field = "{\"id\":1,\"page\":{\"body\":\"x\"}}\n".repeat(300_000);
    sandbox
        .write("late", format!("{records_without_field}{{\"text\":\"sea\"}}\n"))
        .write("never", &records_without_field);
    assert_eq!(
        sandbox
            .run("late --json-field text")
            .assert_exit(0, &["300,000 records had no text"])
            .stdout,
        "sea\t1\n"
    );
    sandbox
        .run("late never --json-field text")
        .assert_exit(3, &["never: no record", "\"id\", \"page.body\""]);
}

#[test]
fn malformed_records_can_be_skipped_and_truncation_cannot() {
    let sandbox = Sandbox::new();
    for (option, text, position) in [
        (
            "--json-field",
            "{\"text\":\"calm sea\"}\n{\"text\":\"sto\n{\"text\":\"sea\"}\n",
            "line 2",
        ),
        (
            "--json-field",
            "{\"text\":\"calm sea\"}\n{\"text\":\"sea\"}\n{\"text\":\"no\",\n",
            "line 3",
        ),
        ("--json-field", r#"[{"text":"calm sea"},{"text":["no",7]},{"text":"sea"}]"#, "line 1"),
        ("--column", "id,text\n1,calm sea\n2,no,more\n3,sea\n", "line 3"),
        ("--column", "id,text\n1,calm sea\n2,\"no\" more\n3,sea\n", "line 3"),
    ] {
        sandbox
            .write("in", text)
            .run(&format!("in {option} text"))
            .assert_exit(3, &[position, "--ignore-errors"]);
        let output = sandbox.run(&format!("in {option} text --ignore-errors --stats-json stats"));
        assert_eq!(output.assert_exit(0, &["Skipped 1 record", position]).stdout, CALM_SEA_SEA);
        let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
        assert_eq!(stats["records_malformed"]["total"], 1);
    }
    for (option, text) in [
        ("--json-field", "{\"text\":\"sea\"}\n{\"text\":\"sto"),
        ("--json-field", "{\"text\":\"sea\"}\n{\n \"text\":\"sea\"\n"),
        ("--json-field", "[{\"text\":\"sea\"},\n"),
        ("--column", "id,text\n1,sea\n2,\"sto\nrm"),
        ("--column", "id\ttext\n1\tsea\n2\t\"sto"),
        ("--column", "id,text,year\n1,sea,2020\n2,sto"),
    ] {
        sandbox
            .run_with_stdin(text, &format!("{option} text --ignore-errors"))
            .assert_exit(3, &["truncated"]);
    }
}

#[test]
fn csv_is_read_as_spreadsheets_and_engines_write_it() {
    let sandbox = Sandbox::new();
    for content in [
        "id,text\r\n1,\"calm\nsea\"\r\n2,sea",
        "\u{feff}id;text\n1;calm sea\n\n2;sea\n;\n",
        "id\ttext\n1\tcalm sea\n2\tsea\n",
        "Reviews, 2024\n\nId,Text\n1,calm sea\n2,sea\n",
        "Text,,\nid,text,year\n1,calm sea,\n2,sea,\n",
        ",text\n0,calm sea\n1,sea\n",
        "text\ncalm sea\n\"sea\"\n",
        "Text,text\nno,calm sea sea\n",
        "id|text\n1|calm sea\n2|sea\n",
        "sep=^\r\nid^text\r\n1^calm sea\r\n2^sea\r\n",
        "# exported, 2020\nid,text\n1,calm sea\n2,sea\n",
        "tags\ttext\nimage,text,audio\tcalm sea\nimage,video,audio\tsea\n",
        "\"label\"\t\"text\"\n\"1\"\t\"pos\"\t\"calm sea\"\n\"2\"\t\"neg\"\t\"sea\"\n",
        "id,text\n1,calm\rsea\n2,sea\n",
        "id,text\r1,\"calm\nsea\"\r2,sea\r",
        "id,text\r\r\n1,\"calm sea\"\r\r\n2,sea\r\r\n",
        "id,user,text\n1,a\0,calm sea sea\n",
        "id\ttext\n1\t\"calm\nsea\"\n2\tsea\n",
    ] {
        assert_eq!(
            sandbox.run_with_stdin(content, "--column text").expect_stdout(),
            CALM_SEA_SEA,
            "{content}"
        );
    }
    for content in [
        "id,text\n1,\"\"\"a\"\" b,\"\n",
        "id,text\n1,\"\\\"a\\\" b,\"\n",
        "id\ttext\n1\t\"a\" b,\n",
        "text\n\"a\" b,\n",
    ] {
        assert_eq!(
            sandbox.run_with_stdin(content, "--column text").expect_stdout(),
            "\"a\"\t1\nb,\t1\n",
            "{content}"
        );
    }
    sandbox
        .run_with_stdin(",id,review\n0,1,sea\n1,2,sky\n", "--column sea")
        .assert_exit(3, &["\"id\", \"review\"", "--column"]);
}

#[test]
fn one_quoting_applies_to_the_whole_file() {
    let sandbox = Sandbox::new();
    for (content, expected) in [
        ("text\tn\n\"Yes\"\t1\n\"No,\" he\t2\n\"Yes\"\t3\n", "\"No,\"\t1\n\"Yes\"\t2\nhe\t1\n"),
        ("text\tn\n\"Yes\"\t1\nhe \"Yes\"\t2\n", "\"Yes\"\t2\nhe\t1\n"),
        ("id,text\n1,\"C:\\\\a\"\n2,\"\\\"hi\\\"\"\n", "\"hi\"\t1\nC:\\a\t1\n"),
        ("id,text\n1,\"C:\\a\"\n2,\"\\\"hi\\\"\"\n", "\"hi\"\t1\nC:\\a\t1\n"),
        ("id,text\n1,\"12\\\", wide\"\n", "12\",\t1\nwide\t1\n"),
        ("id,text\n1,12\" wide\n2,3\"\n", "12\"\t1\n3\"\t1\nwide\t1\n"),
    ] {
        assert_eq!(
            sandbox.run_with_stdin(content, "--column text").expect_stdout(),
            expected,
            "{content}"
        );
    }
    let late_escape =
        format!("id,text\n{}2,\"\\\"hi\\\"\"\n", format!("{},a\n", "1".repeat(997)).repeat(1100));
    sandbox
        .run_with_stdin(late_escape, "--column text")
        .assert_exit(3, &["line 1102", "--quoting"]);
}

#[test]
fn an_ambiguous_dialect_is_an_error_that_names_its_flag() {
    let sandbox = Sandbox::new();
    for (content, arguments, flag, value, expected) in [
        ("text\tn\n\"a\t0\nb\"\t1\n", "--column text", "--quoting", "none", "\"a\t1\nb\"\t1\n"),
        ("id,text\n1,\"a\\\\b\"\n", "--column text", "--quoting", "backslash", "a\\b\t1\n"),
        ("3,x,a\n4,y,b\n", "--column 3", "--no-header", "", "a\t1\nb\t1\n"),
        ("1;a,b\n2;c,d\n", "--no-header --column 2", "--delimiter", ",", "b\t1\nd\t1\n"),
        ("id^text\n1^a\n", "--column text", "--delimiter", "^", "a\t1\n"),
    ] {
        sandbox.run_with_stdin(content, arguments).assert_exit(3, &[flag]);
        let output = sandbox.run_with_stdin(content, &format!("{arguments} {flag} {value}"));
        assert_eq!(output.expect_stdout(), expected, "{content}");
    }
    sandbox
        .run_with_stdin("id,text,text\n1,a,b\n", "--column text")
        .assert_exit(3, &["columns 2 and 3"]);
    sandbox.run_with_stdin("a", "--no-header --column text").assert_exit(2, &["column numbers"]);
    sandbox.run_with_stdin("a", "--delimiter ,").assert_exit(2, &["--delimiter applies only"]);
    sandbox
        .run_with_stdin("id;text\n1;a\n", "--column text")
        .assert_exit(0, &["delimiter ';', quoting doubled, a header"]);
}

#[test]
fn several_fields_are_one_document_and_no_ngram_spans_two() {
    let sandbox = Sandbox::new();
    for (flag, content) in [
        ("--column", "a,b\nx y,\"x\ny\"\n,x y\n"),
        ("--json-field", "{\"a\":\"x y\",\"b\":\"x\\ny\"}\n{\"b\":\"x y\"}\n"),
    ] {
        for (unit, document_count) in [("record", 2), ("file", 1), ("paragraph", 3)] {
            let arguments =
                format!("{flag} a {flag} b {flag} a --ngrams 2 --document-frequency --per {unit}");
            let output = sandbox.run_with_stdin(content, &arguments);
            assert_eq!(
                output.expect_stdout(),
                format!("x y\t3\t{document_count}\n"),
                "{arguments}"
            );
        }
        sandbox
            .run_with_stdin(content, &format!("{flag} a {flag} typo"))
            .assert_exit(3, &["\"typo\""]);
    }
    let chat = r#"{"m":[{"c":"calm sea"},{"c":[{"type":"text","text":"sea"}]}]}"#;
    let output = sandbox.run_with_stdin(chat, "--json-field m[].c --json-field m[].c[].text");
    assert_eq!(output.expect_stdout(), CALM_SEA_SEA);
    let chat = r#"{"m":[{"c":"a b"},{"c":[{"text":"c"}]},{"c":"d"}]}"#;
    let arguments = "--json-field m[].c --json-field m[].c[].text --ngrams 2 --per record";
    assert_eq!(sandbox.run_with_stdin(chat, arguments).expect_stdout(), "a b\t1\n");
}

#[test]
fn json_records_selects_an_array_within_an_object() {
    let sandbox = Sandbox::new();
    let other = format!("[{}{{}}]", r#"{"text":"no \" ]","items":[{"text":"no"}]},"#.repeat(8000));
    let items = r#"[{"text":"calm sea"},{"text":"sea"}]"#;
    let content = format!(r#"{{"before":{other},"page":{{"items":{items}}},"items":{other}}}"#);
    let arguments = "--json-records page.items --json-field text --document-frequency";
    assert_eq!(
        sandbox.run_with_stdin(&content, arguments).expect_stdout(),
        "calm\t1\t1\nsea\t2\t2\n"
    );
    let output = sandbox.run_with_stdin(content.repeat(2), arguments);
    assert_eq!(output.expect_stdout(), "calm\t2\t2\nsea\t4\t4\n");
    sandbox.run_with_stdin(&content[..content.len() - 1], arguments).assert_exit(3, &["truncated"]);
    sandbox
        .run_with_stdin(r#"{"page":1,"rows":[]}"#, arguments)
        .assert_exit(3, &["\"page\", \"rows\""]);

    let wrapped = format!(r#"{{"data":{items}}}"#);
    let arguments = "--json-field data[].text --document-frequency";
    sandbox.run_with_stdin(&wrapped, arguments).assert_exit(3, &["--json-records"]);
    let output = sandbox.run_with_stdin(wrapped.repeat(2), arguments);
    assert_eq!(output.expect_stdout(), "calm\t2\t2\nsea\t4\t2\n");
}

#[test]
fn a_file_without_the_field_names_the_flags_and_can_be_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("csv/a.csv", "id,text\n1,calm sea sea\n");
    sandbox.write("json/a.jsonl", r#"{"text":"calm sea sea"}"#);
    for (directory, flag) in [("csv", "--column"), ("json", "--json-field")] {
        sandbox.write(&format!("{directory}/README.md"), "[![badge](x)](y)\n# Card\n");
        let arguments = format!("{directory} {flag} text");
        sandbox.run(&arguments).assert_exit(3, &["README.md", "--include", "--ignore-errors"]);
        let output = sandbox.run(&format!("{arguments} --ignore-errors"));
        assert_eq!(output.assert_exit(0, &["Skipped 1 file", "README.md"]).stdout, CALM_SEA_SEA);
        sandbox.run(&format!("{directory} {flag} typo --ignore-errors")).assert_exit(3, &[]);
    }
    sandbox.run("csv/a.csv --json-field text").assert_exit(3, &["use --column"]);
    sandbox.run("json/a.jsonl --column text").assert_exit(3, &["with --json-field"]);
}

fn format_warc_record(kind: &str, body: &str) -> String {
    format!("WARC/1.0\r\nWARC-Type: {kind}\r\nContent-Length: {}\r\n\r\n{body}\r\n\r\n", body.len())
}

#[test]
fn a_wet_file_counts_its_pages_and_a_raw_warc_is_rejected() {
    let sandbox = Sandbox::new();
    let pages =
        [("warcinfo", "about: us"), ("conversion", "sea\nWARC/1.0\nsea"), ("conversion", "sea")];
    let wet = pages.map(|(kind, body)| format_warc_record(kind, body)).concat();
    assert_eq!(
        sandbox.run_with_stdin(&wet, "--document-frequency").expect_stdout(),
        "WARC/1.0\t1\t1\nsea\t3\t2\n"
    );
    sandbox.run_with_stdin(&wet[..wet.len() - 5], "--ignore-errors").assert_exit(3, &["truncated"]);
    sandbox
        .run_with_stdin(format_warc_record("response", "HTTP/1.1 200 OK"), "")
        .assert_exit(3, &["raw responses", "WET"]);
}

#[test]
fn one_run_names_the_files_that_are_not_text() {
    let sandbox = Sandbox::new();
    sandbox.write("in/z.txt", "calm sea sea").write("in/00.pdf", b"%PDF-1.4\n%\xe2\xe3\n");
    for number in 1..25 {
        sandbox.write(&format!("in/{number:02}.png"), b"\x89PNG\0");
    }
    let output = sandbox
        .run("in")
        .assert_exit(3, &["25 files are not text", "in/00.pdf", "in/19.png", "and 5 more"]);
    assert!(!output.stderr.contains("in/20.png") && output.stdout.is_empty());
    assert_eq!(sandbox.run("in --include '*.txt'").expect_stdout(), CALM_SEA_SEA);
    assert_eq!(
        sandbox.run("in --ignore-errors").assert_exit(0, &["Skipped 25 files", "in/01.png"]).stdout,
        CALM_SEA_SEA
    );
}

#[test]
fn records_that_are_counted_as_plain_text_get_a_note() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", "{}").write("b.CSV", "a,b").run_shell("gzip a.jsonl").expect_stdout();
    sandbox
        .run("a.jsonl.gz b.CSV")
        .assert_exit(0, &["1 JSON file", "--json-field", "1 CSV", "--column"]);
    assert!(!sandbox.run("b.CSV --column a").assert_exit(0, &[]).stderr.contains("plain text"));
}
