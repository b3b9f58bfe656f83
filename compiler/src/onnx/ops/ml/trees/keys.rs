//! Turns features into columns of `i32` keys, on which every kind of branch is one comparison.
//!
//! A numeric column keeps the order of its feature, with NaN at the end where its branches send it.
//! A column of categories has one bit for each, so that membership of a set is a mask.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr, Tensor};
use rustc_hash::FxHashMap;

use super::forest::{Forest, Test};
use crate::onnx::Result;
use crate::onnx::ops::lookup::lower_bound;

/// Keys for NaN, beyond those of all numbers.
const NAN_LOW: i32 = i32::MIN;
const NAN_HIGH: i32 = i32::MAX;
/// The sign bit stays clear, so that a masked key is above zero if it has any bit.
const CATEGORIES_PER_COLUMN: usize = 31;

/// Holds where `key & mask > threshold`.
#[derive(Clone, Copy)]
pub struct Probe {
    pub column: i32,
    pub mask: i32,
    pub threshold: i32,
}

impl Probe {
    pub const NEVER: Self = Self { column: 0, mask: -1, threshold: i32::MAX };
}

/// How numbers map to keys. Each comparison with a number of the forest keeps its result.
enum Order {
    /// An `f32` is its sign and magnitude, read as an integer.
    Bits,
    /// An `f64` is its place among the forest's sorted numbers: odd at one, and even between two.
    Ranks(Vec<f64>),
}

impl Order {
    /// The keys of the nearest features at most and at least `number`, which is not NaN.
    fn bracket(&self, number: f64) -> (i32, i32) {
        match self {
            Self::Bits => {
                let nearest = number as f32;
                let magnitude = nearest.abs().to_bits() as i32;
                let key = if nearest < 0.0 { -magnitude } else { magnitude };
                let nearest = f64::from(nearest);
                (key - i32::from(nearest > number), key + i32::from(nearest < number))
            }
            Self::Ranks(sorted) => {
                let key = 2 * sorted.partition_point(|&other| other < number) as i32 + 1;
                (key, key)
            }
        }
    }
}

/// The columns that a forest's probes read.
pub struct Columns {
    order: Order,
    /// The feature of each column that holds categories, and their keys. These columns come first.
    categorical: Vec<(usize, Vec<i32>)>,
    /// The column and bit of a feature's category.
    bits: FxHashMap<(usize, i32), (i32, usize)>,
    /// The feature of each numeric column, and its key for NaN.
    numeric: Vec<(usize, i32)>,
    positions: FxHashMap<(usize, i32), i32>,
}

impl Columns {
    /// `dtype` is that of the features: `f32` or `f64`.
    pub fn new(forest: &Forest, dtype: DType) -> Self {
        let order = if dtype == DType::F64 {
            let numbers = forest.branches.iter().flat_map(|branch| branch.test.numbers()).copied();
            let mut sorted: Vec<f64> = numbers.filter(|x| !x.is_nan()).chain([f64::INFINITY]).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            sorted.dedup();
            Order::Ranks(sorted)
        } else {
            Order::Bits
        };
        let mut columns = Self {
            order,
            categorical: Vec::new(),
            bits: FxHashMap::default(),
            numeric: Vec::new(),
            positions: FxHashMap::default(),
        };
        let mut categories = Vec::new();
        for branch in &forest.branches {
            if matches!(branch.test, Test::Among(_) | Test::Unlike(_)) {
                categories
                    .extend(columns.exact(branch.test.numbers(), true).map(|key| (branch.feature, key)));
            }
        }
        categories.sort_unstable();
        categories.dedup();
        for chunk in categories.chunk_by(|a, b| a.0 == b.0).flat_map(|own| own.chunks(CATEGORIES_PER_COLUMN))
        {
            let column = columns.categorical.len() as i32;
            columns.bits.extend(chunk.iter().enumerate().map(|(bit, &category)| (category, (column, bit))));
            columns.categorical.push((chunk[0].0, chunk.iter().map(|&(_, key)| key).collect()));
        }
        columns
    }

    /// The keys of those `members` that a feature can equal, and of NaN if it is `missing` among them.
    fn exact(&self, members: &[f64], missing: bool) -> impl Iterator<Item = i32> {
        let brackets = members.iter().filter(|x| !x.is_nan()).map(|&x| self.order.bracket(x));
        brackets
            .filter_map(|(below, above)| (below == above).then_some(below))
            .chain(missing.then_some(NAN_LOW))
    }

    /// Whether any probe has a mask that matters.
    pub fn are_masked(&self) -> bool {
        !self.categorical.is_empty()
    }

    pub fn count(&self) -> usize {
        (self.categorical.len() + self.numeric.len()).max(1)
    }

    /// Holds where a feature is above `number`, or with `or_equal` equal to it. It is `missing` for NaN.
    pub fn above(&mut self, feature: usize, number: f64, or_equal: bool, missing: bool) -> Probe {
        let (below, above) = self.order.bracket(number);
        let wanted = (feature, if missing { NAN_HIGH } else { NAN_LOW });
        let column = *self.positions.entry(wanted).or_insert_with(|| {
            self.numeric.push(wanted);
            (self.categorical.len() + self.numeric.len() - 1) as i32
        });
        Probe { column, mask: -1, threshold: if or_equal { above - 1 } else { below } }
    }

    /// One or more probes, of which one holds where a feature is among `members`, or is NaN if `missing`.
    pub fn among(&self, feature: usize, members: &[f64], missing: bool) -> Vec<Probe> {
        let mut bits: Vec<_> = self.exact(members, missing).map(|key| self.bits[&(feature, key)]).collect();
        bits.sort_unstable();
        let probe = |own: &[(i32, usize)]| {
            let mask = own.iter().fold(0, |mask, (_, bit)| mask | 1 << bit);
            Probe { column: own[0].0, mask, threshold: 0 }
        };
        if bits.is_empty() {
            vec![Probe::NEVER]
        } else {
            bits.chunk_by(|a, b| a.0 == b.0).map(probe).collect()
        }
    }

    /// The keys of `x`, as `[block, column, lane]` with `lanes` rows to a block. The last row fills
    /// the last block. The keys that one block's walks read are thus close together, whatever the batch.
    pub fn keys(&self, graph: &mut Builder, x: Value, blocks: &Expr, lanes: usize) -> Result<Value> {
        let shape = |columns: usize| [blocks.clone(), columns.into(), lanes.into()];
        let sorted = match &self.order {
            Order::Bits => None,
            Order::Ranks(sorted) => {
                Some(graph.constant(Tensor::from_floats(DType::F64, &[sorted.len()], sorted.iter().copied())))
            }
        };
        let source = Source { x, sorted, lanes };
        let mut parts = Vec::new();
        if !self.categorical.is_empty() {
            let count = self.categorical.len();
            let features = table(graph, &[count], self.categorical.iter().map(|column| column.0 as i32));
            let width = self.categorical.iter().map(|(_, keys)| keys.len()).max().unwrap_or(0);
            let padded = self
                .categorical
                .iter()
                .flat_map(|(_, keys)| keys.iter().copied().chain(std::iter::repeat(NAN_HIGH)).take(width));
            let members = table(graph, &[count, width], padded);
            parts.push(graph.compute(&shape(count), |scope, index| {
                let feature = scope.read(features, &index[1..2]);
                let key = source.key(index, feature, feature.like(NAN_LOW));
                let bit = scope.axes(&[width.into()]);
                let flag = key.like(1) << scope.index(&bit[0]).cast(DType::I32);
                let found = key.eq(scope.read(members, &[index[1].clone(), bit[0].clone()]));
                scope.fold(FoldKind::Sum, &bit, Vec::new(), &[found.select(flag, 0)])
            })?);
        }
        if !self.numeric.is_empty() {
            let count = self.numeric.len();
            let features = table(graph, &[count], self.numeric.iter().map(|column| column.0 as i32));
            let nans = table(graph, &[count], self.numeric.iter().map(|column| column.1));
            parts.push(graph.compute(&shape(count), |scope, index| {
                source.key(index, scope.read(features, &index[1..2]), scope.read(nans, &index[1..2]))
            })?);
        }
        Ok(if parts.is_empty() {
            graph.fill(DType::I32, &shape(1), 0.0)?
        } else {
            graph.concat(&parts, 1)?
        })
    }
}

/// What keys are made from.
struct Source {
    x: Value,
    /// The table of [`Order::Ranks`], which ends with infinity.
    sorted: Option<Value>,
    lanes: usize,
}

impl Source {
    fn key<'a>(&self, index: &[Expr], feature: Term<'a>, nan: Term<'a>) -> Term<'a> {
        let scope = feature.scope();
        let row = &index[0] * self.lanes + &index[2];
        let row = if self.lanes == 1 { row } else { row.at_most(&scope.shape(self.x)[0] - 1) };
        let x = scope.read(self.x, &[row, feature.as_index()]);
        let key = match self.sorted {
            None => {
                let bits = x.bitcast(DType::I32);
                bits.lt(0).select(-(bits & i32::MAX), bits)
            }
            Some(sorted) => {
                let rank = lower_bound(scope, sorted, |entry| entry.lt(x));
                rank * 2 + scope.read(sorted, &[rank.as_index()]).eq(x).cast(DType::I32)
            }
        };
        x.is_nan().select(nan, key)
    }
}

/// One row of the keys, as a walk reads it.
#[derive(Clone, Copy)]
pub struct Row<'a, 'b> {
    pub scope: Scope<'a>,
    pub keys: Value,
    pub block: &'b Expr,
    pub lane: &'b Expr,
}

impl<'a> Row<'a, '_> {
    /// Whether the probe with these fields holds.
    pub fn holds(self, column: Term<'a>, mask: Option<Term<'a>>, threshold: Term<'a>) -> Term<'a> {
        let key = self.scope.read(self.keys, &[self.block.clone(), column.as_index(), self.lane.clone()]);
        mask.map_or(key, |mask| key & mask).gt(threshold)
    }
}

/// An `i32` constant.
pub fn table(graph: &mut Builder, shape: &[usize], numbers: impl IntoIterator<Item = i32>) -> Value {
    graph.constant(Tensor::from_ints(DType::I32, shape, numbers.into_iter().map(i64::from)))
}
