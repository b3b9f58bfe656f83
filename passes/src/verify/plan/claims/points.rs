//! The points that a claim is about: one pool of axes for a whole kernel, and the guards that are in force.

use olc_ir::{Atom, Axis, Expr, Sym};
use rustc_hash::FxHashSet;

use crate::verify::prover::interval::{INFINITY, Interval};
use crate::verify::prover::{Domain, exact};

/// A kernel's own symbols, such as a tile's position, are axes here too. So the symbols that are left in a
/// claim have values before the kernel runs.
#[derive(Clone, Default)]
pub struct Points {
    /// An axis with no extent is only known to be at least zero.
    extents: Vec<Option<Expr>>,
    /// The last position of each axis.
    reaches: Vec<i128>,
    guards: Vec<Expr>,
    symbols: Vec<(Sym, Axis)>,
    /// The axes that stand for expressions of the others.
    hidden: Vec<(Axis, Expr)>,
    /// The claims that have resisted proof, each with the guards that were in force. Many reads have one guard.
    unproved: FxHashSet<(Expr, Vec<Expr>)>,
}

/// How much was in force when a scope began.
#[derive(Clone, Copy)]
pub struct Mark {
    guards: usize,
    symbols: usize,
}

/// What expressions mention. Facts may tie any two symbols together, so they count as one.
#[derive(Default)]
struct Leaves {
    atoms: Vec<Atom>,
    symbols: bool,
}

impl Points {
    /// A new axis. Only a claim that uses it may take it that the extent is not zero.
    pub fn add_axis(&mut self, extent: Expr) -> Axis {
        self.reaches.push(self.interval(&(&extent - 1)).high.max(0));
        self.extents.push(Some(extent));
        Axis::from_u32(self.extents.len() as u32 - 1)
    }

    /// A new axis for a number that data decides, and that is not negative.
    pub fn add_unbounded_axis(&mut self) -> Axis {
        self.reaches.push(INFINITY);
        self.extents.push(None);
        Axis::from_u32(self.extents.len() as u32 - 1)
    }

    pub fn extent(&self, axis: Axis) -> Option<&Expr> {
        self.extents[axis.as_u32() as usize].as_ref()
    }

    /// Keeps only the points where `guard` is at least zero.
    pub fn assume(&mut self, guard: Expr) {
        if self.interval(&guard).low < 0 && !self.guards.contains(&guard) {
            self.guards.push(guard);
        }
    }

    pub fn assume_equal(&mut self, a: &Expr, b: &Expr) {
        self.assume(a - b);
        self.assume(b - a);
    }

    /// Goes inside the loop over `axis`, which therefore has a position.
    pub fn enter(&mut self, axis: Axis) {
        if let Some(extent) = self.extent(axis) {
            self.assume(extent - 1);
        }
    }

    /// Has `axis` stand for one of the kernel's symbols.
    pub fn bind(&mut self, sym: Sym, axis: Axis) {
        self.symbols.push((sym, axis));
    }

    /// Has `axis` stand for `value`, which claims are proved without unless they [reveal](Self::reveal) it.
    pub fn hide(&mut self, axis: Axis, value: Expr) {
        self.hidden.push((axis, value));
    }

    pub fn reveal(&self, expr: &Expr) -> Expr {
        exact::substitute(expr, &mut |atom| {
            self.hidden.iter().find(|(axis, _)| *atom == Atom::Axis(*axis)).map(|(_, value)| value.clone())
        })
    }

    /// The same points with nothing hidden, as a run goes through them.
    pub fn revealed(&self) -> Self {
        let mut points = self.clone();
        points
            .extents
            .iter_mut()
            .flatten()
            .chain(&mut points.guards)
            .for_each(|expr| *expr = self.reveal(expr));
        points
    }

    pub fn axis_of(&self, sym: Sym) -> Option<Axis> {
        self.symbols.iter().find(|(own, _)| *own == sym).map(|(_, axis)| *axis)
    }

    pub fn mark(&self) -> Mark {
        Mark { guards: self.guards.len(), symbols: self.symbols.len() }
    }

    pub fn go_back(&mut self, mark: Mark) {
        self.guards.truncate(mark.guards);
        self.symbols.truncate(mark.symbols);
    }

    /// Whether there plainly is no point.
    pub fn is_empty(&self) -> bool {
        self.guards.iter().any(|guard| guard.as_const().is_some())
    }

    pub fn is_assumed(&self, claim: &Expr) -> bool {
        self.guards.contains(claim)
    }

    pub fn has_resisted(&self, claim: &Expr) -> bool {
        self.unproved.contains(&(claim.clone(), self.guards.clone()))
    }

    pub fn resists(&mut self, claim: &Expr) {
        self.unproved.insert((claim.clone(), self.guards.clone()));
    }

    /// It takes no account of the guards.
    pub fn interval(&self, expr: &Expr) -> Interval {
        Interval::of(expr, &mut |leaf| match leaf {
            Atom::Axis(axis) => Interval::new(0, self.reaches[axis.as_u32() as usize]),
            _ => Interval::of_leaf(leaf),
        })
    }

    /// The axes of `claim`, with every guard.
    pub fn domain(&self, claim: &Expr) -> Domain {
        let mut leaves = Leaves::default();
        self.guards.iter().chain([claim]).for_each(|expr| self.gather(expr, &mut leaves));
        Domain { extents: self.extents_of(&leaves), guards: self.guards.clone() }
    }

    /// Like [`Self::domain`], without the guards that can bear on `claim` only by leaving no point at all.
    pub fn relevant_domain(&self, claim: &Expr) -> Domain {
        let mut leaves = Leaves::default();
        self.gather(claim, &mut leaves);
        let mut guards = Vec::new();
        let mut others: Vec<&Expr> = self.guards.iter().collect();
        while let Some(position) = others.iter().position(|guard| self.meets(guard, &leaves)) {
            let guard = others.remove(position);
            self.gather(guard, &mut leaves);
            guards.push(guard.clone());
        }
        Domain { extents: self.extents_of(&leaves), guards }
    }

    /// The extents of the axes that `claim` depends on, and no guards.
    pub fn unguarded_domain(&self, claim: &Expr) -> Domain {
        let mut leaves = Leaves::default();
        self.gather(claim, &mut leaves);
        Domain { extents: self.extents_of(&leaves), guards: Vec::new() }
    }

    fn gather(&self, expr: &Expr, leaves: &mut Leaves) {
        expr.visit(|atom| match atom {
            Atom::Sym(_) => leaves.symbols = true,
            Atom::Call(..) => {}
            _ if leaves.atoms.contains(atom) => {}
            _ => {
                leaves.atoms.push(atom.clone());
                if let Atom::Axis(axis) = atom
                    && let Some(extent) = self.extent(*axis)
                {
                    self.gather(extent, leaves);
                }
            }
        });
    }

    fn meets(&self, guard: &Expr, leaves: &Leaves) -> bool {
        let mut own = Leaves::default();
        self.gather(guard, &mut own);
        (own.symbols && leaves.symbols) || own.atoms.iter().any(|atom| leaves.atoms.contains(atom))
    }

    fn extents_of(&self, leaves: &Leaves) -> Vec<(Axis, Expr)> {
        let bounded = |atom: &Atom| match atom {
            Atom::Axis(axis) => Some((*axis, self.extent(*axis)?.clone())),
            _ => None,
        };
        let mut extents: Vec<_> = leaves.atoms.iter().filter_map(bounded).collect();
        extents.sort_by_key(|(axis, _)| *axis);
        extents
    }
}
