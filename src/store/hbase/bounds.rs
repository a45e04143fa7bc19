//! Rounds row keys to UTF-8, the only form in which the stateless scan takes its bounds.

/// Returns `key` if it is UTF-8, and otherwise a string just below it.
pub fn round_down(key: &[u8]) -> String {
    let (prefix, suffix) = split_at_invalid_utf8(key);
    let mut bound = prefix.to_owned();
    if let (Some(lower), _) = find_adjacent_chars(suffix) {
        bound.extend([lower, char::MAX]);
    }
    bound
}

/// Returns the least string that is not below `key`, or `None` if every string is below it.
pub fn round_up(key: &[u8]) -> Option<String> {
    let (prefix, suffix) = split_at_invalid_utf8(key);
    if suffix.is_empty() {
        return Some(prefix.into());
    }
    if let (_, Some(upper)) = find_adjacent_chars(suffix) {
        return Some(format!("{prefix}{upper}"));
    }
    let mut bound = prefix.trim_end_matches(char::MAX).to_owned();
    let last = bound.pop()?;
    bound.extend((last..=char::MAX).nth(1));
    Some(bound)
}

fn split_at_invalid_utf8(key: &[u8]) -> (&str, &[u8]) {
    let prefix = key.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    (prefix, &key[prefix.len()..])
}

/// Returns the greatest character whose encoding is below `bytes`, and the one after it.
fn find_adjacent_chars(bytes: &[u8]) -> (Option<char>, Option<char>) {
    // A binary search over all characters, whose encodings sort as their code points do.
    let get_char = |index| (char::MIN..=char::MAX).nth(index);
    let (mut low, mut high) = (0, char::MAX as usize);
    while low < high {
        let middle = low.midpoint(high);
        if get_char(middle).is_some_and(|character| character.to_string().as_bytes() < bytes) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    (low.checked_sub(1).and_then(get_char), get_char(low))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_rounded_to_the_adjacent_strings() {
        let cases: [(&[u8], &str, Option<&str>); 7] = [
            (b"", "", Some("")),
            ("aé".as_bytes(), "aé", Some("aé")),
            (b"a\xc3", "a\u{bf}\u{10ffff}", Some("a\u{c0}")),
            (b"a\x80", "a\u{7f}\u{10ffff}", Some("a\u{80}")),
            (b"\xed\xa0\x80", "\u{d7ff}\u{10ffff}", Some("\u{e000}")),
            (b"a\xff", "a\u{10ffff}\u{10ffff}", Some("b")),
            (b"\xff", "\u{10ffff}\u{10ffff}", None),
        ];
        for (key, lower, upper) in cases {
            assert_eq!((&*round_down(key), round_up(key).as_deref()), (lower, upper), "{key:?}");
        }
    }
}
