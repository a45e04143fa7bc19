//! Files that change between their listing and the end of their reading.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use wordcount_bigtable::{CountOptions, Counter, Error, InputProblem};

use crate::support::{CommandOutput, PROGRAM, Sandbox, wait_until};

/// Returns the number of words counted if `change` modifies a file after it has been listed.
fn count_after_change(content: &[u8], change: impl FnOnce(&Path)) -> Result<u64, Error> {
    let sandbox = Sandbox::new();
    let path = sandbox.write("log", content).path("log");
    // Ensures that the change gives a different modification time.
    File::options().write(true).open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let counter = Counter::new(CountOptions::default())?;
    let inputs = counter.list([&path])?;
    change(&path);
    Ok(counter.count(&inputs)?.totals()?.words)
}

/// Returns files that are read whole, in splits, through a transcoder and through a codec.
fn create_file_variants(word: &str) -> [Vec<u8>; 4] {
    let line = format!("{word}\n");
    let utf16 = format!("\u{feff}{}", line.repeat(50_000))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let frames = zstd::encode_all(line.as_bytes(), 1).unwrap().repeat(1000);
    [line.repeat(10).into(), line.repeat(3_000_000).into(), utf16, frames]
}

#[test]
fn a_truncated_rewritten_or_replaced_file_is_an_error() {
    for (old, new) in create_file_variants("old").into_iter().zip(create_file_variants("new")) {
        let changes: [&dyn Fn(&Path); 4] = [
            &|path| fs::write(path, &old[..old.len() / 4 * 2]).unwrap(),
            &|path| fs::write(path, &new).unwrap(),
            &|path| fs::write(path, new.repeat(2)).unwrap(),
            &|path| {
                fs::write(path.with_extension("next"), &new).unwrap();
                fs::rename(path.with_extension("next"), path).unwrap();
            },
        ];
        for change in changes {
            assert_changed(count_after_change(&old, change));
        }
    }
}

#[test]
fn a_log_that_grows_counts_up_to_its_listed_length() {
    for (content, words) in
        create_file_variants("old").into_iter().zip([10, 3_000_000, 50_000, 1000])
    {
        assert_eq!(
            count_after_change(&content, |path| append_bytes(path, &content)).unwrap(),
            words
        );
    }
}

#[test]
fn a_longer_rewrite_that_differs_in_one_byte_is_an_error() {
    for line_count in [200, 100_000] {
        let original = "old\n".repeat(line_count).into_bytes();
        let mut rewritten = original.repeat(2);
        rewritten[original.len() / 3] = b'x';
        assert_changed(count_after_change(&original, |path| fs::write(path, rewritten).unwrap()));
    }
}

#[test]
fn a_partially_written_last_word_is_not_counted() {
    for (listed, appended, expected) in
        [("a wor", "d\n", 1), ("wor", "d", 0), ("a word", " b", 2), ("a word", "", 2)]
    {
        let result =
            count_after_change(listed.as_bytes(), |path| append_bytes(path, appended.as_bytes()));
        assert_eq!(result.unwrap(), expected, "{listed:?} + {appended:?}");
    }
    assert_changed(count_after_change(b"\xff\xfew\0o\0r\0", |path| append_bytes(path, b"d\0")));
}

#[test]
fn a_file_version_does_not_depend_on_the_spelling_of_its_path() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/a", "one two")
        .run_shell(r"ln -s in link; echo > in/$'\xff'; echo > 'in/\xff'")
        .expect_stdout();
    let counter = Counter::new(CountOptions::default()).unwrap();
    let list_versions = |path: String| counter.list([path]).unwrap().get_file_versions();
    let root = sandbox.path("").canonicalize().unwrap().display().to_string();
    let versions = list_versions(format!("{root}/in")).unwrap();
    let names: Vec<_> = versions.iter().map(|it| it.path.strip_prefix(&root).unwrap()).collect();
    assert_eq!(names, [r"/in/\\xff", "/in/a", r"/in/\xff"]);
    assert_eq!(list_versions(format!("file://{root}/in/../link/")).unwrap(), versions);
    let result = list_versions("-".into());
    assert!(matches!(result, Err(Error::Setting { name: "new_files", .. })), "{result:?}");

    let mut inputs = counter.list([sandbox.path("in")]).unwrap();
    inputs.retain(&[false, true, false]);
    let counts = counter.count(&inputs).unwrap();
    assert_eq!((counts.input().files, counts.totals().unwrap().words), (1, 2));
    append_bytes(&sandbox.path("in/a"), b" three");
    assert_changed(inputs.open_files().map(|()| 0));
}

fn append_bytes(path: &Path, bytes: &[u8]) {
    File::options().append(true).open(path).unwrap().write_all(bytes).unwrap();
}

#[track_caller]
fn assert_changed(result: Result<u64, Error>) {
    let is_changed = matches!(result, Err(Error::Input { problem: InputProblem::Changed, .. }));
    assert!(is_changed, "{result:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_change_of_redirected_standard_input_is_an_error() {
    let sandbox = Sandbox::new();
    // The holes read as NULs, and take far longer to read than the test takes to truncate them.
    let sparse = File::create(sandbox.path("sparse")).unwrap();
    sparse.set_len(1 << 40).unwrap();
    let mut command = sandbox.command(PROGRAM, "--lossy --max-length 9 --threads 1");
    let child = command.stdin(File::open(sandbox.path("sparse")).unwrap()).spawn().unwrap();
    wait_until("some reading", || {
        let counters = fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
        counters.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() > 1 << 20
    });
    sparse.set_len(0).unwrap();
    CommandOutput::from_child(child)
        .assert_exit(3, &["changed while it was being read", "at rest"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_whose_size_is_not_its_length_is_read_to_its_end() {
    assert!(Sandbox::new().run("/proc/self/status").expect_stdout().contains("Name:\t1\n"));
}
