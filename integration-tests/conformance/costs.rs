//! The bytes that a command receives from the server, which must depend on what it touches.

use serde_json::json;

use super::{CONTROL_KEY, Table};
use crate::support::relay::Relay;
use crate::support::{WordCounts, format_tsv, generate_distinct_words};

/// The bytes that the server sends for a command.
fn measure_cost(table: &Table, command: &str, input: &str, arguments: &str) -> u64 {
    let relay = Relay::start(&table.store.address(), |_| {});
    let flags = table.store.flags_through(&relay.address, &table.name);
    table.home.run_with_stdin(input, &format!("{command} {flags} {arguments}")).expect_stdout();
    relay.bytes_received()
}

pub fn small_operations_on_a_large_table_read_little(table: &Table) {
    let zipf = generate_distinct_words(40_000);
    let counts: WordCounts =
        zipf.split_whitespace().zip(1..).map(|(word, rank)| (word.into(), 99_999 / rank)).collect();
    table.write(&format_tsv(&counts), "--counts").expect_stdout();
    let whole = measure_cost(table, "export", "", "");
    let commands = [
        ("", "w0000000 b c", "--update"),
        ("", "w0000000 b c", "--add one"),
        ("", "w0000000 d", "--amend one"),
        ("get", "", "w0000000 b d"),
        ("export", "", "--batch one"),
        ("", "w0000000", "--add two"),
        ("remove", "", "one"),
        ("fold", "", "two"),
    ];
    for (command, input, arguments) in commands {
        let bytes = measure_cost(table, command, input, arguments);
        assert!(bytes < whole / 40, "{command} {arguments}: {bytes} of {whole}");
    }
    let bytes = measure_cost(table, "top", "", "-n 20");
    assert!(bytes < whole / 5, "top: {bytes} of {whole}");
}

pub fn an_add_costs_the_same_after_many_others(table: &Table) {
    let text = generate_distinct_words(300);
    let costs: Vec<_> =
        (1..=30).map(|n| measure_cost(table, "", &text, &format!("--add hour-{n}"))).collect();
    assert!(costs[29] < costs[2] * 5 / 4, "{costs:?}");
}

pub fn the_limit_is_on_unfolded_batches_which_leave_the_control_cell(table: &Table) {
    let batch = |n| json!({"name": format!("day-{n}"), "words": 0, "distinct": 0, "digest": ""});
    let control = json!({"format": 1, "batches": (1..10_000).map(batch).collect::<Vec<_>>()});
    table.store.create(&table.name, &["cf"]);
    table.put(CONTROL_KEY, "cf:wc.control", control.to_string(), 1000);
    table.write("a", "--add last").expect_stdout();
    assert!(table.read_manifest().to_string().len() < 500);
    table.write("a", "--add more").assert_exit(5, &["10000 unfolded batches", "fold --keep-last"]);
    table.run_command("fold", "'day-1*'").assert_exit(0, &["Folded 1,111 batches"]);
    assert!(measure_cost(table, "", "a", "--add more") < 10_000);
    assert_eq!(table.run_command("get", "a").expect_stdout(), "a\t2\n");
}
