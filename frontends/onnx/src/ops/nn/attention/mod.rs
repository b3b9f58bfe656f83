//! Attention and the operators that go with it.

pub mod flex;
pub mod linear;
pub mod rotary;
pub mod rows;
pub mod scaled;

use olc_ir::DType;
use olc_ir::graph::{Builder, Value};

use self::scaled::{Appended, Attention, Keys, ScoreForm, append, merge_heads, split_heads};
use crate::ops::Operator;
use crate::ops::common::operands::{dims, positive, require_shape, type_attribute};
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Attention" => attention,
    "LinearAttention" => linear::linear_attention,
    "RotaryEmbedding" => rotary::rotary_embedding,
};

fn attention(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let dtype = graph.dtype(node.numeric(0)?);
    let packed = graph.rank(node.numeric(0)?) == 3;
    let mut heads = |position: usize, count: &str| match packed {
        true => split_heads(graph, node.input(position)?, positive(node, count, None)?),
        false => {
            dims::<4>(graph, node.input(position)?, "queries, keys and values").and(node.input(position))
        }
    };
    let q = heads(0, "q_num_heads")?;
    let k = heads(1, "kv_num_heads")?;
    let v = heads(2, "kv_num_heads")?;
    let Appended { k, v, past } = append(graph, [node.optional(4), node.optional(5)], [k, v])?;
    let mut operands = [q, k, v];
    if type_attribute(node, "softmax_precision")? == DType::F64 {
        operands = [graph.cast(q, DType::F64)?, graph.cast(k, DType::F64)?, v];
    }
    let mut attention = Attention::new(graph, operands)?;
    attention.scale = node.optional_float("scale")?;
    attention.softcap = node.float_or("softcap", 0.0)?;
    attention.offset = Keys::Same(past);
    for (reach, name) in attention.reach.iter_mut().zip(["left_window_size", "right_window_size"]) {
        let size = node.int_or(name, -1)?;
        ensure!(size >= -1, "needs \"{name}\" to be at least -1, not {size}");
        *reach = (size >= 0).then_some(size);
    }
    if node.flag_or("is_causal", false)? {
        attention.reach[1] = Some(0);
    }
    match node.optional(3) {
        Some(mask) if node.opset() >= 24 => attention.ragged_mask(graph, mask)?,
        Some(mask) => attention.mask(graph, mask)?,
        None => {}
    }
    if let Some(lengths) = node.optional(6) {
        ensure!(node.optional(4).is_none(), "cannot take both \"nonpad_kv_seqlen\" and past keys");
        let [batch, _, queries, _] = attention.shape().clone();
        require_shape(graph, lengths, &[batch], "\"nonpad_kv_seqlen\"")?;
        let lengths = graph.map(lengths, |length| length.cast(DType::I64).clamp(0, 1i64 << 48))?;
        attention.offset = Keys::Each(graph.map(lengths, |length| length - length.scope().index(queries))?);
        attention.ends.push(Keys::Each(lengths));
    }

    let y = attention.apply(graph)?;
    let y = attention.zero_blind_rows(graph, y)?;
    let y = graph.cast(y, dtype)?;
    let mut outputs = vec![if packed { merge_heads(graph, y)? } else { y }, k, v];
    if node.wants(3) {
        let scores = match node.int_or("qk_matmul_output_mode", 0)? {
            0 => attention.scores(graph, ScoreForm::Scaled)?,
            1 => attention.scores(graph, ScoreForm::Capped)?,
            2 => attention.scores(graph, ScoreForm::Masked)?,
            3 => {
                let probabilities = attention.probabilities(graph)?;
                attention.zero_blind_rows(graph, probabilities)?
            }
            mode => {
                return Err(Error::invalid(format!(
                    "needs a \"qk_matmul_output_mode\" from 0 to 3, not {mode}"
                )));
            }
        };
        outputs.push(graph.cast(scores, dtype)?);
    }
    Ok(outputs)
}
