use super::parse;

#[track_caller]
fn assert_entries(list: &str, expected: &[&str]) {
    let entries = parse(list).unwrap();
    let entries: Vec<_> = entries.lines().filter(|entry| !entry.is_empty()).collect();
    assert_eq!(entries, expected);
}

#[track_caller]
fn assert_rejected(list: &str, expected_excerpt: &str) {
    let message = parse(list).expect_err(list).to_string();
    assert!(message.contains("JSON array") && message.contains(expected_excerpt), "{message}");
}

#[test]
fn comments_are_dropped_and_hashtags_are_not() {
    assert_entries("# a list\n#Made by hand\nthe # an article\n#ad\n", &["the", "#ad"]);
    assert_entries("# tags: \"a\"\n#a #b\n", &["#a", "#b"]);
    assert_entries("# only a comment\n", &[]);
}

#[test]
fn a_line_of_a_snowball_list_has_several_entries() {
    let list = " | a list\n |\nthe   | subject, object\nis are |verbs\nam was\n";
    assert_entries(list, &["the", "is", "are", "am", "was"]);
}

#[test]
fn a_phrase_in_a_list_of_one_entry_a_line_is_one_entry() {
    assert_entries(
        "the\r\nof course \r\nstate of the art\r\nwell, then\r\na\r\n",
        &["the", "of course", "state of the art", "well, then", "a"],
    );
    // Most Vietnamese words have several syllables.
    assert_entries("ai\nai ai\nbao giờ\nbao nhiêu\n", &["ai", "ai ai", "bao giờ", "bao nhiêu"]);
}

#[test]
fn one_line_or_wrapped_lines_are_split_at_whitespace() {
    assert_entries("is  are\n", &["is", "are"]);
    let list = "a b c d e f\n\ng h i j k l m\nn\n";
    assert_entries(list, &Vec::from_iter(list.split_whitespace()));
}

#[test]
fn lines_that_may_be_phrases_or_words_are_rejected() {
    assert_rejected("a an the\nin on\n", "\"a an the\"");
    assert_rejected("the\nat the end of the day\n", "at the end of the day");
}

#[test]
fn symbols_and_numbers_are_entries() {
    assert_entries(
        "[\n\"\n,\n#\n|\n||\n1,000\n. , ;\nc#\n(\n'll\n-\n</s>\n=\n'n\nצה\"ל\n",
        &[
            "[", "\"", ",", "#", "|", "||", "1,000", ".", ",", ";", "c#", "(", "'ll", "-", "</s>",
            "=", "'n", "צה\"ל",
        ],
    );
}

#[test]
fn delimiters_quotes_and_arrays_keep_phrases_whole() {
    assert_entries(
        "the, is,1,000,of course,\r\n'a', \"b\"\nc;d",
        &["the", "is", "1,000", "of course", "a", "b", "c", "d"],
    );
    assert_entries("the, is,\nof course", &["the", "is", "of course"]);
    assert_entries("\"the\"\n\"of course\"\n", &["the", "of course"]);
    assert_entries("[\n \"the,\",\n \"of course\"]", &["the,", "of course"]);
    assert_entries("[]", &[]);
}

#[test]
fn other_syntaxes_are_rejected() {
    for (list, expected_excerpt) in [
        ("['the', 'is']", "line 1"),
        ("{\"en\":[\"the\",\"a\"]}", "en"),
        ("{\n  \"words\": [\n    \"the\"\n  ]\n}", "words"),
        ("c(\"the\", \"a\")", "c("),
        ("words <- c(\n  'the',\n  'a'\n)", "words <- c("),
        ("{'the', 'a'}", "the"),
        ("STOP_WORDS = set(\"\"\"\nthe\na\n\"\"\".split())", "STOP_WORDS"),
        ("<list>\n<word>the</word>\n</list>", "<word>the"),
        ("en:\n  - the\n  - a\n", "- the"),
        ("[1] \"the\" \"a\"\n[3] \"of\"\n", "the"),
        ("\"the\" \"a\" \"of\"", "the"),
        (",word\n0,the\n1,a\n", "0,the"),
        ("\"\",\"x\"\n\"1\",\"the\"\n", "the"),
        ("the\t900\nof\t500\n", "500"),
    ] {
        assert_rejected(list, expected_excerpt);
    }
}
