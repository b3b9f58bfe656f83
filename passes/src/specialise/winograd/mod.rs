//! Rewrites 3x3 convolutions with Winograd's minimal filtering, where that is faster.
//!
//! Needs epilogues to be fused and scales to be folded. Leaves each such layer as a compute that transforms tiles
//! of the input, a batch of matrix products with transformed weights, and a compute that transforms back and
//! applies the epilogue. Both transforms ask for their channels to be [contiguous](olc_ir::scalar::AxisRoles).

mod cost;
mod joined;
mod layer;
mod stages;
mod transforms;

use layer::Layer;
use olc_ir::Machine;
use olc_ir::graph::{Compute, Graph, Node, Source};
use transforms::{Tile, Tiles};

use crate::rewrite::for_each_region;

/// Direct convolution, and then the tiles of each of Winograd's algorithms.
const ALGORITHMS: [Option<Tiles>; 5] = [
    None,
    Some([Tile(2), Tile(2)]),
    Some([Tile(2), Tile(4)]),
    Some([Tile(4), Tile(2)]),
    Some([Tile(4), Tile(4)]),
];

/// The algorithms that a layer can have.
pub struct Choice<'a> {
    pub graph: &'a Graph,
    pub compute: &'a Compute,
    pub sources: &'a [Source],
    /// One line, for people.
    pub description: String,
    pub names: Vec<String>,
    /// The position among `names` of the one that the cost model prefers.
    pub default: usize,
}

/// `choose` gives each layer's algorithm, as a position among the names that it is offered.
pub fn run(graph: &mut Graph, machine: &Machine, choose: &mut dyn FnMut(Choice) -> usize) {
    for_each_region(graph, &mut |graph, nodes, kept| {
        let joined = joined::find(nodes, kept);
        for node in std::mem::take(nodes) {
            let layer = node.compute().and_then(|compute| Layer::find(graph, compute));
            let stages = layer.and_then(|layer| {
                let best = cost::best_tiles(&layer, machine);
                let tiles = ALGORITHMS[choose(choice(graph, &layer, &node.sources, best))]?;
                stages::write(graph, &layer, tiles, &joined::parts(graph, &layer, &joined, machine))
            });
            match stages {
                Some(stages) => {
                    nodes.extend(stages.into_iter().map(|op| Node { op, sources: node.sources.clone() }))
                }
                None => nodes.push(node),
            }
        }
    });
}

fn choice<'a>(graph: &'a Graph, layer: &Layer<'a>, sources: &'a [Source], best: Option<Tiles>) -> Choice<'a> {
    let name = |tiles: Option<Tiles>| {
        tiles.map_or("direct".into(), |[down, across]| format!("winograd {}x{}", down.0, across.0))
    };
    Choice {
        graph,
        compute: layer.compute,
        sources,
        description: format!("algorithm of {}", layer.describe()),
        names: ALGORITHMS.map(name).into(),
        default: ALGORITHMS.iter().position(|&tiles| tiles == best).expect("every candidate is listed"),
    }
}
