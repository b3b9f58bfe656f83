//! Lays out what the leaves give, in the form that suits how the trees vote.

use std::borrow::Cow;

use olc_ir::graph::forest::{Forest, Leaf, Link};
use olc_ir::graph::{BuildError, Builder, FoldKind, Value};
use olc_ir::{DType, Number, Tensor};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Result;
use super::splits::Splits;

/// The most weights in the table of [`Leaves::rows`].
pub const MAX_WEIGHTS: usize = 1 << 28;
/// Teams are padded to one length, which may multiply the number of trees by this.
const MAX_PADDING: usize = 2;

/// One number for each leaf, which a walk returns.
pub struct Payload {
    dtype: DType,
    numbers: Vec<Number>,
}

impl Payload {
    /// A constant that holds the numbers of `leaves`.
    pub fn table(
        &self,
        builder: &mut Builder,
        shape: &[usize],
        leaves: impl Iterator<Item = usize>,
    ) -> Value {
        builder.constant(Tensor::from_numbers(self.dtype, shape, leaves.map(|leaf| self.numbers[leaf])))
    }
}

/// All that a leaf gives to one target.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Share {
    pub target: usize,
    pub weight: Number,
}

/// A leaf's shares that change a total, in the order of their targets.
pub type Shares = SmallVec<[Share; 1]>;

/// The shares of each leaf, and last those of an idle one, which are none.
pub fn all_shares(forest: &Forest, kind: FoldKind, dtype: DType) -> Vec<Shares> {
    forest.leaves.iter().map(|leaf| shares_of(leaf, kind, dtype)).chain([Shares::new()]).collect()
}

fn shares_of(leaf: &Leaf, kind: FoldKind, dtype: DType) -> Shares {
    let nothing = kind.identity(dtype);
    let mut votes = Cow::Borrowed(&leaf.votes[..]);
    if !votes.is_sorted_by_key(|vote| vote.target) {
        votes.to_mut().sort_by_key(|vote| vote.target);
    }
    let shares = votes.chunk_by(|a, b| a.target == b.target).map(|same| {
        let weights = same.iter().map(|vote| Number::from_float(vote.weight));
        let weight = weights.fold(nothing, |a, b| kind.combiner().apply(dtype, a, b));
        Share { target: same[0].target, weight }
    });
    shares.filter(|share| share.weight != nothing).collect()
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
        builder: &mut Builder,
        forest: &Forest,
        splits: &Splits,
        kind: FoldKind,
        dtype: DType,
        targets: usize,
    ) -> Result<Self> {
        let nothing = kind.identity(dtype);
        let shares = all_shares(forest, kind, dtype);
        if let Some(teams) = teams(forest, splits, &shares, targets) {
            let numbers =
                shares.iter().map(|own| own.first().map_or(nothing, |share| share.weight)).collect();
            return Ok(Self { payload: Payload { dtype, numbers }, rows: None, teams });
        }
        let mut distinct: Vec<&Shares> = Vec::new();
        let mut positions = FxHashMap::default();
        let position = |own| {
            *positions.entry(own).or_insert_with(|| {
                distinct.push(own);
                Number::from_int(distinct.len() as i64 - 1)
            })
        };
        let numbers = shares.iter().map(position).collect();
        if distinct.len().saturating_mul(targets) > MAX_WEIGHTS {
            return Err(BuildError(format!(
                "has {} different leaves for {targets} targets, and the limit is {MAX_WEIGHTS} weights",
                distinct.len(),
            )));
        }
        let weights = distinct.iter().flat_map(|own| {
            let mut own = own.iter().peekable();
            (0..targets).map(move |target| {
                own.next_if(|share| share.target == target).map_or(nothing, |share| share.weight)
            })
        });
        Ok(Self {
            payload: Payload { dtype: DType::I32, numbers },
            rows: Some(builder.constant(Tensor::from_numbers(dtype, &[distinct.len(), targets], weights))),
            teams: vec![(0..forest.roots.len()).collect()],
        })
    }
}

/// The targets that the leaves under a link vote for.
#[derive(Clone, Copy)]
enum Voted {
    None,
    One(usize),
    Several,
}

impl Voted {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            (Self::One(a), Self::One(b)) if a == b => self,
            _ => Self::Several,
        }
    }
}

/// The trees of each target, if none votes for two and each target has about as many.
fn teams(forest: &Forest, splits: &Splits, shares: &[Shares], targets: usize) -> Option<Vec<Vec<usize>>> {
    let mut under_branch = vec![Voted::None; forest.branches.len()];
    let voted = |under_branch: &[Voted], link| match link {
        Link::Branch(branch) => under_branch[branch],
        Link::Leaf(leaf) => {
            shares[leaf].iter().map(|share| Voted::One(share.target)).fold(Voted::None, Voted::or)
        }
    };
    for &branch in &splits.order {
        let split = splits.split(branch);
        under_branch[branch] = voted(&under_branch, split.low).or(voted(&under_branch, split.high));
    }
    let mut teams = vec![Vec::new(); targets];
    for (tree, &root) in forest.roots.iter().enumerate() {
        match voted(&under_branch, root) {
            Voted::None => {}
            Voted::One(target) => teams[target].push(tree),
            Voted::Several => return None,
        }
    }
    let longest = teams.iter().map(Vec::len).max()?;
    (longest * targets <= MAX_PADDING * forest.roots.len()).then_some(teams)
}
