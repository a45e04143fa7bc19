//! Finds where JSON objects end by tracking the bracket depth, without parsing.

/// Scans a buffer that may grow between calls.
pub struct BracketScanner {
    pub depth: i64,
    /// The depth between two records.
    outer_depth: i64,
    in_string: bool,
    offset: usize,
}

impl BracketScanner {
    pub fn new(depth: i64, outer_depth: i64) -> Self {
        Self { depth, outer_depth, in_string: false, offset: 0 }
    }

    /// Returns the end offsets of the records in the part of `bytes` that has not been scanned yet.
    pub fn find_record_ends(&mut self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            loop {
                let unscanned = bytes.get(self.offset..)?;
                if self.in_string {
                    // A string cannot contain a line end, so an unclosed one affects only its line.
                    let index = memchr::memchr3(b'"', b'\\', b'\n', unscanned);
                    self.offset += index.unwrap_or(unscanned.len());
                }
                let byte = *bytes.get(self.offset)?;
                self.offset += 1;
                match byte {
                    b'"' => self.in_string = !self.in_string,
                    b'\n' => self.in_string = false,
                    b'\\' => self.offset += 1,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' => self.depth -= 1,
                    _ => {}
                }
                if byte == b'}' && self.depth <= self.outer_depth {
                    return Some(self.offset);
                }
            }
        })
    }
}
