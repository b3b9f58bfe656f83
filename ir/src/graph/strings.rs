//! The fixed strings of a graph, and the hash of a string.

use crate::Sym;

/// The strings that a model holds, each ended by a NUL.
#[derive(Clone, Debug)]
pub struct Text {
    /// Where the first byte lies during a run.
    pub address: Sym,
    pub bytes: Vec<u8>,
}

/// The constants of [`text_hash`].
pub const HASH_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
pub const HASH_PRIME: u64 = 0x100_0000_01b3;

/// The 64-bit FNV-1a hash of a string's bytes and its NUL.
pub fn text_hash(string: &[u8]) -> u64 {
    string
        .iter()
        .chain(&[0])
        .fold(HASH_BASIS, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(HASH_PRIME))
}
