//! Owns the memory of loaded code, which `cranelift-jit` would leak.

use std::io;
use std::sync::{Mutex, PoisonError};

use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};

use crate::code::ALIGNMENT;
use crate::image::Image;

/// Code reaches other code and its tables by offsets of 32 bits.
const MAX_ARENA_BYTES: usize = 1 << 31;
/// Code, constant data, writable data and unwind information each end in a part of a page, which may have 64 KiB.
const PARTIAL_PAGES_BYTES: usize = 4 * (64 << 10);
/// Room for the description of one prologue, which on Windows lies in the arena too.
const UNWIND_BYTES: usize = 256;

/// A module that is freed when this is dropped. The mutex is never locked: it makes this `Sync`.
pub struct CodeMemory(Mutex<Option<JITModule>>);

impl CodeMemory {
    /// Makes an empty module with room for `image`. That is one arena, since separate allocations
    /// could lie out of each other's reach, on either side of large weights.
    pub fn reserve(mut builder: JITBuilder, image: &Image) -> io::Result<Self> {
        let arena = ArenaMemoryProvider::new_with_size(arena_bytes(image));
        // It wraps the system's error in a type of its own, and lack of memory is the only cause.
        builder.memory_provider(Box::new(arena.map_err(|_| io::ErrorKind::OutOfMemory)?));
        Ok(Self(Mutex::new(Some(JITModule::new(builder)))))
    }

    pub fn module(&mut self) -> &mut JITModule {
        self.slot().as_mut().expect("only dropping takes the module")
    }

    fn slot(&mut self) -> &mut Option<JITModule> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        if let Some(module) = self.slot().take() {
            // SAFETY: an address that `Jit` gives out may be used only while that, and so this, lives.
            unsafe { module.free_memory() };
        }
    }
}

/// An upper bound, of which only what is written takes memory. A relocation may need a pointer or a
/// veneer, and the arena may leave a gap before an item that is as large as the item.
fn arena_bytes(image: &Image) -> usize {
    let codes = image.functions.iter().map(|function| &function.code);
    let codes = codes.map(|code| code.bytes.len() + UNWIND_BYTES + ALIGNMENT * code.relocations.len());
    let items = codes.chain(image.tables.values().map(Vec::len));
    let needed: usize = items.map(|bytes| bytes + ALIGNMENT).sum();
    (2 * needed + PARTIAL_PAGES_BYTES).min(MAX_ARENA_BYTES)
}
