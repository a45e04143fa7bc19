//! Loads, replacements and updates.

use super::{CONTROL_KEY, Table, YEAR_2100};
use crate::support::{count_words, format_tsv, generate_distinct_words};

pub fn default_mode_writes_changes_and_never_lowers(table: &Table) {
    table.write("a b a", "").assert_exit(0, &["Wrote 2 rows to a new table"]);
    assert_eq!(table.read_cells().into_values().collect::<Vec<_>>(), [[0, 0, 0, 2], [0, 0, 0, 1]]);
    table.write("a b a", "").assert_exit(0, &["Wrote 0 rows", "2 unchanged"]);
    assert!(table.read_manifest().is_null(), "a first load and its rerun leave word rows only");
    table.write("a b a b c", "").assert_exit(0, &["1 created, 1 changed, 0 removed, 1 unchanged"]);
    let shown = [
        "\"a\": 2 in the table, 1 in the input",
        "\"c\": 1 in the table, absent",
        "--replace",
        "--update",
        "--add",
    ];
    table.assert_refused("a b b b new", "", 5, &shown);
    table.assert_counts("a a b b c");
}

pub fn replace_and_update(table: &Table) {
    table.write("a a b c", "").expect_stdout();
    table.write("a d", "--update").expect_stdout();
    table.assert_counts("a b c d");
    table.write("b b e", "--replace").assert_exit(0, &["3 removed"]);
    table.assert_cells_besides_manifest(2);
    table.assert_refused(" \n", "--replace", 5, &["no words"]);
    table.assert_refused("a", "--update --min-count 2", 2, &["--min-count"]);
    table.write("a b b e", "").expect_stdout();
    table.assert_counts("a b b e");
}

pub fn widths_overflow_and_change(table: &Table) {
    table.assert_refused(
        "a\t1\nbig\t2147483648",
        "--counts",
        5,
        &["\"big\"", "--count-type int64"],
    );
    table.write("a\t1\nbig\t2147483647", "--counts --add one").expect_stdout();
    table.assert_refused("big", "--add two", 5, &["\"big\" is 2147483648", "--count-type int64"]);
    table.write("big", "--add two --count-type int64").expect_stdout();
    table.write("c", "--add three").expect_stdout();
    assert_eq!(table.read_cell("a", "cf:count").unwrap(), 1u64.to_be_bytes());
    assert_eq!(table.run_command("export", "").expect_stdout(), "a\t1\nbig\t2147483648\nc\t1\n");
    assert!(table.run_command("info", "").expect_stdout().contains("8 bytes (int64)\nBatches: 3"));
    table.assert_refused("c", "--add three --count-type int32", 5, &["\"big\""]);
    table.write("a b", "--replace").expect_stdout();
    assert_eq!(table.read_cell("b", "cf:count").unwrap().len(), 8);
    table.write("a", "--update --count-type int32").expect_stdout();
    assert_eq!(table.read_cell("b", "cf:count").unwrap().len(), 4);
}

pub fn other_columns_and_families_survive(table: &Table) {
    table.store.create(&table.name, &["meta"]);
    table.put("a", "meta:count", "theirs", 1000);
    table.write("a b", "").expect_stdout();
    for (key, column) in
        [("a", "cf:note"), ("b", "cf:counter"), ("other", "cf:word"), ("other", "cf:wc")]
    {
        table.put(key, column, "theirs", 1000);
    }
    for (text, flags) in [("a b c", ""), ("a", "--add x"), ("b", "--amend x"), ("z", "--replace")] {
        table.write(text, flags).expect_stdout();
    }
    table.assert_counts("z");
    assert_eq!(table.read_cells().values().filter(|value| *value == b"theirs").count(), 5);
}

pub fn a_cell_from_the_future_is_superseded(table: &Table) {
    table.write("a", "").expect_stdout();
    table.put("a", "cf:count", 2u32.to_be_bytes(), YEAR_2100);
    table.write("a a a", "").expect_stdout();
    table.assert_counts("a a a");
    table.write("a", "--replace").expect_stdout();
    table.assert_counts("a");
}

pub fn cells_that_expire_are_renewed_and_take_no_batches(table: &Table) {
    table.store.create_expiring(&table.name);
    table.write("a b", "").expect_stdout();
    table.write("a b", "").assert_exit(0, &["2 changed"]);
    table.write("b", "--update").assert_exit(0, &["1 changed, 0 removed"]);
    table.assert_refused("a", "--add one", 5, &["drops old cells"]);
    assert_eq!(table.read_info("")["max_age_seconds"], 86_400);
    assert!(table.read_manifest().is_null());
    table.assert_counts("a b");
}

pub fn a_dry_run_writes_nothing(table: &Table) {
    assert!(
        table
            .write("a b", "--dry-run")
            .expect_stdout()
            .contains("would write 2 rows to a new table")
    );
    table.run_command("info", "").assert_exit(9, &["there is no table"]);
    table.write("a b c", "").expect_stdout();
    assert!(
        table
            .write("a b b d", "--dry-run --replace")
            .expect_stdout()
            .contains("1 created, 1 changed, 1 removed, 1 unchanged")
    );
    table.assert_refused("a", "--dry-run", 5, &["--replace"]);
    table.assert_refused("a", "--dry-run --add x", 0, &[]);
}

pub fn unfinished_transactions_block_reading_and_other_modes(table: &Table) {
    table.store.create(&table.name, &["cf"]);
    let control = r#"{"format":1,"revision":7,"holder":null,"unfinished":[{"mode":"replace"}],"count_type":"int32","word_options":null,"batches":[]}"#;
    table.put(CONTROL_KEY, "cf:wc.control", control, 1000);
    table.home.write("a", "a");
    for (command, arguments) in
        [("get", "a"), ("top", ""), ("export", ""), ("info", ""), ("verify", "a")]
    {
        table
            .run_command(command, arguments)
            .assert_exit(6, &["unfinished transaction (--replace)"]);
    }
    for flags in ["--add x", "--update"] {
        table.assert_refused("a", flags, 6, &["unfinished transaction"]);
    }
    table.write("a", "--replace").expect_stdout();
    table.assert_counts("a");
    table.put(CONTROL_KEY, "cf:wc.control", r#"{"format":4}"#, YEAR_2100);
    table.assert_refused("a", "--replace", 5, &["upgrade"]);
}

pub fn words_are_never_routes(table: &Table) {
    let words =
        "schema scanner exists regions multiget * a* a,b a/b .. . %2F + ? # & \\ \0 a\0 é 😀 batch";
    table.store.create(&table.name, &["cf", "meta"]);
    table.put("schema", "meta:x", "theirs", 1000);
    // In base64 these keys spell routes.
    for key in [&b"\xb1\xc8\x5e\x99"[..], b"\xad\xe8\x22\xa2\x7b", b"\x9a\xe9\x6d\x8a\x07\xad"] {
        table.put(key, "cf:count", 1u32.to_be_bytes(), 1000);
    }
    table.write(words, "--replace --lossy").expect_stdout();
    table.assert_counts(words);
    for word in words.split(' ').filter(|word| !word.contains('\0')) {
        assert_eq!(
            table.run_command("get", &format!("'{word}'")).expect_stdout(),
            format!("{word}\t1\n")
        );
    }
    assert_eq!(table.run_command("export", "--prefix 'a*'").expect_stdout(), "a*\t1\n");
    table.write("last", "--replace").expect_stdout();
    table.assert_counts("last");
    assert_eq!(table.read_cell("schema", "meta:x").unwrap(), b"theirs");
}

pub fn long_words_round_trip(table: &Table) {
    let start = "語".repeat(1365);
    let mut words: Vec<_> =
        ["", "a", "ab", "b", "zz", "\x01\x01", "\0\0"].map(|end| format!("{start}{end}")).into();
    words.extend(["y".repeat(8 << 20), "a".into()]);
    let text = words.join(" ");
    table.write(&text, "").expect_stdout();
    table.write(&text, "").assert_exit(0, &["Wrote 0 rows"]);
    assert!(table.read_cells().keys().all(|(key, _)| key.len() <= 4096));
    assert!(table.run_command("export", "").expect_stdout() == format_tsv(&count_words(&text)));
    assert_eq!(table.run_command("get", &words[4]).expect_stdout(), format!("{}\t1\n", words[4]));
    assert_eq!(
        table.run_command("export", &format!("--prefix {start}a")).expect_stdout(),
        format!("{start}a\t1\n{start}ab\t1\n")
    );
    table.home.write("text", &text);
    table.run_command("verify", "text").expect_stdout();
    table.write("a", "--replace").expect_stdout();
    table.assert_cells_besides_manifest(1);
}

pub fn large_tables_are_scanned_whole(table: &Table) {
    // Ranges of these words start and end within a character.
    let accented: String = (0..900).map(|n| format!(" a{}{n}", "é".repeat(200))).collect();
    let text = generate_distinct_words(20_000) + &accented;
    table.write(&text, "--add one").expect_stdout();
    table.write(&generate_distinct_words(19_700), "--replace").assert_exit(0, &["1,200 removed"]);
    table.assert_counts(&generate_distinct_words(19_700));
}

pub fn vocabularies_are_never_mixed(table: &Table) {
    table.write("The the", "--lowercase").expect_stdout();
    for flags in ["--add x", "--update", "--update --words unicode --lowercase"] {
        table.assert_refused("The", flags, 5, &["`--words hadoop --lowercase`", "--replace"]);
    }
    table.write("A", "--update --lowercase").expect_stdout();
    table.assert_counts("the the a");

    table.write("The the", "--replace").expect_stdout();
    assert_eq!(table.read_manifest()["word_options"], "--words hadoop");
    for flags in ["--add x --lowercase", "--update --lowercase"] {
        table.assert_refused("The", flags, 5, &["run that load again"]);
    }

    // As a table that was loaded before options were recorded.
    table.write("the the", "--replace").expect_stdout();
    table.write("The the", "--lowercase").assert_exit(0, &["Wrote 0 rows"]);
    table.write("THE", "--add x --lowercase").expect_stdout();
    table.assert_counts("the the the");

    table.write("a a b", "--replace --min-count 2").expect_stdout();
    table.assert_refused("b", "--add x", 5, &["loaded with --min-count 2", "without --min-count"]);
    table.write("a a b", "").expect_stdout();
    table.write("b", "--add x").expect_stdout();
    table.assert_counts("a a b b");
}

pub fn an_empty_table_takes_any_word_options(table: &Table) {
    table.store.create(&table.name, &["cf"]);
    table.write("A", "--add x --lowercase").expect_stdout();
    table.run_command("remove", "x").expect_stdout();
    table.write("A", "--update").expect_stdout();
    table.assert_counts("A");
}

pub fn a_stray_word_cell_is_ignored_and_removed(table: &Table) {
    table.write("a b", "").expect_stdout();
    table.put("a", "cf:wc.word", "other", 1000);
    table.put("c", "cf:wc.word", "c", 1000);
    table.assert_counts("a b");
    table.write("a b", "--replace").expect_stdout();
    table.assert_cells_besides_manifest(2);
}

pub fn an_export_is_loaded_back_without_losing_the_options(table: &Table) {
    table.write("The the the sea A a", "--lowercase --min-count 2").expect_stdout();
    let exported = table.run_command("export", "").expect_stdout();
    table.write(&exported, "--counts").assert_exit(0, &["0 changed"]);
    let info = table.read_info("");
    assert_eq!(info["word_options"], "--words hadoop --lowercase");
    assert_eq!(info["min_count"], 2);

    for flags in ["", "--words unicode"] {
        table.assert_refused(
            "the the the a a",
            flags,
            5,
            &["`--words hadoop --lowercase`", "--replace"],
        );
    }
    table.write(&exported, "--counts --replace").expect_stdout();
    assert!(table.read_info("")["word_options"].is_null());
}
