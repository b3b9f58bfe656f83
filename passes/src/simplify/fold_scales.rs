//! Folds a constant scale that follows a contraction into its constant operand. With the constant
//! terms around it gathered too, this is what removes BatchNorm after a convolution.
//!
//! Needs epilogues to be fused. Leaves `(dot(x, w) + b) * s + t` as `dot(x, w * s) + (b * s + t)`.

use olc_ir::DType;
use olc_ir::graph::{AxisSet, Binary, Compute, Copier, Graph, Scalar, ScalarOp, Writer, keep_reads};

use crate::rewrite::{constant_of, replace_computes};

pub fn run(graph: &mut Graph) {
    replace_computes(graph, |tables, compute| fold(tables.graph, compute));
}

/// An operation with a constant.
#[derive(Clone, Copy)]
struct Step {
    op: Binary,
    constant: Scalar,
}

/// Steps that are applied in turn, and the scalar that they end in.
struct AffineChain {
    steps: Vec<Step>,
    end: Scalar,
}

/// The longest chain from `start` whose constants vary only along `axes`.
fn affine_chain(graph: &Graph, compute: &Compute, start: Scalar, axes: AxisSet) -> AffineChain {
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
    let mut steps = Vec::new();
    let mut end = start;
    while !compute.stores.iter().any(|store| store.value == end) {
        let mut users = compute.ops().filter(|(_, op)| op.operands().contains(&end));
        let Some((user, &ScalarOp::Binary(op, a, b))) = users.next() else { break };
        if users.next().is_some() {
            break;
        }
        let other = if a == end { b } else { a };
        if !known(other) || !(matches!(op, Binary::Add | Binary::Mul) || (op == Binary::Sub && a == end)) {
            break;
        }
        steps.push(Step { op, constant: other });
        end = user;
    }
    AffineChain { steps, end }
}

fn fold(graph: &mut Graph, compute: &Compute) -> Option<Compute> {
    let (sum, dot) = compute
        .folds()
        .last()
        .filter(|(sum, fold)| fold.kind.is_dot() && compute.dtype(*sum) == DType::F32)?;
    let ScalarOp::Read(weights, index) = compute.op(dot.terms[1]) else { return None };
    let dependence = compute.dependence();
    let used = dependence.of(dot.terms[1]);
    let outer = AxisSet::of(compute.axes.iter().copied());
    let whole = index
        .iter()
        .zip(&graph.values[*weights].shape)
        .all(|(at, size)| at.as_axis().map_or(*at == 0 && *size == 1, |axis| compute.extents[axis] == *size));
    if !graph.is_constant(*weights) || !whole || !dependence.of(sum).minus(outer).is_empty() {
        return None;
    }
    let channels = used.minus(used.minus(outer));
    let AffineChain { steps, end } = affine_chain(graph, compute, sum, channels);
    // A lone literal costs one multiplication, which is not worth a second copy of shared weights.
    if !steps
        .iter()
        .any(|step| step.op == Binary::Mul && matches!(compute.op(step.constant), ScalarOp::Read(..)))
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
        for step in steps.iter().filter(|step| start.is_none() || step.op == Binary::Mul) {
            let constant = copier.scalar(&mut writer, step.constant, &mut keep_reads);
            value = writer.binary(step.op, value, constant);
        }
        constant_of(graph, writer, at, value)
    };
    let scaled = constant(used, Some(dot.terms[1]))?;
    let bias = constant(channels, None)?;

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    copier.bind_fold(&mut writer, dot);
    let mut read = |copier: &mut Copier, value, axes: AxisSet| {
        let index =
            copier.exprs(&mut writer, &axes.iter().map(Into::into).collect::<Vec<_>>(), &mut keep_reads);
        writer.read(graph, value, index)
    };
    let scaled = read(&mut copier, scaled, used);
    let bias = read(&mut copier, bias, channels);
    copier.replace(dot.terms[1], scaled);
    let product = copier.scalar(&mut writer, sum, &mut keep_reads);
    copier.replace(end, writer.binary(Binary::Add, product, bias));
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(compute.initial))
}
