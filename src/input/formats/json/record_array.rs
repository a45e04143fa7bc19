//! Selects the array of records inside a top-level JSON object, as a stream.

use std::io::{self, Read};

use super::path::strip_key;
use crate::error::InputProblem;
use crate::input::storage::Reader;

/// Longer keys never match, and further keys are not listed in an error.
const MAX_KEY_LENGTH: usize = 1024;
const MAX_LISTED_KEYS: usize = 100;

/// Replaces everything outside the arrays at `path` with spaces. Offsets and line numbers are
/// preserved.
pub struct RecordArrayFilter<'a> {
    input: Reader<'a>,
    path: &'a str,
    /// For each open object that is on the path, the rest of the path within it.
    open_paths: Vec<&'a str>,
    /// The rest of the path after the current key, if that key is on the path.
    value_path: Option<&'a str>,
    /// The depth outside the selected array, while inside it.
    array_depth: Option<usize>,
    depth: usize,
    string_state: StringState,
    /// The last string outside the array, with its quotes and escapes.
    last_string: Vec<u8>,
    top_level_keys: Vec<String>,
    has_found_array: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StringState {
    Outside,
    Inside,
    AfterBackslash,
}

impl<'a> RecordArrayFilter<'a> {
    pub fn new(input: Reader<'a>, path: &'a str) -> Self {
        Self {
            input,
            path,
            open_paths: Vec::new(),
            value_path: None,
            array_depth: None,
            depth: 0,
            string_state: StringState::Outside,
            last_string: Vec::new(),
            top_level_keys: Vec::new(),
            has_found_array: false,
        }
    }

    fn filter_bytes(&mut self, bytes: &mut [u8]) {
        let mut offset = 0;
        while offset < bytes.len() {
            let was_in_array = self.array_depth.is_some();
            if was_in_array && self.string_state == StringState::Inside {
                let Some(index) = memchr::memchr3(b'"', b'\\', b'\n', &bytes[offset..]) else {
                    return;
                };
                offset += index;
            }
            let byte = &mut bytes[offset];
            self.scan_byte(*byte);
            if !was_in_array && self.array_depth.is_none() && *byte != b'\n' {
                *byte = b' ';
            }
            offset += 1;
        }
    }

    fn scan_byte(&mut self, byte: u8) {
        if self.string_state == StringState::Outside {
            return self.scan_structural_byte(byte);
        }
        if self.array_depth.is_none() && self.last_string.len() < MAX_KEY_LENGTH {
            self.last_string.push(byte);
        }
        self.string_state = match (self.string_state, byte) {
            (StringState::Inside, b'\\') => StringState::AfterBackslash,
            // As in `BracketScanner`, an unclosed string affects only its line.
            (StringState::Inside, b'"' | b'\n') => StringState::Outside,
            _ => StringState::Inside,
        };
    }

    fn scan_structural_byte(&mut self, byte: u8) {
        match byte {
            b'"' => {
                self.string_state = StringState::Inside;
                self.last_string.clear();
                self.last_string.push(byte);
            }
            b':' if self.depth == self.open_paths.len() => self.match_key(),
            b',' => self.value_path = None,
            b'{' => {
                let path = if self.depth == 0 { Some(self.path) } else { self.value_path.take() };
                self.open_paths.extend(path);
                self.depth += 1;
            }
            b'[' => {
                if self.value_path.take() == Some("") {
                    self.array_depth = Some(self.depth);
                    self.has_found_array = true;
                }
                self.depth += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.open_paths.truncate(self.depth);
                self.value_path = None;
                self.array_depth.take_if(|depth| *depth == self.depth);
            }
            _ => {}
        }
    }

    fn match_key(&mut self) {
        let Ok(key) = serde_json::from_slice::<String>(&self.last_string) else { return };
        self.value_path = self.open_paths.last().and_then(|path| strip_key(path, key.as_bytes()));
        let is_listed = self.depth == 1 && self.top_level_keys.len() < MAX_LISTED_KEYS;
        if is_listed && !self.top_level_keys.contains(&key) {
            self.top_level_keys.push(key);
        }
    }

    fn validate_end(&self) -> Result<(), InputProblem> {
        if self.depth > 0 {
            return Err(InputProblem::damaged("JSON", "the top-level object is not closed"));
        }
        if !self.has_found_array {
            let keys = self.top_level_keys.clone();
            return Err(InputProblem::NoRecordArray { path: self.path.into(), keys });
        }
        Ok(())
    }
}

impl Read for RecordArrayFilter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if length == 0 && !buffer.is_empty() {
            self.validate_end()?;
        }
        self.filter_bytes(&mut buffer[..length]);
        Ok(length)
    }
}
