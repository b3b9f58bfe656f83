//! Finds the best keys of a row, in order.
//!
//! A heap holds the best so far, with the worst of them at its root. Most keys are no better than that
//! one, so vectors pass over them. An entry is a key's rank and its position. A rank of 32 bits shares
//! a word with the position, so that one comparison orders two entries, ties included.

use std::ops::Range;

use olc_ir::graph::Binary as GraphBinary;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Op, Type, Unary, Value};
use olc_ir::{DType, Machine};

use super::{ahead, array, choose, each, element};
use crate::generate::arithmetic;

/// The vectors of keys, or else the single keys, that one branch passes over.
const VECTORS: u8 = 4;
const SCALARS: u8 = 8;

pub struct Ranking<'a> {
    pub machine: &'a Machine,
    pub keys: Access,
    pub length: Value,
    pub descending: bool,
    /// Room for the heap, as `i64`s.
    pub entries: Access,
    /// As much again, if the keys have 64 bits.
    pub ranks: Option<Access>,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The position, with the rank above it unless that is apart.
    word: Value,
    rank: Option<Value>,
}

impl Entry {
    fn precedes(self, b: &mut Builder, other: Self) -> Value {
        let is_less = b.compare(Cond::Lt, self.word, other.word);
        let Some((own, others)) = self.rank.zip(other.rank) else { return is_less };
        let [wins, holds] = [Cond::Lt, Cond::Le].map(|cond| b.compare(cond, own, others));
        let wins_tie = b.binary(Binary::And, holds, is_less);
        b.binary(Binary::Or, wins, wins_tie)
    }

    fn select(b: &mut Builder, condition: Value, then: Self, otherwise: Self) -> Self {
        let rank =
            then.rank.zip(otherwise.rank).map(|(then, otherwise)| b.select(condition, then, otherwise));
        Self { word: b.select(condition, then.word, otherwise.word), rank }
    }
}

/// How far a search has come: the number of entries, and the key that a new one must beat.
type Progress = [Value; 2];

/// A signed integer that is less for a key that is sorted earlier. It is an `I64` for a key of 64 bits.
pub fn rank(b: &mut Builder, key: Value, format: DType, descending: bool) -> Value {
    let (elem, top, infinity) = match format.bytes() {
        8 => (Elem::I64, i64::MAX, f64::INFINITY.to_bits().cast_signed()),
        _ => (Elem::I32, i32::MAX.into(), f32::INFINITY.to_bits().into()),
    };
    let ascending = if format.is_float() {
        let bits = b.bitcast(key, elem);
        let magnitude = b.binary_imm(Binary::And, bits, top);
        let sign = b.binary_imm(Binary::Shr, bits, top.count_ones().into());
        let flipped = b.binary(Binary::Xor, magnitude, sign);
        let signed = b.sub(flipped, sign);
        let [top, infinity] = [top, infinity].map(|value| b.int(b.ty(bits), value));
        let is_nan = b.compare(Cond::Lt, infinity, magnitude);
        b.select(is_nan, top, signed)
    } else if matches!(format, DType::U32 | DType::U64) {
        b.binary_imm(Binary::Xor, key, !top)
    } else {
        key
    };
    if descending { b.unary(Unary::Not, ascending) } else { ascending }
}

/// The number of the lowest bit that is set, from the exponent that it has as a float.
fn lowest_bit(b: &mut Builder, bits: Value) -> Value {
    let negated = b.unary(Unary::Neg, bits);
    let lowest = b.binary(Binary::And, bits, negated);
    let float = b.convert(lowest, Elem::F64);
    let float = b.bitcast(float, Elem::I64);
    let exponent = b.binary_imm(Binary::UShr, float, (f64::MANTISSA_DIGITS - 1).into());
    // The bias is one less than a multiple of 64.
    let unbiased = b.binary_imm(Binary::Add, exponent, 1);
    b.binary_imm(Binary::And, unbiased, 63)
}

impl Ranking<'_> {
    /// Sorts the entries of the best `wanted` keys, of those that beat `bar`, and returns their number.
    /// `wanted` lies from 1 to the length.
    pub fn select(&self, b: &mut Builder, wanted: Value, bar: Option<Value>) -> Value {
        let zero = b.index(0);
        let found = match bar {
            Some(bar) => {
                let offer = |b: &mut Builder, position, progress| self.admit(b, position, wanted, progress);
                self.scan(b, zero, [zero, bar], offer)
            }
            None => {
                each(b, zero, wanted, 1, |b, position| {
                    let entry = self.entry(b, position);
                    self.push(b, entry, position);
                });
                let full = [wanted, self.worst_key(b)];
                self.scan(b, wanted, full, |b, position, [size, _]| {
                    let entry = self.entry(b, position);
                    self.replace_worst(b, entry, size);
                    [size, self.worst_key(b)]
                })
            }
        };
        let one = b.index(1);
        each(b, one, found, 1, |b, done| {
            let end = b.sub(found, done);
            let worst = self.get(b, zero);
            let last = self.get(b, end);
            self.set(b, end, worst);
            self.sink(b, last, end);
        });
        found
    }

    /// The position in the row of the key whose entry is at `place`.
    pub fn position_at(&self, b: &mut Builder, place: Value) -> Value {
        let access = element(b, self.entries, place);
        let word = b.load(access, 1);
        b.binary_imm(Binary::And, word, i32::MAX.into())
    }

    /// Offers each position from `start` on whose key may beat the bar, and returns the number of entries.
    fn scan(
        &self,
        b: &mut Builder,
        start: Value,
        progress: Progress,
        offer: impl Fn(&mut Builder, Value, Progress) -> Progress,
    ) -> Value {
        // Vectors of 64-bit integers cannot be compared.
        let has_vectors = !matches!(self.keys.format, DType::I64 | DType::U64);
        let lanes = self.machine.lanes(self.keys.format.bytes().max(4)) as u8;
        let step = i32::from(if has_vectors { VECTORS * lanes } else { SCALARS });
        let left = b.sub(self.length, start);
        let whole = b.binary_imm(Binary::And, left, (-step).into());
        let rest = b.add(start, whole);
        let (first, open) = b.begin_for(start, rest, step, &progress);
        let next = match has_vectors {
            true => self.scan_vectors(b, first, lanes, array(&open.params), &offer),
            false => self.scan_integers(b, first, array(&open.params), &offer),
        };
        let progress = array(&b.end_for(open, next.to_vec()));
        let [size, _] = self.scan_singly(b, rest..self.length, progress, offer);
        size
    }

    fn scan_singly(
        &self,
        b: &mut Builder,
        positions: Range<Value>,
        progress: Progress,
        offer: impl Fn(&mut Builder, Value, Progress) -> Progress,
    ) -> Progress {
        array(&b.for_each(positions.start, positions.end, &progress, |b, position, progress| {
            let progress @ [_, bar] = array(progress);
            let key = self.key(b, position);
            let loses = self.compare(b, GraphBinary::Le, bar, key);
            choose(b, loses, |_| progress, |b| offer(b, position, progress)).to_vec()
        }))
    }

    fn scan_integers(
        &self,
        b: &mut Builder,
        first: Value,
        progress @ [_, bar]: Progress,
        offer: impl Fn(&mut Builder, Value, Progress) -> Progress,
    ) -> Progress {
        let keys = element(b, self.keys, first);
        let better = if self.descending { GraphBinary::Max } else { GraphBinary::Min };
        let best = (1..SCALARS).fold(b.load(keys, 1), |best, number| {
            let key = b.load(ahead(keys, number.into()), 1);
            arithmetic::binary(b, self.machine, better, self.keys.format, best, key)
        });
        let all_lose = self.compare(b, GraphBinary::Le, bar, best);
        let end = b.binary_imm(Binary::Add, first, SCALARS.into());
        choose(b, all_lose, |_| progress, |b| self.scan_singly(b, first..end, progress, offer))
    }

    fn scan_vectors(
        &self,
        b: &mut Builder,
        first: Value,
        lanes: u8,
        progress @ [size, bar]: Progress,
        offer: impl Fn(&mut Builder, Value, Progress) -> Progress,
    ) -> Progress {
        let keys = element(b, self.keys, first);
        let bars = b.splat(bar, lanes);
        let losers: [Value; VECTORS as usize] = std::array::from_fn(|vector| {
            let keys = b.load(ahead(keys, vector as i64 * i64::from(lanes)), lanes);
            self.compare(b, GraphBinary::Le, bars, keys)
        });
        let all_lanes = (1 << lanes) - 1;
        let all = losers[1..].iter().fold(losers[0], |all, &mask| b.binary(Binary::And, all, mask));
        let all = b.op(Op::MaskBits(all), Type::I32);
        let all_lose = b.compare_imm(Cond::Eq, all, all_lanes);
        let offer_each = |b: &mut Builder| {
            let mut pending = b.index(0);
            for mask in losers.into_iter().rev() {
                let bits = b.op(Op::MaskBits(mask), Type::I32);
                let bits = b.binary_imm(Binary::Xor, bits, all_lanes);
                let bits = b.convert(bits, Elem::I64);
                let later = b.binary_imm(Binary::Shl, pending, lanes.into());
                pending = b.binary(Binary::Or, later, bits);
            }
            let open = b.begin_repeat(&[size, bar, pending]);
            let [size, bar, pending] = array(&open.params);
            let lane = lowest_bit(b, pending);
            let position = b.add(first, lane);
            let [size, bar] = offer(b, position, [size, bar]);
            let below = b.binary_imm(Binary::Sub, pending, 1);
            let pending = b.binary(Binary::And, pending, below);
            let again = b.compare_imm(Cond::Ne, pending, 0);
            array(&b.end_repeat(open, vec![size, bar, pending], again))
        };
        choose(b, all_lose, |_| progress, offer_each)
    }

    /// Takes the key at `position` if it beats the bar, which rises once the heap is full.
    fn admit(&self, b: &mut Builder, position: Value, wanted: Value, [size, bar]: Progress) -> Progress {
        let key = self.key(b, position);
        let beats = self.compare(b, GraphBinary::Lt, key, bar);
        let take = |b: &mut Builder| {
            let entry = self.entry(b, position);
            let has_room = b.compare(Cond::Lt, size, wanted);
            let add = |b: &mut Builder| {
                self.push(b, entry, size);
                [b.binary_imm(Binary::Add, size, 1)]
            };
            let [size] = choose(b, has_room, add, |b| {
                self.sink(b, entry, size);
                [size]
            });
            let is_full = b.compare(Cond::Eq, size, wanted);
            choose(b, is_full, |b| [size, self.worst_key(b)], |_| [size, bar])
        };
        choose(b, beats, take, |_| [size, bar])
    }

    fn entry(&self, b: &mut Builder, position: Value) -> Entry {
        let key = self.key(b, position);
        let rank = rank(b, key, self.keys.format, self.descending);
        if self.ranks.is_some() {
            return Entry { word: position, rank: Some(rank) };
        }
        let rank = b.convert(rank, Elem::I64);
        let high = b.binary_imm(Binary::Shl, rank, 32);
        Entry { word: b.binary(Binary::Or, high, position), rank: None }
    }

    fn get(&self, b: &mut Builder, place: Value) -> Entry {
        let mut load = |array: Access| {
            let access = element(b, array, place);
            b.load(access, 1)
        };
        Entry { word: load(self.entries), rank: self.ranks.map(load) }
    }

    fn set(&self, b: &mut Builder, place: Value, entry: Entry) {
        for (array, value) in [(self.entries, entry.word)].into_iter().chain(self.ranks.zip(entry.rank)) {
            let access = element(b, array, place);
            b.store(access, value);
        }
    }

    fn key(&self, b: &mut Builder, position: Value) -> Value {
        let access = element(b, self.keys, position);
        b.load(access, 1)
    }

    fn worst_key(&self, b: &mut Builder) -> Value {
        let root = b.index(0);
        let position = self.position_at(b, root);
        self.key(b, position)
    }

    /// Compares two keys, with "less" for "sorted earlier". It never holds of a NaN.
    fn compare(&self, b: &mut Builder, op: GraphBinary, x: Value, y: Value) -> Value {
        let [x, y] = if self.descending { [y, x] } else { [x, y] };
        arithmetic::binary(b, self.machine, op, self.keys.format, x, y)
    }

    /// Adds an entry to a heap of `size`.
    fn push(&self, b: &mut Builder, entry: Entry, size: Value) {
        self.set(b, size, entry);
        let open = b.begin_repeat(&[size]);
        let place = open.params[0];
        // The root is its own parent.
        let before = b.binary_imm(Binary::Sub, place, 1);
        let before = b.binary_imm(Binary::Max, before, 0);
        let parent = b.binary_imm(Binary::Shr, before, 1);
        let above = self.get(b, parent);
        let rises = above.precedes(b, entry);
        b.when(rises, |b| {
            self.set(b, place, above);
            self.set(b, parent, entry);
        });
        b.end_repeat(open, vec![parent], rises);
    }

    fn replace_worst(&self, b: &mut Builder, entry: Entry, size: Value) {
        let root = b.index(0);
        let worst = self.get(b, root);
        let is_better = entry.precedes(b, worst);
        b.when(is_better, |b| self.sink(b, entry, size));
    }

    /// Puts an entry in the place of the root of a heap of `size`, and lets it sink.
    fn sink(&self, b: &mut Builder, entry: Entry, size: Value) {
        let root = b.index(0);
        let last = b.binary_imm(Binary::Sub, size, 1);
        let open = b.begin_repeat(&[root]);
        let hole = open.params[0];
        let twice = b.add(hole, hole);
        let [left, right] = [1, 2].map(|side| {
            let child = b.binary_imm(Binary::Add, twice, side);
            b.binary(Binary::Min, child, last)
        });
        let [first, second] = [left, right].map(|child| self.get(b, child));
        let in_order = first.precedes(b, second);
        let child = b.select(in_order, right, left);
        let later = Entry::select(b, in_order, second, first);
        let has_child = b.compare(Cond::Lt, twice, last);
        let is_earlier = entry.precedes(b, later);
        let sinks = b.binary(Binary::And, has_child, is_earlier);
        let held = Entry::select(b, sinks, later, entry);
        self.set(b, hole, held);
        b.end_repeat(open, vec![child], sinks);
    }
}
