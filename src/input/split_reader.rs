//! Reads the part of a file between two boundaries.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use super::boundary::{Boundary, LOOKBEHIND};
use super::chunk::count_lines;
use super::storage::{Reader, Source};

/// Returns a reader from the first boundary at or after `range.start` to the first at or after
/// `range.end`, and the offset at which it starts.
pub fn open_between_boundaries(
    source: &Source,
    range: &Range<u64>,
    boundary: Boundary,
) -> io::Result<(Reader<'static>, u64)> {
    let &Range { start, end } = range;
    let position = start.saturating_sub(LOOKBEHIND as u64);
    let input = BufReader::new(source.open(position..end)?);
    let mut reader =
        BoundaryReader { input, boundary, position, min_end: start, lookbehind: [0; LOOKBEHIND] };
    if start > 0 {
        io::copy(&mut reader.by_ref().take(end - position), &mut io::sink())?;
    }
    reader.min_end = end;
    let offset = reader.position;
    Ok((if offset < end { Box::new(reader) } else { Box::new(io::empty()) }, offset))
}

/// Counts the lines that end before `offset`. This rereads the file, so it is for errors only.
pub fn count_lines_before(source: &Source, offset: u64) -> io::Result<u64> {
    let mut prefix = BufReader::with_capacity(1 << 20, source.open(0..offset)?.take(offset));
    let mut line_count = 0;
    while let bytes @ [_, ..] = prefix.fill_buf()? {
        let length = bytes.len();
        line_count += count_lines(bytes);
        prefix.consume(length);
    }
    Ok(line_count)
}

/// Ends at the first boundary at or after `min_end`.
struct BoundaryReader {
    input: BufReader<Reader<'static>>,
    boundary: Boundary,
    position: u64,
    min_end: u64,
    /// The bytes before `position`.
    lookbehind: [u8; LOOKBEHIND],
}

impl BoundaryReader {
    fn read_to_boundary(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        for (output, &byte) in buffer.iter_mut().zip(self.input.fill_buf()?) {
            if self.boundary.is_between(&self.lookbehind, byte) {
                break;
            }
            shift_in(&mut self.lookbehind, byte);
            *output = byte;
            length += 1;
        }
        self.input.consume(length);
        Ok(length)
    }

    fn read_to_min_end(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = (self.min_end - self.position).min(buffer.len() as u64) as usize;
        let length = self.input.read(&mut buffer[..limit])?;
        for &byte in &buffer[length.saturating_sub(LOOKBEHIND)..length] {
            shift_in(&mut self.lookbehind, byte);
        }
        Ok(length)
    }
}

fn shift_in(lookbehind: &mut [u8; LOOKBEHIND], byte: u8) {
    lookbehind.rotate_left(1);
    lookbehind[LOOKBEHIND - 1] = byte;
}

impl Read for BoundaryReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = if self.position < self.min_end {
            self.read_to_min_end(buffer)?
        } else {
            self.read_to_boundary(buffer)?
        };
        self.position += length as u64;
        Ok(length)
    }
}
