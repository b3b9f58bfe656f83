//! RNN, GRU and LSTM. Each direction projects its whole input at once, and then loops over time.

mod layer;
mod weights;

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use self::layer::Layer;
use self::weights::{Weights, byte_weights, linear, share};
use super::nn::activation::Activation;
use crate::ops::Operator;
use crate::ops::common::axes::inserted;
use crate::ops::common::loops::{self, record};
use crate::ops::common::operands::{dims, positive, require_shape, widen};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "GRU" => |node, graph| GRU.run(node, graph),
    "LSTM" => |node, graph| LSTM.run(node, graph),
    "RNN" => |node, graph| RNN.run(node, graph),
};

pub(super) const MICROSOFT: &[Operator] = operators! { "com.microsoft";
    "DynamicQuantizeLSTM" => |node, graph| Cell { quantised: true, ..LSTM }.run(node, graph),
};

/// Gives the next states, from the step's time and the current ones.
type Transition = fn(&Layer, &mut Builder, &Expr, &[Value]) -> Result<Vec<Value>>;

/// What sets one recurrent operator apart.
struct Cell {
    gates: i64,
    /// The inputs that hold the initial states, the hidden one first.
    states: &'static [usize],
    activations: &'static [&'static str],
    step: Transition,
    /// Whether its weights are bytes, with their scales and zero points as inputs 8 to 11.
    quantised: bool,
}

const RNN: Cell = Cell { gates: 1, states: &[5], activations: &["Tanh"], step: Layer::rnn, quantised: false };
const GRU: Cell = Cell { gates: 3, activations: &["Sigmoid", "Tanh"], step: Layer::gru, ..RNN };
const LSTM: Cell =
    Cell { gates: 4, states: &[5, 6], activations: &["Sigmoid", "Tanh", "Tanh"], step: Layer::lstm, ..RNN };

/// Joins the directions' results along a new `axis`.
fn stack(graph: &mut Builder, parts: impl Iterator<Item = Value>, axis: usize) -> Result<Value> {
    let with_axis = |part| Ok(graph.reshape(part, &inserted(&graph.shape(part), axis, 1))?);
    let parts = parts.map(with_axis).collect::<Result<Vec<_>>>()?;
    Ok(graph.concat(&parts, axis)?)
}

impl Cell {
    /// Those of every direction in turn.
    fn activations(&self, node: &Node, directions: usize) -> Result<Vec<Activation>> {
        let needed = directions * self.activations.len();
        let given = node.strings("activations")?.filter(|names| !names.is_empty());
        let names = given.unwrap_or_else(|| self.activations.repeat(directions));
        ensure!(names.len() >= needed, "needs {needed} activations, not {names:?}");
        let lists = [node.floats("activation_alpha")?, node.floats("activation_beta")?];
        let mut lists = lists.map(|list| list.unwrap_or_default().iter());
        names[..needed]
            .iter()
            .map(|name| Activation::named(name, |position| lists[position].next().map(|&x| x.into())))
            .collect()
    }

    fn run(&self, node: &Node, graph: &mut Builder) -> Result<Vec<Option<Value>>> {
        let names = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
        let backwards = node.choice("direction", &names)?;
        let batch_first = node.flag_or("layout", false)?;
        let time_first =
            |graph: &mut Builder, x| if batch_first { graph.transpose(x, &[1, 0, 2]) } else { Ok(x) };
        let x = time_first(graph, node.numeric(0)?)?;
        let dtype = graph.dtype(node.numeric(0)?);
        let x = widen(graph, x)?;
        let [length, batch, features] = dims(graph, x, "an input")?;
        let hidden = match node.optional_int("hidden_size")? {
            Some(_) => positive(node, "hidden_size", None)?.into(),
            None => {
                let [_, rows, columns] = dims(graph, node.input(2)?, "recurrent weights")?;
                if self.quantised { rows } else { columns }
            }
        };
        let rows = &hidden * self.gates;
        let shape = [batch.clone(), hidden.clone()];
        let lengths =
            node.optional(4).map(|lengths| checked_lengths(graph, lengths, &batch, &length)).transpose()?;
        let activations = self.activations(node, backwards.len())?;

        let mut results = Vec::new();
        for (direction, &backward) in backwards.iter().enumerate() {
            let own = |graph: &mut Builder, all: Value, shape: &[Expr], what: &str| {
                require_shape(graph, all, &[&[backwards.len().into()], shape].concat(), what)?;
                share(graph, all, direction, shape)
            };
            let matrix = |graph: &mut Builder,
                          inputs: [usize; 3],
                          width: &Expr,
                          what: &str|
             -> Result<Weights> {
                Ok(if self.quantised {
                    let shape = [backwards.len().into(), width.clone(), rows.clone()];
                    Weights::Bytes { all: byte_weights(node, graph, inputs, &shape, what)?, direction }
                } else {
                    Weights::Real(own(graph, node.input(inputs[0])?, &[rows.clone(), width.clone()], what)?)
                })
            };
            let weights = matrix(graph, [1, 8, 9], &features, "weights")?;
            let biases = node.optional(3).map(|all| own(graph, all, &[&rows * 2], "biases")).transpose()?;
            let layer = Layer {
                shape: shape.clone(),
                projected: linear(graph, x, weights, biases, &Expr::ZERO, &rows)?,
                recurrence: matrix(graph, [2, 10, 11], &hidden, "recurrent weights")?,
                recurrent_bias: biases.map(|biases| graph.slice(biases, 0, &rows, &rows)).transpose()?,
                peepholes: node
                    .optional(7)
                    .map(|all| own(graph, all, &[&hidden * 3], "peepholes"))
                    .transpose()?,
                activations: activations[direction * self.activations.len()..].to_vec(),
                clip: node.optional_float("clip")?,
                input_forget: node.flag_or("input_forget", false)?,
                linear_before_reset: node.flag_or("linear_before_reset", false)?,
            };
            let mut state = Vec::new();
            for &position in self.states {
                state.push(match node.optional(position) {
                    Some(all) => {
                        let all = time_first(graph, all)?;
                        own(graph, all, &shape, "an initial state")?
                    }
                    None => graph.fill(graph.dtype(x), &shape, 0.0)?,
                });
            }
            // As in ONNX Runtime, an empty sequence ends in zeros whatever it started from.
            if let Some(lengths) = lengths {
                for state in &mut state {
                    *state = graph.zip([lengths, *state], |[length, x]| length.gt(0).select(x, 0.0))?;
                }
            }
            if node.wants(0) {
                state.push(graph.fill(
                    graph.dtype(x),
                    &[length.clone(), batch.clone(), hidden.clone()],
                    0.0,
                )?);
            }
            results.push(loops::recur(graph, &length, state, |graph, step, state| {
                let time = if backward { &length - 1 - step } else { step.clone() };
                self.advance(&layer, graph, &time, state, lengths)
            })?);
        }

        let mut outputs = vec![None];
        for n in 0..self.states.len() {
            outputs.push(Some(stack(
                graph,
                results.iter().map(|result| result[n]),
                usize::from(batch_first),
            )?));
        }
        if node.wants(0) {
            let all = stack(graph, results.iter().map(|result| result[self.states.len()]), 1)?;
            outputs[0] = Some(if batch_first { graph.transpose(all, &[2, 0, 1, 3])? } else { all });
        }
        outputs.into_iter().map(|y| Ok(y.map(|y| graph.cast(y, dtype)).transpose()?)).collect()
    }

    /// One step of the states, and of the sequence of outputs if that follows them in `carried`.
    /// Past its length, a sequence keeps its states and outputs zeros.
    fn advance(
        &self,
        layer: &Layer,
        graph: &mut Builder,
        time: &Expr,
        carried: &[Value],
        lengths: Option<Value>,
    ) -> Result<Vec<Value>> {
        let mut next = (self.step)(layer, graph, time, carried)?;
        let mut output = next[0];
        if let Some(lengths) = lengths {
            let running = graph.map(lengths, |length| length.scope().index(time).lt(length))?;
            output = graph.zip([running, output], |[running, output]| running.select(output, 0.0))?;
            for (new, &old) in next.iter_mut().zip(carried) {
                *new = graph.zip([running, *new, old], |[running, new, old]| running.select(new, old))?;
            }
        }
        if let Some(&sequence) = carried.get(self.states.len()) {
            next.push(record(graph, sequence, 0, time, output)?);
        }
        Ok(next)
    }
}

/// The sequences' lengths as an `i64` column.
fn checked_lengths(graph: &mut Builder, lengths: Value, batch: &Expr, most: &Expr) -> Result<Value> {
    require_shape(graph, lengths, std::slice::from_ref(batch), "\"sequence_lens\"")?;
    Ok(graph.compute(&[batch.clone(), Expr::ONE], |scope, index| {
        scope.index(
            scope.read(lengths, &index[..1]).checked(&(most + 1), "has a length that the input does not"),
        )
    })?)
}
