//! Which pixels along an axis make each pixel of a resized image, and with which weights.
//!
//! The formulas serve both for pinned sizes, as numbers, and for open ones, as terms of a compute. They divide last,
//! so that a weight which should be zero is exactly so.

use std::ops::{Add, Div, Mul, Sub};

use olc_ir::Expr;
use olc_ir::graph::Term;

use crate::arithmetic::Spread;

/// OpenCV leaves out a pixel of which no more than this lies in an area.
const OPENCV_SLIVER: f64 = 1e-3;

/// An `f64`, now or in a run.
pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    fn number(self, value: f64) -> Self;
    fn floor(self) -> Self;
    fn abs(self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// `then` if it is above zero, and else zero.
    fn if_positive(self, then: Self) -> Self;
}

impl Real for f64 {
    fn number(self, value: f64) -> Self {
        value
    }

    fn floor(self) -> Self {
        self.floor()
    }

    fn abs(self) -> Self {
        self.abs()
    }

    fn min(self, other: Self) -> Self {
        self.min(other)
    }

    fn max(self, other: Self) -> Self {
        self.max(other)
    }

    fn if_positive(self, then: Self) -> Self {
        if self > 0.0 { then } else { 0.0 }
    }
}

impl Real for Term<'_> {
    fn number(self, value: f64) -> Self {
        self.like(value)
    }

    fn floor(self) -> Self {
        self.floor()
    }

    fn abs(self) -> Self {
        self.abs()
    }

    fn min(self, other: Self) -> Self {
        self.min(other)
    }

    fn max(self, other: Self) -> Self {
        self.max(other)
    }

    fn if_positive(self, then: Self) -> Self {
        self.gt(0.0).select(then, 0.0)
    }
}

/// The weight of a pixel, by its distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    Linear,
    /// Keys' cubic, with its slope at a distance of 1, which is from -1 to 0.
    Cubic(f64),
}

impl Curve {
    /// The distance from which the weight is zero.
    fn radius(self) -> i64 {
        if self == Self::Linear { 1 } else { 2 }
    }

    fn weight<R: Real>(self, distance: R) -> R {
        let d = distance.abs();
        let within = |radius: f64| d.number(radius) - d;
        let Self::Cubic(a) = self else { return within(1.0).max(d.number(0.0)) };
        let near = (d - 1.0) * (d * d * (a + 2.0) - d - 1.0);
        let far = (d - 1.0) * (d - 2.0) * (d - 2.0) * a;
        within(1.0).if_positive(near) + (d - 1.0).min(within(2.0)).if_positive(far)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    /// The curve at the pixel's centre, over an edge that repeats.
    Point(Curve),
    /// The curve, stretched by as much as the axis shrinks, over the pixels that the image has.
    Antialiased(Curve),
    /// The part of each pixel that lies in the new one.
    Area,
    /// The same if neither axis grows, and else two taps.
    OpenCvArea,
    /// The pixels whose centres lie in the new one.
    PillowBox,
}

/// One pixel of the result, along an axis.
#[derive(Clone, Copy)]
pub struct Sample<R> {
    pub position: R,
    pub input: R,
    pub output: R,
    /// The most that either axis of the image grows by.
    pub growth: R,
}

impl<R: Real> Sample<R> {
    /// Its centre in the input, whose pixels have theirs at whole numbers.
    fn centre(self) -> R {
        ((self.position * 2.0 + 1.0) * self.input - self.output) / (self.output * 2.0)
    }

    /// The input's length over the output's, as OpenCV rounds it.
    fn opencv_step(self) -> R {
        self.input.number(1.0) / (self.output / self.input)
    }

    /// Its centre and its width, as Pillow rounds them. The maximum keeps the product from fusing with a sum.
    fn pillow_box(self) -> [R; 2] {
        let step = self.input / self.output;
        [((self.position + 0.5) * step).max(step.number(0.0)), step.max(step.number(1.0))]
    }

    /// How much of `pixel` lies in it, times the output's length.
    fn overlap(self, pixel: R) -> R {
        let end = ((pixel + 1.0) * self.output).min((self.position + 1.0) * self.input);
        (end - (pixel * self.output).max(self.position * self.input)).max(pixel.number(0.0))
    }

    /// The weight of `pixel` for a curve around `centre`. A pixel at an edge also has the weights of those beyond it.
    fn repeating(self, curve: Curve, centre: R, pixel: R) -> R {
        let beyond = |side: f64| {
            let weights = (1..=curve.radius()).map(|step| curve.weight(pixel + side * step as f64 - centre));
            weights.reduce(|sum, weight| sum + weight).expect("a curve has a radius")
        };
        curve.weight(pixel - centre)
            + (pixel.number(1.0) - pixel).if_positive(beyond(-1.0))
            + (pixel + 2.0 - self.input).if_positive(beyond(1.0))
    }
}

impl Sampling {
    /// The most pixels that one of the result is made of.
    pub fn taps(self, input: &Expr, output: &Expr) -> Expr {
        match self {
            Self::Point(curve) => (2 * curve.radius()).into(),
            Self::Antialiased(curve) => {
                (input * (2 * curve.radius())).div_ceil(output).at_least(2 * curve.radius())
            }
            Self::Area | Self::OpenCvArea | Self::PillowBox => input.div_ceil(output).at_least(1) + 1,
        }
    }

    /// What holds of the weights for any sizes, if there are at most `count`.
    pub fn spread(self, count: usize) -> Spread {
        match self {
            Self::Point(Curve::Cubic(_)) | Self::Antialiased(Curve::Cubic(_)) => {
                Spread { count, largest: 1.5, positive: 1.5, negative: 0.5 }
            }
            _ => Spread { count, largest: 1.0, positive: 1.0, negative: 0.0 },
        }
    }

    /// Whether the weights must be divided by their sum.
    pub fn needs_total(self) -> bool {
        matches!(self, Self::Antialiased(_) | Self::PillowBox)
    }

    /// The first pixel that may have a weight, which lies in the image.
    pub fn first<R: Real>(self, sample: Sample<R>) -> R {
        let Sample { position, input, output, .. } = sample;
        let first = match self {
            Self::Point(curve) => sample.centre().floor() + (1 - curve.radius()) as f64,
            Self::Antialiased(curve) => {
                let reach = input.max(output) * (2 * curve.radius()) as f64;
                (((position * 2.0 + 1.0) * input - reach + output) / (output * 2.0)).floor()
            }
            Self::Area => (position * input / output).floor(),
            Self::OpenCvArea => (position * sample.opencv_step()).floor(),
            Self::PillowBox => {
                let [centre, width] = sample.pillow_box();
                (centre - width * 0.5 + 0.5).floor()
            }
        };
        first.max(first.number(0.0)).min(input - 1.0)
    }

    /// The weight of a pixel that is not before the [first](Self::first). Past the image it is zero.
    pub fn weight<R: Real>(self, sample: Sample<R>, pixel: R) -> R {
        let Sample { position, input, output, growth } = sample;
        let one = pixel.number(1.0);
        let weight = match self {
            Self::Point(curve) => sample.repeating(curve, sample.centre(), pixel),
            Self::Antialiased(curve) => {
                let distance = (pixel * 2.0 + 1.0) * output - (position * 2.0 + 1.0) * input;
                curve.weight(distance / (input.max(output) * 2.0))
            }
            Self::Area => sample.overlap(pixel) / input,
            Self::OpenCvArea => {
                let overlap = sample.overlap(pixel);
                let area = (overlap - output * OPENCV_SLIVER).if_positive(overlap / input);
                let first = self.first(sample);
                let past = position + 1.0 - ((first + 1.0) * (output / input)).max(one.number(0.0));
                let centre = first + past.if_positive(past - past.floor());
                growth.if_positive(sample.repeating(Curve::Linear, centre, pixel))
                    + (one - growth).if_positive(area)
            }
            Self::PillowBox => {
                let [centre, width] = sample.pillow_box();
                let end = (centre + width * 0.5 + 0.5).floor();
                let distance = ((pixel - centre + 0.5) * (one / width)).max(one.number(-1.0));
                (end - pixel).min(distance + 0.5).if_positive(one - (distance - 0.5).if_positive(one))
            }
        };
        (input - pixel).if_positive(weight)
    }
}
