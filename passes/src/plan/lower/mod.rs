//! Turns a laid-out graph into steps: groups its computes, flattens their indices, and streams its attention.
//!
//! It leaves each nest with plain loops, and each buffer without a home.

mod apart;
mod attention;
mod draft;
mod flat_rows;
mod group;
pub(super) mod kernels;
mod normalise;
mod routines;
mod storage;

use std::collections::{BTreeMap, BTreeSet};

use olc_ir::graph::{self, Compute, Node, Op, Region, Value, walk};
use olc_ir::plan::{
    Buffer, Buffers, Kernel, Kind, Memory, NodeId, Plan, Role, Room, Step, Store, Swap, View, Work, Writer,
};
use olc_ir::scalar::AxisSet;
use olc_ir::{Atom, Axis, Expr, Machine};
use rustc_hash::FxHashMap;

use self::draft::{Draft, unchanged};
use self::group::{Candidate, Grouper, Tiled, Tiler};
pub use self::group::{GroupChoice, GroupSchedule, MissedGroup};
use self::kernels::Size;
use self::normalise::normalise;
use self::routines::Routines;
use self::storage::Storage;
use super::layout::LaidOut;
use crate::directed::Directed;
use crate::rewrite::{Uses, merge_sources};
use crate::typical::Typical;
use crate::{Error, Options};

/// What was decided about groups, for tuning and for reports.
#[derive(Default)]
pub struct Grouping {
    pub choices: Vec<GroupChoice>,
    pub missed: Vec<MissedGroup>,
}

struct Lowering<'a> {
    laid_out: &'a LaidOut,
    options: &'a Options,
    machine: &'a Machine,
    typical: &'a Typical,
    directed: &'a Directed<'a>,
    grouping: &'a mut Grouping,
    storage: Storage,
    /// Those of `laid_out`, less those of the tensors that groups keep to themselves.
    views: BTreeMap<Value, View>,
    ids: FxHashMap<*const Node, NodeId>,
}

/// `buffers` are those of `laid_out`, or those of an earlier plan of it, whose constants this one can then share.
pub fn run(
    laid_out: &LaidOut,
    buffers: Buffers,
    options: &Options,
    grouping: &mut Grouping,
) -> Result<Plan, Error> {
    let graph = &laid_out.graph;
    let mut ids = FxHashMap::default();
    walk(&graph.nodes, &mut |node| {
        _ = ids.insert(std::ptr::from_ref(node), NodeId::from_u32(ids.len() as u32))
    });
    let storage = Storage { buffers, symbols: graph.symbols.clone() };
    let mut lowering = Lowering {
        laid_out,
        options,
        machine: &options.machine,
        typical: &Typical::of(graph),
        directed: &Directed::of(graph),
        grouping,
        storage,
        views: laid_out.views.clone(),
        ids,
    };

    let (early, late) = graph.nodes.split_at(graph.nodes.len() - laid_out.delivery.late.len());
    let outputs = graph.outputs.iter().map(|port| port.value);
    let kept: Vec<Value> = late.iter().flat_map(Node::inputs).chain(outputs).collect();
    let mut steps = lowering.steps(early, &kept)?;
    steps.push(Step::Deliver);
    steps.extend(lowering.steps(late, &kept)?);

    let states = laid_out.delivery.states.iter();
    let extended = states.map(|state| (laid_out.buffer(state.updated), state.extended.clone())).collect();
    let Lowering { storage: Storage { buffers, symbols }, views, .. } = lowering;
    Ok(Plan {
        graph: graph.clone(),
        symbols,
        buffers,
        views,
        steps,
        memory: Memory { extended, ..Memory::default() },
    })
}

/// The axes of an update along which points may touch the same elements.
fn sequential_axes(compute: &Compute) -> AxisSet {
    let target = compute.stores[0].target;
    let reads = compute.reads().filter(|(_, value, _)| *value == target).map(|(.., index)| index);
    let indices: Vec<&[Expr]> = compute.stores.iter().map(|store| &store.index[..]).chain(reads).collect();
    let first = indices[0];
    let independent = |axis: Axis| {
        let is_own = |position: &Expr| {
            !(position - axis).any(&mut |atom| matches!(atom, Atom::Axis(_) | Atom::Scalar(_)))
        };
        (0..first.len())
            .any(|dim| is_own(&first[dim]) && indices.iter().all(|index| index[dim] == first[dim]))
    };
    AxisSet::of(compute.axes.iter().copied().filter(|&axis| compute.extents[axis] != 1 && !independent(axis)))
}

impl Lowering<'_> {
    fn buffer(&self, tensor: Value) -> Buffer {
        self.laid_out.buffer(tensor)
    }

    fn id(&self, node: &Node) -> NodeId {
        self.ids[&std::ptr::from_ref(node)]
    }

    fn region(&mut self, region: &Region) -> Result<Vec<Step>, Error> {
        self.steps(&region.nodes, &region.results)
    }

    /// The tensors that are `kept` must outlast `nodes`.
    fn steps(&mut self, nodes: &[Node], kept: &[Value]) -> Result<Vec<Step>, Error> {
        let uses = Uses::new(nodes, kept);
        let grouper = Grouper::new(self.laid_out, self.typical, self.directed, self.options, nodes, &uses);
        let groups = grouper.choose(&mut self.grouping.choices)?;
        self.grouping.missed.extend(grouper.missed(&groups));
        let mut steps = Vec::new();
        let mut position = 0;
        while position < nodes.len() {
            let group = groups[position].as_ref();
            let covered = &nodes[group.map_or(position..position + 1, |group| group.chain.nodes())];
            let mut own = match group {
                Some(group) => vec![self.group(covered, group).into()],
                None => self.node(&covered[0])?,
            };
            for step in &mut own {
                if let Step::Kernel(kernel) = step {
                    covered.iter().for_each(|node| merge_sources(&mut kernel.sources, &node.sources));
                    if matches!(kernel.work, Work::Nest | Work::Group(_)) {
                        flat_rows::merge(kernel);
                        apart::split(kernel, self.directed);
                    }
                }
            }
            steps.extend(own);
            position += covered.len();
        }
        Ok(steps)
    }

    fn node(&mut self, node: &Node) -> Result<Vec<Step>, Error> {
        let id = self.id(node);
        let mut routines =
            Routines { laid_out: self.laid_out, machine: self.machine, storage: &mut self.storage, node: id };
        let kernels = match &node.op {
            Op::Compute(compute) if self.laid_out.layouts.is_done(compute) => Vec::new(),
            Op::Compute(compute) => self.compute(id, compute),
            Op::Concat { .. } => Vec::new(),
            Op::QuantisedProduct(_) => unreachable!("the weights have been packed into words"),
            Op::Forest { features, forest, output, .. } => vec![routines.forest(*features, forest, *output)],
            Op::Sort { keys, axis, descending, output } => routines.sort(*keys, *axis, *descending, *output),
            Op::Suppress(op) => vec![routines.suppress(op)],
            Op::Fourier { signal, inverse, output } => routines.fourier(*signal, *inverse, *output).into(),
            Op::Bind { value, sym } => {
                return Ok(vec![Step::Bind { buffer: self.buffer(*value), sym: *sym }]);
            }
            Op::Keep { value, sym } => {
                return Ok(vec![Step::Keep { buffer: self.buffer(*value), sym: *sym }]);
            }
            Op::Assert { holds, failure } => {
                return Ok(vec![Step::Assert { holds: holds.clone(), failure: *failure }]);
            }
            Op::If(choice) => {
                let branches = [self.region(&choice.branches[0])?, self.region(&choice.branches[1])?];
                return Ok(vec![Step::If {
                    cond: self.buffer(choice.cond),
                    branches,
                    sizes: choice.sizes.clone(),
                }]);
            }
            Op::Loop(repeat) => return self.repeat(repeat),
        };
        Ok(kernels.into_iter().map(Step::from).collect())
    }

    fn repeat(&mut self, repeat: &graph::Loop) -> Result<Vec<Step>, Error> {
        let copies = repeat.carried.iter().filter_map(|carried| self.copy(carried.init, carried.param));
        let mut steps: Vec<Step> = copies.map(Step::from).collect();
        let swap = |(carried, &next): (&graph::Carried, &Value)| Swap {
            current: self.buffer(carried.param),
            next: self.buffer(next),
        };
        let swaps = repeat.carried.iter().zip(&repeat.body.results).map(swap);
        let swaps = swaps.filter(|swap| swap.current != swap.next).collect();
        let body = self.region(&repeat.body)?;
        steps.push(Step::Loop {
            counters: repeat.counters.clone(),
            condition: repeat.condition.clone(),
            body,
            swaps,
        });
        Ok(steps)
    }

    fn compute(&mut self, id: NodeId, compute: &Compute) -> Vec<Kernel> {
        let renaming = unchanged(compute.extents.keys());
        let draft = Draft::flatten(compute, Role::Compute(id), renaming, |tensor| self.laid_out.view(tensor));
        if let Some(initial) = compute.initial {
            let sequential = sequential_axes(compute).iter().map(|axis| draft.axes_along(axis));
            let sequential = sequential.fold(AxisSet::default(), AxisSet::union);
            let mut nest = draft.into_nest();
            nest.sequential = sequential;
            let copy = self.copy(initial, compute.stores[0].target);
            let update = Kernel { copies: self.state_copied_by(compute), ..kernels::lone(nest) };
            return copy.into_iter().chain([self.describe(&[compute], update)]).collect();
        }
        let draft = normalise(&self.storage.buffers, self.machine, draft);
        if !compute.attends() {
            let kernel = Kernel { copies: self.state_copied_by(compute), ..kernels::lone(draft.into_nest()) };
            return vec![self.describe(&[compute], kernel)];
        }
        let streamed = attention::stream(&mut self.storage, self.machine, draft);
        let mut kernel = self.describe(&[compute], streamed);
        kernel.parallel = kernels::is_worth_sharing(&kernel.cost, self.machine);
        kernel.cost.operations = kernels::attention_operations(compute);
        vec![kernel]
    }

    fn group(&mut self, nodes: &[Node], Candidate { chain, tiling, .. }: &Candidate) -> Kernel {
        let ids: Vec<NodeId> =
            nodes.iter().filter(|node| node.compute().is_some()).map(|node| self.id(node)).collect();
        let Tiled { group, grid, stages } =
            Tiler::new(chain, tiling, self.laid_out, self.machine, &mut self.storage).run(&ids);
        let scratch = kernels::scratch(BTreeSet::from_iter(group.views.values().map(|view| view.buffer)));
        group.views.keys().for_each(|private| _ = self.views.remove(private));
        let computes: Vec<&Compute> = nodes.iter().filter_map(Node::compute).collect();
        let kernel =
            self.describe(&computes, Kernel { grid, scratch, ..kernels::kernel(Work::Group(group), stages) });
        let asked = self
            .directed
            .of_compute(chain.last().compute)
            .and_then(|loops| loops.directive.parallel.as_ref());
        let parallel = asked
            .map_or_else(|| kernels::is_worth_sharing(&kernel.cost, self.machine), |loops| !loops.is_empty());
        Kernel { parallel, ..kernel }
    }

    /// Fills in what `kernel`, which does the work of `computes`, writes and costs.
    fn describe(&self, computes: &[&Compute], kernel: Kernel) -> Kernel {
        let outputs = computes.iter().flat_map(|compute| compute.outputs());
        let written: Vec<Value> = outputs.filter(|tensor| self.views.contains_key(tensor)).collect();
        let room =
            |tensor: &Value| Room { buffer: self.buffer(*tensor), elements: self.views[tensor].room.clone() };
        let size = |tensor: Value| {
            let info = &self.laid_out.graph.values[tensor];
            self.views.contains_key(&tensor).then(|| Size { elements: info.count(), dtype: info.dtype })
        };
        Kernel {
            writes: written.iter().map(room).collect(),
            appends: written.iter().any(|&tensor| self.laid_out.layouts.is_appended(tensor)),
            kinds: computes.iter().map(|compute| Kind::of(compute)).collect(),
            cost: kernels::cost(computes, size),
            ..kernel
        }
    }

    /// The buffer that `compute` reads, if it brings an extended state in or takes it out.
    fn state_copied_by(&self, compute: &Compute) -> Option<Buffer> {
        let graph = &self.laid_out.graph;
        let target = compute.stores[0].target;
        let source = self.laid_out.delivery.states.iter().find_map(|state| {
            if target == state.initial {
                return Some(graph.inputs[state.extended.input].value);
            }
            (target == graph.outputs[state.extended.output].value).then_some(state.updated)
        });
        source.map(|source| self.buffer(source))
    }

    /// Copies one row-major tensor to another, unless it lies there already.
    fn copy(&self, source: Value, target: Value) -> Option<Kernel> {
        let [from, to] = [source, target].map(|tensor| self.buffer(tensor));
        if from == to {
            return None;
        }
        let info = &self.laid_out.graph.values[source];
        let (mut writer, index) = Writer::over([info.count()]);
        let position = &index[0];
        let value = writer.read(&self.storage.buffers, from, position.clone());
        writer.store(Store { target: to, index: position.clone(), guards: Vec::new(), value });
        let body = writer.finish(None);
        Some(Kernel {
            copies: Some(from),
            writes: vec![Room { buffer: to, elements: info.count() }],
            kinds: vec![Kind::Copy],
            cost: kernels::cost(&[&body], |_| Some(Size { elements: info.count(), dtype: info.dtype })),
            ..kernels::lone(Draft::verbatim(body, Role::Copy { source, target }).into_nest())
        })
    }
}
