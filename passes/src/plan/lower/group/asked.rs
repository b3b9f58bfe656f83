//! Makes the groups that directives ask for, and says which others they leave to the cost model.

use std::ops::Range;

use olc_ir::graph::directive::{Clause, Directive, Length, LoopId, Placement, Refusal};
use olc_ir::graph::{Compute, Node};
use olc_ir::{Axis, Expr};

use super::chain::{Chain, Link};
use super::schedule::GroupSchedule;
use super::sites::{self, GroupChoice};
use super::tiling::{Shape, Tiling};
use super::{Candidate, Grouper, schedule_of};
use crate::directed::{Loops, Members, name_of};
use crate::rewrite::{Obstacle, merge_sources};
use crate::{Error, key, lanes};

/// The lengths that a search tries for a step of the innermost loop, and for one of another.
const COLUMNS: [i64; 6] = [64, 128, 256, 512, 1024, 2048];
const ROWS: [i64; 7] = [1, 2, 4, 8, 16, 32, 64];
/// Those that serve where the cost model would make no group.
const USUAL_COLUMNS: i64 = 256;
const USUAL_ROWS: i64 = 16;
/// The most units by which a sliding tile grows, to hold the rows that it keeps.
const MOST_GROWTH: i64 = 4096;
/// The most that one thread may hold of a tile.
const MOST_SCRATCH_MIB: f64 = 256.0;

/// An axis of the last member that the tiles divide.
#[derive(Clone, Copy)]
struct Level {
    axis: Axis,
    along: LoopId,
    length: Length,
}

/// A group whose chain has been found.
struct Asked<'a, 'm> {
    members: &'m Members<'a>,
    chain: Chain<'a>,
    levels: Vec<Level>,
    /// The level that it slides along.
    slides: Option<usize>,
}

impl<'a> Grouper<'a> {
    /// The groups that directives ask for. Those that leave a size open are added to `choices`.
    pub(super) fn asked(&self, choices: &mut Vec<GroupChoice>) -> Result<Vec<Candidate<'a>>, Error> {
        let mut groups = Vec::new();
        for members in self.directed.groups(&self.chainer.laid_out.graph, self.chainer.nodes)? {
            let levels = self.levels(&members);
            let attempt = |count: usize| {
                let asked = self.find(&members, &levels[..count])?;
                self.default(&asked).map(|tiling| (asked, tiling))
            };
            let found = match levels.len() {
                // The one step has all of every member.
                0 => None,
                count if !members.guests.is_empty() => Some(attempt(count)?),
                count => (1..=count).rev().find_map(|count| attempt(count).ok()),
            };
            if let Some((asked, tiling)) = found {
                groups.push(self.tuned(asked, tiling, choices)?);
            }
        }
        Ok(groups)
    }

    /// Whether the directives leave the cost model free to make a group of `chain`, beside those that are `taken`.
    pub(super) fn is_free(&self, chain: &Chain, taken: &[Range<usize>]) -> bool {
        let nodes = chain.nodes();
        let last = self.directed.of_compute(chain.last().compute).map(|loops| loops.position);
        let allows = |link: &Link| {
            let Some(loops) = self.directed.of_compute(link.compute) else { return true };
            let directive = loops.directive;
            let is_passed = link.passed.iter().any(|passed| directive.gives(passed.tensor));
            let may_pass = directive.place.is_none() && directive.parallel.is_none();
            directive.tile.is_none()
                && (may_pass || (last == Some(loops.position) && !is_passed))
                && keeps_loops(link, loops)
        };
        taken.iter().all(|other| other.end <= nodes.start || nodes.end <= other.start)
            && chain.links().iter().all(allows)
    }

    fn last_loops(&self, members: &Members) -> (&Compute, &Loops<'a>) {
        let last = members.nodes.last().and_then(|&last| self.chainer.nodes[last].compute());
        last.and_then(|last| Some((last, self.directed.of_compute(last)?)))
            .expect("a group ends with its host")
    }

    /// A step that takes all of an axis is none.
    fn levels(&self, members: &Members) -> Vec<Level> {
        let (compute, loops) = self.last_loops(members);
        let mut levels = Vec::new();
        for step in &members.host.steps {
            let axes: Vec<Axis> = loops.axes_along(step.along).collect();
            for &axis in &axes {
                let length = if axes.last() == Some(&axis) { step.length } else { Length::Least };
                let extent = compute.extents[axis].as_const();
                let is_whole = matches!((length, extent), (Length::Exactly(size), Some(extent)) if extent <= size.into());
                levels.extend((!is_whole).then_some(Level { axis, along: step.along, length }));
            }
        }
        levels
    }

    /// The chain of all the members, or else what keeps out the node at some position.
    fn chain(&self, members: &Members, levels: &[Level]) -> Result<Chain<'a>, (usize, Obstacle)> {
        let first = members.nodes[0];
        let last = members.nodes[members.nodes.len() - 1];
        if last + 1 - first != members.nodes.len() {
            return Err((first, Obstacle::NotNeighbours));
        }
        let axes = levels.iter().map(|level| level.axis).collect();
        let found = self.chainer.along(last, axes).map_err(|obstacle| (last, obstacle))?;
        let whole = found.chains.into_iter().find(|chain| chain.nodes().start == first);
        whole.ok_or((found.first.saturating_sub(1).max(first), found.obstacle))
    }

    fn find<'m>(&self, members: &'m Members<'a>, levels: &[Level]) -> Result<Asked<'a, 'm>, Refusal> {
        let host = members.host;
        let chain_of = |levels: &[Level]| {
            self.chain(members, levels).map_err(|(node, why)| self.explain(members, levels, node, why))
        };
        let mut levels = levels.to_vec();
        let mut chain = chain_of(&levels)?;
        let units = self.units(members, &chain, &levels)?;
        self.check_parallel(members, &levels)?;
        let outer = levels.len().saturating_sub(2);
        let is_single = |level: usize| {
            matches!(levels[level].length, Length::Least | Length::Exactly(1)) && units[level] == 1
        };
        if let Some(level) = (0..outer).find(|&level| !is_single(level)) {
            let name = &host.loops[levels[level].along];
            let why = format!(
                "cannot take several positions of {name} in a tile that it shares with others: only the two \
                 innermost loops of such a tile can have more than one"
            );
            return Err(host.refuse(Clause::Tile, why));
        }
        // The outermost in memory keeps whole rows together.
        let mut kept: Vec<usize> =
            (outer..levels.len()).filter(|&n| host.slides.contains(&levels[n].along)).collect();
        kept.sort_by_key(|&level| levels[level].axis);
        let overlaps = |&level: &usize| {
            let bands = chain.bands(level, units[level]);
            bands.is_some_and(|bands| bands.iter().any(|band| band.span > band.step))
        };
        let mut slides = kept.iter().copied().find(overlaps).or(kept.last().copied());
        // A rectangle slides along the first of its two levels.
        if levels.len() > 1 && slides == Some(outer + 1) && !is_single(outer) {
            levels.swap(outer, outer + 1);
            chain = chain_of(&levels)?;
            slides = Some(outer);
        }
        Ok(Asked { members, chain, levels, slides })
    }

    /// The least size of a tile along each level.
    fn units(&self, members: &Members, chain: &Chain, levels: &[Level]) -> Result<Vec<i64>, Refusal> {
        let unit = |level: usize| {
            chain.unit(level).ok_or_else(|| {
                let escaping = chain.links().iter().find(|link| link.escapes && !link.passed.is_empty());
                match escaping {
                    Some(link) => self.explain(members, levels, link.position, Obstacle::ReadElsewhere),
                    None => self.explain(members, levels, members.nodes[0], Obstacle::OutOfStep),
                }
            })
        };
        (0..levels.len()).map(unit).collect()
    }

    /// Threads take whole tiles.
    fn check_parallel(&self, members: &Members, levels: &[Level]) -> Result<(), Refusal> {
        let host = members.host;
        let (_, loops) = self.last_loops(members);
        let is_cut = |along: LoopId| levels.iter().any(|level| level.along == along);
        let is_whole = |along: LoopId| {
            let is_step = host.steps.iter().any(|step| step.along == along);
            loops.axes_along(along).next().is_none() || (is_step && !members.guests.is_empty())
        };
        let inside = |directive: &Directive, along: LoopId, tiles: &str| -> Result<(), Refusal> {
            let why = format!(
                "cannot be parallel along {}: that loop runs inside {tiles}, each of which is on one thread",
                directive.loops[along]
            );
            Err(directive.refuse(Clause::Parallel, why))
        };
        for &(_, guest) in &members.guests {
            if let Some(&along) = guest.parallel.iter().flatten().next() {
                return inside(guest, along, &format!("the tiles of \"{}\"", host.name));
            }
        }
        match host.parallel.iter().flatten().find(|&&along| !is_cut(along) && !is_whole(along)) {
            Some(&along) => inside(host, along, "the tiles that it shares with others").map_err(|refusal| {
                refusal.help(format!("have those worked out for each of its tiles, at \"{}\"", host.name))
            }),
            None => Ok(()),
        }
    }

    /// Says why the node at `position` cannot be in the group.
    fn explain(&self, members: &Members, levels: &[Level], position: usize, obstacle: Obstacle) -> Refusal {
        let graph = &self.chainer.laid_out.graph;
        let nodes = self.chainer.nodes;
        let maker = name_of(graph, &nodes[position]);
        let made = nodes[position].outputs();
        let reads = |node: &&Node| node.inputs().iter().any(|input| made.contains(input));
        let reader = members.nodes.iter().map(|&member| &nodes[member]).find(reads);
        let reader = reader.map_or_else(|| maker.clone(), |reader| name_of(graph, reader));
        let why = match obstacle {
            Obstacle::Unbounded => {
                let fails = |level: &&Level| self.chain(members, &[**level]).is_err();
                let along = &members.host.loops[levels.iter().find(fails).unwrap_or(&levels[0]).along];
                let what = if reader == maker { "an earlier pass of its own".into() } else { maker };
                format!(
                    "along {along}, a tile of {reader} may read any part of {what}, as a look-up, a wrapped edge, \
                     a reversal or a very long window does. So does a mirrored edge of over 4 pixels, unless the \
                     image is known to be larger"
                )
            }
            Obstacle::ReadElsewhere => format!(
                "{maker} lies between them and is needed whole elsewhere, but neighbouring tiles would both write it"
            ),
            Obstacle::OwnKernel => {
                format!("{maker} has a running sum, a count or another step that needs a kernel to itself")
            }
            _ => format!("at {maker}, {}", obstacle.describe().1),
        };
        match members.guest_at(position) {
            Some(guest) => members.refuse(guest, &why),
            None => members.host.refuse(Clause::Tile, why),
        }
    }

    fn is_innermost(&self, asked: &Asked, level: usize) -> bool {
        let compute = asked.chain.last().compute;
        let is_long = |extent: &Expr| *extent != 1 && !lanes::is_channels(extent);
        let innermost = compute.axes.iter().rfind(|&&axis| is_long(&compute.extents[axis]));
        innermost == Some(&asked.levels[level].axis)
    }

    /// The tiling with the cost model's sizes where the directive gives none.
    fn default(&self, asked: &Asked<'a, '_>) -> Result<Tiling, Refusal> {
        let count = asked.levels.len();
        let is_open = asked.levels.iter().any(|level| level.length == Length::Chosen);
        let best = is_open.then(|| self.tiled(asked.chain.clone())).flatten();
        let chosen = |level: usize| match &best {
            Some(best) => best.tiling.shape.size(level, count),
            None if self.is_innermost(asked, level) => USUAL_COLUMNS,
            None => USUAL_ROWS,
        };
        self.tiling(asked, &(0..count).map(chosen).collect::<Vec<_>>())
    }

    /// `chosen` has a size for each level, which counts where the directive gives none.
    fn tiling(&self, asked: &Asked, chosen: &[i64]) -> Result<Tiling, Refusal> {
        let Asked { members, chain, levels, slides } = asked;
        let host = members.host;
        let units = self.units(members, chain, levels)?;
        let wrong_size = |level: usize, size: u32, why: &str, help: String| {
            let name = &host.loops[levels[level].along];
            host.refuse(Clause::Tile, format!("cannot have tiles of {size} along {name}: {why}")).help(help)
        };
        let mut sizes = Vec::new();
        for (level, &unit) in units.iter().enumerate() {
            sizes.push(match levels[level].length {
                Length::Least => unit,
                Length::Chosen => (chosen[level] + unit - 1) / unit * unit,
                Length::Exactly(size) if i64::from(size) % unit == 0 => size.into(),
                Length::Exactly(size) => {
                    let why = "what is worked out within them would not move by whole positions";
                    return Err(wrong_size(level, size, why, format!("use a multiple of {unit}")));
                }
            });
        }
        let last = levels.len() - 1;
        let grown = |growth: i64| {
            let size =
                |level: usize| sizes[level] + if *slides == Some(level) { growth * units[level] } else { 0 };
            let is_band = last == 0 || (sizes[last - 1] == 1 && *slides != Some(last - 1));
            let rows = size(if is_band { last } else { last - 1 });
            let columns = (!is_band).then(|| size(last));
            Tiling::new(chain, Shape { rows, columns, slides: slides.is_some(), strip: None })
        };
        let most_growth = if slides.is_some() { MOST_GROWTH } else { 0 };
        let tiling = (0..=most_growth).find_map(grown);
        let tiling =
            tiling.ok_or_else(|| self.explain(members, levels, members.nodes[0], Obstacle::OutOfStep))?;
        if let Some(level) = *slides
            && let Length::Exactly(size) = levels[level].length
            && tiling.shape.rows != i64::from(size)
        {
            let why = "a tile that slides must be at least as long as what it keeps for the next";
            return Err(wrong_size(level, size, why, format!("use at least {}", tiling.shape.rows)));
        }
        self.check_scratch(host, &tiling).map(|()| tiling)
    }

    fn check_scratch(&self, host: &Directive, tiling: &Tiling) -> Result<(), Refusal> {
        let held = tiling.windows.iter().map(|window| {
            let info = &self.chainer.laid_out.graph.values[window.tensor];
            let size = |(dimension, size): (usize, &Expr)| {
                let level = window.dimensions.iter().position(|&own| own == dimension);
                level
                    .map_or_else(|| self.pricer.typical.size(size), |level| tiling.span(window, level) as f64)
            };
            info.shape.iter().enumerate().map(size).product::<f64>() * info.dtype.bytes() as f64
        });
        let mebibytes = (held.sum::<f64>() / f64::from(1 << 20)).ceil();
        if mebibytes <= MOST_SCRATCH_MIB {
            return Ok(());
        }
        let why = format!(
            "has tiles that would take {mebibytes} MiB on each thread, and the limit is {MOST_SCRATCH_MIB} MiB"
        );
        Err(host.refuse(Clause::Tile, why))
    }

    /// The group with the tiling that the options give it, or else with `default`.
    fn tuned(
        &self,
        asked: Asked<'a, '_>,
        default: Tiling,
        choices: &mut Vec<GroupChoice>,
    ) -> Result<Candidate<'a>, Error> {
        let candidate = |tiling: Tiling| Candidate { chain: asked.chain.clone(), tiling, gain: 0.0 };
        let is_open = asked.levels.iter().any(|level| level.length == Length::Chosen);
        if !is_open || (!self.options.lists_groups && self.options.schedules.is_empty()) {
            return Ok(candidate(default));
        }
        let mut all = vec![candidate(default)];
        for tiling in self.trials(&asked).iter().filter_map(|sizes| self.tiling(&asked, sizes).ok()) {
            if all.iter().all(|other| other.tiling.shape != tiling.shape) {
                all.push(candidate(tiling));
            }
        }
        let others: Vec<_> = all.iter().map(Some).map(schedule_of).collect();
        let chains = std::slice::from_ref(&asked.chain);
        let key =
            key::hash(&format!("{}, {}", sites::key(&self.chainer.laid_out.graph, chains), fixed(&asked)));
        let description = format!("{}, within \"{}\"", sites::describe(chains), asked.members.host.name);
        let position = match self.options.schedules.get(&key) {
            None => 0,
            Some(text) => {
                let illegal = |why: &str| Error::illegal_schedule(&key, &description, why);
                let given = GroupSchedule::parse(text).map_err(|why| illegal(&why))?;
                let listed =
                    || others.iter().map(|other| format!("\"{other}\"")).collect::<Vec<_>>().join(", ");
                let position = others.iter().position(|other| *other == given);
                position.ok_or_else(|| illegal(&format!("must be one of {}", listed())))?
            }
        };
        let mut sources = Vec::new();
        let nodes = &self.chainer.nodes[asked.chain.nodes()];
        nodes.iter().for_each(|node| merge_sources(&mut sources, &node.sources));
        let chosen = others[position];
        choices.push(GroupChoice {
            key,
            description,
            chosen,
            default: others[0],
            others,
            is_closed: true,
            sources,
        });
        Ok(all.swap_remove(position))
    }

    /// The sizes of the levels that a search may try.
    fn trials(&self, asked: &Asked) -> Vec<Vec<i64>> {
        let mut trials = vec![Vec::new()];
        for (level, Level { length, .. }) in asked.levels.iter().enumerate() {
            let sizes: &[i64] = match length {
                Length::Chosen if self.is_innermost(asked, level) => &COLUMNS,
                Length::Chosen => &ROWS,
                Length::Least | Length::Exactly(_) => &[1],
            };
            let longer = |outer: &Vec<i64>| {
                sizes.iter().map(|size| [outer, &[*size][..]].concat()).collect::<Vec<_>>()
            };
            trials = trials.iter().flat_map(longer).collect();
        }
        trials
    }
}

/// What the directive has decided of a group, for its key.
fn fixed(asked: &Asked) -> String {
    let length = |level: &Level| match level.length {
        Length::Least => " least".into(),
        Length::Chosen => " any".into(),
        Length::Exactly(size) => format!(" {size}"),
    };
    let slides = asked.slides.map(|level| format!(", slides {level}")).unwrap_or_default();
    format!("steps{}{slides}", asked.levels.iter().map(length).collect::<String>())
}

/// Whether tiles along the levels of `link` leave its loops as its directive wants them.
fn keeps_loops(link: &Link, loops: &Loops) -> bool {
    let directive = loops.directive;
    let cut: Vec<Option<LoopId>> = link.axes.iter().map(|&axis| loops.of_axis(axis)).collect();
    let mut long = link.compute.axes.clone();
    long.retain(|&axis| link.compute.extents[axis] != 1);
    let is_in_order = directive.order.is_none()
        || directive.ordered(&long, |axis| loops.of_axis(axis)).starts_with(&link.axes);
    let is_shared =
        directive.parallel.as_ref().filter(|parallel| !parallel.is_empty()).is_none_or(|parallel| {
            parallel.iter().all(|&along| cut.contains(&Some(along)))
                && cut[cut.len() - 1].is_some_and(|along| parallel.contains(&along))
        });
    let is_placed = matches!(directive.place, Some(Placement::Within(_)));
    is_in_order
        && is_shared
        && !is_placed
        && directive.vector_loop().is_none_or(|along| !cut.contains(&Some(along)))
}
