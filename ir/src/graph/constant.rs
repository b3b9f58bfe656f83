//! Constants, which are worked out only when their bytes are needed.

use std::sync::Arc;

use super::interpret::{Memory, run_compute};
use super::{Compute, Graph, ScalarOp, Store, Value, Writer};
use crate::{DType, Tensor};

/// Bytes at hand (often a mapped file), or a recipe over other constants. Cloning is cheap.
#[derive(Clone, Debug)]
pub enum Constant {
    Data(Tensor),
    Derived(Arc<Recipe>),
}

#[derive(Debug)]
pub struct Recipe {
    pub compute: Compute,
    pub inputs: Vec<(Value, Constant)>,
    pub dtype: DType,
    pub shape: Vec<usize>,
    depth: usize,
}

impl Constant {
    /// How long a chain of recipes may get before one is carried out, which bounds recursion.
    const MAX_DEPTH: usize = 8;

    /// The one target of `compute`, unless it uses a symbol, reads more than constants of `graph`,
    /// or fails a check. Elements that it does not store are zero. A single index into a tensor of
    /// any rank is a row-major position.
    pub fn derive(graph: &Graph, compute: Compute) -> Option<Self> {
        let target = &graph.values[compute.stores[0].target];
        Self::derive_with(compute, target.dtype, target.fixed_shape()?, |value| {
            graph.values[value].constant.clone()
        })
    }

    /// Like [`Self::derive`], for a target of this type and shape, where `contents` gives each input.
    pub fn derive_with(
        compute: Compute,
        dtype: DType,
        shape: Vec<usize>,
        contents: impl Fn(Value) -> Option<Self>,
    ) -> Option<Self> {
        let inputs: Vec<_> =
            compute.inputs().map(|value| Some((value, contents(value)?))).collect::<Option<_>>()?;
        let depth = inputs
            .iter()
            .map(|(_, input)| if let Self::Derived(recipe) = input { recipe.depth + 1 } else { 1 });
        let depth = depth.max().unwrap_or(1);
        let recipe = Recipe { compute, inputs, dtype, shape, depth };
        if !recipe.compute.is_fixed() {
            None
        } else if depth < Self::MAX_DEPTH && !recipe.compute.checks() {
            Some(Self::Derived(Arc::new(recipe)))
        } else {
            recipe.carry_out().map(Self::Data)
        }
    }

    /// A recipe that gives `tensor`. Passes look into data that is at hand, and never into a recipe.
    pub(crate) fn deferred(tensor: Tensor) -> Self {
        let [source, target] = [0, 1].map(Value::from_u32);
        let (mut writer, index) = Writer::over([tensor.len().into()]);
        let value = writer.push(ScalarOp::Read(source, index.clone()), tensor.dtype);
        writer.store(Store { target, index, guards: Vec::new(), value });
        Self::Derived(Arc::new(Recipe {
            compute: writer.finish(None),
            dtype: tensor.dtype,
            shape: tensor.shape.clone(),
            inputs: vec![(source, Self::Data(tensor))],
            depth: 1,
        }))
    }

    /// The contents. A recipe is carried out each time, so that nothing large stays in memory.
    pub fn tensor(&self) -> Tensor {
        match self {
            Self::Data(tensor) => tensor.clone(),
            Self::Derived(recipe) => recipe.carry_out().expect("it checks no index"),
        }
    }
}

impl Recipe {
    fn carry_out(&self) -> Option<Tensor> {
        self.carry_out_with(Constant::tensor)
    }

    pub(super) fn carry_out_with(&self, mut contents: impl FnMut(&Constant) -> Tensor) -> Option<Tensor> {
        let mut memory = Memory::default();
        memory.tensors.extend(self.inputs.iter().map(|(value, input)| (*value, contents(input))));
        run_compute(&self.compute, &mut memory, |_| (self.dtype, self.shape.clone())).ok()?;
        memory.tensors.remove(&self.compute.stores[0].target)
    }
}
