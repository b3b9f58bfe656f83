//! Shows that each read and store of a compute lies in its tensor, wherever it is evaluated.

use std::cell::LazyCell;
use std::rc::Rc;

use olc_ir::graph::{Compute, Graph, ScalarOp, Value};
use olc_ir::{Atom, Expr};

use super::data::{Formulas, Insight};
use super::repair::{Check, Touch};
use super::sites::{Site, Sites, uses_data};
use super::walk::{Result, Walk};
use crate::verify::check::condition_on_sizes;
use crate::verify::prover::interval::Interval;
use crate::verify::prover::{Counterexample, Outcome, Prover};
use crate::verify::{Checked, Fault, Property, Reason};

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub touch: Touch,
    pub tensor: Value,
    pub index: &'a [Expr],
}

/// One position of an index, which must lie in `0..size`.
#[derive(Clone, Copy)]
pub struct Coordinate<'a> {
    pub dimension: usize,
    pub position: &'a Expr,
    pub size: &'a Expr,
}

/// The reads, with those that an index uses before it, and then the stores.
pub fn accesses(compute: &Compute) -> impl Iterator<Item = Access<'_>> {
    let reads =
        compute.reads().map(|(scalar, tensor, index)| Access { touch: Touch::Read(scalar), tensor, index });
    let stores = compute.stores.iter().enumerate();
    reads.chain(stores.map(|(number, store)| Access {
        touch: Touch::Store(number),
        tensor: store.target,
        index: &store.index,
    }))
}

impl<'a> Access<'a> {
    /// Those of its coordinates that a glance does not show to be in range. Most accesses have none.
    pub fn doubtful(self, graph: &'a Graph, compute: &'a Compute) -> impl Iterator<Item = Coordinate<'a>> {
        let pairs = self.index.iter().zip(&graph.values[self.tensor].shape).enumerate();
        let all = pairs.map(|(dimension, (position, size))| Coordinate { dimension, position, size });
        all.filter(|coordinate| !coordinate.is_plainly_in_range(compute))
    }

    pub fn sites(self, compute: &Compute, sites: &impl std::ops::Deref<Target = Sites>) -> Vec<Rc<Site>> {
        match self.touch {
            Touch::Read(scalar) => sites.of(scalar).to_vec(),
            Touch::Store(number) => vec![Rc::new(Site::of_store(compute, &compute.stores[number]))],
        }
    }

    fn describe(self, graph: &Graph) -> String {
        let what = if matches!(self.touch, Touch::Read(_)) { "the read of" } else { "the store to" };
        format!("{what} {}{}", self.tensor, graph.describe_shape(self.index))
    }
}

impl Coordinate<'_> {
    fn is_plainly_in_range(self, compute: &Compute) -> bool {
        if self.position.as_axis().is_some_and(|axis| compute.extents[axis] == *self.size) {
            return true;
        }
        let mut leaf = |leaf: &Atom| match leaf {
            Atom::Axis(axis) if let Some(extent @ 1..) = compute.extents[*axis].as_const() => {
                Interval::new(0, i128::from(extent) - 1)
            }
            _ => Interval::of_leaf(leaf),
        };
        let fits = |size: i64| {
            Interval::new(0, i128::from(size) - 1).contains(Interval::of(self.position, &mut leaf))
        };
        self.size.as_const().is_some_and(fits)
    }
}

impl Walk<'_> {
    pub(super) fn accesses(&mut self, compute: &Compute) -> Result {
        let sites = LazyCell::new(|| Sites::find(compute));
        let mut formulas = [Insight::Types, Insight::Contents].map(|insight| Formulas::new(compute, insight));
        for access in accesses(compute) {
            let checks = self.repairs.len();
            for coordinate in access.doubtful(self.graph, compute) {
                let mut unproved = Vec::new();
                for site in access.sites(compute, &sites) {
                    if !self.is_in_range(compute, access, coordinate, &site, &mut formulas)? {
                        unproved.push(site);
                    }
                }
                if !unproved.is_empty() {
                    self.check_when_running(compute, access, coordinate, &unproved);
                }
            }
            match access.touch {
                _ if self.repairs.len() == checks => self.report.add_proof(Property::Bounds),
                // After a failed check the kernel goes on, with some other element or with zero.
                Touch::Read(scalar) => formulas.iter_mut().for_each(|own| own.distrust(scalar)),
                Touch::Store(_) => {}
            }
        }
        for (_, op) in compute.ops() {
            if let ScalarOp::Checked { index, limit, .. } = op {
                let claim = format!("the index {index} lies in 0..{}", self.graph.describe(limit));
                let sources = self.sources();
                self.report.checked.push(Checked {
                    property: Property::Bounds,
                    reason: Reason::IndexFromData,
                    sources,
                    claim,
                });
            }
        }
        Ok(())
    }

    /// Whether it is proved.
    fn is_in_range(
        &mut self,
        compute: &Compute,
        access: Access,
        coordinate: Coordinate,
        site: &Site,
        formulas: &mut [Formulas],
    ) -> Result<bool> {
        let Coordinate { position, size, .. } = coordinate;
        if uses_data([position]) || uses_data(&site.guards) {
            return Ok(formulas.iter_mut().any(|formulas| {
                let mut domain = site.domain(compute);
                // Whether a later read can be trusted is not yet known.
                let is_later = |atom: &Atom| matches!((atom, access.touch), (Atom::Scalar(other), Touch::Read(own)) if *other >= own);
                domain.guards.retain(|guard| !guard.any(&mut { is_later }));
                let position = formulas.explain(&mut self.contents, &mut domain, position);
                let proves = if formulas.insight() == Insight::Types {
                    Prover::proves_quickly
                } else {
                    Prover::proves
                };
                (position.range.low >= 0 || proves(self.prover, &domain, &position.value))
                    && (position.range.high < domain.interval(size).low
                        || proves(self.prover, &domain, &(size - 1 - &position.value)))
            }));
        }
        match self.prover.within(&site.domain(compute), position, size) {
            Outcome::Disproved(example) if site.is_exact => Err(self.stray(access, &example)),
            outcome => Ok(outcome.is_proved()),
        }
    }

    pub(super) fn stray(&self, access: Access, example: &Counterexample) -> Fault {
        let graph = self.graph;
        let value =
            |expr: &Expr| if uses_data([expr]) { expr.clone() } else { example.evaluate(expr).into() };
        let [index, shape] = [access.index, &graph.values[access.tensor].shape]
            .map(|exprs| graph.describe_shape(&exprs.iter().map(value).collect::<Vec<_>>()));
        self.fault(
            Property::Bounds,
            &format!("{} is at {index}, outside {shape}", access.describe(graph)),
            example,
        )
    }

    /// Picks the check that leaves the compute's own code alone, if there is one.
    fn check_when_running(
        &mut self,
        compute: &Compute,
        access: Access,
        coordinate: Coordinate,
        sites: &[Rc<Site>],
    ) {
        let Coordinate { dimension, position, size } = coordinate;
        let shape = self.graph.describe_shape(&self.graph.values[access.tensor].shape);
        let claim = format!("{} lies in {shape} along axis {dimension}", access.describe(self.graph));
        let from_data = uses_data([position]) || sites.iter().any(|site| uses_data(&site.guards));
        let reason = if from_data { Reason::IndexFromData } else { Reason::NotProved };
        let domains: Vec<_> = sites.iter().map(|site| site.domain(compute)).collect();
        let check = if from_data || sites.iter().any(|site| !site.is_exact) {
            let may_be_empty = !domains.iter().all(|domain| self.prover.proves(domain, &(size - 1)));
            Check::Index { touch: access.touch, dimension, may_be_empty }
        } else {
            let claims = [position.clone(), size - 1 - position];
            let pairs = domains.iter().flat_map(|domain| claims.iter().map(move |claim| (domain, claim)));
            let open = pairs.filter(|(domain, claim)| !self.prover.proves(domain, claim));
            match open.map(|(domain, claim)| condition_on_sizes(domain, claim)).collect() {
                Some(holds) => Check::Sizes(holds),
                None => Check::Points { domains, position: position.clone(), size: size.clone() },
            }
        };
        self.leave_to_run(Property::Bounds, reason, claim, check);
    }
}
