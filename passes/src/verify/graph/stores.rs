//! Shows that a compute which is no update writes each element of each target exactly once.

use olc_ir::graph::{AxisSet, Compute, Store, Value};
use olc_ir::{Atom, Axis, Expr};
use rustc_hash::FxHashSet;

use super::repair::Check;
use super::sites::{Site, uses_data};
use super::walk::{Result, Walk};
use crate::verify::prover::{Domain, Outcome, exact};
use crate::verify::{Property, Reason};

/// The most stores to one target that are compared pair by pair.
const MAX_COMPARED: usize = 8;

/// How the points of a compute tile one dimension of a target: point `p` has `length` elements from `p * length`.
#[derive(Clone, Copy)]
struct Tiling {
    /// If there is none, there is one tile.
    axis: Option<Axis>,
    length: i64,
}

/// The tiling of each dimension, if each has an axis of its own and there is one store for each element of a tile.
/// Then each element has just one point and one store that could write it.
fn tilings(stores: &[&Store]) -> Option<Vec<Tiling>> {
    let mut used = AxisSet::default();
    let mut tilings = Vec::new();
    for (dimension, first) in stores[0].index.iter().enumerate() {
        let positions = || stores.iter().map(|store| &store.index[dimension]);
        let tiling = match first.terms() {
            [] => Tiling { axis: None, length: positions().map(Expr::offset).max()?.checked_add(1)? },
            [term] if let [Atom::Axis(axis)] = term.atoms[..] => {
                Tiling { axis: Some(axis), length: term.coefficient }
            }
            _ => return None,
        };
        let is_in_tile = |position: &Expr| {
            position.terms() == first.terms() && (0..tiling.length).contains(&position.offset())
        };
        if !positions().all(is_in_tile) || tiling.axis.is_some_and(|axis| used.contains(axis)) {
            return None;
        }
        used = used.union(AxisSet::of(tiling.axis));
        tilings.push(tiling);
    }
    let distinct: FxHashSet<&[Expr]> = stores.iter().map(|store| &store.index[..]).collect();
    let elements = tilings.iter().try_fold(1i64, |count, tiling| count.checked_mul(tiling.length))?;
    (distinct.len() == stores.len() && elements == stores.len() as i64).then_some(tilings)
}

impl Walk<'_> {
    pub(super) fn stores(&mut self, compute: &Compute) -> Result {
        if compute.is_update() {
            return Ok(());
        }
        for target in compute.outputs() {
            let stores: Vec<&Store> = compute.stores.iter().filter(|store| store.target == target).collect();
            let (covered, apart) = match tilings(&stores) {
                Some(tilings) => (
                    self.tiles_cover(compute, &stores, &tilings),
                    self.tiles_are_apart(compute, &stores, &tilings),
                ),
                None => (self.stores_are_enough(compute, &stores), self.stores_are_apart(compute, &stores)),
            };
            match (covered, apart) {
                (Outcome::Proved, Outcome::Proved) => {
                    self.report.add_proof(Property::Coverage);
                    self.report.add_proof(Property::NoRaces);
                }
                (_, Outcome::Disproved(example)) => {
                    return Err(self.fault(
                        Property::NoRaces,
                        &format!("an element of {target} is written twice"),
                        &example,
                    ));
                }
                (Outcome::Disproved(example), _) => {
                    return Err(self.fault(
                        Property::Coverage,
                        &format!("an element of {target} is never written"),
                        &example,
                    ));
                }
                (_, apart) => {
                    let property = if apart.is_proved() { Property::Coverage } else { Property::NoRaces };
                    let claim = format!("each element of {target} is written once");
                    self.leave_to_run(property, Reason::NotProved, claim, Check::WrittenOnce(target));
                }
            }
        }
        Ok(())
    }

    fn target_shape(&self, target: Value) -> &[Expr] {
        &self.graph.values[target].shape
    }

    /// Whether the one point that could write each element exists, and its store's guards hold.
    fn tiles_cover(&mut self, compute: &Compute, stores: &[&Store], tilings: &[Tiling]) -> Outcome {
        let shape = self.target_shape(stores[0].target).to_vec();
        let sizes = || tilings.iter().zip(&shape);
        let tiled = AxisSet::of(tilings.iter().filter_map(|tiling| tiling.axis));
        let idle = || compute.axes.iter().filter(|&&axis| !tiled.contains(axis));
        let tiles = |tiling: &Tiling| tiling.axis.map_or(Expr::ONE, |axis| compute.extents[axis].clone());
        let room = sizes().map(|(tiling, size)| tiles(tiling) * tiling.length - size);
        let claims: Vec<Expr> =
            room.chain(idle().map(|&axis| &compute.extents[axis] - 1)).filter(|claim| *claim != 0).collect();
        let mut outcome = Outcome::Proved;
        if !claims.is_empty() {
            let any_element =
                Domain { extents: Vec::new(), guards: shape.iter().map(|size| size - 1).collect() };
            outcome = claims
                .iter()
                .fold(outcome, |so_far, claim| so_far.and(|| self.prover.nonnegative(&any_element, claim)));
        }
        for store in stores.iter().filter(|store| !store.guards.is_empty()) {
            let mut elements = Site::everywhere(compute).domain(compute);
            elements
                .guards
                .extend(store.index.iter().zip(&shape).map(|(position, size)| size - 1 - position));
            for guard in &store.guards {
                outcome = outcome.and(|| match self.prover.nonnegative(&elements, guard) {
                    // Another position of an idle axis may write the element.
                    Outcome::Disproved(_) if idle().any(|&axis| guard.uses(axis)) => Outcome::Unknown,
                    outcome => outcome,
                });
            }
        }
        outcome
    }

    /// Only an axis that no index uses can bring two points to one element.
    fn tiles_are_apart(&mut self, compute: &Compute, stores: &[&Store], tilings: &[Tiling]) -> Outcome {
        let is_single = |&axis: &Axis| {
            compute.extents[axis] == 1 || tilings.iter().any(|tiling| tiling.axis == Some(axis))
        };
        if compute.axes.iter().all(is_single) {
            Outcome::Proved
        } else {
            self.stores_are_apart(compute, stores)
        }
    }

    /// Stores that are in bounds and apart cover their target if they are as many as its elements.
    fn stores_are_enough(&mut self, compute: &Compute, stores: &[&Store]) -> Outcome {
        let points: Expr = compute.axes.iter().map(|&axis| exact::max(&compute.extents[axis], 0)).product();
        let spare = points * stores.len() - self.graph.values[stores[0].target].count();
        match self.prover.nonnegative(&Domain::default(), &spare) {
            Outcome::Proved if stores.iter().any(|store| !store.guards.is_empty()) => Outcome::Unknown,
            outcome => outcome,
        }
    }

    fn stores_are_apart(&mut self, compute: &Compute, stores: &[&Store]) -> Outcome {
        // The scalars of two points differ, so one name would not do for both.
        if stores.len() > MAX_COMPARED || uses_data(stores.iter().flat_map(|store| store.exprs())) {
            return Outcome::Unknown;
        }
        let mut outcome = Outcome::Proved;
        for (number, first) in stores.iter().enumerate() {
            for (distance, second) in stores[number..].iter().enumerate() {
                let mut both = Site::of_store(compute, first).domain(compute);
                let twins: Vec<(Axis, Axis)> =
                    compute.axes.iter().map(|&axis| (axis, both.add_axis(&compute.extents[axis]))).collect();
                let elsewhere = |expr: &Expr| {
                    exact::substitute(expr, &mut |atom| {
                        twins.iter().find(|(own, _)| *atom == Atom::Axis(*own)).map(|&(_, twin)| twin.into())
                    })
                };
                both.guards.extend(second.guards.iter().map(elsewhere));
                first.index.iter().zip(&second.index).for_each(|(a, b)| both.add_equation(a - elsewhere(b)));
                if distance > 0 {
                    outcome = outcome.and(|| self.prover.empty(&both));
                    continue;
                }
                // The two points can trade places, so neither is ahead if the second never is.
                for &(own, twin) in &twins {
                    outcome = outcome.and(|| self.prover.nonnegative(&both, &(Expr::from(own) - twin)));
                    both.add_equation(Expr::from(own) - twin);
                }
            }
        }
        outcome
    }
}
