//! Emits the routine that takes [a block of rows](ForestBlock) through a forest.
//!
//! It finds the [`bins`] of all columns, and then the [`leaves`] and the [`votes`] of one tree after another. Its
//! [`vectors`] have a byte for each row. Rows past the end of a short block have any bins, and no one reads their totals.

mod bins;
mod leaves;
mod vectors;
mod votes;

use olc_ir::kernel::{Access, Binary, Builder, Elem, Value};
use olc_ir::plan::{Buffer, ColumnRecord, ForestBlock, TreeRecord};
use olc_ir::{DType, Expr};

use self::vectors::Vectors;
use super::locate;
use crate::generate::context::Context;

/// The bytes of a word, and of a chunk of a look-up.
const WORD: usize = size_of::<i32>();
const CHUNK_BYTES: usize = ForestBlock::CHUNK * WORD;

/// The sizes and the addresses of a [`ForestBlock`].
struct Block {
    vectors: Vectors,
    rows: Value,
    targets: usize,
    /// The first row's features and results, and the bytes from one row's features to the next's.
    features: Value,
    output: Value,
    row_bytes: Value,
    columns: Table,
    trees: Table,
    tests: Value,
    look_ups: Value,
    weight_rows: Option<Value>,
    bins: Value,
    gates: Value,
    totals: Value,
}

/// A list of records.
#[derive(Clone, Copy)]
struct Table {
    address: Value,
    count: usize,
}

pub fn emit(cx: &mut Context, forest: &ForestBlock) {
    let mut row_of = |buffer: Buffer, length: &Expr| {
        let Access { address, offset, .. } = locate(cx, buffer, &(&forest.first_row * length));
        cx.code.b.offset_imm(address, offset.into())
    };
    let features = row_of(forest.features, &forest.width);
    let output = row_of(forest.output, &forest.targets.into());
    let table = |buffer: Buffer, words: usize| Table {
        address: cx.buffers[&buffer],
        count: cx.infos[buffer].elements.offset() as usize / words,
    };
    let block = Block {
        vectors: Vectors::new(cx.machine),
        targets: forest.targets,
        features,
        output,
        columns: table(forest.columns, ColumnRecord::WORDS),
        trees: table(forest.trees, TreeRecord::WORDS),
        tests: cx.buffers[&forest.tests],
        look_ups: cx.buffers[&forest.look_ups],
        weight_rows: forest.weight_rows.map(|rows| cx.buffers[&rows]),
        bins: cx.buffers[&forest.bins],
        gates: cx.buffers[&forest.gates],
        totals: cx.buffers[&forest.totals],
        rows: cx.code.value(&forest.rows),
        row_bytes: cx.code.value(&(&forest.width * WORD)),
    };
    bins::find(&mut cx.code.b, &block);
    votes::sum(&mut cx.code.b, &block);
}

/// The address of item `number` in a list of items that have so many bytes.
fn item(b: &mut Builder, list: Value, number: Value, bytes: usize) -> Value {
    let offset = match bytes.is_power_of_two() {
        true => b.binary_imm(Binary::Shl, number, bytes.ilog2().into()),
        false => b.binary_imm(Binary::Mul, number, bytes as i64),
    };
    b.offset(list, offset)
}

/// The word at a fixed `position` past `address`.
fn word(address: Value, position: usize) -> Access {
    Access::new(DType::I32, address, (position * WORD) as i32)
}

/// That word, as an `I64`.
fn number(b: &mut Builder, address: Value, position: usize) -> Value {
    let narrow = b.load(word(address, position), 1);
    b.convert(narrow, Elem::I64)
}

/// Runs `body` for each number below `count`.
fn times(b: &mut Builder, count: usize, body: impl FnOnce(&mut Builder, Value)) {
    let [start, end] = [0, count as i64].map(|bound| b.index(bound));
    if count == 1 { body(b, start) } else { super::each(b, start, end, 1, body) }
}
