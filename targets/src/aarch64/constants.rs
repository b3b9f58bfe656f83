//! The values that are made again wherever a register is to hold them, and so are never spilled.

use rustc_hash::FxHashMap;

use super::forms::Size;
use super::inst::Body;
use crate::regalloc::{Class, VReg};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Integer(u64, Size),
    /// The address so many bytes into the stack slots.
    Slots(i32),
    /// The bytes of a whole register.
    Vector(Vec<u8>),
    Predicate(Vec<u8>),
}

/// How a register gets a constant.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Integer(u64, Size),
    Slots(i32),
    /// The same byte throughout a vector.
    Bytes(u8),
    AllTrue,
    /// From this offset in the pool.
    Pool(usize),
}

#[derive(Default)]
pub struct Constants {
    vregs: FxHashMap<Constant, VReg>,
    sources: FxHashMap<VReg, Source>,
}

impl Constants {
    pub fn vreg(&mut self, body: &mut Body, constant: Constant) -> VReg {
        *self.vregs.entry(constant).or_insert_with_key(|constant| {
            let (class, source) = match *constant {
                Constant::Integer(bits, size) => (Class::General, Source::Integer(bits, size)),
                Constant::Slots(offset) => (Class::General, Source::Slots(offset)),
                Constant::Vector(ref bytes) if is_uniform(bytes) => (Class::Vector, Source::Bytes(bytes[0])),
                Constant::Vector(ref bytes) => (Class::Vector, pooled(body, bytes)),
                Constant::Predicate(ref bytes) if bytes.iter().all(|&byte| byte == u8::MAX) => {
                    (Class::Mask, Source::AllTrue)
                }
                Constant::Predicate(ref bytes) => (Class::Mask, pooled(body, bytes)),
            };
            let vreg = body.fresh(class);
            body.constants.set(vreg, true);
            self.sources.insert(vreg, source);
            vreg
        })
    }

    pub fn source(&self, vreg: VReg) -> Option<Source> {
        self.sources.get(&vreg).copied()
    }
}

fn is_uniform(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == bytes[0])
}

fn pooled(body: &mut Body, bytes: &[u8]) -> Source {
    let start = body.pool.len().next_multiple_of(bytes.len());
    body.pool.resize(start, 0);
    body.pool.extend(bytes);
    Source::Pool(start)
}
