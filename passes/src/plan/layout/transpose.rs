//! Makes a transposed copy of each operand that lies so badly for its reader that the copy pays for itself.
//!
//! These are mostly a model's inputs, as other tensors are written in the order that they are read.

use olc_ir::graph::{Compute, FoldKind, Graph, ScalarOp, Value};
use olc_ir::{Axis, DType, Expr};
use rustc_hash::FxHashMap;

use super::{Layouts, word_axes};
use crate::estimate;
use crate::plan::outputs::{copy, twin};
use crate::plan::vectors::spread;

/// The least length of the axis that is to lie innermost.
const MIN_LENGTH: f64 = 16.0;
/// The steps of a sum that are this many elements apart leave most of each line unused, and crowd a few cache sets.
const FAR: f64 = 128.0;
/// How often a contraction must multiply each element for the copy to be a small part of its time.
const MIN_REUSE: f64 = 128.0;
/// The same for narrow groups, which waste half of each vector or more without the copy.
const MIN_GROUP_REUSE: f64 = 32.0;
/// Rows that share no more sets of the cache than this evict each other before all of a line has been used.
const CROWDED_SETS: i64 = 4;

impl Layouts {
    /// Has `compute` read a transposed copy, if that pays. Returns the copy, unless it is among those `transposed` before.
    pub(super) fn transpose(
        &mut self,
        graph: &mut Graph,
        compute: &mut Compute,
        transposed: &mut FxHashMap<(Value, usize), Value>,
    ) -> Option<Compute> {
        let (source, innermost) = self.badly_placed(graph, compute)?;
        let mut made = None;
        let target = *transposed.entry((source, innermost)).or_insert_with(|| {
            let target = twin(graph, source);
            let mut order = self.order(graph, source);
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
        if compute.attends() {
            return self.crowded_keys(graph, compute);
        }
        let size = |axis: Axis| estimate::size(&compute.extents[axis]);
        let dependence = compute.dependence();
        let (read, axis, least_stride) = match compute.only_fold() {
            // A contraction broadcasts the elements of one operand in the order of its sum.
            Some((_, fold)) if fold.kind.is_dot() => {
                let vector = *self.preferred(graph, compute).last()?;
                if let Some(found) = self.planar_groups(graph, compute, vector) {
                    return Some(found);
                }
                let read = *fold.terms.iter().find(|&&term| !dependence.of(term).contains(vector))?;
                (read, fold.axes.iter().copied().max_by(|&a, &b| size(a).total_cmp(&size(b)))?, FAR)
            }
            _ if let Some(axis) = compute.roles.contiguous.iter().next() => {
                if let Some(found) = self.planar_words(graph, compute) {
                    return Some(found);
                }
                (compute.reads().next()?.0, axis, 2.0)
            }
            _ => return None,
        };
        let (ScalarOp::Read(value, index), DType::F32) = &compute.scalars[read] else { return None };
        let dimension = index.iter().position(|at| at.as_axis() == Some(axis))?;
        let uses = estimate::size(&compute.volume(compute.extents.keys()));
        let reused = uses >= MIN_REUSE * estimate::size(&graph.values[*value].count());
        let pays = !graph.is_constant(*value)
            && compute.initial.is_none()
            && size(axis) >= MIN_LENGTH
            && (reused || compute.only_fold().is_none())
            && self.stride(graph, compute, *value, index, axis) >= least_stride;
        pays.then_some((*value, dimension))
    }

    /// The tensor whose words a map takes along its contiguous axis, if the bytes of each lie apart.
    fn planar_words(&self, graph: &Graph, compute: &Compute) -> Option<(Value, usize)> {
        let (value, dimension) = word_axes(compute).next()?;
        let shape = &graph.values[value].shape;
        let innermost = self.order(graph, value).into_iter().rfind(|&dim| shape[dim] != 1)?;
        let pays = innermost != dimension && estimate::size(&shape[dimension]) >= MIN_LENGTH;
        (pays && !graph.is_constant(value)).then_some((value, dimension))
    }

    /// The keys of an attention, if the elements of each may crowd a few cache sets and many queries read them.
    fn crowded_keys(&self, graph: &Graph, compute: &Compute) -> Option<(Value, usize)> {
        let dependence = compute.dependence();
        let (_, attention) =
            compute.folds().find(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. }))?;
        let key = attention.axes[0];
        let of_score = compute.cone([attention.terms[0]]);
        let (_, product) = compute.folds().find(|(scalar, fold)| of_score[*scalar] && fold.kind.is_dot())?;
        let keys = *product.terms.iter().find(|&&term| dependence.of(term).contains(key))?;
        let ScalarOp::Read(value, index) = compute.op(keys) else { return None };
        let dimension =
            index.iter().position(|at| at.as_axis().is_some_and(|axis| product.axes == [axis]))?;
        let order = self.order(graph, *value);
        let &[.., outer, inner] = &order[..] else { return None };
        let length = &graph.values[*value].shape[inner];
        let bytes = length * graph.values[*value].dtype.bytes();
        let may_crowd = bytes.as_const().is_none_or(|bytes| bytes % (self.set_distance / CROWDED_SETS) == 0);
        // An open number of queries may be one, as in a decoder, unless it is named as that of the keys is.
        let is_many = |queries: &Expr| match queries.as_const() {
            Some(queries) => queries as f64 >= MIN_REUSE,
            None => graph.describe(queries) == graph.describe(length),
        };
        let of_scores = dependence.of(attention.terms[0]);
        let mut queries = of_scores.minus(dependence.of(keys)).iter().map(|axis| &compute.extents[axis]);
        let pays = outer == dimension && may_crowd && queries.any(is_many) && !graph.is_constant(*value);
        pays.then_some((*value, dimension))
    }

    /// The image of a convolution whose narrow groups could share the vectors along `channel`, were its channels innermost.
    fn planar_groups(&self, graph: &Graph, compute: &Compute, channel: Axis) -> Option<(Value, usize)> {
        let lanes = self.vector_bytes as usize / 4;
        let uses = estimate::size(&compute.volume(compute.extents.keys()));
        let mut reads = compute.reads().filter(|(read, ..)| compute.dtype(*read) == DType::F32);
        reads.find_map(|(_, value, index)| {
            let dimension = index.iter().position(|at| spread::spreads(at, channel, lanes))?;
            let planar = self.stride(graph, compute, value, index, channel) > 1.0;
            let reused = uses >= MIN_GROUP_REUSE * estimate::size(&graph.values[value].count());
            (planar && reused && !graph.is_constant(value) && compute.initial.is_none())
                .then_some((value, dimension))
        })
    }
}
