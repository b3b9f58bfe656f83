//! Layer normalisations with a neighbour: a residual or embeddings before them, or a gate after them.

use olc_ir::DType;
use olc_ir::graph::{Builder, FoldKind, Value};

use crate::ops::Operator;
use crate::ops::common::operands::{dims, divide, require_positions, require_shape};
use crate::ops::nn::normalisation::Standardise;
use crate::ops::quant::real_input_with;
use crate::{Node, Result, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "EmbedLayerNormalization" => embed_layer_normalization,
    "GatedRMSNorm" => gated_rms_norm,
    "QEmbedLayerNormalization" => quantised_embed_layer_normalization,
    "SkipLayerNormalization" => |node, graph| skip(node, graph, true),
    "SkipSimplifiedLayerNormalization" => |node, graph| skip(node, graph, false),
};

/// The layer normalisation of the last axis of `x`, with no shift.
fn over_rows(node: &Node, graph: &Builder, x: Value, scale: Value) -> Result<Standardise> {
    Ok(Standardise {
        axes: vec![normalize_axis(-1, graph.rank(x))?],
        epsilon: node.float_or("epsilon", 1e-12)?,
        centre: true,
        scale,
        shift: None,
    })
}

fn skip(node: &Node, graph: &mut Builder, centre: bool) -> Result<Vec<Value>> {
    let mut sum = node.numeric(0)?;
    for addend in node.optional(3 + usize::from(centre)).into_iter().chain([node.input(1)?]) {
        graph.require_broadcast(addend, &graph.shape(sum))?;
        let shape = graph.shape(sum);
        sum = graph.compute(&shape, |scope, index| {
            scope.read(sum, index) + scope.read_broadcast(addend, index, &shape)
        })?;
    }
    let shift = node.optional(3).filter(|_| centre);
    let normalisation = Standardise { centre, shift, ..over_rows(node, graph, sum, node.input(2)?)? };
    let [y, mean, inverse] = normalisation.apply(graph, sum, graph.dtype(sum))?;
    Ok(vec![y, graph.cast(mean, DType::F32)?, graph.cast(inverse, DType::F32)?, sum])
}

/// Normalises each run of the last axis that is as long as the scale, and gates the result.
fn gated_rms_norm(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let scale = node.numeric(1)?;
    let gate = node.numeric(2)?;
    let shape = graph.shape(x);
    let last = normalize_axis(-1, shape.len())?;
    let [width] = dims(graph, scale, "a scale")?;
    require_shape(graph, gate, &shape, "a gate")?;
    let runs = divide(graph, &shape[last], &width, "features", "elements of its scale")?;
    let grouped = graph.reshape(x, &[&shape[..last], &[runs, width]].concat())?;
    let epsilon = node.float_or("epsilon", 1e-5)?;
    let normalisation = Standardise { axes: vec![last + 1], epsilon, centre: false, scale, shift: None };
    let [y, ..] = normalisation.apply(graph, grouped, DType::F32)?;
    let y = graph.reshape(y, &shape)?;
    let is_silu = node.choice("activation", &[("silu", true), ("swish", true), ("sigmoid", false)])?;
    let dtype = graph.dtype(x);
    Ok(graph.compute(&shape, |scope, index| {
        let gate = scope.read(gate, index).cast(DType::F32);
        (scope.read(y, index) * if is_silu { gate * gate.sigmoid() } else { gate.sigmoid() }).cast(dtype)
    })?)
}

fn embed_layer_normalization(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    embed(node, graph, node.optional(8), |_, position| node.input(position))
}

/// The scales of the five tensors of weights are inputs 8 to 12, and their zero points follow.
fn quantised_embed_layer_normalization(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let mut outputs = embed(node, graph, None, |graph, position| {
        real_input_with(node, graph, [position, position + 6, position + 11])
    })?;
    outputs.truncate(2);
    Ok(outputs)
}

/// `weights` gives the real numbers of an input: a table, the scale or the shift.
fn embed(
    node: &Node,
    graph: &mut Builder,
    positions: Option<Value>,
    weights: impl Fn(&mut Builder, usize) -> Result<Value>,
) -> Result<Vec<Value>> {
    let tokens = dims::<2>(graph, node.numeric(0)?, "token ids")?;
    let [_, hidden] = dims(graph, node.input(2)?, "word embeddings")?;
    let positions = match positions {
        Some(positions) => {
            let [_, given] = dims(graph, positions, "positions")?;
            require_positions(graph, &given, &tokens[1])?;
            positions
        }
        None => graph.compute(&tokens[1..], |scope, index| scope.index(&index[0]))?,
    };
    let mut lookups =
        vec![(node.numeric(0)?, weights(graph, 2)?, "word"), (positions, weights(graph, 3)?, "position")];
    if let Some(segments) = node.optional(1) {
        lookups.push((segments, weights(graph, 4)?, "segment"));
    }
    let mut rows = Vec::new();
    for (ids, table, kind) in lookups {
        let what = format!("{kind} embeddings");
        let problem = format!("has a {kind} that its table lacks");
        let [count, _] = dims(graph, table, &what)?;
        require_shape(graph, table, &[count.clone(), hidden.clone()], &what)?;
        let ids = graph.expand(ids, &tokens)?;
        rows.push((table, graph.map(ids, |id| id.scope().index(id.checked(&count, &problem)))?));
    }
    let sum = graph.compute(&[&tokens[..], &[hidden]].concat(), |scope, index| {
        let read =
            |(table, ids)| scope.read(table, &[scope.read(ids, &index[..2]).as_index(), index[2].clone()]);
        rows[1..].iter().fold(read(rows[0]), |sum, &row| sum + read(row))
    })?;
    let lengths = match node.optional(7) {
        Some(mask) => {
            require_shape(graph, mask, &tokens, "a mask")?;
            let ones = graph.reduce(mask, &[1], FoldKind::Sum, |flag| flag.eq(1).cast(DType::I32))?;
            graph.reshape(ones, &tokens[..1])?
        }
        None => graph.fill(DType::I32, &tokens[..1], 0.0)?,
    };
    let scale = weights(graph, 5)?;
    let shift = node.optional(6).map(|_| weights(graph, 6)).transpose()?;
    let normalisation = Standardise { shift, ..over_rows(node, graph, sum, scale)? };
    Ok(vec![normalisation.apply(graph, sum, graph.dtype(sum))?[0], lengths, sum])
}
