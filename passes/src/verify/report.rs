//! What the verifier found: proofs, checks that are left to a run, and faults.

use std::fmt;

use olc_ir::graph::{Graph, Source};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Property {
    /// Each stage's output fits its readers.
    Shapes,
    /// Each access lies in its tensor or buffer.
    Bounds,
    /// Each point is computed, from the right elements.
    Coverage,
    /// Each element that is read was written before, and no live buffer shares its memory.
    Order,
    /// Two points or tasks never write one element, and neither reads what the other writes.
    NoRaces,
}

impl Property {
    pub const ALL: [Self; 5] = [Self::Shapes, Self::Bounds, Self::Coverage, Self::Order, Self::NoRaces];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shapes => "shapes",
            Self::Bounds => "bounds",
            Self::Coverage => "coverage",
            Self::Order => "order",
            Self::NoRaces => "no races",
        }
    }
}

/// Why something is left to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    IndexFromData,
    NotProved,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::IndexFromData => "index from data",
            Self::NotProved => "not proved",
        }
    }
}

/// Something that each run checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Checked {
    pub property: Property,
    pub reason: Reason,
    /// The nodes of the model that it belongs to.
    pub sources: Vec<Source>,
    /// What must hold, as in `the read of t3[i0, s1] lies in [n, 4]`.
    pub claim: String,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    proved: [usize; Property::ALL.len()],
    pub checked: Vec<Checked>,
}

impl Report {
    /// Counts one more obligation as proved.
    pub fn add_proof(&mut self, property: Property) {
        self.proved[property as usize] += 1;
    }

    /// How many obligations were proved.
    pub fn proved(&self, property: Property) -> usize {
        self.proved[property as usize]
    }

    /// Makes the report on the [general](Graph::general) form of `graph` fit to be merged with that on `graph`.
    pub fn of_general_form(mut self, general: &Graph, graph: &Graph) -> Self {
        let by_name: FxHashMap<&str, Source> =
            graph.sources.iter().map(|(source, info)| (info.name.as_str(), source)).collect();
        for checked in &mut self.checked {
            let same = |&source: &Source| by_name.get(general.sources[source].name.as_str()).copied();
            checked.sources = checked.sources.iter().filter_map(same).collect();
            checked.claim += ", in the plan for sizes that differ";
        }
        self
    }

    pub fn merge(&mut self, other: Report) {
        self.proved.iter_mut().zip(other.proved).for_each(|(total, more)| *total += more);
        self.checked.extend(other.checked);
    }
}

/// A disproof, which shows a fault in the compiler.
#[derive(Clone, Debug)]
pub struct Fault {
    pub property: Property,
    /// The kernel or node, as in `node "conv1" (Conv)`.
    pub subject: String,
    /// What goes wrong, with the sizes and the index at which it does.
    pub problem: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the verifier disproved \"{}\" for {}: {}",
            self.property.name(),
            self.subject,
            self.problem
        )
    }
}
