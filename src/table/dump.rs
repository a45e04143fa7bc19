//! A table's content in a dump file, and its verification before a restore.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::manifest::{Batch, CatalogSize, MAX_UNFOLDED_BATCHES};
use super::metadata::batch_name::is_valid_batch_name;
use super::metadata::files::FileRecord;
use super::metadata::key_list::KeyList;
use super::schema::{CountType, make_row_key};
use super::spooled::Spooled;
use crate::counts::{
    Count, Counts, CountsBuilder, Provenance, Resources, SortedPartWriter, Sorter, Totals,
};
use crate::error::Result;
use crate::input::FileVersion;
use crate::output::dump_file::{
    DumpLine, DumpReader, DumpWriter, NumberedCount, make_damage_error, parse_metadata,
};
use crate::scratch::Spool;

/// A batch's number as the prefix of a key, in hexadecimal.
const NUMBER_DIGITS: usize = 16;

#[derive(Serialize, Deserialize)]
struct TableLine {
    count_type: Option<CountType>,
}

#[derive(Serialize, Deserialize)]
struct FileLine {
    #[serde(flatten)]
    file: FileVersion,
    batch: String,
}

#[derive(Serialize, Deserialize)]
pub struct DumpedRow {
    pub word: String,
    pub total: Count,
    pub batch_counts: Vec<NumberedCount>,
}

/// One committed state of a table.
pub struct TableContent {
    pub provenance: Provenance,
    pub totals: Totals,
    pub count_type: Option<CountType>,
    /// Folded and unfolded.
    pub batches: Vec<Batch>,
    pub files: Spooled<FileRecord>,
    pub rows: Spooled<DumpedRow>,
}

impl TableContent {
    pub fn write_dump(self, output: impl Write) -> Result<()> {
        let mut writer = DumpWriter::new(output, self.provenance, self.totals)?;
        writer.write_metadata("table", &TableLine { count_type: self.count_type })?;
        for batch in self.batches {
            writer.write_metadata("batch", &Batch { key_list: None, ..batch })?;
        }
        for record in self.files.into_values() {
            let FileRecord { file, batch, .. } = record?;
            writer.write_metadata("file", &FileLine { file, batch })?;
        }
        for row in self.rows.into_values() {
            let row = row?;
            writer.write_word(row.word.as_bytes(), row.total, &row.batch_counts)?;
        }
        writer.finish()
    }
}

/// A dump whose checksum matches, and whose rows agree with its batches.
pub struct VerifiedDump {
    pub checksum: String,
    pub count_type: Option<CountType>,
    /// The totals.
    pub counts: Counts,
    /// Sorted by number.
    pub batches: Vec<Batch>,
    /// An entry for each batch count, at `encode_row_key`, a space and the batch's number.
    pub batch_counts: Counts,
    /// By batch number.
    pub key_lists: BTreeMap<u64, KeyList>,
    pub files: Spooled<FileRecord>,
}

impl VerifiedDump {
    /// `path` names `input` in errors.
    pub fn read(input: impl Read, path: &Path, resources: &Resources) -> Result<Self> {
        let reader = DumpReader::new(input, path)?;
        let (provenance, totals) = (reader.provenance().clone(), reader.totals());
        let total_builder = CountsBuilder::new(resources, provenance.documents.is_some())?;
        let budget = total_builder.budget().clone();
        let batch_count_builder =
            CountsBuilder::with_budget(&budget, provenance.documents.is_some());
        let key_builder = CountsBuilder::with_budget(&budget, false);
        let spool = Arc::new(Spool::new(&budget.scratch));
        let mut parser = DumpParser {
            path,
            count_type: None,
            batches: BTreeMap::new(),
            files: Spooled::new(&spool),
            totals: total_builder.create_part_writer(),
            batch_counts: batch_count_builder.create_part_writer(),
            keys_by_batch: Sorter::new(&key_builder),
        };
        let checksum = reader.read_lines(|line| parser.parse_line(line))?;
        parser.check_batches()?;
        parser.totals.finish()?;
        parser.batch_counts.finish()?;
        parser.keys_by_batch.finish()?;

        let counts = total_builder.finish(provenance)?;
        if counts.totals()? != totals {
            return Err(make_damage_error(path, "a word occurs twice"));
        }
        Ok(Self {
            checksum,
            count_type: parser.count_type,
            counts,
            batches: parser.batches.into_values().collect(),
            batch_counts: batch_count_builder.finish(Provenance::default())?,
            key_lists: group_keys(&key_builder.finish(Provenance::default())?, &spool)?,
            files: parser.files,
        })
    }

    pub fn get_catalog_size(&self) -> CatalogSize {
        let folded_count = self.batches.iter().filter(|batch| batch.folded).count() as u64;
        CatalogSize {
            unfolded_count: self.batches.len() as u64 - folded_count,
            folded_count,
            next_batch_number: self.batches.last().map_or(0, |last| last.number + 1),
        }
    }
}

/// Hexadecimal, so that a suffix does not change the order of two keys.
pub fn encode_row_key(key: &[u8]) -> Vec<u8> {
    hex::encode(key).into()
}

/// The batch's number, if `entry` of `VerifiedDump::batch_counts` is for the row at `encoded_key`.
pub fn parse_batch_count_key(entry: &[u8], encoded_key: &[u8]) -> Option<u64> {
    parse_batch_number(entry.strip_prefix(encoded_key)?.strip_prefix(b" ")?)
}

fn parse_batch_number(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

struct DumpParser<'a> {
    path: &'a Path,
    count_type: Option<CountType>,
    /// By number.
    batches: BTreeMap<u64, Batch>,
    files: Spooled<FileRecord>,
    totals: SortedPartWriter,
    batch_counts: SortedPartWriter,
    /// A batch's number followed by a row key.
    keys_by_batch: Sorter,
}

impl DumpParser<'_> {
    fn parse_line(&mut self, line: DumpLine) -> Result<()> {
        match line {
            DumpLine::Word { word, total, batches } => {
                self.parse_word(word.as_bytes(), total, batches)?
            }
            DumpLine::Metadata { kind: "table", json } => {
                self.count_type = parse_metadata::<TableLine>(self.path, json)?.count_type;
            }
            DumpLine::Metadata { kind: "batch", json } => {
                let batch = Batch { key_list: None, ..parse_metadata(self.path, json)? };
                if self.batches.insert(batch.number, batch).is_some() {
                    return Err(make_damage_error(self.path, "two batches have one number"));
                }
            }
            DumpLine::Metadata { kind: "file", json } => {
                let FileLine { file, batch } = parse_metadata(self.path, json)?;
                // Every state that has these records also has their counts.
                self.files.push(&FileRecord { file, batch, timestamp: 0 })?;
            }
            DumpLine::Metadata { .. } => {
                return Err(make_damage_error(self.path, "a metadata line is of an unknown kind"));
            }
        }
        Ok(())
    }

    fn parse_word(
        &mut self,
        word: &[u8],
        total: Count,
        batch_counts: &[NumberedCount],
    ) -> Result<()> {
        self.totals.push(word, total)?;
        if batch_counts.is_empty() {
            return Ok(());
        }
        let row_key = make_row_key(word);
        let encoded_key = encode_row_key(&row_key);
        let mut sum = Count::default();
        for &(number, count) in batch_counts {
            if self.batches.get(&number).is_none_or(|batch| batch.folded) {
                return Err(make_damage_error(self.path, "a count names an unknown batch"));
            }
            sum.add(count);
            let digits = format!("{number:0NUMBER_DIGITS$x}");
            self.batch_counts.push(&[&encoded_key[..], b" ", digits.as_bytes()].concat(), count)?;
            self.keys_by_batch.push(&[digits.as_bytes(), &row_key].concat(), Count::from(1))?;
        }
        let is_valid = sum.occurrences <= total.occurrences
            && sum.documents <= total.documents
            && batch_counts.is_sorted_by(|a, b| a.0 < b.0);
        if !is_valid {
            return Err(make_damage_error(self.path, "a word's batch counts do not fit its total"));
        }
        Ok(())
    }

    fn check_batches(&self) -> Result<()> {
        let batches = || self.batches.values();
        let names: BTreeSet<_> = batches().map(|batch| &batch.name).collect();
        let is_valid = names.len() == self.batches.len()
            && names.iter().all(|name| is_valid_batch_name(name))
            && batches().all(|batch| batch.number < u64::MAX)
            && batches().filter(|batch| !batch.folded).count() as u64 <= MAX_UNFOLDED_BATCHES;
        if !is_valid {
            return Err(make_damage_error(self.path, "its list of batches is invalid"));
        }
        Ok(())
    }
}

fn group_keys(keys_by_batch: &Counts, spool: &Arc<Spool>) -> Result<BTreeMap<u64, KeyList>> {
    let mut lists = BTreeMap::<u64, KeyList>::new();
    let mut cursor = keys_by_batch.cursor()?;
    while let Some((entry, _)) = cursor.next_entry()? {
        let (digits, row_key) = entry.split_at(NUMBER_DIGITS);
        let number = parse_batch_number(digits).expect("parse_word formatted it");
        if let Some(mut previous) = lists.last_entry().filter(|last| *last.key() != number) {
            previous.get_mut().end_chunk()?;
        }
        lists.entry(number).or_insert_with(|| KeyList::new(spool)).push(Bytes::new(row_key))?;
    }
    Ok(lists)
}
