//! Has the contractions that feed attention write one head after another, as that is how it reads them.

use olc_ir::Expr;
use olc_ir::graph::{Compute, Graph, Node, Value};

use super::Layouts;
use crate::rewrite::Uses;

/// The fewest vectors in a head that is worth a block.
const LEAST_VECTORS: i64 = 4;

impl Layouts {
    pub(super) fn block_heads(&mut self, graph: &Graph, nodes: &[Node]) {
        let uses = Uses::new(nodes, &[]);
        let is_product = |maker: &Compute| {
            maker.stores.len() == 1
                && maker.folds().any(|(_, fold)| fold.kind.is_dot() && fold.axes.len() == 1)
        };
        for attention in nodes.iter().filter_map(Node::compute).filter(|compute| compute.attends()) {
            for (_, tensor, index) in attention.reads() {
                if uses.compute(nodes, tensor).is_some_and(is_product)
                    && uses.readers(tensor) == 1
                    && !self.fixed.contains(&tensor)
                    && let Some(length) = self.head_length(graph, attention, tensor, index)
                {
                    self.blocked.insert(tensor, length);
                }
            }
        }
    }

    /// The elements of a head, if the last dimension of `tensor` holds several, each of whole vectors.
    fn head_length(&self, graph: &Graph, attention: &Compute, tensor: Value, index: &[Expr]) -> Option<i64> {
        let info = &graph.values[tensor];
        let last = index.last()?;
        let within =
            attention.extents.keys().find(|&axis| last.stride(axis).is_some_and(|stride| stride == 1))?;
        let length = attention.extents[within].as_const()?;
        let whole = info.shape.last()?.as_const()?;
        let bytes = length * info.dtype.bytes() as i64;
        let fills_vectors = bytes % self.vector_bytes == 0 && bytes >= LEAST_VECTORS * self.vector_bytes;
        (fills_vectors && whole > length && whole % length == 0).then_some(length)
    }
}
