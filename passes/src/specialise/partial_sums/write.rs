//! Writes the computes that take the place of one with a long fold.

use olc_ir::expr::unflatten;
use olc_ir::graph::{
    Compute, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Store, Value, Writer, keep_reads,
};
use olc_ir::{DType, Expr};

use super::LongFold;
use super::cut::Cut;

struct Splitter<'a> {
    long: LongFold<'a>,
    cut: &'a Cut,
    /// The positions of the axes that are cut.
    whole: Expr,
}

/// Some positions of the axes that are cut.
struct Stretch {
    first: Expr,
    length: Expr,
}

pub fn split(graph: &mut Graph, long: LongFold, cut: &Cut) -> Vec<Compute> {
    let splitter = Splitter { long, cut, whole: long.compute.volume(cut.axes.iter().copied()) };
    match long.fold.kind {
        FoldKind::Arg { max, .. } => splitter.search(graph, if max { FoldKind::Max } else { FoldKind::Min }),
        _ => splitter.reduction(graph),
    }
}

/// Stores `value` at each point, in a new tensor.
fn store_all(graph: &mut Graph, mut writer: Writer, point: Vec<Expr>, value: Scalar) -> Compute {
    let target = graph.add_value(writer.compute().dtype(value), writer.compute().shape());
    writer.store(Store { target, index: point, guards: Vec::new(), value });
    writer.finish(None)
}

fn target(compute: &Compute) -> Value {
    compute.stores[0].target
}

/// Folds the results that a `point` has in a tensor of `parts`.
fn over_parts(graph: &Graph, writer: &mut Writer, parts: Value, point: &[Expr], kind: FoldKind) -> Scalar {
    let info = &graph.values[parts];
    let part = writer.axis(info.shape[0].clone());
    let term = writer.read(graph, parts, [&[part.into()], point].concat());
    let dtype = if matches!(kind, FoldKind::Arg { .. }) { DType::I64 } else { info.dtype };
    let fold = Fold { kind, axes: vec![part], guards: Vec::new(), terms: [term].into_iter().collect() };
    writer.push(ScalarOp::Fold(fold), dtype)
}

impl Splitter<'_> {
    /// The whole parts, what they leave if that may be anything, and the combination of both. No part has
    /// a guard of its own, so their loops are as plain as those of the whole.
    fn reduction(&self, graph: &mut Graph) -> Vec<Compute> {
        let LongFold { compute, fold, .. } = self.long;
        let count = self.whole.div_floor(self.cut.length);
        let parts = self.parts(graph, count.clone(), fold.kind);
        let left = Stretch { first: count * self.cut.length, length: self.whole.modulo(self.cut.length) };
        let rest = (left.length != 0).then(|| {
            let (mut writer, point) = Writer::over(compute.shape());
            let value = self.fold(&mut writer, &point, fold.kind, &left);
            store_all(graph, writer, point, value)
        });

        let (mut writer, point) = Writer::over(compute.shape());
        let kind = if fold.kind.is_dot() { FoldKind::Sum } else { fold.kind };
        let mut value = over_parts(graph, &mut writer, target(&parts), &point, kind);
        if let Some(rest) = &rest {
            let last = writer.read(graph, target(rest), point.clone());
            value = writer.binary(kind.combiner(), value, last);
        }
        let last = self.finish(writer, &point, value);
        [Some(parts), rest, Some(last)].into_iter().flatten().collect()
    }

    /// The `extreme` of each part, the part that has the best, and the position in that. An extreme takes fewer
    /// steps to find than its position, so even one thread gains.
    fn search(&self, graph: &mut Graph, extreme: FoldKind) -> Vec<Compute> {
        let LongFold { compute, fold, .. } = self.long;
        let parts = self.parts(graph, self.whole.div_ceil(self.cut.length), extreme);
        let (mut writer, point) = Writer::over(compute.shape());
        let value = over_parts(graph, &mut writer, target(&parts), &point, fold.kind);
        let best = store_all(graph, writer, point, value);

        let (mut writer, point) = Writer::over(compute.shape());
        let part = writer.read(graph, target(&best), point.clone());
        let first = writer.as_expr(part).at_least(0) * self.cut.length;
        let stretch = Stretch { first: first.clone(), length: self.cut.length.into() };
        let within = self.fold(&mut writer, &point, fold.kind, &stretch);
        // The bounds change nothing, and show that it is a position.
        let position = (first + writer.as_expr(within)).at_most(&self.whole - 1).at_least(0);
        let value = writer.push(ScalarOp::Index(position), DType::I64);
        vec![parts, best, self.finish(writer, &point, value)]
    }

    /// The compute that folds each of so many parts.
    fn parts(&self, graph: &mut Graph, count: Expr, kind: FoldKind) -> Compute {
        let (mut writer, point) = Writer::over([count].into_iter().chain(self.long.compute.shape()));
        let stretch = Stretch { first: &point[0] * self.cut.length, length: self.cut.length.into() };
        let value = self.fold(&mut writer, &point[1..], kind, &stretch);
        store_all(graph, writer, point, value)
    }

    /// Folds a stretch of the terms that the whole has at `point`. Sums of 16-bit floats stay in `f32`.
    fn fold(&self, writer: &mut Writer, point: &[Expr], kind: FoldKind, stretch: &Stretch) -> Scalar {
        let LongFold { compute, fold, .. } = self.long;
        let mut copier = Copier::at(compute, point);
        let along = writer.axis(stretch.length.clone());
        let position = &stretch.first + along;
        let extents: Vec<Expr> = self.cut.axes.iter().map(|&axis| compute.extents[axis].clone()).collect();
        let digits = unflatten(&position, &extents);
        self.cut.axes.iter().zip(digits).for_each(|(&axis, digit)| copier.bind(axis, digit));
        let mut axes = Vec::new();
        for &old in &fold.axes {
            if old == self.cut.axes[0] {
                axes.push(along);
            } else if !self.cut.axes.contains(&old) {
                let new = writer.axis(compute.extents[old].clone());
                copier.bind(old, new.into());
                axes.push(new);
            }
        }

        let mut guards = copier.exprs(writer, &fold.guards, &mut keep_reads);
        if self.long.is_search() {
            guards.push(&self.whole - 1 - position);
        }
        let wide = match compute.dtype(fold.terms[0]) {
            DType::F16 | DType::BF16 => DType::F32,
            dtype => dtype,
        };
        let copy = |&term: &Scalar| {
            let term = copier.scalar(writer, term, &mut keep_reads);
            writer.push(ScalarOp::Cast(term), wide)
        };
        let terms = fold.terms.iter().map(copy).collect();
        let dtype = if matches!(kind, FoldKind::Arg { .. }) { DType::I64 } else { wide };
        writer.push(ScalarOp::Fold(Fold { kind, axes, guards, terms }), dtype)
    }

    /// Runs the epilogue on `value`, which is the result of the whole fold at `point`.
    fn finish(&self, mut writer: Writer, point: &[Expr], value: Scalar) -> Compute {
        let LongFold { compute, result, .. } = self.long;
        let mut copier = Copier::at(compute, point);
        copier.replace(result, writer.push(ScalarOp::Cast(value), compute.dtype(result)));
        // A result that waits in `f32` is not rounded on its way back to that.
        for (scalar, op) in compute.ops() {
            if *op == ScalarOp::Cast(result) && self.long.fold.kind.is_dot() {
                copier.replace(scalar, writer.push(ScalarOp::Cast(value), compute.dtype(scalar)));
            }
        }
        writer.copy_stores(&mut copier, &mut keep_reads);
        writer.finish(None)
    }
}
