//! Rewrites a forest's branches as probes of keys, and measures its trees.

use olc_ir::DType;
use olc_ir::graph::forest::{Branch, Forest, Link, Test};

use super::keys::{Columns, Probe};

/// A branch that goes `high` if any of its probes holds.
pub struct Split {
    pub probes: Vec<Probe>,
    pub low: Link,
    pub high: Link,
}

/// The size of a tree, with a child that several branches share counted for each.
#[derive(Clone, Copy)]
pub struct Size {
    /// The most probes on the way to a leaf.
    pub depth: usize,
    pub probes: usize,
    pub leaves: usize,
    /// Whether any branch asks for membership of a set, and not for order.
    pub has_sets: bool,
}

pub struct Splits {
    pub columns: Columns,
    /// Has an entry for each branch that a root reaches.
    splits: Vec<Option<Split>>,
    sizes: Vec<Option<Size>>,
    /// The branches that roots reach, each after its children.
    pub order: Vec<usize>,
}

/// A branch gets its split when it is entered, and its size when it is left.
enum Visit {
    Enter(Link),
    Leave(usize),
}

impl Splits {
    /// `dtype` is that of the features.
    pub fn new(forest: &Forest, dtype: DType) -> Self {
        let count = forest.branches.len();
        let mut parents = vec![0u32; count];
        for link in forest.links() {
            if let Link::Branch(branch) = link {
                parents[branch] += 1;
            }
        }
        let mut all = Self {
            columns: Columns::new(forest, dtype),
            splits: std::iter::repeat_with(|| None).take(count).collect(),
            sizes: vec![None; count],
            order: Vec::new(),
        };
        let mut pending: Vec<Visit> = forest.roots.iter().rev().copied().map(Visit::Enter).collect();
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(Link::Branch(branch)) if all.splits[branch].is_none() => {
                    let split = split(forest, &forest.branches[branch], &parents, &mut all.columns);
                    pending.extend([Visit::Leave(branch), Visit::Enter(split.high), Visit::Enter(split.low)]);
                    all.splits[branch] = Some(split);
                }
                Visit::Enter(_) => {}
                Visit::Leave(branch) => {
                    all.sizes[branch] = Some(all.measure(&forest.branches[branch], all.split(branch)));
                    all.order.push(branch);
                }
            }
        }
        all
    }

    fn measure(&self, branch: &Branch, split: &Split) -> Size {
        let own = split.probes.len();
        let low = self.size(split.low);
        let high = self.size(split.high);
        Size {
            depth: own + low.depth.max(high.depth),
            probes: own.saturating_add(low.probes).saturating_add(high.probes),
            leaves: low.leaves.saturating_add(high.leaves),
            has_sets: matches!(branch.test, Test::Among(_) | Test::Unlike(_))
                || low.has_sets
                || high.has_sets,
        }
    }

    /// One more than the greatest number of a branch.
    pub fn capacity(&self) -> usize {
        self.splits.len()
    }

    pub fn split(&self, branch: usize) -> &Split {
        self.splits[branch].as_ref().expect("a root reaches the branch")
    }

    pub fn size(&self, tree: Link) -> Size {
        match tree {
            Link::Leaf(_) => Size { depth: 0, probes: 0, leaves: 1, has_sets: false },
            Link::Branch(branch) => self.sizes[branch].expect("the branch has been left"),
        }
    }
}

fn split(forest: &Forest, branch: &Branch, parents: &[u32], columns: &mut Columns) -> Split {
    let &Branch { feature, mut missing, if_true, mut if_false, .. } = branch;
    let holds_if_true = |probes, if_false| Split { probes, low: if_false, high: if_true };
    let holds_if_false = |probes| Split { probes, low: if_true, high: if_false };
    match &branch.test {
        Test::AtMost(x) | Test::Below(x) | Test::AtLeast(x) | Test::Above(x) if x.is_nan() => {
            holds_if_true(vec![columns.above(feature, f64::INFINITY, false, missing)], if_false)
        }
        Test::AtMost(x) => holds_if_false(vec![columns.above(feature, *x, false, !missing)]),
        Test::Below(x) => holds_if_false(vec![columns.above(feature, *x, true, !missing)]),
        Test::AtLeast(x) => holds_if_true(vec![columns.above(feature, *x, true, missing)], if_false),
        Test::Above(x) => holds_if_true(vec![columns.above(feature, *x, false, missing)], if_false),
        Test::Unlike(x) => holds_if_false(columns.among(feature, &[*x], !missing)),
        Test::Among(members) => {
            // Converters spell a set as a chain of equalities that share their true child.
            let mut members = members.clone();
            while let Link::Branch(position) = if_false
                && let next @ Branch { test: Test::Among(more), .. } = &forest.branches[position]
                && parents[position] == 1
                && next.feature == feature
                && next.if_true == if_true
            {
                members.extend(more);
                missing |= next.missing;
                if_false = next.if_false;
            }
            holds_if_true(columns.among(feature, &members, missing), if_false)
        }
    }
}
