//! Attention with a head of keys for each head of queries, and rotary embeddings.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use crate::ops::Operator;
use crate::ops::common::axes::inserted;
use crate::ops::common::operands::{LIMIT, dims, divide, positive, require_shape, wide_type};
use crate::ops::nn::attention::rotary::Rotation;
use crate::ops::nn::attention::scaled::{
    Appended, Attention, Keys, ScoreForm, append, merge_heads, split_heads,
};
use crate::ops::quant::Quantised;
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "Attention" => attention,
    "MRotaryEmbedding" => multimodal_rotary_embedding,
    "MultiHeadAttention" => multi_head_attention,
    "QAttention" => quantised_attention,
    "RotaryEmbedding" => rotary_embedding,
};

/// Refuses a node that `uses` a feature that olc lacks.
pub(super) fn refuse(uses: bool, feature: &str) -> Result<()> {
    if uses { Err(Error::unsupported(format!("uses {feature}, which olc does not have"))) } else { Ok(()) }
}

/// The scale of the scores, where zero asks for the usual one.
pub(super) fn scale(node: &Node) -> Result<Option<f64>> {
    Ok(node.optional_float("scale")?.filter(|&scale| scale != 0.0))
}

/// What a padding mask adds to the scores, which have `shape`. It either flags the keys to keep, or
/// lists where each sequence ends, and perhaps then where each starts.
fn padding_bias(
    node: &Node,
    graph: &mut Builder,
    mask: Value,
    shape: &[Expr; 4],
    past: &Expr,
    dtype: DType,
) -> Result<Value> {
    let [batch, _, queries, keys] = shape.clone();
    let own = graph.shape(mask);
    let kept = match &own[..] {
        [entries] => {
            let with_starts = entries.equals(&batch * 2);
            let fits = entries.equals(&batch) + entries.equals(&batch * 3 + 2) + &with_starts - 1;
            graph.require([fits], |_| "needs one or two positions for each sequence in its mask".into())?;
            graph.compute(&[batch.clone(), Expr::ONE, Expr::ONE, keys], |scope, index| {
                let [end, start] =
                    [index[0].clone(), &index[0] + &batch].map(|n| scope.read(mask, &[n]).cast(DType::I64));
                let key = scope.index(&index[3]);
                key.lt(end) & key.ge(scope.when(vec![with_starts - 1], start, 0))
            })?
        }
        [entries, columns] => {
            graph.reshape(mask, &[entries.clone(), Expr::ONE, Expr::ONE, columns.clone()])?
        }
        [entries, rows, columns] => {
            graph.reshape(mask, &[entries.clone(), Expr::ONE, rows.clone(), columns.clone()])?
        }
        [_, _, rows, columns] => {
            graph.require([rows - past - &queries, columns - &keys], |_| {
                "has a mask that is too small".into()
            })?;
            let rows = graph.slice(mask, 2, past, &queries)?;
            graph.slice(rows, 3, &Expr::ZERO, &keys)?
        }
        _ => return Err(Error::invalid(format!("cannot have a mask of shape {}", graph.describe(mask)))),
    };
    let penalty = node.float_or("mask_filter_value", -10000.0)?;
    Ok(graph.map(kept, |kept| kept.cast(DType::I64).gt(0).select(kept.scope().float(0.0, dtype), penalty))?)
}

/// The optional inputs that are added to the scores.
#[derive(Clone, Copy)]
struct Masks {
    padding: Option<Value>,
    bias: Option<Value>,
}

/// What the operators share.
fn prepare(
    node: &Node,
    graph: &mut Builder,
    tensors: [Value; 3],
    past: Expr,
    masks: Masks,
) -> Result<Attention> {
    let mut attention = Attention::new(graph, tensors)?;
    if let Some(mask) = masks.padding {
        let dtype = wide_type(graph.dtype(tensors[0]));
        let bias = padding_bias(node, graph, mask, attention.shape(), &past, dtype)?;
        attention.mask(graph, bias)?;
    }
    if let Some(bias) = masks.bias {
        attention.mask(graph, bias)?;
    }
    attention.scale = scale(node)?;
    // ONNX Runtime masks nothing for the last query, which shows where there are more new keys than queries.
    let [.., queries, keys] = attention.shape().clone();
    attention.reach[1] = (node.flag_or("unidirectional", false)? && queries != 1).then_some(0);
    attention.last_sees_all = !graph.is_nonnegative(&(queries + &past - keys));
    attention.offset = Keys::Same(past);
    Ok(attention)
}

/// One of the tensors that lie along `axis` of `x`, which must have `count` of them.
fn unstack(graph: &mut Builder, x: Value, axis: usize, count: usize, part: usize) -> Result<Value> {
    let mut shape = dims::<5>(graph, x, "packed tensors")?.to_vec();
    shape[axis] = count.into();
    require_shape(graph, x, &shape, "packed tensors")?;
    shape.remove(axis);
    Ok(graph.compute(&shape, |scope, index| {
        scope.read(x, &[&index[..axis], &[part.into()], &index[axis..]].concat())
    })?)
}

fn attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let masks = Masks { padding: node.optional(3), bias: node.optional(5) };
    self_attention(node, graph, masks, node.optional(4), |graph| {
        Ok(graph.matmul(node.numeric(0)?, node.input(1)?)?)
    })
}

fn quantised_attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let masks = Masks { padding: node.optional(5), bias: None };
    self_attention(node, graph, masks, node.optional(8), |graph| {
        let packed = Quantised::of(node, [0, 3, 6])?.times(graph, Quantised::of(node, [1, 4, 7])?, None)?;
        Ok(graph.cast(packed, graph.dtype(node.numeric(3)?))?)
    })
}

/// `project` multiplies the input by the weights, which gives the queries, keys and values side by side.
fn self_attention(
    node: &Node,
    graph: &mut Builder,
    masks: Masks,
    past: Option<Value>,
    project: impl FnOnce(&mut Builder) -> Result<Value>,
) -> Result<Vec<Value>> {
    refuse(node.flag_or("do_rotary", false)?, "\"do_rotary\"")?;
    refuse(node.flag_or("past_present_share_buffer", false)?, "\"past_present_share_buffer\"")?;
    let weights = node.input(1)?;
    let heads = positive(node, "num_heads", None)?;
    let [features, columns] = dims(graph, weights, "weights")?;
    let sizes: Vec<Expr> = match node.ints("qkv_hidden_sizes")?.unwrap_or_default() {
        [] => vec![divide(graph, &columns, &3.into(), "columns of weights", "projections")?; 3],
        sizes @ [1..=LIMIT, 1..=LIMIT, 1..=LIMIT] => sizes.iter().map(|&size| size.into()).collect(),
        sizes => return Err(Error::invalid(format!("cannot have {sizes:?} as its \"qkv_hidden_sizes\""))),
    };
    require_shape(graph, weights, &[features, sizes.iter().sum()], "weights")?;
    let mut packed = project(graph)?;
    dims::<3>(graph, packed, "an input")?;
    if let Some(bias) = node.optional(2) {
        require_shape(graph, bias, &[columns], "a bias")?;
        packed = graph.zip([packed, bias], |[x, bias]| x + bias)?;
    }
    let [q, k, v] = [0, 1, 2].map(|part| {
        let x = graph.slice(packed, 2, &sizes[..part].iter().sum(), &sizes[part])?;
        split_heads(graph, x, heads)
    });
    let [keys, values] = [0, 1].map(|part| past.map(|past| unstack(graph, past, 0, 2, part)).transpose());
    let Appended { k, v, past } = append(graph, [keys?, values?], [k?, v?])?;
    let y = prepare(node, graph, [q?, k, v], past, masks)?.apply(graph)?;
    let mut outputs = vec![merge_heads(graph, y)?];
    if node.wants(1) {
        let [k, v] = [k, v].map(|x| graph.reshape(x, &[vec![Expr::ONE], graph.shape(x)].concat()));
        outputs.push(graph.concat(&[k?, v?], 0)?);
    }
    Ok(outputs)
}

/// The queries, keys and values of MultiHeadAttention, however they are packed, with their bias.
fn projections(node: &Node, graph: &mut Builder) -> Result<[Value; 3]> {
    let query = node.numeric(0)?;
    let heads = positive(node, "num_heads", None)?;
    let unpack = |graph: &mut Builder, x: Value, count: usize, part: usize| -> Result<Value> {
        let x = unstack(graph, x, 3, count, part)?;
        Ok(graph.transpose(x, &[0, 2, 1, 3])?)
    };
    let mut tensors = [query; 3];
    let mut start = Expr::ZERO;
    for (part, tensor) in tensors.iter_mut().enumerate() {
        // Keys and values that come with an axis of heads are from a cache, and have had their bias.
        let cached = part > 0 && node.optional(part).is_some_and(|x| graph.rank(x) == 4);
        *tensor = match node.optional(1) {
            None => unpack(graph, query, 3, part)?,
            Some(key) if part > 0 && graph.rank(key) == 5 => unpack(graph, key, 2, part - 1)?,
            _ if cached => node.input(part)?,
            _ => split_heads(graph, node.input(part)?, heads)?,
        };
        let [_, heads, _, width] = dims(graph, *tensor, "heads")?;
        let end = &start + &heads * &width;
        if let Some(bias) = node.optional(3).filter(|_| !cached) {
            let [length] = dims(graph, bias, "a bias")?;
            graph.require([length - &end], |_| "has a bias that is too short".into())?;
            let bias = graph.slice(bias, 0, &start, &(&heads * &width))?;
            let bias = graph.reshape(bias, &[heads, Expr::ONE, width])?;
            *tensor = graph.zip([*tensor, bias], |[x, bias]| x + bias)?;
        }
        start = end;
    }
    Ok(tensors)
}

fn multi_head_attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    refuse(node.optional(8).or(node.optional(9)).is_some(), "a shared or indirect cache")?;
    let [q, k, v] = projections(node, graph)?;
    let Appended { k, v, past } = append(graph, [node.optional(6), node.optional(7)], [k, v])?;
    let masks = Masks { padding: node.optional(4), bias: node.optional(5) };
    let attention = prepare(node, graph, [q, k, v], past, masks)?;
    let y = attention.apply(graph)?;
    let mut outputs = vec![merge_heads(graph, y)?, k, v];
    if node.wants(3) {
        let scores = attention.scores(graph, ScoreForm::Masked)?;
        outputs.push(graph.cast(scores, graph.dtype(q))?);
    }
    Ok(outputs)
}

fn rotary_embedding(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let mut positions = node.input(1)?;
    let caches = [node.input(2)?, node.input(3)?];
    let shape = graph.shape(x);
    let [_, pairs] = dims(graph, caches[0], "a table of cosines")?;
    ensure!(matches!(shape.len(), 3 | 4), "needs an input of rank 3 or 4, not {}", graph.describe(x));
    // A lone number is the first position.
    if graph.rank(positions) < 2 {
        let first = graph.reshape(positions, &[])?;
        positions = graph.compute(&[Expr::ONE, shape[shape.len() - 2].clone()], |scope, index| {
            scope.read(first, &[]).cast(DType::I64) + scope.index(&index[1])
        })?;
    }
    let rotation = Rotation::at(graph, caches, positions, node.flag_or("interleaved", false)?)?;
    rotation.embed(node, graph, || rotated_heads(node, &shape[2], &pairs))
}

/// How many heads lie side by side in `features`, for tables that have `pairs` angles in a row.
fn rotated_heads(node: &Node, features: &Expr, pairs: &Expr) -> Result<Expr> {
    match node.int_or("rotary_embedding_dim", 0)? {
        0 => Ok(features.div_floor(pairs * 2)),
        _ => Ok(positive(node, "num_heads", None)?.into()),
    }
}

/// A token has three positions, in time, height and width, and each pair of features rotates by one of them.
fn multimodal_rotary_embedding(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let positions = node.input(1)?;
    let caches = [node.input(2)?, node.input(3)?];
    let shape = graph.shape(x);
    ensure!(matches!(shape.len(), 3 | 4), "needs an input of rank 3 or 4, not {}", graph.describe(x));
    let tokens = [shape[0].clone(), shape[shape.len() - 2].clone()];
    require_shape(graph, positions, &inserted(&tokens, 0, 3), "positions")?;
    let [rows, pairs] = dims(graph, caches[0], "a table of cosines")?;
    require_shape(graph, caches[1], &[rows.clone(), pairs.clone()], "a table of sines")?;
    let sections = node.ints("mrope_section")?.unwrap_or_default();
    let &[time @ 0..=LIMIT, height @ 0..=LIMIT, width @ 0..=LIMIT] = sections else {
        return Err(Error::invalid(format!("needs three sizes as its \"mrope_section\", not {sections:?}")));
    };
    graph.require([&pairs - (time + height + width)], |_| {
        "has more pairs in its sections than angles".into()
    })?;
    let takes_turns = node.flag_or("mrope_layout", false)?;
    let streams = graph.compute(std::slice::from_ref(&pairs), |scope, index| {
        let pair = scope.index(&index[0]);
        if takes_turns {
            let section = scope.index(index[0].modulo(3));
            pair.lt(section.eq(1).select(section.like(3 * height), 3 * width)).select(section, 0)
        } else {
            pair.ge(time).cast(DType::I64) + pair.ge(time + height).cast(DType::I64)
        }
    })?;
    let positions = graph.map(positions, |position| {
        position.scope().index(position.checked(&rows, "has a position beyond its table of angles"))
    })?;
    let scale = node.float_or("scale", 1.0)?;
    let [cos, sin] = caches.map(|cache| {
        graph.compute(&inserted(&tokens, 2, &pairs), |scope, index| {
            let stream = scope.read(streams, &index[2..]).as_index();
            let row = scope.read(positions, &inserted(&index[..2], 0, stream)).as_index();
            scope.read(cache, &[row, index[2].clone()]) * scale
        })
    });
    let rotation = Rotation { tables: [cos?, sin?], interleaved: node.flag_or("interleaved", false)? };
    rotation.embed(node, graph, || rotated_heads(node, &shape[2], &pairs))
}
