//! Widens the 16-bit activations of a contraction to f32 beforehand, if it reads each of them many times.
//!
//! Converting an element each time that it is broadcast costs as much as its multiply-adds. Weights stay narrow.
//!
//! Needs maps to be inlined for the last time. Leaves a conversion before each such contraction, and some may be equal.

use olc_ir::DType;
use olc_ir::graph::{
    Compute, Copier, Fold, FoldKind, Graph, Node, Scalar, ScalarOp, Value, Writer, keep_reads,
};
use rustc_hash::FxHashSet;

use crate::estimate;
use crate::rewrite::{Tables, for_each_region, replace_computes};

/// An element that is multiplied less often than this is loaded by about one register tile.
const MIN_REUSE: f64 = 64.0;

pub fn run(graph: &mut Graph) {
    let mut products = FxHashSet::default();
    for_each_region(graph, &mut |_, nodes, _| {
        let multiplies = |compute: &&Compute| compute.folds().any(|(_, fold)| fold.kind.is_dot());
        products.extend(nodes.iter().filter_map(Node::compute).filter(multiplies).flat_map(Compute::outputs));
    });
    replace_computes(graph, |tables, compute| widened(tables, compute, &products));
}

fn is_narrow(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// Attention widens only `products`, which cost nothing to store wide. A cache of keys stays as it is.
fn widened(tables: &mut Tables, compute: &Compute, products: &FxHashSet<Value>) -> Option<Compute> {
    let is_attention = |fold: &Fold| matches!(fold.kind, FoldKind::Attention { .. });
    let attends = compute.folds().any(|(_, fold)| is_attention(fold));
    let summed = |(_, fold): (Scalar, &Fold)| {
        let narrow = is_narrow(compute.dtype(fold.terms[0]));
        (fold.kind.is_dot() || is_attention(fold)) && narrow && !fold.axes.is_empty()
    };
    let count = compute.folds().count();
    if compute.is_update() || count != 1 + usize::from(attends) || !compute.folds().all(summed) {
        return None;
    }
    let reads = estimate::size(&compute.volume(compute.extents.keys()));
    let is_staged = |&term: &Scalar| {
        let ScalarOp::Read(source, _) = *compute.op(term) else { return false };
        let reused = reads >= MIN_REUSE * estimate::size(&tables.graph.values[source].count());
        if attends { products.contains(&source) } else { reused && !tables.graph.is_constant(source) }
    };
    let staged: Vec<Scalar> =
        compute.folds().flat_map(|(_, fold)| fold.terms.clone()).filter(is_staged).collect();
    if staged.is_empty() {
        return None;
    }

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let axes: Vec<_> = compute.folds().map(|(_, fold)| copier.bind_fold(&mut writer, fold)).collect();
    for ((sum, fold), axes) in compute.folds().zip(axes) {
        let term = |&term: &Scalar| match compute.op(term) {
            ScalarOp::Read(source, index) if staged.contains(&term) => {
                let wide = tables.tensor(tables.graph.values[*source].shape.clone(), |writer, at| {
                    let narrow = writer.push(ScalarOp::Read(*source, at.to_vec()), compute.dtype(term));
                    writer.push(ScalarOp::Cast(narrow), DType::F32)
                });
                let index = copier.exprs(&mut writer, index, &mut keep_reads);
                writer.read(tables.graph, wide, index)
            }
            _ => {
                let narrow = copier.scalar(&mut writer, term, &mut keep_reads);
                writer.push(ScalarOp::Cast(narrow), DType::F32)
            }
        };
        let terms = fold.terms.iter().map(term).collect();
        let guards = copier.exprs(&mut writer, &fold.guards, &mut keep_reads);
        // The sum keeps its type, with no cast to round it.
        let fold = Fold { kind: fold.kind, axes, guards, terms };
        copier.replace(sum, writer.push(ScalarOp::Fold(fold), compute.dtype(sum)));
    }
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}
