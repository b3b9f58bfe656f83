//! Emits a sort of one row: a heap of the best positions so far, kept in the output, and then emptied in order.

use olc_ir::DType;
use olc_ir::Machine;
use olc_ir::graph::Binary as GraphBinary;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Type, Unary, Value};

use super::arithmetic;
use super::tile::Context;
use crate::plan::Sort;

struct Heap<'a> {
    machine: &'a Machine,
    keys: Access,
    positions: Access,
    descending: bool,
}

pub fn emit(cx: &mut Context, sort: &Sort) {
    let dtype = cx.graph.values[sort.keys].dtype;
    let heap = Heap {
        machine: cx.machine,
        keys: cx.code.access(
            cx.buffers[&sort.keys],
            &(&sort.row * &sort.length),
            if dtype == DType::Bool { DType::U8 } else { dtype },
        ),
        positions: cx.code.access(cx.buffers[&sort.output], &(&sort.row * &sort.count), DType::I64),
        descending: sort.descending,
    };
    let (length, count, b) = (cx.code.value(&sort.length), cx.code.value(&sort.count), &mut cx.code.b);
    let (zero, one) = (b.index(0), b.index(1));
    let wanted = b.compare(Cond::Lt, zero, count);
    b.when(wanted, |b| {
        // Filling from the last place to the first builds the heap, as each place's children come after it.
        b.for_each(zero, count, &[], |b, done, _| {
            let left = b.sub(count, done);
            let place = b.sub(left, one);
            heap.sift(b, place, place, count);
            Vec::new()
        });
        // Most keys are plainly worse than the worst kept, which one comparison with that key shows.
        let bar = heap.worst_key(b);
        b.for_each(count, length, &[bar], |b, position, bar| {
            let key = heap.key(b, position);
            let [kept, new] = heap.turned([bar[0], key]);
            let worse = heap.less(b, kept, new);
            let try_key = |b: &mut Builder| {
                let worst = heap.get(b, zero);
                let better = heap.precedes(b, position, worst);
                b.when(better, |b| heap.sift(b, position, zero, count));
                vec![heap.worst_key(b)]
            };
            b.if_else(worse, |_| bar.to_vec(), try_key)
        });
        b.for_each(one, count, &[], |b, done, _| {
            let end = b.sub(count, done);
            let (worst, last) = (heap.get(b, zero), heap.get(b, end));
            heap.set(b, end, worst);
            heap.sift(b, last, zero, end);
            Vec::new()
        });
    });
}

fn element(b: &mut Builder, first: Access, index: Value) -> Access {
    let offset = b.binary_imm(Binary::Mul, index, first.format.bytes() as i64);
    Access { address: b.add(first.address, offset), ..first }
}

impl Heap<'_> {
    fn get(&self, b: &mut Builder, place: Value) -> Value {
        let access = element(b, self.positions, place);
        b.load(access, 1)
    }

    fn set(&self, b: &mut Builder, place: Value, position: Value) {
        let access = element(b, self.positions, place);
        b.store(access, position);
    }

    fn key(&self, b: &mut Builder, position: Value) -> Value {
        let access = element(b, self.keys, position);
        b.load(access, 1)
    }

    fn worst_key(&self, b: &mut Builder) -> Value {
        let position = b.load(self.positions, 1);
        self.key(b, position)
    }

    /// Two keys, turned so that the first is less if it is sorted first.
    fn turned(&self, [x, y]: [Value; 2]) -> [Value; 2] {
        if self.descending { [y, x] } else { [x, y] }
    }

    fn less(&self, b: &mut Builder, low: Value, high: Value) -> Value {
        arithmetic::binary(b, self.machine, GraphBinary::Lt, self.keys.format, low, high)
    }

    /// Whether the key at position `x` is sorted before the one at `y`.
    fn precedes(&self, b: &mut Builder, x: Value, y: Value) -> Value {
        let keys = self.turned([x, y].map(|position| self.key(b, position)));
        let [before, after] = [(keys[0], keys[1]), (keys[1], keys[0])].map(|(low, high)| {
            let less = self.less(b, low, high);
            let (number, nan) = (b.compare(Cond::Eq, low, low), b.compare(Cond::Ne, high, high));
            let only = b.binary(Binary::And, number, nan);
            b.binary(Binary::Or, less, only)
        });
        let (not_after, earlier) = (b.unary(Unary::Not, after), b.compare(Cond::Lt, x, y));
        let tie = b.binary(Binary::And, not_after, earlier);
        b.binary(Binary::Or, before, tie)
    }

    /// Puts `position` at `place` or below it, in a heap of `size` whose root is sorted last.
    fn sift(&self, b: &mut Builder, position: Value, place: Value, size: Value) {
        let open = b.begin_repeat(&[place]);
        let hole = open.params[0];
        let twice = b.add(hole, hole);
        let left = b.binary_imm(Binary::Add, twice, 1);
        let (exists, stop) = (b.compare(Cond::Lt, left, size), b.int(Type::BOOL, 0));
        let descend = |b: &mut Builder| {
            let (right, last) = (b.binary_imm(Binary::Add, left, 1), b.binary_imm(Binary::Sub, size, 1));
            let right = b.binary(Binary::Min, right, last);
            let (first, second) = (self.get(b, left), self.get(b, right));
            let in_order = self.precedes(b, first, second);
            let (child, later) = (b.select(in_order, right, left), b.select(in_order, second, first));
            let sinks = self.precedes(b, position, later);
            b.when(sinks, |b| self.set(b, hole, later));
            vec![b.select(sinks, child, hole), sinks]
        };
        let next = b.if_else(exists, descend, |_| vec![hole, stop]);
        let end = b.end_repeat(open, vec![next[0]], next[1]);
        self.set(b, end[0], position);
    }
}
