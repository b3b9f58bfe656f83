//! A thread's rounding, flushing of subnormals and floating-point traps: MXCSR on x86-64, FPCR on AArch64.

use core::ffi::c_void;

use crate::abi::TaskFn;

/// The control bits of the register, without its record of past exceptions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FloatMode(pub(super) u32);

impl FloatMode {
    /// That of this thread.
    pub(crate) fn current() -> Self {
        Self(register::read() & register::CONTROL)
    }

    /// Runs a task in this mode, and leaves the thread in the mode that it had.
    ///
    /// # Safety
    ///
    /// The task must be sound to run with these arguments.
    pub(crate) unsafe fn run(self, task: TaskFn, closure: *mut c_void, index: usize, worker: usize) {
        let own = register::read();
        let differs = own & register::CONTROL != self.0;
        // SAFETY: both values were read from the register, and only the task does arithmetic in between.
        unsafe {
            if differs {
                register::write(self.0);
            }
            task(closure, index, worker);
            if differs {
                register::write(own);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use core::arch::asm;

    pub const CONTROL: u32 = !0x3f;

    pub fn read() -> u32 {
        let mut bits = 0;
        // SAFETY: it writes only `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    pub unsafe fn write(bits: u32) {
        // SAFETY: the caller sets no reserved bit.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use core::arch::asm;

    pub const CONTROL: u32 = !0;

    pub fn read() -> u32 {
        let bits: u64;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits as u32
    }

    pub unsafe fn write(bits: u32) {
        // SAFETY: the caller sets no reserved bit.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(bits), options(nostack, preserves_flags)) };
    }
}

/// No model is compiled for any other architecture.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub const CONTROL: u32 = 0;

    pub fn read() -> u32 {
        0
    }

    pub unsafe fn write(_bits: u32) {}
}
