//! Lowers scalar integer division. A constant divisor becomes shifts or a multiplication by its
//! reciprocal, after Granlund and Montgomery, "Division by invariant integers using multiplication".

use iced_x86::Mnemonic::{self, Add, Div, Idiv, Imul, Mul, Neg, Sar, Shr, Sub};
use iced_x86::Register::{RAX, RDX};
use olc_ir::kernel::{Binary, Value};

use super::Lowering;
use crate::regalloc::{Purpose, Role};
use crate::x86::inst::{Arg, Reg, Shape};
use crate::x86::registers;

/// What an instruction leaves in `rax` and `rdx`.
struct DoubleWord {
    low: Reg,
    high: Reg,
}

impl Lowering<'_> {
    pub(super) fn divide(&mut self, op: Binary, a: Value, b: Value) -> Reg {
        let signed = matches!(op, Binary::Div | Binary::Rem);
        let wants_quotient = matches!(op, Binary::Div | Binary::UDiv);
        let n = self.reg(a);
        let Some(divisor) = self.values.known(b).filter(|&divisor| divisor != 0) else {
            let high = match signed {
                true => self.shifted(Sar, n, u32::from(n.bytes) * 8 - 1),
                false => self.integer(n.shape(), 0),
            };
            let divisor = self.reg(b);
            let DoubleWord { low: quotient, high: remainder } =
                self.double_word(if signed { Idiv } else { Div }, n, Some(high), divisor);
            return if wants_quotient { quotient } else { remainder };
        };

        // One set of formulas serves both widths, on 64 bits.
        let quotient = match (signed, n.bytes) {
            (true, 8) => self.signed_quotient(n, divisor),
            (false, 8) => self.unsigned_quotient(n, divisor as u64),
            (true, _) => {
                let wide = self.extended(n, true);
                self.signed_quotient(wide, divisor)
            }
            (false, _) => {
                let wide = self.extended(n, false);
                self.unsigned_quotient(wide, u64::from(divisor as u32))
            }
        };
        let quotient = quotient.sized(n.bytes);
        if wants_quotient {
            return quotient;
        }
        let whole = self.multiply(quotient, divisor);
        self.update(Sub, n, &[whole.into()])
    }

    fn signed_quotient(&mut self, n: Reg, divisor: i64) -> Reg {
        let magnitude = divisor.unsigned_abs();
        let log = ceil_log2(magnitude);
        let sign = self.shifted(Sar, n, 63);
        let quotient = if magnitude == 1 {
            n
        } else if magnitude.is_power_of_two() {
            let bias = self.shifted(Shr, sign, 64 - log);
            let biased = self.update(Add, bias, &[n.into()]);
            self.shifted(Sar, biased, log)
        } else {
            let high = self.high_product(Imul, n, (1 << (63 + log)) / u128::from(magnitude) + 1);
            let sum = self.update(Add, high, &[n.into()]);
            let floor = self.shifted(Sar, sum, log - 1);
            self.update(Sub, floor, &[sign.into()])
        };
        if divisor < 0 { self.update(Neg, quotient, &[]) } else { quotient }
    }

    fn unsigned_quotient(&mut self, n: Reg, divisor: u64) -> Reg {
        let log = ceil_log2(divisor);
        if divisor.is_power_of_two() {
            return self.shifted(Shr, n, log);
        }
        let divisor = u128::from(divisor);
        let high = self.high_product(Mul, n, (((1 << log) - divisor) << 64) / divisor + 1);
        let rest = self.update(Sub, n, &[high.into()]);
        let half = self.shifted(Shr, rest, 1);
        let mean = self.update(Add, half, &[high.into()]);
        self.shifted(Shr, mean, log - 1)
    }

    fn shifted(&mut self, mnemonic: Mnemonic, x: Reg, count: u32) -> Reg {
        self.update(mnemonic, x, &[Arg::Imm(count.into())])
    }

    /// The upper half of `n` times the low 64 bits of `factor`.
    fn high_product(&mut self, mnemonic: Mnemonic, n: Reg, factor: u128) -> Reg {
        let factor = self.integer(Shape::R64, factor as i64);
        self.double_word(mnemonic, factor, None, n).high
    }

    /// Adds an instruction that works on `rdx:rax`.
    fn double_word(&mut self, mnemonic: Mnemonic, low: Reg, high: Option<Reg>, operand: Reg) -> DoubleWord {
        let rax = self.fresh(low.shape());
        let rdx = self.fresh(low.shape());
        let [first, second] = [RAX, RDX].map(registers::general);
        let inputs =
            [(low, Role::UseIn(first))].into_iter().chain(high.map(|high| (high, Role::UseIn(second))));
        let fixed = inputs.chain([(rax, Role::DefIn(first)), (rdx, Role::DefIn(second))]);
        let fixed = fixed.map(|(reg, role)| Arg::Implicit(reg.vreg, role));
        self.push(Purpose::Value, mnemonic, fixed.chain([operand.into()]));
        DoubleWord { low: rax, high: rdx }
    }
}

fn ceil_log2(x: u64) -> u32 {
    u64::BITS - (x - 1).leading_zeros()
}
