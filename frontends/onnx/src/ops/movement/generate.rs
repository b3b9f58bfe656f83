//! Operators that make a tensor from a rule.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use crate::ops::Operator;
use crate::ops::common::axes::{inserted, integer, removed, tame};
use crate::{ElemType, Error, Node, Result, TensorData, Typed};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Constant" => constant,
    "ConstantOfShape" => constant_of_shape,
    "EyeLike" => eye_like,
    "OneHot" => one_hot,
    "Range" => |node, b| range(b, [node.numeric(0)?, node.numeric(1)?, node.numeric(2)?]),
    "Trilu" => trilu,
};

fn constant(node: &Node, b: &mut Builder) -> Result<Typed> {
    let strings = |shape: Vec<usize>, list: &[&str]| TensorData {
        elem: ElemType::String,
        strings: list.iter().map(|text| text.to_string().into()).collect(),
        ..Tensor { dtype: DType::U64, shape, bytes: Default::default() }.into()
    };
    let floats =
        |list: &[f32]| Tensor::from_floats(DType::F32, &[list.len()], list.iter().map(|&x| x.into()));
    let forms = [
        node.tensor("value")?,
        node.sparse_tensor("sparse_value")?,
        node.optional_float("value_float")?.map(|x| Tensor::from_floats(DType::F32, &[], [x]).into()),
        node.floats("value_floats")?.map(|list| floats(list).into()),
        node.optional_int("value_int")?.map(|x| Tensor::from_ints(DType::I64, &[], [x]).into()),
        node.ints("value_ints")?
            .map(|list| Tensor::from_ints(DType::I64, &[list.len()], list.iter().copied()).into()),
        node.optional_string("value_string")?.map(|text| strings(Vec::new(), &[text])),
        node.strings("value_strings")?.map(|list| strings(vec![list.len()], &list)),
    ];
    let mut given = forms.into_iter().flatten();
    let value = given.next().ok_or_else(|| Error::invalid("has no value"))?;
    ensure!(given.next().is_none(), "has more than one value");
    value.define(b)
}

fn constant_of_shape(node: &Node, b: &mut Builder) -> Result<Typed> {
    let shape = b.elements(node.input(0)?)?;
    let shape = b.settle(&shape)?;
    let zero = || Tensor::from_floats(DType::F32, &[], [0.0]).into();
    let filler = node.tensor("value")?.unwrap_or_else(zero).define(b)?;
    let scalar = b.reshape(filler.value, &[])?;
    Ok(filler.with(b.expand(scalar, &shape)?))
}

/// `bounds` are the start, the limit and the step.
pub fn range(b: &mut Builder, bounds: [Value; 3]) -> Result<Value> {
    let dtype = b.dtype(bounds[0]);
    if dtype.is_float() {
        return float_range(b, bounds);
    }
    let start = integer(b, bounds[0])?;
    let limit = integer(b, bounds[1])?;
    let step = integer(b, bounds[2])?;
    b.require([-step.equals(0)], |_| "has a step of 0".into())?;
    let distance = tame(&(limit - &start)) * step.step().choose(1, -1);
    let distance = if b.is_nonnegative(&distance) { distance } else { distance.at_least(0) };
    let shape = b.settle(&[distance.div_ceil(tame(&step).at_least(-tame(&step)))])?;
    Ok(b.compute(&shape, |scope, index| scope.index(&index[0] * step + start).cast(dtype))?)
}

fn float_range(b: &mut Builder, [start, limit, step]: [Value; 3]) -> Result<Value> {
    let dtype = b.dtype(start);
    let start = b.reshape(start, &[])?;
    let step = b.reshape(step, &[])?;
    let count = b.zip([start, limit, step], |[start, limit, step]| {
        ((limit - start).cast(DType::F64) / step.cast(DType::F64)).ceil().cast(DType::I64).max(0)
    })?;
    let count = integer(b, count)?;
    let shape = b.settle(&[count])?;
    let wide = dtype.max(DType::F32);
    Ok(b.compute(&shape, |scope, index| {
        let [start, step] = [start, step].map(|value| scope.read(value, &[]).cast(wide));
        (scope.index(&index[0]).cast(wide) * step + start).cast(dtype)
    })?)
}

fn needs_matrix(b: &Builder, x: Value) -> Error {
    Error::invalid(format!("needs a matrix, not {}", b.describe(x)))
}

fn eye_like(node: &Node, b: &mut Builder) -> Result<Typed> {
    let x = node.input(0)?;
    let diagonal = tame(&node.int_or("k", 0)?.into());
    let elem = node.elem_attribute("dtype")?.unwrap_or(node.elem(0)?);
    if b.rank(x) != 2 {
        return Err(needs_matrix(b, x));
    }
    if !elem.is_native() {
        return Err(Error::unsupported(format!("cannot make elements of type {elem}")));
    }
    let value = b.compute(&b.shape(x), |scope, index| {
        let above = &index[1] - &index[0] - diagonal;
        scope.when(vec![-&above, above], scope.int(1, elem.storage()), 0)
    })?;
    Ok(Typed { value, elem })
}

pub fn trilu(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let side = if node.flag_or("upper", true)? { 1 } else { -1 };
    let row = b.rank(x).checked_sub(2).ok_or_else(|| needs_matrix(b, x))?;
    let diagonal = tame(&node.optional(1).map_or(Ok(Expr::ZERO), |diagonal| integer(b, diagonal))?);
    Ok(b.compute(&b.shape(x), |scope, index| {
        scope.when(vec![(&index[row + 1] - &index[row] - diagonal) * side], scope.read(x, index), 0)
    })?)
}

fn one_hot(node: &Node, b: &mut Builder) -> Result<Typed> {
    let indices = node.numeric(0)?;
    let values = node.typed(2)?;
    let axis = node.axis_or("axis", -1, b.rank(indices) + 1)?;
    let depth = b.cast(node.numeric(1)?, DType::I64)?;
    let pair = b.reshape(values.value, &[2.into()])?;
    let depth = integer(b, depth)?;
    let shape = b.settle(&inserted(&b.shape(indices), axis, depth))?;
    Ok(values.with(b.compute(&shape, |scope, index| {
        let hot = scope.read(indices, &removed(index, axis)).cast(DType::I64);
        let hot = hot.lt(0).select(hot + scope.index(&shape[axis]), hot);
        hot.eq(scope.index(&index[axis]))
            .select(scope.read(pair, &[Expr::ONE]), scope.read(pair, &[Expr::ZERO]))
    })?))
}
