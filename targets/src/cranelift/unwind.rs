//! Records what Cranelift's prologues and epilogues do to the stack.
//!
//! Its own tables will not do. Those for Windows give the wrong places for saved registers, and those in
//! DWARF are wrong while the stack is probed and at each return, where a profiler's signal may arrive.

use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::{CompiledCode, RegClass};

use crate::Architecture;
use crate::error::{Error, Result};
use crate::platform::no_machine_code;
use crate::unwind::{Register, Unwind};

/// How Cranelift links frames, which it does in every function since frame pointers are preserved.
struct FrameRecord {
    /// In the order of falling addresses. The last is the frame pointer.
    pushed: &'static [Register],
    /// The length of the instruction after the push, which copies the stack pointer to the frame pointer.
    copy_bytes: usize,
    /// The end of every epilogue: what takes the record down, and the return instruction.
    pop: &'static [u8],
    ret: &'static [u8],
}

const X86_64: FrameRecord = FrameRecord {
    // `rbp`
    pushed: &[Register::General(5)],
    copy_bytes: 3,
    // `mov rsp, rbp` and `pop rbp`
    pop: &[0x48, 0x89, 0xec, 0x5d],
    ret: &[0xc3],
};

const AARCH64: FrameRecord = FrameRecord {
    pushed: &[Register::General(30), Register::General(29)],
    copy_bytes: 4,
    // `ldp x29, x30, [sp], #16`
    pop: &0xa8c1_7bfd_u32.to_le_bytes(),
    ret: &0xd65f_03c0_u32.to_le_bytes(),
};

pub fn describe(compiled: &CompiledCode, architecture: Architecture) -> Result<Unwind> {
    let record = match architecture {
        Architecture::X86_64 => X86_64,
        Architecture::Aarch64 => AARCH64,
        Architecture::Wasm32 => no_machine_code(),
    };
    let mut unwind = Unwind::default();
    let mut pushed_at = 0;
    for (end, step) in &compiled.buffer.unwind_info {
        let end = *end as usize;
        match *step {
            UnwindInst::PushFrameRegs { .. } => {
                record.pushed.iter().for_each(|&register| unwind.push(end, register));
                pushed_at = end;
            }
            // Windows counts upwards to saved registers, so the frame is said to start below them.
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers: saved, .. } => {
                let end = pushed_at + record.copy_bytes;
                unwind.allocate(end, saved as i32);
                unwind.set_frame(end, record.pushed[record.pushed.len() - 1], saved as i32);
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                let register = match reg.class() {
                    RegClass::Int => Register::General(reg.hw_enc()),
                    RegClass::Float | RegClass::Vector => Register::Vector(reg.hw_enc()),
                };
                unwind.save(end, register, clobber_offset as i32);
            }
            // The frame pointer is set by then, and no return address is signed.
            UnwindInst::StackAlloc { .. } | UnwindInst::Aarch64SetPointerAuth { return_addresses: false } => {
            }
            _ => return Err(Error::not_legal(step)),
        }
    }
    // A match inside another instruction or a constant is harmless, since no thread is ever at that address.
    for (start, window) in compiled.code_buffer().windows(record.pop.len() + record.ret.len()).enumerate() {
        let is_aligned = start % record.ret.len() == 0;
        if is_aligned
            && window[0] == record.pop[0]
            && window.split_at(record.pop.len()) == (record.pop, record.ret)
        {
            unwind.return_at(start + record.pop.len());
        }
    }
    Ok(unwind)
}
