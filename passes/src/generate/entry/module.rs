//! What the entry points of all variants share, and add to.

use std::collections::BTreeSet;

use olc_ir::graph::Graph;
use olc_ir::kernel::{DataId, FuncId, Function, Program, WeightsHeader};
use olc_runtime::layout::Layout;
use rustc_hash::FxHashMap;

use super::messages::Messages;
use super::supply::Suppliers;
use crate::Bundle;

pub struct Module {
    pub program: Program,
    /// That of the C interface's structs.
    pub layout: Layout,
    pub messages: Messages,
    pub suppliers: Suppliers,
    /// Each kernel so far, by its code with no name.
    pub kernels: FxHashMap<Function, FuncId>,
    /// It is set if the weights lie in a file.
    pub expected_header: Option<ExpectedHeader>,
    /// The statuses that say that two tied sizes differ.
    pub mismatches: BTreeSet<i64>,
}

/// The header that a weights file must have. Its hash is left as zero, until the weights have been written.
#[derive(Clone, Copy)]
pub struct ExpectedHeader {
    pub header: WeightsHeader,
    /// The table that holds its bytes.
    pub table: DataId,
}

impl Module {
    /// `graph` has the failures of all the program's plans.
    pub fn new(bundle: &Bundle, graph: &Graph, weight_bytes: usize) -> Self {
        let options = &bundle.variants[0].options;
        let layout = Layout::new(options.machine.pointer_bytes.into());
        let mut program = Program::default();
        let expected_header = bundle.weights_apart.then(|| {
            let header = WeightsHeader { size: weight_bytes, hash: 0 };
            ExpectedHeader { header, table: program.data.push(header.to_bytes()) }
        });
        Self {
            program,
            layout,
            messages: Messages::new(graph),
            suppliers: Suppliers::new(options.name.clone(), layout),
            kernels: FxHashMap::default(),
            expected_header,
            mismatches: BTreeSet::new(),
        }
    }
}
