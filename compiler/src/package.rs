//! A compiled model in executable memory that can also be written as bytes, and loaded again with no compiling.
//!
//! The compile cache and Python's pickles hold such bytes. They are a header, the code, and then the weights.
//!
//! | Header's bytes | Hold, with numbers little-endian |
//! |---|---|
//! | 0 to 8 | `olcpack` and a zero |
//! | 8 to 16 | The version |
//! | 16 to 24, 24 to 32 | The sizes of the code and of the weights |
//! | 32 to 40, 40 to 48 | The XXH3 of each, with the version as its seed |

use std::ffi::CStr;
use std::io::{self, Read, Write};

use olc_targets::{Image, Jit, Weights};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::guard::guarded;
use crate::session::{check_runs_here, entry_points};
use crate::{Compiled, Error, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"olcpack\0");
const VERSION: u64 = 1;
const HEADER_WORDS: usize = 6;
const HEADER_BYTES: usize = HEADER_WORDS * size_of::<u64>();

/// What the header says of the code or the weights.
#[derive(Clone, Copy)]
struct Section {
    bytes: u64,
    hash: u64,
}

impl Section {
    fn of(contents: &[u8]) -> Self {
        Self { bytes: contents.len() as u64, hash: xxh3_64_with_seed(contents, VERSION) }
    }
}

/// Postcard encodes it, so its fields must keep their order.
#[derive(Serialize, Deserialize)]
struct Code<'a> {
    name: &'a str,
    inputs: usize,
    outputs: usize,
    image: &'a [u8],
}

/// See the [module](self).
pub struct Package {
    /// An encoded [`Code`].
    code: Vec<u8>,
    jit: Jit,
    model: olc_runtime::Model,
    description: String,
}

fn damaged() -> Error {
    Error::InvalidModel("the compiled model is damaged\n  help: compile it again".into())
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => damaged(),
        _ => Error::at("the compiled model".as_ref())(error),
    }
}

/// Fills `memory` with weights that must have this `hash`. Each piece is hashed while it is still in the cache.
fn read_weights(mut reader: impl Read, memory: &mut [u8], hash: u64) -> io::Result<()> {
    const PIECE_BYTES: usize = 256 << 10;
    let mut hasher = Xxh3::with_seed(VERSION);
    for piece in memory.chunks_mut(PIECE_BYTES) {
        reader.read_exact(piece)?;
        hasher.update(piece);
    }
    if hasher.digest() == hash { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

impl Package {
    /// Generates the machine code and packs the weights.
    pub fn new(compiled: &Compiled) -> Result<Self> {
        check_runs_here(compiled.target.platform())?;
        guarded(|| {
            let image = compiled.image()?;
            let code = Code {
                name: compiled.name(),
                inputs: compiled.inputs().len(),
                outputs: compiled.outputs().len(),
                image: &image.to_bytes().map_err(Error::from_target)?,
            };
            let code = postcard::to_stdvec(&code).map_err(|error| Error::Internal(error.to_string()))?;
            let weights: &dyn Weights = &compiled.weights();
            Self::of(code, Jit::load(image, weights).map_err(Error::from_target)?)
        })
    }

    fn of(code: Vec<u8>, jit: Jit) -> Result<Self> {
        let Code { name, inputs, outputs, .. } = postcard::from_bytes(&code).map_err(|_| damaged())?;
        // SAFETY: the counts are the model's own, and `Self` keeps the code loaded.
        let (model, describe) = unsafe { entry_points(&jit, name, inputs, outputs)? };
        // SAFETY: the description is static text.
        let description = unsafe { CStr::from_ptr(describe()) }.to_string_lossy().into_owned();
        Ok(Self { code, jit, model, description })
    }

    /// Loads the `size` bytes that [`Self::write`] wrote.
    ///
    /// # Safety
    ///
    /// They hold machine code. Damage is found, but bytes that were made to do harm are not.
    pub unsafe fn read(mut reader: impl Read, size: u64) -> Result<Self> {
        let mut header = [[0; size_of::<u64>()]; HEADER_WORDS];
        reader.read_exact(header.as_flattened_mut()).map_err(unreadable)?;
        let [magic, version, code_bytes, weights_bytes, code_hash, weights_hash] =
            header.map(u64::from_le_bytes);
        if magic == MAGIC && version > VERSION {
            return Err(Error::Unsupported(format!(
                "the compiled model is in version {version} of its format, and this olc reads version {VERSION}\n  \
                 help: use a newer olc"
            )));
        }
        let total = code_bytes.saturating_add(weights_bytes).saturating_add(HEADER_BYTES as u64);
        if magic != MAGIC || version != VERSION || total != size {
            return Err(damaged());
        }
        let mut code = Vec::new();
        reader.by_ref().take(code_bytes).read_to_end(&mut code).map_err(unreadable)?;
        if Section::of(&code).hash != code_hash {
            return Err(damaged());
        }
        let Code { image, .. } = postcard::from_bytes(&code).map_err(|_| damaged())?;
        let image = Image::from_bytes(image).map_err(Error::from_target)?;
        let jit = Jit::load_with(image, weights_bytes as usize, |memory| {
            read_weights(reader, memory, weights_hash)
        });
        let jit = jit.map_err(|error| match error {
            olc_targets::Error::Io(cause) => unreadable(cause),
            other => Error::from_target(other),
        })?;
        Self::of(code, jit)
    }

    /// How many bytes [`Self::write`] writes.
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.code.len() + self.jit.weights().len()
    }

    /// Writes it for [`Self::read`].
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let code = Section::of(&self.code);
        let weights = Section::of(self.jit.weights());
        let header =
            [MAGIC, VERSION, code.bytes, weights.bytes, code.hash, weights.hash].map(u64::to_le_bytes);
        [header.as_flattened(), &self.code, self.jit.weights()]
            .into_iter()
            .try_for_each(|part| out.write_all(part))
    }

    /// What `NAME_describe` gives.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Its entry points.
    ///
    /// # Safety
    ///
    /// The model must not be run after the package is dropped.
    pub unsafe fn model(&self) -> olc_runtime::Model {
        self.model
    }
}
