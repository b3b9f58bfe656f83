//! Finds a leaf by trying every probe of a tree, which needs no gather when a vector's lanes are rows.
//!
//! Leaves are numbered from low to high, 32 to a word. A probe that holds rules out every leaf
//! under its low child, and the first leaf that is left is the one that a walk would reach. This is
//! QuickScorer's observation; here each word has a list of just the probes that touch it.

use olc_ir::graph::forest::Link;
use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr};

use super::groups::Extents;
use super::keys::{Probe, Row, table};
use super::leaves::Payload;
use super::splits::{Size, Splits};

const WORD: usize = 32;

/// The bits of an `f32` below its exponent, and the exponent's bias.
const MANTISSA_BITS: i32 = 23;
const EXPONENT_BIAS: i32 = 127;

/// A probe, and the leaves of one word that it rules out.
#[derive(Clone, Copy)]
struct Elimination {
    probe: Probe,
    ruled_out: u32,
}

/// One tree, laid out for scanning.
pub struct Words {
    leaves: Vec<usize>,
    /// A list for each word.
    steps: Vec<Vec<Elimination>>,
}

impl Words {
    /// The most leaves of a tree that is scanned, which also bounds the recursion.
    const MAX_LEAVES: usize = 1024;

    /// Whether trying every probe of a tree beats a walk, one step of which takes as long as so many probes.
    pub fn pays(size: Size, probes_per_step: usize) -> bool {
        size.leaves <= Self::MAX_LEAVES && size.probes <= size.depth * probes_per_step
    }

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
            self.steps[word].extend(split.probes.iter().map(|&probe| Elimination { probe, ruled_out }));
        }
        self.add(splits, split.high);
    }

    /// How many words there are, and the most probes of any.
    pub fn extents(&self) -> Extents {
        Extents { lists: self.steps.len(), steps: self.steps.iter().map(Vec::len).max().unwrap_or(0).max(1) }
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
        builder: &mut Builder,
        trees: &[&Words],
        Extents { lists: words, steps }: Extents,
        masked: bool,
        payload: &Payload,
    ) -> Self {
        let lists = trees
            .iter()
            .flat_map(|tree| (0..words).map(|word| tree.steps.get(word).map_or(&[][..], |list| list)));
        let idle = Elimination { probe: Probe::NEVER, ruled_out: 0 };
        let padded = lists.flat_map(|list| (0..steps).map(|step| *list.get(step).unwrap_or(&idle)));
        let fields = padded.flat_map(|Elimination { probe, ruled_out }| {
            [probe.column, probe.threshold, !ruled_out as i32].into_iter().chain(masked.then_some(probe.mask))
        });
        let width = trees.iter().map(|tree| tree.leaves.len()).max().unwrap_or(1);
        let leaves =
            trees.iter().flat_map(|tree| (0..width).map(|leaf| *tree.leaves.get(leaf).unwrap_or(&0)));
        Self {
            steps: table(builder, &[trees.len(), words, steps, 3 + usize::from(masked)], fields),
            masked,
            payloads: payload.table(builder, &[trees.len(), width], leaves),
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
        let exponent = ((left & -left).cast(DType::F32).bitcast(DType::I32) >> MANTISSA_BITS) & 0xFF;
        let leaf = ((exponent - EXPONENT_BIAS) & 0xFFFF) + scope.index(&word[0] * WORD).cast(DType::I32);
        let first = scope.fold(FoldKind::Min, &word, Vec::new(), &[leaf]);
        // Only the masks' meaning keeps it in range, and the verifier knows nothing of that.
        let first = first.min(scope.shape(self.payloads)[1].offset() - 1);
        scope.read(self.payloads, &[tree.clone(), first.as_index()])
    }
}
