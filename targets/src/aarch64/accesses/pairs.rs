//! Merges the loads of neighbouring vectors into one instruction, and the stores likewise.

use smallvec::smallvec;

use super::room::Room;
use crate::aarch64::encode::Mode;
use crate::aarch64::forms::memory::{LDP_Q, LDR_Q, STP_Q, STR_Q};
use crate::aarch64::immediates::is_pair_offset;
use crate::aarch64::inst::Inst;

const VECTOR_BYTES: i64 = 16;
/// How many instructions are searched for a neighbour.
const WINDOW: usize = 24;
/// The second vector of a pair, and the pair that is still in use.
const EARLY_ROOM: isize = 3;

/// The instruction for both, if they have the same form and touch neighbouring vectors.
fn paired(a: &Inst, b: &Inst) -> Option<Inst> {
    let is_alike = a.form == b.form && b.mode == Mode::Offset && a.registers[1].vreg == b.registers[1].vreg;
    if !is_alike {
        return None;
    }
    let [low, high] = if a.immediates[0] < b.immediates[0] { [a, b] } else { [b, a] };
    let offset = low.immediates[0];
    let fits = high.immediates[0] == offset + VECTOR_BYTES && is_pair_offset(offset, VECTOR_BYTES);
    fits.then(|| Inst {
        form: if a.form == LDR_Q { LDP_Q } else { STP_Q },
        registers: smallvec![low.registers[0], high.registers[0], low.registers[1]],
        ..low.clone()
    })
}

/// A pair of loads stands where the first did, and a pair of stores where the second did. Either way one vector
/// lives longer, so there must be room for it. Loads that `must_be_early` need room for the pair to move up too.
pub fn merge(insts: &mut Vec<Inst>, room: &mut Room, must_be_early: bool) {
    let mut kept = vec![true; insts.len()];
    for first in 0..insts.len() {
        let own = &insts[first];
        let is_load = own.form == LDR_Q;
        if !kept[first] || !(is_load || own.form == STR_Q) || own.mode != Mode::Offset {
            continue;
        }
        for second in (first + 1..insts.len().min(first + WINDOW)).filter(|&second| kept[second]) {
            let other = &insts[second];
            if let Some(pair) = paired(own, other) {
                let can_be_early = room.has(first, EARLY_ROOM) || !must_be_early || !is_load;
                if can_be_early && room.take(if is_load { first..second } else { first + 1..second + 1 }, 1) {
                    let [stays, goes] = if is_load { [first, second] } else { [second, first] };
                    insts[stays] = pair;
                    kept[goes] = false;
                }
                break;
            } else if other.form.is_store() || (other.form.is_load() && !is_load) {
                break;
            }
        }
    }
    room.retain(&kept);
    let mut kept = kept.into_iter();
    insts.retain(|_| kept.next() == Some(true));
}
