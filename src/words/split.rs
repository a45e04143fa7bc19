//! Finds the words of a text, 64 bytes at a time and without a branch per word.

use super::kernel::{GROUP, Kernel};
pub use super::syntax::Span;

/// Bytes per batch: few enough for a batch's spans and keys to stay in the first-level cache.
const WINDOW_BYTES: usize = 31 * GROUP;

/// The maximum number of spans in one batch.
pub const BATCH: usize = WINDOW_BYTES / 2 + 1;

/// The offsets where words start or end: at most one a byte, and one from the previous batch.
type Edges = [u32; WINDOW_BYTES + 1];

/// Calls `visitor` with batches of the words of `text`, which must be under 4 GiB.
pub fn split<E>(
    text: &[u8],
    kernel: Kernel,
    mut visitor: impl FnMut(&[Span]) -> Result<(), E>,
) -> Result<(), E> {
    let mut edges: Edges = [0; _];
    let mut edge_count = 0;
    let (full_blocks, tail) = text.split_at(text.len() / GROUP * GROUP);
    // The padding also ends the last word.
    let mut last_block = [b' '; GROUP];
    last_block[..tail.len()].copy_from_slice(tail);
    let mut offset = 0;
    for window in full_blocks.chunks(WINDOW_BYTES).chain([&last_block[..]]) {
        edge_count = kernel.run(
            #[inline(always)]
            |kernel| find_edges(kernel, window, offset, &mut edges, edge_count),
        );
        offset += window.len() as u32;
        let (spans, unfinished) = edges[..edge_count].as_chunks();
        visitor(spans)?;
        edge_count = unfinished.len();
        edges[0] = unfinished.first().copied().unwrap_or(0);
    }
    Ok(())
}

/// Appends the offsets at which words start and end to the first `edge_count` of `edges`, and
/// returns the new count.
#[inline(always)]
fn find_edges(
    kernel: Kernel,
    window: &[u8],
    mut offset: u32,
    edges: &mut Edges,
    mut edge_count: usize,
) -> usize {
    let mut inside_word = edge_count as u64 & 1;
    let (blocks, _) = window.as_chunks();
    for block in blocks {
        let word_bytes = !kernel.find_separators(block);
        let edge_bits = word_bytes ^ (word_bytes << 1 | inside_word);
        inside_word = word_bytes >> 63;
        let output = edges[edge_count..].first_chunk_mut().expect("a byte has at most one edge");
        kernel.expand_bit_positions(edge_bits, offset, output);
        edge_count += edge_bits.count_ones() as usize;
        offset += GROUP as u32;
    }
    edge_count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::kernel::test_each_kernel;
    use crate::words::syntax::is_separator;

    test_each_kernel!(split_matches_the_scalar_splitter);

    fn split_matches_the_scalar_splitter(kernel: Kernel) {
        let mut random = fastrand::Rng::with_seed(1);
        let lengths =
            (0..200).chain(WINDOW_BYTES - 70..WINDOW_BYTES + 70).chain([5 * WINDOW_BYTES]);
        for (length, density) in lengths.flat_map(|length| [0, 2, 10, 60].map(|d| (length, d))) {
            let byte = |index: usize| match density {
                0 => b"a "[index % 2],
                _ if random.u8(..density) == 0 => b" \t\n\r\x0c"[random.usize(..5)],
                _ => random.u8(..),
            };
            let text: Vec<u8> = (0..length).map(byte).collect();
            let expected: Vec<_> =
                text.split(|byte| is_separator(*byte)).filter(|word| !word.is_empty()).collect();
            let mut words = Vec::new();
            let Ok(()) = split::<!>(&text, kernel, |spans| {
                assert!(spans.len() <= BATCH);
                words.extend(spans.iter().map(|&[start, end]| &text[start as usize..end as usize]));
                Ok(())
            });
            assert_eq!(words, expected);
        }
    }
}
