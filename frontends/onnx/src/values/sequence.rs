//! How a sequence of tensors is held.

use olc_ir::Expr;
use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, FoldKind, Scope, Value};

use super::typed::Typed;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Sequence {
    /// Its length is known when compiling, and each tensor has a shape of its own.
    List(Vec<Typed>),
    /// Only a run decides its length. Its tensors have one shape, and lie along the first axis.
    Stack(Typed),
    Ragged(Ragged),
}

/// Tensors of one rank, whose number and sizes only a run decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ragged {
    /// A vector, in which each tensor lies whole and row-major.
    pub data: Typed,
    /// A row for each tensor: where it starts, and then its sizes.
    pub table: Value,
    /// The sizes that all are known to share.
    pub sizes: Vec<Option<Expr>>,
}

/// Where one tensor lies in [`Ragged::data`].
pub(crate) struct Entry {
    pub start: Expr,
    pub shape: Vec<Expr>,
}

fn prefixed(first: impl Into<Expr>, rest: &[Expr]) -> Vec<Expr> {
    [&[first.into()], rest].concat()
}

fn row(b: &mut Builder, stack: Value, position: &Expr) -> Result<Value> {
    Ok(b.compute(&b.shape(stack)[1..], |scope, index| scope.read(stack, &prefixed(position, index)))?)
}

/// `stack` with `slice` at `position`, which may be its end.
pub(crate) fn insert_row(b: &mut Builder, stack: Value, slice: Value, position: &Expr) -> Result<Value> {
    let shape = b.shape(stack);
    if *position == shape[0] {
        let last = b.reshape(slice, &prefixed(1, &shape[1..]))?;
        return Ok(b.concat(&[stack, last], 0)?);
    }
    Ok(b.compute(&prefixed(&shape[0] + 1, &shape[1..]), |scope, index| {
        let after = &index[0] - position;
        let source = prefixed(&index[0] - after.step(), &index[1..]);
        let moved = scope.inside(stack, &source).into_iter().chain([-after.equals(0)]).collect();
        scope.when(moved, scope.read(stack, &source), scope.read(slice, &index[1..]))
    })?)
}

fn erase_row(b: &mut Builder, stack: Value, position: &Expr) -> Result<Value> {
    let shape = b.shape(stack);
    Ok(b.compute(&prefixed(&shape[0] - 1, &shape[1..]), |scope, index| {
        scope.read(stack, &prefixed(&index[0] + (&index[0] - position).step(), &index[1..]))
    })?)
}

fn mixed_ranks(old: usize, new: usize) -> String {
    format!("has a sequence with tensors of ranks {old} and {new}")
}

/// Needs `new` to be a tensor that a sequence with one like `old`, of `rank`, can hold in a run.
fn require_alike(b: &Builder, old: Typed, rank: usize, new: Typed) -> Result<()> {
    if old.elem != new.elem {
        return Err(Error::invalid(format!("mixes elements of types {} and {}", old.elem, new.elem)));
    }
    if rank != b.rank(new.value) {
        return Err(Error::unsupported(mixed_ranks(rank, b.rank(new.value)))
            .help("where only a run decides how a sequence grows, its tensors need one rank"));
    }
    Ok(())
}

fn first(list: &[Typed]) -> Result<Typed> {
    list.first().copied().ok_or_else(|| Error::invalid("is given an empty sequence"))
}

impl Sequence {
    pub fn length(&self, b: &Builder) -> Expr {
        match self {
            Self::List(list) => list.len().into(),
            Self::Stack(Typed { value, .. }) | Self::Ragged(Ragged { table: value, .. }) => {
                b.shape(*value).swap_remove(0)
            }
        }
    }

    /// Whether its tensors are known to have one shape.
    fn is_uniform(&self, b: &Builder) -> bool {
        match self {
            Self::List(list) => list.windows(2).all(|pair| b.shape(pair[0].value) == b.shape(pair[1].value)),
            Self::Stack(_) => true,
            Self::Ragged(_) => false,
        }
    }

    /// Needs its tensors to have one rank, so that a run can decide their number.
    pub fn require_one_rank(&self, b: &Builder) -> Result<()> {
        let Self::List(list) = self else { return Ok(()) };
        list.windows(2).try_for_each(|pair| require_alike(b, pair[0], b.rank(pair[0].value), pair[1]))
    }

    /// The rank that its tensors have, if only a run decides their number.
    fn open_rank(&self, b: &Builder) -> Option<usize> {
        match self {
            Self::List(_) => None,
            Self::Stack(stack) => Some(b.rank(stack.value) - 1),
            Self::Ragged(ragged) => Some(ragged.sizes.len()),
        }
    }

    /// Its tensors along a new first axis. They must have one shape.
    pub fn to_stack(&self, b: &mut Builder) -> Result<Typed> {
        match self {
            Self::List(list) => {
                let first = first(list)?;
                let mut slices = Vec::new();
                for tensor in list {
                    require_alike(b, first, b.rank(tensor.value), *tensor)?;
                    slices.push(b.reshape(tensor.value, &prefixed(1, &b.shape(tensor.value)))?);
                }
                Ok(first.with(b.concat(&slices, 0)?))
            }
            Self::Stack(stack) => Ok(*stack),
            Self::Ragged(ragged) => {
                let sizes = ragged.common_sizes(b, None)?;
                let stack = b.compute(&prefixed(self.length(b), &sizes), |scope, index| {
                    let start = scope.read(ragged.table, &[index[0].clone(), Expr::ZERO]).as_index();
                    scope.read(ragged.data.value, &[start + flatten(&index[1..], &sizes)])
                })?;
                Ok(ragged.data.with(stack))
            }
        }
    }

    pub fn to_ragged(&self, b: &mut Builder) -> Result<Ragged> {
        match self {
            Self::List(list) => Ragged::of_list(b, list),
            Self::Stack(stack) => Ragged::of_stack(b, *stack),
            Self::Ragged(ragged) => Ok(ragged.clone()),
        }
    }

    /// The tensor at a position that is in range.
    pub fn at(&self, b: &mut Builder, position: &Expr) -> Result<Typed> {
        if let (Self::List(list), Some(position)) = (self, position.as_const()) {
            return Ok(list[position as usize]);
        }
        if !self.is_uniform(b) {
            return self.to_ragged(b)?.at(b, position);
        }
        let stack = self.to_stack(b)?;
        Ok(stack.with(row(b, stack.value, position)?))
    }

    /// With `tensor` at a position that is in range, or at the end.
    pub fn insert(&self, b: &mut Builder, tensor: Typed, position: &Expr) -> Result<Self> {
        if let Self::List(list) = self
            && let Some(position) = position.as_const().or(list.is_empty().then_some(0))
        {
            let (front, back) = list.split_at(position as usize);
            return Ok(Self::List([front, &[tensor], back].concat()));
        }
        // In a run that leaves it empty, it can take any rank.
        let own = b.rank(tensor.value);
        if let Some(rank) = self.open_rank(b).filter(|&rank| rank != own) {
            b.require([-self.length(b)], |_| mixed_ranks(rank, own))?;
            return Ok(Self::List(vec![tensor]));
        }
        if self.is_uniform(b) {
            let stack = self.to_stack(b)?;
            require_alike(b, stack, b.rank(stack.value) - 1, tensor)?;
            if b.shape(stack.value)[1..] == b.shape(tensor.value) {
                return Ok(Self::Stack(stack.with(insert_row(b, stack.value, tensor.value, position)?)));
            }
        }
        self.to_ragged(b)?.insert(b, tensor, position).map(Self::Ragged)
    }

    /// Without the tensor at a position that is in range.
    pub fn erase(&self, b: &mut Builder, position: &Expr) -> Result<Self> {
        if let (Self::List(list), Some(position)) = (self, position.as_const()) {
            let (front, back) = list.split_at(position as usize);
            return Ok(Self::List([front, &back[1..]].concat()));
        }
        if !self.is_uniform(b) {
            let ragged = self.to_ragged(b)?;
            return Ok(Self::Ragged(Ragged { table: erase_row(b, ragged.table, position)?, ..ragged }));
        }
        let stack = self.to_stack(b)?;
        Ok(Self::Stack(stack.with(erase_row(b, stack.value, position)?)))
    }
}

impl Ragged {
    fn of_list(b: &mut Builder, list: &[Typed]) -> Result<Self> {
        let first = first(list)?;
        let mut sizes: Vec<_> = b.shape(first.value).into_iter().map(Some).collect();
        let mut start = Expr::ZERO;
        let mut parts = Vec::new();
        let mut rows = Vec::new();
        for &tensor in list {
            require_alike(b, first, sizes.len(), tensor)?;
            let shape = b.shape(tensor.value);
            keep_shared(&mut sizes, &shape);
            rows.push(b.from_elements(&[1, sizes.len() + 1], &prefixed(&start, &shape))?);
            parts.push(b.reshape(tensor.value, &[b.count(tensor.value)])?);
            start = start + b.count(tensor.value);
        }
        Ok(Self { data: first.with(b.concat(&parts, 0)?), table: b.concat(&rows, 0)?, sizes })
    }

    fn of_stack(b: &mut Builder, stack: Typed) -> Result<Self> {
        let mut shape = b.shape(stack.value);
        let length = shape.remove(0);
        let count: Expr = shape.iter().product();
        let table =
            Self::tabulate(b, &length, shape.len(), |_, position| prefixed(position * &count, &shape))?;
        let data = stack.with(b.reshape(stack.value, &[length * count])?);
        Ok(Self { data, table, sizes: shape.into_iter().map(Some).collect() })
    }

    /// The table of `length` tensors of `rank`, from a formula for the row at each position.
    pub fn tabulate(
        b: &mut Builder,
        length: &Expr,
        rank: usize,
        row: impl FnOnce(Scope, &Expr) -> Vec<Expr>,
    ) -> Result<Value> {
        Ok(b.compute(&[length.clone(), (rank + 1).into()], |scope, index| {
            let row = row(scope, &index[0]);
            (1..=rank).fold(scope.index(&row[0]), |earlier, column| {
                scope.when(vec![&index[1] - column], scope.index(&row[column]), earlier)
            })
        })?)
    }

    pub fn entry(&self, b: &mut Builder, position: &Expr) -> Result<Entry> {
        let row = row(b, self.table, position)?;
        let mut numbers = b.sizes(row)?;
        let start = numbers.remove(0);
        let shape = self.sizes.iter().zip(numbers).map(|(size, own)| size.clone().unwrap_or(own)).collect();
        Ok(Entry { start, shape })
    }

    pub fn at(&self, b: &mut Builder, position: &Expr) -> Result<Typed> {
        let Entry { start, shape } = self.entry(b, position)?;
        let tensor =
            b.compute(&shape, |scope, index| scope.read(self.data.value, &[start + flatten(index, &shape)]))?;
        Ok(self.data.with(tensor))
    }

    /// The elements go to the end wherever the position is, so that the others stay in place.
    fn insert(mut self, b: &mut Builder, tensor: Typed, position: &Expr) -> Result<Self> {
        require_alike(b, self.data, self.sizes.len(), tensor)?;
        let shape = b.shape(tensor.value);
        keep_shared(&mut self.sizes, &shape);
        let row = b.from_elements(&[shape.len() + 1], &prefixed(b.count(self.data.value), &shape))?;
        let elements = b.reshape(tensor.value, &[b.count(tensor.value)])?;
        let data = self.data.with(b.concat(&[self.data.value, elements], 0)?);
        Ok(Self { data, table: insert_row(b, self.table, row, position)?, ..self })
    }

    /// The sizes that all its tensors must share, and their sum along the axis on which they are `joined`.
    pub fn common_sizes(&self, b: &mut Builder, joined: Option<usize>) -> Result<Vec<Expr>> {
        let length = b.shape(self.table).swap_remove(0);
        let over = |b: &mut Builder, axis: usize, kind: FoldKind| -> Result<Expr> {
            let size = b.compute(&[], |scope, _| {
                let rows = scope.axes(std::slice::from_ref(&length));
                let size = scope.read(self.table, &[rows[0].clone(), (axis + 1).into()]);
                let any = scope.index(&length).gt(0);
                any.select(scope.fold(kind, &rows, Vec::new(), &[size]), 0)
            })?;
            Ok(b.sizes(size)?.remove(0))
        };
        let mut shape = Vec::new();
        for (axis, size) in self.sizes.iter().enumerate() {
            shape.push(match (size, joined == Some(axis)) {
                (Some(size), true) => size * &length,
                (Some(size), false) => size.clone(),
                (None, true) => over(b, axis, FoldKind::Sum)?,
                (None, false) => {
                    let least = over(b, axis, FoldKind::Min)?;
                    let greatest = over(b, axis, FoldKind::Max)?;
                    b.require([&least - greatest], |_| {
                        format!("joins tensors whose sizes differ on axis {axis}")
                    })?;
                    least
                }
            });
        }
        Ok(shape)
    }
}

/// Forgets those `sizes` that `shape` may not have.
fn keep_shared(sizes: &mut [Option<Expr>], shape: &[Expr]) {
    for (size, own) in sizes.iter_mut().zip(shape) {
        size.take_if(|size| size != own);
    }
}
