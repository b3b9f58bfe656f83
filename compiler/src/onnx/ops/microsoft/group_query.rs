//! GroupQueryAttention, which keeps its keys and values in a [cache](super::cache).

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Value};

use super::attention::{refuse, scale};
use super::cache::Step;
use crate::onnx::ops::Operator;
use crate::onnx::ops::nn::attention::rotary::Rotation;
use crate::onnx::ops::nn::attention::scaled::{Attention, Keys, Stage, merge_heads, split_heads};
use crate::onnx::ops::nn::normalisation::Standardise;
use crate::onnx::ops::nn::operands::{dims, given_or_zeros, positive, require_shape};
use crate::onnx::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "GroupQueryAttention" => group_query_attention,
};

/// The step's queries, keys and values, each with an axis of heads.
fn projections(node: &Node, graph: &mut Builder) -> Result<[Value; 3]> {
    let (heads, shared) = (positive(node, "num_heads", None)?, positive(node, "kv_num_heads", None)?);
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
    let scores = attention.scores(graph, Stage::Masked)?;
    let (dtype, heads) = (graph.dtype(scores), &attention.shape()[1..2]);
    let sinks = given_or_zeros(graph, sinks, dtype, heads, "a sink")?;
    let sinks = graph.reshape(sinks, &[heads[0].clone(), Expr::ONE, Expr::ONE])?;
    let weights = graph.zip([scores, sinks], |[score, sink]| (score - sink.cast(dtype)).exp())?;
    let totals = graph.reduce(weights, &[3], FoldKind::Sum, |weight| weight)?;
    Ok(graph.map(totals, |total| (total.recip() + 1.0).recip())?)
}

fn group_query_attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    refuse(node.flag_or("sliding_window_cache", false)?, "a cache that evicts (\"sliding_window_cache\")")?;
    refuse(node.optional(12).or(node.optional(13)).is_some(), "a cache that the file has quantised")?;
    refuse(node.wants(3), "the output of its scores")?;
    let [mut q, mut k, v] = projections(node, graph)?;
    let [batch, _, length, _] = dims(graph, q, "queries")?;
    let step = Step::new(node, graph, &batch, &length)?;
    if node.flag_or("do_rotary", false)? {
        let positions = node.optional(9).map_or_else(|| step.positions(graph, &length), Ok)?;
        let (caches, interleaved) =
            ([node.input(7)?, node.input(8)?], node.flag_or("rotary_interleaved", false)?);
        let rotation = Rotation::at(graph, caches, positions, interleaved)?;
        let turned = &graph.shape(caches[0])[1] * 2;
        (q, k) = (rotation.apply(graph, q, &turned)?, rotation.apply(graph, k, &turned)?);
    }
    let caches = [step.cache(node, graph, [3, 1], k)?, step.cache(node, graph, [4, 2], v)?];
    let [k, v] = caches.each_ref().map(|cache| cache.elements);

    let mut attention = Attention::over(graph, q, caches)?;
    attention.scale = scale(node)?;
    attention.softcap = node.float_or("softcap", 0.0)?;
    attention.offset = Keys::Each(step.before);
    if node.flag_or("causal", true)? {
        // The window counts the query's own position.
        let window = node.int_or("local_window_size", -1)?;
        attention.reach = [(window > 0).then(|| window - 1), Some(0)];
    }
    // A window could leave a row of padding with no key at all, and causality hides padding from the rest.
    if attention.reach[0].is_none() {
        attention.ends.push(Keys::Each(step.after));
    }
    if let Some(bias) = node.optional(10) {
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
