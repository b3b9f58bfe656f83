//! Symbols, each of which carries what is known of its value in every run.

use std::fmt;
use std::num::NonZeroU16;

/// A number that is known when the model runs: an open dimension, or one read from data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sym {
    pub id: u32,
    /// Whether it may be negative.
    pub signed: bool,
    /// Only an input's size has one, which the entry point checks, and a derived symbol or a tile's, of which it is proved.
    pub range: SizeRange,
    /// What the cost model takes it to be, if a front end has a better guess than for any size. No result depends on it.
    pub guess: Option<NonZeroU16>,
}

impl Sym {
    /// One with no range.
    pub const fn new(id: u32, signed: bool) -> Self {
        Self { id, signed, range: SizeRange::ANY, guess: None }
    }

    pub fn has_range(self) -> bool {
        self.range != SizeRange::ANY
    }
}

/// The values that a size may have, of which there is at least one. It prints as in `1..32`, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SizeRange {
    least: u32,
    most: u32,
}

impl SizeRange {
    /// Stands for no greatest value. The ends are narrow since every atom of every expression has room for them.
    const ENDLESS: u32 = u32::MAX;
    /// The greatest number that an end can be.
    pub const MAX_END: i64 = Self::ENDLESS as i64 - 1;
    pub const ANY: Self = Self { least: 0, most: Self::ENDLESS };

    /// `None` if it would be empty, or if an end is negative or above [`Self::MAX_END`].
    pub fn new(least: i64, most: Option<i64>) -> Option<Self> {
        let end = |end: i64| u32::try_from(end).ok().filter(|&end| end != Self::ENDLESS);
        let range = Self { least: end(least)?, most: most.map_or(Some(Self::ENDLESS), end)? };
        Some(range).filter(|range| range.least <= range.most)
    }

    /// The narrowest range that has every size from `low` to `high`.
    pub fn around(low: i64, high: i64) -> Self {
        let least = low.clamp(0, Self::MAX_END) as u32;
        Self { least, most: high.clamp(least.into(), Self::ENDLESS.into()) as u32 }
    }

    pub fn least(self) -> i64 {
        self.least.into()
    }

    pub fn most(self) -> Option<i64> {
        (self.most != Self::ENDLESS).then_some(self.most.into())
    }

    /// Its value that is nearest to `size`.
    pub fn nearest(self, size: i64) -> i64 {
        size.clamp(self.least(), self.most().unwrap_or(i64::MAX))
    }

    pub fn contains(self, size: i64) -> bool {
        self.nearest(size) == size
    }

    /// The words that follow "must be", as in "from 1 to 32".
    pub fn in_words(self) -> String {
        match (self.least, self.most()) {
            (least, None) => format!("at least {least}"),
            (0, Some(most)) => format!("at most {most}"),
            (least, Some(most)) => format!("from {least} to {most}"),
        }
    }
}

impl fmt::Display for SizeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..", self.least)?;
        self.most().iter().try_for_each(|most| write!(f, "{most}"))
    }
}
