//! A linear filter with any kernel.

use olc_ir::Expr;
use olc_ir::graph::Builder;

use crate::arithmetic::Calculator;
use crate::document::{Extent, Key, Listed, Numbers};
use crate::error::{Diagnostic, Result};
use crate::filter::{Accuracy, Filter, Weights};
use crate::limits;
use crate::stage::keys::{BORDER, FILL};
use crate::stage::{Results, Stage};

const KERNEL: Key<Numbers> = Key::new(
    "kernel",
    Numbers::ROWS,
    "The weights, as rows. The pixel lies under the one at `[height // 2][width // 2]`. A plain list is one row.",
)
.aliases(&["weights"])
.or_else("the product of the next two");
const KERNEL_X: Key<Numbers> = Key::new("kernel_x", Numbers::LIST, "The weights along a row.").or("[1]");
const KERNEL_Y: Key<Numbers> = Key::new("kernel_y", Numbers::LIST, "The weights down a column.").or("[1]");
const DIVISOR: Key<Numbers> = Key::new("divisor", Numbers::ONE, "What the sum is divided by.").or("1");
const OFFSET: Key<Numbers> =
    Key::new("offset", Numbers::EACH_CHANNEL, "What is then added.").aliases(&["delta"]).or("0");

pub const KEYS: &[&dyn Listed] = &[&KERNEL, &KERNEL_X, &KERNEL_Y, &DIVISOR, &OFFSET, &BORDER, &FILL];

pub fn convolve(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let dtype = stage.result_type(image.dtype())?;
    let accuracy = Accuracy::between(image.dtype(), dtype);
    let divisor = stage.number(b, &DIVISOR)?;
    ensure!(divisor.constant() != Some(0.0), stage.table.span_of(&DIVISOR), "cannot divide by 0");
    let filter = filter(stage, b)?;
    // A divisor that a run gives may make any error large.
    let (filter, gain, needed) = match divisor.constant() {
        Some(divisor) => (filter.times(divisor.recip()), None, accuracy),
        None => {
            let gain = divisor.map(b, |divisor| divisor.recip().cast(accuracy.real))?;
            (filter, Some(gain), accuracy.before(f64::INFINITY))
        }
    };
    let filter = filter.prepare(b, image.dtype(), needed)?;
    let offset = stage.per_channel(b, &OFFSET, &image.channels())?.for_arithmetic(b, accuracy.real)?;
    let border = stage.border(b, &BORDER, &image)?;
    let filtered = image.map_sheets(|sheet| {
        let filtered = filter.over(b, sheet, &border)?;
        sheet.grid.compute(b, |scope, at| {
            let calculator = Calculator { scope, real: accuracy.real };
            let sum = filtered.at(calculator, at);
            let sum = gain.as_ref().map_or(sum, |gain| sum * gain.amount(calculator, &at.channel));
            if offset.constant() == Some(0.0) { sum } else { sum + offset.amount(calculator, &at.channel) }
                .store(dtype)
        })
    })?;
    Ok(filtered.into())
}

fn filter(stage: &Stage, b: &mut Builder) -> Result<Filter> {
    let table = stage.table;
    table.at_most_one(&[&KERNEL, &KERNEL_X])?;
    table.at_most_one(&[&KERNEL, &KERNEL_Y])?;
    if table.has(&KERNEL_X) || table.has(&KERNEL_Y) {
        let mut line = |key| {
            let (extent, weights) = kernel(stage, b, key)?;
            ensure!(
                extent.height == 1,
                table.span_of(key),
                "needs one list for \"{}\", not {} rows",
                key.name,
                extent.height
            );
            Ok(weights)
        };
        return Ok(Filter::separable(line(&KERNEL_Y)?, line(&KERNEL_X)?));
    }
    let (extent, weights) = kernel(stage, b, &KERNEL)?;
    Ok(Filter::new(extent, weights))
}

fn kernel(stage: &Stage, b: &mut Builder, key: &Key<Numbers>) -> Result<(Extent, Weights)> {
    let span = stage.table.span_of(key);
    let weights = stage.numbers(b, key)?;
    let shape: Option<Vec<i64>> = b.shape(weights).iter().map(Expr::as_const).collect();
    let extent = match shape.as_deref() {
        Some([]) => Extent { width: 1, height: 1 },
        Some(&[width @ 1..=i64::MAX]) => Extent { width, height: 1 },
        Some(&[height @ 1..=i64::MAX, width @ 1..=i64::MAX]) => Extent { width, height },
        _ => {
            let problem = format!(
                "needs a list or rows of a fixed size for \"{}\", not {}",
                key.name,
                b.describe(weights)
            );
            return Err(Diagnostic::invalid(problem).at(span));
        }
    };
    let Extent { width, height } = extent;
    let most = if width.min(height) == 1 { limits::KERNEL_LENGTH } else { limits::KERNEL_SIDE };
    if width.max(height) > most {
        return Err(Diagnostic::unsupported(format!(
            "has a kernel of {width} by {height}, and the limit of a side is {most}"
        ))
        .at(span)
        .help(format!("`kernel_x` and `kernel_y` may each have {} weights", limits::KERNEL_LENGTH)));
    }
    let weights = match b.as_constant(weights) {
        Some(known) => Weights::Known(known.floats().collect()),
        None => Weights::Given(b.reshape(weights, &[extent.area().into()])?, extent.area()),
    };
    Ok((extent, weights))
}
