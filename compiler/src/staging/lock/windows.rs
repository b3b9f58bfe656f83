//! The lock on Windows, where a file can be opened so that nobody else can open it.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_DELETE_ON_CLOSE;

use super::NAME;

const PAUSE: Duration = Duration::from_millis(2);
/// Access is denied for a moment while the last holder's file is being removed, and otherwise for good.
const MAX_DENIALS: usize = 500;

pub(crate) struct FolderLock {
    _file: File,
}

impl FolderLock {
    /// Waits for the lock. There is none if its file cannot be made.
    pub fn acquire(folder: &Path) -> Option<Self> {
        let mut options = File::options();
        options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        let mut denials = 0;
        loop {
            match options.open(folder.join(NAME)) {
                Ok(file) => return Some(Self { _file: file }),
                Err(error) => match error.raw_os_error()? as u32 {
                    ERROR_SHARING_VIOLATION => {}
                    ERROR_ACCESS_DENIED | ERROR_DELETE_PENDING if denials < MAX_DENIALS => denials += 1,
                    _ => return None,
                },
            }
            thread::sleep(PAUSE);
        }
    }
}
