//! Finds elements among constant keys, by a perfect hash or by binary search with no branch.

use std::cmp::Ordering;

use bytes::Bytes;
use olc_ir::graph::{Builder, Term, Value, text_hash};
use olc_ir::{DType, Tensor};

use super::perfect_hash::PerfectHash;
use crate::{ElemType, Error, Node, Result, TensorData, Typed};

/// The fewest keys that are worth hashing. A comparison of strings costs as much as a hash.
const MIN_HASHED: usize = 8;
const MIN_HASHED_STRINGS: usize = 3;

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
                let a = numbers.get(a).float();
                let b = numbers.get(b).float();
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

    /// A hash that tells the entries apart, for long lists of 64-bit keys. Hashing narrower ones would widen them.
    fn perfect_hash(&self) -> Option<PerfectHash> {
        let keys: Vec<u64> = match self {
            Self::Strings(strings) if strings.len() < MIN_HASHED_STRINGS => return None,
            Self::Numbers(numbers) if numbers.len() < MIN_HASHED => return None,
            Self::Strings(strings) => strings.iter().map(|string| text_hash(string)).collect(),
            Self::Numbers(numbers) if numbers.dtype == DType::I64 => {
                numbers.ints().map(|key| key as u64).collect()
            }
            Self::Numbers(_) => return None,
        };
        PerfectHash::new(&keys)
    }

    /// The `i32` position of the last entry that equals each element of `x`, or else the list's
    /// length, which is not zero. NaN equals NaN.
    pub fn find(&self, b: &mut Builder, x: Typed) -> Result<Value> {
        ensure!(x.elem == self.elem(), "looks for {} elements among {} keys", x.elem, self.elem());
        let mut order = self.order();
        order.dedup_by(|a, b| self.compare(*a, *b).is_eq());
        let distinct = self.pick(&order);
        let sorted = distinct.define(b)?.value;
        let hashed = distinct.perfect_hash().map(|hash| hash.define(b));
        let is_text = matches!(self, Self::Strings(_));
        let sought = if is_text { b.without_nulls(x.value)? } else { x.value };
        let positions =
            b.constant(Tensor::from_ints(DType::I32, &[order.len()], order.iter().map(|&n| n as i64)));
        Ok(b.map(sought, |x| {
            let scope = x.scope();
            let nan =
                |term| if x.dtype().is_float() { Term::is_nan(term) } else { scope.int(0, DType::Bool) };
            let is_below = |key| if is_text { Term::compare_text(key, x).lt(0) } else { key.lt(x) | nan(x) };
            let rank = match hashed {
                Some(tables) => tables.candidate(if is_text { x.text_hash() } else { x.bitcast(DType::U64) }),
                None => scope.lower_bound(sorted, is_below),
            };
            let rank = [rank.as_index()];
            let key = scope.read(sorted, &rank);
            let found = if is_text { key.compare_text(x).eq(0) } else { key.eq(x) | (nan(key) & nan(x)) };
            found.select(scope.read(positions, &rank), self.len() as i64)
        })?)
    }
}
