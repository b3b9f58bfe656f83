//! WebAssembly in a real engine, against the interpreter.

mod engine;
mod maths;

use fastrand::Rng;
use olc_ir::DType;
use olc_ir::kernel::{Access, Builder, Type};

use self::engine::{BASELINE, Module, OPTIMISING};
use crate::foreign::{assert_same, cases};
use crate::{program_of, random};

fn check_random(level: &str) {
    let Some(target) = engine::target(level) else { return };
    let input = random::input(&mut Rng::with_seed(1));
    let (program, expected) = cases(&target, 128, &input, 400);
    let sizes: Vec<usize> = expected.iter().map(Vec::len).collect();
    let own = Module::linked_by_olc(&program, &target);
    let linked = Module::linked_by_lld(&program, &target);
    let runs = [(&own, BASELINE), (&own, OPTIMISING)]
        .into_iter()
        .chain(linked.iter().map(|module| (module, BASELINE)));
    for (module, flags) in runs {
        let actual = module.run(flags, &input, &sizes);
        for ((actual, expected), function) in actual.iter().zip(&expected).zip(program.functions.values()) {
            assert_same(actual, expected, function);
        }
    }
}

#[test]
fn simd128_agrees_with_the_interpreter() {
    check_random("simd128");
}

#[test]
fn relaxed_simd_agrees_with_the_interpreter() {
    check_random("relaxed-simd");
}

#[test]
fn relaxed_dot_products_agree_with_the_interpreter() {
    check_random("relaxed-vnni");
}

/// Reading a tensor backwards gives such a pointer, which an access's immediate alone would not bring back.
#[test]
fn a_pointer_may_lie_below_zero() {
    const FAR: i32 = 1 << 30;
    let Some(target) = engine::target("simd128") else { return };
    let mut b = Builder::new("f0", &[Type::PTR; 2], None);
    let [input, output] = [0, 1].map(|param| b.offset_imm(b.param(param), (-FAR).into()));
    let word = b.load(Access::new(DType::I32, input, FAR + 4), 1);
    b.store(Access::new(DType::I32, output, FAR), word);
    let program = program_of(b.finish(), target.machine());
    let modules = Module::linked_by_lld(&program, &target)
        .into_iter()
        .chain([Module::linked_by_olc(&program, &target)]);
    for module in modules {
        assert_eq!(module.run(OPTIMISING, &[1, 2, 3, 4, 5, 6, 7, 8], &[4]), [[5, 6, 7, 8]]);
    }
}
