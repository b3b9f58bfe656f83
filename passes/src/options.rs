//! What a program is to be made for, and how.

use std::collections::BTreeMap;
use std::fmt;

use olc_ir::Machine;
use olc_ir::graph::directive::Refusal;

#[derive(Clone, Debug)]
pub struct Options {
    /// The prefix of every symbol.
    pub name: String,
    pub machine: Machine,
    /// What [`MissingFeature`](olc_ir::kernel::Op::MissingFeature) counts in.
    pub features: Vec<String>,
    /// What `NAME_describe` returns.
    pub description: String,
    pub winograd: bool,
    /// Whether contractions with constant weights round their operands to bf16.
    pub bfloat: bool,
    /// Sends every kernel through the executor, serial ones as one task, with its position in
    /// [`Lowered::kernels`](crate::Lowered::kernels) as the closure's first `i64`. An executor can then time each.
    pub profile: bool,
    /// Whether [`Lowered::groups`](crate::Lowered::groups) is wanted even if `schedules` has none.
    pub lists_groups: bool,
    /// Schedules, groups and algorithms to use in place of the cost model's, by [`Knob::key`](crate::Knob::key).
    pub schedules: BTreeMap<String, String>,
}

impl Options {
    /// The cost model's choices, for a program with no name.
    pub fn new(machine: &Machine) -> Self {
        Self {
            name: String::new(),
            machine: machine.clone(),
            features: Vec::new(),
            description: String::new(),
            winograd: true,
            bfloat: false,
            profile: false,
            lists_groups: false,
            schedules: BTreeMap::new(),
        }
    }
}

/// Why no program was made.
#[derive(Debug)]
pub enum Error {
    /// One of [`Options::schedules`] is not legal.
    Schedule(String),
    /// One of the graph's directives cannot be carried out.
    Directive(Refusal),
    /// A node is beyond one of the compiler's limits.
    Limit(String),
    /// The verifier has found a fault in what the passes made.
    Internal(String),
}

impl Error {
    /// `why` is words that follow "the schedule".
    pub(crate) fn illegal_schedule(key: &str, description: &str, why: &str) -> Self {
        Self::Schedule(format!("the schedule for kernel {key} ({description}) {why}"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Directive(refusal)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directive(refusal) => refusal.fmt(f),
            Self::Schedule(why) | Self::Limit(why) | Self::Internal(why) => f.write_str(why),
        }
    }
}
