//! Finds each row's bin in each column, by a binary search in which look-ups fetch the thresholds.

use olc_ir::kernel::{Binary, Builder, Cond, Value};
use olc_ir::plan::{ColumnField, ColumnRecord, ForestBlock};

use super::vectors::{append_bit, narrow};
use super::{Block, CHUNK_BYTES, WORD, item, number, word};

/// How many rows' features one iteration copies.
const UNROLL: usize = 8;

pub fn find(b: &mut Builder, block: &Block) {
    let features = b.stack((ForestBlock::ROWS * WORD) as u32);
    let keys = b.stack((ForestBlock::ROWS * WORD) as u32);
    let [start, end, no_feature] = [0, block.columns.count as i64, -1].map(|number| b.index(number));
    b.for_each(start, end, &[no_feature], |b, column, last_feature| {
        let record = item(b, block.columns.address, column, ColumnRecord::WORDS * WORD);
        let feature = number(b, record, ColumnField::Feature as usize);
        let is_new = b.compare(Cond::Ne, feature, last_feature[0]);
        b.when(is_new, |b| copy_feature(b, block, feature, features));
        let bins = item(b, block.bins, column, ForestBlock::ROWS);
        block.vectors.each_group(b, block.rows, |b, row| {
            let own_features = item(b, features, row, WORD);
            make_keys(b, block, record, own_features, keys);
            let found = search(b, block, record, keys);
            let own_bins = b.offset(bins, row);
            block.vectors.store(b, own_bins, &found);
        });
        vec![feature]
    });
}

/// Puts one feature of all rows side by side. Scalars do that as quickly as the quickest gathers.
fn copy_feature(b: &mut Builder, block: &Block, feature: Value, target: Value) {
    let copy = |b: &mut Builder, start: Value, end: Value, step: usize, source: Value| {
        let (row, open) = b.begin_for(start, end, step as i32, &[source]);
        let to = item(b, target, row, WORD);
        let mut from = open.params[0];
        for position in 0..step {
            let bits = b.load(word(from, 0), 1);
            b.store(word(to, position), bits);
            from = b.offset(from, block.row_bytes);
        }
        b.end_for(open, vec![from])[0]
    };
    let start = b.index(0);
    let unrolled = b.binary_imm(Binary::And, block.rows, -(UNROLL as i64));
    let first = item(b, block.features, feature, WORD);
    let rest = copy(b, start, unrolled, UNROLL, first);
    copy(b, unrolled, block.rows, 1, rest);
}

/// Stores the keys of one group's `features`.
fn make_keys(b: &mut Builder, block: &Block, record: Value, features: Value, keys: Value) {
    let vectors = block.vectors;
    let nan = vectors.load_splat(b, record, ColumnField::Nan as usize);
    let infinity = b.int(vectors.ty, f32::INFINITY.to_bits().into());
    for position in 0..WORD * vectors.abreast {
        let bits = vectors.load(b, features, position);
        let magnitude = b.binary_imm(Binary::And, bits, i32::MAX.into());
        let sign = b.binary_imm(Binary::Shr, bits, i64::from(i32::BITS) - 1);
        let flipped = b.binary(Binary::Xor, magnitude, sign);
        let key = b.sub(flipped, sign);
        let is_nan = b.compare(Cond::Lt, infinity, magnitude);
        let key = b.select(is_nan, nan, key);
        let place = b.offset_imm(keys, (position * vectors.bytes()) as i64);
        vectors.store(b, place, &[key]);
    }
}

/// The [bytes of the bins](ForestBlock::byte_of_bin) of one group's `keys`.
fn search(b: &mut Builder, block: &Block, record: Value, keys: Value) -> Vec<Value> {
    let vectors = block.vectors;
    let levels = number(b, record, ColumnField::Levels as usize);
    let first_chunk = number(b, record, ColumnField::Table as usize);
    let [zero, ones] = [0, u8::MAX].map(|byte| vectors.filled(b, byte));
    let mut state = vec![item(b, block.look_ups, first_chunk, CHUNK_BYTES), b.index(1)];
    state.extend(vec![zero; vectors.abreast]);
    let start = b.index(0);
    let state = b.for_each(start, levels, &state, |b, _, state| {
        let [table, width, ref nodes @ ..] = *state else { unreachable!("the loop carries these") };
        let padded = b.binary_imm(Binary::Add, width, ForestBlock::CHUNK as i64 - 1);
        let chunks = b.binary_imm(Binary::Shr, padded, ForestBlock::CHUNK.ilog2().into());
        let thresholds = vectors.look_up(b, table, chunks, nodes);
        let mut next = vec![item(b, table, chunks, CHUNK_BYTES), b.add(width, width)];
        for (vector, &node) in nodes.iter().enumerate() {
            let are_above = std::array::from_fn(|quarter| {
                let position = WORD * vector + quarter;
                let key = vectors.load(b, keys, position);
                let is_above = b.compare(Cond::Lt, thresholds[position], key);
                b.select(is_above, ones, zero)
            });
            let mask = narrow(b, are_above);
            next.push(append_bit(b, node, mask));
        }
        next
    });
    let flips = vectors.filled(b, ForestBlock::byte_of_bin(0));
    state[2..].iter().map(|&bins| b.binary(Binary::Xor, bins, flips)).collect()
}
