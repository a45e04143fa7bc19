//! The commands that read a table.

use super::Table;
use crate::support::{CommandOutput, WordCounts, count_words, format_tsv, generate_distinct_words};

pub fn java_sample_tables_are_read(table: &Table) {
    table.store.create(&table.name, &["cf"]);
    for (word, count, millis) in
        [("the", 9, 1000), ("the", 3, 2000), ("then", 1, 1000), ("a", 2u32, 1000)]
    {
        table.put(word, "cf:count", count.to_be_bytes(), millis);
    }
    assert_eq!(table.run_command("get", "the a").expect_stdout(), "the\t3\na\t2\n");
    assert_eq!(
        table.run_command("get", "absent '' a").assert_exit(1, &[]).stdout,
        "absent\t0\n\t0\na\t2\n"
    );
    assert_eq!(table.run_command("top", "-n 2").expect_stdout(), "the\t3\na\t2\n");
    assert_eq!(table.run_command("export", "--prefix the").expect_stdout(), "the\t3\nthen\t1\n");
    assert!(table.run_command("info", "").expect_stdout().contains("4 bytes"));
    table.home.write("same", "the the the then a a").write("other", "the a a b");
    table.run_command("verify", "same").expect_stdout();
    let listed = table.run_command("verify", "other").assert_exit(1, &["3 words"]).stdout;
    assert_eq!(
        listed,
        "b\tinput 1\ttable absent\nthe\tinput 1\ttable 3\nthen\tinput absent\ttable 1\n"
    );

    table.put("wrapped", "cf:count", (-5i32).to_be_bytes(), 1000);
    table.put(b"\xff'\xfe", "cf:count", "text!", 1000);
    table.run_command("export", "").assert_exit(5, &["--replace"]);
    table.assert_refused("wrapped", "--add x", 5, &["\"wrapped\""]);
    table.write("wrapped", "--replace").expect_stdout();
    table.assert_counts("wrapped");
}

pub fn batches_are_read_by_group(table: &Table) {
    table.write("a old", "").expect_stdout();
    for (name, text) in [("2025/news", "a b"), ("2026/news", "a a c"), ("2026/blogs", "c c d")] {
        table.write(text, &format!("--add {name}")).expect_stdout();
    }
    assert_eq!(
        table.run_command("export", "--batch '*/news'").expect_stdout(),
        format_tsv(&count_words("a b a a c"))
    );
    assert_eq!(table.run_command("top", "--batch '2026/*' -n 1").expect_stdout(), "c\t3\n");
    let both = "--batch 2025/news --batch 2026/blogs";
    assert_eq!(
        table.run_command("get", &format!("{both} a old")).assert_exit(1, &[]).stdout,
        "a\t1\nold\t0\n"
    );
    table.home.write("text", "a b c c d");
    table.run_command("verify", &format!("{both} text")).expect_stdout();
    table.run_command("top", "--batch 2024").assert_exit(5, &["no batch 2024"]);

    let batch_counts = "a\t(base)\t1\na\t2025/news\t1\na\t2026/news\t2\na\t2026/blogs\t0\n";
    assert_eq!(table.run_command("get", "--by-batch a").expect_stdout(), batch_counts);
    let line = "{\"word\":\"c\",\"batch\":\"2026/blogs\",\"count\":2}\n";
    assert_eq!(
        table.run_command("get", "--by-batch c --batch '*blogs' --format jsonl").expect_stdout(),
        line
    );
    let lines = "a\t(base)\t1\na\t2025/news\t1\na\t2026/news\t2\nb\t2025/news\t1\n\
                 c\t2026/news\t1\nc\t2026/blogs\t2\nd\t2026/blogs\t1\nold\t(base)\t1\n";
    assert_eq!(table.run_command("export", "--by-batch").expect_stdout(), lines);
    let blogs =
        table.run_command("export", "--by-batch --batch '*blogs' --prefix c").expect_stdout();
    assert_eq!(blogs, "c\t2026/blogs\t2\n");
    let command = format!("$W get {} --by-batch a", table.store.flags(&table.name));
    let chart = table.home.run_shell(&format!("script -qec '{command}' /dev/null")).expect_stdout();
    assert!(
        chart.starts_with("a:\r\n(base)      1 █") && chart.contains("2026/news   2 █"),
        "{chart}"
    );
}

pub fn get_takes_a_list_and_the_tables_word_options(table: &Table) {
    let text = format!("The isn’t {}", generate_distinct_words(5000));
    table.write(&text, "--words unicode --lowercase").expect_stdout();
    assert_eq!(
        table.run_command("get", "The “ISN’T” none").assert_exit(1, &[]).stdout,
        "the\t1\nisn't\t1\nnone\t0\n"
    );

    let list = generate_distinct_words(5000).replace(' ', "\r\n") + "absent\nw0000000\n";
    let get = table
        .home
        .command(crate::support::PROGRAM, &format!("get {} -", table.store.flags(&table.name)));
    let found = |word: &str| format!("{word}\t{}\n", u8::from(word != "absent"));
    assert!(
        CommandOutput::run_with_stdin(get, &list).assert_exit(1, &[]).stdout
            == list.lines().map(found).collect::<String>()
    );
}

pub fn top_is_exact_whatever_the_order_and_the_widths(table: &Table) {
    // Ties, counts that rise with the keys, and one count in a cell of another width.
    let number = |n: u64| if n < 3000 { n % 7 + 1 } else { n / 3 };
    let mut counts: WordCounts = (0..6000).map(|n| (format!("w{n:04}"), number(n))).collect();
    table.write(&format_tsv(&counts), "--counts").expect_stdout();
    counts.insert("x".into(), 5 << 32);
    table.put("x", "cf:count", (5u64 << 32).to_be_bytes(), 1000);
    for (n, prefix) in
        [(1, ""), (20, ""), (300, "w1"), (0, ""), (9000, ""), (10_000_000, "w2"), (5, "none")]
    {
        let mut ranking: Vec<_> =
            counts.iter().filter(|(word, _)| word.starts_with(prefix)).collect();
        ranking.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let expected: String =
            ranking.iter().take(n).map(|(word, count)| format!("{word}\t{count}\n")).collect();
        assert!(
            table.run_command("top", &format!("-n {n} --prefix '{prefix}'")).expect_stdout()
                == expected,
            "{n} {prefix}"
        );
    }
}

pub fn info_and_verify_print_json(table: &Table) {
    table.write("a a b", "--add jan").expect_stdout();
    let mut info = table.read_info("");
    let added_at = info["batches"][0].as_object_mut().unwrap().remove("added_at").unwrap();
    let age = humantime::parse_rfc3339(added_at.as_str().unwrap()).unwrap().elapsed().unwrap();
    assert!(age.as_secs() < 3600, "{added_at}");
    assert_eq!(info["count_type"], "int32");
    assert_eq!(
        info["batches"],
        serde_json::json!([{"name": "jan", "words": 3, "distinct": 2, "documents": null}])
    );
    table.home.write("text", "a a c");
    let listed =
        table.run_command("verify", "text --format jsonl").assert_exit(1, &["2 words"]).stdout;
    let lines: Vec<serde_json::Value> = listed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(
        serde_json::Value::from(lines),
        serde_json::json!([{"word": "b", "input": null, "table": 1}, {"word": "c", "input": 1, "table": null}])
    );
}

pub fn prefixes_are_normalized_as_words_are(table: &Table) {
    table
        .write("This isn’t it\nthistle down", "--words unicode --lowercase --ngrams 2")
        .expect_stdout();
    assert_eq!(table.run_command("top", "--prefix 'This '").expect_stdout(), "this isn't\t1\n");
    assert_eq!(table.run_command("export", "--prefix 'ISN’'").expect_stdout(), "isn't it\t1\n");
    assert_eq!(table.run_command("export", "--prefix THIS").expect_stdout().lines().count(), 2);
}

pub fn ngrams_are_selected_by_size(table: &Table) {
    let text = "Can be used\ncan be used\ncan be\ncan do\ncanal zone";
    table.write(text, "--lowercase --ngrams 1-3 --add one").expect_stdout();
    let read = |command, flags| table.run_command(command, flags).expect_stdout();
    assert_eq!(read("top", "--prefix 'Can ' --ngrams 2"), "can be\t3\ncan do\t1\n");
    assert_eq!(read("export", "--prefix can --ngrams 1"), "can\t4\ncanal\t1\n");
    assert_eq!(read("export", "--by-batch --ngrams 3"), "can be used\tone\t2\n");
    table.run_command("top", "--ngrams 0").assert_exit(2, &["--ngrams"]);
}

pub fn export_shows_one_state_during_updates(table: &Table) {
    table.write(&format!("aaa zzz {}", generate_distinct_words(30_000)), "").expect_stdout();
    assert!(table.read_manifest().is_null());
    let mut export = table.home.spawn(&format!("export {}", table.store.flags(&table.name)));
    let mut stdout = export.stdout.take().unwrap();
    let reader = std::thread::spawn(move || std::io::read_to_string(&mut stdout).unwrap());
    for count in 2..8 {
        table.write(&"aaa zzz ".repeat(count), "--update").expect_stdout();
    }
    CommandOutput::from_child(export).assert_exit(0, &[]);
    let exported = reader.join().unwrap();
    let get_count = |line: Option<&str>| line.unwrap()[4..].to_owned();
    assert_eq!(get_count(exported.lines().next()), get_count(exported.lines().next_back()));
}

pub fn get_streams_a_list_over_16_mib(table: &Table) {
    let word = "w".repeat(999);
    table.write(&word, "").expect_stdout();
    let arguments = format!("get {} --memory 64M -", table.store.flags(&table.name));
    let stdout =
        table.home.run_with_stdin(format!("{word}\n").repeat(17_000), &arguments).expect_stdout();
    assert!(stdout == format!("{word}\t1\n").repeat(17_000));
}
