//! Zeroes the bias of each channel that training has left with no effect, if some bias is subnormal.
//!
//! Weight decay leaves such a channel with zero weights, a tiny bias, and tiny weights in the next layer.
//! Many processors take 150 cycles to multiply a subnormal number by anything but zero. No result
//! changes, since only a channel whose every product underflows to zero counts.
//!
//! Needs scales to be folded. Leaves the same computes, of which some read a new bias.

use olc_ir::graph::{
    AxisSet, Binary, Compute, Copier, Fold, FoldKind, Graph, Op, Scalar, ScalarOp, Unary, Value, Writer,
    keep_reads,
};
use olc_ir::{Axis, DType, Expr};

use crate::rewrite::{Uses, constant_of, for_each_region, is_simple};

/// Half of the least subnormal `f32`. A smaller product changes no sum.
const UNDERFLOW: f64 = f32::from_bits(1) as f64 / 2.0;

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, kept| {
        let uses = Uses::new(nodes, kept);
        for position in 0..nodes.len() {
            let quieter = nodes[position].compute().and_then(|compute| {
                let next = Layer::of(graph, compute).filter(|next| uses.readers(next.image) == 1)?;
                let layer = Layer::of(graph, uses.compute(nodes, next.image)?)?;
                Some((uses.producer(next.image)?, layer.without_dead_biases(graph, &next)?))
            });
            if let Some((producer, compute)) = quieter {
                nodes[producer].op = Op::Compute(compute);
            }
        }
    });
}

/// An `f32` contraction of a tensor, which it reads nowhere else, with constant weights.
struct Layer<'a> {
    compute: &'a Compute,
    sum: Scalar,
    terms: [Scalar; 2],
    image: Value,
    image_index: &'a [Expr],
    weights: Value,
    weights_index: &'a [Expr],
}

impl<'a> Layer<'a> {
    fn of(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let (sum, fold) = compute.only_fold().filter(|(_, fold)| fold.kind.is_dot())?;
        let terms = [fold.terms[0], fold.terms[1]];
        let [ScalarOp::Read(image, image_index), ScalarOp::Read(weights, weights_index)] =
            terms.map(|term| compute.op(term))
        else {
            return None;
        };
        // What varies with the fold's own axes cannot be used outside it.
        let dependence = compute.dependence();
        let own = AxisSet::of(fold.axes.iter().copied());
        let inside =
            terms.iter().all(|&term| dependence.of(term).meets(own) && compute.dtype(term) == DType::F32);
        let once = compute.reads().filter(|(_, value, _)| value == image).count() == 1;
        (inside && once && graph.is_constant(*weights) && compute.initial.is_none()).then_some(Self {
            compute,
            sum,
            terms,
            image: *image,
            image_index,
            weights: *weights,
            weights_index,
        })
    }

    /// The constant that is added to the sum before anything else is done with either, if some of it is subnormal.
    fn subnormal_bias(&self, graph: &Graph) -> Option<Scalar> {
        let only_user = |used: Scalar| {
            let mut users = self.compute.ops().filter(|(_, op)| op.operands().contains(&used));
            users.next().filter(|_| users.next().is_none())
        };
        let (_, &ScalarOp::Binary(Binary::Add, a, b)) = only_user(self.sum)? else { return None };
        let bias = if a == self.sum { b } else { a };
        let ScalarOp::Read(table, _) = self.compute.op(bias) else { return None };
        only_user(bias)?;
        let values = graph.values[*table].constant.as_ref()?.tensor();
        values.floats().any(|value| (value as f32).is_subnormal()).then_some(bias)
    }

    /// The one axis that the epilogue varies with, if it reads only constants and has no guards.
    fn channel(&self, graph: &Graph) -> Option<Axis> {
        let compute = self.compute;
        let mut axes = AxisSet::default();
        let dependence = compute.dependence();
        for (_, op) in compute.ops().filter(|(scalar, _)| *scalar != self.sum && !self.terms.contains(scalar))
        {
            match op {
                ScalarOp::Read(value, _) if !graph.is_constant(*value) => return None,
                ScalarOp::When { .. } => return None,
                _ => axes = axes.union(dependence.of_exprs(op.exprs())),
            }
        }
        let mut axes = axes.iter();
        axes.next().filter(|_| axes.next().is_none())
    }

    /// The dimension of the weights that `axis` runs along.
    fn dimension(&self, axis: Axis) -> Option<usize> {
        self.weights_index.iter().position(|at| at.as_axis() == Some(axis))
    }

    /// The greatest magnitude of the weights that are `at` a position of one dimension, as an `f64`.
    fn greatest_weight(&self, graph: &Graph, writer: &mut Writer, dimension: usize, at: &Expr) -> Scalar {
        let mut sizes = graph.values[self.weights].shape.clone();
        sizes.remove(dimension);
        let axes: Vec<Axis> = sizes.into_iter().map(|size| writer.axis(size)).collect();
        let mut index: Vec<Expr> = axes.iter().copied().map(Expr::from).collect();
        index.insert(dimension, at.clone());
        let weight = writer.read(graph, self.weights, index);
        let terms = [magnitude(writer, weight)].into_iter().collect();
        writer.push(ScalarOp::Fold(Fold { kind: FoldKind::Max, axes, guards: Vec::new(), terms }), DType::F64)
    }

    /// This layer with a new bias. Its only reader is `next`.
    fn without_dead_biases(&self, graph: &mut Graph, next: &Layer) -> Option<Compute> {
        let compute = Some(self.compute).filter(|compute| is_simple(compute))?;
        let channel = self.channel(graph)?;
        let bias = self.subnormal_bias(graph)?;
        let read_along =
            next.image_index[compute.axes.iter().position(|&axis| axis == channel)?].as_axis()?;
        let own = self.dimension(channel)?;
        let theirs = next.dimension(read_along)?;
        let channels = compute.extents[channel].clone();
        let sizes = [&graph.values[self.weights].shape[own], &graph.values[next.weights].shape[theirs]];
        if sizes != [&channels; 2] {
            return None;
        }

        let (mut writer, at) = Writer::over([channels]);
        let zero = writer.float(0.0, DType::F32);
        let at_channel = || {
            let mut copier = Copier::at(compute, &[]);
            copier.bind(channel, at[0].clone());
            copier.replace(self.sum, zero);
            copier
        };
        let old = at_channel().scalar(&mut writer, bias, &mut keep_reads);
        let [with, without] = [old, zero].map(|added| {
            let mut copier = at_channel();
            copier.replace(bias, added);
            let output = copier.scalar(&mut writer, compute.stores[0].value, &mut keep_reads);
            magnitude(&mut writer, output)
        });
        let before = self.greatest_weight(graph, &mut writer, own, &at[0]);
        let after = next.greatest_weight(graph, &mut writer, theirs, &at[0]);
        let none = writer.float(0.0, DType::F64);
        let limit = writer.float(UNDERFLOW, DType::F64);
        let output = writer.binary(Binary::Max, with, without);
        let product = writer.binary(Binary::Mul, output, after);
        let constant = writer.binary(Binary::Eq, before, none);
        let lost = writer.binary(Binary::Lt, product, limit);
        let dead = writer.binary(Binary::And, constant, lost);
        let value = writer.push(ScalarOp::Select(dead, zero, old), DType::F32);
        let table = constant_of(graph, writer, at, value)?;

        let (mut writer, point) = Writer::over(compute.shape());
        let mut copier = Copier::at(compute, &point);
        let index = copier.exprs(&mut writer, &[channel.into()], &mut keep_reads);
        copier.replace(bias, writer.read(graph, table, index));
        writer.copy_stores(&mut copier, &mut keep_reads);
        Some(writer.finish(None))
    }
}

fn magnitude(writer: &mut Writer, value: Scalar) -> Scalar {
    let wide = writer.push(ScalarOp::Cast(value), DType::F64);
    writer.push(ScalarOp::Unary(Unary::Abs, wide), DType::F64)
}
