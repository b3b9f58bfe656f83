//! Linear classifiers and regressors.

use olc_ir::DType;
use olc_ir::graph::{Builder, Value};

use super::scores::{Transform, both_classes, classify};
use super::{DOMAIN, Operator, add_to_columns, matrix, numbers, require_features, require_length, rows};
use crate::ops::common::lookup::List;
use crate::{Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    DOMAIN;
    "LinearClassifier" => linear_classifier,
    "LinearRegressor" => linear_regressor,
};

/// The length of each of the `count` vectors that the attribute `name` holds one after another.
pub(super) fn vector_length(name: &str, values: &[f64], count: usize) -> Result<usize> {
    ensure!(
        !values.is_empty() && count > 0 && values.len().is_multiple_of(count),
        "has {} entries in {name}, which are not {count} vectors",
        values.len()
    );
    Ok(values.len() / count)
}

/// The products of the input's rows with the `count` vectors of the attribute `name`.
pub(super) fn project(node: &Node, b: &mut Builder, name: &str, count: usize) -> Result<Value> {
    let x = rows(b, node.numeric(0)?, DType::F32)?;
    let vectors = numbers(node, name)?;
    let features = vector_length(name, &vectors, count)?;
    require_features(b, x, features)?;
    let weights = matrix(b, [features, count], |feature, vector| vectors[vector * features + feature]);
    Ok(b.matmul(x, weights)?)
}

fn affine(node: &Node, b: &mut Builder, count: usize) -> Result<Value> {
    let products = project(node, b, "coefficients", count)?;
    let intercepts = numbers(node, "intercepts")?;
    if !intercepts.is_empty() {
        require_length("intercepts", intercepts.len(), count)?;
    }
    add_to_columns(b, products, &intercepts)
}

fn linear_regressor(node: &Node, b: &mut Builder) -> Result<Value> {
    let scores = affine(node, b, node.int_or("targets", 1)?.max(0) as usize)?;
    Transform::of(node)?.apply(b, scores)
}

fn linear_classifier(node: &Node, b: &mut Builder) -> Result<[Typed; 2]> {
    let labels = List::read(node, "classlabels")?;
    let width = b.shape(node.input(0)?).pop().unwrap_or_default();
    let has_one_vector =
        numbers(node, "intercepts")?.len() == 1 || width == numbers(node, "coefficients")?.len() as i64;
    let raw = if labels.len() == 2 && has_one_vector {
        let margin = affine(node, b, 1)?;
        both_classes(b, margin, 0.0)?
    } else {
        affine(node, b, labels.len())?
    };
    let scores = Transform::of(node)?.apply(b, raw)?;
    classify(b, &labels, raw, scores)
}
