//! Finds elements among constant keys, by binary search with no branch.

use std::cmp::Ordering;

use bytes::Bytes;
use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Tensor};

use crate::onnx::{ElemType, Error, Node, Result, TensorData, Typed};

/// A list in an attribute: numbers, or strings.
#[derive(Clone)]
pub enum List {
    Numbers(Tensor),
    Strings(Vec<Bytes>),
}

impl From<TensorData> for List {
    fn from(data: TensorData) -> Self {
        match data.elem {
            ElemType::String => Self::Strings(data.strings),
            _ => Self::Numbers(Tensor { shape: vec![data.tensor.len()], ..data.tensor }),
        }
    }
}

impl List {
    pub fn of_ints(values: &[i64]) -> Self {
        Self::Numbers(Tensor::from_ints(DType::I64, &[values.len()], values.iter().copied()))
    }

    pub fn of_floats(values: &[f32]) -> Self {
        Self::Numbers(Tensor::from_floats(DType::F32, &[values.len()], values.iter().map(|&x| x.into())))
    }

    pub fn of_strings(values: &[&str]) -> Self {
        Self::Strings(values.iter().map(|text| Bytes::copy_from_slice(text.as_bytes())).collect())
    }

    /// The first of the attributes `{stem}_strings`, `{stem}_int64s` and so on that is not empty.
    pub fn read(node: &Node, stem: &str) -> Result<Self> {
        let name = |suffix| format!("{stem}_{suffix}");
        let lists = [
            node.strings(&name("strings"))?.as_deref().map(Self::of_strings),
            node.ints(&name("int64s"))?.or(node.ints(&name("ints"))?).map(Self::of_ints),
            node.floats(&name("floats"))?.map(Self::of_floats),
            node.tensor(&name("tensor"))?.map(Self::from),
        ];
        let found = lists.into_iter().flatten().find(|list| list.len() > 0);
        found.ok_or_else(|| Error::invalid(format!("needs a list in one of its attributes {stem}_*")))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Strings(strings) => strings.len(),
        }
    }

    pub fn elem(&self) -> ElemType {
        if let Self::Numbers(numbers) = self { numbers.dtype.into() } else { ElemType::String }
    }

    /// The entries at `positions`.
    pub fn pick(&self, positions: &[usize]) -> Self {
        match self {
            Self::Numbers(numbers) => {
                let picked = positions.iter().map(|&position| numbers.get(position));
                Self::Numbers(Tensor::from_numbers(numbers.dtype, &[positions.len()], picked))
            }
            Self::Strings(strings) => Self::Strings(positions.iter().map(|&n| strings[n].clone()).collect()),
        }
    }

    /// This list and then `more`, if they have one type.
    pub fn join(&self, more: &Self) -> Option<Self> {
        match (self, more) {
            (Self::Strings(a), Self::Strings(b)) => Some(Self::Strings([&a[..], b].concat())),
            (Self::Numbers(a), Self::Numbers(b)) if a.dtype == b.dtype => {
                let bytes = [&a.bytes[..], &b.bytes].concat().into();
                Some(Self::Numbers(Tensor { dtype: a.dtype, shape: vec![a.len() + b.len()], bytes }))
            }
            _ => None,
        }
    }

    /// The order of two entries. NaN equals NaN, and comes last.
    fn compare(&self, a: usize, b: usize) -> Ordering {
        match self {
            Self::Strings(strings) => strings[a].cmp(&strings[b]),
            Self::Numbers(numbers) if numbers.dtype.is_float() => {
                let (a, b) = (numbers.get(a).float(), numbers.get(b).float());
                a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            Self::Numbers(numbers) if numbers.dtype == DType::U64 => numbers.get(a).0.cmp(&numbers.get(b).0),
            Self::Numbers(numbers) => numbers.get(a).int().cmp(&numbers.get(b).int()),
        }
    }

    /// For each entry, the position of the last one that equals it.
    pub fn representatives(&self) -> Vec<usize> {
        let mut last = vec![0; self.len()];
        for equal in self.order().chunk_by(|&a, &b| self.compare(a, b).is_eq()) {
            equal.iter().for_each(|&position| last[position] = equal[0]);
        }
        last
    }

    /// The positions in the order of their entries, with the last of equal ones first.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.len()).rev().collect();
        order.sort_by(|&a, &b| self.compare(a, b));
        order
    }

    pub fn define(&self, b: &mut Builder) -> Result<Typed> {
        let value = match self {
            Self::Numbers(numbers) => b.constant(numbers.clone()),
            Self::Strings(strings) => b.strings(&[strings.len()], strings)?,
        };
        Ok(Typed { value, elem: self.elem() })
    }

    /// The entry at each of `positions`, which are in range.
    pub fn gather(&self, b: &mut Builder, positions: Value) -> Result<Typed> {
        let table = self.define(b)?;
        Ok(table
            .with(b.map(positions, |position| position.scope().read(table.value, &[position.as_index()]))?))
    }

    /// The `i32` position of the last entry that equals each element of `x`, or else the list's
    /// length, which is not zero. NaN equals NaN.
    pub fn find(&self, b: &mut Builder, x: Typed) -> Result<Value> {
        ensure!(x.elem == self.elem(), "looks for {} elements among {} keys", x.elem, self.elem());
        let mut order = self.order();
        order.dedup_by(|a, b| self.compare(*a, *b).is_eq());
        let sorted = self.pick(&order).define(b)?.value;
        let positions =
            b.constant(Tensor::from_ints(DType::I32, &[order.len()], order.iter().map(|&n| n as i64)));
        Ok(b.map(x.value, |x| {
            let (scope, is_text) = (x.scope(), matches!(self, Self::Strings(_)));
            let nan =
                |term| if x.dtype().is_float() { Term::is_nan(term) } else { scope.int(0, DType::Bool) };
            let is_below = |key| if is_text { Term::compare_text(key, x).lt(0) } else { key.lt(x) | nan(x) };
            let rank = [lower_bound(scope, sorted, is_below).as_index()];
            let key = scope.read(sorted, &rank);
            let found = if is_text { key.compare_text(x).eq(0) } else { key.eq(x) | (nan(key) & nan(x)) };
            found.select(scope.read(positions, &rank), self.len() as i64)
        })?)
    }
}

/// The `i32` position of the first entry of a `sorted` constant that is not below what is sought,
/// or else of its last entry.
pub fn lower_bound<'a>(
    scope: Scope<'a>,
    sorted: Value,
    is_below: impl FnOnce(Term<'a>) -> Term<'a>,
) -> Term<'a> {
    let last = scope.shape(sorted)[0].offset() - 1;
    let start = scope.int(0, DType::I32);
    let Some(highest_bit) = last.checked_ilog2() else { return start };
    scope.iterate(&(i64::from(highest_bit) + 1).into(), start, |passed, step| {
        let stride = passed.like(1i64 << highest_bit) >> scope.index(step).cast(DType::I32);
        let further = (passed + stride).min(last);
        is_below(scope.read(sorted, &[(further - 1).as_index()])).select(further, passed)
    })
}
