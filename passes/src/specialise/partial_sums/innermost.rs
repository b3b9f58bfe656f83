//! Foresees which dimension of each tensor the layout will put innermost. Only speed depends on its being right.

use olc_ir::graph::{Compute, Graph, Op, Value, walk};
use olc_ir::{Axis, Expr};
use rustc_hash::FxHashMap;

use crate::estimate;

/// The innermost dimension of the tensors that computes and concatenations make. That of any other is its last.
pub struct Innermost(FxHashMap<Value, usize>);

impl Innermost {
    pub fn find(graph: &Graph) -> Self {
        let mut found = Self(FxHashMap::default());
        walk(&graph.nodes, &mut |node| match &node.op {
            Op::Compute(compute) if !compute.is_update() => {
                let Some(axis) = found.axis(graph, compute) else { return };
                for store in &compute.stores {
                    found.0.extend(
                        store.index.iter().rposition(|at| at.uses(axis)).map(|dim| (store.target, dim)),
                    );
                }
            }
            Op::Concat { parts, output, .. } => {
                let dim = parts.iter().find_map(|part| found.0.get(part).copied());
                found.0.extend(dim.map(|dim| (*output, dim)));
            }
            _ => {}
        });
        found
    }

    /// `None` if the tensor has one element.
    pub fn dimension(&self, graph: &Graph, tensor: Value) -> Option<usize> {
        self.0
            .get(&tensor)
            .copied()
            .or_else(|| graph.values[tensor].shape.iter().rposition(|size| *size != 1))
    }

    /// Whether a read at `index` goes along the innermost dimension of its tensor as `axis` moves.
    pub fn runs_along(&self, graph: &Graph, tensor: Value, index: &[Expr], axis: Axis) -> bool {
        self.dimension(graph, tensor).is_some_and(|dim| index[dim].uses(axis))
    }

    /// A contraction writes its weights' axis innermost, and other computes follow their largest input.
    fn axis(&self, graph: &Graph, compute: &Compute) -> Option<Axis> {
        let last = |wanted: &dyn Fn(Axis) -> bool| {
            compute.axes.iter().copied().rfind(|&axis| compute.extents[axis] != 1 && wanted(axis))
        };
        if let Some(axis) = last(&|axis| compute.roles.contiguous.contains(axis)) {
            return Some(axis);
        }
        if let Some(dot) = compute.main_fold().filter(|fold| fold.kind.is_dot()) {
            let summed = compute.cone(dot.terms.iter().copied());
            let (.., index) =
                compute.reads().find(|&(read, tensor, _)| summed[read] && graph.is_constant(tensor))?;
            return last(&|axis| index.iter().any(|at| at.uses(axis)));
        }
        let inputs = compute.reads().filter(|(_, tensor, _)| !graph.is_constant(*tensor));
        let (_, tensor, index) =
            inputs.max_by_key(|(_, tensor, _)| estimate::bytes(graph, *tensor) as u64)?;
        last(&|axis| self.runs_along(graph, tensor, index, axis))
    }
}
