//! Moves parts of a compute into tensors of their own, which are constants where they can be.

use olc_ir::graph::{
    Compute, Constant, Copier, Graph, Node, Op, Scalar, Scope, Source, Store, Term, Value, Writer, keep_reads,
};
use olc_ir::{Axis, DType, Expr};

/// The constant that holds `value` at each `index` of the space that `writer` is over, if it can be one.
pub fn constant_of(graph: &mut Graph, mut writer: Writer, index: Vec<Expr>, value: Scalar) -> Option<Value> {
    let target = graph.add_value(writer.compute().dtype(value), writer.compute().shape());
    writer.store(Store { target, index, guards: Vec::new(), value });
    graph.values[target].constant = Some(Constant::derive(graph, writer.finish(None))?);
    Some(target)
}

/// Whether `index` lies inside `tensor` at every point of `compute`. Only then can a read that a fold
/// guards move to a table, which has no guards.
pub fn reads_inside(graph: &Graph, compute: &Compute, tensor: Value, index: &[Expr]) -> bool {
    let ranges = compute.ranges();
    index.iter().zip(&graph.values[tensor].shape).all(|(position, size)| ranges.within(position, size))
}

/// Adds the tensors that one rewritten compute reads.
pub struct Tables<'a> {
    pub graph: &'a mut Graph,
    /// The computes that make the tensors which are not constant.
    pub pending: Vec<Compute>,
}

impl<'a> Tables<'a> {
    pub fn new(graph: &'a mut Graph) -> Self {
        Self { graph, pending: Vec::new() }
    }

    /// The pending computes, in the order in which they were added.
    pub fn into_nodes(self, sources: &[Source]) -> impl Iterator<Item = Node> {
        self.pending.into_iter().map(|compute| Node { op: Op::Compute(compute), sources: sources.to_vec() })
    }

    /// Like [`Self::tensor`], but it is left to constant folding to say whether the tensor is worth storing.
    pub fn formula(
        &mut self,
        dtype: DType,
        shape: Vec<Expr>,
        element: impl for<'s> FnOnce(Scope<'s>, &[Expr]) -> Term<'s>,
    ) -> Value {
        let target = self.graph.add_value(dtype, shape);
        self.pending.push(self.graph.formula(target, element));
        target
    }

    /// A tensor of `shape`, from a formula for the element at an index.
    pub fn tensor(
        &mut self,
        shape: Vec<Expr>,
        element: impl FnOnce(&mut Writer, &[Expr]) -> Scalar,
    ) -> Value {
        let (mut writer, index) = Writer::over(shape.clone());
        let value = element(&mut writer, &index);
        let target = self.graph.add_value(writer.compute().dtype(value), shape);
        writer.store(Store { target, index, guards: Vec::new(), value });
        let compute = writer.finish(None);
        self.graph.values[target].constant = Constant::derive(self.graph, compute.clone());
        if !self.graph.is_constant(target) {
            self.pending.push(compute);
        }
        target
    }

    /// Tabulates a formula over some `axes` of the compute that `copier` reads, and has `writer` read it there.
    pub fn look_up(
        &mut self,
        axes: &[Axis],
        writer: &mut Writer,
        copier: &mut Copier,
        formula: impl FnOnce(&mut Writer, &mut Copier) -> Scalar,
    ) -> Scalar {
        let from = copier.source();
        let table =
            self.tensor(axes.iter().map(|&axis| from.extents[axis].clone()).collect(), |writer, index| {
                let mut copier = Copier::at(from, &[]);
                axes.iter().zip(index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
                formula(writer, &mut copier)
            });
        let index =
            copier.exprs(writer, &axes.iter().copied().map(Expr::from).collect::<Vec<_>>(), &mut keep_reads);
        writer.read(self.graph, table, index)
    }
}
