//! Recognises the start of a softmax: the exponentials of scores less their greatest, perhaps masked.

use olc_ir::DType;
use olc_ir::graph::{
    Binary, Compute, Copier, FoldKind, Graph, Node, Scalar, ScalarOp, Store, Unary, Value, Writer, keep_reads,
};
use olc_ir::kernel::Libm;

use crate::rewrite::{Uses, is_map};
use crate::simplify::unfold::Unfolder;

/// The most maps that may lie between the greatest score and its subtraction.
const MAX_GUARDS: usize = 8;

/// Weights that are the exponentials of scores, less the greatest of each row.
pub struct Exponentials {
    /// A map that gives the scores, over the weights' index space.
    pub scores: Compute,
    /// Whether an infinite score leaves the other probabilities of its row zero, where a softmax has NaN.
    pub spares_row: bool,
    pub absorbed: Vec<usize>,
}

/// What `weights` are, if they are the exponentials of a softmax along the dimension `key`.
pub fn find(graph: &Graph, nodes: &[Node], uses: &Uses, weights: Value, key: usize) -> Option<Exponentials> {
    let map = uses.compute(nodes, weights).filter(|map| is_map(map))?;
    let dtype = map.dtype(map.stores[0].value);
    let (mut unfolder, mut weight) = Unfolder::of(nodes, uses, map);
    unfolder.absorbed.extend(uses.producer(weights));
    let mask = masked(graph, &mut unfolder, weight);
    if let Some(mask) = &mask {
        weight = unfolder.unfold(mask.weight, 1)?;
    }
    let ScalarOp::Unary(Unary::Math(Libm::Exp), exponent) = unfolder.op(weight) else { return None };
    let mut exponent = unfolder.unfold(exponent, 1)?;
    let mut scale = 1.0;
    if let Some(Scaled { unscaled, factor }) = scaled_down(&unfolder, exponent) {
        exponent = unfolder.unfold(unscaled, 1)?;
        scale = factor;
    }
    let (score, shift) = match unfolder.op(exponent) {
        ScalarOp::Binary(Binary::Sub, score, shift) => (score, shift),
        ScalarOp::Binary(Binary::Add, score, term) => {
            (score, unfolder.writer.push(ScalarOp::Unary(Unary::Neg, term), dtype))
        }
        _ => return None,
    };
    let shift = inline_maps(&mut unfolder, shift, &mut { MAX_GUARDS })?;
    let maximum = only_read(unfolder.writer.compute(), shift)?;
    let greatest = unfolder.unfold(maximum, usize::MAX)?;
    let axis = unfolder.point[key].as_axis()?;
    if !unfolder.folds_over(greatest, FoldKind::Max, score, axis) || unfolder.shared {
        return None;
    }

    // A guard may change a maximum that is not finite, and no other. Any shift gives the same quotients if
    // nothing overflows, so trying a few maxima is enough.
    let shift_for = |value: f64| evaluate(unfolder.writer.compute(), shift, maximum, value);
    let most = largest(dtype);
    if [-most, -1.0, 0.0, 1.0, most].into_iter().any(|value| shift_for(value) != Some(value)) {
        return None;
    }
    let spares_row = shift_for(f64::INFINITY)?.is_finite();
    let spreads_nan = !spares_row && shift_for(f64::NAN)?.is_nan();

    let Unfolder { mut writer, point, absorbed, .. } = unfolder;
    let scale = writer.float(scale, dtype);
    let mut value = writer.binary(Binary::Mul, score, scale);
    if let Some(mask) = mask {
        // A hidden score that is NaN or infinite spoils its row by way of the maximum, and so does this sum.
        if !spreads_nan {
            return None;
        }
        let never = writer.float(f64::NEG_INFINITY, dtype);
        let hidden = writer.binary(Binary::Add, value, never);
        value = writer.push(ScalarOp::Select(mask.is_shown, value, hidden), dtype);
    }
    writer.store(Store { target: weights, index: point, guards: Vec::new(), value });
    Some(Exponentials { scores: writer.finish(None), spares_row, absorbed })
}

/// A weight that is replaced by zero unless a flag is set.
struct Mask {
    is_shown: Scalar,
    weight: Scalar,
}

fn masked(graph: &Graph, unfolder: &mut Unfolder, scalar: Scalar) -> Option<Mask> {
    match unfolder.op(scalar) {
        ScalarOp::Select(is_shown, weight, zero) if unfolder.literal(zero) == Some(0.0) => {
            Some(Mask { is_shown, weight })
        }
        ScalarOp::Select(is_hidden, zero, weight) if unfolder.literal(zero) == Some(0.0) => {
            let is_shown = unfolder.writer.push(ScalarOp::Unary(Unary::Not, is_hidden), DType::Bool);
            Some(Mask { is_shown, weight })
        }
        ScalarOp::Binary(Binary::Mul, a, b) => [(a, b), (b, a)]
            .into_iter()
            .find_map(|(weight, factor)| Some(Mask { is_shown: as_flag(graph, unfolder, factor)?, weight })),
        _ => None,
    }
}

/// Whether a read is 1, if it can only be 0 or 1.
fn as_flag(graph: &Graph, unfolder: &mut Unfolder, read: Scalar) -> Option<Scalar> {
    let ScalarOp::Read(value, _) = unfolder.op(read) else { return None };
    if let Some(constant) = &graph.values[value].constant {
        let is_mask = constant.tensor().floats().all(|element| element == 0.0 || element == 1.0);
        return is_mask.then(|| unfolder.writer.push(ScalarOp::Cast(read), DType::Bool));
    }
    let formula = unfolder.unfold(read, usize::MAX)?;
    let ScalarOp::Cast(flag) = unfolder.op(formula) else { return None };
    (unfolder.writer.compute().dtype(flag) == DType::Bool).then_some(flag)
}

/// A scalar times a literal.
struct Scaled {
    unscaled: Scalar,
    factor: f64,
}

/// What `scalar` is, if its factor is positive and at most 1, so that no score can overflow with it.
fn scaled_down(unfolder: &Unfolder, scalar: Scalar) -> Option<Scaled> {
    let scaled = match unfolder.op(scalar) {
        ScalarOp::Binary(Binary::Div, a, b) => Scaled { unscaled: a, factor: 1.0 / unfolder.literal(b)? },
        ScalarOp::Binary(Binary::Mul, a, b) if let Some(factor) = unfolder.literal(a) => {
            Scaled { unscaled: b, factor }
        }
        ScalarOp::Binary(Binary::Mul, a, b) => Scaled { unscaled: a, factor: unfolder.literal(b)? },
        _ => return None,
    };
    (scaled.factor > 0.0 && scaled.factor <= 1.0).then_some(scaled)
}

/// The formula for a read, with every map on the way written out, if they are no more than `budget`.
fn inline_maps(unfolder: &mut Unfolder, read: Scalar, budget: &mut usize) -> Option<Scalar> {
    let (mut op, dtype) = unfolder.writer.compute().scalars[read].clone();
    if let ScalarOp::Read(value, _) = op {
        if !unfolder.uses.compute(unfolder.nodes, value).is_some_and(is_map) {
            return Some(read);
        }
        *budget = budget.checked_sub(1)?;
        let formula = unfolder.unfold(read, usize::MAX)?;
        return inline_maps(unfolder, formula, budget);
    }
    for argument in op.arguments_mut() {
        *argument = inline_maps(unfolder, *argument, budget)?;
    }
    Some(unfolder.writer.push(op, dtype))
}

fn only_read(compute: &Compute, root: Scalar) -> Option<Scalar> {
    let cone = compute.cone([root]);
    let mut reads = compute.reads().map(|(read, ..)| read).filter(|&read| cone[read]);
    reads.next().filter(|_| reads.next().is_none())
}

/// `formula`, where its `argument` has a value, if it depends on nothing else.
fn evaluate(compute: &Compute, formula: Scalar, argument: Scalar, value: f64) -> Option<f64> {
    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    copier.replace(argument, writer.float(value, compute.dtype(argument)));
    let result = copier.scalar(&mut writer, formula, &mut keep_reads);
    Some(writer.constant(result)?.float())
}

/// The largest finite number of a type.
fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}
