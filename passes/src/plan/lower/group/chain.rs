//! Computes that follow each other, with the axes of each that line up with some axes of the last.
//!
//! Those are the chain's *levels*. A chain grows backwards, since a compute's readers decide its part of a tile.

use std::rc::Rc;

use olc_ir::graph::{Compute, Node, Op, Value};
use olc_ir::{Axis, Expr};

use super::footprint::Footprint;
use crate::estimate;
use crate::plan::layout::LaidOut;
use crate::rewrite::{Obstacle, Uses};

const MAX_LINKS: usize = 16;

/// The end of a list of links, which the longer chains with the same last link share.
#[derive(Clone)]
pub struct Chain<'a> {
    all: Rc<[Link<'a>]>,
    first: usize,
}

pub struct Link<'a> {
    /// That of its node, in the region.
    pub position: usize,
    pub compute: &'a Compute,
    /// Its axis for each level.
    pub axes: Vec<Axis>,
    pub passed: Vec<Passed>,
    /// Whether it writes something that outlives the group.
    pub escapes: bool,
}

/// A tensor that one link makes and later ones read.
pub struct Passed {
    pub tensor: Value,
    /// The concatenation that it is a part of, if that is in the chain.
    pub part_of: Option<Part>,
    /// One for each level.
    pub sides: Vec<Side>,
    pub reads: Vec<Read>,
    /// Whether it is used only in the chain.
    pub private: bool,
}

#[derive(Clone)]
pub struct Part {
    pub whole: Value,
    pub dimension: usize,
    pub start: Expr,
}

/// How a tensor is written along one level.
#[derive(Clone, Copy, PartialEq)]
pub struct Side {
    pub dimension: usize,
    /// The rows that each position of its maker writes.
    pub rows: i64,
}

/// Some of the reads that one link makes of a tensor.
pub struct Read {
    /// How many links after the tensor's maker it is.
    pub distance: usize,
    /// One for each level.
    pub footprints: Vec<Footprint>,
}

impl Passed {
    /// The tensor whose memory it lies in.
    pub fn holder(&self) -> Value {
        self.part_of.as_ref().map_or(self.tensor, |part| part.whole)
    }
}

impl Link<'_> {
    pub fn extent(&self, level: usize) -> &Expr {
        &self.compute.extents[self.axes[level]]
    }
}

impl<'a> Chain<'a> {
    pub fn links(&self) -> &[Link<'a>] {
        &self.all[self.first..]
    }

    pub fn last(&self) -> &Link<'a> {
        &self.all[self.all.len() - 1]
    }

    pub fn levels(&self) -> usize {
        self.last().axes.len()
    }

    /// Whether it has no contraction, and so little arithmetic for each byte that it moves.
    pub fn is_light(&self) -> bool {
        self.links().iter().all(|link| link.compute.folds().all(|(_, fold)| !fold.kind.is_dot()))
    }

    /// The positions of its nodes, with the concatenations among them.
    pub fn nodes(&self) -> std::ops::Range<usize> {
        self.links()[0].position..self.last().position + 1
    }

    /// Each tensor that is passed on, with the number of the link that makes it.
    pub fn passed(&self) -> impl Iterator<Item = (usize, &Passed)> {
        self.links()
            .iter()
            .enumerate()
            .flat_map(|(maker, link)| link.passed.iter().map(move |passed| (maker, passed)))
    }

    pub fn private(&self) -> impl Iterator<Item = (usize, &Passed)> {
        self.passed().filter(|(_, passed)| passed.private)
    }
}

/// The chains that end at one node and have the same levels, shortest first.
pub struct Chains<'a> {
    pub chains: Vec<Chain<'a>>,
    /// The first node that a longest one holds, and what keeps out the node before it.
    pub first: usize,
    pub obstacle: Obstacle,
}

/// Finds the chains in one region.
pub struct Chainer<'a> {
    pub laid_out: &'a LaidOut,
    pub nodes: &'a [Node],
    pub uses: &'a Uses,
}

impl<'a> Chainer<'a> {
    /// The compute at `position`, if it can be one stage of a kernel.
    fn eligible(&self, position: usize) -> Result<&'a Compute, Obstacle> {
        let compute = self.nodes[position].compute().ok_or(Obstacle::NotNeighbours)?;
        let calls_libm = compute.scalars.keys().any(|scalar| estimate::calls_libm(compute, scalar));
        Obstacle::CallsLibm.unless(!calls_libm)?;
        let is_plain = !compute.is_update() && !compute.attends() && !self.laid_out.layouts.is_done(compute);
        Obstacle::OwnKernel.unless(is_plain).map(|()| compute)
    }

    /// Those that end at `last`, for each number of levels.
    pub fn ending_at(&self, last: usize) -> Result<Vec<Chains<'a>>, Obstacle> {
        let compute = self.eligible(last)?;
        let axes = self.outer_axes(compute, last).ok_or(Obstacle::NotNeighbours)?;
        let grow = |levels| {
            self.grow(Link {
                position: last,
                compute,
                axes: axes[..levels].to_vec(),
                passed: Vec::new(),
                escapes: true,
            })
        };
        Ok((1..=axes.len()).map(grow).collect())
    }

    /// Those that end at `last`, and whose levels are these axes of its compute.
    pub fn along(&self, last: usize, axes: Vec<Axis>) -> Result<Chains<'a>, Obstacle> {
        let compute = self.eligible(last)?;
        Ok(self.grow(Link { position: last, compute, axes, passed: Vec::new(), escapes: true }))
    }

    /// The axes longer than one, in the order in which the node before it has laid out what `compute` reads.
    fn outer_axes(&self, compute: &Compute, position: usize) -> Option<Vec<Axis>> {
        let before = self.nodes[position.checked_sub(1)?].outputs();
        let (_, tensor, index) = compute.reads().find(|(_, tensor, _)| before.contains(tensor))?;
        let strides = &self.laid_out.view(tensor).strides;
        // A dimension's stride stands for that of the axes in it, which clamps and quotients would hide.
        let stride = |axis: Axis| {
            let along = index.iter().zip(strides).filter(|(at, _)| at.uses(axis) && !is_remainder(at, axis));
            along.map(|(_, stride)| estimate::size(stride)).fold(0.0, f64::max)
        };
        let mut axes: Vec<Axis> = compute
            .axes
            .iter()
            .copied()
            .filter(|&axis| compute.extents[axis] != 1 && stride(axis) > 0.0)
            .collect();
        axes.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
        Some(axes)
    }

    fn grow(&self, last: Link<'a>) -> Chains<'a> {
        let mut position = last.position;
        // The last link comes first until they are all found.
        let mut links = vec![last];
        let mut parts = Vec::new();
        let mut whole_lengths = Vec::new();
        let obstacle = loop {
            let Some(before) = position.checked_sub(1) else { break Obstacle::NotNeighbours };
            let grown = match &self.nodes[before].op {
                _ if links.len() == MAX_LINKS => Err(Obstacle::TooLong),
                Op::Concat { parts: own, axis, output } => {
                    self.parts(own, *axis, *output, &links).map(|own| parts.extend(own))
                }
                _ => self.link(before, &links, &mut parts).map(|link| {
                    links.push(link);
                    whole_lengths.extend(parts.is_empty().then_some(links.len()));
                }),
            };
            match grown {
                Ok(()) => position = before,
                Err(_) if !parts.is_empty() => break Obstacle::PartMadeElsewhere,
                Err(obstacle) => break obstacle,
            }
        };
        links.truncate(whole_lengths.last().copied().unwrap_or(1));
        links.reverse();
        let first = links[0].position;
        let all: Rc<[Link]> = links.into();
        let chain = |length: usize| Chain { all: all.clone(), first: all.len() - length };
        Chains { chains: whole_lengths.into_iter().map(chain).collect(), first, obstacle }
    }

    /// The parts of a concatenation, which can be in a group only if all of it stays there.
    fn parts(
        &self,
        parts: &[Value],
        dimension: usize,
        whole: Value,
        later: &[Link],
    ) -> Result<Vec<(Value, Part)>, Obstacle> {
        let readers = later.iter().filter(|link| reads_of(link, &[whole]).next().is_some()).count();
        let is_private = readers == self.uses.readers(whole) && self.laid_out.layouts.is_alone(whole);
        Obstacle::ReadElsewhere.unless(is_private && readers > 0)?;
        let mut start = Expr::ZERO;
        let part = |&tensor: &Value| {
            let part = Part { whole, dimension, start: start.clone() };
            start = &start + &self.laid_out.graph.values[tensor].shape[dimension];
            (tensor, part)
        };
        Ok(parts.iter().map(part).collect())
    }

    /// The link for the node before `later`. It takes what it makes from the `parts` that have no maker yet.
    fn link(
        &self,
        position: usize,
        later: &[Link],
        parts: &mut Vec<(Value, Part)>,
    ) -> Result<Link<'a>, Obstacle> {
        let compute = self.eligible(position)?;
        let mut link = Link { position, compute, axes: Vec::new(), passed: Vec::new(), escapes: false };
        for tensor in compute.outputs() {
            let part_of = parts.iter().find(|(part, _)| *part == tensor).map(|(_, part)| part.clone());
            let names: Vec<Value> = part_of.iter().map(|part| part.whole).chain([tensor]).collect();
            let Some(Reading { dimensions, reads }) = Reading::of(&names, later)? else {
                link.escapes = true;
                continue;
            };
            let writes = dimensions.iter().map(|&dimension| written_along(compute, tensor, dimension));
            let (axes, sides): (Vec<Axis>, Vec<Side>) =
                writes.collect::<Option<Vec<_>>>().ok_or(Obstacle::OutOfStep)?.into_iter().unzip();
            let are_apart = (0..axes.len()).all(|level| !axes[..level].contains(&axes[level]));
            Obstacle::OutOfStep.unless(are_apart && (link.passed.is_empty() || link.axes == axes))?;
            let readers = later.iter().filter(|link| reads_of(link, &[tensor]).next().is_some()).count();
            let others = self.uses.readers(tensor) - readers;
            let private = match &part_of {
                Some(part) => others == 1 && !dimensions.contains(&part.dimension),
                None => others == 0 && self.laid_out.layouts.is_alone(tensor),
            };
            Obstacle::ReadElsewhere.unless(private || part_of.is_none())?;
            link.axes = axes;
            link.escapes |= !private;
            link.passed.push(Passed { tensor, part_of, sides, reads, private });
        }
        Obstacle::NotNeighbours.unless(!link.passed.is_empty())?;
        parts.retain(|(part, _)| compute.outputs().all(|tensor| tensor != *part));
        Ok(link)
    }
}

/// Whether `index` uses `axis` only within remainders, as the channel of a pixel shuffle does.
fn is_remainder(index: &Expr, axis: Axis) -> bool {
    let terms = index.terms().iter().filter(|term| Expr::from((*term).clone()).uses(axis));
    terms.into_iter().all(|term| {
        matches!(&term.atoms[..], [olc_ir::Atom::Call(olc_ir::Func::Mod, args)] if args.1.as_const().is_some())
    })
}

fn reads_of<'l>(link: &'l Link, tensors: &'l [Value]) -> impl Iterator<Item = &'l [Expr]> {
    link.compute.reads().filter(|(_, read, _)| tensors.contains(read)).map(|(.., index)| index)
}

/// How some links read a tensor.
struct Reading {
    /// Its dimension for each level.
    dimensions: Vec<usize>,
    reads: Vec<Read>,
}

impl Reading {
    /// The tensor has several `names` if it is a part of another. `None` if no link reads it.
    fn of(names: &[Value], later: &[Link]) -> Result<Option<Self>, Obstacle> {
        let mut found: Option<Self> = None;
        for (link, distance) in later.iter().rev().zip(1..) {
            let ranges = link.compute.ranges();
            let mut known = Vec::<(&Expr, Axis, Footprint)>::new();
            for index in reads_of(link, names) {
                let mut dimensions = Vec::new();
                let mut footprints = Vec::new();
                for &axis in &link.axes {
                    let mut along =
                        (0..index.len()).filter(|&n| index[n].uses(axis) && !is_remainder(&index[n], axis));
                    let (Some(dimension), None) = (along.next(), along.next()) else {
                        return Err(Obstacle::Unbounded);
                    };
                    let at = &index[dimension];
                    let footprint = match known.iter().find(|(other, own, _)| *other == at && *own == axis) {
                        Some(&(.., footprint)) => footprint,
                        None => Footprint::of(at, axis, &ranges).ok_or(Obstacle::Unbounded)?,
                    };
                    known.push((at, axis, footprint));
                    dimensions.push(dimension);
                    footprints.push(footprint);
                }
                let reading =
                    found.get_or_insert_with(|| Self { dimensions: dimensions.clone(), reads: Vec::new() });
                Obstacle::OutOfStep.unless(reading.dimensions == dimensions)?;
                reading.add(Read { distance, footprints });
            }
        }
        Ok(found)
    }

    fn add(&mut self, read: Read) {
        if let Some(last) = self.reads.last_mut().filter(|last| last.distance == read.distance) {
            let mut both = last.footprints.clone();
            if both.iter_mut().zip(&read.footprints).all(|(own, &other)| own.absorbs(other)) {
                return last.footprints = both;
            }
        }
        self.reads.push(read);
    }
}

/// The axis of `compute` whose positions write the rows of a dimension of `target` in turn.
fn written_along(compute: &Compute, target: Value, dimension: usize) -> Option<(Axis, Side)> {
    let ranges = compute.ranges();
    let indices =
        || compute.stores.iter().filter(|store| store.target == target).map(|store| &store.index[dimension]);
    compute.axes.iter().find_map(|&axis| {
        let rows = indices().next()?.stride(axis)?.as_const().filter(|&rows| rows > 0)?;
        let is_own = |index: &Expr| ranges.within(&(index - Expr::from(axis) * rows), &rows.into());
        indices().all(is_own).then_some((axis, Side { dimension, rows }))
    })
}
