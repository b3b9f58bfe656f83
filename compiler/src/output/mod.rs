//! Writes compiled models, and the thread pool, as files that programs link.

mod format;
mod header;
mod heap;
mod pool;
mod shared;
mod wasm;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

pub(crate) use format::Format;
use olc_ir::kernel::{DataId, WeightsHeader};
use olc_runtime::c_library;
use olc_targets::{ObjectFile, Platform, Weights};

use self::shared::SharedLibrary;
use crate::guard::guarded;
use crate::staging::{self, Staging};
use crate::{Compiled, Error, Result, Visibility};

const BUFFER_BYTES: usize = 1 << 16;

/// Refuses a weights file that is another output, or would replace something else, such as the model's own data.
fn check_weights_path(weights: &Path, others: &[PathBuf]) -> Result<()> {
    let refuse = |why| {
        Error::InvalidOption(format!("{}: {why}\n  help: give the weights another name", weights.display()))
    };
    let own = staging::destination(weights).map_err(Error::at(weights))?;
    if others.iter().any(|other| staging::destination(other).is_ok_and(|other| other == own)) {
        return Err(refuse("the code or its header goes there too"));
    }
    let mut start = Vec::new();
    if own.exists() {
        File::open(own)
            .and_then(|file| file.take(WeightsHeader::MAGIC.len() as u64).read_to_end(&mut start))
            .map_err(Error::at(weights))?;
    }
    if !start.is_empty() && start != WeightsHeader::MAGIC {
        return Err(refuse("it exists, and is not a weights file that olc wrote"));
    }
    Ok(())
}

impl Compiled {
    /// Writes an object (`.o` or `.obj`), an archive (`.a` or `.lib`) or a shared library (`.so`, `.dylib` or
    /// `.dll`), as the extension of `path` says, the header beside it with the extension `.h`, and the
    /// [weights file](crate::CompileOptions::weights) if there is one. On failure, no file changes.
    /// If several threads or processes write to one path at once, all the files are those of one of them.
    ///
    /// Code for a `wasm32` [target](crate::CompileOptions::target) can also be written as a `.wasm` file, with its
    /// loader (`.mjs`) and that one's types (`.d.ts` and `.d.mts`) in place of the header. To be as fast as each
    /// engine allows, give it the [CPUs](crate::CompileOptions::cpu) `relaxed-vnni,relaxed-simd,simd128`.
    ///
    /// Only a shared library needs another program: the C compiler that `CC` names, or else the system's,
    /// links it. It also holds the thread pool, which [`write_runtime`] supplies for the others.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_with(path.as_ref(), Staging::default())
    }

    /// [`Self::write`], together with the files that `staging` has.
    pub(crate) fn write_with(&self, path: &Path, mut staging: Staging) -> Result<()> {
        let platform = self.target.platform();
        let format = Format::checked(path, platform, self.visibility)?;
        guarded(|| {
            if platform.is_wasm() {
                self.stage_wasm(path, format, &mut staging)?;
                return staging.commit();
            }
            let weights = self.weights();
            let mut image = self.image()?;
            heap::release_free_pages();
            let mut embedded: &dyn Weights = &weights;
            if let Some((table, header)) = self.stage_weights(path, format, &weights, &mut staging)? {
                image.replace_table(table, header.to_bytes());
                embedded = const { &Vec::new() };
            }
            let exports = image.exported_names().map(String::from).collect();
            let object = ObjectFile { image, weights: embedded, visibility: self.visibility.of_targets() };
            let write = |file: &File| write_object(object, format, file, path);
            match format {
                Format::Shared => SharedLibrary { path, platform, exports }.stage(&mut staging, write)?,
                _ => staging.add(path, |file| write(file.as_file()))?,
            }
            staging.add_bytes(&path.with_extension("h"), self.header().as_bytes())?;
            staging.commit()
        })
    }

    /// Stages the weights file, if there is one. Returns its header, and the table in which the code expects that.
    fn stage_weights(
        &self,
        path: &Path,
        format: Format,
        weights: &dyn Weights,
        staging: &mut Staging,
    ) -> Result<Option<(DataId, WeightsHeader)>> {
        let Some(file) = &self.weights_file else { return Ok(None) };
        check_weights_path(file, &[vec![path.to_owned()], format.companions(path)].concat())?;
        let mut header = None;
        staging.add(file, |staged| {
            let written = buffered(staged.as_file(), |out| olc_targets::write_weights(weights, out));
            header = Some(written.map_err(Error::at(file))?);
            Ok(())
        })?;
        Ok(self.lowered.weights_header.zip(header))
    }
}

impl Visibility {
    fn of_targets(self) -> olc_targets::Visibility {
        match self {
            Self::Default => olc_targets::Visibility::Default,
            Self::Hidden => olc_targets::Visibility::Hidden,
        }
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

/// Errors name `blamed`, the file that the user asked for.
fn write_object(object: ObjectFile, format: Format, file: &File, blamed: &Path) -> Result<()> {
    let written = buffered(file, |out| match format {
        Format::Archive => object.write_archive(out),
        _ => object.write(out),
    });
    written.map_err(blame(blamed))
}

/// Names a file in the errors of writing it.
fn blame(file: &Path) -> impl FnOnce(olc_targets::Error) -> Error {
    move |error| match error {
        olc_targets::Error::Io(error) => Error::at(file)(error),
        error => Error::from_target(error),
    }
}

/// Writes the thread pool (`olc_pool_create` and its kin) as an archive (`.a` or `.lib`) or an object (`.o` or `.obj`).
///
/// A program needs it only if it links a model's object or archive and wants olc's threads.
pub fn write_runtime(path: impl AsRef<Path>) -> Result<()> {
    write_runtime_for(Platform::host(), path.as_ref())
}

pub(crate) fn write_runtime_for(platform: Platform, path: &Path) -> Result<()> {
    if !pool::is_held_for(platform) {
        return Err(Error::InvalidOption(format!(
            "{}: olc does not hold the thread pool for {platform}\n  help: {}",
            path.display(),
            pool::how_to_build(platform)
        )));
    }
    match Format::of(path) {
        Ok(Format::Object) => Staging::write(path, c_library::OBJECT),
        Ok(Format::Archive) => {
            let names = c_library::EXPORTS.map(String::from);
            let archive = olc_targets::archive_of(platform.system, c_library::OBJECT, &names);
            Staging::write(path, &archive.map_err(Error::from_target)?)
        }
        _ => Err(Error::InvalidOption(format!(
            "{}: the output must end in .a or .o, or else .lib or .obj",
            path.display()
        ))),
    }
}
