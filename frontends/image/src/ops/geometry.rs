//! The operations that only move pixels. Each is a view.

use olc_ir::graph::Builder;
use olc_ir::{DType, Expr};

use crate::document::{Choice, Flag, Key, Listed, Numbers, Whole};
use crate::error::{Diagnostic, Result};
use crate::limits;
use crate::pixels::Size;
use crate::stage::keys::{CONSTANT_BORDER, FILL, SIDE};
use crate::stage::{Results, Stage};

const X: Key<Numbers> = Key::new("x", Numbers::ONE, "The first column.").aliases(&["left"]).or("0");
const Y: Key<Numbers> = Key::new("y", Numbers::ONE, "The first row.").aliases(&["top"]).or("0");
const WIDTH: Key<Whole> = Key::new("width", SIDE, "The number of columns.").or_else("the rest");
const HEIGHT: Key<Whole> = Key::new("height", SIDE, "The number of rows.").or_else("the rest");
const CENTRE: Key<Flag> = Key::new(
    "centre",
    Flag,
    "Takes the middle, in place of `x` and `y`. A margin that ends in a half is rounded to even, as by torchvision.",
)
.aliases(&["center"])
.or("false");

pub const CROP: &[&dyn Listed] = &[&X, &Y, &WIDTH, &HEIGHT, &CENTRE];

pub fn crop(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let is_centred = stage.table.get(&CENTRE)?;
    let mut along = |start: &Key<Numbers>, length: &Key<Whole>, whole: &Expr| {
        let length_key = length;
        let length = stage.table.optional(length)?.map(Expr::from);
        let first = match &length {
            Some(length) if is_centred => {
                let spare = whole - length;
                (&spare + spare.div_floor(2).modulo(2)).div_floor(2)
            }
            None if is_centred => Expr::ZERO,
            _ => position(stage, b, start)?,
        };
        if length.is_none() && first.as_const().is_none() {
            return Err(stage
                .table
                .missing(length_key)
                .note(stage.table.span_of(start), "a run gives the origin"));
        }
        Ok([length.unwrap_or_else(|| whole - &first), first])
    };
    let Size { width: columns, height: rows } = image.size();
    let [width, left] = along(&X, &WIDTH, columns)?;
    let [height, top] = along(&Y, &HEIGHT, rows)?;
    let holds = match is_centred {
        true => vec![columns - &width, rows - &height],
        false => vec![
            left.clone(),
            top.clone(),
            &width - 1,
            &height - 1,
            columns - &width - &left,
            rows - &height - &top,
        ],
    };
    b.require(holds, |graph| {
        let [width, height] = [&width, &height].map(|side| graph.describe(side));
        let place = match left.as_const().zip(top.as_const()) {
            _ if is_centred => "the middle".to_owned(),
            Some((x, y)) => format!("({x}, {y})"),
            None => "the origin that it is given".to_owned(),
        };
        format!("cannot cut {width} by {height} pixels at {place} out of {}", image.describe(graph))
    })?;
    let size = Size { width, height }.settled(b)?;
    Ok(image
        .remake(b, &size, |scope, sheet, at| sheet.read(scope, &at.moved_to(&at.x + &left, &at.y + &top)))?
        .into())
}

/// A whole number. One that a run gives is rounded.
fn position(stage: &Stage, b: &mut Builder, key: &Key<Numbers>) -> Result<Expr> {
    let number = stage.number(b, key)?;
    if let Some(known) = number.constant() {
        let is_valid = known.fract() == 0.0 && (0.0..limits::SIDE as f64).contains(&known);
        ensure!(
            is_valid,
            stage.table.span_of(key),
            "needs a whole number from 0 to {} for \"{}\", not {known}",
            limits::SIDE - 1,
            key.name
        );
        return Ok((known as i64).into());
    }
    let whole = number.convert(b, DType::I32)?;
    let whole = b.compute(&[], |scope, _| whole.at(scope, &Expr::ZERO).cast(DType::I64))?;
    Ok(b.elements(whole)?.remove(0))
}

const MARGIN: Whole = Whole { least: 0, most: limits::SIDE };
const ALL: Key<Whole> =
    Key::new("size", MARGIN, "The pixels to add on every side.").aliases(&["all"]).or("0");
const LEFT: Key<Whole> = Key::new("left", MARGIN, "Those to add on the left.").or_else("`size`");
const RIGHT: Key<Whole> = Key::new("right", MARGIN, "Those to add on the right.").or_else("`size`");
const TOP: Key<Whole> = Key::new("top", MARGIN, "Those to add above.").or_else("`size`");
const BOTTOM: Key<Whole> = Key::new("bottom", MARGIN, "Those to add below.").or_else("`size`");
const MULTIPLE: Key<Whole> =
    Key::new("multiple", SIDE, "Adds more on the right and below, until each side is a multiple of this.")
        .or("1");

pub const PAD: &[&dyn Listed] = &[&ALL, &LEFT, &RIGHT, &TOP, &BOTTOM, &MULTIPLE, &CONSTANT_BORDER, &FILL];

pub fn pad(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let image = image.convert(b, stage.result_type(image.dtype())?)?;
    let table = stage.table;
    if [&ALL, &LEFT, &RIGHT, &TOP, &BOTTOM, &MULTIPLE].iter().all(|key| !table.has(*key)) {
        return Err(Diagnostic::invalid("adds nothing")
            .help("give it a `size`, or any of `left`, `right`, `top` and `bottom`"));
    }
    let all = table.get(&ALL)?;
    let margin = |key: &Key<Whole>| table.optional(key).map(|own| own.unwrap_or(all));
    let [left, right, top, bottom] = [margin(&LEFT)?, margin(&RIGHT)?, margin(&TOP)?, margin(&BOTTOM)?];
    let multiple = table.get(&MULTIPLE)?;
    let longer = |side: &Expr, added: i64| (side + added).div_ceil(multiple) * multiple;
    let size =
        Size::new(longer(&image.size().width, left + right), longer(&image.size().height, top + bottom))
            .settled(b)?;
    let reach = Size::new(left.max(right + multiple - 1), top.max(bottom + multiple - 1));
    let border = stage.border(b, &CONSTANT_BORDER, &image)?;
    let padded = image.remake(b, &size, |scope, sheet, at| {
        border.read(scope, sheet, &at.moved_to(&at.x - left, &at.y - top), &reach)
    })?;
    Ok(padded.into())
}

#[derive(Clone, Copy, PartialEq)]
enum Flip {
    Horizontal,
    Vertical,
    Both,
    Diagonal,
}

const DIRECTION: Key<Choice<Flip>> = Key::new(
    "direction",
    Choice(&[
        (Flip::Horizontal, &["horizontal", "left-right", "x"]),
        (Flip::Vertical, &["vertical", "top-bottom", "y"]),
        (Flip::Both, &["both"]),
        (Flip::Diagonal, &["diagonal", "transpose"]),
    ]),
    "Exchanges left and right, top and bottom, both, or rows and columns.",
)
.aliases(&["axis"])
.or("\"horizontal\"");

pub const FLIP: &[&dyn Listed] = &[&DIRECTION];

pub fn flip(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let direction = stage.table.get(&DIRECTION)?;
    let Size { width, height } = image.size();
    let size = if direction == Flip::Diagonal { Size::new(height, width) } else { image.size().clone() };
    let flipped = image.remake(b, &size, |scope, sheet, at| {
        let source = match direction {
            Flip::Horizontal => at.moved_to(width - 1 - &at.x, &at.y),
            Flip::Vertical => at.moved_to(&at.x, height - 1 - &at.y),
            Flip::Both => at.moved_to(width - 1 - &at.x, height - 1 - &at.y),
            Flip::Diagonal => at.moved_to(&at.y, &at.x),
        };
        sheet.read(scope, &source)
    })?;
    Ok(flipped.into())
}
