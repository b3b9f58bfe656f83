//! StringSplit and Tokenizer, which cut each string into a row of strings.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use super::automaton::Matches;
use super::flat::{FlatText, entry, greatest, pick, prefix_sums, read_or_zero, scan, total};
use super::matcher::{Pieces, find};
use super::syntax::{Pattern, parse};
use super::{as_strings, string_input};
use crate::{Error, Node, Output, Result, Typed};

const NOT_EMPTY: Matches = Matches::AtLeast(1);

/// Tokenizer's marks, before and after each string's tokens.
const START_OF_TEXT: &str = "\x02";
const END_OF_TEXT: &str = "\x03";

/// The pieces of a text, as strings of their own.
struct Rows {
    strings: Value,
    /// The position in `strings` of the first piece of each of the text's strings.
    firsts: Value,
    /// The number of pieces of each, and the greatest of those.
    counts: Value,
    longest: Expr,
}

impl Rows {
    fn cut(b: &mut Builder, text: &FlatText, pieces: Pieces) -> Result<Self> {
        let size = b.shape(text.bytes);
        let numbers = prefix_sums(b, pieces.begins)?;
        let count = total(b, numbers)?;

        // Each piece moves along by one more byte, which leaves a NUL after the one before.
        let zeros = b.fill(DType::U8, &[&size[0] + &count], 0.0)?;
        let bytes = b.update(zeros, &size, |scope, bytes, index| {
            let moved = &index[0] + scope.read(numbers, &[&index[0] + 1]).as_index();
            let byte = scope.read(pieces.inside, index).select(scope.read(text.bytes, index), 0);
            scope.store(bytes, &[moved], Vec::new(), byte);
        })?;
        // Every byte stores, with no branch. The last to store to an element is the one at which its piece begins.
        let zeros = b.fill(DType::I64, &[&count + 1], 0.0)?;
        let starts = b.update(zeros, &size, |scope, starts, index| {
            let number = scope.read(numbers, index);
            scope.store(starts, &[number.as_index()], Vec::new(), number + scope.index(&index[0] + 1));
        })?;
        let strings = FlatText { bytes, starts, shape: vec![count] }.strings(b)?;

        let firsts = pick(b, numbers, text.starts)?;
        let counts = b.compute(&[text.count()], |scope, index| {
            scope.read(firsts, &[&index[0] + 1]) - scope.read(firsts, index)
        })?;
        Ok(Self { strings, firsts, counts, longest: greatest(b, counts)? })
    }

    /// A row for each string of a tensor of `shape`, between marks if it is `marked`, and then `padding`.
    fn pad(&self, b: &mut Builder, shape: &[Expr], padding: &str, marked: bool) -> Result<Typed> {
        let fillers = b.strings(&[3], &[padding, START_OF_TEXT, END_OF_TEXT])?;
        let margin = i64::from(marked);
        // If no string has a piece, there are no marks either.
        let width = b.bind(&(&self.longest + self.longest.at_most(1) * (2 * margin)), false)?;
        let rows = b.compute(&[b.count(self.counts), width.clone()], |scope, index| {
            let [padding, start, end] = [0, 1, 2].map(|position| scope.read(fillers, &[position.into()]));
            let count = scope.read(self.counts, &index[..1]);
            let number = &index[1] - margin;
            let piece = entry(self.strings, scope.read(self.firsts, &index[..1]) + scope.index(&number));
            let filler = match marked {
                true => scope
                    .index(&number)
                    .lt(0)
                    .select(start, scope.index(&number).eq(count).select(end, padding)),
                false => padding,
            };
            scope.when(vec![count.as_index() - 1 - &number, number], piece, filler)
        })?;
        Ok(as_strings(b.reshape(rows, &[shape, &[width]].concat())?))
    }
}

pub(super) fn string_split(node: &Node, b: &mut Builder) -> Result<[Output; 2]> {
    let max_splits = node.optional_int("maxsplit")?.filter(|&most| most >= 0);
    let text = FlatText::copy(b, string_input(node, 0)?)?;
    let pieces = match node.string_or("delimiter", "")? {
        "" => between_spaces(b, text.bytes, max_splits)?,
        delimiter => between_delimiters(b, text.bytes, delimiter, max_splits)?,
    };
    let rows = Rows::cut(b, &text, pieces)?;
    Ok([rows.pad(b, &text.shape, "", false)?.into(), b.reshape(rows.counts, &text.shape)?.into()])
}

/// At each byte, how many of its string's `pieces` have begun.
fn count_begun(b: &mut Builder, bytes: Value, pieces: Pieces) -> Result<Value> {
    let size = b.count(bytes);
    let counts = scan(b, &size, DType::I64, |count, index| {
        let scope = count.scope();
        scope.read(bytes, index).ne(0).select(count + scope.read(pieces.begins, index).cast(DType::I64), 0)
    })?;
    Ok(b.slice(counts, 0, &Expr::ONE, &size)?)
}

fn between_spaces(b: &mut Builder, bytes: Value, max_splits: Option<i64>) -> Result<Pieces> {
    // Unicode's White_Space.
    const NOT_SPACE: &str = r"[^\t-\r\x85\pZ]";
    let words = find(b, bytes, &parse(&format!("{NOT_SPACE}+"))?, NOT_EMPTY)?;
    let Some(max_splits) = max_splits else { return Ok(words) };
    let trimmed = find(b, bytes, &parse(&format!("(?s){NOT_SPACE}(.*{NOT_SPACE})?"))?, NOT_EMPTY)?;
    let begun = count_begun(b, bytes, words)?;
    Ok(Pieces {
        begins: b.zip([words.begins, begun], |[begins, begun]| begins & (begun - 1).le(max_splits))?,
        inside: b.zip([words.inside, trimmed.inside, begun], |[in_word, in_trimmed, begun]| {
            in_word | (in_trimmed & begun.gt(max_splits))
        })?,
    })
}

fn between_delimiters(
    b: &mut Builder,
    bytes: Value,
    delimiter: &str,
    max_splits: Option<i64>,
) -> Result<Pieces> {
    let mut delimiters = find(b, bytes, &Pattern::literal(delimiter), NOT_EMPTY)?;
    if let Some(max_splits) = max_splits {
        let begun = count_begun(b, bytes, delimiters)?;
        let mut limited = |flags| b.zip([flags, begun], |[flag, begun]| flag & begun.le(max_splits));
        delimiters = Pieces { begins: limited(delimiters.begins)?, inside: limited(delimiters.inside)? };
    }
    // An empty string has no pieces.
    let begins = b.compute(&b.shape(bytes), |scope, index| {
        let starts_string = read_or_zero(scope, bytes, &index[0] - 1).eq(0) & scope.read(bytes, index).ne(0);
        starts_string | read_or_zero(scope, delimiters.begins, &index[0] - delimiter.len())
    })?;
    Ok(Pieces { begins, inside: b.map(delimiters.inside, |inside| !inside)? })
}

pub(super) fn tokenizer(node: &Node, b: &mut Builder) -> Result<Typed> {
    let x = string_input(node, 0)?;
    let marked = node.int("mark")? != 0;
    let padding = node.string("pad_value")?;
    let least = node.int("mincharnum")?;
    let expression = node.string_or("tokenexp", "")?;
    let separators = node.strings("separators")?.unwrap_or_default();
    ensure!(least > 0, "needs a mincharnum above 0, not {least}");
    ensure!(matches!(b.rank(x), 1 | 2), "needs a vector or a matrix of strings, not {}", b.describe(x));

    let text = FlatText::copy(b, x)?;
    let (bytes, token) = match (&separators[..], expression) {
        ([], "") => return Err(Error::invalid("needs separators or a tokenexp")),
        ([""], _) | ([], ".") => {
            ensure!(least == 1, "makes tokens of one character, but has a mincharnum of {least}");
            (text.bytes, "(?s).")
        }
        ([], _) => (text.bytes, expression),
        _ => (blank_out(b, text.bytes, &separators)?, "(?s).+"),
    };
    let tokens = find(b, bytes, &parse(token)?, Matches::AtLeast(least as usize))?;
    // The specification gives a tensor of no strings no further axis.
    if b.count(x) == 0 {
        return Ok(as_strings(x));
    }
    Rows::cut(b, &text, tokens)?.pad(b, &text.shape, padding, marked)
}

/// Puts NULs in the place of each separator's matches in turn, so that later ones see each piece as a whole text.
fn blank_out(b: &mut Builder, mut bytes: Value, separators: &[&str]) -> Result<Value> {
    let patterns = separators.iter().map(|separator| parse(separator)).collect::<Result<Vec<_>>>()?;
    // Single characters cannot overlap, so one pass does for a run of them.
    for run in patterns.chunk_by(|a, b| a.is_one_character() && b.is_one_character()) {
        let found = find(b, bytes, &Pattern::any_of(run), Matches::Widened)?;
        bytes = b.zip([bytes, found.inside], |[byte, inside]| inside.select(byte.like(0), byte))?;
    }
    Ok(bytes)
}
