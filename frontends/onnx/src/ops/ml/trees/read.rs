//! Reads a [`Forest`] from either of ONNX's two encodings, and names what is wrong with a malformed one.

use std::fmt;

use olc_ir::graph::forest::{Branch, Forest, Leaf, Link, Test, Vote};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ops::ml::{numbers, require_length};
use crate::{Error, Node, Result};

/// In the order of TreeEnsemble's numbers for them.
const MODES: [&str; 6] = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"];
const MEMBER: i64 = 6;

/// A branch as the file numbers it.
pub struct BranchName {
    tree: Option<i64>,
    node: i64,
}

impl fmt::Display for BranchName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}", self.node)?;
        self.tree.map_or(Ok(()), |tree| write!(f, " of tree {tree}"))
    }
}

/// Every link and target is in range, but the branches may yet form a cycle.
pub struct Ensemble {
    pub forest: Forest,
    /// One for each branch.
    pub names: Vec<BranchName>,
    pub targets: usize,
}

fn comparison(mode: usize, number: f64) -> Option<Test> {
    let tests =
        [Test::AtMost, Test::Below, Test::AtLeast, Test::Above, |x| Test::Among(vec![x]), Test::Unlike];
    tests.get(mode).map(|test| test(number))
}

/// An attribute that must have `length` integers.
fn column<'a>(node: &Node<'a>, name: &str, length: usize) -> Result<&'a [i64]> {
    let values = node.ints(name)?.unwrap_or_default();
    require_length(name, values.len(), length).map(|()| values)
}

/// Whether NaN takes the true branch, for each of `length` nodes.
fn missing_values(node: &Node, length: usize) -> Result<Vec<bool>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    if node.ints(NAME)?.is_none_or(<[i64]>::is_empty) {
        return Ok(vec![false; length]);
    }
    Ok(column(node, NAME, length)?.iter().map(|&flag| flag != 0).collect())
}

/// An entry of the attribute `name`, which must be below `limit`.
fn below(name: &str, entry: i64, limit: usize) -> Result<usize> {
    usize::try_from(entry).ok().filter(|&entry| entry < limit).ok_or_else(|| {
        Error::invalid(format!("has {entry} in {name}, where entries must be at least 0 and below {limit}"))
    })
}

fn feature(entry: i64) -> Result<usize> {
    below("nodes_featureids", entry, i32::MAX as usize)
}

/// The encoding in which a node is named by its tree and its own number, and attributes that start
/// with `prefix` list the votes. A tree's root is its first branch that is no other's child,
/// or with no branches its first leaf.
pub fn by_names(node: &Node, prefix: &str, targets: usize) -> Result<Ensemble> {
    let modes = node.strings("nodes_modes")?.unwrap_or_default();
    let count = modes.len();
    let column_of = |name| column(node, name, count);
    let trees = column_of("nodes_treeids")?;
    let ids = column_of("nodes_nodeids")?;
    let features = column_of("nodes_featureids")?;
    let trues = column_of("nodes_truenodeids")?;
    let falses = column_of("nodes_falsenodeids")?;
    let values = numbers(node, "nodes_values")?;
    let missing = missing_values(node, count)?;
    require_length("nodes_values", values.len(), count)?;

    let mut links = Vec::with_capacity(count);
    let mut leaves = 0;
    let mut positions = FxHashMap::with_capacity_and_hasher(count, Default::default());
    for n in 0..count {
        links.push(if modes[n] == "LEAF" { Link::Leaf(leaves) } else { Link::Branch(n - leaves) });
        leaves += usize::from(modes[n] == "LEAF");
        if positions.insert((trees[n], ids[n]), n).is_some() {
            return Err(Error::invalid(format!("has node {} of tree {} twice", ids[n], trees[n])));
        }
    }
    let mut branches = Vec::with_capacity(count - leaves);
    let mut names = Vec::with_capacity(count - leaves);
    let mut is_child = vec![false; count];
    for n in (0..count).filter(|&n| modes[n] != "LEAF") {
        let tree = trees[n];
        let id = ids[n];
        let mut child = |child: i64| -> Result<Link> {
            let &position = positions.get(&(tree, child)).ok_or_else(|| {
                Error::invalid(format!("lacks node {child} of tree {tree}, which is a child of node {id}"))
            })?;
            is_child[position] = true;
            Ok(links[position])
        };
        let test =
            MODES.iter().position(|&mode| mode == modes[n]).and_then(|mode| comparison(mode, values[n]));
        let test = test.ok_or_else(|| {
            Error::invalid(format!("has the unknown mode \"{}\" at node {id} of tree {tree}", modes[n]))
        })?;
        let if_true = child(trues[n])?;
        let if_false = child(falses[n])?;
        branches.push(Branch {
            feature: feature(features[n])?,
            test,
            missing: missing[n],
            if_true,
            if_false,
        });
        names.push(BranchName { tree: Some(tree), node: id });
    }
    let mut rooted = FxHashSet::default();
    let branching: FxHashSet<_> = names.iter().filter_map(|name| name.tree).collect();
    let may_be_root = |n: usize| !is_child[n] && (modes[n] != "LEAF" || !branching.contains(&trees[n]));
    let roots = (0..count).filter(|&n| may_be_root(n) && rooted.insert(trees[n])).map(|n| links[n]).collect();
    if let Some(tree) = trees.iter().find(|tree| !rooted.contains(*tree)) {
        return Err(Error::invalid(format!("has a cycle: every branch of tree {tree} is the child of one")));
    }

    let name = |suffix| format!("{prefix}_{suffix}");
    let weights = numbers(node, &name("weights"))?;
    let target_name = name("ids");
    let column_of = |suffix| column(node, &name(suffix), weights.len());
    let trees = column_of("treeids")?;
    let ids = column_of("nodeids")?;
    let chosen = column_of("ids")?;
    let mut leaves = vec![Leaf::default(); leaves];
    for (n, &weight) in weights.iter().enumerate() {
        let &position = positions.get(&(trees[n], ids[n])).ok_or_else(|| {
            Error::invalid(format!("lacks node {} of tree {}, which has a weight", ids[n], trees[n]))
        })?;
        // Old converters give weights to branches too, where no walk ends.
        if let Link::Leaf(leaf) = links[position] {
            leaves[leaf].votes.push(Vote { target: below(&target_name, chosen[n], targets)?, weight });
        }
    }
    Ok(Ensemble { forest: Forest { roots, branches, leaves }, names, targets })
}

/// TreeEnsemble's encoding, in which branches and leaves are two lists, and links are positions in them.
pub fn by_positions(node: &Node, targets: usize) -> Result<Ensemble> {
    let floats = |name| {
        Ok::<Vec<f64>, Error>(node.tensor(name)?.map_or(Vec::new(), |data| data.tensor.floats().collect()))
    };
    let splits = floats("nodes_splits")?;
    let weights = floats("leaf_weights")?;
    let members = floats("membership_values")?;
    let count = splits.len();
    let leaves = weights.len();
    let modes = floats("nodes_modes")?;
    let missing = missing_values(node, count)?;
    require_length("nodes_modes", modes.len(), count)?;
    let links = |ids: &str, flags: &str| -> Result<Vec<Link>> {
        let link = |(&id, &is_leaf): (&i64, &i64)| match is_leaf {
            0 => below(ids, id, count).map(Link::Branch),
            _ => below(ids, id, leaves).map(Link::Leaf),
        };
        column(node, ids, count)?.iter().zip(column(node, flags, count)?).map(link).collect()
    };
    let trues = links("nodes_truenodeids", "nodes_trueleafs")?;
    let falses = links("nodes_falsenodeids", "nodes_falseleafs")?;
    let features = column(node, "nodes_featureids", count)?;
    let mut sets = members.split_inclusive(|x| x.is_nan());
    let mut branches = Vec::with_capacity(count);
    for n in 0..count {
        let test = match modes[n] as i64 {
            MEMBER => Test::Among(
                sets.next()
                    .ok_or_else(|| Error::invalid(format!("has no membership_values for node {n}")))?
                    .iter()
                    .copied()
                    .filter(|x| !x.is_nan())
                    .collect(),
            ),
            mode => comparison(mode as usize, splits[n])
                .ok_or_else(|| Error::invalid(format!("has the unknown mode {mode} at node {n}")))?,
        };
        let feature = feature(features[n])?;
        branches.push(Branch { feature, test, missing: missing[n], if_true: trues[n], if_false: falses[n] });
    }
    let roots = node.ints("tree_roots")?.unwrap_or_default().iter();
    let roots =
        roots.map(|&root| below("tree_roots", root, count).map(Link::Branch)).collect::<Result<_>>()?;
    let leaf = |(&target, weight): (&i64, f64)| {
        Ok(Leaf { votes: [Vote { target: below("leaf_targetids", target, targets)?, weight }].into() })
    };
    let leaves =
        column(node, "leaf_targetids", leaves)?.iter().zip(weights).map(leaf).collect::<Result<_>>()?;
    let names = (0..count as i64).map(|node| BranchName { tree: None, node }).collect();
    Ok(Ensemble { forest: Forest { roots, branches, leaves }, names, targets })
}
