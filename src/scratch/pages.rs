//! Arrays in huge pages, which are several times as fast to allocate and to access.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::{Error, Result};

const PAGE: usize = 4 << 10;
pub const HUGE_PAGE: usize = 2 << 20;

/// A zeroed array that uses memory only where it is touched, and unmaps it on drop.
pub struct Pages<T> {
    map: MmapMut,
    bytes: usize,
    items: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    pub fn new(length: usize) -> Result<Self> {
        let bytes = length * size_of::<T>();
        let huge = bytes >= HUGE_PAGE;
        let mapped = if huge { bytes.next_multiple_of(HUGE_PAGE) } else { bytes };
        let map = MmapMut::map_anon(mapped).map_err(Error::Resources)?;
        // Only a hint: if it fails, the array is slower but still correct.
        #[cfg(target_os = "linux")]
        if huge {
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { map, bytes, items: PhantomData })
    }

    /// For an array that is read before it is written. Each page would otherwise fault twice, and
    /// the second fault interrupts every other thread.
    pub fn new_prefaulted(length: usize) -> Result<Self> {
        let mut pages = Self::new(length)?;
        pages.map.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0);
        Ok(pages)
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[..self.bytes])
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[..self.bytes])
    }
}
