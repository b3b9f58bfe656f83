//! The function behind `Op::MissingFeature`, written by hand because CLIF has no CPUID.

use std::ffi::CStr;

use iced_x86::Mnemonic::{Cmp, Cpuid, Dec, Inc, Lea, Mov, Not, Pop, Push, Sub, Test, Xgetbv};
use iced_x86::Register::{EAX, ECX, R8, R8D, R9D, R10, RBP, RBX, RDI, RDX, RSI, RSP};

use super::assembler::Assembler;
use super::convention::Convention;
use super::features::{Feature, Query};
use super::flag::Flag;
use super::forms::MachineArg::{Imm, Mem, Reg};
use super::forms::Memory;
use crate::Platform;
use crate::code::Code;
use crate::error::Result;
use crate::relocation::Symbol;
use crate::system::SystemFunction;
use crate::unwind::Unwind;

/// Assembles `uint32_t check(uint32_t *cache)`. It needs no statement from the caller, so it ignores the context.
///
/// The cache starts as 0 and then holds the answer plus one. Threads that race store the same value.
pub fn assemble(features: &[Feature], platform: Platform) -> Result<Code> {
    let convention = Convention::of(platform.system);
    let mut asm = Assembler::new(features, platform)?;
    let answered = asm.label();
    let cached = asm.label();
    let cache = Mem(Memory::at(R10, 0, 4));
    let mut unwind = Unwind::default();
    let calls = features.iter().any(|feature| matches!(feature.query, Query::Sysctl(_)));
    if calls {
        asm.emit(Push, &[Reg(RBP)])?;
        unwind.push(asm.position(), RBP);
        asm.emit(Mov, &[Reg(RBP), Reg(RSP)])?;
        unwind.set_frame(asm.position(), RBP, 0);
    }
    asm.emit(Push, &[Reg(RBX)])?;
    unwind.push(asm.position(), RBX);
    asm.emit(Mov, &[Reg(R10), Reg(convention.arguments()[0])])?;
    asm.emit(Mov, &[Reg(EAX), cache])?;
    asm.emit(Cmp, &[Reg(EAX), Imm(0)])?;
    asm.jump(Some(Flag::NotEqual), cached);

    asm.emit(Mov, &[Reg(R8D), Imm(1)])?;
    for group in features.chunk_by(|a, b| a.query == b.query) {
        ask(&mut asm, group[0].query)?;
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
    if calls {
        asm.emit(Pop, &[Reg(RBP)])?;
    }
    asm.ret()?;
    Ok(asm.finish(&[], unwind))
}

/// Keeps `r8` and `r10`.
fn ask(asm: &mut Assembler, query: Query) -> Result<()> {
    let (instruction, eax, ecx) = match query {
        Query::Cpuid { leaf, subleaf } => (Cpuid, leaf, subleaf),
        Query::SavedState => (Xgetbv, 0, 0),
        Query::Sysctl(name) => return ask_sysctl(asm, name),
    };
    asm.emit(Mov, &[Reg(EAX), Imm(eax.into())])?;
    asm.emit(Mov, &[Reg(ECX), Imm(ecx.into())])?;
    asm.emit(instruction, &[])
}

/// Calls `sysctlbyname(name, &value, &size, NULL, 0)`, which leaves the value zero if it fails.
fn ask_sysctl(asm: &mut Assembler, name: &CStr) -> Result<()> {
    const VALUE_AT: i32 = 0;
    const SIZE_AT: i32 = 8;
    const NAME_AT: i32 = 16;
    /// The caller's `rbx`, and the two registers that are kept here.
    const PUSHED_BYTES: usize = 24;
    const STACK_ALIGNMENT: usize = 16;
    let name = name.to_bytes_with_nul();
    let room =
        (PUSHED_BYTES + NAME_AT as usize + name.len()).next_multiple_of(STACK_ALIGNMENT) - PUSHED_BYTES;
    let local = |offset, bytes| Mem(Memory::at(RSP, offset, bytes));
    asm.emit(Push, &[Reg(R8)])?;
    asm.emit(Push, &[Reg(R10)])?;
    asm.emit(Sub, &[Reg(RSP), Imm(room as i64)])?;
    asm.emit(Mov, &[local(VALUE_AT, 4), Imm(0)])?;
    asm.emit(Mov, &[local(SIZE_AT, 8), Imm(size_of::<u32>() as i64)])?;
    for (part, offset) in name.chunks(4).zip((NAME_AT..).step_by(4)) {
        let word = part.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte));
        asm.emit(Mov, &[local(offset, 4), Imm(word)])?;
    }
    for (register, offset) in [(RDI, NAME_AT), (RSI, VALUE_AT), (RDX, SIZE_AT)] {
        asm.emit(Lea, &[Reg(register), local(offset, 0)])?;
    }
    asm.emit(Mov, &[Reg(ECX), Imm(0)])?;
    asm.emit(Mov, &[Reg(R8D), Imm(0)])?;
    asm.call_through(Symbol::System(SystemFunction::SysctlByName));
    asm.emit(Mov, &[Reg(EAX), local(VALUE_AT, 4)])?;
    asm.emit(Lea, &[Reg(RSP), local(room as i32, 0)])?;
    asm.emit(Pop, &[Reg(R10)])?;
    asm.emit(Pop, &[Reg(R8)])
}

#[cfg(all(test, target_arch = "x86_64", unix))]
mod tests {
    use std::ffi::c_char;

    use memmap2::MmapMut;

    use super::*;
    use crate::x86::features::{AVX512, SSE42, first_missing_on_host};

    type Sysctl = extern "C" fn(*const c_char, &mut u32, &mut usize, usize, usize) -> i32;

    /// Runs a check, whose calls go to `sysctl`.
    fn run(code: &Code, sysctl: Option<Sysctl>, cache: &mut u32) -> u32 {
        let pointer = sysctl.map_or(0, |function| function as usize);
        let mut bytes = [&code.bytes[..], &pointer.to_le_bytes()].concat();
        for relocation in &code.relocations {
            let distance = (code.bytes.len() - relocation.offset) as i32 + relocation.addend as i32;
            bytes[relocation.offset..][..4].copy_from_slice(&distance.to_le_bytes());
        }
        let mut memory = MmapMut::map_anon(bytes.len()).unwrap();
        memory.copy_from_slice(&bytes);
        let memory = memory.make_exec().unwrap();
        // SAFETY: the code has this signature, and stays mapped until it returns.
        let check: extern "C" fn(&mut u32) -> u32 = unsafe { std::mem::transmute(memory.as_ptr()) };
        check(cache)
    }

    #[test]
    fn the_first_missing_feature_is_reported_and_cached() {
        // This bit is reserved, and reads as zero.
        let absent = Feature { bits: 1 << 16, ..SSE42[0] };
        let features = [SSE42[0], absent, SSE42[1], absent];
        assert_eq!(first_missing_on_host(&features), Some(1));

        let code = assemble(&features, Platform::host()).unwrap();
        let mut cache = 0;
        assert_eq!((run(&code, None, &mut cache), cache), (2, 3));
        assert_eq!(run(&code, None, &mut 8), 7);
    }

    #[test]
    fn macos_is_asked_whether_it_saves_the_registers_of_avx512() {
        extern "C" fn answers<const VALUE: u32>(
            name: *const c_char,
            value: &mut u32,
            size: &mut usize,
            new_value: usize,
            new_size: usize,
        ) -> i32 {
            // SAFETY: the check passes a C string.
            assert_eq!(unsafe { CStr::from_ptr(name) }, c"hw.optional.avx512f");
            assert_eq!((*size, new_value, new_size), (4, 0, 0));
            // The value lies at the caller's stack pointer.
            assert_eq!(std::ptr::from_mut(value).addr() % 16, 0);
            // SAFETY: it changes only registers that it declares.
            unsafe { std::arch::asm!("or r8, -1", "xor r10, r10", out("r8") _, out("r10") _) };
            *value = VALUE;
            0
        }
        extern "C" fn fails(_: *const c_char, _: &mut u32, _: &mut usize, _: usize, _: usize) -> i32 {
            -1
        }
        let macos = Platform::named("x86_64-apple-darwin").unwrap();
        let saved_state = AVX512.iter().find(|feature| feature.query == Query::SavedState).unwrap();
        let code = assemble(&[SSE42[0], saved_state.asked_on(macos.system), SSE42[1]], macos).unwrap();
        for (sysctl, missing) in [(answers::<1> as Sysctl, 0), (answers::<0>, 2), (fails, 2)] {
            let mut cache = 0;
            assert_eq!((run(&code, Some(sysctl), &mut cache), cache), (missing, missing + 1));
        }
    }
}
