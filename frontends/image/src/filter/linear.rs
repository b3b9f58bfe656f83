//! Chooses the arithmetic of a linear filter, and writes its sums.

use olc_ir::graph::{Binary, Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr, Tensor};

use super::kernel::{Filter, Kernel, Weights, offsets};
use super::runs::{MOST_WRITTEN_OUT, Run};
use crate::arithmetic::{
    Amount, Arithmetic, BEFORE_ROUNDING, Bounds, Calculator, Spread, Weighted, real_type, unless_zero,
    whole_weights,
};
use crate::document::Extent;
use crate::error::Result;
use crate::pixels::{Border, Direction, Grid, Pixelwise, Point, Sheet, Size, pixelwise};

/// The most taps of a kernel with rows and columns that are terms of one formula.
const MOST_WRITTEN_OUT_DENSE: i64 = 49;
/// The same for a row. The borders of a loop over its taps would be read a pixel at a time.
const MOST_WRITTEN_OUT_ACROSS: i64 = 41;
/// The longest side of a kernel that is one pass, even if it is separable.
const MOST_MERGED: i64 = 3;
/// What the weights that a run gives are taken to multiply an error by.
const GIVEN_GAIN: f64 = 4.0;

/// What a filter's result is needed for.
#[derive(Clone, Copy)]
pub struct Accuracy {
    /// The type of its arithmetic, if that is in floats.
    pub real: DType,
    /// How far off it may be, if it is to be rounded.
    pub tolerance: Option<f64>,
}

impl Accuracy {
    /// For a result that is stored as it is.
    pub fn between(source: DType, result: DType) -> Self {
        Self { real: real_type([source, result]), tolerance: result.is_integer().then_some(BEFORE_ROUNDING) }
    }

    /// For a result that is multiplied by at most `gain` first.
    pub fn before(self, gain: f64) -> Self {
        Self { tolerance: self.tolerance.map(|tolerance| tolerance / gain.max(1.0)), ..self }
    }
}

#[derive(Clone)]
enum Form {
    Terms(Weighted),
    /// Each row is summed `across`, and those sums `down`. Rows of the result that lie together then share them.
    Rows {
        down: Weighted,
        across: Weighted,
    },
    /// The weights are a vector. Only one that a run gives has few enough to be written out.
    Table {
        weights: Value,
        has_zeros: bool,
    },
    /// All weights are 1.
    Run(Run),
}

#[derive(Clone)]
struct Pass {
    extent: Extent,
    arithmetic: Arithmetic,
    form: Form,
}

fn is_written_out(extent: Extent, taps: i64) -> bool {
    taps <= match extent {
        Extent { height: 1, .. } => MOST_WRITTEN_OUT_ACROSS,
        Extent { width: 1, .. } => MOST_WRITTEN_OUT,
        _ => MOST_WRITTEN_OUT_DENSE,
    }
}

impl Pass {
    fn new(b: &mut Builder, extent: Extent, weighted: Weighted) -> Self {
        let Weighted { weights, arithmetic, .. } = &weighted;
        let arithmetic = *arithmetic;
        let taps = Spread::of(weights).count as i64;
        let is_line = extent.width.min(extent.height) == 1;
        let is_box =
            !matches!(arithmetic, Arithmetic::Fixed(_)) && weights.iter().all(|&weight| weight == 1.0);
        let form = if is_line && is_box && taps > MOST_WRITTEN_OUT {
            let direction = if extent.width == 1 { Direction::Down } else { Direction::Across };
            Form::Run(Run { direction, length: taps, op: Binary::Add, dtype: arithmetic.dtype() })
        } else if is_written_out(extent, taps) {
            Form::Terms(weighted)
        } else {
            let table =
                Tensor::from_floats(arithmetic.table_type(), &[weights.len()], weights.iter().copied());
            Form::Table { weights: b.constant(table), has_zeros: taps < extent.area() }
        };
        Self { extent, arithmetic, form }
    }

    /// `passes`, or one in place of a short pass down the columns and one along the rows.
    fn merged(passes: Vec<Self>) -> Vec<Self> {
        let [first, second] = &passes[..] else { return passes };
        let extent = Extent { width: second.extent.width, height: first.extent.height };
        // In fixed point, each pass is scaled for its place in the order.
        let commutes = !matches!(first.arithmetic, Arithmetic::Fixed(_));
        let is_short = extent.width.max(extent.height) <= MOST_MERGED;
        match (&first.form, &second.form) {
            (Form::Terms(down), Form::Terms(across)) if is_short && commutes => {
                let form = Form::Rows { down: down.clone(), across: across.clone() };
                vec![Self { extent, form, arithmetic: second.arithmetic }]
            }
            _ => passes,
        }
    }

    /// The weighted sum of what `read` gives at each offset, which is to the right and down.
    fn sum<'a>(&self, scope: Scope<'a>, read: impl Fn([Expr; 2]) -> Term<'a>) -> Term<'a> {
        let Extent { width, height } = self.extent;
        match &self.form {
            Form::Terms(weighted) => {
                let offsets: Vec<[i64; 2]> = offsets(self.extent).collect();
                weighted.sum(scope, |tap| read(offsets[tap].map(Expr::from)))
            }
            Form::Rows { down, across } => down.sum(scope, |row| {
                across
                    .sum(scope, |column| read([Expr::from(column) - width / 2, Expr::from(row) - height / 2]))
            }),
            Form::Run(run) => read([Expr::ZERO, Expr::ZERO]).cast(run.dtype) * run.length,
            Form::Table { weights, has_zeros } => {
                let term = |row: &Expr, column: &Expr| {
                    let weight = scope.read(*weights, &[row * width + column]);
                    let operand = read([column - width / 2, row - height / 2]);
                    let product = self.arithmetic.product(operand, weight);
                    if *has_zeros && operand.dtype().is_float() {
                        unless_zero(weight, product)
                    } else {
                        product
                    }
                };
                if is_written_out(self.extent, self.extent.area()) {
                    let terms =
                        (0..self.extent.area()).map(|tap| term(&(tap / width).into(), &(tap % width).into()));
                    return terms.reduce(|sum, term| sum + term).expect("a kernel has a tap");
                }
                let axis = |length: i64| {
                    if length == 1 { Expr::ZERO } else { scope.axes(&[length.into()]).remove(0) }
                };
                let axes = [axis(height), axis(width)];
                self.arithmetic.narrowed(scope.fold(
                    FoldKind::Sum,
                    &axes,
                    Vec::new(),
                    &[term(&axes[0], &axes[1])],
                ))
            }
        }
    }

    fn over(&self, b: &mut Builder, sheet: &Sheet, border: &Border) -> Result<Pixelwise> {
        if let Form::Run(run) = self.form {
            return run.over(b, sheet, border);
        }
        let pass = self.clone();
        let sheet = sheet.clone();
        let border = border.clone();
        Ok(pixelwise(move |scope, at| {
            pass.sum(scope, |[right, down]| {
                let reach = |offset: &Expr, length: i64| offset.as_const().map_or(length / 2, i64::abs);
                let reach = Size::new(reach(&right, pass.extent.width), reach(&down, pass.extent.height));
                border.read(scope, &sheet, &at.moved_to(&at.x + right, &at.y + down), &reach)
            })
        }))
    }
}

/// A filter that is ready for the sheets of one image.
pub struct Prepared {
    passes: Vec<Pass>,
    gain: f64,
}

/// The result of a filter on one sheet.
pub struct Filtered {
    sum: Pixelwise,
    bounds: Option<Bounds>,
    gain: f64,
}

impl Filtered {
    /// The same result from a compute of its own, which the passes may give narrower lanes than its reader.
    pub fn stored(self, b: &mut Builder, grid: &Grid) -> Result<Self> {
        let sheet = grid.compute(b, self.sum)?;
        Ok(Self { sum: pixelwise(move |scope, at| sheet.read(scope, at)), ..self })
    }

    pub fn at<'a>(&self, calculator: Calculator<'a>, at: &Point) -> Amount<'a> {
        calculator.within((self.sum)(calculator.scope, at), self.bounds) * calculator.constant(self.gain)
    }
}

impl Filter {
    /// Picks the first arithmetic that suits pixels of `source`: exact integers, fixed point, or floats.
    pub fn prepare(&self, b: &mut Builder, source: DType, accuracy: Accuracy) -> Result<Prepared> {
        let in_integers =
            Bounds::of(source).and_then(|input| self.exact(input).or_else(|| self.fixed(input, accuracy)));
        if let Some((sums, gain)) = in_integers {
            let passes = self.kernels.iter().zip(sums).map(|(kernel, sum)| Pass::new(b, kernel.extent, sum));
            return Ok(Prepared { passes: Pass::merged(passes.collect()), gain });
        }
        let dtype = self.float_type(source, accuracy);
        let mut prepared = Prepared { passes: Vec::new(), gain: self.gain };
        for Kernel { extent, weights } in self.kernels.clone() {
            prepared.passes.push(match weights {
                Weights::Known(weights) => {
                    let (weights, unit) = whole_weights(&weights).unwrap_or((weights, 1.0));
                    prepared.gain *= unit;
                    Pass::new(b, extent, Weighted::float(&weights, dtype))
                }
                Weights::Given(weights, _) => Pass {
                    extent,
                    arithmetic: Arithmetic::Float(dtype),
                    form: Form::Table { weights: b.cast(weights, dtype)?, has_zeros: true },
                },
            });
        }
        Ok(Prepared { passes: Pass::merged(prepared.passes), ..prepared })
    }

    fn known_weights(&self) -> Option<Vec<&[f64]>> {
        let known = self.kernels.iter().map(|kernel| match &kernel.weights {
            Weights::Known(weights) => Some(&weights[..]),
            Weights::Given(..) => None,
        });
        known.collect()
    }

    /// The sums with whole weights, and the gain that is left.
    fn exact(&self, mut input: Bounds) -> Option<(Vec<Weighted>, f64)> {
        let mut gain = self.gain;
        let sums = self.known_weights()?.into_iter().map(|weights| {
            let (weights, unit) = whole_weights(weights)?;
            let sum = Weighted::exact(&weights, input)?;
            input = sum.arithmetic.bounds()?;
            gain *= unit;
            Some(sum)
        });
        Some((sums.collect::<Option<_>>()?, gain))
    }

    /// The sums in fixed point, if they are accurate enough. The last one's weights take in the gain.
    fn fixed(&self, mut input: Bounds, accuracy: Accuracy) -> Option<(Vec<Weighted>, f64)> {
        let tolerance = accuracy.tolerance?;
        let mut error = 0.0;
        let sums = self.known_weights()?.into_iter().enumerate().map(|(position, weights)| {
            let gain = if position + 1 == self.kernels.len() { self.gain } else { 1.0 };
            let weights: Vec<f64> = weights.iter().map(|weight| weight * gain).collect();
            let sum = Weighted::fixed(&weights, input)?;
            input = sum.arithmetic.bounds()?;
            error = error * Spread::of(&weights).gain() + sum.error;
            (error <= tolerance).then_some(sum)
        });
        Some((sums.collect::<Option<_>>()?, 1.0))
    }

    /// `f64` if the roundings of `f32` could add up to more than an integer result allows.
    fn float_type(&self, source: DType, accuracy: Accuracy) -> DType {
        let Some((input, tolerance)) = Bounds::of(source).zip(accuracy.tolerance) else {
            return accuracy.real;
        };
        let gains = self.kernels.iter().map(|kernel| match &kernel.weights {
            Weights::Known(weights) => Spread::of(weights).gain(),
            Weights::Given(..) => GIVEN_GAIN,
        });
        let taps: i64 = self.kernels.iter().map(|kernel| kernel.extent.area()).sum();
        let greatest = input.greatest() * gains.product::<f64>() * self.gain.abs();
        if greatest * taps as f64 * f64::from(f32::EPSILON) / 2.0 > tolerance {
            DType::F64
        } else {
            accuracy.real
        }
    }
}

impl Prepared {
    /// Adds the computes that come before the last sum.
    pub fn over(&self, b: &mut Builder, sheet: &Sheet, border: &Border) -> Result<Filtered> {
        let (last, earlier) = self.passes.split_last().expect("a filter has a pass");
        let mut sheet = sheet.clone();
        let mut border = border.clone();
        for pass in earlier {
            let sum = pass.over(b, &sheet, &border)?;
            sheet = sheet.grid.compute(b, sum)?;
            border = border.after(b, |fill| pass.sum(fill.scope(), |_| fill))?;
        }
        Ok(Filtered {
            sum: last.over(b, &sheet, &border)?,
            bounds: last.arithmetic.bounds(),
            gain: self.gain,
        })
    }
}
