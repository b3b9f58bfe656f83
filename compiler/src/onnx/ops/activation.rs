//! Activation functions. Each passes NaN on.

use std::f64::consts::FRAC_2_PI;

use olc_ir::graph::{Builder, Term, Value};

use super::Operator;
use super::unary::{log1p, map, on_reals};
use crate::onnx::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Celu" => celu,
    "Clip" => clip,
    "Elu" => elu,
    "GeGLU" => geglu,
    "Gelu" => |node, b| map(node, b, gelu_form(node)?),
    "HardSigmoid" => hard_sigmoid,
    "HardSwish" => |node, b| map(node, b, |x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
    "LeakyRelu" => leaky_relu,
    "Mish" => |node, b| map(node, b, |x| x * softplus(x).tanh()),
    "PRelu" => prelu,
    "Relu" => |node, b| map(node, b, |x| x.max(0)),
    "Selu" => selu,
    "Shrink" => shrink,
    "Sigmoid" => |node, b| map(node, b, |x| x.sigmoid()),
    "Softplus" => |node, b| map(node, b, softplus),
    "Softsign" => |node, b| map(node, b, |x| x / (x.abs() + 1.0)),
    "SwiGLU" => swiglu,
    "Swish" => swish,
    "ThresholdedRelu" => thresholded_relu,
};

pub(super) fn softplus(x: Term) -> Term {
    x.max(0.0) + log1p((-x.abs()).exp())
}

/// GELU's approximation by tanh, as the sigmoid that it equals: that costs less, and does not cancel.
pub(super) fn gelu_tanh(x: Term) -> Term {
    let scale = 2.0 * FRAC_2_PI.sqrt();
    x * (x * (x * x * (0.044715 * scale) + scale)).sigmoid()
}

fn gelu_form(node: &Node) -> Result<fn(Term) -> Term> {
    node.choice::<fn(Term) -> Term>("approximate", &[("none", |x| x.gelu()), ("tanh", gelu_tanh)])
}

fn geglu(node: &Node, b: &mut Builder) -> Result<Value> {
    let gelu = gelu_form(node)?;
    Ok(b.zip([node.numeric(0)?, node.numeric(1)?], |[gate, x]| gelu(gate) * x)?)
}

fn swish(node: &Node, b: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 1.0)?;
    map(node, b, |x| x * (x * alpha).sigmoid())
}

fn swiglu(node: &Node, b: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 1.0)?;
    Ok(b.zip([node.numeric(0)?, node.numeric(1)?], |[gate, x]| gate * (gate * alpha).sigmoid() * x)?)
}

fn celu(node: &Node, b: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 1.0)?;
    map(node, b, |x| x.max(0.0) + (((x / alpha).exp() - 1.0) * alpha).min(0.0))
}

fn elu(node: &Node, b: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 1.0)?;
    map(node, b, |x| x.lt(0.0).select((x.exp() - 1.0) * alpha, x))
}

fn selu(node: &Node, b: &mut Builder) -> Result<Value> {
    let (alpha, gamma) =
        (node.float_or("alpha", 1.673_263_192_176_818_8)?, node.float_or("gamma", 1.050_701_022_148_132_3)?);
    map(node, b, |x| x.lt(0.0).select((x.exp() - 1.0) * alpha, x) * gamma)
}

fn hard_sigmoid(node: &Node, b: &mut Builder) -> Result<Value> {
    let (alpha, beta) = (node.float_or("alpha", 0.2)?, node.float_or("beta", 0.5)?);
    map(node, b, |x| (x * alpha + beta).clamp(0.0, 1.0))
}

fn leaky_relu(node: &Node, b: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 0.01)?;
    map(node, b, |x| x.lt(0.0).select(x * alpha, x))
}

fn prelu(node: &Node, b: &mut Builder) -> Result<Value> {
    Ok(b.zip([node.numeric(0)?, node.numeric(1)?], |[x, slope]| x.lt(0).select(x * slope, x))?)
}

fn thresholded_relu(node: &Node, b: &mut Builder) -> Result<Value> {
    let alpha = node.float_or("alpha", 1.0)?;
    map(node, b, |x| x.gt(alpha).select(x, 0.0))
}

fn shrink(node: &Node, b: &mut Builder) -> Result<Value> {
    let (bias, limit) = (node.float_or("bias", 0.0)?, node.float_or("lambd", 0.5)?);
    map(node, b, |x| on_reals(x, |x| x.lt(-limit).select(x + bias, x.gt(limit).select(x - bias, 0.0))))
}

fn clip(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let mut bound = |name, position| -> Result<Option<Value>> {
        Ok(match node.optional_float(name)? {
            Some(value) => Some(b.fill(b.dtype(x), &[], value)?),
            None => node.optional(position).map(|bound| b.reshape(bound, &[])).transpose()?,
        })
    };
    let (low, high) = (bound("min", 1)?, bound("max", 2)?);
    map(node, b, |x| {
        let floored = low.map_or(x, |low| x.max(x.scope().read(low, &[])));
        high.map_or(floored, |high| floored.min(x.scope().read(high, &[])))
    })
}
