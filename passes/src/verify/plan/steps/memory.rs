//! The reads and writes of steps: that what is read is still there, and that what is written has a place.

use olc_ir::Expr;
use olc_ir::graph::{Node, Value};
use olc_ir::plan::{Buffer, Home, Kernel, Nest, Plan};
use rustc_hash::FxHashSet;

use super::contents::{Contents, Held};
use super::homes::{self, Homes};
use super::parts::Parts;
use super::state::{self, States};
use crate::verify::Property::{NoRaces, Order, Shapes};
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::views;

pub struct Memory<'a> {
    plan: &'a Plan,
    pub contents: Contents,
    pub homes: Homes<'a>,
    pub states: States,
    parts: Parts,
    /// Whether the outputs whose sizes depend on data have their room.
    pub is_delivered: bool,
}

/// What a kernel reads and writes outside its scratch.
#[derive(Default)]
pub struct Traffic {
    pub reads: Vec<Held>,
    pub writes: Vec<Held>,
    /// It is an update of this, which it needs no read of to keep.
    pub updates: Option<Value>,
    /// Whether it copies only so many elements to its target.
    pub elements: Option<Expr>,
}

impl<'a> Memory<'a> {
    /// As a run finds it.
    pub fn new(judge: &mut Judge<'a>, nodes: &[&Node]) -> Verdict<Self> {
        let plan = judge.plan;
        let mut memory = Self {
            plan,
            contents: Contents::default(),
            homes: Homes::new(plan)?,
            states: States::new(plan)?,
            parts: Parts::find(plan, nodes),
            is_delivered: false,
        };
        for (position, port) in plan.graph.inputs.iter().enumerate() {
            let home = memory.home(Held::Tensor(port.value))?;
            ensure!(
                home == Home::Input(position),
                Shapes,
                "input {position} is not where the caller puts it"
            );
            judge.is_row_major(port.value)?;
            memory.adopt(port.value)?;
        }
        Ok(memory)
    }

    pub fn buffer(&self, held: Held) -> Verdict<Buffer> {
        match held {
            Held::Tensor(tensor) | Held::Earlier(tensor) => Ok(views::of(self.plan, tensor)?.buffer),
            Held::Buffer(buffer) => Ok(buffer),
        }
    }

    pub fn home(&self, held: Held) -> Verdict<Home> {
        homes::of(self.plan, self.buffer(held)?)
    }

    /// Claims that memory still holds `held`.
    pub fn has(&self, judge: &mut Judge, held: Held) -> Verdict {
        let buffer = self.buffer(held)?;
        let info = &self.plan.buffers[buffer];
        match (held, info.constant()) {
            (Held::Tensor(tensor), Some(own)) => {
                let wanted = &self.plan.graph.values[tensor];
                let is_same = wanted.constant.as_ref().is_some_and(|wanted| views::are_same(own, wanted));
                ensure!(
                    is_same && info.elements == wanted.count(),
                    Shapes,
                    "{buffer} is not the constant {tensor}"
                );
                judge.is_row_major(tensor)?;
            }
            (Held::Buffer(_), Some(_)) => {}
            (Held::Earlier(_), _) | (_, None) => {
                let is_there = self.contents.holds(self.home(held)?, held);
                ensure!(is_there, Order, "{held} is read from {buffer}, where it is not yet or no longer");
            }
        }
        judge.proved(Order);
        Ok(())
    }

    /// A read of the first element of `tensor` by the entry point, which has it as `buffer`.
    pub fn peek(&mut self, judge: &mut Judge, tensor: Value, buffer: Buffer) -> Verdict {
        ensure!(views::of(self.plan, tensor)?.buffer == buffer, Shapes, "{buffer} does not hold {tensor}");
        homes::of(self.plan, buffer)?;
        judge.is_row_major(tensor)?;
        self.states.read(self.plan, buffer);
        self.has(judge, Held::Tensor(tensor))
    }

    /// Takes it that `tensor` is now all that its home holds, as the result of a branch or an iteration is.
    pub fn adopt(&mut self, tensor: Value) -> Verdict {
        let held = Held::Tensor(tensor);
        let home = self.home(held)?;
        let info = &self.plan.graph.values[tensor];
        self.contents.start(
            home,
            Held::Tensor(self.parts.outermost(tensor)),
            info.count() * info.dtype.bytes(),
        );
        self.contents.add(home, held);
        Ok(())
    }

    /// Takes it that the home of a tensor that a loop joins holds the pieces of the earlier iterations, and nothing else.
    ///
    /// A slot that grows has its room too. If it has not, this is the first iteration, and there is nothing to keep.
    pub fn resume(&mut self, whole: Value) -> Verdict {
        let home = self.home(Held::Tensor(whole))?;
        let info = &self.plan.graph.values[whole];
        self.contents.start(home, Held::Tensor(whole), info.count() * info.dtype.bytes());
        self.contents.add(home, Held::Earlier(whole));
        Ok(())
    }

    /// Forgets what any memory that `buffer` may be holds.
    pub fn clobber(&mut self, buffer: Buffer) -> Verdict {
        self.contents.clear(homes::of(self.plan, buffer)?);
        self.states.homes(self.plan, buffer).iter().for_each(|&home| self.contents.clear(home));
        Ok(())
    }

    pub fn run(&mut self, judge: &mut Judge, kernel: &Kernel, traffic: &Traffic) -> Verdict {
        let plan = self.plan;
        self.homes.has_scratch(judge, kernel)?;
        let late_scratch = !plan.graph.follows_from_inputs(&kernel.scratch.bytes);
        let mut targets = FxHashSet::default();
        for &held in &traffic.writes {
            targets.insert(self.buffer(held)?);
            if late_scratch || homes::grows(plan, self.home(held)?) {
                self.states.may_fail()?;
            }
        }
        ensure!(
            kernel.writes.iter().all(|room| targets.contains(&room.buffer)),
            Order,
            "it takes room that it does not write"
        );
        kernel.buffers().into_iter().try_for_each(|buffer| homes::of(plan, buffer).map(drop))?;
        for &held in &traffic.reads {
            self.has(judge, held)?;
            if kernel.copies.is_none() {
                self.states.read(plan, self.buffer(held)?);
            }
        }
        traffic.writes.iter().try_for_each(|&held| self.write(judge, kernel, traffic, held))?;
        traffic.writes.iter().try_for_each(|&held| self.has(judge, held))?;
        for &held in &traffic.reads {
            let buffer = self.buffer(held)?;
            let is_kept = plan.buffers[buffer].is_constant() || self.contents.holds(self.home(held)?, held);
            if !is_kept && kernel.copies != Some(buffer) {
                overwrites_in_step(judge, kernel.lone_nest().filter(|_| traffic.updates.is_none()), buffer)?;
            }
        }
        judge.proved(NoRaces);
        if kernel.checks() { self.states.may_fail() } else { Ok(()) }
    }

    fn write(&mut self, judge: &mut Judge, kernel: &Kernel, traffic: &Traffic, held: Held) -> Verdict {
        let plan = self.plan;
        let buffer = self.buffer(held)?;
        let home = self.home(held)?;
        let (owner, room) = match (held, &traffic.elements) {
            (_, Some(elements)) => (held, elements),
            (Held::Buffer(_) | Held::Earlier(_), None) => (held, &plan.buffers[buffer].elements),
            (Held::Tensor(tensor), None) => self.place(judge, tensor)?,
        };
        let bytes = self.homes.has_room(judge, kernel, buffer, room)?;
        if let Home::Output(position) = home {
            let port = &plan.graph.outputs[position];
            let mut sizes = port.exprs().chain(&plan.graph.values[port.value].shape);
            let has_room = self.is_delivered || sizes.all(|size| plan.graph.follows_from_inputs(size));
            ensure!(has_room, Bounds, "it writes output {position} before that has its room");
        }

        let old = self.contents.tenancy(home);
        let appended =
            |tensor| self.parts.first_before(tensor).is_some_and(|first| self.contents.is_owner(home, first));
        let adds = traffic.updates.is_none()
            && matches!(held, Held::Tensor(tensor) if appended(tensor) || old.is_some_and(|old| old.owner == owner && owner != held));
        let mut reads_home = false;
        for &read in &traffic.reads {
            reads_home |= !plan.buffers[self.buffer(read)?].is_constant() && self.home(read)? == home;
        }
        if homes::grows(plan, home) && !kernel.appends && (adds || reads_home || traffic.updates.is_some()) {
            let reserved = old.map(|old| old.reserved.clone()).unwrap_or_default();
            judge.at_most(Order, "the size that a slot must keep its contents at", &bytes, &reserved)?;
        }
        if adds {
            self.contents.keep(home, owner, bytes);
        } else {
            self.clobber(buffer)?;
            self.contents.start(home, owner, bytes);
        }
        self.contents.add(home, held);

        let is_skipped = kernel.copies.is_some_and(|source| {
            let is_input = matches!(homes::of(plan, source), Ok(Home::Input(_)));
            is_input && self.states.homes(plan, source) == self.states.homes(plan, buffer)
        });
        if !is_skipped {
            let only_overwrites = traffic.updates.is_some() && !reads_target(kernel, buffer);
            self.states.write(plan, buffer, only_overwrites);
        }
        Ok(())
    }

    /// Checks the view of a tensor that is written. Returns the tensor that it is written as a part of, and its room.
    fn place(&self, judge: &mut Judge, tensor: Value) -> Verdict<(Held, &'a Expr)> {
        let outermost = self.parts.outermost(tensor);
        let view = views::of(self.plan, outermost)?;
        self.parts.fits_early(judge, tensor)?;
        judge.equal(Shapes, "the offset of a tensor", &view.offset, &Expr::ZERO)?;
        judge.fills_room(view, &self.plan.graph.values[outermost].shape)?;
        state::fits_output(judge, outermost, view.buffer)?;
        Ok((Held::Tensor(outermost), &view.room))
    }
}

fn reads_target(kernel: &Kernel, target: Buffer) -> bool {
    kernel.nests().any(|nest| nest.body.reads().any(|(_, buffer, _)| buffer == target))
}

/// Claims that a nest which writes over `source` reads each element only at the point that overwrites it.
fn overwrites_in_step(judge: &mut Judge, nest: Option<&Nest>, source: Buffer) -> Verdict {
    let Some((nest, [store])) = nest.map(|nest| (nest, &nest.body.stores[..])) else {
        reject!(NoRaces, "it writes over {source}, which it also reads")
    };
    let [from, to] = [source, store.target].map(|buffer| judge.plan.buffers[buffer].dtype.bytes());
    ensure!(
        from == to && !nest.is_padded(source),
        NoRaces,
        "it writes over {source} in elements of another size"
    );
    let point = judge.any_point(&nest.body.extents);
    let written = judge.place(&store.index, &point);
    let mut reads = nest.body.reads().filter(|(_, buffer, _)| *buffer == source);
    reads.try_for_each(|(.., address)| {
        judge.equal(
            NoRaces,
            "the address of a read that is overwritten",
            &judge.place(address, &point),
            &written,
        )
    })
}
