//! GroupQueryAttention, which keeps its keys and values in a [cache](super::cache).

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Value};

use super::attention::{refuse, scale};
use super::cache::Placement;
use crate::ops::Operator;
use crate::ops::common::operands::{dims, given_or_zeros, positive, require_shape};
use crate::ops::nn::attention::rotary::Rotation;
use crate::ops::nn::attention::scaled::{Attention, Keys, ScoreForm, merge_heads, split_heads};
use crate::ops::nn::normalisation::Standardise;
use crate::{Node, Result, StatePair};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "GroupQueryAttention" => group_query_attention,
};

/// The step's queries, keys and values, each with an axis of heads.
fn projections(node: &Node, graph: &mut Builder) -> Result<[Value; 3]> {
    let heads = positive(node, "num_heads", None)?;
    let shared = positive(node, "kv_num_heads", None)?;
    let [q, k, v] = if node.optional(1).is_some() {
        [(0, heads), (1, shared), (2, shared)]
            .map(|(part, heads)| split_heads(graph, node.input(part)?, heads))
    } else {
        let packed = split_heads(graph, node.numeric(0)?, heads + 2 * shared)?;
        [(0, heads), (heads, shared), (heads + shared, shared)]
            .map(|(first, count)| Ok(graph.slice(packed, 1, &first.into(), &count.into())?))
    };
    let mut tensors = [q?, k?, v?];
    let mut shape = graph.shape(tensors[0]);
    shape[1] = shared.into();
    // A layer that shares the cache of another has no keys of its own.
    let added = graph.shape(tensors[1]).remove(2);
    graph.require([added.equals(0) + added.equals(&shape[2]) - 1], |_| {
        "needs a new key for each query, or none".into()
    })?;
    shape[2] = added;
    require_shape(graph, tensors[1], &shape, "keys")?;
    require_shape(graph, tensors[2], &shape, "values")?;
    for (x, (position, name)) in tensors.iter_mut().zip([(14, "q_norm_epsilon"), (15, "k_norm_epsilon")]) {
        if let Some(scale) = node.optional(position) {
            let epsilon = node.float_or(name, node.float_or("qk_norm_epsilon", 1e-6)?)?;
            let normalisation = Standardise { axes: vec![3], epsilon, centre: false, scale, shift: None };
            [*x, _, _] = normalisation.apply(graph, *x, graph.dtype(*x))?;
        }
    }
    Ok(tensors)
}

/// The share of each query's attention that its keys get, beside a sink whose score is given for each head.
fn share_beside_sink(graph: &mut Builder, attention: &Attention, sinks: Option<Value>) -> Result<Value> {
    let scores = attention.scores(graph, ScoreForm::Masked)?;
    let dtype = graph.dtype(scores);
    let heads = &attention.shape()[1..2];
    let sinks = given_or_zeros(graph, sinks, dtype, heads, "a sink")?;
    let sinks = graph.reshape(sinks, &[heads[0].clone(), Expr::ONE, Expr::ONE])?;
    let weights = graph.zip([scores, sinks], |[score, sink]| (score - sink.cast(dtype)).exp())?;
    let totals = graph.reduce(weights, &[3], FoldKind::Sum, |weight| weight)?;
    Ok(graph.map(totals, |total| (total.recip() + 1.0).recip())?)
}

fn group_query_attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    refuse(node.optional(12).or(node.optional(13)).is_some(), "a cache that the file has quantised")?;
    refuse(node.wants(3), "the output of its scores")?;
    let [mut q, mut k, v] = projections(node, graph)?;
    let [batch, _, length, _] = dims(graph, q, "queries")?;
    let [_, _, added, _] = dims(graph, k, "keys")?;
    let step = Placement::new(node, graph, &batch, &length)?;
    if step.window.is_some() {
        graph.require([&added - &length], |_| "needs new keys for a cache that evicts".into())?;
    }
    if node.flag_or("do_rotary", false)? {
        let positions = node.optional(9).map_or_else(|| step.positions(graph, &length), Ok)?;
        let caches = [node.input(7)?, node.input(8)?];
        let interleaved = node.flag_or("rotary_interleaved", false)?;
        let rotation = Rotation::at(graph, caches, positions, interleaved)?;
        let rotary_dim = &graph.shape(caches[0])[1] * 2;
        q = rotation.apply(graph, q, &rotary_dim)?;
        let own = if added == length { rotation } else { rotation.first(graph, &added)? };
        k = own.apply(graph, k, &rotary_dim)?;
    }
    let mut cache = |past: usize, present: usize, new: Value| match added.as_const() {
        Some(0) => step.borrow(node, graph, past, &graph.shape(new)),
        _ => step.cache(node, graph, StatePair { past, present }, new),
    };
    let caches = [cache(3, 1, k)?, cache(4, 2, v)?];
    let [k, v] = caches.each_ref().map(|cache| cache.present);
    let [before, after] = step.rows(graph)?;

    let mut attention = Attention::over(graph, q, caches.map(|cache| cache.rows))?;
    attention.scale = scale(node)?;
    attention.softcap = node.float_or("softcap", 0.0)?;
    attention.offset = Keys::Each(before);
    let window = node.int_or("local_window_size", -1)?;
    if node.flag_or("causal", true)? {
        // The window counts the query's own position.
        attention.reach = [(window > 0).then(|| window - 1), Some(0)];
    } else {
        ensure!(window <= 0, "must be causal to have a \"local_window_size\"");
    }
    // A window could leave a row of padding with no key at all, and causality hides padding from the rest.
    if attention.reach[0].is_none() {
        attention.ends.push(Keys::Each(after));
    }
    if let Some(bias) = node.optional(10) {
        let bias = step.window.as_ref().map_or(Ok(bias), |window| window.align(graph, bias))?;
        attention.ragged_mask(graph, bias)?;
    }
    let mut y = attention.apply(graph)?;
    if step.padded {
        y = attention.zero_blind_rows(graph, y)?;
    }
    if node.optional(11).is_some() || node.int_or("smooth_softmax", 0)? == 1 {
        let share = share_beside_sink(graph, &attention, node.optional(11))?;
        y = graph.zip([y, share], |[y, share]| (y.cast(share.dtype()) * share).cast(y.dtype()))?;
    }
    Ok(vec![merge_heads(graph, y)?, k, v])
}
