//! Vectors that have a byte for each row, and the ways between those and vectors that have a word for each.
//!
//! A vector of bytes stands for four of words, whose rows are in order. Its own are in the order that zipping and
//! narrowing give, which nothing else needs to know.

use olc_ir::kernel::{Access, Binary, Builder, ByteOp, Elem, Op, Type, Value};
use olc_ir::plan::ForestBlock;
use olc_ir::{DType, Machine};

use super::{CHUNK_BYTES, WORD, item, word};
use crate::generate::routines::{array, each};

/// A look-up keeps a vector of picks, and one for each byte of a word, in registers.
const REGISTERS_PER_LOOK_UP: usize = 1 + WORD;

#[derive(Clone, Copy)]
pub struct Vectors {
    pub ty: Type,
    /// How many vectors of bytes make a group, whose look-ups share the loads of their tables.
    pub abreast: usize,
}

impl Vectors {
    pub fn new(machine: &Machine) -> Self {
        let fitting = usize::from(machine.vector_registers) / REGISTERS_PER_LOOK_UP;
        let abreast = (1 << fitting.ilog2()).min(ForestBlock::ROWS / machine.lanes(1));
        Self { ty: Type::I32.with_lanes(machine.lanes(WORD) as u8), abreast }
    }

    pub fn bytes(self) -> usize {
        usize::from(self.ty.lanes) * WORD
    }

    /// How many vectors of bytes a block has.
    pub fn per_block(self) -> usize {
        ForestBlock::ROWS / self.bytes()
    }

    /// The vector that lies `position` vectors past `address`.
    pub fn place(self, format: DType, address: Value, position: usize) -> Access {
        Access::new(format, address, (position * self.bytes()) as i32)
    }

    pub fn load(self, b: &mut Builder, address: Value, position: usize) -> Value {
        b.load(self.place(DType::I32, address, position), self.ty.lanes)
    }

    pub fn load_group(self, b: &mut Builder, address: Value) -> Vec<Value> {
        (0..self.abreast).map(|position| self.load(b, address, position)).collect()
    }

    pub fn store(self, b: &mut Builder, address: Value, vectors: &[Value]) {
        for (position, &vector) in vectors.iter().enumerate() {
            b.store(self.place(DType::I32, address, position), vector);
        }
    }

    /// The word at `position` past `address`, in every lane.
    pub fn load_splat(self, b: &mut Builder, address: Value, position: usize) -> Value {
        b.op(Op::LoadSplat(word(address, position)), self.ty)
    }

    /// A vector that has `byte` throughout.
    pub fn filled(self, b: &mut Builder, byte: u8) -> Value {
        b.int(self.ty, i32::from_le_bytes([byte; WORD]).into())
    }

    /// Runs `body` with the first row of each group that has any of so many `rows`.
    pub fn each_group(self, b: &mut Builder, rows: Value, body: impl FnOnce(&mut Builder, Value)) {
        let start = b.index(0);
        each(b, start, rows, (self.abreast * self.bytes()) as u8, body);
    }

    /// The words that `picks` find in the look-up of so many `chunks` at `table`.
    pub fn look_up(self, b: &mut Builder, table: Value, chunks: Value, picks: &[Value]) -> Vec<Value> {
        let mut state = picks.to_vec();
        for plane in 0..WORD {
            let entries = self.plane(b, table, plane);
            state.extend(picks.iter().map(|&pick| b.bytes(ByteOp::LookUp, entries, pick)));
        }
        let second = b.index(1);
        let state = b.for_each(second, chunks, &state, |b, chunk, state| {
            let address = item(b, table, chunk, CHUNK_BYTES);
            let step = self.filled(b, ForestBlock::CHUNK as u8);
            let (earlier, planes) = state.split_at(picks.len());
            // A pick becomes negative, and finds nothing more, once it is past its own chunk.
            let picks: Vec<Value> =
                earlier.iter().map(|&pick| bytewise(b, Binary::Sub, pick, step)).collect();
            let mut next = picks.clone();
            for (plane, found) in planes.chunks(picks.len()).enumerate() {
                let entries = self.plane(b, address, plane);
                for (&pick, &found) in picks.iter().zip(found) {
                    let entry = b.bytes(ByteOp::LookUp, entries, pick);
                    next.push(b.binary(Binary::Xor, found, entry));
                }
            }
            next
        });
        let planes_of = |pick: usize| std::array::from_fn(|plane| state[(1 + plane) * picks.len() + pick]);
        (0..picks.len()).flat_map(|pick| zip(b, planes_of(pick))).collect()
    }

    /// One byte of each entry of a chunk, in every block of a vector.
    fn plane(self, b: &mut Builder, chunk: Value, plane: usize) -> Value {
        let words = ByteOp::BLOCK / WORD;
        let loaded = b.load(word(chunk, plane * words), self.ty.lanes);
        if self.bytes() == ByteOp::BLOCK {
            return loaded;
        }
        let unused = b.int(self.ty, 0);
        b.shuffle(loaded, unused, (0..self.ty.lanes).map(|lane| lane % words as u8))
    }
}

/// Applies `op` to each byte of two vectors of words.
pub fn bytewise(b: &mut Builder, op: Binary, first: Value, second: Value) -> Value {
    let [first, second] = [first, second].map(|words| b.reinterpret(words, Elem::I8));
    let bytes = b.binary(op, first, second);
    b.reinterpret(bytes, Elem::I32)
}

/// The words that have these bytes, the lowest first.
pub fn zip(b: &mut Builder, [first, second, third, fourth]: [Value; WORD]) -> [Value; WORD] {
    let halves = [ByteOp::ZipLow, ByteOp::ZipHigh];
    let words = halves.map(|half| {
        let even = b.bytes(half, first, third);
        let odd = b.bytes(half, second, fourth);
        halves.map(|quarter| b.bytes(quarter, even, odd))
    });
    array(words.as_flattened())
}

/// The bytes for words that are all ones or zero.
pub fn narrow(b: &mut Builder, [first, second, third, fourth]: [Value; WORD]) -> Value {
    let low = b.bytes(ByteOp::Narrow, first, second);
    let high = b.bytes(ByteOp::Narrow, third, fourth);
    b.bytes(ByteOp::Narrow, low, high)
}

/// Numbers below 128, each with one more bit at its low end: 1 where `mask` is all ones.
pub fn append_bit(b: &mut Builder, numbers: Value, mask: Value) -> Value {
    let doubled = b.add(numbers, numbers);
    bytewise(b, Binary::Sub, doubled, mask)
}
