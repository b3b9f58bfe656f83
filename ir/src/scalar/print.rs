//! Prints a [`Dag`] as formulas, in which a scalar that has one use stands in the place of that use.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::op::scalars_in;
use super::syntax::literal_format;
use super::{AxisRoles, Dag, Op, Place, Scalar, Store};
use crate::text::{Keyword, Printer, Record, Spelling, join, spell};
use crate::{Axis, DType, Number};

/// How deep one formula nests before a part of it gets a name.
const MAX_HEIGHT: u32 = 16;

impl<P: Place> Dag<P> {
    /// A heading that starts with `prefix`, and a line for each named scalar and each store. The scalars that
    /// `printer` has mentioned since the last DAG get names.
    pub(crate) fn print(&self, prefix: &str, printer: &mut Printer) {
        let named = self.named_scalars(&printer.mentioned_scalars.take());
        let formulas = Formulas { dag: self, printer, named };
        let kind = self.initial.map_or("compute".into(), |initial| format!("update {initial}"));
        let heading = format!("{prefix}{kind} [{}]", formulas.axes(&self.axes));
        let lines = formulas.lines();
        printer.block(heading, |printer| lines.iter().for_each(|line| printer.line(line)));
        printer.mentioned_scalars.take();
    }

    /// Whether parsing would find each scalar's number from formulas alone.
    fn is_numbered_by_use(&self) -> bool {
        let mut seen = FxHashSet::default();
        let mut constants = self.scalars.values().filter(|(op, _)| matches!(op, Op::Const(_)));
        constants.all(|constant| seen.insert(constant))
            && self.order_of_use().into_iter().eq(self.scalars.keys())
    }

    /// Whether the formula of a scalar fails to tell its type.
    fn needs_type(&self, scalar: Scalar) -> bool {
        let op = self.op(scalar);
        matches!(op, Op::State(_))
            || self.implied_type(op).is_some_and(|implied| implied != self.dtype(scalar))
    }

    fn named_scalars(&self, mentioned: &BTreeSet<Scalar>) -> SecondaryMap<Scalar, bool> {
        if !self.is_numbered_by_use() {
            return SecondaryMap::with_default(true);
        }
        let mut named = SecondaryMap::new();
        scalars_in(self.exprs()).iter().chain(mentioned).for_each(|&scalar| named[scalar] = true);
        let mut uses = SecondaryMap::<Scalar, u32>::new();
        let operands = self.ops().flat_map(|(_, op)| op.operands());
        operands.chain(self.stores.iter().map(|store| store.value)).for_each(|scalar| uses[scalar] += 1);
        let mut heights = SecondaryMap::<Scalar, u32>::new();
        for (scalar, op) in self.ops() {
            let height = 1 + op.operands().iter().map(|&operand| heights[operand]).max().unwrap_or(0);
            let is_shared = uses[scalar] > 1 && !matches!(op, Op::Const(_));
            named[scalar] |=
                is_shared || matches!(op, Op::Fold(_)) || self.needs_type(scalar) || height > MAX_HEIGHT;
            heights[scalar] = if named[scalar] { 0 } else { height };
        }
        named
    }
}

/// A number, with a suffix unless it looks like one of its type.
fn literal(number: Number, dtype: DType) -> String {
    let format = literal_format(dtype);
    let text = spell(format, number.encode(format) & u64::MAX >> (64 - format.bits()));
    if Spelling::of(&text).usual_type() == dtype { text } else { format!("{text}_{dtype}") }
}

struct Formulas<'a, P: Place> {
    dag: &'a Dag<P>,
    printer: &'a Printer,
    named: SecondaryMap<Scalar, bool>,
}

impl<P: Place> Formulas<'_, P> {
    fn lines(&self) -> Vec<String> {
        let dag = self.dag;
        let is_bound =
            |axis: &Axis| dag.axes.contains(axis) || dag.folds().any(|(_, fold)| fold.axes.contains(axis));
        let unused: Vec<Axis> = dag.extents.keys().filter(|axis| !is_bound(axis)).collect();
        let unused = (!unused.is_empty()).then(|| format!("unused [{}]", self.axes(&unused)));
        let roles = (dag.roles != AxisRoles::default())
            .then(|| format!("roles {}", dag.roles.print_fields(self.printer)));
        let definitions =
            dag.scalars.keys().filter(|&scalar| self.named[scalar]).map(|scalar| self.definition(scalar));
        unused
            .into_iter()
            .chain(roles)
            .chain(definitions)
            .chain(dag.stores.iter().map(|store| self.store(store)))
            .collect()
    }

    fn definition(&self, scalar: Scalar) -> String {
        let dtype =
            if self.dag.needs_type(scalar) { format!(": {}", self.dag.dtype(scalar)) } else { String::new() };
        format!("{scalar}{dtype} = {}", self.formula(scalar))
    }

    fn store(&self, store: &Store<P>) -> String {
        let element = self.element(store.target, &store.index);
        format!("{element} = {}{}", self.operand(store.value), self.printer.guards(&store.guards))
    }

    fn axes(&self, axes: &[Axis]) -> String {
        join(axes.iter().map(|&axis| format!("{axis} < {}", self.printer.show(&self.dag.extents[axis]))))
    }

    fn element(&self, place: P, index: &P::Index) -> String {
        format!(
            "{place}[{}]",
            join(P::exprs(index.borrow()).iter().map(|position| self.printer.show(position)))
        )
    }

    fn operand(&self, scalar: Scalar) -> String {
        if self.named[scalar] { scalar.to_string() } else { self.formula(scalar) }
    }

    fn formula(&self, scalar: Scalar) -> String {
        let printer = self.printer;
        let dtype = self.dag.dtype(scalar);
        let call = |name: &str, arguments: &[Scalar]| {
            format!("{name}({})", join(arguments.iter().map(|&argument| self.operand(argument))))
        };
        match self.dag.op(scalar) {
            Op::Const(number) => literal(*number, dtype),
            Op::Index(expr) => format!("index({})", printer.show(expr)),
            Op::Read(place, index) => self.element(*place, index),
            Op::Unary(op, a) => call(op.keyword(), &[*a]),
            Op::Binary(op, a, b) => call(op.keyword(), &[*a, *b]),
            Op::Select(cond, a, b) => call("select", &[*cond, *a, *b]),
            Op::Cast(a) => call(dtype.keyword(), &[*a]),
            Op::Bitcast(a) => call(&format!("bits_as_{dtype}"), &[*a]),
            Op::Word(bytes) => call(&format!("word_{dtype}"), bytes),
            Op::TextLength(a) => call("text_length", &[*a]),
            Op::TextHash(a) => call("text_hash", &[*a]),
            Op::TextByte(a) => call("text_byte", &[*a]),
            Op::CompareText(a, b) => call("compare_text", &[*a, *b]),
            Op::When { guards, then, otherwise } => {
                format!(
                    "({}{} else {})",
                    self.operand(*then),
                    printer.guards(guards),
                    self.operand(*otherwise)
                )
            }
            Op::Checked { index, limit, failure } => {
                format!("checked({} < {} else {failure})", self.operand(*index), printer.show(limit))
            }
            Op::Fold(fold) => {
                let domain = format!("{}{}", self.axes(&fold.axes), printer.guards(&fold.guards));
                call(&format!("{}[{}]", printer.show(&fold.kind), domain.trim_start()), &fold.terms)
            }
            Op::State(axis) => format!("state({axis})"),
        }
    }
}
