//! Joins neighbouring computes that share outer axes into one kernel, which runs them tile by tile.
//!
//! What they pass each other then lives in a small scratch buffer. Around a reduction this gives
//! softmax and layer normalisation a few rows at a time, in the first-level cache. Across
//! convolutions it gives bands of an image in the second, with the rows between bands worked out twice.

use olc_ir::graph::{Compute, Copier, FoldKind, Graph, Node, Value, Writer, keep_reads};
use olc_ir::{Axis, Expr, Machine, Sym};
use rustc_hash::FxHashMap;

use super::layout::{Layouts, Placement, attends};
use crate::estimate::{self, bytes};
use crate::rewrite::{Uses, as_view};

const MAX_MEMBERS: usize = 8;
/// Bytes per cycle between the second-level cache and the last.
const FAR_BANDWIDTH: f64 = 24.0;

pub struct Group {
    pub grid: Vec<(Sym, Expr)>,
    /// Each over its part of one tile, with the indices that it had.
    pub members: Vec<Compute>,
    /// The tensors that only the group uses, and where one tile of each lies.
    pub scratch: FxHashMap<Value, Placement>,
}

pub struct Grouper<'a> {
    pub layouts: &'a Layouts,
    pub machine: &'a Machine,
    pub uses: &'a Uses,
}

/// The rows that tile `t` needs of a member: from `step * t + first`, `span` of them.
#[derive(Clone, Copy, PartialEq)]
struct Band {
    step: i64,
    first: i64,
    span: i64,
}

struct Member<'a> {
    compute: &'a Compute,
    /// The axes that the tiles divide. Each tile has one position of all but the last.
    shared: Vec<Axis>,
}

/// Computes whose shared axes line up.
struct Chain<'a> {
    members: Vec<Member<'a>>,
    passed: Vec<Passed>,
}

/// A tensor that one member makes and another reads.
struct Passed {
    value: Value,
    maker: usize,
    /// Its dimension for each shared axis.
    dims: Vec<usize>,
    /// Whether it is used only in the group.
    private: bool,
}

/// A chain that is worth tiling.
pub struct Candidate<'a> {
    chain: Chain<'a>,
    rows: i64,
    /// In cycles.
    gain: f64,
}

impl Candidate<'_> {
    pub fn tile(&self, graph: &mut Graph, layouts: &Layouts) -> Option<Group> {
        self.chain.tile(graph, layouts, self.rows)
    }
}

impl Grouper<'_> {
    /// For each node, the group to start with it, if any, for the greatest gain over it and all later nodes.
    ///
    /// The longest group is not always the best: it may end at a large tensor that the next could have held.
    pub fn choose<'a>(&self, graph: &Graph, nodes: &'a [Node]) -> Vec<Option<Candidate<'a>>> {
        let (mut gains, mut chosen) = (vec![0.0; nodes.len() + 1], Vec::new());
        for first in (0..nodes.len()).rev() {
            // In whole cycles, so that sums tie exactly. The last of equals is the longest.
            let total = |group: &Candidate| group.gain.round() + gains[first + group.chain.members.len()];
            let best = self
                .candidates(graph, &nodes[first..])
                .into_iter()
                .max_by(|a, b| total(a).total_cmp(&total(b)));
            let best = best.filter(|group| total(group) >= gains[first + 1]);
            gains[first] = best.as_ref().map_or(gains[first + 1], total);
            chosen.push(best);
        }
        chosen.reverse();
        chosen
    }

    /// The groups that start with the first of `nodes`, shortest first.
    fn candidates<'a>(&self, graph: &Graph, nodes: &'a [Node]) -> Vec<Candidate<'a>> {
        let eligible = |compute: &&Compute| {
            compute.seed.is_none()
                && !self.layouts.is_done(compute)
                && !compute.scalars.keys().any(|scalar| estimate::calls_libm(compute, scalar))
                && !attends(compute)
        };
        let run: Vec<&Compute> =
            nodes.iter().take(MAX_MEMBERS).map_while(|node| node.compute().filter(eligible)).collect();
        let outer: Vec<Vec<Axis>> =
            run.iter().enumerate().map(|(n, compute)| self.outer_axes(graph, compute, n > 0)).collect();
        let mut found = Vec::new();
        for length in 2..=run.len() {
            let depth = outer[..length].iter().map(Vec::len).min().unwrap_or(0);
            for chain in (1..=depth).filter_map(|depth| self.chain(&run[..length], &outer, depth)) {
                let choice = if chain.is_rows(graph, self.layouts) {
                    chain.best_rows(graph, self.machine)
                } else {
                    chain.best_bands(graph, self.machine)
                };
                found.extend(choice.map(|(gain, rows)| Candidate { chain, rows, gain }));
            }
        }
        found
    }

    /// The axes longer than one, as its first target lies in memory. A copy that `follows` another
    /// compute takes its source's order instead, which is that in which the source is made.
    fn outer_axes(&self, graph: &Graph, compute: &Compute, follows: bool) -> Vec<Axis> {
        let store = &compute.stores[0];
        let (tensor, index) = as_view(compute).filter(|_| follows).unwrap_or((store.target, &store.index));
        let address = self.layouts.placement(graph, tensor).address(index);
        let stride = |axis: Axis| estimate::stride(&address, axis, &compute.extents[axis]);
        let mut axes: Vec<Axis> =
            compute.axes.iter().copied().filter(|&axis| compute.extents[axis] != 1).collect();
        axes.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
        axes
    }

    fn chain<'a>(&self, computes: &[&'a Compute], outer: &[Vec<Axis>], depth: usize) -> Option<Chain<'a>> {
        let members: Vec<Member> = computes
            .iter()
            .zip(outer)
            .map(|(&compute, axes)| Member { compute, shared: axes[..depth].to_vec() })
            .collect();
        let mut passed = Vec::new();
        for (position, maker) in members.iter().enumerate() {
            let before = passed.len();
            for value in maker.compute.outputs() {
                let readers: Vec<&Member> = members[position + 1..]
                    .iter()
                    .filter(|m| m.compute.inputs().any(|input| input == value))
                    .collect();
                if readers.is_empty() {
                    continue;
                }
                let stores = || maker.compute.stores.iter().filter(|store| store.target == value);
                let dim = |&axis: &Axis| {
                    (0..stores().next()?.index.len())
                        .find(|&dim| stores().all(|store| store.index[dim].as_axis() == Some(axis)))
                };
                let dims: Vec<usize> = maker.shared.iter().map(dim).collect::<Option<_>>()?;
                let aligned = readers.iter().all(|reader| {
                    reader.compute.reads().filter(|(_, read, _)| *read == value).all(|(_, _, index)| {
                        (0..depth - 1).all(|level| {
                            let (theirs, own) = (reader.shared[level], maker.shared[level]);
                            index[dims[level]].as_axis() == Some(theirs)
                                && reader.compute.extents[theirs] == maker.compute.extents[own]
                        })
                    })
                });
                aligned.then_some(())?;
                let private = self.uses.readers(value) == readers.len() && self.layouts.is_alone(value);
                passed.push(Passed { value, maker: position, dims, private });
            }
            (passed.len() > before || position + 1 == members.len()).then_some(())?;
        }
        Some(Chain { members, passed })
    }
}

impl Member<'_> {
    fn axis(&self) -> Axis {
        self.shared[self.shared.len() - 1]
    }

    fn extent(&self) -> &Expr {
        &self.compute.extents[self.axis()]
    }
}

impl Chain<'_> {
    fn last(&self) -> &Member<'_> {
        &self.members[self.members.len() - 1]
    }

    /// What each member must work out for the last one to make `rows` rows.
    fn bands(&self, rows: i64) -> Option<Vec<Band>> {
        let own = Band { step: rows, first: 0, span: rows };
        let mut bands = vec![own; self.members.len()];
        for (position, maker) in self.members.iter().enumerate().rev().skip(1) {
            let mut needed: Option<Band> = None;
            for Passed { value, dims, .. } in self.passed.iter().filter(|passed| passed.maker == position) {
                for (reader, band) in self.members.iter().zip(&bands).skip(position + 1) {
                    for (_, _, index) in reader.compute.reads().filter(|(_, read, _)| read == value) {
                        let row = &index[dims[dims.len() - 1]];
                        let stride = row.stride(reader.axis())?.as_const().filter(|&stride| stride > 0)?;
                        let around = row.at(reader.axis(), &Expr::ZERO);
                        let (low, high) = reader.compute.ranges().interval(&around);
                        (high.checked_sub(low)? < 64
                            && !reader.compute.axes.iter().any(|&axis| around.uses(axis)))
                        .then_some(())?;
                        let (step, first) = (stride * band.step, stride * band.first + low);
                        let end = stride * (band.first + band.span - 1) + high + 1;
                        let before = needed.unwrap_or(Band { step, first, span: end - first });
                        let start = first.min(before.first);
                        needed = Some(Band {
                            step,
                            first: start,
                            span: end.max(before.first + before.span) - start,
                        });
                        (before.step == step).then_some(())?;
                    }
                }
            }
            bands[position] = needed?;
            // What outlives the group must be written exactly once.
            let escapes = maker
                .compute
                .outputs()
                .any(|value| !self.passed.iter().any(|passed| passed.value == value && passed.private));
            (!escapes || (bands[position] == own && maker.extent() == self.last().extent())).then_some(())?;
        }
        Some(bands)
    }

    /// Whether it is maps around reductions along whole rows of memory.
    fn is_rows(&self, graph: &Graph, layouts: &Layouts) -> bool {
        let mut folds = self
            .members
            .iter()
            .flat_map(|member| member.compute.folds().map(move |(_, fold)| (member, fold)))
            .peekable();
        folds.peek().is_some()
            && folds.all(|(member, fold)| {
                let mut reads = member.compute.reads().filter(|(_, _, index)| {
                    fold.axes.iter().any(|&axis| index.iter().any(|at| at.uses(axis)))
                });
                fold.kind != FoldKind::Dot
                    && fold.guards.is_empty()
                    && reads.all(|(_, value, index)| {
                        let stride = estimate::stride(
                            &layouts.placement(graph, value).address(index),
                            member.axis(),
                            member.extent(),
                        );
                        stride == 0.0 || stride >= 8.0
                    })
            })
    }

    /// How many positions the shared axes have together.
    fn rows(&self) -> f64 {
        estimate::size(&self.last().compute.volume(self.last().shared.iter().copied()))
    }

    /// The gain in cycles, and the rows of a tile.
    fn best_rows(&self, graph: &Graph, machine: &Machine) -> Option<(f64, i64)> {
        self.bands(1)?.iter().all(|band| band.span == 1).then_some(())?;
        let touched =
            self.members.iter().flat_map(|member| member.compute.inputs().chain(member.compute.outputs()));
        let row = touched
            .filter(|&value| !graph.is_constant(value))
            .map(|value| bytes(graph, value))
            .fold(1.0, f64::max)
            / self.rows();
        let most = ((machine.l1 as f64 / 3.0 / row) as i64)
            .clamp(1, 16)
            .min(estimate::size(self.last().extent()) as i64)
            .max(1);
        let divisor = self
            .last()
            .extent()
            .as_const()
            .and_then(|extent| (most / 2 + 1..=most).rev().find(|rows| extent % rows == 0));
        let links = (self.members.len() - 1) as f64;
        Some((links * (row * self.rows() / FAR_BANDWIDTH).ceil(), divisor.unwrap_or(most)))
    }

    fn best_bands(&self, graph: &Graph, machine: &Machine) -> Option<(f64, i64)> {
        let extent = self.last().extent().as_const()?;
        let room = machine.l2 as f64;
        let inputs = self.members.iter().flat_map(|member| member.compute.inputs());
        let weights: f64 =
            inputs.filter(|&value| graph.is_constant(value)).map(|value| bytes(graph, value)).sum();
        let inside = || self.passed.iter().filter(|passed| passed.private);
        let saved: f64 = inside()
            .map(|passed| bytes(graph, passed.value))
            .filter(|&bytes| bytes > room / 2.0)
            .map(|bytes| 1.5 * bytes / FAR_BANDWIDTH)
            .sum();
        let images = self.rows() / extent as f64;
        // The last shared axis must be the one that is cut, and not lie innermost.
        (saved > 0.0
            && self.members.iter().all(|member| {
                member.compute.shape().iter().filter(|&size| *size != 1).count() > member.shared.len()
            }))
        .then_some(())?;
        let gain = |rows: i64| {
            let (bands, tiles) = (self.bands(rows)?, (extent as f64 / rows as f64).ceil());
            let share = |position: usize| {
                bands[position].span as f64 / estimate::size(self.members[position].extent())
            };
            let live: f64 =
                inside().map(|passed| bytes(graph, passed.value) * share(passed.maker) / images).sum();
            let repeated = self.members.iter().enumerate().map(|(position, member)| {
                let again = (bands[position].span - bands[position].step).max(0) as f64 * (tiles - 1.0)
                    / estimate::size(member.extent());
                again * estimate::size(&estimate::operations(member.compute)) / (4 * machine.lanes(4)) as f64
            });
            // Each band streams the weights through again, and starts each member's loops afresh.
            let bandwidth = if weights + live > 0.75 * room { FAR_BANDWIDTH } else { 8.0 * FAR_BANDWIDTH };
            let reloaded = tiles * images * (weights / bandwidth + 200.0 * self.members.len() as f64);
            // Two threads must be able to share the tiles evenly.
            let even = tiles * images >= 16.0 || (extent % rows == 0 && (tiles * images) % 2.0 == 0.0);
            (live <= 0.6 * room && even).then(|| (saved - repeated.sum::<f64>() - reloaded, rows))
        };
        (1..=extent.min(64))
            .filter_map(gain)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|(gain, _)| *gain > 0.0)
    }

    fn tile(&self, graph: &mut Graph, layouts: &Layouts, rows: i64) -> Option<Group> {
        let (bands, last) = (self.bands(rows)?, self.last());
        let count =
            |&axis: &Axis| last.compute.extents[axis].div_ceil(if axis == last.axis() { rows } else { 1 });
        let grid: Vec<(Sym, Expr)> =
            last.shared.iter().map(|axis| (graph.add_symbol("tile", false), count(axis))).collect();
        let (tile, tiles) = &grid[grid.len() - 1];
        let starts = |band: Band| {
            let outer = grid[..grid.len() - 1].iter().map(|(sym, _)| Expr::from(*sym));
            outer.chain([Expr::from(*tile) * band.step + band.first]).collect::<Vec<_>>()
        };
        let members = self.members.iter().zip(&bands).map(|(member, &band)| {
            let (compute, starts) = (member.compute, starts(band));
            let first = &starts[starts.len() - 1];
            let overhang = (tiles - 1) * band.step + band.first + band.span - member.extent();
            let end = if (-overhang).is_nonnegative() {
                first + band.span
            } else {
                (first + band.span).at_most(member.extent())
            };
            let (mut writer, mut copier) = (Writer::default(), Copier::at(compute, &[]));
            for &axis in &compute.axes {
                copier.bind(
                    axis,
                    match member.shared.iter().position(|&shared| shared == axis) {
                        None => writer.outer_axis(compute.extents[axis].clone()),
                        Some(level) if axis != member.axis() => starts[level].clone(),
                        Some(_) => {
                            first.at_least(0) + writer.outer_axis((&end - first.at_least(0)).at_least(0))
                        }
                    },
                );
            }
            writer.copy_stores(&mut copier, &mut keep_reads);
            writer.finish(None)
        });
        let members = members.collect();
        let scratch = self.passed.iter().filter(|passed| passed.private).map(
            |Passed { value, maker, dims, .. }| {
                let (mut shape, mut origin) =
                    (graph.values[*value].shape.clone(), vec![Expr::ZERO; graph.values[*value].shape.len()]);
                for (&dim, start) in dims.iter().zip(starts(bands[*maker])) {
                    (shape[dim], origin[dim]) = (Expr::ONE, start);
                }
                shape[dims[dims.len() - 1]] = bands[*maker].span.into();
                let placement = layouts.with_shape(graph, *value, &shape);
                (*value, Placement { offset: -placement.address(&origin), ..placement })
            },
        );
        Some(Group { scratch: scratch.collect(), grid, members })
    }
}
