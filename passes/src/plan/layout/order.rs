//! The order in which a compute would best write its axes, given how its inputs lie.

use olc_ir::Axis;
use olc_ir::graph::{Compute, FoldKind, Graph, ScalarOp};

use super::{Layouts, attends};
use crate::estimate;

impl Layouts {
    /// The axes of a compute that are longer than one, in the order that it would best write them.
    pub(super) fn preferred(&self, graph: &Graph, compute: &Compute) -> Vec<Axis> {
        let mut axes: Vec<Axis> =
            compute.axes.iter().copied().filter(|&axis| compute.extents[axis] != 1).collect();
        let (natural, dependence) = (axes.clone(), compute.dependence());
        let reads = compute.reads().filter(|(_, value, _)| !graph.is_constant(*value));
        let reach = |scalar| estimate::size(&compute.volume(dependence.of(scalar).iter()));
        let Some((lead, value, index)) =
            reads.max_by(|a, b| reach(a.0).total_cmp(&reach(b.0)).then(b.0.cmp(&a.0)))
        else {
            return axes;
        };
        let stride = |axis: Axis| self.stride(graph, compute, (value, index), axis);
        let mut moving: Vec<Axis> = axes.iter().copied().filter(|&axis| stride(axis) > 0.0).collect();
        moving.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
        let mut moving = moving.into_iter();
        axes.iter_mut()
            .filter(|axis| stride(**axis) > 0.0)
            .for_each(|axis| *axis = moving.next().unwrap_or(*axis));

        let Some(dot) = compute.main_fold().filter(|fold| fold.kind == FoldKind::Dot) else {
            return if attends(compute) {
                // Each query's heads lie side by side, as the projection that follows reads them.
                let mut order = natural;
                let values =
                    compute.folds().last().map(|(_, fold)| dependence.of(fold.terms[1])).unwrap_or_default();
                let query = order.iter().copied().rfind(|&axis| !values.contains(axis));
                order.sort_by_key(|&axis| (axis != compute.axes[0], Some(axis) != query));
                order
            } else {
                axes
            };
        };
        let constant = |term| {
            let cone = compute.cone([term]);
            compute.reads().all(|(scalar, value, _)| !cone[scalar] || graph.is_constant(value))
        };
        let Some(weights) = dot
            .terms
            .iter()
            .rev()
            .copied()
            .find(|&term| constant(term))
            .or(Some(dot.terms[1]).filter(|_| dot.axes.len() > 1))
        else {
            return natural;
        };
        let own: Vec<Axis> =
            natural.iter().copied().filter(|&axis| dependence.of(weights).contains(axis)).collect();
        let unshared = own.iter().rev().find(|&&axis| !dependence.of(lead).contains(axis));
        let Some(&channel) = unshared.or(own.last()) else { return axes };

        // Vectors can also run along the image, if it lies that way, and the weights be broadcast instead.
        let depthwise = unshared.is_none()
            && matches!(compute.op(lead), ScalarOp::Read(_, index) if index.iter().any(|at| at.as_axis() == Some(channel)));
        let close = |axis: Axis| stride(axis) == 1.0 || (depthwise && stride(axis) == 2.0);
        let along = natural.last().filter(|&&axis| close(axis) && !dependence.of(weights).contains(axis));
        let fixed = compute.outputs().any(|target| self.fixed.contains(&target));
        let thin = estimate::size(&compute.extents[channel]) * 16.0 <= self.vector_bytes as f64;
        if fixed
            && along
                .is_some_and(|&axis| depthwise || thin || !dependence.of_exprs(&dot.guards).contains(axis))
        {
            return natural;
        }
        axes.retain(|&axis| axis != channel);
        axes.push(channel);
        axes
    }
}
