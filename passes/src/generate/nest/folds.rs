//! Emits a fold for all points of a register tile at once: one set of loops, with an accumulator for each point.
//!
//! With a contraction's tile this is the inner loop of GEMM and of direct convolution. With a row
//! of windows it is depthwise convolution and pooling.

use olc_ir::kernel::{Binary, Builder, Cond, Dot, Op, Type, Unary, Value};
use olc_ir::plan::{self, Contraction, Microkernel};
use olc_ir::scalar::{self, Fold, FoldKind, Scalar};
use olc_ir::{Atom, DType, Expr, Machine};

use super::extremes::Search;
use super::microkernel;
use super::tile::{Point, Tile};
use crate::generate::{arithmetic, shuffles};

/// A fold being emitted. Each point's accumulators start at its `slot`.
#[derive(Clone, Copy)]
pub struct Folding<'f> {
    pub fold: &'f Fold,
    /// Those of the fold, or what they come to at the points being emitted.
    pub terms: &'f [Scalar],
    pub dtype: DType,
    pub vector: bool,
    /// The accumulators of each point.
    pub width: usize,
    /// How many of those the unrolled steps add to in turn.
    pub turns: usize,
    /// Whether the tile leaves registers for loads that a later step uses again.
    pub shares_loads: bool,
    /// For a contraction.
    pub microkernel: Option<Microkernel>,
}

/// Some of the points of a fold: those at which `guards` hold.
struct Part {
    terms: Vec<Scalar>,
    guards: Vec<Expr>,
}

/// Gives a contraction's broadcast operand, for the point at a position among those of a step.
pub type Broadcast<'f, T> = &'f mut dyn FnMut(&mut T, usize) -> Value;

/// A read that `user`, the only one of a sum of integers, adds to it or takes from it.
#[derive(Clone, Copy)]
struct Offset {
    user: Scalar,
    read: Scalar,
    is_subtracted: bool,
}

impl Folding<'_> {
    /// The accumulators that one term is added to.
    pub fn parts(self) -> usize {
        if matches!(self.fold.kind, FoldKind::Arg { .. }) { 2 } else { 1 }
    }
}

impl Tile<'_, '_> {
    /// Sets the value of the fold `scalar` in each of `points`.
    pub fn fold(&mut self, points: &mut [Point], scalar: Scalar) {
        let plan::Op::Fold(fold) = self.body.op(scalar) else { unreachable!("only folds are folded") };
        if fold.kind == FoldKind::Iterate {
            return self.iterate(points, scalar, fold);
        }
        let dtype = self.body.dtype(if fold.sums_pairs() { scalar } else { fold.terms[0] });
        let across = self.nest.schedule.vector.filter(|vector| fold.axes.contains(&vector.axis));
        let vector = self.varies(scalar) || across.is_some();
        let ty = self.ty(dtype, vector);
        let machine = self.cx.machine;
        let b = &mut self.cx.code.b;
        let search = Search::of(fold.kind, dtype, machine);
        let init = match &search {
            Some(search) => search.start(b, ty).to_vec(),
            None => vec![arithmetic::constant(b, ty, fold.kind.identity(dtype))],
        };
        let turns = self.turns(scalar, points.len());
        let inits = init.repeat(across.map_or(turns, |vector| vector.count.into()));
        let shares_loads = 2 * points.len() * inits.len() <= self.cx.machine.vector_registers.into()
            && self.nest.panels().is_none();
        let microkernel = self.nest.microkernel(scalar);
        let folding = Folding {
            fold,
            terms: &fold.terms,
            dtype,
            vector,
            width: inits.len(),
            turns,
            shares_loads,
            microkernel,
        };
        let inner: Vec<Point> = points
            .iter()
            .enumerate()
            .map(|(n, point)| Point { slot: n * folding.width, ..point.clone() })
            .collect();
        let mut totals = inits.repeat(points.len());
        let offset = self.offset_of(scalar, folding);
        if let Some(offset) = offset {
            totals = points.iter_mut().map(|point| self.first_total(point, offset)).collect();
        }
        for Part { terms, guards } in self.parts(fold) {
            self.level(Folding { terms: &terms, ..folding }, inner.clone(), &mut totals, 0, guards);
        }
        if let Some(own) = microkernel {
            let b = &mut self.cx.code.b;
            for sum in &mut totals {
                let total = microkernel::total(b, own, *sum);
                *sum = arithmetic::wrap(b, dtype, total);
            }
        }
        let values: Vec<Value> = match search {
            Some(search) => {
                let position = |own: &[Value]| search.position(&mut self.cx.code.b, own.as_chunks().0);
                totals.chunks(folding.width).map(position).collect()
            }
            None if across.is_some() => self.across_lanes(folding, &totals),
            None => self.join_accumulators(folding, &totals),
        };
        for (point, value) in points.iter_mut().zip(values) {
            // Only the user reads the fold's own value, which then includes the offset.
            point.set(scalar, vector && across.is_none(), value);
            offset.iter().for_each(|offset| point.set(offset.user, true, value));
        }
    }

    /// What is added to the fold `scalar` or taken from it, if its accumulators had better start at that. Clearing one
    /// costs these microkernels as much as filling it.
    fn offset_of(&self, scalar: Scalar, folding: Folding) -> Option<Offset> {
        let microkernel = folding.microkernel.filter(|_| self.roles_in(folding).is_some())?;
        let is_suited = microkernel.dot() == Some(Dot::I8_I8) && self.uses[scalar] == 1 && folding.width == 1;
        let is_guarded = |(_, op): (Scalar, &plan::Op)| matches!(op, plan::Op::When { .. });
        if !is_suited
            || self.body.ops().any(is_guarded)
            || self.body.stores.iter().any(|store| !store.guards.is_empty())
        {
            return None;
        }
        self.body.ops().find_map(|(user, op)| match *op {
            plan::Op::Binary(op @ (scalar::Binary::Add | scalar::Binary::Sub), sum, read)
                if sum == scalar
                    && matches!(self.body.op(read), plan::Op::Read(..))
                    && self.dependence.of(user) == self.dependence.of(scalar) =>
            {
                Some(Offset { user, read, is_subtracted: op == scalar::Binary::Sub })
            }
            _ => None,
        })
    }

    fn first_total(&mut self, point: &mut Point, offset: Offset) -> Value {
        let value = self.value(point, offset.read, true);
        if offset.is_subtracted { self.cx.code.b.unary(Unary::Neg, value) } else { value }
    }

    /// The whole of a fold, or else the points at which its first term is padding apart from the others. The guards
    /// of the padding then bound the loops of each part, and are not tested at every step.
    fn parts(&self, fold: &Fold) -> Vec<Part> {
        let part = |first: Scalar, guards: &[Expr]| Part {
            terms: [&[first], &fold.terms[1..]].concat(),
            guards: [&fold.guards, guards].concat(),
        };
        let whole = vec![part(fold.terms[0], &[])];
        let plan::Op::When { ref guards, then, otherwise } = *self.body.op(fold.terms[0]) else {
            return whole;
        };
        let open: Vec<Expr> = guards.iter().filter(|guard| !self.assumed.contains(guard)).cloned().collect();
        let axes = self.dependence.of_exprs(&open);
        let is_by_lane = self.nest.schedule.vector.is_some_and(|vector| axes.contains(vector.axis));
        let is_looked_up = open.iter().any(|guard| guard.any(&mut |atom| matches!(atom, Atom::Scalar(_))));
        // A search takes its terms in order, and a lone axis has no loop inside it to spare the tests.
        if is_by_lane || is_looked_up || matches!(fold.kind, FoldKind::Arg { .. }) || fold.axes.len() < 2 {
            return whole;
        }
        let outside = |failing: usize| part(otherwise, &[&open[..failing], &[-&open[failing] - 1]].concat());
        [part(then, &open)].into_iter().chain((0..open.len()).map(outside)).collect()
    }

    /// The accumulators that each of so many `points` needs for the steps of the fold `scalar` not to wait for
    /// each other. Only a tile that widens its own weights gets several: memory holds up the others as much.
    fn turns(&self, scalar: Scalar, points: usize) -> usize {
        let costs = &self.cx.machine.costs;
        let widens = |roles: &Contraction| {
            roles.fold == scalar
                && self.widens_in_registers(roles)
                && !roles.is_crossed()
                && self.nest.fields.is_empty()
        };
        if !self.nest.contraction.as_ref().is_some_and(widens) {
            return 1;
        }
        let most = usize::from(costs.pipes * costs.latency) / points;
        let unroll = usize::from(self.nest.schedule.unroll);
        (1..=most).rfind(|turns| unroll % turns == 0).unwrap_or(1)
    }

    /// Combines each point's accumulators.
    fn join_accumulators(&mut self, folding: Folding, totals: &[Value]) -> Vec<Value> {
        let b = &mut self.cx.code.b;
        let machine = self.cx.machine;
        let whole = |own: &[Value]| own[1..].iter().fold(own[0], |x, &y| combine(b, machine, folding, x, y));
        totals.chunks(folding.width).map(whole).collect()
    }

    /// Combines each point's accumulators, and their lanes.
    fn across_lanes(&mut self, folding: Folding, totals: &[Value]) -> Vec<Value> {
        let wholes = self.join_accumulators(folding, totals);
        let b = &mut self.cx.code.b;
        let machine = self.cx.machine;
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
        let axis = fold.axes[0];
        let vector = self.varies(scalar);
        let state = self.body.ops().find(|(_, op)| **op == plan::Op::State(axis)).map(|(state, _)| state);
        self.prepare(points, [fold.terms[0]]);
        let mut states: Vec<Value> =
            points.iter_mut().map(|point| self.value(point, fold.terms[0], vector)).collect();
        let mut inner: Vec<Point> =
            points.iter().enumerate().map(|(slot, point)| Point { slot, ..point.clone() }).collect();
        let slots: Vec<usize> = (0..points.len()).collect();
        self.repeat(&self.body.extents[axis], &slots, &mut states, |this, step, states| {
            for point in &mut inner {
                point.at[axis] = step.clone();
                state.iter().for_each(|&state| point.set(state, vector, states[point.slot]));
            }
            this.prepare(&mut inner, [fold.terms[1]]);
            inner.iter_mut().for_each(|point| states[point.slot] = this.value(point, fold.terms[1], vector));
        });
        points.iter_mut().zip(states).for_each(|(point, value)| point.set(scalar, vector, value));
    }

    /// The vectors in each row of a tile of so many `points`, if each row loads the streamed operand of `fold` anew.
    fn row_length_if_reloading(&self, fold: &Fold, points: usize) -> Option<usize> {
        let roles = self.nest.contraction.as_ref().filter(|roles| roles.fold(self.body) == fold)?;
        let vectors = usize::from(self.nest.schedule.vector?.count);
        roles.reloads_for_each_row(points, vectors, self.cx.machine).then_some(vectors)
    }

    /// Those of the term of a sum, if one instruction is to multiply and add them. That takes longer than an addition,
    /// which only the sums of a row of points, side by side, can hide.
    fn factors(&self, folding: Folding) -> Option<[Scalar; 2]> {
        let is_sum = folding.fold.kind == FoldKind::Sum && self.stores_vectors();
        self.fusable_product(folding.terms[0]).filter(|_| is_sum)
    }

    /// Adds one term for each point.
    pub fn step(&mut self, folding: Folding, points: Vec<Point>, totals: &mut [Value], pass: i64) {
        self.step_with(folding, points, totals, pass, None);
    }

    /// The same. With `broadcast`, each operand of a contraction is loaded only as its first point comes.
    pub fn step_with(
        &mut self,
        folding: Folding,
        mut points: Vec<Point>,
        totals: &mut [Value],
        pass: i64,
        mut broadcast: Option<Broadcast<'_, Self>>,
    ) {
        let Folding { fold, dtype, vector, .. } = folding;
        let reloads_at = self.row_length_if_reloading(fold, points.len());
        let loads_late = reloads_at.is_some() || broadcast.is_some();
        if !loads_late {
            self.load_widened(fold, &mut points);
        }
        self.prepare(&mut points, folding.terms.iter().copied());
        if broadcast.is_none() {
            self.work_abreast(&mut points, folding.terms.iter().copied());
        }
        self.fetch_columns(&mut points, folding.terms);
        let factors = self.factors(folding);
        let sides = self.sides(folding);
        // A lane that a point's own tail leaves out is never stored, but one that the fold leaves out must not change.
        let masks = self.nest.schedule.vector.is_some_and(|along| {
            fold.axes.contains(&along.axis) || self.dependence.of_exprs(&fold.guards).contains(along.axis)
        });
        for number in 0..points.len() {
            if reloads_at.is_some_and(|length| number % length == 0) {
                self.cx.code.b.forget_loads();
            }
            if loads_late {
                self.load_widened(fold, &mut points[number..=number]);
            }
            if pass == 0 {
                self.fetch_near(fold, &mut points, number);
            }
            let point = &mut points[number];
            if let Some((broadcast, roles)) = broadcast.as_mut().zip(self.nest.contraction.as_ref()) {
                point.set(roles.broadcast.term, true, broadcast(self, number));
            }
            let terms = factors.as_ref().map_or(folding.terms, |factors| factors);
            let terms: Vec<Value> = terms.iter().map(|&term| self.value(point, term, vector)).collect();
            let old = totals[point.slot];
            let machine = self.cx.machine;
            let mask = point.mask.filter(|_| masks && vector);
            if let Some(search) = Search::of(fold.kind, dtype, machine) {
                let at = &point.at[fold.axes[0]];
                let new = [terms[0], if vector { self.lanes_of(at) } else { self.cx.code.value(at) }];
                let best = search.step(&mut self.cx.code.b, [old, totals[point.slot + 1]], new, mask);
                totals[point.slot..][..2].copy_from_slice(&best);
                continue;
            }
            let b = &mut self.cx.code.b;
            let new = match folding.microkernel {
                Some(own) if self.sums_are_matrices => {
                    microkernel::matrix_step(b, own, old, sides.map(|side| terms[side]))
                }
                Some(own) => microkernel::step(b, own, pass, old, sides.map(|side| terms[side])),
                None if factors.is_some() => b.fma(terms[0], terms[1], old),
                None => combine(b, machine, folding, old, terms[0]),
            };
            totals[point.slot] = mask.map_or(new, |mask| b.select(mask, new, old));
        }
        if !folding.shares_loads {
            self.cx.code.b.forget_loads();
        }
    }
}

fn combine(b: &mut Builder, machine: &Machine, folding: Folding, total: Value, term: Value) -> Value {
    match folding.fold.kind {
        FoldKind::FastMax => b.binary(Binary::Max, term, total),
        kind => arithmetic::binary(b, machine, kind.combiner(), folding.dtype, total, term),
    }
}
