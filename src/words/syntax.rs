//! The bytes that delimit tokens, and the keys that counting can produce.

/// The maximum size of a word or an n-gram, in bytes.
pub const MAX_WORD_BYTES: usize = 8 << 20;

/// Whether `byte` is one of the five at which Hadoop's WordCount splits.
pub fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | b'\x0c')
}

pub fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Whether counting could have produced `key`, as a word or as an n-gram.
pub fn is_valid_utf8_key(key: &[u8]) -> bool {
    is_valid_key(key) && str::from_utf8(key).is_ok()
}

/// As `is_valid_utf8_key`, for a `key` that is known to be UTF-8.
pub fn is_valid_key(key: &[u8]) -> bool {
    !key.is_empty() && !key.iter().any(|&byte| byte != b' ' && is_separator(byte))
}

/// The start and end offsets of a word in its text.
pub type Span = [u32; 2];
