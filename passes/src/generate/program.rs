//! Emits a whole program: an entry point for each variant, and the three functions that it exports.
//!
//! Variants share their statuses, so `NAME_message` need not know which one ran.

use olc_ir::graph::Graph;
use olc_ir::kernel::{Builder, Cond, DataId, FuncId, Function, Op, Program, Stmt, Type, WeightsHeader};
use rustc_hash::FxHashMap;

use super::entry::Entry;
use super::status::Messages;
use crate::Bundle;
use crate::plan::{Memory, Step};

/// What the entry points of all variants add to.
pub struct Module {
    pub program: Program,
    pub messages: Messages,
    /// Each kernel so far, by its code with no name.
    pub functions: FxHashMap<Function, FuncId>,
    /// The header that the weights must have, if they lie in a file. Its hash is left as zero.
    pub weights_header: Option<(WeightsHeader, DataId)>,
    /// The strings of the model.
    pub text: Option<DataId>,
}

pub struct Emitted {
    pub program: Program,
    pub weights_header: Option<DataId>,
    /// For each variant, the function of each of its plan's kernels.
    pub kernels: Vec<Vec<FuncId>>,
}

/// There is a plan for each variant. All read the same `weight_bytes`.
pub fn emit(graph: &Graph, bundle: &Bundle, plans: &[(Vec<Step>, Memory)], weight_bytes: usize) -> Emitted {
    let (options, mut program) = (&bundle.variants[0].options, Program::default());
    let header = bundle.weights_apart.then_some(WeightsHeader { size: weight_bytes, hash: 0 });
    let mut module = Module {
        text: graph.text.as_ref().map(|text| program.data.push(text.bytes[..].into())),
        weights_header: header.map(|header| (header, program.data.push(header.to_bytes()))),
        messages: Messages::new(graph),
        functions: FxHashMap::default(),
        program,
    };
    let (mut entries, mut kernels) = (Vec::new(), Vec::new());
    for (variant, (steps, memory)) in plans.iter().enumerate() {
        let (entry, called) = Entry::emit(&mut module, graph, (bundle, variant), steps, memory);
        entries.push(module.program.functions.push(Function { exported: !bundle.is_fat(), ..entry }));
        kernels.push(called);
    }

    let Module { mut program, messages, weights_header, .. } = module;
    if bundle.is_fat() {
        program.functions.push(dispatch(format!("{}_run", options.name), &entries));
    }
    let message = messages.function(format!("{}_message", options.name), &mut program);
    program.functions.push(message);
    let mut b = Builder::new(format!("{}_describe", options.name), &[], Some(Type::I64));
    let description = program.data.push(options.description.bytes().chain([0]).collect());
    let text = b.op(Op::DataAddress(description), Type::I64);
    b.push(Stmt::Return(Some(text)));
    program.functions.push(Function { exported: true, ..b.finish() });
    Emitted { program, weights_header: weights_header.map(|(_, table)| table), kernels }
}

/// Passes a call on to the first entry point that the processor can run, or else to the last, which
/// says what is missing.
fn dispatch(name: String, entries: &[FuncId]) -> Function {
    let mut b = Builder::new(name, &[Type::I64; 4], Some(Type::I32));
    let pass_on = |b: &mut Builder, callee: FuncId| {
        let (args, result) = ((0..4).map(|position| b.param(position)).collect(), b.fresh(Type::I32));
        b.push(Stmt::Call { callee, args, result: Some(result) });
        b.push(Stmt::Return(Some(result)));
    };
    let (&last, preferred) = entries.split_last().expect("a bundle has a variant");
    for (&entry, variant) in preferred.iter().zip(0..) {
        let missing = b.op(Op::MissingFeature(variant), Type::I32);
        let runs = b.compare_imm(Cond::Eq, missing, 0);
        b.when(runs, |b| pass_on(b, entry));
    }
    pass_on(&mut b, last);
    Function { exported: true, ..b.finish() }
}
