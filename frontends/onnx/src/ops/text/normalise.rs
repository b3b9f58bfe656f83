//! StringNormalizer, which drops stop words and changes case.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use super::case::{Case, Locale};
use super::flat::{FlatText, pick, read_or_zero};
use super::{as_strings, string_input};
use crate::ops::common::lookup::List;
use crate::ops::reduction::select::positions;
use crate::{Error, Node, Result, Typed};

pub(super) fn string_normalizer(node: &Node, b: &mut Builder) -> Result<Typed> {
    let x = string_input(node, 0)?;
    let cases = [("NONE", None), ("LOWER", Some(Case::Lower)), ("UPPER", Some(Case::Upper))];
    let case = node.choice("case_change_action", &cases)?;
    let locale = Locale::named(node.string_or("locale", "")?);
    let is_case_sensitive = node.flag_or("is_case_sensitive", false)?;
    let stop_words = node.strings("stopwords")?.unwrap_or_default();

    let shape = b.shape(x);
    let misfit = format!("needs one row of strings, not {}", b.describe(x));
    let Some((count, rows @ ([] | [_]))) = shape.split_last() else { return Err(Error::invalid(misfit)) };
    b.require_equal(&rows.iter().product(), &Expr::ONE, |_| misfit)?;
    let given = b.reshape(x, std::slice::from_ref(count))?;

    let mut result = in_case(b, given, locale, case)?;
    if !stop_words.is_empty() {
        let compared = match case {
            _ if is_case_sensitive => given,
            Some(Case::Lower) => result,
            _ => in_case(b, given, locale, Some(Case::Lower))?,
        };
        let fold = |letter| if is_case_sensitive { letter } else { locale.change(Case::Lower, letter) };
        let folded = stop_words.iter().map(|word| word.chars().map(fold).collect::<String>().into());
        result = drop_listed(b, result, compared, &List::Strings(folded.collect()))?;
    }
    let shape = [vec![Expr::ONE; rows.len()], b.shape(result)].concat();
    Ok(as_strings(b.reshape(result, &shape)?))
}

fn in_case(b: &mut Builder, strings: Value, locale: Locale, case: Option<Case>) -> Result<Value> {
    let Some(case) = case else { return Ok(strings) };
    let text = FlatText::copy(b, strings)?;
    locale.change_text(b, case, &text)?.strings(b)
}

/// The `strings` whose `keys` are not listed, or one empty string if that leaves none.
fn drop_listed(b: &mut Builder, strings: Value, keys: Value, listed: &List) -> Result<Value> {
    let places = listed.find(b, as_strings(keys))?;
    let unlisted = b.map(places, |place| place.eq(listed.len() as i64))?;
    let kept = positions(b, unlisted)?;
    let kept = pick(b, strings, kept)?;
    Ok(b.compute(&[b.count(kept).at_least(1)], |scope, index| read_or_zero(scope, kept, index[0].clone()))?)
}
