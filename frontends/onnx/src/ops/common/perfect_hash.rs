//! A perfect hash of constant 64-bit keys, by hashing and displacing.
//!
//! Keys fall into small buckets, each of which has a multiplier that sends its keys to slots of their own.
//! A look-up is two loads, and has no loop.

use std::cmp::Reverse;

use olc_ir::graph::{Builder, Term, Value};
use olc_ir::{DType, Tensor};

/// 2^64 over the golden ratio.
const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;
const KEYS_PER_BUCKET: usize = 2;
/// The multipliers that are tried for one bucket. Half the slots stay free, so a few are enough.
const MAX_TRIES: usize = 1 << 12;

pub struct PerfectHash {
    multipliers: Vec<u64>,
    /// The position of each slot's key.
    slots: Vec<Option<usize>>,
}

/// A [`PerfectHash`] as constants of a graph.
#[derive(Clone, Copy)]
pub struct HashTables {
    multipliers: Value,
    slots: Value,
}

/// The shift that leaves a hash's highest bits as a position in a table whose length is a power of two.
fn shift_for(length: usize) -> u32 {
    u64::BITS - length.ilog2()
}

impl PerfectHash {
    /// `None` if two keys are equal, or if no multiplier parts those of some bucket.
    pub fn new(keys: &[u64]) -> Option<Self> {
        let scrambled: Vec<u64> = keys.iter().map(|key| (key ^ key >> 32).wrapping_mul(SCRAMBLER)).collect();
        let mut buckets = vec![Vec::new(); (keys.len() / KEYS_PER_BUCKET).max(2).next_power_of_two()];
        let bucket_shift = shift_for(buckets.len());
        for (position, key) in scrambled.iter().enumerate() {
            buckets[(key >> bucket_shift) as usize].push(position);
        }
        let mut largest_first: Vec<usize> = (0..buckets.len()).collect();
        largest_first.sort_by_key(|&bucket| Reverse(buckets[bucket].len()));

        let slots = vec![None; (2 * keys.len()).max(2).next_power_of_two()];
        let mut hash = Self { multipliers: vec![0; buckets.len()], slots };
        let mut random = fastrand::Rng::with_seed(0);
        for bucket in largest_first {
            let mut tried = std::iter::repeat_with(|| random.u64(..) | 1).take(MAX_TRIES);
            hash.multipliers[bucket] = tried.find(|&each| hash.place(&scrambled, &buckets[bucket], each))?;
        }
        Some(hash)
    }

    /// Gives slots to the keys at `positions` and returns true, or else to none of them.
    fn place(&mut self, scrambled: &[u64], positions: &[usize], multiplier: u64) -> bool {
        let shift = shift_for(self.slots.len());
        let slot =
            |position: usize| ((scrambled[position] ^ multiplier).wrapping_mul(multiplier) >> shift) as usize;
        for (placed, &position) in positions.iter().enumerate() {
            if self.slots[slot(position)].is_some() {
                positions[..placed].iter().for_each(|&earlier| self.slots[slot(earlier)] = None);
                return false;
            }
            self.slots[slot(position)] = Some(position);
        }
        true
    }

    pub fn define(&self, b: &mut Builder) -> HashTables {
        let multipliers = self.multipliers.iter().map(|&multiplier| multiplier as i64);
        let slots = self.slots.iter().map(|position| position.unwrap_or(0) as i64);
        HashTables {
            multipliers: b.constant(Tensor::from_ints(DType::U64, &[self.multipliers.len()], multipliers)),
            slots: b.constant(Tensor::from_ints(DType::I32, &[self.slots.len()], slots)),
        }
    }
}

impl HashTables {
    /// The `i32` position of the only key that a `u64` may equal.
    pub fn candidate<'a>(self, sought: Term<'a>) -> Term<'a> {
        let scope = sought.scope();
        let entry = |table: Value, hash: Term<'a>| {
            let shift = shift_for(scope.shape(table)[0].offset() as usize);
            scope.read(table, &[(hash >> i64::from(shift)).as_index()])
        };
        let scrambled = (sought ^ (sought >> 32)) * SCRAMBLER as i64;
        let multiplier = entry(self.multipliers, scrambled);
        entry(self.slots, (scrambled ^ multiplier) * multiplier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regular_keys_are_parted_and_equal_ones_are_not() {
        for stride in [1, 11_901, 1 << 16, 1 << 32, 1 << 48, u64::MAX] {
            let keys: Vec<u64> = (0..4096).map(|step| stride.wrapping_mul(step)).collect();
            let hash = PerfectHash::new(&keys).unwrap();
            assert_eq!(hash.slots.iter().flatten().count(), keys.len());
        }
        assert!(PerfectHash::new(&[1, 2, 1]).is_none());
    }
}
