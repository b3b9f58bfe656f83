//! The scalars and stores of one index space, and what can be read off them.

use std::borrow::Borrow;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use smallvec::SmallVec;

use super::op::scalars_in;
use super::{AxisRoles, AxisSet, Binary, Crossed, Fold, FoldKind, Op, Place, Scalar, distinct};
use crate::{Atom, Axis, DType, Expr, Ranges};

/// Writes one element at each point where all guards are at least zero. Elsewhere, `value` is not evaluated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store<P: Place> {
    pub target: P,
    pub index: P::Index,
    pub guards: Vec<Expr>,
    pub value: Scalar,
}

impl<P: Place> Store<P> {
    /// Its index and its guards.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        P::exprs(self.index.borrow()).iter().chain(&self.guards)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        P::exprs_mut(&mut self.index).iter_mut().chain(&mut self.guards)
    }

    /// Every scalar that it uses.
    pub fn operands(&self) -> SmallVec<[Scalar; 3]> {
        let mut operands = scalars_in(self.exprs());
        operands.push(self.value);
        operands
    }
}

/// Scalars that are evaluated at each point of an index space, and the stores of their results.
///
/// Points are independent, and write each element of each target once, unless it is an update.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dag<P: Place> {
    /// The size of every axis, those of folds included.
    pub extents: PrimaryMap<Axis, Expr>,
    /// The index space.
    pub axes: Vec<Axis>,
    pub roles: AxisRoles,
    pub scalars: PrimaryMap<Scalar, (Op<P>, DType)>,
    pub stores: Vec<Store<P>>,
    /// Makes this an update, which covers scatters and scans. Its one target starts as a copy of
    /// this one, points run in row-major order, and a read of the target sees the earlier points' stores.
    pub initial: Option<P>,
}

impl<P: Place> Default for Dag<P> {
    fn default() -> Self {
        Self {
            extents: PrimaryMap::new(),
            axes: Vec::new(),
            roles: AxisRoles::default(),
            scalars: PrimaryMap::new(),
            stores: Vec::new(),
            initial: None,
        }
    }
}

/// The axes that each scalar of a [`Dag`] varies with.
pub struct Dependence(SecondaryMap<Scalar, AxisSet>);

impl Dependence {
    pub fn of(&self, scalar: Scalar) -> AxisSet {
        self.0[scalar]
    }

    pub fn of_exprs<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> AxisSet {
        let mut set = AxisSet::default();
        for expr in exprs {
            expr.visit(|atom| match atom {
                Atom::Axis(axis) => set = set.union(AxisSet::of([*axis])),
                Atom::Scalar(scalar) => set = set.union(self.0[*scalar]),
                _ => {}
            });
        }
        set
    }
}

impl<P: Place> Dag<P> {
    /// The same scalars and axes over another kind of place. `locate` gives the place and the index of each
    /// read and store.
    pub fn relocate<Q: Place>(
        &self,
        initial: Option<Q>,
        mut locate: impl FnMut(P, &P::IndexRef) -> (Q, Q::Index),
    ) -> Dag<Q> {
        let scalars = self.scalars.values().map(|(op, dtype)| (op.relocate(&mut locate), *dtype)).collect();
        let store = |store: &Store<P>| {
            let (target, index) = locate(store.target, store.index.borrow());
            Store { target, index, guards: store.guards.clone(), value: store.value }
        };
        let stores = self.stores.iter().map(store).collect();
        Dag {
            extents: self.extents.clone(),
            axes: self.axes.clone(),
            roles: self.roles,
            scalars,
            stores,
            initial,
        }
    }

    pub fn attends(&self) -> bool {
        self.folds().any(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. }))
    }

    pub fn is_update(&self) -> bool {
        self.initial.is_some()
    }

    pub fn op(&self, scalar: Scalar) -> &Op<P> {
        &self.scalars[scalar].0
    }

    pub fn dtype(&self, scalar: Scalar) -> DType {
        self.scalars[scalar].1
    }

    pub fn ops(&self) -> impl Iterator<Item = (Scalar, &Op<P>)> {
        self.scalars.iter().map(|(scalar, (op, _))| (scalar, op))
    }

    pub fn reads(&self) -> impl Iterator<Item = (Scalar, P, &P::IndexRef)> {
        self.ops().filter_map(|(scalar, op)| match op {
            Op::Read(value, index) => Some((scalar, *value, index.borrow())),
            _ => None,
        })
    }

    pub fn folds(&self) -> impl Iterator<Item = (Scalar, &Fold)> {
        self.ops()
            .filter_map(|(scalar, op)| if let Op::Fold(fold) = op { Some((scalar, fold)) } else { None })
    }

    /// Its fold, if it has exactly one.
    pub fn only_fold(&self) -> Option<(Scalar, &Fold)> {
        let mut folds = self.folds();
        folds.next().filter(|_| folds.next().is_none())
    }

    /// The fold that decides what kind of compute it is: the last, or the contraction that this sums by blocks.
    pub fn main_fold(&self) -> Option<&Fold> {
        let mut folds: Vec<&Fold> = self.folds().map(|(_, fold)| fold).collect();
        let last = folds.pop()?;
        folds.into_iter().rfind(|&inner| last.kind == FoldKind::Sum && inner.bytes().is_some()).or(Some(last))
    }

    /// The operands of a contraction of pairs of integers, if each of its terms adds up parts of both.
    pub fn crossed(&self, fold: &Fold) -> Option<Crossed> {
        if !fold.sums_integer_pairs() {
            return None;
        }
        let is_literal = |scalar: Scalar| matches!(self.op(scalar), Op::Const(_));
        let addends = |term: Scalar| match *self.op(term) {
            Op::Binary(Binary::Add | Binary::Or, a, b) if !is_literal(a) && !is_literal(b) => Some([a, b]),
            _ => None,
        };
        let first = addends(fold.terms[0])?;
        let second = addends(fold.terms[1])?;
        Some(Crossed { operands: [0, 1].map(|side| [first[side], second[side]]) })
    }

    /// A scalar of each operand of a contraction: its terms, or the addends of the first if it is crossed.
    pub fn factors(&self, fold: &Fold) -> [Scalar; 2] {
        match self.crossed(fold) {
            Some(crossed) => crossed.operands.map(|[first, _]| first),
            None => [fold.terms[0], fold.terms[1]],
        }
    }

    /// Every expression but the extents.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let stored = self.stores.iter().flat_map(Store::exprs);
        self.ops().flat_map(|(_, op)| op.exprs()).chain(stored)
    }

    /// How many points `axes` span.
    pub fn volume(&self, axes: impl IntoIterator<Item = Axis>) -> Expr {
        axes.into_iter().map(|axis| &self.extents[axis]).product()
    }

    pub fn ranges(&self) -> Ranges {
        let mut ranges = Ranges::default();
        self.extents.iter().for_each(|(axis, extent)| ranges.set_extent(axis, extent));
        ranges
    }

    pub fn dependence(&self) -> Dependence {
        let mut found = Dependence(SecondaryMap::new());
        // A state varies with all that its recurrence does, which is known only once that has been seen.
        let mut recurrences = SecondaryMap::<Axis, AxisSet>::new();
        let mut settled = false;
        while !std::mem::replace(&mut settled, true) {
            for (scalar, op) in self.ops() {
                let used = found.of_exprs(op.exprs());
                let all = op.operands().iter().fold(used, |set, &operand| set.union(found.of(operand)));
                found.0[scalar] = match op {
                    Op::Fold(fold) => all.minus(AxisSet::of(fold.axes.iter().copied())),
                    Op::State(axis) => AxisSet::of([*axis]).union(recurrences[*axis]),
                    _ => all,
                };
                if let Op::Fold(Fold { kind: FoldKind::Iterate, axes, .. }) = op {
                    settled &=
                        std::mem::replace(&mut recurrences[axes[0]], found.of(scalar)) == found.of(scalar);
                }
            }
        }
        found
    }

    /// Marks `roots` and every scalar that they use.
    pub fn cone(&self, roots: impl IntoIterator<Item = Scalar>) -> SecondaryMap<Scalar, bool> {
        let mut used = SecondaryMap::new();
        roots.into_iter().for_each(|root| used[root] = true);
        for (scalar, (op, _)) in self.scalars.iter().rev() {
            if used[scalar] {
                op.operands().into_iter().for_each(|operand| used[operand] = true);
            }
        }
        used
    }

    pub fn inputs(&self) -> impl Iterator<Item = P> {
        let own = self.initial.map(|_| self.stores[0].target);
        distinct(self.initial.into_iter().chain(self.reads().map(|(_, value, _)| value)))
            .filter(move |&value| Some(value) != own)
    }

    pub fn outputs(&self) -> impl Iterator<Item = P> {
        distinct(self.stores.iter().map(|store| store.target))
    }

    /// Whether it uses no symbol.
    pub fn is_fixed(&self) -> bool {
        !self
            .exprs()
            .chain(self.extents.values())
            .any(|expr| expr.any(&mut |atom| matches!(atom, Atom::Sym(_))))
    }

    /// Whether it can fail the run.
    pub fn checks(&self) -> bool {
        self.ops().any(|(_, op)| matches!(op, Op::Checked { .. }))
    }
}
