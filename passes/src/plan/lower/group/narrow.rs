//! How far a tile must reach along its levels, for each link to work as fast as it does alone.
//!
//! A chain's levels follow the layout of one tensor, and another link may have one of them innermost.

use olc_ir::graph::Value;
use olc_ir::{Axis, Expr, Machine};

use super::chain::{Chain, Link};
use super::tiling::Tiling;
use crate::plan::layout::LaidOut;
use crate::typical::Typical;

/// For each level, the fewest positions that each link needs.
pub struct LeastSteps(Vec<Vec<f64>>);

impl LeastSteps {
    pub fn new(laid_out: &LaidOut, typical: &Typical, machine: &Machine, chain: &Chain) -> Self {
        let is_private =
            |tensor| chain.private().any(|(_, passed)| [passed.tensor, passed.holder()].contains(&tensor));
        // A tile that takes a part of each line leaves the rest to the next along that level, by when the line is gone.
        let fills_lines = |link: &Link, level: usize| {
            let axis = link.axes[level];
            let reads = link.compute.reads().map(|(_, tensor, index)| (tensor, index));
            let stores = link.compute.stores.iter().map(|store| (store.target, &store.index[..]));
            let steps: f64 = (0..=level).map(|outer| typical.size(link.extent(outer))).product();
            let lines = |tensor: Value| typical.size(&laid_out.graph.values[tensor].count()) / steps;
            let is_far = |tensor| lines(tensor) * Machine::CACHE_LINE as f64 > machine.l1 as f64;
            let positions = |(tensor, index): (Value, &[Expr])| {
                // A stride that is open is the length of a row, or more.
                let stride = laid_out.view(tensor).address(index).stride(axis)?.as_const()?.abs() as f64;
                let bytes = stride * laid_out.graph.values[tensor].dtype.bytes() as f64;
                (bytes > 0.0).then(|| Machine::CACHE_LINE as f64 / bytes)
            };
            let outside = reads.chain(stores).filter(|&(tensor, _)| !is_private(tensor) && is_far(tensor));
            outside.filter_map(positions).fold(1.0, f64::max)
        };
        let least = |level: usize, link: &Link| {
            let features =
                if is_feature_axis(laid_out, link, link.axes[level]) { machine.lanes(4) } else { 1 };
            fills_lines(link, level).max(features as f64).min(typical.size(link.extent(level)))
        };
        let of_level = |level| chain.links().iter().map(|link| least(level, link)).collect();
        Self((0..chain.levels()).map(of_level).collect())
    }

    pub fn are_taken_by(&self, tiling: &Tiling) -> bool {
        let mut pairs = self.0.iter().zip(&tiling.bands).flat_map(|(least, bands)| least.iter().zip(bands));
        pairs.all(|(&least, band)| band.step as f64 >= least.floor())
    }
}

/// Whether `axis` picks the weights of a product and nothing that they multiply, which is then read once for all of it.
fn is_feature_axis(laid_out: &LaidOut, link: &Link, axis: Axis) -> bool {
    let uses = |index: &[Expr], axis: Axis| index.iter().any(|at| at.uses(axis));
    link.compute.folds().filter(|(_, fold)| fold.kind.is_dot()).any(|(_, fold)| {
        let summed = link.compute.reads().filter(|(.., index)| fold.axes.iter().any(|&own| uses(index, own)));
        let mut moving = summed.filter(|(.., index)| uses(index, axis)).peekable();
        moving.peek().is_some() && moving.all(|(_, tensor, _)| laid_out.graph.is_constant(tensor))
    })
}
