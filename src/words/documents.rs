//! Finds where the documents of a text end.

use std::ops::Range;

use super::options::Per;

/// An offset between tokens that no n-gram spans.
#[derive(Clone, Copy)]
pub struct TextBreak {
    pub offset: usize,
    /// Otherwise only one of several selected fields ends, and the document continues.
    pub ends_document: bool,
}

/// What the format says about a text. The default is a whole file of plain text.
#[derive(Clone, Copy, Default)]
pub struct TextStructure<'a> {
    /// `None` for plain text.
    pub record_ends: Option<&'a [usize]>,
    pub field_ends: &'a [usize],
    /// The last document continues in the next text.
    pub continues: bool,
}

/// Splits the texts of one thread. A document that spans texts arrives without interruption.
pub struct DocumentSplitter {
    unit: Option<Per>,
    breaks: Vec<TextBreak>,
    document_has_text: bool,
    line_has_text: bool,
    /// The last byte of the previous text, if its document continues.
    last_byte: Option<u8>,
}

impl DocumentSplitter {
    /// If `unit` is `None`, a document ends only with a text.
    pub fn new(unit: Option<Per>) -> Self {
        Self {
            unit,
            breaks: Vec::new(),
            document_has_text: false,
            line_has_text: false,
            last_byte: None,
        }
    }

    /// Returns the breaks of `text` in ascending order.
    pub fn find_breaks(&mut self, text: &[u8], structure: TextStructure) -> &[TextBreak] {
        let TextStructure { record_ends, mut field_ends, continues } = structure;
        self.breaks.clear();
        match (self.unit, record_ends) {
            (None, _) => self.split_range(text, 0..text.len(), continues),
            (Some(Per::Record | Per::Line | Per::Paragraph), Some(record_ends)) => {
                let mut start = 0;
                for &end in record_ends {
                    while let Some(&field_end) = field_ends.first().filter(|&&next| next <= end) {
                        field_ends = &field_ends[1..];
                        if field_end < end {
                            self.end_field(text, start..field_end);
                            start = field_end;
                        }
                    }
                    self.split_range(text, start..end, false);
                    start = end;
                }
            }
            (Some(_), _) => {
                let to_break = |&offset| TextBreak { offset, ends_document: false };
                self.breaks.extend(field_ends.iter().map(to_break));
                self.split_range(text, 0..text.len(), continues);
            }
        }
        &self.breaks
    }

    fn splits_lines(&self) -> bool {
        matches!(self.unit, Some(Per::Line | Per::Paragraph))
    }

    fn end_field(&mut self, text: &[u8], range: Range<usize>) {
        if self.splits_lines() {
            self.split_lines(text, range, false);
        } else {
            self.breaks.push(TextBreak { offset: range.end, ends_document: false });
        }
    }

    #[inline]
    fn split_range(&mut self, text: &[u8], range: Range<usize>, continues: bool) {
        if self.splits_lines() {
            self.split_lines(text, range, continues);
        } else if !continues {
            self.breaks.push(TextBreak { offset: range.end, ends_document: true });
        }
    }

    /// Splits `range` of `text` into lines or paragraphs. Blank ones are not documents.
    fn split_lines(&mut self, text: &[u8], range: Range<usize>, continues: bool) {
        let mut line_start = range.start;
        for line_end in memchr::memchr2_iter(b'\n', b'\r', &text[range.clone()]) {
            let line_end = range.start + line_end;
            self.scan_line(&text[line_start..line_end]);
            let is_end_of_crlf = text[line_end] == b'\n' && self.last_byte == Some(b'\r');
            let is_blank_line = !self.line_has_text && !is_end_of_crlf;
            line_start = line_end + 1;
            self.line_has_text = false;
            self.last_byte = Some(text[line_end]);
            if is_blank_line || self.unit == Some(Per::Line) {
                self.end_document(line_start);
            }
        }
        self.scan_line(&text[line_start..range.end]);
        if !continues {
            self.line_has_text = false;
            self.last_byte = None;
            self.end_document(range.end);
        }
    }

    /// Updates the state with a line, or a part of one, without its terminator.
    #[inline]
    fn scan_line(&mut self, line: &[u8]) {
        // From the end, which has fewer spaces than an indented start.
        self.line_has_text |= !line.trim_ascii_end().is_empty();
        self.document_has_text |= self.line_has_text;
        self.last_byte = line.last().copied().or(self.last_byte);
    }

    #[inline]
    fn end_document(&mut self, offset: usize) {
        if std::mem::take(&mut self.document_has_text) {
            self.breaks.push(TextBreak { offset, ends_document: true });
        }
    }
}
