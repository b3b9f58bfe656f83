//! States that may have more rows than they use, so that a step can add its own without a copy.

use olc_ir::Expr;
use olc_ir::graph::{Graph, Value};

/// What an operator knows of such a state.
pub(crate) struct Room {
    pub past: Value,
    pub axis: usize,
    /// The size along that axis with which a run is done in place.
    pub needed: Expr,
}

#[derive(Clone, Debug)]
pub struct InputAxis {
    pub input: String,
    pub axis: usize,
}

/// The same in terms of the inputs, from which a caller can make room before a run.
#[derive(Clone, Debug)]
pub struct Capacity {
    pub of: InputAxis,
    /// A run needs the sum of these sizes, and `extra`.
    pub needs: Vec<InputAxis>,
    pub extra: usize,
}

impl Room {
    /// There is none if the state is no input of open size, or its need is not such a sum.
    pub fn in_inputs_of(&self, graph: &Graph) -> Option<Capacity> {
        let past = graph.inputs.iter().find(|port| port.value == self.past)?;
        past.shape[self.axis].as_sym()?;
        let mut rest = self.needed.clone();
        let mut needs = Vec::new();
        for port in &graph.inputs {
            for (axis, size) in port.shape.iter().enumerate() {
                let less = &rest - size;
                if less.terms().len() < rest.terms().len() {
                    rest = less;
                    needs.push(InputAxis { input: port.name.clone(), axis });
                }
            }
        }
        let extra = rest.as_const()?.try_into().ok()?;
        Some(Capacity { of: InputAxis { input: past.name.clone(), axis: self.axis }, needs, extra })
    }
}
