//! Emits a fold for all points of a register tile at once: one set of loops, with an accumulator for each point.
//!
//! With a contraction's tile this is the inner loop of GEMM and of direct convolution. With a row
//! of windows it is depthwise convolution and pooling. A guard becomes a loop's bounds where the
//! points agree on it, is decided for each point of an unrolled window where they do not, and is
//! tested at run time only as a last resort.

use olc_ir::graph::{AxisSet, Binary as GraphBinary, Fold, FoldKind, Scalar, ScalarOp};
use olc_ir::kernel::{Binary, Cond, Op, Type, Value};
use olc_ir::{Axis, DType, Expr, Machine};

use super::extremes::Search;
use super::index::Code;
use super::tile::{Condition, Point, Tile};
use super::words::ByteSum;
use super::{arithmetic, shuffles, words};

/// The widest window that is unrolled so that its guards can be decided.
const MAX_WINDOW: i64 = 11;

/// A fold being emitted. Each point's accumulators start at its `slot`.
#[derive(Clone, Copy)]
struct Folding<'f> {
    fold: &'f Fold,
    dtype: DType,
    vector: bool,
    /// The accumulators of each point.
    width: usize,
    /// Whether the tile leaves registers for loads that a later step uses again.
    shares_loads: bool,
    bytes: Option<ByteSum>,
}

impl Folding<'_> {
    /// The accumulators that one term is added to.
    fn parts(self) -> usize {
        if matches!(self.fold.kind, FoldKind::Arg { .. }) { 2 } else { 1 }
    }
}

/// One axis of a fold, with the guards that are still to be applied inside its loop.
#[derive(Clone, Copy)]
struct Level<'f> {
    folding: Folding<'f>,
    depth: usize,
    axis: Axis,
    guards: &'f [Expr],
}

/// The steps of one axis: `count` of them from `first`.
struct Span {
    first: Expr,
    count: Expr,
}

impl Tile<'_, '_> {
    /// Sets the value of the fold `scalar` in each of `points`.
    pub fn fold(&mut self, points: &mut [Point], scalar: Scalar) {
        let ScalarOp::Fold(fold) = self.compute.op(scalar) else { unreachable!("only folds are folded") };
        if fold.kind == FoldKind::Iterate {
            return self.iterate(points, scalar, fold);
        }
        let dtype = self.compute.dtype(if self.compute.sums_pairs(scalar) { scalar } else { fold.terms[0] });
        let across = self.nest.schedule.vector.filter(|vector| fold.axes.contains(&vector.axis));
        let vector = self.varies(scalar) || across.is_some();
        let ty = self.ty(dtype, vector);
        let (machine, b) = (self.cx.machine, &mut self.cx.code.b);
        let search = Search::of(fold.kind, dtype, machine);
        let init = match &search {
            Some(search) => search.start(b, ty).to_vec(),
            None => vec![arithmetic::constant(b, ty, fold.kind.identity(dtype))],
        };
        let inits = init.repeat(across.map_or(1, |vector| vector.count.into()));
        let shares_loads = 2 * points.len() * inits.len() <= self.cx.machine.vector_registers.into()
            && self.nest.panels.is_none();
        let bytes = self.byte_sum(fold, vector);
        let folding = Folding { fold, dtype, vector, width: inits.len(), shares_loads, bytes };
        let inner = points
            .iter()
            .enumerate()
            .map(|(n, point)| Point { slot: n * folding.width, ..point.clone() })
            .collect();
        let mut totals = inits.repeat(points.len());
        self.level(folding, inner, &mut totals, 0, fold.guards.clone());
        if let Some(bytes) = bytes {
            totals.iter_mut().for_each(|sum| *sum = bytes.total(&mut self.cx.code.b, *sum));
        }
        let values: Vec<Value> = match search {
            Some(search) => {
                let position = |own: &[Value]| search.position(&mut self.cx.code.b, own.as_chunks().0);
                totals.chunks(folding.width).map(position).collect()
            }
            None if across.is_some() => self.across_lanes(folding, &totals),
            None => totals,
        };
        points
            .iter_mut()
            .zip(values)
            .for_each(|(point, value)| point.set(scalar, vector && across.is_none(), value));
    }

    /// Combines each point's accumulators, and their lanes.
    fn across_lanes(&mut self, folding: Folding, totals: &[Value]) -> Vec<Value> {
        let (b, machine) = (&mut self.cx.code.b, self.cx.machine);
        let whole = |own: &[Value]| own[1..].iter().fold(own[0], |x, &y| combine(b, machine, folding, x, y));
        let wholes: Vec<Value> = totals.chunks(folding.width).map(whole).collect();
        if folding.dtype != DType::Bool {
            let totals = shuffles::reduce(b, &wholes, |b, x, y| combine(b, machine, folding, x, y));
            return totals
                .into_iter()
                .map(|total| b.convert(total, arithmetic::elem(folding.dtype)))
                .collect();
        }
        let decide = |whole: Value| {
            let bits = b.op(Op::MaskBits(whole), Type::I32);
            match folding.fold.kind {
                FoldKind::Min => b.compare_imm(Cond::Eq, bits, (1 << self.lanes) - 1),
                _ => b.compare_imm(Cond::Ne, bits, 0),
            }
        };
        wholes.into_iter().map(decide).collect()
    }

    fn iterate(&mut self, points: &mut [Point], scalar: Scalar, fold: &Fold) {
        let (axis, vector) = (fold.axes[0], self.varies(scalar));
        let state = self.compute.ops().find(|(_, op)| **op == ScalarOp::State(axis)).map(|(state, _)| state);
        self.prepare(points, [fold.terms[0]]);
        let mut states: Vec<Value> =
            points.iter_mut().map(|point| self.value(point, fold.terms[0], vector)).collect();
        let mut inner: Vec<Point> =
            points.iter().enumerate().map(|(slot, point)| Point { slot, ..point.clone() }).collect();
        let slots: Vec<usize> = (0..points.len()).collect();
        self.repeat(&self.compute.extents[axis], &slots, &mut states, |this, step, states| {
            for point in &mut inner {
                point.at[axis] = step.clone();
                state.iter().for_each(|&state| point.set(state, vector, states[point.slot]));
            }
            this.prepare(&mut inner, [fold.terms[1]]);
            inner.iter_mut().for_each(|point| states[point.slot] = this.value(point, fold.terms[1], vector));
        });
        points.iter_mut().zip(states).for_each(|(point, value)| point.set(scalar, vector, value));
    }

    /// A loop of `count` steps that carries the `slots` of `totals`.
    fn repeat(
        &mut self,
        count: &Expr,
        slots: &[usize],
        totals: &mut [Value],
        body: impl FnOnce(&mut Self, Expr, &mut [Value]),
    ) {
        match count.as_const() {
            Some(1) => return body(self, Expr::ZERO, totals),
            Some(..1) => return,
            _ => {}
        }
        let code = &mut self.cx.code;
        let (start, end) = (code.b.index(0), code.value(count));
        let (index, open) = code.b.begin_for(start, end, 1, &pick(totals, slots));
        put(totals, slots, &open.params);
        let step = code.variable(index, count);
        body(self, step, totals);
        let results = self.cx.code.b.end_for(open, pick(totals, slots));
        put(totals, slots, &results);
    }

    /// Emits the loops over the fold's axes from `depth` on. `guards` are those still to be applied.
    fn level(
        &mut self,
        folding: Folding,
        points: Vec<Point>,
        totals: &mut [Value],
        depth: usize,
        mut guards: Vec<Expr>,
    ) {
        guards.retain(|guard| !self.assumed.contains(guard));
        let open = AxisSet::of(folding.fold.axes[depth..].iter().copied());
        let (later, ready): (Vec<Expr>, Vec<Expr>) =
            guards.into_iter().partition(|guard| self.dependence.of_exprs([guard]).meets(open));
        let mut groups: Vec<(Value, Vec<Point>)> = Vec::new();
        for mut point in points {
            let Some(condition): Option<Condition> = self.condition(&mut point, &ready) else { continue };
            let taken = self.restrict(&mut point, condition);
            match groups.iter_mut().find(|(other, _)| *other == taken) {
                Some((_, group)) => group.push(point),
                None => groups.push((taken, vec![point])),
            }
        }
        for (taken, group) in groups {
            let slots = slots(folding, &group, depth);
            let results = self.branch(taken, &pick(totals, &slots), |this| {
                let mut inside = totals.to_vec();
                match folding.fold.axes.get(depth) {
                    Some(&axis) => {
                        this.axis(Level { folding, depth, axis, guards: &later }, group, &mut inside)
                    }
                    None => (0..folding.bytes.map_or(1, ByteSum::passes))
                        .for_each(|pass| this.step(folding, group.clone(), &mut inside, pass)),
                }
                pick(&inside, &slots)
            });
            put(totals, &slots, &results);
        }
    }

    fn axis(&mut self, level: Level, mut points: Vec<Point>, totals: &mut [Value]) {
        let Level { folding, depth, axis, guards } = level;
        let extent = &self.compute.extents[axis];
        let deeper = AxisSet::of(folding.fold.axes[depth + 1..].iter().copied());
        let slope = |guard: &Expr| {
            let rest = self.dependence.of_exprs([&guard.at(axis, &Expr::ZERO)]);
            guard
                .stride(axis)?
                .as_const()
                .filter(|&slope| slope != 0 && !rest.meets(deeper) && !rest.contains(axis))
        };
        let slopes: Vec<Option<i64>> = guards.iter().map(slope).collect();
        let (mut spans, mut rest): (Vec<(Expr, Expr)>, Vec<Expr>) =
            (vec![(Expr::ZERO, extent.clone()); points.len()], Vec::new());
        let mut by_lane = false;
        for (guard, slope) in guards.iter().zip(slopes) {
            let slacks: Vec<Expr> = points
                .iter_mut()
                .filter(|_| slope.is_some())
                .map(|point| self.place(point, &guard.at(axis, &Expr::ZERO)))
                .collect();
            let varies = slacks.iter().any(|slack| self.differs_by_lane(slack));
            by_lane |= varies;
            let Some(slope) = slope.filter(|_| !varies) else {
                rest.push(guard.clone());
                continue;
            };
            let ranges = &self.cx.code.ranges;
            for ((first, end), slack) in spans.iter_mut().zip(slacks) {
                match slope > 0 {
                    true => *first = ranges.call(olc_ir::Func::Max, first, &(-slack).div_ceil(slope)),
                    false => *end = ranges.call(olc_ir::Func::Min, end, &(slack.div_floor(-slope) + 1)),
                }
            }
        }
        let across = self.nest.schedule.vector.is_some_and(|vector| vector.axis == axis);
        let agreed = spans.iter().all(|span| *span == spans[0]);
        if let Some(width) =
            extent.as_const().filter(|&width| width <= MAX_WINDOW && !across && (by_lane || !agreed))
        {
            return (0..width).for_each(|step| self.descend(level, &points, totals, &step.into()));
        }
        let level = Level { guards: &rest, ..level };
        while let Some((first, end)) = spans.first().cloned() {
            let same: Vec<bool> = spans.iter().map(|span| span.0 == first && span.1 == end).collect();
            let mut flags = same.iter();
            let group: Vec<Point> = points.extract_if(.., |_| flags.next() == Some(&true)).collect();
            spans.retain(|span| span.0 != first || span.1 != end);
            let span = Span {
                count: self.cx.code.ranges.call(olc_ir::Func::Max, &(end - &first), &Expr::ZERO),
                first,
            };
            if across {
                self.vector_loop(level, &group, totals, &span)
            } else {
                self.step_loop(level, &group, totals, &span)
            }
        }
    }

    fn descend(&mut self, level: Level, points: &[Point], totals: &mut [Value], at: &Expr) {
        let mut points = points.to_vec();
        points.iter_mut().for_each(|point| point.at[level.axis] = at.clone());
        self.level(level.folding, points, totals, level.depth + 1, level.guards.to_vec());
    }

    fn step_loop(&mut self, level: Level, points: &[Point], totals: &mut [Value], span: &Span) {
        let Level { folding, depth, axis, .. } = level;
        let nested = self.compute.folds().any(|(scalar, _)| self.dependence.of(scalar).contains(axis));
        let innermost = depth + 1 == folding.fold.axes.len() && !nested;
        let most = match self.fields(axis) {
            Some(fields) => fields,
            None if innermost => self.nest.schedule.unroll.into(),
            None => 1,
        };
        let unroll = span.count.as_const().map_or(most, |count| most.min(count.max(1)));
        let (rounds, slots) = (span.count.div_floor(unroll), slots(folding, points, 0));
        self.repeat(&rounds, &slots, totals, |this, round, totals| {
            let first = &span.first + round * unroll;
            if innermost {
                this.prefetch(&points[0], axis, &first, unroll);
            }
            (0..unroll).for_each(|step| this.descend(level, points, totals, &(&first + step)));
        });
        self.repeat(&span.count.modulo(unroll), &slots, totals, |this, step, totals| {
            this.descend(level, points, totals, &(&span.first + &rounds * unroll + step));
        });
    }

    /// The extent of a short axis that picks the fields of a word. Unrolled, it shifts by constants.
    pub fn fields(&self, axis: Axis) -> Option<i64> {
        let picks = |op: &ScalarOp| matches!(*op, ScalarOp::Binary(GraphBinary::Shr, _, count) if self.dependence.of(count) == AxisSet::of([axis]));
        let extent = self.compute.extents[axis].as_const().filter(|extent| (1..=16).contains(extent));
        extent.filter(|_| self.compute.ops().any(|(_, op)| picks(op)))
    }

    /// The innermost loop of a fold whose own axis the vectors run along.
    fn vector_loop(&mut self, level: Level, points: &[Point], totals: &mut [Value], span: &Span) {
        let (lanes, slots) = (i64::from(self.lanes), slots(level.folding, points, 0));
        let vectors = |this: &mut Self,
                       first: Expr,
                       numbers: std::ops::Range<i64>,
                       mask: Option<Value>,
                       totals: &mut [Value]| {
            for number in numbers {
                let moved: Vec<Point> = points
                    .iter()
                    .map(|point| Point {
                        slot: point.slot + number as usize * level.folding.parts(),
                        mask,
                        ..point.clone()
                    })
                    .collect();
                this.descend(level, &moved, totals, &(&first + number * lanes + Code::lane()));
            }
        };
        let (count, mask_type) =
            ((level.folding.width / level.folding.parts()) as i64, Type::BOOL.with_lanes(self.lanes));
        let (rounds, left) = (span.count.div_floor(count * lanes), span.count.modulo(count * lanes));
        self.repeat(&rounds, &slots, totals, |this, round, totals| {
            vectors(this, &span.first + round * (count * lanes), 0..count, None, totals)
        });
        let tail = &span.first + &rounds * (count * lanes);
        if let Some(left) = left.as_const() {
            vectors(self, tail.clone(), 0..left / lanes, None, totals);
            let active = self.cx.code.b.index(left % lanes);
            let mask = self.cx.code.b.op(Op::FirstLanes(active), mask_type);
            return vectors(self, tail, left / lanes..(left + lanes - 1) / lanes, Some(mask), totals);
        }
        self.repeat(&left.div_ceil(lanes), &slots, totals, |this, step, totals| {
            let active = this.cx.code.value(&(&left - &step * lanes).at_most(lanes));
            let mask = this.cx.code.b.op(Op::FirstLanes(active), mask_type);
            vectors(this, &tail + step * lanes, 0..1, Some(mask), totals);
        });
    }

    /// Adds one term for each point.
    fn step(&mut self, folding: Folding, mut points: Vec<Point>, totals: &mut [Value], pass: i64) {
        let Folding { fold, dtype, vector, .. } = folding;
        self.prepare(&mut points, fold.terms.iter().copied());
        // A lane that a point's own tail leaves out is never stored, but one that the fold leaves out must not change.
        let masks = self.nest.schedule.vector.is_some_and(|along| {
            fold.axes.contains(&along.axis) || self.dependence.of_exprs(&fold.guards).contains(along.axis)
        });
        for number in 0..points.len() {
            if pass == 0 {
                self.fetch_near(fold, &mut points, number);
            }
            let point = &mut points[number];
            let terms: Vec<Value> = fold.terms.iter().map(|&term| self.value(point, term, vector)).collect();
            let (old, machine) = (totals[point.slot], self.cx.machine);
            let mask = point.mask.filter(|_| masks && vector);
            if let Some(search) = Search::of(fold.kind, dtype, machine) {
                let at = &point.at[fold.axes[0]];
                let new = [terms[0], if vector { self.lanes_of(at) } else { self.cx.code.value(at) }];
                let best = search.step(&mut self.cx.code.b, [old, totals[point.slot + 1]], new, mask);
                totals[point.slot..][..2].copy_from_slice(&best);
                continue;
            }
            let b = &mut self.cx.code.b;
            let new = match terms[..] {
                [x, y] if dtype.is_float() && b.ty(x).elem.is_int() => words::dot_pairs(b, old, x, y),
                [x, y] if dtype.is_float() => b.fma(x, y, old),
                _ if let Some((bytes, sides)) = folding.bytes.zip(self.compute.byte_terms(fold)) => {
                    bytes.add(b, pass, old, sides.map(|side| terms[side]))
                }
                [x, y] => {
                    let product = b.mul(x, y);
                    combine(b, machine, folding, old, product)
                }
                _ => combine(b, machine, folding, old, terms[0]),
            };
            totals[point.slot] = mask.map_or(new, |mask| b.select(mask, new, old));
        }
        if !folding.shares_loads {
            self.cx.code.b.forget_loads();
        }
    }
}

fn combine(
    b: &mut olc_ir::kernel::Builder,
    machine: &Machine,
    folding: Folding,
    total: Value,
    term: Value,
) -> Value {
    match folding.fold.kind {
        FoldKind::Peak => b.binary(Binary::Max, term, total),
        kind => arithmetic::binary(b, machine, kind.combiner(), folding.dtype, total, term),
    }
}

/// The accumulators of `points`. Inside a vector loop, each point stands for just one vector of terms.
fn slots(folding: Folding, points: &[Point], depth: usize) -> Vec<usize> {
    let each = if depth == folding.fold.axes.len() { folding.parts() } else { folding.width };
    points.iter().flat_map(|point| point.slot..point.slot + each).collect()
}

fn pick(totals: &[Value], slots: &[usize]) -> Vec<Value> {
    slots.iter().map(|&slot| totals[slot]).collect()
}

fn put(totals: &mut [Value], slots: &[usize], values: &[Value]) {
    slots.iter().zip(values).for_each(|(&slot, &value)| totals[slot] = value);
}
