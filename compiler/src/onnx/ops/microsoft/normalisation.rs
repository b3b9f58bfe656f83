//! Layer normalisations of a sum: of a residual, or of embeddings.

use olc_ir::DType;
use olc_ir::graph::{Builder, FoldKind, Value};

use crate::onnx::ops::Operator;
use crate::onnx::ops::nn::normalisation::Standardise;
use crate::onnx::ops::nn::operands::{dims, require_shape};
use crate::onnx::{Node, Result, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "EmbedLayerNormalization" => embed_layer_normalization,
    "SkipLayerNormalization" => |node, graph| skip(node, graph, true),
    "SkipSimplifiedLayerNormalization" => |node, graph| skip(node, graph, false),
};

/// Normalises the last axis of `x`, with the scale at input `scale`, and the shift after it if it centres.
fn normalise(node: &Node, graph: &mut Builder, x: Value, scale: usize, centre: bool) -> Result<[Value; 3]> {
    let normalisation = Standardise {
        axes: vec![normalize_axis(-1, graph.rank(x))?],
        epsilon: node.float_or("epsilon", 1e-12)?,
        centre,
        scale: node.input(scale)?,
        shift: node.optional(scale + 1).filter(|_| centre),
    };
    normalisation.apply(graph, x, graph.dtype(x))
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
    let [y, mean, inverse] = normalise(node, graph, sum, 2, centre)?;
    Ok(vec![y, graph.cast(mean, DType::F32)?, graph.cast(inverse, DType::F32)?, sum])
}

fn embed_layer_normalization(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let tokens = dims::<2>(graph, node.numeric(0)?, "token ids")?;
    let [_, hidden] = dims(graph, node.input(2)?, "word embeddings")?;
    let positions = match node.optional(8) {
        Some(positions) => positions,
        None => graph.compute(&tokens[1..], |scope, index| scope.index(&index[0]))?,
    };
    let mut lookups =
        vec![(node.numeric(0)?, node.input(2)?, "word"), (positions, node.input(3)?, "position")];
    if let Some(segments) = node.optional(1) {
        lookups.push((segments, node.input(4)?, "segment"));
    }
    let mut rows = Vec::new();
    for (ids, table, kind) in lookups {
        let (what, problem) = (format!("{kind} embeddings"), format!("has a {kind} that its table lacks"));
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
    Ok(vec![normalise(node, graph, sum, 5, true)?[0], lengths, sum])
}
