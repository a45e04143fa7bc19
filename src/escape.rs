//! Escapes the characters of user-supplied text that a terminal would interpret.

use std::borrow::Cow;
use std::path::Path;

/// Replaces each control, bidirectional formatting or line-separating character of `text` with an
/// escape sequence, such as `\x1b` or `\u{202e}`. Escaping twice changes nothing more.
#[doc(hidden)]
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    escape_with(text, |character| match u8::try_from(character) {
        Ok(byte) => escape_byte(byte),
        Err(_) => character.escape_unicode().to_string(),
    })
}

/// As [`escape_controls`], for one line of serialized `json`, whose value is unchanged.
#[doc(hidden)]
pub fn escape_controls_in_json(json: &str) -> Cow<'_, str> {
    escape_with(json, |character| format!("\\u{:04x}", u32::from(character)))
}

/// Formats `path` on one line of a message. Newlines and invalid UTF-8 are escaped too.
#[doc(hidden)]
pub fn escape_path(path: &Path) -> String {
    let mut escaped = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        escaped.push_str(&escape_controls(chunk.valid()));
        escaped.extend(chunk.invalid().iter().copied().map(escape_byte));
    }
    escaped
}

fn escape_byte(byte: u8) -> String {
    format!("\\x{byte:02x}")
}

fn escape_with(text: &str, format_escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped.push_str(&format_escape(character));
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Joiners (U+200C and U+200D) are not escaped: they are part of Persian words and of emoji.
fn needs_escape(character: char) -> bool {
    match character {
        // Unicode's Bidi_Control property.
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            true
        }
        // The line and paragraph separators.
        '\u{2028}' | '\u{2029}' => true,
        _ => character.is_control(),
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn controls_and_bidirectional_formatting_are_escaped() {
        let text = "a\x1b\u{9b}\u{202e}\u{2066}\u{61c}\u{2028}é\u{200c}";
        let expected = "a\\x1b\\x9b\\u{202e}\\u{2066}\\u{61c}\\u{2028}é\u{200c}";
        assert_eq!(escape_controls(text), expected);
        assert_eq!(escape_controls(expected), expected);
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let word = "a\u{7f}\u{202e}\u{2029}";
        let json = serde_json::to_string(word).unwrap();
        let escaped = escape_controls_in_json(&json);
        assert_eq!(escaped, r#""a\u007f\u202e\u2029""#);
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), word);
    }

    #[test]
    fn a_path_is_formatted_on_one_line() {
        let path = Path::new(OsStr::from_bytes(b"logs/a\nb\xff.txt"));
        assert_eq!(escape_path(path), r"logs/a\x0ab\xff.txt");
    }
}
