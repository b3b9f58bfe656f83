//! Makes the readers of a copy of a table read the table, so that it is stored once.
//!
//! A decoder's output layer is often its table of embeddings. Exporters write that twice, once transposed, or
//! transpose it outside the branches that multiply by it.
//!
//! Needs constants to be folded. Leaves no compute that reads a large matrix which is equal to a table that is looked
//! up in, or to its transpose.

use olc_ir::graph::{Compute, Constant, Copier, Graph, Value, Writer, walk};
use olc_ir::{Atom, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rewrite::replace_computes;

/// Smaller matrices are not worth comparing.
const LEAST_BYTES: f64 = (256 << 10) as f64;
/// How many rows of a table are compared with the columns of another at once.
const BLOCK_ROWS: usize = 64;

#[derive(Clone, Copy)]
struct Original {
    table: Value,
    is_transposed: bool,
}

pub fn run(graph: &mut Graph) {
    let originals = find(graph);
    if !originals.is_empty() {
        replace_computes(graph, |tables, compute| redirect(tables.graph, compute, &originals));
    }
}

fn find(graph: &Graph) -> FxHashMap<Value, Original> {
    let mut matrices = FxHashSet::default();
    let mut tables = Vec::new();
    walk(&graph.nodes, &mut |node| {
        for (_, value, index) in node.compute().into_iter().flat_map(Compute::reads) {
            if let [row, _] = index
                && graph.is_constant(value)
                && crate::estimate::bytes(graph, value) >= LEAST_BYTES
            {
                matrices.insert(value);
                tables.extend(row.any(&mut |atom| matches!(atom, Atom::Scalar(_))).then_some(value));
            }
        }
    });
    tables.sort_unstable();
    tables.dedup();
    let original = |copy: Value| {
        let earlier = tables.iter().take_while(|&&table| table != copy);
        earlier.copied().find_map(|table| Some((copy, as_copy_of(graph, copy, table)?)))
    };
    matrices.into_iter().filter_map(original).collect()
}

fn as_copy_of(graph: &Graph, copy: Value, table: Value) -> Option<Original> {
    let [own, other] = [copy, table].map(|value| &graph.values[value]);
    let Some(Constant::Data(data)) = &other.constant else { return None };
    let is_alike = own.shape == other.shape;
    let is_mirrored = own.shape.iter().rev().eq(&other.shape);
    if own.dtype != other.dtype || !(is_alike || is_mirrored) {
        return None;
    }
    let contents = own.constant.as_ref()?.tensor();
    if is_alike && contents.bytes == data.bytes {
        return Some(Original { table, is_transposed: false });
    }
    (is_mirrored && is_transpose(&contents, data)).then_some(Original { table, is_transposed: true })
}

fn is_transpose(copy: &Tensor, table: &Tensor) -> bool {
    let (rows, columns) = (table.shape[0], table.shape[1]);
    let size = table.dtype.bytes();
    let element = |tensor: &'_ Tensor, position: usize| {
        tensor.bytes[position * size..][..size].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    (0..rows).step_by(BLOCK_ROWS).all(|first| {
        let block = first..rows.min(first + BLOCK_ROWS);
        let agrees =
            |row, column| element(table, row * columns + column) == element(copy, column * rows + row);
        (0..columns).all(|column| block.clone().all(|row| agrees(row, column)))
    })
}

fn redirect(graph: &Graph, compute: &Compute, originals: &FxHashMap<Value, Original>) -> Option<Compute> {
    compute.inputs().find(|input| originals.contains_key(input))?;
    let (mut writer, point) = Writer::over(compute.shape());
    writer.copy_stores(&mut Copier::at(compute, &point), &mut |writer, value, index| {
        let Original { table, is_transposed } = *originals.get(&value)?;
        let mut index = index.to_vec();
        if is_transposed {
            index.reverse();
        }
        Some(writer.read(graph, table, index))
    });
    Some(writer.finish(compute.initial))
}
