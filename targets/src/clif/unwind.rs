//! Describes Cranelift's prologues to Windows.
//!
//! Cranelift's own tables let a stack be walked, but give the wrong places for saved registers.

use cranelift_codegen::RegClass;
use cranelift_codegen::isa::unwind::UnwindInst;
use iced_x86::Register::{RAX, RBP, XMM0};

use crate::error::{Error, Result};
use crate::x86::unwind::Unwind;

/// The `UNWIND_INFO` for a prologue's steps, each with the offset at which it is done.
pub fn describe(steps: &[(u32, UnwindInst)]) -> Result<Vec<u8>> {
    let mut unwind = Unwind::default();
    for (end, step) in steps {
        let end = *end as usize;
        match *step {
            UnwindInst::PushFrameRegs { .. } => unwind.push(end, RBP),
            // Windows counts upwards to saved registers, so the frame is said to start below them.
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers: saved, .. } => {
                unwind.allocate(end, saved as i32);
                unwind.set_frame(end, RBP, saved as i32);
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                let first = if reg.class() == RegClass::Int { RAX } else { XMM0 };
                unwind.save(end, first + u32::from(reg.hw_enc()), clobber_offset as i32);
            }
            _ => return Err(Error::not_legal(step)),
        }
    }
    Ok(unwind.finish())
}
