//! Runs along a row of pixels and its few channels as one axis, where only the borders kept the two apart.
//!
//! A stencil over interleaved channels then loads whole vectors, with its taps a pixel apart, and shuffles nothing.

use olc_ir::plan::{Body, Kernel, Op};
use olc_ir::{Axis, Expr};

use super::draft::Draft;
use super::normalise::merge_with_digits;
use crate::lanes;
use crate::plan::borders::{Borders, Sample, Samples};

/// The nests of `kernel` must not have been scheduled.
pub fn merge(kernel: &mut Kernel) {
    let middle = Samples::of(kernel).middle;
    for nest in kernel.nests_mut() {
        if let &[.., pixels, channels] = &nest.body.axes[..]
            && is_flat(&nest.body, &middle, [pixels, channels])
        {
            let draft = Draft { body: nest.body.clone(), origin: nest.origin.clone() };
            *nest = merge_with_digits(draft, [pixels, channels]).into_nest();
        }
    }
}

/// Whether every address steps through the two axes as through one, away from the borders.
fn is_flat(body: &Body, middle: &Sample, [pixels, channels]: [Axis; 2]) -> bool {
    if body.is_update() || !lanes::is_channels(&body.extents[channels]) {
        return false;
    }
    let borders = Borders::of(body, middle);
    let is_linear = |address: &Expr| {
        let steady = borders.steady(address);
        let near = steady.stride(channels).filter(|near| *near == 0 || *near == 1);
        near.is_some_and(|near| steady.stride(pixels) == Some(near * &body.extents[channels]))
    };
    let is_border = |guard: &Expr| {
        !guard.uses(channels) && guard.stride(pixels).is_some_and(|slope| slope.as_const().is_some())
    };
    let dependence = body.dependence();
    let is_uniform = |scalar| [pixels, channels].iter().all(|&axis| !dependence.of(scalar).contains(axis));
    let suits = |(scalar, op): (_, &Op)| match op {
        Op::Read(_, address) => is_linear(address) && op.operands().into_iter().all(is_uniform),
        Op::When { .. } | Op::Fold(_) => op.exprs().iter().all(is_border),
        Op::Index(_) | Op::Checked { .. } | Op::Word(_) => is_uniform(scalar),
        _ => true,
    };
    body.ops().all(suits)
        && body.stores.iter().all(|store| is_linear(&store.index) && store.guards.iter().all(is_border))
}
