//! Compares the map phase with a naive oracle, in every configuration that changes its code path.

mod selection;

use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use regex::Regex;

use super::*;
use crate::counts::{Budget, CountsBuilder, Provenance, Resources};
use crate::input::InputFormat;
use crate::scratch::Scratch;
use crate::words::kernel::Kernel;
use crate::words::{Per, WordOptions};

type Entries = Vec<(String, Count)>;

/// Words of every length around the prefix sizes, many of which share a long prefix.
fn generate_text(rng: &mut Rng, words: usize) -> String {
    let separators = [" ", " ", " ", " ", "  ", "\t", "\n", "\r\n", "\r", "\x0c"];
    let mut text = String::new();
    for _ in 0..words {
        text += &"shared-start/".repeat([0, 0, 0, 1, 2, 30][rng.usize(..6)]);
        for _ in 0..[rng.usize(1..4), rng.usize(1..20)][rng.usize(..2)] {
            text.push(
                ['a', 'a', 'b', 'B', '\0', '\x0b', 'É', '\u{10ffff}', '"', '}'][rng.usize(..10)],
            );
        }
        for _ in 0..[1, 1, 1, 3][rng.usize(..4)] {
            text += separators[rng.usize(..separators.len())];
        }
    }
    text + ["", "end"][rng.usize(..2)]
}

/// Each document of a file as its lines, given the texts of its records.
fn split_documents(records: &[String], unit: Per) -> Vec<Vec<String>> {
    let lines = |record: &String| -> Vec<String> {
        record.replace("\r\n", "\n").split(['\n', '\r']).map(String::from).collect()
    };
    let is_blank = |line: &String| line.trim_ascii().is_empty();
    let records = records.iter().map(lines);
    match unit {
        Per::File => vec![records.flatten().collect()],
        Per::Record => records.collect(),
        Per::Line => {
            records.flatten().filter(|line| !is_blank(line)).map(|line| vec![line]).collect()
        }
        Per::Paragraph => {
            let paragraphs =
                |lines: Vec<String>| lines.split(is_blank).map(Vec::from).collect::<Vec<_>>();
            records.flat_map(paragraphs).filter(|lines| !lines.is_empty()).collect()
        }
    }
}

fn count_naively(documents: &[Vec<String>], options: &CountOptions) -> Entries {
    let mut counts = BTreeMap::<String, Count>::new();
    for lines in documents {
        let segments =
            if options.words.per.is_some() { vec![lines.join(" ")] } else { lines.clone() };
        let mut seen = BTreeSet::new();
        for segment in segments {
            let segment = if options.words.lowercase { segment.to_lowercase() } else { segment };
            let segment = match options.words.skip.first() {
                Some(pattern) => Regex::new(pattern).unwrap().replace_all(&segment, "").into(),
                None => segment,
            };
            let words: Vec<_> = segment.split_ascii_whitespace().collect();
            for ngram in
                options.words.ngrams.clone().unwrap_or(1..=1).flat_map(|size| words.windows(size))
            {
                let count = counts.entry(ngram.join(" ")).or_default();
                count.occurrences += 1;
                count.documents +=
                    u64::from(options.document_frequency && seen.insert(ngram.join(" ")));
            }
        }
    }
    counts.into_iter().collect()
}

fn create_small_counter(options: &CountOptions, is_large: bool, rng: &mut Rng) -> Counter {
    let mut counter = Counter::new(options.clone()).unwrap();
    counter.kernel = rng.choice(Vec::from_iter(Kernel::available())).unwrap();
    counter.budget = Budget {
        threads: [1, 2, 3, 5, 64][rng.usize(..5)],
        aggregator_bytes: [4096, 1 << 20][rng.usize(..2)],
        chunk_bytes: if is_large { 5000 } else { [1, 7, 64, 1000, 1 << 17][rng.usize(..5)] },
        split_bytes: if is_large { 50_000 } else { [13, 100, 1 << 22][rng.usize(..3)] },
        block_bytes: [1, 300, 1 << 15][rng.usize(..3)],
        fan_in: [2, 40][rng.usize(..2)],
        scratch: Scratch::new(std::env::temp_dir(), [0, 5000, 1 << 30][rng.usize(..3)]),
        ..counter.budget
    };
    counter
}

fn generate_options(format: InputFormat, rng: &mut Rng) -> CountOptions {
    let is_plain = format == InputFormat::Text;
    let units =
        [None, None, Some(Per::Line), Some(Per::Paragraph), Some(Per::File), Some(Per::Record)];
    let per = units[rng.usize(..units.len() - usize::from(is_plain))];
    let ngrams =
        [None, None, Some(2..=2), Some(3..=3), Some(1..=3), Some(2..=4)][rng.usize(..6)].clone();
    // The oracle joins the lines of a larger unit, so no pattern may then depend on line ends.
    let patterns = ["never ", "ab|B+", r"\ba[^b\s]", "^a|b$", "a.b", "[a ]B"];
    let pattern = patterns[rng.usize(..if per.is_some() { 3 } else { patterns.len() })];
    let skip = Vec::from_iter((rng.u8(..3) == 0).then(|| pattern.into()));
    CountOptions {
        words: WordOptions { lowercase: rng.u8(..4) == 0, skip, ngrams, per, ..Default::default() },
        format,
        // The text has NULs.
        lossy: true,
        document_frequency: (per.is_some() || !is_plain) && rng.bool(),
        ..Default::default()
    }
}

fn read_entries(counts: &Counts, parts: usize) -> Entries {
    let mut entries = Vec::new();
    for range in counts.split_into_ranges(parts) {
        let mut cursor = counts.cursor_in(&range).unwrap();
        while let Some((word, count)) = cursor.next_entry().unwrap() {
            entries.push((String::from_utf8(word.into()).unwrap(), count));
        }
    }
    entries
}

/// Counts `stored`, which encodes `records`, as a file and as a stream.
fn assert_counts_match(seed: u64, format: InputFormat, records: &[String], stored: &str) {
    let mut rng = Rng::with_seed(seed);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, stored).unwrap();
    let options = generate_options(format, &mut rng);
    let documents = split_documents(records, options.words.per.unwrap_or(Per::Record));
    let expected = count_naively(&documents, &options);
    let total = options.document_frequency.then_some(documents.len() as u64);

    let counter = create_small_counter(&options, stored.len() > 100_000, &mut rng);
    let from_file = counter.count(&counter.list([file.path()]).unwrap()).unwrap();
    for counts in [from_file, counter.count_reader(stored.as_bytes()).unwrap()] {
        assert_eq!(counts.input().bytes, stored.len() as u64, "seed {seed}");
        assert_eq!(counts.provenance().documents, total, "seed {seed}");
        assert!(read_entries(&counts, rng.usize(1..9)) == expected, "seed {seed}");
    }
}

#[test]
fn plain_text_agrees_with_the_oracle() {
    for seed in 0..200 {
        let words = if seed % 10 == 0 { 10_000 } else { seed as usize * 2 };
        let text = generate_text(&mut Rng::with_seed(!seed), words);
        assert_counts_match(seed, InputFormat::Text, std::slice::from_ref(&text), &text);
    }
}

#[test]
fn frequent_words_agree_with_the_oracle_as_the_distribution_shifts() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(!seed);
        let mut text = String::new();
        for index in 0..120_000 {
            let is_rare = index / 20_000 == 1;
            let spread = if is_rare { 1 << 30 } else { 2 << rng.u32(..16) };
            let word = index / 30_000 * 1000 + rng.u32(..spread);
            text += &format!("{word:X}{}", ["\n", "\n\n", " ", " ", " ", " "][rng.usize(..6)]);
        }
        let document_frequency = seed % 2 == 0;
        let words = WordOptions { per: Some(Per::Paragraph), ..Default::default() };
        let options = CountOptions { words, document_frequency, ..Default::default() };
        let expected =
            count_naively(&split_documents(std::slice::from_ref(&text), Per::Paragraph), &options);
        let mut counter = Counter::new(options).unwrap();
        counter.budget.threads = 1;
        counter.budget.aggregator_bytes = [1 << 20, 64 << 20][seed as usize / 2];
        assert!(
            read_entries(&counter.count_reader(text.as_bytes()).unwrap(), 1) == expected,
            "seed {seed}"
        );
    }
}

#[test]
fn records_agree_with_the_oracle_in_every_layout() {
    for seed in 0..210 {
        let mut rng = Rng::with_seed(!seed);
        let max_word_count = if seed % 20 == 0 { 1500 } else { 20 };
        let lengths: Vec<_> = (0..rng.usize(1..15)).map(|_| rng.usize(1..max_word_count)).collect();
        let records: Vec<_> = lengths.iter().map(|&words| generate_text(&mut rng, words)).collect();
        let objects: Vec<_> =
            records.iter().map(|text| serde_json::json!({"a": [{}, {}], "text": text})).collect();
        let json = |layout: fn(&serde_json::Value) -> String| {
            objects.iter().map(layout).collect::<String>()
        };
        let csv = |delimiter: char, escape: &dyn Fn(&String) -> String| {
            let rows = records.iter().map(|text| format!("1{delimiter}\"{}\"\r\n", escape(text)));
            format!("id{delimiter}text\r\n{}", rows.collect::<String>())
        };
        let stored = match seed % 7 {
            0 => json(|object| format!("{object}\n")),
            1 => json(|object| format!("{object:#}\r\n")),
            2 => json(|object| object.to_string()),
            3 => serde_json::to_string_pretty(&objects).unwrap(),
            4 => serde_json::to_string(&objects).unwrap(),
            5 => csv(',', &|text| text.replace('"', "\"\"")),
            _ => csv(';', &|text| text.replace('"', "\\\"")),
        };
        let format = if seed % 7 < 5 { InputFormat::JsonField } else { InputFormat::Column };
        assert_counts_match(seed, format("text".into()), &records, &stored);
    }
}

#[test]
fn printed_counts_round_trip_in_either_order() {
    use crate::{LineFormat, Order};
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let is_large = seed % 15 == 0;
        let text = generate_text(&mut rng, if is_large { 10_000 } else { 300 });
        let options = generate_options(InputFormat::Text, &mut rng);
        let counts = create_small_counter(&options, is_large, &mut rng)
            .count_reader(text.as_bytes())
            .unwrap();
        let expected = read_entries(&counts, 1);

        let format = [LineFormat::Tsv, LineFormat::Jsonl][rng.usize(..2)];
        let order = [Order::Word, Order::Count][rng.usize(..2)];
        let mut sorted = expected.clone();
        if order == Order::Count {
            sorted.sort_by_key(|(_, count)| std::cmp::Reverse(count.occurrences));
            assert_eq!(counts.top(7).unwrap().words, sorted[..7], "seed {seed}");
        }
        let mut lines = Vec::new();
        for (word, count) in &sorted {
            format.append(&mut lines, word.as_bytes(), *count, counts.has_documents());
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        counts.write_sorted(file.as_file(), format, order).unwrap();
        assert!(std::fs::read(&file).unwrap() == lines, "seed {seed}");

        let reads_counts = CountOptions { format: InputFormat::Counts, ..Default::default() };
        let reader = create_small_counter(&reads_counts, is_large, &mut rng);
        let reread = reader.count(&reader.list([file.path()]).unwrap()).unwrap();
        assert_eq!(reread.has_documents(), counts.has_documents(), "seed {seed}");
        assert!(read_entries(&reread, 3) == expected, "seed {seed}");
    }
}

#[test]
fn a_callers_pairs_are_summed_and_can_be_looked_up_and_compared() {
    let counter = Counter::new(CountOptions::default()).unwrap();
    let counts = counter.sum([("b", 2), ("a b", 1), ("b", 1 << 40), ("none", 0)]).unwrap();
    let b = Count::from((1 << 40) + 2);
    assert_eq!(
        counts.iter().collect::<Result<Entries>>().unwrap(),
        [("a b".into(), 1.into()), ("b".into(), b)]
    );
    assert_eq!(counts.get("b").unwrap(), Some(b));
    assert_eq!(counts.get("a").unwrap(), None);
    assert_eq!(counts.totals().unwrap(), crate::Totals { words: b.occurrences + 1, distinct: 2 });
    assert_eq!(counts.top(1).unwrap().words, [("b".into(), b)]);
    assert!(format!("{counts:?}").contains("--words hadoop"));
    assert_matches!(counter.sum([("a\tb", 1)]), Err(Error::Setting { .. }));

    let mut differences = Vec::new();
    let record_difference = |word: &[u8], left, right| {
        differences.push((word.to_vec(), left, right));
        Ok(())
    };
    counts
        .compare(&counter.sum([("a b", 1), ("b", 1), ("c", 3)]).unwrap(), record_difference)
        .unwrap();
    assert_eq!(
        differences,
        [(b"b".into(), Some(b), Some(1.into())), (b"c".into(), None, Some(3.into()))]
    );
}

#[test]
fn unsorted_words_give_few_runs_and_correct_sums() {
    let resources = Resources { threads: Some(2), ..Resources::default() };
    let builder = CountsBuilder::new(&resources, true).unwrap();
    let mut part = builder.create_part_writer();
    for number in (0..3000).rev().flat_map(|number| [number, number]) {
        part.push(format!("{number:04}").as_bytes(), Count { occurrences: 300, documents: 255 })
            .unwrap();
    }
    part.finish().unwrap();
    let counts = builder.finish(Provenance::default()).unwrap();
    let sum = Count { occurrences: 600, documents: 510 };
    assert!(
        read_entries(&counts, 4)
            == (0..3000).map(|number| (format!("{number:04}"), sum)).collect::<Entries>()
    );
    // Every word starts a run, and 6,000 is 3, 30 and 0 as digits in base 40.
    assert_eq!(counts.get_run_count(), 33);
}

#[test]
#[cfg(feature = "unicode")]
fn word_rule_descriptions_match_the_stored_format() {
    let describe =
        |words| Counter::new(CountOptions { words, ..Default::default() }).unwrap().word_rules();
    let stop_words = vec!["sea\n".into()];
    assert_eq!(
        describe(WordOptions { unicode: true, lowercase: true, stop_words, ..Default::default() }),
        "--words unicode --lowercase --stop-words sha256:4a69f19c8c264850"
    );
    let bounded = WordOptions {
        min_length: Some(2),
        max_length: Some(9),
        ngrams: Some(2..=2),
        ..Default::default()
    };
    assert_eq!(describe(bounded), "--words hadoop --min-length 2 --max-length 9 --ngrams 2");
    let per = Some(Per::File);
    let redundant =
        WordOptions { min_length: Some(1), ngrams: Some(1..=1), per, ..Default::default() };
    assert_eq!(describe(redundant), "--words hadoop");
    let range = WordOptions { ngrams: Some(1..=3), per, ..Default::default() };
    assert_eq!(describe(range), "--words hadoop --ngrams 1-3 --per file");
}
