//! The function behind `Op::MissingFeature`, written by hand because CLIF has no CPUID.

use iced_x86::Mnemonic::{Cmp, Cpuid, Dec, Inc, Mov, Not, Pop, Push, Test, Xgetbv};
use iced_x86::Register::{EAX, ECX, R8D, R9D, R10, RBX};

use super::assembler::Assembler;
use super::convention::Convention;
use super::features::{Feature, Query};
use super::flag::Flag;
use super::forms::MachineArg::{Imm, Mem, Reg};
use super::forms::Memory;
use crate::Platform;
use crate::code::Code;
use crate::error::Result;
use crate::unwind::Unwind;

/// Assembles `uint32_t check(uint32_t *cache)`.
///
/// The cache starts as 0 and then holds the answer plus one. Threads that race store the same value.
pub fn assemble(features: &[Feature], platform: Platform) -> Result<Code> {
    let convention = Convention::of(platform.system);
    let mut asm = Assembler::new(features, platform)?;
    let answered = asm.label();
    let cached = asm.label();
    let cache = Mem(Memory::at(R10, 0, 4));
    let mut unwind = Unwind::default();
    asm.emit(Push, &[Reg(RBX)])?;
    unwind.push(asm.position(), RBX);
    asm.emit(Mov, &[Reg(R10), Reg(convention.arguments()[0])])?;
    asm.emit(Mov, &[Reg(EAX), cache])?;
    asm.emit(Cmp, &[Reg(EAX), Imm(0)])?;
    asm.jump(Some(Flag::NotEqual), cached);

    asm.emit(Mov, &[Reg(R8D), Imm(1)])?;
    for group in features.chunk_by(|a, b| a.query == b.query) {
        let (instruction, eax, ecx) = match group[0].query {
            Query::Cpuid { leaf, subleaf } => (Cpuid, leaf, subleaf),
            Query::SavedState => (Xgetbv, 0, 0),
        };
        asm.emit(Mov, &[Reg(EAX), Imm(eax.into())])?;
        asm.emit(Mov, &[Reg(ECX), Imm(ecx.into())])?;
        asm.emit(instruction, &[])?;
        for feature in group {
            asm.emit(Inc, &[Reg(R8D)])?;
            asm.emit(Mov, &[Reg(R9D), Reg(feature.register)])?;
            asm.emit(Not, &[Reg(R9D)])?;
            asm.emit(Test, &[Reg(R9D), Imm(feature.bits.into())])?;
            asm.jump(Some(Flag::NotEqual), answered);
        }
    }
    asm.emit(Mov, &[Reg(R8D), Imm(1)])?;
    asm.bind(answered);
    asm.emit(Mov, &[cache, Reg(R8D)])?;
    asm.emit(Mov, &[Reg(EAX), Reg(R8D)])?;

    asm.bind(cached);
    asm.emit(Dec, &[Reg(EAX)])?;
    asm.emit(Pop, &[Reg(RBX)])?;
    asm.ret()?;
    Ok(asm.finish(&[], unwind))
}

#[cfg(all(test, target_arch = "x86_64", unix))]
mod tests {
    use memmap2::MmapMut;

    use super::*;
    use crate::x86::features::{SSE42, first_missing_on_host};

    #[test]
    fn the_first_missing_feature_is_reported_and_cached() {
        // This bit is reserved, and reads as zero.
        let absent = Feature { bits: 1 << 16, ..SSE42[0] };
        let features = [SSE42[0], absent, SSE42[1], absent];
        assert_eq!(first_missing_on_host(&features), Some(1));

        let code = assemble(&features, Platform::host()).unwrap();
        let mut memory = MmapMut::map_anon(code.bytes.len()).unwrap();
        memory.copy_from_slice(&code.bytes);
        let memory = memory.make_exec().unwrap();
        // SAFETY: the code has this signature, and stays mapped until the test ends.
        let check: extern "C" fn(&mut u32) -> u32 = unsafe { std::mem::transmute(memory.as_ptr()) };
        let mut cache = 0;
        assert_eq!((check(&mut cache), cache), (2, 3));
        assert_eq!(check(&mut 8), 7);
    }
}
