//! Where the live values are at one point of a function.

use super::allocation::{Place, Slot};
use super::registers::{PReg, PRegSet, VReg, VRegSet};

/// Each value is in at most one register, and in its slot if it is in none.
#[derive(Clone)]
pub struct State {
    holders: [Option<VReg>; PReg::COUNT],
    pub occupied: PRegSet,
    /// The values that their slots hold.
    pub stored: VRegSet,
}

impl Default for State {
    fn default() -> Self {
        Self { holders: [None; PReg::COUNT], occupied: PRegSet::EMPTY, stored: VRegSet::default() }
    }
}

impl State {
    pub fn register(&self, vreg: VReg) -> Option<PReg> {
        let candidates = self.occupied & PRegSet::all(vreg.class());
        candidates.iter().find(|register| self.holders[register.index()] == Some(vreg))
    }

    pub fn place(&self, vreg: VReg) -> Place {
        self.register(vreg).map_or(Place::Slot(Slot::Of(vreg)), Place::Reg)
    }

    pub fn assign(&mut self, register: PReg, vreg: VReg) {
        self.holders[register.index()] = Some(vreg);
        self.occupied.insert(register);
    }

    pub fn release(&mut self, register: PReg) -> Option<VReg> {
        self.occupied = self.occupied - register.into();
        self.holders[register.index()].take()
    }

    pub fn held(&self) -> impl Iterator<Item = (PReg, VReg)> {
        self.occupied.iter().filter_map(|register| Some((register, self.holders[register.index()]?)))
    }
}
