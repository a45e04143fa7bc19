//! The kernel for AVX-512, whose vectors hold 64 bytes of text or 8 spans.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::is_x86_feature_detected as has_feature;

use bytemuck::{Pod, cast};

use super::avx2::{Avx2, SEPARATORS};
use super::portable::{self, GROUP};
use crate::words::syntax::Span;

/// Bytes per vector.
const WIDTH: usize = size_of::<__m512i>();

/// Spans per vector.
const LANES: usize = WIDTH / size_of::<Span>();

/// Proves that this CPU has the features that `detect` checks.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let is_wide =
            has_feature!("avx512f") && has_feature!("avx512bw") && has_feature!("avx512vl");
        (Avx2::detect().is_some() && is_wide).then_some(Self(()))
    }

    /// CPUs before Ice Lake, which lack VBMI2, lose more to clock throttling than they gain.
    pub fn is_beneficial(self) -> bool {
        has_feature!("avx512vbmi2")
    }

    #[inline(always)]
    pub fn run<T>(self, body: impl FnOnce(Self) -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn run_with_features<T>(cpu: Avx512, body: impl FnOnce(Avx512) -> T) -> T {
            body(cpu)
        }
        // SAFETY: `self` proves the features.
        unsafe { run_with_features(self, body) }
    }

    #[inline(always)]
    pub fn find_separators(self, block: &[u8; GROUP]) -> u64 {
        let table = cast([SEPARATORS; 4]);
        let bytes = cast(*block);
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cmpeq_epi8_mask(_mm512_shuffle_epi8(table, bytes), bytes) }
    }

    #[inline(always)]
    pub fn expand_bit_positions(self, bits: u64, offset: u32, output: &mut [u32; GROUP]) {
        let all: [u32; GROUP] = std::array::from_fn(|bit| offset + bit as u32);
        let quarters: [__m512i; 4] = cast(all);
        let mut count = 0;
        for (quarter, bits) in quarters.into_iter().zip(cast::<u64, [u16; 4]>(bits)) {
            // SAFETY: `self` proves the features.
            let set: [u32; 16] = cast(unsafe { _mm512_maskz_compress_epi32(bits, quarter) });
            output[count..count + 16].copy_from_slice(&set);
            count += bits.count_ones() as usize;
        }
    }

    /// Eight words usually lie within two vectors of text, from which two shuffles extract them.
    #[inline(always)]
    pub fn gather_first_bytes(self, text: &[u8], group: &[Span], output: &mut [u64; GROUP]) {
        let (vectors, rest) = group.as_chunks::<LANES>();
        for (spans, output) in vectors.iter().zip(output.as_chunks_mut::<LANES>().0) {
            match self.shuffle_first_bytes(text, spans) {
                Some(bytes) => *output = cast(bytes),
                None => portable::gather_first_bytes(text, spans, output),
            }
        }
        portable::gather_first_bytes(text, rest, &mut output[vectors.len() * LANES..]);
    }

    #[inline(always)]
    fn shuffle_first_bytes(self, text: &[u8], spans: &[Span; LANES]) -> Option<__m512i> {
        let [first, _] = spans[0];
        let window = text.get(first as usize..first as usize + 2 * WIDTH)?;
        let [low, high]: [__m512i; 2] = bytemuck::pod_read_unaligned(window);
        // SAFETY: `self` proves the features.
        unsafe {
            let extract_starts = self.extract_starts(cast(*spans));
            let offsets = _mm512_sub_epi64(extract_starts, _mm512_set1_epi64(first.into()));
            if _mm512_cmpgt_epu64_mask(offsets, _mm512_set1_epi64(2 * WIDTH as i64 - 8)) != 0 {
                return None;
            }
            // The bytes straddle the lane that they start in and the next.
            let lanes = _mm512_srli_epi64::<3>(offsets);
            let next_lanes = _mm512_add_epi64(lanes, _mm512_set1_epi64(1));
            let bits_before = _mm512_srli_epi64::<58>(_mm512_slli_epi64::<61>(offsets));
            let bits_within = _mm512_sub_epi64(_mm512_set1_epi64(64), bits_before);
            let head = _mm512_srlv_epi64(_mm512_permutex2var_epi64(low, lanes, high), bits_before);
            let tail = _mm512_permutex2var_epi64(low, next_lanes, high);
            Some(_mm512_or_si512(head, _mm512_sllv_epi64(tail, bits_within)))
        }
    }

    #[inline(always)]
    pub fn select_spans(self, group: &[Span], bits: u64, output: &mut [Span; GROUP]) {
        let mut count = 0;
        for (spans, bits) in group.chunks(LANES).zip(bits.to_le_bytes()) {
            count += self.compress(self.load(spans), bits, &mut output[count..]);
        }
    }

    #[inline(always)]
    pub fn partition_by_length(
        self,
        spans: &[Span],
        length: u32,
        short: &mut [Span],
        long: &mut [Span],
    ) -> usize {
        let mut short_count = 0;
        let mut long_count = 0;
        for vector in spans.chunks(LANES) {
            let present = u8::MAX >> (LANES - vector.len());
            let spans = self.load(vector);
            // SAFETY: `self` proves the features.
            let are_long = unsafe {
                let lengths =
                    _mm512_sub_epi64(_mm512_srli_epi64::<32>(spans), self.extract_starts(spans));
                _mm512_cmpgt_epu64_mask(lengths, _mm512_set1_epi64(length.into()))
            };
            short_count += self.compress(spans, present & !are_long, &mut short[short_count..]);
            long_count += self.compress(spans, are_long, &mut long[long_count..]);
        }
        short_count
    }

    #[inline(always)]
    pub fn are_equal(self, a: &[u8], b: &[u8]) -> bool {
        if a.len() != b.len() || a.len() > 2 * WIDTH {
            return a == b;
        }
        let half = a.len() / 2;
        self.compare_bytes(&a[..half], &b[..half]) | self.compare_bytes(&a[half..], &b[half..]) == 0
    }

    #[inline(always)]
    fn compare_bytes(self, a: &[u8], b: &[u8]) -> u64 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cmpneq_epi8_mask(self.load(a), self.load(b)) }
    }

    #[inline(always)]
    fn extract_starts(self, spans: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_and_si512(spans, _mm512_set1_epi64(u32::MAX.into())) }
    }

    /// Loads as much of `items` as fits, padded with zeros.
    #[inline(always)]
    fn load<T: Pod>(self, items: &[T]) -> __m512i {
        let bytes = size_of_val(items).min(WIDTH) as u32;
        // SAFETY: `self` proves the features, and the mask leaves out every byte after `items`.
        unsafe { _mm512_maskz_loadu_epi8(_bzhi_u64(u64::MAX, bytes), items.as_ptr().cast()) }
    }

    /// Writes the `spans` whose bit is set in `bits` to the front of `output`, and returns their
    /// number.
    #[inline(always)]
    fn compress(self, spans: __m512i, bits: u8, output: &mut [Span]) -> usize {
        // SAFETY: `self` proves the features.
        let kept: [Span; LANES] = cast(unsafe { _mm512_maskz_compress_epi64(bits, spans) });
        output[..LANES].copy_from_slice(&kept);
        bits.count_ones() as usize
    }
}
