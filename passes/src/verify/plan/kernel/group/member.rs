//! One member of a group: that the tiles have all its points, and that its nest does those of the present one.

use olc_ir::graph::Compute;
use olc_ir::plan::{Cut, Group, Kernel, Member};
use olc_ir::{Axis, Expr};

use super::Tile;
use super::stages::Staged;
use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::nest::{self, Share, Shares};
use crate::verify::plan::views;
use crate::verify::prover::exact;

/// A member in the present tile. Each list has an entry for each axis of the grid.
pub struct Part<'a> {
    pub compute: &'a Compute,
    pub cuts: &'a [Cut],
    pub staged: &'a Staged<'a>,
    /// The box of points that it works out, before that is cut to the index space. Those of its bands that come
    /// before the box were worked out by the tile before.
    pub fresh: Vec<Share>,
    /// What is left of the box, as its nest knows it.
    shares: Vec<Share>,
}

/// Claims that the tiles have every point of the member, and no point twice, if it writes outside the scratch.
pub fn covers(
    judge: &mut Judge,
    kernel: &Kernel,
    group: &Group,
    member: &Member,
    compute: &Compute,
) -> Verdict {
    let is_distinct = |(n, cut): (usize, &Cut)| {
        compute.axes.contains(&cut.axis) && member.cuts[..n].iter().all(|other| other.axis != cut.axis)
    };
    let advances = member.cuts.iter().all(|cut| cut.band.step > 0 && cut.band.span > 0);
    let is_tiled = !compute.is_update() && advances && member.cuts.iter().enumerate().all(is_distinct);
    ensure!(is_tiled, Coverage, "{} cannot be cut into its tiles", member.node);
    if compute.outputs().all(|tensor| group.views.contains_key(&tensor)) {
        return Ok(());
    }
    for (grid, &Cut { axis, band, .. }) in kernel.grid.iter().zip(&member.cuts) {
        ensure!(band.span <= band.step, NoRaces, "two tiles write the same rows of {}", member.node);
        ensure!(
            band.span == band.step && band.first <= 0,
            Coverage,
            "no tile has some rows of {}",
            member.node
        );
        let rows = &grid.count * band.step + band.first;
        judge.at_most(Coverage, "the number of rows", &compute.extents[axis], &rows)?;
    }
    Ok(())
}

impl<'a> Part<'a> {
    /// Claims that the member's cuts are its bands, as far as those exist and are new.
    pub fn new(
        judge: &mut Judge,
        compute: &'a Compute,
        member: &'a Member,
        staged: &'a Staged<'a>,
        tile: &Tile,
    ) -> Verdict<Self> {
        let mut part = Self { compute, cuts: &member.cuts, staged, fresh: Vec::new(), shares: Vec::new() };
        for (n, cut) in member.cuts.iter().enumerate() {
            let band = cut.band;
            let old = tile.slid_along(n).map_or(Expr::ZERO, |slid| slid * (band.span - band.step).max(0));
            let start = Expr::from(tile.position[n]) * band.step + band.first + &old;
            let fresh = Share { start, extent: -old + band.span };
            let first = exact::max(&fresh.start, 0);
            let end = exact::min(&fresh.start + &fresh.extent, &compute.extents[cut.axis]);
            let share = Share { start: judge.size(&cut.start), extent: judge.size(&cut.extent) };
            is_share(judge, &share, &Share { extent: exact::max(end - &first, 0), start: first })?;
            part.fresh.push(fresh);
            part.shares.push(share);
        }
        Ok(part)
    }

    pub fn axis(&self, n: usize) -> Axis {
        self.cuts[n].axis
    }

    /// Claims that its nest does its points in the tile, and in the present strip of each loop that it is in.
    pub fn is_stage(&self, judge: &mut Judge, group: &Group) -> Verdict {
        let plan = judge.plan;
        judge.scoped(|judge| {
            let mut own = self.shares.clone();
            for each in &self.staged.loops {
                let Some(whole) = own.get_mut(each.axis) else {
                    reject!(Coverage, "its strips lie along no axis")
                };
                let [extent, count] = [&whole.extent, &each.count].map(|bound| judge.points.reveal(bound));
                judge.at_most(Coverage, "the positions in a tile", &extent, &(&count * each.size))?;
                judge.points.assume(count - 1 - each.number);
                let before = Expr::from(each.number) * each.size;
                let extent = exact::max(exact::min(&whole.extent - &before, each.size), 0);
                is_share(judge, &each.share, &Share { start: &whole.start + before, extent })?;
                *whole = each.share.clone();
            }
            let mut shares = Shares::new();
            for (cut, share) in self.cuts.iter().zip(own) {
                // A share ends with its axis, unless it is empty. Its symbols would hide that.
                if [&share.start, &share.extent].iter().any(|&bound| judge.points.reveal(bound) != *bound) {
                    let last = exact::max(&self.compute.extents[cut.axis], &share.start);
                    judge.points.assume(last - &share.start - &share.extent);
                }
                shares[cut.axis] = Some(share);
            }
            let view = |tensor| group.views.get(&tensor).map_or_else(|| views::of(plan, tensor), Ok);
            nest::carries_out(judge, self.staged.nest, &views::unscheduled(self.compute, view)?, &shares)
        })
    }
}

fn is_share(judge: &mut Judge, share: &Share, wanted: &Share) -> Verdict {
    let pairs = [
        ("the first position of a tile", [&share.start, &wanted.start]),
        ("the number of positions in a tile", [&share.extent, &wanted.extent]),
    ];
    pairs.into_iter().try_for_each(|(what, bounds)| {
        let [own, wanted] = bounds.map(|bound| judge.points.reveal(bound));
        judge.equal(Coverage, what, &own, &wanted)
    })
}
