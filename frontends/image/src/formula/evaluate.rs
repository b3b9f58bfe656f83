//! Works a formula out at one element of its result.

use olc_ir::graph::{Term, Value};
use olc_ir::{DType, Expr};

use super::functions::Number;
use super::meaning::{Channel, Formula, Meaning, Source, Variable};
use super::parser::Id;
use crate::arithmetic::{Amount, Bounds, Calculator};
use crate::error::{Diagnostic, Result};
use crate::limits;
use crate::pixels::{Border, Point, Size, small_index};

/// What all the elements of a result share.
pub struct Place<'a> {
    pub sources: &'a [Source],
    /// One for each source.
    pub borders: &'a [Border],
    pub size: &'a Size,
    pub channels: &'a Expr,
    /// The most that the width or the height can be.
    pub longest: i64,
}

struct Evaluation<'a, 'p> {
    calculator: Calculator<'a>,
    place: &'p Place<'p>,
    at: &'p Point,
    values: Vec<Number<'a>>,
}

impl Formula {
    pub fn evaluate<'a>(&self, calculator: Calculator<'a>, place: &Place, at: &Point) -> Result<Amount<'a>> {
        let mut evaluation = Evaluation { calculator, place, at, values: Vec::new() };
        for node in &self.nodes {
            let value = evaluation.value(&node.value).map_err(|error| error.at(node.span))?;
            evaluation.values.push(value);
        }
        Ok(evaluation.values[self.result].amount)
    }
}

impl<'a> Evaluation<'a, '_> {
    fn value(&self, meaning: &Meaning) -> Result<Number<'a>> {
        Ok(match meaning {
            Meaning::Number(number) => self.calculator.constant(*number).into(),
            Meaning::Variable(variable) => self.variable(*variable),
            Meaning::Apply { name, apply, arguments } => {
                let arguments: Vec<Number> = arguments.iter().map(|&id| self.values[id].clone()).collect();
                apply(self.calculator, &arguments)
                    .map_err(|what| Diagnostic::invalid(format!("needs {what} for \"{name}\"")))?
            }
            Meaning::Pixel { source, channel, place } => {
                self.calculator.of(self.pixel(*source, *channel, *place)?).into()
            }
            Meaning::Element { tensor, index } => self.calculator.of(self.element(*tensor, index)?).into(),
        })
    }

    fn variable(&self, variable: Variable) -> Number<'a> {
        let Place { size, channels, longest, .. } = self.place;
        let (position, limit) = match variable {
            Variable::X => (&self.at.x, &size.width),
            Variable::Y => (&self.at.y, &size.height),
            Variable::Channel => (&self.at.channel, *channels),
            Variable::Width => (&size.width, &size.width),
            Variable::Height => (&size.height, &size.height),
            Variable::Channels => (*channels, *channels),
        };
        if let Some(number) = position.as_const() {
            return self.calculator.constant(number as f64).into();
        }
        let most =
            limit.as_const().unwrap_or(if limit == *channels { limits::TENSOR_SIDE } else { *longest });
        let amount =
            self.calculator.within(self.calculator.scope.index(position), Some(Bounds::whole(0, most)));
        Number::at(amount, Some(position.clone()))
    }

    /// The nearest whole number, as an `i32`.
    fn coordinate(&self, id: Id) -> Term<'a> {
        self.values[id].amount.store(DType::I32)
    }

    /// The nearest position in `0..size`. A constant outside a fixed size is refused.
    fn clamped(&self, id: Id, size: &Expr, what: &str) -> Result<Expr> {
        let Some(position) = &self.values[id].position else {
            return Ok(self
                .coordinate(id)
                .min(small_index(self.calculator.scope, &(size - 1)))
                .max(0)
                .as_index());
        };
        if let Some((position, size)) =
            position.as_const().zip(size.as_const()).filter(|(at, size)| !(0..*size).contains(at))
        {
            return Err(
                Diagnostic::invalid(format!("reads {what} {position} of {size}")).help("the first is 0")
            );
        }
        Ok(position.at_most(size - 1).at_least(0))
    }

    fn pixel(&self, source: usize, channel: Channel, place: Option<[Id; 2]>) -> Result<Term<'a>> {
        let Source { image, is_aligned, .. } = &self.place.sources[source];
        let channel = match channel {
            Channel::Own if image.channels() == 1 => Expr::ZERO,
            Channel::Own => self.at.channel.clone(),
            Channel::Fixed(channel) => channel.into(),
            Channel::Given(id) => self.clamped(id, &image.channels(), "channel")?,
        };
        let frame = if image.grid().frames.is_empty() { Vec::new() } else { self.at.frame.clone() };
        let at = Point { frame, channel, ..self.at.clone() };
        if image.is_packed() || at.channel.as_const().is_some() {
            return Ok(self.read(source, &at, place, *is_aligned));
        }
        let plane = |channel: usize| {
            self.read(source, &Point { channel: channel.into(), ..at.clone() }, place, *is_aligned)
        };
        let wanted = self.calculator.scope.index(&at.channel).cast(DType::I32);
        Ok((1..image.sheets.len())
            .fold(plane(0), |others, channel| wanted.eq(channel as i64).select(plane(channel), others)))
    }

    fn read(&self, source: usize, at: &Point, place: Option<[Id; 2]>, is_aligned: bool) -> Term<'a> {
        let scope = self.calculator.scope;
        let sheet = self.place.sources[source].image.sheet_of(&at.channel);
        let Some([x, y]) = place else { return sheet.read(scope, at) };
        let border = &self.place.borders[source];
        let (Some(column), Some(row)) = (&self.values[x].position, &self.values[y].position) else {
            return border.gather(sheet, at, [self.coordinate(x), self.coordinate(y)]);
        };
        let has_same_size = is_aligned || sheet.grid.size == *self.place.size;
        let reach =
            |distance: Expr| distance.as_const().filter(|_| has_same_size).map_or(Border::FAR, i64::abs);
        border.read(
            scope,
            sheet,
            &at.moved_to(column, row),
            &Size::new(reach(column - &at.x), reach(row - &at.y)),
        )
    }

    /// A tensor with no elements gives 0.
    fn element(&self, tensor: Value, index: &[Id]) -> Result<Term<'a>> {
        let scope = self.calculator.scope;
        let shape = scope.shape(tensor);
        let position = |(axis, size): (usize, &Expr)| {
            index.get(axis).map_or(Ok(Expr::ZERO), |&id| self.clamped(id, size, "element"))
        };
        let index = shape.iter().enumerate().map(position).collect::<Result<Vec<_>>>()?;
        Ok(scope.when(shape.iter().map(|size| size - 1).collect(), scope.read(tensor, &index), 0))
    }
}
