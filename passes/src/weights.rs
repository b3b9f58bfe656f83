//! The constants that a program reads, each worked out as it is written.

use std::io;

use olc_ir::graph::{Constant, Value};
use olc_ir::{Machine, Tensor, kernel};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default)]
pub struct Weights {
    /// Each with its offset, in increasing order.
    constants: Vec<(usize, Constant)>,
    offsets: FxHashMap<Value, usize>,
    pub size: usize,
}

impl Weights {
    /// The offset of a constant of `bytes`, which is appended unless an earlier plan has placed it.
    pub(crate) fn place(&mut self, buffer: Value, constant: &Constant, bytes: usize) -> usize {
        *self.offsets.entry(buffer).or_insert_with(|| {
            let offset = self.size.next_multiple_of(Machine::CACHE_LINE);
            self.constants.push((offset, constant.clone()));
            self.size = offset + bytes;
            offset
        })
    }

    /// Writes them all, with a way to get constants that may be quicker than working them out.
    pub fn write_with(
        &self,
        out: &mut dyn io::Write,
        mut contents: impl FnMut(&Constant) -> Tensor,
    ) -> io::Result<()> {
        let mut written = 0;
        for (offset, constant) in &self.constants {
            let bytes = contents(constant).bytes;
            out.write_all(&vec![0; offset - written])?;
            out.write_all(&bytes)?;
            written = offset + bytes.len();
        }
        out.write_all(&vec![0; self.size - written])
    }
}

impl kernel::Weights for Weights {
    fn size(&self) -> usize {
        self.size
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.write_with(out, Constant::tensor)
    }
}
