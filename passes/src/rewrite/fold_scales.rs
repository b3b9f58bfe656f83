//! Folds a constant scale that follows a contraction into its constant operand. With the constant
//! terms around it gathered too, this is what removes BatchNorm after a convolution.
//!
//! Needs epilogues to be fused. `(dot(x, w) + b) * s + t` becomes `dot(x, w * s) + (b * s + t)`.

use olc_ir::DType;
use olc_ir::graph::{
    AxisSet, Binary, Compute, Copier, FoldKind, Graph, Op, Scalar, ScalarOp, Writer, keep_reads,
};

use super::for_each_region;
use super::tables::constant_of;

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in nodes {
            if let Some(folded) = node.compute().and_then(|compute| fold(graph, compute)) {
                node.op = Op::Compute(folded);
            }
        }
    });
}

/// The operations with a constant that are applied in turn to `start`, and the scalar that ends them.
fn affine_chain(
    graph: &Graph,
    compute: &Compute,
    start: Scalar,
    axes: AxisSet,
) -> (Vec<(Binary, Scalar)>, Scalar) {
    let dependence = compute.dependence();
    let known = |scalar: Scalar| match compute.op(scalar) {
        ScalarOp::Read(value, index) => {
            graph.is_constant(*value)
                && dependence.of(scalar).minus(axes).is_empty()
                && compute.op(scalar).operands().is_empty()
                && !index
                    .iter()
                    .any(|position| position.any(&mut |atom| matches!(atom, olc_ir::Atom::Sym(_))))
                && graph.values[*value]
                    .constant
                    .iter()
                    .all(|constant| constant.tensor().floats().all(f64::is_finite))
        }
        ScalarOp::Const(number) => number.float().is_finite(),
        _ => false,
    };
    let (mut steps, mut end) = (Vec::new(), start);
    while !compute.stores.iter().any(|store| store.value == end) {
        let mut users = compute.ops().filter(|(_, op)| op.operands().contains(&end));
        let (Some((user, &ScalarOp::Binary(op, a, b))), None) = (users.next(), users.next()) else { break };
        let other = if a == end { b } else { a };
        if !known(other) || !(matches!(op, Binary::Add | Binary::Mul) || (op == Binary::Sub && a == end)) {
            break;
        }
        steps.push((op, other));
        end = user;
    }
    (steps, end)
}

fn fold(graph: &mut Graph, compute: &Compute) -> Option<Compute> {
    let (sum, dot) = compute
        .folds()
        .last()
        .filter(|(sum, fold)| fold.kind == FoldKind::Dot && compute.dtype(*sum) == DType::F32)?;
    let ScalarOp::Read(weights, index) = compute.op(dot.terms[1]) else { return None };
    let dependence = compute.dependence();
    let (used, outer) = (dependence.of(dot.terms[1]), AxisSet::of(compute.axes.iter().copied()));
    let whole = index
        .iter()
        .zip(&graph.values[*weights].shape)
        .all(|(at, size)| at.as_axis().map_or(*at == 0 && *size == 1, |axis| compute.extents[axis] == *size));
    if !graph.is_constant(*weights) || !whole || !dependence.of(sum).minus(outer).is_empty() {
        return None;
    }
    let channels = used.minus(used.minus(outer));
    let (steps, end) = affine_chain(graph, compute, sum, channels);
    // A lone literal costs one multiplication, which is not worth a second copy of shared weights.
    if !steps.iter().any(|&(op, other)| op == Binary::Mul && matches!(compute.op(other), ScalarOp::Read(..)))
    {
        return None;
    }
    let mut constant = |axes: AxisSet, start: Option<Scalar>| {
        let (mut writer, at) = Writer::over(axes.iter().map(|axis| compute.extents[axis].clone()));
        let mut copier = Copier::at(compute, &[]);
        axes.iter().zip(&at).for_each(|(axis, position)| copier.bind(axis, position.clone()));
        let mut value = match start {
            Some(start) => copier.scalar(&mut writer, start, &mut keep_reads),
            None => writer.float(0.0, DType::F32),
        };
        for &(op, other) in steps.iter().filter(|(op, _)| start.is_none() || *op == Binary::Mul) {
            let other = copier.scalar(&mut writer, other, &mut keep_reads);
            value = writer.binary(op, value, other);
        }
        constant_of(graph, writer, at, value)
    };
    let (scaled, bias) = (constant(used, Some(dot.terms[1]))?, constant(channels, None)?);

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    copier.bind_fold(&mut writer, dot);
    let mut read = |copier: &mut Copier, value, axes: AxisSet| {
        let index =
            copier.exprs(&mut writer, &axes.iter().map(Into::into).collect::<Vec<_>>(), &mut keep_reads);
        writer.read(graph, value, index)
    };
    let (scaled, bias) = (read(&mut copier, scaled, used), read(&mut copier, bias, channels));
    copier.replace(dot.terms[1], scaled);
    let product = copier.scalar(&mut writer, sum, &mut keep_reads);
    copier.replace(end, writer.binary(Binary::Add, product, bias));
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(compute.seed))
}
