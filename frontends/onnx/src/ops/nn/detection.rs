//! Pooling inside boxes.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use super::resize::Filter;
use super::sampling::{Border, Taps, total, weighted_pixels};
use super::window::per_axis;
use crate::ops::Operator;
use crate::ops::common::operands::{dims, positive, require_shape, widen};
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "MaxRoiPool" => max_roi_pool,
    "RoiAlign" => roi_align,
};

/// The most samples that one bin of RoiAlign takes along an axis.
const MAX_SAMPLES: i64 = 1 << 14;

/// Where RoiAlign samples along one axis.
struct Samples {
    /// How many each box takes per bin, and the most of those.
    counts: Value,
    most: Expr,
    /// Their points are `[box, bin, sample]`.
    taps: Taps,
}

/// `column` holds the boxes' starts.
fn roi_samples(node: &Node, graph: &mut Builder, column: usize, bins: i64, size: &Expr) -> Result<Samples> {
    let boxes = widen(graph, node.input(1)?)?;
    let scale = node.float_or("spatial_scale", 1.0)?;
    let mut modes = [("half_pixel", true), ("output_half_pixel", false)];
    if node.opset() < 16 {
        modes.reverse();
    }
    let centred = node.choice("coordinate_transformation_mode", &modes)?;
    let count = graph.shape(boxes).remove(0);
    let [start, end] = [column, column + 2].map(|column| {
        graph.compute(std::slice::from_ref(&count), |scope, index| {
            scope.read(boxes, &[index[0].clone(), column.into()]) * scale - if centred { 0.5 } else { 0.0 }
        })
    });
    let start = start?;
    let end = end?;
    let step = graph.zip(
        [start, end],
        |[start, end]| if centred { end - start } else { (end - start).max(1.0) } / bins,
    )?;
    let (samples, most) = match node.int_or("sampling_ratio", 0)? {
        ratio @ 1..=MAX_SAMPLES => {
            (graph.fill(DType::I64, std::slice::from_ref(&count), ratio as f64)?, ratio.into())
        }
        ..=0 => {
            let samples = graph.map(step, |step| {
                let samples = step.gt(0.0).select(step.ceil().min(1e9), 0.0);
                step.scope().index(samples.checked(&(MAX_SAMPLES + 1).into(), "has a box that is too large"))
            })?;
            let most = graph.reduce(samples, &[0], FoldKind::Max, |samples| samples)?;
            let most = graph.map(most, |most| most.max(0))?;
            (samples, graph.sizes(most)?.remove(0))
        }
        ratio => {
            return Err(Error::invalid(format!(
                "has a \"sampling_ratio\" of {ratio}, and the limit is {MAX_SAMPLES}"
            )));
        }
    };
    let positions = graph.compute(&[count, bins.into(), most.clone()], |scope, index| {
        let [start, step] = [start, step].map(|x| scope.read(x, &index[..1]));
        let [bin, sample, size] = [&index[1], &index[2], size].map(|n| scope.index(n).cast(step.dtype()));
        let position =
            start + bin * step + (sample + 0.5) * step / scope.read(samples, &index[..1]).cast(step.dtype());
        // The edge reaches one pixel out, and beyond that lie zeros.
        (position.ge(-1.0) & position.le(size)).select(position.clamp(0.0, size - 1.0), -2.0)
    })?;
    let taps = Taps::new(graph, positions, size, Some(Filter::Linear), Border::Zeros)?;
    Ok(Samples { counts: samples, most, taps })
}

fn roi_align(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let entries = node.input(2)?;
    let [batch, channels, height, width] = dims(graph, x, "an input")?;
    let [count] = dims(graph, entries, "batch indices")?;
    require_shape(graph, node.input(1)?, &[count.clone(), 4.into()], "boxes")?;
    let rows = positive(node, "output_height", Some(1))?;
    let columns = positive(node, "output_width", Some(1))?;
    let down = roi_samples(node, graph, 1, rows, &height)?;
    let across = roi_samples(node, graph, 0, columns, &width)?;
    let entries = graph
        .map(entries, |entry| entry.scope().index(entry.checked(&batch, "has a batch index out of range")))?;
    let average = node.choice("mode", &[("avg", true), ("max", false)])?;
    let dtype = graph.dtype(x);
    Ok(graph.compute(&[count, channels, rows.into(), columns.into()], |scope, index| {
        let samples = scope.axes(&[down.most.clone(), across.most.clone()]);
        let counts = [down.counts, across.counts].map(|counts| scope.read(counts, &index[..1]));
        let guards =
            counts.iter().zip(&samples).map(|(count, sample)| count.as_index() - 1 - sample).collect();
        let points = [0, 1].map(|axis| [&index[0], &index[2 + axis], &samples[axis]].map(Expr::clone));
        let plane = [scope.read(entries, &index[..1]).as_index(), index[1].clone()];
        let pixels =
            weighted_pixels(scope, x, &plane, &[(&down.taps, &points[0]), (&across.taps, &points[1])]);
        let count = (counts[0] * counts[1]).cast(pixels[0].dtype());
        let pooled = if average {
            scope.fold(FoldKind::Sum, &samples, guards, &[total(&pixels)]) / count
        } else {
            let greatest = pixels[1..].iter().fold(pixels[0], |greatest, &pixel| greatest.max(pixel));
            scope.fold(FoldKind::Max, &samples, guards, &[greatest])
        };
        count.gt(0.0).select(pooled, 0.0).cast(dtype)
    })?)
}

fn max_roi_pool(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let boxes = node.input(1)?;
    let scale = node.float_or("spatial_scale", 1.0)?;
    let [batch, channels, height, width] = dims(graph, x, "an input")?;
    let [count, _] = dims(graph, boxes, "boxes")?;
    require_shape(graph, boxes, &[count.clone(), 5.into()], "boxes")?;
    ensure!(node.ints("pooled_shape")?.is_some(), "needs the attribute \"pooled_shape\"");
    let bins = per_axis(node, "pooled_shape", 2, 1)?;
    let sizes = [height, width];
    Ok(graph.compute(&[count, channels, bins[0].into(), bins[1].into()], |scope, index| {
        let field = |column: usize| scope.read(boxes, &[index[0].clone(), column.into()]).cast(DType::F32);
        let pixel = scope.axes(&sizes);
        let mut guards = Vec::new();
        let mut filled = scope.int(1, DType::Bool);
        for axis in 0..2 {
            let [start, end] = [2 - axis, 4 - axis].map(|column| {
                let place = field(column) * scale;
                place.lt(0.0).select(place - 0.5, place + 0.5).trunc()
            });
            let step = (end - start + 1.0).max(1.0) / bins[axis];
            let bin = scope.index(&index[2 + axis]).cast(DType::F32);
            let size = scope.index(&sizes[axis]).cast(DType::F32);
            let [first, past] = [(bin * step).floor(), ((bin + 1.0) * step).ceil()]
                .map(|edge| (edge + start).clamp(0.0, size));
            guards.extend([&pixel[axis] - first.as_index(), past.as_index() - 1 - &pixel[axis]]);
            filled = filled & first.lt(past);
        }
        let plane = [field(0).checked(&batch, "has a batch index out of range"), index[1].clone()];
        filled.select(
            scope.fold(FoldKind::Max, &pixel, guards, &[scope.read(x, &[&plane, &pixel[..]].concat())]),
            0.0,
        )
    })?)
}
