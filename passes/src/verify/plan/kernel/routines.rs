//! That the routines of a sort, a suppression or a transform take every row, and have the operands and the
//! scratch that their code needs. That code is trusted.

use olc_ir::graph::{self, Value};
use olc_ir::plan::{Abreast, Buffer, FourierPlan, Kernel, Routine, Rows, Sort, Stage, Suppress};
use olc_ir::{DType, Expr};

use super::enter_grid;
use crate::verify::Property::{Bounds, Coverage, Shapes};
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::views;
use crate::verify::prover::exact;

pub fn routine(kernel: &Kernel) -> Verdict<&Routine> {
    let [Stage::Routine(routine)] = &kernel.stages[..] else { reject!(Coverage, "it is not one routine") };
    Ok(routine)
}

/// A tile of a grid that must have `N` axes.
pub(super) fn tile<const N: usize>(judge: &mut Judge, kernel: &Kernel) -> Verdict<[Expr; N]> {
    let tile: Vec<Expr> = enter_grid(judge, kernel)?.into_iter().map(Expr::from).collect();
    let Ok(tile) = tile.try_into() else { reject!(Coverage, "its grid does not have {N} axes") };
    Ok(tile)
}

impl Judge<'_> {
    pub(super) fn is_operand(&mut self, buffer: Buffer, tensor: Value) -> Verdict {
        ensure!(views::of(self.plan, tensor)?.buffer == buffer, Shapes, "{buffer} does not hold {tensor}");
        self.is_row_major(tensor)
    }

    pub(super) fn is_size(&mut self, size: &Expr, wanted: &Expr) -> Verdict {
        self.equal(Shapes, "a size or a position of a routine", &self.size(size), wanted)
    }

    fn has_room(&mut self, buffer: Buffer, dtype: DType, elements: &Expr) -> Verdict {
        let info = &self.plan.buffers[buffer];
        ensure!(info.dtype == dtype, Shapes, "{buffer} has another type");
        self.at_most(Bounds, "what a routine needs of a buffer", elements, &info.elements)
    }

    pub(super) fn has_scratch(&mut self, buffer: Buffer, dtype: DType, elements: &Expr) -> Verdict {
        ensure!(self.plan.buffers[buffer].is_scratch(), NoRaces, "its tasks share {buffer}");
        self.has_room(buffer, dtype, elements)
    }

    pub(super) fn has_tiles(&mut self, kernel: &Kernel, counts: &[Expr]) -> Verdict {
        ensure!(kernel.grid.len() == counts.len(), Coverage, "its grid does not have {} axes", counts.len());
        let mut pairs = kernel.grid.iter().zip(counts);
        pairs.try_for_each(|(axis, count)| self.equal(Coverage, "the number of tasks", &axis.count, count))
    }
}

/// An [`Op::Sort`](graph::Op::Sort).
#[derive(Clone, Copy)]
pub struct Sorting {
    pub keys: Value,
    pub axis: usize,
    pub descending: bool,
    pub output: Value,
}

/// The sizes of a sort: of the axes before its own, of its own in the keys and in the output, and of those after.
struct SortSizes {
    outer: Expr,
    length: Expr,
    count: Expr,
    inner: Expr,
    is_last: bool,
}

impl Sorting {
    /// Claims that `kernels` sort each row once between them.
    pub fn check(self, judge: &mut Judge, kernels: &[&Kernel]) -> Verdict {
        let values = &judge.plan.graph.values;
        let shape = &values[self.keys].shape;
        let sizes = SortSizes {
            outer: shape[..self.axis].iter().product(),
            length: shape[self.axis].clone(),
            count: values[self.output].shape[self.axis].clone(),
            inner: shape[self.axis + 1..].iter().product(),
            is_last: self.axis + 1 == shape.len(),
        };
        // 1 while the rows are still to be sorted, and 0 once they are.
        let mut left = Expr::ONE;
        for kernel in kernels {
            match routine(kernel)? {
                Routine::SortAbreast(sort) if left == 1 => {
                    left = left - judge.scoped(|judge| self.abreast(judge, kernel, sort, &sizes))?
                }
                Routine::Sort(sort) if sizes.is_last => {
                    judge.has_tiles(kernel, &[std::mem::take(&mut left) * &sizes.outer])?;
                    judge.scoped(|judge| self.by_rows(judge, kernel, sort, &sizes))?;
                }
                _ => reject!(Coverage, "it is not the sort that the graph has"),
            }
        }
        judge.equal(Coverage, "the share of rows that no kernel sorts", &left, &Expr::ZERO)
    }

    fn by_rows(self, judge: &mut Judge, kernel: &Kernel, sort: &Sort, sizes: &SortSizes) -> Verdict {
        let [row] = tile(judge, kernel)?;
        ensure!(sort.descending == self.descending, Coverage, "it sorts the other way");
        judge.is_operand(sort.keys, self.keys)?;
        judge.is_operand(sort.output, self.output)?;
        judge.is_size(&sort.row, &row)?;
        judge.is_size(&sort.length, &sizes.length)?;
        judge.is_size(&sort.count, &sizes.count)?;
        let is_wide = judge.plan.buffers[sort.keys].dtype.bytes() > 4;
        ensure!(sort.ranks.is_some() == is_wide, Bounds, "only keys of 64 bits have ranks in scratch");
        sort.ranks.map_or(Ok(()), |ranks| judge.has_scratch(ranks, DType::I64, &sizes.length))
    }

    /// Returns 1 for the sizes at which it sorts the rows, and 0 for those at which it has no task.
    fn abreast(self, judge: &mut Judge, kernel: &Kernel, sort: &Abreast, sizes: &SortSizes) -> Verdict<Expr> {
        let SortSizes { outer, length, count, inner, is_last } = sizes;
        let lanes = judge.machine.lanes(4) as i64;
        let fits =
            judge.plan.buffers[sort.keys.buffer].dtype.bytes() <= 4 && sort.descending == self.descending;
        ensure!(fits && !kernel.grid.is_empty(), Coverage, "it is not the sort that the graph has");
        let slabs = if *is_last { &kernel.grid[0].count } else { outer };
        let rows = if *is_last { outer } else { inner };
        let share = if *is_last { slabs.clone() } else { Expr::ONE };
        judge.within("the number of times that rows are sorted", &share, &Expr::from(2))?;
        judge.has_tiles(kernel, &[slabs.clone(), exact::div(rows + (lanes - 1), lanes)])?;
        let [slab, task] = tile(judge, kernel)?;
        let first = task * lanes;
        judge.is_size(&sort.rows, &exact::min(rows - &first, lanes))?;
        judge.is_size(&sort.length, length)?;
        judge.is_size(&sort.count.into(), count)?;
        for (own, tensor, length) in [(&sort.keys, self.keys, length), (&sort.output, self.output, count)] {
            let Rows { buffer, first: start, across, along } = own;
            judge.is_operand(*buffer, tensor)?;
            judge
                .is_size(start, &if *is_last { &first * length } else { length * inner * &slab + &first })?;
            judge.is_size(across, if *is_last { length } else { &Expr::ONE })?;
            judge.is_size(along, inner)?;
        }
        Ok(share)
    }
}

pub fn suppression(judge: &mut Judge, kernel: &Kernel, op: &graph::Suppress) -> Verdict {
    let values = &judge.plan.graph.values;
    let (Routine::Suppress(own), [images, classes, length], [.., listed]) =
        (routine(kernel)?, &values[op.scores].shape[..], &values[op.output].shape[..])
    else {
        reject!(Coverage, "it is not the suppression that the graph has")
    };
    let is_alike = own.centred == op.centred && own.least_score.is_some() == op.least_score.is_some();
    ensure!(is_alike, Coverage, "it is not the suppression that the graph has");
    judge.has_tiles(kernel, &[images.clone(), classes.clone()])?;
    let [image, class] = tile(judge, kernel)?;
    let operands = [
        (own.boxes, op.boxes),
        (own.scores, op.scores),
        (own.most_overlap, op.most_overlap),
        (own.output, op.output),
    ];
    for (buffer, tensor) in operands.into_iter().chain(own.least_score.zip(op.least_score)) {
        judge.is_operand(buffer, tensor)?;
    }
    judge.is_size(&own.image, &image)?;
    judge.is_size(&own.row, &(classes * image + class))?;
    judge.is_size(&own.length, length)?;
    judge.is_size(&own.most, &(listed - 1))?;
    judge.has_scratch(own.candidates, DType::I64, length)?;
    // Boxes are kept in whole blocks.
    let fields = (length + (Suppress::block(judge.machine) - 1)) * Suppress::FIELDS;
    judge.has_scratch(own.kept, DType::F32, &fields)
}

/// An [`Op::Fourier`](graph::Op::Fourier).
#[derive(Clone, Copy)]
pub struct Transform {
    pub signal: Value,
    pub inverse: bool,
    pub output: Value,
}

impl Transform {
    /// The complex arrays in the tables, and in the scratch.
    const TABLES: i64 = 3;
    const WORK: i64 = 2;

    /// Claims that `kernel` fills the tables, and returns what it shares with the rows.
    pub fn tables<'k>(self, judge: &mut Judge, kernel: &'k Kernel) -> Verdict<&'k FourierPlan> {
        let values = &judge.plan.graph.values;
        let dtype = values[self.signal].dtype;
        let (Routine::FourierTables(plan), [_, length, _], [_, bins, _]) =
            (routine(kernel)?, &values[self.signal].shape[..], &values[self.output].shape[..])
        else {
            reject!(Coverage, "it does not fill the tables of the graph's transform")
        };
        ensure!(plan.inverse == self.inverse, Coverage, "it transforms the other way");
        judge.has_tiles(kernel, &[])?;
        judge.is_size(&plan.length, length)?;
        judge.is_size(&plan.bins, bins)?;
        // The passes work on the length if that is a power of two, and else on one that is at least two
        // vectors and less than twice the span of a convolution. A vector may start at the last point.
        let lanes = judge.machine.lanes(dtype.bytes()) as i64;
        let is_power = length.as_const().is_some_and(|length| length.count_ones() == 1);
        let points = if is_power { length.clone() } else { (length + bins - 1) * 2 };
        judge.scoped(|judge| {
            [length, bins].into_iter().for_each(|size| judge.points.assume(size.clone()));
            let mut needs = [points + lanes, Expr::from(3 * lanes)].into_iter();
            needs.try_for_each(|least| judge.at_most(Bounds, "the points of a transform", &least, &plan.room))
        })?;
        judge.has_room(plan.tables, dtype, &(&plan.room * (2 * Self::TABLES)))?;
        judge.has_scratch(plan.work, dtype, &(&plan.room * (2 * Self::WORK)))?;
        Ok(plan)
    }

    pub fn rows(self, judge: &mut Judge, kernel: &Kernel, tables: &FourierPlan) -> Verdict {
        let shape = &judge.plan.graph.values[self.signal].shape;
        let row = match routine(kernel)? {
            Routine::Fourier { plan, row } if plan == tables => row,
            _ => reject!(Coverage, "it is not the transform whose tables were filled"),
        };
        judge.has_tiles(kernel, &shape[..1])?;
        let [number] = tile(judge, kernel)?;
        judge.is_operand(row.signal, self.signal)?;
        judge.is_operand(row.output, self.output)?;
        judge.is_size(&row.number, &number)?;
        judge.is_size(&row.parts, &shape[2])
    }
}
