//! Verifies the recipes of derived constants, each as a graph of its own.
//!
//! A recipe is carried out by the interpreter, which checks each index. So what is not proved needs no other check.

use std::sync::Arc;

use olc_ir::Expr;
use olc_ir::graph::{Constant, Graph, Node, Op, Recipe, Value, ValueInfo};
use rustc_hash::{FxHashMap, FxHashSet};

use super::walk::{Result, Walk};
use crate::verify::prover::Prover;
use crate::verify::{Fault, Report};

/// A recipe, and the constant of the graph that needs it.
pub struct Needed {
    pub constant: Value,
    pub recipe: Arc<Recipe>,
}

/// Every recipe at any depth, once.
pub fn all(graph: &Graph) -> Vec<Needed> {
    let mut found = Vec::new();
    let mut seen = FxHashSet::default();
    for (constant, info) in &graph.values {
        let Some(own @ Constant::Derived(_)) = &info.constant else { continue };
        let mut pending = vec![own];
        while let Some(next) = pending.pop() {
            if let Constant::Derived(recipe) = next
                && seen.insert(Arc::as_ptr(recipe))
            {
                pending.extend(recipe.inputs.iter().map(|(_, input)| input));
                found.push(Needed { constant, recipe: recipe.clone() });
            }
        }
    }
    found
}

/// A graph whose one node is the recipe's compute. A tensor that it reads by a row-major position is a vector there.
fn as_graph(recipe: &Recipe) -> Graph {
    let mut graph = Graph::default();
    let mut tensors = FxHashMap::default();
    let inputs: FxHashMap<Value, &Constant> =
        recipe.inputs.iter().map(|(value, input)| (*value, input)).collect();
    let compute = recipe.compute.relocate(None, |value, index| {
        let tensor = *tensors.entry((value, index.len())).or_insert_with(|| {
            let constant = inputs.get(&value).copied();
            let (dtype, shape) = match constant {
                Some(Constant::Data(tensor)) => (tensor.dtype, &tensor.shape),
                Some(Constant::Derived(input)) => (input.dtype, &input.shape),
                None => (recipe.dtype, &recipe.shape),
            };
            let sizes = shape.iter().map(|&size| Expr::from(size));
            let shape = if index.len() == 1 { vec![sizes.product()] } else { sizes.collect() };
            graph.values.push(ValueInfo { dtype, shape, constant: constant.cloned() })
        });
        (tensor, index.to_vec())
    });
    graph.nodes.push(Node { op: Op::Compute(compute), sources: Vec::new() });
    graph
}

/// Counts the accesses that are proved.
pub fn verify(prover: &mut Prover, needed: &Needed) -> Result<Report> {
    let graph = as_graph(&needed.recipe);
    let mut walk = Walk::new(&graph, prover);
    let compute = graph.nodes[0].compute().expect("the node is a compute");
    let subject = || format!("a recipe of the constant {}", needed.constant);
    walk.accesses(compute).map_err(|fault| Fault { subject: subject(), ..fault })?;
    walk.report.checked.clear();
    Ok(walk.report)
}
