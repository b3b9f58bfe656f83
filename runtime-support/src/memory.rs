//! Aligned, uninitialised memory that a session lends to its model.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::{Error, abi};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Memory {
    data: NonNull<u8>,
    layout: Layout,
    /// Whether the bytes are the caller's, who frees them.
    is_borrowed: bool,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Default for Memory {
    fn default() -> Self {
        let layout = Layout::new::<()>().align_to(CACHE_LINE).expect("a power of two");
        Self { data: layout.dangling_ptr(), layout, is_borrowed: false }
    }
}

impl Memory {
    /// # Safety
    ///
    /// `bytes` must be writable for as long as the result exists.
    pub(crate) unsafe fn borrow(bytes: NonNull<[u8]>) -> Self {
        let layout = Layout::array::<u8>(bytes.len()).expect("memory that exists has a layout");
        Self { data: bytes.cast(), layout, is_borrowed: true }
    }

    pub(crate) fn whole(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.data, self.layout.size())
    }

    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.data.as_ptr()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.layout.size()
    }

    pub(crate) fn lend(&mut self) -> abi::Buffer {
        abi::Buffer { data: self.data.as_ptr().cast(), capacity: self.layout.size(), needed: 0 }
    }

    /// Makes room for `needed` bytes, and returns whether that lost the contents. It grows by at
    /// least half, so that a size that creeps up costs few allocations.
    pub(crate) fn reserve(&mut self, needed: usize) -> Result<bool, Error> {
        if needed <= self.layout.size() {
            return Ok(false);
        }
        let had = std::mem::take(self).layout.size();
        *self = Self::after(had, needed)?;
        Ok(true)
    }

    /// Like [`Self::reserve`], but the first `kept` bytes stay as they are, even after an error.
    pub(crate) fn extend(&mut self, needed: usize, kept: usize) -> Result<bool, Error> {
        if needed <= self.layout.size() {
            return Ok(false);
        }
        let larger = Self::after(self.layout.size(), needed)?;
        // SAFETY: the two allocations are apart, and the count is within the smaller.
        unsafe { larger.data.copy_from_nonoverlapping(self.data, kept.min(self.layout.size())) };
        *self = larger;
        Ok(true)
    }

    /// The memory that replaces one that `had` so many bytes, and has room for the `needed`, which are not zero.
    pub(crate) fn after(had: usize, needed: usize) -> Result<Self, Error> {
        let ample = needed.max(had / 2 * 3);
        Self::new(ample).or_else(|| Self::new(needed)).ok_or(Error::OutOfMemory { bytes: needed })
    }

    fn new(bytes: usize) -> Option<Self> {
        let huge = bytes >= HUGE_PAGE;
        let layout = Layout::from_size_align(bytes, if huge { HUGE_PAGE } else { CACHE_LINE }).ok()?;
        let layout = layout.pad_to_align();
        // SAFETY: `after` is never asked for nothing.
        let data = NonNull::new(unsafe { alloc::alloc(layout) })?;
        #[cfg(target_os = "linux")]
        if huge {
            use std::ffi::{c_int, c_void};
            const MADV_HUGEPAGE: c_int = 14;
            unsafe extern "C" {
                fn madvise(address: *mut c_void, bytes: usize, advice: c_int) -> c_int;
            }
            // SAFETY: the range is whole pages of this allocation, and the advice changes no contents.
            unsafe { madvise(data.as_ptr().cast(), layout.size(), MADV_HUGEPAGE) };
        }
        Some(Self { data, layout, is_borrowed: false })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.layout.size() > 0 && !self.is_borrowed {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.data.as_ptr(), self.layout) }
        }
    }
}
