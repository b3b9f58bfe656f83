//! One tile of attention: its queries, its tables in scratch, and how a stage over them is written.

use olc_ir::expr::flatten;
use olc_ir::plan::{Body, Buffer, Copier, Nest, Op, Role, Stage, Store, Writer};
use olc_ir::scalar::{Fold, Scalar, keep_reads};
use olc_ir::{Axis, DType, Expr, Machine};

use crate::plan::lower::draft::Draft;
use crate::plan::lower::normalise::normalise;
use crate::plan::lower::storage::Storage;

/// With no more queries than this, vectors run along the keys' own elements instead.
pub const FEW_QUERIES: i64 = 4;

/// The rows of a table are padded to a multiple of this, which is whole vectors on any machine.
pub const ROW_UNIT: i64 = 16;

pub struct Attention<'a> {
    pub body: &'a Body,
    pub result: Scalar,
    pub fold: &'a Fold,
    /// The type of the tables, which is f32 for the 16-bit floats.
    pub dtype: DType,
    /// The axes that only the values have.
    pub columns: Vec<Axis>,
}

impl Attention<'_> {
    pub fn key(&self) -> Axis {
        self.fold.axes[0]
    }

    pub fn extents(&self, axes: &[Axis]) -> Vec<Expr> {
        axes.iter().map(|&axis| self.body.extents[axis].clone()).collect()
    }
}

/// A tile's position on an axis of the scores, or its first on that of the queries.
#[derive(Clone)]
pub struct Start {
    pub axis: Axis,
    pub position: Expr,
}

pub struct Queries {
    pub axis: Option<Axis>,
    /// How many the tile has, and the most that any tile with these stages has.
    pub count: Expr,
    pub most: i64,
}

pub struct Tile<'a> {
    pub storage: &'a mut Storage,
    pub machine: &'a Machine,
    pub attention: &'a Attention<'a>,
    pub starts: Vec<Start>,
    pub queries: Queries,
    /// The kernel's tables so far.
    pub scratch: &'a mut Vec<Buffer>,
}

/// Whether the queries are the inner axis of a table, so that vectors run across them, or the outer.
#[derive(Clone, Copy, PartialEq)]
pub enum QueryAxis {
    Inner,
    Outer,
}

/// A scratch buffer, whose last index is the query.
pub struct Table {
    pub buffer: Buffer,
    dtype: DType,
    shape: Vec<Expr>,
    queries: QueryAxis,
}

impl Table {
    fn address(&self, index: &[Expr]) -> Expr {
        let mut index = index.to_vec();
        let mut shape = self.shape.clone();
        if self.queries == QueryAxis::Outer {
            index.rotate_right(1);
            shape.rotate_right(1);
        }
        flatten(&index, &shape)
    }
}

/// A stage that is being written, over some leading axes and then the tile's queries.
pub struct Sketch<'a> {
    pub writer: Writer,
    pub index: Vec<Expr>,
    /// Copies scalars of the attention at the stage's point.
    pub copier: Copier<'a>,
}

impl Sketch<'_> {
    /// The position among the tile's queries.
    pub fn query(&self) -> Expr {
        self.index[self.index.len() - 1].clone()
    }

    pub fn copy(&mut self, scalar: Scalar) -> Scalar {
        self.copier.scalar(&mut self.writer, scalar, &mut keep_reads)
    }

    /// Puts each of the attention's `axes` at one of `positions`.
    pub fn bind(&mut self, axes: &[Axis], positions: &[Expr]) {
        axes.iter().zip(positions).for_each(|(&axis, position)| self.copier.bind(axis, position.clone()));
    }

    pub fn read_at(&mut self, table: &Table, index: &[Expr]) -> Scalar {
        self.writer.push(Op::Read(table.buffer, table.address(index)), table.dtype)
    }

    /// The element at the stage's point, or at as much of the end of it as the table has axes.
    pub fn read(&mut self, table: &Table) -> Scalar {
        let index = self.index[self.index.len() - table.shape.len()..].to_vec();
        self.read_at(table, &index)
    }

    pub fn store(&mut self, table: &Table, value: Scalar) {
        self.writer.store(Store {
            target: table.buffer,
            index: table.address(&self.index),
            guards: Vec::new(),
            value,
        });
    }
}

impl<'a> Tile<'a> {
    pub fn has_few_queries(&self) -> bool {
        self.queries.most <= FEW_QUERIES
    }

    /// The score's product of the queries with the keys, if it has one and the queries are many.
    pub fn packed_product(&self) -> Option<&'a Fold> {
        if self.has_few_queries() {
            return None;
        }
        let Attention { body, fold, .. } = self.attention;
        let of_score = body.cone([fold.terms[0]]);
        let mut folds = body.folds().filter(|(scalar, _)| of_score[*scalar]).map(|(_, fold)| fold);
        folds.find(|fold| fold.kind.is_dot() && fold.guards.is_empty())
    }

    pub fn table(&mut self, dtype: DType, leading: &[Expr], queries: QueryAxis) -> Table {
        let most = Expr::from(self.queries.most);
        let width = if queries == QueryAxis::Outer { most } else { most.div_ceil(ROW_UNIT) * ROW_UNIT };
        let shape = [leading, &[width]].concat();
        let buffer = self.storage.add_scratch(dtype, shape.iter().product());
        self.scratch.push(buffer);
        Table { buffer, dtype, shape, queries }
    }

    /// A copier for the tile's query that has this number.
    pub fn copier_at(&self, query: &Expr) -> Copier<'a> {
        let mut copier = Copier::at(self.attention.body, &[]);
        for Start { axis, position } in &self.starts {
            copier.bind(
                *axis,
                if Some(*axis) == self.queries.axis { position + query } else { position.clone() },
            );
        }
        copier
    }

    /// Starts a stage over `leading` and the tile's queries.
    pub fn sketch(&self, leading: &[Expr]) -> Sketch<'a> {
        let (writer, index) = Writer::over(leading.iter().chain([&self.queries.count]).cloned());
        Sketch { writer, copier: self.copier_at(&index[leading.len()]), index }
    }

    /// Starts a stage over some of the attention's own axes, and the tile's queries.
    pub fn sketch_over(&self, axes: &[Axis]) -> Sketch<'a> {
        let mut sketch = self.sketch(&self.attention.extents(axes));
        sketch.bind(axes, &sketch.index.clone());
        sketch
    }

    pub fn finish(&self, Sketch { writer, copier, .. }: Sketch) -> Stage {
        let (body, finishing) = writer.finish_renaming(None);
        let draft = Draft::new(body, Role::Attention, copier.into_renaming().then(&finishing));
        let draft = normalise(&self.storage.buffers, self.machine, draft);
        let queries = self.queries.axis.map(|axis| draft.axes_along(axis)).unwrap_or_default();
        Stage::Nest(Nest { queries, ..draft.into_nest() }.into())
    }
}
