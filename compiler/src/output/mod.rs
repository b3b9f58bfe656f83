//! Writes compiled models, and the thread pool, as files that programs link.

mod header;
mod staging;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

pub(crate) use header::{header, identifier};
use olc_runtime::c_library;
pub(crate) use staging::Staging;

use crate::guard::guarded;
use crate::{Compiled, Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Object,
    Archive,
    Shared,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("o") => Ok(Self::Object),
            Some("a") => Ok(Self::Archive),
            Some("so") => Ok(Self::Shared),
            _ => {
                Err(Error::InvalidOption(format!("{}: the output must end in .o, .a or .so", path.display())))
            }
        }
    }
}

impl Compiled {
    /// Writes an object (`.o`), an archive (`.a`) or a shared library (`.so`), as the extension of
    /// `path` says, and the header beside it with the extension `.h`. On failure, no file changes.
    ///
    /// Only a shared library needs another program: the C compiler that `CC` names, or else `cc`,
    /// links it. It also holds the thread pool, which [`write_runtime`] supplies for the others.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let format = Format::of(path)?;
        guarded(|| {
            let mut staging = Staging::default();
            staging.add(path, |file| match format {
                Format::Shared => self.link(file.path(), path),
                _ => self.write_code(format, file.as_file(), path),
            })?;
            staging.add_bytes(&path.with_extension("h"), self.header().as_bytes())?;
            staging.commit()
        })
    }

    /// Errors name `blamed`, the file that the user asked for.
    fn write_code(&self, format: Format, file: &File, blamed: &Path) -> Result<()> {
        let write =
            if format == Format::Archive { olc_targets::write_archive } else { olc_targets::write_object };
        let mut out = BufWriter::with_capacity(1 << 16, file);
        match write(&self.image()?, &self.weights(), &mut out) {
            Ok(()) => out.flush().map_err(Error::at(blamed)),
            Err(olc_targets::Error::Io(error)) => Err(Error::at(blamed)(error)),
            Err(error) => Err(Error::from_target(error)),
        }
    }

    /// The linker runs in a folder of its own on fixed names, since it records them in its output.
    fn link(&self, library: &Path, blamed: &Path) -> Result<()> {
        let folder = tempfile::Builder::new().prefix(".olc").tempdir_in(staging::folder_of(blamed));
        let folder = folder.map_err(Error::at(blamed))?;
        let [model, pool, linked] = ["model.o", "pool.o", "model.so"];
        let inside = |name| folder.path().join(name);
        self.write_code(Format::Object, &File::create(inside(model)).map_err(Error::at(blamed))?, blamed)?;
        fs::write(inside(pool), c_library::OBJECT).map_err(Error::at(blamed))?;

        let driver =
            std::env::var("CC").ok().filter(|driver| !driver.trim().is_empty()).unwrap_or("cc".into());
        let mut words = driver.split_whitespace();
        let mut command = Command::new(words.next().expect("it is not blank"));
        command.args(words).args(["-shared", "-o", linked, model, pool, "-pthread", "-lm"]);
        let help =
            "help: a .so needs a C compiler to link it; name one in CC, or write a .o or .a, which need none";
        let failed = |why: String| Error::Link(format!("{}: {why}\n  {help}", blamed.display()));
        let output = command.current_dir(folder.path()).output();
        let output = output.map_err(|error| failed(format!("cannot run `{driver}`: {error}")))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(failed(format!("`{driver}` failed ({})\n{said}", output.status).trim_end().into()));
        }
        fs::rename(inside(linked), library).map_err(Error::at(blamed))
    }
}

/// Writes the thread pool (`olc_pool_create` and its kin) as an archive (`.a`) or an object (`.o`).
///
/// A program needs it only if it links a model's object or archive and wants olc's threads.
pub fn write_runtime(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let bytes = match Format::of(path) {
        Ok(Format::Object) => c_library::OBJECT,
        Ok(Format::Archive) => c_library::ARCHIVE,
        _ => {
            return Err(Error::InvalidOption(format!("{}: the output must end in .a or .o", path.display())));
        }
    };
    Staging::write(path, bytes)
}
