//! Tells this process's unwinder of loaded code, so that backtraces and exceptions pass through it.

#[cfg(not(windows))]
mod dwarf;
#[cfg(windows)]
mod windows;

#[cfg(not(windows))]
pub use dwarf::RegisteredFrames;
#[cfg(windows)]
pub use windows::RegisteredFrames;
