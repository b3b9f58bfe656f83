//! Has the system load a shared library as its file is now.
//!
//! A loader takes a name that it has seen for the library that it loaded then, so a model that was compiled
//! again would silently be the old one.

use std::ffi::OsString;
use std::fs;
use std::path::{self, Path};
use std::sync::atomic::{AtomicU32, Ordering};

use libloading::Library;
use pyo3::{PyErr, PyResult};

use crate::errors::{Fail, at};

/// # Safety
///
/// The library's code must be trusted.
pub unsafe fn load(path: &Path) -> PyResult<Library> {
    // SAFETY: as the caller promises.
    let open = |name: OsString| unsafe { Library::new(name) }.map_err(|error| failure(path, error));
    let absolute = path::absolute(path).map_err(at(path))?;
    if cfg!(windows) {
        // Windows lets nobody replace a loaded library. The dot keeps it from adding an extension.
        let mut name = absolute.into_os_string();
        name.push(if path.extension().is_none() { "." } else { "" });
        open(name)
    } else if cfg!(target_os = "macos") {
        // This loader resolves a path to the real one. A copy on the same volume shares the file's blocks.
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("model.dylib");
        fs::copy(path, &copy).map_err(at(path))?;
        open(copy.into())
    } else {
        open(fresh_spelling(&absolute))
    }
}

pub fn failure(path: &Path, error: libloading::Error) -> PyErr {
    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    let cause = cause.rsplit(": ").next().unwrap_or_default();
    Fail::new_err(format!("{}: cannot be loaded: {cause}", path.display()))
}

/// A way to write an absolute path that this process has not used before.
fn fresh_spelling(path: &Path) -> OsString {
    static LOADS: AtomicU32 = AtomicU32::new(0);
    let bits = format!("{:b}", LOADS.fetch_add(1, Ordering::Relaxed));
    let mut spelling = OsString::from(bits.replace('0', "//.").replace('1', "/."));
    spelling.push(path);
    spelling
}
