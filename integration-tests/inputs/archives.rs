//! An archive gives the counts of its extracted directory, or an error that names the member.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Sandbox, count_words, format_tsv, generate_distinct_words};

const CALM_SEA_SEA: &str = "calm\t1\nsea\t2\n";

fn create_zip(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_tar_archive_is_read_like_a_directory() {
    let sandbox = Sandbox::new();
    let long_name = format!("books/{}/b.md", "long".repeat(40));
    sandbox.write("books/a.txt", "calm sea").write(&long_name, "sea");
    sandbox.write("books/._a", "\0").write("books/_old/c", "no");
    sandbox.run_shell("gzip books/a.txt").expect_stdout();
    for format in ["gnu", "pax"] {
        let script = format!("mkdir -p in; tar --format={format} -czf in/books.tgz ./books");
        sandbox.run_shell(&script).expect_stdout();
        let run = sandbox.run("in").assert_exit(0, &["2 archive members (2 skipped)"]);
        assert_eq!(run.stdout, CALM_SEA_SEA);
        assert_eq!(sandbox.run("in --include '*.md'").expect_stdout(), "sea\t1\n");
        assert_eq!(
            sandbox.run("in --include '*.tgz' --exclude 'long*'").expect_stdout(),
            "calm\t1\nsea\t1\n"
        );
        assert_eq!(
            sandbox.run("in --document-frequency --per file").expect_stdout(),
            "calm\t1\t1\nsea\t2\t2\n"
        );
    }
    assert_eq!(sandbox.run_shell("tar --format=v7 -c in | $W").expect_stdout(), CALM_SEA_SEA);
}

#[test]
fn a_truncated_tar_archive_is_an_error() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(100_000);
    sandbox.write("a", &text).write("b", "").run_shell("tar -cf whole.tar b a").expect_stdout();
    assert!(sandbox.run("whole.tar").expect_stdout() == format_tsv(&count_words(&text)));
    for length in [512, 700, 1024, 500_000, (1024 + text.len()).next_multiple_of(512)] {
        let script = format!("head -c {length} whole.tar > prefix; $W prefix --ignore-errors");
        sandbox.run_shell(&script).assert_exit(3, &["prefix", "truncated"]);
    }
}

#[test]
fn a_link_member_is_an_error_unless_it_is_skipped() {
    for link_command in ["ln d/a.txt d/link", "ln -s a.txt d/link"] {
        let sandbox = Sandbox::new();
        let script = format!("{link_command}; tar -cf a.tar d/a.txt d/link");
        sandbox.write("d/a.txt", "fox").run_shell(&script).expect_stdout();
        sandbox.run("a.tar").assert_exit(3, &["a.tar/d/link", "a.txt", "extract"]);
        for option in ["--exclude link", "--include '*.txt'", "--ignore-errors"] {
            assert_eq!(sandbox.run(&format!("a.tar {option}")).expect_stdout(), "fox\t1\n");
        }
    }
    let sandbox = Sandbox::new();
    let script = "ln -s ../d/v1 d/latest; tar -c d | cat > a.tar; $W a.tar --include '*.txt'";
    sandbox.write("d/v1/a.txt", "fox").run_shell(script).assert_exit(3, &["a.tar/d/latest"]);
}

#[test]
fn a_member_that_was_updated_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("d/a", "old").write("d/b", "fox").run_shell("tar -cf a.tar d").expect_stdout();
    sandbox.write("d/a", "new").run_shell("tar -rf a.tar ./d/a").expect_stdout();
    sandbox.run("a.tar --ignore-errors").assert_exit(3, &["a.tar/d/a", "more than one version"]);
    assert_eq!(sandbox.run("a.tar --exclude a").expect_stdout(), "fox\t1\n");
}

#[test]
fn a_sparse_member_is_an_error_that_has_its_real_name() {
    let sandbox = Sandbox::new();
    let write_holes = "for mib in $(seq 30); do truncate -s ${mib}M holes; echo x >> holes; done";
    sandbox.write("text", "fox").run_shell(write_holes).expect_stdout();
    for format in ["gnu", "pax", "pax --sparse-version=0.0", "pax --sparse-version=0.1"] {
        sandbox
            .run_shell(&format!("tar -S --format={format} -cf a.tar holes text"))
            .expect_stdout();
        sandbox.run("a.tar --lossy").assert_exit(3, &["a.tar/holes", "sparse"]);
        assert_eq!(sandbox.run("a.tar --exclude holes").expect_stdout(), "fox\t1\n");
    }
}

#[test]
fn an_archive_with_only_hidden_members_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("_site/a", "fox").write("_SUCCESS", "");
    sandbox.run_shell("tar -c _site | $W").assert_exit(3, &["_site/a", "--hidden"]);
    assert_eq!(sandbox.run_shell("tar -c _site | $W --hidden").expect_stdout(), "fox\t1\n");
    assert_eq!(sandbox.run_shell("tar -c _SUCCESS | $W").expect_stdout(), "");
}

#[test]
fn a_zip_archive_is_read_like_a_directory() {
    let inner = create_zip(CompressionMethod::Stored, &[("b.md", b"sea")]);
    let members: [(&str, &[u8]); 5] = [
        ("books/", b""),
        ("books/a.txt", b"calm sea"),
        ("books/inner.zip", &inner),
        (r"books\_old\c", b"no"),
        ("__MACOSX/books/._a.txt", b"\0"),
    ];
    let sandbox = Sandbox::new();
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated, CompressionMethod::Bzip2]
    {
        sandbox.write("in/books.zip", create_zip(method, &members));
        for script in ["$W in", "cat in/books.zip | $W", "tar -cz in | $W"] {
            assert_eq!(
                sandbox.run_shell(script).expect_stdout(),
                CALM_SEA_SEA,
                "{method}: {script}"
            );
        }
        assert_eq!(sandbox.run("in --include '*.md'").expect_stdout(), "sea\t1\n");
    }
    assert_eq!(
        sandbox.run_with_stdin(create_zip(CompressionMethod::Stored, &[]), "").expect_stdout(),
        ""
    );
}

#[test]
fn a_large_zip_archive_is_read_in_place_and_once() {
    let text = format!("{}fox\n", " ".repeat(1000)).repeat(9000);
    let names: Vec<_> = (0..300).map(|index| index.to_string()).collect();
    let mut members: Vec<_> = names.iter().map(|name| (&**name, &b"hen"[..])).collect();
    members.insert(100, ("large", text.as_bytes()));
    let archive = create_zip(CompressionMethod::Stored, &members);
    let sandbox = Sandbox::new();
    let run = sandbox.write("a.zip", &archive).run("a.zip --stats-json stats");
    assert_eq!(run.expect_stdout(), "fox\t9000\nhen\t300\n");
    let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
    assert!(stats["bytes"].as_u64().unwrap() < archive.len() as u64 * 105 / 100, "{stats}");
    assert_eq!(sandbox.run_with_stdin(&archive, "").expect_stdout(), "fox\t9000\nhen\t300\n");
}

#[test]
fn a_truncated_or_corrupt_zip_archive_is_an_error() {
    let sandbox = Sandbox::new();
    let inner = create_zip(CompressionMethod::Stored, &[("b", b"sea")]);
    for word_count in [1000, 200_000] {
        let text = "fox ".repeat(word_count);
        let members = [("inner.zip", &inner[..]), ("text", text.as_bytes())];
        let mut archive = create_zip(CompressionMethod::Stored, &members);
        for length in [4, 30, 2000, archive.len() - 1] {
            let run = sandbox.write("a.zip", &archive[..length]).run("a.zip --ignore-errors");
            run.assert_exit(3, &["a.zip", "zip data is truncated"]);
        }
        archive[2000] ^= 1;
        sandbox.write("a.zip", archive).run("a.zip").assert_exit(3, &["a.zip/text", "checksum"]);
    }
}

#[test]
fn a_corrupt_zip_byte_never_causes_a_panic_or_a_wrong_word() {
    let archive = create_zip(CompressionMethod::Deflated, &[("a", b"fox fox")]);
    let sandbox = Sandbox::new();
    for offset in 4..archive.len() {
        let mut corrupt = archive.clone();
        corrupt[offset] ^= 0x81;
        let run = sandbox.write("a.zip", corrupt).run("a.zip");
        assert!(run.code == 3 || run.stdout == "fox\t2\n", "{offset}: {run:?}");
    }
}

#[test]
fn an_encrypted_zip_member_is_an_error() {
    let mut archive = create_zip(CompressionMethod::Stored, &[("secret", b"fox")]);
    let entry_offset = memchr::memmem::find(&archive, b"PK\x01\x02").unwrap();
    // Bit 0 of the general purpose flags.
    archive[entry_offset + 8] |= 1;
    Sandbox::new()
        .write("a.zip", archive)
        .run("a.zip")
        .assert_exit(3, &["a.zip/secret", "encrypted"]);
}

#[test]
fn an_office_document_is_not_read_as_a_zip_archive() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.txt", "fox");
    for marker in ["[Content_Types].xml", "mimetype"] {
        sandbox.write("in/report", create_zip(CompressionMethod::Stored, &[(marker, b"<xml/>")]));
        sandbox.run("in").assert_exit(3, &["in/report", "office document"]);
        assert_eq!(sandbox.run("in --ignore-errors").expect_stdout(), "fox\t1\n");
    }
}
