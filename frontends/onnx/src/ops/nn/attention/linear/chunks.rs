//! The recurrence a chunk of tokens at a time, as matrix products that pass over the state once for each chunk.
//!
//! Token `j` adds `k[j] ⊗ u[j]` to the state, where `u[j]` is its value, less what the state recalls for its key
//! under the delta rule. If `fade[i, j]` is the decay from token `j` to token `i`, and `fade[i]` that from the
//! chunk's first state `S`, then a vector `x` reads the state after token `i` as
//! `fade[i] x S + Σ fade[i, j] (x · k[j]) u[j]`. This needs one decay for all the rows of a head.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr};

use super::{Inputs, Recurrence};
use crate::Result;
use crate::ops::common::loops::recur;
use crate::ops::common::operands::dims;

/// The work between the tokens of a chunk grows with the square of this.
const TOKENS: i64 = 16;

/// The element of `x`, which is `[batch, heads, ..]`, for the head at `index` among `heads` that share its own.
fn shared<'a>(scope: Scope<'a>, x: Value, heads: &Expr, index: &[Expr], rest: &[&Expr]) -> Term<'a> {
    let head = index[1].div_floor(heads.div_floor(&scope.shape(x)[1]));
    let place: Vec<Expr> = [&index[0], &head].into_iter().chain(rest.iter().copied()).cloned().collect();
    scope.read(x, &place)
}

/// What the tokens of one chunk share. Tensors are `[batch, heads, tokens, ..]`.
struct Chunk {
    state: Value,
    keys: Value,
    /// `[.., tokens, tokens + 1]`. Column 0 is the decay of the first state, and column `j + 1` that of token `j`.
    fades: Value,
}

impl Chunk {
    /// What each of `vectors` reads from the first state, for so many heads.
    fn recall(&self, graph: &mut Builder, vectors: Value, heads: &Expr) -> Result<Value> {
        let [batch, _, rows, columns] = dims(graph, self.state, "a state")?;
        let tokens = graph.shape(vectors).remove(2);
        Ok(graph.compute(&[batch, heads.clone(), tokens, columns], |scope, index| {
            let row = scope.axes(&[rows]);
            let vector = shared(scope, vectors, heads, index, &[&index[2], &row[0]]);
            let matrix = shared(scope, self.state, heads, index, &[&row[0], &index[3]]);
            scope.fold(FoldKind::DOT, &row, Vec::new(), &[vector, matrix])
                * shared(scope, self.fades, heads, index, &[&index[2], &Expr::ZERO])
        })?)
    }

    /// `[.., i, j]`: how much of token `j`'s change vector `i` reads, for so many heads.
    fn overlaps(&self, graph: &mut Builder, vectors: Value, heads: &Expr) -> Result<Value> {
        let [batch, _, tokens, rows] = dims(graph, vectors, "vectors")?;
        Ok(graph.compute(&[batch, heads.clone(), tokens.clone(), tokens], |scope, index| {
            let row = scope.axes(&[rows]);
            let vector = shared(scope, vectors, heads, index, &[&index[2], &row[0]]);
            let key = shared(scope, self.keys, heads, index, &[&index[3], &row[0]]);
            // As a contraction it would transpose the keys first, which costs more than so small a product.
            scope.fold(FoldKind::Sum, &row, Vec::new(), &[vector * key])
                * shared(scope, self.fades, heads, index, &[&index[2], &(&index[3] + 1)])
        })?)
    }

    /// Each token's change under the delta rule, by forward substitution.
    fn corrections(&self, graph: &mut Builder, values: Value, rates: Value) -> Result<Value> {
        let [batch, heads, tokens, columns] = dims(graph, values, "values")?;
        let recalled = self.recall(graph, self.keys, &heads)?;
        let first =
            graph.zip([values, recalled, rates], |[value, recalled, rate]| (value - recalled) * rate)?;
        let overlaps = self.overlaps(graph, self.keys, &heads)?;
        let overlaps = graph.zip([overlaps, rates], |[overlap, rate]| overlap * rate)?;
        Ok(graph.update(
            first,
            &[batch, heads, tokens.clone(), tokens, columns],
            |scope, changes, index| {
                let later = &index[2];
                let earlier = &index[3];
                let [own, other] =
                    [later, earlier].map(|token| [&index[0], &index[1], token, &index[4]].map(Expr::clone));
                let change = scope.read(changes, &own)
                    - scope.read(overlaps, &index[..4]) * scope.read(changes, &other);
                scope.store(changes, &own, vec![later - earlier - 1], change);
            },
        )?)
    }

    /// What each of `queries` reads, for so many heads.
    fn outputs(&self, graph: &mut Builder, queries: Value, changes: Value, heads: &Expr) -> Result<Value> {
        let recalled = self.recall(graph, queries, heads)?;
        let overlaps = self.overlaps(graph, queries, heads)?;
        let shape = graph.shape(recalled);
        Ok(graph.compute(&shape, |scope, index| {
            let earlier = scope.axes(&shape[2..3]);
            let overlap = scope.read(overlaps, &[&index[..3], &earlier].concat());
            let change = shared(scope, changes, heads, index, &[&earlier[0], &index[3]]);
            scope.fold(FoldKind::DOT, &earlier, vec![&index[2] - &earlier[0]], &[overlap, change])
                + scope.read(recalled, index)
        })?)
    }

    /// The state after the last token.
    fn next_state(&self, graph: &mut Builder, changes: Value) -> Result<Value> {
        let [_, heads, tokens, _] = dims(graph, changes, "changes")?;
        let last = &tokens - 1;
        let faded = graph.compute(&graph.shape(changes), |scope, index| {
            scope.read(changes, index) * shared(scope, self.fades, &heads, index, &[&last, &(&index[2] + 1)])
        })?;
        Ok(graph.compute(&graph.shape(self.state), |scope, index| {
            let token = scope.axes(&[tokens]);
            let key = shared(scope, self.keys, &heads, index, &[&token[0], &index[2]]);
            let change = shared(scope, faded, &heads, index, &[&token[0], &index[3]]);
            let kept = scope.read(self.state, index)
                * shared(scope, self.fades, &heads, index, &[&last, &Expr::ZERO]);
            scope.fold(FoldKind::DOT, &token, Vec::new(), &[key, change]) + kept
        })?)
    }
}

/// See [`Chunk::fades`]. Each is a sum of its own logarithms, as a difference of running sums would cancel.
fn fades(graph: &mut Builder, logs: Value) -> Result<Value> {
    let [batch, heads, tokens, _] = dims(graph, logs, "a decay")?;
    Ok(graph.compute(&[batch, heads, tokens.clone(), &tokens + 1], |scope, index| {
        let token = scope.axes(&[tokens]);
        let log = scope.read(logs, &[&index[..2], &token, &[Expr::ZERO]].concat());
        let [from, to, own] = [&index[3], &index[2], &token[0]].map(|n| scope.index(n).cast(DType::I32));
        scope.fold(FoldKind::Sum, &token, Vec::new(), &[(from.le(own) & own.le(to)).select(log, 0.0)]).exp()
    })?)
}

pub fn run(graph: &mut Builder, operands: &Inputs) -> Result<Recurrence> {
    let [batch, length, states, _] = dims(graph, operands.v, "values")?;
    let tokens = length.at_most(TOKENS);
    let scalars = [batch, length.clone(), states, Expr::ONE];
    let logs = match operands.logs {
        Some(logs) => graph.expand(logs, &scalars)?,
        None => graph.fill(DType::F32, &scalars, 0.0)?,
    };
    let rates = operands.rates.map(|rates| graph.reshape(rates, &scalars)).transpose()?;
    let start = vec![operands.state, graph.fill(DType::F32, &operands.output, 0.0)?];
    let last = recur(graph, &length.div_ceil(TOKENS), start, |graph, number, carried| {
        let first = number * TOKENS;
        // Tokens of zeros, which fill the last chunk, leave the state as it is.
        let cut = |graph: &mut Builder, x: Value| {
            let [batch, _, heads, width] = dims(graph, x, "tokens")?;
            Result::Ok(graph.compute(&[batch, heads, tokens.clone(), width], |scope, index| {
                let time = &first + &index[2];
                let element = scope.read(x, &[&index[0], &time, &index[1], &index[3]].map(Expr::clone));
                scope.when(vec![&length - 1 - time], element, 0.0)
            })?)
        };
        let logs = cut(graph, logs)?;
        let chunk = Chunk { state: carried[0], keys: cut(graph, operands.k)?, fades: fades(graph, logs)? };
        let mut changes = cut(graph, operands.v)?;
        if let Some(rates) = rates {
            let rates = cut(graph, rates)?;
            changes = chunk.corrections(graph, changes, rates)?;
        }
        let queries = cut(graph, operands.q)?;
        let outputs = chunk.outputs(graph, queries, changes, &operands.output[2])?;
        let y = graph.update(carried[1], &graph.shape(outputs), |scope, y, index| {
            let time = &first + &index[2];
            let place = [&index[0], &time, &index[1], &index[3]].map(Expr::clone);
            scope.store(y, &place, vec![&length - 1 - time], scope.read(outputs, index));
        })?;
        Ok(vec![chunk.next_state(graph, changes)?, y])
    })?;
    Ok(Recurrence { y: last[1], state: last[0], trail: None })
}
