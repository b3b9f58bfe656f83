//! Finds a leaf of a symmetric tree, which has one probe for all the branches of a level, as CatBoost's trees have.
//!
//! The results of those probes are the bits of the leaf's number, so no step depends on another.

use olc_ir::graph::forest::Link;
use olc_ir::graph::{Builder, Term, Value};
use olc_ir::plan::ForestBlock;
use olc_ir::{DType, Expr};

use super::keys::{Probe, Row, table};
use super::leaves::Payload;
use super::splits::Splits;

pub struct Symmetric {
    /// From the root down.
    pub levels: Vec<Probe>,
    /// From low to high.
    pub leaves: Vec<usize>,
}

impl Symmetric {
    /// `None` if the tree is not symmetric.
    pub fn new(splits: &Splits, root: Link) -> Option<Self> {
        let size = splits.size(root);
        // Branches that share their children could spell far more leaves than the model has.
        let is_spelled_out = size.probes <= splits.capacity();
        if size.depth > ForestBlock::MAX_DEPTH || size.leaves != 1 << size.depth || !is_spelled_out {
            return None;
        }
        let mut levels = Vec::new();
        let mut links = vec![root];
        while let Link::Branch(first) = links[0] {
            let [probe] = splits.split(first).probes[..] else { return None };
            let children = |link: Link| {
                let Link::Branch(branch) = link else { return None };
                let split = splits.split(branch);
                (split.probes == [probe]).then_some([split.low, split.high])
            };
            links = links.into_iter().map(children).collect::<Option<Vec<_>>>()?.into_flattened();
            levels.push(probe);
        }
        let leaf = |link: Link| if let Link::Leaf(leaf) = link { Some(leaf) } else { None };
        Some(Self { levels, leaves: links.into_iter().map(leaf).collect::<Option<_>>()? })
    }
}

/// Some symmetric trees of like depth.
pub struct Levels {
    /// `[field, level, tree]`: the column, the threshold and any mask.
    probes: Value,
    masked: bool,
    /// Where each tree's payloads start.
    starts: Value,
    payloads: Value,
}

impl Levels {
    /// Each of `trees` is padded to `depth` levels.
    pub fn new(
        builder: &mut Builder,
        trees: &[&Symmetric],
        depth: usize,
        masked: bool,
        payload: &Payload,
    ) -> Self {
        let padded = |tree: &Symmetric, level: usize| {
            (level + tree.levels.len()).checked_sub(depth).map_or(Probe::NEVER, |own| tree.levels[own])
        };
        let probes: Vec<Probe> =
            (0..depth).flat_map(|level| trees.iter().map(move |tree| padded(tree, level))).collect();
        let columns = probes.iter().map(|probe| probe.column);
        let thresholds = probes.iter().map(|probe| probe.threshold);
        let masks = probes.iter().filter(|_| masked).map(|probe| probe.mask);
        let shape = [2 + usize::from(masked), depth, trees.len()];
        let mut starts = Vec::new();
        let mut leaves = Vec::new();
        for tree in trees {
            starts.push(leaves.len() as i32);
            leaves.extend_from_slice(&tree.leaves);
        }
        Self {
            probes: table(builder, &shape, columns.chain(thresholds).chain(masks)),
            masked,
            starts: table(builder, &[trees.len()], starts),
            payloads: payload.table(builder, &[leaves.len()], leaves.into_iter()),
        }
    }

    /// The payload of the leaf that a row reaches.
    pub fn reach<'a>(&self, row: Row<'a, '_>, tree: &Expr) -> Term<'a> {
        let scope = row.scope;
        let leaf = scope.iterate(&scope.shape(self.probes)[1], scope.int(0, DType::I32), |leaf, level| {
            let field = |n: i32| scope.read(self.probes, &[n.into(), level.clone(), tree.clone()]);
            leaf + leaf + row.holds(field(0), self.masked.then(|| field(2)), field(1)).cast(DType::I32)
        });
        let position = scope.read(self.starts, std::slice::from_ref(tree)) + leaf;
        // Only the number of levels keeps it in range, and the verifier does not count them.
        let position = position.clamp(0, scope.shape(self.payloads)[0].offset() - 1);
        scope.read(self.payloads, &[position.as_index()])
    }
}
