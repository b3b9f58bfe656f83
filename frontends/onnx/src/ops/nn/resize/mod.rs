//! Resize and Upsample. Positions and weights go in small tables, one for each axis.

mod axes;

use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr, Tensor};

use self::axes::{Resized, Scale, Stretch, Transform, from_scales, from_sizes};
use crate::ops::Operator;
use crate::ops::common::operands::require_shape;
use crate::{Error, Node, Result, normalize_axes};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Resize" => resize,
    "Upsample" => upsample,
};

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// Down when enlarging and up when shrinking, as before opset 11.
    ByDirection,
}

/// A way to interpolate between pixels.
#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Linear,
    /// With the slope that the curve has at a distance of 1.
    Cubic(f64),
}

impl Filter {
    /// The distance from which the weight is zero.
    pub fn radius(self) -> i64 {
        if self == Self::Linear { 1 } else { 2 }
    }

    pub fn weight(self, distance: Term) -> Term {
        let d = distance.abs();
        let Self::Cubic(a) = self else { return (-d + 1.0).max(0.0) };
        let near = (d * (a + 2.0) - (a + 3.0)) * d * d + 1.0;
        let far = (((d - 5.0) * d + 8.0) * d - 4.0) * a;
        d.le(1.0).select(near, d.ge(2.0).select(d.like(0.0), far))
    }
}

fn upsample(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let scales = match node.floats("scales")? {
        Some(scales) => {
            graph.constant(Tensor::from_floats(DType::F32, &[scales.len()], scales.iter().map(|&s| s.into())))
        }
        None => node.input(1)?,
    };
    let shape = graph.shape(x);
    let stretches = from_scales(graph, &shape, scales)?.into_iter().enumerate().map(
        |(axis, Resized { scale, output })| Stretch {
            axis,
            input: shape[axis].clone(),
            output,
            scale,
            transform: Transform::Asymmetric,
            crop: None,
        },
    );
    resample(node, graph, stretches.collect(), Rounding::ByDirection)
}

fn resize(node: &Node, graph: &mut Builder) -> Result<Value> {
    if node.opset() < 11 {
        return upsample(node, graph);
    }
    let shape = graph.shape(node.numeric(0)?);
    let transform = Transform::of(node)?;
    let axes = match node.ints("axes")?.filter(|axes| !axes.is_empty()) {
        Some(axes) => normalize_axes(axes, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    let inputs: Vec<Expr> = axes.iter().map(|&axis| shape[axis].clone()).collect();
    // Opset 11 has no way to leave these out but an empty tensor.
    let [region, scales, sizes] =
        [1, 2, 3].map(|n| node.optional(n).filter(|&value| graph.count(value) != 0));
    let outputs = match (scales, sizes) {
        (Some(scales), None) => from_scales(graph, &inputs, scales)?,
        (None, Some(sizes)) => from_sizes(node, graph, &inputs, sizes)?,
        _ => return Err(Error::invalid("needs exactly one of \"scales\" and \"sizes\"")),
    };
    let region = region.filter(|_| transform == Transform::Crop);
    if let Some(region) = region {
        require_shape(graph, region, &[(2 * axes.len()).into()], "a region")?;
    }
    let stretches =
        outputs.into_iter().zip(inputs).enumerate().map(|(n, (Resized { scale, output }, input))| {
            let ends = [n, axes.len() + n];
            let whole = |region: Tensor| ends.map(|end| region.get(end).float()) == [0.0, 1.0];
            let crop = region.filter(|&region| !graph.as_constant(region).is_some_and(whole));
            Stretch {
                axis: axes[n],
                input,
                output,
                scale,
                transform,
                crop: crop.map(|region| (region, ends)),
            }
        });
    let stretches = stretches.collect();
    let names = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Floor),
        ("ceil", Rounding::Ceil),
    ];
    resample(node, graph, stretches, node.choice("nearest_mode", &names)?)
}

fn resample(
    node: &Node,
    graph: &mut Builder,
    mut stretches: Vec<Stretch>,
    rounding: Rounding,
) -> Result<Value> {
    let x = node.numeric(0)?;
    stretches.retain(|stretch| stretch.crop.is_some() || stretch.whole_scale(graph) != Some(1));
    stretches.sort_by_key(|stretch| stretch.axis);
    let sized = stretches.iter().filter(|stretch| matches!(stretch.scale, Scale::Ratio(..)));
    let filled = sized.map(|stretch| &stretch.input - stretch.output.at_most(1));
    graph.require(filled, |_| "cannot enlarge an axis that is empty".into())?;
    let cubic = Some(Filter::Cubic(node.float_or("cubic_coeff_a", -0.75)?));
    let linear = Some(Filter::Linear);
    let modes = [("nearest", None), ("linear", linear), ("bilinear", linear), ("cubic", cubic)];
    let mut y = match node.choice("mode", &modes)? {
        None => nearest(graph, x, &stretches, rounding)?,
        Some(filter) => {
            let dtype = graph.dtype(x);
            let mut y = graph
                .cast(x, if dtype.bytes() >= 4 && dtype != DType::F32 { DType::F64 } else { DType::F32 })?;
            // The last axis needs gathers, so it goes first, while an enlarged tensor is still small.
            for stretch in stretches.iter().rev() {
                y = interpolate(node, graph, y, stretch, filter)?;
            }
            if dtype.is_integer() {
                let (low, high) = dtype.range();
                y = graph.map(y, |y| y.round_even().clamp(low as f64, high as f64))?;
            }
            graph.cast(y, dtype)?
        }
    };
    let outside = node.float_or("extrapolation_value", 0.0)?;
    for stretch in stretches.iter().filter(|stretch| stretch.crop.is_some()) {
        let beyond = graph.compute(std::slice::from_ref(&stretch.output), |scope, index| {
            let source = stretch.source(scope, &index[0], DType::F64);
            source.lt(0.0) | source.gt(scope.index(&stretch.input - 1).cast(DType::F64))
        })?;
        y = graph.compute(&graph.shape(y), |scope, index| {
            let y = scope.read(y, index);
            scope.read(beyond, &index[stretch.axis..=stretch.axis]).select(y.like(outside), y)
        })?;
    }
    Ok(y)
}

/// The nearest index to a whole-numbered `position` that lies in `0..size`, even if it is NaN.
pub fn clamp_index<'a>(position: Term<'a>, size: &Expr) -> Term<'a> {
    position.clamp(-1.0, 1e15).cast(DType::I64).min(position.scope().index(size - 1)).max(0)
}

/// Where the nearest pixel along an axis is found.
enum Lookup {
    Repeat(i64),
    Table(Value),
}

fn lookup(graph: &mut Builder, stretch: &Stretch, rounding: Rounding) -> Result<Lookup> {
    use {Rounding::*, Transform::*};
    if let Some(scale) = stretch.whole_scale(graph) {
        let repeats = match (stretch.transform, rounding) {
            (HalfPixel | HalfPixelSymmetric | PytorchHalfPixel, HalfDown | HalfUp) => true,
            (Asymmetric | HalfPixelForNearest, Floor | ByDirection) => true,
            (Asymmetric, HalfDown) => scale == 2,
            _ => false,
        };
        if repeats {
            return Ok(Lookup::Repeat(scale));
        }
    }
    // A scale such as a third is only right to f32's precision, and more would show its error.
    let dtype = if matches!(stretch.scale, Scale::Given(_)) { DType::F32 } else { DType::F64 };
    let table = graph.compute(std::slice::from_ref(&stretch.output), |scope, index| {
        let source = stretch.source(scope, &index[0], dtype);
        let (above, below) = stretch.ratio(scope, dtype);
        let nearest = match rounding {
            HalfDown => (source - 0.5).ceil(),
            HalfUp => (source + 0.5).floor(),
            Floor => source.floor(),
            Ceil => source.ceil(),
            ByDirection => above.lt(below).select(source.ceil(), source.floor()),
        };
        clamp_index(nearest, &stretch.input)
    })?;
    Ok(Lookup::Table(table))
}

fn nearest(graph: &mut Builder, x: Value, stretches: &[Stretch], rounding: Rounding) -> Result<Value> {
    let lookups =
        stretches.iter().map(|stretch| lookup(graph, stretch, rounding)).collect::<Result<Vec<_>>>()?;
    let mut shape = graph.shape(x);
    stretches.iter().for_each(|stretch| shape[stretch.axis] = stretch.output.clone());
    Ok(graph.compute(&shape, |scope, index| {
        let mut source = index.to_vec();
        for (&Stretch { axis, .. }, lookup) in stretches.iter().zip(lookups) {
            source[axis] = match lookup {
                Lookup::Repeat(scale) => index[axis].div_floor(scale),
                Lookup::Table(table) => scope.read(table, &index[axis..=axis]).as_index(),
            };
        }
        scope.read(x, &source)
    })?)
}

fn interpolate(
    node: &Node,
    graph: &mut Builder,
    x: Value,
    stretch: &Stretch,
    filter: Filter,
) -> Result<Value> {
    let antialias = node.flag_or("antialias", false)?;
    let exclude = node.flag_or("exclude_outside", false)?;
    // Antialiasing widens the filter by as much as the axis shrinks.
    let squeeze = graph.compute(&[], |scope, _| {
        let (above, below) = stretch.ratio(scope, DType::F64);
        if antialias { (above / below).min(1.0) } else { above.like(1.0) }
    })?;
    let radius = graph.map(squeeze, |squeeze| {
        let radius = (squeeze.like(filter.radius()) / squeeze).ceil();
        radius.lt(1e9).select(radius, 1.0).cast(DType::I64).max(1)
    })?;
    let radius = graph.sizes(radius)?.remove(0);
    let table = [&radius * 2, stretch.output.clone()];
    let lattice = stretch.lattice(graph);
    let formula_at =
        |entry: &[Expr]| lattice.map(|lattice| lattice.pixel_before(&entry[1]) + &entry[0] + 1 - &radius);
    let pixels = graph.compute(&table, |scope, index| match formula_at(index) {
        Some(pixel) => scope.index(pixel).cast(DType::F64),
        None => {
            stretch.source(scope, &index[1], DType::F64).floor()
                + scope.index(&index[0] + 1 - &radius).cast(DType::F64)
        }
    })?;
    let mut weights = graph.compute(&table, |scope, index| {
        let pixel = scope.read(pixels, index);
        let weight =
            filter.weight((pixel - stretch.source(scope, &index[1], DType::F64)) * scope.read(squeeze, &[]));
        let inside = pixel.ge(0.0) & pixel.lt(scope.index(&stretch.input).cast(DType::F64));
        if exclude { inside.select(weight, 0.0) } else { weight }
    })?;
    if antialias || exclude {
        let totals = graph.reduce(weights, &[0], FoldKind::Sum, |weight| weight)?;
        weights =
            graph.zip([weights, totals], |[weight, total]| weight / total.ne(0.0).select(total, 1.0))?;
    }
    let weights = graph.cast(weights, graph.dtype(x))?;
    let pixels = graph.map(pixels, |pixel| clamp_index(pixel, &stretch.input))?;

    let mut shape = graph.shape(x);
    shape[stretch.axis] = stretch.output.clone();
    Ok(graph.compute(&shape, |scope, index| {
        let term = |tap: Expr| {
            let entry = [tap, index[stretch.axis].clone()];
            let mut source = index.to_vec();
            source[stretch.axis] = match formula_at(&entry) {
                Some(pixel) => pixel.at_least(0).at_most(&stretch.input - 1),
                None => scope.read(pixels, &entry).as_index(),
            };
            scope.read(x, &source) * scope.read(weights, &entry)
        };
        match table[0].as_const() {
            Some(taps @ 1..=4) => (1..taps).fold(term(Expr::ZERO), |sum, tap| sum + term(tap.into())),
            _ => {
                let taps = scope.axes(&table[..1]);
                scope.fold(FoldKind::Sum, &taps, Vec::new(), &[term(taps[0].clone())])
            }
        }
    })?)
}
