//! Sorts the thresholds of each column of keys, so that a row's place among them fits a byte.
//!
//! A column with more thresholds than that becomes several.

use olc_ir::plan::{ColumnRecord, ForestBlock};
use rustc_hash::FxHashMap;

use super::look_ups::LookUps;
use crate::specialise::trees::keys::{Columns, Probe};

const MAX_THRESHOLDS: usize = (1 << ForestBlock::MAX_LEVELS) - 1;

/// A probe holds where the bin of this column is above this one.
#[derive(Clone, Copy)]
pub struct Place {
    pub column: usize,
    pub bin: u8,
}

pub struct Bins {
    /// Those of one feature are neighbours.
    pub records: Vec<ColumnRecord>,
    places: FxHashMap<Probe, Place>,
}

impl Bins {
    pub fn new(columns: &Columns, probes: impl Iterator<Item = Probe>, look_ups: &mut LookUps) -> Self {
        let mut probes: Vec<Probe> = probes.collect();
        probes.sort_unstable_by_key(|probe| (columns.numeric(probe.column), probe.threshold));
        probes.dedup();
        let mut bins = Self { records: Vec::new(), places: FxHashMap::default() };
        for own in probes.chunk_by(|a, b| a.column == b.column).flat_map(|all| all.chunks(MAX_THRESHOLDS)) {
            let column = bins.records.len();
            bins.places
                .extend(own.iter().zip(0..u8::MAX).map(|(&probe, bin)| (probe, Place { column, bin })));
            let source = columns.numeric(own[0].column);
            let levels = own.len().ilog2() + 1;
            let feature = source.feature as i32;
            bins.records.push(ColumnRecord {
                feature,
                nan: source.nan,
                levels: levels as i32,
                table: look_ups.next(),
            });
            // No key is above the padding.
            let threshold = |position: usize| own.get(position).map_or(i32::MAX, |probe| probe.threshold);
            for level in 0..levels {
                let span = 1 << (levels - level);
                let middles: Vec<i32> =
                    (0..1 << level).map(|node| threshold(node * span + span / 2 - 1)).collect();
                look_ups.add(&middles);
            }
        }
        bins
    }

    pub fn place(&self, probe: Probe) -> Place {
        self.places[&probe]
    }
}
