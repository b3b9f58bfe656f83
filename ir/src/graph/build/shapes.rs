//! Broadcasting, and the operations that only move elements.

use super::derived::SIZE_TERMS;
use super::{BuildError, Builder, Result};
use crate::expr::{flatten, unflatten};
use crate::graph::{Op, Value};
use crate::{Atom, Expr, Func};

/// Whether a size that broadcasts to `full` must equal it, as it is 1 only where `full` is.
pub(super) fn is_whole(size: &Expr, full: &Expr) -> bool {
    let capped = matches!(size.as_atom(), Some(Atom::Call(Func::Min, args))
        if [(&args.0, &args.1), (&args.1, &args.0)].iter().any(|(a, b)| *a == full && (*b - 2).is_nonnegative()));
    size == full || capped || size.is_never_one()
}

/// What must be at least zero for `size` to be `full` or 1.
fn fits(size: &Expr, full: &Expr) -> Vec<Expr> {
    let distance = |other: &Expr| (size - other).at_least(other - size);
    match size {
        _ if *size == 1 => Vec::new(),
        _ if is_whole(size, full) => vec![size - full, full - size],
        _ => vec![-distance(full).at_most(distance(&Expr::ONE))],
    }
}

impl Builder {
    /// The shape that `shapes` broadcast to. What cannot be proved is checked when the model runs.
    pub fn broadcast(&mut self, shapes: &[Vec<Expr>]) -> Result<Vec<Expr>> {
        let rank = shapes.iter().map(Vec::len).max().unwrap_or(0);
        let mut full = vec![Expr::ONE; rank];
        for shape in shapes {
            for (full, size) in full[rank - shape.len()..].iter_mut().zip(shape) {
                if !self.covers(full, size) {
                    let both = if self.covers(size, full) { size.clone() } else { full.broadcast(size) };
                    self.tie_broadcast_sizes(full, size);
                    *full = self.shorten(&both)?;
                }
            }
        }
        let sizes = shapes.iter().flat_map(|shape| shape.iter().zip(&full[rank - shape.len()..]));
        self.require(sizes.flat_map(|(size, full)| fits(size, full)), |graph| {
            let shapes: Vec<String> = shapes.iter().map(|shape| graph.describe_shape(shape)).collect();
            format!("cannot broadcast {}", shapes.join(" with "))
        })?;
        Ok(full)
    }

    /// Needs `value` to broadcast to exactly `shape`, so that [`Scope::read_broadcast`](super::Scope::read_broadcast) can read it.
    pub fn require_broadcast(&mut self, value: Value, shape: &[Expr]) -> Result<()> {
        let own = self.shape(value);
        let sizes = own.iter().rev().zip(shape.iter().rev());
        sizes.clone().for_each(|(size, full)| self.tie_broadcast_sizes(size, full));
        let holds = sizes.flat_map(|(size, full)| fits(size, full));
        self.require(holds.chain([Expr::from(shape.len()) - own.len()]), |graph| {
            format!("cannot broadcast {} to {}", graph.describe_shape(&own), graph.describe_shape(shape))
        })
    }

    /// `x` repeated to fill exactly `shape`.
    pub fn expand(&mut self, x: Value, shape: &[Expr]) -> Result<Value> {
        self.require_broadcast(x, shape)?;
        if self.shape(x) == shape {
            Ok(x)
        } else {
            self.compute(shape, |scope, index| scope.read_broadcast(x, index, shape))
        }
    }

    /// The same elements in row-major order, as another shape.
    pub fn reshape(&mut self, x: Value, shape: &[Expr]) -> Result<Value> {
        let old = self.shape(x);
        if old == shape {
            return Ok(x);
        }
        let shape = &self.shorten_shape(shape)?;
        self.check_shape(shape)?;
        self.require_equal(&self.count(x), &shape.iter().product(), |graph| {
            format!("cannot reshape {} to {}", graph.describe_shape(&old), graph.describe_shape(shape))
        })?;
        let front = old.iter().zip(shape).take_while(|(a, b)| a == b).count();
        let back =
            old[front..].iter().rev().zip(shape[front..].iter().rev()).take_while(|(a, b)| a == b).count();
        let changed = front..shape.len() - back;
        let was = &old[front..old.len() - back];
        self.compute(shape, |scope, index| {
            let middle = unflatten(&flatten(&index[changed.clone()], &shape[changed.clone()]), was);
            scope.read(x, &[&index[..front], &middle, &index[changed.end..]].concat())
        })
    }

    /// Axis `a` of the result is axis `order[a]` of `x`.
    pub fn transpose(&mut self, x: Value, order: &[usize]) -> Result<Value> {
        let old = self.shape(x);
        let inverse: Option<Vec<usize>> =
            (0..old.len()).map(|axis| order.iter().position(|&a| a == axis)).collect();
        let inverse = inverse.filter(|_| order.len() == old.len());
        let inverse = inverse.ok_or_else(|| {
            BuildError(format!("cannot reorder the axes of {} as {order:?}", self.describe(x)))
        })?;
        let shape: Vec<Expr> = order.iter().map(|&axis| old[axis].clone()).collect();
        self.compute(&shape, |scope, index| {
            scope.read(x, &inverse.iter().map(|&axis| index[axis].clone()).collect::<Vec<_>>())
        })
    }

    /// `length` elements from `start` along one axis, which the caller keeps in range.
    pub fn slice(&mut self, x: Value, axis: usize, start: &Expr, length: &Expr) -> Result<Value> {
        let mut shape = self.shape(x);
        shape[axis] = length.clone();
        self.compute(&shape, |scope, index| {
            let mut index = index.to_vec();
            index[axis] = &index[axis] + start;
            scope.read(x, &index)
        })
    }

    /// Joins one or more tensors along one of their axes.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        // Each part starts at the sum of the sizes before it. Joined in groups, those sums stay short.
        let add = |start: Expr, &part: &Value| {
            Some(start + &self.graph.values[part].shape[axis]).filter(|end| end.terms().len() <= SIZE_TERMS)
        };
        let group = SIZE_TERMS + 1;
        let ranks_differ = parts.iter().any(|&part| self.rank(part) != self.rank(parts[0]));
        if parts.len() <= group || ranks_differ || parts.iter().try_fold(Expr::ZERO, add).is_some() {
            return self.join(parts, axis);
        }
        let groups = parts.chunks(group).map(|parts| self.join(parts, axis)).collect::<Result<Vec<_>>>()?;
        self.concat(&groups, axis)
    }

    fn join(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let dtype = self.dtype(parts[0]);
        let mut shape = self.shape(parts[0]);
        for &part in &parts[1..] {
            if self.dtype(part) != dtype {
                return Err(BuildError(format!("mixes elements of types {dtype} and {}", self.dtype(part))));
            }
            let own = self.shape(part);
            let first = self.describe(parts[0]);
            let problem = |graph: &super::Graph| {
                format!("cannot join {first} and {} along axis {axis}", graph.describe_shape(&own))
            };
            self.require_equal(&own.len().into(), &shape.len().into(), problem)?;
            for (position, size) in own.iter().enumerate() {
                shape[position] = match position == axis {
                    true => self.shorten(&(&shape[position] + size))?,
                    false => self.require_equal(&shape[position], size, problem)?,
                };
            }
        }
        let parts: Vec<Value> =
            parts.iter().copied().filter(|&part| self.graph.values[part].shape[axis] != 0).collect();
        match parts[..] {
            [] => self.fill(dtype, &shape, 0.0),
            [only] => Ok(only),
            _ => {
                let output = self.placeholder(dtype, shape)?;
                if !self.work_out_concat(&parts, axis, output) {
                    self.push(Op::Concat { parts, axis, output });
                }
                Ok(output)
            }
        }
    }
}
