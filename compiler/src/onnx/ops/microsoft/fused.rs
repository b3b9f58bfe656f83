//! Products and activations that ONNX Runtime's optimiser has merged with their neighbours.

use olc_ir::graph::{Builder, FoldKind, Term, Value};

use crate::onnx::ops::Operator;
use crate::onnx::ops::activation::gelu_tanh;
use crate::onnx::ops::linear::gemm;
use crate::onnx::ops::nn::activation::Activation;
use crate::onnx::ops::nn::convolution::conv;
use crate::onnx::ops::nn::operands::dims;
use crate::onnx::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "BiasGelu" => gelu,
    "CDist" => cdist,
    "FastGelu" => |node, graph| with_bias(node, graph, gelu_tanh),
    "FusedConv" => fused_conv,
    "FusedGemm" => fused_gemm,
    "FusedMatMul" => fused_mat_mul,
    "Gelu" => gelu,
    "QuickGelu" => quick_gelu,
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
    let (a, b, alpha) = (operand(0, "A")?, operand(1, "B")?, node.float_or("alpha", 1.0)?);
    let y = graph.matmul(a, b)?;
    Ok(if alpha == 1.0 { y } else { graph.map(y, |y| y * alpha)? })
}

/// The distance between each row of one matrix and each of another, from their products and lengths.
fn cdist(node: &Node, graph: &mut Builder) -> Result<Value> {
    let (a, b) = (node.numeric(0)?, node.input(1)?);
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
