//! Recognises a softmax between two contractions, and makes the three one attention fold.
//!
//! Needs views and maps to be inlined, and epilogues not yet. Indices are composed rather than
//! compared with a pattern, so any reshapes and transposes between the steps are seen through.

use olc_ir::graph::{
    Binary, Compute, Copier, Fold, FoldKind, Graph, Node, Op, Scalar, ScalarOp, Source, Store, Unary, Value,
    Writer, keep_reads,
};
use olc_ir::{Axis, Expr, Number};

use super::{Uses, for_each_region, is_map, is_simple, merge_sources};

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
            let mut matcher = Matcher {
                graph,
                nodes,
                uses: &uses,
                writer: Writer::default(),
                absorbed: Vec::new(),
                shared: false,
            };
            if let Some(attention) = nodes[position].compute().and_then(|product| matcher.attention(product))
            {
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

/// Unfolds the producers of a product's operand, one at a time, into the product's index space.
struct Matcher<'a> {
    graph: &'a Graph,
    nodes: &'a [Node],
    uses: &'a Uses,
    writer: Writer,
    absorbed: Vec<usize>,
    /// Whether a tensor on the way has a reader outside the pattern.
    shared: bool,
}

impl Matcher<'_> {
    fn op(&self, scalar: Scalar) -> ScalarOp {
        self.writer.compute().op(scalar).clone()
    }

    /// What a read stands for, whose tensor has `readers` readers in the pattern. Anything else stands for itself.
    fn unfold(&mut self, scalar: Scalar, readers: usize) -> Option<Scalar> {
        let ScalarOp::Read(value, index) = self.op(scalar) else { return Some(scalar) };
        let producer = self.uses.compute(self.nodes, value).filter(|p| is_simple(p))?;
        self.shared |= self.uses.readers(value) > readers;
        self.absorbed.extend(self.uses.producer(value));
        Some(Copier::at(producer, &index).scalar(&mut self.writer, producer.stores[0].value, &mut keep_reads))
    }

    fn binary(&self, scalar: Scalar, wanted: Binary) -> Option<(Scalar, Scalar)> {
        match self.op(scalar) {
            ScalarOp::Binary(op, a, b) if op == wanted => Some((a, b)),
            _ => None,
        }
    }

    /// Whether `scalar` folds the read `element` over all of `key`.
    fn folds_over(&self, scalar: Scalar, kind: FoldKind, element: Scalar, key: Axis) -> bool {
        let (compute, ranges) = (self.writer.compute(), self.writer.ranges());
        let (ScalarOp::Fold(fold), ScalarOp::Read(value, index)) = (compute.op(scalar), compute.op(element))
        else {
            return false;
        };
        let [axis] = fold.axes[..] else { return false };
        let moved = index.iter().map(|position| ranges.simplify(&position.at(key, &axis.into()))).collect();
        fold.kind == kind
            && fold.guards.is_empty()
            && compute.extents[axis] == compute.extents[key]
            && *compute.op(fold.terms[0]) == ScalarOp::Read(*value, moved)
    }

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
        let (score, peak) = self.binary(shifted, Binary::Sub)?;
        let peak = self.unfold(peak, 1)?;
        let matches = self.op(one) == ScalarOp::Const(Number::from_float(1.0))
            && self.folds_over(total, FoldKind::Sum, weight, key)
            && self.folds_over(peak, FoldKind::Peak, score, key);
        matches.then_some(score)
    }

    /// The formula for a score, down to and including the contraction that it comes from.
    fn score(&mut self, read: Scalar) -> Option<Scalar> {
        let ScalarOp::Read(value, index) = self.op(read) else { return None };
        let (nodes, uses) = (self.nodes, self.uses);
        let is_product = |value: Value| {
            uses.compute(nodes, value)
                .filter(|p| is_simple(p) && p.folds().map(|(_, fold)| fold.kind).eq([FoldKind::Dot]))
        };
        let map = uses.compute(nodes, value).filter(|map| is_map(map));
        let Some(map) = map else { return is_product(value).and_then(|_| self.unfold(read, 2)) };
        let full = self.graph.values[value].count();
        let products = map
            .inputs()
            .filter(|&input| self.graph.values[input].count() == full && is_product(input).is_some());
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

    fn attention(&mut self, product: &Compute) -> Option<Compute> {
        let store = product.stores.first().filter(|_| is_simple(product))?;
        let point: Vec<Expr>;
        (self.writer, point) = Writer::over(product.shape());
        let ScalarOp::Fold(Fold { kind: FoldKind::Dot, .. }) = product.op(store.value) else { return None };
        let dot = Copier::at(product, &point).scalar(&mut self.writer, store.value, &mut keep_reads);
        let ScalarOp::Fold(mut fold) = self.op(dot) else { return None };
        let ([key], []) = (&fold.axes[..], &fold.guards[..]) else { return None };
        let probability = self.unfold(fold.terms[0], 1)?;
        let unguarded = self.without_nan_guard(probability);
        let scores = self.softmax_input(unguarded.unwrap_or(probability), *key)?;
        (fold.kind, fold.terms[0]) =
            (FoldKind::Attention { zero_if_nan: unguarded.is_some() }, self.score(scores)?);
        // With no keys a product is zero, where a weighted mean would be NaN.
        let dtype = product.dtype(store.value);
        let keys = vec![&self.writer.compute().extents[*key] - 1];
        let (mean, zero) = (self.writer.push(ScalarOp::Fold(fold), dtype), self.writer.float(0.0, dtype));
        let value = self.writer.push(ScalarOp::When { guards: keys, then: mean, otherwise: zero }, dtype);
        self.writer.store(Store { target: store.target, index: point, guards: Vec::new(), value });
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
            let (dividend, factor) = (
                copier.scalar(&mut writer, dividend, &mut keep_reads),
                writer.float(1.0 / number.float(), map.dtype(scalar)),
            );
            copier.replace(scalar, writer.binary(Binary::Mul, dividend, factor));
        }
    }
    writer.copy_stores(&mut copier, &mut keep_reads);
    writer.finish(None)
}
