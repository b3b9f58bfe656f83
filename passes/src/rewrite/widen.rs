//! Widens the 16-bit activations of a contraction to f32 beforehand, if it reads each of them many times.
//!
//! Converting an element each time that it is broadcast costs as much as its multiply-adds. Weights
//! stay narrow. Must not be followed by inlining.

use olc_ir::DType;
use olc_ir::graph::{Compute, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Writer, keep_reads};

use super::tables::{Tables, replace_computes};
use crate::estimate;

/// An element that is multiplied less often than this is loaded by about one register tile.
const MIN_REUSE: f64 = 64.0;

pub fn run(graph: &mut Graph) {
    replace_computes(graph, widened);
}

fn widened(tables: &mut Tables, compute: &Compute) -> Option<Compute> {
    let (sum, fold) = compute.only_fold()?;
    let narrow = matches!(compute.dtype(fold.terms[0]), DType::F16 | DType::BF16);
    (fold.kind == FoldKind::Dot && narrow && !fold.axes.is_empty() && compute.seed.is_none()).then_some(())?;
    let staged = [0, 1].map(|side| {
        let ScalarOp::Read(source, index) = compute.op(fold.terms[side]) else { return None };
        let reads = estimate::size(&compute.volume(compute.extents.keys()));
        let reused = reads >= MIN_REUSE * estimate::size(&tables.graph.values[*source].count());
        (reused && !tables.graph.is_constant(*source)).then_some((*source, index))
    });
    staged.iter().any(Option::is_some).then_some(())?;

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let axes = copier.bind_fold(&mut writer, fold);
    let term = |(&term, staged): (&Scalar, Option<_>)| {
        let Some((source, index)): Option<(_, &Vec<_>)> = staged else {
            let narrow = copier.scalar(&mut writer, term, &mut keep_reads);
            return writer.push(ScalarOp::Cast(narrow), DType::F32);
        };
        let wide = tables.tensor(tables.graph.values[source].shape.clone(), |writer, at| {
            let narrow = writer.push(ScalarOp::Read(source, at.to_vec()), compute.dtype(term));
            writer.push(ScalarOp::Cast(narrow), DType::F32)
        });
        let index = copier.exprs(&mut writer, index, &mut keep_reads);
        writer.read(tables.graph, wide, index)
    };
    let terms = fold.terms.iter().zip(staged).map(term).collect();
    let guards = copier.exprs(&mut writer, &fold.guards, &mut keep_reads);
    // The sum keeps its type, with no cast to round it.
    let fold = Fold { kind: FoldKind::Dot, axes, guards, terms };
    copier.replace(sum, writer.push(ScalarOp::Fold(fold), compute.dtype(sum)));
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}
