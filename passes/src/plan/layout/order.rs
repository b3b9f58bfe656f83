//! Chooses the order of each tensor's dimensions: that in which its compute best writes them, given how its
//! inputs lie.

use olc_ir::graph::{Compute, Fold, Graph, Scalar, ScalarOp, Value};
use olc_ir::{Atom, Axis, Expr};

use super::Layouts;
use crate::estimate;
use crate::plan::borders::{Borders, Sample};
use crate::plan::outputs::{copy, twin};

/// Channels that fill no more than this share of a vector of `f32` are too few to run vectors along.
const THIN: f64 = 0.25;

/// The read that a compute makes most of, among those that are not of constants.
struct Lead<'a> {
    read: Scalar,
    tensor: Value,
    index: &'a [Expr],
}

impl<'a> Lead<'a> {
    fn of(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let dependence = compute.dependence();
        let reach = |lead: &Self| estimate::size(&compute.volume(dependence.of(lead.read).iter()));
        let reads = compute.reads().filter(|(_, tensor, _)| !graph.is_constant(*tensor));
        let leads = reads.map(|(read, tensor, index)| Self { read, tensor, index });
        leads.max_by(|a, b| reach(a).total_cmp(&reach(b)).then(b.read.cmp(&a.read)))
    }
}

/// The axes that are longer than one, as the compute lists them.
fn natural_order(compute: &Compute) -> Vec<Axis> {
    compute.axes.iter().copied().filter(|&axis| compute.extents[axis] != 1).collect()
}

/// `index`, with each position that is looked up along one axis, as a resize's is, taken to be that axis.
fn without_look_ups(compute: &Compute, index: &[Expr]) -> Vec<Expr> {
    let dependence = compute.dependence();
    let direct = |at: &Expr| match at.as_atom() {
        Some(&Atom::Scalar(scalar)) => {
            let axes: Vec<Axis> =
                dependence.of(scalar).iter().filter(|axis| compute.axes.contains(axis)).collect();
            if let [axis] = axes[..] { axis.into() } else { at.clone() }
        }
        _ => at.clone(),
    };
    index.iter().map(direct).collect()
}

/// Each query's heads lie side by side, as the projection that follows reads them.
fn attention_order(compute: &Compute) -> Vec<Axis> {
    let mut order = natural_order(compute);
    let values =
        compute.folds().last().map(|(_, fold)| compute.dependence().of(fold.terms[1])).unwrap_or_default();
    let query = order.iter().copied().rfind(|&axis| !values.contains(axis));
    order.sort_by_key(|&axis| (axis != compute.axes[0], Some(axis) != query));
    order
}

/// The term of a contraction that is made of constants, or else a convolution's filter.
fn weights(graph: &Graph, compute: &Compute, dot: &Fold) -> Option<Scalar> {
    let is_constant = |&term: &Scalar| {
        let cone = compute.cone([term]);
        compute.reads().all(|(read, tensor, _)| !cone[read] || graph.is_constant(tensor))
    };
    compute.factors(dot).into_iter().rfind(is_constant).or((dot.axes.len() > 1).then(|| dot.terms[1]))
}

impl Layouts {
    /// Chooses the orders of a compute's targets, and returns the copies that must follow it.
    pub(super) fn order_targets(&mut self, graph: &mut Graph, compute: &mut Compute) -> Vec<Compute> {
        let mut copies = Vec::new();
        if compute.is_update() {
            return copies;
        }
        let axes = self.preferred(graph, compute);
        let pads = compute.folds().any(|(_, fold)| fold.kind.is_dot())
            || compute.outputs().any(|output| self.multiplied.contains(&output))
            || compute.inputs().any(|input| self.paddable.contains(&input));
        // These are as quick in any order, and so can write a tensor that must be row-major.
        let is_flexible =
            compute.attends() || (compute.folds().next().is_none() && compute.stores.len() == 1);
        for mut target in compute.outputs().collect::<Vec<_>>() {
            let order = self.dimension_order(compute, target, &axes);
            let permuted = !order.iter().filter(|&&dim| graph.values[target].shape[dim] != 1).is_sorted();
            if self.fixed.contains(&target) {
                if !permuted || is_flexible {
                    continue;
                }
                let inner = twin(graph, target);
                copies.push(copy(graph, inner, target));
                let stores = compute.stores.iter_mut().filter(|store| store.target == target);
                stores.for_each(|store| store.target = inner);
                target = inner;
            }
            if permuted {
                self.orders.insert(target, order);
            }
            if pads {
                self.paddable.insert(target);
            }
        }
        copies
    }

    /// The dimensions of `target` in the order of the `axes` that run along them, with that of its words last.
    fn dimension_order(&self, compute: &Compute, target: Value, axes: &[Axis]) -> Vec<usize> {
        let store = compute.stores.iter().find(|store| store.target == target).expect("it is a target");
        // A dimension that no axis runs along stays with the one before it.
        let mut rank = 0;
        let rank_of = |position: &Expr| {
            rank = axes.iter().rposition(|&axis| position.uses(axis)).unwrap_or(rank);
            rank
        };
        let ranks: Vec<usize> = store.index.iter().map(rank_of).collect();
        let mut order: Vec<usize> = (0..ranks.len()).collect();
        order.sort_by_key(|&dim| (self.words.get(&target) == Some(&dim), ranks[dim]));
        order
    }

    /// The axes of a compute that are longer than one, in the order that it would best write them.
    pub(super) fn preferred(&self, graph: &Graph, compute: &Compute) -> Vec<Axis> {
        let Some(lead) = Lead::of(graph, compute) else { return natural_order(compute) };
        match compute.main_fold().filter(|fold| fold.kind.is_dot()) {
            Some(dot) => self.contraction_order(graph, compute, dot, &lead),
            None if compute.attends() => attention_order(compute),
            None => self.order_of_lead(graph, compute, &lead),
        }
    }

    /// The axes that `lead` moves along are ordered as it lies, and the others keep their places.
    fn order_of_lead(&self, graph: &Graph, compute: &Compute, lead: &Lead) -> Vec<Axis> {
        let index = without_look_ups(compute, lead.index);
        let stride = |axis: Axis| self.stride(graph, compute, lead.tensor, &index, axis);
        let mut axes = natural_order(compute);
        let mut moving: Vec<Axis> = axes.iter().copied().filter(|&axis| stride(axis) > 0.0).collect();
        moving.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
        axes.iter_mut().filter(|axis| stride(**axis) > 0.0).zip(moving).for_each(|(axis, next)| *axis = next);
        axes
    }

    /// The weights' own axis goes innermost, unless vectors are better along the image.
    fn contraction_order(&self, graph: &Graph, compute: &Compute, dot: &Fold, lead: &Lead) -> Vec<Axis> {
        let natural = natural_order(compute);
        let Some(weights) = weights(graph, compute, dot) else { return natural };
        let dependence = compute.dependence();
        let mut axes = self.order_of_lead(graph, compute, lead);
        let own = || natural.iter().copied().filter(|&axis| dependence.of(weights).contains(axis));
        let unshared = own().rfind(|&axis| !dependence.of(lead.read).contains(axis));
        let Some(channel) = unshared.or(own().next_back()) else { return axes };

        // Vectors can also run along the image, if it lies that way, and the weights be broadcast instead.
        let depthwise = unshared.is_none() && lead.index.iter().any(|at| at.as_axis() == Some(channel));
        let along = natural.last().copied().filter(|&axis| {
            let stride = self.stride(graph, compute, lead.tensor, lead.index, axis);
            (stride == 1.0 || (depthwise && stride == 2.0)) && !dependence.of(weights).contains(axis)
        });
        let is_fixed = compute.outputs().any(|target| self.fixed.contains(&target));
        let thin = estimate::size(&compute.extents[channel]) * 4.0 <= THIN * self.vector_bytes as f64;
        // Weights that must be widened are best widened a vector at a time.
        let broadcasts = dot.widened() != Some(weights) && compute.crossed(dot).is_none();
        let is_unpadded = |axis: Axis| {
            let guarded = compute.ops().filter(|(_, op)| matches!(op, ScalarOp::When { .. }));
            let guards = guarded.flat_map(|(_, op)| op.exprs()).chain(&dot.guards);
            !dependence.of_exprs(guards).contains(axis)
                && Borders::of(compute, &Sample::default()).along(axis).next().is_none()
        };
        if is_fixed && along.is_some_and(|axis| depthwise || thin || (broadcasts && is_unpadded(axis))) {
            return natural;
        }
        axes.retain(|&axis| axis != channel);
        axes.push(channel);
        axes
    }
}
