//! Reads the kernel IR. Equal literals become one constant, at the start of their function.

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;

use super::syntax::expected_operand;
use super::{
    Access, Block, Blocks, Carried, Channel, DataId, Dot, FuncId, Function, Op, Place, Program, StackSlot,
    Stmt, Type, Value,
};
use crate::text::{Error, Lexer, Parser, Position, Result};

impl Program {
    /// The inverse of printing. The result is not [verified](super::verify).
    pub fn parse(text: &str) -> std::result::Result<Self, Error> {
        let callees = function_names(Lexer::new(text))?;
        let parser = &mut Parser::new(text);
        let mut program = Self::default();
        while !parser.is_finished() {
            if parser.sees_numbered("data") {
                let next = program.data.next_key();
                if !parser.eat(&next.to_string()) {
                    return Err(parser.error(format!("tables are listed in order, and {next} is next")));
                }
                parser.expect("=")?;
                program.data.push(parser.bytes()?);
            } else {
                program.functions.push(Reader::new(&callees).function(parser)?);
            }
            parser.end_line()?;
        }
        parser.check_defined(|data: DataId| program.data.is_valid(data))?;
        Ok(program)
    }
}

/// Looks ahead, since a function may call one that follows it.
fn function_names(mut lexer: Lexer) -> Result<FxHashMap<String, FuncId>> {
    let mut names = FxHashMap::default();
    while !lexer.is_finished() {
        lexer.eat("export");
        if lexer.eat("fn") {
            let start = lexer.position();
            if names.insert(lexer.name()?, FuncId::new(names.len())).is_some() {
                return Err(lexer.error_at(start, "another function has this name"));
            }
        }
        lexer.skip_line();
    }
    Ok(names)
}

/// Reads one function.
struct Reader<'a> {
    callees: &'a FxHashMap<String, FuncId>,
    result: Option<Type>,
    types: PrimaryMap<Value, Type>,
    values: FxHashMap<&'a str, Value>,
    literals: FxHashMap<(u64, Type), Value>,
    /// The statements that define `literals`.
    constants: Vec<Stmt>,
}

impl<'a> Reader<'a> {
    fn new(callees: &'a FxHashMap<String, FuncId>) -> Self {
        Self {
            callees,
            result: None,
            types: PrimaryMap::new(),
            values: FxHashMap::default(),
            literals: FxHashMap::default(),
            constants: Vec::new(),
        }
    }

    fn function(mut self, parser: &mut Parser<'a>) -> Result<Function> {
        let exported = parser.eat("export");
        parser.expect("fn")?;
        let name = parser.name()?;
        let params = parser.list("()", |parser| self.declaration(parser))?;
        self.result = parser.read_if("->")?;
        let vector_bits = parser.read_if("vectors")?.unwrap_or(0);
        let variant = parser.read_if("variant")?.unwrap_or(0);
        parser.expect("{")?;
        parser.end_line()?;
        let mut stack = PrimaryMap::<StackSlot, u32>::new();
        while parser.eat(&stack.next_key().to_string()) {
            stack.push(parser.read_after("= [")?);
            parser.expect("bytes ]")?;
            parser.end_line()?;
        }
        let mut body = self.statements(&[], parser)?;
        parser.check_defined(|slot: StackSlot| stack.is_valid(slot))?;
        body.stmts.splice(..0, self.constants);
        Ok(Function {
            name,
            exported,
            vector_bits,
            variant,
            params,
            result: self.result,
            types: self.types,
            stack,
            body,
        })
    }

    fn value_name(parser: &mut Parser<'a>) -> Result<&'a str> {
        let is_value = parser.sees_numbered("v");
        parser.word("a value, such as `v0`", |word| is_value.then_some(word))
    }

    /// Reads a new value's name, and then its type with `ty`.
    fn define(&mut self, parser: &mut Parser<'a>, ty: fn(&mut Parser) -> Result<Type>) -> Result<Value> {
        let start = parser.position();
        let name = Self::value_name(parser)?;
        let value = self.types.push(ty(parser)?);
        match self.values.insert(name, value) {
            Some(_) => Err(parser.error_at(start, format!("{name} is defined twice"))),
            None => Ok(value),
        }
    }

    fn declaration(&mut self, parser: &mut Parser<'a>) -> Result<Value> {
        self.define(parser, |parser| parser.read_after(":"))
    }

    fn operand(&mut self, parser: &mut Parser<'a>, expected: Option<Type>) -> Result<Value> {
        let start = parser.position();
        if parser.eat("null") {
            return Ok(self.constant(0, Type::PTR));
        } else if !parser.sees_literal() {
            let name = Self::value_name(parser)?;
            let undefined = || parser.error_at(start, format!("{name} is not defined"));
            return self.values.get(name).copied().ok_or_else(undefined);
        }
        let literal = parser.literal()?;
        let ty = literal.suffix.map_or(Some(Type::of_literal(literal.spelling(), expected)), Type::named);
        let ty = ty.ok_or_else(|| parser.error_at(start, "this number's suffix is no type"))?;
        let bits = literal.bits(ty.elem.dtype(), parser)?;
        Ok(self.constant(bits, ty))
    }

    fn constant(&mut self, bits: u64, ty: Type) -> Value {
        *self.literals.entry((bits, ty)).or_insert_with(|| {
            let value = self.types.push(ty);
            self.constants.push(Stmt::Let(value, Op::Const(bits)));
            value
        })
    }

    /// An operand whose place expects no type, after `tokens`.
    fn value_after(&mut self, tokens: &str, parser: &mut Parser<'a>) -> Result<Value> {
        parser.expect(tokens)?;
        self.operand(parser, None)
    }

    fn arguments(&mut self, parser: &mut Parser<'a>) -> Result<Vec<Value>> {
        parser.list("()", |parser| self.operand(parser, None))
    }

    fn callee(&self, parser: &mut Parser) -> Result<FuncId> {
        let start = parser.position();
        let name = parser.name()?;
        self.callees
            .get(&name)
            .copied()
            .ok_or_else(|| parser.error_at(start, format!("there is no function {name:?}")))
    }

    /// An address and an offset, as in `[v1 - 8]`.
    fn place(&mut self, parser: &mut Parser<'a>) -> Result<(Value, i32)> {
        parser.enclosed("[]", |parser| {
            let address = self.operand(parser, None)?;
            Ok((address, if parser.eat("+") || parser.sees("-") { parser.read()? } else { 0 }))
        })
    }

    /// What follows the verb of an access, up to any index and mask.
    fn access(&mut self, parser: &mut Parser<'a>) -> Result<Access> {
        let format = parser.read_after(".")?;
        let (address, offset) = self.place(parser)?;
        Ok(Access::new(format, address, offset))
    }

    fn masked(&mut self, access: Access, parser: &mut Parser<'a>) -> Result<Access> {
        Ok(access.masked(parser.eat("if").then(|| self.operand(parser, None)).transpose()?))
    }

    fn masked_access(&mut self, parser: &mut Parser<'a>) -> Result<Access> {
        let access = self.access(parser)?;
        self.masked(access, parser)
    }

    fn blocks(&mut self, parser: &mut Parser<'a>) -> Result<Blocks> {
        let places = parser
            .separated(|parser| self.place(parser).map(|(address, offset)| Place { address, offset }))?;
        Ok(Blocks { places: places.into(), bytes: parser.read_after("bytes")? })
    }

    fn operands(&mut self, name: &str, result: Type, parser: &mut Parser<'a>) -> Result<Vec<Value>> {
        let mut types = Vec::new();
        parser.separated(|parser| {
            let operand = self.operand(parser, expected_operand(name, result, &types))?;
            types.push(self.types[operand]);
            Ok(operand)
        })
    }

    fn op(&mut self, ty: Type, parser: &mut Parser<'a>) -> Result<Op> {
        let start = parser.position();
        if parser.sees("[") {
            let lanes = parser.list("[]", |parser| parser.literal()?.bits(ty.elem.dtype(), parser))?;
            return Ok(Op::Lanes(lanes.into()));
        }
        let name = parser.word("an operation", |word| (!word.is_empty()).then_some(word))?;
        let op = match name {
            "load" if parser.eat(".ptr") => {
                self.place(parser).map(|(address, offset)| Some(Op::LoadPointer { address, offset }))?
            }
            "load" => Some(Op::Load(self.masked_access(parser)?)),
            "load_splat" => Some(Op::LoadSplat(self.masked_access(parser)?)),
            "load_channel" => {
                let access = self.access(parser)?;
                let channel =
                    Channel { index: parser.read_after("channel")?, count: parser.read_after("of")? };
                Some(Op::LoadChannel(access, channel))
            }
            "load_blocks" => Some(Op::LoadBlocks(self.blocks(parser)?)),
            "gather" => {
                let access = self.access(parser)?;
                let index = parser.enclosed("[]", |parser| self.operand(parser, None))?;
                Some(Op::Gather(self.masked(access, parser)?, index))
            }
            "address" if parser.eat("weights") => Some(Op::WeightsAddress),
            "address" if parser.sees_numbered("data") => Some(Op::DataAddress(parser.read()?)),
            "address" => Some(Op::StackAddress(parser.read()?)),
            "missing_feature" => Some(Op::MissingFeature(parser.read()?)),
            "libm" => Some(Op::Libm(parser.read_after(".")?, self.operands(name, ty, parser)?.into())),
            "bytes" => {
                let kind = parser.read_after(".")?;
                self.operands(name, ty, parser)?.as_array().map(|&[a, b]| Op::Bytes(kind, a, b))
            }
            "narrow" => {
                let saturate = parser.read_after(".")?;
                self.operands(name, ty, parser)?.as_array().map(|&[a, b]| Op::Narrow(saturate, a, b))
            }
            "dot" | "matrix" => {
                let dot = Dot {
                    left: parser.read_after(".")?,
                    right: parser.read_after(".")?,
                    sum: parser.read_after(".")?,
                };
                let op = if name == "dot" { Op::Dot } else { Op::Matrix };
                self.operands(name, ty, parser)?.as_array().map(|&[sum, a, b]| op(dot, sum, a, b))
            }
            _ => match (name, &self.operands(name, ty, parser)?[..]) {
                ("extract", &[a]) => Some(Op::Extract(a, parser.read_after("lane")?)),
                ("insert", &[a, b]) => Some(Op::Insert(a, b, parser.read_after("lane")?)),
                ("shuffle", &[a, b]) => {
                    Some(Op::Shuffle(a, b, parser.read_after::<Vec<u8>>("lanes")?.into()))
                }
                (_, operands) => Op::named(name, operands),
            },
        };
        op.ok_or_else(|| {
            parser.error_at(start, format!("there is no operation `{name}` with so many operands"))
        })
    }

    /// From an opening brace to the closing one. `results` are those of the statement that owns the block.
    fn block(&mut self, results: &[Value], parser: &mut Parser<'a>) -> Result<Block> {
        parser.expect("{")?;
        parser.end_line()?;
        parser.nested(|parser| self.statements(results, parser))
    }

    fn statements(&mut self, results: &[Value], parser: &mut Parser<'a>) -> Result<Block> {
        let mut block = Block::default();
        while !parser.sees("}") && !parser.sees("yield") {
            block.stmts.push(self.stmt(parser)?);
            parser.end_line()?;
        }
        if parser.eat("yield") {
            let mut results = results.iter();
            block.yields = parser
                .items(|parser| self.operand(parser, results.next().map(|&result| self.types[result])))?;
            parser.end_line()?;
        }
        parser.expect("}").map(|()| block)
    }

    fn carried(&mut self, results: Vec<Value>, parser: &mut Parser<'a>) -> Result<Carried> {
        let mut carried = Carried { inits: Vec::new(), params: Vec::new(), results };
        if parser.eat("carry") {
            parser.list("()", |parser| {
                let param = self.declaration(parser)?;
                parser.expect("=")?;
                carried.params.push(param);
                carried.inits.push(self.operand(parser, Some(self.types[param]))?);
                Ok(())
            })?;
        }
        Ok(carried)
    }

    fn stmt(&mut self, parser: &mut Parser<'a>) -> Result<Stmt> {
        if !parser.sees_numbered("v") {
            return self.effect(parser);
        }
        let start = parser.position();
        let results = parser.separated(|parser| self.declaration(parser))?;
        parser.expect("=")?;
        if let Some(stmt) = self.control(&results, parser, start)? {
            return Ok(stmt);
        }
        let [value] = results[..] else { return Err(parser.error_at(start, "an operation has one result")) };
        Ok(Stmt::Let(value, self.op(self.types[value], parser)?))
    }

    /// A statement that has no results.
    fn effect(&mut self, parser: &mut Parser<'a>) -> Result<Stmt> {
        Ok(if parser.eat("store_blocks") {
            Stmt::StoreBlocks(self.blocks(parser)?, self.value_after("<-", parser)?)
        } else if parser.eat("store_channels") {
            let access = self.access(parser)?;
            parser.expect("<-")?;
            Stmt::StoreChannels(access, parser.separated(|parser| self.operand(parser, None))?)
        } else if parser.eat("store") {
            if parser.eat(".ptr") {
                let (address, offset) = self.place(parser)?;
                Stmt::StorePointer { address, offset, value: self.value_after("<-", parser)? }
            } else {
                Stmt::Store(self.masked_access(parser)?, self.value_after("<-", parser)?)
            }
        } else if parser.eat("prefetch") {
            let level = parser.read_after(".")?;
            let (address, offset) = self.place(parser)?;
            Stmt::Prefetch { address, offset, level }
        } else if parser.eat("parallel") {
            Stmt::Parallel {
                task: self.callee(parser)?,
                closure: parser.enclosed("()", |parser| self.operand(parser, None))?,
                tasks: self.value_after("times", parser)?,
                executor: self.value_after("on", parser)?,
            }
        } else if parser.eat("return") {
            Stmt::Return(
                (!parser.is_at_end_of_line()).then(|| self.operand(parser, self.result)).transpose()?,
            )
        } else {
            let start = parser.position();
            self.control(&[], parser, start)?.ok_or_else(|| parser.expected("a statement or `}`"))?
        })
    }

    /// A loop, a condition or a call, if one comes next.
    fn control(
        &mut self,
        results: &[Value],
        parser: &mut Parser<'a>,
        start: Position,
    ) -> Result<Option<Stmt>> {
        Ok(Some(if parser.eat("for") {
            Stmt::For {
                index: self.define(parser, |_| Ok(Type::I64))?,
                start: self.value_after("in", parser)?,
                end: self.value_after("..", parser)?,
                step: parser.read_if("step")?.unwrap_or(1),
                carried: self.carried(results.into(), parser)?,
                body: self.block(results, parser)?,
            }
        } else if parser.eat("repeat") {
            Stmt::Repeat {
                carried: self.carried(results.into(), parser)?,
                body: self.block(results, parser)?,
                again: self.value_after("while", parser)?,
            }
        } else if parser.eat("if") {
            Stmt::If {
                cond: self.operand(parser, None)?,
                then: self.block(results, parser)?,
                otherwise: if parser.eat("else") { self.block(results, parser)? } else { Block::default() },
                results: results.into(),
            }
        } else if parser.eat("call") {
            self.call(results, parser, start)?
        } else {
            return Ok(None);
        }))
    }

    fn call(&mut self, results: &[Value], parser: &mut Parser<'a>, start: Position) -> Result<Stmt> {
        if parser.eat("*") {
            let address = self.operand(parser, None)?;
            let args = self.arguments(parser)?.try_into().ok().filter(|_| results.is_empty());
            let misused = || parser.error_at(start, "a callback has three arguments and no result");
            return Ok(Stmt::Callback { address, args: args.ok_or_else(misused)? });
        } else if results.len() > 1 {
            return Err(parser.error_at(start, "a call has at most one result"));
        }
        Ok(Stmt::Call {
            callee: self.callee(parser)?,
            args: self.arguments(parser)?,
            result: results.first().copied(),
        })
    }
}
