//! Simplifies within each compute: known elements become literals, zero padding becomes a fold's
//! guards, and spelled-out GELU becomes one operation.
//!
//! Needs maps to be inlined to find the last two. Leaves no read in a compute that has no points.

use olc_ir::graph::{
    Binary, Compute, Constant, Copier, Fold, FoldKind, Graph, Op, Scalar, ScalarOp, Unary, Value, Writer,
};
use olc_ir::kernel::Libm;
use olc_ir::{DType, Expr, Number};

use crate::rewrite::for_each_region;

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in nodes {
            if let Op::Compute(compute) = &mut node.op {
                *compute = simplified(graph, compute);
            }
        }
    });
}

fn simplified(graph: &Graph, compute: &Compute) -> Compute {
    let (mut writer, index) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &index);
    // The indices of a compute with no points may be anything, so no later pass may move its reads out of it.
    let unused = compute.shape().contains(&Expr::ZERO).then_some(Number(0));
    let literals = &mut |writer: &mut Writer, value: Value, index: &[Expr]| {
        unused
            .or_else(|| literal(graph, value, index))
            .map(|number| writer.push(ScalarOp::Const(number), graph.values[value].dtype))
    };
    for (scalar, op) in compute.ops() {
        let outermost =
            |scalar: Scalar| compute.dependence().of(scalar).iter().all(|axis| compute.axes.contains(&axis));
        let replacement = match op {
            ScalarOp::Binary(Binary::Mul, ..) => {
                gelu_argument(compute, scalar).filter(|&x| outermost(x)).map(|x| {
                    let x = copier.scalar(&mut writer, x, literals);
                    writer.push(ScalarOp::Unary(Unary::Gelu, x), compute.dtype(scalar))
                })
            }
            ScalarOp::Fold(fold) if outermost(scalar) => {
                let copy = copier.scalar(&mut writer, scalar, literals);
                let unpadded = match writer.compute().op(copy) {
                    ScalarOp::Fold(copy) if matches!(fold.kind, FoldKind::Sum | FoldKind::Dot(_)) => {
                        without_padding(writer.compute(), copy)
                    }
                    _ => None,
                };
                unpadded.map(|fold| writer.push(ScalarOp::Fold(fold), compute.dtype(scalar)))
            }
            _ => None,
        };
        if let Some(replacement) = replacement {
            copier.replace(scalar, replacement);
        }
    }
    writer.copy_stores(&mut copier, literals);
    writer.finish(compute.initial)
}

fn literal(graph: &Graph, value: Value, index: &[Expr]) -> Option<Number> {
    let info = &graph.values[value];
    let Some(Constant::Data(tensor)) = &info.constant else { return None };
    match olc_ir::expr::flatten(index, &info.shape).as_const() {
        Some(position) => usize::try_from(position)
            .ok()
            .filter(|&position| position < tensor.len())
            .map(|position| tensor.get(position)),
        None => {
            let size = tensor.dtype.bytes();
            (!tensor.is_empty() && tensor.bytes[size..] == tensor.bytes[..tensor.bytes.len() - size])
                .then(|| tensor.get(0))
        }
    }
}

/// A sum whose first term is zero outside some guards, as a sum within them.
fn without_padding(compute: &Compute, fold: &Fold) -> Option<Fold> {
    let ScalarOp::When { guards, then, otherwise } = compute.op(fold.terms[0]) else { return None };
    let mut fold = fold.clone();
    fold.guards.extend_from_slice(guards);
    fold.terms[0] = *then;
    (*compute.op(*otherwise) == ScalarOp::Const(Number(0))).then_some(fold)
}

/// A product, as its constant coefficient and its other factors.
struct Factors {
    coefficient: f64,
    others: Vec<Scalar>,
}

/// Those of `scalar`, without looking inside `opaque`.
fn factors(compute: &Compute, scalar: Scalar, opaque: Option<Scalar>) -> Factors {
    /// A longer product is no GELU, and taking it apart could take exponential time.
    const MAX_FACTORS: usize = 8;
    let mut coefficient = 1.0;
    let mut others = Vec::new();
    let mut pending = vec![scalar];
    while let Some(scalar) = pending.pop() {
        match *compute.op(scalar) {
            _ if Some(scalar) == opaque || others.len() + pending.len() > MAX_FACTORS => others.push(scalar),
            ScalarOp::Const(number) => coefficient *= number.float(),
            ScalarOp::Binary(Binary::Mul, a, b) => pending.extend([a, b]),
            ScalarOp::Binary(Binary::Div, a, b) => match compute.op(b) {
                ScalarOp::Const(number) => {
                    coefficient /= number.float();
                    pending.push(a);
                }
                _ => others.push(scalar),
            },
            _ => others.push(scalar),
        }
    }
    Factors { coefficient, others }
}

/// `x`, if `product` is `x * (1 + erf(x / sqrt(2))) / 2` in any order, to the precision of its type.
fn gelu_argument(compute: &Compute, product: Scalar) -> Option<Scalar> {
    let tolerance = match compute.dtype(product) {
        DType::F32 => 1e-6,
        DType::F16 => 1e-3,
        _ => return None,
    };
    let near = |value: f64, wanted: f64| (value / wanted - 1.0).abs() < tolerance;
    factors(compute, product, None).others.into_iter().find_map(|gate| {
        let ScalarOp::Binary(Binary::Add, a, b) = *compute.op(gate) else { return None };
        let one = ScalarOp::Const(Number::from_float(1.0));
        let erf = [(a, b), (b, a)].into_iter().find(|&(_, other)| *compute.op(other) == one)?.0;
        let ScalarOp::Unary(Unary::Math(Libm::Erf), scaled) = *compute.op(erf) else { return None };
        compute.op(scaled).operands().into_iter().find(|&x| {
            let inner = factors(compute, scaled, Some(x));
            let mut outer = factors(compute, product, Some(x));
            outer.others.sort();
            inner.others == [x]
                && near(inner.coefficient, std::f64::consts::FRAC_1_SQRT_2)
                && outer.others == [x, gate]
                && near(outer.coefficient, 0.5)
        })
    })
}
