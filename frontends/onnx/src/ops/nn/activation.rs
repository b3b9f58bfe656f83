//! Activations that an attribute names, in recurrent and fused operators.

use olc_ir::graph::Term;

use crate::ops::elementwise::activation::{self, Formula, softplus};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Activation {
    formula: Formula,
    values: [f64; 2],
}

impl Activation {
    /// The activation `name`. It asks `parameter` for each of the up to two that it has, by position.
    pub fn named(name: &str, mut parameter: impl FnMut(usize) -> Option<f64>) -> Result<Self> {
        let formula = match name.to_lowercase().as_str() {
            "affine" => activation::AFFINE,
            "clip" => Formula {
                parameters: &[("min", f64::MIN), ("max", f64::MAX)],
                apply: |x, [low, high]| x.clamp(low, high),
            },
            "elu" => activation::ELU,
            "hardsigmoid" => activation::HARD_SIGMOID,
            "hardswish" => activation::HARD_SWISH,
            "leakyrelu" => activation::LEAKY_RELU,
            "parametricsoftplus" => activation::PARAMETRIC_SOFTPLUS,
            "relu" => activation::RELU,
            "scaledtanh" => activation::SCALED_TANH,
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
