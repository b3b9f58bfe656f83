//! The sum, the least or the greatest of a run of neighbours along one axis, at a cost that has a ceiling.
//!
//! No form subtracts, so a sum of floats is as accurate as any, and an infinity reaches only its own windows.

use olc_ir::graph::{Binary, Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::error::Result;
use crate::pixels::{Border, Channels, Direction, Pixelwise, Point, Sheet, Size, pixelwise};

/// The most taps along one axis that are terms of one formula.
pub const MOST_WRITTEN_OUT: i64 = 11;
/// How many runs of one rung of a ladder make one of the next.
const RADIX: i64 = 4;
/// The longest run that climbs a ladder, which up to here is cheaper than two scans.
const MOST_CLIMBED: i64 = 511;

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub direction: Direction,
    pub length: i64,
    /// `Add`, `Min` or `Max`.
    pub op: Binary,
    /// The type that the elements are combined in.
    pub dtype: DType,
}

/// The results of the runs of one length that start at each position, from the first of the border on.
#[derive(Clone)]
struct Rung {
    length: i64,
    /// For a length of 1, these are the pixels.
    results: Option<Sheet>,
}

/// A sheet with its border, whose positions count from the start of the first pixel's run.
#[derive(Clone)]
struct Padded {
    run: Run,
    sheet: Sheet,
    border: Border,
}

impl Padded {
    fn read<'a>(&self, scope: Scope<'a>, at: &Point, position: &Expr, reach: i64) -> Term<'a> {
        let Run { direction, length, dtype, .. } = self.run;
        let reach = Size::new(0, 0).with(direction, reach);
        self.border.read(scope, &self.sheet, &at.with(direction, position - length / 2), &reach).cast(dtype)
    }

    /// The result for the run of `rung` that starts `offset` after the position of `at`.
    fn read_rung<'a>(&self, scope: Scope<'a>, rung: &Rung, at: &Point, offset: i64) -> Term<'a> {
        let position = at.along(self.run.direction) + offset;
        match &rung.results {
            Some(results) => results.read(scope, &at.with(self.run.direction, position)),
            None => self.read(scope, at, &position, self.run.length / 2),
        }
    }
}

impl Run {
    /// The result for the run around each element of `sheet`.
    pub fn over(self, b: &mut Builder, sheet: &Sheet, border: &Border) -> Result<Pixelwise> {
        let padded = Padded { run: self, sheet: sheet.clone(), border: border.clone() };
        match self.length {
            ..=MOST_WRITTEN_OUT => {
                let sheet = sheet.clone();
                let border = border.clone();
                Ok(pixelwise(move |scope, at| {
                    self.combine((0..self.length).map(|tap| tap - self.length / 2).map(|offset| {
                        let offset =
                            if self.direction == Direction::Down { [0, offset] } else { [offset, 0] };
                        border.beside(scope, &sheet, at, offset).cast(self.dtype)
                    }))
                }))
            }
            ..=MOST_CLIMBED => self.climb(b, padded),
            _ => self.scan(b, &padded),
        }
    }

    fn combine<'a>(self, terms: impl Iterator<Item = Term<'a>>) -> Term<'a> {
        terms.reduce(|total, term| total.binary(self.op, term)).expect("a run has a tap")
    }

    /// Works out runs of 4, 16, 64 and so on, each from the one before, and pieces the whole together from those.
    fn climb(self, b: &mut Builder, padded: Padded) -> Result<Pixelwise> {
        let grid = &padded.sheet.grid;
        let mut top = Rung { length: 1, results: None };
        let mut rungs = vec![top.clone()];
        while top.length * RADIX * 2 <= self.length {
            let length = top.length * RADIX;
            let size =
                grid.size.with(self.direction, grid.size.along(self.direction) + (self.length - length));
            let results = grid.resized(size).compute(b, |scope, at| {
                self.combine((0..RADIX).map(|part| padded.read_rung(scope, &top, at, part * top.length)))
            })?;
            top = Rung { length, results: Some(results) };
            rungs.push(top.clone());
        }
        let mut pieces = Vec::new();
        let mut covered = 0;
        while covered < self.length {
            let left = self.length - covered;
            // An extreme does not mind if its last piece overlaps the one before.
            let fits = |rung: &&Rung| rung.length <= left || self.op != Binary::Add;
            let rung = rungs.iter().rfind(fits).expect("the first rung fits any rest");
            pieces.push((rung.clone(), covered.min(self.length - rung.length)));
            covered += rung.length;
        }
        Ok(pixelwise(move |scope, at| {
            self.combine(pieces.iter().map(|(rung, offset)| padded.read_rung(scope, rung, at, *offset)))
        }))
    }

    /// The method of van Herk, Gil and Werman. The axis is cut into blocks as long as the run, so that each run is
    /// the end of one block and the start of the next. Two scans give all ends and all starts.
    fn scan(self, b: &mut Builder, padded: &Padded) -> Result<Pixelwise> {
        let length = self.length;
        let ends = self.scan_blocks(b, padded, true, |scope, at, start, step| {
            padded.read(scope, at, &(start + step), 2 * length)
        })?;
        let starts = self.scan_blocks(b, padded, false, |scope, at, start, step| {
            let element = padded.read(scope, at, &(start + step + (length - 1)), 2 * length);
            // A run that fills its block takes nothing from the next. An extreme may see its last element twice.
            if self.op == Binary::Add { scope.when(vec![step - 1], element, 0) } else { element }
        })?;
        let channels = padded.sheet.grid.channels.clone();
        Ok(pixelwise(move |scope, at| {
            let position = at.along(self.direction);
            let other = if self.direction == Direction::Down { &at.x } else { &at.y };
            let channel = matches!(channels, Channels::All(_)).then(|| at.channel.clone());
            let place = [position.div_floor(length), position.modulo(length), other.clone()];
            let index: Vec<Expr> = at.frame.iter().cloned().chain(place).chain(channel).collect();
            scope.read(ends, &index).binary(self.op, scope.read(starts, &index))
        }))
    }

    /// `[frames.., blocks, steps, the other axis, channels?]`, in which each element is combined with all that come
    /// before it in its block, or after it. `element` is given a block's start and a step.
    fn scan_blocks(
        self,
        b: &mut Builder,
        padded: &Padded,
        backwards: bool,
        element: impl for<'a> FnOnce(Scope<'a>, &Point, &Expr, &Expr) -> Term<'a>,
    ) -> Result<Value> {
        let grid = &padded.sheet.grid;
        let first = grid.frames.len();
        let steps = first + 1;
        let other = if self.direction == Direction::Down { &grid.size.width } else { &grid.size.height };
        let mut shape = grid.shape();
        let blocks = grid.size.along(self.direction).div_ceil(self.length);
        shape.splice(first..first + 2, [blocks, self.length.into(), other.clone()]);
        let elements = b.compute(&shape, |scope, index| {
            let mut pixel = index.to_vec();
            pixel.splice(first..first + 3, [index[first + 2].clone(), index[first + 2].clone()]);
            element(scope, &grid.point(&pixel), &(&index[first] * self.length), &index[steps])
        })?;
        shape[steps] = (self.length - 1).into();
        Ok(b.update(elements, &shape, |scope, totals, index| {
            let at = |step: Expr| {
                let mut index = index.to_vec();
                index[steps] = if backwards { -step + (self.length - 1) } else { step };
                index
            };
            let own = at(&index[steps] + 1);
            let total =
                scope.read(totals, &at(index[steps].clone())).binary(self.op, scope.read(totals, &own));
            scope.store(totals, &own, Vec::new(), total);
        })?)
    }
}
