//! The memory that skip patterns and word lists take from a job's budget.

use crate::error::{Error, Result};

/// Pattern caches may use the budget divided by this.
pub const CACHE_MEMORY_DIVISOR: usize = 8;

/// The available memory, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    pub memory: usize,
    /// The minimum that counting on one thread needs.
    pub reserved: usize,
    pub threads: usize,
}

/// The memory in use, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryFootprint {
    pub shared: usize,
    pub per_thread: usize,
    /// The total of all threads. Caches are sized to fit, so they never exceed the limit.
    pub caches: usize,
}

impl MemoryLimit {
    pub const UNLIMITED: Self = Self { memory: usize::MAX, reserved: 0, threads: 1 };

    pub fn has_capacity_for(self, footprint: MemoryFootprint) -> bool {
        self.get_required_memory(footprint) <= self.memory
    }

    pub fn validate_footprint(self, footprint: MemoryFootprint) -> Result<()> {
        if self.has_capacity_for(footprint) {
            return Ok(());
        }
        let mebibytes = self.get_required_memory(footprint).div_ceil(1 << 20);
        let problem = format!("must be at least {mebibytes}M for these patterns and word lists");
        Err(Error::setting("memory", problem))
    }

    fn get_required_memory(self, footprint: MemoryFootprint) -> usize {
        let without_caches = self.reserved + footprint.shared + footprint.per_thread;
        without_caches.div_ceil(CACHE_MEMORY_DIVISOR - 1) * CACHE_MEMORY_DIVISOR
    }
}
