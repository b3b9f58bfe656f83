//! Matches words however they are cased and joined, and suggests one for a word that is misspelt.

/// The least similarity, from 0 to 1, of a word that is suggested.
const LEAST_SIMILARITY: f64 = 0.6;
/// A longer word is not compared, since that takes quadratic time.
const MOST_COMPARED_BYTES: usize = 100;
/// The most words that a message lists.
const MOST_LISTED: usize = 24;

/// What is left of a word without its case and its separators.
pub fn folded(word: &str) -> String {
    word.chars().filter(|c| !matches!(c, '-' | '_' | ' ')).flat_map(char::to_lowercase).collect()
}

pub fn same(a: &str, b: &str) -> bool {
    folded(a) == folded(b)
}

/// As in `"a", "b" or "c"`.
pub fn list<'a>(words: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    let mut quoted: Vec<String> = words.into_iter().map(|word| format!("\"{word}\"")).collect();
    if quoted.len() > MOST_LISTED {
        let others = quoted.split_off(MOST_LISTED).len();
        quoted.push(format!("{others} more"));
    }
    match quoted.pop() {
        None => "none".into(),
        Some(only) if quoted.is_empty() => only,
        Some(last) => format!("{} {conjunction} {last}", quoted.join(", ")),
    }
}

/// A question that offers the one of `known` that is most like `word`, if any is.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = folded(word);
    let similarity = |other: &str| {
        let other = folded(other);
        if word.len().max(other.len()) > MOST_COMPARED_BYTES {
            return 0.0;
        }
        let is_part = word.len().min(other.len()) > 3 && (word.contains(&other) || other.contains(&word));
        strsim::normalized_damerau_levenshtein(&word, &other).max(if is_part {
            LEAST_SIMILARITY
        } else {
            0.0
        })
    };
    let scored = known.into_iter().map(|other| (similarity(other), other));
    let (_, best) =
        scored.filter(|(score, _)| *score >= LEAST_SIMILARITY).min_by(|a, b| b.0.total_cmp(&a.0))?;
    Some(format!("did you mean \"{best}\"?"))
}

/// A [`suggestion`], or else all of `known`, which are `what`.
pub fn advice<'a>(word: &str, what: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let all = list(known.iter().copied(), "and");
    // It may be a word of its own, as `size` is beside `size_of`.
    let starts_a_phrase =
        |other: &&str| other.split_once(['_', '-']).is_some_and(|(first, _)| same(first, word));
    match suggestion(word, known.iter().copied()) {
        Some(question) if known.iter().any(starts_a_phrase) => format!("{question} The {what} are {all}"),
        Some(question) => question,
        None => format!("the {what} are {all}"),
    }
}
