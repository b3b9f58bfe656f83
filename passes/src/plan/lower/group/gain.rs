//! The cost model of groups: what shape a tile should have, and what that saves.

use std::cell::OnceCell;
use std::ops::{ControlFlow, Range};

use olc_ir::graph::{Fold, Value};
use olc_ir::plan::Band;
use olc_ir::{Axis, Expr, Machine};

use super::chain::{Chain, Link, Passed};
use super::narrow::LeastSteps;
use super::tiling::{Shape, Tiling, Window};
use crate::estimate::{self, bytes};
use crate::plan::layout::LaidOut;
use crate::typical::Typical;

/// The most links and rows in a tile around a reduction.
const MOST_ROW_LINKS: usize = 8;
const MOST_ROWS: i64 = 16;
/// The rows of a reduction are whole rows of memory if they lie this many elements apart.
const LEAST_ROW: f64 = 8.0;
/// A tile of rows must fit in the first-level cache this many times: for its input, scratch and output.
const ROW_COPIES: f64 = 3.0;

/// A row of so many times the first-level cache is worth sharing among threads.
const LONG_ROW: f64 = 4.0;

/// The sizes that are tried, in a level's units: along the last level, and along the one before it.
const LENGTHS: [i64; 22] =
    [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 18, 24, 30, 36, 48, 64, 96, 128, 192, 256, 384, 512];
const HEIGHTS: [i64; 8] = [1, 2, 3, 4, 6, 8, 16, 32];
/// Those of a band of a light chain, which hold whole register tiles of its stencils.
const STACKS: [i64; 12] = [4, 8, 12, 16, 24, 32, 48, 64, 128, 256, 384, 512];
/// The fewest positions that a link must have along the axis that its vectors run along.
const LEAST_INNERMOST: i64 = 128;
/// The fewest positions in a strip. With fewer, each weight is loaded for too little work.
const LEAST_STRIP: i64 = 12;

/// Shares of the second-level cache: a tensor that is larger does not stay in it, a tile's scratch does if it
/// takes no more, and weights stay beside the scratch if the two take no more.
const EVICTED: f64 = 0.5;
const NEAR_SCRATCH: f64 = 0.6;
const RESIDENT: f64 = 0.75;
/// The share of the last cache that a tile's scratch may take.
const FAR_SCRATCH: f64 = 0.25;
/// How many times its size in traffic a tensor costs that is written out and read back.
const ROUND_TRIP: f64 = 1.5;
/// The same for one that outgrows the last cache. Each of its lines is also fetched before it is overwritten.
const TRIP_TO_MEMORY: f64 = 2.25;
/// How much faster weights come again if they have stayed.
const RESIDENT_SPEED_UP: f64 = 8.0;
/// How often the rows of a sliding group are taken to start afresh, because another thread had those before.
const RUNS: f64 = 6.0;
/// How much longer than with a perfect division the threads may take over the tiles.
const MOST_IMBALANCE: f64 = 1.2;

pub struct Best {
    pub tiling: Tiling,
    /// In cycles.
    pub gain: f64,
}

/// What the cost of a chain depends on, beside the chain.
pub struct Pricer<'a> {
    pub laid_out: &'a LaidOut,
    pub typical: &'a Typical,
    pub machine: &'a Machine,
}

/// What a link costs, at the typical sizes.
pub struct LinkCost {
    cycles: f64,
    weights: f64,
}

/// A chain with its sizes guessed, whose tilings are to be compared.
struct Priced<'a> {
    pricer: &'a Pricer<'a>,
    chain: &'a Chain<'a>,
    costs: &'a [&'a LinkCost],
    /// For each link, its extent along each level.
    extents: Vec<Vec<f64>>,
    /// For each link, whether its vectors run along the last level.
    is_innermost: Vec<bool>,
    /// For each link, the runs of memory outside the scratch that it starts for each tile along the last level.
    streams: Vec<f64>,
    least_steps: LeastSteps,
    /// The cycles that its private tensors would take to write out and read back.
    saved: f64,
    /// For each window of any tiling, its tensor's bytes, and those for each position of its levels.
    bytes: OnceCell<Vec<f64>>,
    cells: OnceCell<Vec<f64>>,
}

impl Pricer<'_> {
    pub fn link(&self, link: &Link) -> LinkCost {
        let graph = &self.laid_out.graph;
        let operations_per_cycle = 2 * usize::from(self.machine.costs.pipes) * self.machine.lanes(4);
        let weights = link.compute.inputs().filter(|&tensor| graph.is_constant(tensor));
        LinkCost {
            cycles: self.typical.size(&estimate::operations(link.compute)) / operations_per_cycle as f64,
            weights: weights.map(|tensor| bytes(graph, tensor)).sum(),
        }
    }

    fn bytes(&self, tensor: Value) -> f64 {
        self.typical.bytes(&self.laid_out.graph, tensor)
    }

    fn least_steps(&self, chain: &Chain) -> LeastSteps {
        LeastSteps::new(self.laid_out, self.typical, self.machine, chain)
    }

    /// Whether a tensor is too large to stay in the second-level cache.
    pub fn is_evicted(&self, tensor: Value) -> bool {
        self.bytes(tensor) > self.machine.l2 as f64 * EVICTED
    }

    /// The bytes that come in each cycle from a buffer of so many, which is not in the second-level cache.
    fn bandwidth(&self, bytes: f64) -> f64 {
        match bytes > estimate::last_cache(self.machine) {
            true => estimate::cycles_from_memory(self.machine).recip(),
            false => self.machine.costs.far_bandwidth.into(),
        }
    }

    /// Whether it is maps around reductions along whole rows of memory.
    pub fn reduces_rows(&self, chain: &Chain) -> bool {
        let level = chain.levels() - 1;
        let is_along_rows = |link: &Link, fold: &Fold| {
            let reads = link.compute.reads();
            let mut folded = reads
                .filter(|(.., index)| fold.axes.iter().any(|&axis| index.iter().any(|at| at.uses(axis))));
            !fold.kind.is_dot()
                && fold.guards.is_empty()
                && folded.all(|(_, tensor, index)| {
                    let address = self.laid_out.view(tensor).address(index);
                    let stride = estimate::stride(&address, link.axes[level], link.extent(level));
                    stride == 0.0 || stride >= LEAST_ROW
                })
        };
        let links = chain.links();
        links.iter().any(|link| link.compute.folds().next().is_some())
            && links.iter().all(|link| link.compute.folds().all(|(_, fold)| is_along_rows(link, fold)))
    }

    /// The tiling of a few rows, for a chain that [reduces them](Self::reduces_rows).
    pub fn best_rows(&self, chain: &Chain) -> Option<Best> {
        let links = chain.links();
        let last = chain.last();
        let one_row = Tiling::new(chain, Shape::of_rows(1))?;
        let is_aligned = one_row.bands.iter().flatten().all(|band| band.span == 1);
        if !is_aligned || links.len() > MOST_ROW_LINKS {
            return None;
        }
        let graph = &self.laid_out.graph;
        let rows = estimate::size(&last.compute.volume(last.axes.iter().copied()));
        let touched = links.iter().flat_map(|link| link.compute.inputs().chain(link.compute.outputs()));
        let sizes = touched.filter(|&tensor| !graph.is_constant(tensor)).map(|tensor| bytes(graph, tensor));
        let row = sizes.fold(1.0, f64::max) / rows;
        // A few long rows, as of an open batch of images, would be as few tasks. Alone, each link has many.
        let levels = (0..chain.levels()).map(|level| last.extent(level));
        let typical_rows: f64 = levels.clone().map(|extent| self.typical.size(extent)).product();
        let are_few = levels.clone().any(|extent| extent.as_const().is_none())
            && typical_rows < f64::from(self.machine.costs.enough_tasks);
        if are_few && row > LONG_ROW * self.machine.l1 as f64 {
            return None;
        }
        let extent = last.extent(chain.levels() - 1);
        let fitting = (self.machine.l1 as f64 / ROW_COPIES / row) as i64;
        let most = fitting.clamp(1, MOST_ROWS).min(estimate::size(extent) as i64).max(1);
        let divisor =
            extent.as_const().and_then(|extent| (most / 2 + 1..=most).rev().find(|rows| extent % rows == 0));
        let each = (row * rows / f64::from(self.machine.costs.far_bandwidth)).ceil();
        let tiling = Tiling::new(chain, Shape::of_rows(divisor.unwrap_or(most)))?;
        self.least_steps(chain)
            .are_taken_by(&tiling)
            .then(|| Best { tiling, gain: (links.len() - 1) as f64 * each })
    }

    /// The best tiling, whether or not it gains. There is one of `costs` for each link.
    pub fn best_tiles(&self, chain: &Chain, costs: &[&LinkCost]) -> Option<Best> {
        let graph = &self.laid_out.graph;
        let is_bounded = chain.private().all(|(_, passed)| {
            let sizes = graph.values[passed.holder()].shape.iter().enumerate();
            let mut whole = sizes.filter(|(n, _)| passed.sides.iter().all(|side| side.dimension != *n));
            whole.all(|(_, size)| estimate::upper_bound(size).is_some())
        });
        // Rows of any width are the best tiles where no weights compete with them for the cache.
        if !is_bounded && !chain.is_light() {
            return None;
        }
        let priced = Priced::new(self, chain, costs);
        priced.search()
    }

    /// The cycles that a chain's private tensors would take to write out and read back.
    pub fn saved(&self, chain: &Chain) -> f64 {
        let evicted = chain.private().filter(|(_, passed)| self.is_evicted(passed.holder()));
        let trip = |(_, passed): (_, &Passed)| {
            let whole = self.bytes(passed.holder());
            let trip = if whole > estimate::last_cache(self.machine) { TRIP_TO_MEMORY } else { ROUND_TRIP };
            trip * self.bytes(passed.tensor) / self.bandwidth(whole)
        };
        evicted.map(trip).sum()
    }

    /// Whether reading the weights again for each of the fewest tiles would cost less than the chain can save.
    pub fn may_gain(&self, chain: &Chain, costs: &[&LinkCost]) -> bool {
        let weights: f64 = costs.iter().map(|cost| cost.weights).sum();
        let is_resident = weights <= RESIDENT * self.machine.l2 as f64;
        let least_tiles = f64::from(self.machine.costs.enough_tasks);
        let reloading = if is_resident { 0.0 } else { least_tiles * weights / self.bandwidth(weights) };
        chain.links()[0].passed.iter().any(|passed| self.is_evicted(passed.holder()))
            && self.saved(chain) > reloading
    }
}

impl<'a> Priced<'a> {
    fn new(pricer: &'a Pricer<'a>, chain: &'a Chain<'a>, costs: &'a [&'a LinkCost]) -> Self {
        let level = chain.levels() - 1;
        let laid_out = pricer.laid_out;
        let is_private = |tensor: Value| {
            chain.private().any(|(_, passed)| tensor == passed.tensor || tensor == passed.holder())
        };
        // The stride of the outermost dimension that an axis moves along.
        let stride = |tensor: Value, index: &[Expr], axis: Axis| {
            let along = index.iter().zip(&laid_out.view(tensor).strides).filter(|(at, _)| at.uses(axis));
            along.map(|(_, stride)| pricer.typical.size(stride)).fold(0.0, f64::max)
        };
        let mut priced = Self {
            pricer,
            chain,
            costs,
            extents: Vec::new(),
            is_innermost: Vec::new(),
            streams: Vec::new(),
            least_steps: pricer.least_steps(chain),
            saved: pricer.saved(chain),
            bytes: OnceCell::new(),
            cells: OnceCell::new(),
        };
        for link in chain.links() {
            let axis = link.axes[level];
            let extents: Vec<f64> =
                (0..=level).map(|level| pricer.typical.size(link.extent(level))).collect();
            let store = &link.compute.stores[0];
            let has_inner_axis = stride(store.target, &store.index, axis) > 1.0;
            let stores = link.compute.stores.iter().map(|store| (store.target, &store.index[..]));
            let mut seen = Vec::new();
            let mut streams = 0.0;
            for (tensor, index) in
                link.compute.reads().map(|(_, tensor, index)| (tensor, index)).chain(stores)
            {
                let shape = &laid_out.graph.values[tensor].shape;
                let dimension = index.iter().rposition(|at| at.uses(axis));
                if let Some(dimension) = dimension.filter(|_| !seen.contains(&tensor))
                    && !is_private(tensor)
                    && pricer.is_evicted(tensor)
                {
                    let row = pricer.typical.size(&laid_out.view(tensor).strides[dimension])
                        * pricer.typical.size(&shape[dimension]);
                    streams += pricer.typical.size(&laid_out.graph.values[tensor].count()) / row;
                }
                seen.push(tensor);
            }
            priced.extents.push(extents);
            priced.is_innermost.push(!has_inner_axis);
            priced.streams.push(streams);
        }
        priced
    }

    /// The sizes that are worth trying along `level`. A fixed extent is divided evenly.
    fn sizes(&self, level: usize, units: &[i64]) -> Option<Vec<i64>> {
        let unit = self.chain.unit(level)?;
        let extent = self.chain.last().extent(level).as_const().map(|extent| (extent + unit - 1) / unit);
        let even = |&units: &i64| match extent.filter(|&extent| extent > 0) {
            Some(extent) => {
                let tiles = (extent + units - 1) / units;
                (extent + tiles - 1) / tiles
            }
            None => units,
        };
        let mut sizes: Vec<i64> = units.iter().map(|units| even(units) * unit).collect();
        sizes.dedup();
        Some(sizes)
    }

    /// Tries bands, and then rectangles of each height. Those that could slide are tried both ways.
    fn search(&self) -> Option<Best> {
        let last = self.chain.levels() - 1;
        let is_stacked = self.chain.is_light() && last == 0;
        let lengths = self.sizes(last, if is_stacked { &STACKS } else { &LENGTHS })?;
        let heights = if last > 0 { self.sizes(last - 1, &HEIGHTS)? } else { Vec::new() };
        let has_halo = |level: usize, size: i64| {
            self.chain.bands(level, size).is_some_and(|bands| bands.iter().any(|band| band.span > band.step))
        };
        let mut found = Vec::new();
        for slides in [true, false] {
            if !slides || has_halo(last, lengths[0]) {
                found.extend(self.best_of(&lengths, |rows| Shape { slides, ..Shape::of_rows(rows) }));
            }
            // A tile of one row that does not slide is a band.
            for &rows in
                heights.iter().filter(|&&rows| if slides { has_halo(last - 1, rows) } else { rows > 1 })
            {
                found.extend(self.best_of(&lengths, |columns| Shape {
                    rows,
                    columns: Some(columns),
                    slides,
                    strip: None,
                }));
            }
        }
        found.into_iter().max_by(|a, b| a.gain.total_cmp(&b.gain))
    }

    /// The best of the shapes of some growing `sizes`, up to the first that is too large.
    fn best_of(&self, sizes: &[i64], shape: impl Fn(i64) -> Shape) -> Option<Best> {
        let tilings = sizes.iter().map_while(|&size| Tiling::new(self.chain, shape(size)));
        let priced = tilings.map_while(|tiling| self.price(tiling).continue_value()).flatten();
        priced.max_by(|a, b| a.gain.total_cmp(&b.gain))
    }

    /// The bytes of a window, for each position of its levels.
    fn cell(&self, window: &Window) -> f64 {
        let info = &self.pricer.laid_out.graph.values[window.tensor];
        let whole = info.shape.iter().enumerate().filter(|(n, _)| !window.dimensions.contains(n));
        whole.map(|(_, size)| self.pricer.typical.size(size)).product::<f64>() * info.dtype.bytes() as f64
    }

    fn weights(&self, links: Range<usize>) -> f64 {
        self.costs[links].iter().map(|cost| cost.weights).sum()
    }

    /// The most positions in a strip, for which the scratch of every run stays near beside its weights.
    fn strip(&self, tiling: &Tiling, cells: &[f64]) -> Option<i64> {
        let cache = self.pricer.machine.l2 as f64;
        let fitting = |run: Range<usize>| {
            let inside = |window: &Window| run.start <= window.links.start && window.links.end <= run.end;
            let cell: f64 = tiling
                .windows
                .iter()
                .zip(cells)
                .filter(|(window, _)| inside(window))
                .map(|(_, cell)| cell)
                .sum();
            let room = (RESIDENT * cache - self.weights(run)).min(NEAR_SCRATCH * cache);
            ((room / cell) as i64).max(LEAST_STRIP)
        };
        tiling.pointwise_runs(self.chain).into_iter().map(fitting).min()
    }

    /// The number of tiles along each level.
    fn counts(&self, tiling: &Tiling) -> Vec<f64> {
        let last = self.extents.len() - 1;
        let count = |(bands, extent): (&Vec<Band>, &f64)| (extent / bands[last].step as f64).ceil();
        tiling.bands.iter().zip(&self.extents[last]).map(count).collect()
    }

    /// How many times over a link does its work.
    fn repeats(&self, tiling: &Tiling, counts: &[f64], link: usize) -> f64 {
        let along = |level: usize| {
            let band = tiling.bands[level][link];
            let seams = match tiling.sliding_level() == Some(level) {
                true => (RUNS * counts[level] / counts.iter().product::<f64>()).min(counts[level] - 1.0),
                false => counts[level] - 1.0,
            };
            1.0 + (band.span - band.step).max(0) as f64 * seams / self.extents[link][level]
        };
        (0..counts.len()).map(along).product()
    }

    /// Whether enough threads can share the tiles evenly.
    fn is_even(&self, tiling: &Tiling, counts: &[f64]) -> bool {
        let costs = &self.pricer.machine.costs;
        let last = self.extents.len() - 1;
        let share = |(bands, extent): (&Vec<Band>, &f64)| (bands[last].step as f64 / extent).min(1.0);
        let largest = tiling.bands.iter().zip(&self.extents[last]).map(share).product();
        let tiles: f64 = counts.iter().product();
        let is_open = (0..counts.len()).any(|level| self.chain.last().extent(level).as_const().is_none());
        if is_open {
            tiles >= 4.0 * f64::from(costs.enough_tasks)
        } else {
            costs.imbalance(tiles, largest) <= MOST_IMBALANCE
        }
    }

    /// It breaks if the tile is too large, and has nothing for one that is too narrow or uneven.
    fn price(&self, mut tiling: Tiling) -> ControlFlow<(), Option<Best>> {
        let machine = self.pricer.machine;
        let costs = &machine.costs;
        let cache = machine.l2 as f64;
        let far = f64::from(costs.far_bandwidth);
        let links = self.extents.len();
        let counts = self.counts(&tiling);
        let last = counts.len() - 1;
        let is_short =
            |link: usize| self.is_innermost[link] && tiling.bands[last][link].step < LEAST_INNERMOST;
        let tiles: f64 = counts.iter().product();
        if tiles < f64::from(costs.enough_tasks) / MOST_IMBALANCE {
            return ControlFlow::Break(());
        } else if !self.is_even(&tiling, &counts)
            || (0..links).any(is_short)
            || !self.least_steps.are_taken_by(&tiling)
        {
            return ControlFlow::Continue(None);
        }
        let cells =
            self.cells.get_or_init(|| tiling.windows.iter().map(|window| self.cell(window)).collect());
        let strip = self.strip(&tiling, cells);
        tiling.cut_strips(self.chain, strip);
        let held = |(window, cell): (&Window, &f64)| {
            cell * (0..=last).map(|level| tiling.span(window, level) as f64).product::<f64>()
        };
        let held: Vec<f64> = tiling.windows.iter().zip(cells).map(held).collect();
        let mut during = vec![0.0; links];
        for (window, held) in tiling.windows.iter().zip(&held) {
            during[tiling.life(window)].iter_mut().for_each(|all| *all += held);
        }
        let scratch = during.into_iter().fold(0.0, f64::max);
        if scratch > FAR_SCRATCH * estimate::last_cache(machine) {
            return ControlFlow::Break(());
        }
        let repeats: Vec<f64> = (0..links).map(|link| self.repeats(&tiling, &counts, link)).collect();
        let mut cost: f64 =
            self.costs.iter().zip(&repeats).map(|(own, repeats)| own.cycles * (repeats - 1.0)).sum();
        let bytes = self
            .bytes
            .get_or_init(|| tiling.windows.iter().map(|window| self.pricer.bytes(window.tensor)).collect());
        for (n, window) in tiling.windows.iter().enumerate() {
            let traffic = bytes[n] * repeats[window.links.start];
            let is_near = scratch <= NEAR_SCRATCH * cache || tiling.strips_around(window).is_some();
            cost += if is_near { 0.0 } else { ROUND_TRIP * traffic / far };
            if self.chain.is_light() {
                // There is too little arithmetic to hide even the second-level cache, and more scratch crowds that.
                cost += traffic / f64::from(costs.near_bandwidth) * (scratch / cache).min(1.0);
            }
            if let Some(level) = tiling.sliding_level() {
                cost += tiles * held[n] * window.kept as f64 / window.rows[level].span as f64 / far;
            }
        }
        // Each tile streams the weights through again, and starts each link's loops and streams afresh.
        let weights = self.weights(0..links);
        let is_resident = weights + scratch <= RESIDENT * cache;
        cost += tiles * weights
            / if is_resident { RESIDENT_SPEED_UP * far } else { self.pricer.bandwidth(weights) };
        cost += tiles * costs.loops.start * links as f64;
        // Bands of whole rows that wait for no weights leave their streams as good as unbroken.
        if !(self.chain.is_light() && last == 0) {
            cost += (counts[last] - 1.0) * self.streams.iter().sum::<f64>() * f64::from(costs.stream_start);
        }
        for strips in &tiling.strips {
            let bands = tiling.bands.iter().map(|bands| bands[strips.links.start]);
            let along = |(band, size): (Band, &Option<i64>)| {
                size.map_or(1.0, |size| (band.step as f64 / size as f64).ceil())
            };
            let count = tiles * bands.zip(&strips.sizes).map(along).product::<f64>();
            let weights = self.weights(strips.links.clone());
            let is_resident = weights <= (RESIDENT - EVICTED / 2.0) * cache;
            let reloading = weights / if is_resident { RESIDENT_SPEED_UP * far } else { far };
            cost += count * (reloading + costs.loops.start * strips.links.len() as f64);
        }
        ControlFlow::Continue(Some(Best { gain: self.saved - cost, tiling }))
    }
}
