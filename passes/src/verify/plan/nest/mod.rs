//! One nest: that its loops run each point of its body once, and that its body is its unscheduled form.

mod compare;
mod digits;
mod lanes;
mod loops;
mod packed;
mod tails;
mod terms;
mod update;

pub use compare::Comparison;
pub use digits::{Digits, Frame, Share, Shares, share_of};
use olc_ir::plan::{Body, Nest, Origin};
pub use packed::packing;
pub use terms::{Stored, Terms, Translation};
pub use update::{Tasks, keeps_order};

use super::claims::{Judge, Verdict, ensure};

/// Checks how `nest` runs its body. Returns that body with the sources of its packed reads in their place.
pub fn runs_body(judge: &mut Judge, nest: &Nest) -> Verdict<Body> {
    judge.scoped(|judge| {
        let point = judge.any_point(&nest.body.extents);
        loops::check(judge, nest, &point)?;
        nest.body
            .axes
            .iter()
            .filter_map(|&axis| point[axis].as_axis())
            .for_each(|axis| judge.points.enter(axis));
        lanes::check(judge, nest, &point)?;
        packed::check_widened(judge, nest, &point)?;
        packed::unpack(judge, nest, &point)
    })
}

/// Claims that `body` does at its points what `form` does at those of its `shares`.
pub fn is_form(judge: &mut Judge, body: &Body, origin: &Origin, form: &Body, shares: &Shares) -> Verdict {
    ensure!(body.is_update() == form.is_update(), Coverage, "only one of its two forms is an update");
    judge.scoped(|judge| {
        let digits = Digits::new(judge, body, origin)?;
        let frame = digits.frame(judge, form, shares, &form.axes)?;
        digits.runs_over(&frame, &form.axes)?;
        digits.enter(judge);
        let mut terms = Terms::default();
        let found = Translation::new(body, &digits.body).stores(judge, &mut terms);
        let wanted = Translation::new(form, &frame).stores(judge, &mut terms);
        Comparison::new(&mut terms).stores(judge, &found, &wanted)
    })
}

pub fn carries_out(judge: &mut Judge, nest: &Nest, form: &Body, shares: &Shares) -> Verdict {
    let body = runs_body(judge, nest)?;
    is_form(judge, &body, &nest.origin, form, shares)
}
