//! Refuses a model that no run could fit into the memory of 32-bit WebAssembly.

use std::path::Path;

use olc_ir::Expr;
use olc_ir::expr::Ranges;
use olc_ir::graph::Port;
use olc_passes::Lowered;
use olc_targets::WasmBundle;

use crate::{Error, Result};

/// What a size is at least, whatever the open dimensions are.
fn least(bytes: &Expr) -> u64 {
    Ranges::default().interval(bytes).0.max(0) as u64
}

/// `model` is the file to name.
pub fn check(model: &Path, lowered: &Lowered) -> Result<()> {
    let graph = &lowered.graph;
    let bytes_of = |port: &Port| {
        let info = &graph.values[port.value];
        least(&(info.count() * info.dtype.bytes()))
    };
    // A state's output may take the place of its input.
    let is_state = |position| graph.state.iter().any(|&(_, output)| output == position);
    let outputs = graph.outputs.iter().enumerate().filter(|&(position, _)| !is_state(position));
    let ports = graph.inputs.iter().chain(outputs.map(|(_, port)| port));
    let tensors = ports.map(bytes_of).fold(0, u64::saturating_add);
    let weights = lowered.weights.size as u64;
    let workspace = least(&lowered.workspace.shared).saturating_add(least(&lowered.workspace.each_worker));
    if weights.saturating_add(tensors).saturating_add(workspace) <= WasmBundle::ROOM {
        return Ok(());
    }
    let [weights, tensors, workspace] = [weights, tensors, workspace].map(|bytes| bytes.div_ceil(1 << 20));
    Err(Error::Unsupported(format!(
        "{}: the model cannot fit in WebAssembly's 4 GiB of memory: a run needs {weights} MiB of weights, {tensors} MiB \
         of inputs and outputs, and {workspace} MiB of workspace\n  \
         help: choose smaller dimensions, quantise the weights, or split the model",
        model.display()
    )))
}
