//! If, with branches that may fail, or may give outputs that no one tensor can stand for.

use olc_ir::graph::{Builder, Region, Value};

use super::axes::require_length;
use super::control::condition;
use super::sequence::to_stack;
use crate::onnx::{Error, Item, Node, Result, Sequence, Typed};

#[derive(Default)]
struct Branch {
    region: Region,
    outputs: Vec<Item>,
}

impl Branch {
    /// Builds more at the branch's end, which turns its outputs into new ones.
    fn extend(
        self,
        b: &mut Builder,
        build: impl FnOnce(&mut Builder, Vec<Item>) -> Result<Vec<Item>>,
    ) -> Result<Self> {
        b.resume_region(self.region);
        let outputs = build(b, self.outputs);
        let region = b.end_region(Vec::new());
        Ok(Self { region, outputs: outputs? })
    }

    /// The kind of each output, with its rank if it is a tensor. Branches that agree on it can be merged.
    fn form(&self, b: &Builder) -> Vec<(&'static str, Option<usize>)> {
        self.outputs
            .iter()
            .map(|item| (item.kind(), item.tensor().ok().map(|tensor| b.rank(tensor.value))))
            .collect()
    }

    /// Makes this branch run whatever the condition, and the run fail if it asked for the other.
    fn insist(self, b: &mut Builder, cond: Typed, is_then: bool, why: &str) -> Result<Vec<Item>> {
        let cond = condition(b, cond)?;
        let other = if is_then { "else" } else { "then" };
        b.require([if is_then { cond - 1 } else { -cond }], |_| {
            format!("cannot take its {other} branch: {why}")
        })?;
        b.resume_region(self.region);
        b.merge_region();
        Ok(self.outputs)
    }

    /// Turns into stacks the sequences that cannot be merged, as lists, with those of the `other` branch.
    fn stack(self, b: &mut Builder, other: &[Item], first_symbol: u32) -> Result<Self> {
        self.extend(b, |b, outputs| {
            let stack = |(own, other): (Item, &Item)| match (&own, other) {
                (Item::Sequence(Sequence::List(x)), Item::Sequence(Sequence::List(y)))
                    if x.len() == y.len() =>
                {
                    Ok(own)
                }
                (Item::Sequence(x), Item::Sequence(y)) => {
                    Ok(Item::Sequence(Sequence::Stack(to_stack(b, x, y, first_symbol)?)))
                }
                _ => Ok(own),
            };
            outputs.into_iter().zip(other).map(stack).collect()
        })
    }

    fn tensors(&mut self) -> impl Iterator<Item = &mut Typed> {
        self.outputs.iter_mut().flat_map(|item| match item {
            Item::Tensor(tensor) | Item::Sequence(Sequence::Stack(tensor)) => std::slice::from_mut(tensor),
            Item::Sequence(Sequence::List(list)) => list,
            Item::Absent => &mut [],
        })
    }
}

pub(super) fn branch(node: &Node, b: &mut Builder) -> Result<Vec<Item>> {
    let (cond, graphs) = (node.typed(0)?, [node.subgraph("then_branch")?, node.subgraph("else_branch")?]);
    graphs
        .iter()
        .try_for_each(|graph| require_length("outputs in a branch", &graph.output, node.output_count()))?;
    if let Some([known]) =
        b.as_constant(cond.value).map(|cond| cond.ints().take(2).collect::<Vec<_>>()).as_deref()
    {
        return node.inline(b, graphs[usize::from(*known == 0)]);
    }
    let first_symbol = b.graph.symbols.len() as u32;
    let mut import = |graph| match Branch::default().extend(b, |b, _| node.expand(b, graph, Vec::new(), None))
    {
        Err(error) if !error.misfit => Err(error),
        branch => Ok(branch),
    };
    match [import(graphs[0])?, import(graphs[1])?] {
        // A rank is fixed when compiling, so what follows is compiled for each.
        [Ok(then), Ok(otherwise)] if then.form(b) != otherwise.form(b) && node.can_finish_graph() => {
            let branches =
                [then, otherwise].map(|branch| branch.extend(b, |b, items| node.finish_graph(b, items)));
            choose(b, cond, branches, first_symbol)
        }
        branches => choose(b, cond, branches, first_symbol),
    }
}

/// The outputs of whichever branch `cond` picks. One that could not be built fails the run.
fn choose(
    b: &mut Builder,
    cond: Typed,
    branches: [Result<Branch>; 2],
    first_symbol: u32,
) -> Result<Vec<Item>> {
    match branches {
        [Err(error), Err(_)] => Err(error),
        [Ok(then), Err(error)] => then.insist(b, cond, true, &error.message),
        [Err(error), Ok(otherwise)] => otherwise.insist(b, cond, false, &error.message),
        [Ok(then), Ok(otherwise)] if then.form(b) == otherwise.form(b) => {
            let first = then.outputs.clone();
            let then = then.stack(b, &otherwise.outputs, first_symbol)?;
            let otherwise = otherwise.stack(b, &first, first_symbol)?;
            merge(b, cond.value, [then, otherwise])
        }
        // Exporters write this for "squeeze the axis if its size is 1", in models that are meant for
        // such sizes, so the branch of lower rank is the one to keep.
        [Ok(then), Ok(otherwise)] => {
            let is_then = then.form(b) < otherwise.form(b);
            let why =
                "it gives another rank than the model was compiled for, so pin the inputs that decide it";
            if is_then { then } else { otherwise }.insist(b, cond, is_then, why)
        }
    }
}

fn merge(b: &mut Builder, cond: Value, [mut then, mut otherwise]: [Branch; 2]) -> Result<Vec<Item>> {
    if let Some((x, y)) = then.tensors().zip(otherwise.tensors()).find(|(x, y)| x.elem != y.elem) {
        return Err(Error::invalid(format!("has branches that give {} and {}", x.elem, y.elem)));
    }
    let regions = [&mut then, &mut otherwise].map(|branch| {
        let results = branch.tensors().map(|tensor| tensor.value).collect();
        Region { results, ..std::mem::take(&mut branch.region) }
    });
    then.tensors().zip(b.branch(cond, regions)?).for_each(|(tensor, value)| tensor.value = value);
    Ok(then.outputs)
}
