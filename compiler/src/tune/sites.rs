//! Splits a model into sites: sets of kernels whose time depends on one set of knobs and no other.
//!
//! One build can so try a candidate at every site, and each is timed where it really runs, with the
//! caches as the kernels before it leave them.

use std::collections::HashMap;

use olc_ir::graph::Source;
use olc_passes::{Knob, Lowered};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Comes first, since an algorithm decides which kernels there are.
    Algorithms,
    /// These decide the nests that there are to schedule.
    Groups,
    Schedules,
}

impl Phase {
    /// Its knobs that decide which kernels some nodes get, each with the sources of those nodes.
    pub fn layers(self, lowered: &Lowered) -> impl Iterator<Item = &(Knob, Vec<Source>)> {
        let all = match self {
            Self::Algorithms => &lowered.algorithms[..],
            Self::Groups => &lowered.groups,
            Self::Schedules => &[],
        };
        all.iter().filter(move |(_, sources)| self != Self::Groups || !sources.is_empty())
    }
}

pub struct Sites {
    phase: Phase,
    by_key: HashMap<String, usize>,
    by_source: HashMap<Source, usize>,
    count: usize,
}

/// Whether a kernel of this kind only packs an operand for the next. That one's schedule decides if it exists.
pub(crate) fn packs(kind: &str) -> bool {
    kind == "pack"
}

impl Sites {
    /// The sites, and the knobs of each.
    pub fn find(lowered: &Lowered, phase: Phase) -> (Self, Vec<Vec<Knob>>) {
        let together: Vec<&[Knob]> = match phase {
            Phase::Algorithms | Phase::Groups => {
                phase.layers(lowered).map(|(knob, _)| std::slice::from_ref(knob)).collect()
            }
            Phase::Schedules => lowered
                .kernels
                .iter()
                .filter(|kernel| !packs(&kernel.kind))
                .map(|kernel| &kernel.schedules[..])
                .collect(),
        };
        let mut groups = Vec::<Vec<Knob>>::new();
        let mut by_key = HashMap::<String, usize>::new();
        for knobs in together {
            let mut merged = Vec::new();
            for knob in knobs {
                match by_key.get(&knob.key) {
                    Some(&group) => merged.append(&mut groups[group]),
                    None if merged.iter().all(|other: &Knob| other.key != knob.key) => {
                        merged.push(knob.clone())
                    }
                    None => {}
                }
            }
            by_key.extend(merged.iter().map(|knob| (knob.key.clone(), groups.len())));
            groups.push(merged);
        }
        groups.retain(|group| !group.is_empty());
        let keys = groups
            .iter()
            .enumerate()
            .flat_map(|(site, group)| group.iter().map(move |knob| (knob.key.clone(), site)));
        let by_key: HashMap<_, _> = keys.collect();
        let layers =
            phase.layers(lowered).filter_map(|(knob, sources)| Some((*by_key.get(&knob.key)?, sources)));
        let by_source =
            layers.flat_map(|(site, sources)| sources.iter().map(move |&source| (source, site))).collect();
        (Self { phase, by_key, by_source, count: groups.len() }, groups)
    }

    /// The seconds of each site, from those of each kernel of some build.
    pub fn seconds(&self, lowered: &Lowered, times: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.count];
        let mut site = None;
        for (kernel, time) in lowered.kernels.iter().zip(times).rev() {
            site = match self.phase {
                _ if packs(&kernel.kind) => site,
                Phase::Algorithms | Phase::Groups => {
                    kernel.sources.iter().find_map(|source| self.by_source.get(source))
                }
                Phase::Schedules => kernel.schedules.first().and_then(|knob| self.by_key.get(&knob.key)),
            };
            if let Some(&site) = site {
                totals[site] += time;
            }
        }
        totals
    }
}
