//! Virtual and physical registers, and sets of them.

use std::ops::{BitAnd, BitOr, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    /// Holds scalar floats too, and masks where they have no registers of their own.
    Vector,
    Mask,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::General, Self::Vector, Self::Mask];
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

#[derive(Clone, Debug, Default)]
pub struct VRegSet(Vec<u64>);

impl VRegSet {
    pub fn contains(&self, VReg(bit): VReg) -> bool {
        self.0.get(bit as usize / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    /// Returns whether that changed the set.
    pub fn set(&mut self, vreg: VReg, present: bool) -> bool {
        let word = vreg.0 as usize / 64;
        let changes = self.contains(vreg) != present;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PReg(u8);

impl PReg {
    /// The most registers that one class may have.
    pub const PER_CLASS: u8 = 32;
    pub const COUNT: usize = Class::ALL.len() * Self::PER_CLASS as usize;

    pub fn new(class: Class, number: u8) -> Self {
        assert!(number < Self::PER_CLASS, "no class has a register {number}");
        Self(class as u8 * Self::PER_CLASS + number)
    }

    pub fn class(self) -> Class {
        Class::ALL[usize::from(self.0 / Self::PER_CLASS)]
    }

    /// Its number within its class.
    pub fn number(self) -> u8 {
        self.0 % Self::PER_CLASS
    }

    /// The register that comes so many later in its class.
    pub fn after(self, count: u8) -> Self {
        Self::new(self.class(), self.number() + count)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A bit for each [`PReg`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PRegSet(u128);

impl PRegSet {
    pub const EMPTY: Self = Self(0);

    pub fn all(class: Class) -> Self {
        Self(((1 << PReg::PER_CLASS) - 1) << PReg::new(class, 0).0)
    }

    pub fn contains(self, register: PReg) -> bool {
        self.0 >> register.0 & 1 == 1
    }

    pub fn insert(&mut self, register: PReg) {
        self.0 |= 1 << register.0;
    }

    pub fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn first(self) -> Option<PReg> {
        (self.0 != 0).then(|| PReg(self.0.trailing_zeros() as u8))
    }

    /// From the lowest number up.
    pub fn iter(mut self) -> impl Iterator<Item = PReg> {
        std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }
}

impl From<PReg> for PRegSet {
    fn from(register: PReg) -> Self {
        Self(1 << register.0)
    }
}

impl FromIterator<PReg> for PRegSet {
    fn from_iter<T: IntoIterator<Item = PReg>>(registers: T) -> Self {
        registers.into_iter().fold(Self::EMPTY, |set, register| set | register.into())
    }
}

impl BitOr for PRegSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for PRegSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for PRegSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The registers of one processor under one calling convention.
pub struct RegisterFile {
    /// Those that may hold values.
    pub available: PRegSet,
    /// Those that cost a save and a restore.
    pub preserved: PRegSet,
    /// Where a function leaves its result.
    pub result: PReg,
    /// The room that a spilled mask takes.
    pub mask_bytes: usize,
}

impl RegisterFile {
    /// The available registers of one class.
    pub fn of(&self, class: Class) -> PRegSet {
        self.available & PRegSet::all(class)
    }
}
