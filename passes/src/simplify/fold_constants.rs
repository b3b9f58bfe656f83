//! Turns computes over constants into lazy constants, within a size budget.
//!
//! Needs views to be inlined, so that a broadcast is not stored. Leaves only those computes over constants that
//! are too large or too slow to fold.

use olc_ir::graph::{Compute, Constant, Graph, Node, Op, Store, Value, Writer};
use olc_ir::{DType, Expr};

use crate::estimate::{self, bytes};
use crate::rewrite::quantised::dequantises;

/// A result may always be this large. A larger one must not outgrow what it is made from, so
/// broadcasts stay broadcasts, and narrow weights stay narrow.
const FREE_BYTES: f64 = (256 << 10) as f64;
/// How much larger than its inputs a result may be all the same.
const MAX_GROWTH: f64 = 1.25;
/// The most operations that one fold may take, beyond a few for each element.
const FREE_OPERATIONS: f64 = 2e7;
/// The same for a plain product, which has loops of its own and so takes about as long.
const FREE_IN_PRODUCT: f64 = 2e9;

pub fn run(graph: &mut Graph) {
    except(graph, |_| false);
}

/// Leaves dequantised constants as bytes, so that a contraction can still multiply those.
pub fn sparing_bytes(graph: &mut Graph) {
    except(graph, dequantises);
}

/// Leaves the computes that `spared` picks as they are.
fn except(graph: &mut Graph, spared: fn(&Compute) -> bool) {
    let mut nodes = std::mem::take(&mut graph.nodes);
    fold(graph, &mut nodes, spared);
    graph.nodes = nodes;
}

fn fold(graph: &mut Graph, nodes: &mut Vec<Node>, spared: fn(&Compute) -> bool) {
    nodes.retain_mut(|node| {
        node.regions_mut().iter_mut().for_each(|region| fold(graph, &mut region.nodes, spared));
        let inputs = node.operands();
        let outputs = node.outputs();
        let [output] = outputs[..] else { return true };
        let budget =
            FREE_BYTES.max(MAX_GROWTH * inputs.iter().map(|&input| bytes(graph, input)).sum::<f64>());
        let is_known = inputs.iter().all(|&input| graph.is_constant(input));
        if !is_known || bytes(graph, output) > budget || graph.keeps(output) {
            return true;
        }
        graph.values[output].constant = match &node.op {
            Op::Compute(compute) if !spared(compute) => constant_of(graph, compute),
            Op::Concat { parts, axis, .. } => Constant::derive(graph, joined(graph, parts, *axis, output)),
            _ => None,
        };
        // A small mask is worked out now, so that one which hides nothing can be seen through.
        if graph.values[output].dtype == DType::Bool && bytes(graph, output) <= FREE_BYTES {
            graph.values[output].constant =
                graph.values[output].constant.as_ref().map(|mask| Constant::Data(mask.tensor()));
        }
        !graph.is_constant(output)
    });
}

fn constant_of(graph: &Graph, compute: &Compute) -> Option<Constant> {
    let product = compute.only_fold().is_some_and(|(_, fold)| compute.is_plain_product(fold));
    let free = if product { FREE_IN_PRODUCT } else { FREE_OPERATIONS };
    let budget = free + 4.0 * bytes(graph, compute.stores[0].target);
    let affordable = compute.is_fixed() && estimate::size(&estimate::operations(compute)) <= budget;
    if affordable { Constant::derive(graph, compute.clone()) } else { None }
}

/// A concatenation as one compute, with a guarded store for each part.
fn joined(graph: &Graph, parts: &[Value], axis: usize, target: Value) -> Compute {
    let length = |part: Value| graph.values[part].shape[axis].clone();
    let mut shape = graph.values[target].shape.clone();
    shape[axis] = parts.iter().fold(Expr::ZERO, |longest, &part| longest.at_least(length(part)));
    let (mut writer, index) = Writer::over(shape);
    let mut place = index.clone();
    for &part in parts {
        let value = writer.read(graph, part, index.clone());
        writer.store(Store {
            target,
            index: place.clone(),
            guards: vec![length(part) - 1 - &index[axis]],
            value,
        });
        place[axis] = &place[axis] + length(part);
    }
    writer.finish(None)
}
