//! The layers with which a decoder keeps a state of fixed size in place of a cache.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use super::attention::refuse;
use crate::ops::Operator;
use crate::ops::common::axes::inserted;
use crate::ops::common::operands::{dims, divide, positive, require_shape};
use crate::ops::elementwise::activation::softplus;
use crate::ops::movement::shape::move_axis;
use crate::ops::nn::attention::linear::{Heads, Recurrence, recurrence};
use crate::ops::nn::convolution::Causal;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "CausalConvWithState" => causal_conv_with_state,
    "LinearAttention" => linear_attention,
    "LinearAttentionGate" => linear_attention_gate,
};

/// The input that holds either layer's past state.
const PAST: usize = 3;

const MAX_WINDOW: i64 = 8;

/// For how many of the last tokens the state has a slot along its first axis, if it has such an axis.
fn window(node: &Node) -> Result<Option<i64>> {
    let slots = node.int_or("state_window", 0)?;
    ensure!(
        (0..=MAX_WINDOW).contains(&slots),
        "needs a \"state_window\" from 0 to {MAX_WINDOW}, not {slots}"
    );
    Ok((slots > 0).then_some(slots))
}

/// The state after the token before the node's first.
fn latest_state(node: &Node, graph: &mut Builder) -> Result<Option<Value>> {
    let Some((past, slots)) = node.optional(PAST).zip(window(node)?) else { return Ok(node.optional(PAST)) };
    let state = graph.shape(past).get(1..).unwrap_or_default().to_vec();
    require_shape(graph, past, &inserted(&state, 0, slots), "a past state")?;
    Ok(Some(graph.compute(&state, |scope, index| scope.read(past, &inserted(index, 0, slots - 1)))?))
}

/// The node's outputs, of which the second may share a buffer with the past state.
fn with_state(node: &Node, y: Value, present: Value) -> [Value; 2] {
    node.optional(PAST).into_iter().for_each(|past| node.pair_state(past, present));
    [y, present]
}

/// `[batch, positions, ...]` as `[batch, channels, positions]`.
fn to_channels_first(graph: &mut Builder, x: Value) -> Result<Value> {
    let shape = graph.shape(x);
    ensure!(shape.len() >= 3, "needs a batch, positions and channels, not {}", graph.describe(x));
    let rows = graph.reshape(x, &inserted(&shape[..2], 2, shape[2..].iter().product::<Expr>()))?;
    move_axis(graph, rows, 2, 1)
}

/// `[.., channels, positions]` with its channels last, and split into axes of these `sizes`.
fn to_channels_last(graph: &mut Builder, x: Value, sizes: &[Expr]) -> Result<Value> {
    let last = graph.rank(x) - 1;
    let rows = move_axis(graph, x, last - 1, last)?;
    Ok(graph.reshape(rows, &[&graph.shape(rows)[..last], sizes].concat())?)
}

fn causal_conv_with_state(node: &Node, graph: &mut Builder) -> Result<[Value; 2]> {
    refuse(node.int_or("ndim", 1)? != 1, "more than one spatial axis")?;
    for name in ["input_channel_offset", "input_channels", "state_length", "state_update_capacity"] {
        refuse(node.flag_or(name, false)?, &format!("\"{name}\""))?;
    }
    let channels_last = node.flag_or("channels_last", false)?;
    let state_layout = node.int_or("state_channels_last", -1)?;
    refuse(![-1, channels_last.into()].contains(&state_layout), "a state that is laid out unlike its input")?;
    let input = node.numeric(0)?;
    let past = latest_state(node, graph)?;
    let mut arrange = |x| if channels_last { to_channels_first(graph, x) } else { Ok(x) };
    let x = arrange(input)?;
    let past = past.map(arrange).transpose()?;
    let causal = Causal::new(node, graph, x, past)?;
    let [batch, channels, length] = dims(graph, x, "an input")?;
    let present = match window(node)? {
        None => causal.state(graph)?,
        Some(slots) => {
            graph.compute(&[slots.into(), batch, channels, causal.kept.clone()], |scope, index| {
                let token = &index[0] + &length - slots;
                let source = [index[1].clone(), index[2].clone(), &token + 1 + &index[3]];
                scope.when(vec![token], scope.read(causal.history, &source), 0.0)
            })?
        }
    };
    let sizes = graph.shape(input).split_off(2);
    let mut restore = |x| if channels_last { to_channels_last(graph, x, &sizes) } else { Ok(x) };
    Ok(with_state(node, restore(causal.y)?, restore(present)?))
}

/// Unlike the standard operator, it counts the heads of values, and the keys may have fewer.
fn linear_attention(node: &Node, graph: &mut Builder) -> Result<[Value; 2]> {
    let queries = positive(node, "q_num_heads", None)?;
    let values = positive(node, "kv_num_heads", None)?;
    ensure!(
        queries % values == 0 || values % queries == 0,
        "cannot pair {queries} heads of queries and {values} of values"
    );
    let [.., query_features] = dims::<3>(graph, node.numeric(0)?, "queries")?;
    let [.., key_features] = dims::<3>(graph, node.numeric(1)?, "keys")?;
    let width = divide(graph, &query_features, &queries.into(), "features", "heads")?;
    let heads = Heads { queries, keys: key_features.div_floor(width), values };
    let past = latest_state(node, graph)?;
    let Recurrence { y, state, trail } =
        recurrence(node, graph, &heads, past, window(node)?.map(Expr::from))?;
    let present = trail.map_or(Ok(state), |trail| move_axis(graph, trail, 1, 0))?;
    Ok(with_state(node, y, present))
}

/// The logarithm of the decay and the rate of the update, for the gated delta rule.
fn linear_attention_gate(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let x = node.numeric(0)?;
    let bias = node.numeric(1)?;
    let scale = node.numeric(2)?;
    let shape = dims::<3>(graph, x, "an input")?;
    require_shape(graph, bias, &shape[2..], "a bias")?;
    require_shape(graph, scale, &shape[2..], "a scale")?;
    let decay = graph.compute(&shape, |scope, index| {
        let x = scope.read(x, index);
        let [bias, scale] = [bias, scale].map(|vector| scope.read(vector, &index[2..]).cast(DType::F32));
        (softplus(x.cast(DType::F32) + bias) * scale).cast(x.dtype())
    })?;
    let rate = node.optional(3).map(|rate| graph.map(rate, |rate| rate.sigmoid())).transpose()?;
    Ok([decay].into_iter().chain(rate).collect())
}
