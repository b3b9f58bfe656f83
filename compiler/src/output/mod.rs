//! Writes compiled models, and the thread pool, as files that programs link.

mod header;
mod staging;

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::Command;

pub(crate) use header::{header, identifier};
use olc_ir::kernel::WeightsHeader;
use olc_runtime::c_library;
use olc_targets::{Image, Platform, System, Weights};
pub(crate) use staging::{Staging, abandon};

use crate::guard::guarded;
use crate::{Compiled, Error, Result};

const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Object,
    Archive,
    Shared,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("o" | "obj") => Ok(Self::Object),
            Some("a" | "lib") => Ok(Self::Archive),
            Some("so") => Ok(Self::Shared),
            _ => Err(Error::InvalidOption(format!(
                "{}: the output must end in .o, .a or .so, or else .obj or .lib",
                path.display()
            ))),
        }
    }

    /// The format of `path`, if olc can write it for `platform`.
    pub fn for_platform(path: &Path, platform: Platform) -> Result<Self> {
        let format = Self::of(path)?;
        if format == Self::Shared {
            check_has_pool(
                platform,
                path,
                "olc cannot link a shared library",
                "write a .o or .a and link it there; ",
            )?;
        }
        Ok(format)
    }
}

/// olc holds the thread pool for its own platform alone.
fn check_has_pool(platform: Platform, path: &Path, problem: &str, advice: &str) -> Result<()> {
    if platform.is_host() && platform.system == System::Linux && !c_library::OBJECT.is_empty() {
        return Ok(());
    }
    let (path, triple) = (path.display(), platform.triple);
    Err(Error::InvalidOption(format!(
        "{path}: {problem} for {triple}\n  help: {advice}this command, in olc's source, builds the thread pool library:\n    \
         cargo rustc --release -p olc-runtime --features c-exports --crate-type staticlib --target {triple}"
    )))
}

/// Refuses a weights file that is another output, or would replace something else, such as the model's own data.
fn check_weights_path(weights: &Path, others: [&Path; 2]) -> Result<()> {
    let refuse = |why| {
        Error::InvalidOption(format!("{}: {why}\n  help: give the weights another name", weights.display()))
    };
    let own = staging::destination(weights).map_err(Error::at(weights))?;
    if others.iter().any(|other| staging::destination(other).is_ok_and(|other| other == own)) {
        return Err(refuse("the code or its header goes there too"));
    }
    let mut start = Vec::new();
    if own.exists() {
        File::open(own).and_then(|file| file.take(8).read_to_end(&mut start)).map_err(Error::at(weights))?;
    }
    let replaceable = start.is_empty() || start == WeightsHeader::MAGIC;
    replaceable.then_some(()).ok_or_else(|| refuse("it exists, and is not a weights file that olc wrote"))
}

/// Machine code, and the weights that go in the same file.
struct Code<'a> {
    image: Image,
    weights: &'a dyn Weights,
}

impl Compiled {
    /// Writes an object (`.o` or `.obj`), an archive (`.a` or `.lib`) or a shared library (`.so`), as
    /// the extension of `path` says, the header beside it with the extension `.h`, and the
    /// [weights file](crate::CompileOptions::weights) if there is one. On failure, no file changes.
    ///
    /// Only a shared library needs another program: the C compiler that `CC` names, or else `cc`,
    /// links it. It also holds the thread pool, which [`write_runtime`] supplies for the others.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, header_path) = (path.as_ref(), path.as_ref().with_extension("h"));
        let format = Format::for_platform(path, self.target.platform())?;
        guarded(|| {
            let (mut staging, weights) = (Staging::default(), self.weights());
            let mut code = Code { image: self.image()?, weights: &weights };
            if let Some((file, table)) = self.weights_file.as_deref().zip(self.lowered.weights_header) {
                check_weights_path(file, [path, &header_path])?;
                staging.add(file, |staged| {
                    let header = buffered(staged.as_file(), |out| olc_targets::write_weights(&weights, out));
                    code.image.replace_table(table, header.map_err(Error::at(file))?.to_bytes());
                    Ok(())
                })?;
                code.weights = const { &Vec::new() };
            }
            staging.add(path, |file| match format {
                Format::Shared => code.link(file.path(), path),
                _ => code.write(format, file.as_file(), path),
            })?;
            staging.add_bytes(&header_path, self.header().as_bytes())?;
            staging.commit()
        })
    }
}

fn buffered<T, E: From<io::Error>>(
    file: &File,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<T, E>,
) -> Result<T, E> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    let result = write(&mut out)?;
    Ok(out.flush().map(|()| result)?)
}

impl Code<'_> {
    /// Errors name `blamed`, the file that the user asked for.
    fn write(&self, format: Format, file: &File, blamed: &Path) -> Result<()> {
        let write =
            if format == Format::Archive { olc_targets::write_archive } else { olc_targets::write_object };
        buffered(file, |out| write(&self.image, self.weights, out)).map_err(|error| match error {
            olc_targets::Error::Io(error) => Error::at(blamed)(error),
            error => Error::from_target(error),
        })
    }

    /// The linker runs in a folder of its own on fixed names, since it records them in its output.
    fn link(&self, library: &Path, blamed: &Path) -> Result<()> {
        let (folder, _listed) = staging::folder_beside(library).map_err(Error::at(blamed))?;
        let [model, pool, linked] = ["model.o", "pool.o", "model.so"];
        let inside = |name| folder.path().join(name);
        self.write(Format::Object, &File::create(inside(model)).map_err(Error::at(blamed))?, blamed)?;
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
    write_runtime_for(Platform::host(), path.as_ref())
}

pub(crate) fn write_runtime_for(platform: Platform, path: &Path) -> Result<()> {
    check_has_pool(platform, path, "olc does not hold the thread pool", "")?;
    let bytes = match Format::of(path) {
        Ok(Format::Object) => c_library::OBJECT,
        Ok(Format::Archive) => c_library::ARCHIVE,
        _ => {
            return Err(Error::InvalidOption(format!("{}: the output must end in .a or .o", path.display())));
        }
    };
    Staging::write(path, bytes)
}
