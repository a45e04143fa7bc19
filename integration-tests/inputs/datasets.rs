//! Directories as data tools leave them: tables, hidden names, placeholders and other formats.

use crate::support::Sandbox;

#[test]
fn a_lakehouse_table_is_rejected_however_it_is_reached() {
    for (marker, data_directory, format) in [
        ("_delta_log/00000000000000000000.json", "day=1/hour=2", "Delta Lake"),
        (".hoodie/hoodie.properties", "day=1", "Hudi"),
        ("metadata/00001-3f2a.metadata.json", "data/day=1", "Iceberg"),
        ("metadata/v2.gz.metadata.json", "data", "Iceberg"),
    ] {
        let sandbox = Sandbox::new();
        let data_directory = format!("lake/t/{data_directory}");
        sandbox.write(&format!("lake/t/{marker}"), "{}");
        sandbox.write(&format!("{data_directory}/part"), "fox");
        for script in [
            "$W lake --ignore-errors",
            "$W lake/t --hidden --include part",
            "$W 'lake/t/*'",
            "tar -c lake | $W",
            &format!("$W {data_directory}"),
            &format!("cd {data_directory}; $W 'p*'"),
        ] {
            sandbox
                .run_shell(script)
                .assert_exit(3, &[format, "superseded", "export the live rows"]);
        }
        assert_eq!(sandbox.run(&format!("{data_directory}/part")).expect_stdout(), "fox\t1\n");
        assert_eq!(sandbox.run("lake --exclude t").expect_stdout(), "");
    }
}

#[test]
fn a_hive_acid_table_is_rejected() {
    for directory in
        ["base_0000005_v0000010", "delta_0000001_0000001_0000", "delete_delta_0000002_0000002"]
    {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("t/day=1/{directory}/000000_0"), "fox");
        sandbox.run("t").assert_exit(3, &["t/day=1: this Hive ACID table"]);
    }
}

#[test]
fn names_that_only_resemble_a_table_are_read() {
    let sandbox = Sandbox::new();
    for name in ["data/a", "metadata/book.metadata.json", "base_1/a", "delta_20260101_20260131/a"] {
        sandbox.write(&format!("in/{name}"), "fox");
    }
    assert_eq!(sandbox.run("in in/data").expect_stdout(), "fox\t5\n");
}

#[test]
fn hidden_names_follow_sparks_rule_unless_hidden_is_given() {
    let sandbox = Sandbox::new();
    sandbox.write("in/_source=web/a.py", "fox").write("in/__init__.py", "hen");
    sandbox.write("in/b.py._COPYING_", "he").write("in/_SUCCESS", "").write("in/_notes.txt", "");
    for input in ["in", "in.tar"] {
        sandbox.run_shell("tar -cf in.tar in").expect_stdout();
        let run = sandbox.run(&format!("{input} --include '*.py' --include _SUCCESS"));
        let run = run.assert_exit(0, &["in/__init__.py", "--hidden"]);
        assert_eq!(run.stdout, "fox\t1\n");
        assert!(!run.stderr.contains("_SUCCESS") && !run.stderr.contains("_notes"), "{run:?}");
        assert_eq!(sandbox.run(&format!("{input} --hidden")).expect_stdout(), "fox\t1\nhen\t1\n");
    }
}

#[test]
fn an_empty_file_with_a_container_extension_is_an_error() {
    let sandbox = Sandbox::new();
    for name in ["a.parquet", "a.snappy.parquet", "a.tar", "a.TGZ", "a.zip"] {
        for options in ["", "--column text --ignore-errors"] {
            let run = sandbox.write(name, "").run(&format!("{name} {options}"));
            run.assert_exit(3, &[name, "the file is empty"]);
        }
    }
    sandbox.run_shell("gzip a.tar; $W a.tar.gz").assert_exit(3, &["the file is empty"]);
    assert_eq!(sandbox.write("a.zip.done", "").run("a.zip.done").expect_stdout(), "");
}

#[test]
fn a_git_lfs_pointer_is_an_error() {
    let sandbox = Sandbox::new();
    let first_line = "version https://git-lfs.github.com/spec/v1";
    let pointer = format!("{first_line}\noid sha256:{}\nsize 90405\n", "ab".repeat(32));
    for arguments in ["a.txt", "a.gz", "a.parquet --column text", "a.json --json-field text"] {
        sandbox.write(arguments.split(' ').next().unwrap(), &pointer);
        sandbox.run(arguments).assert_exit(3, &["Git LFS pointer", "git lfs pull"]);
    }
    assert!(sandbox.run_with_stdin(first_line, "").expect_stdout().ends_with("version\t1\n"));
}

#[test]
fn other_columnar_formats_are_rejected_by_name() {
    let sandbox = Sandbox::new();
    for (start, format) in [
        (&b"ARROW1\0\0"[..], "Arrow IPC"),
        (b"\xff\xff\xff\xff\x78\0\0\0", "Arrow IPC"),
        (b"ORC\x11\0\0\x0a", "ORC"),
        (b"PARE\x2e\0\0\0", "encrypted Parquet"),
    ] {
        for options in ["", "--column text", "--lossy"] {
            sandbox
                .write("shard", start)
                .run(&format!("shard {options}"))
                .assert_exit(3, &[format]);
        }
    }
    assert_eq!(sandbox.run_with_stdin("ORCHARD", "").expect_stdout(), "ORCHARD\t1\n");
}
