//! Random functions for other systems, and those with the calling convention of Windows against the interpreter.

use cranelift_entity::EntityRef;
use olc_ir::kernel::{FuncId, Function, Program, interpret, verify};
use olc_targets::Target;

use crate::random::{CELL, Generator};

/// Random functions `f0`, `f1` and so on, with the output that each must give for `input`.
pub fn cases(target: &Target, bits: u16, input: &[u8], count: u64) -> (Program, Vec<Vec<u8>>) {
    let mut program = Program::default();
    let mut outputs = Vec::new();
    for seed in 0..count {
        let (reuse, statements, depth) = if seed % 20 == 0 { (85, 60, 2) } else { (20, 20, 0) };
        let mut generator = Generator::new(seed, target.machine(), bits, reuse);
        generator.statements(statements, depth);
        let (function, output_size) = generator.finish();
        program.functions.push(Function { name: format!("f{seed}"), exported: true, ..function });
        outputs.push(vec![0x55; output_size]);
    }
    verify(&program).unwrap();
    let original = program.clone();
    olc_passes::legalise(&mut program, target.machine());
    // Legalisation changes no result, unless it splits an `Fma`.
    let reference = if target.machine().fma { &original } else { &program };
    for (number, output) in outputs.iter_mut().enumerate() {
        let args = [input.as_ptr() as i64, output.as_mut_ptr() as i64];
        // SAFETY: the function has this signature, and stays inside both buffers.
        unsafe { interpret(reference, std::ptr::null(), FuncId::new(number), &args) };
    }
    (program, outputs)
}

#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8], function: &Function) {
    for (cell, (actual, expected)) in actual.chunks(CELL).zip(expected.chunks(CELL)).enumerate() {
        assert!(actual == expected, "at {}:\n{actual:02x?}\n{expected:02x?}\n{function}", cell * CELL);
    }
}

#[cfg(all(target_arch = "x86_64", unix))]
mod windows {
    use std::arch::asm;

    use fastrand::Rng;
    use olc_ir::kernel::{Builder, Stmt, Type};
    use olc_targets::{Jit, Platform};

    use super::*;
    use crate::{program_of, random, runnable_targets};

    fn targets() -> impl Iterator<Item = Target> {
        let windows = Platform::named("x86_64-pc-windows-msvc").unwrap();
        runnable_targets().map(move |target| Target::on(windows, target.name()).unwrap())
    }

    /// Calls `function(input, output)` as Windows does, and returns whether the registers that it must
    /// preserve are as they were.
    ///
    /// # Safety
    ///
    /// The call must be sound.
    unsafe fn preserves_registers(function: *const u8, input: &[u8], output: &mut [u8]) -> bool {
        let before: [i64; 16] = std::array::from_fn(|number| 0x0123_4567_89ab_cd00 + number as i64);
        let mut kept = before;
        // SAFETY: the caller vouches for the function. The stack is aligned, and has its shadow space.
        unsafe {
            asm!(
                "sub rsp, 32", "call rax", "add rsp, 32",
                in("rax") function, in("rcx") input.as_ptr(), in("rdx") output.as_mut_ptr(),
                inout("rsi") kept[0], inout("rdi") kept[1], inout("r12") kept[2], inout("r13") kept[3],
                inout("r14") kept[4], inout("r15") kept[5], inout("xmm6") kept[6], inout("xmm7") kept[7],
                inout("xmm8") kept[8], inout("xmm9") kept[9], inout("xmm10") kept[10], inout("xmm11") kept[11],
                inout("xmm12") kept[12], inout("xmm13") kept[13], inout("xmm14") kept[14], inout("xmm15") kept[15],
                clobber_abi("win64"),
            );
        }
        kept == before
    }

    #[test]
    fn functions_give_the_same_bits_and_preserve_registers() {
        let input = random::input(&mut Rng::with_seed(1));
        for target in targets() {
            let (program, expected) = cases(&target, target.machine().vector_bits, &input, 61);
            let jit = Jit::new(&program, &target, &Vec::new()).unwrap();
            for (function, expected) in program.functions.values().zip(&expected) {
                let mut output = vec![0x55; expected.len()];
                // SAFETY: the function stays inside both buffers, and this processor has its instructions.
                let kept =
                    unsafe { preserves_registers(jit.address(&function.name).unwrap(), &input, &mut output) };
                assert!(kept, "on {}, registers are lost in\n{function}", target.name());
                assert_same(&output, expected, function);
            }
        }
    }

    #[test]
    fn arguments_past_the_fourth_lie_beyond_the_shadow_space() {
        for target in targets() {
            let mut b = Builder::new("f", &[Type::I32; 6], Some(Type::I32));
            let lanes = target.machine().lanes(4) as u8;
            let [fourth, sixth] = [3, 5].map(|position| b.splat(b.param(position), lanes));
            let difference = b.sub(sixth, fourth);
            let result = b.extract(difference, lanes - 1);
            b.push(Stmt::Return(Some(result)));
            let jit = Jit::new(&program_of(b.finish(), target.machine()), &target, &Vec::new()).unwrap();
            // SAFETY: the function has this signature, and `jit` outlives the call.
            let f: extern "win64" fn(i32, i32, i32, i32, i32, i32) -> i32 =
                unsafe { std::mem::transmute(jit.address("f").unwrap()) };
            assert_eq!(f(1, 2, 4, 8, 16, 32), 24, "{}", target.name());
        }
    }
}
