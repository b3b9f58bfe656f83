//! Gives Cranelift's vector code, which is for x86-64, the prefetches that CLIF lacks.
//!
//! Each is written as a load whose result is unused, and marked with a trap code so that Cranelift
//! keeps it and reports where it lies. A prefetch differs from such a load
//! only in a few bits of the opcode and in the register field, which are then changed in place.

use cranelift_codegen::MachTrap;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, TrapCode, types};
use olc_ir::kernel::{CacheLevel, Value};

use super::translate::Translator;
use crate::error::{Error, Result};

const MARKS: [(CacheLevel, TrapCode); 2] =
    [(CacheLevel::L1, TrapCode::unwrap_user(1)), (CacheLevel::L2, TrapCode::unwrap_user(2))];

impl Translator<'_> {
    pub fn prefetch(&mut self, address: Value, offset: i32, level: CacheLevel) -> Result<()> {
        // A scalar function may go through the optimiser, which could give a real load this one's result.
        if self.function.vector_bits == 0 {
            return Ok(());
        }
        let mark = MARKS.iter().find(|mark| mark.0 == level).map(|mark| mark.1);
        let flags = MemFlagsData::new().with_trap_code(mark);
        let address = self.get(address)?;
        self.ins().uload8(types::I32, flags, address, offset);
        Ok(())
    }
}

/// Turns the marked loads among `traps` into prefetches.
pub fn patch(code: &mut [u8], traps: &[MachTrap]) -> Result<()> {
    for trap in traps {
        let Some(&(level, _)) = MARKS.iter().find(|mark| mark.1 == trap.code) else { continue };
        let instruction = &mut code[trap.offset as usize..];
        let is_far = level == CacheLevel::L2;
        match instruction {
            // `movzx`, after any REX prefix, becomes `prefetcht0` or `prefetcht1`.
            [0x0f, opcode @ 0xb6, modrm, ..] | [0x40..=0x4f, 0x0f, opcode @ 0xb6, modrm, ..] => {
                *opcode = 0x18;
                *modrm = *modrm & 0b11_000_111 | (1 + u8::from(is_far)) << 3;
            }
            _ => return Err(Error::internal("a prefetch is not the load that it was written as")),
        }
    }
    Ok(())
}
