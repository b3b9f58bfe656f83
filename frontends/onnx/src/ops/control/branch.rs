//! If, with branches that may fail, or may give outputs that no one tensor can stand for.

use olc_ir::graph::{Builder, OpenRegion};

use super::condition;
use crate::ops::common::axes::require_length;
use crate::proto::GraphProto;
use crate::values::Selector;
use crate::values::flow::{Fork, Grain};
use crate::{Error, Item, Node, Result, Typed};

struct Branch {
    region: OpenRegion,
    outputs: Vec<Item>,
}

impl Branch {
    /// The inner error is of shapes that do not fit, which matters only to a run that takes the branch.
    fn import<'a>(node: &Node<'a>, b: &mut Builder, graph: &'a GraphProto) -> Result<Result<Self>> {
        b.begin_region();
        let outputs = node.expand(b, graph, Vec::new(), None);
        let region = b.pause_region();
        match outputs {
            Err(error) if !error.misfit => Err(error),
            outputs => Ok(outputs.map(|outputs| Self { region, outputs })),
        }
    }

    /// Makes this branch run whatever the condition, and the run fail if it asked for the other.
    fn insist(self, b: &mut Builder, cond: Typed, is_then: bool, why: &Error) -> Result<Vec<Item>> {
        let cond = condition(b, cond)?;
        let other = if is_then { "else" } else { "then" };
        b.require([if is_then { cond - 1 } else { -cond }], |_| {
            format!("cannot take its {other} branch: {}", why.message)
        })?;
        b.continue_region(self.region);
        b.merge_region();
        Ok(self.outputs)
    }
}

pub fn branch(node: &Node, b: &mut Builder) -> Result<Vec<Item>> {
    let cond = node.typed(0)?;
    let graphs = [node.subgraph("then_branch")?, node.subgraph("else_branch")?];
    graphs
        .iter()
        .try_for_each(|graph| require_length("outputs in a branch", &graph.output, node.output_count()))?;
    if let Some([known]) =
        b.as_constant(cond.value).map(|cond| cond.ints().take(2).collect::<Vec<_>>()).as_deref()
    {
        return node.inline(b, graphs[usize::from(*known == 0)]);
    }
    match [Branch::import(node, b, graphs[0])?, Branch::import(node, b, graphs[1])?] {
        [Err(error), Err(_)] => Err(error),
        [Ok(then), Err(error)] => then.insist(b, cond, true, &error),
        [Err(error), Ok(otherwise)] => otherwise.insist(b, cond, false, &error),
        [Ok(then), Ok(otherwise)] => {
            let selector = Selector::of_condition(condition(b, cond)?);
            let fork = Fork::of_branches(cond.value, &selector, [otherwise.region, then.region]);
            fork.close(b, vec![otherwise.outputs, then.outputs], Grain::Ranks)
        }
    }
}
