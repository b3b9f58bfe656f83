//! Makes kernels, and works out what they cost.

use olc_ir::plan::{
    Body, Buffer, Buffers, Cost, Kernel, Kind, Nest, Role, Room, Scratch, ScratchBuffer, Stage, Work,
};
use olc_ir::scalar::{Dag, Fold, Place};
use olc_ir::{DType, Expr, Machine};

use super::draft::Draft;
use super::normalise::normalise;
use crate::estimate;

/// A serial kernel with no grid and no scratch, which is yet to say what it writes and costs.
pub fn kernel(work: Work, stages: Vec<Stage>) -> Kernel {
    Kernel {
        work,
        grid: Vec::new(),
        parallel: false,
        stages,
        scratch: Scratch::default(),
        writes: Vec::new(),
        appends: false,
        copies: None,
        kinds: Vec::new(),
        sources: Vec::new(),
        cost: Cost::default(),
    }
}

pub fn lone(nest: Nest) -> Kernel {
    kernel(Work::Nest, vec![Stage::Nest(nest.into())])
}

/// The kernel that runs `packing`, the body that fills a packed buffer.
pub fn packing(buffers: &Buffers, machine: &Machine, packing: &Body) -> Kernel {
    let buffer = packing.stores[0].target;
    let nest = normalise(buffers, machine, Draft::verbatim(packing.clone(), Role::Pack)).into_nest();
    Kernel {
        writes: vec![Room { buffer, elements: buffers[buffer].elements.clone() }],
        kinds: vec![Kind::Pack],
        cost: cost(&[packing], |buffer| Some(Size::of(buffers, buffer))),
        ..lone(nest)
    }
}

/// Scratch for `buffers`, whose offsets are planned with the rest of the memory.
pub fn scratch(buffers: impl IntoIterator<Item = Buffer>) -> Scratch {
    let unplaced = |buffer| ScratchBuffer { buffer, offset: Expr::ZERO };
    Scratch { buffers: buffers.into_iter().map(unplaced).collect(), bytes: Expr::ZERO }
}

/// The size of what a kernel touches.
pub struct Size {
    pub elements: Expr,
    pub dtype: DType,
}

impl Size {
    pub fn of(buffers: &Buffers, buffer: Buffer) -> Self {
        Self { elements: buffers[buffer].elements.clone(), dtype: buffers[buffer].dtype }
    }
}

/// The cost of running `computes` once. `size` gives `None` for what stays in scratch.
pub fn cost<P: Place>(computes: &[&Dag<P>], size: impl Fn(P) -> Option<Size>) -> Cost {
    let places = |compute: &&Dag<P>| compute.inputs().chain(compute.outputs()).collect::<Vec<P>>();
    let mut touched: Vec<P> = computes.iter().flat_map(places).collect();
    touched.sort();
    touched.dedup();
    let bytes = |place: P| {
        let Size { elements, dtype } = size(place)?;
        // A slice, a look-up or an update touches no more of a tensor than it has points.
        let reach: Expr = computes.iter().map(|compute| reach(compute, place)).sum();
        let is_indirect =
            computes.iter().any(|user| (user.checks() || user.is_update()) && places(user).contains(&place));
        let may_be_less = is_indirect || estimate::size(&reach) <= estimate::size(&elements);
        let user = computes.iter().find(|compute| places(compute).contains(&place));
        let elements = match user.and_then(|user| block_read(user, place)) {
            Some(block) if !is_indirect => elements.at_most(block),
            _ if may_be_less => elements.at_most(reach),
            _ => elements,
        };
        Some(elements * dtype.bytes())
    };
    let total = |count: fn(&Dag<P>) -> Expr| computes.iter().map(|compute| count(compute)).sum();
    Cost {
        operations: total(estimate::operations),
        byte_operations: total(estimate::byte_operations),
        double_operations: total(estimate::double_operations),
        bytes: touched.into_iter().filter_map(bytes).sum(),
    }
}

/// How many elements `compute` reads of `place`, if it takes rows from some that a symbol picks on, as in a block.
fn block_read<P: Place>(compute: &Dag<P>, place: P) -> Option<Expr> {
    let is_shifted = |position: &Expr| {
        let is_start = |start: Expr| !start.varies() && start.as_const().is_none();
        compute.axes.iter().any(|&axis| is_start(position - axis))
    };
    let dependence = compute.dependence();
    let of_read = |(read, _, index)| {
        P::exprs(index)
            .first()
            .filter(|position| is_shifted(position))
            .map(|_| compute.volume(dependence.of(read).iter()))
    };
    let reads: Vec<Expr> =
        compute.reads().filter(|(_, own, _)| *own == place).map(of_read).collect::<Option<_>>()?;
    reads.into_iter().reduce(|a, b| a.at_least(b))
}

/// The most elements of `place` that the reads and the stores of a compute come to.
fn reach<P: Place>(compute: &Dag<P>, place: P) -> Expr {
    let dependence = compute.dependence();
    let reads = compute.reads().filter(|(_, read, _)| *read == place).map(|(read, ..)| dependence.of(read));
    let stores = compute.stores.iter().filter(|store| store.target == place);
    let stores = stores.map(|store| dependence.of_exprs(store.exprs()));
    reads.chain(stores).map(|axes| compute.volume(axes.iter())).sum()
}

/// The operations of attention when each score is worked out once for all columns.
pub fn attention_operations<P: Place>(compute: &Dag<P>) -> Expr {
    let dependence = compute.dependence();
    let each = |(scalar, fold): (_, &Fold)| {
        compute.volume(dependence.of(scalar).iter().chain(fold.axes.iter().copied())) * 2
    };
    compute.folds().map(each).sum()
}

/// Whether the tiles of a kernel that costs so much are to be shared between threads.
pub fn is_worth_sharing(cost: &Cost, machine: &Machine) -> bool {
    machine.costs.worth_sharing(
        (estimate::size(&cost.operations) + estimate::size(&cost.bytes)) / machine.costs.loops.rate,
    )
}
