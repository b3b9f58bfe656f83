//! One step in time of an RNN, a GRU or an LSTM.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Scope, Term, Value};

use super::weights::{Weights, linear};
use crate::Result;
use crate::ops::common::axes::inserted;
use crate::ops::nn::activation::Activation;

/// One direction, with its share of the weights in at least f32.
pub struct Layer {
    /// `[batch, hidden]`.
    pub shape: [Expr; 2],
    /// The input times its weights, plus their bias: `[time, batch, gates * hidden]`.
    pub projected: Value,
    pub recurrence: Weights,
    pub recurrent_bias: Option<Value>,
    pub peepholes: Option<Value>,
    pub activations: Vec<Activation>,
    pub clip: Option<f64>,
    pub input_forget: bool,
    pub linear_before_reset: bool,
}

impl Layer {
    /// What `hidden` adds to each of `gates`, side by side.
    fn recur(&self, graph: &mut Builder, hidden: Value, gates: std::ops::Range<i64>) -> Result<Value> {
        let first = &self.shape[1] * gates.start;
        let count = &self.shape[1] * (gates.end - gates.start);
        linear(graph, hidden, self.recurrence, self.recurrent_bias, &first, &count)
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

    pub fn rnn(&self, graph: &mut Builder, time: &Expr, state: &[Value]) -> Result<Vec<Value>> {
        let recurrent = self.recur(graph, state[0], 0..1)?;
        let hidden = graph.compute(&self.shape, |scope, index| {
            self.activate(0, self.input(scope, time, 0, index) + scope.read(recurrent, index))
        })?;
        Ok(vec![hidden])
    }

    /// The gates are update, reset and candidate.
    pub fn gru(&self, graph: &mut Builder, time: &Expr, state: &[Value]) -> Result<Vec<Value>> {
        let recurrent = self.recur(graph, state[0], 0..2 + i64::from(self.linear_before_reset))?;
        let [update, reset] = [0, 1].map(|gate| {
            graph.compute(&self.shape, |scope, index| {
                self.activate(
                    0,
                    self.input(scope, time, gate, index) + self.part(scope, recurrent, gate, index),
                )
            })
        });
        let update = update?;
        let reset = reset?;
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
    pub fn lstm(&self, graph: &mut Builder, time: &Expr, state: &[Value]) -> Result<Vec<Value>> {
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
