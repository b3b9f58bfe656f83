//! A forest of decision trees, as data. How its rows find their leaves is left to a pass that knows the machine.

use smallvec::SmallVec;

/// Where a branch leads, or where a tree starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Branch(usize),
    Leaf(usize),
}

/// What a branch asks of a feature that is not NaN. The comparison is exact, whatever the feature's type.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Among(Vec<f64>),
    Unlike(f64),
}

impl Test {
    /// What the feature is compared with.
    pub fn numbers(&self) -> &[f64] {
        match self {
            Self::AtMost(x) | Self::Below(x) | Self::AtLeast(x) | Self::Above(x) | Self::Unlike(x) => {
                std::slice::from_ref(x)
            }
            Self::Among(members) => members,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub feature: usize,
    pub test: Test,
    /// The test's result for NaN.
    pub missing: bool,
    pub if_true: Link,
    pub if_false: Link,
}

/// What a leaf gives to one target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vote {
    pub target: usize,
    pub weight: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leaf {
    /// In any order, and any number for one target.
    pub votes: SmallVec<[Vote; 1]>,
}

/// Branches may share children, so a tree may have far more paths than the forest has branches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forest {
    /// One for each tree.
    pub roots: Vec<Link>,
    pub branches: Vec<Branch>,
    pub leaves: Vec<Leaf>,
}

impl Forest {
    pub fn votes(&self) -> impl Iterator<Item = &Vote> {
        self.leaves.iter().flat_map(|leaf| &leaf.votes)
    }

    /// Every link, those to the roots included.
    pub fn links(&self) -> impl Iterator<Item = Link> {
        let children = self.branches.iter().flat_map(|branch| [branch.if_true, branch.if_false]);
        children.chain(self.roots.iter().copied())
    }

    /// How many features a row needs.
    pub fn features(&self) -> usize {
        self.branches.iter().map(|branch| branch.feature + 1).max().unwrap_or(0)
    }

    /// A branch that a root reaches and that leads back to itself. Every link must be in range.
    pub fn find_cycle(&self) -> Option<usize> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            Unseen,
            OnPath,
            Done,
        }
        enum Visit {
            Enter(Link),
            Leave(usize),
        }
        let mut marks = vec![Mark::Unseen; self.branches.len()];
        let mut pending: Vec<Visit> = self.roots.iter().rev().copied().map(Visit::Enter).collect();
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(Link::Branch(number)) if marks[number] == Mark::OnPath => return Some(number),
                Visit::Enter(Link::Branch(number)) if marks[number] == Mark::Unseen => {
                    let Branch { if_true, if_false, .. } = self.branches[number];
                    marks[number] = Mark::OnPath;
                    pending.extend([Visit::Leave(number), Visit::Enter(if_false), Visit::Enter(if_true)]);
                }
                Visit::Enter(_) => {}
                Visit::Leave(number) => marks[number] = Mark::Done,
            }
        }
        None
    }

    /// Says what is wrong, unless every walk ends at a leaf that votes for some of so many `targets`.
    pub fn verify(&self, targets: usize) -> Result<(), String> {
        for link in self.links() {
            match link {
                Link::Branch(number) if number >= self.branches.len() => {
                    return Err(format!("the forest has no branch {number}"));
                }
                Link::Leaf(number) if number >= self.leaves.len() => {
                    return Err(format!("the forest has no leaf {number}"));
                }
                _ => {}
            }
        }
        if let Some(vote) = self.votes().find(|vote| vote.target >= targets) {
            return Err(format!("a leaf votes for target {}, and there are {targets}", vote.target));
        }
        match self.find_cycle() {
            Some(number) => Err(format!("branch {number} leads back to itself")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One tree, whose branches have these children, and one leaf that votes for target 1.
    fn forest(children: &[[Link; 2]]) -> Forest {
        let branch = |&[if_true, if_false]: &[Link; 2]| Branch {
            feature: 0,
            test: Test::Below(0.0),
            missing: false,
            if_true,
            if_false,
        };
        Forest {
            roots: vec![Link::Branch(0)],
            branches: children.iter().map(branch).collect(),
            leaves: vec![Leaf { votes: [Vote { target: 1, weight: 1.0 }].into() }],
        }
    }

    #[test]
    fn a_shared_child_is_allowed_and_a_stray_link_is_not() {
        let leaf = Link::Leaf(0);
        let shared = forest(&[[Link::Branch(1); 2], [leaf; 2]]);
        assert_eq!(shared.verify(2), Ok(()));
        assert_eq!(shared.verify(1).unwrap_err(), "a leaf votes for target 1, and there are 1");
        let problem = |children: &[[Link; 2]]| forest(children).verify(2).unwrap_err();
        assert_eq!(problem(&[[Link::Leaf(0), Link::Leaf(1)]]), "the forest has no leaf 1");
        assert_eq!(problem(&[[Link::Branch(1), Link::Leaf(0)]]), "the forest has no branch 1");
        assert_eq!(problem(&[[Link::Branch(1); 2], [Link::Branch(0); 2]]), "branch 0 leads back to itself");
    }
}
