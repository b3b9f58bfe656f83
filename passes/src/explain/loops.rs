//! Says what a plan does with some computes, as the directive that would ask for it.

use olc_ir::graph::directive::{Directive, Length, LoopId, Placement, Split, Stride, Vectorise};
use olc_ir::plan::{Cut, Group, Kernel, Nest, Role, Work};
use olc_ir::{Axis, Expr};

use super::Planned;
use crate::directed::{Directed, Loops, long_digits};
use crate::lanes;

/// A nest that makes the results of a directive.
struct Maker<'a> {
    kernel: &'a Kernel,
    nest: &'a Nest,
    loops: &'a Loops<'a>,
}

impl Planned {
    /// Each of `subjects`, with what the plan has decided for its results in place of its own clauses. Nothing is
    /// decided for one that has no loops.
    pub fn directives(&self, subjects: &[Directive]) -> Vec<Directive> {
        let directed = Directed::by(&self.plan.graph, subjects);
        let kernels = self.plan.kernels();
        let mut makers = Vec::new();
        for &kernel in &kernels {
            let maker = |nest| Some(Maker { kernel, nest, loops: directed.of_nest(nest)? });
            makers.extend(kernel.nests().filter_map(maker).filter(|maker| maker.loops.is_final));
        }
        let describe = |(position, subject): (usize, &Directive)| {
            let Directive { name, source, loops, results, .. } = subject.clone();
            let blank = Directive::blank(name, source, loops, results);
            // A stage of which a step is left, such as a running sum, cannot be asked to be inline.
            let nodes = || self.plan.graph.nodes.iter().filter(|node| node.sources.contains(&source));
            let is_taken_in =
                nodes().next().is_some() && nodes().all(|node| node.sources.last() != Some(&source));
            match makers.iter().rfind(|maker| maker.loops.position == position) {
                Some(maker) => maker.describe(blank, &directed),
                None if !subject.results.is_empty() && is_taken_in => {
                    Directive { place: Some(Placement::Inline), ..blank }
                }
                None => blank,
            }
        };
        subjects.iter().enumerate().map(describe).collect()
    }
}

impl Maker<'_> {
    /// Outermost first, each once.
    fn loops_of(&self, axes: impl IntoIterator<Item = Axis>) -> Vec<LoopId> {
        let origin = &self.nest.origin;
        let digits = axes.into_iter().flat_map(|axis| long_digits(origin, axis));
        distinct(digits.filter_map(|digit| self.loops.of_digit(origin, digit)))
    }

    /// The loop that most of an axis runs along, and the axis's positions for each of the loop's if that is a number.
    fn main_loop(&self, axis: Axis) -> Option<(LoopId, Option<i64>)> {
        let origin = &self.nest.origin;
        let along = *self.loops_of([axis]).first()?;
        let inner =
            long_digits(origin, axis).filter(|&digit| self.loops.of_digit(origin, digit) != Some(along));
        Some((along, inner.map(|digit| &origin.digits[digit]).product::<Expr>().as_const()))
    }

    /// The innermost loop of an axis, less a few channels.
    fn vector_loop(&self, axis: Axis) -> Option<LoopId> {
        let origin = &self.nest.origin;
        let digits: Vec<Axis> = long_digits(origin, axis).collect();
        let long = digits.iter().rfind(|&&digit| !lanes::is_channels(&origin.digits[digit]));
        self.loops.of_digit(origin, *long.or(digits.first())?)
    }

    /// The positions of an axis in one of its blocks.
    fn block_length(&self, axis: Axis) -> Option<i64> {
        let schedule = &self.nest.schedule;
        let block = schedule.blocks.iter().find(|block| block.axis == axis)?;
        let across = schedule.vector.filter(|vector| vector.axis == axis).map(|vector| vector.width());
        let down = schedule.jam.filter(|jam| jam.axis == axis).map(|jam| i64::from(jam.count));
        Some(i64::from(block.tiles) * across.or(down).unwrap_or(1))
    }

    /// The positions of a loop in one block. It may have become several axes, as the rows of NV12 do.
    fn tile_along(&self, along: LoopId) -> Option<Split> {
        let body = &self.nest.body;
        let own = body
            .axes
            .iter()
            .filter_map(|&axis| Some((axis, self.main_loop(axis).filter(|main| main.0 == along)?.1)));
        let positions = |(axis, channels): (Axis, Option<i64>)| {
            let length = self.block_length(axis).or(body.extents[axis].as_const())?;
            Some((length / channels?.max(1)).max(1))
        };
        let size: i64 = own.map(positions).product::<Option<i64>>()?;
        Some(Split { along, size: size.min(u32::MAX.into()) as u32 })
    }

    fn describe(&self, blank: Directive, directed: &Directed) -> Directive {
        let schedule = &self.nest.schedule;
        let vector = match schedule.vector {
            Some(vector) => self
                .vector_loop(vector.axis)
                .map(|along| Vectorise::Along { along, width: Some(vector.width() as u32) }),
            None => Some(Vectorise::Scalar),
        };
        let cut = distinct(schedule.blocks.iter().filter_map(|block| Some(self.main_loop(block.axis)?.0)));
        let lone = Directive {
            place: Some(Placement::Root),
            tile: Some(cut.iter().filter_map(|&along| self.tile_along(along)).collect()),
            vector,
            parallel: Some(if schedule.parallel { cut } else { Vec::new() }),
            order: Some(self.loops_of(schedule.order.iter().copied())),
            ..blank
        };
        if let Work::Group(group) = &self.kernel.work { self.in_group(lone, group, directed) } else { lone }
    }

    fn in_group(&self, lone: Directive, group: &Group, directed: &Directed) -> Directive {
        let last = &group.members[group.members.len() - 1];
        if self.nest.origin.role != Role::Compute(last.node) {
            let host = self.kernel.nests().find(|nest| nest.origin.role == Role::Compute(last.node));
            let host = host.and_then(|nest| directed.of_nest(nest)).map(|loops| loops.position);
            let is_private = lone.results.iter().any(|result| group.views.contains_key(&result.tensor));
            let place = if is_private { host.map(Placement::Within) } else { lone.place };
            return Directive { place, parallel: None, ..lone };
        }
        let split =
            |cut: &Cut| Some(Split { along: self.loops.of_axis(cut.axis)?, size: cut.band.step as u32 });
        let splits: Vec<Split> = last.cuts.iter().filter_map(split).collect();
        let cut = distinct(splits.iter().map(|split| split.along));
        let step = |split: &Split| Stride { along: split.along, length: Length::Exactly(split.size) };
        let blocks = lone.tile.iter().flatten().filter(|block| !cut.contains(&block.along));
        // A loop with one position in each tile is the group's alone.
        let inner = lone.order.clone().unwrap_or_default();
        let outer = cut.iter().copied().filter(|along| !inner.contains(along));
        Directive {
            steps: splits.iter().map(step).collect(),
            slides: cut.last().copied().filter(|_| group.slides.is_some()).into_iter().collect(),
            tile: Some(splits.iter().chain(blocks).copied().collect()),
            parallel: Some(if self.kernel.parallel { cut.clone() } else { Vec::new() }),
            order: Some(outer.chain(inner.iter().copied()).collect()),
            ..lone.clone()
        }
    }
}

fn distinct(loops: impl Iterator<Item = LoopId>) -> Vec<LoopId> {
    let mut found = Vec::new();
    for along in loops {
        if !found.contains(&along) {
            found.push(along);
        }
    }
    found
}
