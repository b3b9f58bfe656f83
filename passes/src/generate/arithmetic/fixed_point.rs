//! Emits the saturating and rounding operations on integers of 8 and 16 bits.

use olc_ir::DType;
use olc_ir::graph::Binary as GraphBinary;
use olc_ir::kernel::{Binary, Builder, Value};

use super::lanes::{lane_bits, wrap};

/// One instruction where `dtype` fills its lane, and else plain arithmetic in the room that the lane has.
pub fn emit(b: &mut Builder, op: GraphBinary, dtype: DType, x: Value, y: Value) -> Value {
    if lane_bits(b, x) == dtype.bits() {
        let [signed, unsigned] = match op {
            GraphBinary::AddSat => [Binary::AddSat, Binary::UAddSat],
            GraphBinary::SubSat => [Binary::SubSat, Binary::USubSat],
            GraphBinary::Average => [Binary::UAverage; 2],
            GraphBinary::MulHigh => [Binary::MulHigh, Binary::UMulHigh],
            _ => [Binary::MulHighRound; 2],
        };
        return b.binary(if dtype.is_signed() { signed } else { unsigned }, x, y);
    }
    let (wide, bias, shift) = match op {
        GraphBinary::AddSat | GraphBinary::SubSat => {
            let wide = b.binary(if op == GraphBinary::AddSat { Binary::Add } else { Binary::Sub }, x, y);
            let raised = b.binary_imm(Binary::Max, wide, dtype.range().0 as i64);
            return b.binary_imm(Binary::Min, raised, dtype.range().1 as i64);
        }
        GraphBinary::Average => (b.add(x, y), 1, 1),
        GraphBinary::MulHigh => (b.mul(x, y), 0, 16),
        _ => (b.mul(x, y), 1 << 14, 15),
    };
    let biased = b.binary_imm(Binary::Add, wide, bias);
    let shifted = b.binary_imm(if dtype.is_signed() { Binary::Shr } else { Binary::UShr }, biased, shift);
    if op == GraphBinary::MulHighRound { wrap(b, dtype, shifted) } else { shifted }
}
