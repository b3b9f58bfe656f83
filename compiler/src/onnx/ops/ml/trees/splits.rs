//! Rewrites a forest's branches as probes of keys, checks that it has no cycle, and measures its trees.

use olc_ir::DType;

use super::forest::{Branch, Forest, Link, Test};
use super::keys::{Columns, Probe};
use crate::onnx::{Error, Result};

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
}

pub struct Splits {
    pub columns: Columns,
    /// Has an entry for each branch that a root reaches.
    splits: Vec<Option<Split>>,
    sizes: Vec<Option<Size>>,
    /// The branches that roots reach, each after its children.
    pub order: Vec<usize>,
}

impl Splits {
    /// `dtype` is that of the features.
    pub fn new(forest: &Forest, dtype: DType) -> Result<Self> {
        let count = forest.branches.len();
        let mut parents = vec![0u32; count];
        let links = forest.branches.iter().flat_map(|branch| [branch.if_true, branch.if_false]);
        for link in links.chain(forest.roots.iter().copied()) {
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
        // A branch has a split from when it is entered, and a size from when it is left.
        let mut pending: Vec<(Link, bool)> = forest.roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((link, leaving)) = pending.pop() {
            let Link::Branch(branch) = link else { continue };
            if leaving {
                let split = all.split(branch);
                let (own, low, high) = (split.probes.len(), all.size(split.low), all.size(split.high));
                all.sizes[branch] = Some(Size {
                    depth: own + low.depth.max(high.depth),
                    probes: own.saturating_add(low.probes).saturating_add(high.probes),
                    leaves: low.leaves.saturating_add(high.leaves),
                });
                all.order.push(branch);
            } else if all.splits[branch].is_none() {
                let split = split(forest, &forest.branches[branch], &parents, &mut all.columns);
                pending.extend([(link, true), (split.high, false), (split.low, false)]);
                all.splits[branch] = Some(split);
            } else if all.sizes[branch].is_none() {
                let name = forest.branches[branch].describe();
                return Err(Error::invalid(format!("has a cycle: {name} leads back to itself")));
            }
        }
        Ok(all)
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
            Link::Leaf(_) => Size { depth: 0, probes: 0, leaves: 1 },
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
                && (parents[position], next.feature, next.if_true) == (1, feature, if_true)
            {
                members.extend(more);
                missing |= next.missing;
                if_false = next.if_false;
            }
            holds_if_true(columns.among(feature, &members, missing), if_false)
        }
    }
}
