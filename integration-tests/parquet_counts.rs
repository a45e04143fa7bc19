//! `--format parquet`, and `--counts` on the files that it writes.

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use crate::support::emulator::Emulator;
use crate::support::{Backend, Sandbox, generate_distinct_words};

const DOCUMENT_FLAGS: &str = "--document-frequency --per line";

fn write_parquet(sandbox: &Sandbox, name: &str, arguments: &str) {
    sandbox.run_shell(&format!("$W {arguments} --format parquet >{name}")).expect_stdout();
}

fn open_parquet(sandbox: &Sandbox, name: &str) -> SerializedFileReader<std::fs::File> {
    SerializedFileReader::new(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap()
}

fn read_rows(sandbox: &Sandbox, name: &str) -> Vec<String> {
    open_parquet(sandbox, name).into_iter().map(|row| row.unwrap().to_string()).collect()
}

fn read_metadata(sandbox: &Sandbox, name: &str) -> Value {
    let file = open_parquet(sandbox, name);
    let entry = &file.metadata().file_metadata().key_value_metadata().unwrap()[0];
    assert_eq!(entry.key, "wordcount-bigtable");
    serde_json::from_str(entry.value.as_ref().unwrap()).unwrap()
}

#[test]
fn a_file_has_the_rows_and_the_metadata_of_its_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("stop", "the").write(
        "in.jsonl",
        "{\"text\":\"The sea sea\",\"site\":\"a\\tb\"}\n{\"text\":\"Sky\"}\n{\"text\":\"sky\"}\n",
    );
    let flags = "--json-field text --lowercase --stop-words stop --document-frequency";
    write_parquet(&sandbox, "out", &format!("in.jsonl {flags} --group-by site"));
    let expected_rows = [
        "{group: null, word: \"sky\", count: 2, documents: 2}",
        "{group: \"a\tb\", word: \"sea\", count: 2, documents: 1}",
    ];
    assert_eq!(read_rows(&sandbox, "out"), expected_rows);
    let metadata = read_metadata(&sandbox, "out");
    assert!(metadata["word_options"].as_str().unwrap().contains("--lowercase --stop-words"));
    assert_eq!(metadata["word_lists"]["stop_words"], json!(["the\n"]));
    assert_eq!(metadata["groups"], json!({"\\N": 2, "a\\tb": 1}));
    assert_eq!(
        ["documents", "words", "rows"].map(|key| metadata[key].as_u64().unwrap()),
        [3, 4, 2]
    );

    for arguments in ["--counts out", "--counts --group-by site <out"] {
        write_parquet(&sandbox, "copy", arguments);
        assert_eq!(read_rows(&sandbox, "copy"), expected_rows);
        assert_eq!(read_metadata(&sandbox, "copy"), metadata);
    }
    write_parquet(&sandbox, "sum", "--counts out out");
    assert_eq!(read_metadata(&sandbox, "sum")["groups"], json!({"\\N": 4, "a\\tb": 2}));
}

#[test]
fn many_row_groups_have_the_rows_of_the_text_output() {
    let sandbox = Sandbox::new();
    sandbox.write("a", generate_distinct_words(300_000)).write("b", generate_distinct_words(999));
    for flags in ["", "--sort count", "--top 70000", "--min-count 2", "--top 0"] {
        let arguments = format!("a b --memory 64M {flags}");
        write_parquet(&sandbox, "out", &arguments);
        let format_row = |line: &str| {
            let (word, count) = line.split_once('\t').unwrap();
            format!("{{word: \"{word}\", count: {count}}}")
        };
        let tsv = sandbox.run(&arguments).expect_stdout();
        assert!(tsv.lines().map(format_row).eq(read_rows(&sandbox, "out")), "{flags}");
        if flags.is_empty() {
            assert!(open_parquet(&sandbox, "out").num_row_groups() > 1);
            assert!(sandbox.run("--counts out").expect_stdout() == tsv);
        }
    }
    sandbox.run_shell("$W a --format parquet | head -c4").assert_exit(0, &[]);
    sandbox
        .run_with_stdin("a\t9223372036854775808\n", "--counts --format parquet")
        .assert_exit(5, &["too large"]);
}

#[test]
fn an_output_directory_has_one_part_in_the_last_format() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "x y x").run("a --output out").expect_stdout();
    sandbox.run("a --output out --format parquet --replace").expect_stdout();
    assert_eq!(sandbox.list_directory("out"), ["_SUCCESS", "part-r-00000.parquet"]);
    assert_eq!(sandbox.run("--counts out").expect_stdout(), "x\t2\ny\t1\n");
    sandbox.run("a --output out --replace").expect_stdout();
    assert_eq!(sandbox.list_directory("out"), ["_SUCCESS", "part-r-00000"]);
    for command in ["a", "get a", "top", "info", "verify a"] {
        sandbox.run(&format!("{command} --table t --format parquet")).assert_exit(2, &["--format"]);
    }
}

#[test]
fn files_are_summed_only_where_that_is_exact() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "Sea sea Sea sky\nsky\n").write("list", "sea\t1\n").write("stop", "sky");
    for (name, flags) in [
        ("plain", ""),
        ("lower", "--lowercase"),
        ("pairs", "--ngrams 2"),
        ("frequent", "--min-count 2"),
        ("top", "--top 1"),
        ("all", "--top 9"),
        ("lines", DOCUMENT_FLAGS),
        ("files", "--document-frequency --per file"),
    ] {
        write_parquet(&sandbox, name, &format!("a {flags}"));
    }
    for (arguments, expected) in [
        ("plain list all", "Sea\t4\nsea\t3\nsky\t4\n"),
        ("plain lower --lowercase", "sea\t6\nsky\t4\n"),
        ("lower --lowercase --stop-words stop", "sea\t3\n"),
        ("pairs pairs --top 1", "Sea sea\t2\n"),
        ("frequent", "Sea\t2\nsky\t2\n"),
        ("top", "Sea\t2\n"),
        ("lines --count-column documents", "Sea\t1\nsea\t1\nsky\t2\n"),
    ] {
        assert_eq!(sandbox.run(&format!("--counts {arguments}")).expect_stdout(), expected);
    }
    sandbox.run("--counts lines lines").assert_exit(0, &["4 documents"]);
    sandbox.run("--counts lines --total-documents 9").assert_exit(0, &["9 documents"]);
    for (arguments, phrase) in [
        ("plain lower", "count both alike"),
        ("lower list", "count both alike"),
        ("lower --min-length 2", "omit the word options"),
        ("frequent plain", "omits rare words"),
        ("list top", "omits rare words"),
        ("frequent --lowercase", "omits rare spellings"),
        ("lines files", "--per file"),
        ("lines plain", "documents, unlike"),
        ("plain --group-by site", "\"site\""),
    ] {
        sandbox.run(&format!("--counts {arguments}")).assert_exit(3, &[phrase]);
    }
}

#[test]
fn an_export_loads_into_a_table_without_other_flags() {
    let emulator = Emulator::start();
    let sandbox = emulator.sandbox();
    sandbox.write("stop", "the").write("a", "The sea\nsky sea\n").write("b", "Sea");
    let flags = format!("--lowercase --stop-words stop {DOCUMENT_FLAGS}");
    sandbox.run(&format!("a {flags} --table words")).expect_stdout();
    write_parquet(&sandbox, "b.parquet", &format!("b {flags}"));
    sandbox.run("--counts b.parquet --table words --add b").expect_stdout();

    sandbox.run("export --table words --by-batch --format parquet --output out").expect_stdout();
    let expected_rows = [
        "{word: \"sea\", batch: null, count: 2, documents: 2}",
        "{word: \"sea\", batch: \"b\", count: 1, documents: 1}",
        "{word: \"sky\", batch: null, count: 1, documents: 1}",
    ];
    assert_eq!(read_rows(&sandbox, "out/part-r-00000.parquet"), expected_rows);
    write_parquet(&sandbox, "batch", "export --table words --batch b");
    let [exported, counted] = ["batch", "b.parquet"].map(|name| read_metadata(&sandbox, name));
    for key in ["word_options", "documents", "document_unit", "words", "rows"] {
        assert_eq!(exported[key], counted[key], "{key}");
    }

    let pipeline =
        "$W export --table words --sort count --format parquet | $W --counts --table copy";
    sandbox.run_shell(pipeline).expect_stdout();
    sandbox.run("--counts out --table summed").expect_stdout();
    for table in ["copy", "summed"] {
        let run = |command| sandbox.run(&format!("{command} --table {table}")).expect_stdout();
        assert_eq!(run("export"), "sea\t3\t3\nsky\t1\t1\n");
        assert!(run("info").contains("3 documents"));
        let tokens = sandbox.run_with_stdin("The Sea", &format!("tokenize --table {table}"));
        assert_eq!(tokens.expect_stdout(), "[\"sea\"]\n");
    }

    write_parquet(&sandbox, "top", "a --top 1");
    sandbox.run("--counts top --table top").expect_stdout();
    sandbox.run("b --table top --add b").assert_exit(5, &["--min-count"]);
}
