//! What the prover is asked, and what it answers.

use olc_ir::{Atom, Axis, Expr, Sym};

use super::interval::{INFINITY, Interval};

/// The points at which a claim must hold.
///
/// An axis that has no extent here is only known to be at least zero. An [`Atom::Scalar`] comes from data, and
/// may be any integer that the guards allow. A claim that involves either is never disproved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Domain {
    /// Each axis runs from zero to below its extent, which may use the axes before it.
    pub extents: Vec<(Axis, Expr)>,
    /// Only points where all of these are at least zero count.
    pub guards: Vec<Expr>,
}

impl Domain {
    /// Adds an axis that it does not have yet.
    pub fn add_axis(&mut self, extent: impl Into<Expr>) -> Axis {
        let next = self.extents.iter().map(|(axis, _)| axis.as_u32() + 1).max().unwrap_or(0);
        let axis = Axis::from_u32(next);
        self.extents.push((axis, extent.into()));
        axis
    }

    /// Keeps only the points where `expr` is zero.
    pub fn add_equation(&mut self, expr: Expr) {
        self.guards.extend([-&expr, expr]);
    }

    /// The values that the constant extents leave `expr`.
    pub fn interval(&self, expr: &Expr) -> Interval {
        Interval::of(expr, &mut |leaf| {
            let extent = self.extents.iter().find(|(axis, _)| *leaf == Atom::Axis(*axis));
            match extent.map(|(_, extent)| extent.as_const()) {
                Some(extent) => {
                    Interval::new(0, extent.map_or(INFINITY, |extent| i128::from(extent.max(1)) - 1))
                }
                None => Interval::of_leaf(leaf),
            }
        })
    }

    /// What is at least zero at each point. An axis that nothing uses only says that its extent is not empty.
    pub(super) fn hypotheses(&self, claim: &Expr) -> Vec<Expr> {
        let exprs = || self.extents.iter().map(|(_, extent)| extent).chain(&self.guards).chain([claim]);
        let room = |(axis, extent): &(Axis, Expr)| match exprs().any(|expr| expr.uses(*axis)) {
            true => extent - 1 - *axis,
            false => extent - 1,
        };
        let all = self.extents.iter().map(room).chain(self.guards.iter().cloned());
        all.filter(|expr| expr.as_const().is_none_or(|value| value < 0)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    Proved,
    /// A run can certainly reach this point, and the claim fails there.
    Disproved(Counterexample),
    Unknown,
}

impl Outcome {
    pub fn is_proved(&self) -> bool {
        *self == Self::Proved
    }

    /// The outcome for two claims together. A disproof of either wins.
    pub fn and(self, other: impl FnOnce() -> Outcome) -> Outcome {
        match self {
            Self::Proved => other(),
            Self::Disproved(_) => self,
            Self::Unknown => match other() {
                Self::Proved => Self::Unknown,
                worse => worse,
            },
        }
    }
}

/// Sizes, and a point of the domain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counterexample {
    pub sizes: Vec<(Sym, i64)>,
    pub point: Vec<(Axis, i64)>,
}

impl Counterexample {
    /// The value of `expr` here. What the counterexample does not mention is zero.
    pub fn evaluate(&self, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) => self.sizes.iter().find(|(own, _)| own == sym).map_or(0, |size| size.1),
            Atom::Axis(axis) => self.point.iter().find(|(own, _)| own == axis).map_or(0, |at| at.1),
            _ => 0,
        })
    }

    /// As in `batch = 2, i0 = 1, i1 = 7`, given each symbol's name by its id.
    pub fn describe(&self, names: &[String]) -> String {
        let sizes = self.sizes.iter().map(|(sym, size)| format!("{} = {size}", names[sym.id as usize]));
        let point = self.point.iter().map(|(axis, position)| format!("{axis} = {position}"));
        let parts: Vec<String> = sizes.chain(point).collect();
        if parts.is_empty() { "any sizes".into() } else { parts.join(", ") }
    }
}
