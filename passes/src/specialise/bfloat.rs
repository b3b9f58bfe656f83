//! Rounds the operands of f32 contractions with constant weights to bf16, and multiplies them in pairs.
//!
//! Only done on request, as it lowers precision. Sums and epilogues stay in f32.
//!
//! Needs epilogues to be fused. Leaves a map that rounds each operand, and some may be equal.

use olc_ir::graph::{Binary, Compute, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Writer, keep_reads};
use olc_ir::scalar::DotForm;
use olc_ir::{Axis, DType, Expr, Number};

use crate::rewrite::{Tables, reads_inside, replace_computes};

/// A shorter sum does not repay the pass that rounds its operand.
const MIN_TERMS: i64 = 32;

pub fn run(graph: &mut Graph) {
    replace_computes(graph, in_pairs);
}

/// A word of the two numbers that `element` gives for 0 and 1, each rounded to bf16.
fn pair(writer: &mut Writer, mut element: impl FnMut(&mut Writer, i64) -> Scalar) -> Scalar {
    let [low, high] = [0, 1].map(|half| {
        let exact = element(writer, half);
        let rounded = writer.push(ScalarOp::Cast(exact), DType::BF16);
        let wide = writer.push(ScalarOp::Cast(rounded), DType::F32);
        writer.push(ScalarOp::Bitcast(wide), DType::U32)
    });
    let shift = writer.push(ScalarOp::Const(Number(16)), DType::U32);
    let low = writer.binary(Binary::Shr, low, shift);
    writer.binary(Binary::Or, low, high)
}

fn in_pairs(tables: &mut Tables, compute: &Compute) -> Option<Compute> {
    let (sum, fold) = compute.only_fold()?;
    let axis = *fold.axes.first()?;
    let [image, weights] = &fold.terms[..] else { return None };
    let ScalarOp::Read(source, index) = compute.op(*image) else { return None };
    let ScalarOp::Read(filter, taps) = compute.op(*weights) else { return None };
    let dependence = compute.dependence();
    let extent = compute.extents[axis].as_const()?;
    let dim = index.iter().position(|position| position.as_axis() == Some(axis));
    let dim = dim.filter(|_| index.iter().filter(|position| position.uses(axis)).count() == 1);
    // A window's image is paired where it lies, and any other operand over the axes that it has.
    let pairable = fold.kind.is_dot()
        && compute.dtype(sum) == DType::F32
        && compute.initial.is_none()
        && !compute.ops().any(|(_, op)| matches!(op, ScalarOp::When { .. }))
        && tables.graph.is_constant(*filter)
        && (fold.guards.is_empty() || reads_inside(tables.graph, compute, *filter, taps))
        && extent >= MIN_TERMS
        && extent % 2 == 0
        && !dependence.of_exprs(&fold.guards).contains(axis)
        && (dim.is_some() || (fold.axes.len() == 1 && fold.guards.is_empty()));
    if !pairable {
        return None;
    }

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let steps = |each: Axis| compute.extents[each].div_floor(if each == axis { 2 } else { 1 });
    let axes = copier.bind_fold_over(&mut writer, fold, steps);
    let mut paired = |term: Scalar, in_place: Option<usize>| {
        let (table, at) = match in_place {
            Some(dim) => {
                let mut shape = tables.graph.values[*source].shape.clone();
                shape[dim] = steps(axis);
                let table = tables.tensor(shape, |writer, at| {
                    pair(writer, |writer, half| {
                        let mut at = at.to_vec();
                        at[dim] = &at[dim] * 2 + half;
                        writer.push(ScalarOp::Read(*source, at), DType::F32)
                    })
                });
                (table, index.clone())
            }
            None => {
                let own: Vec<Axis> = dependence.of(term).iter().collect();
                let table = tables.tensor(own.iter().map(|&each| steps(each)).collect(), |writer, at| {
                    pair(writer, |writer, half| {
                        let mut copier = Copier::at(compute, &[]);
                        own.iter().zip(at).for_each(|(&each, at)| {
                            copier.bind(each, if each == axis { at * 2 + half } else { at.clone() })
                        });
                        copier.scalar(writer, term, &mut keep_reads)
                    })
                });
                (table, own.into_iter().map(Expr::from).collect())
            }
        };
        let at = copier.exprs(&mut writer, &at, &mut keep_reads);
        writer.read(tables.graph, table, at)
    };
    let terms = [paired(*image, dim), paired(*weights, None)].into();
    let guards = copier.exprs(&mut writer, &fold.guards, &mut keep_reads);
    copier.replace(
        sum,
        writer.push(
            ScalarOp::Fold(Fold { kind: FoldKind::Dot(DotForm::BFloatPairs), axes, guards, terms }),
            DType::F32,
        ),
    );
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}
