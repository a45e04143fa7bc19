//! Builds the mutations of Bigtable's data API.

use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::mutation::{
    self, DeleteFromColumn, SetCell,
};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::{
    MutateRowsRequest, Mutation, TimestampRange,
};
use prost::Message;

use crate::store::{CellMutation, FAMILY, Timestamp};

pub const MICROS_PER_MILLI: i64 = 1000;
const SERVER_TIME: i64 = -1;

/// The protobuf keys of the length-delimited fields of a request and of its entries.
const ENTRIES_FIELD: u8 = 2 << 3 | 2;
const ROW_KEY_FIELD: u8 = 1 << 3 | 2;
const MUTATIONS_FIELD: u8 = 2 << 3 | 2;

/// An upper bound for the entry of a typical row, for preallocation.
const TYPICAL_ENTRY_BYTES: usize = 64;

/// Encodes `request` with one entry per row, which leaves each mutated column with only the new
/// cell, or with none.
///
/// prost encodes each mutation, but the entries are framed here: filling in `request.entries`
/// takes five allocations per row, and even a reused entry adds about 20% to a load's CPU time.
pub fn encode_request(
    request: &MutateRowsRequest,
    rows: &[&[CellMutation]],
    timestamp: Timestamp,
) -> Vec<u8> {
    let mut encoded = request.encode_to_vec();
    encoded.reserve(rows.len() * TYPICAL_ENTRY_BYTES);
    let mut sets = SetCellCache { micros: timestamp * MICROS_PER_MILLI, entries: Vec::new() };
    let mut entry = Vec::new();
    for mutations in rows {
        entry.clear();
        append_field(&mut entry, ROW_KEY_FIELD, mutations[0].key);
        for mutation in *mutations {
            if let Some(old_timestamp) = mutation.replaces {
                let delete_mutation =
                    build_delete(mutation.column, Some(old_timestamp.max(timestamp)));
                append_field(&mut entry, MUTATIONS_FIELD, &delete_mutation.encode_to_vec());
            }
            if let Some(value) = mutation.value {
                append_field(&mut entry, MUTATIONS_FIELD, sets.encode_set(mutation.column, value));
            }
        }
        append_field(&mut encoded, ENTRIES_FIELD, &entry);
    }
    encoded
}

#[inline]
fn append_field(message: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    message.push(field);
    prost::encode_length_delimiter(bytes.len(), message).expect("a Vec grows as needed");
    message.extend_from_slice(bytes);
}

/// SetCell mutations of one column and width differ only in their last bytes, the value.
struct SetCellCache<'a> {
    micros: i64,
    entries: Vec<EncodedSetCell<'a>>,
}

struct EncodedSetCell<'a> {
    column: &'a [u8],
    width: usize,
    bytes: Vec<u8>,
}

impl<'a> SetCellCache<'a> {
    /// More than a row has columns, unless all of its batch counts are rewritten.
    const CAPACITY: usize = 8;

    fn encode_set(&mut self, column: &'a [u8], value: &[u8]) -> &[u8] {
        let width = value.len();
        let cached_index =
            self.entries.iter().position(|set| set.width == width && set.column == column);
        let index = cached_index.unwrap_or_else(|| {
            self.entries.truncate(Self::CAPACITY - 1);
            let bytes = build_set(column, value, self.micros).encode_to_vec();
            self.entries.push(EncodedSetCell { column, width, bytes });
            self.entries.len() - 1
        });
        let bytes = &mut self.entries[index].bytes;
        let start = bytes.len() - width;
        bytes[start..].copy_from_slice(value);
        bytes
    }
}

/// Leaves `column` with one cell that has a server timestamp, or with none.
pub fn build_overwrite(column: &[u8], value: Option<&[u8]>) -> Vec<Mutation> {
    let mut mutations = vec![build_delete(column, None)];
    mutations.extend(value.map(|value| build_set(column, value, SERVER_TIME)));
    mutations
}

fn build_set(column: &[u8], value: &[u8], micros: i64) -> Mutation {
    let cell = SetCell {
        family_name: FAMILY.into(),
        column_qualifier: column.into(),
        timestamp_micros: micros,
        value: value.into(),
    };
    Mutation { mutation: Some(mutation::Mutation::SetCell(cell)) }
}

/// Deletes the cells with timestamps up to and including `last`, or all if it is `None`.
fn build_delete(column: &[u8], last: Option<Timestamp>) -> Mutation {
    let end = last.and_then(|last| (last + 1).checked_mul(MICROS_PER_MILLI));
    let time_range =
        end.map(|end| TimestampRange { start_timestamp_micros: 0, end_timestamp_micros: end });
    let cells = DeleteFromColumn {
        family_name: FAMILY.into(),
        column_qualifier: column.into(),
        time_range,
    };
    Mutation { mutation: Some(mutation::Mutation::DeleteFromColumn(cells)) }
}

#[cfg(test)]
mod tests {
    use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::mutate_rows_request::Entry;

    use super::*;

    #[test]
    fn entries_decode_to_what_the_library_would_have_built() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..400).map(|_| random.u8(..)).collect();
        let mut rows = Vec::new();
        let mut expected = MutateRowsRequest { table_name: "words".into(), ..Default::default() };
        let request = expected.clone();
        for _ in 0..500 {
            let key = &bytes[..random.usize(1..200)];
            let mut entry = Entry { row_key: key.into(), ..Default::default() };
            let mut mutations = Vec::new();
            for _ in 0..random.usize(1..4) {
                let column = &bytes[random.usize(..4)..][..5];
                let value = &bytes[random.usize(..200)..][..[0, 4, 8, 200][random.usize(..4)]];
                let value = random.bool().then_some(value);
                let replaces = random.bool().then(|| random.i64(..14));
                mutations.push(CellMutation { key, column, value, replaces });
                entry.mutations.extend(
                    replaces.map(|old_timestamp| build_delete(column, Some(old_timestamp.max(7)))),
                );
                entry.mutations.extend(value.map(|value| build_set(column, value, 7000)));
            }
            rows.push(mutations);
            expected.entries.push(entry);
        }
        let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
        assert!(
            MutateRowsRequest::decode(&*encode_request(&request, &rows, 7)).unwrap() == expected
        );
    }
}
