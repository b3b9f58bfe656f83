//! Reads a plan. Its sections are read from the last to the first, so that each can refer to those after it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Body, Buffer, BufferInfo, Buffers, Cost, Encoding, Grid, Group, Kernel, Memory, Nest, NodeId, Plan, Room,
    Scratch, Space, Stage, Step, View, Work,
};
use crate::DType;
use crate::graph::{Constant, GraphReader, Value, walk};
use crate::text::{Error, Lexer, Parser, Position, Record, Result, parse_fields};

impl Plan {
    /// The inverse of [`Self::to_text`]. Packed weights are derived anew from the graph's. The result is not verified.
    pub fn parse(text: &str) -> std::result::Result<Self, Error> {
        let parser = &mut Parser::new(text);
        let start = Lexer::new(text);
        let mut reader = Reader::default();

        **parser = section("graph", &start)?;
        parser.block(|parser| reader.graph.line(parser))?;
        if !parser.is_finished() {
            return Err(parser.error("the graph must come last"));
        }
        let graph_symbols = parser.symbol_names();

        **parser = section("buffers", &start)?;
        parser.block(|parser| reader.buffer_line(parser))?;
        parser.expect("memory")?;
        let memory = memory(parser)?;
        parser.expect("graph")?;

        **parser = start;
        let mut steps = Vec::new();
        while !parser.sees("buffers") {
            steps.push(reader.step(parser)?);
        }

        let Reader { graph, buffers, views } = reader;
        let graph = graph.finish(parser, graph_symbols)?;
        let mut nodes = 0;
        walk(&graph.nodes, &mut |_| nodes += 1);
        parser.check_defined(|node: NodeId| node.as_u32() < nodes)?;
        parser.check_defined(|buffer: Buffer| buffers.is_valid(buffer))?;
        Ok(Self { graph: Arc::new(graph), symbols: parser.symbol_names(), buffers, views, steps, memory })
    }
}

/// A lexer that has just read the heading of a section.
fn section<'a>(heading: &str, start: &Lexer<'a>) -> Result<Lexer<'a>> {
    let mut lexer = start.clone();
    while !(lexer.indentation() == start.indentation() && lexer.eat(heading)) {
        if lexer.is_finished() {
            return Err(lexer.expected(&format!("a section `{heading}`")));
        }
        lexer.skip_line();
    }
    Ok(lexer)
}

fn memory(parser: &mut Parser) -> Result<Memory> {
    parse_fields!(parser.rows; slots, slot_of, weight_offsets, extended, scratch, late_scratch, symbols, holds_derived_sizes);
    Ok(Memory {
        slots,
        slot_of,
        weight_offsets,
        extended,
        scratch,
        late_scratch,
        symbols,
        holds_derived_sizes,
    })
}

/// The fields of a kernel that are written under `effects`.
struct Effects {
    writes: Vec<Room>,
    appends: bool,
    copies: Option<Buffer>,
    scratch: Scratch,
    cost: Cost,
}

#[derive(Default)]
struct Reader {
    graph: GraphReader,
    buffers: Buffers,
    views: BTreeMap<Value, View>,
}

impl Reader {
    fn buffer_line(&mut self, parser: &mut Parser) -> Result<()> {
        if parser.eat("symbols") {
            parser.declare_symbols()?;
        } else if let Some(tensor) = parser.read_if("view")? {
            parser.expect(":")?;
            self.views.insert(tensor, Record::parse_fields(parser)?);
        } else {
            return self.buffer(parser);
        }
        parser.end_line()
    }

    fn buffer(&mut self, parser: &mut Parser) -> Result<()> {
        let start = parser.position();
        let buffer = self.buffers.next_key();
        if parser.read::<Buffer>()? != buffer {
            return Err(parser.error_at(start, format!("buffers are listed in order, and {buffer} is next")));
        }
        let dtype = parser.read_after(":")?;
        let elements = parser.enclosed("[]", Parser::size)?;
        let count = elements.as_const().and_then(|count| usize::try_from(count).ok());
        let other_space = (!parser.eat("weights")).then(|| space(parser)).transpose()?;
        let packing = parser
            .eat(",")
            .then(|| parser.expect("packed by").and_then(|()| self.body(parser)))
            .transpose()?;
        let space = match (other_space, count, &packing) {
            (Some(space), ..) => space,
            (None, None, _) => return Err(parser.error_at(start, "weights need a fixed size")),
            (None, Some(count), Some(body)) => {
                Space::Weights(self.packed_weights(body, dtype, count, parser, start)?)
            }
            (None, Some(count), None) => Space::Weights(self.plain_weights(dtype, count, parser)?),
        };
        if packing.is_none() {
            parser.end_line()?;
        }
        let encoding = packing.map_or(Encoding::Plain, |body| Encoding::Packed(Arc::new(body)));
        self.buffers.push(BufferInfo { dtype, elements, space, encoding });
        Ok(())
    }

    fn plain_weights(&self, dtype: DType, count: usize, parser: &mut Parser) -> Result<Constant> {
        let start = parser.position();
        match parser.read_if::<Value>("of")? {
            Some(tensor) => {
                let constant = self.graph.constant_of(tensor).cloned();
                constant.ok_or_else(|| parser.error_at(start, format!("{tensor} is no constant")))
            }
            None => parser.contents(dtype, &[count], self.buffers.len() as u64).map(Constant::Data),
        }
    }

    fn packed_weights(
        &self,
        body: &Body,
        dtype: DType,
        count: usize,
        parser: &Parser,
        start: Position,
    ) -> Result<Constant> {
        let value = |buffer: Buffer| Value::from_u32(buffer.as_u32());
        let recipe = body.relocate(None, |buffer, address| (value(buffer), vec![address.clone()]));
        let source = |tensor: Value| self.buffers.get(Buffer::from_u32(tensor.as_u32()))?.constant().cloned();
        // A recipe with a check would be carried out at once, and nothing has verified this one.
        let packed =
            (!body.checks()).then(|| Constant::derive_with(recipe, dtype, vec![count], source)).flatten();
        packed.ok_or_else(|| {
            parser.error_at(start, "weights are packed from earlier weights, with no symbol or check")
        })
    }

    fn body(&self, parser: &mut Parser) -> Result<Body> {
        Body::parse(parser, &|buffer| self.buffers.get(buffer).map(|info| info.dtype))
    }

    fn steps(&mut self, parser: &mut Parser) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        parser.block(|parser| self.step(parser).map(|step| steps.push(step)))?;
        Ok(steps)
    }

    fn step(&mut self, parser: &mut Parser) -> Result<Step> {
        let step = if let Some(sym) = parser.read_if("bind")? {
            Step::Bind { sym, buffer: parser.read_after("=")? }
        } else if let Some(sym) = parser.read_if("keep")? {
            Step::Keep { sym, buffer: parser.read_after("=")? }
        } else if parser.eat("assert") {
            Step::Assert { holds: parser.asserted()?, failure: parser.read_after("else")? }
        } else if parser.eat("deliver") {
            Step::Deliver
        } else if let Some(cond) = parser.read_if("if")? {
            return self.choice(cond, parser);
        } else if parser.eat("while") {
            return self.repeat(parser);
        } else if parser.sees("@") || parser.sees("kernel") {
            return self.kernel(parser).map(Step::from);
        } else {
            return Err(parser.expected("a step, such as `kernel`"));
        };
        parser.end_line().map(|()| step)
    }

    fn choice(&mut self, cond: Buffer, parser: &mut Parser) -> Result<Step> {
        let mut branches = [Vec::new(), Vec::new()];
        let mut sizes = Vec::new();
        parser.block(|parser| {
            if let Some(size) = parser.read_if("size")? {
                sizes.push(size);
                parser.end_line()?;
            } else if parser.eat("then") {
                branches[0] = self.steps(parser)?;
            } else if parser.eat("else") {
                branches[1] = self.steps(parser)?;
            } else {
                return Err(parser.expected("`size`, `then` or `else`"));
            }
            Ok(())
        })?;
        Ok(Step::If { cond, branches, sizes })
    }

    fn repeat(&mut self, parser: &mut Parser) -> Result<Step> {
        let condition = parser.size_condition()?;
        let mut counters = Vec::new();
        let mut body = Vec::new();
        let mut swaps = Vec::new();
        parser.block(|parser| {
            if parser.eat("do") {
                return self.steps(parser).map(|steps| body = steps);
            } else if let Some(counter) = parser.read_if("counter")? {
                counters.push(counter);
            } else if parser.eat("swap") {
                swaps.push(Record::parse_fields(parser)?);
            } else {
                return Err(parser.expected("`counter`, `do` or `swap`"));
            }
            parser.end_line()
        })?;
        Ok(Step::Loop { counters, condition, body, swaps })
    }

    fn kernel(&mut self, parser: &mut Parser) -> Result<Kernel> {
        let sources = self.graph.sources(parser)?;
        let start = parser.position();
        let mut kinds = vec![parser.read_after("kernel")?];
        while let Some(kind) = parser.read_if("+")? {
            kinds.push(kind);
        }
        let grid: Vec<Grid> = if parser.sees("[") { parser.read()? } else { Vec::new() };
        let parallel = parser.eat(",");
        if parallel {
            parser.expect("parallel")?;
        }
        let mut stages = Vec::new();
        let mut work = Work::Nest;
        let mut effects = None;
        parser.block(|parser| {
            if parser.eat("effects") {
                parse_fields!(parser.rows; writes, appends, copies, scratch, cost);
                effects = Some(Effects { writes, appends, copies, scratch, cost });
            } else if let Some(stated) = self.work(parser)? {
                work = stated;
            } else {
                stages.push(self.stage(parser)?);
            }
            Ok(())
        })?;
        let Effects { writes, appends, copies, scratch, cost } =
            effects.ok_or_else(|| parser.error_at(start, "this kernel lacks `effects`"))?;
        Ok(Kernel { work, grid, parallel, stages, scratch, writes, appends, copies, kinds, sources, cost })
    }

    /// What a kernel's stages do together, if that comes next.
    fn work(&self, parser: &mut Parser) -> Result<Option<Work>> {
        let work = if parser.eat("group") {
            parse_fields!(parser.rows; members, views, slides, strips);
            return Ok(Some(Work::Group(Group { members, views, slides, strips })));
        } else if parser.eat("attention") {
            Work::Attention {
                body: Box::new(self.body(parser)?),
                origin: Box::new(parser.read_after("origin")?),
            }
        } else if let Some(node) = parser.read_if("routine")? {
            Work::Routine(node)
        } else {
            return Ok(None);
        };
        parser.end_line().map(|()| Some(work))
    }

    fn stage(&self, parser: &mut Parser) -> Result<Stage> {
        let stage = if parser.sees("compute") || parser.sees("update") {
            return Ok(Stage::Nest(Box::new(self.nest(parser)?)));
        } else if let Some(Grid { sym, count }) = parser.read_if("for")? {
            let mut stages = Vec::new();
            parser.block(|parser| self.stage(parser).map(|stage| stages.push(stage)))?;
            return Ok(Stage::Repeat { sym, count, stages });
        } else if let Some(sym) = parser.read_if("let")? {
            parser.expect("=")?;
            Stage::Let { sym, value: parser.size()? }
        } else if let Some(sym) = parser.read_if("bind")? {
            Stage::Bind {
                sym,
                buffer: parser.read_after("=")?,
                position: parser.enclosed("[]", Parser::read)?,
            }
        } else {
            Stage::Routine(Box::new(parser.read()?))
        };
        parser.end_line().map(|()| stage)
    }

    fn nest(&self, parser: &mut Parser) -> Result<Nest> {
        let body = self.body(parser)?;
        parser.expect("schedule :")?;
        let start = parser.position();
        let schedule = parser
            .rest_of_line()
            .parse()
            .map_err(|why| parser.error_at(start, format!("the schedule {why}")))?;
        parse_fields!(parser.rows; loops, lane_bytes, sequential, queries, fields, contraction, microkernels, packed, prefetches, origin, key);
        Ok(Nest {
            body,
            origin,
            sequential,
            queries,
            key,
            schedule,
            loops,
            lane_bytes,
            fields,
            contraction,
            microkernels,
            packed,
            prefetches,
        })
    }
}

/// Any space but the weights.
fn space(parser: &mut Parser) -> Result<Space> {
    if let Some(position) = parser.read_if("input")? {
        Ok(Space::Input(position))
    } else if let Some(position) = parser.read_if("output")? {
        Ok(Space::Output(position))
    } else if parser.eat("workspace") {
        Ok(Space::Workspace)
    } else if parser.eat("scratch") {
        Ok(Space::Scratch)
    } else {
        Err(parser.expected("`input`, `output`, `weights`, `workspace` or `scratch`"))
    }
}
