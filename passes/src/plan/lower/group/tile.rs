//! Writes the stages of one tile: each link of a chain, cut down to its share.

use std::collections::BTreeMap;
use std::ops::Range;

use olc_ir::graph::{Compute, Copier, Value, Writer};
use olc_ir::plan::{self, Band, Buffer, Cut, Grid, Group, Member, NodeId, Role, Stage, Store, Strip, View};
use olc_ir::scalar::{Renaming, keep_reads};
use olc_ir::{Atom, Axis, Expr, Func, Machine, SizeRange, Sym};

use super::chain::{Chain, Link};
use super::tiling::{Strips, Tiling, Window};
use crate::estimate;
use crate::plan::layout::LaidOut;
use crate::plan::lower::draft::Draft;
use crate::plan::lower::normalise::normalise;
use crate::plan::lower::storage::Storage;

pub struct Tiled {
    pub group: Group,
    pub grid: Vec<Grid>,
    pub stages: Vec<Stage>,
}

/// The positions that a link has along one level.
#[derive(Clone)]
struct Share {
    start: Expr,
    extent: Expr,
}

struct StripLoop {
    strip: Strip,
    count: Expr,
    /// The stages that its body starts with.
    definitions: Vec<Stage>,
}

/// A buffer of the scratch, and the links during which it is in use.
struct Tenancy {
    buffer: Buffer,
    lives: Vec<Range<usize>>,
}

pub struct Tiler<'a> {
    chain: &'a Chain<'a>,
    tiling: &'a Tiling,
    laid_out: &'a LaidOut,
    machine: &'a Machine,
    storage: &'a mut Storage,
    /// One for each level.
    grid: Vec<Grid>,
    slides: Option<Sym>,
    /// The symbols that stand for the ends of shares, and are yet to get their stages.
    named: Vec<(Sym, Expr)>,
}

impl<'a> Tiler<'a> {
    pub fn new(
        chain: &'a Chain<'a>,
        tiling: &'a Tiling,
        laid_out: &'a LaidOut,
        machine: &'a Machine,
        storage: &'a mut Storage,
    ) -> Self {
        let along = |(level, bands): (usize, &Vec<Band>)| {
            let escaping = chain.links().iter().zip(bands).filter(|(link, _)| link.escapes);
            let counts = escaping.map(|(link, band)| (link.extent(level) - band.first).div_ceil(band.step));
            let count = counts.reduce(|a, b| a.at_least(b)).expect("the last link escapes");
            Grid { sym: storage.add_symbol("tile"), count }
        };
        let grid = tiling.bands.iter().enumerate().map(along).collect();
        let slides =
            tiling.shape.slides.then(|| Sym { range: SizeRange::around(0, 1), ..storage.add_symbol("slid") });
        Self { chain, tiling, laid_out, machine, storage, grid, slides, named: Vec::new() }
    }

    /// There is one of `nodes` for each link.
    pub fn run(mut self, nodes: &[NodeId]) -> Tiled {
        let links = self.chain.links();
        let levels = 0..self.grid.len();
        let mut shares: Vec<Vec<Share>> = (0..links.len())
            .map(|link| levels.clone().map(|level| self.share(link, level)).collect())
            .collect();
        // A task goes along the last axis of the grid.
        let mut order: Vec<usize> = levels.collect();
        order.sort_by_key(|&level| self.tiling.sliding_level() == Some(level));
        let member = |(number, &node): (usize, &NodeId)| {
            let cut = |&level: &usize| {
                let Share { start, extent } = shares[number][level].clone();
                Cut { axis: links[number].axes[level], band: self.tiling.bands[level][number], start, extent }
            };
            Member { node, cuts: order.iter().map(cut).collect() }
        };
        let members = nodes.iter().enumerate().map(member).collect();
        let mut stages = self.definitions();
        let loops: Vec<Vec<StripLoop>> =
            self.tiling.strips.iter().map(|strips| self.cut_strips(strips, &order, &mut shares)).collect();
        let views = self.views(&shares);
        stages.extend(
            self.tiling.windows.iter().filter_map(|window| self.keep(window, &views[&window.tensor])),
        );
        let first = stages.len();
        for ((link, shares), &node) in links.iter().zip(&shares).zip(nodes) {
            let (compute, renaming) = cut_down(link, shares);
            let view = |tensor| views.get(&tensor).unwrap_or_else(|| self.laid_out.view(tensor));
            stages.push(self.stage(Draft::flatten(&compute, Role::Compute(node), renaming, view)));
        }
        for (strips, loops) in self.tiling.strips.iter().zip(&loops).rev() {
            let start = first + strips.links.start;
            let mut inner: Vec<Stage> = stages.drain(start..first + strips.links.end).collect();
            for StripLoop { strip, count, definitions } in loops.iter().rev() {
                let stages = [definitions.clone(), inner].concat();
                inner = vec![Stage::Repeat { sym: strip.sym, count: count.clone(), stages }];
            }
            stages.splice(start..start, inner);
        }
        let strips = loops.into_iter().flatten().map(|each| each.strip).collect();
        let grid = order.iter().map(|&level| self.grid[level].clone()).collect();
        Tiled { group: Group { members, views, slides: self.slides, strips }, grid, stages }
    }

    fn stage(&self, draft: Draft) -> Stage {
        Stage::Nest(normalise(&self.storage.buffers, self.machine, draft).into_nest().into())
    }

    /// Where `band` starts in the present tile. That may be before its axis does.
    fn start(&self, level: usize, band: Band) -> Expr {
        Expr::from(self.grid[level].sym) * band.step + band.first
    }

    /// A symbol for `value`, where a tile has so many bounds that each nest would grow with them.
    fn name(&mut self, name: &str, value: Expr, range: SizeRange) -> Expr {
        let shape = self.tiling.shape;
        let is_band = shape.columns.is_none() && !shape.slides && shape.strip.is_none();
        if is_band || value.as_const().is_some() {
            return value;
        }
        let known = self.named.iter().find(|(_, other)| *other == value).map(|(sym, _)| *sym);
        let sym = known.unwrap_or_else(|| Sym { range, ..self.storage.add_symbol(name) });
        self.named.extend(known.is_none().then_some((sym, value)));
        sym.into()
    }

    fn definitions(&mut self) -> Vec<Stage> {
        self.named.drain(..).map(|(sym, value)| Stage::Let { sym, value }).collect()
    }

    fn share(&mut self, number: usize, level: usize) -> Share {
        let link = &self.chain.links()[number];
        let whole = self.tiling.bands[level][number];
        // Counting in grains shows that an axis which its compute divides can be split.
        let grain = grain(link.compute, link.axes[level], whole);
        let band = Band { step: whole.step / grain, first: whole.first / grain, span: whole.span / grain };
        let extent = link.extent(level).div_floor(grain);
        let mut start = self.start(level, band);
        let mut end = &start + band.span;
        let overhang = (&self.grid[level].count - 1) * band.step + band.end() - &extent;
        if !(-overhang).is_nonnegative() {
            end = end.at_most(extent);
        }
        let sliding =
            self.slides.filter(|_| self.tiling.sliding_level() == Some(level) && band.span > band.step);
        if let Some(slid) = sliding {
            start = start + Expr::from(slid) * (band.span - band.step);
        }
        let is_plain = sliding.is_none() && band.first >= 0;
        let start = start.at_least(0);
        let extent = self.name("extent", (end - &start).at_least(0), SizeRange::around(0, band.span));
        let start = if is_plain { start } else { self.name("start", start, SizeRange::ANY) };
        Share { start: start * grain, extent: extent * grain }
    }

    /// The loops over some strips. It cuts the `shares` of their links down to one strip.
    fn cut_strips(&mut self, strips: &Strips, order: &[usize], shares: &mut [Vec<Share>]) -> Vec<StripLoop> {
        let mut loops = Vec::new();
        for (axis, &level) in order.iter().enumerate().rev() {
            let Some(size) = strips.sizes[level] else { continue };
            let sym = self.storage.add_symbol("strip");
            let before = Expr::from(sym) * size;
            let whole = shares[strips.links.start][level].clone();
            let is_even = whole.extent.modulo(size) == 0;
            let extent =
                if is_even { size.into() } else { (&whole.extent - &before).at_most(size).at_least(0) };
            let start = self.name("start", whole.start + before, SizeRange::ANY);
            let extent = self.name("extent", extent, SizeRange::around(0, size));
            for own in &mut shares[strips.links.clone()] {
                own[level] = Share { start: start.clone(), extent: extent.clone() };
            }
            let strip = Strip { sym, axis, size, start, extent };
            loops.push(StripLoop {
                strip,
                count: whole.extent.div_ceil(size),
                definitions: self.definitions(),
            });
        }
        loops
    }

    /// Where a tile holds each private tensor. Those that are not needed together share a buffer.
    fn views(&mut self, shares: &[Vec<Share>]) -> BTreeMap<Value, View> {
        let mut views = BTreeMap::new();
        let mut tenancies = Vec::new();
        for window in &self.tiling.windows {
            let view = self.view(window, &shares[window.links.start], &mut tenancies);
            views.insert(window.tensor, view);
        }
        for (_, passed) in self.chain.private() {
            if let Some(part) = &passed.part_of {
                let whole: &View = &views[&part.whole];
                let offset = &whole.offset + &part.start * &whole.strides[part.dimension];
                views.insert(passed.tensor, View { offset, ..whole.clone() });
            }
        }
        views
    }

    /// `shares` are those of the window's first maker.
    fn view(&mut self, window: &Window, shares: &[Share], tenancies: &mut Vec<Tenancy>) -> View {
        let graph = &self.laid_out.graph;
        let info = &graph.values[window.tensor];
        let strips = self.tiling.strips_around(window);
        let mut shape = info.shape.clone();
        let mut corner = vec![Expr::ZERO; shape.len()];
        for (level, &dimension) in window.dimensions.iter().enumerate() {
            let is_strip = strips.is_some_and(|strips| strips.sizes[level].is_some());
            shape[dimension] = self.tiling.span(window, level).into();
            corner[dimension] =
                if is_strip { shares[level].start.clone() } else { self.start(level, window.rows[level]) };
        }
        // The rows that are kept must lie together.
        let outermost =
            self.tiling.sliding_level().filter(|_| window.kept > 0).map(|level| window.dimensions[level]);
        let mut order = self.laid_out.layouts.order(graph, window.tensor);
        order.sort_by_key(|&dimension| Some(dimension) != outermost);
        let view = self.laid_out.layouts.view_in(
            graph,
            window.tensor,
            &shape,
            &order,
            self.storage.buffers.next_key(),
        );
        let buffer = self.buffer(window, &view.room, tenancies);
        View { buffer, offset: -view.address(&corner), ..view }
    }

    fn buffer(&mut self, window: &Window, room: &Expr, tenancies: &mut Vec<Tenancy>) -> Buffer {
        let dtype = self.laid_out.graph.values[window.tensor].dtype;
        let life = self.tiling.life(window);
        let buffers = &mut self.storage.buffers;
        let is_free = |tenancy: &&mut Tenancy| {
            let info = &buffers[tenancy.buffer];
            let is_apart =
                tenancy.lives.iter().all(|other| other.end <= life.start || life.end <= other.start);
            is_apart && info.dtype == dtype && info.elements.as_const().is_some() && room.as_const().is_some()
        };
        let waste = |tenancy: &&mut Tenancy| {
            (estimate::size(&buffers[tenancy.buffer].elements) - estimate::size(room)).abs() as i64
        };
        if let Some(tenancy) = tenancies.iter_mut().filter(is_free).min_by_key(waste) {
            let elements = &mut buffers[tenancy.buffer].elements;
            *elements = elements.at_least(room);
            tenancy.lives.push(life);
            return tenancy.buffer;
        }
        let buffer = self.storage.add_scratch(dtype, room.clone());
        tenancies.push(Tenancy { buffer, lives: vec![life] });
        buffer
    }

    /// The stage that moves the last rows of the tile before to their places in this one.
    fn keep(&self, window: &Window, view: &View) -> Option<Stage> {
        let level = self.tiling.sliding_level().filter(|_| window.kept > 0)?;
        let rows = window.rows[level];
        let pitch = &view.strides[window.dimensions[level]];
        let (mut writer, index) = plan::Writer::over([pitch * window.kept * self.slides?]);
        let from = pitch * (rows.span - window.kept) + &index[0];
        let value = writer.read(&self.storage.buffers, view.buffer, from.clone());
        writer.store(Store {
            target: view.buffer,
            index: from - pitch * rows.step,
            guards: Vec::new(),
            value,
        });
        Some(self.stage(Draft::verbatim(
            writer.finish(None),
            Role::Keep { tensor: window.tensor, rows: window.kept },
        )))
    }
}

/// The greatest number that `compute` divides `axis` by, of which `band` and the axis are made.
fn grain(compute: &Compute, axis: Axis, band: Band) -> i64 {
    let mut grain = 1;
    for expr in compute.exprs() {
        expr.visit(|atom| {
            if let Atom::Call(Func::Div | Func::Mod, args) = atom
                && let Some(by) = args.1.as_const().filter(|&by| by > grain && args.0.uses(axis))
                && [band.step, band.first, band.span].iter().all(|rows| rows % by == 0)
                && compute.extents[axis].div_exact(&args.1).is_some()
            {
                grain = by;
            }
        });
    }
    grain
}

/// The link's compute over its `shares`, with the indices that it had.
fn cut_down(link: &Link, shares: &[Share]) -> (Compute, Renaming) {
    let mut writer = Writer::default();
    let mut copier = Copier::at(link.compute, &[]);
    for &axis in &link.compute.axes {
        let position = match link.axes.iter().position(|&own| own == axis).map(|level| &shares[level]) {
            None => writer.outer_axis(link.compute.extents[axis].clone()),
            Some(share) if share.extent == 1 => share.start.clone(),
            Some(share) => &share.start + writer.outer_axis(share.extent.clone()),
        };
        copier.bind(axis, position);
    }
    writer.copy_stores(&mut copier, &mut keep_reads);
    let (compute, finishing) = writer.finish_renaming(None);
    (compute, copier.into_renaming().then(&finishing))
}
