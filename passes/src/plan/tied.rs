//! Lets look-ups in a table read the copy that a contraction has packed, so that it is stored once.

use olc_ir::graph::{Binary, Constant, Graph, Scalar, ScalarOp, Value, Writer};
use olc_ir::{Atom, Axis, DType, Expr};

use super::{Nest, Stage, Step};

/// A smaller table is kept twice, as whole rows are quicker to look up.
const LEAST_BYTES: usize = 256 << 10;

/// A constant that is packed whole, with each element in one place.
pub struct PackedTable {
    memory: (*const u8, usize),
    packed: Value,
    /// The axes that a position in the table is made of, each with its stride, from the greatest.
    digits: Vec<(Axis, i64)>,
    /// The position in the packed copy, in those axes.
    address: Expr,
}

/// Where the bytes of a large constant are. Constants that share them differ only in type and shape.
fn memory(graph: &Graph, value: Value) -> Option<(*const u8, usize)> {
    let Some(Constant::Data(tensor)) = &graph.values[value].constant else { return None };
    Some((tensor.bytes.as_ptr(), tensor.bytes.len())).filter(|(_, bytes)| *bytes >= LEAST_BYTES)
}

impl PackedTable {
    /// `source` at `position` is `packed` at `address`, for all points of the axes of `nest`.
    pub fn new(
        graph: &Graph,
        nest: &Nest,
        (source, position): (Value, &Expr),
        (packed, address): (Value, &Expr),
    ) -> Option<Self> {
        let used = nest.compute.extents.keys().filter(|&axis| position.uses(axis));
        let mut digits: Vec<(Axis, i64)> =
            used.map(|axis| Some((axis, position.stride(axis)?.as_const()?))).collect::<Option<_>>()?;
        digits.sort_by_key(|&(_, stride)| -stride);
        let covered = digits.iter().rev().try_fold(1, |covered, &(axis, stride)| {
            (stride == covered).then_some(covered * nest.compute.extents[axis].as_const()?)
        })?;
        (position.offset() == 0 && graph.values[source].count() == covered).then_some(Self {
            memory: memory(graph, source)?,
            packed,
            digits,
            address: address.clone(),
        })
    }

    /// The element at `position` of the table, seen as `dtype`: its own type, or the bytes of its words.
    fn read(&self, graph: &Graph, writer: &mut Writer, position: &Expr, dtype: DType) -> Option<Scalar> {
        let own = graph.values[self.packed].dtype;
        let parts = if (dtype, own) == (DType::U8, DType::U32) { 4 } else { (dtype == own).then_some(1)? };
        let ranges = writer.ranges();
        let (mut rest, mut positions) = (ranges.simplify(&position.div_floor(parts)), Vec::new());
        for &(axis, stride) in &self.digits {
            positions.push((Atom::Axis(axis), ranges.simplify(&rest.div_floor(stride))));
            rest = ranges.simplify(&rest.modulo(stride));
        }
        let digit =
            &mut |atom: &Atom| positions.iter().find(|(axis, _)| axis == atom).map(|(_, at)| at.clone());
        let (address, shift) =
            (ranges.substitute(&self.address, digit), ranges.simplify(&position.modulo(parts)) * 8);
        let mut element = writer.read(graph, self.packed, vec![address]);
        if parts > 1 {
            let shift = writer.push(ScalarOp::Index(shift), DType::I64);
            let shift = writer.push(ScalarOp::Cast(shift), own);
            element = writer.binary(Binary::Shr, element, shift);
        }
        Some(writer.push(ScalarOp::Cast(element), dtype))
    }
}

pub fn share_tables(graph: &Graph, tables: &[PackedTable], steps: &mut [Step]) {
    let kernels =
        steps.iter_mut().filter_map(|step| if let Step::Kernel(kernel) = step { Some(kernel) } else { None });
    for stage in kernels.flat_map(|kernel| &mut kernel.stages) {
        let Stage::Nest(nest) = stage else { continue };
        let table = |value: Value, position: &Expr| {
            let looked_up = position.any(&mut |atom| matches!(atom, Atom::Scalar(_)));
            memory(graph, value)
                .filter(|_| looked_up)
                .and_then(|memory| tables.iter().find(|table| table.memory == memory))
        };
        if nest.compute.reads().any(|(_, value, index)| table(value, &index[0]).is_some()) {
            let shared = nest.compute.rewrite(&mut |writer, value, index| {
                table(value, &index[0])?.read(graph, writer, &index[0], graph.values[value].dtype)
            });
            // The schedule names axes, so it holds only if they are the same.
            if shared.extents == nest.compute.extents && shared.axes == nest.compute.axes {
                nest.compute = shared;
                // Its scalars are numbered anew.
                nest.small_reads.clear();
            }
        }
    }
}
