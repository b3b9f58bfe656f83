//! Opens a file only if no other user can have written it.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(super) use unix::open_private;
#[cfg(windows)]
pub(super) use windows::open_private;
