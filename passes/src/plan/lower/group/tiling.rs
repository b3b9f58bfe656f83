//! All that follows from the size of a chain's tiles: what each link does, and what is held of each tensor.

use std::ops::Range;

use olc_ir::graph::Value;
use olc_ir::plan::Band;

use super::bounds::union;
use super::chain::{Chain, Passed};
use super::footprint::Footprint;

/// The rows of a register tile. A strip that is wide enough has whole ones.
const TILE_ROWS: i64 = 6;

/// How a chain is cut. Sizes count positions of its last link.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub rows: i64,
    /// With these, the rows lie along the last level but one. A tile has one position of each level before.
    pub columns: Option<i64>,
    /// Whether a task goes down the rows, and keeps what the next tile needs again.
    pub slides: bool,
    /// The most positions in a [strip](Strips).
    pub strip: Option<i64>,
}

pub struct Tiling {
    pub shape: Shape,
    /// For each level, that of each link.
    pub bands: Vec<Vec<Band>>,
    pub windows: Vec<Window>,
    pub strips: Vec<Strips>,
}

/// What a tile holds of a private tensor.
pub struct Window {
    pub tensor: Value,
    /// From its first maker to its last reader.
    pub links: Range<usize>,
    /// For each level, its dimension and the rows that are held.
    pub dimensions: Vec<usize>,
    pub rows: Vec<Band>,
    /// How many of its last rows a tile hands on to the next.
    pub kept: i64,
}

/// Links that read each other only at their own positions, and so can go through their share of a tile a strip
/// at a time. The three stages of a Winograd convolution do, and hold much more than its input and output.
pub struct Strips {
    pub links: Range<usize>,
    /// For each level, a strip's size, if that is less than the tile's.
    pub sizes: Vec<Option<i64>>,
}

impl Shape {
    pub fn of_rows(rows: i64) -> Self {
        Self { rows, columns: None, slides: false, strip: None }
    }

    pub fn row_level(self, levels: usize) -> usize {
        levels - 1 - usize::from(self.columns.is_some())
    }

    pub fn size(self, level: usize, levels: usize) -> i64 {
        match self.columns {
            Some(columns) if level + 1 == levels => columns,
            _ if level == self.row_level(levels) => self.rows,
            _ => 1,
        }
    }
}

/// The positions of `band` that the tile before did not have.
pub fn fresh(band: Band) -> Band {
    let span = band.span.min(band.step);
    Band { first: band.end() - span, span, ..band }
}

impl Tiling {
    /// `None` unless every link moves by whole rows, and a sliding tile is at least as tall as what it keeps.
    pub fn new(chain: &Chain, shape: Shape) -> Option<Self> {
        let levels = chain.levels();
        let bands = (0..levels).map(|level| chain.bands(level, shape.size(level, levels)));
        let mut tiling =
            Self { shape, bands: bands.collect::<Option<_>>()?, windows: Vec::new(), strips: Vec::new() };
        for (maker, passed) in chain.private() {
            tiling.hold(maker, passed)?;
        }
        if let Some(level) = tiling.sliding_level() {
            for (maker, passed) in chain.private() {
                let needed = passed.needed(level, |distance| fresh(tiling.bands[level][maker + distance]))?;
                let window = tiling.windows.iter_mut().find(|window| window.tensor == passed.holder())?;
                let rows = window.rows[level];
                window.kept = window.kept.max(rows.end() - rows.step - needed.first);
                if window.kept > rows.step {
                    return None;
                }
            }
        }
        tiling.cut_strips(chain, shape.strip);
        Some(tiling)
    }

    pub fn sliding_level(&self) -> Option<usize> {
        self.shape.slides.then(|| self.shape.row_level(self.bands.len()))
    }

    fn hold(&mut self, maker: usize, passed: &Passed) -> Option<()> {
        let rows = self.bands.iter().enumerate().map(|(level, bands)| passed.written(level, bands[maker]));
        let end = maker + passed.reads.iter().map(|read| read.distance).max()? + 1;
        let Some(window) = self.windows.iter_mut().find(|window| window.tensor == passed.holder()) else {
            let dimensions = passed.sides.iter().map(|side| side.dimension).collect();
            self.windows.push(Window {
                tensor: passed.holder(),
                links: maker..end,
                dimensions,
                rows: rows.collect(),
                kept: 0,
            });
            return Some(());
        };
        window.links.end = window.links.end.max(end);
        for (held, own) in window.rows.iter_mut().zip(rows) {
            *held = union(*held, own)?;
        }
        Some(())
    }

    /// The longest runs of links that could go strip by strip.
    pub fn pointwise_runs(&self, chain: &Chain) -> Vec<Range<usize>> {
        let links = chain.links();
        let are_alike = |a: usize, b: usize| {
            let mut levels = self.bands.iter().enumerate();
            levels.all(|(level, bands)| {
                bands[a] == bands[b] && links[a].extent(level) == links[b].extent(level)
            })
        };
        let is_pointwise = |passed: &Passed| {
            let mut footprints = passed.reads.iter().flat_map(|read| &read.footprints);
            passed.private
                && passed.sides.iter().all(|side| side.rows == 1)
                && footprints.all(|own| *own == Footprint::OWN)
        };
        let mut runs = Vec::new();
        let mut start = 0;
        for (number, link) in links.iter().enumerate() {
            if !(number + 1 < links.len()
                && are_alike(number, number + 1)
                && link.passed.iter().all(is_pointwise))
            {
                runs.extend((number > start).then_some(start..number + 1));
                start = number + 1;
            }
        }
        runs
    }

    /// Cuts each pointwise run into strips of at most so many positions. One that is all of the chain has the tile's.
    pub fn cut_strips(&mut self, chain: &Chain, most: Option<i64>) {
        self.strips.clear();
        if let Some(most) = most {
            for links in self.pointwise_runs(chain).into_iter().filter(|run| run.len() < chain.links().len())
            {
                let sizes = self.strip_sizes(links.start, most);
                self.strips.extend(sizes.iter().any(Option::is_some).then_some(Strips { links, sizes }));
            }
        }
        self.shape.strip = most.filter(|_| !self.strips.is_empty());
    }

    fn strip_sizes(&self, link: usize, mut most: i64) -> Vec<Option<i64>> {
        let mut sizes = vec![None; self.bands.len()];
        for (size, bands) in sizes.iter_mut().zip(&self.bands).rev() {
            let span = bands[link].span;
            if span > most {
                let strips = (span + most - 1) / most;
                let even = (span + strips - 1) / strips;
                let whole_tiles = (even + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS;
                *size = Some(if whole_tiles <= most { whole_tiles } else { even });
            }
            most = (most / span).max(1);
        }
        sizes
    }

    /// The strips that hold all the makers and readers of `window`, which then need hold only one strip.
    pub fn strips_around(&self, window: &Window) -> Option<&Strips> {
        self.strips
            .iter()
            .find(|strips| strips.links.start <= window.links.start && window.links.end <= strips.links.end)
    }

    /// How many rows `window` has along `level`.
    pub fn span(&self, window: &Window, level: usize) -> i64 {
        self.strips_around(window).and_then(|strips| strips.sizes[level]).unwrap_or(window.rows[level].span)
    }

    /// The links during which `window` needs its memory.
    pub fn life(&self, window: &Window) -> Range<usize> {
        if window.kept > 0 {
            return 0..self.bands[0].len();
        }
        let overlaps =
            |strips: &&Strips| strips.links.start < window.links.end && window.links.start < strips.links.end;
        let widen = |life: Range<usize>, strips: &Strips| {
            life.start.min(strips.links.start)..life.end.max(strips.links.end)
        };
        self.strips.iter().filter(overlaps).fold(window.links.clone(), widen)
    }
}
