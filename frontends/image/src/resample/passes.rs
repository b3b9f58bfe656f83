//! Interpolation, as a pass down the rows and then one along each row.
//!
//! The first has whole rows for vectors, and leaves few for the second, which reads its taps side by side.

use olc_ir::graph::{Builder, FoldKind, Scope, Term};
use olc_ir::{DType, Expr};

use super::curve::Sampling;
use super::tables::{Stretch, Tables};
use crate::arithmetic::{Arithmetic, BEFORE_ROUNDING, Bounds, Calculator, real_type, unless_zero};
use crate::error::Result;
use crate::pixels::{Direction, Image, Point, Sheet, Size};

/// The most taps that are terms of one formula. Along a row, more are a fold over chunks of so many.
const CHUNK: i64 = 8;
/// How far a float that is made of bytes may be off, where a byte's step is 1.
const FLOAT_TOLERANCE: f64 = 0.05;
/// How far a result may be off before it is rounded, if it must be within 1 of one that has been rounded twice.
const LIBRARY_TOLERANCE: f64 = 0.25;
/// The most taps whose roundings in `f32` leave a sum of 16-bit integers within that.
const MOST_SINGLE_TAPS: usize = 64;
/// A byte with 6 bits after the point.
const FINE_BYTE: Bounds = Bounds { low: 0, high: 255 << 6, divisor: 1 << 6 };

#[derive(Clone, Copy, Debug)]
pub struct Interpolation {
    pub sampling: Sampling,
    /// Whether the result must match that of a library.
    pub imitates: bool,
    pub clipping: Clipping,
}

/// After which pass a library keeps its values within the range of their type, before it makes the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clipping {
    Neither,
    Rows,
    /// The columns if the height shrinks by over twice as many pixels as the width, and else the rows.
    AsPillow,
}

struct Pass {
    direction: Direction,
    tables: Tables,
    /// A multiple of [`CHUNK`], if it is along a row and has more.
    taps: Expr,
    /// The number of those chunks.
    chunks: Option<Expr>,
    arithmetic: Arithmetic,
    /// Whether a pixel may be infinite.
    has_floats: bool,
}

impl Pass {
    fn new(
        b: &mut Builder,
        stretch: &Stretch,
        direction: Direction,
        arithmetic: Arithmetic,
        input: Option<Bounds>,
    ) -> Result<Self> {
        let is_short = stretch.taps.as_const().is_some_and(|taps| taps <= CHUNK);
        let is_chunked = direction == Direction::Across && !is_short;
        let chunks = is_chunked.then(|| b.shorten(&stretch.taps.div_ceil(CHUNK))).transpose()?;
        let taps = chunks.as_ref().map_or_else(|| b.shorten(&stretch.taps), |chunks| Ok(chunks * CHUNK))?;
        let gain = match (arithmetic, input) {
            (Arithmetic::Float(_), Some(bounds)) => (bounds.divisor as f64).recip(),
            _ => 1.0,
        };
        let tables = stretch.tables(b, &taps, arithmetic, gain)?;
        Ok(Self { direction, tables, taps, chunks, arithmetic, has_floats: false })
    }

    fn sum<'a>(&self, scope: Scope<'a>, sheet: &Sheet, at: &Point) -> Term<'a> {
        let position = at.along(self.direction);
        let length = sheet.grid.size.along(self.direction);
        let first = scope.read(self.tables.first, std::slice::from_ref(position)).as_index();
        let term = |tap: Expr| {
            let pixel = &first + &tap;
            let is_inside = self.direction == Direction::Across || self.tables.room == *length;
            let pixel = if is_inside { pixel } else { pixel.at_most(length - 1) };
            let weight = scope.read(self.tables.weights, &[tap, position.clone()]);
            let product = self.arithmetic.product(sheet.read(scope, &at.with(self.direction, pixel)), weight);
            if self.has_floats && self.tables.has_zeros { unless_zero(weight, product) } else { product }
        };
        let terms = |start: Expr, count: i64| {
            (1..count).fold(term(start.clone()), |sum, tap| sum + term(&start + tap))
        };
        let fold = |count: &Expr, each: i64| {
            let axes = scope.axes(std::slice::from_ref(count));
            scope.fold(FoldKind::Sum, &axes, Vec::new(), &[terms(&axes[0] * each, each)])
        };
        self.arithmetic.narrowed(match (&self.chunks, self.taps.as_const()) {
            (Some(chunks), _) => fold(chunks, CHUNK),
            (None, Some(taps @ ..=CHUNK)) => terms(Expr::ZERO, taps),
            (None, _) => fold(&self.taps, 1),
        })
    }

    /// A sheet of `size` for this pass along the rows to read. It has zeros where windows reach past its end.
    fn rows(
        &self,
        b: &mut Builder,
        like: &Sheet,
        size: &Size,
        element: impl for<'a> FnOnce(Scope<'a>, &Point) -> Term<'a>,
    ) -> Result<Sheet> {
        let grid = like.grid.resized(size.with(Direction::Across, &self.tables.room));
        grid.compute(b, |scope, at| scope.when(vec![&size.width - 1 - &at.x], element(scope, at), 0))
    }

    /// `sheet`, for this pass along the rows to read.
    fn widened(&self, b: &mut Builder, sheet: &Sheet) -> Result<Sheet> {
        match self.tables.room == sheet.grid.size.width {
            true => Ok(sheet.clone()),
            false => self.rows(b, sheet, &sheet.grid.size, |scope, at| sheet.read(scope, at)),
        }
    }
}

/// One resize of one image.
struct Resize<'a> {
    image: &'a Image,
    size: &'a Size,
    dtype: DType,
    real: DType,
    /// How far the result may be off, if it may be worked out in fixed point.
    tolerance: Option<f64>,
}

impl Resize<'_> {
    /// The pass down the rows. Its error is multiplied by `gain` afterwards.
    fn down(&self, b: &mut Builder, stretch: &Stretch, input: Option<Bounds>, gain: f64) -> Result<Pass> {
        let fixed = input
            .zip(self.tolerance)
            .and_then(|(input, tolerance)| stretch.fixed_point(input, tolerance / gain));
        let arithmetic = fixed.map_or(Arithmetic::Float(self.real), Arithmetic::Fixed);
        Ok(Pass {
            has_floats: self.image.dtype().is_float(),
            ..Pass::new(b, stretch, Direction::Down, arithmetic, input)?
        })
    }

    fn across(&self, b: &mut Builder, stretch: &Stretch, input: Option<Bounds>) -> Result<Pass> {
        let pass = Pass::new(b, stretch, Direction::Across, Arithmetic::Float(self.real), input)?;
        Ok(Pass { has_floats: self.image.dtype().is_float(), ..pass })
    }

    /// The result of the last pass.
    fn finish(&self, b: &mut Builder, pass: &Pass, sheet: &Sheet) -> Result<Sheet> {
        sheet.grid.resized(self.size.clone()).compute(b, |scope, at| {
            let calculator = Calculator { scope, real: self.real };
            calculator.within(pass.sum(scope, sheet, at), pass.arithmetic.bounds()).store(self.dtype)
        })
    }

    /// The first pass's results are kept within any `range`.
    fn columns_first(
        &self,
        b: &mut Builder,
        down: &Stretch,
        across: &Stretch,
        range: Option<Bounds>,
    ) -> Result<Image> {
        let down = self.down(b, down, Bounds::of(self.image.dtype()), across.spread().gain())?;
        let bounds = down.arithmetic.bounds();
        let across = self.across(b, across, bounds)?;
        let size = self.size.with(Direction::Across, &self.image.size().width);
        let unit = bounds.map_or(1, |bounds| bounds.divisor);
        self.image.map_sheets(|sheet| {
            let rows = across.rows(b, sheet, &size, |scope, at| {
                let sum = down.sum(scope, sheet, at);
                range.map_or(sum, |range| sum.clamp(range.low * unit, range.high * unit))
            })?;
            self.finish(b, &across, &rows)
        })
    }

    /// In the order that Pillow picks. Open sizes leave that to the run.
    fn as_pillow(&self, b: &mut Builder, down: &Stretch, across: &Stretch, range: Bounds) -> Result<Image> {
        let lost = |stretch: &Stretch| &stretch.input - &stretch.output;
        let margin = lost(down) - (lost(across) * 2).at_least(0) - 1;
        let in_order = |b: &mut Builder, columns_first: bool| match columns_first {
            true => self.columns_first(b, down, across, Some(range)),
            false => self.rows_first(b, down, across, range),
        };
        if let Some(margin) = margin.as_const() {
            return in_order(b, margin >= 0);
        }
        let mut branch = |columns_first: bool| -> Result<_> {
            b.begin_region();
            let image = in_order(b, columns_first)?;
            Ok(b.end_region(image.sheets.iter().map(|sheet| sheet.value).collect()))
        };
        let branches = [branch(true)?, branch(false)?];
        let condition = b.compute(&[], |scope, _| scope.index(margin).ge(0))?;
        let mut results = b.branch(condition, branches)?.into_iter();
        self.image
            .map_sheets(|sheet| Ok(sheet.grid.holding(b, results.next().expect("each sheet has a result"))))
    }

    /// A library rounds the rows to their type too. Without that, the result is within 1 of its own however a tie goes.
    fn rows_first(&self, b: &mut Builder, down: &Stretch, across: &Stretch, range: Bounds) -> Result<Image> {
        let fine = (self.image.dtype() == DType::U8).then_some(FINE_BYTE);
        let across = self.across(b, across, None)?;
        let down = self.down(b, down, fine, 1.0)?;
        let size = self.size.with(Direction::Down, &self.image.size().height);
        self.image.map_sheets(|sheet| {
            let wide = across.widened(b, sheet)?;
            let rows = sheet.grid.resized(size.clone()).compute(b, |scope, at| {
                let sum = across.sum(scope, &wide, at);
                match fine {
                    Some(fine) => (sum * fine.divisor + 0.5).cast(DType::I32).clamp(fine.low, fine.high),
                    None => sum.clamp(range.low, range.high),
                }
            })?;
            self.finish(b, &down, &rows)
        })
    }
}

impl Interpolation {
    /// `image` at another size, with elements of `dtype`.
    pub fn resize(self, b: &mut Builder, image: &Image, size: &Size, dtype: DType) -> Result<Image> {
        let source = image.dtype();
        let stretches = [Direction::Down, Direction::Across]
            .map(|way| Stretch::new(self.sampling, image.size(), size, way));
        let is_long = |stretch: &Stretch| stretch.most_taps().is_none_or(|taps| taps > MOST_SINGLE_TAPS);
        let needs_double =
            source.bytes() > 1 && dtype.is_integer() && stretches.iter().flatten().any(is_long);
        let real = if needs_double { DType::F64 } else { real_type([source, dtype]) };
        let tolerance = match dtype {
            _ if source != DType::U8 => None,
            DType::F64 => None,
            DType::F32 => Some(FLOAT_TOLERANCE),
            _ => Some(if self.imitates { LIBRARY_TOLERANCE } else { BEFORE_ROUNDING }),
        };
        let resize = Resize { image, size, dtype, real, tolerance };
        match &stretches {
            [Some(down), Some(across)] => match (self.clipping, Bounds::of(source)) {
                (Clipping::Rows, Some(range)) => resize.rows_first(b, down, across, range),
                (Clipping::AsPillow, Some(range)) => resize.as_pillow(b, down, across, range),
                _ => resize.columns_first(b, down, across, None),
            },
            [Some(down), None] => {
                let down = resize.down(b, down, Bounds::of(source), 1.0)?;
                image.map_sheets(|sheet| resize.finish(b, &down, sheet))
            }
            [None, Some(across)] => {
                let across = resize.across(b, across, None)?;
                image.map_sheets(|sheet| {
                    across.widened(b, sheet).and_then(|wide| resize.finish(b, &across, &wide))
                })
            }
            [None, None] => image.convert(b, dtype),
        }
    }
}
