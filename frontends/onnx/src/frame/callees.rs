//! Finds what each node runs: one of olc's operators, or a function of the model.

use std::cell::Cell;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::file::order::{node_name, subgraphs};
use crate::model::domain;
use crate::ops::{self, Operator};
use crate::proto::{FunctionProto, ModelProto, NodeProto};
use crate::{Error, Result};

/// The most nodes that an import may visit. Calls and loops multiply those that a file has.
const MAX_VISITS: usize = 1_000_000;

/// How the names start of the operators that only ONNX Runtime's highest level of optimisation writes.
const PROCESSOR_LAYOUTS: [&str; 3] =
    ["com.microsoft.nchwc.", "com.microsoft.NhwcFusedConv", "com.ms.internal.nhwc."];

/// What a node runs.
pub(crate) enum Callee<'m> {
    Operator(&'static Operator),
    Function(&'m FunctionProto),
}

#[derive(PartialEq, Eq, Hash)]
struct FunctionName<'m> {
    domain: &'m str,
    name: &'m str,
    overload: &'m str,
}

/// The nodes that have an operator which olc lacks.
struct Uses<'m> {
    count: usize,
    first: &'m str,
}

pub(crate) struct Callees<'m> {
    proto: &'m ModelProto,
    functions: FxHashMap<FunctionName<'m>, &'m FunctionProto>,
    visits: Cell<usize>,
}

impl<'m> Callees<'m> {
    pub fn new(proto: &'m ModelProto) -> Self {
        let named = |function: &'m FunctionProto| {
            let FunctionProto { name, overload, .. } = function;
            (FunctionName { domain: domain(&function.domain), name, overload }, function)
        };
        Self { proto, functions: proto.functions.iter().map(named).collect(), visits: Cell::new(0) }
    }

    /// What a node that is about to be imported runs.
    pub fn visit(&self, node: &NodeProto) -> Result<Callee<'m>> {
        self.count_visit()?;
        self.callee(node).ok_or_else(|| self.unsupported_operators())
    }

    fn callee(&self, node: &NodeProto) -> Option<Callee<'m>> {
        let domain = domain(&node.domain);
        let function = self
            .functions
            .get(&FunctionName { domain, name: &node.op_type, overload: &node.overload })
            .copied();
        function.map(Callee::Function).or_else(|| ops::find(domain, &node.op_type).map(Callee::Operator))
    }

    fn count_visit(&self) -> Result<()> {
        self.visits.set(self.visits.get() + 1);
        if self.visits.get() > MAX_VISITS {
            let message =
                format!("with its functions and loops, the model expands to over {MAX_VISITS} nodes");
            return Err(Error::unsupported(message).whole());
        }
        Ok(())
    }

    /// Lists every operator that the model uses and olc lacks.
    fn unsupported_operators(&self) -> Error {
        let mut missing: BTreeMap<String, Uses> = BTreeMap::new();
        let mut pending: Vec<&[NodeProto]> = self.proto.graph.iter().map(|graph| &graph.node[..]).collect();
        let mut called = FxHashSet::default();
        while let Some(nodes) = pending.pop() {
            for node in nodes {
                pending.extend(subgraphs(node).map(|graph| &graph.node[..]));
                match self.callee(node) {
                    Some(Callee::Function(f)) if called.insert(std::ptr::from_ref(f)) => {
                        pending.push(&f.node)
                    }
                    Some(_) => {}
                    None => {
                        let name = match domain(&node.domain) {
                            "" => node.op_type.clone(),
                            domain => format!("{domain}.{}", node.op_type),
                        };
                        missing.entry(name).or_insert(Uses { count: 0, first: node_name(node) }).count += 1;
                    }
                }
            }
        }
        let rows = missing.iter().map(|(name, Uses { count, first })| match count {
            1 => format!("{name} (node \"{first}\")"),
            _ => format!("{name} (node \"{first}\" and {} more)", count - 1),
        });
        let plural = if missing.len() == 1 { "" } else { "s" };
        let is_laid_out = |name: &String| PROCESSOR_LAYOUTS.iter().any(|prefix| name.starts_with(prefix));
        let help = if missing.keys().any(is_laid_out) {
            "ONNX Runtime saved this file in a layout for one processor. Compile the original model, or save \
             it again with graph_optimization_level = ORT_ENABLE_EXTENDED in place of ORT_ENABLE_ALL"
        } else {
            "`olc kernels` lists the operators that olc has"
        };
        Error::unsupported(format!("unsupported operator{plural}: {}", rows.collect::<Vec<_>>().join(", ")))
            .help(help)
            .whole()
    }
}
