//! Checks what the caller brings: its processor, the weights and the inputs.

use olc_ir::graph::Port;
use olc_ir::kernel::{Access, Binary, Cond, Op, Type, Value, WeightsHeader};
use olc_ir::{DType, Machine, Sym};

use super::function::Entry;
use super::module::ExpectedHeader;

pub fn check_processor(entry: &mut Entry, variant: u8, features: &[impl std::fmt::Display]) {
    if features.is_empty() {
        return;
    }
    let missing = entry.code.b.op(Op::MissingFeature(variant), Type::I32);
    for (feature, number) in features.iter().zip(1..) {
        let is_lacking = entry.code.b.compare_imm(Cond::Eq, missing, number);
        entry
            .fail_if(is_lacking, format!("this processor lacks {feature}, which the model was compiled for"));
    }
}

/// Leaves a pointer to the weights in the frame.
pub fn find_weights(entry: &mut Entry) {
    let weights = match entry.module.expected_header {
        Some(expected) => weights_in_file(entry, expected),
        None => entry.code.b.op(Op::WeightsAddress, Type::PTR),
    };
    entry.frame.weights.store_pointer(&mut entry.code.b, weights);
}

/// The file must have the size and the header that are expected.
fn weights_in_file(entry: &mut Entry, ExpectedHeader { header, table }: ExpectedHeader) -> Value {
    let file = entry.context(entry.layout.context.weights);
    let size = entry.context(entry.layout.context.weights_size);
    let is_missing = entry.code.b.is_null(file);
    entry.fail_if(
        is_missing,
        "the model needs its weights file: map it, and pass it in the context's `weights`",
    );
    let address = entry.code.b.pointer_to_int(file);
    let excess = entry.code.b.binary_imm(Binary::And, address, Machine::CACHE_LINE as i64 - 1);
    let is_misaligned = entry.code.b.compare_imm(Cond::Ne, excess, 0);
    entry.fail_if(is_misaligned, "the weights must lie at a multiple of 64 bytes, as a mapped file does");

    let bytes = header.file_size();
    let cut_short = format!("the weights file is cut short: it must have {bytes} bytes");
    let is_headless = entry.code.b.compare_imm(Cond::ULt, size, WeightsHeader::BYTES as i64);
    entry.fail_if(is_headless, &cut_short);
    let expected = entry.code.b.op(Op::DataAddress(table), Type::PTR);
    for offset in (0..WeightsHeader::BYTES).step_by(DType::I64.bytes()) {
        let b = &mut entry.code.b;
        let [given, wanted] =
            [file, expected].map(|at| b.load(Access::new(DType::I64, at, offset as i32), 1));
        let differs = b.compare(Cond::Ne, given, wanted);
        let problem = match offset {
            0 => "the weights are not a file that olc wrote",
            WeightsHeader::VERSION_AT => {
                "the weights file has another version of the format than this code reads"
            }
            _ => {
                "the weights file belongs to another model or compilation: use the one written with this code"
            }
        };
        entry.fail_if(differs, problem);
    }
    let exact = entry.code.b.index(bytes as i64);
    let is_short = entry.code.b.compare(Cond::ULt, size, exact);
    entry.fail_if(is_short, cut_short);
    let is_long = entry.code.b.compare(Cond::ULt, exact, size);
    entry.fail_if(is_long, format!("the weights file is too long: `weights_size` must be {bytes}"));
    entry.code.b.offset_imm(file, WeightsHeader::WEIGHTS_AT as i64)
}

/// Checks the type and shape of each input, and defines the symbols for its open sizes.
pub fn check_inputs(entry: &mut Entry) {
    let graph = entry.graph;
    if !graph.inputs.is_empty() {
        refuse_null(entry, entry.arguments.inputs, "inputs");
    }
    if !graph.outputs.is_empty() {
        refuse_null(entry, entry.arguments.outputs, "outputs");
    }
    refuse_null(entry, entry.arguments.workspace, "workspace");
    for (position, port) in graph.inputs.iter().enumerate() {
        check_input(entry, position, port);
    }
}

fn refuse_null(entry: &mut Entry, argument: Value, name: &str) {
    let is_null = entry.code.b.is_null(argument);
    entry.fail_if(is_null, format!("the `{name}` argument is NULL"));
}

fn check_input(entry: &mut Entry, position: usize, port: &Port) {
    let fields = entry.layout.tensor;
    let tensor = entry.input(position);
    let shape = entry.graph.describe_shape(&port.shape);
    let wrong = |what: String| format!("input \"{}\" has the wrong {what}", port.name);

    let dtype = entry.get(tensor, fields.dtype);
    let differs = entry.code.b.compare_imm(Cond::Ne, dtype, port.code.into());
    entry.fail_if(differs, wrong(format!("element type: it must be ONNX type {}", port.code)));
    let rank = entry.get(tensor, fields.rank);
    let differs = entry.code.b.compare_imm(Cond::Ne, rank, port.shape.len() as i64);
    entry.fail_if(differs, wrong(format!("rank: its shape must be {shape}")));

    for (axis, size) in port.shape.iter().enumerate() {
        let message = |rule: &str| wrong(format!("size on axis {axis}: its shape must be {shape}{rule}"));
        let place = tensor.access(fields.shape.element(axis));
        let given = entry.code.b.load(place, 1);
        if let Some(sym) = size.as_sym().filter(|&sym| !entry.code.is_bound(sym)) {
            // The frame takes a copy while it has room.
            let copy = entry.frame.take_cell().inspect(|cell| cell.store(&mut entry.code.b, given));
            entry.code.bind_to_cell(sym, copy.map_or(place, |cell| cell.access()));
            let is_negative = entry.code.b.compare_imm(Cond::Lt, given, 0);
            entry.fail_if(is_negative, message(", with no size negative"));
            check_range(entry, port, axis, sym, given);
            continue;
        }
        let wanted = entry.code.value(size);
        let differs = entry.code.b.compare(Cond::Ne, given, wanted);
        if size.as_sym().is_some() {
            let status =
                entry.fail_if(differs, message(", with the size that an earlier axis gives that name"));
            entry.module.mismatches.insert(status);
        } else {
            entry.fail_if(differs, message(""));
        }
    }
}

/// It compares values, since an expression takes the range for granted.
fn check_range(entry: &mut Entry, port: &Port, axis: usize, sym: Sym, given: Value) {
    if !sym.has_range() {
        return;
    }
    let b = &mut entry.code.b;
    let is_below = b.compare_imm(Cond::Lt, given, sym.range.least());
    let most = b.index(sym.range.most().unwrap_or(i64::MAX));
    let is_above = b.compare(Cond::Lt, most, given);
    let is_outside = b.binary(Binary::Or, is_below, is_above);
    entry.fail_if(is_outside, entry.graph.out_of_range(port, axis, sym));
}

pub fn check_input_buffers(entry: &mut Entry) {
    for (position, port) in entry.graph.inputs.iter().enumerate() {
        let bytes = entry.size_of(port);
        let is_short = entry.is_short(entry.buffer_of(entry.input(position)), bytes);
        entry.fail_if(
            is_short,
            format!("input \"{}\" has a buffer that is too small for its shape", port.name),
        );
    }
}
