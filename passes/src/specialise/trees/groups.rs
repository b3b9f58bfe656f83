//! Sorts trees into groups of like size, since every tree of one compute takes the same steps.

use std::cmp::Reverse;

/// The steps of padding that are worth saving a group, besides a share of its useful ones.
const GROUP_COST: usize = 256;
const USEFUL_STEPS_PER_PADDING: usize = 16;

/// The two loops that find a leaf: so many lists, each of so many steps. A walk has one list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extents {
    pub lists: usize,
    pub steps: usize,
}

impl Extents {
    const LEAST: Self = Self { lists: 1, steps: 1 };

    fn cover(self, other: Self) -> Self {
        Self { lists: self.lists.max(other.lists), steps: self.steps.max(other.steps) }
    }

    fn work(self) -> usize {
        self.lists * self.steps
    }
}

/// Trees that take the same steps: equally many of each team, team by team.
pub struct Group {
    pub trees: Vec<usize>,
    pub extents: Extents,
}

/// Groups the trees of `teams`, given the extents that each needs. The tree `idle` fills gaps.
pub fn group(mut teams: Vec<Vec<usize>>, idle: usize, extents_of: impl Fn(usize) -> Extents) -> Vec<Group> {
    teams.iter_mut().for_each(|team| team.sort_by_cached_key(|&tree| Reverse(extents_of(tree))));
    let member = |team: &Vec<usize>, rank: usize| *team.get(rank).unwrap_or(&idle);
    let needs: Vec<Extents> = (0..teams.iter().map(Vec::len).max().unwrap_or(0))
        .map(|rank| {
            teams.iter().map(|team| extents_of(member(team, rank))).fold(Extents::LEAST, Extents::cover)
        })
        .collect();
    let mut groups = Vec::new();
    let mut start = 0;
    while start < needs.len() {
        let mut end = start;
        let mut extents = needs[start];
        let mut useful = 0;
        while let Some(&need) = needs.get(end) {
            let wider = extents.cover(need);
            useful += need.work();
            if wider.work() * (end + 1 - start) > useful + useful / USEFUL_STEPS_PER_PADDING + GROUP_COST {
                break;
            }
            end += 1;
            extents = wider;
        }
        let trees = teams.iter().flat_map(|team| (start..end).map(|rank| member(team, rank))).collect();
        groups.push(Group { trees, extents });
        start = end;
    }
    groups
}
