//! Samples each function in the interpreter, after legalisation for each kind of machine.

use olc_ir::DType;
use olc_ir::kernel::{self, Access, Libm, Program, Type};

use super::*;
use crate::legalise;

const SPECIAL: [f32; 19] = [
    0.0,
    1e-45,
    1e-39,
    f32::MIN_POSITIVE,
    1e-20,
    0.5,
    0.99999994,
    1.0,
    1.0000001,
    2.0,
    2.5,
    3.0,
    88.72283,
    88.72284,
    103.9,
    16_777_215.0,
    f32::MAX,
    f32::INFINITY,
    f32::NAN,
];

fn special() -> impl Iterator<Item = f32> {
    SPECIAL.into_iter().flat_map(|x| [x, -x])
}

/// The results on each machine, as `(x, y, result)`.
fn evaluate(
    pairs: &[(f32, f32)],
    function: impl Fn(&mut Builder, &Machine, Value, Value) -> Value,
) -> Vec<(f32, f32, f32)> {
    let fused = Machine { vector_bits: 256, fma: true, ..Machine::BASELINE };
    let scaling = Machine { vector_bits: 512, scale: true, ..fused };
    let (xs, ys): (Vec<_>, Vec<_>) = pairs.iter().copied().chain([(0.0, 0.0); 16]).unzip();
    let mut results = Vec::new();
    for (machine, lanes) in
        [(&Machine::BASELINE, 4), (&fused, 8), (&scaling, 16), (&Machine::BASELINE, 1), (&scaling, 1)]
    {
        let mut b = Builder::new("map", &[Type::PTR; 3], None);
        let [start, end] = [0, 4 * pairs.len() as i64].map(|bound| b.index(bound));
        let (offset, open) = b.begin_for(start, end, 4 * i32::from(lanes), &[]);
        let [x, y, out] =
            [0, 1, 2].map(|position| Access::new(DType::F32, b.offset(b.param(position), offset), 0));
        let x = b.load(x, lanes);
        let y = b.load(y, lanes);
        let result = function(&mut b, machine, x, y);
        b.store(out, result);
        b.end_for(open, Vec::new());
        let mut program = Program::default();
        let id = program.functions.push(b.finish());
        legalise(&mut program, machine);
        assert_eq!(kernel::verify(&program), Ok(()));
        let mut out = vec![0f32; xs.len()];
        let args = [xs.as_ptr() as i64, ys.as_ptr() as i64, out.as_mut_ptr() as i64];
        // SAFETY: each buffer has a whole vector of padding after the elements that the loop covers.
        unsafe { kernel::interpret(&program, std::ptr::null(), id, &args) };
        results.extend(pairs.iter().zip(out).map(|(&(x, y), result)| (x, y, result)));
    }
    results
}

type Function = fn(&mut Builder, &Machine, Value) -> Value;

/// Checks special values, every magnitude, and the range where the functions curve.
/// `unit` gives the error that counts as 1, from the argument and the exact result.
fn check(function: Function, exact: impl Fn(f64) -> f64, unit: impl Fn(f64, f64) -> f64, bound: f64) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut xs: Vec<_> = special().collect();
    for _ in 0..4000 {
        xs.push(f32::from_bits(random.u32(..)));
        xs.extend([2.0, 10.0, 110.0].map(|range| (2.0 * random.f32() - 1.0) * range));
    }
    let pairs: Vec<_> = xs.into_iter().map(|x| (x, 0.0)).collect();
    for (x, _, found) in evaluate(&pairs, |b, machine, x, _| function(b, machine, x)) {
        let expected = exact(x.into());
        let error = (f64::from(found) - expected).abs() / unit(x.into(), expected);
        let right = match x.is_finite() && (expected as f32).is_finite() {
            true => error <= bound,
            false => found == expected as f32 || (found.is_nan() && expected.is_nan()),
        };
        assert!(right, "{x:e} gives {found:e}, not {expected:e}: an error of {error}");
    }
}

fn ulp(_: f64, exact: f64) -> f64 {
    (exact.abs().log2().floor().max(-126.0) - 23.0).exp2()
}

#[test]
fn exp_is_accurate() {
    check(exp, f64::exp, ulp, 1.5);
}

#[test]
fn exp_of_nonpositive_is_accurate() {
    let of_negated: Function = |b, machine, x| {
        let x = b.unary(Unary::Abs, x);
        let x = b.unary(Unary::Neg, x);
        exp_of_nonpositive(b, machine, x)
    };
    let least = f64::from(f32::MIN_POSITIVE);
    check(
        of_negated,
        |x| (-x.abs()).exp(),
        |x, exact| if exact < least { least } else { ulp(x, exact) },
        6.0,
    );
}

#[test]
fn log_is_accurate() {
    check(log, f64::ln, ulp, 2.0);
}

#[test]
fn tanh_is_accurate() {
    check(tanh, f64::tanh, ulp, 7.0);
}

#[test]
fn erf_is_accurate() {
    check(erf, |x| Libm::Erf.apply(x, 0.0), ulp, 7.0);
}

#[test]
fn trigonometry_is_accurate() {
    check(sin, f64::sin, ulp, 3.0);
    check(cos, f64::cos, ulp, 3.0);
    check(tan, f64::tan, ulp, 5.0);
    check(atan, f64::atan, ulp, 2.5);
}

#[test]
fn the_floats_nearest_to_a_right_angle_keep_their_accuracy() {
    // The last is the nearest of all floats.
    for x in [std::f32::consts::FRAC_PI_2, 252.89821, 52516.434, 2.1999385e10, 16367173.0 * 2f32.powi(72)] {
        let expected = f64::from(x).cos();
        for (_, _, found) in evaluate(&[(x, 0.0)], |b, machine, x, _| cos(b, machine, x)) {
            assert!((f64::from(found) - expected).abs() <= 3.0 * ulp(0.0, expected), "{x:e} gives {found:e}");
        }
    }
}

#[test]
fn trigonometry_is_exact_at_both_zeros() {
    let odd: [Function; 3] = [sin, tan, atan];
    for function in odd {
        let results = evaluate(&[(0.0, 0.0), (-0.0, 0.0)], |b, machine, x, _| function(b, machine, x));
        assert!(results.iter().all(|(x, _, found)| x.to_bits() == found.to_bits()), "{results:?}");
    }
    let results = evaluate(&[(0.0, 0.0), (-0.0, 0.0)], |b, machine, x, _| cos(b, machine, x));
    assert!(results.iter().all(|&(.., found)| found == 1.0), "{results:?}");
}

#[test]
fn sigmoid_is_accurate() {
    check(sigmoid, |x| 1.0 / (1.0 + (-x).exp()), ulp, 5.0);
}

#[test]
fn gelu_is_accurate() {
    let exact =
        |x: f64| if x < -40.0 { 0.0 } else { 0.5 * x * (1.0 + Libm::Erf.apply(x / 2f64.sqrt(), 0.0)) };
    check(gelu, exact, |x, _| x.abs().max(1.0), 2e-7);
}

#[test]
fn pow_follows_c() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut pairs: Vec<_> = special().flat_map(|x| special().map(move |y| (x, y))).collect();
    for _ in 0..3000 {
        pairs.push((f32::from_bits(random.u32(..)), 4.0 * random.f32() - 2.0));
        pairs.push((100.0 * random.f32(), 20.0 * random.f32() - 10.0));
        pairs.push((20.0 * random.f32() - 10.0, random.i8(-12..12).into()));
    }
    for (x, y, found) in evaluate(&pairs, pow) {
        let expected = Libm::Pow.apply(x.into(), y.into()) as f32;
        let close = expected.is_finite() && (found - expected).abs() <= 4e-6 * expected.abs() + 1e-45;
        let right = (close || found == expected) && found.is_sign_negative() == expected.is_sign_negative();
        assert!(
            right || (found.is_nan() && expected.is_nan()),
            "{x:e}^{y:e} gives {found:e}, not {expected:e}"
        );
    }
}
