//! Schedules: how the loops of one nest are tiled, ordered, vectorised and shared between threads.
//!
//! No schedule depends on the number of threads, and none lets two tasks share a sum. One is written as
//! `vector i1 16x4; jam i0 6; unroll 4; blocks i0/32 i1/1; order i1 i0; parallel; prefetch`.

use std::fmt;
use std::str::FromStr;

use crate::scalar::AxisSet;
use crate::{Atom, Axis, Expr, Ranges};

/// The axis that vectors run along, in the index space or last in a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vectors {
    pub axis: Axis,
    pub lanes: u8,
    /// How many vectors side by side make a register tile.
    pub count: u8,
}

impl Vectors {
    /// The positions that a register tile covers.
    pub fn width(self) -> i64 {
        i64::from(self.lanes) * i64::from(self.count)
    }
}

/// A second axis of the register tile, whose positions are worked out together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Jam {
    pub axis: Axis,
    pub count: u8,
}

/// An axis that is cut into blocks of at most so many register tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub axis: Axis,
    pub tiles: u32,
}

/// The choices for one nest. Its [`Loop`]s follow from them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub vector: Option<Vectors>,
    pub jam: Option<Jam>,
    /// How many steps of a fold's innermost axis make one iteration.
    pub unroll: u8,
    /// Outermost first. Each combination of blocks is a task.
    pub blocks: Vec<Block>,
    /// The loops within a block, outermost first.
    pub order: Vec<Axis>,
    pub parallel: bool,
    /// Whether a contraction fetches its panels before it reads them.
    pub prefetch: bool,
}

impl Schedule {
    /// The widest window that is unrolled whole, so that its guards can be decided.
    pub const MAX_WINDOW: i64 = 11;

    /// The vectors, or the scalars, in a register tile.
    pub fn points(&self) -> usize {
        usize::from(self.vector.map_or(1, |vector| vector.count))
            * usize::from(self.jam.map_or(1, |jam| jam.count))
    }
}

/// How one axis of the index space is cut into register tiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    pub axis: Axis,
    /// Its tiles are numbered through these, in order.
    pub runs: Vec<Run>,
    /// What holds throughout an inner run, and varies with no other axis of the index space. Such a run need not
    /// test the body's guards that are among these.
    pub guards: Vec<Expr>,
    /// What the clamps, mirrors and wraps in the body's addresses come to where the guards hold.
    pub pieces: Vec<Piece>,
    pub blocks: Option<Blocks>,
}

impl Loop {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let runs = self.runs.iter_mut().flat_map(|run| {
            [&mut run.start, &mut run.count].into_iter().chain(&mut run.positions).chain(&mut run.guards)
        });
        let pieces = self.pieces.iter_mut().flat_map(|Piece { call, steady }| [call, steady]);
        let blocks =
            self.blocks.iter_mut().flat_map(|Blocks { count, first, end, most }| [count, first, end, most]);
        runs.chain(&mut self.guards).chain(pieces).chain(blocks)
    }

    /// The number of tiles.
    pub fn tiles(&self) -> Expr {
        self.runs.iter().map(|run| &run.count).sum()
    }

    /// The guards that hold throughout one of its runs.
    pub fn guards_in<'a>(&'a self, run: &'a Run) -> &'a [Expr] {
        if run.inner { &self.guards } else { &run.guards }
    }
}

/// A minimum, a maximum or a remainder, and the linear expression that it equals away from a tensor's borders.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub call: Expr,
    pub steady: Expr,
}

impl Piece {
    /// `expr` with the steady form of each of `pieces` in place of its call, at any depth.
    pub fn apply(pieces: &[&Piece], expr: &Expr) -> Expr {
        let replaced = |atom: &Atom| {
            let Atom::Call(func, args) = atom else { return None };
            if let Some(piece) = pieces.iter().find(|piece| piece.call.as_atom() == Some(atom)) {
                return Some(piece.steady.clone());
            }
            let [a, b] = [&args.0, &args.1].map(|argument| Self::apply(pieces, argument));
            (a != args.0 || b != args.1).then(|| Ranges::default().call(*func, &a, &b))
        };
        let changed = if pieces.is_empty() { None } else { expr.map_factors(replaced) };
        // A pixel and its channel come together again, as a position in a flat row.
        changed.map_or_else(|| expr.clone(), |steady| Ranges::default().simplify(&steady))
    }
}

/// Equal register tiles that follow each other. Each run gets code of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    /// It may be anything where there are no tiles.
    pub start: Expr,
    /// The number of tiles.
    pub count: Expr,
    /// The positions in each.
    pub size: i64,
    /// Whether its last tile may reach past its end, where the lanes are masked.
    pub ragged: bool,
    /// How many a ragged run has, unless it ends with the axis.
    pub positions: Option<Expr>,
    /// Whether [`Loop::guards`] hold throughout.
    pub inner: bool,
    /// Those of them that hold throughout, though it is not inner.
    pub guards: Vec<Expr>,
}

impl Run {
    /// All of an axis, one position at a time, with every guard tested.
    pub fn plain(extent: Expr) -> Self {
        Self {
            start: Expr::ZERO,
            count: extent,
            size: 1,
            ragged: false,
            positions: None,
            inner: false,
            guards: Vec::new(),
        }
    }

    pub fn end(&self) -> Expr {
        &self.start + &self.count * self.size
    }
}

/// The blocks that the tiles of a loop are shared between.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    pub count: Expr,
    /// The number of a block's first tile, and of the one after its last. In these, the loop's axis stands for
    /// the block's number.
    pub first: Expr,
    pub end: Expr,
    /// The most tiles that a block has.
    pub most: Expr,
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |name: &str, items: Vec<String>| {
            (!items.is_empty()).then(|| format!("{name} {}", items.join(" ")))
        };
        let clauses = [
            Some(self.vector.map_or("scalar".into(), |vector| {
                format!("vector {} {}x{}", vector.axis, vector.lanes, vector.count)
            })),
            self.jam.map(|jam| format!("jam {} {}", jam.axis, jam.count)),
            (self.unroll > 1).then(|| format!("unroll {}", self.unroll)),
            list(
                "blocks",
                self.blocks.iter().map(|Block { axis, tiles }| format!("{axis}/{tiles}")).collect(),
            ),
            list("order", self.order.iter().map(Axis::to_string).collect()),
            self.parallel.then(|| "parallel".into()),
            self.prefetch.then(|| "prefetch".into()),
        ];
        f.write_str(&clauses.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

fn axis(word: &str) -> Option<Axis> {
    let number: u8 = word.strip_prefix('i')?.parse().ok()?;
    (usize::from(number) < AxisSet::CAPACITY).then(|| Axis::from_u32(number.into()))
}

fn read_clause(schedule: &mut Schedule, clause: &str) -> Option<()> {
    match clause.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["scalar"] => {}
        ["parallel"] => schedule.parallel = true,
        ["prefetch"] => schedule.prefetch = true,
        ["unroll", count] => schedule.unroll = count.parse().ok()?,
        ["jam", along, count] => schedule.jam = Some(Jam { axis: axis(along)?, count: count.parse().ok()? }),
        ["vector", along, shape] => {
            let (lanes, count) = shape.split_once('x')?;
            schedule.vector =
                Some(Vectors { axis: axis(along)?, lanes: lanes.parse().ok()?, count: count.parse().ok()? });
        }
        ["order", ref axes @ ..] => {
            schedule.order = axes.iter().map(|word| axis(word)).collect::<Option<_>>()?
        }
        ["blocks", ref blocks @ ..] => {
            let block = |word: &&str| {
                word.split_once('/')
                    .and_then(|(along, tiles)| Some(Block { axis: axis(along)?, tiles: tiles.parse().ok()? }))
            };
            schedule.blocks = blocks.iter().map(block).collect::<Option<_>>()?;
        }
        _ => return None,
    }
    Some(())
}

impl FromStr for Schedule {
    /// Words that follow "the schedule".
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut schedule = Self { unroll: 1, ..Self::default() };
        for clause in text.split(';') {
            read_clause(&mut schedule, clause)
                .ok_or_else(|| format!("has a clause that cannot be read: \"{}\"", clause.trim()))?;
        }
        Ok(schedule)
    }
}
