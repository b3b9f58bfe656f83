//! The constants that a program reads, each worked out as it is written.

use std::collections::VecDeque;
use std::{io, panic, thread};

use olc_ir::graph::Constant;
use olc_ir::plan::Buffer;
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
    offsets: FxHashMap<Buffer, usize>,
    /// The offsets of those that another graph has placed, by their fingerprints.
    inherited: FxHashMap<u64, usize>,
    pub size: usize,
}

/// Where the same bytes lie. A fingerprint tells large data by its address, which differs for a table that a pass
/// has made for each graph.
fn offset_of_equal<'a>(placed: &'a [(usize, Constant)], constant: &Constant) -> Option<&'a usize> {
    let Constant::Data(tensor) = constant else { return None };
    let is_equal = |other: &Constant| matches!(other, Constant::Data(other) if other == tensor);
    placed.iter().find(|(_, other)| is_equal(other)).map(|(offset, _)| offset)
}

impl Weights {
    /// The same weights, for another graph to share and add to.
    pub(crate) fn for_another_graph(self) -> Self {
        let inherited =
            self.constants.iter().map(|(offset, constant)| (constant.fingerprint(), *offset)).collect();
        Self { offsets: FxHashMap::default(), inherited, ..self }
    }

    /// The offset of a constant of `bytes`, which is appended unless an earlier plan has placed it.
    pub(crate) fn place(&mut self, buffer: Buffer, constant: &Constant, bytes: usize) -> usize {
        *self.offsets.entry(buffer).or_insert_with(|| {
            if !self.inherited.is_empty()
                && let Some(&offset) = self
                    .inherited
                    .get(&constant.fingerprint())
                    .or_else(|| offset_of_equal(&self.constants, constant))
            {
                return offset;
            }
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
            let mut started = VecDeque::new();
            let mut is_large = large.iter();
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
