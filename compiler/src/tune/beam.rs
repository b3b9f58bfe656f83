//! A beam search over the knobs of one site, which samples the moves that it has time to try.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use olc_passes::Knob;

/// How many settings the search goes on from.
const WIDTH: usize = 3;
/// How much slower than the leader the others may be.
const SLACK: f64 = 1.1;
/// The chance that a move starts from the leader.
const GREED: f64 = 0.75;
/// How often to look for a move that has not been tried.
const ATTEMPTS: usize = 12;
/// A move has paid if it takes less than this share of the time before it.
const PAYS: f64 = 0.97;

/// A value for each of a site's knobs.
pub type Setting = Vec<String>;

/// How often each kind of move has been tried and has paid, at any site of the model.
#[derive(Default)]
pub struct Record(HashMap<&'static str, Tally>);

#[derive(Clone, Copy, Default)]
struct Tally {
    tries: f64,
    wins: f64,
}

impl Record {
    fn promise(&self, kind: &str) -> f64 {
        let Tally { tries, wins } = self.0.get(kind).copied().unwrap_or_default();
        0.1 + (wins + 1.0) / (tries + 4.0)
    }
}

pub struct Candidate {
    pub setting: Setting,
    origin: Option<Origin>,
}

/// The move that led to a candidate.
struct Origin {
    kind: &'static str,
    /// The time of the setting that it started from.
    seconds: f64,
}

#[derive(Clone)]
pub struct Timed {
    pub setting: Setting,
    pub seconds: f64,
}

pub struct Beam {
    pub knobs: Vec<Knob>,
    /// The fastest first.
    best: Vec<Timed>,
    /// The fastest setting that has been timed twice. One lucky time of another must not lose it.
    proven: Timed,
    /// Settings to try before any move.
    seeds: Vec<Setting>,
    tried: HashSet<Setting>,
}

fn pick<T>(random: &mut Rng, items: impl Iterator<Item = (f64, T)>) -> Option<T> {
    // Each item waits an exponential time at the rate of its weight, and the first wins.
    let waits = items.map(|(weight, item)| (-(1.0 - random.f64()).ln() / weight, item));
    waits.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}

impl Beam {
    /// Starts from the knobs' values, which take `seconds`.
    pub fn new(knobs: Vec<Knob>, seconds: f64, seeds: Vec<Setting>) -> Self {
        let start: Setting = knobs.iter().map(|knob| knob.value.clone()).collect();
        Self {
            knobs,
            tried: [start.clone()].into(),
            best: vec![Timed { setting: start.clone(), seconds }],
            proven: Timed { setting: start, seconds },
            seeds,
        }
    }

    pub fn leader(&self) -> &Timed {
        &self.best[0]
    }

    pub fn proven(&self) -> &Setting {
        &self.proven.setting
    }

    /// A setting that has not been tried, unless none is near.
    pub fn propose(&mut self, random: &mut Rng, record: &Record, threads: usize) -> Option<Candidate> {
        while let Some(setting) = self.seeds.pop() {
            if self.tried.insert(setting.clone()) {
                return Some(Candidate { setting, origin: None });
            }
        }
        let candidate = (0..ATTEMPTS).find_map(|_| {
            let Timed { setting: from, seconds } =
                &self.best[if random.f64() < GREED { 0 } else { random.usize(..self.best.len()) }];
            // Light stages take far longer for each operation than contractions do.
            let knob = pick(
                random,
                self.knobs.iter().zip(from).map(|(knob, value)| knob.work(value).sqrt()).zip(0..),
            )?;
            let moves = self.knobs[knob].moves(&from[knob], threads).into_iter().map(|step| {
                let mut setting = from.clone();
                setting[knob] = step.value;
                (
                    step.weight * record.promise(step.kind),
                    Candidate { setting, origin: Some(Origin { kind: step.kind, seconds: *seconds }) },
                )
            });
            pick(random, moves.filter(|(_, candidate)| !self.tried.contains(&candidate.setting)))
        })?;
        self.tried.insert(candidate.setting.clone());
        Some(candidate)
    }

    pub fn score(&mut self, candidate: Candidate, seconds: f64, record: &mut Record) {
        if let Some(origin) = candidate.origin {
            let tally = record.0.entry(origin.kind).or_default();
            tally.tries += 1.0;
            tally.wins += f64::from(seconds < PAYS * origin.seconds);
        }
        self.best.push(Timed { setting: candidate.setting, seconds });
        self.rank();
    }

    /// Replaces the leader's time, which is the least of many and so too low, with a fresh one.
    pub fn rescore_leader(&mut self, seconds: f64) {
        self.best[0].seconds = seconds;
        if seconds < self.proven.seconds || self.best[0].setting == self.proven.setting {
            self.proven = self.best[0].clone();
        } else if self.best.iter().all(|timed| timed.setting != self.proven.setting) {
            self.best.push(self.proven.clone());
        }
        self.rank();
    }

    fn rank(&mut self) {
        self.best.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let limit = SLACK * self.best[0].seconds;
        self.best.retain(|timed| timed.seconds <= limit);
        self.best.truncate(WIDTH);
    }
}

#[test]
fn a_lucky_time_does_not_lose_the_fastest_setting() {
    let mut beam = Beam::new(Vec::new(), 10.0, Vec::new());
    let mut record = Record::default();
    for (name, first, second) in [("fast", 5.0, 5.1), ("lucky", 3.0, 6.0)] {
        beam.score(Candidate { setting: vec![name.into()], origin: None }, first, &mut record);
        assert_eq!(beam.leader().setting, [name]);
        beam.rescore_leader(second);
    }
    assert_eq!((&beam.leader().setting, beam.leader().seconds), (beam.proven(), 5.1));
    assert_eq!(beam.proven(), &["fast"]);
}
