//! Document counts, which must stay correct through every mode and batch command.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Table;
use crate::support::count_words;

const PER_LINE: &str = "--document-frequency --per line";

impl Table<'_> {
    /// Checks the cells, `export` and the totals against `text`, whose lines are its documents.
    #[track_caller]
    pub fn assert_document_counts(&self, text: &str) {
        let mut documents = BTreeMap::<&str, u64>::new();
        for line in text.lines() {
            for word in line.split(' ').collect::<BTreeSet<_>>() {
                *documents.entry(word).or_default() += 1;
            }
        }
        let counts = count_words(text);
        assert_eq!(self.store.read_counts(&self.name), counts);
        let cells = self.read_cells();
        let mut lines = String::new();
        for ((word, documents), occurrences) in documents.into_iter().zip(counts.values()) {
            let width = cells[&(word.into(), "cf:count".into())].len();
            let stored = &cells[&(word.into(), "cf:documents".into())];
            assert_eq!(stored, &documents.to_be_bytes()[8 - width..], "{word}");
            lines += &format!("{word}\t{occurrences}\t{documents}\n");
        }
        let stored = cells.keys().filter(|(_, column)| column == "cf:documents");
        assert_eq!(stored.count(), counts.len());
        assert_eq!(self.run_command("export", "").expect_stdout(), lines);

        let words = text.split_whitespace().count();
        let totals = json!({"documents": text.lines().count(), "words": words});
        assert_eq!(self.read_manifest()["totals"], totals);
        let info: Value =
            serde_json::from_str(&self.run_command("info", "--format jsonl").expect_stdout())
                .unwrap();
        assert_eq!(info["totals"], totals);
    }
}

pub fn documents_stay_right_as_batches_come_and_go(table: &Table) {
    let write = |text: &str, flags: &str| table.write(text, &format!("{PER_LINE} {flags}"));
    write("a a b\na", "").assert_exit(0, &["2 documents"]);
    table.assert_document_counts("a a b\na");
    for (text, name) in [("b b c", "jan"), ("c\nc c d", "feb"), ("b b c", "jan"), ("e", "mar")] {
        write(text, &format!("--add {name}")).expect_stdout();
    }
    table.assert_document_counts("a a b\na\nb b c\nc\nc c d\ne");
    // The same words in other documents are another batch.
    table.assert_refused("b\nb c", &format!("{PER_LINE} --add jan"), 5, &["--amend jan"]);
    write("b\nb c", "--amend jan --count-type int64").expect_stdout();
    table.assert_document_counts("a a b\na\nb\nb c\nc\nc c d\ne");
    table.run_command("remove", "feb").expect_stdout();
    table.assert_document_counts("a a b\na\nb\nb c\ne");
    table.run_command("fold", "jan").expect_stdout();
    table.assert_document_counts("a a b\na\nb\nb c\ne");
    write("b b", "--amend mar").expect_stdout();
    table.run_command("remove", "mar").expect_stdout();
    table.assert_document_counts("a a b\na\nb\nb c");
    write("z z", "--replace").expect_stdout();
    table.assert_document_counts("z z");
}

pub fn every_reader_gives_documents(table: &Table) {
    table.write("a a b\na", &format!("{PER_LINE} --add jan")).expect_stdout();
    table.write("b b b c", &format!("{PER_LINE} --add feb")).expect_stdout();
    assert_eq!(
        table.run_command("get", "a none").assert_exit(1, &[]).stdout,
        "a\t3\t2\nnone\t0\t0\n"
    );
    assert_eq!(
        table.run_command("get", "--by-batch b").expect_stdout(),
        "b\tjan\t1\t1\nb\tfeb\t3\t1\n"
    );
    let top = table.run_command("top", "-n 1 --format jsonl").expect_stdout();
    assert_eq!(top, "{\"word\":\"b\",\"count\":4,\"documents\":2}\n");
    assert_eq!(
        table.run_command("export", "--sort count").expect_stdout(),
        "b\t4\t2\na\t3\t2\nc\t1\t1\n"
    );
    assert_eq!(table.run_command("export", "--batch feb").expect_stdout(), "b\t3\t1\nc\t1\t1\n");
    assert!(table.run_command("info", "").expect_stdout().contains("Totals: 3 documents, 8 words"));

    table.home.write("same", "a a b\na\nb b b c").write("joined", "a a b a\nb b b c");
    table.run_command("verify", &format!("{PER_LINE} same")).expect_stdout();
    let differences =
        table.run_command("verify", &format!("{PER_LINE} joined")).assert_exit(1, &[]).stdout;
    assert!(differences.contains("3 in 1") && differences.contains("3 in 2"), "{differences}");
}

pub fn documents_are_counted_for_all_words_or_none(table: &Table) {
    table.write("a a", "").expect_stdout();
    for mode in ["--add jan", "--update"] {
        table.assert_refused("b", &format!("{PER_LINE} {mode}"), 5, &["drop --document-frequency"]);
    }
    table.write("a a\nb", PER_LINE).expect_stdout();
    table.assert_document_counts("a a\nb");
    for mode in ["--add jan", "--update", ""] {
        table.assert_refused("a a b", mode, 5, &["add --document-frequency"]);
    }
    table.assert_refused(
        "a\na",
        &format!("{PER_LINE} --update"),
        5,
        &["total of documents", "--add NAME"],
    );
    table.write("a\na\nb c", &format!("{PER_LINE} --update")).expect_stdout();
    table.assert_document_counts("a\na\nb c");

    let list = "a\t3\t2\nc\t1\t1\n";
    table.assert_refused(list, "--counts --replace", 2, &["--total-documents"]);
    table.write(list, "--counts --total-documents 2 --replace").expect_stdout();
    table.assert_document_counts("a a c\na");
    table.write("a a a", "--replace").expect_stdout();
    table.assert_counts("a a a");
    table.assert_cells_besides_manifest(1);
}

pub fn document_units_are_never_mixed(table: &Table) {
    table.write("a\na", &format!("{PER_LINE} --add jan")).expect_stdout();
    for mode in ["--add feb", "--amend jan"] {
        let flags = format!("--document-frequency --per file {mode}");
        table.assert_refused(
            "a\nb",
            &flags,
            5,
            &["with --per line, and this input has --per file"],
        );
    }
    table.write("b\t1\t1\n", "--counts --total-documents 1 --add list").expect_stdout();
    table.assert_document_counts("a\na\nb");
    assert_eq!(table.read_info("")["document_unit"], "line");
}
