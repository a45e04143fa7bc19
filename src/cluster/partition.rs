//! Encodes the sorted counts of one key range as records, and merges such partitions.

use std::io::Write;

use super::protocol::{PartitionTrailer, Record, corrupt_data_error};
use crate::counter::Counter;
use crate::counts::{Count, Counts, Totals};
use crate::error::Result;
use crate::group;
use crate::input::InputStats;
use crate::key_range::KeyRange;
use crate::output::LineFormat;

/// The size at which a `Record::Counts` is flushed.
const RECORD_BYTES: usize = 256 << 10;

/// Writes the counts in `key_ranges[range_index]`, followed by their trailer.
pub fn write_partition(
    counts: &Counts,
    key_ranges: &[KeyRange],
    range_index: usize,
    input_stats: InputStats,
    output: &mut impl Write,
) -> Result<Totals> {
    let range = get_key_range(key_ranges, range_index)?;
    let mut write_record =
        |record: Record| record.write_line(range_index, key_ranges.len(), output);
    let mut lines = Vec::new();
    let mut totals = Totals::default();
    counts.for_each_in(range, |word, count| {
        totals.add(count.occurrences);
        LineFormat::Tsv.append(&mut lines, &word, count, counts.has_documents());
        if lines.len() >= RECORD_BYTES {
            write_record(Record::Counts(std::mem::take(&mut lines)))?;
        }
        Ok(())
    })?;
    write_record(Record::Counts(lines))?;
    write_record(Record::Trailer(PartitionTrailer { range_index, totals, input_stats }))?;
    Ok(totals)
}

pub fn get_key_range(key_ranges: &[KeyRange], range_index: usize) -> Result<&KeyRange> {
    key_ranges
        .get(range_index)
        .ok_or_else(|| corrupt_data_error(format!("key range {range_index} is out of bounds")))
}

pub struct MergedPartitions {
    pub counts: Counts,
    /// The sum of the partitions' trailers.
    pub trailer: PartitionTrailer,
}

/// Merges the counts in `records`. Fails unless they hold `partition_count` trailers, and the
/// counts add up to the totals in those trailers.
pub fn merge_partitions(
    counter: &Counter,
    records: impl Iterator<Item = Result<Record>>,
    partition_count: usize,
) -> Result<MergedPartitions> {
    let is_grouped = counter.options.group_by.is_some();
    let builder = counter.create_builder();
    let mut part = builder.create_part_writer();
    let mut received_totals = Totals::default();
    let mut merged_trailer = PartitionTrailer::default();
    let mut trailer_count = 0;
    for record in records {
        match record? {
            Record::Counts(lines) => {
                let text = simdutf8::basic::from_utf8(&lines).map_err(corrupt_data_error)?;
                for line in text.lines() {
                    let (key, count) = parse_line(line, is_grouped)
                        .ok_or_else(|| corrupt_data_error("a line has no count"))?;
                    received_totals.add(count.occurrences);
                    part.push(key.as_bytes(), count)?;
                }
            }
            Record::Trailer(trailer) => {
                merged_trailer.range_index = trailer.range_index;
                merged_trailer.totals = [merged_trailer.totals, trailer.totals].into_iter().sum();
                merged_trailer.input_stats.merge_read_stats(&trailer.input_stats);
                trailer_count += 1;
            }
            _ => return Err(corrupt_data_error("expected counts or a partition trailer")),
        }
    }
    if trailer_count != partition_count {
        let reason = format!("{trailer_count} of {partition_count} partitions arrived");
        return Err(corrupt_data_error(reason));
    }
    if received_totals != merged_trailer.totals {
        return Err(corrupt_data_error("the counts do not add up to the totals in their trailers"));
    }
    part.finish()?;
    Ok(MergedPartitions { counts: builder.finish(counter.provenance())?, trailer: merged_trailer })
}

/// Returns the key and the count. The key of grouped counts takes two columns.
fn parse_line(line: &str, is_grouped: bool) -> Option<(&str, Count)> {
    let word_start = if is_grouped { line.find(char::from(group::SEPARATOR))? + 1 } else { 0 };
    let (word, count) = LineFormat::parse_tsv(&line[word_start..])?;
    Some((&line[..word_start + word.len()], count))
}
