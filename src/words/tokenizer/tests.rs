use std::assert_matches;
use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::words::Per;
use crate::{CountOptions, Counter};

const HAS_UNICODE: bool = cfg!(feature = "unicode");

fn generate_options(random: &mut Rng) -> WordOptions {
    let mut choose_list = |entries: &[&str]| -> Vec<String> {
        entries.iter().filter(|_| random.u8(..4) == 0).map(|&entry| entry.into()).collect()
    };
    WordOptions {
        skip: choose_list(&[r"\.", "b a", "^a", r"\d+"]),
        stop_words: choose_list(&["The", "a\nb", "of course", "ａb"]),
        unicode: HAS_UNICODE && random.bool(),
        lowercase: random.bool(),
        min_length: random.bool().then(|| random.usize(..3)),
        max_length: random.bool().then(|| random.usize(3..9)),
        ngrams: random.bool().then(|| random.usize(1..=2)..=random.usize(2..=4)),
        vocabulary: Vec::new(),
        per: random.choice([None, Some(Per::Line), Some(Per::Paragraph), Some(Per::File)]).unwrap(),
    }
}

fn generate_text(random: &mut Rng) -> String {
    let fragments = [
        "a",
        "b",
        "The",
        "of",
        "ΟΔΟΣ",
        "İ",
        "don’t",
        "ａb",
        "中国人",
        "e\u{301}",
        "12",
        ".",
        "-",
        " ",
        " ",
        " ",
        " ",
        "\t",
        "\n",
        "\r",
        "\r\n",
        "\n\n",
        "\u{a0}",
    ];
    let length = if random.u8(..10) == 0 { 2000 } else { random.usize(..60) };
    (0..length).map(|_| fragments[random.usize(..fragments.len())]).collect()
}

#[test]
fn tokenize_returns_the_keys_that_a_counter_counts() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let words = generate_options(&mut random);
        let text = generate_text(&mut random);
        let tokenizer = Tokenizer::new(&words).unwrap();
        let mut actual = BTreeMap::new();
        for key in tokenizer.tokenize(&text).unwrap() {
            *actual.entry(key).or_insert(0) += 1;
        }
        let counter = Counter::new(CountOptions { words, ..CountOptions::default() }).unwrap();
        let counts = counter.count_reader(text.as_bytes()).unwrap();
        let entries = counts.iter().map(Result::unwrap);
        let expected: BTreeMap<_, _> =
            entries.map(|(key, count)| (key, count.occurrences)).collect();
        assert_eq!(actual, expected, "seed {seed}: {tokenizer:?} on {text:?}");
        assert_eq!(tokenizer.description(), counts.provenance().word_options);
    }
}

#[test]
fn keys_are_in_text_order() {
    let options = WordOptions { ngrams: Some(1..=3), ..WordOptions::default() };
    let tokenizer = Tokenizer::new(&options).unwrap();
    let keys = tokenizer.tokenize("\u{feff}c b  a\nc").unwrap();
    assert_eq!(keys, ["c", "c b", "c b a", "b", "b a", "a", "c"]);
}

#[test]
fn a_key_over_the_size_limit_is_an_error() {
    let tokenizer = Tokenizer::new(&WordOptions::default()).unwrap();
    let result = tokenizer.tokenize(&"a".repeat(MAX_WORD_BYTES + 1)).map(|keys| keys.len());
    assert_matches!(result, Err(Error::Setting { name: "text", .. }));
}

#[test]
fn a_description_and_its_lists_rebuild_the_tokenizer() {
    for seed in 0..50 {
        let mut random = Rng::with_seed(seed);
        let options = generate_options(&mut random);
        let text = generate_text(&mut random);
        let original = Tokenizer::new(&options).unwrap();
        let lists = options.copy_lists();
        let rebuilt = Tokenizer::from_description(original.description(), lists.as_ref()).unwrap();
        assert_eq!(rebuilt.description(), original.description());
        assert_eq!(rebuilt.tokenize(&text).unwrap(), original.tokenize(&text).unwrap());
    }
    let stored = "--words hadoop --stop-words sha256:0123456789abcdef --max-length 5";
    let without_lists = Tokenizer::from_description(stored, None).unwrap();
    assert_eq!(without_lists.description(), "--words hadoop --max-length 5");
    for invalid in ["--words hadoop --stem", "--words", "--ngrams x", "--per page"] {
        assert_matches!(Tokenizer::from_description(invalid, None), Err(Error::Setting { .. }));
    }
}

#[test]
fn a_prefix_is_lower_cased_and_keeps_its_last_character() {
    let tokenizer = Tokenizer::from_description("--words hadoop --lowercase", None).unwrap();
    let cases: [(&str, &[&str]); 7] = [
        ("", &[""]),
        (" ", &[" "]),
        ("This ", &["this "]),
        ("This \t Is", &["this is"]),
        ("Well-", &["well-"]),
        ("ΟΔΟΣ", &["οδος", "οδοσ"]),
        ("ΟΔΟΣ ", &["οδος "]),
    ];
    for (typed, expected) in cases {
        assert_eq!(tokenizer.normalize_prefix(typed), expected, "{typed:?}");
    }
}

#[cfg(feature = "unicode")]
#[test]
fn keys_and_prefixes_are_normalized_by_the_unicode_rules() {
    let tokenizer = Tokenizer::from_description("--words unicode --lowercase", None).unwrap();
    assert_eq!(tokenizer.normalize_key("Don’t, Cafe\u{301}!").unwrap(), "don't café");
    assert_eq!(tokenizer.normalize_key("?!"), None);
    let cases: [(&str, &[&str]); 7] = [
        ("Don’", &["don'"]),
        ("3.", &["3."]),
        ("Well-", &["well ", "well-"]),
        ("Well-Kn", &["well kn"]),
        ("Yes, ", &["yes "]),
        ("#", &["#"]),
        ("ΟΔΟΣ", &["οδος", "οδοσ"]),
    ];
    for (typed, expected) in cases {
        assert_eq!(tokenizer.normalize_prefix(typed), expected, "{typed:?}");
    }
}
