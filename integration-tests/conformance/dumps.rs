//! `dump` and `restore`.

use rustix::process::Signal;

use super::Table;
use super::interruptions::{interrupt_command, make_words, sets_rows};
use crate::support::CommandOutput;

impl Table<'_> {
    pub fn restore(&self, dump: &str, flags: &str) -> CommandOutput {
        self.home.run_with_stdin(dump, &format!("restore {} {flags}", self.store.flags(&self.name)))
    }
}

pub fn a_restored_table_has_the_batches_options_and_files(table: &Table) {
    const OPTIONS: &str =
        "--lowercase --ngrams 1-2 --stop-words stop --document-frequency --per line";
    let long_word = "é".repeat(3000);
    let texts =
        [("jan", "The sea\nsea wall"), ("feb", &format!("sea {long_word}")), ("mar", "a\0 a")];
    table.home.write("stop", "the\n").write("landing/first", "Boat sea");
    table.write("old sea", &format!("{OPTIONS} --count-type int64")).expect_stdout();
    for (name, text) in texts {
        table.write(text, &format!("{OPTIONS} --lossy --add {name}")).expect_stdout();
    }
    table.run_command("", &format!("{OPTIONS} --add apr --new-files landing")).expect_stdout();
    table.run_command("fold", "jan").expect_stdout();
    table.run_command("dump", "backup").assert_exit(0, &["Dumped"]);
    let dump = table.home.read("backup");

    // The copy shares the sandbox, so that the recorded paths are the same.
    let copy_flags = table.store.flags(&format!("{:.40}-copy", table.name));
    let run_on_copy = |command: &str, arguments: &str| {
        table.home.run(&format!("{command} {copy_flags} {arguments}"))
    };
    run_on_copy("restore", "backup").assert_exit(0, &["Restored"]);
    assert!(run_on_copy("dump", "").expect_stdout() == dump);
    let read_info =
        |output: CommandOutput| output.expect_stdout().split_once('\n').unwrap().1.to_owned();
    assert_eq!(
        read_info(run_on_copy("info", "--folded")),
        read_info(table.run_command("info", "--folded"))
    );

    table.home.write("jan", texts[0].1).write("feb", texts[1].1);
    run_on_copy("", &format!("{OPTIONS} --add jan jan")).assert_exit(0, &["is folded"]);
    run_on_copy("", &format!("{OPTIONS} --add feb feb")).assert_exit(0, &["Wrote 0 rows"]);
    run_on_copy("", &format!("{OPTIONS} --add may --new-files landing"))
        .assert_exit(0, &["no new file"]);
    run_on_copy("remove", "feb mar").expect_stdout();
    table.run_command("remove", "feb mar").expect_stdout();
    assert_eq!(
        run_on_copy("export", "--by-batch").expect_stdout(),
        table.run_command("export", "--by-batch").expect_stdout()
    );
}

pub fn a_damaged_dump_or_a_used_table_is_rejected_before_any_write(table: &Table) {
    table.write("a b", "--add jan").expect_stdout();
    let dump = table.run_command("dump", "").expect_stdout();
    table.write("c", "--add feb").expect_stdout();
    let before = table.read_cells();
    let without_checksum = dump.rsplit_once("\tsha256").unwrap().0;
    for damaged in [&dump.replace("b\t1\t0:1", "d\t1\t0:1"), without_checksum, &dump.repeat(2)] {
        table.restore(damaged, "--replace").assert_exit(3, &["damaged"]);
    }
    table.restore("a\t1\n", "--replace").assert_exit(3, &["not a dump"]);
    table.restore(&dump, "").assert_exit(5, &["already holds counts", "--replace"]);
    assert!(table.restore(&dump, "--replace --dry-run").expect_stdout().contains("1 removed"));
    table.assert_unchanged(before);

    table.restore(&dump, "--replace").expect_stdout();
    table.assert_counts("a b");
    table.write("d", "--add feb").expect_stdout();
    table.assert_counts("a b d");

    table.home.write("backup", "earlier");
    table.home.run(&format!("dump {} backup", table.store.flags("missing"))).assert_exit(9, &[]);
    assert_eq!(table.home.read("backup"), "earlier");
}

pub fn a_killed_restore_is_completed_by_repeating_it(table: &Table) {
    let text = make_words("fresh", 600);
    let source = Table::new(table.store, &format!("{:.40}-source", table.name));
    source.write(&text, "--add jan").expect_stdout();
    table.home.write("backup", source.run_command("dump", "").expect_stdout());
    let killed = interrupt_command(table, "restore: backup", sets_rows, Signal::KILL);
    CommandOutput::from_child(killed).assert_exit(137, &[]);
    table.run_command("info", "").assert_exit(6, &["(restore)"]);
    for _ in ["completed", "repeated"] {
        table.run_command("restore", "backup").expect_stdout();
        table.assert_counts(&text);
    }
    table.run_command("remove", "jan").expect_stdout();
    table.assert_counts("");
}

pub fn a_vocabulary_of_several_chunks_is_stored_and_restored(table: &Table) {
    let entries: String = (0..30_000).map(|number| format!("entry {number}\r\n")).collect();
    table.home.write("vocabulary", entries).write("other", "entry 1");
    table.write("entry 7 entry 30000", "--vocabulary vocabulary --add one").expect_stdout();
    let dump = table.run_command("dump", "").expect_stdout();
    table.write("a", "--replace").expect_stdout();
    table.restore(&dump, "--replace").expect_stdout();

    assert_eq!(table.tokenize("entry 0 entry 29999 entry", ""), "[\"entry 0\",\"entry 29999\"]\n");
    table.assert_refused("entry 1", "--vocabulary other --add two", 5, &["--vocabulary sha256:"]);
    table.write("entry 7", "--vocabulary vocabulary --add two").expect_stdout();
    assert_eq!(table.run_command("export", "").expect_stdout(), "entry 7\t2\n");
}
