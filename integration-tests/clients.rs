//! Runs the docs' Python examples, and reads our output with pyarrow, Polars, DuckDB and pandas.
//! `scripts/python-client` installs them.

use serde_json::Value;

use crate::support::emulator::Emulator;
use crate::support::{
    Backend, CommandOutput, Sandbox, generate_distinct_words, read_doc_snippet, read_doc_snippets,
    require_env_variable,
};

/// Words that a CSV reader takes for quotes, missing values, numbers or comments by default.
const AMBIGUOUS_WORDS: &str =
    "\"a b\" \" NA null NaN None #x 007 1e3 true \\N a\\ 'c é\u{b}\u{2028}";

fn run_python(sandbox: &Sandbox, program: &str) -> String {
    sandbox.write("program.py", program);
    let mut python = sandbox.command(&require_env_variable("PYTHON_CLIENT"), "program.py");
    CommandOutput::from_child(python.spawn().unwrap()).expect_stdout()
}

fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[ignore = "needs scripts/python-client"]
fn the_python_example_reads_counts() {
    let emulator = Emulator::start();
    let sandbox = emulator.sandbox();
    sandbox.run_with_stdin("the the cat", "--table words --add one").expect_stdout();
    sandbox.write("read.py", read_doc_snippet("tables.md", "python"));
    let mut python = sandbox.command(&require_env_variable("PYTHON_CLIENT"), "read.py the absent");
    assert_eq!(
        CommandOutput::from_child(python.spawn().unwrap()).expect_stdout(),
        "the 2\nabsent 0\n"
    );
}

#[test]
#[ignore = "needs scripts/python-client"]
fn the_tf_idf_page_runs_from_shards_to_weights() {
    let emulator = Emulator::start();
    let sandbox = emulator.sandbox();
    sandbox.write("weigh.py", read_doc_snippet("tf-idf.md", "python"));
    sandbox.write("shards/README.md", "the storm");
    sandbox.write(
        "shards.py",
        "import pyarrow, pyarrow.parquet\n\
         for name, texts in [('a', ['The sea. The sea!', None]), ('b', ['the wind', 'The end'])]:\n\
         \x20   table = pyarrow.table({'id': [1, 2], 'text': texts})\n\
         \x20   pyarrow.parquet.write_table(table, f'shards/{name}.parquet')\n",
    );
    let python = format!("python() {{ '{}' \"$@\"; }}", require_env_variable("PYTHON_CLIENT"));
    let program = "wordcount-bigtable() { \"$W\" \"$@\"; }";
    let page = read_doc_snippets("tf-idf.md", "sh").concat();
    let stdout = sandbox
        .run_shell(&format!("set -e\n{python}\n{program}\npython shards.py\n{page}"))
        .expect_stdout();
    assert!(stdout.contains("Totals: 3 documents, 8 words"), "{stdout}");
    // ln(4/2) + 1, ln(4/1) + 1 and twice ln(4/4) + 1.
    assert!(stdout.ends_with("sea\t1.6931\nstorm\t2.3863\nthe\t2.0000\n"), "{stdout}");
}

#[test]
#[ignore = "needs scripts/python-client"]
fn pyarrow_polars_and_duckdb_read_our_parquet() {
    let sandbox = Sandbox::new();
    sandbox.write("in/site=a%09b/text", AMBIGUOUS_WORDS);
    sandbox.write("in/site=__HIVE_DEFAULT_PARTITION__/text", generate_distinct_words(100_000));
    sandbox.write("empty", "");
    for arguments in ["in", "in --group-by site --document-frequency --per line", "empty"] {
        let expected = sandbox.run(&format!("{arguments} --format jsonl")).expect_stdout();
        let expected = Value::from(parse_json_lines(&expected));
        let write = format!("rm -rf out; $W {arguments} --format parquet --output out");
        sandbox.run_shell(&write).expect_stdout();
        let results = run_python(
            &sandbox,
            "import duckdb, json, polars, pyarrow.parquet\n\
             part = 'out/part-r-00000.parquet'\n\
             assert b'wordcount-bigtable' in pyarrow.parquet.read_metadata(part).metadata\n\
             print(json.dumps(pyarrow.parquet.read_table('out').to_pylist()))\n\
             print(json.dumps(polars.read_parquet('out').to_dicts()))\n\
             print(json.dumps(duckdb.read_parquet('out/*.parquet').pl().to_dicts()))\n",
        );
        let is_equal = parse_json_lines(&results).into_iter().map(|rows| rows == expected);
        assert_eq!(Vec::from_iter(is_equal), [true; 3], "{arguments}");
    }
}

#[test]
#[ignore = "needs scripts/python-client"]
fn the_parquet_of_pyarrow_polars_and_duckdb_is_a_count_list() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "Sea sea sky");
    sandbox.run_shell("$W a --lowercase --format parquet >ours").expect_stdout();
    run_python(
        &sandbox,
        "import duckdb, polars, pyarrow, pyarrow.parquet\n\
         pyarrow.parquet.write_table(pyarrow.parquet.read_table('ours'), 'rewritten')\n\
         frame = polars.DataFrame({'text': ['sea', 'sky', 'sea', None]})\n\
         frame.group_by('text').len().write_parquet('polars')\n\
         query = \"select word, sum(count) as freq from read_parquet('ours') group by word\"\n\
         duckdb.sql(query).write_parquet('duckdb')\n\
         rows = {'word': ['a\\tb', 'sea', 'x', 'y', 'z', 'sky'], 'count': [1, 2, 1.5, -1, None, 1]}\n\
         pyarrow.parquet.write_table(pyarrow.table(rows), 'invalid')\n",
    );
    for arguments in ["rewritten", "polars --count-column len", "duckdb", "invalid --ignore-errors"]
    {
        let output = sandbox.run(&format!("--counts {arguments}"));
        assert_eq!(output.expect_stdout(), "sea\t2\nsky\t1\n", "{arguments}");
    }
    sandbox.run("--counts polars").assert_exit(3, &["--count-column"]);
    sandbox.run("--counts invalid").assert_exit(3, &["row 1", "TAB"]);
    sandbox.run("--counts invalid --ignore-errors").assert_exit(0, &["4 records", "row 3"]);
    sandbox.run("--counts rewritten duckdb").assert_exit(3, &["--lowercase"]);
}

#[test]
#[ignore = "needs scripts/python-client"]
fn pandas_and_polars_read_every_row_of_our_tsv_with_the_documented_options() {
    let sandbox = Sandbox::new();
    for text in [AMBIGUOUS_WORDS, "007 1e3"] {
        sandbox.write("a", text).run_shell("$W a >counts.tsv").expect_stdout();
        let expected =
            Value::from(parse_json_lines(&sandbox.run("a --format jsonl").expect_stdout()));
        let program = read_doc_snippet("command.md", "python")
            + "import json\n\
               print(json.dumps(pandas_counts.to_dict('records')))\n\
               print(json.dumps(polars_counts.to_dicts()))\n";
        assert_eq!(parse_json_lines(&run_python(&sandbox, &program)), vec![expected; 2]);
    }
}
