//! What all the graphs of one model share: its operator sets, functions and files.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use olc_ir::graph::{Labels, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::CachePorts;
use super::file::ExternalFiles;
use super::ops::{self, Operator};
use super::order::{node_name, subgraphs};
use super::proto::{FunctionProto, ModelProto, NodeProto, OperatorSetIdProto};
use super::{Error, Result};

/// The newest version of the default domain that olc knows.
pub const MAX_OPSET: i64 = 29;

/// The most nodes that an import may visit. Calls and loops multiply those that a file has.
const MAX_VISITS: usize = 1_000_000;

/// The default domain has two names.
pub(super) fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

pub(super) fn opset(imports: &[OperatorSetIdProto], name: &str) -> Option<i64> {
    imports.iter().find(|import| domain(&import.domain) == name).map(|import| import.version)
}

pub(super) fn check_opsets(imports: &[OperatorSetIdProto]) -> Result<()> {
    match opset(imports, "") {
        Some(version) if !(1..=MAX_OPSET).contains(&version) => {
            Err(Error::unsupported(format!("opset {version} is unknown: olc reads opsets up to {MAX_OPSET}"))
                .help("export the model again with an older opset, or update olc")
                .whole())
        }
        _ => Ok(()),
    }
}

/// What a node runs.
pub(super) enum Callee<'m> {
    Operator(&'static Operator),
    Function(&'m FunctionProto),
}

pub(super) struct Model<'m> {
    pub proto: &'m ModelProto,
    pub files: ExternalFiles,
    /// Tensors that operators have named as the old and new value of one state.
    pub state: RefCell<Vec<(Value, Value)>>,
    pub cache: RefCell<CachePorts>,
    /// Tensors whose columns an operator has labelled.
    pub labels: RefCell<FxHashMap<Value, Labels>>,
    functions: FxHashMap<(&'m str, &'m str, &'m str), &'m FunctionProto>,
    visits: Cell<usize>,
}

impl<'m> Model<'m> {
    pub fn new(proto: &'m ModelProto, files: ExternalFiles) -> Self {
        let functions =
            proto.functions.iter().map(|f| ((domain(&f.domain), &*f.name, &*f.overload), f)).collect();
        Self {
            proto,
            files,
            state: RefCell::default(),
            cache: RefCell::default(),
            labels: RefCell::default(),
            functions,
            visits: Cell::new(0),
        }
    }

    pub fn callee(&self, node: &NodeProto) -> Option<Callee<'m>> {
        let domain = domain(&node.domain);
        let function = self.functions.get(&(domain, &node.op_type, &node.overload)).copied();
        function.map(Callee::Function).or_else(|| ops::find(domain, &node.op_type).map(Callee::Operator))
    }

    pub fn count_visit(&self) -> Result<()> {
        self.visits.set(self.visits.get() + 1);
        if self.visits.get() > MAX_VISITS {
            let message =
                format!("with its functions and loops, the model expands to over {MAX_VISITS} nodes");
            return Err(Error::unsupported(message).whole());
        }
        Ok(())
    }

    /// Lists every operator that the model uses and olc lacks.
    pub fn unsupported_operators(&self) -> Error {
        let mut missing: BTreeMap<String, (usize, &str)> = BTreeMap::new();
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
                        missing.entry(name).or_insert((0, node_name(node))).0 += 1;
                    }
                }
            }
        }
        let rows = missing.iter().map(|(name, (count, first))| match count {
            1 => format!("{name} (node \"{first}\")"),
            _ => format!("{name} (node \"{first}\" and {} more)", count - 1),
        });
        let plural = if missing.len() == 1 { "" } else { "s" };
        Error::unsupported(format!("unsupported operator{plural}: {}", rows.collect::<Vec<_>>().join(", ")))
            .help("`olc kernels` lists the operators that olc has")
            .whole()
    }
}
