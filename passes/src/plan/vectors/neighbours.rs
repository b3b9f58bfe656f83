//! The elements around a read that are surely in bounds, because the nest reads them too whenever it makes that read.
//!
//! One load may take in all that lies between two such elements. So the channels of a pixel, and the taps of a window,
//! share their loads.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Buffer, Op};
use olc_ir::scalar::{AxisSet, Scalar};
use olc_ir::{Axis, Expr};
use rustc_hash::FxHashMap;

/// The furthest that a neighbour is, in elements.
const FURTHEST: i64 = 64;

/// The distances of the first and the last neighbour. The read's own element is among them.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub first: i64,
    pub last: i64,
}

impl Reach {
    pub fn elements(self) -> i64 {
        self.last - self.first + 1
    }

    fn with(self, distance: i64) -> Self {
        Self { first: self.first.min(distance), last: self.last.max(distance) }
    }
}

/// Sets of a body's guards and folds, with a bit for each.
#[derive(Clone, Copy)]
struct Conditions {
    /// Those that hold wherever a scalar is evaluated.
    necessary: u128,
    /// Those under all of which it is.
    sufficient: u128,
}

#[derive(PartialEq)]
enum Condition<'a> {
    Guard(&'a Expr),
    Inside(Scalar),
}

pub struct Neighbours<'a> {
    body: &'a Body,
    /// What other reads at the same point reach.
    siblings: SecondaryMap<Scalar, Reach>,
    /// For each read, the short axes that only move its address.
    axes: SecondaryMap<Scalar, AxisSet>,
}

impl<'a> Neighbours<'a> {
    pub fn of(body: &'a Body) -> Self {
        let mut neighbours = Self { body, siblings: SecondaryMap::new(), axes: SecondaryMap::new() };
        let dependence = body.dependence();
        let guarded = body.ops().filter(|(_, op)| matches!(op, Op::When { .. } | Op::Fold(_)));
        let guards = guarded.flat_map(|(_, op)| op.exprs());
        let guarded = dependence.of_exprs(guards.chain(body.stores.iter().flat_map(|store| &store.guards)));
        let mut families = FxHashMap::<(Buffer, Expr), Vec<(Scalar, i64)>>::default();
        for (read, buffer, address) in body.reads() {
            families.entry((buffer, address - address.offset())).or_default().push((read, address.offset()));
            let looks_up =
                |axis: Axis| body.op(read).operands().iter().any(|&own| dependence.of(own).contains(axis));
            let is_short = |axis: Axis| span(body, address, axis).is_some_and(|span| span.abs() <= FURTHEST);
            let moving = dependence.of(read).minus(guarded).iter();
            neighbours.axes[read] = AxisSet::of(moving.filter(|&axis| is_short(axis) && !looks_up(axis)));
        }
        let conditions = conditions(body).unwrap_or_default();
        for family in families.values() {
            for &(read, offset) in family {
                let goes_along = |other: Scalar| {
                    conditions[read]
                        .zip(conditions[other])
                        .is_some_and(|(own, other)| other.sufficient & !own.necessary == 0)
                };
                let distances = family
                    .iter()
                    .filter(|(other, _)| goes_along(*other))
                    .map(|(_, own)| own.wrapping_sub(offset));
                let near = distances.filter(|distance| (-FURTHEST..=FURTHEST).contains(distance));
                neighbours.siblings[read] = near.fold(Reach::default(), Reach::with);
            }
        }
        neighbours
    }

    /// That of `read` at a point. `position` gives the point's along an axis, if that is a number.
    pub fn reach(&self, read: Scalar, position: impl Fn(Axis) -> Option<i64>) -> Reach {
        let Op::Read(_, address) = self.body.op(read) else { return Reach::default() };
        let along = |axis: Axis| {
            let before = -position(axis)? * address.stride(axis)?.as_const()?;
            Some(Reach::default().with(before).with(before + span(self.body, address, axis)?))
        };
        let sum = |a: Reach, b: Reach| Reach { first: a.first + b.first, last: a.last + b.last };
        self.axes[read].iter().filter_map(along).fold(self.siblings[read], sum)
    }
}

/// How far `address` moves from the first position of `axis` to the last, if that is a number.
fn span(body: &Body, address: &Expr, axis: Axis) -> Option<i64> {
    let steps = body.extents[axis].as_const().filter(|&extent| extent > 0)? - 1;
    address.stride(axis)?.as_const()?.checked_mul(steps)
}

/// Those of each scalar that is used, unless the body has too many.
fn conditions(body: &Body) -> Option<SecondaryMap<Scalar, Option<Conditions>>> {
    let mut known = Vec::new();
    let mut bit = |condition| {
        let position = known.iter().position(|own| *own == condition).unwrap_or(known.len());
        known.extend((position == known.len()).then_some(condition));
        1_u128.checked_shl(position as u32)
    };
    let mut found = SecondaryMap::<Scalar, Option<Conditions>>::new();
    let add = |own: &mut Option<Conditions>, outer: Conditions, more: u128| {
        let new = Conditions { necessary: outer.necessary | more, sufficient: outer.sufficient | more };
        let old = own.unwrap_or(new);
        *own = Some(Conditions {
            necessary: old.necessary & new.necessary,
            sufficient: old.sufficient | new.sufficient,
        });
    };
    let always = Conditions { necessary: 0, sufficient: 0 };
    for store in &body.stores {
        let guards =
            store.guards.iter().try_fold(0, |all, guard| Some(all | bit(Condition::Guard(guard))?))?;
        add(&mut found[store.value], always, guards);
    }
    for (scalar, (op, _)) in body.scalars.iter().rev() {
        let Some(outer) = found[scalar] else { continue };
        let (inner, more) = match op {
            Op::When { guards, then, .. } => (
                std::slice::from_ref(then),
                guards.iter().try_fold(0, |all, guard| Some(all | bit(Condition::Guard(guard))?))?,
            ),
            Op::Fold(fold) => (&fold.terms[..], bit(Condition::Inside(scalar))?),
            _ => (&[][..], 0),
        };
        // An operand that is inside may be a guard's or the other side too, and so needs no more than its user.
        let mut outside = op.operands();
        for &own in inner {
            outside.remove(outside.iter().position(|&operand| operand == own)?);
            add(&mut found[own], outer, more);
        }
        outside.into_iter().for_each(|operand| add(&mut found[operand], outer, 0));
    }
    Some(found)
}
