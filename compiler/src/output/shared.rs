//! Has the C compiler link a model and the thread pool as a shared library.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use olc_runtime::c_library;

use crate::staging;
use crate::{Error, Result};

// The linker runs in a folder of its own on fixed names, since it records them in its output.
const MODEL: &str = "model.o";
const POOL: &str = "pool.o";
const LINKED: &str = "model.so";

/// Replaces `library` with one of the object that `write_object` gives. Errors name `blamed`.
pub(super) fn link(
    library: &Path,
    blamed: &Path,
    write_object: impl FnOnce(&File) -> Result<()>,
) -> Result<()> {
    let (folder, _listed) = staging::folder_beside(library).map_err(Error::at(blamed))?;
    let inside = |name| folder.path().join(name);
    write_object(&File::create(inside(MODEL)).map_err(Error::at(blamed))?)?;
    fs::write(inside(POOL), c_library::OBJECT).map_err(Error::at(blamed))?;

    let driver = std::env::var("CC").ok().filter(|driver| !driver.trim().is_empty()).unwrap_or("cc".into());
    let mut words = driver.split_whitespace();
    let mut command = Command::new(words.next().expect("it is not blank"));
    command.args(words).args(["-shared", "-o", LINKED, MODEL, POOL, "-pthread", "-lm"]);
    let help =
        "help: a .so needs a C compiler to link it; name one in CC, or write a .o or .a, which need none";
    let failed = |why: String| Error::Link(format!("{}: {why}\n  {help}", blamed.display()));
    let output = command.current_dir(folder.path()).output();
    let output = output.map_err(|error| failed(format!("cannot run `{driver}`: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failed(format!("`{driver}` failed ({})\n{said}", output.status).trim_end().into()));
    }
    fs::rename(inside(LINKED), library).map_err(Error::at(blamed))
}
