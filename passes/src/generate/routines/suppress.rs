//! Emits non-maximum suppression for one row of scores.
//!
//! Only the scores that pass the threshold are ranked, and at first only about as many as may be kept.
//! The kept boxes lie in blocks, coordinate by coordinate, so that vectors compare a candidate with them.

use olc_ir::Expr;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Op, Type, Unary, Value};
use olc_ir::plan::Suppress;

use super::ranking::Ranking;
use super::{ahead, choose, element, locate, repeat_while};
use crate::generate::context::Context;

/// The first round ranks twice as many candidates as may be kept, and this many more.
const SPARE_CANDIDATES: i64 = 64;
/// Each further round ranks this many times as many.
const GROWTH: i64 = 8;

/// One box, or one in each lane.
#[derive(Clone, Copy)]
struct Rectangle {
    low: [Value; 2],
    high: [Value; 2],
    area: Value,
}

impl Rectangle {
    fn fields(self) -> [Value; Suppress::FIELDS] {
        [self.low[0], self.low[1], self.high[0], self.high[1], self.area]
    }

    fn from_fields([top, left, bottom, right, area]: [Value; Suppress::FIELDS]) -> Self {
        Self { low: [top, left], high: [bottom, right], area }
    }

    fn load(b: &mut Builder, first: Access, centred: bool) -> Self {
        let mut ends = [[0, 2], [1, 3]].map(|pair| pair.map(|n| b.load(ahead(first, n), 1)));
        if centred {
            ends = ends.map(|[centre, size]| {
                let half = b.float(Type::F32, 0.5);
                let reach = b.mul(size, half);
                [b.sub(centre, reach), b.add(centre, reach)]
            });
        }
        let low = ends.map(|[from, to]| if centred { from } else { b.binary(Binary::Min, from, to) });
        let high = ends.map(|[from, to]| if centred { to } else { b.binary(Binary::Max, from, to) });
        // A coordinate that is NaN makes the area NaN, and so every ratio.
        let [height, width] = ends.map(|[from, to]| b.sub(to, from));
        let area = b.mul(height, width);
        Self { low, high, area: b.unary(Unary::Abs, area) }
    }

    /// Whether each starts before the other ends, along all of `axes`.
    fn meets(self, b: &mut Builder, other: Self, axes: &[usize]) -> Value {
        let always = b.int(b.ty(self.area).of(Elem::Bool), 1);
        let ends = |&axis: &usize| [[self.low[axis], other.high[axis]], [other.low[axis], self.high[axis]]];
        axes.iter().flat_map(ends).fold(always, |earlier, [low, high]| {
            let is_before = b.compare(Cond::Lt, low, high);
            b.binary(Binary::And, earlier, is_before)
        })
    }

    /// The sides of the intersection, of which one is not positive if there is none.
    fn shared_sides(self, b: &mut Builder, other: Self) -> [Value; 2] {
        [0, 1].map(|axis| {
            let low = b.binary(Binary::Max, self.low[axis], other.low[axis]);
            let high = b.binary(Binary::Min, self.high[axis], other.high[axis]);
            b.sub(high, low)
        })
    }
}

/// The boxes that have been kept. The rest of their last block is empty boxes.
struct Kept {
    first: Access,
    lanes: u8,
    /// The boxes in a block.
    block: i64,
}

impl Kept {
    fn field(&self, first: Access, field: usize) -> Access {
        ahead(first, field as i64 * self.block)
    }

    /// The block that starts with box `number`.
    fn block_at(&self, b: &mut Builder, number: Value) -> Access {
        let start = b.binary_imm(Binary::Mul, number, Suppress::FIELDS as i64);
        element(b, self.first, start)
    }

    fn vectors(&self, block: Access) -> impl Iterator<Item = Access> {
        (0..self.block).step_by(self.lanes.into()).map(move |lane| ahead(block, lane))
    }

    fn add(&self, b: &mut Builder, number: Value, rectangle: Rectangle) {
        let lane = b.binary_imm(Binary::And, number, self.block - 1);
        let first = b.sub(number, lane);
        let block = self.block_at(b, first);
        let opens_block = b.compare_imm(Cond::Eq, lane, 0);
        b.when(opens_block, |b| {
            let zero = b.float(Type::F32.with_lanes(self.lanes), 0.0);
            for vector in self.vectors(block) {
                (0..Suppress::FIELDS).for_each(|field| b.store(self.field(vector, field), zero));
            }
        });
        let slot = element(b, block, lane);
        for (field, value) in rectangle.fields().into_iter().enumerate() {
            b.store(self.field(slot, field), value);
        }
    }

    /// Whether none of the first `count` overlaps `candidate` by more than `most`.
    fn allow(&self, b: &mut Builder, count: Value, candidate: Rectangle, most: Value) -> Value {
        let candidate = Rectangle::from_fields(candidate.fields().map(|field| b.splat(field, self.lanes)));
        let most = b.splat(most, self.lanes);
        let start = b.index(0);
        let stopped = b.index(i64::MAX);
        let has_more = |b: &mut Builder, [number]: [Value; 1]| b.compare(Cond::Lt, number, count);
        let [end] = repeat_while(b, [start], has_more, |b, [number]| {
            let block = self.block_at(b, number);
            let next = b.binary_imm(Binary::Add, number, self.block);
            let touches = |b: &mut Builder, axes: &[usize]| {
                self.any(b, block, |b, rivals| candidate.meets(b, rivals, axes))
            };
            let measure = |b: &mut Builder| {
                let overlaps = self.any(b, block, |b, rivals| {
                    let sides = candidate.shared_sides(b, rivals);
                    let shared = b.mul(sides[0], sides[1]);
                    let both = b.add(candidate.area, rivals.area);
                    let union = b.sub(both, shared);
                    let ratio = b.binary(Binary::Div, shared, union);
                    let exceeds = b.compare(Cond::Lt, most, ratio);
                    let touches = are_positive(b, sides);
                    b.binary(Binary::And, touches, exceeds)
                });
                [b.select(overlaps, stopped, next)]
            };
            // Most blocks hold no box that even touches the candidate, and need no division. Where each
            // class has been moved to a place of its own, one axis shows that.
            let is_near = touches(b, &[0]);
            let look_closer = |b: &mut Builder| {
                let touches = touches(b, &[0, 1]);
                choose(b, touches, measure, |_| [next])
            };
            choose(b, is_near, look_closer, |_| [next])
        });
        b.compare(Cond::Ne, end, stopped)
    }

    /// Whether `test` holds for any box of a block.
    fn any(&self, b: &mut Builder, block: Access, test: impl Fn(&mut Builder, Rectangle) -> Value) -> Value {
        let none = b.int(Type::BOOL.with_lanes(self.lanes), 0);
        let mask = self.vectors(block).fold(none, |earlier, vector| {
            let fields = std::array::from_fn(|field| b.load(self.field(vector, field), self.lanes));
            let holds = test(b, Rectangle::from_fields(fields));
            b.binary(Binary::Or, earlier, holds)
        });
        let bits = b.op(Op::MaskBits(mask), Type::I32);
        b.compare_imm(Cond::Ne, bits, 0)
    }
}

fn are_positive(b: &mut Builder, [height, width]: [Value; 2]) -> Value {
    let shorter = b.binary(Binary::Min, height, width);
    let zero = b.float(b.ty(shorter), 0.0);
    b.compare(Cond::Lt, zero, shorter)
}

pub fn emit(cx: &mut Context, suppress: &Suppress) {
    let Suppress { image, row, length, most, .. } = suppress;
    let ranking = Ranking {
        machine: cx.machine,
        keys: locate(cx, suppress.scores, &(row * length)),
        length: cx.code.value(length),
        descending: true,
        entries: locate(cx, suppress.candidates, &Expr::ZERO),
        ranks: None,
    };
    let kept = Kept {
        first: locate(cx, suppress.kept, &Expr::ZERO),
        lanes: cx.machine.lanes(4) as u8,
        block: Suppress::block(cx.machine),
    };
    let boxes = locate(cx, suppress.boxes, &(image * length * 4));
    let list = locate(cx, suppress.output, &(row * (most + 1)));
    let mut threshold = |buffer| {
        let access = locate(cx, buffer, &Expr::ZERO);
        cx.code.b.load(access, 1)
    };
    let most_overlap = threshold(suppress.most_overlap);
    let least_score = suppress.least_score.map(threshold);
    let first_round = cx.code.value(&(most * 2 + SPARE_CANDIDATES));
    let most = cx.code.value(most);
    let b = &mut cx.code.b;

    // Whether a candidate may be left, and there is room for it.
    let goes_on = |b: &mut Builder, seen: Value, end: Value, count: Value| {
        let has_candidate = b.compare(Cond::Lt, seen, end);
        let has_room = b.compare(Cond::Lt, count, most);
        b.binary(Binary::And, has_candidate, has_room)
    };
    let consider = |b: &mut Builder, [seen, count]: [Value; 2]| {
        let position = ranking.position_at(b, seen);
        let start = b.binary_imm(Binary::Mul, position, 4);
        let coordinates = element(b, boxes, start);
        let candidate = Rectangle::load(b, coordinates, suppress.centred);
        let is_allowed = kept.allow(b, count, candidate, most_overlap);
        let keep = |b: &mut Builder| {
            kept.add(b, count, candidate);
            let count = b.binary_imm(Binary::Add, count, 1);
            let slot = element(b, list, count);
            b.store(slot, position);
            [count]
        };
        let [count] = choose(b, is_allowed, keep, |_| [count]);
        [b.binary_imm(Binary::Add, seen, 1), count]
    };
    // A round ranks the candidates of the rounds before it again, and skips them.
    let round = |b: &mut Builder, [seen, count, wanted]: [Value; 3]| {
        let wanted = b.binary(Binary::Min, wanted, ranking.length);
        let found = ranking.select(b, wanted, least_score);
        let [_, count] =
            repeat_while(b, [seen, count], |b, [seen, count]| goes_on(b, seen, found, count), consider);
        let ran_out = b.compare(Cond::Lt, found, wanted);
        [b.select(ran_out, ranking.length, found), count, b.binary_imm(Binary::Mul, wanted, GROWTH)]
    };
    let zero = b.index(0);
    let unfinished = |b: &mut Builder, [seen, count, _]: [Value; 3]| goes_on(b, seen, ranking.length, count);
    let [_, count, _] = repeat_while(b, [zero, zero, first_round], unfinished, round);
    b.store(list, count);
}
