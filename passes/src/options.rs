//! What a program is to be made for, and how.

use std::collections::BTreeMap;

use olc_ir::Machine;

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
    /// Schedules and algorithms to use in place of the cost model's, by [`Knob::key`](crate::Knob::key).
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
            schedules: BTreeMap::new(),
        }
    }
}

/// One of [`Options::schedules`] is not legal.
#[derive(Debug)]
pub struct Error(pub String);
