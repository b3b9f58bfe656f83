//! What a body costs with vectors along one axis or another.

use std::cell::OnceCell;

use olc_ir::plan::{Nest, Op, Schedule, Store};
use olc_ir::scalar::{Dependence, FoldKind, Scalar};
use olc_ir::{Axis, DType, Expr, LoopCosts};

use super::Problem;
use crate::estimate;
use crate::lanes::WORD;
use crate::plan::vectors::neighbours::Neighbours;
use crate::plan::vectors::words::{self, WORD_BYTES};
use crate::plan::vectors::{byte_tables, channels, is_packable, spread};

/// The shortest axis that is worth transposing along.
const LEAST_TRANSPOSED: f64 = 3.0;
/// The most reads of a body that is copied for each row of a square tile.
const MOST_TRANSPOSED_READS: usize = 8;

/// Vectors of so many lanes along an axis.
#[derive(Clone, Copy)]
pub struct Along {
    pub axis: Axis,
    pub lanes: u8,
}

/// Vectors or none, and the cycles of a body with them.
#[derive(Clone, Copy)]
pub struct Choice {
    pub along: Option<Along>,
    pub cycles: f64,
}

impl Along {
    /// The cycles of loading a vector at `address`. It may be one that can be `transposed` in registers.
    fn load(self, costs: &LoopCosts, dependence: &Dependence, address: &Expr, transposed: bool) -> f64 {
        let Self { axis, lanes } = self;
        if !dependence.of_exprs([address]).contains(axis) {
            return costs.load;
        }
        let is_looked_up = dependence.of_exprs([&address.at(axis, &Expr::ZERO)]).contains(axis);
        match address.stride(axis).filter(|_| !is_looked_up) {
            Some(stride)
                if stride == 1 || (stride.as_const().is_none() && estimate::size(&stride) == 1.0) =>
            {
                costs.load
            }
            Some(stride) if stride == 2 => costs.every_other,
            _ if transposed => costs.transposed,
            None if !is_looked_up && spread::spreads(address, axis, lanes.into()) => costs.shuffled,
            _ => costs.gathered_lane * f64::from(lanes),
        }
    }
}

impl<'a> Problem<'a> {
    /// The widest vectors along `axis`, with each size of lane that they can have.
    pub(super) fn widest_along(&self, axis: Axis) -> Vec<Along> {
        let sizes = self.lane_bytes(axis).into_iter().chain(self.narrow_lane_bytes(axis));
        sizes.map(|bytes| Along { axis, lanes: self.machine.lanes(bytes) as u8 }).collect()
    }

    pub(super) fn is_narrow(&self, along: Along) -> bool {
        usize::from(along.lanes) > self.machine.lanes(WORD)
    }

    /// The cycles of loading a vector of `read`.
    fn load(
        &self,
        along: Along,
        read: Scalar,
        dependence: &Dependence,
        neighbours: &OnceCell<Neighbours<'a>>,
    ) -> f64 {
        let costs = &self.machine.costs.loops;
        let Op::Read(_, address) = self.body.op(read) else { return 0.0 };
        let dtype = self.body.dtype(read);
        let is_looked_up =
            self.body.op(read).operands().iter().any(|&index| dependence.of(index).contains(along.axis));
        if is_looked_up && self.is_narrow(along) {
            return costs.instruction * byte_tables::INSTRUCTIONS;
        }
        let is_shuffled = channels::is_shuffled(dtype)
            && match address.stride(along.axis) {
                _ if is_looked_up => {
                    let neighbours = neighbours.get_or_init(|| Neighbours::of(self.body));
                    let elements =
                        neighbours.reach(read, |axis| (axis != along.axis).then_some(0)).elements();
                    dtype.bytes() <= WORD && elements > 1 && elements as usize * dtype.bytes() >= WORD
                }
                Some(stride) if dtype.bytes() < WORD => channels::is_near(&stride, dtype),
                Some(stride) => channels::is_interleaved(&stride),
                None => dtype.bytes() < WORD && spread::is_compact(address, along.axis, along.lanes.into()),
            };
        if is_shuffled {
            return costs.every_other;
        }
        let transposed = !self.is_narrow(along) && self.transposes_with(read, along.axis).is_some();
        self.through_stack(along, along.load(costs, dependence, address, transposed))
    }

    /// What an access of so many `cycles` takes in narrow lanes, which go through the stack unless they lie in a row.
    fn through_stack(&self, along: Along, cycles: f64) -> f64 {
        let costs = &self.machine.costs.loops;
        let is_slow = self.is_narrow(along) && cycles > costs.load;
        if is_slow { 2.0 * costs.gathered_lane * f64::from(along.lanes) } else { cycles }
    }

    /// The cycles that the last vector of each row adds for each access, if its narrow lanes cannot be masked.
    fn ragged_end(&self, along: Along) -> f64 {
        let is_whole = self.body.extents[along.axis].modulo(i64::from(along.lanes)) == 0;
        let is_masked = is_whole || !self.is_narrow(along) || self.machine.masks(DType::U8);
        if is_masked { 0.0 } else { self.machine.costs.loops.gathered_lane * f64::from(along.lanes) / 2.0 }
    }

    /// An axis along which a read that is strided along `axis` is contiguous, so that square tiles can be
    /// transposed in registers.
    pub(super) fn transposes_with(&self, read: Scalar, axis: Axis) -> Option<Axis> {
        let body = self.body;
        let Op::Read(_, address) = body.op(read) else { return None };
        let fits =
            body.dtype(read).bytes() <= 4 && body.dtype(read) != DType::Bool && body.folds().next().is_none();
        if !fits
            || body.reads().count() > MOST_TRANSPOSED_READS
            || !address.stride(axis).is_some_and(|stride| stride != 0 && stride != 1)
            || self.is_free(read)
        {
            return None;
        }
        body.axes.iter().copied().find(|&other| {
            !self.sequential.contains(other)
                && address.stride(other).is_some_and(|stride| stride == 1)
                && estimate::size(&body.extents[other]) >= LEAST_TRANSPOSED
        })
    }

    /// Whether a read's layout is the schedule's to choose.
    pub(super) fn is_free(&self, read: Scalar) -> bool {
        is_packable(self.buffers, self.body, read)
    }

    /// Whether a read is a byte of a word, and the words of neighbours along `axis` lie side by side.
    fn is_in_vector_of_words(&self, read: Scalar, axis: Axis) -> bool {
        self.body.ops().any(|(_, op)| match *op {
            Op::Word(bytes) if bytes.contains(&read) => words::first_byte(self.body, bytes)
                .is_some_and(|first| first.address.stride(axis).is_some_and(|stride| stride == WORD_BYTES)),
            _ => false,
        })
    }

    /// Cycles for the whole body, with vectors `along` an axis, or with none.
    pub(super) fn cycles(&self, along: Option<Along>) -> f64 {
        self.cycles_of(along, |_| true)
    }

    pub(super) fn with_cycles(&self, along: Option<Along>) -> Choice {
        Choice { along, cycles: self.cycles(along).max(1.0) }
    }

    /// Cycles for the whole body, with the schedule and the roles of `nest`.
    pub fn cycles_as(&self, nest: &Nest) -> f64 {
        let Schedule { vector, jam, .. } = nest.schedule;
        let along = vector.map(|vector| Along { axis: vector.axis, lanes: vector.lanes });
        let Some((roles, vector)) = nest.contraction.as_ref().zip(vector) else { return self.cycles(along) };
        let summed = self.body.cone([roles.fold]);
        self.summing_cycles(roles, vector, jam) + self.cycles_of(along, |scalar| !summed[scalar])
    }

    /// Cycles for the stores, and for the scalars that are `counted`.
    fn cycles_of(&self, along: Option<Along>, counted: impl Fn(Scalar) -> bool) -> f64 {
        let body = self.body;
        let dependence = body.dependence();
        let costs = &self.machine.costs.loops;
        let enclosing = estimate::enclosing_axes(body);
        // How many evaluations one vector instruction does.
        let filled = along.map_or(1.0, |Along { axis, lanes }| {
            let extent = estimate::size(&body.extents[axis]).max(1.0);
            extent / (extent / f64::from(lanes)).ceil()
        });
        let stored = along.filter(|along| body.axes.contains(&along.axis));
        let neighbours = OnceCell::new();
        let mut cycles = 0.0;
        for (scalar, op) in body.ops().filter(|&(scalar, _)| counted(scalar)) {
            let is_folded = along.is_some_and(|Along { axis, .. }| {
                enclosing[scalar].contains(axis) || matches!(op, Op::Fold(fold) if fold.axes.contains(&axis))
            });
            let each = match op {
                Op::Read(..) if along.is_some_and(|along| self.is_in_vector_of_words(scalar, along.axis)) => {
                    costs.load / WORD_BYTES as f64
                }
                Op::Read(..) => along
                    .filter(|_| !self.is_free(scalar))
                    .map_or(costs.load, |along| self.load(along, scalar, &dependence, &neighbours)),
                Op::Fold(fold) => {
                    let cost =
                        if matches!(fold.kind, FoldKind::Arg { .. }) { costs.search } else { costs.sum };
                    let steps = self.size(fold.axes.iter().copied()).max(1.0) / filled;
                    if is_folded && stored.is_none() { cost.step + cost.joining / steps } else { cost.step }
                }
                _ => costs.instruction * estimate::instructions(body, scalar),
            };
            let own = if let Op::Fold(fold) = op { &fold.axes[..] } else { &[] };
            let axes = body.axes.iter().chain(own).copied().chain(enclosing[scalar].iter());
            cycles += self.size(axes) * each / if is_folded || stored.is_some() { filled } else { 1.0 };
        }
        let points = self.size(body.axes.iter().copied());
        let Some(along) = stored else {
            return cycles + body.stores.len() as f64 * points * costs.scalar_store;
        };
        let store = |store: &Store| match channels::fills_pixels(body, store, along.axis) {
            true => costs.every_other,
            false => 2.0 * self.through_stack(along, along.load(costs, &dependence, &store.index, false)),
        };
        let accesses = body.reads().filter(|(read, ..)| dependence.of(*read).contains(along.axis)).count()
            + body.stores.len();
        let ends = self.size(body.axes.iter().copied().filter(|&axis| axis != along.axis)) * accesses as f64;
        cycles + points * body.stores.iter().map(store).sum::<f64>() / filled + ends * self.ragged_end(along)
    }
}
