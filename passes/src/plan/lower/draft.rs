//! A nest that is still being shaped, with its origin kept up to date.

use cranelift_entity::SecondaryMap;
use olc_ir::Axis;
use olc_ir::graph::{Compute, Value};
use olc_ir::plan::{Body, Loop, Nest, Origin, Prefetches, Role, Run, Schedule, View};
use olc_ir::scalar::{AxisSet, Renaming, keep_reads};

pub struct Draft {
    pub body: Body,
    pub origin: Origin,
}

impl Draft {
    /// A body whose axes are its digits. `renaming` leads to them from the axes of the unscheduled form.
    pub fn new(body: Body, role: Role, renaming: Renaming) -> Self {
        let mut axes = SecondaryMap::new();
        body.extents.keys().for_each(|axis| axes[axis] = vec![axis]);
        let origin = Origin { role, digits: body.extents.clone(), axes, positions: renaming.axes };
        Self { body, origin }
    }

    /// A body that is its own unscheduled form.
    pub fn verbatim(body: Body, role: Role) -> Self {
        let renaming = unchanged(body.extents.keys());
        Self::new(body, role, renaming)
    }

    /// `compute` with the address of each element in place of its index. `renaming` leads to its axes.
    pub fn flatten<'v>(
        compute: &Compute,
        role: Role,
        renaming: Renaming,
        view: impl Fn(Value) -> &'v View,
    ) -> Self {
        let ranges = compute.ranges();
        let initial = compute.initial.map(|initial| view(initial).buffer);
        let flat = compute.relocate(initial, |tensor, index| {
            let view = view(tensor);
            (view.buffer, ranges.simplify(&view.address(index)))
        });
        let (body, flattening) = flat.rewrite_renaming(&mut keep_reads);
        Self::new(body, role, renaming.then(&flattening))
    }

    /// Where the axes of the unscheduled form are, in the digits.
    pub fn positions(&self) -> Renaming {
        Renaming { axes: self.origin.positions.clone(), ..Renaming::default() }
    }

    /// The axes that run along one axis of the unscheduled form.
    pub fn axes_along(&self, unscheduled: Axis) -> AxisSet {
        let Some(position) = &self.origin.positions[unscheduled] else { return AxisSet::default() };
        let moves = |&axis: &Axis| self.origin.axes[axis].iter().any(|&digit| position.uses(digit));
        AxisSet::of(self.body.extents.keys().filter(moves))
    }

    /// A nest that takes one point at a time, in order, until it is scheduled.
    pub fn into_nest(self) -> Nest {
        let Self { body, origin } = self;
        let plain = |&axis: &Axis| {
            let run = Run::plain(body.extents[axis].clone());
            Loop { axis, runs: vec![run], guards: Vec::new(), pieces: Vec::new(), blocks: None }
        };
        Nest {
            origin,
            sequential: AxisSet::default(),
            queries: AxisSet::default(),
            key: String::new(),
            schedule: Schedule { unroll: 1, order: body.axes.clone(), ..Schedule::default() },
            loops: body.axes.iter().map(plain).collect(),
            lane_bytes: 0,
            fields: AxisSet::default(),
            contraction: None,
            microkernels: Vec::new(),
            packed: Vec::new(),
            prefetches: Prefetches::default(),
            body,
        }
    }
}

/// The renaming that leaves each of `axes` where it is.
pub fn unchanged(axes: impl Iterator<Item = Axis>) -> Renaming {
    let mut renaming = Renaming::default();
    axes.for_each(|axis| renaming.axes[axis] = Some(axis.into()));
    renaming
}
