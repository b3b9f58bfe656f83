//! Puts a body and its unscheduled form over the same digits, and so their points one-to-one.
//!
//! Each axis of either is a number in mixed radix, and each digit belongs to one axis of each at most.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Origin};
use olc_ir::{Atom, Axis, Expr};

use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Positions, Verdict, ensure, reject};

/// Where the axes of a body are, and the digits that each runs over, most significant first.
#[derive(Clone, Default)]
pub struct Frame {
    pub at: Positions,
    pub digits: SecondaryMap<Axis, Vec<Axis>>,
}

impl Frame {
    pub fn digits_of(&self, axes: &[Axis]) -> Vec<Axis> {
        axes.iter().flat_map(|&axis| &self.digits[axis]).copied().collect()
    }

    /// Has `axis` run over `share` on its own, with a digit that no body has.
    pub fn detach(&mut self, judge: &mut Judge, axis: Axis, share: &Share) {
        let within = judge.any_below(share.extent.clone());
        self.digits[axis] = within.as_axis().into_iter().collect();
        self.at[axis] = &share.start + within;
    }
}

/// The positions along an axis that a nest is to run over.
#[derive(Clone, PartialEq)]
pub struct Share {
    pub start: Expr,
    pub extent: Expr,
}

/// An axis that has none is run over whole.
pub type Shares = SecondaryMap<Axis, Option<Share>>;

pub fn share_of(judge: &Judge, shares: &Shares, form: &Body, axis: Axis) -> Share {
    let whole = || Share { start: Expr::ZERO, extent: judge.size(&form.extents[axis]) };
    shares[axis].clone().unwrap_or_else(whole)
}

/// What an origin says that an axis of the unscheduled form runs over.
pub struct Span {
    pub share: Share,
    position: Expr,
    digits: Vec<Axis>,
}

pub struct Digits<'a> {
    origin: &'a Origin,
    /// Each digit among the points. One of extent 1 is zero.
    placed: Positions,
    pub body: Frame,
    /// Those of the body's index space, sorted.
    pub outer: Vec<Axis>,
}

impl<'a> Digits<'a> {
    pub fn new(judge: &mut Judge, body: &Body, origin: &'a Origin) -> Verdict<Self> {
        let placed = judge.any_point(&origin.digits);
        let mut frame = Frame::default();
        let mut taken = Vec::new();
        for (axis, extent) in &body.extents {
            let mut volume = Expr::ONE;
            for &digit in &origin.axes[axis] {
                ensure!(
                    origin.digits.is_valid(digit) && !taken.contains(&digit),
                    Coverage,
                    "{axis} misuses a digit"
                );
                taken.push(digit);
                let radix = judge.size(&origin.digits[digit]);
                frame.at[axis] = &frame.at[axis] * &radix + &placed[digit];
                frame.digits[axis].extend(placed[digit].as_axis());
                volume = volume * radix;
            }
            judge.equal(Coverage, "the extent of an axis", &judge.size(extent), &volume)?;
        }
        let mut outer = frame.digits_of(&body.axes);
        outer.sort();
        Ok(Self { origin, placed, body: frame, outer })
    }

    /// Goes inside the body's loops.
    pub fn enter(&self, judge: &mut Judge) {
        self.outer.iter().for_each(|&digit| judge.points.enter(digit));
    }

    /// `None` unless the axis is at a start, plus a number whose digits are some of these.
    pub fn span(&self, judge: &Judge, axis: Axis) -> Option<Span> {
        let position = judge.place(self.origin.positions[axis].as_ref()?, &self.placed);
        let mut left: Vec<Axis> = self.placed.values().filter_map(Expr::as_axis).collect();
        left.retain(|&digit| position.uses(digit));
        let mut share = Share { start: position.clone(), extent: Expr::ONE };
        let mut digits = Vec::new();
        while !left.is_empty() {
            let is_next = |&digit: &Axis| position.stride(digit).is_some_and(|stride| stride == share.extent);
            let digit = left.swap_remove(left.iter().position(is_next)?);
            share.start = share.start - &share.extent * Atom::Axis(digit);
            share.extent = share.extent * judge.points.extent(digit)?;
            digits.insert(0, digit);
        }
        Some(Span { share, position, digits })
    }

    /// Places the axes of `form`, of which those in `required` must run over just their shares.
    ///
    /// Any other that does not is detached. Then no scalar that depends on it matches one of the body.
    pub fn frame(
        &self,
        judge: &mut Judge,
        form: &Body,
        shares: &Shares,
        required: &[Axis],
    ) -> Verdict<Frame> {
        let mut frame = Frame::default();
        let mut taken = Vec::new();
        for axis in form.extents.keys() {
            let share = share_of(judge, shares, form, axis);
            let is_share = |judge: &mut Judge, span: &Span| {
                judge.equal(Coverage, "the first position along an axis", &span.share.start, &share.start)?;
                judge.equal(
                    Coverage,
                    "the number of positions along an axis",
                    &span.share.extent,
                    &share.extent,
                )
            };
            match self.span(judge, axis) {
                Some(span) if required.contains(&axis) || judge.attempt(|judge| is_share(judge, &span)) => {
                    if required.contains(&axis) {
                        is_share(judge, &span)?;
                    }
                    ensure!(
                        span.digits.iter().all(|digit| !taken.contains(digit)),
                        Coverage,
                        "two axes share a digit"
                    );
                    taken.extend(&span.digits);
                    frame.at[axis] = span.position;
                    frame.digits[axis] = span.digits;
                }
                None if required.contains(&axis) && share.extent != 1 => {
                    reject!(Coverage, "nothing runs over the axis {axis} of the unscheduled form")
                }
                _ => frame.detach(judge, axis, &share),
            }
        }
        Ok(frame)
    }

    /// Claims that the body's index space is made of just the digits of `axes`.
    pub fn runs_over(&self, frame: &Frame, axes: &[Axis]) -> Verdict {
        let mut wanted = frame.digits_of(axes);
        wanted.sort();
        ensure!(wanted == self.outer, Coverage, "its points are not those of the unscheduled form");
        Ok(())
    }
}
