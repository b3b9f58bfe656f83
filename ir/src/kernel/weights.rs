//! The constant data of a model, and the header that it has in a file of its own.

use std::io;

/// The bytes behind [`Op::WeightsAddress`](super::Op::WeightsAddress), which are produced as they
/// are written and never held twice.
pub trait Weights {
    fn size(&self) -> usize;

    /// Writes exactly [`Self::size`] bytes.
    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()>;
}

impl Weights for Vec<u8> {
    fn size(&self) -> usize {
        self.len()
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        out.write_all(self)
    }
}

/// The start of a weights file, as `docs/weights.md` gives it. Code that reads such a file holds a
/// copy of the header that it expects.
#[derive(Clone, Copy, Debug)]
pub struct WeightsHeader {
    /// Of the weights alone.
    pub size: usize,
    pub hash: u128,
}

impl WeightsHeader {
    pub const MAGIC: [u8; 8] = *b"\x89OLCW\r\n\x1a";
    pub const VERSION: u64 = 1;

    /// The version follows the magic number. Then come the file's size and the hash.
    pub const VERSION_AT: usize = 8;
    pub const BYTES: usize = 40;
    /// Zeros follow the header, so that the weights start on a page.
    pub const WEIGHTS_AT: usize = 4096;

    pub fn file_size(self) -> usize {
        Self::WEIGHTS_AT + self.size
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let version = Self::VERSION.to_le_bytes();
        let size = (self.file_size() as u64).to_le_bytes();
        [&Self::MAGIC[..], &version, &size, &self.hash.to_le_bytes()].concat()
    }
}
