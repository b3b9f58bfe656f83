//! Cuts a tree into trees that each have few enough leaves for a look-up, and whose votes add up to its own.
//!
//! A piece has a run of the tree's leaves and the branches above them. The leaves before that run are one idle leaf to
//! it, and so are those after.

use std::ops::Range;

use olc_ir::graph::forest::Link;
use olc_ir::plan::ForestBlock;

use crate::specialise::trees::keys::Probe;
use crate::specialise::trees::splits::Splits;
use crate::specialise::trees::symmetric::Symmetric;

/// The gate that is open for every row.
const OPEN: usize = 0;

/// See [`TestRecord`](olc_ir::plan::TestRecord).
pub struct Step {
    pub probe: Probe,
    pub gate: usize,
    pub leaf: u8,
}

pub struct Piece {
    pub steps: Vec<Step>,
    /// From low to high.
    pub leaves: Vec<usize>,
    pub is_symmetric: bool,
}

impl Piece {
    /// A tree of one leaf.
    pub fn idle(leaf: usize) -> Self {
        Self { steps: Vec::new(), leaves: vec![leaf], is_symmetric: true }
    }

    /// The leaf `idle` gives nothing. A symmetric tree stays whole.
    pub fn cut(splits: &Splits, root: Link, idle: usize) -> Vec<Self> {
        if let Some(Symmetric { levels, leaves }) = Symmetric::new(splits, root) {
            let steps = levels.into_iter().map(|probe| Step { probe, gate: OPEN, leaf: 0 }).collect();
            return vec![Self { steps, leaves, is_symmetric: true }];
        }
        let total = splits.size(root).leaves;
        let count =
            if total <= ForestBlock::MAX_LOOK_UP { 1 } else { total.div_ceil(ForestBlock::MAX_LOOK_UP - 2) };
        let piece = |number: usize| {
            let run = total * number / count..total * (number + 1) / count;
            let before = usize::from(run.start > 0);
            let after = usize::from(run.end < total);
            let mut cutter = Cutter { splits, run, before, steps: Vec::new(), leaves: vec![idle; before] };
            cutter.add(root, 0, OPEN);
            cutter.leaves.extend(std::iter::repeat_n(idle, after));
            Self { steps: cutter.steps, leaves: cutter.leaves, is_symmetric: false }
        };
        (0..count).map(piece).collect()
    }
}

struct Cutter<'a> {
    splits: &'a Splits,
    /// The positions of the piece's leaves in the tree.
    run: Range<usize>,
    /// How many idle leaves come before them.
    before: usize,
    steps: Vec<Step>,
    leaves: Vec<usize>,
}

impl Cutter<'_> {
    /// Adds what lies under `link`, whose first leaf has the position `start`.
    ///
    /// A gate need not close for the rows that an earlier test sends higher, since they get a greater leaf from that.
    fn add(&mut self, link: Link, start: usize, gate: usize) {
        if start >= self.run.end || start + self.splits.size(link).leaves <= self.run.start {
            return;
        }
        let split = match link {
            Link::Leaf(leaf) => return self.leaves.push(leaf),
            Link::Branch(branch) => self.splits.split(branch),
        };
        let middle = start + self.splits.size(split.low).leaves;
        let leaf = (middle.min(self.run.end) + self.before).saturating_sub(self.run.start);
        self.steps.push(Step { probe: split.probes[0], gate, leaf: leaf as u8 });
        let own_gate = self.steps.len();
        self.add(split.low, start, gate);
        self.add(split.high, middle, own_gate);
    }
}
