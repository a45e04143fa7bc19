//! `tokenize`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::Table;
use crate::support::{CommandOutput, PROGRAM};

impl Table<'_> {
    #[track_caller]
    pub fn tokenize(&self, text: &str, flags: &str) -> String {
        let arguments = format!("tokenize {} {flags}", self.store.flags(&self.name));
        self.home.run_with_stdin(text, &arguments).expect_stdout()
    }
}

pub fn a_table_gives_its_word_options_and_lists(table: &Table) {
    const OPTIONS: &str = "--words unicode --lowercase --ngrams 1-2 --stop-words stop --skip skip";
    table.home.write("stop", "the\nof\n").write("skip", "<[^>]*>\n");
    table.write("The sea", OPTIONS).expect_stdout();
    let text = "\u{feff}<b>The Sea</b> isn’t\r\n\nof";
    let expected = "[\"sea\",\"sea isn't\",\"isn't\"]\n[]\n[]\n";
    assert_eq!(table.tokenize(text, ""), expected);
    assert_eq!(
        table.home.run_with_stdin(text, &format!("tokenize {OPTIONS}")).expect_stdout(),
        expected
    );
    table.run_command("tokenize", "--lowercase").assert_exit(2, &["cannot be used with"]);
    table.home.run_with_stdin(b"a\n\xff", "tokenize").assert_exit(3, &["byte offset 2"]);

    // A service reads each response before it sends the next line.
    let mut command =
        table.home.command(PROGRAM, &format!("tokenize {}", table.store.flags(&table.name)));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut responses = BufReader::new(child.stdout.take().unwrap()).lines();
    for word in ["one", "two"] {
        writeln!(child.stdin.as_mut().unwrap(), "The {word}").unwrap();
        assert_eq!(responses.next().unwrap().unwrap(), format!("[\"{word}\"]"));
    }
    CommandOutput::from_child(child).assert_exit(0, &[]);

    table.write("a", "--replace").expect_stdout();
    table.assert_cells_besides_manifest(1);
    assert_eq!(table.tokenize("The Sea", ""), "[\"The\",\"Sea\"]\n");
}
