//! Turns contractions of 8-bit operands into sums of integers, four bytes at a time.
//!
//! Needs views to be inlined and maps not to be. With zero points `y` and `z`, the sum of
//! `(a - y) * (b - z)` is `sum(a * b) - y * sum(b) - z * sum(a - y)`, and the scales multiply that.

mod blocks;
mod operand;
mod requantise;
mod words;

use super::tables::Tables;
use olc_ir::DType;
use olc_ir::graph::{
    AxisSet, Binary, Compute, Copier, Fold, FoldKind, Graph, Node, Op, Scalar, ScalarOp, Writer, keep_reads,
};
use operand::Operand;
pub use operand::{dequantises, quantises};
pub use requantise::shorten_epilogues;

use super::inline::substituted;
use super::{Uses, fold_constants, for_each_region, is_map, merge_sources, simplify};

/// The most products of two centred bytes whose sum surely fits in an `i32`.
const MAX_TERMS: i64 = i32::MAX as i64 / (255 * 255);

pub fn run(graph: &mut Graph) {
    if !graph.values.values().any(|info| matches!(info.dtype, DType::U8 | DType::I8)) {
        return;
    }
    fold_constants::except(graph, dequantises);
    simplify::run(graph);
    for_each_region(graph, &mut |graph, nodes, kept| {
        let (uses, old) = (Uses::new(nodes, kept), std::mem::take(nodes));
        for node in &old {
            let mut tables = Tables::new(graph);
            let mut sources = node.sources.clone();
            let rewritten = node.compute().and_then(|compute| {
                let mut whole = compute.clone();
                for &term in &contraction(compute)?.1.terms {
                    let ScalarOp::Read(value, _) = compute.op(term) else { return None };
                    let producer = &old[uses.producer(*value)?];
                    whole = substituted(
                        &whole,
                        producer.compute().filter(|map| is_map(map) && dequantises(map))?,
                    )?;
                    merge_sources(&mut sources, &producer.sources);
                }
                match Product::of(tables.graph, &whole) {
                    Some(product) => product.in_integers(&mut tables),
                    None => blocks::in_integers(&whole, &mut tables),
                }
            });
            let Some(compute) = rewritten else {
                nodes.push(node.clone());
                continue;
            };
            let computes = tables.pending.into_iter().chain([compute]);
            nodes.extend(computes.map(|compute| Node { op: Op::Compute(compute), sources: sources.clone() }));
        }
    });
}

/// The compute's one fold, if that is a contraction.
fn contraction(compute: &Compute) -> Option<(Scalar, &Fold)> {
    let plain = compute.seed.is_none() && compute.stores.iter().all(|store| compute.is_plain(store));
    compute.only_fold().filter(|(_, fold)| fold.kind == FoldKind::Dot && plain)
}

/// A contraction of two quantised operands whose parameters are the same for all its terms.
struct Product<'a> {
    compute: &'a Compute,
    sum: Scalar,
    fold: &'a Fold,
    image: Operand<'a>,
    weights: Operand<'a>,
}

impl<'a> Product<'a> {
    fn of(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let (sum, fold) = contraction(compute)?;
        let (mut image, mut weights) =
            (Operand::of(compute, fold.terms[0])?, Operand::of(compute, fold.terms[1])?);
        if graph.is_constant(image.tensor) && !graph.is_constant(weights.tensor) && fold.guards.is_empty() {
            std::mem::swap(&mut image, &mut weights);
        }
        let (dependence, summed) = (compute.dependence(), AxisSet::of(fold.axes.iter().copied()));
        let mut parameters = [image.zero, image.scale, weights.zero, weights.scale].into_iter().flatten();
        let fits = compute.dtype(sum) == DType::I32
            || compute.volume(summed.iter()).as_const().is_some_and(|terms| terms <= MAX_TERMS);
        // The parameters leave the fold, and so also the guards that keep an image's reads inside it.
        let moving = summed.union(dependence.of_exprs(&fold.guards));
        (fits && !parameters.any(|parameter| dependence.of(parameter).meets(moving))).then_some(Self {
            compute,
            sum,
            fold,
            image,
            weights,
        })
    }

    fn in_integers(&self, tables: &mut Tables) -> Option<Compute> {
        let (mut writer, point) = Writer::over(self.compute.shape());
        let mut copier = Copier::at(self.compute, &point);
        let mut result = match self.word_axis(tables.graph) {
            Some(axis) => self.by_words(axis, tables, &mut writer, &mut copier)?,
            None => self.by_elements(&mut writer, &mut copier),
        };
        result = writer.push(ScalarOp::Cast(result), self.compute.dtype(self.sum));
        let scales = [self.image.scale, self.weights.scale].into_iter().flatten();
        let scales: Vec<Scalar> =
            scales.map(|scale| copier.scalar(&mut writer, scale, &mut keep_reads)).collect();
        if let Some(unit) = scales.into_iter().reduce(|a, b| writer.binary(Binary::Mul, a, b)) {
            result = writer.binary(Binary::Mul, result, unit);
        }
        copier.replace(self.sum, result);
        writer.copy_stores(&mut copier, &mut keep_reads);
        Some(writer.finish(None))
    }

    /// The sum with each byte widened in registers, which suits a depthwise convolution.
    fn by_elements(&self, writer: &mut Writer, copier: &mut Copier) -> Scalar {
        let axes = copier.bind_fold(writer, self.fold);
        let guards = copier.exprs(writer, &self.fold.guards, &mut keep_reads);
        let terms =
            [&self.image, &self.weights].map(|side| copier.scalar(writer, side.steps, &mut keep_reads));
        writer
            .push(ScalarOp::Fold(Fold { kind: FoldKind::Dot, axes, guards, terms: terms.into() }), DType::I32)
    }
}
