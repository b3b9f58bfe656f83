//! Emits several steps of a contraction from one load for each row, on a machine that multiplies by a lane.

use olc_ir::kernel::{Access, ByteOp, Type, Value};
use olc_ir::plan::Contraction;
use olc_ir::{Axis, Expr};

use super::folds::Folding;
use super::tile::{Point, Tile};
use crate::plan::vectors::words::{self, BLOCK_WORDS};

impl<'b> Tile<'_, 'b> {
    /// The roles in the fold being emitted, if it is the nest's contraction and has its own terms.
    pub fn roles_in(&self, folding: Folding) -> Option<&'b Contraction> {
        let roles = self.nest.contraction.as_ref()?;
        (roles.fold(self.body) == folding.fold && folding.terms == &folding.fold.terms[..]).then_some(roles)
    }

    /// The points of each vector of a tile, from its first row to its last.
    pub fn columns(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let axis = self.nest.schedule.vector.expect("a contraction has vectors").axis;
        let mut columns: Vec<Vec<Point>> = Vec::new();
        for point in points {
            match columns.iter_mut().find(|column| column[0].at[axis] == point.at[axis]) {
                Some(column) => column.push(point.clone()),
                None => columns.push(vec![point.clone()]),
            }
        }
        columns
    }

    /// Where the words that `point` broadcasts start, for the steps from `first` on.
    pub fn row_start(
        &mut self,
        roles: &Contraction,
        point: &Point,
        axis: Axis,
        first: &Expr,
    ) -> (Access, Type) {
        let row =
            words::along(self.body, roles.broadcast.term, axis).expect("the row's words follow each other");
        let mut point = point.clone();
        point.at[axis] = first.clone();
        let placed = self.place(&mut point, row.address);
        (self.access(row.buffer, &placed), self.ty(self.body.dtype(roles.broadcast.term), true))
    }

    /// A row's next words, in each block of a vector.
    pub fn load_row(&mut self, roles: &Contraction, point: &Point, axis: Axis, first: &Expr) -> Value {
        let (start, ty) = self.row_start(roles, point, axis, first);
        self.cx.code.b.load_blocks(&vec![start; ty.bytes() / ByteOp::BLOCK], ByteOp::BLOCK as u8, ty)
    }

    /// Whether the steps along `axis` can take their factors from lanes, and `points` leave each row a register for that.
    pub fn can_multiply_by_lane(&self, folding: Folding, points: &[Point], axis: Axis) -> bool {
        let machine = self.cx.machine;
        self.roles_in(folding).is_some_and(|roles| {
            let rows = || self.columns(points)[0].len();
            words::are_taken_by_lane(self.body, roles, axis, machine)
                && points.len() * folding.width + rows() < machine.vector_registers.into()
        })
    }

    /// Emits as many steps as a block has words. Each goes down one column after another, so that a single register
    /// holds the streamed operand.
    pub fn steps_by_lane(
        &mut self,
        folding: Folding,
        points: &[Point],
        totals: &mut [Value],
        axis: Axis,
        first: &Expr,
    ) {
        let roles = self.roles_in(folding).expect("only a contraction multiplies by lane");
        let points = self.columns(points).concat();
        let mut rows = vec![None; points.len()];
        for step in 0..BLOCK_WORDS {
            let at_step = |point: &Point| {
                let mut point = Point { slot: point.slot + step as usize % folding.turns, ..point.clone() };
                point.at[axis] = first + step;
                point
            };
            let mut lane = |this: &mut Self, number: usize| {
                let row =
                    *rows[number].get_or_insert_with(|| this.load_row(roles, &points[number], axis, first));
                this.cx.code.b.shuffle(row, row, [step as u8; BLOCK_WORDS as usize])
            };
            self.step_with(folding, points.iter().map(at_step).collect(), totals, 0, Some(&mut lane));
        }
    }
}
