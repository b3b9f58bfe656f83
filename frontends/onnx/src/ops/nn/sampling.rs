//! Operators that read an image at positions that data decides.

use olc_ir::expr::unflatten;
use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use super::convolution::{Geometry, add_bias, geometry};
use super::resize::{Filter, clamp_index};
use super::window::spatial;
use crate::ops::Operator;
use crate::ops::common::operands::{dims, divide, positive, require_shape, wide_type};
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "AffineGrid" => affine_grid,
    "DeformConv" => deform_conv,
    "GridSample" => grid_sample,
};

pub(super) const MICROSOFT: &[Operator] = operators! { "com.microsoft";
    "CropAndResize" => crop_and_resize,
    "GridSample" => grid_sample,
};

/// What lies outside an image.
#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    Zeros,
    Edge,
    /// Mirrored at the centres of the outermost pixels, or else at their outer edges.
    Mirror {
        at_centres: bool,
    },
}

impl Border {
    /// Brings a position back into an axis that has `size` pixels.
    fn fold<'a>(self, position: Term<'a>, size: Term<'a>) -> Term<'a> {
        match self {
            Self::Zeros => position,
            Self::Edge => position.clamp(0.0, size - 1.0),
            Self::Mirror { at_centres } => {
                let (low, span) = if at_centres { (0.0, size - 1.0) } else { (-0.5, size) };
                let distance = (position - low).abs();
                let phase = distance - (distance / (span * 2.0)).floor() * (span * 2.0);
                span.gt(0.0).select(phase.min(span * 2.0 - phase) + low, 0.0)
            }
        }
    }
}

/// The pixels along one axis that make up each of some points, and their weights. The first axis
/// of both tables is the tap, and the others are the point's.
pub struct Taps {
    count: i64,
    /// -1 stands for a pixel that is zero.
    pixels: Value,
    weights: Value,
}

impl Taps {
    /// For `positions` along an axis of `size` pixels. With no filter, the nearest pixel is taken.
    pub fn new(
        graph: &mut Builder,
        positions: Value,
        size: &Expr,
        filter: Option<Filter>,
        border: Border,
    ) -> Result<Self> {
        let count = filter.map_or(1, |filter| 2 * filter.radius());
        let shape = [vec![count.into()], graph.shape(positions)].concat();
        graph
            .require([size - graph.count(positions).at_most(1)], |_| "cannot sample an empty image".into())?;
        let places = graph.compute(&shape, |scope, index| {
            let position = scope.read(positions, &index[1..]);
            filter.map_or(position.round_even(), |filter| {
                position.floor() + scope.index(&index[0] + 1 - filter.radius()).cast(position.dtype())
            })
        })?;
        let weights = graph.zip([places, positions], |[place, position]| {
            filter.map_or(place.like(1.0), |filter| filter.weight(place - position))
        })?;
        let pixels = graph.map(places, |place| {
            let limit = place.scope().index(size).cast(place.dtype());
            let place = border.fold(place, limit).round_even();
            (place.ge(0.0) & place.lt(limit)).select(clamp_index(place, size), -1)
        })?;
        Ok(Self { count, pixels, weights })
    }
}

/// The weighted pixels of `image` that make up a point, which `axes` give along each spatial axis.
/// `plane` is the batch entry and the channel.
pub fn weighted_pixels<'a>(
    scope: Scope<'a>,
    image: Value,
    plane: &[Expr],
    axes: &[(&Taps, &[Expr])],
) -> Vec<Term<'a>> {
    let counts: Vec<Expr> = axes.iter().map(|(taps, _)| taps.count.into()).collect();
    let corner = |corner: i64| {
        let mut index = plane.to_vec();
        let mut inside = scope.int(1, DType::Bool);
        let mut weights = Vec::new();
        for (&(taps, point), tap) in axes.iter().zip(unflatten(&corner.into(), &counts)) {
            let entry = [&[tap], point].concat();
            let pixel = scope.read(taps.pixels, &entry);
            index.push(pixel.max(0).as_index());
            inside = inside & pixel.ge(0);
            weights.push(scope.read(taps.weights, &entry));
        }
        let weight = weights[1..].iter().fold(weights[0], |all, &weight| all * weight);
        inside.select(scope.read(image, &index).cast(weight.dtype()), 0.0) * weight
    };
    (0..axes.iter().map(|(taps, _)| taps.count).product()).map(corner).collect()
}

/// A point's pixels are written out one by one, and their number grows with the power of the rank.
fn require_few_axes(rank: usize) -> Result<()> {
    if rank > 4 {
        return Err(Error::unsupported(format!("has {rank} spatial axes, and the limit is 4")));
    }
    Ok(())
}

/// The sum of one or more terms.
pub fn total<'a>(terms: &[Term<'a>]) -> Term<'a> {
    terms[1..].iter().fold(terms[0], |sum, &term| sum + term)
}

fn grid_sample(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let grid = node.input(1)?;
    let at_centres = node.flag_or("align_corners", false)?;
    let linear = Some(Filter::Linear);
    let cubic = Some(Filter::Cubic(-0.75));
    let modes =
        [("linear", linear), ("bilinear", linear), ("nearest", None), ("cubic", cubic), ("bicubic", cubic)];
    let borders =
        [("zeros", Border::Zeros), ("border", Border::Edge), ("reflection", Border::Mirror { at_centres })];
    let filter = node.choice("mode", &modes)?;
    let border = node.choice("padding_mode", &borders)?;
    let sizes = spatial(graph, x)?;
    let shape = graph.shape(x);
    let dtype = graph.dtype(x);
    let rank = sizes.len();
    require_few_axes(rank)?;
    ensure!(
        graph.rank(grid) == rank + 2,
        "cannot sample {} on the grid {}",
        graph.describe(x),
        graph.describe(grid)
    );
    let points = [&shape[..1], &graph.shape(grid)[1..=rank]].concat();
    require_shape(graph, grid, &[&points[..], &[rank.into()]].concat(), "a grid")?;
    let wide = if [dtype, graph.dtype(grid)].contains(&DType::F64) { DType::F64 } else { DType::F32 };

    let mut taps = Vec::new();
    for (axis, size) in sizes.iter().enumerate() {
        let positions = graph.compute(&points, |scope, index| {
            // The grid lists the axes from last to first, each running from -1 to 1.
            let along = scope.read(grid, &[index, &[(rank - 1 - axis).into()]].concat()).cast(wide) + 1.0;
            let size = scope.index(size).cast(wide);
            let position = if at_centres { along * 0.5 * (size - 1.0) } else { (along * size - 1.0) * 0.5 };
            if filter == linear && border == Border::Edge { border.fold(position, size) } else { position }
        })?;
        taps.push(Taps::new(graph, positions, size, filter, border)?);
    }
    Ok(graph.compute(&[&shape[..2], &points[1..]].concat(), |scope, index| {
        let point = [&index[..1], &index[2..]].concat();
        let axes: Vec<_> = taps.iter().map(|taps| (taps, &point[..])).collect();
        total(&weighted_pixels(scope, x, &index[..2], &axes)).cast(dtype)
    })?)
}

/// Samples each box, whose corners are fractions of the image's sizes, on an even grid from corner to corner.
fn crop_and_resize(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let boxes = node.numeric(1)?;
    let owners = node.numeric(2)?;
    let [batch, channels, height, width] = dims(graph, x, "images")?;
    let [count] = dims(graph, owners, "batch indices")?;
    require_shape(graph, boxes, &[count.clone(), 4.into()], "boxes")?;
    require_shape(graph, node.numeric(3)?, &[2.into()], "a crop size")?;
    let crop = graph.elements(node.numeric(3)?)?;
    let crop = graph.settle(&crop)?;
    let filter = node.choice("mode", &[("bilinear", Some(Filter::Linear)), ("nearest", None)])?;
    let outside = node.float_or("extrapolation_value", 0.0)?;
    let dtype = graph.dtype(x);
    let wide = wide_type(graph.dtype(x));
    let mut taps = Vec::new();
    let mut insides = Vec::new();
    for (axis, size) in [height, width].iter().enumerate() {
        let mut positions = graph.compute(&[count.clone(), crop[axis].clone()], |scope, index| {
            let [at, steps, last] =
                [&index[1], &(&crop[axis] - 1), &(size - 1)].map(|n| scope.index(n).cast(wide));
            let [start, end] =
                [axis, axis + 2].map(|n| scope.read(boxes, &[index[0].clone(), n.into()]).cast(wide));
            let along = start * last + at * ((end - start) * last / steps);
            // Rounding must not carry the last point off the image.
            steps.eq(0.0).select((start + end) * 0.5 * last, at.eq(steps).select(end * last, along))
        })?;
        insides.push(graph.map(positions, |at| at.ge(0.0) & at.le(at.scope().index(size - 1).cast(wide)))?);
        if filter.is_none() {
            positions = graph.map(positions, |at| (at + 0.5).floor())?;
        }
        taps.push(Taps::new(graph, positions, size, filter, Border::Edge)?);
    }
    Ok(graph.compute(&[&[count, channels], &crop[..]].concat(), |scope, index| {
        let image = scope.read(owners, &index[..1]).checked(&batch, "has a batch index that is out of range");
        let [row, column] = [2, 3].map(|axis| [index[0].clone(), index[axis].clone()]);
        let pixels =
            weighted_pixels(scope, x, &[image, index[1].clone()], &[(&taps[0], &row), (&taps[1], &column)]);
        let inside = scope.read(insides[0], &row) & scope.read(insides[1], &column);
        inside.select(total(&pixels), outside).cast(dtype)
    })?)
}

fn affine_grid(node: &Node, graph: &mut Builder) -> Result<Value> {
    let theta = node.numeric(0)?;
    let at_centres = node.flag_or("align_corners", false)?;
    let size = graph.elements(node.input(1)?)?;
    ensure!(matches!(size.len(), 4 | 5), "needs 4 or 5 numbers in \"size\", not {}", size.len());
    let rank = size.len() - 2;
    require_shape(graph, theta, &[size[0].clone(), rank.into(), (rank + 1).into()], "matrices")?;
    let dtype = graph.dtype(theta);
    let wide = wide_type(graph.dtype(theta));
    Ok(graph.compute(&[&size[..1], &size[2..], &[rank.into()]].concat(), |scope, index| {
        let entry = |column: usize| {
            scope.read(theta, &[index[0].clone(), index[rank + 1].clone(), column.into()]).cast(wide)
        };
        let part = |column: usize| {
            let [at, count] =
                [&index[rank - column], &size[rank + 1 - column]].map(|n| scope.index(n).cast(wide));
            let along = if at_centres { at * 2.0 / (count - 1.0).max(1.0) } else { (at * 2.0 + 1.0) / count };
            entry(column) * (along - 1.0)
        };
        (0..rank).fold(entry(rank), |sum, column| sum + part(column)).cast(dtype)
    })?)
}

/// Samples the input at every tap of every window, and contracts those samples with the weights.
fn deform_conv(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let w = node.input(1)?;
    let offsets = node.input(2)?;
    let mask = node.optional(4);
    let Geometry { window, groups } = geometry(node, graph, x, w)?;
    let sets = Expr::from(positive(node, "offset_group", Some(1))?);
    let input = graph.shape(x);
    let weights = graph.shape(w);
    let kernel = window.kernel();
    let output = window.output();
    let rank = kernel.len();
    let area = kernel.iter().product::<Expr>();
    let wide = wide_type(graph.dtype(x));
    require_few_axes(rank)?;
    let per_set = divide(graph, &input[1], &sets, "channels", "groups of offsets")?;
    let planes = |count: Expr| [&[input[0].clone(), count], &output[..]].concat();
    require_shape(graph, offsets, &planes(&sets * &area * rank), "offsets")?;
    if let Some(mask) = mask {
        require_shape(graph, mask, &planes(&sets * &area), "a mask")?;
    }

    let mut taps = Vec::new();
    for (axis, slide) in window.0.iter().enumerate() {
        let positions = graph.compute(&planes(&sets * &area), |scope, index| {
            let tap = &unflatten(&index[1].modulo(&area), &kernel)[axis];
            let offset =
                scope.read(offsets, &[&[index[0].clone(), &index[1] * rank + axis], &index[2..]].concat());
            scope.index(slide.position(&index[2 + axis], tap)).cast(wide) + offset.cast(wide)
        })?;
        taps.push(Taps::new(graph, positions, &slide.input, Some(Filter::Linear), Border::Zeros)?);
    }
    let samples =
        graph.compute(&[&input[..2], std::slice::from_ref(&area), &output].concat(), |scope, index| {
            let point =
                [&[index[0].clone(), index[1].div_floor(per_set) * &area + &index[2]], &index[3..]].concat();
            let axes: Vec<_> = taps.iter().map(|taps| (taps, &point[..])).collect();
            let sample = total(&weighted_pixels(scope, x, &index[..2], &axes));
            mask.map_or(sample, |mask| sample * scope.read(mask, &point).cast(wide))
        })?;

    let depth = &weights[1] * &area;
    let samples = graph
        .reshape(samples, &[input[0].clone(), groups.clone(), depth.clone(), output.iter().product()])?;
    let filters = graph.reshape(w, &[groups.clone(), weights[0].div_floor(groups), depth])?;
    let filters = graph.cast(filters, wide)?;
    let y = graph.matmul(filters, samples)?;
    let y = graph.reshape(y, &planes(weights[0].clone()))?;
    let y = graph.cast(y, graph.dtype(x))?;
    add_bias(graph, y, node.optional(3))
}
