//! Softmax, its logarithm, and the losses that are built on them.

use olc_ir::DType;
use olc_ir::graph::{Builder, FoldKind, Unary, Value};

use crate::ops::Operator;
use crate::ops::common::operands::{in_wide_type, require_shape, widen};
use crate::{Node, Result, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "LogSoftmax" => log_softmax,
    "NegativeLogLikelihoodLoss" => negative_log_likelihood_loss,
    "Softmax" => softmax,
    "SoftmaxCrossEntropyLoss" => softmax_cross_entropy_loss,
};

/// Before opset 13, every axis from `axis` on counts as one.
fn axes_of(node: &Node, graph: &Builder, x: Value) -> Result<Vec<usize>> {
    let rank = graph.rank(x);
    if node.opset() >= 13 {
        return Ok(vec![node.axis_or("axis", -1, rank)?]);
    }
    Ok((node.axis_or("axis", 1, rank)?..rank).collect())
}

fn softmax(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    Ok(graph.softmax(x, &axes_of(node, graph, x)?)?)
}

fn log_softmax(node: &Node, graph: &mut Builder) -> Result<Value> {
    in_wide_type(graph, node.numeric(0)?, |graph, x| log_probabilities(graph, x, &axes_of(node, graph, x)?))
}

fn log_probabilities(graph: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let maximum = graph.reduce(x, axes, FoldKind::FastMax, |x| x)?;
    let lowered = graph.zip([x, maximum], |[x, maximum]| x - maximum)?;
    let total = graph.reduce(lowered, axes, FoldKind::Sum, |x| x.unary(Unary::ExpOfNonpositive))?;
    let offset = graph.map(total, |total| total.log())?;
    Ok(graph.zip([x, maximum, offset], |[x, maximum, offset]| x - maximum - offset)?)
}

fn negative_log_likelihood_loss(node: &Node, graph: &mut Builder) -> Result<Value> {
    in_wide_type(graph, node.numeric(0)?, |graph, x| loss(node, graph, x))
}

fn softmax_cross_entropy_loss(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let scores = node.numeric(0)?;
    let classes = normalize_axis(1, graph.rank(scores))?;
    let wide = widen(graph, scores)?;
    let logs = log_probabilities(graph, wide, &[classes])?;
    [loss(node, graph, logs)?, logs].into_iter().map(|y| Ok(graph.cast(y, graph.dtype(scores))?)).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Mean,
    Sum,
    None,
}

/// The weighted negative of each target's entry of `logs`, reduced.
fn loss(node: &Node, graph: &mut Builder, logs: Value) -> Result<Value> {
    let targets = node.input(1)?;
    let weights = node.optional(2);
    let ignored = node.optional_int("ignore_index")?;
    let names = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let reduction = node.choice("reduction", &names)?;
    let dtype = graph.dtype(logs);
    let mut shape = graph.shape(logs);
    let classes = shape.remove(normalize_axis(1, shape.len())?);
    require_shape(graph, targets, &shape, "targets")?;
    if let Some(weights) = weights {
        require_shape(graph, weights, std::slice::from_ref(&classes), "weights")?;
    }
    let weighted = |graph: &mut Builder, with_logs: bool| {
        graph.compute(&shape, |scope, index| {
            let target = scope.read(targets, index).cast(DType::I64);
            let counts = ignored.map_or(scope.int(1, DType::Bool), |ignored| target.ne(ignored));
            let class = [counts.select(target, 0).checked(&classes, "has a target that is not a class")];
            let weight = weights.map_or(scope.float(1.0, dtype), |all| scope.read(all, &class).cast(dtype));
            let log = scope.read(logs, &[&index[..1], &class, &index[1..]].concat());
            counts.select(if with_logs { -log * weight } else { weight }, 0.0)
        })
    };
    let total = |graph: &mut Builder, x: Value| {
        let sum = graph.reduce(x, &(0..shape.len()).collect::<Vec<_>>(), FoldKind::Sum, |x| x)?;
        graph.reshape(sum, &[])
    };
    let losses = weighted(graph, true)?;
    match reduction {
        Reduction::None => Ok(losses),
        Reduction::Sum => Ok(total(graph, losses)?),
        Reduction::Mean => {
            let weights = weighted(graph, false)?;
            let sums = [total(graph, losses)?, total(graph, weights)?];
            Ok(graph.zip(sums, |[loss, weight]| loss / weight)?)
        }
    }
}
