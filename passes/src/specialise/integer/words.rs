//! Writes a product as a sum over words: four bytes of the image by four signed ones of the weights.
//!
//! Those of the image are unsigned, unless the machine wants them signed. Bytes of the other signedness are moved
//! by 128, and their zero point with them. The image is read where it lies, unless it needs that, or padding that is
//! not zero, or a whole last word.

use olc_ir::graph::{
    AxisSet, Binary, Constant, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Value, Writer, keep_reads,
};
use olc_ir::scalar::{ByteTerm, Bytes, DotForm};
use olc_ir::{Axis, DType, Expr, Machine, Number};

use super::product::Product;
use super::wants_signed;
use crate::rewrite::quantised::Dequantised;
use crate::rewrite::{Tables, reads_inside};

/// The greatest magnitude of weights with a reduced range, two of whose products fit in 16 bits.
const REDUCED_RANGE: u8 = 64;
/// That of weights that are never -128, for which the same holds with a signed image.
const SYMMETRIC_RANGE: u8 = 127;
/// That of any signed byte.
const FULL_RANGE: u8 = 128;

fn int(writer: &mut Writer, value: i64, dtype: DType) -> Scalar {
    writer.push(ScalarOp::Const(Number::from_int(value).cast(DType::I64, dtype)), dtype)
}

/// A byte as `dtype`, with the least value of its type going to the least of that one.
fn moved(writer: &mut Writer, byte: Scalar, dtype: DType) -> Scalar {
    let cast = writer.push(ScalarOp::Cast(byte), dtype);
    let flip = int(writer, if cast == byte { 0 } else { 128 }, dtype);
    writer.binary(Binary::Xor, cast, flip)
}

impl Dequantised<'_> {
    /// Whether the zero point is 0 once the bytes are moved to `dtype`.
    fn is_centred(&self, product: &Product, dtype: DType) -> bool {
        let wanted = Number::from_int((self.dtype.range().0 - dtype.range().0) as i64);
        self.zero.map_or(wanted.0 == 0, |zero| *product.compute.op(zero) == ScalarOp::Const(wanted))
    }

    /// Whether it is stored with the model, and no byte is greater than `magnitude` once it is moved to `I8`.
    fn is_within(&self, graph: &Graph, magnitude: u8) -> bool {
        let Some(Constant::Data(tensor)) = &graph.values[self.tensor].constant else { return false };
        let flip = if self.dtype == DType::I8 { 0 } else { 128 };
        tensor.bytes.iter().all(|byte| (byte ^ flip).cast_signed().unsigned_abs() <= magnitude)
    }

    /// The zero point, moved to `dtype`.
    fn zero_as(&self, writer: &mut Writer, copier: &mut Copier, dtype: DType) -> Scalar {
        let zero = match self.zero {
            Some(zero) => copier.scalar(writer, zero, &mut keep_reads),
            None => int(writer, 0, DType::I32),
        };
        let byte = writer.push(ScalarOp::Cast(zero), self.dtype);
        moved(writer, byte, dtype)
    }

    fn byte_as(&self, writer: &mut Writer, index: Vec<Expr>, dtype: DType) -> Scalar {
        let byte = writer.push(ScalarOp::Read(self.tensor, index), self.dtype);
        moved(writer, byte, dtype)
    }

    /// The guards that keep one position of the index inside the tensor.
    fn edges(&self, graph: &Graph, dim: usize) -> [Expr; 2] {
        [self.index[dim].clone(), &graph.values[self.tensor].shape[dim] - 1 - &self.index[dim]]
    }
}

impl Product<'_> {
    /// The axis of the fold that words lie along, if the product gains by them.
    pub(super) fn word_axis(&self, graph: &Graph) -> Option<Axis> {
        let compute = self.compute;
        let axis = *self.fold.axes.first()?;
        let dependence = self.compute.dependence();
        let summed = AxisSet::of(self.fold.axes.iter().copied());
        let shared = |axis| self.image.index.iter().any(|position| position.as_axis() == Some(axis));
        let depthwise = dependence.of_exprs(self.weights.index).minus(summed).iter().all(shared);
        let pads = self.fold.guards.iter().all(|guard| {
            !guard.uses(axis)
                && (0..self.image.index.len()).any(|dim| self.image.edges(graph, dim).contains(guard))
        });
        let inside = reads_inside(graph, compute, self.weights.tensor, self.weights.index);
        let fills = self.image.zero.is_none_or(|zero| dependence.of(zero).is_empty());
        let long = compute.extents[axis].as_const().is_none_or(|extent| extent > 1);
        (long && !depthwise && (self.fold.guards.is_empty() || (pads && inside && fills))).then_some(axis)
    }

    /// The `i32` sum of the products of the operands' distances from their zero points.
    pub(super) fn by_words(
        &self,
        axis: Axis,
        machine: &Machine,
        tables: &mut Tables,
        writer: &mut Writer,
        copier: &mut Copier,
    ) -> Option<Scalar> {
        let is_signed = wants_signed(machine);
        let dtype = if is_signed { DType::I8 } else { DType::U8 };
        let mut axes = Vec::new();
        for &old in &self.fold.axes {
            axes.push(writer.axis(self.steps(old, axis)));
            copier.bind(old, axes[axes.len() - 1].into());
        }
        let word = Expr::from(axes[0]);
        let mut guards = copier.exprs(writer, &self.fold.guards, &mut keep_reads);
        // Copying simplifies an index over the range of what its axes are bound to, so that must be the byte.
        let mut places = [0, 1, 2, 3].map(|byte| {
            copier.bind(axis, &word * 4 + byte);
            copier.exprs(writer, self.image.index, &mut keep_reads)
        });
        copier.bind(axis, word);
        let centred = self.image.is_centred(self, dtype);
        let mut image = self.image.tensor;
        let ragged = self.compute.extents[axis].modulo(4) != 0;
        // Matrices need tiles whose rows all take the same steps.
        let can_skip_padding = centred && machine.matrices.is_empty();
        if ragged || self.image.dtype != dtype || !(can_skip_padding || guards.is_empty()) {
            image = self.staged_image(axis, dtype, tables, writer, &mut places)?;
            guards.clear();
        }
        let bytes = places.map(|index| writer.read(tables.graph, image, index));
        let (greatest_of_image, narrower) =
            if is_signed { (FULL_RANGE, SYMMETRIC_RANGE) } else { (u8::MAX, REDUCED_RANGE) };
        let greatest_weight =
            if self.weights.is_within(tables.graph, narrower) { narrower } else { FULL_RANGE };
        let of_image = ByteTerm { is_signed, greatest: greatest_of_image };
        let form = Bytes([of_image, ByteTerm { is_signed: true, greatest: greatest_weight }]);
        let terms = [
            writer.push(ScalarOp::Word(bytes), of_image.dtype()),
            self.weight_words(axis, tables, writer, copier),
        ];
        let fold = Fold { kind: FoldKind::Dot(DotForm::Bytes(form)), axes, guards, terms: terms.into() };
        let mut sum = writer.push(ScalarOp::Fold(fold), DType::I32);
        if !centred {
            let excess = self.image_zero_by_weights(dtype, tables, writer, copier);
            sum = writer.binary(Binary::Sub, sum, excess);
        }
        if !self.weights.is_centred(self, DType::I8) {
            let excess = self.weights_zero_by_image(tables, writer, copier);
            sum = writer.binary(Binary::Sub, sum, excess);
        }
        Some(sum)
    }

    /// The extent of `axis` when words lie along `words`.
    fn steps(&self, axis: Axis, words: Axis) -> Expr {
        self.compute.extents[axis].div_ceil(if axis == words { 4 } else { 1 })
    }

    /// A copy of the image as `dtype`, with room for all of `places`, which are changed to its indices.
    fn staged_image(
        &self,
        axis: Axis,
        dtype: DType,
        tables: &mut Tables,
        writer: &Writer,
        places: &mut [Vec<Expr>; 4],
    ) -> Option<Value> {
        let source = tables.graph.values[self.image.tensor].shape.clone();
        let mut shape = source.clone();
        let mut margins = vec![Expr::ZERO; source.len()];
        let ranges = writer.ranges();
        let ragged = self.compute.extents[axis].modulo(4) != 0;
        for dim in 0..source.len() {
            let may_stray = !self.fold.guards.is_empty() || (ragged && self.image.index[dim].uses(axis));
            if !may_stray || places.iter().all(|index| ranges.within(&index[dim], &source[dim])) {
                continue;
            }
            // A view may run backwards or wrap round, so any of the four bytes can be the outermost.
            let mut first = ranges.bound(&places[0][dim], false)?;
            let mut last = ranges.bound(&places[0][dim], true)?;
            for index in &places[1..] {
                first = first.at_most(ranges.bound(&index[dim], false)?);
                last = last.at_least(ranges.bound(&index[dim], true)?);
            }
            margins[dim] = (-first).at_least(0);
            shape[dim] = (last + 1).at_least(0) + &margins[dim];
            places.iter_mut().for_each(|index| index[dim] = &index[dim] + &margins[dim]);
        }
        Some(tables.tensor(shape, |writer, index| {
            let at: Vec<Expr> =
                index.iter().zip(&margins).map(|(position, margin)| position - margin).collect();
            let guards = at.iter().zip(&source).flat_map(|(at, size)| [at.clone(), size - 1 - at]).collect();
            // What only completes a word meets a weight of zero, so any number will do.
            let otherwise = match self.fold.guards.is_empty() {
                true => int(writer, 0, dtype),
                false => self.image.zero_as(writer, &mut Copier::at(self.compute, &[]), dtype),
            };
            let then = self.image.byte_as(writer, at, dtype);
            writer.push(ScalarOp::When { guards, then, otherwise }, dtype)
        }))
    }

    /// The axes of the index space that `exprs` use.
    fn outer_axes<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, also: Option<Scalar>) -> Vec<Axis> {
        let dependence = self.compute.dependence();
        let used =
            dependence.of_exprs(exprs).union(also.map(|scalar| dependence.of(scalar)).unwrap_or_default());
        self.compute.axes.iter().copied().filter(|&axis| used.contains(axis)).collect()
    }

    /// The guards of a table of `operand` over `axes`. It is made even when another axis is empty, and then
    /// nothing says that the operand's index is inside it.
    fn unless_empty(&self, graph: &Graph, operand: &Dequantised, axes: &[Axis]) -> Vec<Expr> {
        if graph.is_constant(operand.tensor)
            || reads_inside(graph, self.compute, operand.tensor, operand.index)
        {
            return Vec::new();
        }
        let others = self.compute.axes.iter().filter(|axis| !axes.contains(axis));
        others.map(|&axis| &self.compute.extents[axis] - 1).collect()
    }

    /// A read of the weights from a tensor of whole words.
    fn weight_words(
        &self,
        axis: Axis,
        tables: &mut Tables,
        writer: &mut Writer,
        copier: &mut Copier,
    ) -> Scalar {
        let axes = [self.fold.axes.clone(), self.outer_axes(self.weights.index, None)].concat();
        let needed = self.unless_empty(tables.graph, &self.weights, &axes);
        let words =
            tables.tensor(axes.iter().map(|&each| self.steps(each, axis)).collect(), |writer, index| {
                let bytes = [0, 1, 2, 3].map(|byte| {
                    let mut copier = Copier::at(self.compute, &[]);
                    let position = &index[0] * 4 + byte;
                    axes.iter().zip(index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
                    let guards = [&[&self.compute.extents[axis] - 1 - &position], &needed[..]].concat();
                    copier.bind(axis, position);
                    let at = copier.exprs(writer, self.weights.index, &mut keep_reads);
                    let then = self.weights.byte_as(writer, at, DType::I8);
                    let otherwise = int(writer, 0, DType::I8);
                    writer.push(ScalarOp::When { guards, then, otherwise }, DType::I8)
                });
                writer.push(ScalarOp::Word(bytes), DType::I32)
            });
        let index =
            copier.exprs(writer, &axes.iter().copied().map(Expr::from).collect::<Vec<_>>(), &mut keep_reads);
        writer.read(tables.graph, words, index)
    }

    /// `y * sum(b)`, over padding too, where the image holds `y`.
    fn image_zero_by_weights(
        &self,
        dtype: DType,
        tables: &mut Tables,
        writer: &mut Writer,
        copier: &mut Copier,
    ) -> Scalar {
        let zero = self.image.zero_as(writer, copier, dtype);
        let zero = writer.push(ScalarOp::Cast(zero), DType::I32);
        let known = writer.constant(zero);
        let axes = self.outer_axes(self.weights.index, None);
        let guards = self.unless_empty(tables.graph, &self.weights, &axes);
        let sums = tables.look_up(&axes, writer, copier, |writer, copier| {
            let axes = copier.bind_fold(writer, self.fold);
            let at = copier.exprs(writer, self.weights.index, &mut keep_reads);
            let byte = self.weights.byte_as(writer, at, DType::I8);
            let terms = [writer.push(ScalarOp::Cast(byte), DType::I32)].into_iter().collect();
            let fold = Fold { kind: FoldKind::Sum, axes, guards, terms };
            let sum = writer.push(ScalarOp::Fold(fold), DType::I32);
            let factor = int(writer, known.map_or(1, Number::int), DType::I32);
            writer.binary(Binary::Mul, sum, factor)
        });
        if known.is_some() { sums } else { writer.binary(Binary::Mul, sums, zero) }
    }

    /// `z * sum(a - y)`.
    fn weights_zero_by_image(&self, tables: &mut Tables, writer: &mut Writer, copier: &mut Copier) -> Scalar {
        let axes = self.outer_axes(&self.fold.guards, Some(self.image.steps));
        let needed = self.unless_empty(tables.graph, &self.image, &axes);
        let sums = tables.look_up(&axes, writer, copier, |writer, copier| {
            let axes = copier.bind_fold(writer, self.fold);
            let guards = [copier.exprs(writer, &self.fold.guards, &mut keep_reads), needed].concat();
            let terms = [copier.scalar(writer, self.image.steps, &mut keep_reads)].into_iter().collect();
            writer.push(ScalarOp::Fold(Fold { kind: FoldKind::Sum, axes, guards, terms }), DType::I32)
        });
        let zero = self.weights.zero_as(writer, copier, DType::I8);
        let zero = writer.push(ScalarOp::Cast(zero), DType::I32);
        writer.binary(Binary::Mul, sums, zero)
    }
}
