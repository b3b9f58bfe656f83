//! The sum, the least or the greatest of a run of neighbours along one axis, at a cost that has a ceiling.
//!
//! No form subtracts, so a sum of floats is as accurate as any, and an infinity reaches only its own windows.

use olc_ir::graph::{Binary, Builder, Scope, Term};
use olc_ir::{DType, Expr};

use crate::error::Result;
use crate::pixels::{Border, Direction, Grid, Pixelwise, Point, Sheet, Size, pixelwise};

/// The most taps along one axis that are terms of one formula.
pub const MOST_WRITTEN_OUT: i64 = 11;
/// How many runs of one rung of a ladder make one of the next.
const RADIX: i64 = 4;
/// The longest run along a row that climbs a ladder. Up to here that is cheaper than blocks, whose reads have gaps.
const MOST_CLIMBED: i64 = 127;
/// How many neighbouring runs share their work.
const BLOCK: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub direction: Direction,
    pub length: i64,
    /// `Add`, `Min` or `Max`.
    pub op: Binary,
    /// The type that the elements are combined in.
    pub dtype: DType,
}

/// Elements along the axis, whose positions count from the start of the first run.
#[derive(Clone)]
struct Line {
    sheet: Sheet,
    border: Border,
    /// How many positions lie before the sheet.
    before: i64,
    /// How far outside the sheet a position may lie.
    reach: i64,
}

/// The results of the runs of one length that start at each position.
#[derive(Clone)]
struct Rung {
    length: i64,
    results: Line,
}

impl Line {
    /// One that is never read outside its sheet.
    fn inside(sheet: Sheet) -> Self {
        Self { sheet, border: Border::Repeat, before: 0, reach: 0 }
    }
}

impl Run {
    /// The result for the run around each element of `sheet`.
    pub fn over(self, b: &mut Builder, sheet: &Sheet, border: &Border) -> Result<Pixelwise> {
        let before = self.length / 2;
        let line = |reach: i64| Line { sheet: sheet.clone(), border: border.clone(), before, reach };
        match self.length {
            ..=MOST_WRITTEN_OUT => Ok(self.written_out(line(before))),
            ..=MOST_CLIMBED if self.direction == Direction::Across => self.climb(b, line(before)),
            _ => self.in_blocks(b, &line(before + BLOCK), sheet.grid.size.along(self.direction)),
        }
    }

    fn combine<'a>(self, terms: impl Iterator<Item = Term<'a>>) -> Term<'a> {
        terms.reduce(|total, term| total.binary(self.op, term)).expect("a run has a tap")
    }

    /// The element of `line` at `step` times the position of `at`, plus `offset`.
    fn read<'a>(self, scope: Scope<'a>, line: &Line, at: &Point, step: i64, offset: i64) -> Term<'a> {
        let at = at.with(self.direction, at.along(self.direction) * step + (offset - line.before));
        line.border
            .read(scope, &line.sheet, &at, &Size::new(0, 0).with(self.direction, line.reach))
            .cast(self.dtype)
    }

    /// That of `line`, with `count` positions along the axis.
    fn grid(self, line: &Line, count: Expr) -> Grid {
        line.sheet.grid.resized(line.sheet.grid.size.with(self.direction, count))
    }

    fn written_out(self, line: Line) -> Pixelwise {
        let own = |tap: i64| Line { reach: line.reach.min((tap - line.before).abs()), ..line.clone() };
        let taps: Vec<Line> = (0..self.length).map(own).collect();
        pixelwise(move |scope, at| {
            self.combine((0..).zip(&taps).map(|(tap, line)| self.read(scope, line, at, 1, tap)))
        })
    }

    /// Works out runs of 4 and of 16, each from the one before, and pieces the whole together from those.
    fn climb(self, b: &mut Builder, line: Line) -> Result<Pixelwise> {
        let count = line.sheet.grid.size.along(self.direction).clone();
        let mut top = Rung { length: 1, results: line };
        let mut rungs = vec![top.clone()];
        while top.length * RADIX * 2 <= self.length {
            let length = top.length * RADIX;
            let results =
                self.grid(&top.results, &count + (self.length - length)).compute(b, |scope, at| {
                    self.combine(
                        (0..RADIX).map(|part| self.read(scope, &top.results, at, 1, part * top.length)),
                    )
                })?;
            top = Rung { length, results: Line::inside(results) };
            rungs.push(top.clone());
        }
        let mut pieces = Vec::new();
        let mut covered = 0;
        while covered < self.length {
            // An extreme does not mind if its last piece overlaps the one before.
            let fits = |rung: &&Rung| rung.length <= self.length - covered || self.op != Binary::Add;
            let rung = rungs.iter().rfind(fits).expect("the first rung fits any rest");
            pieces.push((rung.results.clone(), covered.min(self.length - rung.length)));
            covered += rung.length;
        }
        Ok(pixelwise(move |scope, at| {
            self.combine(pieces.iter().map(|(results, offset)| self.read(scope, results, at, 1, *offset)))
        }))
    }

    /// The first `count` runs of `line`, a block of them at a time, after van Herk, Gil and Werman.
    ///
    /// The runs of a block share their middle. Each adds the end of the block's own elements, and the start of those
    /// that follow the middle. Both are running totals, so a run costs two reads, whatever its length.
    fn in_blocks(self, b: &mut Builder, line: &Line, count: &Expr) -> Result<Pixelwise> {
        let middles = self.middles(b, line, count.div_ceil(BLOCK))?;
        let part = |step: i64| {
            let results = middles.grid.compute(b, |scope, at| {
                let read = |offset: i64| self.read(scope, line, at, BLOCK, offset);
                let after = (self.length..self.length + step).map(read);
                let rest = self.combine([middles.read(scope, at)].into_iter().chain(after));
                self.combine((step..BLOCK).rev().map(read)).binary(self.op, rest)
            });
            results.map(|results| results.value)
        };
        let parts = (0..BLOCK).map(part).collect::<Result<Vec<_>>>()?;
        let axis = middles.grid.frames.len() + if self.direction == Direction::Down { 1 } else { 2 };
        let results = b.stack(&parts, axis)?;
        Ok(pixelwise(move |scope, at| {
            let position = at.along(self.direction);
            let mut index = middles.grid.index(&at.with(self.direction, position.div_floor(BLOCK)));
            index.insert(axis, position.modulo(BLOCK));
            scope.read(results, &index)
        }))
    }

    /// What all the runs of each block have. Most of that is a run of the totals of whole blocks, which are few.
    fn middles(self, b: &mut Builder, line: &Line, blocks: Expr) -> Result<Sheet> {
        let coarse = Self { length: self.length / BLOCK - 1, ..self };
        let mut of_totals = None;
        if coarse.length > 0 {
            let totals = self.grid(line, &blocks + (coarse.length - 1)).compute(b, |scope, at| {
                self.combine((BLOCK..2 * BLOCK).map(|offset| self.read(scope, line, at, BLOCK, offset)))
            })?;
            of_totals = Some(match coarse.length {
                ..=MOST_WRITTEN_OUT => coarse.written_out(Line::inside(totals)),
                _ => coarse.in_blocks(b, &Line { reach: BLOCK, ..Line::inside(totals) }, &blocks)?,
            });
        }
        self.grid(line, blocks).compute(b, |scope, at| {
            let rest = (self.length / BLOCK * BLOCK..self.length)
                .map(|offset| self.read(scope, line, at, BLOCK, offset));
            self.combine(of_totals.iter().map(|of_totals| of_totals(scope, at)).chain(rest))
        })
    }
}
