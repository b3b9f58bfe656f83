//! Finds the computes that a graph's directives are about, and which loop of its directive each axis is.
//!
//! The passes that carry directives out all ask this. It works from the graph as it is, so no rewrite has to keep it
//! up to date.

mod members;

use cranelift_entity::SecondaryMap;
pub use members::{Members, with_descendants};
use olc_ir::Axis;
use olc_ir::graph::directive::{Directive, LoopId};
use olc_ir::graph::{Compute, Graph, Node, Value, walk};
use olc_ir::plan::{Nest, Origin, Role};
use rustc_hash::{FxHashMap, FxHashSet};

/// A compute with fewer of a directive's loops than this, and than its results have, only makes a table for it.
const LEAST_LOOPS: usize = 2;

#[derive(Default)]
pub struct Directed<'a> {
    pub directives: &'a [Directive],
    /// By the first target of each compute.
    loops: FxHashMap<Value, Loops<'a>>,
    /// That target for each node, by its [number](olc_ir::plan::NodeId).
    targets: Vec<Option<Value>>,
}

/// The loops of one compute.
pub struct Loops<'a> {
    pub directive: &'a Directive,
    /// The directive's.
    pub position: usize,
    /// Whether the compute makes one of its results.
    pub is_final: bool,
    axes: Vec<(Axis, LoopId)>,
}

/// The loop that runs along each dimension of a tensor.
type Dimensions = Vec<Option<LoopId>>;

impl Loops<'_> {
    /// An axis with one position is no loop.
    pub fn of_axis(&self, axis: Axis) -> Option<LoopId> {
        self.axes.iter().find(|(own, _)| *own == axis).map(|&(_, along)| along)
    }

    pub fn axes_along(&self, along: LoopId) -> impl Iterator<Item = Axis> {
        self.axes.iter().filter(move |(_, own)| *own == along).map(|&(axis, _)| axis)
    }

    /// That of a digit of a nest which carries the compute out.
    pub fn of_digit(&self, origin: &Origin, digit: Axis) -> Option<LoopId> {
        let moves = |axis: Axis| origin.positions[axis].as_ref().is_some_and(|position| position.uses(digit));
        self.axes.iter().find(|(axis, _)| moves(*axis)).map(|&(_, along)| along)
    }

    pub fn name(&self, along: LoopId) -> &str {
        &self.directive.loops[along]
    }
}

/// The digits of an axis of a nest that have several positions, most significant first.
pub fn long_digits(origin: &Origin, axis: Axis) -> impl Iterator<Item = Axis> {
    origin.axes[axis].iter().copied().filter(|&digit| origin.digits[digit] != 1)
}

/// What a message calls a node.
pub fn name_of(graph: &Graph, node: &Node) -> String {
    match (node.sources.last(), node.outputs().first()) {
        (Some(&source), _) => format!("\"{}\"", graph.sources[source].name),
        (None, Some(tensor)) => tensor.to_string(),
        (None, None) => "another step".into(),
    }
}

impl<'a> Directed<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        Self::by(graph, &graph.directives)
    }

    /// For `directives` in place of the graph's own.
    pub fn by(graph: &Graph, directives: &'a [Directive]) -> Self {
        let mut directed = Self { directives, ..Self::default() };
        if directives.is_empty() {
            return directed;
        }
        walk(&graph.nodes, &mut |node| {
            directed.targets.push(node.compute().map(|compute| compute.stores[0].target))
        });
        let mut data: FxHashSet<Value> = graph.inputs.iter().map(|port| port.value).collect();
        for node in &graph.nodes {
            if node.inputs().iter().any(|input| data.contains(input)) {
                data.extend(node.outputs());
            }
        }
        (0..directives.len()).for_each(|position| directed.label(graph, position, &data));
        directed
    }

    /// Goes back from a directive's results. `data` has the tensors that depend on the inputs' elements.
    fn label(&mut self, graph: &Graph, position: usize, data: &FxHashSet<Value>) {
        let directive = &self.directives[position];
        let mut known = FxHashMap::<Value, Dimensions>::default();
        let mut least = LEAST_LOOPS;
        for (node, compute) in graph.nodes.iter().rev().filter_map(|node| Some((node, node.compute()?))) {
            let target = compute.stores[0].target;
            let results = || directive.results.iter();
            let result = compute.outputs().find_map(|made| results().find(|result| result.tensor == made));
            let mut axes = match result {
                Some(result) if compute.is_update() => {
                    compute.axes.iter().copied().zip(result.loops.iter().copied()).collect()
                }
                Some(result) => {
                    let dimensions: Dimensions = result.loops.iter().copied().map(Some).collect();
                    along_stores(compute, |tensor| (tensor == result.tensor).then_some(&dimensions))
                }
                None if node.sources.contains(&directive.source) && data.contains(&target) => {
                    along_stores(compute, |tensor| known.get(&tensor))
                }
                None => continue,
            };
            axes.retain(|&(axis, _)| compute.extents[axis] != 1);
            if result.is_some() {
                least = least.min(axes.len());
            } else if axes.len() < least || !compute.outputs().any(|made| known.contains_key(&made)) {
                continue;
            }
            let loops = Loops { directive, position, is_final: result.is_some(), axes };
            label_inputs(compute, &loops, &mut known);
            self.loops.entry(target).or_insert(loops);
        }
    }

    pub fn of_compute(&self, compute: &Compute) -> Option<&Loops<'a>> {
        self.loops.get(&compute.stores[0].target)
    }

    pub fn of_node(&self, node: &Node) -> Option<&Loops<'a>> {
        self.of_compute(node.compute()?)
    }

    pub fn of_nest(&self, nest: &Nest) -> Option<&Loops<'a>> {
        let Role::Compute(node) = nest.origin.role else { return None };
        self.loops.get(self.targets.get(node.as_u32() as usize)?.as_ref()?)
    }
}

/// Gives each axis the loop of a dimension that it stores along.
fn along_stores<'d>(
    compute: &Compute,
    dimensions: impl Fn(Value) -> Option<&'d Dimensions>,
) -> Vec<(Axis, LoopId)> {
    let loop_of = |axis: Axis| {
        compute.stores.iter().find_map(|store| {
            let mut pairs = store.index.iter().zip(dimensions(store.target)?);
            pairs.find_map(|(at, along)| along.filter(|_| at.uses(axis)))
        })
    };
    compute.axes.iter().filter_map(|&axis| Some((axis, loop_of(axis)?))).collect()
}

/// Gives a loop to each dimension that `compute` reads at a position which moves with that loop alone.
fn label_inputs(compute: &Compute, loops: &Loops, known: &mut FxHashMap<Value, Dimensions>) {
    let dependence = compute.dependence();
    let mut by_axis = SecondaryMap::<Axis, Option<LoopId>>::new();
    loops.axes.iter().for_each(|&(axis, along)| by_axis[axis] = Some(along));
    let reads = compute.reads().map(|(_, tensor, index)| (tensor, index));
    let updated = compute.initial.map(|initial| (initial, &compute.stores[0].index[..]));
    for (tensor, index) in reads.chain(updated) {
        let dimensions = known.entry(tensor).or_insert_with(|| vec![None; index.len()]);
        for (dimension, at) in dimensions.iter_mut().zip(index) {
            let mut moving = dependence.of_exprs([at]).iter().filter_map(|axis| by_axis[axis]);
            let first = moving.next();
            *dimension = dimension.or(first.filter(|&first| moving.all(|other| other == first)));
        }
    }
}
