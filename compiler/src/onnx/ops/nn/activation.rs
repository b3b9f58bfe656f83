//! Activations that an attribute names, in recurrent and fused operators.

use olc_ir::graph::Term;

use crate::onnx::ops::activation::{self, Formula, softplus};
use crate::onnx::{Error, Result};

#[derive(Clone, Copy)]
pub struct Activation {
    formula: Formula,
    values: [f64; 2],
}

impl Activation {
    /// The activation `name`. It asks `parameter` for each of the up to two that it has, by position.
    pub fn named(name: &str, mut parameter: impl FnMut(usize) -> Option<f64>) -> Result<Self> {
        const ONES: &[(&str, f64)] = &[("alpha", 1.0), ("beta", 1.0)];
        let formula = match name.to_lowercase().as_str() {
            "affine" => {
                Formula { parameters: &[("alpha", 1.0), ("beta", 0.0)], apply: |x, [a, b]| x * a + b }
            }
            "clip" => Formula {
                parameters: &[("min", f64::MIN), ("max", f64::MAX)],
                apply: |x, [low, high]| x.clamp(low, high),
            },
            "elu" => activation::ELU,
            "hardsigmoid" => activation::HARD_SIGMOID,
            "hardswish" => activation::HARD_SWISH,
            "leakyrelu" => activation::LEAKY_RELU,
            "parametricsoftplus" => Formula { parameters: ONES, apply: |x, [a, b]| softplus(x * b) * a },
            "relu" => activation::RELU,
            "scaledtanh" => Formula { parameters: ONES, apply: |x, [a, b]| (x * b).tanh() * a },
            "selu" => activation::SELU,
            "sigmoid" => Formula { parameters: &[], apply: |x, _| x.sigmoid() },
            "softplus" => Formula { parameters: &[], apply: |x, _| softplus(x) },
            "softsign" => activation::SOFTSIGN,
            "tanh" => Formula { parameters: &[], apply: |x, _| x.tanh() },
            "thresholdedrelu" => activation::THRESHOLDED_RELU,
            _ => return Err(Error::invalid(format!("has the activation {name:?}, which olc does not know"))),
        };
        let mut values = [0.0; 2];
        for (position, &(_, default)) in formula.parameters.iter().enumerate() {
            values[position] = parameter(position).unwrap_or(default);
        }
        Ok(Self { formula, values })
    }

    pub fn apply(self, x: Term) -> Term {
        (self.formula.apply)(x, self.values)
    }
}
