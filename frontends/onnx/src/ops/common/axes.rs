//! Arguments that pick axes and positions. They are expressions, so one formula serves whether they
//! are constants, as they nearly always are, or only a run knows them.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use crate::{Error, Node, Result, normalize_axes};

/// The one element of an integer or `Bool` tensor.
pub fn integer(b: &mut Builder, value: Value) -> Result<Expr> {
    let value = if b.count(value) == 1 { value } else { b.reshape(value, &[])? };
    Ok(b.elements(value)?.swap_remove(0))
}

/// A [`Node::list`] that must be given.
pub fn required_list(node: &Node, b: &mut Builder, name: &str, position: usize) -> Result<Vec<Expr>> {
    node.list(b, name, position)?.ok_or_else(|| Error::invalid(format!("lacks its {name}")))
}

/// Needs a list to have `count` entries.
pub fn require_length<T>(name: &str, list: &[T], count: usize) -> Result<()> {
    ensure!(list.len() == count, "has {} {name}, and needs {count}", list.len());
    Ok(())
}

/// Clamps a number to a range that holds every size, and in which sums cannot wrap.
pub fn tame(number: &Expr) -> Expr {
    if number.is_signed() || number.as_const().is_some() {
        number.at_least(-Builder::MAX_BYTES).at_most(Builder::MAX_BYTES)
    } else {
        number.clone()
    }
}

/// A position, where a negative one counts back from `size`.
pub fn from_end(b: &Builder, position: &Expr, size: &Expr) -> Expr {
    if b.is_nonnegative(position) {
        position.clone()
    } else {
        position.step().choose(position, position + size)
    }
}

/// [`from_end`], for a position that must then be below `limit`.
pub fn checked_from_end(b: &mut Builder, position: &Expr, size: &Expr, limit: &Expr) -> Result<Expr> {
    let wrapped = from_end(b, &tame(position), size);
    b.require([wrapped.clone(), limit - 1 - &wrapped], |graph| match position.as_const() {
        Some(position) => format!("has the index {position}, outside a size of {}", graph.describe(size)),
        None => OUT_OF_RANGE.into(),
    })?;
    Ok(wrapped)
}

pub const OUT_OF_RANGE: &str = "has an index that is out of range";

/// `list` with another entry at `position`.
pub fn replaced(list: &[Expr], position: usize, entry: impl Into<Expr>) -> Vec<Expr> {
    [&list[..position], &[entry.into()], &list[position + 1..]].concat()
}

/// `list` with one more entry, at `position`.
pub fn inserted(list: &[Expr], position: usize, entry: impl Into<Expr>) -> Vec<Expr> {
    [&list[..position], &[entry.into()], &list[position..]].concat()
}

/// `list` without its entry at `position`.
pub fn removed(list: &[Expr], position: usize) -> Vec<Expr> {
    [&list[..position], &list[position + 1..]].concat()
}

/// Distinct axes of a tensor.
pub struct Axes {
    list: Vec<Expr>,
    rank: usize,
}

impl Axes {
    pub fn new(b: &mut Builder, given: &[Expr], rank: usize) -> Result<Self> {
        ensure!(
            given.len() <= rank && rank <= Builder::MAX_RANK,
            "cannot take {} axes of a tensor of rank {rank}",
            given.len()
        );
        if let Some(fixed) = given.iter().map(Expr::as_const).collect::<Option<Vec<_>>>() {
            return Ok(Self {
                list: normalize_axes(&fixed, rank)?.into_iter().map(Expr::from).collect(),
                rank,
            });
        }
        let mut list: Vec<Expr> = Vec::new();
        for axis in given {
            let normal = b.bind(&axis.modulo(rank), true)?;
            let distinct = list.iter().map(|earlier| -earlier.equals(&normal));
            b.require([tame(axis) + rank, -tame(axis) + rank - 1].into_iter().chain(distinct), |_| {
                format!("needs distinct axes of a tensor of rank {rank}")
            })?;
            list.push(normal);
        }
        Ok(Self { list, rank })
    }

    /// The node's `axes` attribute or input, and by default the first `count`.
    pub fn of(node: &Node, b: &mut Builder, position: usize, count: usize, rank: usize) -> Result<Self> {
        let given = node.list(b, "axes", position)?;
        Self::new(b, &given.unwrap_or_else(|| (0..count).map(Expr::from).collect()), rank)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn fixed(&self) -> Option<Vec<usize>> {
        self.list.iter().map(|axis| Some(axis.as_const()? as usize)).collect()
    }

    /// 1 if `axis` is one of them, and else 0.
    pub fn contains(&self, axis: usize) -> Expr {
        self.list.iter().map(|own| own.equals(axis)).sum()
    }

    /// For each axis of the tensor, its entry in `values`, which has one for each of these, or else `default`.
    pub fn spread(&self, b: &mut Builder, values: &[Expr], default: &[Expr]) -> Result<Vec<Expr>> {
        let entry = |axis: usize| {
            let changes =
                self.list.iter().zip(values).map(|(own, value)| own.equals(axis) * (value - &default[axis]));
            self.shorten(b, changes.sum::<Expr>() + &default[axis])
        };
        (0..self.rank).map(entry).collect()
    }

    fn shorten(&self, b: &mut Builder, expr: Expr) -> Result<Expr> {
        Ok(if self.fixed().is_some() { expr } else { b.bind(&expr, true)? })
    }

    /// For each axis and each place among those that are not these, 1 if the axis has that place.
    fn places(&self, b: &mut Builder) -> Result<Vec<Vec<Expr>>> {
        let row = |axis: usize| {
            let before: Expr = self.list.iter().map(|own| (-own + axis - 1).step()).sum();
            let place = self.shorten(b, self.contains(axis).choose(-1, -before + axis))?;
            Ok((0..self.rank - self.len()).map(|other| place.equals(other)).collect())
        };
        (0..self.rank).map(row).collect()
    }

    /// `shape` without these axes.
    pub fn remove(&self, b: &mut Builder, shape: &[Expr]) -> Result<Vec<Expr>> {
        let places = self.places(b)?;
        let size = |place: usize| places.iter().zip(shape).map(|(row, size)| &row[place] * size).sum();
        Ok(b.settle(&(0..self.rank - self.len()).map(size).collect::<Vec<_>>())?)
    }

    /// `shape` with these axes added, each of size 1.
    pub fn insert(&self, b: &mut Builder, shape: &[Expr]) -> Result<Vec<Expr>> {
        let size =
            |row: &Vec<Expr>| row.iter().zip(shape).map(|(here, size)| here * (size - 1)).sum::<Expr>() + 1;
        let shape: Vec<Expr> = self.places(b)?.iter().map(size).collect();
        Ok(b.settle(&shape)?)
    }
}
