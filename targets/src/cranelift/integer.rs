//! Translates arithmetic on integers, and the operations on bytes, to CLIF.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use olc_ir::kernel::{Binary, ByteOp};

use super::translate::Translator;
use crate::error::{Error, Result};

const BLOCK: u8 = ByteOp::BLOCK as u8;

impl Translator<'_> {
    pub fn integer_binary(&mut self, op: Binary, a: clif::Value, b: clif::Value) -> Result<clif::Value> {
        if matches!(op, Binary::MulHigh | Binary::UMulHigh) && self.type_of(a).is_vector() {
            return Ok(self.high_products([a, b], op == Binary::MulHigh));
        }
        let ins = self.ins();
        Ok(match op {
            Binary::Add => ins.iadd(a, b),
            Binary::Sub => ins.isub(a, b),
            Binary::Mul => ins.imul(a, b),
            Binary::Div => ins.sdiv(a, b),
            Binary::Rem => ins.srem(a, b),
            Binary::UDiv => ins.udiv(a, b),
            Binary::URem => ins.urem(a, b),
            Binary::Min => ins.smin(a, b),
            Binary::Max => ins.smax(a, b),
            Binary::UMin => ins.umin(a, b),
            Binary::UMax => ins.umax(a, b),
            Binary::AddSat => ins.sadd_sat(a, b),
            Binary::SubSat => ins.ssub_sat(a, b),
            Binary::UAddSat => ins.uadd_sat(a, b),
            Binary::USubSat => ins.usub_sat(a, b),
            Binary::UAverage => ins.avg_round(a, b),
            Binary::MulHigh => ins.smulhi(a, b),
            Binary::UMulHigh => ins.umulhi(a, b),
            Binary::MulHighRound => ins.sqmul_round_sat(a, b),
            Binary::And => ins.band(a, b),
            Binary::Or => ins.bor(a, b),
            Binary::Xor => ins.bxor(a, b),
            Binary::Shl => ins.ishl(a, b),
            Binary::Shr => ins.sshr(a, b),
            Binary::UShr => ins.ushr(a, b),
            Binary::Scale => return Err(Error::not_legal(op)),
        })
    }

    /// Cranelift has the high half of a product only for scalars, so this picks it from the full ones.
    fn high_products(&mut self, factors: [clif::Value; 2], signed: bool) -> clif::Value {
        let ty = self.type_of(factors[0]);
        let size = ty.lane_type().bytes() as u8;
        let products = [false, true].map(|high| {
            let [a, b] = factors.map(|factor| self.widen(factor, high, signed));
            self.ins().imul(a, b)
        });
        self.shuffle_bytes(products, (0..2 * BLOCK).filter(|byte| byte & size != 0).collect(), ty)
    }

    pub fn widen(&mut self, vector: clif::Value, high: bool, signed: bool) -> clif::Value {
        let ins = self.ins();
        match (high, signed) {
            (false, false) => ins.uwiden_low(vector),
            (false, true) => ins.swiden_low(vector),
            (true, false) => ins.uwiden_high(vector),
            (true, true) => ins.swiden_high(vector),
        }
    }

    pub fn bytes(&mut self, op: ByteOp, operands: [clif::Value; 2]) -> clif::Value {
        let operand_type = if op == ByteOp::Narrow { types::I16X8 } else { types::I8X16 };
        let [a, b] = operands.map(|operand| self.cast(operand, operand_type));
        let zipped = |half: Range<u8>| half.flat_map(|byte| [byte, byte + BLOCK]).collect();
        match op {
            ByteOp::Greater => self.ins().icmp(IntCC::SignedGreaterThan, a, b),
            ByteOp::LookUp => self.ins().x86_pshufb(a, b),
            ByteOp::ZipLow => self.shuffle_bytes([a, b], zipped(0..BLOCK / 2), types::I8X16),
            ByteOp::ZipHigh => self.shuffle_bytes([a, b], zipped(BLOCK / 2..BLOCK), types::I8X16),
            ByteOp::Narrow => self.ins().snarrow(a, b),
        }
    }
}
