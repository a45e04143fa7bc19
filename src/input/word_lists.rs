//! Reads the files that word options name. They are decompressed as inputs are, and are UTF-8
//! unless they have a byte order mark.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::decode::{Decoding, PeekedReader, TextStream};
use super::local::LocalStorage;
use super::storage::{Source, Storage};
use crate::error::{Error, InputProblem, Result};
use crate::words::stop_list;

const MAX_LIST_BYTES: u64 = 16 << 20;
const MAX_VOCABULARY_BYTES: u64 = 256 << 20;

/// The non-empty lines of the file at `path`.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path, MAX_LIST_BYTES).map_err(|problem| to_list_error(problem, path))?;
    Ok(split_lines(&text).collect())
}

/// Reads a stop list for [`WordOptions::stop_words`](crate::WordOptions::stop_words): one entry a
/// line, words separated by whitespace or commas, a Snowball list, or a JSON array.
///
/// # Errors
/// [`Error::Input`] if the file cannot be read, has another syntax, or fits two layouts.
pub fn read_stop_words(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path, MAX_LIST_BYTES).map_err(|problem| to_list_error(problem, path))?;
    match stop_list::parse(&text) {
        Ok(entries) => Ok(vec![entries]),
        Err(error) => Err(InputProblem::BadList(error.to_string()).at(path)),
    }
}

/// Reads a list for [`WordOptions::vocabulary`](crate::WordOptions::vocabulary): one word or
/// phrase a line.
///
/// # Errors
/// [`Error::Input`] if the file cannot be read, or is over 256 MiB.
pub fn read_vocabulary(path: &Path) -> Result<Vec<String>> {
    let text =
        read_text(path, MAX_VOCABULARY_BYTES).map_err(|problem| to_list_error(problem, path))?;
    Ok(vec![text])
}

/// Reports every `problem` as `BadList`, since the advice for inputs, such as `--exclude`, does not
/// apply to a list.
fn to_list_error(problem: InputProblem, path: &Path) -> Error {
    match problem {
        InputProblem::BadList(_) => problem.at(path),
        _ => InputProblem::BadList(format!(
            "{problem}; check the path of this list, and its content"
        ))
        .at(path),
    }
}

/// As [`read_lines`], for a file of any size. Only a line is limited to 16 MiB.
pub fn stream_lines(path: &Path) -> Result<impl Iterator<Item = Result<String>> + Send + use<>> {
    let text = open_text(path).map_err(|problem| to_list_error(problem, path))?;
    let (path, mut offset) = (path.to_owned(), text.offset);
    let mut input = BufReader::new(text.bytes.into_reader());
    let mut read_line = move || -> Result<Option<String>, InputProblem> {
        let mut bytes = Vec::new();
        let length = (&mut input).take(MAX_LIST_BYTES + 1).read_until(b'\n', &mut bytes)?;
        let line = decode_text(bytes, offset, MAX_LIST_BYTES)?;
        offset += length as u64;
        Ok((length > 0).then_some(line))
    };
    let lines = std::iter::from_fn(move || read_line().transpose());
    Ok(lines.flat_map(move |line| match line {
        Ok(line) => split_lines(&line).map(Ok).collect(),
        Err(problem) => vec![Err(to_list_error(problem, &path))],
    }))
}

fn split_lines(text: &str) -> impl Iterator<Item = String> {
    text.split(['\r', '\n']).filter(|line| !line.is_empty()).map(String::from)
}

fn make_encoding_error(reason: &str) -> InputProblem {
    InputProblem::BadList(format!("{reason}; save the list as UTF-8"))
}

fn open_text(path: &Path) -> Result<TextStream<'static>, InputProblem> {
    // Joined to a directory, `-` is a file name and not standard input.
    let source = Source { path: Path::new(".").join(path), ..Source::default() };
    let decompressed =
        PeekedReader::new(LocalStorage.open(&source, 0..u64::MAX)?)?.decompress(path, 1)?;
    let text = Decoding::STRICT_UTF_8.decode_stream(decompressed, |_| {})?;
    if text.bytes.has_nul() {
        return Err(make_encoding_error("there is a NUL byte near its start"));
    }
    Ok(text)
}

fn read_text(path: &Path, max_bytes: u64) -> Result<String, InputProblem> {
    let text = open_text(path)?;
    let mut bytes = Vec::new();
    text.bytes.into_reader().take(max_bytes + 1).read_to_end(&mut bytes)?;
    decode_text(bytes, text.offset, max_bytes)
}

/// `start` is the offset of `bytes` in their file.
fn decode_text(bytes: Vec<u8>, start: u64, max_bytes: u64) -> Result<String, InputProblem> {
    if bytes.len() as u64 > max_bytes {
        let mebibytes = max_bytes >> 20;
        return Err(InputProblem::BadList(format!(
            "a list cannot be over {mebibytes} MiB; check that this is the right file"
        )));
    }
    String::from_utf8(bytes).map_err(|error| {
        let offset = start + error.utf8_error().valid_up_to() as u64;
        make_encoding_error(&format!("invalid UTF-8 at byte offset {offset}"))
    })
}
