//! Makes a transposed copy of each operand that lies so badly for its reader that the copy pays for itself.
//!
//! These are mostly a model's inputs, as other tensors are written in the order that they are read.

use olc_ir::graph::{Compute, FoldKind, Graph, ScalarOp, Value};
use olc_ir::{Axis, DType};
use rustc_hash::FxHashMap;

use super::Layouts;
use crate::estimate;
use crate::plan::isolate::{copy, twin};
use crate::schedule::spread;

/// The least length of the axis that is to lie innermost.
const MIN_LENGTH: f64 = 16.0;
/// The steps of a sum that are this many elements apart leave most of each line unused, and crowd a few cache sets.
const FAR: f64 = 128.0;
/// How often a contraction must multiply each element for the copy to be a small part of its time.
const MIN_REUSE: f64 = 128.0;
/// The same for narrow groups, which waste half of each vector or more without the copy.
const MIN_GROUP_REUSE: f64 = 32.0;

impl Layouts {
    /// Has `compute` read a transposed copy, if that pays. Returns the copy, unless it is among those `turned` before.
    pub(super) fn turn(
        &mut self,
        graph: &mut Graph,
        compute: &mut Compute,
        turned: &mut FxHashMap<(Value, usize), Value>,
    ) -> Option<Compute> {
        let (source, innermost) = self.badly_placed(graph, compute)?;
        let mut made = None;
        let target = *turned.entry((source, innermost)).or_insert_with(|| {
            let (target, mut order) = (twin(graph, source), self.order(graph, source));
            order.sort_by_key(|&dim| dim == innermost);
            self.orders.insert(target, order);
            self.paddable.insert(target);
            made = Some(copy(graph, source, target));
            target
        });
        *compute = compute.rewrite(&mut |writer, value, index| {
            (value == source).then(|| writer.read(graph, target, index.to_vec()))
        });
        made
    }

    /// A tensor that `compute` would better read with one dimension innermost, and that dimension.
    fn badly_placed(&self, graph: &Graph, compute: &Compute) -> Option<(Value, usize)> {
        let size = |axis: Axis| estimate::size(&compute.extents[axis]);
        let dependence = compute.dependence();
        let (read, axis, least_stride) = match compute.only_fold() {
            // A contraction broadcasts the elements of one operand in the order of its sum.
            Some((_, fold)) if fold.kind == FoldKind::Dot => {
                let vector = *self.preferred(graph, compute).last()?;
                if let Some(found) = self.planar_groups(graph, compute, vector) {
                    return Some(found);
                }
                let read = *fold.terms.iter().find(|&&term| !dependence.of(term).contains(vector))?;
                (read, fold.axes.iter().copied().max_by(|&a, &b| size(a).total_cmp(&size(b)))?, FAR)
            }
            // Winograd's transform of an image runs along the channels, which are its last axis.
            _ if compute.folds().next().is_none() && self.is_transform(compute) => {
                (compute.reads().next()?.0, *compute.axes.last()?, 2.0)
            }
            _ => return None,
        };
        let (ScalarOp::Read(value, index), DType::F32) = &compute.scalars[read] else { return None };
        let dimension = index.iter().position(|at| at.as_axis() == Some(axis))?;
        let uses = estimate::size(&compute.volume(compute.extents.keys()));
        let reused = uses >= MIN_REUSE * estimate::size(&graph.values[*value].count());
        let pays = !graph.is_constant(*value)
            && compute.seed.is_none()
            && size(axis) >= MIN_LENGTH
            && (reused || compute.only_fold().is_none())
            && self.stride(graph, compute, (*value, index), axis) >= least_stride;
        pays.then_some((*value, dimension))
    }

    /// The image of a convolution whose narrow groups could share the vectors along `channel`, were its channels innermost.
    fn planar_groups(&self, graph: &Graph, compute: &Compute, channel: Axis) -> Option<(Value, usize)> {
        let (lanes, uses) =
            (self.vector_bytes as usize / 4, estimate::size(&compute.volume(compute.extents.keys())));
        let mut reads = compute.reads().filter(|(read, ..)| compute.dtype(*read) == DType::F32);
        reads.find_map(|(_, value, index)| {
            let dimension = index.iter().position(|at| spread::spreads(at, channel, lanes))?;
            let planar = self.stride(graph, compute, (value, index), channel) > 1.0;
            let reused = uses >= MIN_GROUP_REUSE * estimate::size(&graph.values[value].count());
            (planar && reused && !graph.is_constant(value) && compute.seed.is_none())
                .then_some((value, dimension))
        })
    }

    /// Whether `compute` makes several elements at each point, all of one tensor that is then multiplied.
    fn is_transform(&self, compute: &Compute) -> bool {
        let target = compute.stores[0].target;
        let several = compute.stores.len() > 1 && compute.stores.iter().all(|store| store.target == target);
        several && self.multiplied.contains(&target)
    }
}
