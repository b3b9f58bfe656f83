//! The ai.onnx.ml domain: trees, support vector machines, linear models and what prepares their features.

mod coupling;
mod encoders;
mod features;
mod linear;
mod scores;
mod svm;
mod trees;

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use super::Operator;
use crate::{Error, Node, Result};

const DOMAIN: &str = "ai.onnx.ml";

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    encoders::OPERATORS,
    features::OPERATORS,
    linear::OPERATORS,
    scores::OPERATORS,
    svm::OPERATORS,
    trees::OPERATORS,
];

/// `x` as `[rows, features]` of `dtype`. A vector is one row.
fn rows(b: &mut Builder, x: Value, dtype: DType) -> Result<Value> {
    let matrix = match &b.shape(x)[..] {
        [features] => b.reshape(x, &[Expr::ONE, features.clone()])?,
        [_, _] => x,
        _ => return Err(Error::invalid(format!("needs rows of features, not {}", b.describe(x)))),
    };
    Ok(b.cast(matrix, dtype)?)
}

/// Needs the last size of `x` to be `count`.
fn require_features(b: &mut Builder, x: Value, count: usize) -> Result<()> {
    let given = b.shape(x).pop().unwrap_or(Expr::ONE);
    let shape = b.describe(x);
    b.require_equal(&given, &count.into(), |_| format!("needs {count} features, and is given {shape}"))?;
    Ok(())
}

/// The numbers of an attribute, or of its twin `{name}_as_tensor`. An absent one has none.
fn numbers(node: &Node, name: &str) -> Result<Vec<f64>> {
    let plain = node.floats(name)?.unwrap_or_default();
    Ok(match node.tensor(&format!("{name}_as_tensor"))? {
        Some(data) => data.tensor.floats().collect(),
        None => plain.iter().map(|&x| x.into()).collect(),
    })
}

/// Needs the attribute `name`, which has `length` entries, to have `needed`.
fn require_length(name: &str, length: usize, needed: usize) -> Result<()> {
    ensure!(length == needed, "has {length} entries in {name}, and needs {needed}");
    Ok(())
}

fn vector(b: &mut Builder, dtype: DType, values: &[f64]) -> Value {
    b.constant(Tensor::from_floats(dtype, &[values.len()], values.iter().copied()))
}

/// The `f32` constant that has `element(row, column)` in each place.
fn matrix(b: &mut Builder, [rows, columns]: [usize; 2], element: impl Fn(usize, usize) -> f64) -> Value {
    let elements = (0..rows * columns).map(|position| element(position / columns, position % columns));
    b.constant(Tensor::from_floats(DType::F32, &[rows, columns], elements))
}

/// `x` with one of `offsets`, if there are any, added to each column.
fn add_to_columns(b: &mut Builder, x: Value, offsets: &[f64]) -> Result<Value> {
    if offsets.is_empty() {
        return Ok(x);
    }
    let offsets = vector(b, b.dtype(x), offsets);
    Ok(b.zip([x, offsets], |[x, offset]| x + offset)?)
}
