//! Rotary position embeddings.

use olc_ir::Expr;
use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, Value};

use super::scaled::{merge_heads, split_heads};
use crate::ops::common::operands::{dims, divide, positive, require_positions, require_shape};
use crate::{Node, Result};

/// Rotates pairs of a head's features by an angle that depends on the position.
pub struct Rotation {
    /// The cosines and sines, of shape `[batch, sequence, pairs]`. A batch of 1 serves for any.
    pub tables: [Value; 2],
    /// Whether a pair is two neighbours, and not one feature from each half.
    pub interleaved: bool,
}

impl Rotation {
    /// Takes the rows at `positions`, which is `[batch, sequence]`, from tables with a row for each position.
    pub fn at(graph: &mut Builder, caches: [Value; 2], positions: Value, interleaved: bool) -> Result<Self> {
        let [rows, pairs] = dims(graph, caches[0], "a table of cosines")?;
        require_shape(graph, caches[1], &[rows.clone(), pairs.clone()], "a table of sines")?;
        let [batch, length] = dims(graph, positions, "positions")?;
        let rows = graph.map(positions, |position| {
            position.scope().index(position.checked(&rows, "has a position beyond its table of angles"))
        })?;
        let shape = [batch, length, pairs];
        let [cos, sin] = caches.map(|cache| {
            graph.compute(&shape, |scope, index| {
                scope.read(cache, &[scope.read(rows, &index[..2]).as_index(), index[2].clone()])
            })
        });
        Ok(Self { tables: [cos?, sin?], interleaved })
    }

    /// The rotation of the first `count` positions of the sequence, whose tables have a row for each.
    pub fn first(&self, graph: &mut Builder, count: &Expr) -> Result<Self> {
        let [cos, sin] = self.tables.map(|table| graph.slice(table, 1, &Expr::ZERO, count));
        Ok(Self { tables: [cos?, sin?], interleaved: self.interleaved })
    }

    /// Rotates the first `rotary_dim` features of `x`, which is `[batch, heads, sequence, width]`.
    pub fn apply(&self, graph: &mut Builder, x: Value, rotary_dim: &Expr) -> Result<Value> {
        let [batch, heads, length, width] = dims(graph, x, "an input")?;
        let pairs = divide(graph, rotary_dim, &2.into(), "rotated features", "halves")?;
        let [_, given, columns] = dims(graph, self.tables[0], "a table of cosines")?;
        require_positions(graph, &given, &length)?;
        graph.require([&width - rotary_dim, &columns - &pairs], |graph| {
            let [rotary_dim, width, columns] =
                [rotary_dim, &width, &columns].map(|size| graph.describe(size));
            format!("cannot rotate {rotary_dim} of {width} features with {columns} angles")
        })?;
        let table = [batch.clone(), length.clone(), columns];
        require_shape(graph, self.tables[1], &graph.shape(self.tables[0]), "a table of sines")?;
        graph.require_broadcast(self.tables[0], &table)?;

        // The pair and the place in it are separate axes, so that every read is affine.
        let outer = [batch, heads, length];
        let mut digits = [2.into(), pairs];
        let (place, pair) = if self.interleaved { (1, 0) } else { (0, 1) };
        digits.swap(0, place);
        let rotated = graph.compute(&[&outer[..], &digits].concat(), |scope, index| {
            let own = &index[3..];
            let mut other = index[3..].to_vec();
            other[place] = Expr::ONE - &own[place];
            let [x, partner] =
                [own, &other].map(|at| scope.read(x, &[&index[..3], &[flatten(at, &digits)]].concat()));
            let angle = [&index[0], &index[2], &own[pair]].map(Expr::clone);
            let [cos, sin] =
                self.tables.map(|angles| scope.read_broadcast(angles, &angle, &table).cast(x.dtype()));
            x * cos + partner * (sin * scope.index(&own[place] * 2 - 1).cast(x.dtype()))
        })?;
        let rotated = graph.reshape(rotated, &[&outer[..], std::slice::from_ref(rotary_dim)].concat())?;
        if *rotary_dim == width {
            return Ok(rotated);
        }
        let rest = graph.slice(x, 3, rotary_dim, &(&width - rotary_dim))?;
        Ok(graph.concat(&[rotated, rest], 3)?)
    }

    /// The operator's result for an input that has an axis of heads, or `heads` of them side by side.
    pub fn embed(
        &self,
        node: &Node,
        graph: &mut Builder,
        heads: impl FnOnce() -> Result<Expr>,
    ) -> Result<Value> {
        let input = node.numeric(0)?;
        let packed = graph.rank(input) == 3;
        let x = if packed { split_heads(graph, input, heads()?)? } else { input };
        let [.., width] = dims::<4>(graph, x, "an input")?;
        let rotary_dim = match node.int_or("rotary_embedding_dim", 0)? {
            0 => width,
            _ => positive(node, "rotary_embedding_dim", None)?.into(),
        };
        let y = self.apply(graph, x, &rotary_dim)?;
        if packed { merge_heads(graph, y) } else { Ok(y) }
    }
}

pub fn rotary_embedding(node: &Node, graph: &mut Builder) -> Result<Value> {
    let tables = [node.input(1)?, node.input(2)?];
    let interleaved = node.flag_or("interleaved", false)?;
    let rotation = match node.optional(3) {
        Some(positions) => Rotation::at(graph, tables, positions, interleaved)?,
        None => Rotation { tables, interleaved },
    };
    rotation.embed(node, graph, || Ok(positive(node, "num_heads", None)?.into()))
}
