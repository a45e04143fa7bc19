//! What users have stored. It can only change with a migration.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CONTROL_KEY, Table};

/// Puts the fixtures' cells before any clock that runs these tests.
const TIME_SHIFT_MS: i64 = 200_000_000_000;

pub fn format_3_is_pinned(table: &Table) {
    let long = format!("x{}", "é".repeat(3000));
    let key = format!("{}\n{}", &long[..4031], hex::encode(Sha256::digest(&long)));
    table.write("a", "").expect_stdout();
    table.write("a", "--add dec").expect_stdout();
    table.run_command("fold", "dec").expect_stdout();
    table.write(&format!("a a {long}"), "--add jan").expect_stdout();

    let mut cells = table.read_cells();
    let mut take_json = |suffix: &str, column: &str| -> Value {
        let key = [CONTROL_KEY, suffix.as_bytes()].concat();
        serde_json::from_slice(&cells.remove(&(key, column.into())).unwrap()).unwrap()
    };
    let mut control = take_json("", "cf:wc.control");
    for varying in ["revision", "last_run", "last_rewrite"] {
        assert!(control.as_object_mut().unwrap().remove(varying).unwrap().is_u64());
    }
    let expected = json!({
        "format": 3, "modified": true, "holder": null, "unfinished": [], "count_type": "int32",
        "word_options": "--words hadoop", "batches": [], "min_count": 0, "totals": null,
        "unfolded": 1, "folded": 1, "next_batch": 2, "resizing": false, "doubts": [],
    });
    assert_eq!(control, expected);
    let digest = format!("{:032x}", hash_entry(2, "a").wrapping_add(hash_entry(1, &long)));
    let record = take_json("/batch/jan", "cf:wc.record");
    let blob_id = record["key_list"]["id"].as_str().unwrap();
    let expected = json!({
        "name": "jan", "words": 3, "distinct": 2, "digest": digest, "number": 1, "folded": false,
        "added_at": record["added_at"].as_u64().unwrap(), "key_list": {"id": blob_id, "chunks": 1},
    });
    assert_eq!(record, expected);
    assert_eq!(take_json("/folded/dec", "cf:wc.record")["folded"], true);
    let blob_key = [CONTROL_KEY, format!("/blob/{blob_id}/00000000").as_bytes()].concat();
    let chunk = cells.remove(&(blob_key, "cf:wc.blob".into())).unwrap();
    let keys = [b"\x01a\x80\x20", key.as_bytes()].concat();
    assert_eq!(lz4_flex::block::decompress_size_prepended(&chunk).unwrap(), keys);

    let expected: [(&str, &str, &[u8]); 6] = [
        ("a", "cf:count", &[0, 0, 0, 4]),
        ("a", "cf:wc.base", &[0, 0, 0, 0, 0, 0, 0, 2]),
        ("a", "cf:wc.batch.jan", &[0, 0, 0, 0, 0, 0, 0, 2]),
        (&key, "cf:count", &[0, 0, 0, 1]),
        (&key, "cf:wc.batch.jan", &[0, 0, 0, 0, 0, 0, 0, 1]),
        (&key, "cf:wc.word", long.as_bytes()),
    ];
    let expected = expected.map(|(key, column, value)| ((key.into(), column.into()), value.into()));
    assert_eq!(cells, expected.into());
}

fn hash_entry(count: u64, word: &str) -> u128 {
    let hash = Sha256::digest([&count.to_be_bytes(), word.as_bytes()].concat());
    u128::from_be_bytes(hash[..16].try_into().unwrap())
}

/// The tables that earlier releases wrote, cell for cell.
pub struct Fixtures {
    json: Value,
}

impl Fixtures {
    pub fn read(format: usize) -> Self {
        let files =
            [include_str!("../cases/format-1.json"), include_str!("../cases/format-2.json")];
        Self { json: serde_json::from_str(files[format - 1]).unwrap() }
    }

    pub fn text(&self, inputs: &[&str]) -> String {
        let text = |name: &&str| self.json["inputs"][name].as_str().unwrap();
        inputs.iter().map(text).collect::<Vec<_>>().join(" ")
    }

    /// Stores a fixture as a new table. Its timestamps move into the past, and its dead writer's lease
    /// is shortened.
    pub fn restore<'a>(&self, fixture: &str, sibling: &Table<'a>, name: &str) -> Table<'a> {
        let table = Table::new(sibling.store, name);
        table.store.create(&table.name, &["cf"]);
        for cell in self.json["tables"][fixture]["cells"].as_array().unwrap() {
            let text = |index: usize| cell[index].as_str().unwrap();
            let mut value = hex::decode(text(3)).unwrap();
            if text(1) == "wc.control" {
                value = shift_manifest(&String::from_utf8(value).unwrap()).into();
            }
            let millis = cell[2].as_i64().unwrap() / 1000 - TIME_SHIFT_MS;
            table.put(text(0), &format!("cf:{}", text(1)), value, millis);
        }
        table
    }
}

/// Applies `TIME_SHIFT_MS` to the timestamps in `manifest`, and shortens its lease.
fn shift_manifest(manifest: &str) -> String {
    let timestamp = regex::Regex::new(r":(\d{13})\b").unwrap();
    let shift =
        |found: &regex::Captures| format!(":{}", found[1].parse::<i64>().unwrap() - TIME_SHIFT_MS);
    let lease = regex::Regex::new(r#""lease_ms":\d+"#).unwrap();
    lease.replace(&timestamp.replace_all(manifest, shift), r#""lease_ms":200"#).into()
}

pub fn format_1_is_read_as_it_is_and_migrated_by_a_write(sibling: &Table) {
    let fixtures = Fixtures::read(1);
    let restore = |fixture| {
        let table = fixtures.restore(fixture, sibling, &format!("format-1-{fixture}"));
        let before = table.read_cells();
        let exported = table.run_command("export", "").expect_stdout();
        if let Some(expected) = fixtures.json["tables"][fixture]["export"].as_str() {
            assert!(exported == expected, "{fixture}");
        }
        table.run_command("top", "").expect_stdout();
        table.run_command("info", "");
        assert!(table.read_cells() == before, "{fixture} was written to");
        table
    };
    let holds = |table: &Table, inputs: &[&str]| table.assert_counts(&fixtures.text(inputs));
    let add =
        |table: &Table, name: &str| table.write(&fixtures.text(&[name]), &format!("--add {name}"));

    for (fixture, loaded, width) in [("plain", "jan", 4), ("wide", "base", 8)] {
        let table = restore(fixture);
        add(&table, "feb").expect_stdout();
        holds(&table, &[loaded, "feb"]);
        assert_eq!(table.read_cell("boat", "cf:count").unwrap().len(), width);
    }

    let table = restore("batches");
    assert_eq!(
        table.run_command("get", "--batch feb boat river").expect_stdout(),
        "boat\t2\nriver\t1\n"
    );
    table.write("x", "--add jan").assert_exit(5, &["different counts"]);
    assert_eq!(table.read_manifest()["format"], 1);
    add(&table, "jan").assert_exit(0, &["Wrote 0 rows"]);
    assert_eq!(
        (&table.read_manifest()["format"], &table.read_manifest()["batches"]),
        (&json!(3), &json!([]))
    );
    add(&table, "mar").expect_stdout();
    table.run_command("remove", "--keep-last 2").assert_exit(0, &["1 batch\n  jan"]);
    holds(&table, &["base", "feb", "mar"]);

    let table = restore("word-options");
    table.write("Boat", "--add more").assert_exit(5, &["--stop-words sha256:"]);
    table.home.write("stop", fixtures.text(&["stop"]));
    table
        .write("Boat, sea", "--add more --words unicode --lowercase --stop-words stop")
        .expect_stdout();
    assert_eq!(
        table.run_command("get", "BOAT sea").assert_exit(1, &[]).stdout,
        "boat\t3\nsea\t0\n"
    );

    let table = restore("killed-add");
    assert!(
        table.run_command("export", "").expect_stdout()
            == crate::support::format_tsv(&crate::support::count_words(&fixtures.text(&["jan"])))
    );
    add(&table, "mar").expect_stdout();
    holds(&table, &["jan", "mar"]);
    let table = fixtures.restore("killed-add", sibling, "format-1-removed");
    table.run_command("remove", "mar").expect_stdout();
    holds(&table, &["jan"]);
}

pub fn format_2_is_read_as_it_is_and_takes_writes(sibling: &Table) {
    const DOCUMENTS: &str = "--document-frequency --per line";
    const OPTIONS: &str = "--words unicode --lowercase --stop-words stop --skip skip --ngrams 1-2";
    let fixtures = Fixtures::read(2);
    let restore = |fixture: &str| {
        let table = fixtures.restore(fixture, sibling, &format!("format-2-{fixture}"));
        for name in ["base", "jan", "feb", "mar", "stop", "skip"] {
            table.home.write(name, fixtures.text(&[name]));
        }
        let before = table.read_cells();
        match fixtures.json["tables"][fixture]["export"].as_str() {
            Some(expected) => {
                assert!(table.run_command("export", "").expect_stdout() == expected, "{fixture}");
                let copy = Table::new(sibling.store, &format!("format-2-{fixture}-copy"));
                copy.restore(&table.run_command("dump", "").expect_stdout(), "").expect_stdout();
                assert!(copy.run_command("export", "").expect_stdout() == expected, "{fixture}");
            }
            None => drop(table.run_command("export", "").assert_exit(6, &["unfinished"])),
        }
        assert!(table.read_cells() == before, "{fixture} was written to");
        table
    };
    // Each has a command that writes, and the inputs that the table then holds.
    let cases: [(&str, &str, &str, &[&str]); 9] = [
        ("plain", "", "--add feb feb", &["jan", "feb"]),
        ("batches", "", "--amend jan mar", &["base", "mar", "feb"]),
        ("folded", "remove", "jan", &["base", "feb"]),
        ("min-count", "", "base", &["base"]),
        ("killed-add", "", "--add mar mar", &["jan", "mar"]),
        ("killed-remove", "remove", "mar", &["jan"]),
        ("killed-fold", "fold", "mar", &["jan", "mar"]),
        ("killed-replace", "", "--replace mar", &["mar"]),
        ("fenced", "", "--add jan jan", &["feb", "jan"]),
    ];
    for (fixture, command, arguments, inputs) in cases {
        let table = restore(fixture);
        table.run_command(command, arguments).expect_stdout();
        assert_eq!(table.read_manifest()["format"], 3, "{fixture}");
        if fixture == "folded" {
            table.run_command("", &format!("{DOCUMENTS} --add mar mar")).expect_stdout();
            table.run_command("verify", &format!("{DOCUMENTS} base feb mar")).expect_stdout();
        } else {
            table.assert_counts(&fixtures.text(inputs));
        }
    }

    // The table has only the digests of its lists, until a write stores them.
    let table = restore("word-options");
    table.run_command("tokenize", "").assert_exit(5, &["only the digest", "--stop-words"]);
    table.home.write("other", "river");
    table.run_command("tokenize", "--stop-words other --skip skip").assert_exit(5, &["sha256:"]);
    let expected = "[\"sea\"]\n";
    assert_eq!(table.tokenize("The only-Sea", "--stop-words stop --skip skip"), expected);
    table.run_command("", &format!("{OPTIONS} --add base base")).expect_stdout();
    table.run_command("verify", &format!("{OPTIONS} base feb")).expect_stdout();
    assert_eq!(table.tokenize("The only-Sea", ""), expected);
}

pub fn kept_counts_of_version_1_are_loaded_and_restored(table: &Table) {
    table.home.write("kept", include_str!("../cases/kept-counts-1.txt"));
    for (command, arguments) in [("restore", "kept"), ("", "--kept kept --replace")] {
        table.run_command(command, arguments).expect_stdout();
        table.assert_document_counts("a a b\nb c");
        assert_eq!(table.read_info("")["word_options"], "--words hadoop --lowercase");
    }
}
