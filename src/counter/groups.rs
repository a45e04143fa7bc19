//! Prefixes each key with its group.
//!
//! A whole group name would make every key long. So within a thread, the first groups get a code of
//! one byte, which is replaced with the name when the thread's counts are complete.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::counts::{Counts, CountsBuilder};
use crate::error::{Error, Result};
use crate::group::{SEPARATOR, split_key};
use crate::input::Chunk;
use crate::key_range::KeyRange;
use crate::words::documents::TextBreak;
use crate::words::key_batch::{DocumentId, KeyBatch};
use crate::words::padded::{PADDING, Padded};
use crate::words::split::Span;

/// The code of all later groups, which their name and a separator follow. No key may have 0xFF,
/// and this code's key range must end at a valid byte.
const NAME_FOLLOWS: u8 = 0xFD;

const MAX_GROUPS: usize = 1_000_000;

/// The memory of a group besides copies of its name, here and in the statistics.
const GROUP_OVERHEAD_BYTES: usize = 256;
const NAME_COPIES: usize = 4;

/// A batch of prefixed keys ends after this many bytes.
const BATCH_BYTES: usize = 32 << 10;

pub struct GroupPrefixer {
    indexes: HashMap<Arc<str>, usize>,
    groups: Vec<Group>,
    /// The prefixes of all groups, followed by padding.
    prefixes: Vec<u8>,
    remaining_bytes: usize,
    /// The prefix of each document of the current text, from `first_document` on.
    document_prefixes: Vec<Span>,
    first_document: DocumentId,
    text: Vec<u8>,
    spans: Vec<Span>,
}

struct Group {
    name: Arc<str>,
    prefix: Span,
    document_count: u64,
}

impl GroupPrefixer {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            indexes: HashMap::default(),
            groups: Vec::new(),
            prefixes: vec![0; PADDING],
            remaining_bytes: max_bytes,
            document_prefixes: Vec::new(),
            first_document: 0,
            text: Vec::new(),
            spans: Vec::new(),
        }
    }

    /// Finds the group of each document of `chunk`, whose text has `breaks`.
    pub fn start_chunk(
        &mut self,
        chunk: &Chunk,
        breaks: &[TextBreak],
        first_document: DocumentId,
    ) -> Result<()> {
        self.first_document = first_document;
        self.document_prefixes.clear();
        let structure = chunk.get_structure();
        let record_ends = structure.record_ends.unwrap_or_default();
        let document_ends = breaks.iter().filter(|it| it.ends_document).map(|it| Some(it.offset));
        let mut record_index = 0;
        let mut group_index = 0;
        for end in document_ends.chain(structure.continues.then_some(None)) {
            while record_index + 1 < record_ends.len() && Some(record_ends[record_index]) < end {
                record_index += 1;
            }
            let name = chunk.get_group(record_index);
            if self.groups.get(group_index).is_none_or(|previous| *previous.name != *name) {
                group_index = self.find_or_insert(name)?;
            }
            let group = &mut self.groups[group_index];
            group.document_count += u64::from(end.is_some());
            self.document_prefixes.push(group.prefix);
        }
        Ok(())
    }

    fn find_or_insert(&mut self, name: &str) -> Result<usize> {
        if let Some(&index) = self.indexes.get(name) {
            return Ok(index);
        }
        let index = self.groups.len();
        validate_group_count(index + 1)?;
        let bytes = GROUP_OVERHEAD_BYTES + NAME_COPIES * name.len();
        self.remaining_bytes = self.remaining_bytes.checked_sub(bytes).ok_or_else(|| {
            let problem = format!("is too small for over {index} groups; raise it, or use fewer");
            Error::setting("memory", problem)
        })?;
        let start = self.prefixes.len() - PADDING;
        self.prefixes.truncate(start);
        self.prefixes.push(index.min(NAME_FOLLOWS.into()) as u8);
        if index >= NAME_FOLLOWS.into() {
            self.prefixes.extend(name.bytes().chain([SEPARATOR]));
        }
        let prefix = [start as u32, self.prefixes.len() as u32];
        self.prefixes.extend([0; PADDING]);
        let name = Arc::<str>::from(name);
        self.indexes.insert(name.clone(), index);
        self.groups.push(Group { name, prefix, document_count: 0 });
        Ok(index)
    }

    /// Takes keys from the front of `keys`, and returns them with their prefixes.
    #[inline(always)]
    pub fn take_prefixed<'a, 'b: 'a>(&'a mut self, keys: &mut KeyBatch<'b>) -> KeyBatch<'a> {
        self.spans.resize(keys.spans.len(), [0, 0]);
        let mut length = 0;
        let mut key_count = 0;
        let inputs = keys.spans.iter().zip(keys.documents);
        for (span, (&key, document)) in self.spans.iter_mut().zip(inputs) {
            // An earlier document is from the previous chunk of the same file and group.
            let index = document.saturating_sub(self.first_document) as usize;
            let prefix = Padded::from_span(&self.prefixes, self.document_prefixes[index]);
            let key = Padded::from_span(keys.text, key);
            let end = length + prefix.len() + key.len();
            if self.text.len() < end + PADDING {
                self.text.resize(end + PADDING, 0);
            }
            prefix.copy_to(&mut self.text[length..]);
            key.copy_to(&mut self.text[length + prefix.len()..]);
            *span = [length as u32, end as u32];
            length = end;
            key_count += 1;
            if length > BATCH_BYTES {
                break;
            }
        }
        let taken;
        (taken, *keys) = keys.split_at(key_count);
        KeyBatch { text: &self.text, spans: &self.spans[..key_count], ..taken }
    }

    /// Adds `prefixed` to `builder` with group names in place of codes. Returns each group's number
    /// of documents.
    pub fn finish(
        self,
        prefixed: &Counts,
        builder: &CountsBuilder,
    ) -> Result<BTreeMap<String, u64>> {
        let mut coded: Vec<_> = (0..NAME_FOLLOWS).zip(&self.groups).collect();
        coded.sort_by_key(|(_, group)| &group.name);
        let mut coded_run = builder.start_run();
        for (code, group) in coded {
            let mut key = Vec::from_iter(group.name.bytes().chain([SEPARATOR]));
            let word_start = key.len();
            prefixed.for_each_in(&get_code_range(code), |prefixed_key, count| {
                let word = prefixed_key.skip_bytes(1);
                let length = word_start + word.len();
                key.resize(key.len().max(length + PADDING), 0);
                word.copy_to(&mut key[word_start..]);
                coded_run.push(Padded::new(&key, length), count)
            })?;
        }
        builder.add_run(coded_run)?;
        let mut named_run = builder.start_run();
        prefixed.for_each_in(&get_code_range(NAME_FOLLOWS), |prefixed_key, count| {
            named_run.push(prefixed_key.skip_bytes(1), count)
        })?;
        builder.add_run(named_run)?;
        Ok(self.groups.iter().map(|it| (it.name.to_string(), it.document_count)).collect())
    }
}

fn get_code_range(code: u8) -> KeyRange {
    KeyRange { start: vec![code], end: Some(vec![code + 1]) }
}

/// The inverse of `take_prefixed`.
pub fn strip_prefix(key: &[u8]) -> &[u8] {
    if key[0] == NAME_FOLLOWS { split_key(key).1 } else { &key[1..] }
}

pub fn validate_group_count(group_count: usize) -> Result<()> {
    if group_count > MAX_GROUPS {
        let problem = format!("has over {MAX_GROUPS} values; choose a column that has fewer");
        return Err(Error::setting("group_by", problem));
    }
    Ok(())
}
