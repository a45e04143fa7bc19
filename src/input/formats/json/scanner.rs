//! Scans the tokens of `fast_path`. Each method returns `None` at anything malformed or unusual.

use std::ops::Range;

use serde::de::IgnoredAny;
use wide::u8x16;

use crate::input::formats::byte_mask::find_matches;
use crate::input::record_batch::RecordBatch;

/// An integer of up to this many characters fits in `i64`.
const MAX_INTEGER_LENGTH: usize = 18;

pub struct Scanner<'a> {
    pub text: &'a str,
    pub offset: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn next_byte(&mut self) -> Option<u8> {
        let byte = *self.text.as_bytes().get(self.offset)?;
        self.offset += 1;
        Some(byte)
    }

    /// Consumes the next byte if `is_match` holds for it.
    #[inline(always)]
    fn skip_if(&mut self, is_match: impl Fn(u8) -> bool) -> bool {
        if !self.text.as_bytes().get(self.offset).is_some_and(|&byte| is_match(byte)) {
            return false;
        }
        self.offset += 1;
        true
    }

    /// Returns the next byte that is not whitespace.
    #[inline(always)]
    pub fn next_token(&mut self) -> Option<u8> {
        loop {
            let byte = self.next_byte()?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return Some(byte);
            }
        }
    }

    #[inline(always)]
    pub fn expect_token(&mut self, expected: u8) -> Option<()> {
        (self.next_token()? == expected).then_some(())
    }

    #[inline(always)]
    fn expect_text(&mut self, expected: &str) -> Option<()> {
        let start = self.offset;
        self.offset += expected.len();
        (self.text.get(start..self.offset)? == expected).then_some(())
    }

    /// Scans up to the next quote, backslash or control character, `N` bytes at a time.
    #[inline(always)]
    fn scan_literal_text<const N: usize>(&mut self) -> Range<usize> {
        let start = self.offset;
        while let Some(block) = self.text.as_bytes()[self.offset..].first_chunk::<N>() {
            let mask = find_matches(block, |bytes| {
                bytes.simd_eq(u8x16::splat(b'"'))
                    | bytes.simd_eq(u8x16::splat(b'\\'))
                    | bytes.simd_eq(bytes & u8x16::splat(0x1f))
            });
            if mask != 0 {
                self.offset += mask.trailing_zeros() as usize;
                return start..self.offset;
            }
            self.offset += N;
        }
        while self.skip_if(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {}
        start..self.offset
    }

    /// Scans the rest of a string that has no escapes.
    #[inline(always)]
    pub fn scan_unescaped_string(&mut self) -> Option<&'a str> {
        let range = self.scan_literal_text::<16>();
        self.text.get(range).filter(|_| self.next_byte() == Some(b'"'))
    }

    /// Scans what follows a backslash.
    #[inline(always)]
    fn scan_escape(&mut self) -> Option<char> {
        Some(match self.next_byte()? {
            b'n' => '\n',
            b't' => '\t',
            b'r' => '\r',
            b'f' => '\x0c',
            b'b' => '\x08',
            byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'u' => return self.scan_unicode_escape(),
            _ => return None,
        })
    }

    #[inline]
    fn scan_unicode_escape(&mut self) -> Option<char> {
        let first_unit = self.scan_code_unit()?;
        char::from_u32(first_unit.into()).or_else(|| {
            self.expect_text("\\u")?;
            char::decode_utf16([first_unit, self.scan_code_unit()?]).next()?.ok()
        })
    }

    #[inline(always)]
    fn scan_code_unit(&mut self) -> Option<u16> {
        let mut unit = [0; 2];
        let digits = self.text.as_bytes()[self.offset..].first_chunk::<4>()?;
        hex::decode_to_slice(digits, &mut unit).ok()?;
        self.offset += digits.len();
        Some(u16::from_be_bytes(unit))
    }

    /// Adds a string to `records`, or skips null.
    #[inline(always)]
    pub fn scan_field(&mut self, records: &mut RecordBatch) -> Option<()> {
        match self.next_token()? {
            b'"' => {}
            b'n' => return self.expect_text("ull"),
            _ => return None,
        }
        loop {
            records.append_text(self.text, self.scan_literal_text::<64>());
            match self.next_byte()? {
                b'"' => break,
                b'\\' => records.append_character(self.scan_escape()?),
                _ => return None,
            }
            while self.skip_if(|byte| byte == b'\\') {
                records.append_character(self.scan_escape()?);
            }
        }
        records.end_value();
        Some(())
    }

    /// Scans a value that is spelled as its group's name, or null.
    #[inline(always)]
    pub fn scan_group(&mut self) -> Option<Option<&'a str>> {
        if self.next_token()? == b'"' {
            return self.scan_unescaped_string().map(Some);
        }
        self.offset -= 1;
        let start = self.offset;
        self.skip_value()?;
        match &self.text[start..self.offset] {
            "null" => Some(None),
            "-0" => None,
            boolean @ ("true" | "false") => Some(Some(boolean)),
            value => {
                let is_integer = value.bytes().all(|byte| matches!(byte, b'-' | b'0'..=b'9'));
                (is_integer && value.len() <= MAX_INTEGER_LENGTH).then_some(Some(value))
            }
        }
    }

    #[inline(always)]
    pub fn skip_value(&mut self) -> Option<()> {
        match self.next_token()? {
            b'"' => loop {
                self.scan_literal_text::<32>();
                match self.next_byte()? {
                    b'"' => return Some(()),
                    b'\\' => self.scan_escape()?,
                    _ => return None,
                };
            },
            b'-' => self.next_byte().and_then(|first_digit| self.skip_number(first_digit)),
            b't' => self.expect_text("rue"),
            b'f' => self.expect_text("alse"),
            b'n' => self.expect_text("ull"),
            b'{' | b'[' => {
                self.offset -= 1;
                self.offset += measure_value(&self.text[self.offset..])?;
                Some(())
            }
            first_digit => self.skip_number(first_digit),
        }
    }

    #[inline(always)]
    fn skip_number(&mut self, first_digit: u8) -> Option<()> {
        match first_digit {
            b'0' => {}
            b'1'..=b'9' => while self.skip_if(|byte| byte.is_ascii_digit()) {},
            _ => return None,
        }
        if self.skip_if(|byte| byte == b'.') {
            self.skip_digits()?;
        }
        if self.skip_if(|byte| matches!(byte, b'e' | b'E')) {
            self.skip_if(|byte| matches!(byte, b'+' | b'-'));
            self.skip_digits()?;
        }
        Some(())
    }

    /// Skips at least one digit.
    #[inline(always)]
    fn skip_digits(&mut self) -> Option<()> {
        let start = self.offset;
        while self.skip_if(|byte| byte.is_ascii_digit()) {}
        (self.offset > start).then_some(())
    }
}

/// Returns the length of the well-formed value at the start of `text`.
#[inline(never)]
fn measure_value(text: &str) -> Option<usize> {
    let mut values =
        serde_json::Deserializer::from_slice(text.as_bytes()).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}
