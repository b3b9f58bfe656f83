//! Recognises the products of an image's bytes with constant weights, and the windows that slide over the image.

use olc_ir::graph::{AxisSet, Compute, Copier, Fold, Graph, Scalar, ScalarOp, Writer, keep_reads};
use olc_ir::scalar::Bytes;
use olc_ir::{Axis, DType, Expr};

use super::pairs;
use crate::estimate;
use crate::rewrite::{Tables, reads_inside};

/// A compute whose one fold multiplies words of unsigned bytes by constant words of signed ones.
pub struct Product<'a> {
    pub compute: &'a Compute,
    pub sum: Scalar,
    pub fold: &'a Fold,
    pub bytes: Bytes,
    pub image: Scalar,
    pub weights: Scalar,
    /// The axes that each operand varies with. The fold's guards count as the image's.
    pub of_image: AxisSet,
    pub of_weights: AxisSet,
    pub slides: Vec<Slide>,
}

/// An axis of the result and one of the fold, on which the image depends only through
/// `stride * axis + dilation * window`. One of the two factors is 1.
#[derive(Clone, Copy)]
pub struct Slide {
    pub axis: Axis,
    pub window: Axis,
    pub stride: i64,
    pub dilation: i64,
}

impl Slide {
    /// The slide that each of `exprs` keeps to, if its windows overlap.
    fn find(compute: &Compute, exprs: &[&Expr], axis: Axis, window: Axis) -> Option<Self> {
        let moving = exprs.iter().find(|expr| expr.uses(window))?;
        let stride = moving.stride(axis)?.as_const()?.abs();
        let dilation = moving.stride(window)?.as_const()?.abs();
        let slide = Self { axis, window, stride, dilation };
        let overlaps = stride.min(dilation) == 1 && stride < compute.extents[window].offset();
        let (carrier, other) = slide.carrier_and_other();
        let keeps_to = |expr: &&Expr| expr.at(other, &Expr::ZERO).at(carrier, &slide.position()) == **expr;
        (overlaps && exprs.iter().all(keeps_to)).then_some(slide)
    }

    /// The axis that moves one position at a time, and the other.
    fn carrier_and_other(self) -> (Axis, Axis) {
        if self.stride == 1 { (self.axis, self.window) } else { (self.window, self.axis) }
    }

    pub fn position(self) -> Expr {
        Expr::from(self.axis) * self.stride + Expr::from(self.window) * self.dilation
    }

    /// The number of positions.
    pub fn extent(self, compute: &Compute) -> Expr {
        (&compute.extents[self.axis] - 1) * self.stride
            + (&compute.extents[self.window] - 1) * self.dilation
            + 1
    }

    /// Has `copier` copy the image at `position`.
    pub fn bind(self, copier: &mut Copier, position: Expr) {
        let (carrier, other) = self.carrier_and_other();
        copier.bind(carrier, position);
        copier.bind(other, Expr::ZERO);
    }
}

impl<'a> Product<'a> {
    pub fn find(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let (sum, fold) = compute.only_fold()?;
        let bytes = fold.bytes().filter(|bytes| !bytes.0[0].is_signed)?;
        let [image, weights] = fold.terms[..] else { return None };
        let ScalarOp::Read(table, taps) = compute.op(weights) else { return None };
        let dependence = compute.dependence();
        let of_image = dependence.of(image).union(dependence.of_exprs(&fold.guards));
        let of_weights = dependence.of(weights);
        let is_constant = graph.is_constant(*table)
            && compute.op(weights).operands().is_empty()
            && taps.iter().all(|tap| tap.symbols().is_empty())
            && of_weights
                .iter()
                .chain(fold.axes.iter().copied())
                .all(|axis| compute.extents[axis].as_const().is_some())
            && reads_inside(graph, compute, *table, taps);
        // The operands move to tables, which no guard around the sum would cover.
        let is_guarded =
            |op: &ScalarOp| matches!(*op, ScalarOp::When { then, .. } if compute.cone([then])[sum]);
        let is_plain = !compute.is_update()
            && !compute.checks()
            && !compute.ops().any(|(_, op)| is_guarded(op))
            && compute.stores.iter().all(|store| compute.is_plain(store));
        if !is_constant || !is_plain {
            return None;
        }
        let slides = slides(compute, fold);
        Some(Self { compute, sum, fold, bytes, image, weights, of_image, of_weights, slides })
    }

    /// The axes of the result that are among `set`.
    pub fn outer_axes(&self, set: AxisSet) -> Vec<Axis> {
        self.compute.axes.iter().copied().filter(|&axis| set.contains(axis)).collect()
    }

    fn size(&self, axes: impl IntoIterator<Item = Axis>) -> f64 {
        estimate::size(&self.compute.volume(axes))
    }

    /// About how many points share each weight.
    pub fn rows(&self) -> f64 {
        self.size(self.outer_axes(self.of_image.minus(self.of_weights)))
    }

    /// How many points share each word of the image.
    pub fn columns(&self) -> f64 {
        self.size(self.outer_axes(self.of_weights.minus(self.of_image)))
    }

    /// The words in each sum.
    pub fn steps(&self) -> f64 {
        self.size(self.fold.axes.iter().copied())
    }

    /// Whether no image can give any sum a magnitude above `limit`. It looks at the weights if it must.
    pub fn stays_within(&self, graph: &mut Graph, limit: i64) -> bool {
        let most_weight = limit / i64::from(u8::MAX);
        let length = self.compute.volume(self.fold.axes.iter().copied()).offset() as usize * size_of::<i32>();
        if length as i64 * -i64::from(i8::MIN) <= most_weight {
            return true;
        }
        let axes = [self.outer_axes(self.of_weights), self.fold.axes.clone()].concat();
        let shape = axes.iter().map(|&axis| self.compute.extents[axis].clone()).collect();
        let filters = Tables::new(graph).tensor(shape, |writer, index| {
            let mut copier = Copier::at(self.compute, &[]);
            axes.iter().zip(index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
            copier.scalar(writer, self.weights, &mut keep_reads)
        });
        let filters = graph.values[filters].constant.take().expect("the weights are constant").tensor();
        filters.bytes.chunks(length).all(|filter| weight_of_one_sign(filter) <= most_weight)
    }

    /// The image's word where `copier` is, as an `i32`. It is zero unless the fold's guards and these `guards` hold.
    pub fn image_word(&self, writer: &mut Writer, copier: &mut Copier, mut guards: Vec<Expr>) -> Scalar {
        guards.extend(copier.exprs(writer, &self.fold.guards, &mut keep_reads));
        let word = copier.scalar(writer, self.image, &mut keep_reads);
        let then = writer.push(ScalarOp::Bitcast(word), DType::I32);
        let otherwise = pairs::literal(writer, 0);
        writer.push(ScalarOp::When { guards, then, otherwise }, DType::I32)
    }
}

/// The greater of the sums of the positive and of the negative bytes, in magnitude.
fn weight_of_one_sign(filter: &[u8]) -> i64 {
    let mut sum = 0;
    let mut magnitude = 0;
    for &byte in filter {
        let weight = byte as i8 as i64;
        sum += weight;
        magnitude += weight.abs();
    }
    (magnitude + sum.abs()) / 2
}

/// The slides of the first term of `fold`. No two share an axis.
fn slides(compute: &Compute, fold: &Fold) -> Vec<Slide> {
    let cone = compute.cone([fold.terms[0]]);
    let of_image = compute.ops().filter(|(scalar, _)| cone[*scalar]).flat_map(|(_, op)| op.exprs());
    let exprs: Vec<&Expr> = of_image.chain(&fold.guards).collect();
    let mut found: Vec<Slide> = Vec::new();
    for &axis in &compute.axes {
        let mut free = fold.axes.iter().filter(|&&window| found.iter().all(|slide| slide.window != window));
        let slide = free.find_map(|&window| Slide::find(compute, &exprs, axis, window));
        found.extend(slide);
    }
    found
}
