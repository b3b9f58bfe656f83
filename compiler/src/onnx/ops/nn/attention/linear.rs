//! Linear attention: a recurrence whose state is one matrix for each head.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use crate::onnx::ops::loops::{record, recur};
use crate::onnx::ops::nn::operands::{dims, divide, given_or_zeros, positive, require_shape};
use crate::onnx::{Node, Result};

/// An input as `[batch, time, heads, width]`, in f32.
fn heads_of(graph: &mut Builder, x: Value, steps: &[Expr], heads: &Expr, what: &str) -> Result<Value> {
    let [.., features] = dims::<3>(graph, x, what)?;
    require_shape(graph, x, &[steps, std::slice::from_ref(&features)].concat(), what)?;
    let width = divide(graph, &features, heads, "features", "heads")?;
    let x = graph.cast(x, DType::F32)?;
    Ok(graph.reshape(x, &[steps, &[heads.clone(), width]].concat())?)
}

/// `[batch, heads, columns]`: for each head, its vector at `time` times its matrix.
fn project(graph: &mut Builder, vectors: Value, time: &Expr, state: Value, heads: &Expr) -> Result<Value> {
    let [batch, states, rows, columns] = dims(graph, state, "a state")?;
    let [per_vector, per_state] = [&graph.shape(vectors)[2], &states].map(|count| heads.div_floor(count));
    Ok(graph.compute(&[batch, heads.clone(), columns], |scope, index| {
        let ([batch, head, column], row) =
            (std::array::from_fn(|axis| index[axis].clone()), scope.axes(&[rows]));
        let vector =
            scope.read(vectors, &[batch.clone(), time.clone(), head.div_floor(per_vector), row[0].clone()]);
        let matrix = scope.read(state, &[batch, head.div_floor(per_state), row[0].clone(), column]);
        scope.fold(FoldKind::Dot, &row, Vec::new(), &[vector, matrix])
    })?)
}

pub fn linear_attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let (query_heads, key_heads) =
        (positive(node, "q_num_heads", None)?, positive(node, "kv_num_heads", None)?);
    let shared_keys = node.flag_or("v_num_heads", false)?;
    let value_heads = if shared_keys { positive(node, "v_num_heads", None)? } else { key_heads };
    ensure!(
        query_heads % key_heads == 0
            && value_heads % key_heads == 0
            && (!shared_keys || query_heads == key_heads),
        "cannot pair {query_heads} heads of queries, {key_heads} of keys and {value_heads} of values"
    );
    let (states, outputs) = (Expr::from(value_heads), Expr::from(query_heads.max(value_heads)));
    let [batch, length, _] = dims(graph, node.numeric(0)?, "queries")?;
    let steps = [batch.clone(), length.clone()];
    let q = heads_of(graph, node.numeric(0)?, &steps, &query_heads.into(), "queries")?;
    let k = heads_of(graph, node.input(1)?, &steps, &key_heads.into(), "keys")?;
    let v = heads_of(graph, node.input(2)?, &steps, &states, "values")?;
    let [rows, columns] = [q, v].map(|x| graph.shape(x).remove(3));
    require_shape(graph, k, &[&steps[..], &[key_heads.into(), rows.clone()]].concat(), "keys")?;

    let rules = [
        ("gated_delta", (true, true)),
        ("linear", (false, false)),
        ("gated", (true, false)),
        ("delta", (false, true)),
    ];
    let (gated, delta) = node.choice("update_rule", &rules)?;
    let gates = [batch.clone(), length.clone(), states.clone(), rows.clone()];
    let rates = &gates[..3];
    let (mut decay, mut beta) = (None, None);
    if gated {
        let logs = heads_of(graph, node.input(4)?, &steps, &states, "a decay")?;
        graph.require_broadcast(logs, &gates)?;
        decay = Some(graph.map(logs, |log| log.exp())?);
    }
    if delta {
        graph.require_broadcast(node.input(5)?, rates)?;
        beta = Some(graph.cast(node.input(5)?, DType::F32)?);
    }

    let (dtype, shape) =
        (graph.dtype(node.numeric(0)?), [batch.clone(), states.clone(), rows.clone(), columns.clone()]);
    let past = given_or_zeros(graph, node.optional(3), dtype, &shape, "a past state")?;
    let history = [&steps[..], &[outputs.clone(), columns.clone()]].concat();
    let mut carried = vec![graph.cast(past, DType::F32)?, graph.fill(DType::F32, &history, 0.0)?];
    if node.wants(2) {
        carried.push(graph.fill(DType::F32, &[&steps, &shape[1..]].concat(), 0.0)?);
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
                scope.read_broadcast(beta, &now(&index[..2]), rates) * (value - scope.read(recalled, index))
            })
        })?;
        let state = graph.compute(&shape, |scope, index| {
            let [batch, head, row, column] = std::array::from_fn(|axis| index[axis].clone());
            let key =
                scope.read(k, &[batch.clone(), time.clone(), head.div_floor(value_heads / key_heads), row]);
            scope.read(state, index) + key * scope.read(change, &[batch, head, column])
        })?;
        let mut next = vec![state];
        for (&history, row) in carried[1..].iter().zip([project(graph, q, time, state, &outputs)?, state]) {
            next.push(record(graph, history, 1, time, row)?);
        }
        Ok(next)
    })?;

    let scale = node.float_or("scale", 0.0)?;
    let y = graph.map(last[1], |y| {
        let scale =
            if scale == 0.0 { y.scope().index(&rows).cast(DType::F32).sqrt().recip() } else { y.like(scale) };
        (y * scale).cast(dtype)
    })?;
    let mut results = vec![graph.reshape(y, &[batch, length, outputs * columns])?];
    for &state in last[..1].iter().chain(last.get(2)) {
        results.push(graph.cast(state, graph.dtype(past))?);
    }
    Ok(results)
}
