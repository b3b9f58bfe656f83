//! A module's own maths functions, against those of the `libm` crate.

use std::f64::consts::FRAC_PI_2;

use fastrand::Rng;
use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Libm, Op, Type};

use super::engine::{self, Module, OPTIMISING};
use crate::program_of;

const BYTES: usize = size_of::<f64>();

fn evaluate(function: Libm, arguments: &[[f64; 2]]) -> Option<Vec<f64>> {
    let target = engine::target("simd128")?;
    let mut b = Builder::new("f0", &[Type::PTR; 2], None);
    let [start, end] = [0, arguments.len() as i64].map(|bound| b.index(bound));
    b.for_each(start, end, &[], |b, index, _| {
        let [input, output] = [(0, 2 * BYTES), (1, BYTES)].map(|(param, stride)| {
            let offset = b.binary_imm(Binary::Mul, index, stride as i64);
            b.offset(b.param(param), offset)
        });
        let load = |position| b.load(Access::new(DType::F64, input, (position * BYTES) as i32), 1);
        let operands = (0..function.arity()).map(load).collect();
        let result = b.op(Op::Libm(function, operands), Type::F64);
        b.store(Access::new(DType::F64, output, 0), result);
        Vec::new()
    });
    let module = Module::linked_by_olc(&program_of(b.finish(), target.machine()), &target);
    let input: Vec<u8> = arguments.iter().flatten().flat_map(|number| number.to_le_bytes()).collect();
    let output = module.run(OPTIMISING, &input, &[arguments.len() * BYTES]).remove(0);
    Some(output.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect())
}

/// Every pair of special numbers, and random ones of all sizes.
fn arguments() -> Vec<[f64; 2]> {
    // The last is the `f64` that is nearest to a multiple of a quarter turn.
    let hardest = 6381956970095103.0 * 2_f64.powi(797);
    let sizes =
        [0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, 0.5, 1.0, FRAC_PI_2, 2.0, 3.0, 20.0, 709.7, 710.4, 745.1];
    let sizes = sizes.into_iter().chain([1e15 + 1.0, 1e22, f64::MAX, f64::INFINITY, f64::NAN, hardest]);
    let special: Vec<f64> = sizes.flat_map(|size| [size, -size]).collect();
    let mut rng = Rng::with_seed(1);
    let mut random = || {
        let unit = 2.0 * rng.f64() - 1.0;
        match rng.u8(..6) {
            0 => f64::from_bits(rng.u64(..)),
            1 => unit,
            2 => unit * 8.0,
            3 => unit * 2_f64.powi(rng.i32(-40..40)),
            4 => 1.0 + unit * 2_f64.powi(rng.i32(-50..0)),
            _ => (unit * 1000.0).round() * if rng.bool() { 1.0 } else { FRAC_PI_2 },
        }
    };
    let pairs = special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y]));
    pairs.chain((0..100_000).map(|_| [random(), random()])).collect()
}

/// How many numbers lie between two, which is vast if their signs differ, or if only one is NaN.
fn distance(a: f64, b: f64) -> u64 {
    if a.is_nan() && b.is_nan() { 0 } else { a.to_bits().abs_diff(b.to_bits()) }
}

/// The crate's `pow` is hundreds of units off for exponents over 2^31, so that one is the host's.
fn reference(function: Libm, x: f64, y: f64) -> f64 {
    if function == Libm::Pow { x.powf(y) } else { function.apply(x, y) }
}

#[test]
fn each_is_within_a_few_units_in_the_last_place() {
    use Libm::*;
    let arguments = arguments();
    let groups: [(u64, &[Libm]); 4] = [
        (0, &[Fmod]),
        (1, &[Exp, Log, Pow, Sin, Cos, Atan]),
        (2, &[Tan, Asin, Acos, Cosh, Asinh, Acosh, Atanh, Erf]),
        (3, &[Sinh, Tanh]),
    ];
    for (allowed, functions) in groups {
        for &function in functions {
            let Some(results) = evaluate(function, &arguments) else { return };
            let errors = arguments
                .iter()
                .zip(results)
                .map(|(&[x, y], got)| (distance(got, reference(function, x, y)), x, y));
            let (worst, x, y) = errors.max_by_key(|&(error, ..)| error).unwrap();
            assert!(worst <= allowed, "{function:?} is {worst} off at {x:e}, {y:e}");
        }
    }
}

/// A power of integers is worked out in floats and truncated, so a result just short of the true one would be wrong.
#[test]
fn powers_that_can_be_held_are_exact() {
    let powers =
        (2..2000_i64).flat_map(|base| (1..64).filter_map(move |n| Some((base, n, base.checked_pow(n)?))));
    let powers: Vec<_> = powers.filter(|&(.., power)| power as f64 as i64 == power).collect();
    let arguments: Vec<_> = powers.iter().map(|&(base, n, _)| [base as f64, n.into()]).collect();
    let Some(results) = evaluate(Libm::Pow, &arguments) else { return };
    for ((base, n, power), got) in powers.into_iter().zip(results) {
        assert_eq!(got, power as f64, "{base} to the power of {n}");
    }
}
