//! The dump file: counts with their provenance, and optionally a table's batches and files.
//!
//! `--kept` and `dump` write this one format, which `docs/format.md` describes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::LineFormat;
use crate::counts::{Count, Counts, CountsBuilder, Provenance, Resources, Totals};
use crate::error::{Error, InputProblem, Result};
use crate::group::{SEPARATOR, get_group_name};
use crate::input::InputStats;
use crate::words::is_valid_key;

/// Version 1 has only the header and `word<TAB>count` lines.
const CURRENT_VERSION: u32 = 2;
const SIGNATURE: &[u8] = br#"{"kept_counts":"#;
const CHECKSUM_KIND: &str = "sha256";
const GROUP_KIND: &str = "group";
const BUFFER_BYTES: usize = 256 << 10;

/// Above the longest word with 10,000 batch counts, and above a header with the largest lists.
const MAX_LINE_BYTES: u64 = 2 << 30;

/// The first line.
#[derive(Serialize, Deserialize)]
struct DumpHeader {
    #[serde(rename = "kept_counts")]
    version: u32,
    #[serde(flatten)]
    provenance: Provenance,
    #[serde(flatten)]
    totals: Totals,
}

/// In grouped counts, this line precedes the words of each group.
#[derive(Serialize, Deserialize)]
struct GroupHeader {
    value: Option<String>,
    documents: Option<u64>,
}

/// A batch's number, and its part of a word's count.
pub type NumberedCount = (u64, Count);

pub struct DumpWriter<W: Write> {
    output: BufWriter<W>,
    hasher: Sha256,
    line: Vec<u8>,
    has_documents: bool,
}

impl<W: Write> DumpWriter<W> {
    pub fn new(output: W, provenance: Provenance, totals: Totals) -> Result<Self> {
        let mut writer = Self {
            output: BufWriter::with_capacity(BUFFER_BYTES, output),
            hasher: Sha256::new(),
            line: Vec::new(),
            has_documents: provenance.documents.is_some(),
        };
        writer.write_json(&DumpHeader { version: CURRENT_VERSION, provenance, totals })?;
        Ok(writer)
    }

    /// No word starts with a TAB, so such a line cannot be taken for a count.
    pub fn write_metadata(&mut self, kind: &str, value: &impl Serialize) -> Result<()> {
        self.line.extend(format!("\t{kind}\t").bytes());
        self.write_json(value)
    }

    pub fn write_word(
        &mut self,
        word: &[u8],
        total: Count,
        batches: &[NumberedCount],
    ) -> Result<()> {
        LineFormat::Tsv.append(&mut self.line, word, total, self.has_documents);
        self.line.pop();
        for (number, count) in batches {
            write!(self.line, "\t{number}:{}", count.occurrences).map_err(Error::Output)?;
            if self.has_documents {
                write!(self.line, ":{}", count.documents).map_err(Error::Output)?;
            }
        }
        self.end_line()
    }

    fn write_words(&mut self, counts: &Counts) -> Result<()> {
        let mut cursor = counts.cursor()?;
        while let Some((word, count)) = cursor.next_entry()? {
            self.write_word(word, count, &[])?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let checksum = hex::encode(self.hasher.clone().finalize());
        self.write_metadata(CHECKSUM_KIND, &checksum)?;
        self.output.flush().map_err(Error::Output)
    }

    fn write_json(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.line, value)
            .map_err(|error| Error::Output(error.into()))?;
        self.end_line()
    }

    fn end_line(&mut self) -> Result<()> {
        self.line.push(b'\n');
        self.hasher.update(&self.line);
        self.output.write_all(&self.line).map_err(Error::Output)?;
        self.line.clear();
        Ok(())
    }
}

pub enum DumpLine<'a> {
    Metadata { kind: &'a str, json: &'a str },
    Word { word: &'a str, total: Count, batches: &'a [NumberedCount] },
}

pub struct DumpReader<R> {
    input: BufReader<R>,
    path: PathBuf,
    header: DumpHeader,
    hasher: Sha256,
    line: Vec<u8>,
}

impl<R: Read> DumpReader<R> {
    /// Refuses grouped counts. `path` names the input in errors.
    pub fn new(input: R, path: &Path) -> Result<Self> {
        let reader = Self::read_header(input, path)?;
        if reader.provenance().group_by.is_some() {
            let problem = "these kept counts are grouped; load them with --kept and --add";
            return Err(InputProblem::Unsupported(problem).at(path));
        }
        Ok(reader)
    }

    fn read_header(input: R, path: &Path) -> Result<Self> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let mut line = Vec::new();
        let unreadable = |error: io::Error| InputProblem::from(error).at(path);
        (&mut input).take(SIGNATURE.len() as u64).read_to_end(&mut line).map_err(unreadable)?;
        if line != SIGNATURE {
            let problem = "this is not a dump or a file of kept counts; if it is compressed, decompress it first";
            return Err(InputProblem::Unsupported(problem).at(path));
        }
        (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(unreadable)?;
        let header =
            serde_json::from_slice::<DumpHeader>(&line).ok().filter(|_| line.ends_with(b"\n"));
        let header = header.ok_or_else(|| make_damage_error(path, "its header is invalid"))?;
        if !(1..=CURRENT_VERSION).contains(&header.version) {
            let problem = "this dump is in a later format; upgrade wordcount-bigtable";
            return Err(InputProblem::Unsupported(problem).at(path));
        }
        let hasher = Sha256::new_with_prefix(&line);
        Ok(Self { input, path: path.into(), header, hasher, line })
    }

    pub fn provenance(&self) -> &Provenance {
        &self.header.provenance
    }

    pub fn totals(&self) -> Totals {
        self.header.totals
    }

    /// Calls `visit` with every line, and returns the SHA-256 of the content. Nothing that `visit`
    /// was given can be trusted unless this succeeds.
    pub fn read_lines(mut self, mut visit: impl FnMut(DumpLine) -> Result<()>) -> Result<String> {
        let has_documents = self.header.provenance.documents.is_some();
        let mut totals = Totals::default();
        let mut batches = Vec::new();
        let mut is_verified = self.header.version == 1;
        while self.read_line()? {
            let damaged = |cause| make_damage_error(&self.path, cause);
            let line =
                self.line.strip_suffix(b"\n").ok_or_else(|| damaged("it ends within a line"))?;
            let line =
                simdutf8::basic::from_utf8(line).map_err(|_| damaged("a line is not UTF-8"))?;
            match line.strip_prefix('\t').and_then(|line| line.split_once('\t')) {
                Some((CHECKSUM_KIND, json)) => {
                    let expected = hex::encode(self.hasher.clone().finalize());
                    if json != format!("\"{expected}\"") {
                        return Err(damaged("its checksum does not match"));
                    }
                    is_verified = true;
                    if self.read_line()? {
                        return Err(make_damage_error(&self.path, "data follows its checksum"));
                    }
                    break;
                }
                Some((kind, json)) => visit(DumpLine::Metadata { kind, json })?,
                None => {
                    let parsed = parse_word_line(line, has_documents, &mut batches);
                    let (word, total) =
                        parsed.ok_or_else(|| damaged("a line is not a word with its counts"))?;
                    totals.add(total.occurrences);
                    visit(DumpLine::Word { word, total, batches: &batches })?;
                }
            }
            self.hasher.update(&self.line);
        }
        if !is_verified || totals != self.header.totals {
            return Err(make_damage_error(&self.path, "its last lines are missing"));
        }
        Ok(hex::encode(self.hasher.finalize()))
    }

    /// False at the end of the input.
    fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
        Ok(read.map_err(|error| InputProblem::from(error).at(&self.path))? > 0)
    }
}

pub fn make_damage_error(path: &Path, cause: &str) -> Error {
    InputProblem::damaged("dump", cause).at(path)
}

pub fn parse_metadata<T: DeserializeOwned>(path: &Path, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| make_damage_error(path, "a metadata line is invalid"))
}

fn parse_word_line<'a>(
    line: &'a str,
    has_documents: bool,
    batches: &mut Vec<NumberedCount>,
) -> Option<(&'a str, Count)> {
    let parse_count = |fields: &mut std::str::Split<char>| {
        let occurrences = fields.next()?.parse().ok().filter(|&count| count > 0)?;
        let documents = if has_documents { fields.next()?.parse().ok()? } else { 0 };
        Some(Count { occurrences, documents })
    };
    let mut cells = line.split('\t');
    let word = cells.next().filter(|word| is_valid_key(word.as_bytes()))?;
    let total = parse_count(&mut cells)?;
    batches.clear();
    for cell in cells {
        let mut fields = cell.split(':');
        batches.push((fields.next()?.parse().ok()?, parse_count(&mut fields)?));
    }
    Some((word, total))
}

impl Counts {
    /// Writes the counts and their provenance as a dump, for [`read_kept`](Self::read_kept).
    pub fn keep(&self, output: impl Write + Send) -> Result<()> {
        let mut writer = DumpWriter::new(output, self.provenance().clone(), self.totals()?)?;
        if !self.is_grouped() {
            writer.write_words(self)?;
        }
        for group in self.groups() {
            let (value, counts) = group?;
            let documents = counts.provenance().documents;
            writer.write_metadata(GROUP_KIND, &GroupHeader { value, documents })?;
            writer.write_words(&counts)?;
        }
        writer.finish()
    }

    /// The counts that [`keep`](Self::keep) wrote to a file, or the totals of a table's dump.
    ///
    /// # Errors
    /// [`Error::Input`] if it is another kind of file, or is damaged.
    pub fn read_kept(path: &Path, resources: &Resources) -> Result<Self> {
        let file = File::open(path).map_err(|error| InputProblem::from(error).at(path))?;
        let reader = DumpReader::read_header(file, path)?;
        let provenance = reader.provenance().clone();
        let builder = CountsBuilder::new(resources, provenance.documents.is_some())?;
        let mut part = builder.create_part_writer();
        let mut input = InputStats { documents: provenance.documents, ..InputStats::default() };
        // The group name and the separator, if there are groups.
        let mut prefix = String::new();
        reader.read_lines(|line| match line {
            DumpLine::Word { word, total, .. } => {
                part.push(&[prefix.as_bytes(), word.as_bytes()].concat(), total)
            }
            DumpLine::Metadata { kind: GROUP_KIND, json } => {
                let GroupHeader { value, documents } = parse_metadata(path, json)?;
                prefix = get_group_name(value.as_deref());
                input.groups.insert(prefix.clone(), documents.unwrap_or(0));
                prefix.push(SEPARATOR.into());
                Ok(())
            }
            DumpLine::Metadata { .. } => Ok(()),
        })?;
        part.finish()?;
        Ok(builder.finish(provenance)?.with_input(input))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CountOptions, Counter, Per, WordOptions};

    #[test]
    fn kept_counts_are_read_whole_or_rejected() {
        let words = WordOptions { lowercase: true, per: Some(Per::Line), ..Default::default() };
        let options = CountOptions { words, document_frequency: true, ..Default::default() };
        let counts = Counter::new(options).unwrap().count_reader(&b"A a b\nb c"[..]).unwrap();
        let mut bytes = Vec::new();
        counts.keep(&mut bytes).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let read_bytes = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            Counts::read_kept(file.path(), &Resources::default())
        };

        let kept = read_bytes(&bytes).unwrap();
        assert_eq!(kept.provenance(), counts.provenance());
        let list_entries = |counts: &Counts| counts.iter().collect::<Result<Vec<_>>>().unwrap();
        assert_eq!(list_entries(&kept), list_entries(&counts));
        for index in 0..bytes.len() {
            assert!(read_bytes(&bytes[..index]).is_err(), "truncated at {index}");
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            assert!(read_bytes(&flipped).is_err(), "flipped at {index}");
        }
    }
}
