//! Finds the shortest encoding of a mnemonic that takes some operands and that a target has.

use std::sync::LazyLock;

use iced_x86::{
    Code, CpuidFeature, EncodingKind, Instruction, Mnemonic, OpCodeInfo, OpCodeOperandKind as Slot, OpKind,
    Register,
};

use super::features::Feature;

/// An argument of an instruction, once its registers are known.
#[derive(Clone, Copy, Debug)]
pub enum MachineArg {
    Reg(Register),
    Mem(Memory),
    Imm(i64),
}

/// `base + index * scale + offset`. With `RIP` as its base, it is an offset into the constant pool.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub base: Register,
    pub index: Register,
    pub scale: u8,
    pub offset: i32,
    /// The size of what is read or written, or 0 if only the address counts.
    pub bytes: u8,
    pub broadcast: bool,
}

impl Memory {
    pub fn at(base: Register, offset: i32, bytes: u8) -> Self {
        Self { base, index: Register::None, scale: 1, offset, bytes, broadcast: false }
    }
}

/// An AVX-512 write mask. Lanes that are off become zero, or else keep their value.
#[derive(Clone, Copy, Debug)]
pub struct WriteMask<R> {
    pub register: R,
    pub zeroing: bool,
}

/// The encodings of each mnemonic, shortest first.
static FORMS: LazyLock<Vec<Vec<&OpCodeInfo>>> = LazyLock::new(|| {
    let mut forms = vec![Vec::new(); Mnemonic::values().len()];
    for form in Code::values().filter(|&code| code != Code::Retnw).map(Code::op_code) {
        if form.is_instruction() && form.mode64() {
            forms[form.mnemonic() as usize].push(form);
        }
    }
    for list in &mut forms {
        list.sort_by_key(|form| {
            let extra = |&slot| match slot {
                Slot::r32_opcode | Slot::r64_opcode => 0,
                Slot::imm32 | Slot::imm32sex64 => 4,
                Slot::imm64 => 8,
                _ => 1,
            };
            (form.encoding() == EncodingKind::EVEX, form.op_kinds().iter().map(extra).sum::<u32>())
        });
    }
    forms
});

/// Whether the AVX-512 form of an instruction can repeat one element of memory in every lane.
pub fn can_broadcast(mnemonic: Mnemonic) -> bool {
    FORMS[mnemonic as usize].iter().any(|form| form.can_broadcast())
}

/// The instructions of one target.
pub struct InstructionSet {
    enabled: Vec<bool>,
}

impl InstructionSet {
    pub fn new(features: &[Feature]) -> Self {
        use CpuidFeature::{CMOV, CPUID, INTEL186, INTEL386, INTEL8086, SSE, X64};
        let mut enabled = vec![false; CpuidFeature::values().len()];
        let optional = features.iter().map(|feature| feature.enables);
        for feature in optional.chain([INTEL8086, INTEL186, INTEL386, X64, CMOV, CPUID, SSE]) {
            enabled[feature as usize] = true;
        }
        Self { enabled }
    }

    pub fn select(
        &self,
        mnemonic: Mnemonic,
        operands: &[MachineArg],
        mask: Option<WriteMask<Register>>,
    ) -> Option<Instruction> {
        FORMS[mnemonic as usize].iter().find_map(|form| {
            let usable = form.op_kinds().len() == operands.len()
                && (mask.is_none() || form.can_use_op_mask_register())
                && operands.iter().zip(form.op_kinds()).all(|(operand, &slot)| fits(form, slot, operand))
                && form.code().cpuid_features().iter().all(|&feature| self.enabled[feature as usize]);
            if usable { instantiate(form, operands, mask) } else { None }
        })
    }
}

fn fits(form: &OpCodeInfo, slot: Slot, operand: &MachineArg) -> bool {
    use Slot::*;
    let reachable = |register: Register| register.number() < 16 || form.encoding() == EncodingKind::EVEX;
    match *operand {
        MachineArg::Imm(value) => immediate_kind(slot, value).is_some(),
        MachineArg::Reg(register) => match slot {
            r8_reg | r8_or_mem => register.is_gpr8(),
            r16_reg | r16_or_mem => register.is_gpr16(),
            r32_reg | r32_rm | r32_opcode | r32_vvvv | r32_or_mem => register.is_gpr32(),
            r64_reg | r64_rm | r64_opcode | r64_vvvv | r64_or_mem => register.is_gpr64(),
            k_reg | k_rm | k_vvvv | k_or_mem => register.is_k(),
            xmm_reg | xmm_rm | xmm_vvvv | xmm_is4 | xmm_or_mem => register.is_xmm() && reachable(register),
            ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 | ymm_or_mem => register.is_ymm() && reachable(register),
            zmm_reg | zmm_rm | zmm_vvvv | zmm_or_mem => register.is_zmm(),
            _ => false,
        },
        MachineArg::Mem(memory) => {
            let is_memory = match slot {
                mem | r8_or_mem | r16_or_mem | r32_or_mem | r64_or_mem | k_or_mem => true,
                xmm_or_mem | ymm_or_mem | zmm_or_mem => true,
                mem_vsib32y => memory.index.is_ymm() && reachable(memory.index),
                mem_vsib32z => memory.index.is_zmm(),
                _ => false,
            };
            let size = if memory.broadcast { form.broadcast_memory_size() } else { form.memory_size() };
            is_memory && (memory.bytes == 0 || size.size() == usize::from(memory.bytes))
        }
    }
}

fn immediate_kind(slot: Slot, value: i64) -> Option<OpKind> {
    let (kind, fits) = match slot {
        Slot::imm8 => (OpKind::Immediate8, u8::try_from(value).is_ok()),
        Slot::imm8sex32 => (OpKind::Immediate8to32, i8::try_from(value).is_ok()),
        Slot::imm8sex64 => (OpKind::Immediate8to64, i8::try_from(value).is_ok()),
        Slot::imm32 => (OpKind::Immediate32, i32::try_from(value).is_ok() || u32::try_from(value).is_ok()),
        Slot::imm32sex64 => (OpKind::Immediate32to64, i32::try_from(value).is_ok()),
        Slot::imm64 => (OpKind::Immediate64, true),
        _ => return None,
    };
    fits.then_some(kind)
}

fn instantiate(
    form: &OpCodeInfo,
    operands: &[MachineArg],
    mask: Option<WriteMask<Register>>,
) -> Option<Instruction> {
    let mut instruction = Instruction::default();
    instruction.set_code(form.code());
    for (position, &operand) in (0..).zip(operands) {
        match operand {
            MachineArg::Reg(register) => {
                instruction.set_op_kind(position, OpKind::Register);
                instruction.set_op_register(position, register);
            }
            MachineArg::Imm(value) => {
                instruction.set_op_kind(position, immediate_kind(form.op_kind(position), value)?);
                instruction.set_immediate_i64(position, value);
            }
            MachineArg::Mem(memory) => {
                instruction.set_op_kind(position, OpKind::Memory);
                instruction.set_memory_base(memory.base);
                instruction.set_memory_index(memory.index);
                instruction.set_memory_index_scale(memory.scale.into());
                instruction.set_memory_displacement64(i64::from(memory.offset) as u64);
                // The encoder widens a one-byte displacement that does not fit.
                instruction.set_memory_displ_size((memory.offset != 0).into());
                instruction.set_is_broadcast(memory.broadcast);
            }
        }
    }
    if let Some(mask) = mask {
        instruction.set_op_mask(mask.register);
        instruction.set_zeroing_masking(mask.zeroing);
    }
    Some(instruction)
}
