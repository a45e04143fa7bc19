//! The plans that count only some keys, or count by group, give the oracle's result.

use super::*;
use crate::group::append_group_name;

/// Mostly unique words, with phrases that recur, some of them only in the second half.
fn generate_records(rng: &mut Rng, record_count: usize) -> Vec<String> {
    let generate_record = |index: usize| {
        let mut text = String::new();
        for _ in 0..rng.usize(1..8) {
            let spread = 2 << rng.u32(..6);
            let phrase = rng.u32(..spread) + 3 * u32::from(index > record_count / 2);
            text += &match rng.u8(..6) {
                0 => format!("The phrase{phrase} with-a-word-of-over-sixteen-bytes{phrase} ends "),
                1 => format!("w{phrase}\n"),
                _ => format!("{:x} {:x} ", rng.u32(..), rng.u32(..)),
            };
        }
        text
    };
    (0..record_count).map(generate_record).collect()
}

fn write_json_lines(records: impl Iterator<Item = serde_json::Value>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, records.map(|record| format!("{record}\n")).collect::<String>()).unwrap();
    file
}

fn write_texts(texts: &[String]) -> tempfile::NamedTempFile {
    write_json_lines(texts.iter().map(|text| serde_json::json!({ "text": text })))
}

fn count_records_naively(records: &[String], options: &CountOptions) -> Entries {
    count_naively(&split_documents(records, options.words.per.unwrap_or(Per::Record)), options)
}

fn generate_json_options(rng: &mut Rng) -> CountOptions {
    generate_options(InputFormat::JsonField("text".into()), rng)
}

#[test]
fn several_passes_give_the_frequent_keys_of_one_pass() {
    let mut shortened_count = 0;
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let records = generate_records(&mut rng, 1000);
        let file = write_texts(&records);
        let mut options = generate_json_options(&mut rng);
        let mut expected = count_records_naively(&records, &options);
        let word_count = expected.iter().map(|(_, count)| count.occurrences).sum::<u64>();
        options.min_count = [0, 0, 2, 9][seed as usize % 4];
        expected.retain(|(_, count)| count.occurrences >= options.min_count);

        let mut counter = create_small_counter(&options, true, &mut rng);
        counter.budget.split_bytes = 10_000;
        counter.budget.aggregator_bytes = 1 << 20;
        let n = [1, 5, 30, 5000][rng.usize(..4)];
        let counts = counter.count_top(&counter.list([file.path()]).unwrap(), n).unwrap();

        let min_count = counts.provenance().min_count;
        let mut complete = expected.clone();
        complete.retain(|(_, count)| count.occurrences >= min_count);
        assert!(read_entries(&counts, 1) == complete, "seed {seed}");
        assert!(complete.len() >= n.min(expected.len()), "seed {seed}");
        if let Some(total_words) = counts.input().total_words {
            assert_eq!(total_words, word_count, "seed {seed}");
            shortened_count += 1;
        }
    }
    assert!(shortened_count >= 5, "only {shortened_count} seeds omitted rare keys");
}

#[test]
fn a_file_that_changes_between_passes_is_an_error() {
    let records = generate_records(&mut Rng::with_seed(1), 1000);
    let file = write_texts(&records);
    let format = InputFormat::JsonField("text".into());
    let mut counter =
        Counter::new(CountOptions { format, min_count: 9, ..Default::default() }).unwrap();
    counter.budget.split_bytes = 10_000;
    let inputs = counter.list([file.path()]).unwrap();
    let splits = counter.plan_splits(&inputs.sources, 10_000).unwrap();
    let pass_count = std::cell::Cell::new(0);
    let result = counter.count_frequent(&splits, None, &|selection| {
        if pass_count.replace(pass_count.get() + 1) == 1 {
            let text = std::fs::read_to_string(&file).unwrap();
            std::fs::write(&file, text.replace("phrase", "clause")).unwrap();
            file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        let pass = Pass { selection: Some(selection), ..counter.create_pass(inputs.stats()) };
        counter.count_splits(&splits, None, pass)
    });
    assert_eq!(pass_count.get(), 2);
    assert!(result.unwrap_err().to_string().contains("changed"));
}

#[test]
fn a_vocabulary_keeps_exactly_its_entries() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let records = generate_records(&mut rng, 300);
        let file = write_texts(&records);
        let mut options = generate_json_options(&mut rng);
        options.words.skip.clear();
        let mut expected = count_records_naively(&records, &options);
        // Every other key is listed, so a collision in the filter would show.
        expected.retain(|_| rng.bool());
        options.words.ngrams = None;
        options.words.vocabulary =
            expected.iter().map(|(key, _)| key.replace(' ', " \t")).collect();
        options.words.vocabulary.push("absent\r\n\nabsent".into());

        let counter = create_small_counter(&options, true, &mut rng);
        let counts = counter.count(&counter.list([file.path()]).unwrap()).unwrap();
        assert!(read_entries(&counts, 3) == expected, "seed {seed}");
        assert_eq!(counts.input().vocabulary_entries, Some(expected.len() as u64 + 1));
    }
}

#[test]
fn each_group_has_the_counts_of_its_records() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let records = generate_records(&mut rng, 600);
        let group_count = [1, 3, 1000][seed as usize % 3];
        let prefixes = ["", "a\tb", "a-group-name-of-over-sixteen-bytes"];
        let generate_value = |number: usize| format!("{}{number}", prefixes[number % 3]);
        let values: Vec<_> =
            records.iter().map(|_| generate_value(rng.usize(..group_count))).collect();
        let objects = records.iter().zip(&values);
        let file = write_json_lines(
            objects.map(|(text, value)| serde_json::json!({ "text": text, "source": value })),
        );
        let mut options = generate_json_options(&mut rng);
        options.words.per = options.words.per.filter(|&unit| unit != Per::File);
        options.group_by = Some("source".into());

        let mut texts_by_group = BTreeMap::<String, Vec<String>>::new();
        for (text, value) in records.iter().zip(&values) {
            let mut name = String::new();
            append_group_name(&mut name, value);
            texts_by_group.entry(name).or_default().push(text.clone());
        }
        let mut expected = Vec::new();
        let mut expected_documents = BTreeMap::new();
        for (name, texts) in &texts_by_group {
            let documents = split_documents(texts, options.words.per.unwrap_or(Per::Record));
            let entries = count_naively(&documents, &options).into_iter();
            expected.extend(entries.map(|(word, count)| (format!("{name}\t{word}"), count)));
            let document_count = if options.document_frequency { documents.len() } else { 0 };
            expected_documents.insert(name.clone(), document_count as u64);
        }
        if seed % 4 == 0 {
            options.words.vocabulary = vec!["w1\nends".into()];
            options.words.ngrams = None;
            options.words.skip.clear();
            expected = texts_by_group
                .iter()
                .flat_map(|(name, texts)| {
                    let entries = count_records_naively(texts, &options).into_iter();
                    let listed = entries.filter(|(word, _)| word == "w1" || word == "ends");
                    listed.map(move |(word, count)| (format!("{name}\t{word}"), count))
                })
                .collect();
        }

        let mut counter = create_small_counter(&options, true, &mut rng);
        counter.budget.aggregator_bytes = 1 << 20;
        let counts = counter.count(&counter.list([file.path()]).unwrap()).unwrap();
        assert!(read_entries(&counts, 3) == expected, "seed {seed}");
        assert_eq!(counts.input().groups, expected_documents, "seed {seed}");
    }
}
