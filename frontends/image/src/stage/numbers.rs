//! Reads the numbers of a stage, which the file or a run may give.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use super::{Stage, keys};
use crate::document::{Choice, Key, Literal, Numbers, Operand};
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::pixels::{Border, BorderMode, Image, PerChannel, type_name};

impl Stage<'_> {
    /// The tensor that an operand stands for. A literal is of `f64`, and `name[2]` is one element of a list.
    pub fn tensor(&self, b: &mut Builder, operand: &Operand) -> Result<Value> {
        let name = match operand {
            Operand::Named(name) => name,
            Operand::Literal(Literal { shape, values }) => {
                return Ok(b.constant(Tensor::from_floats(DType::F64, shape, values.iter().copied())));
            }
        };
        let element = name.value.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let element = element.and_then(|(list, position)| Some((list, position.trim().parse::<u32>().ok()?)));
        let Some((list, position)) = element.filter(|_| self.names.find(&name.value).is_none()) else {
            return self.look_up(name)?.item.numbers(b).map_err(|error| error.at(name.span));
        };
        let list = self.look_up(&Spanned { value: list.into(), span: name.span })?;
        let list = list.item.numbers(b).map_err(|error| error.at(name.span))?;
        let position = Expr::from(i64::from(position));
        let shape = b.shape(list);
        let holds = if let [length] = &shape[..] { length - 1 - &position } else { Expr::from(-1) };
        b.require([holds], |graph| {
            format!("cannot take \"{}\" of the shape {}", name.value, graph.describe_shape(&shape))
        })
        .map_err(|error| Diagnostic::from(error).at(name.span))?;
        Ok(b.compute(&[], |scope, _| scope.read(list, &[position]))?)
    }

    pub fn numbers(&self, b: &mut Builder, key: &Key<Numbers>) -> Result<Value> {
        self.tensor(b, &self.table.get(key)?)
    }

    /// A number for each of `channels`, or one for all. They are of `f64`.
    pub fn per_channel(&self, b: &mut Builder, key: &Key<Numbers>, channels: &Expr) -> Result<PerChannel> {
        let numbers = self.numbers(b, key)?;
        let count = b.count(numbers);
        if count != 1 {
            let given = b.describe(numbers);
            b.require_equal(&count, channels, |graph| match channels == &Expr::ONE {
                true => format!("needs one number for \"{}\", not {given} of them", key.name),
                false => {
                    let channels = graph.describe(channels);
                    format!("needs one number for \"{}\", or one for each of {channels} channels, not {given} of them", key.name)
                }
            })
            .map_err(|error| Diagnostic::from(error).at(self.table.span_of(key)))?;
        }
        let list = b.reshape(numbers, &[count])?;
        let list = b.cast(list, DType::F64)?;
        Ok(PerChannel::new(b, list))
    }

    pub fn number(&self, b: &mut Builder, key: &Key<Numbers>) -> Result<PerChannel> {
        self.per_channel(b, key, &Expr::ONE)
    }

    /// A value of `dtype` for each of `channels`.
    pub fn pixel(
        &self,
        b: &mut Builder,
        key: &Key<Numbers>,
        channels: &Expr,
        dtype: DType,
    ) -> Result<PerChannel> {
        let numbers = self.per_channel(b, key, channels)?;
        require_values_of(dtype, numbers.known().unwrap_or_default(), key.name, self.table.span_of(key))?;
        numbers.convert(b, dtype)
    }

    /// The border of `image`. A `fill` makes it constant, unless it is said to be another.
    pub fn border(&self, b: &mut Builder, key: &Key<Choice<BorderMode>>, image: &Image) -> Result<Border> {
        let is_implied = self.table.has(&keys::FILL) && !self.table.has(key);
        Ok(match if is_implied { BorderMode::Constant } else { self.table.get(key)? } {
            BorderMode::Repeat => Border::Repeat,
            BorderMode::Constant => {
                Border::Constant(self.pixel(b, &keys::FILL, &image.channels(), image.dtype())?)
            }
            BorderMode::Mirror => Border::Mirror,
            BorderMode::Wrap => Border::Wrap,
        })
    }
}

/// Refuses a number that pixels of `dtype` cannot have.
pub fn require_values_of(dtype: DType, numbers: &[f64], key: &str, span: Span) -> Result<()> {
    let (low, high) = if dtype.is_float() { return Ok(()) } else { dtype.range() };
    let fits = |number: f64| number.fract() == 0.0 && (low as f64..=high as f64).contains(&number);
    match numbers.iter().find(|&&number| !fits(number)) {
        Some(number) => Err(Diagnostic::invalid(format!(
            "has {number} in \"{key}\", which {} cannot hold",
            type_name(dtype)
        ))
        .at(span)
        .help(format!("its values are the whole numbers from {low} to {high}"))),
        None => Ok(()),
    }
}
