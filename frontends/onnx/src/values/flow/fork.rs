//! Builds something once for each case of some selectors.

use olc_ir::Expr;
use olc_ir::graph::{Builder, OpenRegion, Region, Value};

use crate::values::Selector;
use crate::{Item, Result};

/// The most paths of one fork. It allows for each length of the longest list, that of Pad.
pub(crate) const MAX_PATHS: usize = 2 * Builder::MAX_RANK + 1;

/// One case of a selector.
pub(super) struct Choice {
    pub selector: Selector,
    pub case: usize,
}

impl Choice {
    fn distance(&self) -> Expr {
        self.selector.distance(self.case)
    }
}

/// One case of each of a fork's selectors, and what has been built for that.
#[derive(Default)]
pub(crate) struct Path {
    /// Stays the same when other paths are dropped.
    pub id: usize,
    pub(super) choices: Vec<Choice>,
    pub(super) region: OpenRegion,
}

impl Path {
    pub fn case(&self, selector: &Selector) -> Option<usize> {
        self.choices.iter().find(|choice| choice.selector == *selector).map(|choice| choice.case)
    }

    /// The variant that `item` has on this path, or the item itself if the path does not decide that.
    pub fn enter(&self, b: &mut Builder, item: Item) -> Result<Item> {
        let Item::Variants(variants) = &item else { return Ok(item) };
        match self.case(&variants.selector) {
            Some(case) => variants.cases[case].enter(b),
            None => Ok(item),
        }
    }

    /// 0 in the runs that take it, and else more.
    fn distance(&self) -> Expr {
        self.choices.iter().map(Choice::distance).sum()
    }

    pub(super) fn ones(&self) -> Vec<Expr> {
        self.choices.iter().flat_map(|choice| choice.selector.ones(choice.case)).cloned().collect()
    }

    /// Lets `build` add to its region.
    pub(super) fn resume<T>(&mut self, b: &mut Builder, build: impl FnOnce(&mut Builder, &Self) -> T) -> T {
        b.continue_region(std::mem::take(&mut self.region));
        let built = build(b, self);
        self.region = b.pause_region();
        built
    }
}

/// Regions of which a run takes one. They enter the graph when it closes, so they see all that is built until then.
pub(crate) struct Fork {
    pub(super) paths: Vec<Path>,
    /// A tensor that tells whether to take the second of two paths.
    condition: Option<Value>,
}

/// The different selectors of those `items` that have variants.
pub(crate) fn selectors<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<Selector> {
    let mut selectors = Vec::new();
    for item in items {
        if let Item::Variants(variants) = item
            && !selectors.contains(&variants.selector)
        {
            selectors.push(variants.selector.clone());
        }
    }
    selectors
}

impl Fork {
    /// Whether there may be a path for each combination of their cases.
    pub fn has_room(selectors: &[Selector]) -> bool {
        selectors.iter().fold(1_usize, |paths, selector| paths.saturating_mul(selector.count)) <= MAX_PATHS
    }

    /// Has a path for each combination of cases. If there is no room for that, a run must select the same case of each.
    pub fn open(b: &mut Builder, selectors: &[Selector]) -> Result<Self> {
        let counts = || selectors.iter().map(|selector| selector.count);
        let is_complete = Self::has_room(selectors);
        let path = |id: usize| {
            let mut rest = id;
            let case = |selector: &Selector| {
                let case = if is_complete { rest % selector.count } else { id.min(selector.count - 1) };
                rest /= selector.count;
                Choice { selector: selector.clone(), case }
            };
            Path { id, choices: selectors.iter().map(case).collect(), ..Path::default() }
        };
        let count = if is_complete { counts().product() } else { counts().max().unwrap_or(1) };
        let mut paths: Vec<Path> = (0..count).map(path).collect();
        if !is_complete {
            let nearest = paths.iter().map(Path::distance).reduce(|a, b| a.at_most(b));
            b.require(nearest.map(|distance| -distance), |_| {
                "has too many inputs whose ranks a run decides, unless it decides them all alike".into()
            })?;
        }
        let is_possible = |path: &Path| {
            let distances = path.choices.iter().map(Choice::distance);
            !distances.chain([path.distance()]).any(|distance| b.is_nonnegative(&(distance - 1)))
        };
        if paths.iter().any(is_possible) {
            paths.retain(is_possible);
        }
        Ok(Self { paths, condition: None })
    }

    /// For the branches of an If, the one for a false `condition` first. The selector is its one element.
    pub fn of_branches(condition: Value, selector: &Selector, branches: [OpenRegion; 2]) -> Self {
        let path = |(id, region)| Path {
            id,
            choices: vec![Choice { selector: selector.clone(), case: id }],
            region,
        };
        Self { paths: branches.into_iter().enumerate().map(path).collect(), condition: Some(condition) }
    }

    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// What `build` gives on each path. One on which the node cannot be built is dropped, and a run that selects it fails.
    pub fn each<T>(
        &mut self,
        b: &mut Builder,
        mut build: impl FnMut(&mut Builder, &Path) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        let mut dropped = Vec::new();
        for mut path in std::mem::take(&mut self.paths) {
            match path.resume(b, &mut build) {
                Ok(result) => {
                    results.push(result);
                    self.paths.push(path);
                }
                Err(error) if error.misfit || error.is_of_node() => dropped.push((path, error)),
                Err(error) => return Err(error),
            }
        }
        if results.is_empty() {
            return Err(dropped.swap_remove(0).1);
        }
        for (path, error) in dropped {
            b.require([path.distance() - 1], |_| error.predicate())?;
        }
        Ok(results)
    }

    /// Ends the fork, where each path gives tensors of the same ranks.
    pub(super) fn join(mut self, b: &mut Builder, mut rows: Vec<Vec<Value>>) -> Result<Vec<Value>> {
        let (mut last, results) = self.paths.pop().zip(rows.pop()).expect("a fork has a path");
        let region = std::mem::take(&mut last.region);
        if self.paths.is_empty() {
            b.continue_region(region);
            b.merge_region();
            return Ok(results);
        }
        let condition = match self.condition {
            Some(condition) => condition,
            None => b.compute(&[], |scope, _| scope.index(last.distance()).le(0))?,
        };
        b.continue_region(region);
        let then = b.end_region(results);
        b.begin_region();
        let others = self.join(b, rows);
        let otherwise = b.end_region(Vec::new());
        Ok(b.branch(condition, [then, Region { results: others?, ..otherwise }])?)
    }
}
