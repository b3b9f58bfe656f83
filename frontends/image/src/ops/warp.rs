//! The affine warp.
//!
//! A source coordinate is a part for the column plus a part for the row. Each part is worked out in `f64`, and kept
//! as a whole number and a fraction, so that the sum is accurate in 32 bits however large the image is.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::arithmetic::{Calculator, real_type, unless_zero};
use crate::document::{Choice, Flag, Key, Listed, Numbers, Whole};
use crate::error::Result;
use crate::pixels::{Point, Size};
use crate::stage::keys::{CONSTANT_BORDER, FILL, SIDE};
use crate::stage::{Results, Stage};

/// How far from the origin a part may lie, so that two and their carries fit an `i32`.
const FARTHEST: f64 = (1 << 29) as f64;

const MATRIX: Key<Numbers> = Key::new(
    "matrix",
    Numbers::ROWS,
    "`[[a, b, c], [d, e, f]]`, which moves the input's pixel `(x, y)` to `(a*x + b*y + c, d*x + e*y + f)`.",
);
const INVERSE: Key<Flag> =
    Key::new("inverse", Flag, "Whether the matrix goes the other way, from the result to the input.")
        .or("false");
const WIDTH: Key<Whole> = Key::new("width", SIDE, "The width of the result.").or_else("the input's");
const HEIGHT: Key<Whole> = Key::new("height", SIDE, "Its height.").or_else("the input's");
const IS_NEAREST: Key<Choice<bool>> = Key::new(
    "method",
    Choice(&[(true, &["nearest"]), (false, &["bilinear", "linear"])]),
    "How a pixel is made of the old ones.",
)
.aliases(&["interpolation"])
.or("\"bilinear\"");

pub const KEYS: &[&dyn Listed] = &[&MATRIX, &INVERSE, &WIDTH, &HEIGHT, &IS_NEAREST, &CONSTANT_BORDER, &FILL];

/// What each position along one axis of the result adds to one coordinate of the input.
struct Part {
    whole: Value,
    fraction: Value,
}

impl Part {
    fn new(
        b: &mut Builder,
        length: &Expr,
        real: DType,
        value: impl for<'a> FnOnce(Term<'a>) -> Term<'a>,
    ) -> Result<Self> {
        let exact = b.compute(std::slice::from_ref(length), |scope, index| {
            value(scope.index(&index[0]).cast(DType::I32).cast(DType::F64)).clamp(-FARTHEST, FARTHEST)
        })?;
        Ok(Self {
            whole: b.map(exact, |exact| exact.floor().cast(DType::I32))?,
            fraction: b.map(exact, |exact| (exact - exact.floor()).cast(real))?,
        })
    }
}

/// One coordinate of the input.
struct Coordinate {
    of_column: Part,
    of_row: Part,
}

impl Coordinate {
    /// The pixel that is not after it, and how far past that it lies.
    fn at<'a>(&self, scope: Scope<'a>, at: &Point) -> [Term<'a>; 2] {
        let sum = |table: fn(&Part) -> Value| {
            scope.read(table(&self.of_column), std::slice::from_ref(&at.x))
                + scope.read(table(&self.of_row), std::slice::from_ref(&at.y))
        };
        let fraction = sum(|part| part.fraction);
        [sum(|part| part.whole) + fraction.floor().cast(DType::I32), fraction - fraction.floor()]
    }
}

pub fn warp(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let dtype = stage.result_type(image.dtype())?;
    let real = real_type([image.dtype(), dtype]);
    let side = |key: &Key<Whole>, own: &Expr| {
        stage.table.optional(key).map(|side| side.map_or(own.clone(), Expr::from))
    };
    let size = Size::new(side(&WIDTH, &image.size().width)?, side(&HEIGHT, &image.size().height)?);
    let is_nearest = stage.table.get(&IS_NEAREST)?;
    let border = stage.border(b, &CONSTANT_BORDER, &image)?;
    let matrix = backward_matrix(stage, b)?;
    let mut coordinate = |row: usize| -> Result<Coordinate> {
        let entry = |column: usize| [Expr::from(3 * row + column)];
        let rounding = if is_nearest { 0.5 } else { 0.0 };
        Ok(Coordinate {
            of_column: Part::new(b, &size.width, real, |x| x * x.scope().read(matrix, &entry(0)))?,
            of_row: Part::new(b, &size.height, real, |y| {
                y * y.scope().read(matrix, &entry(1)) + y.scope().read(matrix, &entry(2)) + rounding
            })?,
        })
    };
    let coordinates = [coordinate(0)?, coordinate(1)?];
    let warped = image.remake(b, &size, |scope, sheet, at| {
        let calculator = Calculator { scope, real };
        let [[x, across], [y, down]] = coordinates.each_ref().map(|coordinate| coordinate.at(scope, at));
        if is_nearest {
            return calculator.of(border.gather(sheet, at, [x, y])).store(dtype);
        }
        let between = |first, second, part| blend(first, second, part, sheet.dtype.is_float());
        let row = |y| {
            between(
                border.gather(sheet, at, [x, y]).cast(real),
                border.gather(sheet, at, [x + 1, y]).cast(real),
                across,
            )
        };
        calculator.of(between(row(y), row(y + 1), down)).store(dtype)
    })?;
    Ok(warped.into())
}

/// The value that lies `part` of the way from one to the other, which is less than all.
fn blend<'a>(first: Term<'a>, second: Term<'a>, part: Term<'a>, may_be_infinite: bool) -> Term<'a> {
    if may_be_infinite {
        first * (-part + 1.0) + unless_zero(part, second * part)
    } else {
        first + (second - first) * part
    }
}

/// The six `f64`s of the map from the result to the input. As in OpenCV, a run's matrix with no inverse gives zeros.
fn backward_matrix(stage: &Stage, b: &mut Builder) -> Result<Value> {
    let span = stage.table.span_of(&MATRIX);
    let given = stage.numbers(b, &MATRIX)?;
    let shape = b.shape(given);
    let fits = shape == [Expr::from(2), Expr::from(3)] || shape == [Expr::from(6)];
    ensure!(fits, span, "needs a matrix of 2 rows of 3 numbers, not one of the shape {}", b.describe(given));
    let flat = b.reshape(given, &[6.into()])?;
    let matrix = b.cast(flat, DType::F64)?;
    if stage.table.get(&INVERSE)? {
        return Ok(matrix);
    }
    if let Some(known) = b.as_constant(matrix) {
        let known: Vec<f64> = known.floats().collect();
        ensure!(
            known[0] * known[4] != known[1] * known[3],
            span,
            "has a matrix that flattens the image, and so has no inverse"
        );
    }
    Ok(b.compute(&[6.into()], |scope, index| {
        let [a, b, c, d, e, f] = [0, 1, 2, 3, 4, 5].map(|position| scope.read(matrix, &[position.into()]));
        let determinant = a * e - b * d;
        let entries = [e, -b, b * f - c * e, -d, a, c * d - a * f];
        let entry = (1..entries.len())
            .fold(entries[0], |earlier, n| scope.when(vec![&index[0] - n], entries[n], earlier));
        determinant.eq(0.0).select(determinant, entry / determinant)
    })?)
}
