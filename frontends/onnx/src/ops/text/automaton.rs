//! Compiles a pattern to tables over an [`Alphabet`].
//!
//! A search for the longest match cannot tell where to stop, and one that reads on and then backs up takes
//! quadratic time on some text. So a [`Lookahead`] first runs backwards, and says at each position which
//! states of the forward [`Automaton`] can still reach a match. Each then takes one step for each byte.

use std::hash::Hash;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::Hir;
use rustc_hash::FxHashMap;

use super::alphabet::Alphabet;

/// The most states of an automaton, and the most entries of its table.
const MAX_STATES: usize = 1 << 16;
const MAX_ENTRIES: usize = 1 << 20;
/// The most bits that the sets of a [`Lookahead`] take.
const MAX_SET_BITS: usize = 1 << 26;
/// The most memory for each of the forms that `regex-automata` makes on the way.
const MAX_WORKING_BYTES: usize = 1 << 25;
/// The most edges that are followed in making a [`Lookahead`].
const MAX_STEPS: usize = 1 << 24;

/// The state from which nothing matches.
pub const DEAD: usize = 0;

/// Which matches count.
#[derive(Clone, Copy)]
pub enum Matches {
    /// Those of at least so many characters.
    AtLeast(usize),
    /// All, but an empty one takes in the character after it.
    Widened,
}

/// A deterministic automaton for the matches that start where it does.
pub struct Automaton {
    pub alphabet: Alphabet,
    /// The first state, by the class of the byte before.
    pub starts: Vec<usize>,
    /// A row for each state, with a column for each class.
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub next: usize,
    /// Whether a match ends before the character, on which `\b` and `$` make that depend.
    pub follows_match: bool,
}

/// A deterministic automaton that reads backwards. Each of its states is a set of the states of an
/// [`Automaton`]: those from which a match ends here or later. It starts in the empty set, state 0.
pub struct Lookahead {
    pub sets: Vec<Vec<u32>>,
    /// A row for each state, with a column for each class.
    pub next: Vec<usize>,
}

/// Numbers states as they are found.
struct Numbering<State> {
    states: Vec<State>,
    numbers: FxHashMap<State, usize>,
    limit: usize,
}

impl<State: Clone + Eq + Hash> Numbering<State> {
    fn new(first: State, alphabet: &Alphabet) -> Self {
        let numbers = FxHashMap::from_iter([(first.clone(), 0)]);
        Self { states: vec![first], numbers, limit: MAX_STATES.min(MAX_ENTRIES / alphabet.len()) }
    }

    /// `None` if there are too many.
    fn number(&mut self, state: State) -> Option<usize> {
        let number = *self.numbers.entry(state).or_insert_with_key(|state| {
            self.states.push(state.clone());
            self.states.len() - 1
        });
        (number < self.limit).then_some(number)
    }
}

/// A state of `regex-automata`'s automaton, with what [`Matches`] needs to know of the way to it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Progress {
    /// `None` once the pattern can match no more.
    state: Option<LazyStateID>,
    /// The characters read, up to the least that a match has.
    length: usize,
    /// Whether the only character read follows an empty match, and is taken in by it.
    widened: bool,
}

/// A lazy automaton over bytes, of which only the states that an alphabet's examples reach are made.
struct Explorer {
    dfa: DFA,
    cache: Cache,
    matches: Matches,
}

struct Advance {
    next: Progress,
    /// Whether a match ends before the character.
    matched: bool,
}

impl Explorer {
    fn new(hir: &Hir, matches: Matches) -> Option<Self> {
        let config = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_WORKING_BYTES));
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).ok()?;
        // Clearing the cache would renumber the states, so a full one is an error.
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(MAX_WORKING_BYTES)
            .minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        Some(Self { cache: dfa.create_cache(), dfa, matches })
    }

    fn start_after(&mut self, code: u32) -> Option<Progress> {
        // To `\b` and `^`, all bytes beyond ASCII are alike.
        let byte = (code != 0).then(|| code.min(0x80) as u8);
        let config = start::Config::new().anchored(Anchored::Yes).look_behind(byte);
        let state = self.dfa.start_state(&mut self.cache, &config).ok()?;
        Some(Progress { state: Some(state), ..Progress::default() })
    }

    /// The progress after a character, or after the end for a NUL.
    fn step(&mut self, from: Progress, character: char) -> Option<Advance> {
        let Some(mut state) = from.state else {
            return Some(Advance { next: Progress::default(), matched: from.widened });
        };
        let mut matched = false;
        for (position, byte) in character.encode_utf8(&mut [0; 4]).bytes().enumerate() {
            state = match byte {
                0 => self.dfa.next_eoi_state(&mut self.cache, state).ok()?,
                _ => self.dfa.next_state(&mut self.cache, state, byte).ok()?,
            };
            // It tells of a match one byte late.
            matched |= position == 0 && state.is_match();
        }
        let (least, widens) = match self.matches {
            Matches::AtLeast(least) => (least, false),
            Matches::Widened => (1, true),
        };
        let widened = widens && matched && from.length == 0;
        let next = match character {
            '\0' => Progress::default(),
            _ if state.is_dead() => Progress { widened, ..Progress::default() },
            _ => Progress { state: Some(state), length: least.min(from.length + 1), widened },
        };
        Some(Advance { next, matched: from.widened || (matched && from.length == least) })
    }
}

impl Automaton {
    /// `None` if it would be too large.
    pub fn new(hir: &Hir, matches: Matches) -> Option<Self> {
        let mut explorer = Explorer::new(hir, matches)?;
        let alphabet = Alphabet::of(hir);
        let mut found = Numbering::new(Progress::default(), &alphabet);
        let starts = alphabet.examples.iter().map(|&code| found.number(explorer.start_after(code)?));
        let starts = starts.collect::<Option<Vec<_>>>()?;
        let mut edges = Vec::new();
        while let Some(&from) = found.states.get(edges.len() / alphabet.len()) {
            for &code in &alphabet.examples {
                let Advance { next, matched: follows_match } = match char::from_u32(code) {
                    Some(character) => explorer.step(from, character)?,
                    None => Advance { next: from, matched: false },
                };
                edges.push(Edge { next: found.number(next)?, follows_match });
            }
        }
        Some(Self { alphabet, starts, edges })
    }

    pub fn states(&self) -> usize {
        self.edges.len() / self.alphabet.len()
    }

    /// `None` if it would be too large.
    pub fn lookahead(&self) -> Option<Lookahead> {
        let width = self.alphabet.len();
        // For each class, the states in which a match ends before it. For each state, the other edges into it.
        let mut ending = vec![Vec::new(); width];
        let mut entering = vec![Vec::new(); self.states()];
        for (position, edge) in self.edges.iter().enumerate() {
            let state = (position / width) as u32;
            let class = position % width;
            if edge.follows_match {
                ending[class].push(state);
            } else if edge.next != DEAD {
                entering[edge.next].push((class, state));
            }
        }
        let mut found = Numbering::new(Vec::new(), &self.alphabet);
        let mut next = Vec::new();
        let mut steps = 0;
        while let Some(later) = found.states.get(next.len() / width) {
            let mut earlier = ending.clone();
            for &(class, state) in later.iter().flat_map(|&state: &u32| &entering[state as usize]) {
                earlier[class].push(state);
            }
            steps += earlier.iter().map(Vec::len).sum::<usize>();
            if steps > MAX_STEPS || found.states.len() * self.states() > MAX_SET_BITS {
                return None;
            }
            for mut set in earlier {
                set.sort();
                next.push(found.number(set)?);
            }
        }
        Some(Lookahead { sets: found.states, next })
    }
}
