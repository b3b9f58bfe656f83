//! Plans the primitives that are not computes. Each runs row by row, in code that is written for it.

use olc_ir::graph::{self, Forest, Value, ValueInfo};
use olc_ir::plan::{
    Abreast, Buffer, ColumnRecord, Cost, ForestBlock, FourierPlan, FourierRow, Grid, Kernel, NodeId, Room,
    Routine, Rows, Sort, Space, Stage, Suppress, TestRecord, TreeRecord, Work,
};
use olc_ir::{DType, Expr, Machine, Tensor};

use super::kernels;
use super::storage::Storage;
use crate::estimate;
use crate::plan::layout::LaidOut;
use crate::specialise::sorts;
use crate::specialise::trees::binned::Tables;

/// A last axis is sorted abreast up to this length, and a quarter as much more for each key that is picked.
const SHORT_ROW: i64 = 128;
/// About how many operations ranking takes for each key.
const RANKING: i64 = 16;

pub struct Routines<'a> {
    pub laid_out: &'a LaidOut,
    pub machine: &'a Machine,
    pub storage: &'a mut Storage,
    pub node: NodeId,
}

impl Routines<'_> {
    fn buffer(&self, value: Value) -> Buffer {
        self.laid_out.buffer(value)
    }

    fn info(&self, value: Value) -> &ValueInfo {
        &self.laid_out.graph.values[value]
    }

    /// The room that `value` needs.
    fn room(&self, value: Value) -> Room {
        Room { buffer: self.buffer(value), elements: self.laid_out.view(value).room.clone() }
    }

    fn size(&self, value: Value, from_end: usize) -> Expr {
        let shape = &self.info(value).shape;
        shape[shape.len() - from_end].clone()
    }

    /// The number of rows, which lie along all but the last `inner` axes.
    fn rows(&self, value: Value, inner: usize) -> Expr {
        self.info(value).shape.iter().rev().skip(inner).product()
    }

    fn bytes(&self, values: &[Value]) -> Expr {
        values.iter().map(|&value| self.info(value)).map(|info| info.count() * info.dtype.bytes()).sum()
    }

    /// A kernel that runs `routine` for each tile of `grid`.
    fn kernel(&self, mut routine: Routine, grid: Vec<Grid>, writes: Room, cost: Cost) -> Kernel {
        Kernel {
            parallel: grid.iter().any(|axis| axis.count != 1)
                && self.machine.costs.worth_sharing(estimate::size(&cost.operations)),
            grid,
            scratch: kernels::scratch(routine.references().scratch.into_iter().map(|own| *own)),
            writes: vec![writes],
            kinds: vec![routine.kind()],
            cost,
            ..kernels::kernel(Work::Routine(self.node), vec![Stage::Routine(routine.into())])
        }
    }

    /// Where open sizes decide whether rows are sorted abreast, there are two kernels, of which one has no tasks.
    pub fn sort(&mut self, keys: Value, axis: usize, descending: bool, output: Value) -> Vec<Kernel> {
        let shape = self.info(keys).shape.clone();
        let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product::<Expr>());
        let length = shape[axis].clone();
        let count = self.info(output).shape[axis].clone();
        let lanes = self.machine.lanes(4) as i64;
        let is_last = axis + 1 == shape.len();
        let can_run_abreast = sorts::can_run_abreast(&self.laid_out.graph, keys, &count);
        assert!(is_last || can_run_abreast, "the axis of the sort has been moved to the end");
        let is_abreast = match can_run_abreast {
            true if is_last => {
                (&outer - lanes / 2).step() * (&count * (SHORT_ROW / 4) + SHORT_ROW - &length).step()
            }
            fits => i64::from(fits).into(),
        };
        let [task, slab] = ["row", "slab"].map(|name| self.storage.add_symbol(name));
        let mut kernels = Vec::new();
        if is_abreast != 0 {
            let first = Expr::from(task) * lanes;
            let locate = |value: Value, length: &Expr| {
                let buffer = self.buffer(value);
                match is_last {
                    true => Rows { buffer, first: &first * length, across: length.clone(), along: Expr::ONE },
                    false => Rows {
                        buffer,
                        first: length * &inner * slab + &first,
                        across: Expr::ONE,
                        along: inner.clone(),
                    },
                }
            };
            let [slabs, rows] = if is_last { [&Expr::ONE, &outer] } else { [&outer, &inner] };
            let abreast = Abreast {
                keys: locate(keys, &length),
                output: locate(output, &count),
                descending,
                rows: (rows - &first).at_most(lanes),
                length: length.clone(),
                count: count.offset() as usize,
            };
            let grid = vec![
                Grid { sym: slab, count: slabs * &is_abreast },
                Grid { sym: task, count: rows.div_ceil(lanes) },
            ];
            kernels.push(self.sorting(Routine::SortAbreast(abreast), grid, &is_abreast, [keys, output]));
        }
        if is_abreast != 1 {
            let is_wide = self.info(keys).dtype.bytes() > 4;
            let ranks = is_wide.then(|| self.storage.add_scratch(DType::I64, length.clone()));
            let sort = Sort {
                keys: self.buffer(keys),
                output: self.buffer(output),
                descending,
                row: task.into(),
                length,
                count,
                ranks,
            };
            let applies = Expr::ONE - is_abreast;
            let grid = vec![Grid { sym: task, count: &applies * outer }];
            kernels.push(self.sorting(Routine::Sort(sort), grid, &applies, [keys, output]));
        }
        kernels
    }

    /// One of the kernels of a sort, which does the work where `applies` is 1.
    fn sorting(
        &self,
        routine: Routine,
        grid: Vec<Grid>,
        applies: &Expr,
        [keys, output]: [Value; 2],
    ) -> Kernel {
        let whole = Cost {
            operations: self.info(keys).count() * RANKING,
            bytes: self.bytes(&[keys, output]),
            ..Cost::default()
        };
        let mut kernel = self.kernel(routine, grid, self.room(output), whole);
        kernel.cost.operations = applies * &kernel.cost.operations;
        kernel.cost.bytes = applies * &kernel.cost.bytes;
        kernel
    }

    pub fn suppress(&mut self, op: &graph::Suppress) -> Kernel {
        let [images, classes, length] = [3, 2, 1].map(|from_end| self.size(op.scores, from_end));
        let [image, class] = ["image", "class"].map(|name| self.storage.add_symbol(name));
        // Data may decide how many boxes are kept, so the scratch has room for all.
        let fields = (&length + Suppress::block(self.machine)) * Suppress::FIELDS;
        let suppress = Suppress {
            boxes: self.buffer(op.boxes),
            centred: op.centred,
            scores: self.buffer(op.scores),
            most_overlap: self.buffer(op.most_overlap),
            least_score: op.least_score.map(|least| self.buffer(least)),
            output: self.buffer(op.output),
            image: image.into(),
            row: &classes * image + class,
            most: self.size(op.output, 1) - 1,
            candidates: self.storage.add_scratch(DType::I64, length.clone()),
            kept: self.storage.add_scratch(DType::F32, fields),
            length,
        };
        let grid = vec![Grid { sym: image, count: images }, Grid { sym: class, count: classes }];
        let operations = self.info(op.scores).count() * RANKING;
        let cost = Cost { operations, bytes: self.bytes(&[op.boxes, op.scores]), ..Cost::default() };
        self.kernel(Routine::Suppress(suppress), grid, self.room(op.output), cost)
    }

    /// Each block of rows is a task.
    pub fn forest(&mut self, features: Value, forest: &Forest, output: Value) -> Kernel {
        let rows = self.size(features, 2);
        let targets = self.size(output, 1).offset() as usize;
        let tables = Tables::new(forest, targets);
        let totals = if tables.weight_rows.is_some() { ForestBlock::span(targets) } else { targets };
        let number = self.storage.add_symbol("block");
        let first_row = Expr::from(number) * ForestBlock::ROWS;
        let mut words = |words: Vec<i32>| {
            let count = words.len();
            self.storage.add_table(Tensor::from_ints(DType::I32, &[count], words.into_iter().map(i64::from)))
        };
        let columns = words(tables.columns.iter().copied().flat_map(ColumnRecord::words).collect());
        let trees = words(tables.trees.iter().copied().flat_map(TreeRecord::words).collect());
        let tests = words(tables.tests.iter().copied().flat_map(TestRecord::words).collect());
        let look_ups = words(tables.look_ups);
        let weights =
            tables.weight_rows.map(|weights| Tensor::from_floats(DType::F32, &[weights.len()], weights));
        let mut for_each_row =
            |dtype: DType, count: usize| self.storage.add_scratch(dtype, (count * ForestBlock::ROWS).into());
        let block = ForestBlock {
            bins: for_each_row(DType::U8, tables.columns.len()),
            gates: for_each_row(DType::U8, tables.gates),
            totals: for_each_row(DType::F32, totals),
            features: self.buffer(features),
            output: self.buffer(output),
            rows: (&rows - &first_row).at_most(ForestBlock::ROWS),
            first_row,
            width: self.size(features, 1),
            targets,
            columns,
            trees,
            tests,
            look_ups,
            weight_rows: weights.map(|weights| self.storage.add_table(weights)),
        };
        let steps: i32 = tables.columns.iter().map(|column| column.levels).sum();
        let operations = &rows * (steps as usize + tables.tests.len() + tables.trees.len());
        let cost = Cost { operations, bytes: self.bytes(&[features, output]), ..Cost::default() };
        let grid = vec![Grid { sym: number, count: rows.div_ceil(ForestBlock::ROWS) }];
        self.kernel(Routine::Forest(block), grid, self.room(output), cost)
    }

    /// A kernel that fills the tables, and one that transforms the rows.
    pub fn fourier(&mut self, signal: Value, inverse: bool, output: Value) -> [Kernel; 2] {
        /// Room for a vector past the end, which also keeps the arrays out of each other's cache sets.
        const MARGIN: i64 = 80;
        /// The passes that an open length is taken to need.
        const TYPICAL_PASSES: u32 = 10;
        let dtype = self.info(signal).dtype;
        let length = self.size(signal, 2);
        let bins = self.size(output, 2);
        // A convolution works on a power of two that is less than twice its span.
        let is_power = length.as_const().is_some_and(|length| length.count_ones() == 1);
        let points = if is_power { length.clone() } else { (&length + &bins) * 2 };
        let room = points.div_ceil(Machine::CACHE_LINE) * Machine::CACHE_LINE + MARGIN;
        let tables = self.storage.add_buffer(Space::Workspace, dtype, &room * 6);
        let work = self.storage.add_scratch(dtype, &room * 4);
        let plan = FourierPlan { inverse, length, bins, room, tables, work };
        let number = self.storage.add_symbol("row");
        let row = FourierRow {
            signal: self.buffer(signal),
            output: self.buffer(output),
            number: number.into(),
            parts: self.size(signal, 1),
        };
        let rows = self.rows(signal, 2);
        let passes = points.as_const().and_then(i64::checked_ilog2).unwrap_or(TYPICAL_PASSES);
        let cost = |operations: Expr, bytes: Expr| Cost {
            double_operations: if dtype == DType::F64 { operations.clone() } else { Expr::ZERO },
            operations,
            bytes,
            ..Cost::default()
        };
        let each_row = &points * i64::from(5 * passes);
        let info = &self.storage.buffers[tables];
        let filled = Room { buffer: tables, elements: info.elements.clone() };
        let filling = cost(if is_power { points * 3 } else { each_row.clone() }, info.bytes());
        let transforming = cost(&rows * each_row, self.bytes(&[signal, output]));
        let grid = vec![Grid { sym: number, count: rows }];
        [
            self.kernel(Routine::FourierTables(plan.clone()), Vec::new(), filled, filling),
            self.kernel(Routine::Fourier { plan, row }, grid, self.room(output), transforming),
        ]
    }
}
