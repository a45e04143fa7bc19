//! Fuzz targets for the parsers of inputs and lists. `scripts/fuzz` builds this, and names the
//! target in `FUZZ_TARGET`. Any input may be rejected. None may panic, hang, or give counts that
//! cannot be printed and read back.
#![no_main]

use std::sync::LazyLock;

use wordcount_bigtable::{
    CountOptions, Counter, Counts, FormatOptions, InputFormat, LineFormat, Per, Progress, Quoting,
    Resources, read_stop_words,
};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&flags, bytes)) = data.split_first() else { return };
    let mut options = decode_options(flags);
    match TARGET.as_str() {
        // Codecs, encodings, archives and WET are detected from their content, so only the seeds of
        // these targets differ.
        "text" | "tar" | "zip" => {}
        "json-groups" => {
            options.format = InputFormat::JsonField("text".into());
            options.group_by = Some("key".into());
        }
        "column-groups" => {
            options.format = InputFormat::Column("text".into());
            options.group_by = Some("key".into());
        }
        "json" => options.format = InputFormat::JsonField("a.text".into()),
        "column" => options.format = InputFormat::Column("text".into()),
        "json-records" => {
            options.format = InputFormat::JsonFields(vec!["a".into(), "a[].text".into()]);
            options.format_options.json_records = Some("page.items".into());
        }
        "dialect" => {
            options.format = InputFormat::Columns(vec!["1".into(), "2".into()]);
            options.format_options = decode_dialect(bytes.first().copied().unwrap_or(0));
        }
        "count-columns" => {
            options.format = InputFormat::Counts;
            options.words.ngrams = None;
            options.format_options = FormatOptions {
                word_column: Some("2".into()),
                count_column: Some("1".into()),
                ..decode_dialect(bytes.first().copied().unwrap_or(0))
            };
        }
        "counts" => {
            options.format = InputFormat::Counts;
            options.words.ngrams = None;
        }
        "stop-list" => {
            let file = std::env::temp_dir().join("stop-list");
            std::fs::write(&file, bytes).unwrap();
            options.words.stop_words = read_stop_words(&file).unwrap_or_default();
        }
        "glob" => options.exclude = vec![String::from_utf8_lossy(bytes).into()],
        unknown => panic!("no target is named {unknown}"),
    }
    let is_grouped = options.group_by.is_some();
    if let Ok(counts) = count_bytes(options, bytes)
        && !is_grouped
    {
        assert_round_trip(&counts);
    }
});

fn decode_options(flags: u8) -> CountOptions {
    let is_set = |bit: u8| flags >> bit & 1 == 1;
    let mut options = CountOptions::default();
    options.lossy = is_set(0);
    options.ignore_errors = is_set(1);
    options.document_frequency = is_set(2);
    options.words.per = is_set(3).then_some(Per::Paragraph);
    options.words.ngrams = is_set(4).then_some(1..=3);
    options.words.lowercase = is_set(5);
    options.words.unicode = is_set(6) && is_set(7);
    options
}

fn decode_dialect(flags: u8) -> FormatOptions {
    let quotings = [None, Some(Quoting::Doubled), Some(Quoting::Backslash), Some(Quoting::None)];
    let delimiters = [None, Some(b','), Some(b'\t'), Some(b' ')];
    FormatOptions {
        quoting: quotings[usize::from(flags & 3)],
        delimiter: delimiters[usize::from(flags >> 2 & 3)],
        no_header: flags & 16 != 0,
        ..FormatOptions::default()
    }
}

fn count_bytes(options: CountOptions, bytes: &[u8]) -> wordcount_bigtable::Result<Counts> {
    let resources = Resources { threads: Some(1), memory: Some(64 << 20), temp_dir: None };
    Counter::with(options, &resources, &Progress::default())?.count_reader(bytes)
}

fn assert_round_trip(counts: &Counts) {
    let mut lines = Vec::new();
    // A sum may be too large.
    if counts.write(&mut lines, LineFormat::Jsonl).is_err() {
        return;
    }
    let reads_counts = CountOptions { format: InputFormat::Counts, ..CountOptions::default() };
    let mut reread_lines = Vec::new();
    count_bytes(reads_counts, &lines).unwrap().write(&mut reread_lines, LineFormat::Jsonl).unwrap();
    assert_eq!(String::from_utf8(lines), String::from_utf8(reread_lines));
}
