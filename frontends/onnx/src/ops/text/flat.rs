//! A tensor of strings as one vector of bytes, and the way back.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::Result;

/// Strings laid end to end in row-major order, each with its NUL.
#[derive(Clone)]
pub struct FlatText {
    pub bytes: Value,
    /// The `i64` position of each string's first byte, and then the number of bytes.
    pub starts: Value,
    /// That of the tensor of strings.
    pub shape: Vec<Expr>,
}

/// An element of a vector, or zero beyond its ends.
pub fn read_or_zero<'a>(scope: Scope<'a>, vector: Value, position: Expr) -> Term<'a> {
    let index = [position];
    scope.when(scope.inside(vector, &index), scope.read(vector, &index), 0)
}

/// A vector of `steps + 1` states. The first is zero, and `next` gives each other from the one before and its position.
pub fn scan(
    b: &mut Builder,
    steps: &Expr,
    dtype: DType,
    next: impl for<'a> FnOnce(Term<'a>, &[Expr]) -> Term<'a>,
) -> Result<Value> {
    let zeros = b.fill(dtype, &[steps + 1], 0.0)?;
    Ok(b.update(zeros, std::slice::from_ref(steps), |scope, states, index| {
        scope.store(states, &[&index[0] + 1], Vec::new(), next(scope.read(states, index), index));
    })?)
}

/// The `i64` sum of the elements before each one of a vector, and then that of all.
pub fn prefix_sums(b: &mut Builder, vector: Value) -> Result<Value> {
    scan(b, &b.count(vector), DType::I64, |sum, index| sum + sum.scope().read(vector, index).cast(DType::I64))
}

/// The last of some [`prefix_sums`], as a size.
pub fn total(b: &mut Builder, sums: Value) -> Result<Expr> {
    let last = b.slice(sums, 0, &(b.count(sums) - 1), &Expr::ONE)?;
    Ok(b.sizes(last)?.remove(0))
}

/// The greatest element of a vector of counts, or zero, as a size.
pub fn greatest(b: &mut Builder, counts: Value) -> Result<Expr> {
    let greatest = b.reduce(counts, &[0], FoldKind::Max, |count| count)?;
    let greatest = b.map(greatest, |count| count.max(0))?;
    Ok(b.sizes(greatest)?.remove(0))
}

/// The element of a vector at a position that is in range.
pub fn entry(vector: Value, position: Term) -> Term {
    position.scope().read(vector, &[position.as_index()])
}

/// The elements of `vector` at `positions`, which are in range.
pub fn pick(b: &mut Builder, vector: Value, positions: Value) -> Result<Value> {
    Ok(b.map(positions, |position| entry(vector, position))?)
}

impl FlatText {
    pub fn copy(b: &mut Builder, strings: Value) -> Result<Self> {
        Self::join(b, &[strings])
    }

    /// Broadcasts tensors of strings together, and joins the strings at each index.
    pub fn join(b: &mut Builder, parts: &[Value]) -> Result<Self> {
        let shapes: Vec<_> = parts.iter().map(|&part| b.shape(part)).collect();
        let shape = b.broadcast(&shapes)?;
        let count = [shape.iter().product::<Expr>()];
        let mut vectors = Vec::new();
        let mut lengths = Vec::new();
        for &part in parts {
            let part = b.without_nulls(part)?;
            let part = b.expand(part, &shape)?;
            let vector = b.reshape(part, &count)?;
            vectors.push(vector);
            lengths.push(b.map(vector, |string| string.text_length())?);
        }
        let sizes = b.compute(&count, |scope, index| {
            lengths.iter().fold(scope.index(1), |size, &length| size + scope.read(length, index))
        })?;
        let starts = prefix_sums(b, sizes)?;
        let size = [total(b, starts)?];

        // Each part's address goes where its bytes will. An empty part gives way to the next.
        let zeros = b.fill(DType::U64, &size, 0.0)?;
        let firsts = b.update(zeros, &count, |scope, firsts, index| {
            let mut position = scope.read(starts, index);
            for (&vector, &length) in vectors.iter().zip(&lengths) {
                scope.store(firsts, &[position.as_index()], Vec::new(), scope.read(vector, index));
                position = position + scope.read(length, index);
            }
        })?;
        let addresses = b.update(firsts, &[(&size[0] - 1).at_least(0)], |scope, addresses, index| {
            let next = [&index[0] + 1];
            let first = scope.read(addresses, &next);
            scope.store(
                addresses,
                &next,
                Vec::new(),
                first.ne(0).select(first, scope.read(addresses, index) + 1),
            );
        })?;
        let bytes = b.map(addresses, |address| address.text_byte())?;
        Ok(Self { bytes, starts, shape })
    }

    /// The number of strings.
    pub fn count(&self) -> Expr {
        self.shape.iter().product()
    }

    /// The tensor of strings, which point into the bytes.
    pub fn strings(&self, b: &mut Builder) -> Result<Value> {
        let address = b.keep(self.bytes);
        let strings = b.compute(&[self.count()], |scope, index| {
            (scope.index(address) + scope.read(self.starts, index)).cast(DType::U64)
        })?;
        Ok(b.reshape(strings, &self.shape)?)
    }
}
