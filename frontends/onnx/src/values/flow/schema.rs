//! The tensors that carry an item out of a branch, or from one iteration of a loop to the next.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use super::fork::{Fork, MAX_PATHS};
use super::form::{Form, Grain, Inside, Pattern};
use crate::values::{Case, Selector, Variants};
use crate::{ElemType, Error, Item, Result, Typed};

/// The forms of the items that can arrive at one place.
///
/// If there are several, each has carriers of its own, which are empty while another form is taken. A last
/// carrier then holds the number of the form.
#[derive(Clone, PartialEq)]
pub(crate) struct Schema {
    pub(super) forms: Vec<Form>,
    grain: Grain,
}

impl Schema {
    pub fn new(grain: Grain) -> Self {
        Self { forms: Vec::new(), grain }
    }

    /// For the state of a loop, which is always carried.
    pub fn of_state(b: &Builder, init: &Item) -> Result<Self> {
        let mut schema = Self::new(Grain::Ranks);
        schema.admit(b, init, &Inside::default())?;
        schema.forget_contents();
        Ok(schema)
    }

    /// Gives a carrier even to a tensor that is known outside.
    pub fn forget_contents(&mut self) {
        self.forms.iter_mut().for_each(Form::forget_contents);
    }

    pub fn form_count(&self) -> usize {
        self.forms.len()
    }

    /// Widens it, if it must, to hold an item from `inside`. Returns the number of the form of each variant.
    pub fn admit(&mut self, b: &Builder, item: &Item, inside: &Inside) -> Result<Vec<usize>> {
        let Item::Variants(variants) = item else {
            return Ok(vec![self.admit_form(b, Form::of(b, item, inside), inside)?]);
        };
        let mut numbers = vec![0; variants.cases.len()];
        for (case, variant) in variants.possible(b) {
            numbers[case] = self.admit_form(b, Form::of_case(b, variant, inside), inside)?;
        }
        Ok(numbers)
    }

    fn admit_form(&mut self, b: &Builder, new: Form, inside: &Inside) -> Result<usize> {
        for (number, form) in self.forms.iter_mut().enumerate() {
            if let Some(joined) = form.join(b, &new, inside, self.grain)? {
                *form = joined;
                return Ok(number);
            }
        }
        if self.forms.len() == MAX_PATHS && self.grain == Grain::Ranks {
            return Err(Error::unsupported(format!(
                "has a sequence whose tensors' ranks differ in over {MAX_PATHS} ways"
            )));
        }
        self.forms.push(new);
        Ok(self.forms.len() - 1)
    }

    fn carriers_of(&self, form: &Form) -> Vec<Pattern> {
        let mut carriers = form.carriers();
        if self.forms.len() > 1 {
            for (axis, size) in carriers.iter_mut().flat_map(|carrier| carrier.sizes.iter_mut().enumerate()) {
                size.take_if(|size| axis == 0 || !size.is_nonnegative());
            }
        }
        carriers
    }

    pub fn carriers(&self) -> Vec<Pattern> {
        let number = (self.forms.len() > 1).then(|| Pattern::carried(ElemType::I64, Vec::new()));
        self.forms.iter().flat_map(|form| self.carriers_of(form)).chain(number).collect()
    }

    /// The carriers of an item, given the `numbers` that admitting it returned.
    pub fn pack(&self, b: &mut Builder, item: &Item, numbers: &[usize]) -> Result<Vec<Value>> {
        let Item::Variants(variants) = item else { return self.pack_as(b, item, numbers[0]) };
        let mut fork = Fork::open(b, std::slice::from_ref(&variants.selector))?;
        let carriers = fork.each(b, |b, path| {
            let case = path.case(&variants.selector).expect("the fork is on this selector");
            let entered = variants.cases[case].enter(b)?;
            self.pack_as(b, &entered, numbers[case])
        })?;
        fork.join(b, carriers)
    }

    fn pack_as(&self, b: &mut Builder, item: &Item, taken: usize) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for (number, form) in self.forms.iter().enumerate() {
            if number == taken {
                values.extend(form.pack(b, item)?);
                continue;
            }
            for carrier in self.carriers_of(form) {
                values.push(carrier.blank(b)?);
            }
        }
        if self.forms.len() > 1 {
            values.push(b.from_elements(&[], &[taken.into()])?);
        }
        Ok(values)
    }

    /// The item that the next of `carriers` hold. A `selector` that is known to pick its form spares reading that.
    pub fn unpack(
        &self,
        b: &mut Builder,
        carriers: &mut impl Iterator<Item = Value>,
        selector: Option<Selector>,
    ) -> Result<Item> {
        if let [only] = &self.forms[..] {
            return only.unpack(b, carriers);
        }
        let mut cases = Vec::new();
        for form in &self.forms {
            let item = form.unpack(b, carriers)?;
            let shape = match (form, &item) {
                (Form::Tensor(pattern), Item::Tensor(Typed { value, .. })) => {
                    Some(pattern.complete(b.shape(*value))).filter(|shape| *shape != b.shape(*value))
                }
                _ => None,
            };
            cases.push(Case { item, shape });
        }
        let number = carriers.next().expect("the last carrier holds the number");
        let selector = match selector {
            Some(selector) => selector,
            None => Selector::new(b.sizes(number)?.remove(0), cases.len()),
        };
        Ok(Variants::item(selector, cases))
    }

    /// The item that `length` such tensors make along a new first axis, given the stack of each carrier.
    pub fn unpack_stacks(&self, b: &mut Builder, mut stacks: Vec<Value>, length: &Expr) -> Result<Item> {
        let stack = |form: &Form| match form {
            Form::Tensor(pattern) => Ok(Form::Tensor(pattern.stacked(Some(length.clone())))),
            _ => Err(Error::invalid("needs tensors as its scan outputs")),
        };
        let stacked = Self { forms: self.forms.iter().map(stack).collect::<Result<_>>()?, ..*self };
        if let [_, .., numbers] = &mut stacks[..] {
            let last = length - 1;
            let all = *numbers;
            *numbers =
                b.compute(&[], |scope, _| scope.when(vec![last.clone()], scope.read(all, &[last]), 0))?;
        }
        stacked.unpack(b, &mut stacks.into_iter(), None)
    }
}
