//! Lays out what the leaves give, in the form that suits how the trees vote.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Number, Tensor};
use rustc_hash::FxHashMap;

use super::forest::{Forest, Link};
use super::splits::Splits;
use crate::onnx::{Error, Result};

/// The most weights in the table of [`Leaves::rows`].
const MAX_WEIGHTS: usize = 1 << 28;

/// One number for each leaf, which a walk returns.
pub struct Payload {
    dtype: DType,
    numbers: Vec<Number>,
}

impl Payload {
    /// A constant that holds the numbers of `leaves`.
    pub fn table(&self, graph: &mut Builder, shape: &[usize], leaves: impl Iterator<Item = usize>) -> Value {
        graph.constant(Tensor::from_numbers(self.dtype, shape, leaves.map(|leaf| self.numbers[leaf])))
    }
}

pub struct Leaves {
    /// Has one leaf more than the forest, which gives nothing and serves as padding.
    pub payload: Payload,
    /// Without this, each tree votes for one target and a payload is its weight. With it, a payload
    /// picks one of these distinct rows, which has a weight for every target.
    pub rows: Option<Value>,
    /// The trees, by position: a list for each target, or just one where there are `rows`.
    pub teams: Vec<Vec<usize>>,
}

impl Leaves {
    /// Weights are of `dtype`, and combine by `kind`.
    pub fn new(
        graph: &mut Builder,
        forest: &Forest,
        splits: &Splits,
        kind: FoldKind,
        dtype: DType,
    ) -> Result<Self> {
        let nothing = kind.identity(dtype);
        let mut votes = forest.votes.clone();
        votes.sort_by_key(|vote| (vote.leaf, vote.target));
        let mut cast = Vec::with_capacity(votes.len());
        let mut ends = vec![0; forest.leaves + 2];
        for same in votes.chunk_by(|a, b| (a.leaf, a.target) == (b.leaf, b.target)) {
            let weights = same.iter().map(|vote| Number::from_float(vote.weight));
            let weight = weights.fold(nothing, |a, b| kind.combiner().apply(dtype, a, b));
            if weight != nothing {
                cast.push((same[0].target, weight));
                ends[same[0].leaf + 1] += 1;
            }
        }
        (1..ends.len()).for_each(|leaf| ends[leaf] += ends[leaf - 1]);
        let of_leaf: Vec<&[(usize, Number)]> = ends.windows(2).map(|end| &cast[end[0]..end[1]]).collect();

        if let Some(teams) = teams(forest, splits, &of_leaf) {
            let numbers = of_leaf.iter().map(|own| own.first().map_or(nothing, |vote| vote.1)).collect();
            return Ok(Self { payload: Payload { dtype, numbers }, rows: None, teams });
        }
        let (mut distinct, mut positions) = (Vec::new(), FxHashMap::default());
        let position = |&own| {
            *positions.entry(own).or_insert_with(|| {
                distinct.push(own);
                Number::from_int(distinct.len() as i64 - 1)
            })
        };
        let numbers = of_leaf.iter().map(position).collect();
        if distinct.len().saturating_mul(forest.targets) > MAX_WEIGHTS {
            return Err(Error::unsupported(format!(
                "has {} different leaves for {} targets, and the limit is {MAX_WEIGHTS} weights",
                distinct.len(),
                forest.targets
            )));
        }
        let weights = distinct.iter().flat_map(|own: &&[(usize, Number)]| {
            let mut own = own.iter().peekable();
            (0..forest.targets)
                .map(move |target| own.next_if(|vote| vote.0 == target).map_or(nothing, |vote| vote.1))
        });
        Ok(Self {
            payload: Payload { dtype: DType::I32, numbers },
            rows: Some(graph.constant(Tensor::from_numbers(
                dtype,
                &[distinct.len(), forest.targets],
                weights,
            ))),
            teams: vec![(0..forest.roots.len()).collect()],
        })
    }
}

/// The trees of each target, if none votes for two and each target has about as many.
fn teams(forest: &Forest, splits: &Splits, of_leaf: &[&[(usize, Number)]]) -> Option<Vec<Vec<usize>>> {
    // The least and greatest targets under a link, which are out of order if there is none.
    const NONE: (usize, usize) = (usize::MAX, 0);
    let mut spans = vec![NONE; splits.capacity()];
    let span = |spans: &[(usize, usize)], link| match link {
        Link::Branch(branch) => spans[branch],
        Link::Leaf(leaf) => of_leaf[leaf].first().zip(of_leaf[leaf].last()).map_or(NONE, |(a, b)| (a.0, b.0)),
    };
    for &branch in &splits.order {
        let split = splits.split(branch);
        let (low, high) = (span(&spans, split.low), span(&spans, split.high));
        spans[branch] = (low.0.min(high.0), low.1.max(high.1));
    }
    let mut teams = vec![Vec::new(); forest.targets];
    for (tree, &root) in forest.roots.iter().enumerate() {
        match span(&spans, root) {
            NONE => {}
            (least, greatest) if least == greatest => teams[least].push(tree),
            _ => return None,
        }
    }
    let longest = teams.iter().map(Vec::len).max()?;
    (longest * forest.targets <= 2 * forest.roots.len()).then_some(teams)
}
