//! The function behind `Op::MissingFeature`, which goes by what the caller states or else asks the system.
//!
//! No register tells a program what its processor has: those that describe it trap outside a kernel.

use std::ffi::CStr;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value};
use olc_runtime::abi::ARM_NEON;
use olc_runtime::layout::Layout;

use super::features::{AuxiliaryBit, Feature, Queries, Test};
use crate::code::Code;
use crate::cranelift::{Cranelift, Writer};
use crate::error::Result;
use crate::isa::Isa;
use crate::platform::{Platform, System, no_machine_code};
use crate::relocation::Symbol;
use crate::system::SystemFunction;

const WORD_BYTES: usize = 8;

/// Compiles `uint32_t check(uint32_t *cache, const olc_context *context)`.
///
/// The cache holds the system's answer as `OLC_ARM_*` bits, and threads that race store the same value. The length
/// of SVE's vectors is read in every call, since each thread has its own and may change it.
pub fn compile(isa: &'static dyn Isa, features: &[Feature], platform: Platform) -> Result<Code> {
    Cranelift::new(platform, isa)?.compile_handwritten(&[I64, I64], I32, |w, args| {
        let [cache, context] = [args[0], args[1]];
        let judge = w.b.create_block();
        let known = w.b.append_block_param(judge, I32);
        let first_unstated = w.b.append_block_param(judge, I32);
        let mut check = Check { w, features, platform, judge };
        check.use_statement(context);
        check.use_system(cache);
        check.w.b.switch_to_block(judge);
        check.return_first_missing(known, first_unstated);
    })
}

/// Who has told which features there are.
#[derive(Clone, Copy)]
enum Witness {
    System,
    Caller,
}

struct Check<'a, 'w> {
    w: &'a mut Writer<'w>,
    features: &'a [Feature],
    platform: Platform,
    /// Takes the `OLC_ARM_*` bits, and the number by which their witness reports the first feature.
    judge: Block,
}

impl Check<'_, '_> {
    /// Goes to the judge with `known` if `cond` is not zero, and else carries on.
    fn judge_if(&mut self, cond: Value, known: Value, witness: Witness) {
        let first = self.first_number(witness);
        let next = self.w.b.create_block();
        self.w.b.ins().brif(cond, self.judge, &[known.into(), first.into()], next, &[]);
        self.w.b.switch_to_block(next);
    }

    fn judge(&mut self, known: Value, witness: Witness) {
        let first = self.first_number(witness);
        self.w.b.ins().jump(self.judge, &[known.into(), first.into()]);
    }

    /// See [`Target::shortcomings`](crate::Target::shortcomings).
    fn first_number(&mut self, witness: Witness) -> Value {
        let skipped = match witness {
            Witness::System => 0,
            Witness::Caller => self.features.len(),
        };
        self.w.b.ins().iconst(I32, 1 + skipped as i64)
    }

    /// Carries on only if `cond` is not zero.
    fn leave_unless(&mut self, cond: Value, otherwise: Block) {
        let next = self.w.b.create_block();
        self.w.b.ins().brif(cond, next, &[], otherwise, &[]);
        self.w.b.switch_to_block(next);
    }

    /// Carries on if the context is null, is too old to have `cpu_features`, or leaves that zero.
    fn use_statement(&mut self, context: Value) {
        let layout = Layout::new(WORD_BYTES).context;
        let field = layout.cpu_features;
        let silent = self.w.b.create_block();
        self.leave_unless(context, silent);
        let size = self.w.b.ins().load(I64, MemFlagsData::trusted(), context, layout.size.offset as i32);
        let end = (field.offset + field.bytes) as i64;
        let has_field = self.w.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, size, end);
        self.leave_unless(has_field, silent);
        let stated = self.w.b.ins().load(I64, MemFlagsData::trusted(), context, field.offset as i32);
        let known = self.w.b.ins().ireduce(I32, stated);
        self.judge_if(stated, known, Witness::Caller);
        self.w.b.ins().jump(silent, &[]);
        self.w.b.switch_to_block(silent);
    }

    /// Where nothing can be asked, the caller is taken to have stated no feature.
    fn use_system(&mut self, cache: Value) {
        let function = match self.platform.system {
            System::Linux => SystemFunction::GetAuxVal,
            System::MacOs | System::Ios => SystemFunction::SysctlByName,
            System::Windows => SystemFunction::IsProcessorFeaturePresent,
            System::BareMetal => {
                let none = self.w.b.ins().iconst(I32, 0);
                return self.judge(none, Witness::Caller);
            }
            System::AnyHost | System::Wasi => no_machine_code(),
        };
        let cached = self.w.b.ins().load(I32, MemFlagsData::trusted(), cache, 0);
        self.judge_if(cached, cached, Witness::System);
        if function.is_weak(self.platform) {
            let address = self.w.load_pointer(Symbol::System(function));
            let is_absent = self.w.b.ins().icmp_imm_u(IntCC::Equal, address, 0);
            let none = self.w.b.ins().iconst(I32, 0);
            self.judge_if(is_absent, none, Witness::Caller);
        }
        // This bit keeps an answer apart from an empty cache.
        let mut known = self.w.b.ins().iconst(I32, ARM_NEON as i64);
        for feature in self.features {
            let Test::Ask(queries) = feature.test() else { continue };
            let answer = self.ask(function, &queries);
            let with_it = self.w.b.ins().bor_imm_u(known, queries.stated as i64);
            known = self.w.b.ins().select(answer, with_it, known);
        }
        self.w.b.ins().store(MemFlagsData::trusted(), known, cache, 0);
        self.judge(known, Witness::System);
    }

    /// An integer that is zero unless the processor has the feature.
    fn ask(&mut self, function: SystemFunction, queries: &Queries) -> Value {
        match function {
            SystemFunction::GetAuxVal => {
                let AuxiliaryBit { entry, bit } = queries.linux;
                let entry = self.w.b.ins().iconst(I64, i64::from(entry));
                let address = self.w.load_pointer(Symbol::System(function));
                let capabilities = self.w.call(address, &[entry], I64);
                self.w.b.ins().band_imm_u(capabilities, 1_i64 << bit)
            }
            SystemFunction::IsProcessorFeaturePresent => {
                let number = self.w.b.ins().iconst(I32, i64::from(queries.windows));
                let address = self.w.load_pointer(Symbol::System(function));
                self.w.call(address, &[number], I32)
            }
            SystemFunction::SysctlByName if queries.is_on_every_mac && self.platform.is_on_a_mac() => {
                self.w.b.ins().iconst(I32, 1)
            }
            SystemFunction::SysctlByName => match queries.apple {
                Some(name) => self.sysctl(name),
                None => self.w.b.ins().iconst(I32, 0),
            },
        }
    }

    /// The value of an integer setting. The call fails if there is none of that name, and leaves the zero.
    fn sysctl(&mut self, name: &CStr) -> Value {
        let name = self.on_stack(name.to_bytes_with_nul());
        let value = self.on_stack(&0_u32.to_le_bytes());
        let size = self.on_stack(&(size_of::<u32>() as u64).to_le_bytes());
        let none = self.w.b.ins().iconst(I64, 0);
        let address = self.w.load_pointer(Symbol::System(SystemFunction::SysctlByName));
        self.w.call(address, &[name, value, size, none, none], I32);
        self.w.b.ins().load(I32, MemFlagsData::trusted(), value, 0)
    }

    /// The address of a copy of `bytes` in the frame.
    fn on_stack(&mut self, bytes: &[u8]) -> Value {
        let b = &mut self.w.b;
        let size = bytes.len().next_multiple_of(WORD_BYTES) as u32;
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size, WORD_BYTES.ilog2() as u8);
        let slot = b.create_sized_stack_slot(slot);
        let address = b.ins().stack_addr(I64, slot, 0);
        for (part, offset) in bytes.chunks(WORD_BYTES).zip((0..).step_by(WORD_BYTES)) {
            let mut word = [0; WORD_BYTES];
            word[..part.len()].copy_from_slice(part);
            let word = b.ins().iconst(I64, i64::from_le_bytes(word));
            b.ins().store(MemFlagsData::trusted(), word, address, offset);
        }
        address
    }

    /// Tests the features in order, so the length of vectors is read only once SVE is known to be there.
    fn return_first_missing(&mut self, known: Value, first_unstated: Value) {
        let done = self.w.b.create_block();
        let result = self.w.b.append_block_param(done, I32);
        for (feature, position) in self.features.iter().zip(0_i64..) {
            let (is_present, first) = match feature.test() {
                Test::Ask(queries) => {
                    (self.w.b.ins().band_imm_u(known, queries.stated as i64), first_unstated)
                }
                Test::VectorBytes(wanted) => {
                    let bytes = self.w.sve_vector_bytes();
                    let is_equal = self.w.b.ins().icmp_imm_u(IntCC::Equal, bytes, i64::from(wanted));
                    (is_equal, self.first_number(Witness::System))
                }
            };
            let number = self.w.b.ins().iadd_imm_s(first, position);
            let next = self.w.b.create_block();
            self.w.b.ins().brif(is_present, next, &[], done, &[number.into()]);
            self.w.b.switch_to_block(next);
        }
        let none = self.w.b.ins().iconst(I32, 0);
        self.w.b.ins().jump(done, &[none.into()]);
        self.w.b.switch_to_block(done);
        self.w.b.ins().return_(&[result]);
    }
}
