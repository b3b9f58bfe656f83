//! The tables of one axis of a resize: constants for pinned sizes, and small computes for open ones.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr, Ranges, Tensor};

use super::curve::{Sample, Sampling};
use crate::arithmetic::{Arithmetic, Bounds, FixedPoint, Spread};
use crate::error::Result;
use crate::pixels::{Direction, Size, small_index};

/// The pixels that make one of the result. Neither end has a weight of zero.
struct Window {
    first: i64,
    weights: Vec<f64>,
}

/// How one axis is resized.
pub struct Stretch {
    sampling: Sampling,
    pub input: Expr,
    pub output: Expr,
    growth: Expr,
    /// One for each position of the result, if the sizes are pinned.
    windows: Option<Vec<Window>>,
    /// The most pixels in a window.
    pub taps: Expr,
}

pub struct Tables {
    /// `i32[output]`.
    pub first: Value,
    /// `[taps, output]`.
    pub weights: Value,
    /// How long the axis must be for every tap of every window to lie in it.
    pub room: Expr,
    pub has_zeros: bool,
}

impl Window {
    fn new(sampling: Sampling, sample: Sample<f64>, taps: i64) -> Self {
        let first = sampling.first(sample);
        let mut weights: Vec<f64> =
            (0..taps).map(|tap| sampling.weight(sample, first + tap as f64)).collect();
        if sampling.needs_total() {
            let total: f64 = weights.iter().sum();
            weights.iter_mut().filter(|weight| **weight != 0.0).for_each(|weight| *weight /= total);
        }
        weights.truncate(weights.iter().rposition(|&weight| weight != 0.0).unwrap_or(0) + 1);
        let skipped = weights.iter().position(|&weight| weight != 0.0).unwrap_or(0);
        Self { first: first as i64 + skipped as i64, weights: weights.split_off(skipped) }
    }
}

impl Stretch {
    /// `None` if the axis keeps its length.
    pub fn new(sampling: Sampling, from: &Size, to: &Size, direction: Direction) -> Option<Self> {
        let input = from.along(direction).clone();
        let output = to.along(direction).clone();
        if input == output {
            return None;
        }
        let growth = match sampling {
            Sampling::OpenCvArea => (&to.width - &from.width).at_least(&to.height - &from.height),
            _ => Expr::ZERO,
        };
        let mut taps = sampling.taps(&input, &output);
        let mut windows = None;
        if let [Some(input), Some(output), Some(growth)] = [&input, &output, &growth].map(Expr::as_const) {
            let sample = |position: i64| {
                let [position, input, output, growth] =
                    [position, input, output, growth].map(|whole| whole as f64);
                Sample { position, input, output, growth }
            };
            let all: Vec<_> =
                (0..output).map(|position| Window::new(sampling, sample(position), taps.offset())).collect();
            taps = all.iter().map(|window| window.weights.len()).max().unwrap_or(1).into();
            windows = Some(all);
        }
        Some(Self { sampling, input, output, growth, windows, taps })
    }

    /// The most taps in any run, if the sizes have a limit.
    pub fn most_taps(&self) -> Option<usize> {
        Some(Ranges::default().interval(&self.taps).1)
            .filter(|&most| most < i32::MAX.into())
            .map(|most| most as usize)
    }

    pub fn spread(&self) -> Spread {
        match &self.windows {
            Some(windows) => windows
                .iter()
                .map(|window| Spread::of(&window.weights))
                .fold(Spread::default(), Spread::union),
            None => self.sampling.spread(self.most_taps().unwrap_or(usize::MAX)),
        }
    }

    /// The fixed point for operands within `input`, if no sum is then off by more than `tolerance`.
    pub fn fixed_point(&self, input: Bounds, tolerance: f64) -> Option<FixedPoint> {
        let fixed = FixedPoint::new(self.spread(), input, 1)?;
        let error = match &self.windows {
            Some(windows) => windows.iter().map(|window| fixed.error(&window.weights)).fold(0.0, f64::max),
            None => fixed.worst_error(self.most_taps()?),
        };
        (error <= tolerance).then_some(fixed)
    }

    /// Tables for windows of `taps` pixels, which is no fewer than they need. Floats are multiplied by `gain`.
    pub fn tables(&self, b: &mut Builder, taps: &Expr, arithmetic: Arithmetic, gain: f64) -> Result<Tables> {
        match &self.windows {
            Some(windows) => Ok(self.constant_tables(b, windows, taps.offset(), arithmetic, gain)),
            None => self.computed_tables(b, taps, arithmetic, gain),
        }
    }

    /// Each window is moved back until it lies inside the image, if that is long enough.
    fn constant_tables(
        &self,
        b: &mut Builder,
        windows: &[Window],
        taps: i64,
        arithmetic: Arithmetic,
        gain: f64,
    ) -> Tables {
        let room = self.input.offset().max(taps);
        let first = |window: &Window| window.first.min(room - taps);
        let weight = |tap: i64, window: &Window| {
            let own = usize::try_from(first(window) + tap - window.first)
                .ok()
                .and_then(|tap| window.weights.get(tap));
            own.map_or(0.0, |weight| arithmetic.weight(weight * gain))
        };
        let weights: Vec<f64> =
            (0..taps).flat_map(|tap| windows.iter().map(move |window| weight(tap, window))).collect();
        let shape = [taps as usize, windows.len()];
        Tables {
            first: b.constant(Tensor::from_ints(DType::I32, &shape[1..], windows.iter().map(first))),
            has_zeros: weights.contains(&0.0),
            weights: b.constant(Tensor::from_floats(arithmetic.table_type(), &shape, weights)),
            room: room.into(),
        }
    }

    fn sample<'a>(&self, scope: Scope<'a>, position: &Expr) -> Sample<Term<'a>> {
        let real = |expr: &Expr| scope.index(expr).cast(DType::I32).cast(DType::F64);
        Sample {
            position: real(position),
            input: real(&self.input),
            output: real(&self.output),
            growth: real(&self.growth),
        }
    }

    /// Each window starts inside the image, and may reach past its end with weights of zero.
    fn computed_tables(
        &self,
        b: &mut Builder,
        taps: &Expr,
        arithmetic: Arithmetic,
        gain: f64,
    ) -> Result<Tables> {
        let first = b.compute(std::slice::from_ref(&self.output), |scope, index| {
            let first = self.sampling.first(self.sample(scope, &index[0])).cast(DType::I32);
            first.max(0).min(small_index(scope, &(&self.input - 1)))
        })?;
        let mut weights = b.compute(&[taps.clone(), self.output.clone()], |scope, index| {
            let pixel = scope.read(first, &index[1..]) + scope.index(&index[0]).cast(DType::I32);
            self.sampling.weight(self.sample(scope, &index[1]), pixel.cast(DType::F64))
        })?;
        if self.sampling.needs_total() {
            let totals = b.reduce(weights, &[0], FoldKind::Sum, |weight| weight)?;
            let shares = b.map(totals, |total| total.eq(0.0).select(total, total.recip()))?;
            weights = b.zip([weights, shares], |[weight, share]| weight * share)?;
        }
        let Spread { largest, negative, .. } = self.spread();
        let weights = b.map(weights, |weight| match arithmetic {
            Arithmetic::Fixed(fixed) => {
                let whole = (weight * fixed.unit).round_even().cast(DType::I32);
                whole.clamp(fixed.weight(-negative), fixed.weight(largest)).cast(DType::I16)
            }
            _ => (weight * gain).cast(arithmetic.dtype()),
        })?;
        Ok(Tables { first, weights, room: &self.input + taps - 1, has_zeros: true })
    }
}
