//! Finds where each scalar of a compute is evaluated: inside which folds, and under which guards.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{AxisSet, Compute, FoldKind, Scalar, ScalarOp, Store};
use olc_ir::{Atom, Expr};

use crate::verify::prover::Domain;

/// The most sites of one scalar that are told apart.
const MAX_SITES: usize = 24;

/// The points of some axes at which some guards hold.
#[derive(Clone, Debug)]
pub struct Site {
    pub axes: AxisSet,
    pub guards: Vec<Expr>,
    /// If not, the scalar may be evaluated at only some of them.
    pub is_exact: bool,
}

impl Site {
    pub fn everywhere(compute: &Compute) -> Self {
        Self { axes: AxisSet::of(compute.axes.iter().copied()), guards: Vec::new(), is_exact: true }
    }

    pub fn of_store(compute: &Compute, store: &Store) -> Self {
        Self::everywhere(compute).inside(AxisSet::default(), &store.guards)
    }

    fn inside(&self, axes: AxisSet, guards: &[Expr]) -> Self {
        let new = guards.iter().filter(|guard| !self.guards.contains(guard));
        Self {
            axes: self.axes.union(axes),
            guards: self.guards.iter().chain(new).cloned().collect(),
            ..*self
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.axes.minus(other.axes).is_empty() && self.guards.iter().all(|guard| other.guards.contains(guard))
    }

    /// One that covers both.
    fn widened(&self, other: &Self) -> Self {
        Self {
            axes: self.axes.minus(self.axes.minus(other.axes)),
            guards: self.guards.iter().filter(|guard| other.guards.contains(guard)).cloned().collect(),
            is_exact: false,
        }
    }

    pub fn domain(&self, compute: &Compute) -> Domain {
        let extents = self.axes.iter().map(|axis| (axis, compute.extents[axis].clone()));
        Domain { extents: extents.collect(), guards: self.guards.clone() }
    }
}

/// Whether any of `exprs` has a scalar in it.
pub fn uses_data<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> bool {
    exprs.into_iter().any(|expr| expr.any(&mut |atom| matches!(atom, Atom::Scalar(_))))
}

pub struct Sites(SecondaryMap<Scalar, Vec<Rc<Site>>>);

impl Sites {
    pub fn find(compute: &Compute) -> Self {
        let mut sites = Self(SecondaryMap::new());
        let everywhere = Rc::new(Site::everywhere(compute));
        for store in &compute.stores {
            let guarded = Rc::new(Site::of_store(compute, store));
            sites.add_scalars_in(&store.guards, &everywhere);
            sites.add_scalars_in(&store.index, &guarded);
            sites.add(store.value, &guarded);
        }
        let dependence = compute.dependence();
        for (scalar, (op, _)) in compute.scalars.iter().rev() {
            for site in sites.0[scalar].clone() {
                match op {
                    ScalarOp::When { guards, then, otherwise } => {
                        sites.add_scalars_in(guards, &site);
                        sites.add(*then, &Rc::new(site.inside(AxisSet::default(), guards)));
                        sites.add(*otherwise, &site);
                    }
                    ScalarOp::Fold(fold) => {
                        let own = AxisSet::of(fold.axes.iter().copied());
                        // A guard's scalars may be evaluated as soon as the axes that they use have positions.
                        let mut add_operand = |operand: Scalar| {
                            let used = own.minus(own.minus(dependence.of(operand)));
                            let outer =
                                Site { is_exact: site.is_exact && used == own, ..site.inside(used, &[]) };
                            sites.add(operand, &Rc::new(outer));
                        };
                        fold.guards.iter().for_each(|guard| scalars_in(guard, &mut add_operand));
                        let inside = Rc::new(site.inside(own, &fold.guards));
                        for (position, &term) in fold.terms.iter().enumerate() {
                            let is_initial_state = position == 0 && fold.kind == FoldKind::Iterate;
                            sites.add(term, if is_initial_state { &site } else { &inside });
                        }
                    }
                    _ => op.operands().into_iter().for_each(|operand| sites.add(operand, &site)),
                }
            }
        }
        sites
    }

    pub fn of(&self, scalar: Scalar) -> &[Rc<Site>] {
        &self.0[scalar]
    }

    fn add_scalars_in(&mut self, exprs: &[Expr], site: &Rc<Site>) {
        exprs.iter().for_each(|expr| scalars_in(expr, &mut |scalar| self.add(scalar, site)));
    }

    fn add(&mut self, scalar: Scalar, site: &Rc<Site>) {
        let own = &mut self.0[scalar];
        if own.iter().any(|other| Rc::ptr_eq(other, site) || other.covers(site)) {
            return;
        }
        own.retain(|other| !site.covers(other));
        own.push(site.clone());
        if own.len() > MAX_SITES {
            *own = vec![Rc::new(own.iter().fold(Site::clone(site), |all, other| all.widened(other)))];
        }
    }
}

fn scalars_in(expr: &Expr, visit: &mut impl FnMut(Scalar)) {
    expr.visit(|atom| {
        if let Atom::Scalar(scalar) = atom {
            visit(*scalar);
        }
    });
}
