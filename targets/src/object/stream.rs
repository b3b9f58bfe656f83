//! Writes an object without holding its weights in memory.

use std::io;

use memmap2::MmapOptions;
use object::write::{Object, WritableBuffer};
use olc_ir::kernel::Weights;

use crate::error::{Error, Result};
use crate::weights;

/// Gives the bytes that go before an object of some size.
pub type Preamble<'a> = &'a dyn Fn(usize) -> io::Result<Vec<u8>>;

/// Writes what `preamble` makes of the object's size, then the object that `describe` builds around
/// a placeholder for the weights. Returns that size.
pub fn write_around(
    weights: &dyn Weights,
    describe: impl FnOnce(&[u8]) -> Result<Object>,
    preamble: Preamble,
    out: &mut dyn io::Write,
) -> Result<usize> {
    // `object` wants each section as a slice. This one is never touched, so it takes no memory.
    let placeholder = MmapOptions::new().len(weights.size()).no_reserve_swap().map_anon()?;
    let mut stream = Stream { out, preamble, placeholder: &placeholder, weights, written: 0, result: Ok(()) };
    describe(&placeholder)?.emit(&mut stream).map_err(Error::internal)?;
    stream.result?;
    Ok(stream.written)
}

/// Passes an object's bytes on as they come, with the real weights in place of the placeholder.
struct Stream<'a> {
    out: &'a mut dyn io::Write,
    preamble: Preamble<'a>,
    placeholder: &'a [u8],
    weights: &'a dyn Weights,
    written: usize,
    /// The first failure, after which nothing is written.
    result: io::Result<()>,
}

impl WritableBuffer for Stream<'_> {
    fn len(&self) -> usize {
        self.written
    }

    /// Is called once, with the whole size, before the first byte.
    fn reserve(&mut self, size: usize) -> std::result::Result<(), ()> {
        self.result = (self.preamble)(size).and_then(|bytes| self.out.write_all(&bytes));
        Ok(())
    }

    fn resize(&mut self, length: usize) {
        self.write_bytes(&vec![0; length - self.written]);
    }

    fn write_bytes(&mut self, bytes: &[u8]) {
        self.written += bytes.len();
        if self.result.is_ok() {
            self.result = match std::ptr::eq(bytes, self.placeholder) {
                true => weights::stream(self.weights, self.out),
                false => self.out.write_all(bytes),
            };
        }
    }
}
