//! Judges a file by its owner and its mode.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const WRITABLE_BY_OTHERS: u32 = 0o022;

unsafe extern "C" {
    safe fn geteuid() -> u32;
}

/// The file can be read, and its time set.
pub fn open_private(path: &Path) -> Option<File> {
    // Opening a pipe would wait for its writer. The file that is then open is the one that counts.
    fs::symlink_metadata(path).ok().filter(is_private)?;
    File::open(path).ok().filter(|file| file.metadata().is_ok_and(|found| is_private(&found)))
}

fn is_private(file: &Metadata) -> bool {
    file.is_file() && file.uid() == geteuid() && file.mode() & WRITABLE_BY_OTHERS == 0
}
