//! What a pass is: a name, an action on one IR, and its rules about the order of the others.

use std::fmt;
use std::sync::Arc;

use olc_ir::graph::Graph;
use olc_ir::kernel::Program;
use olc_ir::plan::Plan;

use super::context::Context;
use crate::{Error, Options};

/// A model between two passes. A clone shares its graph or its plans until a pass changes them.
#[derive(Clone)]
pub enum Ir {
    Graph(Arc<Graph>),
    /// That of the variant which is being planned, and later those of all variants.
    Plans(Arc<Vec<Plan>>),
    Program(Program),
}

impl fmt::Display for Ir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Graph(graph) => graph.fmt(f),
            Self::Plans(plans) => plans.iter().try_for_each(|plan| plan.fmt(f)),
            Self::Program(program) => program.fmt(f),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Rewrites the graph, whatever the machine and the options are.
    Rewrite(fn(&mut Graph)),
    /// Does the same, and says whether it found what it looks for.
    Search(fn(&mut Graph) -> bool),
    Graph(fn(&mut Graph, &mut Context) -> Result<(), Error>),
    Lower(fn(&Arc<Graph>, &mut Context) -> Result<Plan, Error>),
    Plan(fn(&mut Plan, &mut Context) -> Result<(), Error>),
    AllPlans(fn(&mut [Plan], &mut Context) -> Result<(), Error>),
    Generate(fn(&[Plan], &mut Context) -> Program),
    Program(fn(&mut Program, &mut Context)),
}

/// When a pass is not skipped.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Always,
    Asked(fn(&Options) -> bool),
    /// The latest place of this [search](Action::Search) in the list ran, and found something.
    Found(&'static str),
}

#[derive(Clone, Copy)]
#[cfg_attr(not(test), expect(dead_code, reason = "only the tests read the rules"))]
pub(super) struct Pass {
    pub name: &'static str,
    pub action: Action,
    pub condition: Condition,
    /// Each of these always runs earlier.
    pub needs: &'static [&'static str],
    /// These would hide what it looks for, so none runs earlier.
    pub precedes: &'static [&'static str],
    /// These would undo its work, so none runs later.
    pub undone_by: &'static [&'static str],
}

impl Pass {
    pub const fn new(name: &'static str, action: Action) -> Self {
        Self { name, action, condition: Condition::Always, needs: &[], precedes: &[], undone_by: &[] }
    }

    pub const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }

    pub const fn precedes(self, precedes: &'static [&'static str]) -> Self {
        Self { precedes, ..self }
    }

    pub const fn undone_by(self, undone_by: &'static [&'static str]) -> Self {
        Self { undone_by, ..self }
    }

    pub const fn if_asked(self, asked: fn(&Options) -> bool) -> Self {
        Self { condition: Condition::Asked(asked), ..self }
    }

    pub const fn if_found(self, search: &'static str) -> Self {
        Self { condition: Condition::Found(search), ..self }
    }
}
