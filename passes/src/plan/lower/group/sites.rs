//! The nodes at which a group could start, as a tuning file and a search know them.

use olc_ir::graph::{Graph, Source};
use olc_ir::plan::Kind;

use super::chain::Chain;
use super::schedule::GroupSchedule;
use super::tiling::{Shape, Tiling};
use crate::key;
use crate::renumber::Renumbering;

/// How many times a sliding tile's rows are doubled, to hold those that it keeps.
const MOST_DOUBLINGS: u32 = 12;

/// A node at which a group could start, and what was done there.
#[derive(Clone)]
pub struct GroupChoice {
    pub key: String,
    pub description: String,
    pub chosen: GroupSchedule,
    /// The cost model's choice.
    pub default: GroupSchedule,
    /// Its best tiles for each other group that could start here, and that would leave the later groups as they are.
    pub others: Vec<GroupSchedule>,
    /// Whether a directive allows no group but those.
    pub is_closed: bool,
    /// Those of all the nodes that these cover. There are none if an earlier choice covers this one's node.
    pub sources: Vec<Source>,
}

/// Names the computes of the longest of `chains`, and all the ways in which they can be grouped.
pub fn key(graph: &Graph, chains: &[Chain]) -> String {
    let mut heading = String::from("group");
    for chain in chains {
        let axes = chain.links().iter().flat_map(|link| &link.axes).map(|axis| format!(" {}", axis.as_u32()));
        let passed = chain.passed().map(|(_, passed)| if passed.private { " private" } else { " kept" });
        heading += &format!(
            ", {} on{}{}",
            chain.links().len(),
            axes.collect::<String>(),
            passed.collect::<String>()
        );
    }
    let mut new = Renumbering::default();
    chains[chains.len() - 1].links().iter().fold(heading, |heading, link| {
        let compute = new.dag(link.compute);
        let describe = |&tensor| key::Described {
            dtype: graph.values[tensor].dtype,
            is_constant: graph.is_constant(tensor),
        };
        key::of(&heading, &compute, new.places.iter().map(describe))
    })
}

/// The computes of the longest of `chains`, and the groups that they allow.
pub fn describe(chains: &[Chain]) -> String {
    let kinds: Vec<&str> =
        chains[chains.len() - 1].links().iter().map(|link| Kind::of(link.compute).name()).collect();
    let ways: Vec<String> =
        chains.iter().map(|chain| format!("{} sharing {}", chain.links().len(), chain.levels())).collect();
    format!("group from {}: {}", kinds.join("+"), ways.join(", "))
}

/// The group that `text` asks for, if any. An error is words that follow "the schedule".
pub fn given<'a>(text: &str, chains: &[Chain<'a>]) -> Result<Option<(Chain<'a>, Tiling)>, String> {
    let GroupSchedule::Group { members, shared, shape } = GroupSchedule::parse(text)? else {
        return Ok(None);
    };
    let chain = chains.iter().find(|chain| chain.links().len() == members && chain.levels() == shared);
    let chain = chain.ok_or_else(|| format!("cannot group {members} computes that share {shared} axes"))?;
    if shape.columns.is_some() && shared == 1 {
        return Err("needs two shared axes to have columns".into());
    }
    let tiling =
        at_least(chain, shape).ok_or("has tiles that are too small for the strides of its computes")?;
    Ok(Some((chain.clone(), tiling)))
}

/// The tiling of `shape`, or of a larger one if the links need that to move by whole rows or to slide.
fn at_least(chain: &Chain, mut shape: Shape) -> Option<Tiling> {
    let levels = chain.levels();
    if shape.columns.is_none() && levels > 1 && chain.unit(levels - 2)? > 1 {
        shape = Shape { rows: 1, columns: Some(shape.rows), ..shape };
    }
    let whole_units = |level: usize, size: i64| chain.unit(level).map(|unit| (size + unit - 1) / unit * unit);
    let rows = whole_units(shape.row_level(levels), shape.rows)?;
    let columns = shape.columns.map_or(Some(None), |columns| whole_units(levels - 1, columns).map(Some))?;
    (0..MOST_DOUBLINGS)
        .find_map(|doublings| Tiling::new(chain, Shape { rows: rows << doublings, columns, ..shape }))
}
