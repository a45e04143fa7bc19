//! Runs the commands of `docs/recipes.md`, and compares their output with the page's.

use serde_json::json;

use crate::support::emulator::Emulator;
use crate::support::{Backend, read_doc_snippets};

#[test]
fn the_recipes_page_prints_what_it_shows() {
    let emulator = Emulator::start();
    let sandbox = emulator.sandbox();
    let corpus = [
        ("2026-11", "wire", "The sea can be calm. The sea can be rough."),
        ("2026-11", "forum", "It can be calm before ships leave the harbour"),
        ("2026-12", "wire", "Storm! A storm at sea can flood the harbour; flood, they say"),
        ("2026-12", "forum", "Quiz: how many ships left\nthe harbour before the storm?"),
    ];
    let format_record =
        |(month, source, text)| json!({"month": month, "source": source, "text": text});
    sandbox.write("corpus/a.jsonl", corpus.map(|it| format!("{}\n", format_record(it))).concat());
    sandbox.write(
        "test.jsonl",
        "{\"id\":\"q1\",\"question\":\"Which of the seven seas is the most calm?\"}\n\
         {\"id\":\"q2\",\"question\":\"How many ships left the harbour before the storm?\"}\n",
    );
    let [commands, expected] =
        ["sh", "text"].map(|it| read_doc_snippets("recipes.md", it).concat());
    let script = format!("set -e\nwordcount-bigtable() {{ \"$W\" \"$@\"; }}\n{commands}");
    let output = sandbox.run_shell(&script).assert_exit(0, &["Found 2 of 4 vocabulary entries"]);
    assert_eq!(output.stdout, expected);
}
