//! What is known of an item outside the branch or the loop that makes it.

use olc_ir::graph::{Builder, Node, Value};
use olc_ir::{Atom, DType, Expr, Sym};
use rustc_hash::FxHashSet;

use crate::values::Case;
use crate::values::item::restate;
use crate::values::sequence::Ragged;
use crate::{ElemType, Error, Item, Result, Sequence, Typed};

/// The most integers of one tensor that stay known past a branch.
const MAX_KNOWN: i64 = 64;

/// What keeps two items apart as variants.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Grain {
    /// Their kinds and ranks.
    Ranks,
    /// Also their known elements, such as those of a shape.
    Elements,
}

/// What holds only inside a region.
#[derive(Default)]
pub(crate) struct Inside {
    pub symbols: FxHashSet<Sym>,
    pub values: FxHashSet<Value>,
    /// Sizes that are 1 there.
    pub ones: Vec<Expr>,
}

impl Inside {
    /// Of the innermost open region.
    pub fn of_region(b: &Builder) -> Self {
        let nodes = b.region_nodes();
        Self {
            symbols: nodes.iter().flat_map(Node::symbols).collect(),
            values: nodes.iter().flat_map(Node::outputs).collect(),
            ones: Vec::new(),
        }
    }

    /// `expr`, if it means something outside.
    pub fn export(&self, expr: Expr) -> Option<Expr> {
        let is_local = expr.any(&mut |atom| matches!(atom, Atom::Sym(sym) if self.symbols.contains(sym)));
        (!is_local).then_some(expr)
    }

    /// Whether two expressions are known to have one value there.
    pub fn agree(&self, a: &Expr, b: &Expr) -> bool {
        let is_one = |atom: &Atom| self.ones.iter().any(|one| one.as_atom() == Some(atom));
        let gap = (a - b).substitute(&mut |atom| is_one(atom).then_some(Expr::ONE));
        gap == 0 || self.ones.iter().any(|one| *one != 1 && gap.div_exact(&(one - 1)).is_some())
    }
}

#[derive(Clone, PartialEq)]
enum Contents {
    /// It has to be carried out of the region.
    Carried,
    /// It is this tensor from outside.
    Outer(Value),
    Known(Vec<Expr>),
}

/// What some tensors of one rank have in common.
#[derive(Clone, PartialEq)]
pub(crate) struct Pattern {
    pub elem: ElemType,
    pub sizes: Vec<Option<Expr>>,
    contents: Contents,
}

impl Pattern {
    pub(super) fn carried(elem: ElemType, sizes: Vec<Option<Expr>>) -> Self {
        Self { elem, sizes, contents: Contents::Carried }
    }

    fn of_shape(elem: ElemType, shape: Vec<Expr>, inside: &Inside) -> Self {
        Self::carried(elem, shape.into_iter().map(|size| inside.export(size)).collect())
    }

    fn of(b: &Builder, Typed { value, elem }: Typed, inside: &Inside) -> Self {
        let is_short = b.count(value).as_const().is_some_and(|count| (1..=MAX_KNOWN).contains(&count));
        let is_followed = is_short && matches!(b.dtype(value), DType::I64 | DType::I32 | DType::Bool);
        let known = if is_followed { b.known_elements(value) } else { None };
        let contents = match known.and_then(|known| known.into_iter().map(|x| inside.export(x)).collect()) {
            Some(known) => Contents::Known(known),
            None if inside.values.contains(&value) => Contents::Carried,
            None => Contents::Outer(value),
        };
        Self { contents, ..Self::of_shape(elem, b.shape(value), inside) }
    }

    /// What it has in common with `other`, which comes from `inside`, unless they must stay apart.
    fn join(&self, b: &Builder, other: &Self, inside: &Inside, grain: Grain) -> Result<Option<Self>> {
        if self.elem != other.elem {
            let first = self.elem;
            let second = other.elem;
            return Err(Error::invalid(format!("mixes elements of types {first} and {second}")));
        }
        if self.sizes.len() != other.sizes.len() {
            return Ok(None);
        }
        let common = |(own, other): (&Option<Expr>, &Option<Expr>)| {
            own.clone().filter(|own| other.as_ref().is_some_and(|other| inside.agree(own, other)))
        };
        let sizes: Vec<_> = self.sizes.iter().zip(&other.sizes).map(common).collect();
        let is_kept = match (&self.contents, &other.contents) {
            (Contents::Known(x), Contents::Known(y)) => {
                let agree = sizes == self.sizes && x.iter().zip(y).all(|(x, y)| inside.agree(x, y));
                if !agree && grain == Grain::Elements {
                    return Ok(None);
                }
                agree
            }
            (Contents::Outer(x), Contents::Outer(y)) => x == y || are_equal_constants(b, *x, *y),
            _ => false,
        };
        let contents = if is_kept { self.contents.clone() } else { Contents::Carried };
        Ok(Some(Self { elem: self.elem, sizes, contents }))
    }

    /// Its sizes, with those of `shape` where it has none.
    pub fn complete(&self, shape: Vec<Expr>) -> Vec<Expr> {
        self.sizes.iter().zip(shape).map(|(size, own)| size.clone().unwrap_or(own)).collect()
    }

    /// A tensor of zeros, with 0 for each size that it lacks.
    pub(super) fn blank(&self, b: &mut Builder) -> Result<Value> {
        let shape = self.complete(vec![Expr::ZERO; self.sizes.len()]);
        Ok(b.fill(self.elem.storage(), &shape, 0.0)?)
    }

    pub(super) fn stacked(&self, length: Option<Expr>) -> Self {
        Self::carried(self.elem, [length].into_iter().chain(self.sizes.iter().cloned()).collect())
    }

    /// The tensor that carries `value` out, if it needs one.
    fn pack(&self, b: &mut Builder, value: Value) -> Result<Option<Value>> {
        let shape = self.complete(b.shape(value));
        (self.contents == Contents::Carried).then(|| restate(b, value, &shape)).transpose()
    }

    fn unpack(&self, b: &mut Builder, carriers: &mut impl Iterator<Item = Value>) -> Result<Typed> {
        let value = match &self.contents {
            Contents::Carried => carriers.next().expect("each carrier is passed"),
            Contents::Outer(value) => *value,
            Contents::Known(elements) => {
                let sizes = self.sizes.iter().flatten().filter_map(Expr::as_const);
                let wide = b.from_elements(&Vec::from_iter(sizes.map(|size| size as usize)), elements)?;
                b.cast(wide, self.elem.storage())?
            }
        };
        Ok(Typed { value, elem: self.elem })
    }
}

fn are_equal_constants(b: &Builder, x: Value, y: Value) -> bool {
    let pair = b.as_constant(x).zip(b.as_constant(y));
    pair.is_some_and(|(x, y)| x.shape == y.shape && x.bytes == y.bytes)
}

/// What some items have in common, which one set of tensors can carry.
#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Absent,
    Tensor(Pattern),
    List(Vec<Pattern>),
    /// Of the whole stack.
    Stack(Pattern),
    /// Of each tensor in it.
    Ragged(Pattern),
}

impl Form {
    pub fn of(b: &Builder, item: &Item, inside: &Inside) -> Self {
        match item {
            Item::Absent => Self::Absent,
            Item::Tensor(tensor) => Self::Tensor(Pattern::of(b, *tensor, inside)),
            Item::Sequence(Sequence::List(list)) => {
                Self::List(list.iter().map(|&tensor| Pattern::of(b, tensor, inside)).collect())
            }
            Item::Sequence(Sequence::Stack(stack)) => Self::Stack(Pattern::of(b, *stack, inside)),
            Item::Sequence(Sequence::Ragged(ragged)) => {
                let sizes = ragged.sizes.iter().map(|size| inside.export(size.clone()?));
                Self::Ragged(Pattern::carried(ragged.data.elem, sizes.collect()))
            }
            Item::Variants(_) => unreachable!("each variant has a form of its own"),
        }
    }

    pub fn of_case(b: &Builder, case: &Case, inside: &Inside) -> Self {
        match (&case.item, &case.shape) {
            (Item::Tensor(tensor), Some(shape)) => {
                Self::Tensor(Pattern::of_shape(tensor.elem, shape.clone(), inside))
            }
            (item, _) => Self::of(b, item, inside),
        }
    }

    fn patterns_mut(&mut self) -> &mut [Pattern] {
        match self {
            Self::Absent => &mut [],
            Self::List(list) => list,
            Self::Tensor(one) | Self::Stack(one) | Self::Ragged(one) => std::slice::from_mut(one),
        }
    }

    pub fn forget_contents(&mut self) {
        self.patterns_mut().iter_mut().for_each(|pattern| pattern.contents = Contents::Carried);
    }

    /// The pattern of each different tensor in a sequence.
    fn members(&self) -> Vec<Pattern> {
        match self {
            Self::List(list) => {
                list.iter().map(|one| Pattern::carried(one.elem, one.sizes.clone())).collect()
            }
            Self::Stack(stack) => vec![Pattern::carried(stack.elem, stack.sizes[1..].to_vec())],
            Self::Ragged(each) => vec![each.clone()],
            Self::Absent | Self::Tensor(_) => Vec::new(),
        }
    }

    /// Whether it is of sequences whose tensors have one shape.
    fn is_uniform(&self) -> bool {
        let alike = |pair: &[Pattern]| pair[0].sizes == pair[1].sizes && !pair[0].sizes.contains(&None);
        matches!(self, Self::Stack(_)) || matches!(self, Self::List(list) if list.windows(2).all(alike))
    }

    /// See [`Pattern::join`].
    pub fn join(&self, b: &Builder, other: &Self, inside: &Inside, grain: Grain) -> Result<Option<Self>> {
        let join = |x: &Pattern, y: &Pattern| x.join(b, y, inside, Grain::Ranks);
        Ok(match (self, other) {
            (Self::Absent, Self::Absent) => Some(Self::Absent),
            (Self::Tensor(x), Self::Tensor(y)) => x.join(b, y, inside, grain)?.map(Self::Tensor),
            (Self::Absent | Self::Tensor(_), _) | (_, Self::Absent | Self::Tensor(_)) => None,
            (Self::List(x), Self::List(y)) if x.len() == y.len() => {
                let pairs = x.iter().zip(y).map(|(x, y)| join(x, y));
                pairs.collect::<Result<Option<_>>>()?.map(Self::List)
            }
            (Self::Stack(x), Self::Stack(y)) => join(x, y)?.map(Self::Stack),
            _ => {
                // What is 1 inside says nothing about this form's own tensors.
                let outside = Inside::default();
                let own = self.members().into_iter().map(|member| (member, &outside));
                let mut members = own.chain(other.members().into_iter().map(|member| (member, inside)));
                let mut common = members.next().map(|(first, _)| first);
                for (member, inside) in members {
                    let Some(so_far) = common else { break };
                    common = so_far.join(b, &member, inside, Grain::Ranks)?;
                }
                match self.is_uniform() && other.is_uniform() {
                    true => common.map(|each| Self::Stack(each.stacked(None))),
                    false => common.map(Self::Ragged),
                }
            }
        })
    }

    pub fn carriers(&self) -> Vec<Pattern> {
        if let Self::Ragged(each) = self {
            let table = vec![None, Some((each.sizes.len() + 1).into())];
            return vec![Pattern::carried(each.elem, vec![None]), Pattern::carried(ElemType::I64, table)];
        }
        let mut patterns = self.clone().patterns_mut().to_vec();
        patterns.retain(|pattern| pattern.contents == Contents::Carried);
        patterns
    }

    /// The [carriers](Self::carriers) of an item that has this form.
    pub fn pack(&self, b: &mut Builder, item: &Item) -> Result<Vec<Value>> {
        Ok(match (self, item) {
            (Self::Tensor(pattern), Item::Tensor(tensor)) => Vec::from_iter(pattern.pack(b, tensor.value)?),
            (Self::List(patterns), Item::Sequence(Sequence::List(list))) => {
                let each = patterns.iter().zip(list).map(|(pattern, tensor)| pattern.pack(b, tensor.value));
                each.filter_map(Result::transpose).collect::<Result<_>>()?
            }
            (Self::Stack(_) | Self::Ragged(_), Item::Sequence(Sequence::List(list))) if list.is_empty() => {
                self.carriers().iter().map(|carrier| carrier.blank(b)).collect::<Result<_>>()?
            }
            (Self::Stack(pattern), Item::Sequence(sequence)) => {
                let stack = sequence.to_stack(b)?;
                Vec::from_iter(pattern.pack(b, stack.value)?)
            }
            (Self::Ragged(_), Item::Sequence(sequence)) => {
                let ragged = sequence.to_ragged(b)?;
                vec![ragged.data.value, ragged.table]
            }
            _ => Vec::new(),
        })
    }

    /// The item that the next of `carriers` hold.
    pub fn unpack(&self, b: &mut Builder, carriers: &mut impl Iterator<Item = Value>) -> Result<Item> {
        Ok(match self {
            Self::Absent => Item::Absent,
            Self::Tensor(pattern) => Item::Tensor(pattern.unpack(b, carriers)?),
            Self::List(patterns) => {
                let list = patterns.iter().map(|pattern| pattern.unpack(b, carriers));
                Item::Sequence(Sequence::List(list.collect::<Result<_>>()?))
            }
            Self::Stack(pattern) => Item::Sequence(Sequence::Stack(pattern.unpack(b, carriers)?)),
            Self::Ragged(each) => {
                let data = each.unpack(b, carriers)?;
                let table = each.unpack(b, carriers)?.value;
                Item::Sequence(Sequence::Ragged(Ragged { data, table, sizes: each.sizes.clone() }))
            }
        })
    }
}
