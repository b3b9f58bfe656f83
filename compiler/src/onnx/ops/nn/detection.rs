//! Operators on boxes: pooling inside them, and suppressing those that overlap.

use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr};

use super::operands::{dims, positive, require_shape, widen};
use super::resize::Filter;
use super::sampling::{Border, Taps, total, weighted_pixels};
use super::window::per_axis;
use crate::onnx::ops::Operator;
use crate::onnx::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "MaxRoiPool" => max_roi_pool,
    "NonMaxSuppression" => non_max_suppression,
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
    let (boxes, scale) = (widen(graph, node.input(1)?)?, node.float_or("spatial_scale", 1.0)?);
    let mut modes = [("half_pixel", true), ("output_half_pixel", false)];
    if node.opset() < 16 {
        modes.reverse();
    }
    let (centred, count) =
        (node.choice("coordinate_transformation_mode", &modes)?, graph.shape(boxes).remove(0));
    let [start, end] = [column, column + 2].map(|column| {
        graph.compute(std::slice::from_ref(&count), |scope, index| {
            scope.read(boxes, &[index[0].clone(), column.into()]) * scale - if centred { 0.5 } else { 0.0 }
        })
    });
    let (start, end) = (start?, end?);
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
    let (x, entries) = (node.numeric(0)?, node.input(2)?);
    let ([batch, channels, height, width], [count]) =
        (dims(graph, x, "an input")?, dims(graph, entries, "batch indices")?);
    require_shape(graph, node.input(1)?, &[count.clone(), 4.into()], "boxes")?;
    let (rows, columns) =
        (positive(node, "output_height", Some(1))?, positive(node, "output_width", Some(1))?);
    let (down, across) =
        (roi_samples(node, graph, 1, rows, &height)?, roi_samples(node, graph, 0, columns, &width)?);
    let entries = graph
        .map(entries, |entry| entry.scope().index(entry.checked(&batch, "has a batch index out of range")))?;
    let (average, dtype) = (node.choice("mode", &[("avg", true), ("max", false)])?, graph.dtype(x));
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
    let (x, boxes, scale) = (node.numeric(0)?, node.input(1)?, node.float_or("spatial_scale", 1.0)?);
    let ([batch, channels, height, width], [count, _]) =
        (dims(graph, x, "an input")?, dims(graph, boxes, "boxes")?);
    require_shape(graph, boxes, &[count.clone(), 5.into()], "boxes")?;
    ensure!(node.ints("pooled_shape")?.is_some(), "needs the attribute \"pooled_shape\"");
    let (bins, sizes) = (per_axis(node, "pooled_shape", 2, 1)?, [height, width]);
    Ok(graph.compute(&[count, channels, bins[0].into(), bins[1].into()], |scope, index| {
        let field = |column: usize| scope.read(boxes, &[index[0].clone(), column.into()]).cast(DType::F32);
        let (pixel, mut guards, mut filled) = (scope.axes(&sizes), Vec::new(), scope.int(1, DType::Bool));
        for axis in 0..2 {
            let [start, end] = [2 - axis, 4 - axis].map(|column| {
                let place = field(column) * scale;
                place.lt(0.0).select(place - 0.5, place + 0.5).trunc()
            });
            let (step, bin) =
                ((end - start + 1.0).max(1.0) / bins[axis], scope.index(&index[2 + axis]).cast(DType::F32));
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

/// Each box as its least and greatest corner.
fn corners(node: &Node, graph: &mut Builder, boxes: Value) -> Result<Value> {
    let centred = node.flag_or("center_point_box", false)?;
    Ok(graph.compute(&graph.shape(boxes), |scope, index| {
        let [a, b] =
            [0, 2].map(|pair| scope.read(boxes, &[&index[..2], &[index[2].modulo(2) + pair]].concat()));
        let (low, high) = if centred { (a - b * 0.5, a + b * 0.5) } else { (a.min(b), a.max(b)) };
        scope.when(vec![&index[2] - 2], high, low)
    })?)
}

/// The intersection over the union of two boxes from [`corners`], which is 0 if either is empty.
fn overlap<'a>(a: [Term<'a>; 4], b: [Term<'a>; 4]) -> Term<'a> {
    let area = |c: [Term<'a>; 4]| (c[2] - c[0]).max(0.0) * (c[3] - c[1]).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared.gt(0.0).select(shared / (area(a) + area(b) - shared), 0.0)
}

fn non_max_suppression(node: &Node, graph: &mut Builder) -> Result<Value> {
    let (boxes, scores) = (node.numeric(0)?, node.input(1)?);
    let [batch, classes, count] = dims(graph, scores, "scores")?;
    require_shape(graph, boxes, &[batch.clone(), count.clone(), 4.into()], "boxes")?;
    let [most, most_overlap, least_score] = [2, 3, 4].map(|position| {
        node.optional(position).filter(|&x| graph.count(x) != 0).map(|x| graph.reshape(x, &[])).transpose()
    });
    let (most_overlap, least_score) = (most_overlap?, least_score?);
    let most = match most? {
        Some(most) => graph.elements(most)?[0].at_most(&count).at_least(0),
        None => Expr::ZERO,
    };
    let (boxes, order) = (corners(node, graph, boxes)?, graph.sort(scores, &count, true)?);

    // The list of each class holds how many boxes it keeps, and then those boxes.
    let lists = graph.fill(DType::I64, &[batch.clone(), classes.clone(), &most + 1], 0.0)?;
    let lists = graph.update(lists, &[batch.clone(), classes.clone(), count], |scope, lists, index| {
        let slot = |slot: Expr| [index[0].clone(), index[1].clone(), slot];
        let corners = |n: Term| {
            let n = n.as_index();
            std::array::from_fn(|corner| scope.read(boxes, &[index[0].clone(), n.clone(), corner.into()]))
        };
        let (candidate, kept) = (scope.read(order, index), scope.read(lists, &slot(Expr::ZERO)));
        let mut eligible = kept.lt(scope.index(&most));
        if let Some(least) = least_score {
            eligible = eligible & scope.read(scores, &slot(candidate.as_index())).gt(scope.read(least, &[]));
        }
        let (rival, rivals) = (scope.axes(std::slice::from_ref(&most)), eligible.select(kept, 0).as_index());
        let overlap = overlap(corners(candidate), corners(scope.read(lists, &slot(&rival[0] + 1))));
        let worst = scope.fold(FoldKind::Max, &rival, vec![rivals - 1 - &rival[0]], &[overlap]);
        let accepted =
            eligible & !worst.gt(most_overlap.map_or(worst.like(0.0), |most| scope.read(most, &[])));
        let guards = vec![accepted.as_index() - 1];
        scope.store(lists, &slot(kept.as_index() + 1), guards.clone(), candidate);
        scope.store(lists, &slot(Expr::ZERO), guards, kept + 1);
    })?;

    let grid = [batch, classes];
    let starts = graph.fill(DType::I64, &[&grid[0] * &grid[1] + 1], 0.0)?;
    let starts = graph.update(starts, &grid, |scope, starts, index| {
        let (list, kept) = (flatten(index, &grid), scope.read(lists, &[index, &[Expr::ZERO]].concat()));
        scope.store(starts, &[&list + 1], Vec::new(), scope.read(starts, &[list]) + kept);
    })?;
    let rows = graph.slice(starts, 0, &(&grid[0] * &grid[1]), &Expr::ONE)?;
    let rows = graph.sizes(rows)?.remove(0);
    let selected = graph.fill(DType::I64, &[rows, 3.into()], 0.0)?;
    Ok(graph.update(selected, &[&grid[..], &[most]].concat(), |scope, selected, index| {
        let [kept, chosen] =
            [Expr::ZERO, &index[2] + 1].map(|slot| scope.read(lists, &[&index[..2], &[slot]].concat()));
        let row = scope.read(starts, &[flatten(&index[..2], &grid)]).as_index() + &index[2];
        for (column, value) in
            [scope.index(&index[0]), scope.index(&index[1]), chosen].into_iter().enumerate()
        {
            scope.store(
                selected,
                &[row.clone(), column.into()],
                vec![kept.as_index() - 1 - &index[2]],
                value,
            );
        }
    })?)
}
