//! Joins the items that the paths of a fork give, with as few variants as they allow.

use olc_ir::graph::Builder;

use super::fork::{Choice, Fork, Path, selectors};
use super::form::{Form, Grain, Inside};
use super::schema::Schema;
use crate::values::Selector;
use crate::{Item, Result, Sequence, Typed};

/// The most variants that known elements may keep apart.
const MAX_KNOWN_VARIANTS: usize = 8;

impl Fork {
    /// Whether an item that each path gives would still have variants if the fork closed now.
    pub fn differs(&mut self, b: &mut Builder, items: &[&Item]) -> Result<bool> {
        let mut schema = Schema::new(Grain::Elements);
        for (path, item) in self.paths.iter_mut().zip(items) {
            let inside = Inside { ones: path.ones(), ..Inside::default() };
            path.resume(b, |b, _| schema.admit(b, item, &inside))?;
        }
        Ok(schema.form_count() > 1)
    }

    /// Ends the fork. `rows` has the same number of items for each path, and each result stands for a column of them.
    pub fn close(mut self, b: &mut Builder, mut rows: Vec<Vec<Item>>, grain: Grain) -> Result<Vec<Item>> {
        if let [only] = &mut self.paths[..] {
            b.continue_region(std::mem::take(&mut only.region));
            b.merge_region();
            return Ok(rows.remove(0));
        }
        let inside = |b: &mut Builder, path: &Path| Inside { ones: path.ones(), ..Inside::of_region(b) };
        let insides: Vec<Inside> = self.paths.iter_mut().map(|path| path.resume(b, inside)).collect();
        let mut carriers = vec![Vec::new(); rows.len()];
        let mut columns = Vec::new();
        for column in 0..rows[0].len() {
            let items: Vec<&Item> = rows.iter().map(|row| &row[column]).collect();
            let mut admit = |b: &mut Builder, grain| -> Result<_> {
                let mut schema = Schema::new(grain);
                let paths = self.paths.iter_mut().zip(&items).zip(&insides);
                let numbers =
                    paths.map(|((path, item), inside)| path.resume(b, |b, _| schema.admit(b, item, inside)));
                let numbers = numbers.collect::<Result<Vec<_>>>()?;
                Ok((schema, numbers))
            };
            let (mut schema, mut numbers) = admit(b, grain)?;
            if schema.form_count() > MAX_KNOWN_VARIANTS {
                (schema, numbers) = admit(b, Grain::Ranks)?;
            }
            for (row, path) in self.paths.iter_mut().enumerate() {
                carriers[row].extend(path.resume(b, |b, _| schema.pack(b, items[row], &numbers[row]))?);
            }
            columns.push((schema, self.selector_of(&numbers)));
        }
        let mut outputs = self.join(b, carriers)?.into_iter();
        columns.into_iter().map(|(schema, selector)| schema.unpack(b, &mut outputs, selector)).collect()
    }

    /// The fork's own selector, if each of its cases gives the form of the same number.
    fn selector_of(&self, numbers: &[Vec<usize>]) -> Option<Selector> {
        let [Choice { selector, .. }] = &self.paths[0].choices[..] else { return None };
        let is_one_to_one = numbers.iter().enumerate().all(|(case, numbers)| *numbers == [case]);
        (is_one_to_one && numbers.len() == selector.count).then(|| selector.clone())
    }
}

/// What `build` makes of `items`. It is given one variant of each, and is called for each that a run can select.
pub(crate) fn apply(
    b: &mut Builder,
    items: Vec<Item>,
    grain: Grain,
    mut build: impl FnMut(&mut Builder, Vec<Item>) -> Result<Vec<Item>>,
) -> Result<Vec<Item>> {
    let selectors = selectors(&items);
    if selectors.is_empty() {
        return build(b, items);
    }
    let mut fork = Fork::open(b, &selectors)?;
    let rows = fork.each(b, |b, path| {
        let entered = items.iter().map(|item| path.enter(b, item.clone())).collect::<Result<_>>()?;
        build(b, entered)
    })?;
    fork.close(b, rows, grain)
}

impl Item {
    /// The same item with one variant for each rank, and so often with none.
    pub fn by_rank(&self, b: &mut Builder) -> Result<Self> {
        self.map(b, |_, item| Ok(item))
    }

    /// What `change` makes of the item, or of each of its variants.
    pub fn map(
        &self,
        b: &mut Builder,
        mut change: impl FnMut(&mut Builder, Self) -> Result<Self>,
    ) -> Result<Self> {
        let each = |b: &mut Builder, mut items: Vec<Self>| Ok(vec![change(b, items.remove(0))?]);
        Ok(apply(b, vec![self.clone()], Grain::Ranks, each)?.remove(0))
    }

    /// The tensor, for a reader that has no variants. A run fails if it has less than its highest rank.
    pub fn of_one_rank(&self, b: &mut Builder) -> Result<Typed> {
        let item = self.by_rank(b)?;
        let Self::Variants(variants) = &item else { return item.tensor() };
        let mut highest = 0;
        for (number, case) in variants.cases.iter().enumerate() {
            if case.sizes(b)?.len() > variants.cases[highest].sizes(b)?.len() {
                highest = number;
            }
        }
        b.require([-variants.selector.distance(highest)], |_| {
            "needs its subgraph to give one rank, and this run gives a lower one".into()
        })?;
        variants.cases[highest].enter(b)?.tensor()
    }
}

impl Schema {
    /// The `next` value of a loop's state, less the lists of mixed ranks that would add forms without end.
    /// A run that gives one of those fails.
    pub fn restrict(&self, b: &mut Builder, next: Item) -> Result<Item> {
        let is_new = |length: usize| {
            !self.forms.iter().any(|form| matches!(form, Form::List(list) if list.len() == length))
        };
        let check = |b: &Builder, item: &Item| match item {
            Item::Sequence(sequence @ Sequence::List(list)) if self.forms.len() > 1 && is_new(list.len()) => {
                sequence.require_one_rank(b)
            }
            _ => Ok(()),
        };
        match &next {
            Item::Variants(variants) if variants.cases.iter().all(|case| check(b, &case.item).is_ok()) => {
                Ok(next)
            }
            _ => next.map(b, |b, item| check(b, &item).map(|()| item)),
        }
    }
}
