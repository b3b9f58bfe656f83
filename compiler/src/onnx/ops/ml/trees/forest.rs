//! A tree ensemble as a file states it, whichever operator it came from.

/// Where a branch, or the ensemble, leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Branch(usize),
    Leaf(usize),
}

/// What a branch asks of its feature.
pub enum Test {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Among(Vec<f64>),
    Unlike(f64),
}

impl Test {
    pub fn numbers(&self) -> &[f64] {
        match self {
            Self::AtMost(x) | Self::Below(x) | Self::AtLeast(x) | Self::Above(x) | Self::Unlike(x) => {
                std::slice::from_ref(x)
            }
            Self::Among(members) => members,
        }
    }
}

pub struct Branch {
    pub feature: usize,
    pub test: Test,
    /// The test's result for NaN.
    pub missing: bool,
    pub if_true: Link,
    pub if_false: Link,
    /// The file's numbers for the tree, where it has them, and for the node.
    pub name: (Option<i64>, i64),
}

impl Branch {
    pub fn describe(&self) -> String {
        match self.name {
            (Some(tree), node) => format!("node {node} of tree {tree}"),
            (None, node) => format!("node {node}"),
        }
    }
}

/// What a leaf gives to one target.
#[derive(Clone, Copy)]
pub struct Vote {
    pub leaf: usize,
    pub target: usize,
    pub weight: f64,
}

/// Every link, leaf and target is in range. Branches may share children, and may yet form a cycle.
pub struct Forest {
    pub roots: Vec<Link>,
    pub branches: Vec<Branch>,
    pub leaves: usize,
    pub votes: Vec<Vote>,
    pub targets: usize,
}
