//! Activation functions. Each passes NaN on.

use std::f64::consts::FRAC_2_PI;

use olc_ir::graph::{Builder, Term, Value};

use super::unary::{log1p, map, on_reals};
use crate::ops::Operator;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Celu" => celu,
    "Clip" => clip,
    "Elu" => |node, b| ELU.import(node, b),
    "GeGLU" => geglu,
    "Gelu" => |node, b| map(node, b, gelu_form(node)?),
    "HardSigmoid" => |node, b| HARD_SIGMOID.import(node, b),
    "HardSwish" => |node, b| HARD_SWISH.import(node, b),
    "LeakyRelu" => |node, b| LEAKY_RELU.import(node, b),
    "Mish" => |node, b| map(node, b, mish),
    "PRelu" => prelu,
    "Relu" => |node, b| RELU.import(node, b),
    "Selu" => |node, b| SELU.import(node, b),
    "Shrink" => shrink,
    "Sigmoid" => |node, b| map(node, b, |x| x.sigmoid()),
    "Softplus" => |node, b| map(node, b, softplus),
    "Softsign" => |node, b| SOFTSIGN.import(node, b),
    "SwiGLU" => swiglu,
    "Swish" => swish,
    "ThresholdedRelu" => |node, b| THRESHOLDED_RELU.import(node, b),
};

/// A function that is an operator of its own, and that other operators can name too.
#[derive(Clone, Copy)]
pub struct Formula {
    /// The attribute that gives each parameter, with its default.
    pub parameters: &'static [(&'static str, f64)],
    pub apply: for<'a> fn(Term<'a>, [f64; 2]) -> Term<'a>,
}

pub const AFFINE: Formula =
    Formula { parameters: &[("alpha", 1.0), ("beta", 0.0)], apply: |x, [alpha, beta]| x * alpha + beta };
pub const ELU: Formula = Formula { parameters: &[("alpha", 1.0)], apply: |x, [alpha, _]| elu(x, alpha) };
pub const HARD_SIGMOID: Formula = Formula {
    parameters: &[("alpha", 0.2), ("beta", 0.5)],
    apply: |x, [alpha, beta]| (x * alpha + beta).clamp(0.0, 1.0),
};
pub const HARD_SWISH: Formula =
    Formula { parameters: &[], apply: |x, _| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0) };
pub const LEAKY_RELU: Formula =
    Formula { parameters: &[("alpha", 0.01)], apply: |x, [alpha, _]| x.lt(0.0).select(x * alpha, x) };
pub const PARAMETRIC_SOFTPLUS: Formula = Formula {
    parameters: &[("alpha", 1.0), ("beta", 1.0)],
    apply: |x, [alpha, beta]| softplus(x * beta) * alpha,
};
pub const RELU: Formula = Formula { parameters: &[], apply: |x, _| x.max(0) };
pub const SCALED_TANH: Formula = Formula {
    parameters: &[("alpha", 1.0), ("beta", 1.0)],
    apply: |x, [alpha, beta]| (x * beta).tanh() * alpha,
};
pub const SELU: Formula = Formula {
    parameters: &[("alpha", 1.673_263_192_176_818_8), ("gamma", 1.050_701_022_148_132_3)],
    apply: |x, [alpha, gamma]| elu(x, alpha) * gamma,
};
pub const SOFTSIGN: Formula = Formula { parameters: &[], apply: |x, _| x / (x.abs() + 1.0) };
pub const THRESHOLDED_RELU: Formula =
    Formula { parameters: &[("alpha", 1.0)], apply: |x, [alpha, _]| x.gt(alpha).select(x, 0.0) };

impl Formula {
    pub fn import(self, node: &Node, b: &mut Builder) -> Result<Value> {
        let mut values = [0.0; 2];
        for (value, &(name, default)) in values.iter_mut().zip(self.parameters) {
            *value = node.float_or(name, default)?;
        }
        map(node, b, |x| (self.apply)(x, values))
    }
}

fn elu(x: Term, alpha: f64) -> Term {
    x.lt(0.0).select((x.exp() - 1.0) * alpha, x)
}

pub fn softplus(x: Term) -> Term {
    x.max(0.0) + log1p((-x.abs()).exp())
}

/// `x * tanh(softplus(x))`, as the ratio of powers of one exponential that it equals. Past 20, that is 1.
fn mish(x: Term) -> Term {
    let exp = x.min(20.0).exp();
    let grown = exp * (exp + 2.0);
    x * (grown / (grown + 2.0))
}

/// GELU's approximation by tanh, as the sigmoid that it equals: that costs less, and does not cancel.
pub fn gelu_tanh(x: Term) -> Term {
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

fn prelu(node: &Node, b: &mut Builder) -> Result<Value> {
    Ok(b.zip([node.numeric(0)?, node.numeric(1)?], |[x, slope]| x.lt(0).select(x * slope, x))?)
}

fn shrink(node: &Node, b: &mut Builder) -> Result<Value> {
    let bias = node.float_or("bias", 0.0)?;
    let limit = node.float_or("lambd", 0.5)?;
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
    let low = bound("min", 1)?;
    let high = bound("max", 2)?;
    map(node, b, |x| {
        let floored = low.map_or(x, |low| x.max(x.scope().read(low, &[])));
        high.map_or(floored, |high| floored.min(x.scope().read(high, &[])))
    })
}
