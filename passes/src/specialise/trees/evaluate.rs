//! Builds the nodes that take rows through a forest and combine its votes.
//!
//! A batch runs in blocks whose lanes are rows. A few rows would leave most lanes idle, so their lanes are trees.

use std::sync::Arc;

use olc_ir::graph::forest::{Forest, Link};
use olc_ir::graph::{Builder, Counter, FoldKind, Graph, Joined, Loop, Op, Scope, Term, Value};
use olc_ir::{DType, Expr, Machine};

use super::groups::{Extents, Group, group};
use super::keys::{Batch, Row};
use super::leaves::Leaves;
use super::scan::{Scan, Words};
use super::splits::Splits;
use super::symmetric::{Levels, Symmetric};
use super::walk::{Nodes, Walk};
use super::{Result, binned};

/// The bytes of a key.
const KEY_BYTES: usize = size_of::<i32>();
/// A block's keys for one column fill this many cache lines, or vectors if those are longer. They share the
/// reads of each probe.
const LINES_PER_COLUMN: usize = 4;
/// Rows are walked one by one unless they fill more than this part of a block.
const BLOCKS_PER_FEW_ROWS: usize = 8;
/// A step of a walk gathers a threshold, a link and a key.
const GATHERS_PER_STEP: usize = 3;

enum Method {
    Scan(Scan),
    Walk(Walk),
    Levels(Levels),
}

/// The way to the leaves of a group of trees.
struct Search {
    method: Method,
    /// How many trees it has of each team.
    size: usize,
}

impl Search {
    fn reach<'a>(&self, row: Row<'a, '_>, tree: &Expr) -> Term<'a> {
        match &self.method {
            Method::Scan(scan) => scan.reach(row, tree),
            Method::Walk(walk) => walk.reach(row, tree),
            Method::Levels(levels) => levels.reach(row, tree),
        }
    }
}

/// The order of the dimensions of a group's combined votes.
#[derive(Clone, Copy, PartialEq)]
enum Arrangement {
    /// `[row, target]`, where a block is one row.
    Rows,
    /// `[block, lane, target]`, where leaves are rows of weights.
    TargetsLast,
    /// `[block, target, lane]`.
    LanesLast,
}

/// A position among the combined votes, or their sizes.
struct Cell {
    block: Expr,
    lane: Expr,
    target: Expr,
}

impl Arrangement {
    fn index(self, Cell { block, lane, target }: Cell) -> Vec<Expr> {
        match self {
            Self::Rows => vec![block, target],
            Self::TargetsLast => vec![block, lane, target],
            Self::LanesLast => vec![block, target, lane],
        }
    }

    fn cell(self, index: &[Expr]) -> Cell {
        let block = index[0].clone();
        match self {
            Self::Rows => Cell { block, lane: Expr::ZERO, target: index[1].clone() },
            Self::TargetsLast => Cell { block, lane: index[1].clone(), target: index[2].clone() },
            Self::LanesLast => Cell { block, lane: index[2].clone(), target: index[1].clone() },
        }
    }
}

/// An [`Op::Forest`], and what is known of its trees.
pub struct Evaluation {
    features: Value,
    forest: Arc<Forest>,
    dtype: DType,
    targets: usize,
    kind: FoldKind,
    splits: Splits,
    /// Whether the routine takes each tree of a batch.
    is_binned: Vec<bool>,
    /// The rows of a block.
    block: usize,
    /// How many probes can be scanned in the time of one step of a walk.
    probes_per_step: usize,
}

/// The constants that the computes for a batch and for a few rows share.
struct Shared {
    leaves: Leaves,
    /// What all walks read, once one has needed it.
    nodes: Option<Nodes>,
}

impl Evaluation {
    /// `None` if `op` is no forest.
    pub fn of(graph: &Graph, machine: &Machine, op: &Op) -> Option<Self> {
        let &Op::Forest { features, ref forest, kind, output } = op else { return None };
        let dtype = graph.values[features].dtype;
        let targets = graph.values[output].shape[1].offset() as usize;
        let splits = Splits::new(forest, dtype);
        let probes_per_step = GATHERS_PER_STEP * usize::from(machine.costs.gather);
        let is_binned = match (dtype, kind) {
            (DType::F32, FoldKind::Sum) => binned::choose(&splits, &forest.roots, targets, probes_per_step),
            _ => vec![false; forest.roots.len()],
        };
        let block = LINES_PER_COLUMN * machine.lanes(KEY_BYTES).max(Machine::CACHE_LINE / KEY_BYTES);
        Some(Self {
            features,
            forest: forest.clone(),
            dtype,
            targets,
            kind,
            splits,
            is_binned,
            block,
            probes_per_step,
        })
    }

    /// About how much workspace a row of a batch takes: its keys, its totals and the leaves that pick rows of weights.
    pub fn bytes_per_row(&self) -> usize {
        match self.is_binned.iter().filter(|is_binned| !**is_binned).count() {
            0 => 0,
            trees => {
                let reached = if self.targets > 1 { trees } else { 0 };
                (self.splits.columns.count() + reached) * KEY_BYTES + self.targets * self.dtype.bytes()
            }
        }
    }

    /// The combined votes for each row. Where the number of rows is open, a run chooses between two forms.
    pub fn build(&self, builder: &mut Builder) -> Result<Value> {
        let leaves = Leaves::new(builder, &self.forest, &self.splits, self.kind, self.dtype, self.targets)?;
        let shared = &mut Shared { leaves, nodes: None };
        let rows = builder.shape(self.features).swap_remove(0);
        let few = (self.block / BLOCKS_PER_FEW_ROWS) as i64;
        match rows.as_const() {
            Some(count) if count <= few => return self.singly(builder, shared, Expr::ZERO, rows),
            Some(_) => return self.in_blocks(builder, shared, rows),
            None => {}
        }
        let are_few = builder.compute(&[], |scope, _| scope.index(&rows).le(few))?;
        builder.begin_region();
        let votes = self.row_by_row(builder, shared, &rows)?;
        let walked = builder.end_region(vec![votes]);
        builder.begin_region();
        let votes = self.in_blocks(builder, shared, rows)?;
        let batched = builder.end_region(vec![votes]);
        Ok(builder.branch(are_few, [walked, batched])?[0])
    }

    /// A loop that takes one row in each iteration, so that only trees are left to fill a vector.
    fn row_by_row(&self, builder: &mut Builder, shared: &mut Shared, rows: &Expr) -> Result<Value> {
        let output = builder.placeholder(self.dtype, vec![rows.clone(), self.targets.into()])?;
        let sym = builder.symbol(false);
        let row = Expr::from(sym);
        builder.begin_region();
        let votes = self.singly(builder, shared, row.clone(), Expr::ONE)?;
        let body = builder.end_region(vec![votes]);
        builder.repeat(Loop {
            counters: vec![Counter { sym, init: Expr::ZERO, next: &row + 1 }],
            condition: rows - 1 - &row,
            joined: vec![Joined { axis: 0, start: row, output }],
            body,
            ..Loop::default()
        });
        Ok(output)
    }

    /// The votes for so many `rows` from the `first`, each as a block of its own.
    fn singly(&self, builder: &mut Builder, shared: &mut Shared, first: Expr, rows: Expr) -> Result<Value> {
        let batch = Batch { features: self.features, first, rows: rows.clone(), lanes: 1 };
        let teams = shared.leaves.teams.clone();
        match self.by_computes(builder, shared, teams, &batch, Arrangement::Rows)? {
            Some(total) => Ok(total),
            None => self.no_votes(builder, rows),
        }
    }

    fn in_blocks(&self, builder: &mut Builder, shared: &mut Shared, rows: Expr) -> Result<Value> {
        let by_routine = self.by_routine(builder)?;
        let mut teams = shared.leaves.teams.clone();
        teams.iter_mut().for_each(|team| team.retain(|&tree| !self.is_binned[tree]));
        let lanes = self.block;
        let batch = Batch { features: self.features, first: Expr::ZERO, rows: rows.clone(), lanes };
        let arrangement =
            if shared.leaves.rows.is_some() { Arrangement::TargetsLast } else { Arrangement::LanesLast };
        let Some(total) = self.by_computes(builder, shared, teams, &batch, arrangement)? else {
            return by_routine.map_or_else(|| self.no_votes(builder, rows), Ok);
        };
        builder.compute(&[rows, self.targets.into()], |scope, index| {
            let cell = Cell {
                block: index[0].div_floor(lanes),
                lane: index[0].modulo(lanes),
                target: index[1].clone(),
            };
            self.combine(scope, by_routine, index, scope.read(total, &arrangement.index(cell)))
        })
    }

    fn no_votes(&self, builder: &mut Builder, rows: Expr) -> Result<Value> {
        builder.fill(self.dtype, &[rows, self.targets.into()], self.kind.identity(self.dtype).float())
    }

    /// `votes`, with any `earlier` ones at `index`.
    fn combine<'a>(
        &self,
        scope: Scope<'a>,
        earlier: Option<Value>,
        index: &[Expr],
        votes: Term<'a>,
    ) -> Term<'a> {
        earlier.map_or(votes, |earlier| scope.read(earlier, index).binary(self.kind.combiner(), votes))
    }

    /// The votes of the trees that stay a forest, if any do.
    fn by_routine(&self, builder: &mut Builder) -> Result<Option<Value>> {
        let trees = self.forest.roots.iter().zip(&self.is_binned);
        let roots: Vec<Link> = trees.filter(|(_, is_binned)| **is_binned).map(|(&root, _)| root).collect();
        let forest = match roots.len() {
            0 => return Ok(None),
            all if all == self.forest.roots.len() => self.forest.clone(),
            _ => Arc::new(Forest { roots, ..Forest::clone(&self.forest) }),
        };
        builder.forest(self.features, forest, self.kind, self.targets).map(Some)
    }

    /// The votes of the trees of `teams`, if they have any.
    fn by_computes(
        &self,
        builder: &mut Builder,
        shared: &mut Shared,
        teams: Vec<Vec<usize>>,
        batch: &Batch,
        arrangement: Arrangement,
    ) -> Result<Option<Value>> {
        if teams.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let keys = self.splits.columns.keys(builder, batch)?;
        let searches = match self.symmetric_searches(builder, shared, &teams) {
            Some(searches) => searches,
            None => self.searches(builder, shared, teams, batch.lanes),
        };
        let tally = Tally { evaluation: self, keys, weights: shared.leaves.rows, arrangement };
        searches.iter().try_fold(None, |earlier, search| tally.add(builder, search, earlier).map(Some))
    }

    /// The forest's roots, and last an idle one.
    fn roots(&self) -> Vec<Link> {
        self.forest.roots.iter().copied().chain([Link::Leaf(self.forest.leaves.len())]).collect()
    }

    /// `None` unless every tree is symmetric. A few that are so by chance are not worth groups of their own.
    fn symmetric_searches(
        &self,
        builder: &mut Builder,
        shared: &Shared,
        teams: &[Vec<usize>],
    ) -> Option<Vec<Search>> {
        let symmetric = self.roots().into_iter().map(|root| Symmetric::new(&self.splits, root));
        let symmetric: Vec<Symmetric> = symmetric.collect::<Option<_>>()?;
        let depth_of = |tree: usize| Extents { lists: 1, steps: symmetric[tree].levels.len() };
        let search = |Group { trees, extents }| {
            let trees: Vec<&Symmetric> = trees.into_iter().map(|tree| &symmetric[tree]).collect();
            let masked = self.splits.columns.are_masked();
            let levels = Levels::new(builder, &trees, extents.steps, masked, &shared.leaves.payload);
            Search { method: Method::Levels(levels), size: trees.len() / teams.len() }
        };
        Some(group(teams.to_vec(), symmetric.len() - 1, depth_of).into_iter().map(search).collect())
    }

    fn searches(
        &self,
        builder: &mut Builder,
        shared: &mut Shared,
        teams: Vec<Vec<usize>>,
        lanes: usize,
    ) -> Vec<Search> {
        let Shared { leaves, nodes } = shared;
        let splits = &self.splits;
        let roots = self.roots();
        let idle = roots.len() - 1;
        let pays = |root: Link| lanes > 1 && Words::pays(splits.size(root), self.probes_per_step);
        let scanned = |(&root, &is_binned): (&Link, &bool)| {
            (!is_binned && pays(root)).then(|| Words::new(splits, root))
        };
        let words: Vec<Option<Words>> =
            roots.iter().zip(self.is_binned.iter().chain([&false])).map(scanned).collect();
        let (to_scan, to_walk) =
            teams.iter().map(|team| team.iter().partition(|&&tree| words[tree].is_some())).unzip();
        let words_of = |tree: usize| words[tree].as_ref().expect("the tree is scanned, or is the idle one");
        let mut searches = Vec::new();
        for Group { trees, extents } in group(to_scan, idle, |tree| words_of(tree).extents()) {
            let trees: Vec<&Words> = trees.into_iter().map(words_of).collect();
            let scan = Scan::new(builder, &trees, extents, splits.columns.are_masked(), &leaves.payload);
            searches.push(Search { method: Method::Scan(scan), size: trees.len() / teams.len() });
        }
        let depth_of = |tree: usize| Extents { lists: 1, steps: splits.size(roots[tree]).depth };
        for Group { trees, extents } in group(to_walk, idle, depth_of) {
            let nodes = *nodes.get_or_insert_with(|| Nodes::new(builder, splits, &roots, &leaves.payload));
            let walk = Walk::new(builder, nodes, &trees, extents.steps);
            searches.push(Search { method: Method::Walk(walk), size: trees.len() / teams.len() });
        }
        searches
    }
}

/// Combines the votes of one group after another.
struct Tally<'a> {
    evaluation: &'a Evaluation,
    keys: Value,
    /// See [`Leaves::rows`].
    weights: Option<Value>,
    arrangement: Arrangement,
}

impl Tally<'_> {
    fn add(&self, builder: &mut Builder, search: &Search, earlier: Option<Value>) -> Result<Value> {
        let &Self { evaluation, keys, weights, arrangement } = self;
        let keys_shape = builder.shape(keys);
        let blocks = &keys_shape[0];
        let lanes = &keys_shape[2];
        let size = search.size;
        let reach_all = |_| {
            builder.compute(&[blocks.clone(), size.into(), lanes.clone()], |scope, index| {
                search.reach(Row { scope, keys, block: &index[0], lane: &index[2] }, &index[1])
            })
        };
        let reached = weights.map(reach_all).transpose()?;
        let sizes = Cell { block: blocks.clone(), lane: lanes.clone(), target: evaluation.targets.into() };
        builder.compute(&arrangement.index(sizes), |scope, index| {
            let Cell { block, lane, target } = arrangement.cell(index);
            let tree = scope.axes(&[size.into()]);
            let weight = match weights.zip(reached) {
                Some((weights, reached)) => {
                    let leaf = scope.read(reached, &[block, tree[0].clone(), lane]);
                    scope.read(weights, &[leaf.as_index(), target])
                }
                None => {
                    search.reach(Row { scope, keys, block: &block, lane: &lane }, &(target * size + &tree[0]))
                }
            };
            evaluation.combine(
                scope,
                earlier,
                index,
                scope.fold(evaluation.kind, &tree, Vec::new(), &[weight]),
            )
        })
    }
}
