//! The intervals of a loop's counters, by widening and then narrowing.
//!
//! The first guess is that no counter leaves its first value's interval, and each end that an iteration passes is
//! dropped. What is left holds by induction. The number of iterations, and the step of each, then bring ends back.

use olc_ir::Atom;
use olc_ir::graph::Counter;

use super::limits::Limits;
use crate::verify::prover::interval::{INFINITY, Interval};

/// How often ends are dropped before all are, and how often they are then brought nearer.
const WIDENINGS: usize = 4;
const NARROWINGS: usize = 3;

/// What one iteration can do to a counter.
pub struct Change {
    /// Its value in the iteration, where the loop's condition holds.
    present: Interval,
    next: Interval,
    step: Interval,
}

impl Change {
    /// `limits` are those at the end of the loop's body.
    pub fn of(counter: &Counter, limits: &Limits) -> Self {
        Self {
            present: limits.of(counter.sym),
            next: limits.interval(&counter.next),
            step: limits.interval(&(&counter.next - counter.sym)),
        }
    }
}

/// An interval for each counter.
pub struct Invariant {
    /// At the start of an iteration.
    pub inside: Vec<Interval>,
    /// Whenever the condition is tested, and so after the loop.
    pub always: Vec<Interval>,
}

impl Invariant {
    /// What holds of any counters.
    pub fn weakest(counters: &[Counter]) -> Self {
        let any: Vec<Interval> =
            counters.iter().map(|counter| Interval::of_leaf(&Atom::Sym(counter.sym))).collect();
        Self { inside: any.clone(), always: any }
    }

    /// The counters have their `first` values in some intervals. `iterate` goes through the body once from others.
    pub fn find(
        counters: &[Counter],
        first: &[Interval],
        mut iterate: impl FnMut(&[Interval]) -> Vec<Change>,
    ) -> Self {
        let mut always = widen(first, &mut iterate).unwrap_or_else(|| Self::weakest(counters).always);
        let mut inside = always.clone();
        for _ in 0..NARROWINGS {
            let changes = iterate(&inside);
            let trips = first.iter().zip(&changes).map(most_trips).min().unwrap_or(INFINITY);
            let all_but_last = if trips == INFINITY { trips } else { (trips - 1).max(0) };
            let before = inside.clone();
            for (counter, change) in changes.iter().enumerate() {
                let after = |trips: i128| first[counter] + Interval::new(0, trips) * change.step;
                always[counter] =
                    always[counter].intersect(first[counter].hull(change.next)).intersect(after(trips));
                inside[counter] = always[counter].intersect(after(all_but_last));
            }
            if inside == before {
                break;
            }
        }
        Self { inside, always }
    }
}

/// Intervals around `first` that no iteration leaves.
fn widen(first: &[Interval], iterate: &mut impl FnMut(&[Interval]) -> Vec<Change>) -> Option<Vec<Interval>> {
    let mut guesses = first.to_vec();
    for _ in 0..WIDENINGS {
        let widened = |(guess, change): (&Interval, Change)| Interval {
            low: if change.next.low < guess.low { -INFINITY } else { guess.low },
            high: if change.next.high > guess.high { INFINITY } else { guess.high },
        };
        let wider: Vec<Interval> = guesses.iter().zip(iterate(&guesses)).map(widened).collect();
        if wider == guesses {
            return Some(guesses);
        }
        guesses = wider;
    }
    None
}

/// The most iterations that a counter allows, which is a limit if each takes it nearer to an end.
fn most_trips((first, change): (&Interval, &Change)) -> i128 {
    let Change { present, step, .. } = *change;
    let trips = |way: Interval, least_step: i128| match way.high {
        INFINITY => INFINITY,
        _ if least_step < 1 => INFINITY,
        way => way.max(0) / least_step + 1,
    };
    trips(present - *first, step.low).min(trips(*first - present, -step.high))
}
