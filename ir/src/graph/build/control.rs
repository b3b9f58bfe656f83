//! Branches and loops.

use super::{BuildError, Builder, OpenRegion, Result};
use crate::graph::{If, Loop, Node, Op, Region, Value};
use crate::{Atom, DType, Expr};

impl Builder {
    /// Sends the nodes that follow to a new region, until [`Self::end_region`].
    pub fn begin_region(&mut self) {
        self.regions.push(OpenRegion::default());
    }

    /// Opens a region again, to add to its end.
    pub fn resume_region(&mut self, region: Region) {
        self.regions.push(OpenRegion { nodes: region.nodes, ..OpenRegion::default() });
    }

    /// Sets the innermost region aside, until [`Self::continue_region`].
    pub fn pause_region(&mut self) -> OpenRegion {
        self.regions.pop().expect("a region is open")
    }

    pub fn continue_region(&mut self, region: OpenRegion) {
        self.regions.push(region);
    }

    /// What the innermost region holds so far.
    pub fn region_nodes(&self) -> &[Node] {
        &self.regions.last().expect("a region is open").nodes
    }

    /// Closes the innermost region. Dropping it undoes what was built there.
    pub fn end_region(&mut self, results: Vec<Value>) -> Region {
        Region { nodes: self.regions.pop().expect("a region is open").nodes, results }
    }

    /// Closes the innermost region, and keeps its nodes in the one around it.
    pub fn merge_region(&mut self) {
        let inner = self.regions.pop().expect("a region is open");
        let outer = self.regions.last_mut().expect("it lies in another");
        outer.nodes.extend(inner.nodes);
        outer.known.extend(inner.known);
        outer.floors.extend(inner.floors);
        outer.names.extend(inner.names);
        outer.ties.extend(inner.ties);
    }

    /// Runs the first branch if the one element of `cond` is true, and else the second.
    pub fn branch(&mut self, cond: Value, branches: [Region; 2]) -> Result<Vec<Value>> {
        let [then, otherwise] = &branches;
        if self.dtype(cond) != DType::Bool {
            return Err(BuildError(format!("needs a condition of type bool, not {}", self.dtype(cond))));
        }
        let cond = self.reshape(cond, &[])?;
        if then.results.len() != otherwise.results.len() {
            return Err(BuildError(format!(
                "has branches with {} and {} outputs",
                then.results.len(),
                otherwise.results.len()
            )));
        }
        let inner: Vec<_> =
            branches.iter().flat_map(|branch| &branch.nodes).flat_map(|node| node.symbols()).collect();
        let mut outputs = Vec::new();
        let mut sizes = Vec::new();
        for (&a, &b) in then.results.iter().zip(&otherwise.results) {
            if self.dtype(a) != self.dtype(b) || self.rank(a) != self.rank(b) {
                let [a, b] = [a, b].map(|value| format!("{}{}", self.dtype(value), self.describe(value)));
                return Err(BuildError(format!(
                    "has branches that give {a} and {b}, which differ in type or rank"
                )));
            }
            let mut shape = Vec::new();
            for pair in self.shape(a).into_iter().zip(self.shape(b)).map(<[Expr; 2]>::from) {
                let local = pair[0].any(&mut |atom| matches!(atom, Atom::Sym(sym) if inner.contains(sym)));
                if pair[0] == pair[1] && !local {
                    shape.push(pair[0].clone());
                    continue;
                }
                if !sizes.iter().any(|(_, other)| *other == pair) {
                    sizes.push((self.symbol(false), pair.clone()));
                }
                shape.extend(sizes.iter().find(|(_, other)| *other == pair).map(|(sym, _)| Expr::from(*sym)));
            }
            outputs.push(self.graph.add_value(self.dtype(a), shape));
        }
        self.push(Op::If(If { cond, branches, outputs: outputs.clone(), sizes }));
        Ok(outputs)
    }

    /// Adds a loop. Each size of a parameter equals that of its initial and next values, or is a
    /// counter that takes them.
    pub fn repeat(&mut self, repeat: Loop) {
        self.push(Op::Loop(repeat));
    }

    /// Promises that the [rows settle](Loop::rows_settle) in the last loop of the innermost region.
    pub fn promise_rows_settle(&mut self) {
        let mut nodes = self.regions.last_mut().expect("a region is open").nodes.iter_mut().rev();
        let last =
            nodes.find_map(|node| if let Op::Loop(repeat) = &mut node.op { Some(repeat) } else { None });
        last.expect("a loop has been added").rows_settle = true;
    }

    /// A symbol with a name of its own, for a node to define.
    pub fn symbol(&mut self, signed: bool) -> crate::Sym {
        self.graph.add_symbol(format!("?{}", self.graph.symbols.len()), signed)
    }
}
