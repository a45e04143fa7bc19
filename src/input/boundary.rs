//! Offsets at which a file can be split, and which the adjacent bytes alone identify.

use serde::{Deserialize, Serialize};

use crate::words::{is_line_end, is_separator};

/// How many bytes before an offset determine whether it is a boundary.
pub const LOOKBEHIND: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
    Word,
    Line,
    /// After an empty line. Whitespace-only lines also separate paragraphs, but are not matched.
    Paragraph,
    /// Between two objects with no comma between them, which only top-level objects can lack.
    JsonRecord,
}

impl Boundary {
    pub fn is_between(self, before: &[u8], next: u8) -> bool {
        match self {
            Self::Word => before.last().copied().is_some_and(is_separator),
            Self::Line => before.last().copied().is_some_and(is_line_end),
            Self::Paragraph => before.ends_with(b"\n\n") || before.ends_with(b"\n\r\n"),
            Self::JsonRecord => {
                next == b'{' && (before.ends_with(b"}\n") || before.ends_with(b"}\r\n"))
            }
        }
    }

    /// Returns the last boundary in `bytes` that is greater than `start`.
    pub fn find_last(self, bytes: &[u8], start: usize) -> Option<usize> {
        let tail = &bytes[start..];
        let is_boundary = |offset: usize| {
            self.is_between(&bytes[..offset], bytes.get(offset).copied().unwrap_or(0))
        };
        let last_index = match self {
            Self::Word => tail.iter().rposition(|&byte| is_separator(byte)),
            Self::Line => memchr::memrchr2(b'\n', b'\r', tail),
            Self::Paragraph | Self::JsonRecord => {
                memchr::memrchr_iter(b'\n', tail).find(|index| is_boundary(start + index + 1))
            }
        };
        last_index.map(|index| start + index + 1)
    }
}
