//! Sets of axes, and the roles that axes can have.

use crate::{Atom, Axis, Expr};

/// A set of axes, for the few that one [`Dag`](super::Dag) has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u128);

impl AxisSet {
    pub const CAPACITY: usize = 128;

    pub fn of(axes: impl IntoIterator<Item = Axis>) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis.as_u32()))
    }

    pub fn insert(&mut self, axis: Axis) {
        *self = self.union(Self::of([axis]));
    }

    pub fn contains(self, axis: Axis) -> bool {
        self.0 >> axis.as_u32() & 1 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Axis> {
        (0..128 - self.0.leading_zeros()).map(Axis::from_u32).filter(move |&axis| self.contains(axis))
    }
}

/// What the pass that wrote a [`Dag`](super::Dag) knows about its axes, and hands on to the planner. No result
/// depends on it. A copy keeps the roles, and an axis that is split leaves them to its inner part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisRoles {
    /// Axes whose steps go through the fields of a word or a byte. Where they are unrolled, they shift by constants.
    pub fields: AxisSet,
    /// Axes of the index space that vectors are meant to run along, so that they are best innermost in what is read.
    pub contiguous: AxisSet,
}

impl AxisRoles {
    /// Says that each step of `position` goes to the next field.
    pub fn pick_fields(&mut self, position: &Expr) {
        self.fields = self.fields.union(AxisSet::of(stepping_axis(position)));
    }

    /// Takes over the roles that `old` has in `from`, for a copy in which it is at `position`.
    pub(super) fn inherit(&mut self, from: Self, old: Axis, position: &Expr) {
        for (own, theirs) in [(&mut self.fields, from.fields), (&mut self.contiguous, from.contiguous)] {
            if theirs.contains(old) {
                *own = own.union(AxisSet::of(stepping_axis(position)));
            }
        }
    }
}

/// The axis that moves `position` one step at a time.
fn stepping_axis(position: &Expr) -> Option<Axis> {
    position.terms().iter().find_map(|term| match term.atoms[..] {
        [Atom::Axis(axis)] if term.coefficient == 1 => Some(axis),
        _ => None,
    })
}
