//! Removes nodes and stores that no output depends on, and lets go of unused constants.
//!
//! Needs nothing. Assertions stay, with all that they need. A checked index goes with the value that it is for.

use olc_ir::graph::{Graph, Node, Op, Value, keep_reads};
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashSet;

#[derive(Default)]
struct Live {
    values: FxHashSet<Value>,
    symbols: FxHashSet<Sym>,
}

pub fn run(graph: &mut Graph) {
    let mut live = Live::default();
    for port in &graph.outputs {
        live.value(graph, port.value);
        live.exprs(port.exprs());
    }
    let mut nodes = std::mem::take(&mut graph.nodes);
    live.sweep(graph, &mut nodes);
    graph.nodes = nodes;
    graph
        .values
        .iter_mut()
        .filter(|(value, _)| !live.values.contains(value))
        .for_each(|(_, info)| info.constant = None);
}

impl Live {
    fn exprs<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        for expr in exprs {
            expr.visit(|atom| {
                if let Atom::Sym(sym) = atom {
                    self.symbols.insert(*sym);
                }
            });
        }
    }

    fn value(&mut self, graph: &Graph, value: Value) {
        if self.values.insert(value) {
            self.exprs(&graph.values[value].shape);
        }
    }

    fn sweep(&mut self, graph: &Graph, nodes: &mut Vec<Node>) {
        nodes.reverse();
        nodes.retain_mut(|node| self.keeps(graph, node));
        nodes.reverse();
    }

    fn keeps(&mut self, graph: &Graph, node: &mut Node) -> bool {
        let wanted = matches!(node.op, Op::Assert { .. })
            || node.outputs().iter().any(|value| self.values.contains(value))
            || node.symbols().iter().any(|sym| self.symbols.contains(sym));
        if !wanted {
            return false;
        }
        match &mut node.op {
            Op::Compute(compute) if compute.outputs().any(|value| !self.values.contains(&value)) => {
                compute.stores.retain(|store| self.values.contains(&store.target));
                *compute = compute.rewrite(&mut keep_reads);
            }
            Op::If(choice) => {
                for branch in &mut choice.branches {
                    let mut outputs = choice.outputs.iter();
                    branch
                        .results
                        .retain(|_| outputs.next().is_some_and(|output| self.values.contains(output)));
                }
                choice.outputs.retain(|output| self.values.contains(output));
            }
            _ => {}
        }
        self.exprs(node.exprs());
        node.operands().into_iter().chain(node.outputs()).for_each(|value| self.value(graph, value));
        for region in node.regions_mut() {
            region.results.iter().for_each(|&value| self.value(graph, value));
            self.sweep(graph, &mut region.nodes);
        }
        true
    }
}
