//! Checks that a function uses only what one machine has.

use cranelift_entity::EntitySet;

use super::print::quote;
use super::{Access, Binary, Elem, Function, Op, Saturate, Stmt, Type, Unary, Value};
use crate::{DType, Machine};

/// Accepts what legalisation leaves: each optional operation only where `machine` has its capability, and
/// never
///
/// - the `BF16` format or `RoundBF16`;
/// - a `LoadSplat` or `Gather` of a scalar, or of a format that is narrower than its lanes;
/// - an integer division of vectors;
/// - a shift of narrow lanes by anything but one constant.
///
/// The error quotes the first statement that is not legal.
pub fn verify_legal(function: &Function, machine: &Machine) -> Result<(), String> {
    if function.vector_bits > machine.vector_bits {
        return Err(format!("the machine has no vectors of {} bits", function.vector_bits));
    }
    let mut rules = Rules { machine, constants: EntitySet::new() };
    let mut illegal = None;
    function.body.walk(&mut |stmt| {
        if !rules.allow(function, stmt) {
            illegal.get_or_insert(stmt);
        }
    });
    illegal.map_or(Ok(()), |stmt| Err(format!("`{}` is not legal for the machine", quote(function, stmt))))
}

struct Rules<'a> {
    machine: &'a Machine,
    /// The values so far that are the same constant in every lane.
    constants: EntitySet<Value>,
}

impl Rules<'_> {
    fn allow(&mut self, function: &Function, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, Op::Const(_)) => {
                self.constants.insert(*value);
                true
            }
            Stmt::Let(value, op) => self.allow_op(op, function.types[*value]),
            Stmt::Store(access, _) => self.allow_access(access),
            Stmt::StoreChannels(access, _) => self.machine.channels && self.allow_access(access),
            Stmt::Prefetch { .. } => self.machine.prefetch,
            Stmt::Call { .. } | Stmt::Callback { .. } | Stmt::Parallel { .. } => self.machine.calls,
            Stmt::StoreBlocks(..)
            | Stmt::StorePointer { .. }
            | Stmt::For { .. }
            | Stmt::Repeat { .. }
            | Stmt::If { .. }
            | Stmt::Return(_) => true,
        }
    }

    fn allow_access(&self, access: &Access) -> bool {
        self.machine.converts(access.format) && (access.mask.is_none() || self.machine.masks(access.format))
    }

    fn allow_op(&self, op: &Op, ty: Type) -> bool {
        let machine = self.machine;
        match *op {
            Op::Load(ref access) => self.allow_access(access),
            Op::LoadSplat(ref access) => ty.is_vector() && access.format.bytes() == ty.elem.dtype().bytes(),
            Op::Gather(ref access, _) => {
                machine.gather && ty.is_vector() && access.format.bytes() == 4 && self.allow_access(access)
            }
            Op::LoadChannel(ref access, _) => machine.channels && self.allow_access(access),
            Op::Matrix(dot, ..) => machine.matrices.contains(&dot),
            Op::Permute(..) => machine.permute,
            Op::PackBytes(saturate, _) => {
                machine.packs_bytes.iter().any(|&own| Saturate::to(own) == saturate)
            }
            Op::Fma(..) => machine.fma,
            Op::Dot(dot, ..) => machine.has_dot(dot),
            Op::Unary(Unary::RoundF16, _) => machine.converts(DType::F16),
            Op::Unary(Unary::RoundBF16, _) => machine.converts(DType::BF16),
            Op::Binary(Binary::Scale, ..) => machine.scale,
            Op::Binary(Binary::Div | Binary::Rem | Binary::UDiv | Binary::URem, ..) => {
                ty.elem.is_float() || !ty.is_vector()
            }
            Op::Binary(Binary::Mul | Binary::Shl | Binary::Shr | Binary::UShr, ..)
                if ty.elem == Elem::I8 && !machine.multiplies_bytes =>
            {
                false
            }
            Op::Binary(Binary::Shl | Binary::Shr | Binary::UShr, _, count) => {
                (machine.permute && !ty.elem.is_narrow()) || !ty.is_vector() || self.constants.contains(count)
            }
            Op::Libm(..) | Op::DataAddress(_) | Op::WeightsAddress | Op::MissingFeature(_) => machine.calls,
            _ => true,
        }
    }
}
