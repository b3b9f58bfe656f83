//! Emits the loops over a fold's axes.
//!
//! A guard becomes a loop's bounds where the points agree on it, is decided for each point of an unrolled
//! window where they do not, and is tested at run time only as a last resort.

use std::ops::Range;

use olc_ir::kernel::{Op, Type, Value};
use olc_ir::plan::Schedule;
use olc_ir::scalar::AxisSet;
use olc_ir::{Axis, Expr, Func};

use super::folds::Folding;
use super::microkernel;
use super::tile::{Point, Tile};
use crate::generate::index::Code;
use crate::plan::vectors::words::BLOCK_WORDS;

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
    /// A loop of `count` steps that carries the `slots` of `totals`.
    pub fn repeat(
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
        let start = code.b.index(0);
        let end = code.value(count);
        let (index, open) = code.b.begin_for(start, end, 1, &pick(totals, slots));
        put(totals, slots, &open.params);
        let step = code.variable(index, count);
        body(self, step, totals);
        let results = self.cx.code.b.end_for(open, pick(totals, slots));
        put(totals, slots, &results);
    }

    /// Emits the loops over the fold's axes from `depth` on. `guards` are those still to be applied.
    pub fn level(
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
            let Some(condition) = self.condition(&mut point, &ready) else { continue };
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
                let takes_matrices = later.is_empty()
                    && !this.sums_are_matrices
                    && this.has_matrices()
                    && this.roles_in(folding).is_some();
                match folding.fold.axes.get(depth) {
                    Some(&axis) if takes_matrices => {
                        let level = Level { folding, depth, axis, guards: &[] };
                        this.in_pairs(folding, &group, &mut inside, |this, points, sums| {
                            this.axis(level, points, sums)
                        });
                    }
                    Some(&axis) => {
                        this.axis(Level { folding, depth, axis, guards: &later }, group, &mut inside)
                    }
                    None => (0..folding.microkernel.map_or(1, microkernel::passes))
                        .for_each(|pass| this.step(folding, group.clone(), &mut inside, pass)),
                }
                pick(&inside, &slots)
            });
            put(totals, &slots, &results);
        }
    }

    fn axis(&mut self, level: Level, mut points: Vec<Point>, totals: &mut [Value]) {
        let Level { folding, depth, axis, guards } = level;
        let extent = &self.body.extents[axis];
        let deeper = AxisSet::of(folding.fold.axes[depth + 1..].iter().copied());
        let slope = |guard: &Expr| {
            let rest = self.dependence.of_exprs([&guard.at(axis, &Expr::ZERO)]);
            guard
                .stride(axis)?
                .as_const()
                .filter(|&slope| slope != 0 && !rest.meets(deeper) && !rest.contains(axis))
        };
        let slopes: Vec<Option<i64>> = guards.iter().map(slope).collect();
        let mut spans = vec![Expr::ZERO..extent.clone(); points.len()];
        let mut rest: Vec<Expr> = Vec::new();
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
            for (Range { start: first, end }, slack) in spans.iter_mut().zip(slacks) {
                match slope > 0 {
                    true => *first = ranges.call(Func::Max, first, &(-slack).div_ceil(slope)),
                    false => *end = ranges.call(Func::Min, end, &(slack.div_floor(-slope) + 1)),
                }
            }
        }
        let across = self.nest.schedule.vector.is_some_and(|vector| vector.axis == axis);
        let agreed = spans.iter().all(|span| *span == spans[0]);
        if let Some(width) = extent
            .as_const()
            .filter(|&width| width <= Schedule::MAX_WINDOW && !across && (by_lane || !agreed))
        {
            return (0..width).for_each(|step| self.descend(level, &points, totals, &step.into()));
        }
        let level = Level { guards: &rest, ..level };
        while let Some(steps) = spans.first().cloned() {
            let mut same = spans.iter().map(|span| *span == steps);
            let group: Vec<Point> = points.extract_if(.., |_| same.next() == Some(true)).collect();
            spans.retain(|span| *span != steps);
            let count = self.cx.code.ranges.call(Func::Max, &(steps.end - &steps.start), &Expr::ZERO);
            let span = Span { first: steps.start, count };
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
        let nested = self.body.folds().any(|(scalar, _)| self.dependence.of(scalar).contains(axis));
        let innermost = depth + 1 == folding.fold.axes.len() && !nested;
        let most = match self.fields(axis) {
            Some(fields) => fields,
            None if innermost => self.nest.schedule.unroll.into(),
            None => 1,
        };
        // A step of a paired panel must be known to be even or odd.
        let most = most
            + i64::from(innermost && self.nest.panels().is_some_and(|panels| panels.paired)) * (most % 2);
        let unroll = span.count.as_const().map_or(most, |count| most.min(count.max(1)));
        let rounds = span.count.div_floor(unroll);
        let slots = slots(folding, points, 0);
        self.repeat(&rounds, &slots, totals, |this, round, totals| {
            let first = &span.first + round * unroll;
            if innermost {
                this.prefetch(&points[0], axis, &first, unroll);
            }
            this.unrolled(level, points, totals, &first, unroll);
        });
        if let Some(left) = span.count.modulo(unroll).as_const().filter(|_| self.sums_are_matrices) {
            return self.unrolled(level, points, totals, &(&span.first + &rounds * unroll), left);
        }
        self.repeat(&span.count.modulo(unroll), &slots, totals, |this, step, totals| {
            this.descend(level, points, totals, &(&span.first + &rounds * unroll + step));
        });
    }

    /// Emits `count` steps from `first`, with no loop.
    fn unrolled(&mut self, level: Level, points: &[Point], totals: &mut [Value], first: &Expr, count: i64) {
        let Level { folding, depth, axis, guards } = level;
        let is_last = depth + 1 == folding.fold.axes.len() && guards.is_empty();
        let by_lane = is_last && count >= BLOCK_WORDS && self.can_multiply_by_lane(folding, points, axis);
        let mut done = 0;
        while done < count {
            let at = first + done;
            done += if is_last && self.sums_are_matrices {
                let steps = BLOCK_WORDS.min(count - done);
                self.matrix_steps(folding, points, totals, axis, &at, steps);
                steps
            } else if by_lane && count - done >= BLOCK_WORDS {
                self.steps_by_lane(folding, points, totals, axis, &at);
                BLOCK_WORDS
            } else {
                let mut points = points.to_vec();
                points.iter_mut().for_each(|point| point.slot += done as usize % folding.turns);
                self.descend(level, &points, totals, &at);
                1
            };
        }
    }

    /// The extent of a short axis that picks the fields of a word. Unrolled, it shifts by constants.
    pub fn fields(&self, axis: Axis) -> Option<i64> {
        self.body.extents[axis].as_const().filter(|_| self.nest.fields.contains(axis))
    }

    /// The innermost loop of a fold whose own axis the vectors run along.
    fn vector_loop(&mut self, level: Level, points: &[Point], totals: &mut [Value], span: &Span) {
        let lanes = i64::from(self.lanes);
        let slots = slots(level.folding, points, 0);
        let vectors =
            |this: &mut Self, first: Expr, numbers: Range<i64>, mask: Option<Value>, totals: &mut [Value]| {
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
        let count = (level.folding.width / level.folding.parts()) as i64;
        let mask_type = Type::BOOL.with_lanes(self.lanes);
        let rounds = span.count.div_floor(count * lanes);
        let left = span.count.modulo(count * lanes);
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
