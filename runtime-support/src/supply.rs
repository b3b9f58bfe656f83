//! Gives a running model the memory that it asks for, so that the run need not be repeated.

use std::ffi::c_void;

use crate::memory::Memory;
use crate::state::State;
use crate::{Error, Output, abi};

/// The blocks that a model uses beyond its workspace. They are kept, and serve later runs.
#[derive(Debug, Default)]
pub(crate) struct Extra {
    blocks: Vec<Memory>,
    /// How many of the first blocks the present run has.
    lent: usize,
}

impl Extra {
    /// A new block is as large as all that the run has, so there are few. It replaces those that are too small.
    fn lend(&mut self, needed: usize) -> Result<abi::Buffer, Error> {
        match self.blocks[self.lent..].iter().position(|block| block.capacity() >= needed) {
            Some(found) => self.blocks.swap(self.lent, self.lent + found),
            None => {
                let had = self.blocks.iter().map(Memory::capacity).sum();
                self.blocks.truncate(self.lent);
                self.blocks.push(Memory::after(had, needed)?);
            }
        }
        self.lent += 1;
        Ok(self.blocks[self.lent - 1].lend())
    }
}

/// A session's memory, for the length of one call.
pub(crate) struct Supplier<'a> {
    pub(crate) workspace: &'a mut Memory,
    pub(crate) extra: &'a mut Extra,
    pub(crate) state: &'a mut State,
    /// The outputs that are not state, and their positions in increasing order.
    pub(crate) outputs: &'a mut [Output],
    pub(crate) positions: &'a [usize],
    pub(crate) failure: Option<Error>,
}

impl Supplier<'_> {
    /// Makes `call` with a context that draws on this memory. It fails if that could not be allocated.
    pub(crate) fn serve(
        mut self,
        context: abi::Context,
        call: impl FnOnce(&abi::Context) -> i32,
    ) -> Result<i32, Error> {
        self.extra.lent = 0;
        let status =
            call(&abi::Context { supply: Some(supply), supply_closure: (&raw mut self).cast(), ..context });
        self.failure.map_or(Ok(status), Err)
    }

    fn lend(&mut self, which: i64, needed: usize) -> Result<abi::Buffer, Error> {
        let memory = match which {
            abi::SUPPLY_EXTRA => return self.extra.lend(needed),
            abi::SUPPLY_WORKSPACE => &mut *self.workspace,
            position => match self.positions.binary_search(&(position as usize)) {
                Ok(found) => &mut self.outputs[found].memory,
                Err(_) => return self.state.lend_successor(position as usize, needed),
            },
        };
        memory.reserve(needed)?;
        Ok(memory.lend())
    }
}

/// [`abi::Context::supply`].
unsafe extern "C" fn supply(closure: *mut c_void, which: i64, buffer: *mut abi::Buffer) {
    // SAFETY: `serve` set the closure, and the model passes a buffer of its own, on the calling thread.
    let (supplier, buffer) = unsafe { (&mut *closure.cast::<Supplier>(), &mut *buffer) };
    *buffer = supplier.lend(which, buffer.needed).unwrap_or_else(|error| {
        supplier.failure.get_or_insert(error);
        abi::Buffer::default()
    });
}
