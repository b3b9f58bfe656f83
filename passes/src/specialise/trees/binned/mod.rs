//! Lays trees out for the routine that takes [a block of rows](ForestBlock) through them, with a byte for each row.
//!
//! Trees are cut into [`pieces`] whose leaves a byte can number. Their thresholds become [`bins`], and their leaves
//! [`votes`].

mod bins;
mod look_ups;
mod pieces;
mod votes;

use olc_ir::DType;
use olc_ir::graph::forest::{Forest, Link};
use olc_ir::plan::{ColumnRecord, ForestBlock, TestRecord, TreeRecord};

use self::bins::Bins;
use self::look_ups::LookUps;
use self::pieces::{Piece, Step};
use self::votes::Votes;
use super::leaves::MAX_WEIGHTS;
use super::scan::Words;
use super::splits::Splits;
use super::symmetric::Symmetric;

/// With more, the totals of a block outgrow the caches.
const MAX_TARGETS: usize = 1024;

/// Whether the routine is the best way through each tree, given how many probes are scanned in one step of a walk.
/// Like a scan it tries every probe, and it is quicker than one for any number of rows.
pub(super) fn choose(splits: &Splits, roots: &[Link], targets: usize, probes_per_step: usize) -> Vec<bool> {
    let mut weights_left = if targets <= MAX_TARGETS { MAX_WEIGHTS } else { 0 };
    let mut is_best = |root: Link| {
        let size = splits.size(root);
        let pays = Words::pays(size, probes_per_step);
        let suits = !size.has_sets && (pays || Symmetric::new(splits, root).is_some());
        let left = weights_left.checked_sub(size.leaves.saturating_mul(ForestBlock::pitch(targets)));
        let Some(left) = left.filter(|_| suits) else { return false };
        weights_left = left;
        true
    };
    roots.iter().map(|&root| is_best(root)).collect()
}

/// The constants of a [`ForestBlock`].
pub struct Tables {
    pub columns: Vec<ColumnRecord>,
    pub trees: Vec<TreeRecord>,
    pub tests: Vec<TestRecord>,
    pub look_ups: Vec<i32>,
    pub weight_rows: Option<Vec<f64>>,
    /// How many gates a tree needs at most.
    pub gates: usize,
}

impl Tables {
    /// All the trees of `forest` must have been [chosen](choose).
    pub fn new(forest: &Forest, targets: usize) -> Self {
        let splits = Splits::new(forest, DType::F32);
        let idle = forest.leaves.len();
        let mut pieces: Vec<Piece> =
            forest.roots.iter().flat_map(|&root| Piece::cut(&splits, root, idle)).collect();
        // Neighbours of one size take the same branches in the routine's loops.
        pieces.sort_by_key(|piece| (piece.is_symmetric, piece.steps.len()));
        let mut look_ups = LookUps::default();
        let probes = pieces.iter().flat_map(|piece| &piece.steps).map(|step| step.probe);
        let bins = Bins::new(&splits.columns, probes, &mut look_ups);
        let mut votes = Votes::new(forest, &pieces, targets);
        if votes.are_rows() {
            pieces.resize_with(pieces.len().next_multiple_of(ForestBlock::BATCH), || Piece::idle(idle));
        }
        let mut tests = Vec::new();
        let mut trees = Vec::new();
        for piece in &pieces {
            let first_test = tests.len() as i32;
            tests.extend(piece.steps.iter().map(|step| test(step, &bins)));
            let tree = TreeRecord {
                first_test,
                end_test: tests.len() as i32,
                symmetric: piece.is_symmetric.into(),
                ..votes.add(piece, &mut look_ups)
            };
            trees.push(tree);
        }
        let gated = pieces.iter().filter(|piece| !piece.is_symmetric);
        Self {
            columns: bins.records,
            trees,
            tests,
            look_ups: look_ups.finish(),
            weight_rows: votes.finish(),
            gates: 1 + gated.map(|piece| piece.steps.len()).max().unwrap_or(0),
        }
    }
}

fn test(step: &Step, bins: &Bins) -> TestRecord {
    let place = bins.place(step.probe);
    let repeated = |byte: u8| i32::from_le_bytes([byte; 4]);
    TestRecord {
        column: (place.column * ForestBlock::ROWS) as i32,
        threshold: repeated(ForestBlock::byte_of_bin(place.bin)),
        gate: (step.gate * ForestBlock::ROWS) as i32,
        leaf: repeated(step.leaf),
    }
}
