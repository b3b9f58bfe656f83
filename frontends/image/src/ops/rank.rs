//! The filters that pick one of a window's values: the greatest, the least or the middle one.

use olc_ir::DType;
use olc_ir::graph::{Binary, Builder, Term};

use crate::document::{Choice, Extent, Key, Listed, Numbers, Sides, Whole};
use crate::error::{Diagnostic, Result};
use crate::filter::{Run, offsets};
use crate::limits;
use crate::pixels::{Border, Direction, Image, Sheet};
use crate::stage::keys::{BORDER, FILL};
use crate::stage::{Results, Stage};

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Rectangle,
    Cross,
    Ellipse,
}

const SIZE: Key<Sides> =
    Key::new("size", Sides(Whole { least: 1, most: limits::WINDOW }), "The side of the window.").or("3");
const SHAPE: Key<Choice<Shape>> = Key::new(
    "shape",
    Choice(&[
        (Shape::Rectangle, &["rectangle", "square", "rect"]),
        (Shape::Cross, &["cross"]),
        (Shape::Ellipse, &["ellipse", "disc", "disk", "circle"]),
    ]),
    "Which of its pixels count, as in OpenCV's `getStructuringElement`. Any but a rectangle has sides of at most 21.",
)
.or("\"rectangle\"");
const MASK: Key<Numbers> = Key::new(
    "kernel",
    Numbers::ROWS,
    "Rows of 0 and 1, in place of `size` and `shape`. They must be constants.",
)
.or_else("none");

pub const MORPHOLOGY: &[&dyn Listed] = &[&SIZE, &SHAPE, &MASK, &BORDER, &FILL];

/// The type that pixels are compared in.
fn compared(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::I32 }
}

pub fn dilate(stage: &Stage, b: &mut Builder) -> Result<Results> {
    extreme(stage, b, Binary::Max).map(Results::from)
}

pub fn erode(stage: &Stage, b: &mut Builder) -> Result<Results> {
    extreme(stage, b, Binary::Min).map(Results::from)
}

fn extreme(stage: &Stage, b: &mut Builder, op: Binary) -> Result<Image> {
    let image = stage.source(b)?;
    let border = stage.border(b, &BORDER, &image)?;
    let table = stage.table;
    table.at_most_one(&[&MASK, &SIZE])?;
    table.at_most_one(&[&MASK, &SHAPE])?;
    let (extent, mask) = match table.has(&MASK) {
        true => given_mask(stage, b)?,
        false => {
            let extent = table.get(&SIZE)?;
            match table.get(&SHAPE)? {
                Shape::Rectangle => {
                    return image.map_sheets(|sheet| in_rectangle(b, sheet, &border, extent, op));
                }
                shape => {
                    require_small(stage, &SIZE, extent)?;
                    (extent, offsets(extent).map(|offset| covers(shape, extent, offset)).collect())
                }
            }
        }
    };
    if !mask.contains(&false) {
        return image.map_sheets(|sheet| in_rectangle(b, sheet, &border, extent, op));
    }
    ensure!(mask.contains(&true), table.span_of(&MASK), "has a kernel with no pixel that counts");
    image.remake(b, image.size(), |scope, sheet, at| {
        let counted = offsets(extent).zip(&mask).filter(|(_, counts)| **counts);
        let values =
            counted.map(|(offset, _)| border.beside(scope, sheet, at, offset).cast(compared(sheet.dtype)));
        values.reduce(|a, b| a.binary(op, b)).expect("a pixel counts").cast(sheet.dtype)
    })
}

fn require_small(stage: &Stage, key: &dyn Listed, extent: Extent) -> Result<()> {
    let Extent { width, height } = extent;
    if width.max(height) <= limits::SHAPE_SIDE {
        return Ok(());
    }
    Err(Diagnostic::unsupported(format!(
        "has a shape of {width} by {height}, and the limit of a side is {}",
        limits::SHAPE_SIDE
    ))
    .at(stage.table.span_of(key))
    .help("use a rectangle, or several stages"))
}

fn given_mask(stage: &Stage, b: &mut Builder) -> Result<(Extent, Vec<bool>)> {
    let mask = stage.numbers(b, &MASK)?;
    let known = b.as_constant(mask).filter(|known| matches!(known.shape.len(), 1 | 2) && !known.is_empty());
    let known = known.ok_or_else(|| {
        Diagnostic::unsupported("needs rows of constants for \"kernel\"").at(stage.table.span_of(&MASK))
    })?;
    let width = known.shape[known.shape.len() - 1];
    let extent = Extent { width: width as i64, height: (known.len() / width) as i64 };
    require_small(stage, &MASK, extent)?;
    Ok((extent, known.floats().map(|number| number != 0.0).collect()))
}

fn covers(shape: Shape, extent: Extent, [right, down]: [i64; 2]) -> bool {
    let [across, upright] = [extent.width / 2, extent.height / 2].map(|radius| radius as f64);
    match shape {
        Shape::Rectangle => true,
        Shape::Cross => right == 0 || down == 0,
        Shape::Ellipse if upright == 0.0 => right == 0,
        Shape::Ellipse => {
            let reach = across * (1.0 - (down as f64 / upright).powi(2)).sqrt();
            right.abs() as f64 <= reach.round_ties_even()
        }
    }
}

/// Down the columns, and then along the rows. The extreme of a constant border is that constant.
fn in_rectangle(
    b: &mut Builder,
    sheet: &Sheet,
    border: &Border,
    extent: Extent,
    op: Binary,
) -> Result<Sheet> {
    let runs = [(Direction::Down, extent.height), (Direction::Across, extent.width)];
    runs.into_iter().filter(|(_, length)| *length > 1).try_fold(
        sheet.clone(),
        |sheet, (direction, length)| {
            let extreme =
                Run { direction, length, op, dtype: compared(sheet.dtype) }.over(b, &sheet, border)?;
            sheet.grid.compute(b, |scope, at| extreme(scope, at).cast(sheet.dtype))
        },
    )
}

const MEDIAN_SIZE: Key<Sides> = Key::new(
    "size",
    Sides(Whole { least: 1, most: limits::MEDIAN_SIDE }),
    "The side of the window, which is odd.",
)
.or("3");

pub const MEDIAN: &[&dyn Listed] = &[&MEDIAN_SIZE, &BORDER, &FILL];

pub fn median(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let border = stage.border(b, &BORDER, &image)?;
    let extent = stage.table.get(&MEDIAN_SIZE)?;
    let Extent { width, height } = extent;
    ensure!(
        extent.area() % 2 == 1,
        stage.table.span_of(&MEDIAN_SIZE),
        "needs an odd size, not {width} by {height}"
    );
    let result = image.remake(b, image.size(), |scope, sheet, at| {
        let values =
            offsets(extent).map(|offset| border.beside(scope, sheet, at, offset).cast(compared(sheet.dtype)));
        middle(values.collect()).cast(sheet.dtype)
    })?;
    Ok(result.into())
}

/// The median of an odd number of values. A compute keeps only the minima and maxima that lead to it.
fn middle<'a>(mut values: Vec<Term<'a>>) -> Term<'a> {
    if values.len() == 9 {
        values.chunks_mut(3).for_each(sort);
        let among = |position: usize| [0, 3, 6].map(|row| values[row + position]);
        let [a, b, c] = among(0);
        let [d, e, f] = among(2);
        return middle(vec![a.max(b).max(c), middle(among(1).into()), d.min(e).min(f)]);
    }
    sort(&mut values);
    values[values.len() / 2]
}

/// Batcher's network of odd-even merges.
fn sort(values: &mut [Term]) {
    let count = values.len();
    for run in (0..).map(|power| 1 << power).take_while(|&run: &usize| run < count) {
        for gap in (0..=run.ilog2()).map(|halvings| run >> halvings) {
            let starts = (gap % run..count - gap).step_by(2 * gap);
            for low in starts.flat_map(|start| start..(start + gap).min(count - gap)) {
                if low / (2 * run) == (low + gap) / (2 * run) {
                    let [a, b] = [values[low], values[low + gap]];
                    values[low] = a.min(b);
                    values[low + gap] = a.max(b);
                }
            }
        }
    }
}
