//! Products and activations that ONNX Runtime's optimiser has merged with their neighbours.

use olc_ir::graph::{Builder, FoldKind, Term, Value};

use super::attention::refuse;
use crate::ops::Operator;
use crate::ops::common::operands::{dims, require_shape};
use crate::ops::elementwise::activation::gelu_tanh;
use crate::ops::nn::activation::Activation;
use crate::ops::nn::convolution::conv;
use crate::ops::reduction::linear::gemm;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "BiasGelu" => gelu,
    "CDist" => cdist,
    "FastGelu" => |node, graph| with_bias(node, graph, gelu_tanh),
    "FusedConv" => fused_conv,
    "FusedGemm" => fused_gemm,
    "FusedMatMul" => fused_mat_mul,
    "GatedAdd" => gated_add,
    "Gelu" => gelu,
    "QuickGelu" => quick_gelu,
    "TransposeMatMul" => fused_mat_mul,
};

/// Applies `activation` to the first input, plus the second if there is one.
fn with_bias(node: &Node, graph: &mut Builder, activation: fn(Term) -> Term) -> Result<Value> {
    let x = node.numeric(0)?;
    let Some(bias) = node.optional(1) else { return Ok(graph.map(x, activation)?) };
    graph.require_broadcast(bias, &graph.shape(x))?;
    Ok(graph.zip([x, bias], |[x, bias]| activation(x + bias))?)
}

fn gelu(node: &Node, graph: &mut Builder) -> Result<Value> {
    with_bias(node, graph, |x| x.gelu())
}

fn quick_gelu(node: &Node, graph: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 1.702)?;
    Ok(graph.map(node.numeric(0)?, |x| x * (x * alpha).sigmoid())?)
}

fn gated_add(node: &Node, graph: &mut Builder) -> Result<Value> {
    refuse(node.optional(3).is_some(), "weights that project its gate")?;
    let x = node.numeric(0)?;
    let y = node.numeric(1)?;
    let gate = node.numeric(2)?;
    require_shape(graph, y, &graph.shape(x), "a second input")?;
    graph.require_broadcast(gate, &graph.shape(x))?;
    let shape = graph.shape(x);
    Ok(graph.compute(&shape, |scope, index| {
        scope.read(x, index) + scope.read(y, index) * scope.read_broadcast(gate, index, &shape)
    })?)
}

/// Applies the activation that the node names, if it names one.
fn activate(node: &Node, graph: &mut Builder, x: Value, parameters: [Option<f64>; 2]) -> Result<Value> {
    let Some(name) = node.optional_string("activation")?.filter(|name| !name.is_empty()) else {
        return Ok(x);
    };
    let activation = Activation::named(name, |position| parameters[position])?;
    Ok(graph.map(x, |x| activation.apply(x))?)
}

fn fused_conv(node: &Node, graph: &mut Builder) -> Result<Value> {
    let mut y = conv(node, graph)?;
    if let Some(residual) = node.optional(3) {
        graph.require_broadcast(residual, &graph.shape(y))?;
        y = graph.zip([y, residual], |[y, residual]| y + residual)?;
    }
    let parameters = node.floats("activation_params")?.unwrap_or_default();
    activate(node, graph, y, [0, 1].map(|position| parameters.get(position).map(|&x| x.into())))
}

fn fused_gemm(node: &Node, graph: &mut Builder) -> Result<Value> {
    let y = gemm(node, graph)?;
    let second = node.optional_float("activation_beta")?.or(node.optional_float("activation_gamma")?);
    activate(node, graph, y, [node.optional_float("activation_alpha")?, second])
}

fn fused_mat_mul(node: &Node, graph: &mut Builder) -> Result<Value> {
    let mut operand = |position: usize, side: &str| -> Result<Value> {
        let x = node.input(position)?;
        let mut order: Vec<usize> = (0..graph.rank(x)).collect();
        let Some(rows) = order.len().checked_sub(2) else { return Ok(x) };
        // The rows then come first, before the batch.
        if node.flag_or(&format!("transBatch{side}"), false)? {
            order[..=rows].rotate_left(1);
        }
        if node.flag_or(&format!("trans{side}"), false)? {
            order.swap(rows, rows + 1);
        }
        Ok(if order.is_sorted() { x } else { graph.transpose(x, &order)? })
    };
    let a = operand(0, "A")?;
    let b = operand(1, "B")?;
    let alpha = node.float_or("alpha", 1.0)?;
    let y = graph.matmul(a, b)?;
    Ok(if alpha == 1.0 { y } else { graph.map(y, |y| y * alpha)? })
}

/// The distance between each row of one matrix and each of another, from their products and lengths.
fn cdist(node: &Node, graph: &mut Builder) -> Result<Value> {
    let a = node.numeric(0)?;
    let b = node.input(1)?;
    let root = node.choice("metric", &[("sqeuclidean", false), ("euclidean", true)])?;
    dims::<2>(graph, a, "points")?;
    let columns = graph.transpose(b, &[1, 0])?;
    let products = graph.matmul(a, columns)?;
    let [left, right] = [a, b].map(|x| graph.reduce(x, &[1], FoldKind::Sum, |x| x * x));
    let right = graph.transpose(right?, &[1, 0])?;
    Ok(graph.zip([products, left?, right], |[product, left, right]| {
        let square = (product * -2.0 + left + right).max(0.0);
        if root { square.sqrt() } else { square }
    })?)
}
