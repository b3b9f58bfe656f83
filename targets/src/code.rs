//! Machine code, as a back end hands it on.

use crate::relocation::Relocation;
use crate::unwind::Unwind;

/// Of every function and table.
pub const ALIGNMENT: usize = 64;

/// One compiled function.
pub struct Code {
    pub bytes: Vec<u8>,
    /// No instruction lies past this many bytes. Constants follow the last one.
    pub instructions: usize,
    /// The stack that its slots and spills take.
    pub frame_bytes: usize,
    /// In order of offset.
    pub relocations: Vec<Relocation>,
    pub unwind: Unwind,
}

impl Code {
    /// Puts in instructions that leave the stack alone. No jump, nor reference to a constant, may cross `offset`.
    pub fn insert(&mut self, offset: usize, instructions: &[u8]) {
        self.bytes.splice(offset..offset, instructions.iter().copied());
        self.instructions += instructions.len();
        let later = self.relocations.iter_mut().filter(|relocation| relocation.offset >= offset);
        later.for_each(|relocation| relocation.offset += instructions.len());
        self.unwind.shift(offset, instructions.len());
    }
}
