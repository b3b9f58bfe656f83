//! Infers the positions that each link of a chain must work out, from those of the last.

use olc_ir::plan::Band;

use super::chain::{Chain, Passed};

/// The most positions that a tile may need for every link to move by whole rows.
const MAX_UNIT: i64 = 128;

/// The least band that holds both, if they move together.
pub fn union(a: Band, b: Band) -> Option<Band> {
    let first = a.first.min(b.first);
    (a.step == b.step).then_some(Band { step: a.step, first, span: a.end().max(b.end()) - first })
}

impl Passed {
    /// The rows that are read of it along `level`, where `band` gives that of the link so far after its maker.
    pub fn needed(&self, level: usize, band: impl Fn(usize) -> Band) -> Option<Band> {
        let mut rows = self.reads.iter().map(|read| read.footprints[level].read_by(band(read.distance)));
        let first = rows.next()?;
        rows.fold(first, |all, own| union(all?, own?))
    }

    /// The rows that its maker writes along `level`, when that has `band`.
    pub fn written(&self, level: usize, band: Band) -> Band {
        let rows = self.sides[level].rows;
        Band { step: rows * band.step, first: rows * band.first, span: rows * band.span }
    }
}

/// The positions that write the `needed` rows, if each writes so many.
fn writing(needed: Band, rows: i64) -> Option<Band> {
    let first = needed.first.div_euclid(rows);
    let span = (needed.end() - 1).div_euclid(rows) + 1 - first;
    (needed.step % rows == 0).then_some(Band { step: needed.step / rows, first, span })
}

/// A band that holds `needed`, and whose tiles have each position once.
fn exact(needed: Band) -> Option<Band> {
    let band = Band { step: needed.step, first: needed.first.min(0), span: needed.step };
    (needed.end() <= band.end()).then_some(band)
}

impl Chain<'_> {
    /// What each link must work out along `level` for the last one to have `size` positions.
    pub fn bands(&self, level: usize, size: i64) -> Option<Vec<Band>> {
        let links = self.links();
        let mut bands = vec![Band { step: size, first: 0, span: size }; links.len()];
        for (maker, link) in links.iter().enumerate().rev().skip(1) {
            let mut own = link.passed.iter().map(|passed| {
                writing(passed.needed(level, |distance| bands[maker + distance])?, passed.sides[level].rows)
            });
            let first = own.next()?;
            let needed = own.fold(first, |all, own| union(all?, own?))?;
            // What outlives the group must be written exactly once.
            bands[maker] = if link.escapes { exact(needed)? } else { needed };
        }
        Some(bands)
    }

    /// The least size of a tile along `level`. The others are its multiples.
    pub fn unit(&self, level: usize) -> Option<i64> {
        (1..=MAX_UNIT).find(|&size| self.bands(level, size).is_some())
    }
}
