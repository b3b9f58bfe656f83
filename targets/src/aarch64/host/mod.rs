//! The make and the caches of the host's processor, which on AArch64 only the system can tell.
//!
//! Where cores differ, these are of the fastest, whichever one the asking thread is on.

#[cfg(target_os = "macos")]
mod macos;
#[cfg(not(target_os = "macos"))]
mod sysfs;

#[cfg(target_os = "macos")]
pub use macos::{brand, cache_bytes};
#[cfg(not(target_os = "macos"))]
pub use sysfs::{brand, cache_bytes};
