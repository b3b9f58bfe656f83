//! Runs a pattern's tables over text.

use olc_ir::graph::{Builder, Term, Value};
use olc_ir::{DType, Expr, Tensor};

use super::alphabet::{END, INSIDE};
use super::automaton::{Automaton, DEAD, Lookahead, Matches};
use super::flat::{FlatText, entry, read_or_zero, scan};
use super::syntax::Pattern;
use super::unicode::{CharTable, decode};
use crate::Result;

/// Pieces of a text, as two `Bool` vectors with an element for each byte.
#[derive(Clone, Copy)]
pub struct Pieces {
    /// Whether a piece begins before the byte.
    pub begins: Value,
    /// Whether the byte is in the last piece to begin. Those of one piece lie together, from where it begins.
    pub inside: Value,
}

fn table(b: &mut Builder, entries: impl IntoIterator<Item = usize>) -> Value {
    let entries: Vec<i64> = entries.into_iter().map(|entry| entry as i64).collect();
    b.constant(Tensor::from_ints(DType::I32, &[entries.len()], entries))
}

/// The `i32` class of each byte.
fn classify(b: &mut Builder, bytes: Value, automaton: &Automaton) -> Result<Value> {
    let classes = CharTable::define(b, &automaton.alphabet.classes());
    let codes = decode(b, bytes)?;
    Ok(b.map(codes, |code| classes.look_up(code))?)
}

/// Whether `pattern` matches the whole of each string.
pub fn match_whole(b: &mut Builder, text: &FlatText, pattern: &Pattern) -> Result<Value> {
    let automaton = Automaton::new(&pattern.hir, Matches::AtLeast(0)).ok_or_else(|| pattern.too_large())?;
    let width = automaton.alphabet.len();
    let classes = classify(b, text.bytes, &automaton)?;
    // A state is held as the position of its row.
    let next = table(b, automaton.edges.iter().map(|edge| edge.next * width));
    let follows_match = table(b, automaton.edges.iter().map(|edge| edge.follows_match.into()));
    let start = (automaton.starts[END] * width) as i64;
    let before = |state: Term, position: &Expr| -> Expr {
        let is_first = read_or_zero(state.scope(), text.bytes, position - 1).eq(0);
        is_first.select(state.like(start), state).as_index()
    };
    let states = scan(b, &b.count(classes), DType::I32, |state, index| {
        let scope = state.scope();
        scope.read(next, &[before(state, &index[0]) + scope.read(classes, index).as_index()])
    })?;
    let matched = b.compute(&[text.count()], |scope, index| {
        let nul = scope.read(text.starts, &[&index[0] + 1]).as_index() - 1;
        let state = scope.read(states, std::slice::from_ref(&nul));
        scope.read(follows_match, &[before(state, &nul) + END]).ne(0)
    })?;
    Ok(b.reshape(matched, &text.shape)?)
}

/// The sets of a [`Lookahead`], as rows of bits.
#[derive(Clone, Copy)]
struct Sets {
    words: Value,
    words_per_set: i64,
}

impl Sets {
    const WORD_BITS: usize = 32;

    fn define(b: &mut Builder, lookahead: &Lookahead, states: usize) -> Self {
        let words_per_set = states.div_ceil(Self::WORD_BITS);
        let mut words = vec![0_u32; lookahead.sets.len() * words_per_set];
        for (row, set) in words.chunks_mut(words_per_set).zip(&lookahead.sets) {
            for &state in set {
                row[state as usize / Self::WORD_BITS] |= 1 << (state as usize % Self::WORD_BITS);
            }
        }
        let words = Tensor::from_ints(DType::U32, &[words.len()], words.into_iter().map(i64::from));
        Self { words: b.constant(words), words_per_set: words_per_set as i64 }
    }

    fn contain<'a>(self, set: Term<'a>, state: Term<'a>) -> Term<'a> {
        let column = match self.words_per_set {
            1 => state.like(0),
            _ => state >> i64::from(Self::WORD_BITS.ilog2()),
        };
        let word = entry(self.words, set * self.words_per_set + column);
        ((word >> (state & (Self::WORD_BITS as i64 - 1)).cast(DType::U32)) & 1).ne(0)
    }
}

/// The matches of `pattern`, which must not be empty. Each is the longest of those that start first
/// after the one before. None crosses a NUL, after which the text starts anew.
pub fn find(b: &mut Builder, bytes: Value, pattern: &Pattern, matches: Matches) -> Result<Pieces> {
    let automaton = Automaton::new(&pattern.hir, matches).ok_or_else(|| pattern.too_large())?;
    let lookahead = automaton.lookahead().ok_or_else(|| pattern.too_large())?;
    let width = automaton.alphabet.len() as i64;
    let size = b.count(bytes);
    let classes = classify(b, bytes, &automaton)?;

    let earlier = table(b, lookahead.next.iter().copied());
    let backwards = scan(b, &size, DType::I32, |set, index| {
        entry(earlier, set * width + set.scope().read(classes, &[&size - 1 - &index[0]]))
    })?;
    let sets = Sets::define(b, &lookahead, automaton.states());
    let next = table(b, automaton.edges.iter().map(|edge| edge.next));
    let starts = table(b, automaton.starts.iter().copied());

    // A mark is twice the state after a byte, and one more if a match begins with that byte.
    let marks = scan(b, &size, DType::I32, |mark, index| {
        let scope = mark.scope();
        let class = scope.read(classes, index);
        let later = scope.read(backwards, &[&size - 1 - &index[0]]);
        let onward = entry(next, (mark >> 1) * width + class);
        let start = entry(starts, read_or_zero(scope, classes, &index[0] - 1));
        let first = entry(next, start * width + class);
        let begins = sets.contain(later, first) & class.ne(INSIDE as i64);
        sets.contain(later, onward).select(onward + onward, begins.select(first + first + 1, DEAD as i64))
    })?;
    let marks = b.slice(marks, 0, &Expr::ONE, &size)?;
    Ok(Pieces {
        begins: b.map(marks, |mark| (mark & 1).ne(0))?,
        inside: b.map(marks, |mark| mark.ne(DEAD as i64))?,
    })
}
