//! FlexAttention, whose scores and probabilities each pass through a subgraph.

use olc_ir::DType;
use olc_ir::graph::{Builder, FoldKind, Value};

use super::scaled::{Attention, ScoreForm};
use crate::ops::Operator;
use crate::{Item, Node, Result, Typed};

pub const OPERATORS: &[Operator] = operators! { "ai.onnx.preview"; "FlexAttention" => flex_attention };

/// `x` after the subgraph `name`, if the node has it.
fn modify(node: &Node, graph: &mut Builder, name: &str, x: Value) -> Result<Value> {
    if !node.has(name) {
        return Ok(x);
    }
    let argument = Item::Tensor(Typed { value: x, elem: graph.dtype(x).into() });
    let outputs = node.expand(graph, node.subgraph(name)?, vec![argument], None)?;
    ensure!(outputs.len() == 1, "needs one output from its {name}, not {}", outputs.len());
    let modified = outputs[0].of_one_rank(graph)?;
    Ok(graph.expand(modified.value, &graph.shape(x))?)
}

fn flex_attention(node: &Node, graph: &mut Builder) -> Result<Value> {
    let q = node.numeric(0)?;
    let k = node.numeric(1)?;
    let v = node.numeric(2)?;
    let dtype = graph.dtype(q);
    let precision =
        node.elem_attribute("softmax_precision")?.map_or(dtype.max(DType::F32), |elem| elem.storage());
    let mut attention = Attention::new(graph, [q, k, v])?;
    attention.scale = node.optional_float("scale")?;
    let scores = attention.scores(graph, ScoreForm::Masked)?;
    let scores = graph.cast(scores, precision)?;
    let scores = modify(node, graph, "score_mod", scores)?;
    let weights = graph.softmax(scores, &[3])?;
    let weights = modify(node, graph, "prob_mod", weights)?;
    let [batch, heads, queries, keys] = attention.shape().clone();
    let values = graph.shape(v);
    let group = heads.div_floor(&values[1]);
    Ok(graph.compute(&[batch, heads, queries, values[3].clone()], |scope, index| {
        let key = scope.axes(&[keys]);
        let weight = scope.read(weights, &[&index[..3], &key].concat());
        let value =
            scope.read(v, &[index[0].clone(), index[1].div_floor(group), key[0].clone(), index[3].clone()]);
        scope.fold(FoldKind::DOT, &key, Vec::new(), &[weight, value.cast(weight.dtype())]).cast(dtype)
    })?)
}
