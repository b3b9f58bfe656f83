//! Takes a large batch through the nodes that treat each row alone in blocks of rows, so that what those nodes pass
//! each other stays in the caches and does not grow with the batch.
//!
//! Needs fusion to be over, so that each tensor is one that lies in memory. Leaves a loop in place of each such
//! [`stretch`] of nodes, unless the [`batch`] is small, or the workspace would grow with it all the same.

mod batch;
mod row_wise;
mod shorten;
mod stretch;

use olc_ir::Machine;
use olc_ir::graph::{Graph, Node, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use self::batch::Batch;
use self::stretch::{Part, Stretch};

/// The tensors of a block take about this many times the second-level cache. Then each of its kernels has enough work
/// for many threads, and what they pass each other stays in the last cache.
const CACHES_PER_BLOCK: usize = 8;
/// A block has at least one row for so many bytes of that cache, so that weights are read for many rows at once. It
/// has at most one for so many.
const BYTES_FOR_FEWEST_ROWS: usize = 2048;
const BYTES_FOR_MOST_ROWS: usize = 32;
/// A batch that is known to need less memory than so many blocks is left whole.
const FEWEST_BLOCKS: usize = 4;
/// Blocks must divide the bytes for each row that the workspace grows by at least by this.
const LEAST_GAIN: usize = 2;

pub fn run(graph: &mut Graph, machine: &Machine) {
    // A state is changed in place, which a loop around its nodes would prevent.
    // Directives have decided the loops already.
    if !graph.state.is_empty() || graph.paging.is_some() || !graph.directives.is_empty() {
        return;
    }
    let Some(batch) = Batch::find(graph, fewest_rows(machine)) else { return };
    let parts = stretch::partition(graph, &batch, machine);
    let stretches =
        parts.iter().filter_map(|part| if let Part::Stretch(stretch) = part { Some(stretch) } else { None });
    let large: Vec<&Stretch> =
        stretches.filter(|stretch| rows_per_block(stretch, &batch, machine).is_some()).collect();
    let Some(left) = bytes_left(graph, &batch, &large) else { return };
    let rows_if_it_pays = |stretch: &Stretch| {
        rows_per_block(stretch, &batch, machine).filter(|_| stretch.bytes_per_row >= LEAST_GAIN * left)
    };
    if large.into_iter().all(|stretch| rows_if_it_pays(stretch).is_none()) {
        return;
    }

    let mut old: Vec<Option<Node>> = std::mem::take(&mut graph.nodes).into_iter().map(Some).collect();
    let mut wholes = FxHashMap::default();
    for part in &parts {
        let take = |&position: &usize| {
            let mut node = old[position].take().expect("each node is in one part");
            shorten::rename_inputs(&mut node, &wholes);
            node
        };
        let nodes: Vec<Node> = part.nodes().iter().map(take).collect();
        if let Part::Stretch(stretch) = part
            && let Some(rows) = rows_if_it_pays(stretch)
        {
            let repeat = shorten::in_blocks(graph, &batch, stretch, nodes, rows);
            wholes.extend(stretch.results.iter().copied().zip(repeat.outputs()));
            graph.nodes.push(repeat);
        } else {
            graph.nodes.extend(nodes);
        }
    }
    for port in &mut graph.outputs {
        port.value = wholes.get(&port.value).copied().unwrap_or(port.value);
    }
}

fn fewest_rows(machine: &Machine) -> usize {
    (machine.l2 / BYTES_FOR_FEWEST_ROWS).max(2)
}

/// `None` if the batch is too small to need blocks, or if a row alone fills the cache. Such a row is an image or a
/// sequence, of which a batch has few.
fn rows_per_block(stretch: &Stretch, batch: &Batch, machine: &Machine) -> Option<usize> {
    if stretch.bytes_per_row == 0 || stretch.bytes_per_row > machine.l2 {
        return None;
    }
    let budget = CACHES_PER_BLOCK * machine.l2;
    let fitting = (budget / stretch.bytes_per_row).min(machine.l2 / BYTES_FOR_MOST_ROWS);
    let rows = 1 << fitting.max(fewest_rows(machine)).ilog2();
    let is_small =
        |most: usize| most <= rows || most.saturating_mul(stretch.bytes_per_row) < FEWEST_BLOCKS * budget;
    if batch.most_rows.is_some_and(is_small) { None } else { Some(rows) }
}

/// The most bytes for each row of any tensor that would stay whole in the workspace. It is `None` if open sizes decide
/// that, or the size of a row of an output, as with a batch of sequences.
fn bytes_left(graph: &Graph, batch: &Batch, stretches: &[&Stretch]) -> Option<usize> {
    let outputs: FxHashSet<Value> = graph.outputs.iter().map(|port| port.value).collect();
    let private: FxHashSet<Value> = stretches.iter().flat_map(|stretch| stretch.private()).collect();
    let mut made = Vec::new();
    walk(&graph.nodes, &mut |node| made.extend(node.outputs()));
    let mut most = 0;
    for tensor in made.into_iter().filter(|tensor| !private.contains(tensor)) {
        let bytes = batch.share_of_row(&graph.values[tensor])?;
        most = if outputs.contains(&tensor) { most } else { most.max(bytes) };
    }
    Some(most)
}
