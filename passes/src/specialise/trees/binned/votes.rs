//! Lays out what the leaves give: as a look-up of weights for each target of a tree, or as rows of weights if that is
//! quicker.

use std::ops::Range;

use olc_ir::DType;
use olc_ir::graph::FoldKind;
use olc_ir::graph::forest::Forest;
use olc_ir::plan::{ForestBlock, TreeRecord};
use rustc_hash::FxHashMap;

use super::look_ups::{LookUps, chunks};
use super::pieces::Piece;
use crate::specialise::trees::leaves::{Shares, all_shares};

/// The costs for one vector of bytes, in instructions: of putting words together and using them, and of each chunk
/// of a look-up.
const WORDS_COST: usize = 16;
const CHUNK_COST: usize = 9;
/// The same of one load for each row. A row of weights takes one for its offset, and one for each few weights.
const LOADS_COST: usize = 55;
const WEIGHTS_PER_LOAD: usize = 8;

pub struct Votes {
    /// For each leaf of the forest, and last for the idle one.
    shares: Vec<Shares>,
    targets: usize,
    rows: Option<WeightRows>,
}

struct WeightRows {
    weights: Vec<f64>,
    pitch: usize,
    /// The offsets of the rows that look-ups point to, which equal leaves share.
    offsets: FxHashMap<Shares, i32>,
}

impl WeightRows {
    /// The offset of the row that is added next, in bytes.
    fn next(&self) -> i32 {
        (self.weights.len() * size_of::<f32>()) as i32
    }

    fn add(&mut self, shares: &Shares) {
        let start = self.weights.len();
        self.weights.resize(start + self.pitch, 0.0);
        shares.iter().for_each(|share| self.weights[start + share.target] = share.weight.float());
    }

    fn offset_of(&mut self, shares: &Shares) -> i32 {
        if !self.offsets.contains_key(shares) {
            self.offsets.insert(shares.clone(), self.next());
            self.add(shares);
        }
        self.offsets[shares]
    }
}

impl Votes {
    pub fn new(forest: &Forest, pieces: &[Piece], targets: usize) -> Self {
        let shares = all_shares(forest, FoldKind::Sum, DType::F32);
        let look_up = |piece: &Piece| WORDS_COST + CHUNK_COST * chunks(piece.leaves.len());
        let by_look_ups: usize =
            pieces.iter().map(|piece| voted(&shares, piece).len() * look_up(piece)).sum();
        let loads = LOADS_COST * (1 + targets.div_ceil(WEIGHTS_PER_LOAD));
        let offsets = |piece: &Piece| if piece.is_symmetric { WORDS_COST } else { look_up(piece) };
        let by_rows: usize = pieces.iter().map(|piece| offsets(piece) + loads).sum();
        let fit_look_ups = pieces.iter().all(|piece| piece.leaves.len() <= ForestBlock::MAX_LOOK_UP);
        let rows = (by_rows < by_look_ups || !fit_look_ups).then(|| WeightRows {
            weights: Vec::new(),
            pitch: ForestBlock::pitch(targets),
            offsets: FxHashMap::default(),
        });
        Self { shares, targets, rows }
    }

    pub fn are_rows(&self) -> bool {
        self.rows.is_some()
    }

    /// Lays out the leaves of `piece`, and returns a record whose fields say where.
    pub fn add(&mut self, piece: &Piece, look_ups: &mut LookUps) -> TreeRecord {
        let leaves = piece.leaves.iter().map(|&leaf| &self.shares[leaf]);
        let looked_up = TreeRecord {
            table: look_ups.next(),
            chunks: chunks(leaves.len()) as i32,
            ..TreeRecord::default()
        };
        match &mut self.rows {
            Some(rows) if piece.is_symmetric => {
                let table = rows.next();
                leaves.for_each(|shares| rows.add(shares));
                TreeRecord { table, ..TreeRecord::default() }
            }
            Some(rows) => {
                look_ups.add(&leaves.map(|shares| rows.offset_of(shares)).collect::<Vec<_>>());
                looked_up
            }
            None => {
                let targets = voted(&self.shares, piece);
                for target in targets.clone() {
                    let bits = |shares: &Shares| {
                        let share = shares.iter().find(|share| share.target == target);
                        share.map_or(0, |share| share.weight.encode(DType::F32) as i32)
                    };
                    look_ups.add(&leaves.clone().map(bits).collect::<Vec<_>>());
                }
                TreeRecord { first_target: targets.start as i32, end_target: targets.end as i32, ..looked_up }
            }
        }
    }

    /// The rows of weights, if there are any.
    pub fn finish(self) -> Option<Vec<f64>> {
        let mut weights = self.rows?.weights;
        weights.resize(weights.len() + ForestBlock::span(self.targets), 0.0);
        Some(weights)
    }
}

/// The targets from the least that `piece` votes for to the greatest.
fn voted(shares: &[Shares], piece: &Piece) -> Range<usize> {
    let targets = piece.leaves.iter().flat_map(|&leaf| &shares[leaf]).map(|share| share.target);
    targets.clone().min().unwrap_or(0)..targets.max().map_or(0, |last| last + 1)
}
