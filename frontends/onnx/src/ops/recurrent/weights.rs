//! The weights of one direction of a recurrent layer, as floats or as bytes.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use crate::ops::common::operands::{require_shape, wide_type};
use crate::ops::quant::Quantised;
use crate::{Node, Result};

/// The weights of the input or of the hidden state, for one direction.
#[derive(Clone, Copy)]
pub enum Weights {
    /// `[gates * hidden, features]`.
    Real(Value),
    /// `[directions, features, gates * hidden]`. What they multiply is first rounded to bytes too.
    Bytes { all: Quantised, direction: usize },
}

/// The rows of `x` times `count` of the units of `weights`, from `first` on, plus their bias.
pub fn linear(
    graph: &mut Builder,
    x: Value,
    weights: Weights,
    bias: Option<Value>,
    first: &Expr,
    count: &Expr,
) -> Result<Value> {
    let y = match weights {
        Weights::Real(weights) => {
            let weights = graph.slice(weights, 0, first, count)?;
            let weights = graph.transpose(weights, &[1, 0])?;
            graph.matmul(x, weights)?
        }
        Weights::Bytes { all, direction } => {
            let own = all.viewed(|all| {
                let own = share(graph, all, direction, &graph.shape(all)[1..])?;
                match graph.rank(own).checked_sub(1) {
                    Some(units) => Ok(graph.slice(own, units, first, count)?),
                    None => Ok(own),
                }
            })?;
            Quantised::dynamically(graph, x)?.times(graph, own, None)?
        }
    };
    let Some(bias) = bias else { return Ok(y) };
    let bias = graph.slice(bias, 0, first, count)?;
    Ok(graph.zip([y, bias], |[y, bias]| y + bias)?)
}

/// The bytes at the first of `inputs`, which must have `shape`, with a scale and a zero point for each
/// direction or for each of its units.
pub fn byte_weights(
    node: &Node,
    graph: &mut Builder,
    inputs: [usize; 3],
    shape: &[Expr; 3],
    what: &str,
) -> Result<Quantised> {
    require_shape(graph, node.input(inputs[0])?, shape, what)?;
    let per_unit = [shape[0].clone(), shape[2].clone()];
    for parameter in [node.input(inputs[1])?, node.input(inputs[2])?] {
        let cells = &per_unit[..graph.rank(parameter).clamp(1, 2)];
        require_shape(graph, parameter, cells, &format!("scales and zero points of its {what}"))?;
    }
    Quantised::of(node, inputs)
}

/// One direction's share of a tensor whose first axis is the direction, in at least f32.
pub fn share(graph: &mut Builder, all: Value, direction: usize, shape: &[Expr]) -> Result<Value> {
    Ok(graph.compute(shape, |scope, index| {
        let x = scope.read(all, &[&[direction.into()], index].concat());
        x.cast(wide_type(x.dtype()))
    })?)
}
