//! Keys of grouped counts: a group name, a TAB and a word.
//!
//! A group name is the group's value with backslashes and control characters escaped. It therefore
//! has no byte below the space, so keys sort by group and then by word, and are valid TSV.

use std::fmt::Write;

pub const SEPARATOR: u8 = b'\t';

/// The name of the group of records that have no value. Escaping gives no value this name.
pub const NULL_GROUP: &str = r"\N";

/// Appends the name of the group of `value` to `name`.
#[inline]
pub fn append_group_name(name: &mut String, value: &str) {
    if !value.bytes().any(|byte| byte < b' ' || byte == b'\\') {
        return name.push_str(value);
    }
    for character in value.chars() {
        match character {
            '\\' => name.push_str(r"\\"),
            '\t' => name.push_str(r"\t"),
            '\n' => name.push_str(r"\n"),
            '\r' => name.push_str(r"\r"),
            ..' ' => write!(name, r"\x{:02x}", character as u8).expect("a String has no I/O"),
            _ => name.push(character),
        }
    }
}

/// The name of the group of `value`, or of the null group.
pub fn get_group_name(value: Option<&str>) -> String {
    let Some(value) = value else { return NULL_GROUP.into() };
    let mut name = String::new();
    append_group_name(&mut name, value);
    name
}

/// The inverse of `append_group_name`. `None` for `NULL_GROUP`.
pub fn parse_group_name(name: &str) -> Option<String> {
    if name == NULL_GROUP {
        return None;
    }
    let mut value = String::with_capacity(name.len());
    let mut characters = name.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            value.push(character);
            continue;
        }
        value.push(match characters.next() {
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('x') => {
                let digits = characters.by_ref().take(2).filter_map(|digit| digit.to_digit(16));
                char::from(digits.fold(0, |code, digit| code * 16 + digit as u8))
            }
            _ => '\\',
        });
    }
    Some(value)
}

/// Returns the group name and the word of `key`.
#[inline]
pub fn split_key(key: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(SEPARATOR, key) {
        Some(index) => (&key[..index], &key[index + 1..]),
        None => (&[], key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_name_has_no_control_character_and_parses_to_its_value() {
        for value in ["", "news", r"\N", r"a\tb", "a\tb\r\n", "\0\u{1f}é", r"\x41"] {
            let mut name = String::new();
            append_group_name(&mut name, value);
            assert!(name.bytes().all(|byte| byte >= b' '), "{name:?}");
            assert_eq!(parse_group_name(&name).as_deref(), Some(value));
        }
        assert_eq!(parse_group_name(NULL_GROUP), None);
    }
}
