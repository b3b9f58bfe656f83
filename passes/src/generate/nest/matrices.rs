//! Emits the steps of a contraction that multiplies 2x2 matrices of words.
//!
//! One instruction takes two steps, for two rows and half the columns of a vector. So while the sum lasts, two points
//! that lie one above the other share their two accumulators: the upper has the first half of the columns, and the
//! lower the second. A [paired](olc_ir::plan::Panels::paired) panel holds those halves where two steps would lie. Each
//! step is then an ordinary one, for the upper points or the lower.

use olc_ir::kernel::{Access, Builder, Elem, Op, Type, Value};
use olc_ir::plan::{Buffer, Microkernel};
use olc_ir::scalar::Bytes;
use olc_ir::{Axis, DType, Expr};

use super::folds::Folding;
use super::tile::{Point, Tile};
use crate::generate::index::Code;
use crate::plan::vectors::words::BLOCK_WORDS;

/// Where a pair of rows keeps its sums.
#[derive(Clone, Copy)]
struct Arrangement {
    lanes: u8,
    /// Whether the rows are the instruction's second operand, so that each matrix is transposed.
    is_transposed: bool,
}

impl Arrangement {
    /// The lane of a column's sum, with those of the second accumulator after those of the first.
    fn lane(self, row: u8, column: u8) -> u8 {
        let within = if self.is_transposed { 2 * (column % 2) + row } else { 2 * row + column % 2 };
        column / 2 * 4 + within
    }

    fn to_matrices(self, b: &mut Builder, [upper, lower]: [Value; 2]) -> [Value; 2] {
        if upper == lower && b.as_bits(upper).is_some() {
            return [upper; 2];
        }
        let mut sources: Vec<u8> = (0..2 * self.lanes).collect();
        sources.sort_by_key(|source| self.lane(source / self.lanes, source % self.lanes));
        let (first, second) = sources.split_at(self.lanes.into());
        [first, second].map(|picks| b.shuffle(upper, lower, picks.iter().copied()))
    }

    fn to_rows(self, b: &mut Builder, [first, second]: [Value; 2]) -> [Value; 2] {
        [0, 1].map(|row| b.shuffle(first, second, (0..self.lanes).map(|column| self.lane(row, column))))
    }
}

impl Tile<'_, '_> {
    /// Whether the nest's contraction takes matrices wherever no guard divides its tile.
    pub fn has_matrices(&self) -> bool {
        self.nest.takes_matrices() && self.nest.panels().is_some_and(|panels| panels.paired)
    }

    /// The positions among a fold's terms of the operands that a microkernel takes first and second.
    pub fn sides(&self, folding: Folding) -> [usize; 2] {
        let is_symmetric =
            folding.microkernel.and_then(Microkernel::dot).is_some_and(|dot| dot.left == dot.right);
        match self.roles_in(folding).filter(|_| self.sums_are_matrices && is_symmetric) {
            Some(roles) if folding.terms[0] != roles.broadcast.term => [1, 0],
            Some(_) => [0, 1],
            None => folding.fold.bytes().map_or([0, 1], Bytes::sides),
        }
    }

    /// Has `emit` go on with the sums of `points` as matrices. It gets the two points of each pair side by side, and a
    /// row that is left over paired with itself.
    pub fn in_pairs(
        &mut self,
        folding: Folding,
        points: &[Point],
        totals: &mut [Value],
        emit: impl FnOnce(&mut Self, Vec<Point>, &mut [Value]),
    ) {
        let roles = self.roles_in(folding).expect("only a contraction takes matrices");
        self.sums_are_matrices = true;
        let is_transposed = folding.terms[self.sides(folding)[0]] != roles.broadcast.term;
        let arrangement = Arrangement { lanes: self.lanes, is_transposed };
        let columns = self.columns(points);
        let pairs: Vec<&[Point]> = columns.iter().flat_map(|column| column.chunks(2)).collect();
        let mut paired = Vec::new();
        let mut sums = Vec::new();
        for pair in &pairs {
            let both = [&pair[0], &pair[pair.len() - 1]];
            paired.extend(
                both.into_iter().zip(sums.len()..).map(|(point, slot)| Point { slot, ..point.clone() }),
            );
            sums.extend(arrangement.to_matrices(&mut self.cx.code.b, both.map(|point| totals[point.slot])));
        }
        emit(self, paired, &mut sums);
        self.sums_are_matrices = false;
        for (pair, &matrices) in pairs.iter().zip(sums.as_chunks().0) {
            let rows = arrangement.to_rows(&mut self.cx.code.b, matrices);
            pair.iter().zip(rows).for_each(|(point, row)| totals[point.slot] = row);
        }
    }

    /// Emits two steps from `first`, or as many as a block has words.
    pub fn matrix_steps(
        &mut self,
        folding: Folding,
        points: &[Point],
        totals: &mut [Value],
        axis: Axis,
        first: &Expr,
        steps: i64,
    ) {
        let roles = self.roles_in(folding).expect("only a contraction takes matrices");
        let lanes = self.lanes;
        let pairs: &[[Point; 2]] = points.as_chunks().0;
        let matrices = |pair: &[Point; 2]| {
            let [upper, lower] = pair.each_ref().map(|point| match steps {
                BLOCK_WORDS => self.load_row(roles, point, axis, first),
                _ => {
                    let (start, ty) = self.row_start(roles, point, axis, first);
                    two_words(&mut self.cx.code.b, start, ty)
                }
            });
            let pick = move |word: u8, lane: u8| lane / 4 * 4 + word + lane % 2 + lane / 2 % 2 * lanes;
            [0, 2].map(|word| self.cx.code.b.shuffle(upper, lower, (0..lanes).map(|lane| pick(word, lane))))
        };
        let rows: Vec<[Value; 2]> = pairs.iter().map(matrices).collect();
        for step in 0..steps {
            let at_step = |pair: &[Point; 2]| {
                let mut point = pair[step as usize % 2].clone();
                point.at[axis] = first + step;
                point
            };
            let mut matrix = |_: &mut Self, pair: usize| rows[pair][step as usize / 2];
            self.step_with(folding, pairs.iter().map(at_step).collect(), totals, 0, Some(&mut matrix));
        }
    }

    /// Loads from `buffer` if it is a paired panel, and it is known which step of a pair `point` is at.
    pub fn load_paired(&mut self, point: &Point, buffer: Buffer, placed: &Expr, ty: Type) -> Option<Value> {
        let roles = self.nest.contraction.as_ref()?;
        roles.panels.as_ref().filter(|panels| panels.paired && panels.buffer == buffer && ty.is_vector())?;
        let step = point.at[*roles.fold(self.body).axes.last()?].modulo(2).as_const()?;
        let start = self.as_linear(placed)?.0 - step;
        let is_whole = self.sums_are_matrices;
        let mut half = |number: i64| {
            self.load_placed(buffer, &(&start + number * i64::from(ty.lanes) + Code::lane()), None, ty)
        };
        if is_whole {
            return Some(half(step));
        }
        let [first, second] = [0, 1].map(half);
        Some(self.cx.code.b.shuffle(first, second, (0..ty.lanes).map(|lane| 2 * lane + step as u8)))
    }
}

/// The two words at `start`, over and over.
fn two_words(b: &mut Builder, start: Access, ty: Type) -> Value {
    let pairs = b.shared(Op::LoadSplat(Access { format: DType::I64, ..start }), ty.reinterpreted(Elem::I64));
    b.reinterpret(pairs, ty.elem)
}
