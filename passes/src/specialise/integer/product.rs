//! A contraction of two tensors of bytes, and the scales that multiply its sum.

use olc_ir::graph::{
    AxisSet, Binary, Compute, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Writer, keep_reads,
};
use olc_ir::{DType, Machine};

use crate::rewrite::Tables;
use crate::rewrite::quantised::Dequantised;

/// The most products of two centred bytes whose sum surely fits in an `i32`.
const MAX_TERMS: i64 = i32::MAX as i64 / (255 * 255);

/// The compute's one fold, if that is a contraction.
pub fn contraction(compute: &Compute) -> Option<(Scalar, &Fold)> {
    let plain = compute.initial.is_none() && compute.stores.iter().all(|store| compute.is_plain(store));
    compute.only_fold().filter(|(_, fold)| fold.kind.is_dot() && plain)
}

/// A contraction of two quantised operands whose parameters are the same for all its terms.
pub struct Product<'a> {
    pub compute: &'a Compute,
    sum: Scalar,
    pub fold: &'a Fold,
    pub image: Dequantised<'a>,
    pub weights: Dequantised<'a>,
}

impl<'a> Product<'a> {
    pub fn of(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let (sum, fold) = contraction(compute)?;
        let mut image = Dequantised::of(compute, fold.terms[0])?;
        let mut weights = Dequantised::of(compute, fold.terms[1])?;
        if graph.is_constant(image.tensor) && !graph.is_constant(weights.tensor) && fold.guards.is_empty() {
            std::mem::swap(&mut image, &mut weights);
        }
        let dependence = compute.dependence();
        let summed = AxisSet::of(fold.axes.iter().copied());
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

    /// The compute with an integer sum, which is then scaled.
    pub fn in_integers(&self, tables: &mut Tables, machine: &Machine) -> Option<Compute> {
        let (mut writer, point) = Writer::over(self.compute.shape());
        let mut copier = Copier::at(self.compute, &point);
        let mut result = match self.word_axis(tables.graph) {
            Some(axis) => self.by_words(axis, machine, tables, &mut writer, &mut copier)?,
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
            .push(ScalarOp::Fold(Fold { kind: FoldKind::DOT, axes, guards, terms: terms.into() }), DType::I32)
    }
}
