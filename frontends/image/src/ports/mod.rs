//! What the caller of a compiled pipeline gives and gets.

mod dimensions;
pub mod inputs;
pub mod outputs;
pub mod parameters;

pub use dimensions::Dimensions;
use olc_ir::graph::{Builder, Port, Value};
use olc_ir::{DType, Expr, Tensor};
use olc_onnx::ImportOptions;

use crate::error::{Diagnostic, Result};
use crate::pixels::type_name;
use crate::stage;

/// A tensor that each run gives, or else the constant that the options bind to its name.
fn add_input(
    b: &mut Builder,
    options: &ImportOptions,
    name: &str,
    dtype: DType,
    shape: Vec<Expr>,
) -> Result<Value> {
    if b.graph.inputs.iter().any(|port| port.name == name) {
        return Err(Diagnostic::invalid(format!(
            "needs an input called \"{name}\", and another has that name"
        )));
    }
    let Some(given) = options.constants.get(name) else {
        let value = b.placeholder(dtype, shape)?;
        let port = Port { name: name.into(), ..stage::Tensor::new(b, value).port };
        b.graph.inputs.push(port);
        return Ok(value);
    };
    let count: Expr = shape.iter().product();
    let sizes: Vec<usize> = shape.iter().map(|size| size.offset() as usize).collect();
    if count != given.tensor.len() as i64 {
        return Err(Diagnostic::usage(format!(
            "has the shape {sizes:?}, and cannot be given {:?}",
            given.tensor.shape
        )));
    }
    let tensor = Tensor::from_floats(dtype, &sizes, given.tensor.floats());
    if !given.elem.is_native() || !(dtype.is_float() || tensor.floats().eq(given.tensor.floats())) {
        let problem =
            format!("has type {}, which cannot hold the {} that it is given", type_name(dtype), given.elem);
        return Err(Diagnostic::usage(problem));
    }
    Ok(b.constant(tensor))
}
