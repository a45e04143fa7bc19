//! Detects invalid UTF-8, and replaces it as Hadoop does.

use std::borrow::Cow;

pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// The number of invalid bytes that were replaced with U+FFFD.
    pub replaced: u64,
}

/// Decodes `bytes`. Unless `lossy` is set, fails with the offset of the first invalid byte.
pub fn decode(bytes: &[u8], lossy: bool) -> Result<Decoded<'_>, usize> {
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => Ok(Decoded { text: text.into(), replaced: 0 }),
        Err(_) if lossy => Ok(decode_lossy(bytes)),
        Err(error) => Err(error.valid_up_to()),
    }
}

/// Decodes `bytes` that were sliced from valid text.
#[inline]
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

/// As `String::from_utf8_lossy`, except that an encoded surrogate becomes one U+FFFD, as in Java.
fn decode_lossy(mut rest: &[u8]) -> Decoded<'static> {
    let mut text = String::with_capacity(rest.len());
    let mut replaced = 0;
    while let Some(chunk) = rest.utf8_chunks().next() {
        text.push_str(chunk.valid());
        rest = &rest[chunk.valid().len()..];
        let invalid_length = match rest {
            [] => break,
            [0xED, 0xA0..=0xBF, 0x80..=0xBF, ..] => 3,
            [0xED, 0xA0..=0xBF, ..] => 2,
            _ => chunk.invalid().len(),
        };
        text.push(char::REPLACEMENT_CHARACTER);
        rest = &rest[invalid_length..];
        replaced += invalid_length as u64;
    }
    Decoded { text: text.into(), replaced }
}

/// The offset of the first invalid byte in `prefix`, which may end within a character.
pub fn find_invalid(prefix: &[u8]) -> Option<usize> {
    let error = simdutf8::compat::from_utf8(prefix).err()?;
    error.error_len().map(|_| error.valid_up_to())
}

/// The length of `bytes` without a last character that may be incomplete.
pub fn complete_prefix_length(bytes: &[u8]) -> usize {
    let from_end = bytes.iter().rev().take(4).position(|byte| byte & 0xC0 != 0x80);
    bytes.len() - from_end.map_or(0, |distance| distance + 1)
}
