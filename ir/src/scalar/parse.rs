//! Reads a [`Dag`]. Nothing is simplified, and only equal literals are shared.
//!
//! If every scalar has a line of its own, they keep the order of those lines. Otherwise they are numbered in the
//! order of their use, whatever the text calls them.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use super::syntax::{NamedPlace, literal_format};
use super::{Binary, Dag, Fold, FoldKind, Op, Place, Scalar, Store, Unary};
use crate::text::{Keyword, Parser, Position, Record, Result};
use crate::{Axis, DType, Expr, Number};

impl<P: Place> Dag<P> {
    /// Reads from the word `compute` or `update` to the end of its block. `dtype_of` knows the places that are defined.
    /// [`Parser::scalars`] then has the named scalars.
    pub(crate) fn parse(parser: &mut Parser, dtype_of: &dyn Fn(P) -> Option<DType>) -> Result<Self>
    where
        P: NamedPlace,
    {
        let start = parser.position();
        parser.scalars.clear();
        parser.forget::<Axis>();
        let mut reader = Reader {
            dag: Dag::default(),
            extents: SecondaryMap::new(),
            literals: FxHashMap::default(),
            dtype_of,
        };
        if parser.eat("update") {
            reader.dag.initial = Some(parser.numbered()?);
        } else {
            parser.expect("compute")?;
        }
        reader.dag.axes = parser.list("[]", |parser| reader.axis(parser))?;
        parser.block(|parser| reader.line(parser))?;
        reader.finish(parser, start)
    }

    /// Gives the scalars the order that `order` lists them in, and returns their new names.
    fn reorder(&mut self, order: &[Scalar]) -> SecondaryMap<Scalar, Scalar> {
        let mut new = SecondaryMap::with_default(Scalar::new(0));
        order.iter().enumerate().for_each(|(position, &old)| new[old] = Scalar::new(position));
        let rename = |expr: &mut Expr| *expr = expr.with_scalars(&|scalar| new[scalar]);
        self.scalars = order.iter().map(|&old| self.scalars[old].clone()).collect();
        for (op, _) in self.scalars.values_mut() {
            op.exprs_mut().iter_mut().for_each(rename);
            op.arguments_mut().into_iter().for_each(|argument| *argument = new[*argument]);
        }
        for store in &mut self.stores {
            store.exprs_mut().for_each(rename);
            store.value = new[store.value];
        }
        new
    }
}

struct Reader<'a, P: NamedPlace> {
    /// All but the extents.
    dag: Dag<P>,
    extents: SecondaryMap<Axis, Option<Expr>>,
    literals: FxHashMap<(Number, DType), Scalar>,
    dtype_of: &'a dyn Fn(P) -> Option<DType>,
}

/// An operation, and its type if the way that it is written tells that.
struct Formula<P: NamedPlace> {
    op: Op<P>,
    dtype: Option<DType>,
}

impl<P: NamedPlace> From<Op<P>> for Formula<P> {
    fn from(op: Op<P>) -> Self {
        Self { op, dtype: None }
    }
}

impl<P: NamedPlace> Reader<'_, P> {
    fn finish(self, parser: &mut Parser, start: Position) -> Result<Dag<P>> {
        let Self { mut dag, extents, .. } = self;
        parser.check_defined(|axis: Axis| extents[axis].is_some())?;
        for (axis, extent) in extents.iter() {
            let gap = || {
                parser.error_at(start, format!("axes are numbered from 0 with no gap, and {axis} is missing"))
            };
            dag.extents.push(extent.clone().ok_or_else(gap)?);
        }
        if dag.stores.is_empty() {
            return Err(parser.error_at(start, "this stores nothing"));
        }
        if parser.scalars.len() < dag.scalars.len() {
            let mut order = dag.order_of_use();
            let used = dag.cone(order.iter().copied());
            order.extend(dag.scalars.keys().filter(|&scalar| !used[scalar]));
            let new = dag.reorder(&order);
            parser.scalars.values_mut().for_each(|scalar| *scalar = new[*scalar]);
        }
        Ok(dag)
    }

    /// An axis and its extent, as in `i0 < 64`.
    fn axis(&mut self, parser: &mut Parser) -> Result<Axis> {
        let start = parser.position();
        let axis: Axis = parser.read()?;
        parser.expect("<")?;
        let extent = parser.size()?;
        if *self.extents[axis].get_or_insert(extent.clone()) != extent {
            return Err(parser.error_at(start, format!("{axis} has another extent elsewhere")));
        }
        Ok(axis)
    }

    fn line(&mut self, parser: &mut Parser) -> Result<()> {
        let start = parser.position();
        if parser.eat("unused") {
            parser.list("[]", |parser| self.axis(parser))?;
        } else if parser.eat("roles") {
            self.dag.roles = Record::parse_fields(parser)?;
        } else if parser.sees_numbered("s") {
            let name = parser.scalar_name()?;
            let dtype = parser.read_if(":")?;
            parser.expect("=")?;
            let formula = self.formula(parser)?;
            let scalar = self.push(Formula { dtype: dtype.or(formula.dtype), ..formula }, parser, start)?;
            if parser.scalars.insert(name, scalar).is_some() {
                return Err(parser.error_at(start, format!("{name} is defined twice")));
            }
        } else {
            let target = parser.numbered()?;
            let index = Self::index(parser)?;
            parser.expect("=")?;
            let value = self.operand(parser)?;
            self.dag.stores.push(Store { target, index, value, guards: parser.guards()? });
        }
        parser.end_line()
    }

    fn push(
        &mut self,
        Formula { op, dtype }: Formula<P>,
        parser: &Parser,
        start: Position,
    ) -> Result<Scalar> {
        let untyped =
            || parser.error_at(start, "a state needs a line with its type, as in `s0: f32 = state(i1)`");
        let dtype = dtype.or_else(|| self.dag.implied_type(&op)).ok_or_else(untyped)?;
        let literal = if let Op::Const(number) = op { Some((number, dtype)) } else { None };
        let scalar = self.dag.scalars.push((op, dtype));
        self.literals.extend(literal.map(|literal| (literal, scalar)));
        Ok(scalar)
    }

    fn index(parser: &mut Parser) -> Result<P::Index> {
        let start = parser.position();
        P::index_at(parser.read()?).ok_or_else(|| parser.error_at(start, "expected one address"))
    }

    fn operand(&mut self, parser: &mut Parser) -> Result<Scalar> {
        if parser.sees_numbered("s") {
            return parser.read();
        }
        let start = parser.position();
        let formula = self.formula(parser)?;
        if let Formula { op: Op::Const(number), dtype: Some(dtype) } = formula
            && let Some(&equal) = self.literals.get(&(number, dtype))
        {
            return Ok(equal);
        }
        self.push(formula, parser, start)
    }

    fn operands(&mut self, parser: &mut Parser, count: usize) -> Result<Vec<Scalar>> {
        let start = parser.position();
        let operands = parser.list("()", |parser| self.operand(parser))?;
        if operands.len() != count {
            let noun = if count == 1 { "operand" } else { "operands" };
            return Err(parser.error_at(start, format!("expected {count} {noun}, found {}", operands.len())));
        }
        Ok(operands)
    }

    fn arguments<const N: usize>(&mut self, parser: &mut Parser) -> Result<[Scalar; N]> {
        self.operands(parser, N).map(|operands| std::array::from_fn(|position| operands[position]))
    }

    fn formula(&mut self, parser: &mut Parser) -> Result<Formula<P>> {
        let start = parser.position();
        if parser.sees_literal() {
            return Self::literal(parser);
        } else if parser.sees("(") {
            return parser.enclosed("()", |parser| self.when(parser)).map(Formula::from);
        } else if parser.sees_numbered(P::PREFIX) {
            let place: P = parser.numbered()?;
            let undefined = || parser.error_at(start, format!("{place} is not defined"));
            let dtype = (self.dtype_of)(place).ok_or_else(undefined)?;
            return Ok(Formula { op: Op::Read(place, Self::index(parser)?), dtype: Some(dtype) });
        }
        let mut after_name = parser.clone();
        after_name.word("a formula", |word| (!word.is_empty()).then_some(word))?;
        if after_name.sees("[") || after_name.sees("<") {
            self.fold(parser).map(Formula::from)
        } else {
            self.call(parser)
        }
    }

    fn literal(parser: &mut Parser) -> Result<Formula<P>> {
        let literal = parser.literal()?;
        let unknown = || parser.error_at(literal.position, "this number's suffix is no type");
        let suffix =
            literal.suffix.map(|suffix| DType::from_keyword(suffix).ok_or_else(unknown)).transpose()?;
        let dtype = suffix.unwrap_or(literal.spelling().usual_type());
        let format = literal_format(dtype);
        Ok(Formula {
            op: Op::Const(Number::decode(format, literal.bits(format, parser)?)),
            dtype: Some(dtype),
        })
    }

    fn when(&mut self, parser: &mut Parser) -> Result<Op<P>> {
        let then = self.operand(parser)?;
        let guards = parser.guards()?;
        parser.expect("else")?;
        Ok(Op::When { guards, then, otherwise: self.operand(parser)? })
    }

    fn fold(&mut self, parser: &mut Parser) -> Result<Op<P>> {
        let start = parser.position();
        let kind: FoldKind = parser.read()?;
        let (axes, guards) = parser.enclosed("[]", |parser| {
            let has_axes = !parser.sees("if") && !parser.sees("]");
            let axes = if has_axes { parser.separated(|parser| self.axis(parser))? } else { Vec::new() };
            Ok((axes, parser.guards()?))
        })?;
        if matches!(kind, FoldKind::Arg { .. } | FoldKind::Attention { .. } | FoldKind::Iterate)
            && axes.len() != 1
        {
            return Err(parser.error_at(start, "this kind of fold has one axis"));
        }
        Ok(Op::Fold(Fold { kind, axes, guards, terms: self.operands(parser, kind.term_count())?.into() }))
    }

    fn call(&mut self, parser: &mut Parser) -> Result<Formula<P>> {
        let start = parser.position();
        let name = parser.word("an operation", Some)?;
        let type_after = |prefix: &str| name.strip_prefix(prefix).and_then(DType::from_keyword);
        let mut one = |parser: &mut Parser| self.arguments(parser).map(|[a]| a);
        let op = match name {
            "index" => Op::Index(parser.enclosed("()", Parser::read)?),
            "state" => Op::State(parser.enclosed("()", Parser::read)?),
            "text_length" => Op::TextLength(one(parser)?),
            "text_hash" => Op::TextHash(one(parser)?),
            "text_byte" => Op::TextByte(one(parser)?),
            "compare_text" => self.arguments(parser).map(|[a, b]| Op::CompareText(a, b))?,
            "select" => self.arguments(parser).map(|[cond, a, b]| Op::Select(cond, a, b))?,
            "checked" => parser.enclosed("()", |parser| {
                let index = self.operand(parser)?;
                Ok(Op::Checked { index, limit: parser.read_after("<")?, failure: parser.read_after("else")? })
            })?,
            _ if let Some(op) = Unary::from_keyword(name) => Op::Unary(op, one(parser)?),
            _ if let Some(op) = Binary::from_keyword(name) => {
                self.arguments(parser).map(|[a, b]| Op::Binary(op, a, b))?
            }
            _ if let dtype @ Some(_) = type_after("") => {
                return Ok(Formula { op: Op::Cast(one(parser)?), dtype });
            }
            _ if let dtype @ Some(_) = type_after("bits_as_") => {
                return Ok(Formula { op: Op::Bitcast(one(parser)?), dtype });
            }
            _ if let dtype @ Some(_) = type_after("word_") => {
                return Ok(Formula { op: Op::Word(self.arguments(parser)?), dtype });
            }
            _ => return Err(parser.error_at(start, format!("there is no operation `{name}`"))),
        };
        Ok(op.into())
    }
}
