//! Stop lists and count lists, as other tools write them.

use crate::support::Sandbox;

#[test]
fn stop_lists_are_read_as_they_are_published() {
    let sandbox = Sandbox::new();
    for list in [
        "# a list\nthe\nis\n",
        " | a list\nthe  | subject\nis\n",
        "the, is,was\n",
        "[\"the\",\"is\"]",
    ] {
        let output = sandbox
            .write("stop", list)
            .run_with_stdin("the subject is a list", "--stop-words stop");
        assert_eq!(output.expect_stdout(), "a\t1\nlist\t1\nsubject\t1\n", "{list}");
    }
    sandbox
        .write("stop", "[\"the\",]")
        .run_with_stdin("a", "--stop-words stop")
        .assert_exit(3, &["stop", "JSON array"]);
}

#[test]
fn an_entry_that_would_be_split_is_left_unused() {
    let sandbox = Sandbox::new();
    sandbox.write("stop", "well-known\ndon't\n");
    let output = sandbox
        .run_with_stdin("known well Don\u{2019}t", "--stop-words stop --words unicode --lowercase");
    assert_eq!(
        output.assert_exit(0, &["1 stop list entry left unused"]).stdout,
        "known\t1\nwell\t1\n"
    );
}

#[test]
fn counts_are_read_in_the_layouts_of_other_tools() {
    let sandbox = Sandbox::new();
    for list in [
        "north sea 4\nsky 12\n",
        "      3 \n      4 north sea\n     12 sky\n",
        "word,count\r\n\"north sea\",4\r\nsky,12\r\n",
        "Top words\n\nrank;freq;ngram\n1;12;sky\n2;4;north sea\n",
        "word\tcount\nnorth sea\t4\nsky\t12\n",
        " north sea \t4\t\nsky\t12\t\n",
        "4\tnorth sea\n12\tsky\n",
        "north sea,4\nsky,12\n",
        "north sea, 4\nsky, 12\n",
        "word,count,log10\nnorth sea,4.0,0.6\nsky,1.2e+01,1.08\n",
        "n,ngram,freq\n2,north sea,4\n1,sky,12\n",
        "word,freq_rank,freq\nsky,1,12\nnorth sea,2,4\n",
        "\"north sea\"\t\"4\"\n\"sky\"\t\"12\"\n",
        "{\"word\":\"north sea\",\"count\":4}\n{\"word\":\"sky\",\"count\":12}\n",
    ] {
        assert_eq!(
            sandbox.run_with_stdin(list, "--counts").expect_stdout(),
            "north sea\t4\nsky\t12\n",
            "{list}"
        );
    }
    assert_eq!(sandbox.run_with_stdin("   2 1999\n", "--counts").expect_stdout(), "1999\t2\n");
    sandbox
        .run_with_stdin("1999 2\n2000 3\n", "--counts")
        .assert_exit(3, &["\"1999 2\"", "two ways"]);
    sandbox.run_with_stdin("just some text\n", "--counts").assert_exit(3, &["whole number"]);
}

#[test]
fn an_unclear_count_list_is_an_error_until_its_columns_are_named() {
    let sandbox = Sandbox::new();
    for (list, arguments) in [
        ("word,len\nthe,900\nfox,12\n", "--count-column len"),
        ("word,count,freq\nthe,900,0.9\nfox,12,0.1\n", "--count-column count"),
        ("feature,n,f\nthe,1,900\nfox,1,12\n", "--word-column feature --count-column f"),
        ("1 900 the\n2 12 fox\n", "--no-header --word-column 3 --count-column 2"),
        ("101\tthe\t900\n102\tfox\t12\n", "--no-header --word-column 2 --count-column 3"),
        ("the: 900\nfox: 12\n", "--delimiter :"),
    ] {
        sandbox
            .run_with_stdin(list, "--counts")
            .assert_exit(3, &["--word-column", "--count-column"]);
        let output = sandbox.run_with_stdin(list, &format!("--counts {arguments}"));
        assert_eq!(output.expect_stdout(), "fox\t12\nthe\t900\n", "{list}");
    }
    for (list, shown) in [("the 1,200\nfox 1,100\n", "1,200"), ("word;count\nthe;2.000\n", "2.000")]
    {
        sandbox.run_with_stdin(list, "--counts").assert_exit(3, &[shown]);
    }
}

#[test]
fn a_final_total_row_is_skipped_only_if_it_equals_the_sum() {
    let sandbox = Sandbox::new();
    // Several chunks, which are parsed in any order.
    let word = "w".repeat(200);
    let rows = format!("word,count\ntotal,5\n{}", format!("{word},1\n").repeat(2000));
    let output = sandbox.run_with_stdin(format!("{rows}Total,2005\n,\n"), "--counts");
    assert_eq!(output.assert_exit(0, &["Total row"]).stdout, format!("total\t5\n{word}\t2000\n"));
    let output = sandbox.run_with_stdin(format!("{rows}Total,7\n"), "--counts");
    assert_eq!(output.expect_stdout(), format!("Total\t7\ntotal\t5\n{word}\t2000\n"));
}

#[test]
fn our_own_counts_are_never_detected_as_another_layout() {
    let sandbox = Sandbox::new();
    for list in [
        "\"a\"\t1\n",
        "1\t2\n3\t4\n",
        "count\t1\n",
        "word,count\t1\n",
        "a\0\t1\n",
        "count,a\t3\t2\n",
        "1 2\t3\n",
        "a\t3\ntotal\t3\n",
    ] {
        assert_eq!(sandbox.run_with_stdin(list, "--counts").expect_stdout(), list);
    }
}

#[test]
fn a_byte_order_mark_is_dropped_from_the_start_of_a_list_and_nowhere_else() {
    let sandbox = Sandbox::new();
    let counts = "\u{feff}a\t1\n\u{feff}b\t1\n";
    let json = sandbox.run_with_stdin(" \u{feff}a \u{feff}b", "--format jsonl").expect_stdout();
    assert_eq!(sandbox.run_with_stdin(json, "--counts").expect_stdout(), counts);
    assert_eq!(sandbox.run_with_stdin(counts, "--counts").expect_stdout(), "a\t1\n\u{feff}b\t1\n");
}

#[test]
fn word_options_keep_a_key_of_several_words_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("stop", "the");
    let list = "North Sea!\t4\nThe sea\t9\nsea-level\t2\nnorth sea\t1\n";
    let output =
        sandbox.run_with_stdin(list, "--counts --words unicode --lowercase --stop-words stop");
    assert_eq!(output.expect_stdout(), "level\t2\nnorth sea\t5\nsea\t2\n");
}

#[test]
fn documents_are_summed_only_where_that_is_exact() {
    let sandbox = Sandbox::new();
    sandbox.write("with", "Sea\t3\t2\n").write("without", "Sea\t1\n");
    assert_eq!(sandbox.run("--counts with with").expect_stdout(), "Sea\t6\t4\n");
    sandbox.run("--counts with --total-documents 7").assert_exit(0, &["7 documents"]);
    sandbox.run("--counts with without").assert_exit(3, &["documents, unlike"]);
    sandbox.run("--counts without --document-frequency").assert_exit(3, &["no documents"]);
    sandbox.run("--counts with --lowercase").assert_exit(3, &["\"Sea\"", "cut -f1,2"]);
}

#[test]
fn lists_are_grouped_by_a_column_or_a_partition() {
    let sandbox = Sandbox::new();
    let grouped = "\\N\tsea\t1\na\\tb\tsea\t5\n";
    for (list, arguments) in [
        ("a\\tb\tSea\t2\n\\N\tsea\t1\na\\tb\tsea\t3\n", "group"),
        (
            "{\"group\":\"a\\tb\",\"word\":\"sea\",\"count\":5}\n\
             {\"group\":null,\"word\":\"sea\",\"count\":1}\n",
            "group",
        ),
        ("feature,site,count\nsea,\"a\tb\",5\nsea,,1\n", "site"),
        ("sea,\"a\tb\",5\nsea,,1\n", "2 --no-header --word-column 1 --count-column 3"),
    ] {
        let arguments = format!("--counts --lowercase --group-by {arguments}");
        let output = sandbox.run_with_stdin(list, &arguments);
        assert_eq!(output.assert_exit(0, &["2 groups"]).stdout, grouped, "{list}");
    }
    sandbox.run_with_stdin(grouped, "--counts").assert_exit(3, &["--group-by group"]);
    sandbox
        .run_with_stdin("sea\t3\t2\n", "--counts --group-by group")
        .assert_exit(3, &["without a group"]);
    sandbox.write("in/day=1/a", "sea 2\n").write("in/day=2/a", "sea\t3\n");
    let output = sandbox.run("--counts in --group-by day --stats-json stats");
    assert_eq!(output.expect_stdout(), "1\tsea\t2\n2\tsea\t3\n");
    let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
    assert_eq!(stats["groups"], 2);
    sandbox.run("--counts in --group-by site").assert_exit(3, &["\"site\"", "\"day\""]);
    sandbox.run("verify --table t in --group-by day").assert_exit(2, &["--group-by", "--batch"]);
}
