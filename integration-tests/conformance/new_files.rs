//! `--add NAME --new-files`.

use rustix::process::Signal;

use super::Table;
use super::interruptions::{interrupt_command, make_words, sets_rows};
use crate::support::{CommandOutput, read_doc_snippets};

impl Table<'_> {
    fn add_new_files(&self, name: &str, inputs: &str) -> CommandOutput {
        self.run_command("", &format!("--add {name} --new-files {inputs}"))
    }
}

pub fn each_file_is_counted_once(table: &Table) {
    table.home.write("landing/1", "a").write("landing/2", "a b");
    table.add_new_files("h1", "landing landing/1").expect_stdout();
    let before = table.read_cells();
    table.add_new_files("h2", "./landing/").assert_exit(0, &["no new file", "Skipped 2 files"]);
    table.assert_unchanged(before);

    // The same content under a new path is a new file, which a committed batch cannot take.
    table.home.write("landing/3", "a").write("landing/4", "a b");
    table.add_new_files("h1", "landing").assert_exit(5, &["2 new files", "new name"]);
    table.add_new_files("h2", "landing").assert_exit(0, &["Read 2 files"]);
    table.assert_counts("a a a a b b");
    table.run_command("remove", "h1").expect_stdout();
    table.run_command("fold", "h2").expect_stdout();
    table.home.write("landing/5", "c");
    table.add_new_files("h3", "landing").assert_exit(0, &["Read 1 file"]);
    table.assert_counts("a a b c");

    table.home.write("landing/1", "changed").write("landing/6", "d");
    let phrases = ["landing/1", "batch h1", "1 bytes, now 7", "--exclude", "--replace"];
    table.add_new_files("h4", "landing").assert_exit(5, &phrases);
    table.add_new_files("h4", "landing --exclude 1").expect_stdout();
    table.assert_counts("a a b c d");
    table.add_new_files("h5", "-").assert_exit(2, &["--new-files"]);

    table.write("z", "--replace").expect_stdout();
    table.assert_cells_besides_manifest(1);
    table.add_new_files("h1", "landing/5").expect_stdout();
    table.assert_counts("z c");
}

pub fn a_killed_add_is_rolled_back_under_any_name(table: &Table) {
    let mut expected = String::new();
    for (hour, retry_name) in [("h1", "h1"), ("h2", "h3")] {
        let text = make_words("fresh", 600);
        table.home.write(&format!("landing/{hour}"), &text);
        let arguments = format!(": --add {hour} --new-files landing");
        let killed = interrupt_command(table, &arguments, sets_rows, Signal::KILL);
        CommandOutput::from_child(killed).assert_exit(137, &[]);
        // Completing the batch without its files would count them again.
        table.write(&text, &format!("--add {hour}")).assert_exit(6, &["unfinished"]);
        table.home.write(&format!("landing/{hour}-later"), "later");
        table.add_new_files(retry_name, "landing").assert_exit(0, &["Read 2 files"]);
        expected += &format!("{text} later ");
        table.assert_counts(&expected);
    }
    assert_eq!(table.read_info("")["batches"].as_array().unwrap().len(), 2);
}

pub fn the_operations_page_runs(table: &Table) {
    table.home.write("landing/a.txt", "The sea, the storm").write("stop.txt", "the\n");
    let flags = table.store.flags(&table.name);
    let copy_flags = table.store.flags(&format!("{}-copy", table.name));
    let page = read_doc_snippets("operations.md", "sh").concat();
    let page = page.replace("--table terms-restored", &copy_flags).replace("--table terms", &flags);
    let script = format!("set -e\nwordcount-bigtable() {{ \"$W\" \"$@\"; }}\n{page}");
    let stdout = table.home.run_shell(&script).expect_stdout();
    assert!(stdout.contains("[\"sea\",\"wall\"]\n"), "{stdout}");
    assert!(stdout.ends_with("sea\t2\nstorm\t1\nwall\t1\n"), "{stdout}");
    table.assert_counts("sea sea storm wall");
}
