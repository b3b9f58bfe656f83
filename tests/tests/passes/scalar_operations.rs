//! Every scalar operation and fold on every element type, at the values where they go wrong.

use olc_ir::DType::{self, *};
use olc_ir::graph::{Binary, FoldKind, Unary, Value};
use olc_ir::kernel::Libm;
use olc_ir::{Number, Tensor};
use olc_tests::graphs::{DTYPES, Engine, Sketch, targets};

/// Odd, so that every vector loop has a tail.
const COUNT: usize = 27;

fn awkward(dtype: DType) -> Vec<Number> {
    let floats =
        [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 0.3, 7.9, 128.0, 255.5, 65536.0, 2_f64.powi(31), f64::INFINITY];
    let ints = [0, 1, 2, 3, 7, 8, 16, 31, 32, 64, 200, 40_000];
    let (least, most) = if dtype.is_float() { (0, 0) } else { dtype.range() };
    match dtype.is_float() {
        true => {
            let all = floats.into_iter().flat_map(|x| [x, -x]).chain([f64::NAN]);
            all.map(|x| Number::from_float(x).cast(F64, dtype)).collect()
        }
        false => {
            let all = ints.into_iter().flat_map(|x| [x, -x]).chain([least, most, most / 2 + 1]);
            all.map(|x| Number::from_int(x as i64).cast(I64, dtype)).collect()
        }
    }
}

/// Checks the outputs that `build` makes from two square matrices, which pair each awkward value with each.
/// With `approximate`, floats may differ in their last few digits.
fn check(approximate: bool, build: impl Fn(&mut Sketch, [Value; 2]) -> Vec<Value>) {
    for dtype in DTYPES {
        let mut b = Sketch::default();
        let values = awkward(dtype);
        let operands = [(); 2].map(|()| b.input(dtype, &[COUNT, COUNT]));
        let outputs = build(&mut b, operands);
        let matrix = |step| {
            Tensor::from_numbers(dtype, &[COUNT; 2], (0..COUNT * COUNT).map(|n| values[n / step % COUNT]))
        };
        let case = b.case(&outputs, vec![vec![matrix(1), matrix(COUNT)]]);
        let tolerance = match dtype {
            F16 => 1e-3,
            BF16 => 8e-3,
            F32 => 2e-5,
            _ => 1e-14,
        };
        let difference = |got: &Tensor, expected: &Tensor| {
            let close = |(a, b): (f64, f64)| {
                a == b
                    || (a.is_nan() && b.is_nan())
                    || (b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0))
            };
            match approximate {
                true => got.floats().zip(expected.floats()).position(|pair| !close(pair)),
                false => case.difference(got, expected),
            }
        };
        // The other targets only add dot products.
        let plain = targets()
            .iter()
            .filter(|target| !target.machine().has_dot(olc_ir::Dot::U8_I8) && !outputs.is_empty());
        case.compare(Engine::Jit, plain, difference).unwrap_or_else(|problem| panic!("{dtype}: {problem}"));
    }
}

#[test]
fn exact_unary_operations() {
    use Unary::*;
    check(false, |b, [x, _]| {
        let ops = [Neg, Abs, Not, Sqrt, Floor, Ceil, Trunc, RoundEven];
        ops.into_iter().filter_map(|op| b.map(x, |x| x.unary(op)).ok()).collect()
    });
}

#[test]
fn elementary_functions() {
    use Libm::*;
    check(true, |b, [x, y]| {
        let ops = [Exp, Log, Tanh, Erf, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh];
        let ops = ops.map(Unary::Math).into_iter().chain([Unary::Sigmoid]);
        let mut outputs: Vec<Value> = ops.filter_map(|op| b.map(x, |x| x.unary(op)).ok()).collect();
        outputs.extend(b.map(x, |x| x.max(-1e4).gelu()));
        outputs.extend(b.map(x, |x| (-x.abs()).unary(Unary::ExpOfNonpositive)));
        outputs.extend(b.zip([x, y], |[x, y]| x.pow(y)));
        outputs
    });
}

#[test]
fn binary_operations() {
    use Binary::*;
    check(false, |b, pair| {
        let ops = [Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr, Eq, Lt, Le];
        let mut outputs: Vec<Value> =
            ops.into_iter().filter_map(|op| b.zip(pair, |[x, y]| x.binary(op, y)).ok()).collect();
        outputs.extend(b.zip(pair, |[x, y]| x.lt(y).select(y, x)));
        outputs
    });
}

#[test]
fn casts() {
    check(false, |b, [x, _]| {
        let mut outputs: Vec<Value> = DTYPES.map(|to| b.cast(x, to).unwrap()).into();
        // The payload of a NaN is not promised.
        let bits = |to| b.map(x, |x| x.is_nan().select(x.like(0), x).bitcast(to)).ok();
        outputs.extend(DTYPES.into_iter().filter_map(bits));
        outputs
    });
}

#[test]
fn extremes_and_sorts() {
    check(false, |b, pair| {
        let x = b.zip(pair, |[x, y]| x.le(y).select(x, y)).unwrap();
        let args = [[false, false], [false, true], [true, false], [true, true]];
        let kinds = args.map(|[max, last]| FoldKind::Arg { max, last }).into_iter();
        let mut outputs: Vec<Value> =
            [false, true].map(|down| b.sort(x, 1, &COUNT.into(), down).unwrap()).into();
        for kind in kinds.chain([FoldKind::Max, FoldKind::Min]) {
            outputs.extend([0, 1].map(|axis| b.reduce(x, &[axis], kind, |x| x).unwrap()));
        }
        outputs
    });
}
