//! The state of emitting a register tile: its points, where they are, and what it fetches as it goes.

use std::cell::OnceCell;

use cranelift_entity::SecondaryMap;
use olc_ir::expr::Monomial;
use olc_ir::kernel::{Elem, Type, Value};
use olc_ir::plan::{Body, Buffer, Nest, Piece, WidenedPanel};
use olc_ir::scalar::{Dependence, Scalar};
use olc_ir::{Atom, Axis, DType, Expr, Func};
use rustc_hash::FxHashMap;

use crate::generate::arithmetic::{elem, must_be_exact};
use crate::generate::context::Context;
use crate::generate::index::Code;
use crate::plan::vectors::neighbours::{Neighbours, Reach};

/// One position in the index space, or one vector of neighbouring positions.
#[derive(Clone, Default)]
pub struct Point {
    /// The position along each axis so far, in loop variables and the lane.
    pub at: SecondaryMap<Axis, Expr>,
    /// The lanes that exist and that guards leave. Never empty where memory is touched.
    pub mask: Option<Value>,
    /// Each scalar's value, as a scalar and as a vector.
    pub values: SecondaryMap<Scalar, [Option<Value>; 2]>,
    /// Where the tile's accumulators have it.
    pub slot: usize,
}

/// Where the register tile is along one axis.
#[derive(Clone, Default)]
pub struct Place {
    pub start: Expr,
    pub size: i64,
    /// Where its lanes end, if it may reach past that.
    pub ragged_end: Option<Expr>,
    /// The tile's number among those that share a panel, and how many they are. Along a fixed axis, that is the most
    /// in any block.
    pub number: Expr,
    pub among: Expr,
}

/// A panel that is fetched into the first-level cache shortly before it is read.
#[derive(Clone)]
pub struct Near {
    pub buffer: Buffer,
    /// In bytes, with the compute's axes still in it.
    pub position: Expr,
    /// The bytes that each step reads, and those from one step to the next.
    pub width: i64,
    pub stride: i64,
}

/// Memory of which each step of the fold fetches a little into the second-level cache.
#[derive(Clone)]
pub struct Stream {
    pub buffer: Buffer,
    /// In bytes, with the fold's axes still in it.
    pub position: Expr,
    pub bytes_per_step: i64,
    pub lead: Option<Lead>,
}

/// For rows in pages: their axis, and how far along it a stream's position is to be taken.
#[derive(Clone, Copy)]
pub struct Lead {
    pub axis: Axis,
    pub rows: i64,
}

/// The register tiles of one nest, as they are emitted.
pub struct Tile<'a, 'b> {
    pub cx: &'b mut Context<'a>,
    pub nest: &'b Nest,
    pub body: &'b Body,
    pub dependence: Dependence,
    pub lanes: u8,
    /// Guards that hold in the tiles being emitted.
    pub assumed: Vec<Expr>,
    /// The steady forms that their clamps, mirrors and wraps have.
    pub pieces: Vec<&'b Piece>,
    pub ahead: Vec<Stream>,
    pub near: Option<Near>,
    /// The widened panel that the tiles being emitted read.
    pub widened: Option<&'b WidenedPanel>,
    /// Whether the contraction is being summed as [matrices](super::matrices).
    pub sums_are_matrices: bool,
    /// How often each scalar is used.
    pub uses: SecondaryMap<Scalar, u32>,
    /// The scalars that must be wrapped if they overflow.
    pub exact: SecondaryMap<Scalar, bool>,
    neighbours: OnceCell<Neighbours<'b>>,
    /// Expressions already placed, by the positions of the axes in them.
    placed: FxHashMap<(Expr, Vec<Expr>), Expr>,
}

impl Point {
    pub fn set(&mut self, scalar: Scalar, vector: bool, value: Value) {
        self.values[scalar][usize::from(vector)] = Some(value);
    }

    pub fn has(&self, scalar: Scalar) -> bool {
        self.values[scalar] != [None, None]
    }

    pub fn get(&self, scalar: Scalar) -> Option<Value> {
        self.values[scalar][1].or(self.values[scalar][0])
    }
}

impl<'a, 'b> Tile<'a, 'b> {
    pub fn new(cx: &'b mut Context<'a>, nest: &'b Nest) -> Self {
        let body = &nest.body;
        let mut uses = SecondaryMap::new();
        let operands = body.ops().flat_map(|(_, op)| op.operands());
        operands.chain(body.stores.iter().map(|store| store.value)).for_each(|scalar| uses[scalar] += 1);
        let lanes = nest.schedule.vector.map_or(1, |vector| vector.lanes);
        cx.code.ranges.set_extent(Code::lane(), &i64::from(lanes).into());
        Self {
            cx,
            nest,
            body,
            dependence: body.dependence(),
            lanes,
            assumed: Vec::new(),
            pieces: Vec::new(),
            ahead: Vec::new(),
            near: None,
            widened: None,
            sums_are_matrices: false,
            uses,
            exact: must_be_exact(body),
            neighbours: OnceCell::new(),
            placed: FxHashMap::default(),
        }
    }

    /// Whether a scalar differs between lanes.
    pub fn varies(&self, scalar: Scalar) -> bool {
        self.nest.schedule.vector.is_some_and(|vector| self.dependence.of(scalar).contains(vector.axis))
    }

    /// Whether points are vectors outside folds too.
    pub fn stores_vectors(&self) -> bool {
        self.nest.schedule.vector.is_some_and(|vector| self.body.axes.contains(&vector.axis))
    }

    /// The type that holds `dtype`. In lanes of 32 bits, every `i64` is known to fit.
    pub fn ty(&self, dtype: DType, vector: bool) -> Type {
        let elem = match self.nest.lane_bytes {
            _ if !vector || self.lanes == 1 || dtype == DType::Bool => elem(dtype),
            1 => Elem::I8,
            2 => Elem::I16,
            4 if dtype == DType::I64 => Elem::I32,
            _ => elem(dtype),
        };
        Type { elem, lanes: if vector { self.lanes } else { 1 } }
    }

    /// The elements around `read` that are surely in bounds at `point`.
    pub fn reach(&self, point: &Point, read: Scalar) -> Reach {
        let neighbours = self.neighbours.get_or_init(|| Neighbours::of(self.body));
        neighbours.reach(read, |axis| point.at[axis].as_const())
    }

    /// Replaces what is known of the symbols, and returns what was.
    pub fn replace_facts(&mut self, facts: Vec<Expr>) -> Vec<Expr> {
        if facts != self.cx.code.ranges.facts {
            self.placed.clear();
        }
        std::mem::replace(&mut self.cx.code.ranges.facts, facts)
    }

    /// An expression of the compute, in loop variables, the lane and symbols.
    pub fn place(&mut self, point: &mut Point, expr: &Expr) -> Expr {
        let expr = Piece::apply(&self.pieces, expr);
        // A mirror is dear to simplify, and the points of a tile have few different positions in each.
        let (mirrors, others): (Vec<Monomial>, Vec<Monomial>) =
            expr.terms().iter().cloned().partition(|term| {
                term.atoms
                    .iter()
                    .any(|atom| matches!(atom, Atom::Call(Func::Min | Func::Max, _)) && atom.varies())
            });
        if mirrors.is_empty() {
            return self.place_whole(point, &expr);
        }
        let parts = mirrors.into_iter().map(Expr::from).chain([Expr::from_terms(others, expr.offset())]);
        parts.map(|part| self.place_whole(point, &part)).sum()
    }

    fn place_whole(&mut self, point: &mut Point, expr: &Expr) -> Expr {
        let mut leaves = Vec::new();
        expr.visit(|atom| {
            leaves.extend(matches!(atom, Atom::Axis(_) | Atom::Scalar(_)).then(|| atom.clone()))
        });
        let position = |leaf: &Atom| match *leaf {
            Atom::Scalar(scalar) => {
                let value = self.value(point, scalar, self.varies(scalar));
                self.cx.code.symbol(value, true)
            }
            Atom::Axis(axis) if axis < Code::lane() => point.at[axis].clone(),
            _ => leaf.clone().into(),
        };
        let positions: Vec<Expr> = leaves.iter().map(position).collect();
        let ranges = &self.cx.code.ranges;
        let placed = self.placed.entry((expr.clone(), positions)).or_insert_with_key(|(_, positions)| {
            ranges.substitute(expr, &mut |atom| {
                leaves.iter().position(|leaf| leaf == atom).map(|n| positions[n].clone())
            })
        });
        placed.clone()
    }
}
