//! Works out how much stack a program's functions take.

use cranelift_entity::EntityRef;

use crate::code::Code;
use crate::relocation::Symbol;

/// What a frame may take beyond [`Code::frame_bytes`]: the return address, saved registers and alignment.
const FRAME_OVERHEAD: usize = 384;

/// The bytes that the deepest chain of calls takes, not counting functions outside the program. A function
/// comes after those that it calls, or hands to an executor.
pub fn deepest<'a>(functions: impl Iterator<Item = &'a Code>) -> usize {
    let mut depths: Vec<usize> = Vec::new();
    for function in functions {
        let callees = function.relocations.iter().filter_map(|relocation| match relocation.symbol {
            Symbol::Function(callee) => depths.get(callee.index()).copied(),
            _ => None,
        });
        depths.push(FRAME_OVERHEAD + function.frame_bytes + callees.max().unwrap_or(0));
    }
    depths.into_iter().max().unwrap_or(0)
}
