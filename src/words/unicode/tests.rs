use super::*;

fn collect_words(segmenter: &Segmenter, token: &str) -> Vec<String> {
    let mut words = Vec::new();
    let Ok(()) = segmenter.for_each_word::<!>(token, |word| {
        words.push(word.to_owned());
        Ok(())
    });
    words
}

#[track_caller]
fn assert_matches_icu(segmenter: &Segmenter, token: &str) {
    let mut expected = Vec::new();
    let Ok(()) = segmenter.segment_with_icu::<!>(&segmenter.normalize(token), |word| {
        expected.push(word.to_owned());
        Ok(())
    });
    assert_eq!(collect_words(segmenter, token), expected, "{token:?}");
}

#[test]
fn the_fast_path_matches_icu_on_every_supported_character() {
    let segmenter = Segmenter::new().unwrap();
    for character in ('\0'..='\u{ffff}').filter(|it| fast_path::is_supported(&it.to_string())) {
        let contexts = ["", "a", "1", "_", "ア", "中", "가", "a.", "1,"];
        let in_context = |context| format!("{context}{character}{context}{character}{character}");
        assert_matches_icu(&segmenter, &contexts.map(in_context).join("/"));
    }
}

#[test]
fn the_fast_path_matches_icu_on_mixed_tokens() {
    let segmenter = Segmenter::new().unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let alphabets = [
        "aZ19_.,:;'\"-/<\x01，：．！",
        "aя9_.,:'’\u{301}\u{200d}アー中。א\u{202f}ａ１＿",
        "中华人民共和国大学生活动物的一是不了我们日本語のですにはをしてまるアー",
    ];
    let alphabets = alphabets.map(|alphabet| alphabet.chars().collect::<Vec<_>>());
    for round in 0..60_000 {
        let choose_character = |_| match alphabets.get(round % 4) {
            Some(alphabet) => alphabet[random.usize(..alphabet.len())],
            None => random.char('\u{4e00}'..='\u{9fff}'),
        };
        let token: String = (0..=round / 4 % 9).map(choose_character).collect();
        assert_matches_icu(&segmenter, &token);
    }
}

#[test]
fn variants_get_their_usual_spelling() {
    let segmenter = Segmenter::new().unwrap();
    for (variant, expected) in [
        ("\u{fedb}\u{fe98}\u{fe8e}\u{fe8f}", "كتاب"),
        ("\u{fefb}", "لا"),
        ("\u{fdf2}", "الله"),
        ("شكرا\u{fe70}", "شكرا\u{64b}"),
        ("ب\u{fe77}", "ب\u{64e}"),
        ("\u{fdfa}", "\u{fdfa}"),
        ("（Ａｂｃ１）", "Abc1"),
        ("＿ａ＿ｂ＿", "a_b"),
        ("３．１４", "3.14"),
        ("1，000！", "1,000"),
        ("ﾃﾞｰﾀ", "データ"),
        ("\u{ffbb}\u{ffbb}", "ㅋㅋ"),
        ("צה\u{5f4}ל", "צה\"ל"),
        ("ג\u{5f3}ירפה", "ג'ירפה"),
        ("וכו\u{5f3}", "וכו'"),
    ] {
        assert_eq!(collect_words(&segmenter, variant), [expected]);
        assert_eq!(collect_words(&segmenter, expected), [expected]);
    }
}
