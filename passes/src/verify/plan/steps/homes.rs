//! That each buffer has a home with room for what is put there.

use olc_ir::Expr;
use olc_ir::plan::{Buffer, Home, Kernel, Plan, Space, Swap};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::verify::Property::Bounds;
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::views;
use crate::verify::prover::exact;

pub fn of(plan: &Plan, buffer: Buffer) -> Verdict<Home> {
    let memory = &plan.memory;
    let has_home = match plan.buffers[buffer].space {
        Space::Input(position) => position < plan.graph.inputs.len(),
        Space::Output(position) => position < plan.graph.outputs.len(),
        Space::Weights(_) => memory.weight_offsets.contains_key(&buffer),
        Space::Workspace => memory.slot_of.get(&buffer).is_some_and(|&slot| slot < memory.slots.len()),
        Space::Scratch => false,
    };
    ensure!(has_home, Order, "{buffer} has no home");
    Ok(plan.home(buffer))
}

pub fn grows(plan: &Plan, home: Home) -> bool {
    matches!(home, Home::Slot(slot) if plan.memory.slots[slot].grows)
}

/// Claims that the constants lie apart, within weights of so many bytes.
pub fn check_weights(judge: &mut Judge, bytes: usize) -> Verdict {
    let plan = judge.plan;
    let mut placed: Vec<(usize, Buffer)> =
        plan.memory.weight_offsets.iter().map(|(&own, &at)| (at, own)).collect();
    placed.sort_unstable();
    let mut end = 0;
    let mut last = None;
    for (offset, buffer) in placed {
        let info = &plan.buffers[buffer];
        let size = info.bytes().as_const().and_then(|size| usize::try_from(size).ok());
        let Some((constant, size)) = info.constant().zip(size) else {
            reject!(Shapes, "{buffer} is no constant")
        };
        ensure!(
            offset + size <= bytes,
            Bounds,
            "{buffer} ends at {} in weights of {bytes} bytes",
            offset + size
        );
        if size > 0 {
            // A general form finds the constants that are there already by their fingerprints.
            let is_again = |(at, other)| {
                at == offset
                    && (views::are_same(constant, other) || constant.fingerprint() == other.fingerprint())
            };
            ensure!(offset >= end || last.is_some_and(is_again), Order, "{buffer} lies on another constant");
            end = end.max(offset + size);
            last = Some((offset, constant));
        }
        judge.proved(Bounds);
    }
    Ok(())
}

pub struct Homes<'a> {
    /// The bytes that each slot is laid out for, and with `None` those that each worker's scratch is.
    sizes: FxHashSet<(Option<usize>, &'a Expr)>,
    /// How many buffers each slot has.
    tenants: FxHashMap<usize, usize>,
}

impl<'a> Homes<'a> {
    pub fn new(plan: &'a Plan) -> Verdict<Self> {
        let memory = &plan.memory;
        let slots = memory.slots.iter().enumerate();
        let early =
            slots.flat_map(|(number, slot)| slot.early_sizes().iter().map(move |size| (Some(number), size)));
        let sizes: FxHashSet<_> = early.chain(memory.scratch.iter().map(|size| (None, size))).collect();
        let distinct: FxHashSet<&Expr> = sizes.iter().map(|(_, size)| *size).collect();
        let are_early = distinct.into_iter().all(|size| plan.graph.follows_from_inputs(size));
        ensure!(are_early, Bounds, "the workspace is laid out before its sizes are known");
        let mut tenants = FxHashMap::default();
        for slot in memory.slot_of.values().copied().chain(memory.late_scratch) {
            *tenants.entry(slot).or_default() += 1;
        }
        let is_private =
            |slot: usize| tenants[&slot] == 1 && memory.slots.get(slot).is_some_and(|slot| slot.grows);
        ensure!(memory.late_scratch.is_none_or(is_private), Order, "the slot for scratch is not its own");
        Ok(Self { sizes, tenants })
    }

    /// Whether a slot grows, and has only one buffer.
    pub fn is_private(&self, plan: &Plan, slot: usize) -> bool {
        self.tenants[&slot] == 1 && plan.memory.slots[slot].grows && !plan.memory.slots[slot].moves
    }

    fn fits(&self, judge: &mut Judge, slot: Option<usize>, bytes: &Expr) -> Verdict {
        let memory = &judge.plan.memory;
        let sizes = slot.map_or(&memory.scratch, |slot| &memory.slots[slot].sizes);
        if self.sizes.contains(&(slot, bytes)) || sizes.iter().any(|size| judge.holds(&(size - bytes))) {
            judge.proved(Bounds);
            return Ok(());
        }
        let greatest = sizes.iter().fold(Expr::ZERO, exact::max);
        judge.at_most(Bounds, "the number of bytes in a part of the workspace", bytes, &greatest)
    }

    pub fn has_scratch(&self, judge: &mut Judge, kernel: &Kernel) -> Verdict {
        let plan = judge.plan;
        let bytes = &kernel.scratch.bytes;
        if *bytes == 0 || (plan.memory.late_scratch.is_some() && !plan.graph.follows_from_inputs(bytes)) {
            return Ok(());
        }
        self.fits(judge, None, bytes)
    }

    /// Claims that `kernel` may write the first `elements` of `buffer`. Returns the bytes that it reserves.
    pub fn has_room(
        &self,
        judge: &mut Judge,
        kernel: &Kernel,
        buffer: Buffer,
        elements: &Expr,
    ) -> Verdict<Expr> {
        let plan = judge.plan;
        let Some(room) = kernel.writes.iter().find(|room| room.buffer == buffer) else {
            reject!(Bounds, "it asks for no room in {buffer}")
        };
        judge.at_most(Bounds, "the number of elements that it needs room for", elements, &room.elements)?;
        let bytes = &room.elements * plan.buffers[buffer].dtype.bytes();
        match of(plan, buffer)? {
            home if grows(plan, home) => {}
            Home::Slot(slot) => {
                let is_used =
                    plan.memory.extended.get(&buffer).map_or(Expr::ONE, |state| state.grows.clone());
                self.fits(judge, Some(slot), &(&bytes * is_used))?
            }
            Home::Output(position) => {
                let output = &plan.graph.values[plan.graph.outputs[position].value];
                judge.at_most(
                    Bounds,
                    "the number of bytes of an output",
                    &bytes,
                    &(output.count() * output.dtype.bytes()),
                )?
            }
            Home::Input(_) | Home::Weights(_) => {
                reject!(Order, "it writes to {buffer}, which is not the model's to change")
            }
        }
        Ok(bytes)
    }
}

/// Claims that two buffers have slots which can trade places.
pub fn can_swap(plan: &Plan, swap: Swap) -> Verdict {
    let (Home::Slot(a), Home::Slot(b)) = (of(plan, swap.current)?, of(plan, swap.next)?) else {
        reject!(Order, "{} and {} cannot trade places", swap.current, swap.next)
    };
    let [a, b] = [a, b].map(|slot| &plan.memory.slots[slot]);
    let are_alike = a.moves && b.moves && a.grows == b.grows && a.early_sizes() == b.early_sizes();
    ensure!(are_alike, Bounds, "the slots of {} and {} trade places, but differ", swap.current, swap.next);
    Ok(())
}
