//! Activations that an attribute names, in recurrent and fused operators.

use olc_ir::graph::Term;

use crate::onnx::ops::activation::softplus;
use crate::onnx::{Error, Result};

#[derive(Clone, Copy)]
pub struct Activation {
    formula: for<'a> fn(Term<'a>, [f64; 2]) -> Term<'a>,
    parameters: [f64; 2],
}

impl Activation {
    /// The activation `name`. It asks `parameter` for each of the up to two that it has, by position.
    pub fn named(name: &str, mut parameter: impl FnMut(usize) -> Option<f64>) -> Result<Self> {
        type Formula = for<'a> fn(Term<'a>, [f64; 2]) -> Term<'a>;
        let (defaults, formula): (&[f64], Formula) = match name.to_lowercase().as_str() {
            "relu" => (&[], |x, _| x.max(0.0)),
            "tanh" => (&[], |x, _| x.tanh()),
            "sigmoid" => (&[], |x, _| x.sigmoid()),
            "softsign" => (&[], |x, _| x / (x.abs() + 1.0)),
            "softplus" => (&[], |x, _| softplus(x)),
            "hardswish" => (&[], |x, _| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
            "leakyrelu" => (&[0.01], |x, [slope, _]| x.lt(0.0).select(x * slope, x)),
            "thresholdedrelu" => (&[1.0], |x, [least, _]| x.gt(least).select(x, 0.0)),
            "elu" => (&[1.0], |x, [alpha, _]| x.lt(0.0).select((x.exp() - 1.0) * alpha, x)),
            "selu" => (&[1.673_263_2, 1.050_701], |x, [a, b]| x.lt(0.0).select((x.exp() - 1.0) * a, x) * b),
            "affine" => (&[1.0, 0.0], |x, [a, b]| x * a + b),
            "scaledtanh" => (&[1.0, 1.0], |x, [a, b]| (x * b).tanh() * a),
            "parametricsoftplus" => (&[1.0, 1.0], |x, [a, b]| softplus(x * b) * a),
            "hardsigmoid" => (&[0.2, 0.5], |x, [a, b]| (x * a + b).clamp(0.0, 1.0)),
            "clip" => (&[f64::MIN, f64::MAX], |x, [low, high]| x.clamp(low, high)),
            _ => return Err(Error::invalid(format!("has the activation {name:?}, which olc does not know"))),
        };
        let mut parameters = [0.0; 2];
        for (position, &default) in defaults.iter().enumerate() {
            parameters[position] = parameter(position).unwrap_or(default);
        }
        Ok(Self { formula, parameters })
    }

    pub fn apply(self, x: Term) -> Term {
        (self.formula)(x, self.parameters)
    }
}
