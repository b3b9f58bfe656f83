//! Tells the caller the shapes of the outputs, and asks for the room that they and the workspace need.

use olc_ir::Expr;
use olc_ir::graph::Port;
use olc_ir::kernel::{Binary, Elem, Type, Value};
use olc_runtime::abi::SUPPLY_WORKSPACE;

use super::abi::Record;
use super::function::Entry;
use super::supply::Request;
use crate::generate::status;

/// Describes the outputs whose sizes `is_known` accepts and gives the rest a `needed` of 0. Any of those
/// that is too small, and a workspace of fewer than `workspace_bytes`, is enlarged by the caller's
/// callback, or else the run ends by asking for that.
pub fn ask_for_room(entry: &mut Entry, workspace_bytes: Option<Value>, is_known: impl Fn(&Port) -> bool) {
    let mut any_short = entry.code.b.int(Type::BOOL, 0);
    if let Some(bytes) = workspace_bytes {
        entry.set(entry.workspace(), entry.layout.buffer.needed, bytes);
        any_short = entry.is_short(entry.workspace(), bytes);
    }
    let mut requests = Vec::new();
    for (position, port) in entry.graph.outputs.iter().enumerate() {
        let tensor = entry.output(position);
        let buffer = entry.buffer_of(tensor);
        let needed = describe(entry, tensor, port, is_known(port));
        let is_short = entry.is_short(buffer, needed);
        any_short = entry.code.b.binary(Binary::Or, any_short, is_short);
        requests.push(Request { buffer, which: position as i64 });
    }
    if workspace_bytes.is_some() {
        requests.push(Request { buffer: entry.workspace(), which: SUPPLY_WORKSPACE });
    }

    entry.when(any_short, |entry| {
        let Entry { code, module, arguments, .. } = entry;
        let mut any_refused = code.b.int(Type::BOOL, 0);
        for request in requests {
            let is_refused =
                module.suppliers.enlarge(&mut module.program, &mut code.b, request, arguments.context);
            any_refused = code.b.binary(Binary::Or, any_refused, is_refused);
        }
        entry.return_if(any_refused, status::GROW);
    });
}

/// Fills in an output's `olc_tensor`, and returns its `needed`.
fn describe(entry: &mut Entry, tensor: Record, port: &Port, is_known: bool) -> Value {
    let fields = entry.layout.tensor;
    let needed = if is_known { entry.size_of(port) } else { entry.code.b.index(0) };
    entry.set(entry.buffer_of(tensor), entry.layout.buffer.needed, needed);
    let dtype = entry.code.b.int(Type::I32, port.code.into());
    entry.set(tensor, fields.dtype, dtype);
    let rank = entry.code.b.int(Type::I32, port.shape.len() as i64);
    entry.set(tensor, fields.rank, rank);
    for (axis, size) in port.shape.iter().enumerate() {
        let size = if is_known { entry.code.value(size) } else { entry.code.b.index(0) };
        entry.set(tensor, fields.shape.element(axis), size);
    }
    if is_known && !port.absent.is_empty() {
        leave_axes_out(entry, tensor, port);
    }
    needed
}

/// Writes the rank and the shape that an output has without its absent axes.
fn leave_axes_out(entry: &mut Entry, tensor: Record, port: &Port) {
    let fields = entry.layout.tensor;
    let mut rank = Expr::ZERO;
    for (size, absent) in port.shape.iter().zip(&port.absent) {
        let offset = entry.code.value(&(&rank * fields.shape.bytes));
        let size = entry.code.value(size);
        let address = entry.code.b.offset(tensor.address, offset);
        entry.set(Record { address, ..tensor }, fields.shape, size);
        rank = rank + 1 - absent;
    }
    let rank = entry.code.value(&rank);
    let rank = entry.code.b.convert(rank, Elem::I32);
    entry.set(tensor, fields.rank, rank);
}
