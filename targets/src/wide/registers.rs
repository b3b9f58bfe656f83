//! Virtual and physical registers, and sets of them.

use std::ops::Range;

use iced_x86::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    /// Holds scalar floats too, and masks where they have no registers of their own.
    Vector,
    Mask,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::General, Self::Vector, Self::Mask];

    /// Its part of the numbering of [`PReg`]s.
    pub const fn numbers(self) -> Range<usize> {
        match self {
            Self::General => 0..16,
            Self::Vector => 16..48,
            Self::Mask => 48..PReg::COUNT,
        }
    }
}

/// A value in SSA form. The low two bits are its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VReg(u32);

impl VReg {
    pub fn new(index: usize, class: Class) -> Self {
        Self((index as u32) << 2 | class as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize >> 2
    }

    pub fn class(self) -> Class {
        Class::ALL[self.0 as usize & 3]
    }
}

#[derive(Clone, Default)]
pub struct VRegSet(Vec<u64>);

impl VRegSet {
    pub fn contains(&self, VReg(bit): VReg) -> bool {
        self.0.get(bit as usize / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    /// Returns whether that changed the set.
    pub fn set(&mut self, vreg: VReg, present: bool) -> bool {
        let (word, changes) = (vreg.0 as usize / 64, self.contains(vreg) != present);
        if changes {
            self.0.resize(self.0.len().max(word + 1), 0);
            self.0[word] ^= 1 << (vreg.0 % 64);
        }
        changes
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn iter(&self) -> impl Iterator<Item = VReg> {
        (0..).zip(&self.0).flat_map(|(index, &word)| ones(word).map(move |bit| VReg(index * 64 + bit)))
    }
}

fn ones(word: u64) -> impl Iterator<Item = u32> {
    let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros)
}

/// A register of the processor, numbered across all classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PReg(pub u8);

/// A bit for each [`PReg`].
pub type PRegSet = u64;

impl PReg {
    pub const COUNT: usize = 56;

    pub fn general(register: Register) -> Self {
        Self(register.number() as u8)
    }

    pub fn vector(number: u8) -> Self {
        Self(Class::Vector.numbers().start as u8 + number)
    }

    pub fn each(set: PRegSet) -> impl Iterator<Item = Self> {
        ones(set).map(|bit| Self(bit as u8))
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn bit(self) -> PRegSet {
        1 << self.0
    }

    pub fn class(self) -> Class {
        Class::ALL.into_iter().find(|class| self.index() < class.numbers().end).unwrap_or(Class::Mask)
    }

    /// The name of its low `bytes`.
    pub fn name(self, bytes: u8) -> Register {
        let number = self.index() - self.class().numbers().start;
        let first = match (self.class(), bytes) {
            // `ah` to `bh` lie between `bl` and `spl`.
            (Class::General, 1) if number >= 4 => Register::AH,
            (Class::General, 1) => Register::AL,
            (Class::General, 2) => Register::AX,
            (Class::General, 4) => Register::EAX,
            (Class::General, _) => Register::RAX,
            (Class::Vector, 16) => Register::XMM0,
            (Class::Vector, 32) => Register::YMM0,
            (Class::Vector, _) => Register::ZMM0,
            (Class::Mask, _) => Register::K0,
        };
        first + number as u32
    }
}
