//! Emits a sort: of one row with a heap, or of several rows abreast, one in each lane.

use olc_ir::kernel::{Access, Binary, Builder, CacheLevel, Cond, Elem, Op, Stmt, Type, Value};
use olc_ir::plan::{Abreast, Sort};
use olc_ir::{DType, Expr};

use super::ranking::{Ranking, rank};
use super::{ahead, each, element, locate};
use crate::generate::context::Context;

/// With no more places than this, inserting a key costs less than a branch around that.
const ALWAYS_INSERTED: usize = 3;
const TASKS_AHEAD: i64 = 4;

/// The heap lies in the output.
pub fn emit_row(cx: &mut Context, sort: &Sort) {
    let ranking = Ranking {
        machine: cx.machine,
        keys: locate(cx, sort.keys, &(&sort.row * &sort.length)),
        length: cx.code.value(&sort.length),
        descending: sort.descending,
        entries: locate(cx, sort.output, &(&sort.row * &sort.count)),
        ranks: sort.ranks.map(|ranks| locate(cx, ranks, &Expr::ZERO)),
    };
    let count = cx.code.value(&sort.count);
    let b = &mut cx.code.b;
    let zero = b.index(0);
    let is_wanted = b.compare(Cond::Lt, zero, count);
    b.when(is_wanted, |b| {
        ranking.select(b, count, None);
        each(b, zero, count, 1, |b, place| {
            let position = ranking.position_at(b, place);
            let slot = element(b, ranking.entries, place);
            b.store(slot, position);
        });
    });
}

/// Each lane keeps the ranks and positions of its row's best keys in order, and inserts keys by comparing and selecting.
pub fn emit_abreast(cx: &mut Context, sort: &Abreast) {
    let ty = Type::I32.with_lanes(cx.machine.lanes(4) as u8);
    let [keys, output] = [&sort.keys, &sort.output].map(|rows| locate(cx, rows.buffer, &rows.first));
    let [length, rows] = [&sort.length, &sort.rows].map(|size| cx.code.value(size));
    let [across, along] = [&sort.keys.across, &sort.keys.along].map(|distance| cx.code.value(distance));
    let [next_row, next_place] =
        [&sort.output.across, &sort.output.along].map(|distance| cx.code.value(distance));
    let b = &mut cx.code.b;
    let mask = b.op(Op::FirstLanes(rows), ty.of(Elem::Bool));
    // In a gather, the lanes past the last row repeat it.
    let last = b.binary_imm(Binary::Sub, rows, 1);
    let [last, stride] = [last, across].map(|size| broadcast(b, size, ty));
    let lanes = b.lanes(ty, 0..ty.lanes.into());
    let row = b.binary(Binary::Min, lanes, last);
    let starts = b.mul(row, stride);
    let candidate = |b: &mut Builder, position: Value| {
        let offset = b.mul(position, along);
        let column = element(b, keys, offset);
        let load = if sort.keys.across == 1 {
            // A row has too many streams for the processor to follow, so a later task's keys are fetched.
            let Access { address, offset, .. } = ahead(column, TASKS_AHEAD * i64::from(ty.lanes));
            b.push(Stmt::Prefetch { address, offset, level: CacheLevel::L2 });
            Op::Load(column.masked(Some(mask)))
        } else {
            Op::Gather(column, starts)
        };
        let key = b.op(load, ty.of(Elem::holding(keys.format)));
        [rank(b, key, keys.format, sort.descending), broadcast(b, position, ty)]
    };

    let gaps = [b.int(ty, i32::MAX.into()), b.int(ty, -1)].repeat(sort.count);
    let [zero, filled] = [0, sort.count as i64].map(|position| b.index(position));
    let best = b.for_each(zero, filled, &gaps, |b, position, best| {
        let new = candidate(b, position);
        insert(b, new, best, true)
    });
    let best = b.for_each(filled, length, &best, |b, position, best| {
        let new = candidate(b, position);
        if sort.count <= ALWAYS_INSERTED || sort.keys.along == 1 {
            return insert(b, new, best, false);
        }
        // These rows may be long, and then most keys change no lane.
        let enters = b.compare(Cond::Lt, new[0], best[best.len() - 2]);
        let lanes = b.op(Op::MaskBits(enters), Type::I32);
        let any_enters = b.compare_imm(Cond::Ne, lanes, 0);
        b.if_else(any_enters, |b| insert(b, new, best, false), |_| best.to_vec())
    });

    let held = Access::new(
        DType::I32,
        b.shared_stack("best positions", sort.count as u32 * u32::from(ty.lanes) * 4),
        0,
    );
    let column = |first: Access, place: usize| ahead(first, place as i64 * i64::from(ty.lanes));
    (0..sort.count).for_each(|place| b.store(column(held, place), best[2 * place + 1]));
    each(b, zero, rows, 1, |b, row| {
        let start = b.mul(row, next_row);
        let from = element(b, held, row);
        let mut to = element(b, output, start);
        for place in 0..sort.count {
            let position = b.load(column(from, place), 1);
            let position = b.convert(position, Elem::I64);
            b.store(to, position);
            to = element(b, to, next_place);
        }
    });
}

fn broadcast(b: &mut Builder, size: Value, ty: Type) -> Value {
    let narrow = b.convert(size, Elem::I32);
    b.splat(narrow, ty.lanes)
}

/// `best` holds a rank and a position for each place. A negative position marks a gap.
fn insert(b: &mut Builder, [rank, position]: [Value; 2], best: &[Value], has_gaps: bool) -> Vec<Value> {
    let mut next = Vec::new();
    // What moves into a place whose holder gives way: the new key, or the holder before.
    let mut mover = [rank, position];
    for holder in best.chunks(2) {
        let mut gives_way = b.compare(Cond::Lt, rank, holder[0]);
        if has_gaps {
            let is_gap = b.compare_imm(Cond::Lt, holder[1], 0);
            gives_way = b.binary(Binary::Or, gives_way, is_gap);
        }
        next.extend([b.binary(Binary::Min, mover[0], holder[0]), b.select(gives_way, mover[1], holder[1])]);
        mover = [b.binary(Binary::Max, rank, holder[0]), b.select(gives_way, holder[1], position)];
    }
    next
}
