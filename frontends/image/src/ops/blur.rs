//! Blurs, and sharpening by the difference from one.

use olc_ir::graph::Builder;

use crate::arithmetic::Calculator;
use crate::document::{Choice, Extent, Key, Listed, Numbers, Sides, Whole};
use crate::error::{Diagnostic, Result};
use crate::filter::{Accuracy, Filter, Weights, gaussian, gaussian_of_run, gaussian_of_size};
use crate::limits;
use crate::stage::keys::{BORDER, FILL};
use crate::stage::{Results, Stage};

/// How many sigmas a Gaussian reaches, unless it is given a size.
const SIGMAS: f64 = 3.0;
const DEFAULT_SIZE: Extent = Extent { width: 3, height: 3 };
/// What an amount that a run gives is taken to be at most, in choosing the arithmetic.
const GIVEN_AMOUNT: f64 = 32.0;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Gaussian,
    Box,
}

const METHOD: Key<Choice<Method>> = Key::new(
    "method",
    Choice(&[(Method::Gaussian, &["gaussian"]), (Method::Box, &["box", "mean", "average"])]),
    "The shape of the weights.",
)
.aliases(&["kind"])
.or("\"gaussian\"");
const SIZE: Key<Sides> = Key::new(
    "size",
    Sides(Whole { least: 1, most: limits::WINDOW }),
    "The side of the window. That of a Gaussian is odd, and at most 511.",
)
.or_else("3, or `2 * ceil(3 * sigma) + 1`");
const RADIUS: Key<Sides> = Key::new(
    "radius",
    Sides(Whole { least: 0, most: limits::WINDOW / 2 }),
    "Stands for a `size` of `2 * radius + 1`.",
)
.or_else("none");
const SIGMA: Key<Numbers> = Key::new(
    "sigma",
    Numbers::ONE,
    "The Gaussian's standard deviation, in pixels. A parameter needs a `size` too.",
)
.or_else("what suits the size");
const AMOUNT: Key<Numbers> = Key::new("amount", Numbers::ONE, "How much of the difference is added.").or("1");

pub const BLUR: &[&dyn Listed] = &[&METHOD, &SIZE, &RADIUS, &SIGMA, &BORDER, &FILL];
pub const SHARPEN: &[&dyn Listed] = &[&AMOUNT, &METHOD, &SIZE, &RADIUS, &SIGMA, &BORDER, &FILL];

pub fn blur(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let dtype = stage.result_type(image.dtype())?;
    let accuracy = Accuracy::between(image.dtype(), dtype);
    let filter = smoothing(stage, b)?.prepare(b, image.dtype(), accuracy)?;
    let border = stage.border(b, &BORDER, &image)?;
    let blurred = image.map_sheets(|sheet| {
        let blurred = filter.over(b, sheet, &border)?;
        sheet
            .grid
            .compute(b, |scope, at| blurred.at(Calculator { scope, real: accuracy.real }, at).store(dtype))
    })?;
    Ok(blurred.into())
}

pub fn sharpen(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let dtype = stage.result_type(image.dtype())?;
    let accuracy = Accuracy::between(image.dtype(), dtype);
    let amount = stage.number(b, &AMOUNT)?.for_arithmetic(b, accuracy.real)?;
    let gain = amount.constant().map_or(GIVEN_AMOUNT, f64::abs);
    let filter = smoothing(stage, b)?.prepare(b, image.dtype(), accuracy.before(gain))?;
    let border = stage.border(b, &BORDER, &image)?;
    // The one rounding may then come first, which keeps the rest in few bits.
    let rounds_blur = amount.constant() == Some(1.0) && image.dtype().is_integer() && dtype.is_integer();
    let sharpened = image.map_sheets(|sheet| {
        let blurred = filter.over(b, sheet, &border)?;
        sheet.grid.compute(b, |scope, at| {
            let calculator = Calculator { scope, real: accuracy.real };
            let own = calculator.of(sheet.read(scope, at));
            let blurred = blurred.at(calculator, at);
            let blurred = if rounds_blur { blurred.round() } else { blurred };
            (own + (own - blurred) * amount.amount(calculator, &at.channel)).store(dtype)
        })
    })?;
    Ok(sharpened.into())
}

fn smoothing(stage: &Stage, b: &mut Builder) -> Result<Filter> {
    let table = stage.table;
    table.at_most_one(&[&SIZE, &RADIUS])?;
    let around = |radius: Extent| Extent { width: 2 * radius.width + 1, height: 2 * radius.height + 1 };
    let size = table.optional(&SIZE)?.or(table.optional(&RADIUS)?.map(around));
    if table.get(&METHOD)? == Method::Box {
        let size = size.unwrap_or(DEFAULT_SIZE);
        let ones = |count: i64| Weights::Known(vec![1.0; count as usize]);
        return Ok(Filter::separable(ones(size.height), ones(size.width)).times((size.area() as f64).recip()));
    }
    let sigma = table.has(&SIGMA).then(|| stage.number(b, &SIGMA)).transpose()?;
    let known = sigma.as_ref().map(|sigma| sigma.constant());
    let span = table.span_of(&SIGMA);
    let size = match (size, known) {
        (_, Some(Some(sigma))) if sigma.is_nan() || sigma <= 0.0 => {
            return Err(Diagnostic::invalid(format!("needs a sigma above 0, not {sigma}"))
                .at(span)
                .help("leave it out for the one that suits the size"));
        }
        (Some(size), _) => size,
        (None, None) => DEFAULT_SIZE,
        (None, Some(Some(sigma))) => {
            let most = (limits::KERNEL_LENGTH / 2) as f64 / SIGMAS;
            ensure!(sigma <= most, span, "has a sigma of {sigma}, and the limit is {most}");
            let radius = (SIGMAS * sigma).ceil() as i64;
            around(Extent { width: radius, height: radius })
        }
        (None, Some(None)) => return Err(table.missing(&SIZE).note(span, "a run gives the sigma")),
    };
    let mut weights = |length: i64| {
        let span = table.span_of(if table.has(&RADIUS) { &RADIUS } else { &SIZE });
        ensure!(length % 2 == 1, span, "needs an odd size for a Gaussian, not {length}");
        ensure!(
            length <= limits::KERNEL_LENGTH,
            span,
            "has a Gaussian of size {length}, and the limit is {}",
            limits::KERNEL_LENGTH
        );
        match &sigma {
            None => Ok(gaussian_of_size(length)),
            Some(sigma) => sigma
                .constant()
                .map_or_else(|| gaussian_of_run(b, length, sigma), |sigma| Ok(gaussian(length, sigma))),
        }
    };
    Ok(Filter::separable(weights(size.height)?, weights(size.width)?))
}
