//! Operators that scale, fill in, select and join numeric features.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr, Tensor, expr::unflatten};

use super::{DOMAIN, Operator, numbers, require_features, require_length, vector};
use crate::ops::common::lookup::List;
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! {
    DOMAIN;
    "ArrayFeatureExtractor" => array_feature_extractor,
    "Binarizer" => binarizer,
    "FeatureVectorizer" => feature_vectorizer,
    "Imputer" => imputer,
    "Normalizer" => normalizer,
    "Scaler" => scaler,
};

/// A constant with one number, or one for each feature of `x`, made ready to broadcast.
fn per_feature(b: &mut Builder, x: Value, constant: Value) -> Result<Value> {
    match b.count(constant).offset() {
        1 => Ok(b.reshape(constant, &[])?),
        count => require_features(b, x, count as usize).map(|()| constant),
    }
}

fn scaler(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let wide = if b.dtype(x) == DType::F64 { DType::F64 } else { DType::F32 };
    let mut parameter = |name, default| {
        let values = Some(numbers(node, name)?).filter(|values| !values.is_empty());
        let constant = vector(b, wide, &values.unwrap_or(vec![default]));
        per_feature(b, x, constant)
    };
    let operands = [x, parameter("offset", 0.0)?, parameter("scale", 1.0)?];
    Ok(b.zip(operands, |[x, offset, scale]| ((x.cast(wide) - offset) * scale).cast(DType::F32))?)
}

#[derive(Clone, Copy)]
enum Norm {
    Max,
    L1,
    L2,
}

fn normalizer(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = b.cast(node.numeric(0)?, DType::F32)?;
    let last = [b.rank(x).checked_sub(1).ok_or_else(|| Error::invalid("cannot normalise a scalar"))?];
    let norm = match node.choice("norm", &[("MAX", Norm::Max), ("L1", Norm::L1), ("L2", Norm::L2)])? {
        Norm::Max => b.reduce(x, &last, FoldKind::Max, |x| x)?,
        Norm::L1 => b.reduce(x, &last, FoldKind::Sum, |x| x.abs())?,
        Norm::L2 => {
            let squares = b.reduce(x, &last, FoldKind::Sum, |x| x * x)?;
            b.map(squares, |sum| sum.sqrt())?
        }
    };
    Ok(b.zip([x, norm], |[x, norm]| x / norm.eq(0.0).select(norm.like(1.0), norm))?)
}

fn imputer(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let dtype = b.dtype(x);
    let float = node.float_or("replaced_value_float", 0.0)?;
    let integer = node.int_or("replaced_value_int64", 0)?;
    let List::Numbers(fills) = List::read(node, "imputed_value")? else {
        return Err(Error::invalid("needs numbers to impute"));
    };
    let fills = b.constant(fills);
    let fills = per_feature(b, x, fills)?;
    Ok(b.zip([x, fills], |[x, fill]| {
        let missing = match dtype.is_float() {
            true if float.is_nan() => x.is_nan(),
            true => x.eq(float),
            false => x.cast(DType::I64).eq(integer),
        };
        missing.select(fill.cast(dtype), x)
    })?)
}

fn binarizer(node: &Node, b: &mut Builder) -> Result<Value> {
    let threshold = node.float_or("threshold", 0.0)?;
    Ok(b.map(node.numeric(0)?, |x| {
        let real = if x.dtype().is_float() { x } else { x.cast(DType::F64) };
        real.gt(threshold).cast(x.dtype())
    })?)
}

fn array_feature_extractor(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let picks = node.numeric(1)?;
    let mut shape = b.shape(x);
    let features = shape.pop().ok_or_else(|| Error::invalid("cannot pick from a scalar"))?;
    let rank = shape.len();
    if rank == 0 {
        shape.push(Expr::ONE);
    }
    shape.push(b.count(picks));
    let only = b
        .as_constant(picks)
        .filter(|picks| picks.len() == 1)
        .as_ref()
        .and_then(|picks: &Tensor| picks.ints().next());
    Ok(b.compute(&shape, |scope, index| {
        let read = || scope.read(picks, &unflatten(&index[index.len() - 1], scope.shape(picks)));
        let pick = only.map_or_else(read, |only| scope.index(only));
        scope.read(
            x,
            &[&index[..rank], &[pick.checked(&features, "picks a feature that is out of range")]].concat(),
        )
    })?)
}

/// Each input is cut or padded with zeros to the width that is stated for it.
fn feature_vectorizer(node: &Node, b: &mut Builder) -> Result<Value> {
    let count = node.inputs()?.len();
    let widths = node.ints("inputdimensions")?.unwrap_or_default();
    require_length("inputdimensions", widths.len(), count)?;
    let mut parts = Vec::new();
    for (position, &width) in widths.iter().enumerate() {
        let x = node.numeric(position)?;
        let shape = b.shape(x);
        let (rows, features) = shape.split_at(usize::from(shape.len() > 1));
        let rows: Expr = rows.iter().product();
        let features: Expr = features.iter().product();
        let x = b.reshape(x, &[rows.clone(), features.clone()])?;
        parts.push(b.compute(&[rows, width.into()], |scope, index| {
            scope.when(vec![features - 1 - &index[1]], scope.read(x, index).cast(DType::F32), 0.0)
        })?);
    }
    Ok(b.concat(&parts, 1)?)
}
