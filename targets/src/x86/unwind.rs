//! Describes a prologue to Windows, which walks the stack by tables and not by frame pointers.

use iced_x86::Register;

/// An `UNWIND_INFO` being written. Each step is added with the offset at which its instruction ends.
#[derive(Default)]
pub struct Unwind {
    /// The codes of the latest step come first.
    codes: Vec<u8>,
    prologue_bytes: u8,
    /// The frame register, and above it how far that points into the frame.
    frame: u8,
}

impl Unwind {
    pub fn push(&mut self, end: usize, register: Register) {
        self.step(end, 0, register.number() as u8, None);
    }

    pub fn allocate(&mut self, end: usize, bytes: i32) {
        match bytes {
            0 => {}
            ..=128 => self.step(end, 2, (bytes / 8 - 1) as u8, None),
            _ => self.step(end, 1, 0, Some((bytes / 8) as u16)),
        }
    }

    /// `register` has been set to `rsp + offset`. The frame starts at that `rsp`, which may now move freely.
    pub fn set_frame(&mut self, end: usize, register: Register, offset: i32) {
        self.frame = register.number() as u8 | ((offset / 16) as u8) << 4;
        self.step(end, 3, 0, None);
    }

    /// A general or a vector register has been stored at an offset from the start of the frame.
    pub fn save(&mut self, end: usize, register: Register, offset: i32) {
        let operation = if register.is_xmm() { 8 } else { 4 };
        self.step(end, operation, register.number() as u8, Some((offset / register.size() as i32) as u16));
    }

    fn step(&mut self, end: usize, operation: u8, info: u8, operand: Option<u16>) {
        self.prologue_bytes = end.try_into().expect("a prologue is short");
        let operand = operand.into_iter().flat_map(u16::to_le_bytes);
        self.codes.splice(..0, [self.prologue_bytes, operation | info << 4].into_iter().chain(operand));
    }

    pub fn finish(self) -> Vec<u8> {
        const VERSION: u8 = 1;
        let header = [VERSION, self.prologue_bytes, (self.codes.len() / 2) as u8, self.frame];
        let mut bytes = [&header, &self.codes[..]].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    }
}
