//! Adds up the tiles of several sizes that take one stretch of an axis between them.
//!
//! Their positions are a sum such as `6*(n/6) + 4*(n%6/4) + n%6%4`. The prover can show that this is `n`, but
//! takes long to do so where `n` is itself a long expression.

use olc_ir::{Atom, Expr, Func};

/// The longest period that is gone through.
const MOST_PERIOD: i64 = 1 << 12;

/// Quotients and remainders by fixed numbers, each of the one before.
struct Digit<'a> {
    number: &'a Expr,
    steps: Vec<(Func, i64)>,
    weight: i64,
}

impl<'a> Digit<'a> {
    fn of(atom: &'a Atom, weight: i64) -> Option<Self> {
        let Atom::Call(func @ (Func::Div | Func::Mod), args) = atom else { return None };
        let divisor = args.1.as_const().filter(|divisor| (1..=MOST_PERIOD).contains(divisor))?;
        let inner = args.0.as_atom().and_then(|inner| Self::of(inner, weight));
        let mut digit = inner.unwrap_or(Self { number: &args.0, steps: Vec::new(), weight });
        digit.steps.push((*func, divisor));
        Some(digit)
    }

    fn at(&self, number: i64) -> i128 {
        let value = self.steps.iter().fold(number, |value, &(func, divisor)| func.apply(value, divisor));
        i128::from(value) * i128::from(self.weight)
    }

    /// When the number grows by this, the digit grows by the same amount wherever it was.
    fn period(&self) -> Option<i64> {
        self.steps.iter().try_fold(1_i64, |period, (_, divisor)| period.checked_mul(*divisor))
    }
}

/// `sum` with a number in the place of its digits, if it has them all.
pub fn joined(sum: &Expr) -> Expr {
    let terms = sum.terms().iter().filter_map(|term| match &term.atoms[..] {
        [atom] => Some((term, Digit::of(atom, term.coefficient)?)),
        _ => None,
    });
    let terms: Vec<_> = terms.collect();
    let join = |number: &Expr| {
        let own: Vec<_> = terms.iter().filter(|(_, digit)| digit.number == number).collect();
        let periods: Vec<i64> = own.iter().map(|(_, digit)| digit.period()).collect::<Option<_>>()?;
        let longest = periods.iter().copied().max()?;
        let mut multiples = (1..=MOST_PERIOD / longest).map(|times| times * longest);
        let period = multiples.find(|multiple| periods.iter().all(|period| multiple % period == 0))?;
        let is_whole =
            (0..=period).all(|at| own.iter().map(|(_, digit)| digit.at(at)).sum::<i128>() == at.into());
        is_whole.then(|| own.iter().fold(sum + number, |sum, (term, _)| sum - (*term).clone()))
    };
    terms.iter().find_map(|(_, digit)| join(digit.number)).unwrap_or_else(|| sum.clone())
}

/// The number that `count` is a digit of, or else itself. Where the count is not zero, neither is that.
pub fn number_of(count: &Expr) -> &Expr {
    count.as_atom().and_then(|atom| Digit::of(atom, 1)).map_or(count, |digit| digit.number)
}

#[test]
fn digits_are_joined_only_if_they_add_up() {
    let number = Expr::from(olc_ir::Sym::new(0, false)).at_most(100);
    let sixes = number.div_floor(6) * 6;
    let fours = number.modulo(6).div_floor(4) * 4;
    assert_eq!(joined(&(&sixes + &fours + number.modulo(6).modulo(4) + 3)), &number + 3);
    let short = sixes + fours + number.modulo(2);
    assert_eq!(joined(&short), short);
}
