//! Recognises a softmax between two contractions, and makes the three one attention fold.
//!
//! Needs views and maps to be inlined, and epilogues not yet. Leaves the softmax and the first contraction as dead code.

use olc_ir::graph::{
    Binary, Compute, Copier, Fold, FoldKind, Graph, Op, Scalar, ScalarOp, Source, Store, Unary, Value,
    Writer, keep_reads,
};
use olc_ir::{Axis, DType, Number};

use super::unfold::{Unfolder, only_axis};
use crate::rewrite::{Uses, for_each_region, is_map, is_simple, merge_sources};

/// Attention that stays in pieces, because something else reads its scores or probabilities.
#[derive(Clone)]
pub struct NearMiss {
    pub probabilities: Value,
    /// The sources of what makes the probabilities, and of the product that reads them.
    pub softmax: Vec<Source>,
    pub product: Vec<Source>,
}

pub fn run(graph: &mut Graph) -> Vec<NearMiss> {
    let mut misses = Vec::new();
    for_each_region(graph, &mut |graph, nodes, kept| {
        let uses = Uses::new(nodes, kept);
        for position in 0..nodes.len() {
            let Some(product) = nodes[position].compute().filter(|product| is_product(product)) else {
                continue;
            };
            // The probabilities may be either operand.
            let found = [0, 1].into_iter().find_map(|side| {
                let (mut matcher, dot) = Unfolder::of(nodes, &uses, product);
                Some((matcher.attention(graph, product, dot, side)?, matcher))
            });
            if let Some((attention, matcher)) = found {
                if matcher.shared {
                    let softmax = &nodes[matcher.absorbed[0]];
                    misses.push(NearMiss {
                        probabilities: softmax.outputs()[0],
                        softmax: softmax.sources.clone(),
                        product: nodes[position].sources.clone(),
                    });
                    continue;
                }
                let sources: Vec<_> =
                    matcher.absorbed.iter().flat_map(|&node| nodes[node].sources.clone()).collect();
                nodes[position].op = Op::Compute(attention);
                merge_sources(&mut nodes[position].sources, &sources);
            }
        }
    });
    misses
}

/// Whether it stores one contraction, and nothing else.
fn is_product(compute: &Compute) -> bool {
    is_simple(compute)
        && matches!(compute.op(compute.stores[0].value), ScalarOp::Fold(Fold { kind: FoldKind::Dot(_), .. }))
}

/// Unfolds the producers of a product's operand, one at a time, into the product's index space.
impl Unfolder<'_> {
    /// `p`, if `scalar` is `select(is_nan(p), 0, p)`.
    fn without_nan_guard(&self, scalar: Scalar) -> Option<Scalar> {
        let ScalarOp::Select(cond, zero, p) = self.op(scalar) else { return None };
        let ScalarOp::Unary(Unary::Not, same) = self.op(cond) else { return None };
        (self.binary(same, Binary::Eq)? == (p, p) && self.op(zero) == ScalarOp::Const(Number(0))).then_some(p)
    }

    /// The read of the scores whose softmax along `key` is `probability`.
    fn softmax_input(&mut self, probability: Scalar, key: Axis) -> Option<Scalar> {
        let (weight, scale) = self.binary(probability, Binary::Mul)?;
        let reciprocal = self.unfold(scale, 1)?;
        let (one, total) = self.binary(reciprocal, Binary::Div)?;
        let total = self.unfold(total, 1)?;
        let exponential = self.unfold(weight, 2)?;
        let ScalarOp::Unary(Unary::ExpOfNonpositive, shifted) = self.op(exponential) else { return None };
        let (score, maximum) = self.binary(shifted, Binary::Sub)?;
        let maximum = self.unfold(maximum, 1)?;
        let matches = self.op(one) == ScalarOp::Const(Number::from_float(1.0))
            && self.folds_over(total, FoldKind::Sum, weight, key)
            && self.folds_over(maximum, FoldKind::FastMax, score, key);
        matches.then_some(score)
    }

    /// The formula for a score, down to and including the contraction that it comes from.
    fn score(&mut self, graph: &Graph, read: Scalar) -> Option<Scalar> {
        let ScalarOp::Read(value, index) = self.op(read) else { return None };
        let nodes = self.nodes;
        let uses = self.uses;
        let is_product = |value: Value| {
            uses.compute(nodes, value)
                .filter(|p| is_simple(p) && p.only_fold().is_some_and(|(_, fold)| fold.kind.is_dot()))
        };
        let map = uses.compute(nodes, value).filter(|map| is_map(map));
        let Some(map) = map else { return is_product(value).and_then(|_| self.unfold(read, 2)) };
        let full = graph.values[value].count();
        let products =
            map.inputs().filter(|&input| graph.values[input].count() == full && is_product(input).is_some());
        let product = products.min_by_key(|&input| uses.readers(input))?;
        self.shared |= uses.readers(value) > 2 || uses.readers(product) > 1;
        self.absorbed.extend([value, product].into_iter().filter_map(|value| uses.producer(value)));
        let inner = is_product(product)?;
        let map = &without_division(map);
        Some(Copier::at(map, &index).scalar(
            &mut self.writer,
            map.stores[0].value,
            &mut |writer, value, index| {
                (value == product)
                    .then(|| Copier::at(inner, index).scalar(writer, inner.stores[0].value, &mut keep_reads))
            },
        ))
    }

    fn attention(&mut self, graph: &Graph, product: &Compute, dot: Scalar, side: usize) -> Option<Compute> {
        let store = &product.stores[0];
        let ScalarOp::Fold(mut fold) = self.op(dot) else { return None };
        let key = only_axis(&fold)?;
        fold.terms.swap(0, side);
        let mut probability = self.unfold(fold.terms[0], 1)?;
        let unguarded = self.without_nan_guard(self.unconverted(probability));
        probability = self.unconverted(unguarded.unwrap_or(probability));
        let scores = self.softmax_input(probability, key)?;
        fold.kind = FoldKind::Attention { zero_if_nan: unguarded.is_some() };
        fold.terms[0] = self.score(graph, self.unconverted(scores))?;
        // A model of 16-bit floats may take its softmax in f32.
        if self.writer.compute().dtype(fold.terms[0]) != self.writer.compute().dtype(fold.terms[1]) {
            fold.terms
                .iter_mut()
                .for_each(|term| *term = self.writer.push(ScalarOp::Cast(*term), DType::F32));
        }
        // With no keys a product is zero, where a weighted mean would be NaN.
        let dtype = product.dtype(store.value);
        let keys = vec![&self.writer.compute().extents[key] - 1];
        let mean = self.writer.push(ScalarOp::Fold(fold), dtype);
        let zero = self.writer.float(0.0, dtype);
        let value = self.writer.push(ScalarOp::When { guards: keys, then: mean, otherwise: zero }, dtype);
        self.writer.store(Store {
            target: store.target,
            index: self.point.clone(),
            guards: Vec::new(),
            value,
        });
        Some(std::mem::take(&mut self.writer).finish(None))
    }
}

/// Multiplies by the reciprocal wherever `map` divides by a literal. A score's last bit does not matter.
fn without_division(map: &Compute) -> Compute {
    let (mut writer, index) = Writer::over(map.shape());
    let mut copier = Copier::at(map, &index);
    for (scalar, op) in map.ops() {
        if let ScalarOp::Binary(Binary::Div, dividend, divisor) = *op
            && let ScalarOp::Const(number) = map.op(divisor)
            && map.dtype(scalar).is_float()
            && (1e-6..1e6).contains(&number.float())
        {
            let dividend = copier.scalar(&mut writer, dividend, &mut keep_reads);
            let factor = writer.float(1.0 / number.float(), map.dtype(scalar));
            copier.replace(scalar, writer.binary(Binary::Mul, dividend, factor));
        }
    }
    writer.copy_stores(&mut copier, &mut keep_reads);
    writer.finish(None)
}
