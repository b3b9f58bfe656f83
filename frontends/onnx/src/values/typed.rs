//! A tensor of the graph, with the type that ONNX gives it.

use olc_ir::Tensor;
use olc_ir::graph::{Builder, Value};

use super::packing;
use crate::{ElemType, Result, TensorData};

/// A tensor with its ONNX type, which the IR's own type does not always tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Typed {
    pub value: Value,
    pub elem: ElemType,
}

impl Typed {
    /// Another tensor of the same type.
    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }
}

impl TensorData {
    /// Adds it to a graph as a constant. A packed one stays packed, and a compute reads it.
    pub(crate) fn define(&self, b: &mut Builder) -> Result<Typed> {
        let elem = self.elem;
        let tensor = self.tensor.clone();
        let value = match elem {
            ElemType::String => b.strings(&tensor.shape, &self.strings)?,
            _ if elem.is_packed() => {
                let shape: Vec<_> = tensor.shape.iter().map(|&size| size.into()).collect();
                let bytes = b.constant(Tensor { shape: vec![tensor.bytes.len()], ..tensor });
                packing::unpack(b, bytes, elem, &shape)?
            }
            _ => b.constant(tensor),
        };
        Ok(Typed { value, elem })
    }
}
