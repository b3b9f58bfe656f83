//! Operators that read at positions which another tensor holds.

use olc_ir::graph::{Builder, Scope, Value};
use olc_ir::{DType, Expr};

use crate::ops::Operator;
use crate::ops::common::axes::{OUT_OF_RANGE, checked_from_end, replaced};
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Gather" => gather,
    "GatherElements" => gather_elements,
    "GatherND" => gather_nd,
    "ReverseSequence" => reverse_sequence,
};

/// A tensor of positions, where negative ones count from the end.
pub struct Indices {
    value: Value,
    /// The size that each is a position in. If there are several, the last axis runs through them.
    limits: Vec<Expr>,
    /// Whether they are constants, which are checked once, so that what reads them can be folded.
    is_checked: bool,
    may_be_negative: bool,
}

impl Indices {
    pub fn new(b: &mut Builder, value: Value, limits: &[Expr]) -> Result<Self> {
        ensure!(b.dtype(value).is_signed(), "needs signed integers as indices, not {}", b.dtype(value));
        let constant = b.as_constant(value);
        let mut may_be_negative = constant.is_none();
        for (first, limit) in limits.iter().enumerate() {
            let own = || constant.iter().flat_map(|tensor| tensor.ints().skip(first).step_by(limits.len()));
            for extreme in own().min().into_iter().chain(own().max()) {
                checked_from_end(b, &extreme.into(), limit, limit)?;
                may_be_negative |= extreme < 0;
            }
        }
        Ok(Self { value, limits: limits.to_vec(), is_checked: constant.is_some(), may_be_negative })
    }

    fn read(&self, scope: Scope, index: &[Expr], limit: &Expr) -> Expr {
        let given = scope.read(self.value, index).cast(DType::I64);
        let wrapped =
            if self.may_be_negative { given.lt(0).select(given + scope.index(limit), given) } else { given };
        if self.is_checked { wrapped.as_index() } else { wrapped.checked(limit, OUT_OF_RANGE) }
    }

    /// The position at `index`, where there is one limit.
    pub fn at(&self, scope: Scope, index: &[Expr]) -> Expr {
        self.read(scope, index, &self.limits[0])
    }

    /// The positions along the last axis at `index`.
    pub fn row(&self, scope: Scope, index: &[Expr]) -> Vec<Expr> {
        let position = |(n, limit): (usize, _)| self.read(scope, &[index, &[n.into()]].concat(), limit);
        self.limits.iter().enumerate().map(position).collect()
    }

    /// Indices of `x` along `axis`, for a tensor whose other positions are their own.
    pub fn of_elements(b: &mut Builder, value: Value, x: Value, axis: usize) -> Result<Self> {
        let own = b.shape(value);
        let full = b.shape(x);
        let room = own
            .iter()
            .zip(&full)
            .enumerate()
            .filter(|(other, _)| *other != axis)
            .map(|(_, (own, full))| full - own);
        b.require(room.chain([Expr::from(own.len()).equals(full.len()) - 1]), |graph| {
            format!("cannot index {} with {}", graph.describe_shape(&full), graph.describe_shape(&own))
        })?;
        Self::new(b, value, &full[axis..=axis])
    }

    /// Rows of coordinates in the axes of `x` from `first` on.
    pub fn of_rows(b: &mut Builder, value: Value, x: Value, first: usize) -> Result<IndexRows> {
        let own = b.shape(value);
        let full = b.shape(x);
        let misfit = format!("cannot index {} with {}", b.describe(x), b.describe(value));
        let Some((width, rows)) = own.split_last().filter(|(_, rows)| first <= rows.len()) else {
            return Err(Error::invalid(misfit));
        };
        let width = width.as_const().ok_or_else(|| {
            Error::unsupported(format!(
                "needs the last size of its indices, {}, to be fixed",
                b.describe(value)
            ))
        })?;
        let limits = full.get(first..first + width as usize).ok_or_else(|| Error::invalid(misfit.clone()))?;
        b.require(rows.iter().zip(&full).take(first).flat_map(|(a, b)| [a - b, b - a]), |_| misfit)?;
        Ok(IndexRows {
            indices: Self::new(b, value, limits)?,
            shape: [rows, &full[first + limits.len()..]].concat(),
        })
    }
}

pub struct IndexRows {
    pub indices: Indices,
    /// That of what they pick.
    pub shape: Vec<Expr>,
}

/// Indices at equal distances.
struct Progression {
    first: Expr,
    step: Expr,
}

/// `indices`, if they are known and form one.
fn progression(b: &mut Builder, indices: Value, size: &Expr) -> Result<Option<Progression>> {
    let known = b.known_elements(indices).filter(|_| b.dtype(indices).is_signed()).unwrap_or_default();
    let step = known.get(1).map_or(Expr::ZERO, |second| second - &known[0]);
    let (Some(first), Some(last)) = (known.first(), known.last()) else { return Ok(None) };
    if first.step() != last.step() || known.windows(2).any(|pair| &pair[1] - &pair[0] != step) {
        return Ok(None);
    }
    // A step that wraps around is not one.
    if step.as_const().is_none_or(|step| step.unsigned_abs() > u32::MAX.into()) {
        return Ok(None);
    }
    checked_from_end(b, last, size, size)?;
    Ok(Some(Progression { first: checked_from_end(b, first, size, size)?, step }))
}

/// `x` with `axis` replaced by the axes of a tensor of `shape`, at each index of which `position` says what to read.
pub fn take(
    b: &mut Builder,
    x: Value,
    axis: usize,
    shape: &[Expr],
    position: impl FnOnce(Scope, &[Expr]) -> Expr,
) -> Result<Value> {
    let old = b.shape(x);
    let end = axis + shape.len();
    Ok(b.compute(&[&old[..axis], shape, &old[axis + 1..]].concat(), |scope, index| {
        scope.read(x, &[&index[..axis], &[position(scope, &index[axis..end])], &index[end..]].concat())
    })?)
}

fn gather(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let indices = node.numeric(1)?;
    let axis = node.axis_or("axis", 0, b.rank(x))?;
    let size = b.shape(x).swap_remove(axis);
    let shape = b.shape(indices);
    if let Some(Progression { first, step }) = progression(b, indices, &size)? {
        return take(b, x, axis, &shape, |_, index| olc_ir::expr::flatten(index, &shape) * step + first);
    }
    let indices = Indices::new(b, indices, &[size])?;
    take(b, x, axis, &shape, |scope, index| indices.at(scope, index))
}

fn gather_elements(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let given = node.numeric(1)?;
    let axis = node.axis_or("axis", 0, b.rank(x))?;
    let indices = Indices::of_elements(b, given, x, axis)?;
    Ok(b.compute(&b.shape(given), |scope, index| {
        scope.read(x, &replaced(index, axis, indices.at(scope, index)))
    })?)
}

pub fn gather_nd(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let given = node.numeric(1)?;
    let batch = usize::try_from(node.int_or("batch_dims", 0)?)
        .map_err(|_| Error::invalid("has negative batch_dims"))?;
    let IndexRows { indices, shape } = Indices::of_rows(b, given, x, batch)?;
    let rows = b.rank(given) - 1;
    Ok(b.compute(&shape, |scope, index| {
        scope.read(x, &[&index[..batch], &indices.row(scope, &index[..rows]), &index[rows..]].concat())
    })?)
}

fn reverse_sequence(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let shape = b.shape(x);
    let batch = node.axis_or("batch_axis", 1, shape.len())?;
    let time = node.axis_or("time_axis", 0, shape.len())?;
    let lengths = b.reshape(node.numeric(1)?, &shape[batch..=batch])?;
    Ok(b.compute(&shape, |scope, index| {
        let length = scope
            .read(lengths, &index[batch..=batch])
            .checked(&(&shape[time] + 1), "has a length that is out of range");
        let mirrored = scope.index(length - 1 - &index[time]);
        scope.read(
            x,
            &replaced(index, time, mirrored.ge(0).select(mirrored, scope.index(&index[time])).as_index()),
        )
    })?)
}
