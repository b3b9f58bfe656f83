//! Notices that memory is running out while that can still be reported.
//!
//! Rust ends the process when an ordinary allocation fails. So tensors are allocated here, and long work
//! checks between its steps that there is room for small things. Both unwind with [`OutOfMemory`], which
//! the library's entry points turn into an error.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, panic};

use memmap2::MmapMut;

/// glibc takes 128 MiB of address space to extend a thread's heap.
static HEADROOM: AtomicUsize = AtomicUsize::new(160 << 20);
/// An allocation of this size is worth a check that it has left the headroom.
const LARGE: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct OutOfMemory {
    pub bytes: usize,
}

impl OutOfMemory {
    pub fn unwind(self) -> ! {
        panic::resume_unwind(Box::new(self))
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "memory ran out: {} more bytes cannot be allocated", self.bytes)
    }
}

thread_local! {
    static FALLIBLE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which deals with the failure of its own large allocations.
pub fn fallibly<T>(work: impl FnOnce() -> T) -> T {
    let before = FALLIBLE.replace(true);
    let result = work();
    FALLIBLE.set(before);
    result
}

/// Whether this thread is inside [`fallibly`].
pub fn is_fallible() -> bool {
    FALLIBLE.get()
}

/// An empty vector with room for `count` items.
pub fn try_with_capacity<T>(count: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut items = Vec::new();
    let bytes = count.saturating_mul(size_of::<T>());
    fallibly(|| items.try_reserve_exact(count)).map(|()| items).map_err(|_| OutOfMemory { bytes })
}

/// Checks that so many bytes could be allocated now. It asks the system, as an allocator might fill or keep them.
pub fn check_room(bytes: usize) -> Result<(), OutOfMemory> {
    MmapMut::map_anon(bytes).map(drop).map_err(|_| OutOfMemory { bytes })
}

/// The bytes that are kept free for small allocations.
pub fn headroom() -> usize {
    HEADROOM.load(Ordering::Relaxed)
}

/// For a process whose allocator reports failures itself, and which so needs less.
pub fn set_headroom(bytes: usize) {
    HEADROOM.store(bytes, Ordering::Relaxed);
}

/// Unwinds unless the [`headroom`] is free.
pub fn require_headroom() {
    check_room(headroom()).unwrap_or_else(|failure| failure.unwind());
}

/// `vec![0; bytes]`, but it unwinds if there is no room.
pub fn zeros(bytes: usize) -> Vec<u8> {
    if bytes < LARGE {
        return vec![0; bytes];
    }
    // SAFETY: the size is not zero.
    let allocate = |layout| fallibly(|| unsafe { alloc::alloc_zeroed(layout) });
    let data = Layout::array::<u8>(bytes).ok().map(allocate).filter(|data| !data.is_null());
    let data = data.unwrap_or_else(|| OutOfMemory { bytes }.unwind());
    // SAFETY: the global allocator gave that many initialised bytes, with the layout of a vector's.
    let zeros = unsafe { Vec::from_raw_parts(data, bytes, bytes) };
    require_headroom();
    zeros
}

/// `bytes.to_vec()`, but it unwinds if there is no room.
pub fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = zeros(bytes.len());
    copy.copy_from_slice(bytes);
    copy
}
