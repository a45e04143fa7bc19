//! The kernel for x86-64 since about 2013. Most operations are the portable ones, auto-vectorized.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_shuffle_epi8};
use std::is_x86_feature_detected as has_feature;

use super::portable::GROUP;

/// Separators differ in their low four bits, so a byte is one if it equals the entry at that index.
pub const SEPARATORS: [u8; 16] = *b" \0\0\0\0\0\0\0\0\t\n\0\x0c\r\0\0";

/// Proves that this CPU has the features that `detect` checks.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (has_feature!("avx2")
            && has_feature!("bmi1")
            && has_feature!("bmi2")
            && has_feature!("popcnt"))
        .then_some(Self(()))
    }

    #[inline(always)]
    pub fn run<T>(self, body: impl FnOnce(Self) -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn run_with_features<T>(cpu: Avx2, body: impl FnOnce(Avx2) -> T) -> T {
            body(cpu)
        }
        // SAFETY: `self` proves the features.
        unsafe { run_with_features(self, body) }
    }

    #[inline(always)]
    pub fn find_separators(self, block: &[u8; GROUP]) -> u64 {
        let table: __m256i = bytemuck::cast([SEPARATORS; 2]);
        let halves: [__m256i; 2] = bytemuck::cast(*block);
        let mut bits = 0;
        for bytes in halves.into_iter().rev() {
            // SAFETY: `self` proves the features.
            let half = unsafe {
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_shuffle_epi8(table, bytes), bytes))
            };
            bits = bits << 32 | u64::from(half as u32);
        }
        bits
    }
}
