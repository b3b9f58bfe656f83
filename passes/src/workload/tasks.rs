//! Finds how a kernel's work is divided between its tiles, or between the blocks of its one nest.

use olc_ir::Expr;
use olc_ir::plan::{Buffer, Kernel, Loop, Nest, Op, Stage};

use super::sizes::Sizes;

/// Of more tiles or blocks than this, only so many are looked at.
const MOST_SAMPLES: i64 = 4096;
/// A prime, so that samples which lie this far apart fall in step with no axis.
const SAMPLE_STEP: i64 = 2_147_483_647;

/// Gives the amount of work in one run of a nest.
pub type Measure<'a> = dyn FnMut(&Nest, &Sizes) -> f64 + 'a;

/// The work in each of the parts that a kernel runs in.
pub struct Parts {
    pub count: i64,
    /// That of each in order, or of a sample if there are many.
    pub each: Vec<f64>,
    /// Whether data decides how much it is.
    pub is_guessed: bool,
    /// How much more a sliding tile has if its task starts with it.
    pub restart: f64,
}

impl Parts {
    pub fn total(&self) -> f64 {
        self.each.iter().sum::<f64>() * self.count as f64 / self.each.len().max(1) as f64
    }

    pub fn is_sampled(&self) -> bool {
        self.count > MOST_SAMPLES
    }

    /// Measures the parts of a `space`, each of which has a position along every axis of it.
    fn over(space: &[i64], mut measure: impl FnMut(&[i64]) -> f64) -> Self {
        let count = space.iter().fold(1_i64, |count, &size| count.saturating_mul(size.max(0)));
        let step = if count > MOST_SAMPLES { SAMPLE_STEP } else { 1 };
        let at = |sample: i64| {
            let mut number = sample * step % count;
            let mut position = vec![0; space.len()];
            for (digit, size) in position.iter_mut().zip(space).rev() {
                *digit = number % size;
                number /= size;
            }
            measure(&position)
        };
        Self { count, each: (0..count.min(MOST_SAMPLES)).map(at).collect(), is_guessed: false, restart: 0.0 }
    }

    /// The work of so many `runs` of sliding tiles.
    pub fn in_runs(&self, runs: usize) -> Vec<f64> {
        let scale = self.count as f64 / self.each.len().max(1) as f64;
        let edge = |run: usize| run * self.each.len() / runs;
        let work = |run: usize| scale * self.each[edge(run)..edge(run + 1)].iter().sum::<f64>();
        (0..runs).map(|run| work(run) + if run > 0 { self.restart } else { 0.0 }).collect()
    }
}

/// The blocks of a nest, which has so much `work` in all.
pub fn blocks(nest: &Nest, sizes: &Sizes, work: f64) -> Parts {
    let loops: Vec<&Loop> = nest.schedule.blocks.iter().map(|block| nest.loop_along(block.axis)).collect();
    let space: Vec<i64> = nest.block_counts().iter().map(|count| sizes.value(count)).collect();
    Parts::over(&space, |position| {
        loops.iter().zip(position).map(|(along, &block)| share(nest, along, block, sizes)).product::<f64>()
            * work
    })
}

/// The share of an axis that one of its blocks has. A vector takes as long however few of its lanes are used.
fn share(nest: &Nest, along: &Loop, block: i64, sizes: &Sizes) -> f64 {
    let Some(blocks) = &along.blocks else { return 1.0 };
    let vector = nest.schedule.vector.filter(|vector| vector.axis == along.axis);
    let lanes = vector.map_or(1.0, |vector| vector.lanes.into());
    let [first, end] =
        [&blocks.first, &blocks.end].map(|edge| sizes.amount(&edge.at(along.axis, &block.into())));
    let mut before = 0.0;
    let mut own = 0.0;
    let mut all = 0.0;
    for run in &along.runs {
        let count = sizes.amount(&run.count);
        let each = (run.size as f64 / lanes).ceil();
        own += each * ((end - before).min(count) - (first - before).max(0.0)).max(0.0);
        all += each * count;
        before += count;
    }
    own / all.max(1.0)
}

/// The tiles of a kernel's grid.
pub fn tiles(kernel: &Kernel, sizes: &Sizes, measure: &mut Measure) -> Parts {
    let space: Vec<i64> = kernel.grid.iter().map(|axis| sizes.value(&axis.count)).collect();
    let mut walk = Walk { sizes: sizes.clone(), measure, is_guessed: false };
    let mut tile = |position: &[i64], may_slide: bool| {
        kernel.grid.iter().zip(position).for_each(|(axis, &tile)| walk.sizes.set(axis.sym, tile));
        if let Some(slid) = kernel.slides() {
            walk.sizes.set(slid, (may_slide && position.last() > Some(&0)).into());
        }
        walk.stages(&kernel.stages)
    };
    let parts = Parts::over(&space, |position| tile(position, true));
    let middle: Vec<i64> = space.iter().map(|count| (count - 1).max(0) / 2).collect();
    let restart = kernel.slides().map_or(0.0, |_| tile(&middle, false) - tile(&middle, true));
    Parts { is_guessed: walk.is_guessed, restart, ..parts }
}

/// Goes through the stages of one tile.
struct Walk<'a, 'b> {
    sizes: Sizes,
    measure: &'a mut Measure<'b>,
    is_guessed: bool,
}

impl Walk<'_, '_> {
    fn stages(&mut self, stages: &[Stage]) -> f64 {
        let mut work = 0.0;
        for (position, stage) in stages.iter().enumerate() {
            match stage {
                Stage::Nest(nest) => work += (self.measure)(nest, &self.sizes),
                Stage::Routine(_) => {}
                Stage::Let { sym, value } => self.sizes.set(*sym, self.sizes.value(value)),
                Stage::Repeat { sym, count, stages } => {
                    let count = self.sizes.value(count);
                    let mut iteration = |number: i64| {
                        self.sizes.set(*sym, number);
                        self.stages(stages)
                    };
                    // The middle iteration stands for all but the last, which may be short.
                    if count > 1 {
                        work += iteration((count - 1) / 2) * (count - 1) as f64;
                    }
                    if count > 0 {
                        work += iteration(count - 1);
                    }
                }
                Stage::Bind { sym, buffer, position: element } => {
                    let stored =
                        stages[..position].iter().rev().find_map(|stage| stored(stage, *buffer, *element));
                    match stored.filter(|value| self.sizes.decide(value)) {
                        Some(value) => self.sizes.set(*sym, self.sizes.value(&value)),
                        None => {
                            self.sizes.forget(*sym);
                            self.is_guessed = true;
                        }
                    }
                }
            }
        }
        work
    }
}

/// The integer that a stage stores in an element of a buffer.
fn stored(stage: &Stage, buffer: Buffer, element: i32) -> Option<Expr> {
    let Stage::Nest(nest) = stage else { return None };
    let store =
        nest.body.stores.iter().find(|store| store.target == buffer && store.index == i64::from(element))?;
    match nest.body.op(store.value) {
        Op::Index(value) => Some(value.clone()),
        Op::Const(number) => Some(number.int().into()),
        _ => None,
    }
}
