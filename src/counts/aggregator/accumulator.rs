//! The value that a hash table stores for a word. The tables are monomorphized for each kind, so
//! counting words alone pays nothing for documents.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use crate::counts::count::Count;
use crate::words::key_batch::DocumentId;

pub trait Accumulator: Pod + Default {
    const HAS_DOCUMENTS: bool;

    /// What the tables carry along with each occurrence.
    type Document: Copy + Default;

    /// The document of the key at `index` of a batch.
    fn get_document(documents: &[DocumentId], index: usize) -> Self::Document;

    /// Returns `self` unchanged if `occurrences == 0`. No input is large enough to overflow it.
    /// A word's documents must come in ascending order.
    fn add_occurrences(self, occurrences: u64, document: Self::Document) -> Self;

    /// Combines two accumulators of one word. With documents, one of them must be empty.
    fn merge(self, other: Self) -> Self;

    fn to_count(self) -> Count;

    /// Whether the word's latest occurrence was in `document`.
    fn was_last_seen_in(self, document: DocumentId) -> bool;
}

/// Counts only occurrences.
impl Accumulator for u64 {
    const HAS_DOCUMENTS: bool = false;

    type Document = ();

    #[inline(always)]
    fn get_document(_: &[DocumentId], _: usize) {}

    #[inline(always)]
    fn add_occurrences(self, occurrences: u64, (): ()) -> Self {
        self + occurrences
    }

    fn merge(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn to_count(self) -> Count {
        self.into()
    }

    #[inline(always)]
    fn was_last_seen_in(self, _: DocumentId) -> bool {
        false
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct WithDocuments {
    occurrences: u64,
    documents: u32,
    last_document: DocumentId,
}

impl Accumulator for WithDocuments {
    const HAS_DOCUMENTS: bool = true;

    type Document = DocumentId;

    #[inline(always)]
    fn get_document(documents: &[DocumentId], index: usize) -> DocumentId {
        documents[index]
    }

    #[inline(always)]
    fn add_occurrences(self, occurrences: u64, document: DocumentId) -> Self {
        let last_document = select_unpredictable(occurrences > 0, document, self.last_document);
        Self {
            occurrences: self.occurrences + occurrences,
            documents: self.documents + u32::from(last_document != self.last_document),
            last_document,
        }
    }

    fn merge(self, other: Self) -> Self {
        if self.occurrences > 0 { self } else { other }
    }

    #[inline(always)]
    fn to_count(self) -> Count {
        Count { occurrences: self.occurrences, documents: self.documents.into() }
    }

    #[inline(always)]
    fn was_last_seen_in(self, document: DocumentId) -> bool {
        self.last_document == document
    }
}
