//! `--group-by` with a table, where each group becomes a batch.

use super::Table;

const RECORDS: &str = r#"{"city": "New York", "text": "a a b"}
{"city": "Oslo", "text": "a c"}
{"city": "New York", "text": "a"}
{"city": "__null__", "text": "d"}
{"text": "a e"}
"#;

const FLAGS: &str = "--json-field text --group-by city";

pub fn each_group_is_added_as_a_batch(table: &Table) {
    let flags = format!("{FLAGS} --document-frequency --add n/");
    table.write(RECORDS, &format!("{flags} --dry-run")).expect_stdout();
    table.run_command("info", "").assert_exit(9, &[]);
    table
        .write(RECORDS, &flags)
        .assert_exit(0, &["Added 4 batches", "Wrote 7 rows to a new table"]);
    table
        .write(RECORDS, &flags)
        .assert_exit(0, &["Added 0 batches", "4 added before", "Wrote 0 rows"]);

    let info = table.read_info("");
    let batches = info["batches"].as_array().unwrap().iter();
    let batches: Vec<_> = batches.map(|it| format!("{} {}", it["name"], it["documents"])).collect();
    let expected =
        [r#""n/New%20York" 2"#, r#""n/Oslo" 1"#, r#""n/__null__" 1"#, r#""n/%5F_null__" 1"#];
    assert_eq!(batches, expected);
    assert_eq!(table.read_manifest()["totals"]["documents"], 5);
    let exported = table.run_command("export", "--batch n/New%20York").expect_stdout();
    assert_eq!(exported, "a\t3\t2\nb\t1\t1\n");
    table.run_command("remove", "n/New%20York").expect_stdout();
    assert_eq!(table.run_command("get", "a").expect_stdout(), "a\t2\t2\n");
}

pub fn only_an_add_takes_groups(table: &Table) {
    table.write("old", "--add old").expect_stdout();
    for mode in ["", "--replace", "--update", "--amend old"] {
        table.assert_refused(RECORDS, &format!("{FLAGS} {mode}"), 2, &["--add PREFIX"]);
    }
    table.assert_refused(RECORDS, &format!("{FLAGS} --add 'a b'"), 2, &["batch name"]);
    table.home.write("in/records", RECORDS);
    table.assert_refused("", &format!("{FLAGS} --add n/ --new-files in"), 2, &["--new-files"]);
}
