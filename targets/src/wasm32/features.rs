//! What an engine may make of relaxed SIMD, and the code that finds out.
//!
//! Each relaxed instruction has several allowed meanings, and an engine keeps to one. A feature is a meaning that
//! olc's code relies on, so it is tested by running the instruction on operands that tell the meanings apart.

use wasm_encoder::Instruction::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `relaxed_madd` rounds once.
    FusedMultiplyAdd,
    /// `relaxed_dot_i8x16_i7x16_add_s` takes its second operand as unsigned bytes, and never saturates.
    UnsignedDot,
}

fn repeated(lane: u32) -> Instruction<'static> {
    V128Const((u128::MAX / u128::from(u32::MAX) * u128::from(lane)) as i128)
}

impl Feature {
    /// What a message says that a processor lacks.
    pub fn name(self) -> &'static str {
        match self {
            Self::FusedMultiplyAdd => "a relaxed multiply-add that rounds once",
            Self::UnsignedDot => "a relaxed dot product that is exact for unsigned bytes",
        }
    }

    /// Whether it is about the meaning of this instruction.
    pub fn concerns(self, instruction: &Instruction) -> bool {
        match self {
            Self::FusedMultiplyAdd => matches!(instruction, F32x4RelaxedMadd | F64x2RelaxedMadd),
            Self::UnsignedDot => matches!(instruction, I32x4RelaxedDotI8x16I7x16AddS),
        }
    }

    /// Instructions that give 1 if the engine has the feature, and else 0.
    fn test(self) -> [Instruction<'static>; 7] {
        let (operands, instruction, expected) = match self {
            Self::FusedMultiplyAdd => {
                let operands = [1.0 + f32::EPSILON, 1.0 - f32::EPSILON, -1.0].map(f32::to_bits);
                (operands, F32x4RelaxedMadd, (-f32::EPSILON * f32::EPSILON).to_bits())
            }
            Self::UnsignedDot => {
                let signed = u32::from_le_bytes([i8::MIN as u8; 4]);
                let sum = 4 * i32::from(i8::MIN) * i32::from(u8::MAX);
                ([signed, u32::MAX, 0], I32x4RelaxedDotI8x16I7x16AddS, sum as u32)
            }
        };
        let [a, b, c] = operands.map(repeated);
        [a, b, c, instruction, repeated(expected), I32x4Eq, I32x4AllTrue]
    }
}

/// Instructions that give what [`Op::MissingFeature`](olc_ir::kernel::Op::MissingFeature) does.
pub fn first_missing(features: &[Feature]) -> Vec<Instruction<'static>> {
    let mut code = vec![I32Const(0)];
    for (position, feature) in features.iter().enumerate().rev() {
        code.push(I32Const(position as i32 + 1));
        code.extend(feature.test());
        code.push(Select);
    }
    code
}
