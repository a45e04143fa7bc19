//! Formats values for error messages.

use bstr::ByteSlice;

/// A word as a message shows it: quoted, escaped and shortened.
pub(crate) fn quote(word: &[u8]) -> String {
    let shown_bytes = word.char_indices().nth(60).map_or(word.len(), |(start, ..)| start);
    let ellipsis = if shown_bytes < word.len() { "..." } else { "" };
    format!("{:?}{ellipsis}", word[..shown_bytes].as_bstr())
}

/// An error followed by its causes, which network libraries leave out of their own message.
pub(crate) fn format_with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
