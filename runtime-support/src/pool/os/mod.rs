//! What the pool needs of the system: threads, memory, a clock, and a way to sleep on a word.
//!
//! The build script sets `olc_pool` to the layer that suits the target. All but `portable` do without `std`.

#[cfg(olc_pool = "linux")]
mod cgroup;
#[cfg(olc_pool = "linux")]
mod linux;
#[cfg(olc_pool = "macos")]
mod macos;
#[cfg(olc_pool = "portable")]
mod portable;
#[cfg(any(olc_pool = "linux", olc_pool = "macos"))]
mod posix;
#[cfg(unix)]
mod signals;
#[cfg(olc_pool = "windows")]
mod windows;

use core::ffi::c_void;

#[cfg(olc_pool = "linux")]
pub(super) use linux::*;
#[cfg(olc_pool = "macos")]
pub(super) use macos::*;
#[cfg(olc_pool = "portable")]
pub(super) use portable::*;
#[cfg(any(olc_pool = "linux", olc_pool = "macos"))]
pub(super) use posix::*;
#[cfg(unix)]
pub(super) use signals::with_signals_blocked;
#[cfg(olc_pool = "windows")]
pub(super) use windows::*;

#[cfg(not(unix))]
pub(super) fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    start()
}

pub(super) type ThreadMain = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
