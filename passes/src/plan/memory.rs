//! Gives every buffer a home, reusing the workspace between buffers that are not alive together.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use olc_ir::graph::{Graph, Value};
use olc_ir::{Expr, Machine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::isolate::follows_from_inputs;
use super::{Extended, Kernel, Step};
use crate::{Weights, estimate};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Input(usize),
    Output(usize),
    /// An offset in the weights.
    Weights(usize),
    Slot(usize),
}

/// A part of the workspace that holds one buffer after another.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// The bytes that those buffers need, of which it has the greatest.
    pub sizes: Vec<Expr>,
    /// Whether data decides a size. It is then taken from an arena behind the others, when it is needed.
    pub grows: bool,
    /// Whether it trades places with another in a loop.
    pub moves: bool,
}

/// A buffer, while it has a slot.
pub struct Tenant {
    pub buffer: Value,
    pub slot: usize,
    /// The positions of the kernels during which it is alive.
    pub kernels: Range<usize>,
    pub sizes: Vec<Expr>,
}

#[derive(Default)]
pub struct Memory {
    pub homes: FxHashMap<Value, Home>,
    pub slots: Vec<Slot>,
    pub tenants: Vec<Tenant>,
    /// The buffers that use their slots only when the caller's output cannot hold them yet.
    pub extended: FxHashMap<Value, Extended>,
    pub weights: Weights,
    /// The bytes of scratch that each kernel with any needs for one worker.
    pub scratch: Vec<Expr>,
    /// The slot that holds every worker's scratch instead, for kernels where data decides its size.
    pub late_scratch: Option<usize>,
}

/// `bytes`, rounded up to whole cache lines.
pub fn whole_lines(bytes: &Expr) -> Expr {
    bytes.div_ceil(Machine::CACHE_LINE) * Machine::CACHE_LINE
}

impl Kernel {
    /// The offset of each scratch buffer in a worker's scratch, and then the total.
    ///
    /// A load waits for a recent store at the same place in any page, so a loop is slow if it stores a few
    /// lines ahead of where it loads. Large tensors tend to start at one place in their pages. To keep the
    /// scratch in step with them, the largest buffers come first, and a total above a page is whole pages.
    pub fn scratch_offsets(&self, graph: &Graph) -> Vec<Expr> {
        const PAGE: i64 = 4096;
        let bytes = |(buffer, elements): &(Value, Expr)| elements * graph.values[*buffer].dtype.bytes();
        let mut sizes: Vec<(usize, Expr)> = self.scratch.iter().map(bytes).enumerate().collect();
        sizes.sort_by_key(|(_, size)| Reverse(estimate::size(size) as i64));
        let (mut offsets, mut total) = (vec![Expr::ZERO; sizes.len()], Expr::ZERO);
        for (position, size) in sizes {
            offsets[position] = total.clone();
            total = total + whole_lines(&size);
        }
        let large = total.as_const().is_some_and(|total| total > PAGE);
        offsets.push(if large { total.div_ceil(PAGE) * PAGE } else { total });
        offsets
    }
}

#[derive(Default)]
struct Life {
    first: usize,
    last: usize,
    sizes: Vec<Expr>,
    /// Buffers that its first kernel may overwrite as it reads them.
    overwrites: Vec<Value>,
}

/// When each buffer is alive, counted in steps.
#[derive(Default)]
struct Lives {
    now: usize,
    /// When each kernel runs.
    kernels: Vec<usize>,
    lives: FxHashMap<Value, Life>,
    /// Every buffer, in the order of its first use.
    order: Vec<Value>,
    /// For each enclosing loop, when it starts, and the older buffers that it uses.
    loops: Vec<(usize, Vec<Value>)>,
    swaps: Vec<[Value; 2]>,
}

impl Lives {
    fn touch(&mut self, buffer: Value) -> &mut Life {
        let life = self.lives.entry(buffer).or_insert_with(|| {
            self.order.push(buffer);
            Life { first: self.now, ..Life::default() }
        });
        life.last = self.now;
        if let Some((_, used)) = self.loops.iter_mut().find(|(start, _)| life.first < *start) {
            used.push(buffer);
        }
        life
    }

    fn visit(&mut self, graph: &Graph, steps: &[Step]) {
        for step in steps {
            self.now += 1;
            match step {
                Step::Kernel(kernel) => {
                    self.kernels.push(self.now);
                    kernel.buffers().into_iter().for_each(|buffer| _ = self.touch(buffer));
                    for (buffer, elements) in &kernel.writes {
                        let life = self.touch(*buffer);
                        // A buffer that is written piece by piece starts with no contents to overwrite.
                        if life.sizes.is_empty() || !kernel.nests().all(|nest| nest.compute.seed.is_some()) {
                            life.overwrites =
                                if life.sizes.is_empty() { overwritable(graph, kernel) } else { Vec::new() };
                        }
                        life.sizes.push(elements * graph.values[*buffer].dtype.bytes());
                    }
                }
                Step::Bind { buffer, .. } | Step::If { cond: buffer, .. } => _ = self.touch(*buffer),
                Step::Loop { .. } => self.loops.push((self.now, Vec::new())),
                Step::Assert { .. } | Step::Deliver => {}
            }
            step.bodies().iter().for_each(|body| self.visit(graph, body));
            if let Step::Loop { swaps, .. } = step {
                self.now += 1;
                self.swaps.extend(swaps);
                let (_, used) = self.loops.pop().expect("the loop is open");
                used.iter().chain(swaps.iter().flatten()).for_each(|&buffer| _ = self.touch(buffer));
            }
        }
    }
}

/// The buffers that a kernel reads only at the very place that it is about to write, or only copies.
fn overwritable(graph: &Graph, kernel: &Kernel) -> Vec<Value> {
    let Some(nest) =
        kernel.lone_nest().filter(|nest| nest.compute.stores.len() == 1 && nest.compute.seed.is_none())
    else {
        return Vec::new();
    };
    let (compute, store) = (&nest.compute, &nest.compute.stores[0]);
    let enclosing = estimate::enclosing_axes(compute);
    let in_step = |buffer: &Value| {
        let mut reads = compute.reads().filter(|(_, read, _)| read == buffer);
        graph.values[*buffer].dtype.bytes() == graph.values[store.target].dtype.bytes()
            && reads.all(|(read, _, index)| *index == store.index && enclosing[read].is_empty())
    };
    compute.inputs().filter(in_step).collect()
}

/// The slots that buffers take turns in.
#[derive(Default)]
struct Vacancies {
    /// The last step of each slot's present buffer, and the slot.
    busy: BTreeSet<(usize, usize)>,
    /// The free slots of fixed size and those that grow, by their bytes and then the latest freed first.
    free: [BTreeSet<(u64, Reverse<usize>, usize)>; 2],
}

impl Vacancies {
    /// Frees the slots whose buffers die before `now`.
    fn advance(&mut self, now: usize, slots: &[Slot]) {
        while let Some(&(end, slot)) = self.busy.first().filter(|(end, _)| *end < now) {
            self.busy.pop_first();
            let bytes = slots[slot].sizes.iter().map(estimate::size).fold(0.0, f64::max);
            self.free[usize::from(slots[slot].grows)].insert((bytes as u64, Reverse(end), slot));
        }
    }

    /// The smallest free slot with room for `bytes`, or else the largest.
    fn take(&mut self, grows: bool, bytes: u64) -> Option<usize> {
        let free = &mut self.free[usize::from(grows)];
        let best = *free.range((bytes.min(free.last()?.0), Reverse(usize::MAX), 0)..).next()?;
        free.remove(&best);
        Some(best.2)
    }
}

impl Memory {
    /// Constants that are not yet among `weights` are added to them.
    pub fn plan(graph: &Graph, steps: &[Step], extended: &[Extended], weights: Weights) -> Self {
        let mut lives = Lives::default();
        lives.visit(graph, steps);
        let mut memory = Self { weights, ..Self::default() };
        for state in extended {
            lives.touch(state.updated).sizes.iter_mut().for_each(|size| *size = &*size * &state.grows);
            memory.extended.insert(state.updated, state.clone());
        }
        memory.homes.extend(
            graph.inputs.iter().enumerate().map(|(position, port)| (port.value, Home::Input(position))),
        );
        memory.homes.extend(
            graph.outputs.iter().enumerate().map(|(position, port)| (port.value, Home::Output(position))),
        );
        let kernels = super::kernels(steps);
        let sizes = kernels.iter().filter_map(|kernel| kernel.scratch_offsets(graph).pop());
        let late: Vec<Expr>;
        (memory.scratch, late) =
            sizes.filter(|bytes| *bytes != 0).partition(|bytes| follows_from_inputs(graph, bytes));
        if !late.is_empty() {
            memory.late_scratch = Some(memory.add_slot(Slot { grows: true, ..Slot::default() }));
        }
        memory.scratch.sort();
        memory.scratch.dedup();
        memory.place_swapped(graph, steps, &lives);
        let updated: FxHashSet<Value> = kernels
            .iter()
            .flat_map(|kernel| kernel.nests())
            .filter(|nest| nest.compute.seed.is_some())
            .map(|nest| nest.compute.stores[0].target)
            .collect();
        let mut vacancies = Vacancies::default();
        for &buffer in &lives.order {
            let life = &lives.lives[&buffer];
            if let Some(constant) = &graph.values[buffer].constant {
                let bytes =
                    graph.values[buffer].count().offset() as usize * graph.values[buffer].dtype.bytes();
                memory.homes.insert(buffer, Home::Weights(memory.weights.place(buffer, constant, bytes)));
            } else if !memory.homes.contains_key(&buffer) {
                let grows = !life.sizes.iter().all(|size| follows_from_inputs(graph, size));
                let wanted = life.sizes.iter().map(estimate::size).fold(0.0, f64::max);
                let dying = life.overwrites.iter().filter(|source| lives.lives[*source].last == life.first);
                let inherited = dying
                    .filter_map(
                        |source| if let Home::Slot(slot) = memory.homes[source] { Some(slot) } else { None },
                    )
                    // A slot that may grow could move away from what is to be overwritten, unless this is a plain copy.
                    .filter(|&slot| {
                        memory.slots[slot].grows == grows && (!grows || updated.contains(&buffer))
                    })
                    .find(|&slot| vacancies.busy.remove(&(life.first, slot)));
                vacancies.advance(life.first, &memory.slots);
                let chosen = inherited
                    .or_else(|| vacancies.take(grows, wanted as u64))
                    .unwrap_or_else(|| memory.add_slot(Slot { grows, ..Slot::default() }));
                vacancies.busy.insert((life.last, chosen));
                memory.occupy(chosen, buffer, &life.sizes);
            }
            if let Home::Slot(slot) = memory.homes[&buffer] {
                let before = |step| lives.kernels.partition_point(|&start| start < step);
                let kernels = before(life.first)..before(life.last + 1);
                memory.tenants.push(Tenant { buffer, slot, kernels, sizes: life.sizes.clone() });
            }
        }
        memory
    }

    /// The bytes of workspace that all workers share, the arena aside, and the bytes for each.
    pub fn workspace(&self) -> (Expr, Expr) {
        let room = |sizes: &[Expr]| {
            whole_lines(&sizes.iter().fold(Expr::ZERO, |largest, size| largest.at_least(size)))
        };
        let fixed: Expr = self.slots.iter().filter(|slot| !slot.grows).map(|slot| room(&slot.sizes)).sum();
        (fixed + self.alignment(), room(&self.scratch))
    }

    /// The bytes that aligning the caller's workspace may skip.
    pub fn alignment(&self) -> i64 {
        if self.slots.is_empty() && self.scratch.is_empty() { 0 } else { Machine::CACHE_LINE as i64 }
    }

    fn add_slot(&mut self, slot: Slot) -> usize {
        self.slots.push(slot);
        self.slots.len() - 1
    }

    fn occupy(&mut self, slot: usize, buffer: Value, sizes: &[Expr]) {
        self.homes.insert(buffer, Home::Slot(slot));
        let own = &mut self.slots[slot].sizes;
        for size in sizes {
            if !own.iter().any(|other| (other - size).is_nonnegative()) {
                own.retain(|other| !(size - other).is_nonnegative());
                own.push(size.clone());
            }
        }
    }

    /// Gives what a loop carries slots of its own: two that trade places, or one if it is updated in place.
    fn place_swapped(&mut self, graph: &Graph, steps: &[Step], lives: &Lives) {
        let last_uses = last_uses(steps);
        for &[param, next] in &lives.swaps {
            let sizes: Vec<Expr> =
                [param, next].iter().flat_map(|buffer| lives.lives[buffer].sizes.clone()).collect();
            let slot = Slot {
                grows: !sizes.iter().all(|size| follows_from_inputs(graph, size)),
                moves: true,
                ..Slot::default()
            };
            let in_place = last_uses.contains(&(param, next));
            let first = self.add_slot(slot.clone());
            let second = if in_place { first } else { self.add_slot(slot) };
            self.occupy(first, param, &sizes);
            self.occupy(second, next, &sizes);
        }
    }
}

/// Each buffer whose last use in a loop's body is to be copied, with the buffer that it is copied to.
fn last_uses(steps: &[Step]) -> FxHashSet<(Value, Value)> {
    let mut found = FxHashSet::default();
    for body in steps.iter().flat_map(Step::bodies) {
        found.extend(last_uses(body));
    }
    for step in steps {
        let Step::Loop { body, swaps, .. } = step else { continue };
        for &[param, next] in swaps {
            let last = body.iter().rfind(|step| uses(step, param));
            let copied = matches!(last, Some(Step::Kernel(kernel)) if kernel.copies == Some(param) && kernel.writes[0].0 == next);
            found.extend(copied.then_some((param, next)));
        }
    }
    found
}

fn uses(step: &Step, buffer: Value) -> bool {
    match step {
        Step::Kernel(kernel) => kernel.buffers().contains(&buffer),
        Step::Bind { buffer: used, .. } | Step::If { cond: used, .. } if *used == buffer => true,
        _ => step.bodies().iter().flatten().any(|step| uses(step, buffer)),
    }
}
