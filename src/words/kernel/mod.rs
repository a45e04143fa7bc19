//! The operations of counting that use SIMD instructions, selected at run time.
//!
//! Each operation has a portable implementation, which defines its result.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
#[cfg(test)]
mod tests;

use super::syntax::Span;

pub use portable::GROUP;

/// Defines `with_portable`, `with_avx2` and `with_avx512` tests for each `fn(Kernel)`. The last two
/// are ignored, so that a CPU without the feature reports them as skipped. `scripts/test` runs those
/// that the CPU supports.
#[cfg(test)]
macro_rules! test_each_kernel {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::words::kernel::Kernel;

            #[test]
            fn with_portable() {
                super::$test(Kernel::Portable);
            }

            #[test]
            #[ignore = "needs a CPU with AVX2"]
            fn with_avx2() {
                super::$test(Kernel::available().nth(1).expect("this CPU lacks AVX2"));
            }

            #[test]
            #[ignore = "needs a CPU with AVX-512"]
            fn with_avx512() {
                super::$test(Kernel::available().nth(2).expect("this CPU lacks AVX-512"));
            }
        }
    )+};
}
#[cfg(test)]
pub(crate) use test_each_kernel;

/// An instruction set. Holding a value proves that this CPU supports it.
#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
}

impl Kernel {
    /// The kernels that this CPU supports, in the order of the variants.
    pub fn available() -> impl Iterator<Item = Self> {
        let kernels = [
            Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
        ];
        kernels.into_iter().flatten()
    }

    pub fn fastest() -> Self {
        Self::available().filter(|kernel| kernel.is_beneficial()).last().unwrap_or(Self::Portable)
    }

    fn is_beneficial(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(cpu) = self {
            return cpu.is_beneficial();
        }
        true
    }

    /// Runs `body`, which must be inlined, compiled for this instruction set. Its kernel argument
    /// is a constant there, so the operations below cost neither a branch nor a call.
    #[inline(always)]
    pub fn run<T>(self, body: impl FnOnce(Self) -> T) -> T {
        match self {
            Self::Portable => body(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(cpu) => cpu.run(
                #[inline(always)]
                |cpu| body(Self::Avx2(cpu)),
            ),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(cpu) => cpu.run(
                #[inline(always)]
                |cpu| body(Self::Avx512(cpu)),
            ),
        }
    }

    /// A mask with bit `i` set if `block[i]` is a separator.
    #[inline(always)]
    pub fn find_separators(self, block: &[u8; GROUP]) -> u64 {
        match self {
            Self::Portable => portable::find_separators(block),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(cpu) => cpu.find_separators(block),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(cpu) => cpu.find_separators(block),
        }
    }

    /// Writes `offset` plus the index of each set bit of `bits` to the front of `output`.
    #[inline(always)]
    pub fn expand_bit_positions(self, bits: u64, offset: u32, output: &mut [u32; GROUP]) {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(cpu) = self {
            return cpu.expand_bit_positions(bits, offset, output);
        }
        portable::expand_bit_positions(bits, offset, output)
    }

    /// Writes the first 8 bytes of each word of `group` to `output`. `text` must have 8 bytes from
    /// the start of each word.
    #[inline(always)]
    pub fn gather_first_bytes(self, text: &[u8], group: &[Span], output: &mut [u64; GROUP]) {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(cpu) = self {
            return cpu.gather_first_bytes(text, group, output);
        }
        portable::gather_first_bytes(text, group, output)
    }

    /// Writes the spans of `group` whose bit is set in `bits` to the front of `output`.
    #[inline(always)]
    pub fn select_spans(self, group: &[Span], bits: u64, output: &mut [Span; GROUP]) {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(cpu) = self {
            return cpu.select_spans(group, bits, output);
        }
        portable::select_spans(group, bits, output)
    }

    /// Writes the spans of up to `length` bytes to `short` and the others to `long`, and returns
    /// the number of short ones. Each output must hold `spans.len()` rounded up to a multiple of 8.
    #[inline(always)]
    pub fn partition_by_length(
        self,
        spans: &[Span],
        length: u32,
        short: &mut [Span],
        long: &mut [Span],
    ) -> usize {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(cpu) = self {
            return cpu.partition_by_length(spans, length, short, long);
        }
        portable::partition_by_length(spans, length, short, long)
    }

    #[inline(always)]
    pub fn are_equal(self, a: &[u8], b: &[u8]) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(cpu) = self {
            return cpu.are_equal(a, b);
        }
        a == b
    }
}
