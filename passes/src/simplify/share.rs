//! Removes common subexpressions, repeated assertions, and copies that change nothing.
//!
//! Needs nothing. Leaves no two equal computes where the second can see the first's result.

use cranelift_entity::packed_option::ReservedValue;
use olc_ir::Expr;
use olc_ir::graph::{Compute, Failure, Graph, Node, Op, ScalarOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rewrite::{as_view, is_simple};

/// What a region and those around it have already done.
#[derive(Default)]
struct Seen<'a> {
    outer: Option<&'a Seen<'a>>,
    computes: FxHashMap<Compute, Value>,
    /// By their axis and parts.
    concatenations: FxHashMap<(usize, Vec<Value>), Value>,
    asserted: FxHashSet<Expr>,
}

impl Seen<'_> {
    fn scopes(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |seen| seen.outer)
    }
}

pub fn run(graph: &mut Graph) {
    let mut nodes = std::mem::take(&mut graph.nodes);
    let mut twins = FxHashMap::default();
    share(graph, &mut nodes, Seen::default(), &mut twins);
    graph.nodes = nodes;
    graph
        .outputs
        .iter_mut()
        .for_each(|port| port.value = twins.get(&port.value).copied().unwrap_or(port.value));
}

fn share(graph: &Graph, nodes: &mut Vec<Node>, mut seen: Seen, twins: &mut FxHashMap<Value, Value>) {
    nodes.retain_mut(|node| {
        for region in node.regions_mut() {
            share(graph, &mut region.nodes, Seen { outer: Some(&seen), ..Seen::default() }, twins);
        }
        node.rename_inputs(&|value| twins.get(&value).copied().unwrap_or(value));
        let is_directed = graph.directs(node);
        match &mut node.op {
            Op::Assert { holds, .. } => {
                holds.retain(|expr| !seen.scopes().any(|scope| scope.asserted.contains(expr)));
                seen.asserted.extend(holds.iter().cloned());
                !holds.is_empty()
            }
            Op::Compute(compute) if is_simple(compute) && !is_directed => {
                let mut key = compute.clone();
                let target = std::mem::replace(&mut key.stores[0].target, Value::reserved_value());
                // Of two equal checks only the first can fail, whatever the second would have said.
                for (op, _) in key.scalars.values_mut() {
                    if let ScalarOp::Checked { failure, .. } = op {
                        *failure = Failure::reserved_value();
                    }
                }
                let copied = as_view(compute).filter(|(source, index)| {
                    *index == compute.stores[0].index
                        && graph.values[*source].shape == graph.values[target].shape
                });
                let twin = copied
                    .map(|(source, _)| source)
                    .or_else(|| seen.scopes().find_map(|scope| scope.computes.get(&key)).copied());
                match twin {
                    Some(twin) => twins.insert(target, twin),
                    None => seen.computes.insert(key, target),
                };
                twin.is_none()
            }
            // A dense block joins all its earlier layers again for each new one. Nested, they share one buffer.
            Op::Concat { parts, axis, output } => {
                seen.concatenations.insert((*axis, parts.clone()), *output);
                if let [earlier @ .., last] = &parts[..]
                    && let Some(&joined) = seen.concatenations.get(&(*axis, earlier.to_vec()))
                {
                    *parts = vec![joined, *last];
                }
                true
            }
            _ => true,
        }
    });
}
