//! How each axis of a Resize maps the output's positions onto the input's.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::ops::common::operands::require_shape;
use crate::{Node, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

impl Transform {
    pub fn of(node: &Node) -> Result<Self> {
        let names = [
            ("half_pixel", Self::HalfPixel),
            ("half_pixel_symmetric", Self::HalfPixelSymmetric),
            ("pytorch_half_pixel", Self::PytorchHalfPixel),
            ("tf_half_pixel_for_nn", Self::HalfPixelForNearest),
            ("align_corners", Self::AlignCorners),
            ("asymmetric", Self::Asymmetric),
            ("tf_crop_and_resize", Self::Crop),
        ];
        node.choice("coordinate_transformation_mode", &names)
    }
}

#[derive(Clone)]
pub enum Scale {
    /// A quotient, kept in two parts so that a position halfway between two pixels is exactly there.
    Ratio(Expr, Expr),
    /// A scalar tensor.
    Given(Value),
}

/// One axis that is resized.
pub struct Stretch {
    pub axis: usize,
    pub input: Expr,
    pub output: Expr,
    pub scale: Scale,
    pub transform: Transform,
    /// The tensor that holds the region to crop to, and where in it this axis's two ends are.
    pub crop: Option<(Value, [usize; 2])>,
}

/// The sources of an axis as a formula. Unlike a table, it shows which pixels a part of the output needs.
#[derive(Clone, Copy)]
pub struct Lattice {
    above: i64,
    below: i64,
    offset: i64,
}

impl Lattice {
    /// The last pixel that is not after the [source](Stretch::source) of `position`.
    pub fn pixel_before(self, position: &Expr) -> Expr {
        (position * self.below + self.offset).div_floor(self.above)
    }
}

impl Stretch {
    /// The scale, if it is known to be a whole number.
    pub fn whole_scale(&self, graph: &Builder) -> Option<i64> {
        let scale = match &self.scale {
            Scale::Ratio(above, below) => {
                let [a, b] = [above, below].map(|size| size.evaluate(&mut |_| 1 << 10));
                a.checked_div(b).filter(|&scale| *above == below * scale)?
            }
            Scale::Given(scale) => {
                graph.as_constant(*scale)?.floats().next().filter(|scale| scale.fract() == 0.0)? as i64
            }
        };
        (scale >= 1 && self.output == &self.input * scale).then_some(scale)
    }

    /// `None` unless the axis grows or shrinks by a whole factor.
    pub fn lattice(&self, graph: &Builder) -> Option<Lattice> {
        let (above, below) = self
            .whole_scale(graph)
            .map(|scale| (scale, 1))
            .or_else(|| Some((1, self.whole_divisor(graph)?)))?;
        let is_centred = match self.transform {
            Transform::HalfPixel => true,
            Transform::HalfPixelSymmetric | Transform::PytorchHalfPixel if below == 1 => true,
            Transform::Asymmetric => false,
            _ => return None,
        };
        let offset = if is_centred { (below - above).div_euclid(2) } else { 0 };
        Some(Lattice { above, below, offset })
    }

    /// The inverse of the scale, if that is known to be a whole number.
    fn whole_divisor(&self, graph: &Builder) -> Option<i64> {
        let divisor = match &self.scale {
            Scale::Ratio(above, below) => below.div_exact(above).filter(|_| *above != 0)?.as_const()?,
            Scale::Given(scale) => {
                let inverse = 1.0 / graph.as_constant(*scale)?.floats().next()?;
                Some(inverse as i64).filter(|_| inverse.fract() == 0.0 && inverse < 1e6)?
            }
        };
        (divisor > 1).then_some(divisor)
    }

    /// The scale's numerator and denominator.
    pub fn ratio<'a>(&self, scope: Scope<'a>, dtype: DType) -> (Term<'a>, Term<'a>) {
        match &self.scale {
            Scale::Ratio(above, below) => (scope.index(above).cast(dtype), scope.index(below).cast(dtype)),
            Scale::Given(scale) => (scope.read(*scale, &[]).cast(dtype), scope.float(1.0, dtype)),
        }
    }

    /// Where in the input the output's `position` lies.
    pub fn source<'a>(&self, scope: Scope<'a>, position: &Expr, dtype: DType) -> Term<'a> {
        let [y, input, output] = [position, &self.input, &self.output].map(|n| scope.index(n).cast(dtype));
        let (above, below) = self.ratio(scope, dtype);
        let centre = (y + 0.5) * below / above;
        let several = output.gt(1.0);
        let along = y * (input - 1.0) / (output - 1.0);
        match (self.transform, self.crop) {
            (Transform::HalfPixel, _) => centre - 0.5,
            (Transform::HalfPixelSymmetric, _) => (input - output * below / above) * 0.5 + centre - 0.5,
            (Transform::PytorchHalfPixel, _) => several.select(centre - 0.5, 0.0),
            (Transform::HalfPixelForNearest, _) => centre,
            (Transform::Asymmetric, _) => y * below / above,
            (Transform::Crop, Some((region, ends))) => {
                let [start, end] = ends.map(|n| scope.read(region, &[n.into()]).cast(dtype));
                several.select(along, (input - 1.0) * 0.5) * (end - start) + start * (input - 1.0)
            }
            (Transform::Crop, None) => several.select(along, (input - 1.0) * 0.5),
            (Transform::AlignCorners, _) => several.select(along, 0.0),
        }
    }
}

/// What becomes of one axis.
pub struct Resized {
    pub scale: Scale,
    pub output: Expr,
}

/// The scale and the output's size for each of `inputs`, from a tensor of scales.
pub fn from_scales(graph: &mut Builder, inputs: &[Expr], scales: Value) -> Result<Vec<Resized>> {
    /// A scale that is a whole number of these parts multiplies a size exactly.
    const PARTS: i64 = 64;
    require_shape(graph, scales, &[inputs.len().into()], "scales")?;
    let scale_axis = |(position, input): (usize, &Expr)| {
        let scale = graph.compute(&[], |scope, _| scope.read(scales, &[position.into()]).cast(DType::F32))?;
        let known = graph.as_constant(scale).and_then(|scale| scale.floats().next());
        if let Some(known) = known {
            ensure!(known > 0.0 && known < 1e9, "needs scales above 0 and below 1e9, not {known}");
        }
        let output = match known.map(|scale| scale * PARTS as f64).filter(|parts| parts.fract() == 0.0) {
            Some(parts) => (input * parts as i64).div_floor(PARTS),
            // The product is rounded to f32 first, so that 0.7 of 10 is 7.
            None => {
                let size = graph.map(scale, |scale| {
                    let size = (scale * scale.scope().index(input).cast(DType::F32)).min(1e12);
                    scale.gt(0.0).select(size.cast(DType::I64), -1)
                })?;
                let size = graph.elements(size)?.remove(0);
                graph.require([size.clone()], |_| "needs scales above 0".into())?;
                size
            }
        };
        Ok(Resized { scale: Scale::Given(scale), output })
    };
    inputs.iter().enumerate().map(scale_axis).collect()
}

/// The scale and the output's size for each of `inputs`, from a tensor of sizes.
pub fn from_sizes(node: &Node, graph: &mut Builder, inputs: &[Expr], sizes: Value) -> Result<Vec<Resized>> {
    require_shape(graph, sizes, &[inputs.len().into()], "sizes")?;
    let sizes = graph.elements(sizes)?;
    let ratios = sizes.into_iter().zip(inputs.iter().cloned());
    let sign =
        node.choice("keep_aspect_ratio_policy", &[("stretch", 0), ("not_larger", -1), ("not_smaller", 1)])?;
    if sign == 0 {
        return Ok(ratios
            .map(|(size, input)| Resized { scale: Scale::Ratio(size.clone(), input), output: size })
            .collect());
    }
    let mut common: Option<(Expr, Expr)> = None;
    for (size, input) in ratios {
        let Some((above, below)) = common else {
            common = Some((size, input));
            continue;
        };
        // Open sizes get symbols of their own, or each axis would multiply the length of the formula.
        let pair = graph.compute(&[2.into()], |scope, index| {
            let [size, input, above, below] = [&size, &input, &above, &below].map(|n| scope.index(n));
            let wins = ((size * below - above * input) * sign).gt(0);
            let chosen = scope.when(vec![-&index[0]], wins.select(size, above), wins.select(input, below));
            chosen.cast(DType::F64).cast(DType::I64)
        })?;
        let pair = graph.elements(pair)?;
        common = Some((pair[0].clone(), pair[1].clone()));
    }
    let (above, below) = common.unwrap_or((Expr::ONE, Expr::ONE));
    let below = below.at_least(0);
    let nearest = |input: &Expr| (input * &above * 2 + &below).div_floor(&below * 2);
    Ok(inputs
        .iter()
        .map(|input| Resized { scale: Scale::Ratio(above.clone(), below.clone()), output: nearest(input) })
        .collect())
}
