//! Linear attention: a recurrence whose state is one matrix for each head.

mod chunks;
mod steps;

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use crate::ops::common::operands::{dims, divide, given_or_zeros, positive, require_shape};
use crate::{Node, Result};

/// An input as `[batch, time, heads, width]`, in f32.
fn heads_of(graph: &mut Builder, x: Value, steps: &[Expr], heads: &Expr, what: &str) -> Result<Value> {
    let [.., features] = dims::<3>(graph, x, what)?;
    require_shape(graph, x, &[steps, std::slice::from_ref(&features)].concat(), what)?;
    let width = divide(graph, &features, heads, "features", "heads")?;
    let x = graph.cast(x, DType::F32)?;
    Ok(graph.reshape(x, &[steps, &[heads.clone(), width]].concat())?)
}

/// How many heads each operand has. There is a state for each head of values.
pub struct Heads {
    pub queries: i64,
    pub keys: Expr,
    pub values: i64,
}

/// The inputs in f32, once their shapes are checked. Vectors are `[batch, time, heads, width]`.
struct Inputs {
    q: Value,
    k: Value,
    v: Value,
    /// The logarithm of the decay, which broadcasts to a vector for each state, with an element for each row.
    logs: Option<Value>,
    /// `[batch, time, heads]`: the rate of the delta rule.
    rates: Option<Value>,
    /// `[batch, heads, rows, columns]`.
    state: Value,
    /// The shape of the result, as vectors.
    output: [Expr; 4],
}

/// What the recurrence gives.
pub struct Recurrence {
    pub y: Value,
    pub state: Value,
    /// `[batch, steps, heads, rows, columns]`: the state after each of the last steps, or zeros before the first.
    pub trail: Option<Value>,
}

pub fn linear_attention(node: &Node, graph: &mut Builder) -> Result<[Option<Value>; 3]> {
    let queries = positive(node, "q_num_heads", None)?;
    let keys = positive(node, "kv_num_heads", None)?;
    let shared_keys = node.flag_or("v_num_heads", false)?;
    let values = if shared_keys { positive(node, "v_num_heads", None)? } else { keys };
    ensure!(
        queries % keys == 0 && values % keys == 0 && (!shared_keys || queries == keys),
        "cannot pair {queries} heads of queries, {keys} of keys and {values} of values"
    );
    let [_, length, _] = dims(graph, node.numeric(0)?, "queries")?;
    let heads = Heads { queries, keys: keys.into(), values };
    let Recurrence { y, state, trail } =
        recurrence(node, graph, &heads, node.optional(3), node.wants(2).then_some(length))?;
    Ok([Some(y), Some(state), trail])
}

/// Runs the node's rule over its inputs from the state `past`, and keeps the states of the last `trail` steps.
pub fn recurrence(
    node: &Node,
    graph: &mut Builder,
    heads: &Heads,
    past: Option<Value>,
    trail: Option<Expr>,
) -> Result<Recurrence> {
    let states = Expr::from(heads.values);
    let outputs = Expr::from(heads.queries.max(heads.values));
    divide(graph, &states, &heads.keys, "heads of values", "heads of keys")?;
    let [batch, length, _] = dims(graph, node.numeric(0)?, "queries")?;
    let steps = [batch.clone(), length.clone()];
    let q = heads_of(graph, node.numeric(0)?, &steps, &heads.queries.into(), "queries")?;
    let k = heads_of(graph, node.input(1)?, &steps, &heads.keys, "keys")?;
    let v = heads_of(graph, node.input(2)?, &steps, &states, "values")?;
    let [rows, columns] = [q, v].map(|x| graph.shape(x).remove(3));
    require_shape(graph, k, &[&steps[..], &[heads.keys.clone(), rows.clone()]].concat(), "keys")?;

    let rules = [
        ("gated_delta", (true, true)),
        ("linear", (false, false)),
        ("gated", (true, false)),
        ("delta", (false, true)),
    ];
    let (gated, delta) = node.choice("update_rule", &rules)?;
    let gates = [batch.clone(), length.clone(), states.clone(), rows.clone()];
    let mut logs = None;
    if gated {
        let given = heads_of(graph, node.input(4)?, &steps, &states, "a decay")?;
        graph.require_broadcast(given, &gates)?;
        logs = Some(given);
    }
    let mut rates = None;
    if delta {
        graph.require_broadcast(node.input(5)?, &gates[..3])?;
        let given = graph.cast(node.input(5)?, DType::F32)?;
        rates = Some(graph.expand(given, &gates[..3])?);
    }
    let dtype = graph.dtype(node.numeric(0)?);
    let shape = [batch.clone(), states, rows.clone(), columns.clone()];
    let past = given_or_zeros(graph, past, dtype, &shape, "a past state")?;
    let output = [batch.clone(), length.clone(), outputs.clone(), columns.clone()];
    let operands = Inputs { q, k, v, logs, rates, state: graph.cast(past, DType::F32)?, output };
    let decays_evenly = logs.is_none_or(|logs| graph.shape(logs)[3] == 1);
    let Recurrence { y, state, trail } = if decays_evenly && trail.is_none() && length != 1 {
        chunks::run(graph, &operands)?
    } else {
        steps::run(graph, &operands, trail)?
    };

    let scale = node.float_or("scale", 0.0)?;
    let y = graph.map(y, |y| {
        let scale =
            if scale == 0.0 { y.scope().index(&rows).cast(DType::F32).sqrt().recip() } else { y.like(scale) };
        (y * scale).cast(dtype)
    })?;
    Ok(Recurrence {
        y: graph.reshape(y, &[batch, length, outputs * columns])?,
        state: graph.cast(state, graph.dtype(past))?,
        trail: trail.map(|trail| graph.cast(trail, graph.dtype(past))).transpose()?,
    })
}
