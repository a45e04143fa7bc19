//! Shared test fixtures: the binary in a clean environment, and servers on loopback.

pub mod emulator;
pub mod http;
pub mod proxy;
pub mod relay;
pub mod tls;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_wordcount-bigtable");

/// A loopback port where nothing listens.
pub const CLOSED_ADDRESS: &str = "127.0.0.1:1";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub type WordCounts = BTreeMap<String, u64>;

/// Reads a variable that a script sets. Panics if it is unset, so a missing server fails the test.
pub fn require_env_variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run the tests with scripts/test"))
}

pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(
            start_time.elapsed() < Duration::from_secs(300),
            "timed out waiting for {description}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Returns the code blocks in `language` of `docs/{page}`.
pub fn read_doc_snippets(page: &str, language: &str) -> Vec<String> {
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let opening = format!("```{language}\n");
    text.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

pub fn read_doc_snippet(page: &str, language: &str) -> String {
    read_doc_snippets(page, language).remove(0)
}

pub fn format_tsv(counts: &WordCounts) -> String {
    counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect()
}

/// The reference implementation of the default word options.
pub fn count_words(text: &str) -> WordCounts {
    let mut counts = WordCounts::new();
    text.split_ascii_whitespace().for_each(|word| *counts.entry(word.into()).or_default() += 1);
    counts
}

/// Returns `word_count` distinct words, ten per line.
pub fn generate_distinct_words(word_count: usize) -> String {
    (0..word_count)
        .map(|n| {
            format!(
                "w{:07x}{}",
                n * 2_654_435_761 % (1 << 28),
                if n % 10 == 9 { '\n' } else { ' ' }
            )
        })
        .collect()
}

/// An empty directory that is the program's HOME and working directory, and a clean environment.
pub struct Sandbox {
    directory: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self { directory: tempfile::tempdir().unwrap(), variables: Vec::new() };
        sandbox
            .with_env("GCE_METADATA_HOST", CLOSED_ADDRESS)
            .with_env("AWS_METADATA_ENDPOINT", format!("http://{CLOSED_ADDRESS}"))
    }

    pub fn with_env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Forwards variables that a script has set.
    pub fn with_inherited_variables(self, names: &[&str]) -> Self {
        names.iter().fold(self, |sandbox, name| sandbox.with_env(name, require_env_variable(name)))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn list_directory(&self, directory: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `arguments` are split as a shell would split them.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.directory);
        command
            .env_clear()
            .env("HOME", self.directory.path())
            .env("PATH", require_env_variable("PATH"))
            .envs(self.variables.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(PROGRAM, arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        CommandOutput::from_child(self.spawn(arguments))
    }

    pub fn run_with_stdin(&self, input: impl AsRef<[u8]> + Send, arguments: &str) -> CommandOutput {
        CommandOutput::run_with_stdin(self.command(PROGRAM, arguments), input)
    }

    /// Runs a bash script, in which `$W` is the program.
    pub fn run_shell(&self, script: &str) -> CommandOutput {
        CommandOutput::from_child(
            self.command("bash", "-o pipefail -c").arg(script).env("W", PROGRAM).spawn().unwrap(),
        )
    }
}

#[derive(Debug)]
pub struct CommandOutput {
    /// 128 plus the signal number if a signal terminated the process.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn from_child(child: Child) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let output = child.wait_with_output().unwrap();
        let code =
            output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8_lossy_owned);
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code, stdout, stderr }
    }

    pub fn run_with_stdin(mut command: Command, input: impl AsRef<[u8]> + Send) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // The write fails if the program rejects its arguments and exits early.
            scope.spawn(move || pipe.write_all(input.as_ref()));
            Self::from_child(child)
        })
    }

    /// Asserts exit code 0, and returns standard output.
    #[track_caller]
    pub fn expect_stdout(self) -> String {
        self.assert_exit(0, &[]).stdout
    }

    /// Checks the exit code, and that standard error has each of the `phrases`.
    #[track_caller]
    pub fn assert_exit(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in: {}", self.stderr);
        }
        self
    }
}

pub fn send_signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

/// The newest value of each cell, by row key and `family:column`.
pub type Cells = BTreeMap<(Vec<u8>, String), Vec<u8>>;

/// Direct access to a real store, bypassing the code under test.
pub trait Backend {
    /// A sandbox from which the program reaches this store, given `flags`.
    fn sandbox(&self) -> Sandbox;
    /// Its `host:port`.
    fn address(&self) -> String;
    /// The flags that reach `table` through a proxy at `address`.
    fn flags_through(&self, address: &str, table: &str) -> String;
    fn create(&self, table: &str, families: &[&str]);
    /// Creates `table` with a family `cf` whose cells expire after a day.
    fn create_expiring(&self, table: &str);
    fn put(&self, table: &str, key: &[u8], column: &str, value: &[u8], millis: i64);
    fn read_cells(&self, table: &str) -> Cells;

    fn flags(&self, table: &str) -> String {
        self.flags_through(&self.address(), table)
    }

    /// True if deleting takes one request for each row.
    fn deletes_row_by_row(&self) -> bool {
        false
    }

    /// Returns the `cf:count` cells by word. Asserts that all have the same width.
    fn read_counts(&self, table: &str) -> WordCounts {
        let cells = self.read_cells(table);
        let mut counts = WordCounts::new();
        let mut first_width = None;
        for ((key, _), value) in cells.iter().filter(|((_, column), _)| column == "cf:count") {
            let width = *first_width.get_or_insert(value.len());
            assert!([4, 8].contains(&width) && value.len() == width, "mixed widths");
            let is_hashed = key.contains(&b'\n');
            let word = if is_hashed { &cells[&(key.clone(), "cf:wc.word".into())] } else { key };
            let number = value.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
            counts.insert(String::from_utf8(word.clone()).unwrap(), number);
        }
        counts
    }
}
