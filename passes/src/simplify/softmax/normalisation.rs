//! Recognises the end of a softmax: a division of weights, or of a product of them, by their sum.

use olc_ir::graph::{Binary, Compute, Fold, FoldKind, Graph, Node, Scalar, ScalarOp, Store, Value};
use rustc_hash::FxHashSet;

use crate::rewrite::Uses;
use crate::simplify::unfold::{Unfolder, only_axis};

/// The tensors that a region's contractions read, each with a dimension that one sums along.
pub type Summed = FxHashSet<(Value, usize)>;

/// A map that divides weights, or a product of them, by their sum along one dimension.
pub struct Normalisation {
    pub weights: Value,
    pub key: usize,
    /// What takes the map's place once the weights are probabilities.
    pub undivided: Compute,
    /// Whether the probabilities of a row are only ever summed, so that one NaN among them is as good as all.
    pub is_summed: bool,
    pub absorbed: Vec<usize>,
}

/// The operands of a contraction, each with the dimensions of which it sums the whole.
pub fn summed_by(graph: &Graph, compute: &Compute) -> Vec<(Value, usize)> {
    let mut found = Vec::new();
    let products = compute.only_fold().filter(|(_, fold)| fold.kind.is_dot() && fold.guards.is_empty());
    let Some((_, fold)) = products else { return found };
    for &term in &fold.terms {
        let ScalarOp::Read(value, index) = compute.op(term) else { continue };
        let is_whole = |&dim: &usize| {
            let axis = index[dim].as_axis().filter(|axis| fold.axes.contains(axis));
            axis.is_some_and(|axis| compute.extents[axis] == graph.values[*value].shape[dim])
        };
        found.extend((0..index.len()).filter(is_whole).map(|dim| (*value, dim)));
    }
    found
}

/// What `quotient` is, if it normalises.
pub fn find(
    graph: &Graph,
    nodes: &[Node],
    uses: &Uses,
    contracted: &Summed,
    quotient: &Compute,
) -> Option<Normalisation> {
    let store = &quotient.stores[0];
    let dtype = quotient.dtype(store.value);
    let is_read = |scalar: Scalar| matches!(quotient.op(scalar), ScalarOp::Read(..));
    let ScalarOp::Binary(op @ (Binary::Div | Binary::Mul), a, b) = *quotient.op(store.value) else {
        return None;
    };
    if !dtype.is_float() || !is_read(a) || !is_read(b) {
        return None;
    }
    let with_order = |swapped: bool| {
        let (mut unfolder, stored) = Unfolder::of(nodes, uses, quotient);
        let (a, b) = unfolder.binary(stored, op)?;
        let dividend = if swapped { b } else { a };
        let mut total = if swapped { a } else { b };
        if op == Binary::Mul {
            let reciprocal = unfolder.unfold(total, 1)?;
            let (one, divisor) = unfolder.binary(reciprocal, Binary::Div)?;
            if unfolder.literal(one)? != 1.0 {
                return None;
            }
            total = divisor;
        }
        let total = unfolder.unfold(total, 1)?;
        let ScalarOp::Fold(sum @ Fold { kind: FoldKind::Sum, .. }) = unfolder.op(total) else { return None };
        let axis = only_axis(&sum)?;
        let ScalarOp::Read(weights, summed) = unfolder.op(sum.terms[0]) else { return None };
        let key = summed.iter().position(|position| position.as_axis() == Some(axis))?;
        let keys = graph.values[weights].shape[key].clone();
        if unfolder.writer.compute().extents[axis] != keys || uses.readers(weights) != 2 {
            return None;
        }

        let absorbed = unfolder.absorbed.clone();
        let follows_product = !matches!(unfolder.op(dividend), ScalarOp::Read(value, _) if value == weights);
        let divided =
            if follows_product { weight_in_product(&mut unfolder, dividend, weights)? } else { dividend };
        let ScalarOp::Read(_, index) = unfolder.op(divided) else { return None };
        let same_row = (0..index.len()).all(|dim| dim == key || index[dim] == summed[dim]);
        if !same_row || unfolder.shared {
            return None;
        }

        let is_summed = if follows_product {
            contracted.contains(&(weights, key))
        } else {
            let dim = unfolder.point.iter().position(|position| *position == index[key]);
            let whole = dim.filter(|&dim| graph.values[store.target].shape[dim] == keys);
            whole.is_some_and(|dim| contracted.contains(&(store.target, dim)))
                && uses.readers(store.target) == 1
        };

        // With no keys, a product and a sum are both zero.
        let Unfolder { mut writer, point, .. } = unfolder;
        let guards = follows_product.then(|| keys - 1).into_iter().collect();
        let otherwise = writer.float(f64::NAN, dtype);
        let value = writer.push(ScalarOp::When { guards, then: dividend, otherwise }, dtype);
        writer.store(Store { target: store.target, index: point, guards: Vec::new(), value });
        Some(Normalisation { weights, key, undivided: writer.finish(None), is_summed, absorbed })
    };
    with_order(false).or_else(|| if op == Binary::Mul { with_order(true) } else { None })
}

/// The read of `weights`, if `read` is of a contraction that has it as just one of its two plain terms.
fn weight_in_product(unfolder: &mut Unfolder, read: Scalar, weights: Value) -> Option<Scalar> {
    let product = unfolder.unfold(read, 1)?;
    let ScalarOp::Fold(Fold { kind: FoldKind::Dot(_), terms, .. }) = unfolder.op(product) else {
        return None;
    };
    let is_weight = |term: Scalar| match unfolder.op(term) {
        ScalarOp::Read(value, _) => Some(value == weights),
        _ => None,
    };
    match [is_weight(terms[0])?, is_weight(terms[1])?] {
        [true, false] => Some(terms[0]),
        [false, true] => Some(terms[1]),
        _ => None,
    }
}
