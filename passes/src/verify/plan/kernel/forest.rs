//! That the routine of a forest takes every row, and that each position in its tables lies in the buffer that it is for.
//! Its code is trusted, and so is that the tables say what the forest does.

use olc_ir::graph::{FoldKind, Value};
use olc_ir::plan::{Buffer, ColumnRecord, ForestBlock, Kernel, Routine, TestRecord, TreeRecord};
use olc_ir::{DType, Expr};

use super::routines::{routine, tile};
use crate::verify::Property::Bounds;
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::prover::exact;

const ROWS: i64 = ForestBlock::ROWS as i64;
const CHUNK: i64 = ForestBlock::CHUNK as i64;
const WORD: i64 = size_of::<i32>() as i64;

/// An [`Op::Forest`](olc_ir::graph::Op::Forest).
pub struct Voting {
    pub features: Value,
    pub kind: FoldKind,
    pub output: Value,
}

impl Voting {
    pub fn check(self, judge: &mut Judge, kernel: &Kernel) -> Verdict {
        let values = &judge.plan.graph.values;
        let sums_singles = self.kind == FoldKind::Sum && values[self.features].dtype == DType::F32;
        let Routine::Forest(block) = routine(kernel)? else {
            reject!(Coverage, "it is not a forest's routine")
        };
        let [rows, width] = &values[self.features].shape[..] else {
            reject!(Shapes, "features are a matrix")
        };
        ensure!(sums_singles, Coverage, "it is not the forest that the graph has");
        judge.has_tiles(kernel, &[exact::div(rows + (ROWS - 1), ROWS)])?;
        let [number] = tile(judge, kernel)?;
        judge.is_operand(block.features, self.features)?;
        judge.is_operand(block.output, self.output)?;
        judge.is_size(&block.first_row, &(&number * ROWS))?;
        judge.is_size(&block.rows, &exact::min(rows - number * ROWS, ROWS))?;
        judge.is_size(&block.width, width)?;
        judge.is_size(&block.targets.into(), &values[self.output].shape[1])?;

        let tables = Tables::read(judge, block)?;
        let features = tables.check_columns()?;
        judge.at_most(Bounds, "the number of features that are read", &features.into(), width)?;
        let gates = tables.check_trees()?;
        let totals = if tables.weights.is_some() { ForestBlock::span(block.targets) } else { block.targets };
        judge.has_scratch(block.bins, DType::U8, &(Expr::from(tables.columns.len()) * ROWS))?;
        judge.has_scratch(block.gates, DType::U8, &(gates * ROWS).into())?;
        judge.has_scratch(block.totals, DType::F32, &(Expr::from(totals) * ROWS))
    }
}

struct Tables {
    columns: Vec<ColumnRecord>,
    trees: Vec<TreeRecord>,
    tests: Vec<TestRecord>,
    look_ups: Vec<i32>,
    /// How many weights the rows of weights have in all.
    weights: Option<i64>,
    targets: usize,
}

fn words(judge: &Judge, buffer: Buffer) -> Verdict<Vec<i32>> {
    let info = &judge.plan.buffers[buffer];
    let Some(constant) = info.constant().filter(|_| info.dtype == DType::I32) else {
        reject!(Shapes, "{buffer} is no table of words")
    };
    let words: Vec<i32> = constant.tensor().ints().map(|word| word as i32).collect();
    ensure!(info.elements == words.len() as i64, Shapes, "{buffer} has another size than its table");
    Ok(words)
}

fn records<const N: usize, R>(judge: &Judge, buffer: Buffer, record: fn([i32; N]) -> R) -> Verdict<Vec<R>> {
    Ok(words(judge, buffer)?.as_chunks().0.iter().copied().map(record).collect())
}

impl Tables {
    fn read(judge: &Judge, block: &ForestBlock) -> Verdict<Self> {
        let count = |buffer: Buffer| {
            let info = &judge.plan.buffers[buffer];
            ensure!(
                info.is_constant() && info.dtype == DType::F32,
                Shapes,
                "{buffer} is no table of weights"
            );
            Ok(info.elements.offset())
        };
        Ok(Self {
            columns: records(judge, block.columns, ColumnRecord::from_words)?,
            trees: records(judge, block.trees, TreeRecord::from_words)?,
            tests: records(judge, block.tests, TestRecord::from_words)?,
            look_ups: words(judge, block.look_ups)?,
            weights: block.weight_rows.map(count).transpose()?,
            targets: block.targets,
        })
    }

    fn has_chunks(&self, first: i32, count: i64) -> Verdict {
        let end = (i64::from(first) + count) * CHUNK + ForestBlock::MARGIN as i64;
        ensure!(first >= 0 && end <= self.look_ups.len() as i64, Bounds, "a look-up lies outside its table");
        Ok(())
    }

    /// Returns how many features a row must have.
    fn check_columns(&self) -> Verdict<i64> {
        for column in &self.columns {
            let can_be_searched = (0..=ForestBlock::MAX_LEVELS as i32).contains(&column.levels);
            ensure!(
                column.feature >= 0 && can_be_searched,
                Bounds,
                "a column has no feature, or too many levels"
            );
            self.has_chunks(
                column.table,
                (0..column.levels).map(|level| ((1 << level) + CHUNK - 1) / CHUNK).sum(),
            )?;
        }
        Ok(self.columns.iter().map(|column| i64::from(column.feature) + 1).max().unwrap_or(0))
    }

    /// Returns how many gates there must be.
    fn check_trees(&self) -> Verdict<i64> {
        let are_batches = self.weights.is_none() || self.trees.len().is_multiple_of(ForestBlock::BATCH);
        ensure!(are_batches, Coverage, "the last trees make no batch");
        let mut gates = 1;
        for tree in &self.trees {
            let Some(tests) = self.tests.get(tree.first_test as usize..tree.end_test as usize) else {
                reject!(Bounds, "a tree's tests lie outside their table")
            };
            for (test, earlier) in tests.iter().zip(0..) {
                let is_one_of = |offset: i32, count: i64| {
                    i64::from(offset) % ROWS == 0 && (0..count * ROWS).contains(&offset.into())
                };
                ensure!(is_one_of(test.column, self.columns.len() as i64), Bounds, "a test has no column");
                ensure!(
                    is_one_of(test.gate, 1 + earlier),
                    Order,
                    "a test reads a gate that is not yet written"
                );
            }
            let leaves = if tree.symmetric == 0 {
                gates = gates.max(1 + tests.len() as i64);
                1 + i64::from(tests.iter().flat_map(|test| test.leaf.to_le_bytes()).max().unwrap_or(0))
            } else {
                ensure!(tests.len() <= ForestBlock::MAX_DEPTH, Bounds, "a symmetric tree is too deep");
                1 << tests.len()
            };
            self.check_votes(tree, leaves)?;
        }
        Ok(gates)
    }

    fn check_votes(&self, tree: &TreeRecord, leaves: i64) -> Verdict {
        let chunks = i64::from(tree.chunks);
        let is_looked_up = self.weights.is_none() || tree.symmetric == 0;
        let fits = leaves <= (chunks * CHUNK).min(ForestBlock::MAX_LOOK_UP as i64);
        ensure!(fits || !is_looked_up, Bounds, "a tree has more leaves than its look-up");
        let Some(weights) = self.weights else {
            let has_targets = 0 <= tree.first_target && tree.first_target <= tree.end_target;
            ensure!(
                has_targets && tree.end_target as usize <= self.targets,
                Bounds,
                "a tree votes for no such target"
            );
            return self.has_chunks(tree.table, chunks * i64::from(tree.end_target - tree.first_target));
        };
        let last_offset = ((weights - ForestBlock::span(self.targets) as i64) * WORD).min(i32::MAX.into());
        let is_row = |offset: i64| offset % WORD == 0 && (0..=last_offset).contains(&offset);
        let are_rows = if is_looked_up {
            self.has_chunks(tree.table, chunks)?;
            (0..leaves as usize).all(|leaf| is_row(self.look_up(tree.table as usize, leaf).into()))
        } else {
            let first = i64::from(tree.table);
            is_row(first) && is_row(first + (leaves - 1) * ForestBlock::pitch(self.targets) as i64 * WORD)
        };
        ensure!(are_rows, Bounds, "a leaf's weights lie outside their table");
        Ok(())
    }

    /// The word at `position` of the look-up that starts at the chunk `table`.
    fn look_up(&self, table: usize, position: usize) -> i32 {
        let size = ForestBlock::CHUNK;
        let entry = |chunk: &[i32]| {
            let byte = |number: usize| chunk[number / 4].to_le_bytes()[number % 4];
            i32::from_le_bytes(std::array::from_fn(|plane| byte(plane * size + position % size)))
        };
        self.look_ups[table * size..]
            .chunks(size)
            .take(position / size + 1)
            .fold(0, |word, chunk| word ^ entry(chunk))
    }
}
