//! When each buffer is alive, counted in steps.

use std::ops::Range;

use olc_ir::Expr;
use olc_ir::graph::{Op, walk};
use olc_ir::plan::{Buffer, Buffers, Kernel, Plan, Step, Swap, kernels};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::estimate;

#[derive(Default)]
pub struct Life {
    pub first: usize,
    pub last: usize,
    /// The bytes that each of its writers needs.
    pub sizes: Vec<Expr>,
    /// Buffers that its first kernel may overwrite as it reads them.
    pub overwrites: Vec<Buffer>,
    /// Whether strings point into it, so that it must outlast the run.
    pub kept: bool,
}

/// A loop that is being visited.
struct OpenLoop {
    start: usize,
    /// The older buffers that it uses.
    used: Vec<Buffer>,
}

#[derive(Default)]
pub struct Lives {
    now: usize,
    /// When each kernel runs.
    kernels: Vec<usize>,
    lives: FxHashMap<Buffer, Life>,
    loops: Vec<OpenLoop>,
    /// The buffers that loops fill piece by piece.
    joined: FxHashSet<Buffer>,
    /// Every buffer, in the order of its first use.
    pub order: Vec<Buffer>,
    pub swaps: Vec<Swap>,
}

impl Lives {
    pub fn new(plan: &Plan) -> Self {
        let mut lives = Self::default();
        walk(&plan.graph.nodes, &mut |node| {
            if let Op::Loop(repeat) = &node.op {
                lives.joined.extend(repeat.joined.iter().map(|joined| plan.views[&joined.output].buffer));
            }
        });
        lives.visit(&plan.buffers, &plan.steps);
        for (&buffer, state) in &plan.memory.extended {
            lives.touch(buffer).sizes.iter_mut().for_each(|size| *size = &*size * &state.grows);
        }
        lives
    }

    pub fn of(&self, buffer: Buffer) -> &Life {
        &self.lives[&buffer]
    }

    /// The positions of the kernels during which `buffer` is alive.
    pub fn kernels(&self, buffer: Buffer) -> Range<usize> {
        let life = self.of(buffer);
        let before = |step| self.kernels.partition_point(|&start| start < step);
        before(life.first)..before(life.last + 1)
    }

    fn touch(&mut self, buffer: Buffer) -> &mut Life {
        let life = self.lives.entry(buffer).or_insert_with(|| {
            self.order.push(buffer);
            Life { first: self.now, ..Life::default() }
        });
        life.last = self.now;
        if let Some(open) = self.loops.iter_mut().find(|open| life.first < open.start) {
            open.used.push(buffer);
        }
        life
    }

    fn visit(&mut self, buffers: &Buffers, steps: &[Step]) {
        for step in steps {
            self.now += 1;
            match step {
                Step::Kernel(kernel) => self.kernel(buffers, kernel),
                Step::Bind { buffer, .. } | Step::If { cond: buffer, .. } => _ = self.touch(*buffer),
                Step::Keep { buffer, .. } => self.touch(*buffer).kept = true,
                Step::Loop { body, .. } => self.enter_loop(body),
                Step::Assert { .. } | Step::Deliver => {}
            }
            step.bodies().iter().for_each(|body| self.visit(buffers, body));
            if let Step::Loop { swaps, .. } = step {
                self.now += 1;
                self.swaps.extend(swaps);
                let used = self.loops.pop().expect("the loop is open").used;
                let swapped = swaps.iter().flat_map(|swap| swap.buffers());
                used.into_iter().chain(swapped).for_each(|buffer| _ = self.touch(buffer));
            }
        }
    }

    /// What a loop joins is alive from before its first iteration.
    fn enter_loop(&mut self, body: &[Step]) {
        for room in kernels(body).into_iter().flat_map(|kernel| &kernel.writes) {
            if self.joined.contains(&room.buffer) {
                self.touch(room.buffer);
            }
        }
        self.now += 1;
        self.loops.push(OpenLoop { start: self.now, used: Vec::new() });
    }

    fn kernel(&mut self, buffers: &Buffers, kernel: &Kernel) {
        self.kernels.push(self.now);
        kernel.buffers().into_iter().for_each(|buffer| _ = self.touch(buffer));
        for room in &kernel.writes {
            let life = self.touch(room.buffer);
            if life.sizes.is_empty() {
                life.overwrites = overwritable(buffers, kernel);
            } else if !kernel.nests().all(|nest| nest.body.is_update()) {
                // A buffer that is written piece by piece starts with no contents to overwrite.
                life.overwrites.clear();
            }
            life.sizes.push(&room.elements * buffers[room.buffer].dtype.bytes());
        }
    }
}

/// The buffers that a kernel reads only at the very place that it is about to write, or only copies.
fn overwritable(buffers: &Buffers, kernel: &Kernel) -> Vec<Buffer> {
    let Some(body) = kernel.lone_nest().map(|nest| &nest.body).filter(|body| !body.is_update()) else {
        return Vec::new();
    };
    let [store] = &body.stores[..] else { return Vec::new() };
    let enclosing = estimate::enclosing_axes(body);
    let in_step = |buffer: &Buffer| {
        let mut reads = body.reads().filter(|(_, read, _)| read == buffer);
        buffers[*buffer].dtype.bytes() == buffers[store.target].dtype.bytes()
            && reads.all(|(read, _, address)| *address == store.index && enclosing[read].is_empty())
    };
    body.inputs().filter(in_step).collect()
}
