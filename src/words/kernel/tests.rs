//! Compares every operation of each kernel with a scalar iterator.

use fastrand::Rng;

use super::*;
use crate::words::is_separator;

const TEXT_BYTES: usize = 700;

test_each_kernel!(
    separators_are_found_among_all_bytes,
    positions_are_the_indexes_of_set_bits,
    first_bytes_are_gathered_from_any_offset,
    selected_spans_keep_their_order,
    spans_are_partitioned_by_length,
    equality_compares_every_byte,
);

fn repeat_with_seed(kernel: Kernel, check: impl Fn(Kernel, &mut Rng)) {
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        kernel.run(|kernel| check(kernel, &mut random));
    }
}

fn generate_bits(random: &mut Rng) -> u64 {
    let even = random.u64(..);
    let sparse = even & random.u64(..) & random.u64(..);
    [0, u64::MAX, even, sparse, !sparse][random.usize(..5)]
}

/// Spans in ascending order with random gaps, which wrap around near the end of the text.
fn generate_group(random: &mut Rng) -> Vec<Span> {
    let max_step = random.u32(1..40);
    let mut start = random.u32(..TEXT_BYTES as u32);
    let word_count = random.usize(..=GROUP);
    let next = || {
        start = (start + random.u32(..=max_step)) % (TEXT_BYTES as u32 - 7);
        [start, start + random.u32(1..20)]
    };
    std::iter::repeat_with(next).take(word_count).collect()
}

fn is_set(bits: u64, index: usize) -> bool {
    bits >> index & 1 == 1
}

fn separators_are_found_among_all_bytes(kernel: Kernel) {
    repeat_with_seed(kernel, |kernel, random| {
        let block = [(); GROUP].map(|()| random.u8(..));
        let bits = kernel.find_separators(&block);
        assert!((0..GROUP).all(|index| is_set(bits, index) == is_separator(block[index])));
    });
}

fn positions_are_the_indexes_of_set_bits(kernel: Kernel) {
    repeat_with_seed(kernel, |kernel, random| {
        let bits = generate_bits(random);
        let offset = random.u32(..u32::MAX - GROUP as u32);
        let mut output = [0; GROUP];
        kernel.expand_bit_positions(bits, offset, &mut output);
        let expected =
            (0..GROUP).filter(|&index| is_set(bits, index)).map(|index| offset + index as u32);
        assert!(output.starts_with(&Vec::from_iter(expected)));
    });
}

fn first_bytes_are_gathered_from_any_offset(kernel: Kernel) {
    repeat_with_seed(kernel, |kernel, random| {
        let text = [(); TEXT_BYTES].map(|()| random.u8(..));
        let group = generate_group(random);
        let mut output = [0; GROUP];
        kernel.gather_first_bytes(&text, &group, &mut output);
        for (bytes, [start, _]) in output.into_iter().zip(group) {
            assert_eq!(bytes.to_le_bytes(), text[start as usize..][..8]);
        }
    });
}

fn selected_spans_keep_their_order(kernel: Kernel) {
    repeat_with_seed(kernel, |kernel, random| {
        let group = generate_group(random);
        let bits = generate_bits(random) & u64::MAX.unbounded_shr((GROUP - group.len()) as u32);
        let mut output = [[0; 2]; GROUP];
        kernel.select_spans(&group, bits, &mut output);
        let expected = (0..GROUP).filter(|&index| is_set(bits, index)).map(|index| group[index]);
        assert!(output.starts_with(&Vec::from_iter(expected)));
    });
}

fn spans_are_partitioned_by_length(kernel: Kernel) {
    repeat_with_seed(kernel, |kernel, random| {
        let spans = generate_group(random);
        let length = random.u32(..20);
        let mut short = vec![[0; 2]; spans.len().next_multiple_of(8)];
        let mut long = short.clone();
        let short_count = kernel.partition_by_length(&spans, length, &mut short, &mut long);
        let (expected_short, expected_long): (Vec<Span>, Vec<Span>) =
            spans.iter().partition(|[start, end]| end - start <= length);
        assert_eq!(short[..short_count], expected_short);
        assert!(long.starts_with(&expected_long));
    });
}

fn equality_compares_every_byte(kernel: Kernel) {
    repeat_with_seed(kernel, |kernel, random| {
        let text = [(); 150].map(|()| random.u8(..2));
        let mut changed = text;
        let change = random.usize(..text.len());
        changed[change] += 1;
        for length in 0..text.len() {
            let word = &text[..length];
            assert_eq!(kernel.are_equal(word, &changed[..length]), length <= change);
            assert!(!kernel.are_equal(word, &text[..=length]));
        }
    });
}
