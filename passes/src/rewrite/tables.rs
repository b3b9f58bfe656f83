//! Moves parts of a compute into tensors of their own, which are constants where they can be.

use olc_ir::graph::{Compute, Constant, Copier, Graph, Node, Op, Scalar, Store, Value, Writer, keep_reads};
use olc_ir::{Axis, Expr};

use super::for_each_region;

/// Replaces each compute that `rewrite` gives another for, and puts the computes of its tables before it.
pub fn replace_computes(graph: &mut Graph, rewrite: impl Fn(&mut Tables, &Compute) -> Option<Compute>) {
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in std::mem::take(nodes) {
            let mut tables = Tables::new(graph);
            let Some(compute) = node.compute().and_then(|compute| rewrite(&mut tables, compute)) else {
                nodes.push(node);
                continue;
            };
            let computes = tables.pending.into_iter().chain([compute]);
            nodes.extend(
                computes.map(|compute| Node { op: Op::Compute(compute), sources: node.sources.clone() }),
            );
        }
    });
}

/// The constant that holds `value` at each `index` of the space that `writer` is over, if it can be one.
pub fn constant_of(graph: &mut Graph, mut writer: Writer, index: Vec<Expr>, value: Scalar) -> Option<Value> {
    let target = graph.add_value(writer.compute().dtype(value), writer.compute().shape());
    writer.store(Store { target, index, guards: Vec::new(), value });
    graph.values[target].constant = Some(Constant::derive(graph, writer.finish(None))?);
    Some(target)
}

pub struct Tables<'a> {
    pub graph: &'a mut Graph,
    /// The computes that make the tensors which are not constant.
    pub pending: Vec<Compute>,
}

impl<'a> Tables<'a> {
    pub fn new(graph: &'a mut Graph) -> Self {
        Self { graph, pending: Vec::new() }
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
        self.pending.extend(Some(compute).filter(|_| !self.graph.is_constant(target)));
        target
    }

    /// Tabulates a formula over some `axes` of `from`, and reads it where `copier` is.
    pub fn look_up(
        &mut self,
        (from, axes): (&Compute, &[Axis]),
        (writer, copier): (&mut Writer, &mut Copier),
        formula: impl FnOnce(&mut Writer, &mut Copier) -> Scalar,
    ) -> Scalar {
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
