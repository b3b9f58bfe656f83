//! The constants that a program reads, each worked out as it is written.

use std::collections::VecDeque;
use std::{io, panic, thread};

use olc_ir::graph::{Constant, Value};
use olc_ir::{Machine, Tensor, kernel};
use rustc_hash::FxHashMap;

/// The bytes from which a constant is worth a thread.
const LARGE: usize = 256 << 10;
/// How many are under way at once. Each holds what it is made from, so more would cost memory.
const AHEAD: usize = 4;
const STACK_BYTES: usize = 16 << 20;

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

    /// The next few large constants are worked out meanwhile, each on a thread of its own.
    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let ends = self.constants.iter().skip(1).map(|(offset, _)| *offset).chain([self.size]);
        let large: Vec<bool> =
            self.constants.iter().zip(ends).map(|((start, _), end)| end - start >= LARGE).collect();
        let mut waiting = self.constants.iter().zip(&large).filter(|(_, large)| **large);
        thread::scope(|scope| {
            let (mut started, mut is_large) = (VecDeque::new(), large.iter());
            self.write_with(out, |constant| {
                for ((_, next), _) in waiting.by_ref().take(AHEAD - started.len()) {
                    let thread = thread::Builder::new().stack_size(STACK_BYTES);
                    started.push_back(thread.spawn_scoped(scope, || next.tensor()));
                }
                match is_large.next().filter(|large| **large).and_then(|_| started.pop_front()?.ok()) {
                    Some(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
                    None => constant.tensor(),
                }
            })
        })
    }
}
