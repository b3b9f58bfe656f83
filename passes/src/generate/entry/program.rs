//! Emits the three functions that a program exports, and those that choose among its entry points.
//!
//! Variants share their statuses, so `NAME_message` need not know which one ran.

use olc_ir::kernel::{Binary, Builder, Cond, DataId, FuncId, Function, Op, Program, Stmt, Type};
use olc_ir::plan::Plan;

use super::abi::RunArguments;
use super::module::Module;
use super::steps;
use crate::Bundle;
use crate::generate::status;

pub struct Emitted {
    pub program: Program,
    pub weights_header: Option<DataId>,
    /// For each variant, the function of each of its plan's kernels.
    pub kernels: Vec<Vec<FuncId>>,
}

/// There is a plan for each variant, and another if the graph has a [general](olc_ir::graph::Graph::general) form.
/// All read the same `weight_bytes`.
pub fn emit(plans: &[Plan], general: Option<&[Plan]>, bundle: &Bundle, weight_bytes: usize) -> Emitted {
    let options = &bundle.variants[0].options;
    let mut module = Module::new(bundle, &general.unwrap_or(plans)[0].graph, weight_bytes);
    let Form { mut run, kernels } = add_form(&mut module, plans, bundle);
    if let Some(general) = general {
        run = add_general(&mut module, run, general, bundle);
    }

    let Module { mut program, messages, expected_header, .. } = module;
    program.functions[run].exported = true;
    let message = messages.function(format!("{}_message", options.name), &mut program);
    program.functions.push(message);
    let description = program.data.push(options.description.bytes().chain([0]).collect());
    program.functions.push(describe(format!("{}_describe", options.name), description));
    Emitted { program, weights_header: expected_header.map(|expected| expected.table), kernels }
}

fn describe(name: String, description: DataId) -> Function {
    let mut b = Builder::new(name, &[], Some(Type::PTR));
    let text = b.op(Op::DataAddress(description), Type::PTR);
    b.push(Stmt::Return(Some(text)));
    Function { exported: true, ..b.finish() }
}

/// The code of one graph, for all variants.
struct Form {
    /// It runs the variant that suits the processor.
    run: FuncId,
    kernels: Vec<Vec<FuncId>>,
}

fn add_form(module: &mut Module, plans: &[Plan], bundle: &Bundle) -> Form {
    let graph = &plans[0].graph;
    let text = graph.text.as_ref().map(|text| module.program.data.push(text.bytes[..].into()));
    module.mismatches.extend(graph.ties.iter().copied().map(status::of_failure));
    let mut entries = Vec::new();
    let mut kernels = Vec::new();
    for (variant, plan) in plans.iter().enumerate() {
        let entry = steps::emit(module, plan, text, bundle, variant);
        entries.push(module.program.functions.push(entry.function));
        kernels.push(entry.kernels);
    }
    let name = format!("{}_run", bundle.variants[0].options.name);
    let run =
        if bundle.is_fat() { module.program.functions.push(dispatch(name, &entries)) } else { entries[0] };
    Form { run, kernels }
}

/// A function that calls `tied`, and then `general` if tied sizes prove to differ. It takes the name of `tied`.
fn add_general(module: &mut Module, tied: FuncId, general: &[Plan], bundle: &Bundle) -> FuncId {
    let mismatches = std::mem::take(&mut module.mismatches);
    let mut bundle = bundle.clone();
    bundle.variants.iter_mut().for_each(|variant| variant.options.name += "_general");
    let general = add_form(module, general, &bundle).run;

    let functions = &mut module.program.functions;
    let (mut b, arguments) = RunArguments::begin(functions[tied].name.clone());
    functions[tied].name += "_tied";
    let status = b.call(tied, arguments.to_vec(), Type::I32);
    let has_failed = b.compare_imm(Cond::Ne, status, status::OK);
    b.when(has_failed, |b| {
        let mut sizes_differ = b.int(Type::BOOL, 0);
        for mismatch in mismatches {
            let is_this = b.compare_imm(Cond::Eq, status, mismatch);
            sizes_differ = b.binary(Binary::Or, sizes_differ, is_this);
        }
        b.when(sizes_differ, |b| finish_with(b, general, arguments));
    });
    b.push(Stmt::Return(Some(status)));
    functions.push(b.finish())
}

/// Passes a call on to the first entry point that the processor can run, or else to the last, which
/// says what is missing.
fn dispatch(name: String, entries: &[FuncId]) -> Function {
    let (mut b, arguments) = RunArguments::begin(name);
    let (&last, preferred) = entries.split_last().expect("a bundle has a variant");
    for (&entry, variant) in preferred.iter().zip(0..) {
        let missing = b.op(Op::MissingFeature(variant), Type::I32);
        let runs = b.compare_imm(Cond::Eq, missing, 0);
        b.when(runs, |b| finish_with(b, entry, arguments));
    }
    finish_with(&mut b, last, arguments);
    b.finish()
}

/// Calls an entry point, and returns its status.
fn finish_with(b: &mut Builder, entry: FuncId, arguments: RunArguments) {
    let status = b.call(entry, arguments.to_vec(), Type::I32);
    b.push(Stmt::Return(Some(status)));
}
