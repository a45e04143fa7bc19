//! Plain text, cut between words or between documents.

use super::chunker::{Chunker, Cut, PendingBytes};
use crate::error::InputProblem;
use crate::input::boundary::Boundary;
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::reader::FormatReader;
use crate::words::rules::WordRules;
use crate::words::{MAX_WORD_BYTES, Per, utf8};

/// A cut within a document locks other threads out of the file, so a chunk first grows to this
/// multiple of `chunk_size`.
const MAX_CHUNK_GROWTH: usize = 8;

pub struct PlainTextReader<'a> {
    chunker: Chunker<'a>,
    context: &'a ReadContext<'a>,
}

impl<'a> PlainTextReader<'a> {
    pub fn new(chunker: Chunker<'a>, context: &'a ReadContext) -> Result<Self, InputProblem> {
        if context.unit == Some(Per::Record) {
            return Err(InputProblem::NoRecords);
        }
        Ok(Self { chunker, context })
    }
}

impl FormatReader for PlainTextReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        chunk.content = ChunkContent::Text;
        self.chunker.fill_chunk(chunk, |pending| find_cut(&pending, self.context))
    }
}

/// The boundary at which a text can pass to another thread, if there is one.
pub fn get_document_boundary(context: &ReadContext) -> Option<Boundary> {
    match context.unit {
        None => Some(get_token_boundary(context.rules)),
        Some(Per::Line) => Some(Boundary::Line),
        Some(Per::Paragraph) => Some(Boundary::Paragraph),
        Some(Per::Record | Per::File) => None,
    }
}

/// The finest boundary at which `rules` allow a cut.
fn get_token_boundary(rules: &WordRules) -> Boundary {
    if rules.needs_whole_lines() { Boundary::Line } else { Boundary::Word }
}

fn find_cut(pending: &PendingBytes, context: &ReadContext) -> Result<Option<Cut>, InputProblem> {
    let &PendingBytes { bytes, searched_length, offset } = pending;
    let find_last = |boundary: Boundary| boundary.find_last(bytes, searched_length);
    if let Some(end) = get_document_boundary(context).and_then(find_last) {
        return Ok(Some(Cut::at(end)));
    }
    let continues = context.unit.is_some();
    let may_grow = matches!(context.unit, Some(Per::Paragraph | Per::File));
    if may_grow && bytes.len() < MAX_CHUNK_GROWTH * context.chunk_size {
        return Ok(None);
    }
    if continues && let Some(end) = find_last(get_token_boundary(context.rules)) {
        return Ok(Some(Cut { continues, ..Cut::at(end) }));
    }
    if context.rules.needs_whole_lines() {
        context.validate_record_length(bytes.len(), offset)?;
    } else if bytes.len() > 2 * MAX_WORD_BYTES {
        return Ok(Some(Cut { continues, ..cut_long_token(bytes, context.rules) }));
    }
    Ok(None)
}

fn cut_long_token(token: &[u8], rules: &WordRules) -> Cut {
    if let Some(end) = rules.find_last_boundary(token) {
        return Cut::at(end);
    }
    // The word is too long to count. The chunks overlap so that each has more than `MAX_WORD_BYTES`
    // bytes of it, and neither counts its part as a word.
    let end = utf8::complete_prefix_length(token);
    Cut { next_start: utf8::complete_prefix_length(&token[..end - MAX_WORD_BYTES]), ..Cut::at(end) }
}
