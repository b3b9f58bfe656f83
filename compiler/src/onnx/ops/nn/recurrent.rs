//! RNN, GRU and LSTM. Each direction projects its whole input at once, and then loops over time.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Scope, Term, Value};

use super::activation::Activation;
use super::operands::{dims, positive, require_shape, wide_type, widen};
use crate::onnx::ops::Operator;
use crate::onnx::ops::axes::inserted;
use crate::onnx::ops::loops::{self, record};
use crate::onnx::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "GRU" => gru,
    "LSTM" => lstm,
    "RNN" => rnn,
};

/// Gives the next states, from the step's time and the current ones.
type Step = fn(&Layer, &mut Builder, &Expr, &[Value]) -> Result<Vec<Value>>;

/// What sets one recurrent operator apart.
struct Cell {
    gates: i64,
    /// The inputs that hold the initial states, the hidden one first.
    states: &'static [usize],
    activations: &'static [&'static str],
    step: Step,
}

/// One direction, with its share of the weights in at least f32.
struct Layer {
    /// `[batch, hidden]`.
    shape: [Expr; 2],
    /// The input times its weights, plus their bias: `[time, batch, gates * hidden]`.
    projected: Value,
    /// `[gates * hidden, hidden]`.
    recurrence: Value,
    recurrent_bias: Option<Value>,
    peepholes: Option<Value>,
    activations: Vec<Activation>,
    clip: Option<f64>,
    input_forget: bool,
    linear_before_reset: bool,
}

/// The rows of `x` times those of `weights` from `first` on, `count` of them, plus their bias.
fn linear(
    graph: &mut Builder,
    x: Value,
    weights: Value,
    bias: Option<Value>,
    rows: [&Expr; 2],
) -> Result<Value> {
    let [first, count] = rows;
    let weights = graph.slice(weights, 0, first, count)?;
    let weights = graph.transpose(weights, &[1, 0])?;
    let y = graph.matmul(x, weights)?;
    let Some(bias) = bias else { return Ok(y) };
    let bias = graph.slice(bias, 0, first, count)?;
    Ok(graph.zip([y, bias], |[y, bias]| y + bias)?)
}

impl Layer {
    /// What `hidden` adds to each of `gates`, side by side.
    fn recur(&self, graph: &mut Builder, hidden: Value, gates: std::ops::Range<i64>) -> Result<Value> {
        let rows = [&self.shape[1] * gates.start, &self.shape[1] * (gates.end - gates.start)];
        linear(graph, hidden, self.recurrence, self.recurrent_bias, [&rows[0], &rows[1]])
    }

    /// The element at `index` of the `gate`th part of the last axis of `x`.
    fn part<'a>(&self, scope: Scope<'a>, x: Value, gate: i64, index: &[Expr]) -> Term<'a> {
        let mut index = index.to_vec();
        let last = index.len() - 1;
        index[last] = &index[last] + &self.shape[1] * gate;
        scope.read(x, &index)
    }

    fn input<'a>(&self, scope: Scope<'a>, time: &Expr, gate: i64, index: &[Expr]) -> Term<'a> {
        self.part(scope, self.projected, gate, &inserted(index, 0, time))
    }

    fn activate<'a>(&self, activation: usize, x: Term<'a>) -> Term<'a> {
        self.activations[activation].apply(self.clip.map_or(x, |limit| x.clamp(-limit, limit)))
    }

    fn rnn(&self, graph: &mut Builder, time: &Expr, state: &[Value]) -> Result<Vec<Value>> {
        let recurrent = self.recur(graph, state[0], 0..1)?;
        let hidden = graph.compute(&self.shape, |scope, index| {
            self.activate(0, self.input(scope, time, 0, index) + scope.read(recurrent, index))
        })?;
        Ok(vec![hidden])
    }

    /// The gates are update, reset and candidate.
    fn gru(&self, graph: &mut Builder, time: &Expr, state: &[Value]) -> Result<Vec<Value>> {
        let recurrent = self.recur(graph, state[0], 0..2 + i64::from(self.linear_before_reset))?;
        let [update, reset] = [0, 1].map(|gate| {
            graph.compute(&self.shape, |scope, index| {
                self.activate(
                    0,
                    self.input(scope, time, gate, index) + self.part(scope, recurrent, gate, index),
                )
            })
        });
        let (update, reset) = (update?, reset?);
        let carried = if self.linear_before_reset {
            graph.compute(&self.shape, |scope, index| {
                scope.read(reset, index) * self.part(scope, recurrent, 2, index)
            })?
        } else {
            let kept = graph.zip([reset, state[0]], |[reset, hidden]| reset * hidden)?;
            self.recur(graph, kept, 2..3)?
        };
        let hidden = graph.compute(&self.shape, |scope, index| {
            let [update, carried, old] = [update, carried, state[0]].map(|x| scope.read(x, index));
            (-update + 1.0) * self.activate(1, self.input(scope, time, 2, index) + carried) + update * old
        })?;
        Ok(vec![hidden])
    }

    /// The gates are input, output, forget and candidate. The first three may see the cell through peepholes.
    fn lstm(&self, graph: &mut Builder, time: &Expr, state: &[Value]) -> Result<Vec<Value>> {
        let recurrent = self.recur(graph, state[0], 0..4)?;
        let cell = graph.compute(&self.shape, |scope, index| {
            let old = scope.read(state[1], index);
            let gate = |gate| self.lstm_gate(recurrent, time, gate, index, old);
            let input = gate(0);
            old * if self.input_forget { -input + 1.0 } else { gate(2) } + input * gate(3)
        })?;
        let hidden = graph.compute(&self.shape, |scope, index| {
            let cell = scope.read(cell, index);
            self.lstm_gate(recurrent, time, 1, index, cell) * self.activations[2].apply(cell)
        })?;
        Ok(vec![hidden, cell])
    }

    fn lstm_gate<'a>(
        &self,
        recurrent: Value,
        time: &Expr,
        gate: i64,
        index: &[Expr],
        cell: Term<'a>,
    ) -> Term<'a> {
        let scope = cell.scope();
        let sum = self.input(scope, time, gate, index) + self.part(scope, recurrent, gate, index);
        match self.peepholes {
            _ if gate == 3 => self.activate(1, sum),
            Some(peepholes) => self.activate(0, sum + self.part(scope, peepholes, gate, &index[1..]) * cell),
            None => self.activate(0, sum),
        }
    }
}

fn rnn(node: &Node, graph: &mut Builder) -> Result<Vec<Option<Value>>> {
    Cell { gates: 1, states: &[5], activations: &["Tanh"], step: Layer::rnn }.run(node, graph)
}

fn gru(node: &Node, graph: &mut Builder) -> Result<Vec<Option<Value>>> {
    Cell { gates: 3, states: &[5], activations: &["Sigmoid", "Tanh"], step: Layer::gru }.run(node, graph)
}

fn lstm(node: &Node, graph: &mut Builder) -> Result<Vec<Option<Value>>> {
    Cell { gates: 4, states: &[5, 6], activations: &["Sigmoid", "Tanh", "Tanh"], step: Layer::lstm }
        .run(node, graph)
}

/// One direction's share of a tensor whose first axis is the direction, in at least f32.
fn share(graph: &mut Builder, all: Value, direction: usize, shape: &[Expr]) -> Result<Value> {
    Ok(graph.compute(shape, |scope, index| {
        let x = scope.read(all, &[&[direction.into()], index].concat());
        x.cast(wide_type(x.dtype()))
    })?)
}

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
        let (backwards, batch_first) = (node.choice("direction", &names)?, node.flag_or("layout", false)?);
        let time_first =
            |graph: &mut Builder, x| if batch_first { graph.transpose(x, &[1, 0, 2]) } else { Ok(x) };
        let (x, dtype) = (time_first(graph, node.numeric(0)?)?, graph.dtype(node.numeric(0)?));
        let (x, [length, batch, features]) = (widen(graph, x)?, dims(graph, x, "an input")?);
        let hidden = match node.optional_int("hidden_size")? {
            Some(_) => positive(node, "hidden_size", None)?.into(),
            None => dims::<3>(graph, node.input(2)?, "recurrent weights")?[2].clone(),
        };
        let (rows, shape) = (&hidden * self.gates, [batch.clone(), hidden.clone()]);
        let lengths =
            node.optional(4).map(|lengths| checked_lengths(graph, lengths, &batch, &length)).transpose()?;
        let activations = self.activations(node, backwards.len())?;

        let mut results = Vec::new();
        for (direction, &backward) in backwards.iter().enumerate() {
            let own = |graph: &mut Builder, all: Value, shape: &[Expr], what: &str| {
                require_shape(graph, all, &[&[backwards.len().into()], shape].concat(), what)?;
                share(graph, all, direction, shape)
            };
            let weights = own(graph, node.input(1)?, &[rows.clone(), features.clone()], "weights")?;
            let biases = node.optional(3).map(|all| own(graph, all, &[&rows * 2], "biases")).transpose()?;
            let layer = Layer {
                shape: shape.clone(),
                projected: linear(graph, x, weights, biases, [&Expr::ZERO, &rows])?,
                recurrence: own(graph, node.input(2)?, &[rows.clone(), hidden.clone()], "recurrent weights")?,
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
