//! The recurrence as it is defined, a token at a time.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use super::{Inputs, Recurrence};
use crate::Result;
use crate::ops::common::axes::inserted;
use crate::ops::common::loops::{record, recur};
use crate::ops::common::operands::dims;

/// `[batch, heads, columns]`: for each head, its vector at `time` times its matrix.
fn project(graph: &mut Builder, vectors: Value, time: &Expr, state: Value, heads: &Expr) -> Result<Value> {
    let [batch, states, rows, columns] = dims(graph, state, "a state")?;
    let [per_vector, per_state] = [&graph.shape(vectors)[2], &states].map(|count| heads.div_floor(count));
    Ok(graph.compute(&[batch, heads.clone(), columns], |scope, index| {
        let [batch, head, column] = std::array::from_fn(|axis| index[axis].clone());
        let row = scope.axes(&[rows]);
        let vector =
            scope.read(vectors, &[batch.clone(), time.clone(), head.div_floor(per_vector), row[0].clone()]);
        let matrix = scope.read(state, &[batch, head.div_floor(per_state), row[0].clone(), column]);
        scope.fold(FoldKind::DOT, &row, Vec::new(), &[vector, matrix])
    })?)
}

/// Also keeps the states of the last `trail` steps.
pub fn run(graph: &mut Builder, operands: &Inputs, trail: Option<Expr>) -> Result<Recurrence> {
    let Inputs { q, k, v, rates: beta, .. } = *operands;
    let shape = dims::<4>(graph, operands.state, "a state")?;
    let [batch, states, rows, columns] = shape.clone();
    let [_, length, key_heads, _] = dims(graph, k, "keys")?;
    let per_key = states.div_floor(key_heads);
    let gates = [batch.clone(), length.clone(), states.clone(), rows];
    let decay = operands.logs.map(|logs| graph.map(logs, |log| log.exp())).transpose()?;
    let mut carried = vec![operands.state, graph.fill(DType::F32, &operands.output, 0.0)?];
    if let Some(kept) = &trail {
        carried.push(graph.fill(DType::F32, &inserted(&shape, 1, kept), 0.0)?);
    }
    let last = recur(graph, &length, carried, |graph, time, carried| {
        let now = |index: &[Expr]| [&index[..1], std::slice::from_ref(time), &index[1..]].concat();
        let mut state = carried[0];
        if let Some(decay) = decay {
            state = graph.compute(&shape, |scope, index| {
                scope.read(state, index) * scope.read_broadcast(decay, &now(&index[..3]), &gates)
            })?;
        }
        let recalled = beta.map(|_| project(graph, k, time, state, &states)).transpose()?;
        let change = graph.compute(&[batch.clone(), states.clone(), columns.clone()], |scope, index| {
            let value = scope.read(v, &now(index));
            beta.zip(recalled).map_or(value, |(beta, recalled)| {
                scope.read(beta, &now(&index[..2])) * (value - scope.read(recalled, index))
            })
        })?;
        let state = graph.compute(&shape, |scope, index| {
            let [batch, head, row, column] = std::array::from_fn(|axis| index[axis].clone());
            let key = scope.read(k, &[batch.clone(), time.clone(), head.div_floor(&per_key), row]);
            scope.read(state, index) + key * scope.read(change, &[batch, head, column])
        })?;
        let output = project(graph, q, time, state, &operands.output[2])?;
        let mut next = vec![state, record(graph, carried[1], 1, time, output)?];
        if let Some(kept) = &trail {
            let slot = time + kept - &length;
            next.push(graph.update(carried[2], &shape, |scope, trail, index| {
                scope.store(trail, &inserted(index, 1, &slot), vec![slot.clone()], scope.read(state, index));
            })?);
        }
        Ok(next)
    })?;

    Ok(Recurrence { y: last[1], state: last[0], trail: last.get(2).copied() })
}
