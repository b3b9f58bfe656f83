//! The text form of a forest: a line for its roots, and one for each branch and each leaf.

use super::forest::{Branch, Forest, Leaf, Link, Test, Vote};
use crate::text::{Parser, Printer, Result, Syntax, join, variants};

variants!(Test, "a test, such as `at_most`":
    AtMost "at_most" (limit), Below "below" (limit), AtLeast "at_least" (limit), Above "above" (limit),
    Among "among" (members), Unlike "unlike" (number),
);

impl Syntax for Link {
    fn print(&self, _: &Printer) -> String {
        match self {
            Self::Branch(number) => format!("b{number}"),
            Self::Leaf(number) => format!("l{number}"),
        }
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        parser.word("a branch or a leaf, such as `b0` or `l0`", |word| match word.split_at_checked(1)? {
            ("b", digits) => digits.parse().ok().map(Self::Branch),
            ("l", digits) => digits.parse().ok().map(Self::Leaf),
            _ => None,
        })
    }
}

/// As in `b1 if feature 3 below 0.5 or missing else l0`.
impl Syntax for Branch {
    fn print(&self, printer: &Printer) -> String {
        let Self { feature, test, missing, if_true, if_false } = self;
        let [then, otherwise] = [if_true, if_false].map(|link| printer.show(link));
        let missing = if *missing { " or missing" } else { "" };
        format!("{then} if feature {feature} {}{missing} else {otherwise}", printer.show(test))
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        Ok(Self {
            if_true: parser.read()?,
            feature: parser.read_after("if feature")?,
            test: parser.read()?,
            missing: parser.eat("or").then(|| parser.expect("missing")).transpose()?.is_some(),
            if_false: parser.read_after("else")?,
        })
    }
}

/// Each vote is a target and a weight, as in `[0: 0.5, 2: 1.0]`.
impl Syntax for Leaf {
    fn print(&self, printer: &Printer) -> String {
        format!(
            "[{}]",
            join(self.votes.iter().map(|vote| format!("{}: {}", vote.target, printer.show(&vote.weight))))
        )
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        let votes = parser
            .list("[]", |parser| Ok(Vote { target: parser.read()?, weight: parser.read_after(":")? }))?;
        Ok(Self { votes: votes.into() })
    }
}

impl Forest {
    pub(super) fn print(&self, printer: &mut Printer) {
        printer.line(format!("roots {}", printer.show(&self.roots)));
        for (number, branch) in self.branches.iter().enumerate() {
            printer.line(format!("b{number} = {}", printer.show(branch)));
        }
        for (number, leaf) in self.leaves.iter().enumerate() {
            printer.line(format!("l{number} = {}", printer.show(leaf)));
        }
    }

    /// Ends a heading, and reads the lines under it.
    pub(super) fn parse(parser: &mut Parser) -> Result<Self> {
        let mut forest = Self::default();
        parser.rows(|parser| {
            if let Some(roots) = parser.read_if("roots")? {
                forest.roots = roots;
                return Ok(());
            }
            let start = parser.position();
            match parser.read()? {
                Link::Branch(number) if number == forest.branches.len() => forest.branches.push(parser.read_after("=")?),
                Link::Leaf(number) if number == forest.leaves.len() => forest.leaves.push(parser.read_after("=")?),
                _ => return Err(parser.error_at(start, "branches and leaves are each listed in order, from 0")),
            }
            Ok(())
        })?;
        Ok(forest)
    }
}
