//! A hash of all that decides what a compilation gives.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;

use blake3::Hasher;
use olc_onnx::{ImportOptions, ModelSource};

use crate::CompileOptions;

/// The hash resists collisions that are made on purpose, so one model cannot plant its code for another.
#[derive(PartialEq, Eq)]
pub(crate) struct Key(blake3::Hash);

/// Each part is hashed apart, so that none can run into the next.
#[derive(Default)]
struct Parts(Hasher);

impl Parts {
    fn add(&mut self, part: impl AsRef<[u8]>) {
        self.0.update(blake3::hash(part.as_ref()).as_bytes());
    }

    fn add_file(&mut self, path: &Path) -> Option<()> {
        fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let hash = Hasher::new().update_reader(File::open(path).ok()?).ok()?.finalize();
        self.0.update(hash.as_bytes());
        Some(())
    }
}

impl Key {
    /// `build` tells this build of olc from others of its version. There is no key if a file cannot be read.
    pub fn new(
        source: &ModelSource,
        import: &ImportOptions,
        compile: &CompileOptions,
        build: &str,
    ) -> Option<Self> {
        let mut parts = Parts::default();
        parts.add(format!("{} {build}", env!("CARGO_PKG_VERSION")));
        parts.add(compile.fingerprint().ok()?);
        // Tensors do not print all their elements.
        let mut import = import.clone();
        let constants = std::mem::take(&mut import.constants);
        parts.add(format!("{import:?} {}", constants.len()));
        for (name, value) in &constants {
            parts.add(format!("{name:?} {:?} {:?} {:?}", value.elem, value.tensor.shape, value.strings));
            parts.add(&value.tensor.bytes);
        }
        match source {
            ModelSource::Path(path) => parts.add_file(path)?,
            ModelSource::Bytes { bytes, .. } => parts.add(bytes),
        }
        let named = match source {
            ModelSource::Path(path) if olc_image::is_pipeline(path) => olc_image::named_files(path).ok()?,
            _ => olc_onnx::external_files(source).ok()?,
        };
        named.iter().try_for_each(|path| parts.add_file(path))?;
        Some(Self(parts.0.finalize()))
    }

    pub fn is_spelled_by(text: &str) -> bool {
        blake3::Hash::from_hex(text).is_ok()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
