//! Finds a leaf by trying every probe of a tree, which needs no gather when a vector's lanes are rows.
//!
//! Leaves are numbered from low to high, 32 to a word. A probe that holds rules out every leaf
//! under its low child, and the first leaf that is left is the one that a walk would reach. This is
//! QuickScorer's observation; here each word has a list of just the probes that touch it.

use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr};

use super::forest::Link;
use super::keys::{Probe, Row, table};
use super::leaves::Payload;
use super::splits::Splits;

const WORD: usize = 32;

/// One tree, laid out for scanning.
pub struct Words {
    leaves: Vec<usize>,
    /// For each word, the probes and the leaves that each rules out.
    steps: Vec<Vec<(Probe, u32)>>,
}

impl Words {
    /// The most leaves of a tree that is scanned, which also bounds the recursion.
    pub const MAX_LEAVES: usize = 1024;

    pub fn new(splits: &Splits, root: Link) -> Self {
        let mut words =
            Self { leaves: Vec::new(), steps: vec![Vec::new(); splits.size(root).leaves.div_ceil(WORD)] };
        words.add(splits, root);
        words
    }

    fn add(&mut self, splits: &Splits, link: Link) {
        let split = match link {
            Link::Leaf(leaf) => return self.leaves.push(leaf),
            Link::Branch(branch) => splits.split(branch),
        };
        let start = self.leaves.len();
        self.add(splits, split.low);
        let end = self.leaves.len();
        for word in start / WORD..end.div_ceil(WORD) {
            let below = |leaf: usize| (1u64 << leaf.saturating_sub(word * WORD).min(WORD)) - 1;
            let ruled_out = (below(end) - below(start)) as u32;
            self.steps[word].extend(split.probes.iter().map(|&probe| (probe, ruled_out)));
        }
        self.add(splits, split.high);
    }

    /// How many words there are, and the most probes of any.
    pub fn extents(&self) -> [usize; 2] {
        [self.steps.len(), self.steps.iter().map(Vec::len).max().unwrap_or(0).max(1)]
    }
}

/// Some trees of like size.
pub struct Scan {
    /// `[tree, word, step, field]`: the column, the threshold, the leaves that stay, and any mask.
    steps: Value,
    masked: bool,
    /// `[tree, leaf]`.
    payloads: Value,
}

impl Scan {
    /// Each of `trees` is padded to `words` lists of `steps` probes.
    pub fn new(
        graph: &mut Builder,
        trees: &[&Words],
        [words, steps]: [usize; 2],
        masked: bool,
        payload: &Payload,
    ) -> Self {
        let lists = trees
            .iter()
            .flat_map(|tree| (0..words).map(|word| tree.steps.get(word).map_or(&[][..], |list| list)));
        let padded =
            lists.flat_map(|list| (0..steps).map(|step| *list.get(step).unwrap_or(&(Probe::NEVER, 0))));
        let fields = padded.flat_map(|(probe, ruled_out)| {
            [probe.column, probe.threshold, !ruled_out as i32].into_iter().chain(masked.then_some(probe.mask))
        });
        let width = trees.iter().map(|tree| tree.leaves.len()).max().unwrap_or(1);
        let leaves =
            trees.iter().flat_map(|tree| (0..width).map(|leaf| *tree.leaves.get(leaf).unwrap_or(&0)));
        Self {
            steps: table(graph, &[trees.len(), words, steps, 3 + usize::from(masked)], fields),
            masked,
            payloads: payload.table(graph, &[trees.len(), width], leaves),
        }
    }

    /// The payload of the leaf that a row reaches. Nothing rules out a tree's last leaf, so there is one.
    pub fn reach<'a>(&self, row: Row<'a, '_>, tree: &Expr) -> Term<'a> {
        let scope = row.scope;
        let shape = scope.shape(self.steps);
        let word = scope.axes(&shape[1..2]);
        let left = scope.iterate(&shape[2], scope.int(-1, DType::I32), |left, step| {
            let field =
                |n: i32| scope.read(self.steps, &[tree.clone(), word[0].clone(), step.clone(), n.into()]);
            // Choosing the mask, and not the result, leaves one operation between a step and the next.
            left & row.holds(field(0), self.masked.then(|| field(3)), field(1)).select(field(2), -1)
        });
        // The exponent of the lowest bit is its position. With no bit it wraps, to beyond every leaf.
        let exponent = ((left & -left).cast(DType::F32).bitcast(DType::I32) >> 23) & 0xFF;
        let leaf = ((exponent - 127) & 0xFFFF) + scope.index(&word[0] * WORD).cast(DType::I32);
        let first = scope.fold(FoldKind::Min, &word, Vec::new(), &[leaf]);
        scope.read(self.payloads, &[tree.clone(), first.as_index()])
    }
}
