//! The operations that change each value by itself.

use olc_ir::graph::{Binary, Builder};
use olc_ir::{DType, Expr};

use crate::arithmetic::{Bounds, Calculator, real_type};
use crate::document::{Choice, Key, Listed, Numbers, Operand};
use crate::error::{Diagnostic, Result};
use crate::limits;
use crate::pixels::{Colour, Image, PerChannel, TYPES, small_index, white_of};
use crate::stage::{Results, Stage, require_values_of};

/// What a value becomes.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Zero,
    High,
    Itself,
    Threshold,
}

/// For a value above the threshold, and for any other.
const MODES: Choice<[Outcome; 2]> = Choice(&[
    ([Outcome::High, Outcome::Zero], &["binary"]),
    ([Outcome::Zero, Outcome::High], &["binary-inverted", "binary-inv"]),
    ([Outcome::Threshold, Outcome::Itself], &["truncate", "trunc"]),
    ([Outcome::Itself, Outcome::Zero], &["to-zero"]),
    ([Outcome::Zero, Outcome::Itself], &["to-zero-inverted", "to-zero-inv"]),
]);

const LEVEL: Key<Numbers> =
    Key::new("threshold", Numbers::EACH_CHANNEL, "A value counts if it is above this.")
        .aliases(&["value", "level"]);
const MODE: Key<Choice<[Outcome; 2]>> = Key::new(
    "mode",
    MODES,
    "Values above it and the others become, in turn: `high` and 0, 0 and `high`, the threshold and themselves, \
     themselves and 0, or 0 and themselves.",
)
.aliases(&["method"])
.or("\"binary\"");
const HIGH: Key<Numbers> = Key::new("high", Numbers::PIXEL, "The value that a binary mode sets.")
    .or_else("the input's white, or with another `type` its greatest integer or 1.0");

pub const THRESHOLD: &[&dyn Listed] = &[&LEVEL, &MODE, &HIGH];

pub fn threshold(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source_or_empty(b)?;
    let source = image.dtype();
    let dtype = stage.result_type(source)?;
    let real = real_type([source, dtype]);
    let outcomes = stage.table.get(&MODE)?;
    let is_binary = outcomes.contains(&Outcome::High);
    let white = match image.white.filter(|_| dtype == source) {
        _ if !is_binary => image.white,
        own => Some(own.unwrap_or(white_of(dtype))),
    };
    let high = match is_binary && stage.table.has(&HIGH) {
        true => stage.pixel(b, &HIGH, &image.channels(), dtype)?,
        false => PerChannel::of_number(b, white.unwrap_or_default())?.convert(b, dtype)?,
    };
    let level = stage.per_channel(b, &LEVEL, &image.channels())?;
    let cap = level.convert(b, dtype)?;
    // An integer is above a number if it is above its floor. No integer is above NaN.
    let bounds = Bounds::of(source).and_then(|own| Bounds::whole(own.low - 1, own.high).checked());
    let level = level.map(b, |level| match bounds {
        Some(Bounds { low, high, .. }) => {
            level.is_nan().select(level.like(high), level.floor()).cast(DType::I32).clamp(low, high)
        }
        None => level.cast(real_type([source])),
    })?;
    let result = image.remake(b, image.size(), |scope, sheet, at| {
        let calculator = Calculator { scope, real: real_type([source]) };
        let own = sheet.read(scope, at);
        let is_above =
            calculator.within(level.at(scope, &at.channel), bounds).compare(Binary::Lt, calculator.of(own));
        let [above, other] = outcomes.map(|outcome| match outcome {
            Outcome::Zero => scope.int(0, dtype),
            Outcome::High => high.at(scope, &at.channel),
            Outcome::Itself => Calculator { scope, real }.of(own).store(dtype),
            Outcome::Threshold => cap.at(scope, &at.channel),
        });
        is_above.select(above, other)
    })?;
    Ok(Image { white, ..result }.into())
}

const TABLE: Key<Numbers> = Key::new(
    "table",
    Numbers::ROWS,
    "The entries, from that for 0 on. An entry that is a row has a number for each channel, and colours a grey image.",
);

pub const LOOK_UP: &[&dyn Listed] = &[&TABLE];

pub fn look_up(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source_or_empty(b)?;
    let span = stage.table.span_of(&TABLE);
    let operand = stage.table.get(&TABLE)?;
    let table = stage.tensor(b, &operand)?;
    let own = Some(b.dtype(table)).filter(|own| TYPES.0.iter().any(|(dtype, _)| dtype == own));
    let dtype =
        stage.result_type(own.filter(|_| matches!(operand, Operand::Named(_))).unwrap_or(image.dtype()))?;
    if let Operand::Literal(literal) = &operand {
        require_values_of(dtype, &literal.values, TABLE.name, span)?;
    }
    let shape = b.shape(table);
    let given = b.describe(table);
    ensure!(
        matches!(shape.len(), 1 | 2),
        span,
        "needs a list of numbers or of rows for \"table\", not {given}"
    );
    let entries = &shape[0];
    b.require([entries - 1, -entries + limits::TABLE_ENTRIES], |_| {
        format!(
            "has a table of the shape {given}, which must have from 1 to {} entries",
            limits::TABLE_ENTRIES
        )
    })
    .map_err(|error| Diagnostic::from(error).at(span))?;
    let table =
        b.map(table, |entry| Calculator { scope: entry.scope(), real: DType::F64 }.of(entry).store(dtype))?;
    let columns = shape.get(1).cloned().unwrap_or(Expr::ONE);
    let mut result = image.clone();
    match columns.as_const() {
        Some(1) => {}
        Some(count)
            if image.format.colour == Colour::Grey && (2..=limits::PLANES as i64).contains(&count) =>
        {
            let grey = &image.sheets[0];
            result.sheets =
                (0..count as usize).map(|channel| grey.grid.plane(channel).holding(b, grey.value)).collect();
            result.format = image.format.with_colour(Colour::of_count(Some(count)));
        }
        _ => {
            b.require_equal(&columns, &image.channels(), |graph| {
                format!("cannot use a table of the shape {given} for {}", image.describe(graph))
            })
            .map_err(|error| {
                Diagnostic::from(error).at(span).help("each row needs a number for each channel")
            })?;
        }
    }
    let has_every_byte = entries.as_const().is_some_and(|entries| entries > u8::MAX.into());
    let result = result.remake(b, image.size(), |scope, sheet, at| {
        let value = Calculator { scope, real: real_type([sheet.dtype]) }.of(sheet.read(scope, at));
        let entry = match has_every_byte && sheet.dtype == DType::U8 {
            true => sheet.read(scope, at).as_index(),
            false => value.store(DType::I32).max(0).min(small_index(scope, &(entries - 1))).as_index(),
        };
        let column = if columns == 1 { Expr::ZERO } else { at.channel.clone() };
        scope.read(table, &[entry, column][..shape.len()])
    })?;
    let white =
        if dtype == image.dtype() { image.white } else { dtype.is_integer().then(|| white_of(dtype)) };
    Ok(Image { white, ..result }.into())
}

const SCALE: Key<Numbers> =
    Key::new("scale", Numbers::EACH_CHANNEL, "What each value is multiplied by first.")
        .or_else("1 over the input's white, such as 1/255");
const MEAN: Key<Numbers> = Key::new("mean", Numbers::EACH_CHANNEL, "What is then subtracted.").or("0");
const DEVIATION: Key<Numbers> =
    Key::new("std", Numbers::EACH_CHANNEL, "What the rest is divided by.").or("1");

pub const NORMALISE: &[&dyn Listed] = &[&SCALE, &MEAN, &DEVIATION];

pub fn normalise(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source_or_empty(b)?;
    image.require_whole_chroma()?;
    let dtype = stage.result_type(if image.dtype() == DType::F64 { DType::F64 } else { DType::F32 })?;
    let real = real_type([image.dtype(), dtype]);
    let channels = image.channels();
    let mean = stage.per_channel(b, &MEAN, &channels)?;
    let deviation = stage.per_channel(b, &DEVIATION, &channels)?;
    ensure!(
        !deviation.known().unwrap_or_default().contains(&0.0),
        stage.table.span_of(&DEVIATION),
        "cannot divide by 0"
    );
    let scale = if stage.table.has(&SCALE) {
        stage.per_channel(b, &SCALE, &channels)?
    } else {
        let white = image.white()?;
        if let Some(mean) = mean.known().unwrap_or_default().iter().find(|&&mean| mean > 1.0 && white > 1.0) {
            return Err(Diagnostic::invalid(format!(
                "subtracts {mean} from values that it has scaled to at most 1"
            ))
            .at(stage.table.span_of(&MEAN))
            .help(format!("add `scale = 1` if the mean and the std are in units of 0 to {white}")));
        }
        PerChannel::of_number(b, white.recip())?
    };
    let factor =
        PerChannel::zip(b, [&scale, &deviation], |[scale, deviation]| (scale / deviation).cast(real))?;
    let shift = PerChannel::zip(b, [&mean, &deviation], |[mean, deviation]| (-mean / deviation).cast(real))?;
    let result = image.remake(b, image.size(), |scope, sheet, at| {
        let value =
            sheet.read(scope, at).cast(real) * factor.at(scope, &at.channel) + shift.at(scope, &at.channel);
        Calculator { scope, real }.of(value).store(dtype)
    })?;
    Ok(Image { white: Some(white_of(dtype)), ..result }.into())
}
