//! Sums the votes of all trees for a block of rows, and writes them out.

use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Elem, Value};
use olc_ir::plan::{ForestBlock, TreeField, TreeRecord};

use super::leaves::{self, Tests};
use super::vectors::zip;
use super::{Block, CHUNK_BYTES, WORD, item, number, times, word};
use crate::generate::routines::{choose, each};

const ROWS: usize = ForestBlock::ROWS;
/// The vectors of a row of weights are added in a loop if there are more than this.
const MAX_UNROLLED: usize = 4;

/// The distances between totals, in bytes.
struct Strides {
    row: usize,
    target: usize,
}

pub fn sum(b: &mut Builder, block: &Block) {
    leaves::open_gate(b, block);
    let strides = match block.weight_rows {
        None => {
            clear_totals(b, block, block.targets);
            by_look_ups(b, block);
            Strides { row: WORD, target: ROWS * WORD }
        }
        Some(weights) => {
            let span = ForestBlock::span(block.targets);
            clear_totals(b, block, span);
            by_rows(b, block, weights);
            Strides { row: span * WORD, target: WORD }
        }
    };
    each_row(b, block, |b, row| {
        let totals = item(b, block.totals, row, strides.row);
        let results = item(b, block.output, row, block.targets * WORD);
        times(b, block.targets, |b, target| {
            let from = item(b, totals, target, strides.target);
            let to = item(b, results, target, WORD);
            let total = b.load(word(from, 0), 1);
            b.store(word(to, 0), total);
        });
    });
}

fn each_row(b: &mut Builder, block: &Block, body: impl FnOnce(&mut Builder, Value)) {
    let start = b.index(0);
    each(b, start, block.rows, 1, body);
}

fn clear_totals(b: &mut Builder, block: &Block, per_row: usize) {
    let vectors = block.vectors;
    let zeros = vec![vectors.filled(b, 0); vectors.per_block()];
    times(b, per_row * WORD, |b, part| {
        let address = item(b, block.totals, part, ROWS);
        vectors.store(b, address, &zeros);
    });
}

fn tree_record(b: &mut Builder, trees: Value, tree: Value) -> Value {
    item(b, trees, tree, TreeRecord::WORDS * WORD)
}

/// The look-ups of a tree.
struct LookUps {
    first: Value,
    chunks: Value,
}

impl LookUps {
    fn of(b: &mut Builder, block: &Block, tree: Value) -> Self {
        let first_chunk = number(b, tree, TreeField::Table as usize);
        let chunks = number(b, tree, TreeField::Chunks as usize);
        Self { first: item(b, block.look_ups, first_chunk, CHUNK_BYTES), chunks }
    }
}

/// The totals of a target have the rows in their lanes.
fn by_look_ups(b: &mut Builder, block: &Block) {
    let vectors = block.vectors;
    let reached = b.stack(ROWS as u32);
    times(b, block.trees.count, |b, number_of_tree| {
        let tree = tree_record(b, block.trees.address, number_of_tree);
        let tests = Tests::of(b, tree);
        let is_symmetric = leaves::is_symmetric(b, tree);
        either(
            b,
            is_symmetric,
            |b| leaves::by_bits(b, block, tests, reached),
            |b| leaves::by_gates(b, block, tests, reached),
        );
        let LookUps { first, chunks } = LookUps::of(b, block, tree);
        let first_target = number(b, tree, TreeField::FirstTarget as usize);
        let end_target = number(b, tree, TreeField::EndTarget as usize);
        b.for_each(first_target, end_target, &[first], |b, target, table| {
            let totals = item(b, block.totals, target, ROWS * WORD);
            vectors.each_group(b, block.rows, |b, row| {
                let own_leaves = b.offset(reached, row);
                let own_totals = item(b, totals, row, WORD);
                let picks = vectors.load_group(b, own_leaves);
                for (position, bits) in vectors.look_up(b, table[0], chunks, &picks).into_iter().enumerate() {
                    let weights = b.bitcast(bits, Elem::F32);
                    add_to(b, vectors.place(DType::F32, own_totals, position), weights);
                }
            });
            vec![item(b, table[0], chunks, CHUNK_BYTES)]
        });
    });
}

/// The totals of a row have the targets in their lanes.
fn by_rows(b: &mut Builder, block: &Block, weights: Value) {
    let batch = ForestBlock::BATCH;
    let offsets = b.stack((batch * ROWS * WORD) as u32);
    let lanes = if block.targets == 1 { 1 } else { block.vectors.ty.lanes };
    let vector_bytes = usize::from(lanes) * WORD;
    times(b, block.trees.count / batch, |b, number_of_batch| {
        let trees = item(b, block.trees.address, number_of_batch, batch * TreeRecord::WORDS * WORD);
        times(b, batch, |b, member| {
            let tree = tree_record(b, trees, member);
            let own_offsets = item(b, offsets, member, ROWS * WORD);
            let is_symmetric = leaves::is_symmetric(b, tree);
            either(
                b,
                is_symmetric,
                |b| count_offsets(b, block, tree, own_offsets),
                |b| look_up_offsets(b, block, tree, own_offsets),
            );
        });
        each_row(b, block, |b, row| {
            let own_offsets = item(b, offsets, row, WORD);
            let totals = item(b, block.totals, row, ForestBlock::span(block.targets) * WORD);
            let row_of = |member: usize| {
                let offset = number(b, own_offsets, member * ROWS);
                b.offset(weights, offset)
            };
            let rows: Vec<Value> = (0..batch).map(row_of).collect();
            let add_vector = |b: &mut Builder, vector: Value| {
                let place = |b: &mut Builder, row: Value| {
                    Access::new(DType::F32, item(b, row, vector, vector_bytes), 0)
                };
                let first = place(b, rows[0]);
                let mut sum = b.load(first, lanes);
                for &row in &rows[1..] {
                    let next = place(b, row);
                    let term = b.load(next, lanes);
                    sum = b.add(sum, term);
                }
                let total = place(b, totals);
                add_to(b, total, sum);
            };
            match block.targets.div_ceil(lanes.into()) {
                count if count > MAX_UNROLLED => times(b, count, add_vector),
                count => (0..count as i64).for_each(|vector| {
                    let vector = b.index(vector);
                    add_vector(b, vector);
                }),
            }
        });
    });
}

/// Stores the offset of the weights that each row gets from a symmetric tree, whose leaves may need two bytes.
fn count_offsets(b: &mut Builder, block: &Block, tree: Value, offsets: Value) {
    let vectors = block.vectors;
    let [high, low] = [(); 2].map(|()| b.stack(ROWS as u32));
    let Tests { first, end } = Tests::of(b, tree);
    let last_byte = b.binary_imm(Binary::Sub, end, u8::BITS.into());
    let middle = b.binary(Binary::Max, first, last_byte);
    leaves::by_bits(b, block, Tests { first, end: middle }, high);
    leaves::by_bits(b, block, Tests { first: middle, end }, low);
    let start = vectors.load_splat(b, tree, TreeField::Table as usize);
    let zero = vectors.filled(b, 0);
    let pitch = ForestBlock::pitch(block.targets) * WORD;
    for vector in 0..vectors.per_block() {
        let bytes = [vectors.load(b, low, vector), vectors.load(b, high, vector), zero, zero];
        let own = zip(b, bytes).map(|leaves| {
            let distance = match pitch.is_power_of_two() {
                true => b.binary_imm(Binary::Shl, leaves, pitch.ilog2().into()),
                false => b.binary_imm(Binary::Mul, leaves, pitch as i64),
            };
            b.add(start, distance)
        });
        let place = b.offset_imm(offsets, (vector * vectors.bytes() * WORD) as i64);
        vectors.store(b, place, &own);
    }
}

/// The same for any other tree.
fn look_up_offsets(b: &mut Builder, block: &Block, tree: Value, offsets: Value) {
    let vectors = block.vectors;
    let reached = b.stack(ROWS as u32);
    let tests = Tests::of(b, tree);
    leaves::by_gates(b, block, tests, reached);
    let LookUps { first, chunks } = LookUps::of(b, block, tree);
    vectors.each_group(b, block.rows, |b, row| {
        let own_leaves = b.offset(reached, row);
        let picks = vectors.load_group(b, own_leaves);
        let found = vectors.look_up(b, first, chunks, &picks);
        let place = item(b, offsets, row, WORD);
        vectors.store(b, place, &found);
    });
}

fn add_to(b: &mut Builder, place: Access, weights: Value) {
    let lanes = b.ty(weights).lanes;
    let total = b.load(place, lanes);
    let total = b.add(weights, total);
    b.store(place, total);
}

/// A branch with no results.
fn either(
    b: &mut Builder,
    condition: Value,
    then: impl FnOnce(&mut Builder),
    otherwise: impl FnOnce(&mut Builder),
) {
    choose(
        b,
        condition,
        |b| {
            then(b);
            []
        },
        |b| {
            otherwise(b);
            []
        },
    );
}
