//! The unit that passes from one stage of counting to the next.

use super::syntax::Span;

/// Documents are numbered in ascending order within a thread, from 1.
pub type DocumentId = u32;

/// Words or n-grams, in the order of their starts. A batch may span many documents.
#[derive(Clone, Copy)]
pub struct KeyBatch<'a> {
    pub text: &'a [u8],
    pub spans: &'a [Span],
    /// The document of each key. Empty if no stage needs documents.
    pub documents: &'a [DocumentId],
}

impl<'a> KeyBatch<'a> {
    /// Returns the first `count` keys, and the others.
    #[inline]
    pub fn split_at(self, count: usize) -> (Self, Self) {
        let spans = self.spans.split_at(count);
        let documents = self.documents.split_at(count.min(self.documents.len()));
        (
            Self { spans: spans.0, documents: documents.0, ..self },
            Self { spans: spans.1, documents: documents.1, ..self },
        )
    }
}
