//! What the pool needs of the system: threads, memory, a clock, and a way to sleep on a word.
//!
//! The build script sets `olc_linux_pool` for the targets whose system calls are written out here.

#[cfg(olc_linux_pool)]
mod cgroup;
#[cfg(olc_linux_pool)]
mod linux;
#[cfg(not(olc_linux_pool))]
mod portable;
#[cfg(unix)]
mod signals;

use core::ffi::c_void;

#[cfg(olc_linux_pool)]
pub(super) use linux::*;
#[cfg(not(olc_linux_pool))]
pub(super) use portable::*;
#[cfg(unix)]
pub(super) use signals::with_signals_blocked;

#[cfg(not(unix))]
pub(super) fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    start()
}

pub(super) type ThreadMain = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
