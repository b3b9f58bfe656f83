//! Gives every buffer a home: in the weights, in a slot of the workspace, or in a worker's scratch.

mod blocks;
mod lives;
mod scratch;
mod slots;

use std::collections::BTreeMap;

use olc_ir::plan::{Buffer, Plan, Slot, Space, Step, kernels, kernels_mut};
use olc_ir::{Expr, Machine, Sym};
use rustc_hash::FxHashSet;

pub use self::lives::Lives;
use self::slots::Slots;
use crate::Weights;

/// With more derived symbols, a size query takes two calls, since working them out needs a workspace.
const MAX_DERIVED_ON_STACK: usize = 1024;

/// Constants that are not yet among `weights` are added to them.
pub fn run(plan: &mut Plan, machine: &Machine, weights: &mut Weights) {
    for kernel in kernels_mut(&mut plan.steps) {
        scratch::place(&mut kernel.scratch, &plan.buffers, machine);
    }
    let lives = Lives::new(plan);
    let Plan { graph, buffers, steps, memory, .. } = plan;
    let kernels = kernels(steps);

    memory.holds_derived_sizes = graph.derived.len() > MAX_DERIVED_ON_STACK;
    if memory.holds_derived_sizes {
        memory.symbols.extend(graph.derived.keys().copied().zip(0..));
    }
    number_symbols(steps, &mut memory.symbols);

    let scratch = kernels.iter().map(|kernel| kernel.scratch.bytes.clone()).filter(|bytes| *bytes != 0);
    let (mut early, late): (Vec<Expr>, Vec<Expr>) =
        scratch.partition(|bytes| graph.follows_from_inputs(bytes));
    early.sort();
    early.dedup();
    memory.scratch = early;

    for &buffer in &lives.order {
        if let Space::Weights(constant) = &buffers[buffer].space {
            let offset = weights.place(buffer, constant, buffers[buffer].bytes().offset() as usize);
            memory.weight_offsets.insert(buffer, offset);
        }
    }

    let bodies = kernels.iter().flat_map(|kernel| kernel.nests()).map(|nest| &nest.body);
    let updated: FxHashSet<Buffer> =
        bodies.filter(|body| body.is_update()).map(|body| body.stores[0].target).collect();
    let mut slots = Slots::new(graph, &lives, memory);
    let late_scratch = (!late.is_empty()).then(|| slots.add(Slot { grows: true, ..Slot::default() }));
    lives.swaps.iter().for_each(|&swap| slots.place_swapped(swap));
    for &buffer in &lives.order {
        if matches!(buffers[buffer].space, Space::Workspace) {
            slots.place(buffer, updated.contains(&buffer));
        }
    }
    memory.late_scratch = late_scratch;
    blocks::reserve_largest(graph, memory);
}

/// Gives each symbol that a step defines a position in the table.
fn number_symbols(steps: &[Step], positions: &mut BTreeMap<Sym, usize>) {
    for step in steps {
        for sym in step.symbols() {
            let next = positions.len();
            positions.entry(sym).or_insert(next);
        }
        step.bodies().iter().for_each(|body| number_symbols(body, positions));
    }
}
