//! A kernel: one function, whose tasks may run on any threads and in any order.

use std::collections::BTreeMap;

use super::{Body, Buffer, Kind, Nest, NodeId, Origin, Room, Routine, View};
use crate::graph::{Source, Value};
use crate::scalar::distinct;
use crate::{Axis, Expr, Sym};

/// It runs its stages in order for each tile of a grid.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub work: Work,
    /// A kernel that is only one nest has no grid, and makes its tasks from the nest's blocks.
    pub grid: Vec<Grid>,
    pub parallel: bool,
    pub stages: Vec<Stage>,
    pub scratch: Scratch,
    pub writes: Vec<Room>,
    /// Whether it adds to what a buffer holds, which must therefore be kept if the buffer has to grow.
    pub appends: bool,
    /// It only copies this buffer, and is skipped if that is also where it would write.
    pub copies: Option<Buffer>,
    /// What each of the computes in it does.
    pub kinds: Vec<Kind>,
    pub sources: Vec<Source>,
    pub cost: Cost,
}

/// What a kernel's stages do together.
#[derive(Clone, Debug)]
pub enum Work {
    /// All of what its one nest [carries out](Origin::role).
    Nest,
    Group(Group),
    /// Attention, streamed through the keys. The origins of the stages refer to the axes of `body`.
    Attention {
        body: Box<Body>,
        origin: Box<Origin>,
    },
    /// A primitive that is no compute, or a part of it.
    Routine(NodeId),
}

/// Computes that run tile by tile, with a nest each. What they pass each other stays in scratch.
///
/// Its stages are the symbols that it defines, then those that [keep](super::Role::Keep) rows, and then the members.
#[derive(Clone, Debug)]
pub struct Group {
    pub members: Vec<Member>,
    /// Where the present tile has each tensor that only the group uses. The offsets use the kernel's symbols.
    pub views: BTreeMap<Value, View>,
    /// With this, a task takes a run of tiles in order. The symbol is 1 where the task has just done the tile before
    /// along the grid's last axis, and else 0. Where it is 1, a member works out only its band's last step.
    pub slides: Option<Sym>,
    pub strips: Vec<Strip>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub node: NodeId,
    /// One for each axis of the grid.
    pub cuts: Vec<Cut>,
}

/// How the tiles divide one axis of a member's compute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    pub axis: Axis,
    pub band: Band,
    /// The positions of the band that exist, and that the present tile works out.
    pub start: Expr,
    pub extent: Expr,
}

/// The positions that tile `t` has along an axis: `span` of them from `step * t + first`, as far as they exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    pub step: i64,
    pub first: i64,
    pub span: i64,
}

impl Band {
    /// The position after the first tile's last.
    pub fn end(self) -> i64 {
        self.first + self.span
    }
}

/// The [loop](Stage::Repeat) over `sym`, in which some members take `size` positions at a time along an axis of the grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strip {
    pub sym: Sym,
    pub axis: usize,
    pub size: i64,
    /// The positions of the present strip, which are the same for all those members.
    pub start: Expr,
    pub extent: Expr,
}

/// One axis of a grid: a symbol for the tile's position, and the number of tiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub sym: Sym,
    pub count: Expr,
}

#[derive(Clone, Debug)]
pub enum Stage {
    Nest(Box<Nest>),
    Routine(Box<Routine>),
    /// Runs `stages` with `sym` at each number below `count`.
    Repeat {
        sym: Sym,
        count: Expr,
        stages: Vec<Stage>,
    },
    /// Defines a symbol as an expression, which must lie in its range.
    Let {
        sym: Sym,
        value: Expr,
    },
    /// Defines a symbol as an `i64` of a buffer.
    Bind {
        sym: Sym,
        buffer: Buffer,
        position: i32,
    },
}

/// The memory that each worker has to itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scratch {
    pub buffers: Vec<ScratchBuffer>,
    /// The distance from one worker's to the next's.
    pub bytes: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScratchBuffer {
    pub buffer: Buffer,
    /// In bytes.
    pub offset: Expr,
}

/// What a kernel does, for reports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Arithmetic operations, with a multiply-add as two.
    pub operations: Expr,
    /// Those of them that are in products of bytes.
    pub byte_operations: Expr,
    /// Those that are on `f64`.
    pub double_operations: Expr,
    /// The size of all that it reads and writes.
    pub bytes: Expr,
}

impl Stage {
    /// Visits this stage and every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stage)) {
        visit(self);
        if let Self::Repeat { stages, .. } = self {
            stages.iter().for_each(|stage| stage.walk(visit));
        }
    }
}

impl Scratch {
    pub fn holds(&self, buffer: Buffer) -> bool {
        self.buffers.iter().any(|own| own.buffer == buffer)
    }
}

impl Kernel {
    /// Its kinds, as in `reduction+map`.
    pub fn kind(&self) -> String {
        self.kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join("+")
    }

    pub fn all_stages(&self) -> Vec<&Stage> {
        let mut all = Vec::new();
        self.stages.iter().for_each(|stage| stage.walk(&mut |stage| all.push(stage)));
        all
    }

    pub fn nests(&self) -> impl Iterator<Item = &Nest> {
        self.all_stages()
            .into_iter()
            .filter_map(|stage| if let Stage::Nest(nest) = stage { Some(&**nest) } else { None })
    }

    pub fn nests_mut(&mut self) -> Vec<&mut Nest> {
        fn within(stage: &mut Stage) -> Vec<&mut Nest> {
            match stage {
                Stage::Nest(nest) => vec![nest],
                Stage::Repeat { stages, .. } => stages.iter_mut().flat_map(within).collect(),
                Stage::Routine(_) | Stage::Let { .. } | Stage::Bind { .. } => Vec::new(),
            }
        }
        self.stages.iter_mut().flat_map(within).collect()
    }

    /// The nest whose blocks are its tasks, if it has no grid.
    pub fn lone_nest(&self) -> Option<&Nest> {
        if let ([Stage::Nest(nest)], []) = (&self.stages[..], &self.grid[..]) { Some(nest) } else { None }
    }

    /// How many positions each axis of its space of tiles, or of blocks, has.
    pub fn space(&self) -> Vec<Expr> {
        self.lone_nest()
            .map_or_else(|| self.grid.iter().map(|axis| axis.count.clone()).collect(), Nest::block_counts)
    }

    /// See [`Group::slides`].
    pub fn slides(&self) -> Option<Sym> {
        if let Work::Group(group) = &self.work { group.slides } else { None }
    }

    /// 1 if it is serial. One that slides joins these into [fewer](Self::tasks_for).
    pub fn tasks(&self) -> Expr {
        if self.parallel { self.space().into_iter().product() } else { Expr::ONE }
    }

    /// How many tasks it has when so many workers run it.
    ///
    /// Each run of sliding tiles starts by working out rows that the one before has too. So one worker has one run, and
    /// several have a few each, by which those that are held up can be relieved, as long as the runs stay long.
    pub fn tasks_for(&self, workers: &Expr) -> Expr {
        const MOST_RUNS_EACH: i64 = 4;
        const LEAST_RUN: i64 = 12;
        let tiles = self.tasks();
        if self.slides().is_none() {
            return tiles;
        }
        let each = tiles
            .div_floor(workers * LEAST_RUN)
            .at_most(((workers - 1) * MOST_RUNS_EACH).at_most(MOST_RUNS_EACH));
        (each.at_least(1) * workers).at_most(tiles)
    }

    /// Whether it can fail the run.
    pub fn checks(&self) -> bool {
        self.nests().any(|nest| nest.body.checks())
    }

    /// The buffers outside its scratch that it reads or writes, in the order of their first use.
    pub fn buffers(&self) -> Vec<Buffer> {
        let used = |stage: &Stage| match stage {
            Stage::Nest(nest) => {
                nest.body.reads().map(|(_, buffer, _)| buffer).chain(nest.body.outputs()).collect()
            }
            Stage::Routine(routine) => routine.inputs().into_iter().chain([routine.output()]).collect(),
            Stage::Repeat { .. } | Stage::Let { .. } | Stage::Bind { .. } => Vec::new(),
        };
        distinct(self.all_stages().into_iter().flat_map(used))
            .filter(|&buffer| !self.scratch.holds(buffer))
            .collect()
    }
}
