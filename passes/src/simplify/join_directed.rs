//! Joins the computes that make the results of one directive, so that these share their loops and can end a group.
//!
//! Needs maps to be inlined, since one with several stores can no longer be. Leaves apart only an update, a result with
//! another shape, and one that is read before the last is made.

use olc_ir::graph::{AxisSet, Compute, Copier, Graph, Node, Op, Writer, keep_reads};

use crate::rewrite::merge_sources;

pub fn run(graph: &mut Graph) {
    for directive in graph.directives.iter().filter(|directive| !directive.is_inline()) {
        let nodes = &mut graph.nodes;
        let is_maker = |node: &Node| node.outputs().into_iter().any(|output| directive.gives(output));
        let makers: Vec<usize> = (0..nodes.len()).filter(|&position| is_maker(&nodes[position])).collect();
        let Some((&last, earlier)) = makers.split_last() else { continue };
        let mut last = last;
        for &position in earlier.iter().rev() {
            if let Some(both) = joined(&nodes[position..=last]) {
                let first = nodes.remove(position);
                last -= 1;
                nodes[last].op = Op::Compute(both);
                merge_sources(&mut nodes[last].sources, &first.sources);
            }
        }
    }
}

/// The first and the last of `nodes` as one compute, which takes the place of the last.
fn joined(nodes: &[Node]) -> Option<Compute> {
    let first = nodes[0].compute()?;
    let last = nodes[nodes.len() - 1].compute()?;
    let is_awaited =
        |node: &Node| node.inputs().into_iter().any(|input| first.outputs().any(|own| own == input));
    if first.is_update()
        || last.is_update()
        || first.shape() != last.shape()
        || first.extents.len() + last.extents.len() > AxisSet::CAPACITY
        || nodes[1..].iter().any(is_awaited)
    {
        return None;
    }
    let (mut writer, index) = Writer::over(first.shape());
    for compute in [first, last] {
        writer.copy_stores(&mut Copier::at(compute, &index), &mut keep_reads);
    }
    Some(writer.finish(None))
}
