//! Makes processes take turns at changing the files of a folder.
//!
//! The lock is on a file that exists only while it is held. The system releases it if its holder is killed.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::FolderLock;
#[cfg(windows)]
pub(crate) use windows::FolderLock;

const NAME: &str = ".olc.lock";
