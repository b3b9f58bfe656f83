//! A loop nest: a body, its loops, and all that planning has found out about them.

use super::{Body, Buffer, Loop, Microkernel, MicrokernelChoice, Op, Origin, Piece, Schedule};
use crate::scalar::{AxisSet, Fold, FoldKind, Scalar};
use crate::{Axis, Expr, Machine};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nest {
    pub body: Body,
    pub origin: Origin,
    /// The axes of an update whose points depend on each other, and so keep their order.
    pub sequential: AxisSet,
    /// In a stage of attention, the axes that run over the tile's queries.
    pub queries: AxisSet,
    /// What a tuning file knows it by.
    pub key: String,
    pub schedule: Schedule,
    /// One for each axis of [`Schedule::order`], in that order.
    pub loops: Vec<Loop>,
    /// The width of a lane of its vectors, or 0 if it has none. In 4 bytes, each `i64` that a vector holds is known to fit.
    pub lane_bytes: u8,
    /// The axes of folds that pick the fields of a word. They are unrolled, so that they shift by constants.
    pub fields: AxisSet,
    pub contraction: Option<Contraction>,
    pub microkernels: Vec<MicrokernelChoice>,
    /// Its reads of packed buffers. Those along the vectors' axis take whole vectors, even past its end,
    /// unless they are look-ups.
    pub packed: Vec<PackedRead>,
    pub prefetches: Prefetches,
}

/// A read of a buffer that is [packed](super::Encoding::Packed).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PackedRead {
    pub read: Scalar,
    /// The point of the packing body that stores the element.
    pub point: Vec<Expr>,
}

/// The roles in a contraction whose vectors run along an axis of its result.
///
/// One step of its microkernel multiplies a few rows of `broadcast` by a few vectors of `streamed`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    pub fold: Scalar,
    /// The axes of a sum around the fold, which scales its result for each block of the operands.
    pub blocks: Vec<Axis>,
    /// The term that is loaded as vectors, and the one that is the same in every lane.
    pub streamed: Operand,
    pub broadcast: Operand,
    /// The axes that `streamed` lacks, so that their positions share each vector that is loaded.
    pub rows: Vec<Axis>,
    pub panels: Option<Panels>,
    pub widened: Option<WidenedPanel>,
}

/// A term of a contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub term: Scalar,
    /// In a [crossed](crate::scalar::Crossed) contraction, `term` is an addend of the first term, and this of the second.
    pub partner: Option<Scalar>,
    pub format: Format,
}

impl Operand {
    /// What each step takes of it.
    pub fn scalars(self) -> impl Iterator<Item = Scalar> {
        [self.term].into_iter().chain(self.partner)
    }
}

/// How the elements of an operand are stored, and so what it takes to multiply them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// As they are multiplied, or as what that is worked out from.
    Plain,
    /// As 16-bit floats, each vector of which is converted as it is loaded.
    Half,
    /// As integers that are widened, to `f32` or to pairs of `i16`.
    Integers,
    /// As words that the fold's [form](crate::scalar::DotForm) multiplies part by part.
    Words,
}

/// A streamed operand that is packed, and is read one panel after another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Panels {
    pub buffer: Buffer,
    /// The buffer that the operand's [partner](Operand::partner) reads at the same addresses, if that is another.
    pub partner: Option<Buffer>,
    /// Where the fetching of the next panel counts from: the address of the one that a point reads,
    /// unless the panels were packed for another tile.
    pub start: Expr,
    /// How many elements each step of the fold reads.
    pub width: i64,
    /// Whether each column's elements for an even step and the next lie side by side.
    pub paired: bool,
}

/// Scratch that holds one panel of integers as they are multiplied, step after step, for all the rows that it multiplies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WidenedPanel {
    pub buffer: Buffer,
    /// Where a point finds its weight. That of the operand's partner lies a tile's width further on.
    pub address: Expr,
    /// How many of the nest's loops choose the panel. The rest share it.
    pub depth: usize,
    /// The fewest whole register tiles that repay storing a panel and loading it again.
    pub least_tiles: i64,
}

/// What a nest fetches before it needs it, beside its [panels](Schedule::prefetch). No result depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Prefetches {
    pub rows: Option<RowStream>,
    pub inputs: Vec<InputStream>,
    /// What a fold reads down the columns of long rows. Each of its steps fetches further along its own row.
    pub columns: Vec<InputStream>,
    /// For a small window over a planar image: the axis of the rows, of which the next is fetched.
    pub next_row: Option<Axis>,
    /// The buffers that are too large for any near cache. A contraction fetches what its epilogue uses of them.
    pub far: Vec<Buffer>,
}

/// Rows that a few queries pass over once, as in a cache of keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowStream {
    pub read: Scalar,
    pub axis: Axis,
    /// The elements of a row.
    pub width: i64,
}

/// A read that is fetched so many elements ahead.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InputStream {
    pub read: Scalar,
    pub distance: i64,
    pub level: crate::kernel::CacheLevel,
}

impl Nest {
    pub fn loop_along(&self, axis: Axis) -> &Loop {
        self.loops.iter().find(|each| each.axis == axis).expect("each axis of the index space has a loop")
    }

    /// What an address of its body is away from all borders.
    pub fn steady(&self, address: &Expr) -> Expr {
        Piece::apply(&self.loops.iter().flat_map(|each| &each.pieces).collect::<Vec<_>>(), address)
    }

    /// The number of blocks along each axis that is cut, outermost first.
    pub fn block_counts(&self) -> Vec<Expr> {
        let cut = self.schedule.blocks.iter().filter_map(|block| self.loop_along(block.axis).blocks.as_ref());
        cut.map(|blocks| blocks.count.clone()).collect()
    }

    /// The register tiles of full height along an axis of rows.
    pub fn whole_tiles(&self, axis: Axis) -> Expr {
        let height = self.schedule.jam.filter(|jam| jam.axis == axis).map_or(1, |jam| jam.count);
        self.body.extents[axis].div_floor(i64::from(height))
    }

    /// The summed axes along which a contraction goes from one word of its panel to the next.
    pub fn streamed_axes(&self, roles: &Contraction) -> Vec<Axis> {
        roles.summed(&self.body).into_iter().filter(|&axis| !self.fields.contains(axis)).collect()
    }

    /// That of a fold, if it is a contraction.
    pub fn microkernel(&self, fold: Scalar) -> Option<Microkernel> {
        let Op::Fold(Fold { kind: FoldKind::Dot(form), .. }) = self.body.op(fold) else { return None };
        let choice = self.microkernels.iter().find(|choice| choice.fold == fold);
        Some(choice.map_or(Microkernel::of(*form), |choice| choice.microkernel))
    }

    pub fn takes_matrices(&self) -> bool {
        self.microkernels.iter().any(|choice| choice.microkernel.takes_matrices())
    }

    pub fn panels(&self) -> Option<&Panels> {
        self.contraction.as_ref()?.panels.as_ref()
    }

    pub fn widened(&self) -> Option<&WidenedPanel> {
        self.contraction.as_ref()?.widened.as_ref()
    }

    /// Whether whole vectors of `buffer` are read with no mask, even past the end of an axis.
    pub fn is_padded(&self, buffer: Buffer) -> bool {
        let reads = |packed: &PackedRead| {
            let op = self.body.op(packed.read);
            matches!(op, Op::Read(own, _) if *own == buffer) && op.operands().is_empty()
        };
        self.packed.iter().any(reads) || self.widened().is_some_and(|panel| panel.buffer == buffer)
    }
}

impl Contraction {
    /// The registers of a crossed step that hold a row's two words, and their sums with two streamed ones.
    pub const CROSSING_REGISTERS: usize = 4;

    /// Whether each step takes two words of each operand, and multiplies their sums.
    pub fn is_crossed(&self) -> bool {
        self.streamed.partner.is_some()
    }

    /// Whether it is crossed, and a tile of so many `points`, in rows of so many `vectors`, leaves no registers for
    /// its streamed words. Each row then takes them from memory.
    pub fn reloads_for_each_row(&self, points: usize, vectors: usize, machine: &Machine) -> bool {
        self.is_crossed() && points + 2 * vectors + Self::CROSSING_REGISTERS > machine.vector_registers.into()
    }

    pub fn fold<'a>(&self, body: &'a Body) -> &'a Fold {
        let Op::Fold(fold) = body.op(self.fold) else { unreachable!("a contraction is a fold") };
        fold
    }

    /// Every axis that it sums over.
    pub fn summed(&self, body: &Body) -> Vec<Axis> {
        [&self.blocks[..], &self.fold(body).axes].concat()
    }
}
