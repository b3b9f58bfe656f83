//! Operators that map categories, which may be strings, through a table.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Tensor};

use super::{DOMAIN, Operator, require_length};
use crate::ops::common::lookup::List;
use crate::{ElemType, Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    DOMAIN;
    "CategoryMapper" => category_mapper,
    "LabelEncoder" => label_encoder,
    "OneHotEncoder" => one_hot_encoder,
};

/// What stands for a key that is missing, among values of type `elem`.
fn default(node: &Node, elem: ElemType) -> Result<List> {
    let dtype = elem.storage();
    Ok(match node.tensor("default_tensor")? {
        Some(given) => given.into(),
        None if elem == ElemType::String => List::of_strings(&[node.string_or("default_string", "_Unused")?]),
        None if dtype.is_float() => {
            List::Numbers(Tensor::from_floats(dtype, &[1], [node.float_or("default_float", -0.0)?]))
        }
        None => List::Numbers(Tensor::from_ints(dtype, &[1], [node.int_or("default_int64", -1)?])),
    })
}

fn translate(node: &Node, b: &mut Builder, keys: &List, values: &List) -> Result<Typed> {
    require_length("its values", values.len(), keys.len())?;
    let default = default(node, values.elem())?;
    let table = values.join(&default).filter(|_| default.len() == 1);
    let table = table.ok_or_else(|| Error::invalid(format!("needs one {} as its default", values.elem())))?;
    let positions = keys.find(b, node.typed(0)?)?;
    table.gather(b, positions)
}

/// Maps strings to integers or back, according to the input's type.
fn translate_either_way(node: &Node, b: &mut Builder, strings: &[&str], integers: &[i64]) -> Result<Typed> {
    ensure!(!strings.is_empty() && !integers.is_empty(), "has no categories");
    let strings = List::of_strings(strings);
    let integers = List::of_ints(integers);
    match node.elem(0)? {
        ElemType::String => translate(node, b, &strings, &integers),
        _ => translate(node, b, &integers, &strings),
    }
}

fn category_mapper(node: &Node, b: &mut Builder) -> Result<Typed> {
    let strings = node.strings("cats_strings")?.unwrap_or_default();
    translate_either_way(node, b, &strings, node.ints("cats_int64s")?.unwrap_or_default())
}

fn label_encoder(node: &Node, b: &mut Builder) -> Result<Typed> {
    match node.strings("classes_strings")? {
        Some(classes) => {
            translate_either_way(node, b, &classes, &(0..classes.len() as i64).collect::<Vec<_>>())
        }
        None => translate(node, b, &List::read(node, "keys")?, &List::read(node, "values")?),
    }
}

fn one_hot_encoder(node: &Node, b: &mut Builder) -> Result<Value> {
    let mut x = node.typed(0)?;
    let categories = List::read(node, "cats")?;
    if x.elem.is_native() {
        x = Typed { value: b.cast(x.value, DType::I64)?, elem: ElemType::I64 };
    }
    let mut positions = categories.find(b, x)?;
    let count = categories.len().into();
    if !node.flag_or("zeros", true)? {
        positions = b.map(positions, |position| {
            position.scope().index(position.checked(&count, "is given an unknown category")).cast(DType::I32)
        })?;
    }
    Ok(b.compute(&[b.shape(positions), vec![count]].concat(), |scope, index| {
        let (element, category) = index.split_at(index.len() - 1);
        scope.read(positions, element).eq(scope.index(&category[0]).cast(DType::I32)).cast(DType::F32)
    })?)
}
