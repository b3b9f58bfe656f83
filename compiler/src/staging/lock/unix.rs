//! The lock on Unix, where a file can be removed while others wait for it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::NAME;

pub(crate) struct FolderLock {
    path: PathBuf,
    _file: File,
}

impl FolderLock {
    /// Waits for the lock. There is none if the file system has no locks.
    pub fn acquire(folder: &Path) -> Option<Self> {
        let path = folder.join(NAME);
        loop {
            let file = open(&path).ok()?;
            match file.lock() {
                Ok(()) if is_removed(&file) => {}
                Ok(()) => return Some(Self { path, _file: file }),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => {
                    _ = fs::remove_file(path);
                    return None;
                }
            }
        }
    }
}

/// Another user's file may be open only for reading, which is enough on a local file system.
fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path).or_else(|_| File::open(path))
}

/// Whether the holder that was waited for has removed the file, so that others now lock a new one.
fn is_removed(file: &File) -> bool {
    file.metadata().is_ok_and(|found| found.nlink() == 0)
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
