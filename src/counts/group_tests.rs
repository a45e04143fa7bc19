//! Tests of reading grouped counts, against a model in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::error::{Error, Result};
use crate::group::get_group_name;
use crate::input::InputStats;
use crate::{LineFormat, Order};

/// A group name, a word and its count.
type Row = (String, String, Count);

/// Small blocks give many key ranges, which divide groups.
fn build_grouped_counts(rows: &[Row], groups: &[(&str, u64)], min_count: u64) -> Counts {
    let resources = Resources { memory: Some(256 << 20), threads: Some(2), temp_dir: None };
    let budget =
        Budget { aggregator_bytes: 1 << 15, block_bytes: 256, ..Budget::new(&resources).unwrap() };
    let builder = CountsBuilder::with_budget(&budget, true);
    let mut sorter = Sorter::new(&builder);
    for (group, word, count) in rows {
        sorter.push(format!("{group}\t{word}").as_bytes(), *count).unwrap();
    }
    sorter.finish().unwrap();
    let groups: BTreeMap<_, _> = groups.iter().map(|&(name, count)| (name.into(), count)).collect();
    let documents = Some(groups.values().sum());
    let group_by = Some("source".into());
    let provenance = Provenance { group_by, documents, min_count, ..Provenance::default() };
    let input = InputStats { documents, groups, ..InputStats::default() };
    builder.finish(provenance).unwrap().with_input(input)
}

fn build_sample_counts() -> Counts {
    let make_row = |value, word: &str, occurrences| {
        (get_group_name(value), word.to_owned(), Count { occurrences, documents: 1 })
    };
    let rows = [
        make_row(Some("a\tb\u{202e}"), "x\u{1b}", 3),
        make_row(None, "\"y\"", 2),
        make_row(Some(""), "z", 2),
        make_row(Some("rare"), "z", 1),
    ];
    let groups = [("", 1), (r"\N", 2), ("a\\tb\u{202e}", 3), ("empty", 4), ("rare", 5)];
    build_grouped_counts(&rows, &groups, 2)
}

/// The value, the number of documents and the TSV of each group.
fn list_groups(counts: &Counts) -> Vec<(Option<String>, Option<u64>, String)> {
    let describe = |(value, group): (_, Counts)| {
        (value, group.provenance().documents, format_lines(&group, LineFormat::Tsv))
    };
    counts.groups().map(|group| group.map(describe)).collect::<Result<_>>().unwrap()
}

fn format_lines(counts: &Counts, format: LineFormat) -> String {
    let mut lines = Vec::new();
    counts.write(&mut lines, format).unwrap();
    String::from_utf8(lines).unwrap()
}

#[test]
fn each_group_has_its_value_its_documents_and_its_words() {
    let counts = build_sample_counts();
    let expected = [
        (Some("".into()), Some(1), "z\t2\t1\n".into()),
        (None, Some(2), "\"y\"\t2\t1\n".into()),
        (Some("a\tb\u{202e}".into()), Some(3), "x\u{1b}\t3\t1\n".into()),
        (Some("empty".into()), Some(4), "".into()),
        (Some("rare".into()), Some(5), "".into()),
    ];
    assert_eq!(list_groups(&counts), expected);

    let file = tempfile::NamedTempFile::new().unwrap();
    counts.keep(file.as_file()).unwrap();
    let kept = Counts::read_kept(file.path(), &Resources::default()).unwrap();
    assert_eq!(kept.provenance(), counts.provenance());
    assert_eq!(list_groups(&kept), expected);
}

#[test]
fn each_line_format_has_the_group() {
    let counts = build_sample_counts();
    assert_eq!(
        format_lines(&counts, LineFormat::Tsv),
        "\tz\t2\t1\n\\N\t\"y\"\t2\t1\na\\tb\u{202e}\tx\u{1b}\t3\t1\n"
    );
    assert_eq!(
        format_lines(&counts, LineFormat::EscapedTsv),
        "\tz\t2\t1\n\\N\t\"y\"\t2\t1\na\\tb\\u{202e}\tx\\x1b\t3\t1\n"
    );
    let expected = [
        r#"{"group":"","word":"z","count":2,"documents":1}"#,
        r#"{"group":null,"word":"\"y\"","count":2,"documents":1}"#,
        r#"{"group":"a\tb\u202e","word":"x\u001b","count":3,"documents":1}"#,
    ];
    assert_eq!(Vec::from_iter(format_lines(&counts, LineFormat::Jsonl).lines()), expected);
}

#[test]
fn a_word_without_its_group_is_refused() {
    let counts = build_sample_counts();
    assert_eq!(counts.get("\tz").unwrap(), Some(Count { occurrences: 2, documents: 1 }));
    std::assert_matches!(counts.get("z"), Err(Error::Setting { .. }));
    let (_, group) = counts.groups().next().unwrap().unwrap();
    assert_eq!(group.groups().count(), 0);
    std::assert_matches!(counts.compare(&group, |_, _, _| Ok(())), Err(Error::Setting { .. }));
}

#[test]
fn ranking_applies_within_each_group() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rows = Vec::new();
    // Some names are prefixes of others, and group 0 exceeds a heap's memory.
    for group_index in 0..300 {
        for word_index in 0..3000 / (1 + group_index) {
            let max_count = [3, 12, 20_000][rng.usize(..3)];
            let count = Count { occurrences: rng.u64(1..max_count), documents: 1 };
            rows.push((group_index.to_string(), format!("w{word_index}"), count));
        }
    }
    rng.shuffle(&mut rows);
    let counts = build_grouped_counts(&rows, &[], 2);
    rows.retain(|(_, _, count)| count.occurrences >= 2);
    rows.sort_by_key(|(group, word, count)| {
        (group.clone(), Reverse(count.occurrences), word.clone())
    });
    let format_top = |n: usize| -> String {
        let groups = rows.chunk_by(|left, right| left.0 == right.0);
        let top_rows = groups.flat_map(|group| group.iter().take(n));
        top_rows
            .map(|(group, word, it)| format!("{group}\t{word}\t{}\t1\n", it.occurrences))
            .collect()
    };

    let mut lines = Vec::new();
    let totals = counts.write_sorted(&mut lines, LineFormat::Tsv, Order::Count).unwrap();
    assert!(lines == format_top(usize::MAX).as_bytes());
    assert_eq!(totals.distinct, rows.len() as u64);
    for n in [0, 1, 7, 500, usize::MAX] {
        let mut lines = Vec::new();
        assert_eq!(counts.write_top(n, &mut lines, LineFormat::Tsv).unwrap(), totals);
        assert!(lines == format_top(n).as_bytes(), "n = {n}");
    }
    let words: BTreeSet<_> = rows.iter().map(|(_, word, _)| word).collect();
    assert_eq!(counts.count_distinct_words().unwrap(), words.len() as u64);
    assert_eq!(counts.top(1).unwrap().words.len(), 300);
    let group_totals = counts.groups().map(|group| group.unwrap().1.totals().unwrap());
    assert_eq!(group_totals.sum::<Totals>(), totals);
}
