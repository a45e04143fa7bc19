//! Compares the aggregator with a `BTreeMap` as its tables fill, drain and change mode.

use std::collections::BTreeMap;

use super::common::SizeLimit;
use super::hot_cache::{CacheBypass, HotWordCache};
use super::*;
use crate::counts::{Budget, Count, Provenance, Resources};
use crate::words::kernel::test_each_kernel;

const MIB: usize = 1 << 20;
const LONG_PREFIX: &str = "a-start-of-over-sixteen-bytes-";

fn create_config(bytes: usize) -> AggregatorConfig {
    AggregatorConfig { bytes, threads: 1, holds_ngrams: false }
}

fn format_words(prefix: &str, numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| format!("{prefix}{number:x} ")).collect()
}

test_each_kernel!(
    a_table_is_drained_when_it_is_full_and_no_sooner,
    append_mode_lasts_only_while_words_rarely_repeat,
    a_table_grows_in_append_mode,
    long_words_with_colliding_hashes_stay_distinct,
    a_document_that_spans_a_drain_counts_once,
    a_batch_of_many_documents_counts_each_once,
    words_that_differ_only_in_their_last_bits_are_sorted,
);

/// Compares the counts of `documents` with a `BTreeMap`, and returns the number of sorted runs.
fn verify_counts<S: Accumulator>(kernel: Kernel, bytes: usize, documents: &[String]) -> usize {
    let budget = Budget { fan_in: usize::MAX, ..Budget::new(&Resources::default()).unwrap() };
    let builder = CountsBuilder::with_budget(&budget, S::HAS_DOCUMENTS);
    let mut aggregator = HashAggregator::<S>::new(&builder, create_config(bytes)).unwrap();
    let mut expected = BTreeMap::<&str, (Count, DocumentId)>::new();
    let text = documents.join(" ");
    let (mut spans, mut document_ids) = (Vec::new(), Vec::new());
    let mut offset = 0;
    for (number, document) in (1..).zip(documents) {
        for word in document.split(' ') {
            offset += word.len() as u32 + 1;
            if word.is_empty() {
                continue;
            }
            spans.push([offset - 1 - word.len() as u32, offset - 1]);
            document_ids.push(number);
            let (count, last) = expected.entry(word).or_default();
            count.occurrences += 1;
            count.documents += u64::from(S::HAS_DOCUMENTS && *last != number);
            *last = number;
        }
    }
    let keys = KeyBatch { text: text.as_bytes(), spans: &spans, documents: &document_ids };
    aggregator.add_keys(keys, kernel).unwrap();
    aggregator.finish().unwrap();
    let counts = builder.finish(Provenance::default()).unwrap();
    let expected = expected.into_iter().map(|(word, (count, _))| (word.into(), count));
    assert!(counts.iter().map(Result::unwrap).eq(expected));
    counts.get_run_count()
}

fn a_table_is_drained_when_it_is_full_and_no_sooner(kernel: Kernel) {
    // Half of the bytes are for each table.
    for (prefix, bytes_per_word) in [("", 24usize * 8 / 5), (LONG_PREFIX, 12 + 35 + 48)] {
        let runs = verify_counts::<u64>(kernel, 4 * MIB, &[format_words(prefix, 0..150_000)]);
        let min_runs = (150_000 * bytes_per_word).div_ceil(2 * MIB);
        assert!((min_runs..=min_runs + 2).contains(&runs), "{runs} runs, not {min_runs}");
    }
}

fn append_mode_lasts_only_while_words_rarely_repeat(kernel: Kernel) {
    let unique = format_words("", 0..40_000);
    let repeated = format_words("sixteen-bytes-a", (0..200_000).map(|number| number % 16));
    let mixed = format!("{unique} {LONG_PREFIX} {repeated}");
    assert!(verify_counts::<u64>(kernel, MIB, &[mixed, unique]) <= 10);
}

fn a_table_grows_in_append_mode(kernel: Kernel) {
    verify_counts::<u64>(
        kernel,
        64 * MIB,
        &[format_words("", (0..600_000).map(|number| number % 550_000))],
    );
}

fn long_words_with_colliding_hashes_stay_distinct(kernel: Kernel) {
    // This many words have about ten pairs with the same 32-bit hash.
    let text = format_words(LONG_PREFIX, 0..300_000);
    assert_eq!(verify_counts::<u64>(kernel, 256 * MIB, &[text.clone(), text]), 1);
}

fn a_document_that_spans_a_drain_counts_once(kernel: Kernel) {
    for prefix in ["", LONG_PREFIX] {
        let large = format_words(prefix, (0..40_000).map(|number| number % 20_000));
        let small = format_words(prefix, [1, 1, 19_999]);
        assert!(verify_counts::<WithDocuments>(kernel, MIB, &[small.clone(), large, small]) > 2);
    }
}

fn a_batch_of_many_documents_counts_each_once(kernel: Kernel) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut generate_word = || {
        let spread = 2 << random.u32(..18);
        format_words(["", "", LONG_PREFIX][random.usize(..3)], [random.usize(..spread)])
    };
    let documents = (0..20_000).map(|number| (0..number % 13).map(|_| generate_word()).collect());
    assert!(verify_counts::<WithDocuments>(kernel, MIB, &Vec::from_iter(documents)) > 4);
}

fn words_that_differ_only_in_their_last_bits_are_sorted(kernel: Kernel) {
    let letters = || (b'a'..=b'z').map(char::from);
    let ends = letters().flat_map(|a| letters().map(move |b| format!("fourteen-bytes{b}{a} ")));
    verify_counts::<u64>(kernel, MIB, &[ends.collect()]);
}

#[test]
fn the_hot_cache_admits_frequent_words_and_rejects_rare_ones() {
    let mut hot = HotWordCache::<u64>::new();
    let key = |number: u32| to_prefix(&format!("{number:08}"));
    for entry in (0..2000).map(|number| (key(number), 100)) {
        if hot.should_admit(entry) {
            hot.insert(entry);
        }
    }
    assert!((0..2000).filter(|&number| hot.add(key(number), 0, ())).count() > 1700);

    let count_rejected =
        |occurrences| (9000..19_000).filter(|&n| !hot.should_admit((key(n), occurrences))).count();
    assert!(count_rejected(50) > 500);
    assert_eq!(count_rejected(51), 0);
    assert!(
        !hot.should_admit((key(1999), 1000)) && !hot.should_admit((to_prefix("nine-byte"), 1000))
    );
}

fn to_prefix(word: &str) -> u128 {
    crate::counts::prefix::load_prefix(word.as_bytes(), 0, word.len())
}

#[test]
fn the_hot_cache_is_bypassed_temporarily_if_most_words_miss() {
    for (miss_percent, expected_lookup_count) in [(59, 340), (61, 34)] {
        let mut bypass = CacheBypass::default();
        let mut lookup_count = 0;
        for _ in 0..340 {
            if bypass.should_use_cache(1000) {
                bypass.record_batch(1000, miss_percent * 10);
                lookup_count += 1;
            }
        }
        assert_eq!(lookup_count, expected_lookup_count);
    }
}

#[test]
fn limits_grow_with_each_drain_up_to_the_budget() {
    let limits = |repeat_count: usize| {
        let mut limit =
            SizeLimit::new(AggregatorConfig { threads: 4, ..create_config(200 * MIB) }, 100);
        [(); 4].map(|()| {
            limit.added_count = 10 * repeat_count;
            let bytes = limit.get_max_bytes(10);
            limit.record_drain(10);
            bytes
        })
    };
    assert_eq!(limits(2), [64, 128, 200, 200].map(|mebibytes| mebibytes * MIB));
    assert_eq!(limits(1), [20_000_000, 30_000_000, 45_000_000, 52 * MIB]);
    assert_eq!(create_config(8 * MIB).with_quarters(3).bytes, 6 * MIB);
}
