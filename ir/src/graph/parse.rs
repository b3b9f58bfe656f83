//! Reads a graph. Tensors, failures and sources keep their numbers.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::syntax::usual_code;
use super::{
    Carried, Compute, Constant, Failure, Forest, Graph, If, Joined, Loop, Node, Op, Port, QuantisedProduct,
    Region, Source, SourceInfo, Suppress, Text, Value, ValueInfo,
};
use crate::text::{Error, MAX_NUMBERED, Parser, Position, Record, Result};
use crate::{DType, Expr};

impl Graph {
    /// The inverse of [`Self::to_text`]. The result is not [verified](super::verify).
    pub fn parse(text: &str) -> std::result::Result<Self, Error> {
        let mut parser = Parser::new(text);
        let graph = GraphReader::default().whole(&mut parser)?;
        parser.finish().map(|()| graph)
    }
}

#[derive(Default)]
pub(crate) struct GraphReader {
    graph: Graph,
    /// The tensors that the text has declared. The others only fill gaps between those.
    declared: SecondaryMap<Value, bool>,
}

impl GraphReader {
    fn whole(mut self, parser: &mut Parser) -> Result<Graph> {
        parser.lines(|parser| self.line(parser))?;
        let symbols = parser.symbol_names();
        self.finish(parser, symbols)
    }

    /// Checks all that `parser` has read so far for tensors and failures that are not defined.
    pub fn finish(self, parser: &mut Parser, symbols: Vec<String>) -> Result<Graph> {
        parser.check_defined(|value: Value| self.declared[value])?;
        parser.check_defined(|failure: Failure| self.graph.failures.is_valid(failure))?;
        Ok(Graph { symbols, ..self.graph })
    }

    /// The contents of a constant that has been declared.
    pub fn constant_of(&self, value: Value) -> Option<&Constant> {
        self.graph.values.get(value)?.constant.as_ref()
    }

    /// A line at the top level, and any that are indented under it.
    pub fn line(&mut self, parser: &mut Parser) -> Result<()> {
        let start = parser.position();
        if parser.eat("symbols") {
            parser.declare_symbols()?;
        } else if parser.eat("input") {
            let name = parser.string()?;
            let value = self.declaration(parser)?;
            self.graph.inputs.push(self.port(name, value, parser)?);
        } else if parser.eat("output") {
            let name = parser.string()?;
            let value = self.declared_tensor(parser)?;
            self.graph.outputs.push(self.port(name, value, parser)?);
        } else if parser.eat("constant") {
            self.constant(parser)?;
        } else if let Some(sym) = parser.read_if("size")? {
            parser.expect("=")?;
            self.graph.derived.insert(sym, parser.size()?);
        } else if let Some(sym) = parser.read_if("seed")? {
            self.graph.seed = Some(sym);
        } else if let Some(address) = parser.read_if("text")? {
            parser.expect("=")?;
            self.graph.text = Some(Text { address, bytes: parser.bytes()? });
        } else if parser.eat("state") {
            let input: usize = parser.read_after("input")?;
            let output: usize = parser.read_after("output")?;
            if input >= self.graph.inputs.len() || output >= self.graph.outputs.len() {
                return Err(parser.error_at(start, "a state must follow its two ports, which count from 0"));
            }
            self.graph.state.push((input, output));
        } else if parser.eat("paging") {
            self.graph.paging = Some(Record::parse_fields(parser)?);
        } else if parser.eat("directive") {
            self.graph.directives.push(Record::parse_fields(parser)?);
        } else if parser.eat("ties") {
            self.graph.ties = parser.separated(Parser::read)?;
        } else if parser.sees_numbered("failure") {
            let next = self.graph.failures.next_key();
            if parser.read::<Failure>()? != next {
                return Err(
                    parser.error_at(start, format!("failures are listed in order, and {next} is next"))
                );
            }
            self.graph.failures.push(parser.read_after("=")?);
        } else if parser.eat("general") {
            self.graph.general = Some(Box::new(parser.apart(Self::general)?));
            return Ok(());
        } else {
            let node = self.node(parser)?;
            self.graph.nodes.push(node);
            return Ok(());
        }
        parser.end_line()
    }

    fn general(parser: &mut Parser) -> Result<Graph> {
        let mut reader = Self::default();
        parser.block(|parser| reader.line(parser))?;
        let symbols = parser.symbol_names();
        reader.finish(parser, symbols)
    }

    /// A tensor with its type, as in `t3: f32[n, 64]`.
    fn declaration(&mut self, parser: &mut Parser) -> Result<Value> {
        let start = parser.position();
        let value: Value = parser.read()?;
        if std::mem::replace(&mut self.declared[value], true) {
            return Err(parser.error_at(start, format!("{value} is declared twice")));
        }
        let dtype = parser.read_after(":")?;
        let shape = parser.list("[]", Parser::size)?;
        while !self.graph.values.is_valid(value) {
            self.graph.add_value(DType::Bool, Vec::new());
        }
        self.graph.values[value] = ValueInfo { dtype, shape, constant: None };
        Ok(value)
    }

    fn declared_tensor(&self, parser: &mut Parser) -> Result<Value> {
        let start = parser.position();
        let value: Value = parser.read()?;
        if self.declared[value] {
            Ok(value)
        } else {
            Err(parser.error_at(start, format!("{value} is not defined")))
        }
    }

    fn port(&self, name: String, value: Value, parser: &mut Parser) -> Result<Port> {
        let info = &self.graph.values[value];
        let sizes = |parser: &mut Parser, word: &str| -> Result<Option<Vec<Expr>>> {
            parser.eat(word).then(|| parser.list("[]", Parser::size)).transpose()
        };
        Ok(Port {
            name,
            value,
            code: parser.read_if("code")?.unwrap_or(usual_code(info.dtype)),
            packed_bits: parser.read_if("bits")?,
            shape: sizes(parser, "shape")?.unwrap_or_else(|| info.shape.clone()),
            absent: sizes(parser, "absent")?.unwrap_or_default(),
            labels: parser.read_if("labels")?,
        })
    }

    fn constant(&mut self, parser: &mut Parser) -> Result<()> {
        let start = parser.position();
        let value = self.declaration(parser)?;
        let info = &mut self.graph.values[value];
        let shape =
            info.fixed_shape().ok_or_else(|| parser.error_at(start, "a constant needs a fixed shape"))?;
        let is_derived = parser.eat("derived");
        let tensor = parser.contents(info.dtype, &shape, value.as_u32().into())?;
        info.constant = Some(if is_derived { Constant::deferred(tensor) } else { Constant::Data(tensor) });
        Ok(())
    }

    /// The line that says where the next node or kernel came from, if there is one.
    pub fn sources(&mut self, parser: &mut Parser) -> Result<Vec<Source>> {
        if !parser.sees("@") {
            return Ok(Vec::new());
        }
        let sources = parser.separated(|parser| {
            let start = parser.position();
            let number: usize = parser.read_after("@")?;
            if number >= MAX_NUMBERED {
                return Err(parser.error_at(start, format!("this number must be below {MAX_NUMBERED}")));
            }
            while self.graph.sources.len() <= number {
                self.graph.sources.push(SourceInfo { operator: String::new(), name: String::new() });
            }
            let source = Source::new(number);
            self.graph.sources[source] = SourceInfo { operator: parser.name()?, name: parser.string()? };
            Ok(source)
        })?;
        parser.end_line().map(|()| sources)
    }

    fn node(&mut self, parser: &mut Parser) -> Result<Node> {
        let sources = self.sources(parser)?;
        let start = parser.position();
        let mut outputs = Vec::new();
        if parser.sees_numbered("t") {
            outputs = parser.separated(|parser| self.declaration(parser))?;
            parser.expect("=")?;
        }
        let op = if parser.sees("compute") || parser.sees("update") {
            let dtype_of = |value: Value| self.declared[value].then(|| self.graph.values[value].dtype);
            Op::Compute(Compute::parse(parser, &dtype_of)?)
        } else if let Some(cond) = parser.read_if("if")? {
            Op::If(self.choice(cond, outputs.clone(), parser)?)
        } else if let Some(features) = parser.read_if("forest")? {
            let output = Self::only_output(&outputs, parser, start)?;
            Op::Forest {
                features,
                kind: parser.read_after("by")?,
                forest: Forest::parse(parser)?.into(),
                output,
            }
        } else if parser.eat("while") {
            Op::Loop(self.repeat(&outputs, parser, start)?)
        } else {
            let op = Self::one_line_op(&outputs, parser, start)?;
            parser.end_line()?;
            op
        };
        let node = Node { op, sources };
        let mut made = node.outputs();
        made.sort_unstable();
        outputs.sort_unstable();
        if made != outputs {
            return Err(
                parser.error_at(start, "a node must declare the tensors that it makes, and no others")
            );
        }
        Ok(node)
    }

    fn only_output(outputs: &[Value], parser: &Parser, start: Position) -> Result<Value> {
        outputs.first().copied().ok_or_else(|| parser.error_at(start, "this node must declare its output"))
    }

    fn one_line_op(outputs: &[Value], parser: &mut Parser, start: Position) -> Result<Op> {
        let output = |parser: &Parser| Self::only_output(outputs, parser, start);
        Ok(if parser.eat("concat") {
            let parts = parser.separated(Parser::read)?;
            Op::Concat { parts, axis: parser.read_after("on axis")?, output: output(parser)? }
        } else if let Some(keys) = parser.read_if("sort")? {
            let axis = parser.read_after("on axis")?;
            Op::Sort { keys, axis, descending: parser.eat("descending"), output: output(parser)? }
        } else if let Some(boxes) = parser.read_if("suppress")? {
            Op::Suppress(Suppress {
                boxes,
                scores: parser.read_after(",")?,
                most_overlap: parser.read_after(",")?,
                least_score: parser.read_if(",")?,
                centred: parser.eat("centred"),
                output: output(parser)?,
            })
        } else if let Some(signal) = parser.read_if("fourier")? {
            Op::Fourier { signal, inverse: parser.eat("inverse"), output: output(parser)? }
        } else if let Some(rows) = parser.read_if("quantised_product")? {
            Op::QuantisedProduct(Box::new(QuantisedProduct {
                rows,
                rounds_rows: parser.eat("rounded"),
                weights: parser.read_after("by")?,
                first_column: parser.expect("from column").and_then(|()| parser.size())?,
                output: output(parser)?,
            }))
        } else if let Some(sym) = parser.read_if("bind")? {
            Op::Bind { sym, value: parser.read_after("=")? }
        } else if let Some(sym) = parser.read_if("keep")? {
            Op::Keep { sym, value: parser.read_after("=")? }
        } else if parser.eat("assert") {
            Op::Assert { holds: parser.asserted()?, failure: parser.read_after("else")? }
        } else {
            return Err(parser.expected("a node, such as `t1: f32[8] = compute [i0 < 8]`"));
        })
    }

    fn choice(&mut self, cond: Value, outputs: Vec<Value>, parser: &mut Parser) -> Result<If> {
        let mut choice = If { cond, branches: Default::default(), outputs, sizes: Vec::new() };
        parser.block(|parser| {
            if let Some(size) = parser.read_if("size")? {
                choice.sizes.push(size);
                parser.end_line()
            } else if parser.eat("then") {
                self.region(&mut choice.branches[0], parser)
            } else if parser.eat("else") {
                self.region(&mut choice.branches[1], parser)
            } else {
                Err(parser.expected("`size`, `then` or `else`"))
            }
        })?;
        Ok(choice)
    }

    fn repeat(&mut self, outputs: &[Value], parser: &mut Parser, start: Position) -> Result<Loop> {
        let condition = parser.size_condition()?;
        let mut repeat = Loop { condition, ..Loop::default() };
        let mut outputs = outputs.iter().copied();
        parser.block(|parser| {
            if let Some(counter) = parser.read_if("counter")? {
                repeat.counters.push(counter);
                parser.end_line()
            } else if parser.eat("carry") {
                let too_few =
                    || parser.error_at(start, "a loop declares an output for each tensor that it carries");
                let output = outputs.next().ok_or_else(too_few)?;
                let param = self.declaration(parser)?;
                repeat.carried.push(Carried { init: parser.read_after("=")?, param, output });
                parser.end_line()
            } else if parser.eat("join") {
                let too_few =
                    || parser.error_at(start, "a loop declares an output for each tensor that it joins");
                let output = outputs.next().ok_or_else(too_few)?;
                let axis = parser.read_after("on axis")?;
                parser.expect("at")?;
                repeat.joined.push(Joined { axis, start: parser.size()?, output });
                parser.end_line()
            } else if parser.eat("rows_settle") {
                repeat.rows_settle = true;
                parser.end_line()
            } else if parser.eat("do") {
                self.region(&mut repeat.body, parser)
            } else {
                Err(parser.expected("`counter`, `carry`, `join`, `rows_settle` or `do`"))
            }
        })?;
        Ok(repeat)
    }

    fn region(&mut self, region: &mut Region, parser: &mut Parser) -> Result<()> {
        parser.block(|parser| {
            if parser.eat("yield") {
                region.results = parser.items(Parser::read)?;
                return parser.end_line();
            }
            region.nodes.push(self.node(parser)?);
            Ok(())
        })
    }
}
