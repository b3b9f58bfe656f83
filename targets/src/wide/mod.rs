//! The wide back end: compiles leaf functions with 256- or 512-bit vectors to AVX2 or AVX-512.
//!
//! Operations keep the order in which they were written, since generators order them to fit the
//! registers. Lowering picks mnemonics, and encodings are chosen once registers are known.

mod emit;
mod frame;
mod inst;
mod lower;
mod regalloc;
mod registers;
mod usage;

use olc_ir::kernel::Function;

use crate::Target;
use crate::error::{Error, Result};
use crate::image::{Code, is_wide};

pub fn compile(function: &Function, target: &Target) -> Result<Code> {
    let bits = function.vector_bits;
    if !is_wide(function) || bits > target.machine().vector_bits {
        return Err(Error::Internal(format!("{} has no wide vectors of {bits} bits", target.name())));
    }
    let mut body = lower::lower(function, target.machine(), target.convention())?;
    body.remove_unused();
    regalloc::hoist_constants(&mut body, target.machine());
    let allocated = regalloc::allocate(&body, target.machine(), target.convention());
    emit::emit(&body, &allocated, target)
}
