//! Turns features into columns of `i32` keys, on which every kind of branch is one comparison.
//!
//! A numeric column keeps the order of its feature, with NaN at the end where its branches send it.
//! A column of categories has one bit for each, so that membership of a set is a mask.

use olc_ir::graph::forest::{Forest, Test};
use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr, Tensor};
use rustc_hash::FxHashMap;

use super::Result;

/// Keys for NaN, beyond those of all numbers.
const NAN_LOW: i32 = i32::MIN;
const NAN_HIGH: i32 = i32::MAX;
/// The sign bit stays clear, so that a masked key is above zero if it has any bit.
const CATEGORIES_PER_COLUMN: usize = 31;

/// Holds where `key & mask > threshold`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Probe {
    pub column: i32,
    pub mask: i32,
    pub threshold: i32,
}

impl Probe {
    pub const NEVER: Self = Self { column: 0, mask: -1, threshold: i32::MAX };
}

/// The keys of the nearest features that are at most and at least some number.
struct Bracket {
    below: i32,
    above: i32,
}

/// How numbers map to keys. Each comparison with a number of the forest keeps its result.
enum Order {
    /// An `f32` is its sign and magnitude, read as an integer.
    Bits,
    /// An `f64` is its place among the forest's sorted numbers: odd at one, and even between two.
    Ranks(Vec<f64>),
}

impl Order {
    /// `number` is not NaN.
    fn bracket(&self, number: f64) -> Bracket {
        match self {
            Self::Bits => {
                let nearest = number as f32;
                let magnitude = nearest.abs().to_bits() as i32;
                let key = if nearest < 0.0 { -magnitude } else { magnitude };
                let nearest = f64::from(nearest);
                Bracket { below: key - i32::from(nearest > number), above: key + i32::from(nearest < number) }
            }
            Self::Ranks(sorted) => {
                let key = 2 * sorted.partition_point(|&other| other < number) as i32 + 1;
                Bracket { below: key, above: key }
            }
        }
    }
}

/// A value of a feature, by its key.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Category {
    feature: usize,
    key: i32,
}

/// Where the keys of a row show a category.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Flag {
    column: i32,
    bit: usize,
}

struct CategoricalColumn {
    feature: usize,
    /// The key of each bit's category.
    keys: Vec<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NumericColumn {
    pub feature: usize,
    /// The key for NaN.
    pub nan: i32,
}

/// The columns that a forest's probes read.
pub struct Columns {
    order: Order,
    /// These columns come first.
    categorical: Vec<CategoricalColumn>,
    flags: FxHashMap<Category, Flag>,
    numeric: Vec<NumericColumn>,
    /// The position of each numeric column, among all.
    positions: FxHashMap<NumericColumn, i32>,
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
            flags: FxHashMap::default(),
            numeric: Vec::new(),
            positions: FxHashMap::default(),
        };
        let mut categories = Vec::new();
        for branch in &forest.branches {
            if matches!(branch.test, Test::Among(_) | Test::Unlike(_)) {
                categories.extend(
                    columns
                        .exact(branch.test.numbers(), true)
                        .map(|key| Category { feature: branch.feature, key }),
                );
            }
        }
        categories.sort_unstable();
        categories.dedup();
        let by_feature = categories.chunk_by(|a, b| a.feature == b.feature);
        for chunk in by_feature.flat_map(|own| own.chunks(CATEGORIES_PER_COLUMN)) {
            let column = columns.categorical.len() as i32;
            columns
                .flags
                .extend(chunk.iter().enumerate().map(|(bit, &category)| (category, Flag { column, bit })));
            let keys = chunk.iter().map(|category| category.key).collect();
            columns.categorical.push(CategoricalColumn { feature: chunk[0].feature, keys });
        }
        columns
    }

    /// The keys of those `members` that a feature can equal, and of NaN if it is `missing` among them.
    fn exact(&self, members: &[f64], missing: bool) -> impl Iterator<Item = i32> {
        let brackets = members.iter().filter(|x| !x.is_nan()).map(|&x| self.order.bracket(x));
        brackets
            .filter_map(|Bracket { below, above }| (below == above).then_some(below))
            .chain(missing.then_some(NAN_LOW))
    }

    /// Whether any probe has a mask that matters.
    pub fn are_masked(&self) -> bool {
        !self.categorical.is_empty()
    }

    pub fn count(&self) -> usize {
        (self.categorical.len() + self.numeric.len()).max(1)
    }

    /// The column of a probe that [`Self::above`] has made.
    pub fn numeric(&self, column: i32) -> NumericColumn {
        self.numeric[column as usize - self.categorical.len()]
    }

    /// Holds where a feature is above `number`, or with `or_equal` equal to it. It is `missing` for NaN.
    pub fn above(&mut self, feature: usize, number: f64, or_equal: bool, missing: bool) -> Probe {
        let Bracket { below, above } = self.order.bracket(number);
        let wanted = NumericColumn { feature, nan: if missing { NAN_HIGH } else { NAN_LOW } };
        let column = *self.positions.entry(wanted).or_insert_with(|| {
            self.numeric.push(wanted);
            (self.categorical.len() + self.numeric.len() - 1) as i32
        });
        Probe { column, mask: -1, threshold: if or_equal { above - 1 } else { below } }
    }

    /// One or more probes, of which one holds where a feature is among `members`, or is NaN if `missing`.
    pub fn among(&self, feature: usize, members: &[f64], missing: bool) -> Vec<Probe> {
        let mut flags: Vec<Flag> =
            self.exact(members, missing).map(|key| self.flags[&Category { feature, key }]).collect();
        if flags.is_empty() {
            return vec![Probe::NEVER];
        }
        flags.sort_unstable();
        let probe = |own: &[Flag]| {
            let mask = own.iter().fold(0, |mask, flag| mask | 1 << flag.bit);
            Probe { column: own[0].column, mask, threshold: 0 }
        };
        flags.chunk_by(|a, b| a.column == b.column).map(probe).collect()
    }

    /// The keys of `batch`, as `[block, column, lane]`. The last row fills the last block. The keys that one
    /// block's walks read are thus close together, however many rows there are.
    pub fn keys(&self, builder: &mut Builder, batch: &Batch) -> Result<Value> {
        let shape = |columns: usize| [batch.rows.div_ceil(batch.lanes), columns.into(), batch.lanes.into()];
        let sorted = match &self.order {
            Order::Bits => None,
            Order::Ranks(sorted) => Some(builder.constant(Tensor::from_floats(
                DType::F64,
                &[sorted.len()],
                sorted.iter().copied(),
            ))),
        };
        let source = Features { batch, sorted };
        let mut parts = Vec::new();
        if !self.categorical.is_empty() {
            let count = self.categorical.len();
            let features =
                table(builder, &[count], self.categorical.iter().map(|column| column.feature as i32));
            let width = self.categorical.iter().map(|column| column.keys.len()).max().unwrap_or(0);
            let padded = self.categorical.iter().flat_map(|column| {
                column.keys.iter().copied().chain(std::iter::repeat(NAN_HIGH)).take(width)
            });
            let members = table(builder, &[count, width], padded);
            parts.push(builder.compute(&shape(count), |scope, index| {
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
            let features = table(builder, &[count], self.numeric.iter().map(|column| column.feature as i32));
            let nans = table(builder, &[count], self.numeric.iter().map(|column| column.nan));
            parts.push(builder.compute(&shape(count), |scope, index| {
                let nan = match self.numeric.iter().all(|column| column.nan == self.numeric[0].nan) {
                    true => scope.int(self.numeric[0].nan.into(), DType::I32),
                    false => scope.read(nans, &index[1..2]),
                };
                source.key(index, scope.read(features, &index[1..2]), nan)
            })?);
        }
        if parts.is_empty() { builder.fill(DType::I32, &shape(1), 0.0) } else { builder.concat(&parts, 1) }
    }
}

/// Some rows of a matrix of features, in blocks.
pub struct Batch {
    pub features: Value,
    pub first: Expr,
    pub rows: Expr,
    /// The rows of a block.
    pub lanes: usize,
}

/// What keys are made from.
struct Features<'a> {
    batch: &'a Batch,
    /// The table of [`Order::Ranks`], which ends with infinity.
    sorted: Option<Value>,
}

impl Features<'_> {
    fn key<'a>(&self, index: &[Expr], feature: Term<'a>, nan: Term<'a>) -> Term<'a> {
        let scope = feature.scope();
        let Batch { features, first, rows, lanes } = self.batch;
        let row = &index[0] * *lanes + &index[2];
        let row = if *lanes == 1 { row } else { row.at_most(rows - 1) };
        let x = scope.read(*features, &[first + row, feature.as_index()]);
        let key = match self.sorted {
            None => {
                let bits = x.bitcast(DType::I32);
                bits.lt(0).select(-(bits & i32::MAX), bits)
            }
            Some(sorted) => {
                let rank = scope.lower_bound(sorted, |entry| entry.lt(x));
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
pub fn table(builder: &mut Builder, shape: &[usize], numbers: impl IntoIterator<Item = i32>) -> Value {
    builder.constant(Tensor::from_ints(DType::I32, shape, numbers.into_iter().map(i64::from)))
}
