//! Tests of the budget, and of counts that are built without a text.

use super::*;
use crate::error::Result;
use crate::scratch::Scratch;
use crate::words::MemoryFootprint;
use crate::{LineFormat, Order};

const MIB: usize = 1 << 20;

fn create_resources(mebibytes: u64, threads: usize) -> Resources {
    Resources { memory: Some(mebibytes << 20), threads: Some(threads), temp_dir: None }
}

fn build_counts(
    pairs: impl IntoIterator<Item = (String, Count)>,
    documents: Option<u64>,
) -> Counts {
    let budget =
        Budget { aggregator_bytes: 3 << 16, ..Budget::new(&create_resources(256, 2)).unwrap() };
    let builder = CountsBuilder::with_budget(&budget, documents.is_some());
    let mut sorter = Sorter::new(&builder);
    pairs.into_iter().for_each(|(word, count)| sorter.push(word.as_bytes(), count).unwrap());
    sorter.finish().unwrap();
    builder.finish(Provenance { documents, ..Provenance::default() }).unwrap()
}

fn build_numbered_counts(numbers: impl Iterator<Item = usize>) -> Counts {
    build_counts(numbers.map(|number| (format!("{number:014}"), 1.into())), None)
}

#[test]
fn memory_is_divided_among_aggregators_decoders_and_runs() {
    let rules = MemoryFootprint { shared: 100 * MIB, per_thread: 12 * MIB, caches: 12 * MIB };
    // Expected: threads, decoder threads, the MiB of an aggregator, of a line and of all runs, and
    // the fan-in.
    let cases = [
        (create_resources(64, 64), MemoryFootprint::default(), [2, 0, 12, 9, 12, 40]),
        (create_resources(416, 2), MemoryFootprint::default(), [2, 2, 100, 52, 72, 40]),
        (create_resources(1024, 64), rules, [28, 2, 10, 9, 54, 40]),
        (create_resources(16_400, 32), MemoryFootprint::default(), [32, 32, 256, 128, 4896, 128]),
        (create_resources(2064, 64), MemoryFootprint::default(), [64, 10, 16, 9, 216, 40]),
        (create_resources(3088, 64), MemoryFootprint::default(), [64, 16, 24, 12, 384, 48]),
        (create_resources(65_536, 1), MemoryFootprint::default(), [1, 1, 2048, 512, 47_565, 40]),
    ];
    for (resources, rules, expected) in cases {
        let budget =
            Budget::for_job(&resources, resources.get_memory_limit().unwrap(), rules, false)
                .unwrap();
        let Budget { threads, decoder_threads, aggregator_bytes, max_record_bytes, fan_in, .. } =
            budget;
        let runs = budget.scratch.free_memory();
        let actual = [
            threads,
            decoder_threads,
            aggregator_bytes / MIB,
            max_record_bytes / MIB,
            runs / MIB,
            fan_in,
        ];
        assert_eq!(actual, expected);
    }
}

#[test]
fn the_default_is_every_core_and_half_of_the_memory() {
    let limit = Resources::default().get_memory_limit().unwrap();
    assert_eq!(limit.memory as u64, system_limits::get_available_memory() / 2);
    assert!(limit.memory > 64 * MIB);
    assert_eq!(limit.threads, std::thread::available_parallelism().unwrap().get());

    let halved = |mebibytes| create_resources(mebibytes, 3).halved();
    assert_eq!([1000, 100].map(|it| halved(it).memory), [Some(500 << 20), Some(64 << 20)]);
    assert_eq!(halved(1000).threads, Some(3));
}

#[test]
fn a_sorter_buffers_a_third_of_its_memory_and_no_sorted_input() {
    assert_eq!(build_numbered_counts(0..10_000).get_run_count(), 1);
    assert_eq!(build_numbered_counts((0..5000).chain(0..5000)).get_run_count(), 2);
    // 64 KiB hold 1,058 of these words, and the first is in order.
    assert_eq!(build_numbered_counts((0..10_000).rev()).get_run_count(), 1 + 10);
}

#[test]
fn counts_are_divided_into_even_ranges() {
    let mut counts = build_numbered_counts(0..200_000);
    let sizes = |ranges: Vec<_>| -> Vec<usize> {
        let size = |range| {
            let mut cursor = counts.cursor_in(&range).unwrap();
            std::iter::from_fn(|| cursor.next_entry().unwrap().map(drop)).count()
        };
        ranges.into_iter().map(size).collect()
    };
    let quarters = sizes(counts.split_into_ranges(4));
    assert!(quarters.len() == 4 && quarters.iter().all(|size| size.abs_diff(50_000) < 3000));
    assert_eq!(counts.map_ranges(|_| Ok(())).unwrap().len(), 6);

    counts.include(build_numbered_counts(0..1));
    let mut cursor = counts.cursor().unwrap();
    assert_eq!(cursor.next_entry().unwrap(), Some((&b"00000000000000"[..], 2.into())));
}

#[test]
fn counts_of_every_size_are_ranked() {
    let powers = (1..64).map(|bits| 1u64 << bits);
    let mut numbers: Vec<_> = powers.flat_map(|power| [power - 1, power, power / 2 * 3]).collect();
    numbers.sort_unstable_by(|a, b| b.cmp(a));
    numbers.dedup();
    let counts =
        build_counts(numbers.iter().map(|&number| (number.to_string(), number.into())), None);
    let mut lines = Vec::new();
    counts.write_sorted(&mut lines, LineFormat::Tsv, Order::Count).unwrap();
    let expected: String = numbers.iter().map(|number| format!("{number}\t{number}\n")).collect();
    assert_eq!(String::from_utf8(lines).unwrap(), expected);
}

#[test]
fn documents_are_compared_only_if_both_sides_have_them() {
    let build_with_documents = |words: &str, documents: Option<u64>| {
        let count = Count { occurrences: 5, documents: documents.unwrap_or(0) };
        build_counts(words.split(' ').map(|word| (word.into(), count)), documents)
    };
    let find_differences = |left: Counts, right: Counts| -> Result<String> {
        let mut words = Vec::new();
        left.compare(&right, |word, _, _| {
            words.extend_from_slice(word);
            Ok(())
        })?;
        Ok(String::from_utf8_lossy(&words).into())
    };
    assert_eq!(
        find_differences(build_with_documents("a b c", Some(1)), build_with_documents("b d", None))
            .unwrap(),
        "acd"
    );
    assert_eq!(
        find_differences(build_with_documents("b", Some(1)), build_with_documents("b", Some(2)))
            .unwrap(),
        "b"
    );
}

#[test]
fn write_top_is_a_prefix_of_the_ranking_for_any_n() {
    let to_entry = |index: u64| (format!("{index:x}"), Count::from(index * 7 % 100 + 1));
    let counts = build_counts((0..5000).map(to_entry), None);
    let mut ranking = Vec::new();
    let totals = counts.write_sorted(&mut ranking, LineFormat::Tsv, Order::Count).unwrap();
    // A heap of 4,000 entries exceeds this budget, and the last `n` is too large to try one.
    for n in [0, 10, 4000, usize::MAX] {
        let mut lines = Vec::new();
        assert_eq!(counts.write_top(n, &mut lines, LineFormat::Tsv).unwrap(), totals);
        let expected = ranking.split_inclusive(|&byte| byte == b'\n').take(n);
        assert!(lines.iter().eq(expected.flatten()), "n = {n}");
    }
}

#[test]
fn spilled_runs_of_long_words_are_merged_until_a_cursor_fits_the_budget() {
    let scratch = Scratch::new(std::env::temp_dir(), 0);
    let budget = Budget { scratch, ..Budget::new(&create_resources(64, 2)).unwrap() };
    let builder = CountsBuilder::with_budget(&budget, false);
    let mut writer = builder.create_part_writer();
    // In descending order, each word starts a new run.
    for byte in (b'a'..=b'z').rev() {
        writer.push(&vec![byte; MIB], 1.into()).unwrap();
    }
    writer.finish().unwrap();
    let counts = builder.finish(Provenance::default()).unwrap();
    assert!((2 * MIB..8 * MIB).contains(&counts.get_cursor_memory()));
    assert_eq!(counts.totals().unwrap(), Totals { words: 26, distinct: 26 });
}
