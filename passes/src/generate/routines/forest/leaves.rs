//! Finds the leaf of one tree that each row of a block reaches, and stores its number as a byte.

use olc_ir::kernel::{Binary, Builder, ByteOp, Cond, Value};
use olc_ir::plan::{ForestBlock, TestField, TestRecord, TreeField};

use super::vectors::{append_bit, bytewise};
use super::{Block, WORD, item, number};

/// Some tests that follow each other.
#[derive(Clone, Copy)]
pub struct Tests {
    pub first: Value,
    pub end: Value,
}

impl Tests {
    pub fn of(b: &mut Builder, tree: Value) -> Self {
        Self {
            first: number(b, tree, TreeField::FirstTest as usize),
            end: number(b, tree, TreeField::EndTest as usize),
        }
    }
}

pub fn is_symmetric(b: &mut Builder, tree: Value) -> Value {
    let flag = number(b, tree, TreeField::Symmetric as usize);
    b.compare_imm(Cond::Ne, flag, 0)
}

/// Lets every row through the first gate, which no test changes.
pub fn open_gate(b: &mut Builder, block: &Block) {
    let open = block.vectors.filled(b, u8::MAX);
    block.vectors.store(b, block.gates, &vec![open; block.vectors.per_block()]);
}

/// One test, once its record is loaded.
struct Comparison {
    record: Value,
    bins: Value,
    threshold: Value,
}

impl Comparison {
    fn new(b: &mut Builder, block: &Block, test: Value) -> Self {
        let record = item(b, block.tests, test, TestRecord::WORDS * WORD);
        let column = number(b, record, TestField::Column as usize);
        let threshold = block.vectors.load_splat(b, record, TestField::Threshold as usize);
        Self { record, bins: b.offset(block.bins, column), threshold }
    }

    /// All ones for the rows of one vector that are above the threshold.
    fn holds(&self, b: &mut Builder, block: &Block, vector: usize) -> Value {
        let bins = block.vectors.load(b, self.bins, vector);
        b.bytes(ByteOp::Greater, self.threshold, bins)
    }
}

/// Up to eight tests of a symmetric tree each give one bit.
pub fn by_bits(b: &mut Builder, block: &Block, tests: Tests, target: Value) {
    let zeros = vec![block.vectors.filled(b, 0); block.vectors.per_block()];
    let leaves = b.for_each(tests.first, tests.end, &zeros, |b, test, leaves| {
        let comparison = Comparison::new(b, block, test);
        let extend = |(vector, &leaf): (usize, &Value)| {
            let holds = comparison.holds(b, block, vector);
            append_bit(b, leaf, holds)
        };
        leaves.iter().enumerate().map(extend).collect()
    });
    block.vectors.store(b, target, &leaves);
}

/// Each test of any other tree opens a gate for the rows that pass its own, and moves them up to its leaf.
pub fn by_gates(b: &mut Builder, block: &Block, tests: Tests, target: Value) {
    let vectors = block.vectors;
    let mut state = vec![block.gates];
    state.extend(vec![vectors.filled(b, 0); vectors.per_block()]);
    let state = b.for_each(tests.first, tests.end, &state, |b, test, state| {
        let comparison = Comparison::new(b, block, test);
        let offset = number(b, comparison.record, TestField::Gate as usize);
        let gate = b.offset(block.gates, offset);
        let high_leaf = vectors.load_splat(b, comparison.record, TestField::Leaf as usize);
        let own_gate = b.offset_imm(state[0], ForestBlock::ROWS as i64);
        let mut next = vec![own_gate];
        for (vector, &leaf) in state[1..].iter().enumerate() {
            let holds = comparison.holds(b, block, vector);
            let is_open = vectors.load(b, gate, vector);
            let passes = b.binary(Binary::And, holds, is_open);
            let place = b.offset_imm(own_gate, (vector * vectors.bytes()) as i64);
            vectors.store(b, place, &[passes]);
            let moved = b.binary(Binary::And, passes, high_leaf);
            next.push(bytewise(b, Binary::UMax, leaf, moved));
        }
        next
    });
    vectors.store(b, target, &state[1..]);
}
