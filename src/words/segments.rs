//! Numbers the segments of a text, such as its documents, so that a token finds its own without a
//! branch.

use super::syntax::Span;

const BLOCK_BYTES: usize = u64::BITS as usize;

/// A bitmap of the offsets at which segments end, with a rank index.
#[derive(Default)]
pub struct SegmentMap {
    blocks: Vec<RankBlock>,
    /// The number of the segment that is open at the end of the text. Numbers continue from one
    /// text to the next, and wrap around.
    pub open_number: u32,
}

#[derive(Clone, Copy, Default)]
struct RankBlock {
    end_bits: u64,
    first_number: u32,
}

impl SegmentMap {
    pub fn starting_at(first_number: u32) -> Self {
        Self { blocks: Vec::new(), open_number: first_number }
    }

    /// Starts a text of `length` bytes whose segments end at `ends`. Equal ends count once.
    #[inline(always)]
    pub fn start_text(&mut self, length: usize, ends: impl Iterator<Item = usize>) {
        self.blocks.clear();
        self.blocks.resize(length / BLOCK_BYTES + 1, RankBlock::default());
        for end in ends {
            self.blocks[end / BLOCK_BYTES].end_bits |= 1 << (end % BLOCK_BYTES);
        }
        for block in &mut self.blocks {
            block.first_number = self.open_number;
            self.open_number = self.open_number.wrapping_add(block.end_bits.count_ones());
        }
    }

    /// Appends the number of the segment of each of `spans`. Inline it in `Kernel::run`, where a
    /// population count is one instruction.
    #[inline(always)]
    pub fn append_numbers(&self, spans: &[Span], numbers: &mut Vec<u32>) {
        let old_length = numbers.len();
        numbers.resize(old_length + spans.len(), 0);
        for (number, &[start, _]) in numbers[old_length..].iter_mut().zip(spans) {
            let block = self.blocks[start as usize / BLOCK_BYTES];
            let earlier_ends = block.end_bits << (!start as usize % BLOCK_BYTES);
            *number = block.first_number.wrapping_add(earlier_ends.count_ones());
        }
    }
}
