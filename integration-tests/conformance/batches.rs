//! Adding, amending, removing and folding batches.

use super::Table;
use crate::support::{count_words, format_tsv, generate_distinct_words};

pub fn batches_are_added_once_and_amended(table: &Table) {
    table.write("old a", "").expect_stdout();
    for (text, name) in [("a b", "jan"), ("b c", "feb"), ("b a", "jan")] {
        table.write(text, &format!("--add {name}")).expect_stdout();
    }
    table.assert_counts("old a a b b c");
    table.assert_refused("a b b", "--add jan", 5, &["different counts", "--amend jan"]);
    table.assert_refused("x", "--add mar --lowercase", 5, &["--lowercase"]);
    table.assert_refused("x", "--amend mar", 5, &["no batch mar", "jan, feb"]);
    table.assert_refused("x", "--add mar --min-count 2", 2, &["--min-count"]);
    table.assert_refused("x", "--add 'a b'", 2, &["batch name"]);
    for flags in ["", "--update"] {
        table.assert_refused("old a a b b c", flags, 5, &["added batches (jan, feb)"]);
    }
    assert!(table.run_command("info", "").expect_stdout().contains("  feb: 2 words"));

    table.write("d d", "--amend feb").expect_stdout();
    table.assert_counts("old a a b d d");
    assert!(table.read_cells().keys().all(|(key, _)| key != b"c"));
    table.assert_refused(" ", "--amend jan", 5, &["no words", "remove"]);
    table.run_command("remove", "jan").expect_stdout();
    table.assert_counts("old a d d");
    table.write("a d d", "--replace").expect_stdout();
    table.assert_cells_besides_manifest(2);
    table.write("a d d", "--lowercase").expect_stdout();
    table.write("b", "--add jan --lowercase").expect_stdout();
    table.assert_counts("a b d d");
    table
        .run_command("verify", "-")
        .assert_exit(1, &["other word options, `--words hadoop --lowercase`"]);
}

pub fn an_add_without_words_leaves_its_name_free(table: &Table) {
    table.write("", "--add jan").assert_exit(0, &["Added nothing", "stays free"]);
    table.run_command("info", "").assert_exit(9, &["there is no table"]);
    table.write("a", "").expect_stdout();
    table.assert_refused("\n", "--add jan", 0, &["Added nothing"]);
    table.write("b", "--add jan").expect_stdout();
    table.assert_counts("a b");
}

pub fn batches_are_removed_by_name_glob_or_age(table: &Table) {
    table.write("old a", "").expect_stdout();
    let batches = [("2025/x", "a b"), ("2026/news", "b c"), ("2026/blogs", "c d"), ("last", "d e")];
    for (name, text) in batches {
        table.write(text, &format!("--add {name}")).expect_stdout();
    }
    let before = table.read_cells();
    table
        .run_command("remove", "last 'none*'")
        .assert_exit(5, &["no batch none*", "2025/x, 2026/news"]);
    table.run_command("remove", "").assert_exit(2, &["--keep-last"]);
    let dry_run_output = table.run_command("remove", "'2026*' '*/news' --dry-run").expect_stdout();
    assert_eq!(
        dry_run_output,
        "Dry run: would remove 2 batches\n  2026/blogs\n  2026/news\nRows: 2 changed, 1 removed\n"
    );
    table.assert_unchanged(before);

    table.run_command("remove", "'2026/*'").assert_exit(0, &["Removed 2 batches"]);
    table.assert_counts("old a a b d e");
    table.write("z", "--add 2026/news").expect_stdout();
    table.run_command("remove", "--keep-last 9").assert_exit(0, &["Removed 0 batches"]);
    table.run_command("remove", "--keep-last 1").assert_exit(0, &["2025/x", "last"]);
    table.assert_counts("old a z");
    table.run_command("remove", "--keep-last 0").expect_stdout();
    table.assert_counts("old a");
    let columns: Vec<_> = table.read_cells().into_keys().map(|(_, column)| column).collect();
    assert_eq!(columns, ["cf:wc.control", "cf:count", "cf:wc.base", "cf:count"]);
}

pub fn many_batches_are_removed_at_once_and_the_rest_stay(table: &Table) {
    for hour in 0..24 {
        table.write(&format!("every only-{hour}"), &format!("--add hour-{hour}")).expect_stdout();
    }
    table.run_command("remove", "--keep-last 2").assert_exit(0, &["Removed 22 batches"]);
    table.assert_counts("every every only-22 only-23");
}

pub fn folded_batches_keep_their_totals_and_names(table: &Table) {
    table.write("old a", "").expect_stdout();
    for (name, text) in [("jan", "a b"), ("feb", "b c"), ("mar", "c")] {
        table.write(text, &format!("--add {name}")).expect_stdout();
    }
    table.run_command("fold", "apr").assert_exit(5, &["no batch apr"]);
    assert!(
        table
            .run_command("fold", "jan --dry-run")
            .expect_stdout()
            .contains("would fold 1 batch\n  jan")
    );
    table.run_command("fold", "--keep-last 1").assert_exit(0, &["Folded 2 batches"]);
    table.run_command("fold", "jan").assert_exit(0, &["Folded 0 batches"]);
    table.assert_counts("old a a b b c c");
    assert_eq!(table.read_cell("b", "cf:wc.base").unwrap(), 2u64.to_be_bytes());
    let batch_counts =
        table.read_cells().into_keys().filter(|(_, column)| column.starts_with("cf:wc.batch."));
    assert_eq!(batch_counts.collect::<Vec<_>>(), [(b"c".into(), "cf:wc.batch.mar".into())]);
    let info = table.run_command("info", "--folded").expect_stdout();
    assert!(info.contains("Batches: 1\n  mar: 1 word, 1 distinct word, added 20"), "{info}");
    assert!(info.contains("Folded batches: 2\n  jan: 2 words"), "{info}");

    table.assert_refused("b a", "--add jan", 0, &["Added nothing", "folded"]);
    table.assert_refused("other", "--add jan", 5, &["different counts"]);
    table.assert_refused("other", "--amend jan", 5, &["was folded"]);
    table.run_command("remove", "'*'").assert_exit(5, &["was folded"]);
    table.run_command("export", "--batch '*'").assert_exit(5, &["was folded", "--skip-folded"]);
    assert_eq!(table.run_command("export", "--batch '*' --skip-folded").expect_stdout(), "c\t1\n");
    table.run_command("remove", "mar").expect_stdout();
    table.assert_counts("old a a b b c");
    table.assert_refused("old a a b b c", "", 5, &["added batches (jan, feb)"]);
    table.write("a", "--replace").expect_stdout();
    table.assert_cells_besides_manifest(1);
}

/// Inputs that cover little of the table, all of it, and a dense range followed by a sparse one.
pub fn adds_are_exact_whether_rows_are_scanned_or_looked_up(table: &Table) {
    let words: Vec<_> = count_words(&generate_distinct_words(12_000)).into_keys().collect();
    let every = |step| words.iter().step_by(step).cloned().collect::<Vec<_>>().join(" ");
    let mixed = format!("{} {}", words[..900].join(" "), every(40));
    let inputs = [every(1), every(15), every(1) + " new", mixed];
    table.write(&inputs[0], "").expect_stdout();
    for (number, text) in inputs.iter().enumerate().skip(1) {
        table.write(text, &format!("--add {number}")).expect_stdout();
    }
    table.assert_counts(&inputs.join(" "));
    assert!(
        table.run_command("export", "--batch 3").expect_stdout()
            == format_tsv(&count_words(&inputs[3]))
    );
}

pub fn batches_are_selected_by_name_order(table: &Table) {
    for name in ["2022-01", "2022-02", "2022-03", "2018-06"] {
        table.write(name, &format!("--add {name}")).expect_stdout();
    }
    table.run_command("remove", "--before 2019").assert_exit(0, &["1 batch\n  2018-06"]);
    table
        .run_command("fold", "--before 2022-03")
        .assert_exit(0, &["2 batches\n  2022-01\n  2022-02"]);
    table.run_command("remove", "--before 2022-03").assert_exit(0, &["Removed 0 batches"]);
    table.assert_counts("2022-01 2022-02 2022-03");
}

pub fn a_batch_name_is_not_mistaken_for_an_input_or_a_flag(table: &Table) {
    table.home.write("notes.txt", "a");
    for flag in ["--add", "--amend"] {
        table.write("", &format!("{flag} notes.txt")).assert_exit(2, &["is an existing path"]);
    }
    table.write("b", "--add notes.txt -").expect_stdout();
    table.write("c", "--add=-x").expect_stdout();
    table.assert_refused("d", "--add=-x", 5, &["--amend=-x"]);
    table.write("d", "--amend=-x").expect_stdout();
    table.assert_counts("b d");
}
