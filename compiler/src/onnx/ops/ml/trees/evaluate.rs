//! Builds the computes that take rows through a forest and combine its votes.
//!
//! Every tree of one compute takes the same steps, so trees of like size form groups. A batch runs
//! in blocks whose lanes are rows. A few rows would leave most lanes idle, so their lanes are trees.

use std::cmp::Reverse;

use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr};

use super::forest::{Forest, Link};
use super::keys::Row;
use super::leaves::Leaves;
use super::scan::{Scan, Words};
use super::splits::Splits;
use super::walk::{Nodes, Walk};
use crate::onnx::Result;

/// The rows of a block: several vectors, which share the reads of each probe.
const BLOCK: usize = 64;
/// Up to this many rows are walked one by one.
const FEW_ROWS: i64 = 8;
/// How many probes can be scanned in the time of one step of a walk, with its three gathers.
const PROBES_PER_STEP: usize = 60;
/// The steps of padding that are worth saving a group, besides a sixteenth of its useful ones.
const GROUP_COST: usize = 256;

enum Finder {
    Scan(Scan),
    Walk(Walk),
}

impl Finder {
    fn reach<'a>(&self, row: Row<'a, '_>, tree: &Expr) -> Term<'a> {
        match self {
            Self::Scan(scan) => scan.reach(row, tree),
            Self::Walk(walk) => walk.reach(row, tree),
        }
    }
}

/// Trees that take the same steps: equally many of each team, team by team.
struct Group {
    trees: Vec<usize>,
    extents: [usize; 2],
}

/// Groups the trees of `teams`, given the two extents of the steps that each needs. `idle` fills gaps.
fn group(mut teams: Vec<Vec<usize>>, idle: usize, extents: impl Fn(usize) -> [usize; 2]) -> Vec<Group> {
    teams.iter_mut().for_each(|team| team.sort_by_cached_key(|&tree| Reverse(extents(tree))));
    let member = |team: &Vec<usize>, rank: usize| *team.get(rank).unwrap_or(&idle);
    let cover = |a: [usize; 2], b: [usize; 2]| [a[0].max(b[0]), a[1].max(b[1])];
    let needs: Vec<[usize; 2]> = (0..teams.iter().map(Vec::len).max().unwrap_or(0))
        .map(|rank| teams.iter().map(|team| extents(member(team, rank))).fold([1, 1], cover))
        .collect();
    let (mut groups, mut start) = (Vec::new(), 0);
    while start < needs.len() {
        let (mut end, mut extents, mut useful) = (start, needs[start], 0);
        while let Some(&need) = needs.get(end) {
            let wider = cover(extents, need);
            useful += need[0] * need[1];
            if wider[0] * wider[1] * (end + 1 - start) > useful + useful / 16 + GROUP_COST {
                break;
            }
            (end, extents) = (end + 1, wider);
        }
        let trees = teams.iter().flat_map(|team| (start..end).map(|rank| member(team, rank))).collect();
        groups.push(Group { trees, extents });
        start = end;
    }
    groups
}

struct Evaluation {
    x: Value,
    targets: usize,
    kind: FoldKind,
    dtype: DType,
    splits: Splits,
    leaves: Leaves,
    /// The forest's roots, and last an idle one.
    roots: Vec<Link>,
    nodes: Option<Nodes>,
}

/// The votes of `forest` for each row of `x`, combined by `kind`, as `[rows, targets]`.
///
/// `x` is an `f32` or `f64` matrix with every feature that the forest reads, and the result has its type.
pub fn evaluate(graph: &mut Builder, forest: &Forest, x: Value, kind: FoldKind) -> Result<Value> {
    let dtype = graph.dtype(x);
    let splits = Splits::new(forest, dtype)?;
    let leaves = Leaves::new(graph, forest, &splits, kind, dtype)?;
    let roots = forest.roots.iter().copied().chain([Link::Leaf(forest.leaves)]).collect();
    let mut evaluation =
        Evaluation { x, targets: forest.targets, kind, dtype, splits, leaves, roots, nodes: None };
    let rows = graph.shape(x).swap_remove(0);
    if let Some(rows) = rows.as_const() {
        return evaluation.in_blocks(graph, if rows <= FEW_ROWS { 1 } else { BLOCK });
    }
    let few = graph.compute(&[], |scope, _| scope.index(rows).le(FEW_ROWS))?;
    let mut region = |lanes| {
        graph.begin_region();
        let result = evaluation.in_blocks(graph, lanes);
        let region = graph.end_region(result.iter().copied().collect());
        result.map(|_| region)
    };
    let branches = [region(1)?, region(BLOCK)?];
    Ok(graph.branch(few, branches)?[0])
}

impl Evaluation {
    fn in_blocks(&mut self, graph: &mut Builder, lanes: usize) -> Result<Value> {
        let rows = graph.shape(self.x).swap_remove(0);
        // The bound changes nothing, but shows the scheduler that there are too few rows for a vector.
        let blocks = if lanes == 1 { rows.at_most(FEW_ROWS) } else { rows.div_ceil(lanes) };
        let keys = self.splits.columns.keys(graph, self.x, &blocks, lanes)?;
        let mut total = None;
        for (finder, trees) in self.finders(graph, lanes) {
            let votes = self.tally(graph, keys, &finder, trees / self.leaves.teams.len())?;
            total = Some(match total {
                Some(total) => graph.zip([total, votes], |[a, b]| a.binary(self.kind.combiner(), b))?,
                None => votes,
            });
        }
        let shape = [rows, self.targets.into()];
        let Some(total) = total else {
            return Ok(graph.fill(self.dtype, &shape, self.kind.identity(self.dtype).float())?);
        };
        let by_lane = self.leaves.rows.is_some();
        Ok(graph.compute(&shape, |scope, index| {
            let (block, lane, target) = (index[0].div_floor(lanes), index[0].modulo(lanes), index[1].clone());
            scope.read(total, &if by_lane { [block, lane, target] } else { [block, target, lane] })
        })?)
    }

    /// A way to the leaves of each group, with its number of trees.
    fn finders(&mut self, graph: &mut Builder, lanes: usize) -> Vec<(Finder, usize)> {
        let Self { splits, leaves, roots, .. } = &*self;
        let idle = roots.len() - 1;
        let scanned = |&root: &Link| {
            let size = splits.size(root);
            let pays = size.leaves <= Words::MAX_LEAVES && size.probes <= size.depth * PROBES_PER_STEP;
            (lanes > 1 && pays).then(|| Words::new(splits, root))
        };
        let words: Vec<Option<Words>> = roots.iter().map(scanned).collect();
        let (to_scan, to_walk) =
            leaves.teams.iter().map(|team| team.iter().partition(|&&tree| words[tree].is_some())).unzip();
        let words_of = |tree: usize| words[tree].as_ref().expect("the tree is scanned, or is the idle one");
        let mut finders = Vec::new();
        for Group { trees, extents } in group(to_scan, idle, |tree| words_of(tree).extents()) {
            let trees: Vec<&Words> = trees.into_iter().map(words_of).collect();
            let scan = Scan::new(graph, &trees, extents, splits.columns.are_masked(), &leaves.payload);
            finders.push((Finder::Scan(scan), trees.len()));
        }
        let mut nodes = self.nodes;
        for Group { trees, extents } in group(to_walk, idle, |tree| [splits.size(roots[tree]).depth, 1]) {
            let nodes = *nodes.get_or_insert_with(|| Nodes::new(graph, splits, roots, &leaves.payload));
            finders.push((Finder::Walk(Walk::new(graph, nodes, &trees, extents[0])), trees.len()));
        }
        self.nodes = nodes;
        finders
    }

    /// The combined votes of a group with `size` trees of each team. They are `[block, lane, target]`
    /// where leaves are rows of weights, and else `[block, target, lane]`.
    fn tally(&self, graph: &mut Builder, keys: Value, finder: &Finder, size: usize) -> Result<Value> {
        let shape = graph.shape(keys);
        let (blocks, lanes, targets) = (shape[0].clone(), shape[2].clone(), Expr::from(self.targets));
        let Some(weights) = self.leaves.rows else {
            return Ok(graph.compute(&[blocks, targets, lanes], |scope, index| {
                let tree = scope.axes(&[size.into()]);
                let row = Row { scope, keys, block: &index[0], lane: &index[2] };
                scope.fold(self.kind, &tree, Vec::new(), &[finder.reach(row, &(&index[1] * size + &tree[0]))])
            })?);
        };
        let reached = graph.compute(&[blocks.clone(), size.into(), lanes.clone()], |scope, index| {
            finder.reach(Row { scope, keys, block: &index[0], lane: &index[2] }, &index[1])
        })?;
        Ok(graph.compute(&[blocks, lanes, targets], |scope, index| {
            let tree = scope.axes(&[size.into()]);
            let leaf = scope.read(reached, &[index[0].clone(), tree[0].clone(), index[1].clone()]);
            scope.fold(
                self.kind,
                &tree,
                Vec::new(),
                &[scope.read(weights, &[leaf.as_index(), index[2].clone()])],
            )
        })?)
    }
}
