//! Turns the names in a model into distinct Rust identifiers.

use std::collections::HashSet;

use crate::identifier::identifier;

/// The keywords of every edition, and the words that are reserved to become some.
const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return \
    self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

/// A field name in snake case for each of `names`. One that is a field name already stays as it is.
pub(super) fn fields(names: &[&str], fallback: &str) -> Vec<String> {
    let wanted: Vec<_> = names.iter().map(|name| snake_case(name, fallback)).collect();
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&position| wanted[position] != names[position]);
    let mut fields = wanted.clone();
    let mut given = HashSet::new();
    for position in order {
        let base = wanted[position].trim_end_matches('_');
        let mut numbered =
            (2..).map(|number| format!("{base}_{number}")).filter(|name| !wanted.contains(name));
        while !given.insert(fields[position].clone()) {
            fields[position] = numbered.next().expect("there is always another number");
        }
    }
    fields
}

fn snake_case(name: &str, fallback: &str) -> String {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let field = identifier(&spaced, fallback).to_ascii_lowercase();
    if KEYWORDS.split(' ').any(|keyword| keyword == field) { field + "_" } else { field }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_a_field() {
        let names = ["inputIds", "/a/B.0:1", "7", "type", "Self", "", "输入", "__x__"];
        let wanted = ["input_ids", "a_b_0_1", "input_7", "type_", "self_", "input", "input_2", "x"];
        assert_eq!(fields(&names, "input"), wanted);
    }

    #[test]
    fn a_name_that_needs_no_change_is_never_the_one_numbered() {
        let names = ["a.b", "a:b", "a_b", "a.b.2", "a_b", "fn", "Fn"];
        assert_eq!(fields(&names, "output"), ["a_b_4", "a_b_5", "a_b", "a_b_2", "a_b_3", "fn_", "fn_2"]);
    }
}
