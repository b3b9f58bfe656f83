//! Compiled code must write the same bits as the interpreter.

use cranelift_entity::EntityRef;
use fastrand::Rng;
use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Cond, FuncId, Function, Program, Type, interpret};
use olc_targets::{Jit, Target, machine_code};

use crate::random::{self, CELL, Generator};
use crate::{program_of, runnable_targets};

/// Each target with each width. Cranelift's code is the same for all, so it comes once.
pub fn configurations() -> impl Iterator<Item = (Target, u16)> {
    runnable_targets().flat_map(|target| {
        let widest = target.machine().vector_bits;
        let widths =
            [128, 256, 512].into_iter().filter(move |&bits| (widest.min(256)..=widest).contains(&bits));
        widths.map(move |bits| (target.clone(), bits))
    })
}

/// Runs `f(input, output)` both ways. The interpreter has it from before legalisation, unless that splits an `Fma`.
fn assert_agreement(function: Function, target: &Target, input: &[u8], output_size: usize, case: &str) {
    let fuses = target.machine().for_vectors(function.vector_bits).fma;
    let original = Program { functions: [function.clone()].into_iter().collect(), ..Program::default() };
    let program = program_of(function, target.machine());
    let case = format!("{case} on {}", target.name());
    let jit = Jit::new(&program, target, &Vec::new()).unwrap_or_else(|error| panic!("{case}: {error}"));
    let mut expected = vec![0x55u8; output_size];
    let mut actual = vec![0x55u8; output_size];
    // SAFETY: the function has this signature, stays inside both buffers, and its target runs here.
    unsafe {
        interpret(
            if fuses { &original } else { &program },
            std::ptr::null(),
            FuncId::new(0),
            &[input.as_ptr() as i64, expected.as_mut_ptr() as i64],
        );
        let compiled: extern "C" fn(*const u8, *mut u8) = std::mem::transmute(jit.address("f").unwrap());
        compiled(input.as_ptr(), actual.as_mut_ptr());
    }
    for (cell, (actual, expected)) in actual.chunks(CELL).zip(expected.chunks(CELL)).enumerate() {
        assert!(actual == expected, "{case}, at {}:\n{actual:02x?}\n{expected:02x?}\n{program}", cell * CELL);
    }
}

fn check_random(seeds: u64, reuse: u8, statements: usize, depth: u8) {
    for (number, (target, bits)) in (0..).zip(configurations()) {
        for seed in number << 32..(number << 32) + seeds {
            let mut generator = Generator::new(seed, target.machine(), bits, reuse);
            generator.statements(statements, depth);
            let (function, output_size) = generator.finish();
            let input = random::input(&mut Rng::with_seed(seed));
            assert_agreement(function, &target, &input, output_size, &format!("seed {seed}, {bits} bits"));
        }
    }
}

#[test]
fn every_operation_with_every_kind_of_operand() {
    check_random(400, 20, 20, 0);
}

#[test]
fn control_flow_under_register_pressure() {
    check_random(12, 85, 60, 2);
}

#[test]
fn masks_of_every_width_survive_spills() {
    for (target, bits) in configurations() {
        let mut generator = Generator::new(0, target.machine(), bits, 0);
        generator.crowd_of_masks();
        let (function, output_size) = generator.finish();
        assert_agreement(function, &target, &random::input(&mut Rng::with_seed(3)), output_size, "masks");
    }
}

/// Registers past the sixteenth have fewer instructions, and any host can tell if one is missing.
#[test]
fn every_avx512_instruction_has_an_encoding() {
    let target = Target::named("avx512").unwrap();
    for (seed, bits) in (0..200).zip([256, 512].into_iter().cycle()) {
        let mut generator = Generator::new(seed, target.machine(), bits, 85);
        generator.statements(100, 0);
        let program = program_of(generator.finish().0, target.machine());
        let code = machine_code(&program.functions[FuncId::new(0)], &target);
        assert!(code.is_ok(), "seed {seed}: {code:?}");
    }
}

#[test]
fn values_survive_a_long_scalar_function() {
    let Some(target) = runnable_targets().next() else { return };
    let mut b = Builder::new("f", &[Type::PTR; 2], None);
    let place = |b: &Builder, param, word: i32| Access::new(DType::I64, b.param(param), 8 * word);
    let words: Vec<_> = (0..1000).map(|word| b.load(place(&b, 0, word), 1)).collect();
    for (word, pair) in (0..).zip(words.windows(2)) {
        let ascends = b.compare(Cond::Lt, pair[0], pair[1]);
        b.when(ascends, |b| b.store(place(b, 1, word), pair[0]));
    }
    assert_agreement(b.finish(), &target, &random::input(&mut Rng::with_seed(2)), 8000, "long function");
}

#[test]
fn division_by_constants() {
    let mut rng = Rng::with_seed(1);
    let powers = (2..64).flat_map(|log| [-1, 0, 1].map(|step| (1i64 << log).wrapping_add(step)));
    let divisors: Vec<_> =
        (2..30).chain(powers).flat_map(|divisor| [divisor, divisor.wrapping_neg()]).collect();
    let Some(target) = runnable_targets().find(|target| target.machine().fallback.is_some()) else { return };
    for ty in [Type::I32, Type::I64] {
        let format = ty.elem.dtype();
        let least = -1i64 << (ty.elem.dtype().bits() - 1);
        let edges = [0, 1, -1, least, least + 1, !least, !least - 1, 28, -28];
        let dividends: Vec<_> = edges.into_iter().chain((0..23).map(|_| rng.i64(..))).collect();

        let mut b = Builder::new("f", &[Type::PTR; 2], None);
        let input = b.param(0);
        let output = b.param(1);
        let zero = b.index(0);
        let count = b.index(dividends.len() as i64);
        let wide = b.load(Access::new(DType::F32, input, 0), 8);
        b.store(Access::new(DType::F32, output, 0), wide);
        let mut row = 0;
        b.for_each(zero, count, &[], |b, index, _| {
            let offset = b.binary_imm(Binary::Mul, index, 8);
            let from = b.offset(input, offset);
            let to = b.offset(output, offset);
            let dividend = b.load(Access::new(format, from, 0), 1);
            for &divisor in &divisors {
                let divisor = b.int(ty, divisor);
                if !matches!(b.as_int(divisor), Some(0 | -1)) {
                    for op in [Binary::Div, Binary::Rem, Binary::UDiv, Binary::URem] {
                        row += 8 * dividends.len();
                        let result = b.binary(op, dividend, divisor);
                        b.store(Access::new(format, to, row as i32), result);
                    }
                }
            }
            Vec::new()
        });
        let input: Vec<_> = dividends.iter().flat_map(|dividend| dividend.to_le_bytes()).collect();
        assert_agreement(b.finish(), &target, &input, row + input.len(), "division");
    }
}
