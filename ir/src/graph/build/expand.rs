//! Replaces nodes of a finished graph with what a [`Builder`] makes, for the passes that expand a primitive.

use super::{BuildError, Builder, Result};
use crate::graph::{Graph, Node, Op, Store, Value, Writer};

/// Gives the tensor that stands for an operation's one output, or `None` to keep the operation.
type Expansion<'a> = dyn FnMut(&mut Builder, &Op) -> Result<Option<Value>> + 'a;

impl Graph {
    /// Offers each node, at any depth, to `expansion`. An error names the node, and leaves a valid graph.
    ///
    /// What is built asserts nothing, since the node's own conditions have been checked before it.
    pub fn expand(&mut self, expansion: &mut Expansion) -> Result<()> {
        let mut nodes = std::mem::take(&mut self.nodes);
        let mut builder = Builder {
            names: self.derived.iter().map(|(&sym, definition)| (definition.clone(), sym)).collect(),
            asserts: false,
            graph: std::mem::take(self),
            ..Builder::default()
        };
        let outcome = builder.expand_nodes(&mut nodes, expansion);
        *self = Graph { nodes, ..builder.graph };
        outcome
    }
}

impl Builder {
    fn expand_nodes(&mut self, nodes: &mut Vec<Node>, expansion: &mut Expansion) -> Result<()> {
        let mut outcome = Ok(());
        for mut node in std::mem::take(nodes) {
            if outcome.is_ok() {
                outcome = self.expand_node(&mut node, nodes, expansion);
            }
            nodes.push(node);
        }
        outcome
    }

    /// Adds what is built to `earlier`, and has `node` make its output from that.
    fn expand_node(
        &mut self,
        node: &mut Node,
        earlier: &mut Vec<Node>,
        expansion: &mut Expansion,
    ) -> Result<()> {
        for region in node.regions_mut() {
            self.expand_nodes(&mut region.nodes, expansion)?;
        }
        self.source = node.sources.first().copied();
        self.begin_region();
        let result = expansion(self, &node.op).map_err(|error| BuildError(self.about_source(&error.0)))?;
        let mut built = self.end_region(Vec::new()).nodes;
        if let Some(result) = result {
            let output = node.outputs()[0];
            let last = built.pop_if(|last| retarget(&mut last.op, result, output));
            *node = last.unwrap_or_else(|| self.copy(result, output));
        }
        earlier.extend(built);
        Ok(())
    }

    fn copy(&self, source: Value, target: Value) -> Node {
        let (mut writer, index) = Writer::over(self.shape(target));
        let value = writer.read(&self.graph, source, index.clone());
        writer.store(Store { target, index, guards: Vec::new(), value });
        Node { op: Op::Compute(writer.finish(None)), sources: Vec::new() }
    }
}

/// Has `op` make `new` in place of `old`, and says whether it could.
fn retarget(op: &mut Op, old: Value, new: Value) -> bool {
    let targets: Vec<&mut Value> = match op {
        Op::Compute(compute) if !compute.is_update() => {
            compute.stores.iter_mut().map(|store| &mut store.target).collect()
        }
        Op::If(choice) => choice.outputs.iter_mut().collect(),
        Op::Forest { output, .. } => vec![output],
        _ => Vec::new(),
    };
    let mut found = false;
    for target in targets.into_iter().filter(|target| **target == old) {
        *target = new;
        found = true;
    }
    found
}
