//! Constants, which are worked out only when their bytes are needed.

use std::sync::Arc;

use super::interpret::{Memory, run_compute};
use super::{Compute, Graph, Value};
use crate::{DType, Tensor};

/// Bytes at hand (often a mapped file), or a recipe over other constants. Cloning is cheap.
#[derive(Clone, Debug)]
pub enum Constant {
    Data(Tensor),
    Derived(Arc<Recipe>),
}

#[derive(Debug)]
pub struct Recipe {
    compute: Compute,
    inputs: Vec<(Value, Constant)>,
    dtype: DType,
    shape: Vec<usize>,
    depth: usize,
}

impl Constant {
    /// How long a chain of recipes may get before one is carried out, which bounds recursion.
    const MAX_DEPTH: usize = 8;

    /// The one target of `compute`, which uses no symbol, checks no index, and reads only
    /// constants of `graph`. Elements that it does not store are zero.
    pub fn derive(graph: &Graph, compute: Compute) -> Option<Self> {
        let target = &graph.values[compute.stores[0].target];
        let inputs: Option<Vec<_>> =
            compute.inputs().map(|value| Some((value, graph.values[value].constant.clone()?))).collect();
        let inputs = inputs?;
        let depth = inputs
            .iter()
            .map(|(_, input)| if let Self::Derived(recipe) = input { recipe.depth + 1 } else { 1 });
        let depth = depth.max().unwrap_or(1);
        let recipe = Recipe { compute, inputs, dtype: target.dtype, shape: target.fixed_shape()?, depth };
        let derived = Self::Derived(Arc::new(recipe));
        Some(if depth < Self::MAX_DEPTH { derived } else { Self::Data(derived.tensor()) })
    }

    /// The contents. A recipe is carried out each time, so that nothing large stays in memory.
    pub fn tensor(&self) -> Tensor {
        let recipe = match self {
            Self::Data(tensor) => return tensor.clone(),
            Self::Derived(recipe) => recipe,
        };
        let mut memory = Memory::default();
        memory.tensors.extend(recipe.inputs.iter().map(|(value, input)| (*value, input.tensor())));
        run_compute(&recipe.compute, &mut memory, |_| (recipe.dtype, recipe.shape.clone()))
            .expect("it checks no index");
        memory.tensors.remove(&recipe.compute.stores[0].target).expect("it was just stored")
    }
}
