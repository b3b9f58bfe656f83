//! Lowers the operations on the bytes of vectors.

use iced_x86::Mnemonic::*;
use olc_ir::kernel::{ByteOp, Value};

use super::Lowering;
use crate::x86::inst::{Reg, Shape};

impl Lowering<'_> {
    pub(super) fn bytes(&mut self, op: ByteOp, a: Value, b: Value) -> Reg {
        match op {
            ByteOp::Greater if self.avx512 => {
                // The next instruction consumes the mask, so its 64 bits need not widen the function's spills.
                let inputs = [self.reg(a).into(), self.source(Vpcmpgtb, b)];
                let mask = self.compute(Vpcmpgtb, Shape::K, &inputs);
                self.compute(Vpmovm2b, self.vector, &[mask.into()])
            }
            ByteOp::Greater => self.binary(Vpcmpgtb, a, b),
            ByteOp::LookUp => self.binary(Vpshufb, a, b),
            ByteOp::ZipLow => self.binary(Vpunpcklbw, a, b),
            ByteOp::ZipHigh => self.binary(Vpunpckhbw, a, b),
            ByteOp::Narrow => self.binary(Vpacksswb, a, b),
        }
    }
}
