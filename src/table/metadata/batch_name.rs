//! The syntax of a batch's name, and the names of the batches of groups.

use std::fmt::Write;

use crate::error::{Error, Result, quote};

const MAX_NAME_BYTES: usize = 100;
const PUNCTUATION: &str = "-_.:/=+@%";

/// Follows the prefix in the name of the null group's batch.
const NULL_SUFFIX: &str = "__null__";

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || PUNCTUATION.contains(character)
}

pub fn is_valid_batch_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_name_character)
}

/// `setting` is the option that gave `name`.
pub fn validate_batch_name(setting: &'static str, name: &str) -> Result<()> {
    if is_valid_batch_name(name) {
        return Ok(());
    }
    let problem = format!(
        "{name:?} is not a batch name; use up to {MAX_NAME_BYTES} letters, digits and {PUNCTUATION}"
    );
    Err(Error::setting(setting, problem))
}

/// `prefix` and the group's `value`, which is `None` for the null group. Different values give
/// different names, as `%` and the characters that no name can have are percent-encoded.
pub fn make_group_batch_name(prefix: &str, value: Option<&str>) -> Result<String> {
    let mut name = prefix.to_owned();
    for (index, character) in value.unwrap_or(NULL_SUFFIX).char_indices() {
        let imitates_null = index == 0 && value == Some(NULL_SUFFIX);
        if is_name_character(character) && character != '%' && !imitates_null {
            name.push(character);
            continue;
        }
        for byte in character.encode_utf8(&mut [0; 4]).bytes() {
            write!(name, "%{byte:02X}").expect("a String has no I/O");
        }
    }
    if is_valid_batch_name(&name) {
        return Ok(name);
    }
    let problem = format!(
        "{prefix:?} and the group {} give a batch name of {} bytes, and it must have 1 to \
         {MAX_NAME_BYTES}; choose another prefix, or another --group-by",
        quote(value.unwrap_or(NULL_SUFFIX).as_bytes()),
        name.len()
    );
    Err(Error::setting("add", problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_has_its_own_batch_name() {
        let cases = [
            (Some("2026-01"), "n/2026-01"),
            (Some("Zürich"), "n/Zürich"),
            (Some(""), "n/"),
            (Some("a b"), "n/a%20b"),
            (Some("a%20b"), "n/a%2520b"),
            (Some("*\t€"), "n/%2A%09%E2%82%AC"),
            (None, "n/__null__"),
            (Some("__null__"), "n/%5F_null__"),
        ];
        for (value, expected) in cases {
            assert_eq!(make_group_batch_name("n/", value).unwrap(), expected);
        }
    }

    #[test]
    fn a_name_has_1_to_100_bytes_after_encoding() {
        let values = [String::new(), " ".repeat(33), " ".repeat(34)];
        let is_valid = |value: String| make_group_batch_name("", Some(&value)).is_ok();
        assert_eq!(values.map(is_valid), [false, true, false]);
    }
}
