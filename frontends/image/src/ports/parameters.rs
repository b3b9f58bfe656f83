//! The numbers that each run gives, for stages to name.

use olc_ir::graph::Builder;
use olc_ir::{DType, Expr};
use olc_onnx::ImportOptions;
use serde_json::{Value as Json, json};

use super::add_input;
use crate::document::{Choice, Key, Kind, Listed, Misfit, Node, Table, Text, Whole};
use crate::error::{Diagnostic, Result};
use crate::limits;
use crate::stage::Tensor;

const SIZE: Whole = Whole { least: 1, most: limits::PARAMETER_ELEMENTS };

#[derive(Clone, Copy)]
struct Shape;

impl Kind for Shape {
    type Value = Vec<i64>;

    fn read(&self, node: &Node) -> std::result::Result<Vec<i64>, Misfit> {
        let sizes =
            node.items().iter().map(|size| SIZE.read(size)).collect::<std::result::Result<Vec<_>, _>>()?;
        let count = sizes.iter().fold(1i64, |count, &size| count.saturating_mul(size));
        match sizes.len() <= olc_onnx::MAX_PORT_RANK && count <= SIZE.most {
            true => Ok(sizes),
            false => Err(Misfit {
                found: format!("{} sizes of {count} elements", sizes.len()),
                ..Misfit::of(node)
            }),
        }
    }

    fn words(&self) -> String {
        format!("a list of up to {} sizes, of at most {} elements in all", olc_onnx::MAX_PORT_RANK, SIZE.most)
    }

    fn schema(&self) -> Json {
        json!({"anyOf": [SIZE.schema(), {"type": "array", "items": SIZE.schema(), "maxItems": olc_onnx::MAX_PORT_RANK}]})
    }
}

/// Those of images, and two more that models take.
const TYPES: Choice<DType> = Choice(&[
    (DType::U8, &["uint8", "u8"]),
    (DType::U16, &["uint16", "u16"]),
    (DType::I16, &["int16", "i16"]),
    (DType::I32, &["int32", "i32", "int"]),
    (DType::I64, &["int64", "i64"]),
    (DType::F32, &["float32", "f32", "float"]),
    (DType::F64, &["float64", "f64", "double"]),
    (DType::Bool, &["bool"]),
]);

pub const NAME: Key<Text> = Key::new("name", Text("a name"), "The name of its port.");
const TYPE: Key<Choice<DType>> =
    Key::new("type", TYPES, "The type of its numbers.").aliases(&["dtype"]).or("\"float32\"");
const SHAPE: Key<Shape> = Key::new("shape", Shape, "Its shape. With no sizes, it is one number.").or("[]");

pub const KEYS: &[&dyn Listed] = &[&NAME, &TYPE, &SHAPE];

pub fn define(b: &mut Builder, name: &str, table: &Table, options: &ImportOptions) -> Result<Tensor> {
    let shape = table.get(&SHAPE)?;
    let is_other = |given: &&Vec<usize>| !given.iter().map(|&size| size as i64).eq(shape.iter().copied());
    if let Some(given) = options.input_shapes.get(name).filter(is_other) {
        return Err(Diagnostic::usage(format!("has the shape {shape:?}, and cannot be given {given:?}")));
    }
    let value = add_input(b, options, name, table.get(&TYPE)?, shape.into_iter().map(Expr::from).collect())?;
    Ok(Tensor::new(b, value))
}
