//! Lets look-ups in a table read the copy that a contraction has packed, so that it is stored once.

use olc_ir::graph::Constant;
use olc_ir::plan::{
    Buffer, BufferInfo, Buffers, Contraction, Copier, Nest, Op, PackedRead, Plan, Stage, Writer, kernels_mut,
};
use olc_ir::scalar::{Binary, Renaming, Scalar};
use olc_ir::{Atom, Axis, DType, Expr};

use super::blocking::Blocking;

/// A smaller table is kept twice, as whole rows are quicker to look up.
const LEAST_BYTES: usize = 256 << 10;

/// A constant that is packed whole, with each element in one place.
pub struct PackedTable {
    bytes: *const [u8],
    packed: Buffer,
    /// What an address in the table is made of, from the greatest stride.
    digits: Vec<Digit>,
    /// The address in the packed copy, and the point of the packing that stores it, in their axes.
    address: Expr,
    point: Vec<Expr>,
}

struct Digit {
    axis: Axis,
    stride: i64,
}

/// Where the bytes of a large constant are. Constants that share them differ only in type and shape.
fn bytes(buffer: &BufferInfo) -> Option<*const [u8]> {
    let Constant::Data(tensor) = buffer.constant()? else { return None };
    (tensor.bytes.len() >= LEAST_BYTES).then(|| std::ptr::from_ref(&tensor.bytes[..]))
}

impl PackedTable {
    pub fn new(buffers: &Buffers, blocking: &Blocking, packed: Buffer) -> Option<Self> {
        let body = blocking.body;
        let Op::Read(source, address) = body.op(blocking.read) else { return None };
        let bytes = bytes(&buffers[*source])?;
        let digit = |axis| Some(Digit { axis, stride: address.stride(axis)?.as_const()? });
        let mut digits: Vec<Digit> =
            body.extents.keys().filter(|&axis| address.uses(axis)).map(digit).collect::<Option<_>>()?;
        digits.sort_by_key(|digit| -digit.stride);
        let covered = digits.iter().rev().try_fold(1, |covered, digit| {
            (digit.stride == covered).then_some(covered * body.extents[digit.axis].as_const()?)
        })?;
        let is_whole = address.offset() == 0 && buffers[*source].elements == covered;
        is_whole.then(|| Self { bytes, packed, digits, address: blocking.address(), point: blocking.point() })
    }

    /// The element at `address` of the table, seen as `dtype`: its own type, or the bytes of its words.
    /// It adds its read of the packed copy to `reads`.
    fn read(
        &self,
        buffers: &Buffers,
        writer: &mut Writer,
        address: &Expr,
        dtype: DType,
        reads: &mut Vec<PackedRead>,
    ) -> Option<Scalar> {
        let own = buffers[self.packed].dtype;
        let parts = match (dtype, own) {
            (DType::U8, DType::U32) => 4,
            _ if dtype == own => 1,
            _ => return None,
        };
        let ranges = writer.ranges();
        let mut rest = ranges.simplify(&address.div_floor(parts));
        let mut positions = Renaming::default().axes;
        for &Digit { axis, stride } in &self.digits {
            positions[axis] = Some(ranges.simplify(&rest.div_floor(stride)));
            rest = ranges.simplify(&rest.modulo(stride));
        }
        let place = |expr: &Expr| {
            ranges.substitute(expr, &mut |atom| match *atom {
                Atom::Axis(axis) => positions[axis].clone(),
                _ => None,
            })
        };
        let packed = place(&self.address);
        let point = self.point.iter().map(place).collect();
        let shift = ranges.simplify(&address.modulo(parts)) * 8;
        let mut element = writer.read(buffers, self.packed, packed);
        reads.push(PackedRead { read: element, point });
        if parts > 1 {
            let shift = writer.push(Op::Index(shift), DType::I64);
            let shift = writer.push(Op::Cast(shift), own);
            element = writer.binary(Binary::Shr, element, shift);
        }
        Some(writer.push(Op::Cast(element), dtype))
    }
}

pub fn share(plan: &mut Plan, tables: &[PackedTable]) {
    let buffers = &plan.buffers;
    let table = |buffer: Buffer, address: &Expr| {
        let is_looked_up = address.any(&mut |atom| matches!(atom, Atom::Scalar(_)));
        let bytes = bytes(&buffers[buffer]).filter(|_| is_looked_up)?;
        tables.iter().find(|table| std::ptr::eq(table.bytes, bytes))
    };
    for stage in kernels_mut(&mut plan.steps).into_iter().flat_map(|kernel| &mut kernel.stages) {
        let Stage::Nest(nest) = stage else { continue };
        if nest.body.reads().any(|(_, buffer, address)| table(buffer, address).is_some()) {
            let mut look_ups = Vec::new();
            let (mut writer, index) = Writer::over(nest.body.shape());
            let mut copier = Copier::at(&nest.body, &index);
            writer.copy_stores(&mut copier, &mut |writer, buffer, address| {
                table(buffer, address)?.read(buffers, writer, address, buffers[buffer].dtype, &mut look_ups)
            });
            let (body, finishing) = writer.finish_renaming(nest.body.initial);
            let renaming = copier.into_renaming().then(&finishing);
            // The schedule names axes, so it holds only if they are the same.
            let is_same = |axis: Axis| renaming.axes[axis] == Some(axis.into()) || body.extents[axis] == 1;
            if body.extents == nest.body.extents && body.extents.keys().all(is_same) {
                nest.body = body;
                rename_scalars(nest, &renaming);
                nest.packed.extend(look_ups.into_iter().filter_map(|PackedRead { read, point }| {
                    let point = point.iter().map(|position| finishing.expr(position)).collect();
                    Some(PackedRead { read: finishing.scalars[read]?, point })
                }));
            }
        }
    }
}

fn rename_scalars(nest: &mut Nest, renaming: &Renaming) {
    let roles = nest.contraction.iter_mut().flat_map(|Contraction { fold, streamed, broadcast, .. }| {
        let partners = [&mut streamed.partner, &mut broadcast.partner].into_iter().flatten();
        [fold, &mut streamed.term, &mut broadcast.term].into_iter().chain(partners)
    });
    let folds = nest.microkernels.iter_mut().map(|choice| &mut choice.fold);
    for scalar in roles.chain(folds).chain(nest.packed.iter_mut().map(|packed| &mut packed.read)) {
        *scalar = renaming.scalars[*scalar].expect("only look-ups have changed");
    }
}
