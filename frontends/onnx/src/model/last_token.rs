//! Computes a decoder's logits for its last token alone.
//!
//! The logits are the output of that name, or else the first. They are cut to their last row. So are the inputs of
//! the nodes before them, back to the product with the vocabulary, as far as each works row by row and is read by no
//! other. That product, and its result, are most of the cost of a long prompt.

use olc_ir::Expr;
use olc_ir::graph::Builder;
use rustc_hash::FxHashMap;

use crate::file::order;
use crate::proto::{GraphProto, NodeProto};
use crate::{Error, ImportOptions, Item, Result, Typed};

/// Each row of their result is made from that row of their first input.
const PRODUCTS: [&str; 4] = ["MatMul", "MatMulBnb4", "MatMulInteger", "MatMulNBits"];
/// What exporters put after the product: a bias, a scale, a soft cap, or a change of type.
const ELEMENTWISE: [&str; 9] = ["Add", "Cast", "Clip", "Div", "Identity", "Mul", "Neg", "Sub", "Tanh"];
/// Of `[batch, tokens, vocabulary]`.
const LOGITS_RANK: usize = 3;

#[derive(Default)]
pub(crate) struct LastToken<'m> {
    output: Option<&'m str>,
    /// For each node that works on the last row alone, how many of its first inputs are cut.
    cut: FxHashMap<*const NodeProto, usize>,
}

impl<'m> LastToken<'m> {
    pub fn find(graph: &'m GraphProto, options: &ImportOptions) -> Self {
        let named = graph.output.iter().find(|output| output.name == "logits");
        let Some(output) = named.or(graph.output.first()).filter(|_| options.last_token) else {
            return Self::default();
        };
        let mut found = Self { output: Some(&output.name), cut: FxHashMap::default() };
        found.follow(graph, &output.name);
        found
    }

    /// Marks the nodes of `graph` behind its output `name` whose other rows nothing needs.
    fn follow(&mut self, graph: &'m GraphProto, name: &'m str) {
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        let mut readers: FxHashMap<&str, usize> = FxHashMap::default();
        for read in graph.node.iter().flat_map(order::reads).chain(outputs) {
            *readers.entry(read).or_default() += 1;
        }
        let made = |node: &'m NodeProto| {
            node.output.iter().enumerate().map(move |(position, name)| (name.as_str(), (node, position)))
        };
        let mut makers: FxHashMap<&str, _> = graph.node.iter().flat_map(made).collect();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let is_private = readers.get(name) == Some(&1);
            let Some((node, position)) = makers.remove(name).filter(|_| is_private) else { continue };
            match node.op_type.as_str() {
                "If" => {
                    for branch in order::subgraphs(node) {
                        branch.output.get(position).inspect(|output| self.follow(branch, &output.name));
                    }
                }
                operator if PRODUCTS.contains(&operator) => _ = self.cut.insert(node, 1),
                operator if ELEMENTWISE.contains(&operator) => {
                    self.cut.insert(node, node.input.len());
                    pending.extend(node.input.iter().map(String::as_str));
                }
                _ => {}
            }
        }
    }

    /// The inputs that `node` is to work on.
    pub fn of_inputs(&self, b: &mut Builder, node: &NodeProto, mut inputs: Vec<Item>) -> Result<Vec<Item>> {
        let count = self.cut.get(&std::ptr::from_ref(node)).copied().unwrap_or(0);
        let is_product = PRODUCTS.contains(&node.op_type.as_str());
        let is_vector = |item: &Item| matches!(item, Item::Tensor(tensor) if b.rank(tensor.value) < 2);
        // A product with a vector has no axis for its columns, so its rows are not where they would be looked for.
        if count == 0 || (is_product && inputs.get(1).is_some_and(is_vector)) {
            return Ok(inputs);
        }
        for item in inputs.iter_mut().take(count) {
            if let Item::Tensor(tensor) = item {
                *tensor = last_row(b, *tensor)?;
            }
        }
        Ok(inputs)
    }

    /// What the output `name` gives.
    pub fn of_output(&self, b: &mut Builder, name: &str, tensor: Typed) -> Result<Typed> {
        if self.output != Some(name) {
            return Ok(tensor);
        }
        if b.rank(tensor.value) != LOGITS_RANK {
            let rank = b.rank(tensor.value);
            return Err(Error::usage(format!("has rank {rank}, so it has no last token"))
                .help("logits have the shape [batch, tokens, vocabulary]"));
        }
        last_row(b, tensor)
    }
}

fn last_row(b: &mut Builder, tensor: Typed) -> Result<Typed> {
    let shape = b.shape(tensor.value);
    let Some(axis) = shape.len().checked_sub(2).filter(|&axis| shape[axis] != 1) else { return Ok(tensor) };
    let last = &shape[axis] - 1;
    b.require([last.clone()], |_| "has no tokens, and so no last one".into())?;
    Ok(tensor.with(b.slice(tensor.value, axis, &last, &Expr::ONE)?))
}
