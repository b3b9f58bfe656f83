//! One phase of a search: rounds of candidates at every site, each timed against a reference build.

use std::time::Duration;

use fastrand::Rng;
use olc_passes::Knob;

use super::Values;
use super::beam::{Beam, Candidate, Record, Setting};
use super::bench::{Bench, Build};
use super::sites::{Phase, Sites};
use super::timing::Turns;
use crate::Result;

/// A site with less of the model's time than this is left alone.
const LEAST_SHARE: f64 = 0.002;
/// The least gain that changes a site's setting. Where memory happens to lie is worth about as much.
const SITE_MARGIN: f64 = 0.02;
/// The most rounds that are timed against one reference.
const ROUNDS_PER_REFERENCE: usize = 6;
/// A reference is replaced sooner once the leaders take this share of its time, as timing it wastes the budget.
const OUTDATED: f64 = 0.7;
/// The time that a round's build and a new reference are timed for, as shares of the time that building takes.
const ROUND_TIMING: f64 = 0.4;
const REFERENCE_TIMING: f64 = 0.8;

/// A profiled build that others are timed against.
struct Reference {
    build: Build,
    /// Each site's, on the scale that the beams use.
    seconds: Vec<f64>,
}

struct Proposal {
    site: usize,
    candidate: Candidate,
}

pub struct Search {
    sites: Sites,
    beams: Vec<Beam>,
    /// The values of the knobs that are not searched, and those that the search began with.
    base: Values,
    /// The seconds of a run outside every site.
    elsewhere: f64,
    start_seconds: f64,
    /// About the seconds of the build that was last confirmed.
    kept_seconds: f64,
    reference: Reference,
    /// Candidates to build together: the halves of a round in which something went wrong.
    suspects: Vec<Vec<Proposal>>,
    /// Since the reference was renewed.
    rounds: usize,
    record: Record,
    random: Rng,
    pub candidates: usize,
    /// Each candidate that could not be built or gave other outputs, and why.
    pub rejected: Vec<String>,
}

fn assign(values: &mut Values, knobs: &[Knob], setting: &Setting) {
    values.extend(knobs.iter().map(|knob| knob.key.clone()).zip(setting.iter().cloned()));
}

impl Search {
    /// Starts from the profiled build `start`. Each of `seeds` is tried first, with the cost model's
    /// values for the knobs that it lacks.
    pub fn new(
        bench: &Bench,
        mut start: Build,
        phase: Phase,
        seeds: &[&Values],
        random: Rng,
    ) -> Result<Self> {
        let (sites, groups) = Sites::find(&start.lowered, phase);
        let first = bench.turn(&mut start)?;
        let second = bench.turn(&mut start)?;
        let times: Vec<f64> = first.into_iter().zip(second).map(|(a, b)| a.min(b)).collect();
        let seconds = sites.seconds(&start.lowered, &times);
        let start_seconds = times.iter().sum::<f64>();
        let mut base = start.values.clone();
        base.extend(groups.iter().flatten().map(|knob| (knob.key.clone(), knob.value.clone())));
        start.values.clone_from(&base);
        let beam = |(knobs, &seconds): (Vec<Knob>, &f64)| {
            let value = |seed: &Values, knob: &Knob| {
                seed.get(&knob.key).cloned().unwrap_or_else(|| knob.default_value())
            };
            let seeds =
                seeds.iter().map(|seed| knobs.iter().map(|knob| value(seed, knob)).collect()).collect();
            Beam::new(knobs, seconds, seeds)
        };
        Ok(Self {
            beams: groups.into_iter().zip(&seconds).map(beam).collect(),
            elsewhere: start_seconds - seconds.iter().sum::<f64>(),
            reference: Reference { build: start, seconds },
            sites,
            base,
            start_seconds,
            kept_seconds: start_seconds,
            suspects: Vec::new(),
            rounds: 0,
            record: Record::default(),
            random,
            candidates: 0,
            rejected: Vec::new(),
        })
    }

    /// The seconds of a run with every site's leader. It flatters, since leaders are picked for low times.
    pub fn seconds(&self) -> f64 {
        self.elsewhere + self.beams.iter().map(|beam| beam.leader().seconds).sum::<f64>()
    }

    /// Noise makes the scale of the times drift, but nothing slower than the start is ever kept.
    pub fn speedup(&self) -> f64 {
        if self.seconds() > 0.0 { (self.start_seconds / self.seconds()).max(1.0) } else { 1.0 }
    }

    /// Whether the leaders are so far ahead of the kept build that no site needs a trial of its own.
    fn routs(&self) -> bool {
        /// How much slower the leaders may turn out to be than the search has timed them.
        const FLATTERY: f64 = 1.4;
        FLATTERY * self.seconds() < Turns::ROUT * self.kept_seconds
    }

    /// The least time that a race of the leaders against the kept build takes.
    pub fn least_race(&self) -> Duration {
        let turns = if self.routs() { Turns::FEW } else { Turns::CONVINCING };
        Duration::from_secs_f64(turns as f64 * (self.kept_seconds + self.seconds()))
    }

    /// Notes that the last [winners](Self::winners) were confirmed.
    pub fn keep(&mut self) {
        self.kept_seconds = self.seconds();
    }

    fn leaders(&self) -> Values {
        let mut values = self.base.clone();
        self.beams.iter().for_each(|beam| assign(&mut values, &beam.knobs, &beam.leader().setting));
        values
    }

    /// Each site's times in the reference and in `build`.
    fn compare(
        &mut self,
        bench: &Bench,
        build: &mut Build,
        count: usize,
        time: Duration,
    ) -> Result<Vec<Turns>> {
        let reference = &mut self.reference.build;
        let mut turns = vec![Turns::default(); self.beams.len()];
        for [old, new] in bench.alternate([reference, build], count, time)? {
            let old = self.sites.seconds(&reference.lowered, &old);
            let new = self.sites.seconds(&build.lowered, &new);
            turns
                .iter_mut()
                .zip(old.into_iter().zip(new))
                .for_each(|(turns, pair)| turns.0.push(pair.into()));
        }
        Ok(turns)
    }

    /// Each site's seconds in `build`. Timing gets a share of what building took.
    fn measure(&mut self, bench: &Bench, build: &mut Build, share: f64) -> Result<Vec<f64>> {
        let turns = self.compare(bench, build, 2, bench.build_time.mul_f64(share))?;
        let scaled = |(turns, &anchor): (&Turns, &f64)| match turns.least() {
            [old, new] if old > 0.0 => anchor * new / old,
            _ => anchor,
        };
        Ok(turns.iter().zip(&self.reference.seconds).map(scaled).collect())
    }

    /// Tries one candidate at each site that matters, and returns whether there was any.
    pub fn round(&mut self, bench: &mut Bench) -> Result<bool> {
        let mut candidates = self.suspects.pop().unwrap_or_else(|| self.propose(bench.threads()));
        if candidates.is_empty() {
            return Ok(false);
        }
        let mut values = self.leaders();
        for Proposal { site, candidate } in &candidates {
            assign(&mut values, &self.beams[*site].knobs, &candidate.setting);
        }
        match (bench.build(values, true), &candidates[..]) {
            (Ok(mut build), _) => {
                let seconds = self.measure(bench, &mut build, ROUND_TIMING)?;
                self.candidates += candidates.len();
                for Proposal { site, candidate } in candidates {
                    self.beams[site].score(candidate, seconds[site], &mut self.record);
                }
                self.rounds += 1;
                let reference = self.elsewhere + self.reference.seconds.iter().sum::<f64>();
                if self.rounds >= ROUNDS_PER_REFERENCE || self.seconds() < OUTDATED * reference {
                    self.rounds = 0;
                    self.renew_reference(bench)?;
                }
            }
            (Err(why), [Proposal { site, candidate }]) => {
                let beam = &self.beams[*site];
                let changes = beam.knobs.iter().zip(&candidate.setting).zip(&beam.leader().setting);
                let changes = changes.filter(|((_, new), old)| new != old);
                let names = changes
                    .map(|((knob, new), _)| format!("\"{new}\" for {} ({})", knob.key, knob.describe()));
                self.rejected.push(format!("{}: {why}", names.collect::<Vec<_>>().join(", ")));
            }
            (Err(_), _) => {
                let half = candidates.split_off(candidates.len() / 2);
                self.suspects.extend([candidates, half]);
            }
        }
        Ok(true)
    }

    fn propose(&mut self, threads: usize) -> Vec<Proposal> {
        let least = LEAST_SHARE * self.seconds();
        let busy = self.beams.iter_mut().enumerate().filter(|(_, beam)| beam.leader().seconds > least);
        busy.filter_map(|(site, beam)| {
            Some(Proposal { site, candidate: beam.propose(&mut self.random, &self.record, threads)? })
        })
        .collect()
    }

    /// Makes the leaders the reference, which also times them a second time.
    fn renew_reference(&mut self, bench: &mut Bench) -> Result<()> {
        let leaders = self.leaders();
        if leaders == self.reference.build.values {
            return Ok(());
        }
        let Ok(mut build) = bench.build(leaders, true) else { return Ok(()) };
        let mut seconds = self.measure(bench, &mut build, REFERENCE_TIMING)?;
        for (site, beam) in self.beams.iter_mut().enumerate() {
            let values = |build: &Build| {
                beam.knobs.iter().map(|knob| build.values[&knob.key].clone()).collect::<Setting>()
            };
            if values(&build) == values(&self.reference.build) {
                seconds[site] = self.reference.seconds[site];
            } else {
                beam.rescore_leader(seconds[site]);
            }
        }
        self.reference = Reference { build, seconds };
        Ok(())
    }

    /// `kept`, with the leader of each site that clearly beats it there, if any does.
    pub fn winners(&mut self, bench: &mut Bench, kept: &Values, time: Duration) -> Result<Option<Values>> {
        let mut old = self.base.clone();
        let leaders = self.leaders();
        old.extend(kept.clone());
        if old == leaders {
            return Ok(None);
        } else if self.routs() {
            self.renew_reference(bench)?;
            self.beams.iter().for_each(|beam| assign(&mut old, &beam.knobs, beam.proven()));
            return Ok(Some(old));
        }
        let Ok(mut challenger) = bench.build(leaders, true) else { return Ok(None) };
        let aside = match self.reference.build.values == old {
            true => None,
            false => Some(std::mem::replace(&mut self.reference.build, bench.build(old.clone(), true)?)),
        };
        let turns = self.compare(bench, &mut challenger, Turns::CONVINCING, time)?;
        if let Some(reference) = aside {
            self.reference.build = reference;
        }
        let mut values = old.clone();
        for (beam, _) in self.beams.iter().zip(turns).filter(|(_, turns)| turns.gains(SITE_MARGIN)) {
            assign(&mut values, &beam.knobs, &beam.leader().setting);
        }
        Ok((values != old).then_some(values))
    }
}
