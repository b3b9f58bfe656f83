//! Turns a directive into demands on the axes of one nest, or says why that nest cannot obey it.
//!
//! Needs the nest's axes to be apart wherever the directive tells their loops apart.

use olc_ir::graph::directive::{Clause, LoopId, Refusal, Vectorise};
use olc_ir::plan::{Kernel, Nest, Origin, Role, Work};
use olc_ir::{Axis, Expr};

use super::check::MAX_TILE;
use super::demands::{Demands, Vector};
use super::{Problem, Setting};
use crate::directed::{Directed, Loops, long_digits};
use crate::lanes;

/// What the directives say of the nests of one kernel.
pub struct Directions<'a> {
    directed: &'a Directed<'a>,
    /// The directive that ends the kernel's group, and the loops that the tiles have cut for it.
    host: Option<(usize, Vec<LoopId>)>,
    /// Whether the kernel works for a directive that wants no threads, even if it only makes a table.
    is_serial: bool,
}

struct Translator<'a> {
    loops: &'a Loops<'a>,
    origin: &'a Origin,
    problem: &'a Problem<'a>,
}

impl<'a> Directions<'a> {
    pub fn new(directed: &'a Directed<'a>, kernel: &Kernel) -> Self {
        let host = || {
            let Work::Group(group) = &kernel.work else { return None };
            let last = group.members.last()?;
            let nest = kernel.nests().find(|nest| nest.origin.role == Role::Compute(last.node))?;
            let loops = directed.of_nest(nest)?;
            Some((loops.position, last.cuts.iter().filter_map(|cut| loops.of_axis(cut.axis)).collect()))
        };
        let is_serial = directed.directives.iter().any(|directive| {
            kernel.sources.last() == Some(&directive.source) && directive.parallel == Some(Vec::new())
        });
        Self { directed, host: host(), is_serial }
    }

    pub fn demands(&self, nest: &Nest, problem: &Problem) -> Result<Demands, Refusal> {
        let is_alone = problem.setting == Setting::Alone;
        let Some(loops) = self.directed.of_nest(nest) else {
            return Ok(Demands {
                parallel: (self.is_serial && is_alone).then(Vec::new),
                ..Demands::default()
            });
        };
        let translator = Translator { loops, origin: &nest.origin, problem };
        let own_group = self.host.as_ref().filter(|(host, _)| *host == loops.position);
        Ok(Demands {
            vector: translator.vector()?,
            order: translator.order()?,
            tile: translator.tile(own_group.map_or(&[], |(_, cut)| cut))?,
            parallel: if is_alone { translator.parallel()? } else { None },
        })
    }
}

impl Translator<'_> {
    /// That of its first digit. The others are of the same loop, or are a few channels.
    fn loop_of(&self, axis: Axis) -> Option<LoopId> {
        self.loops.of_digit(self.origin, long_digits(self.origin, axis).next()?)
    }

    /// Outermost first.
    fn axes_along(&self, along: LoopId) -> Vec<Axis> {
        self.problem.body.axes.iter().copied().filter(|&axis| self.loop_of(axis) == Some(along)).collect()
    }

    /// The positions of `axis` for each of its loop.
    fn channels(&self, axis: Axis) -> i64 {
        let others = long_digits(self.origin, axis)
            .filter(|&digit| self.loops.of_digit(self.origin, digit) != self.loop_of(axis));
        others.map(|digit| &self.origin.digits[digit]).product::<Expr>().as_const().unwrap_or(1)
    }

    /// The axes along a loop, whose points must not depend on each other. `wish` is words that its name can follow.
    fn free_axes(&self, along: LoopId, clause: Clause, wish: &str) -> Result<Vec<Axis>, Refusal> {
        let axes = self.axes_along(along);
        if axes.iter().all(|&axis| !self.problem.sequential.contains(axis)) {
            return Ok(axes);
        }
        let name = self.loops.name(along);
        let why = format!(
            "cannot {wish} {name}: its points along {name} depend on each other, as those of a running sum or a count do"
        );
        Err(self.loops.directive.refuse(clause, why))
    }

    fn vector(&self) -> Result<Option<Vector>, Refusal> {
        let directive = self.loops.directive;
        let (along, width) = match directive.vector {
            None => return Ok(None),
            Some(Vectorise::Scalar) => return Ok(Some(Vector::None)),
            Some(Vectorise::Along { along, width }) => (along, width.map(i64::from)),
        };
        let name = self.loops.name(along);
        let refuse = |why: String| {
            let wish = width.map_or("vectors".into(), |width| format!("{width} lanes"));
            directive.refuse(Clause::Vector, format!("cannot have {wish} along {name}: {why}"))
        };
        let axes = self.free_axes(along, Clause::Vector, "have vectors along")?;
        let problem = self.problem;
        let allowed = axes.iter().flat_map(|&axis| Demands::vectors(problem, axis, width));
        let priced = allowed.map(|along| (along.axis, problem.cycles(Some(along))));
        let Some((axis, _)) = priced.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            let Some(&axis) = axes.last() else {
                let why = "it takes one position of that at a time".into();
                return if self.loops.is_final { Err(refuse(why)) } else { Ok(None) };
            };
            let mut lanes: Vec<u8> = problem.widest_along(axis).iter().map(|along| along.lanes).collect();
            lanes.sort_unstable();
            let listed: Vec<String> = lanes.iter().map(u8::to_string).collect();
            let bits = problem.machine.vector_bits;
            return Err(match lanes.first() {
                Some(&least) => {
                    refuse(format!("a vector of {bits} bits holds {} of its values", listed.join(" or ")))
                        .help(format!(
                            "use a multiple of {least} up to {}, or give no number",
                            usize::from(least) * MAX_TILE
                        ))
                }
                None if lanes::calls_libm(problem.body) => {
                    refuse("it calls the C maths library, which takes one number at a time".into())
                }
                None => {
                    refuse("it has numbers of 64 bits, which vectors cannot convert, look up or guard".into())
                }
            });
        };
        let tile = directive.tile_along(along).map(|size| i64::from(size) * self.channels(axis));
        if let Some(tile) =
            tile.filter(|&tile| width.is_some_and(|width| width > tile) && self.loops.is_final)
        {
            return Err(refuse(format!("its tile has only {tile} values along {name}")));
        }
        Ok(Some(Vector::Along { axis, width }))
    }

    fn order(&self) -> Result<Option<Vec<Axis>>, Refusal> {
        let directive = self.loops.directive;
        if directive.order.is_none() {
            return Ok(None);
        }
        let order = directive.ordered(&self.problem.body.axes, |axis| self.loop_of(axis));
        let mut chained = order.clone();
        chained.retain(|&axis| self.problem.sequential.contains(axis));
        let Some(pair) = chained.windows(2).find(|pair| pair[0] > pair[1]) else { return Ok(Some(order)) };
        let [outer, inner] = [pair[0], pair[1]]
            .map(|axis| self.loop_of(axis).map_or("another loop", |along| self.loops.name(along)));
        let why = format!(
            "cannot have {outer} outside {inner}: its points along them depend on each other, as those of a running \
             sum or a count do"
        );
        Err(directive.refuse(Clause::Order, why))
    }

    /// The loops that are `cut` by the tiles of its group need no blocks.
    fn tile(&self, cut: &[LoopId]) -> Result<Option<Vec<(Axis, i64)>>, Refusal> {
        let Some(splits) = &self.loops.directive.tile else { return Ok(None) };
        let mut tile = Vec::new();
        for split in splits.iter().filter(|split| !cut.contains(&split.along)) {
            let axes = self.free_axes(split.along, Clause::Tile, "have tiles along")?;
            let mut left = i64::from(split.size);
            for (depth, &axis) in axes.iter().enumerate().rev() {
                let channels = self.channels(axis);
                match self.problem.body.extents[axis].as_const().map(|extent| extent / channels) {
                    Some(extent) if depth > 0 && (1..=left).contains(&extent) => left /= extent,
                    _ => tile.push((axis, std::mem::replace(&mut left, 1) * channels)),
                }
            }
        }
        tile.sort_unstable();
        Ok(Some(tile))
    }

    fn parallel(&self) -> Result<Option<Vec<Axis>>, Refusal> {
        let Some(parallel) = &self.loops.directive.parallel else { return Ok(None) };
        let axes = parallel.iter().map(|&along| self.free_axes(along, Clause::Parallel, "be parallel along"));
        Ok(Some(axes.collect::<Result<Vec<_>, _>>()?.concat()))
    }
}
