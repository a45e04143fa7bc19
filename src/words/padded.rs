//! A word with the bytes that follow it, which allows a fixed-size copy.

use super::syntax::Span;

/// Words of up to this length are copied without a call, and without a branch on their length.
pub const PADDING: usize = 48;

#[derive(Clone, Copy)]
pub struct Padded<'a> {
    text: &'a [u8],
    length: usize,
}

impl<'a> Padded<'a> {
    /// The first `length` bytes of `text`. Missing padding only makes copies slower.
    #[inline(always)]
    pub fn new(text: &'a [u8], length: usize) -> Self {
        Self { text, length }
    }

    #[inline(always)]
    pub fn from_span(text: &'a [u8], [start, end]: Span) -> Self {
        Self::new(&text[start as usize..], (end - start) as usize)
    }

    #[inline(always)]
    pub fn as_bytes(self) -> &'a [u8] {
        &self.text[..self.length]
    }

    #[inline(always)]
    pub fn truncate(self, length: usize) -> Self {
        Self::new(self.text, length)
    }

    #[inline(always)]
    pub fn skip_bytes(self, bytes: usize) -> Self {
        Self::new(&self.text[bytes..], self.length - bytes)
    }

    #[inline(always)]
    pub fn copy_to(self, output: &mut [u8]) {
        match (self.get_padded_bytes(), output.first_chunk_mut()) {
            (Some(padded), Some(output)) => *output = *padded,
            _ => output[..self.length].copy_from_slice(self.as_bytes()),
        }
    }

    #[inline(always)]
    pub fn append_to(self, bytes: &mut Vec<u8>) {
        let end = bytes.len() + self.length;
        match self.get_padded_bytes() {
            Some(padded) => bytes.extend_from_slice(padded),
            None => bytes.extend_from_slice(self.as_bytes()),
        }
        bytes.truncate(end);
    }

    #[inline(always)]
    fn get_padded_bytes(self) -> Option<&'a [u8; PADDING]> {
        self.text.first_chunk().filter(|_| self.length <= PADDING)
    }
}

impl<'a> From<&'a [u8]> for Padded<'a> {
    fn from(word: &'a [u8]) -> Self {
        Self::new(word, word.len())
    }
}

impl std::ops::Deref for Padded<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}
