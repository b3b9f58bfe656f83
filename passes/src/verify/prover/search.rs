//! Looks for sizes and a point at which a claim fails, by evaluating it.
//!
//! A disproof refuses the model, so it must be certain. It picks only what a caller can choose, gives up where data
//! has a say, and is confirmed under all facts. It picks no empty input: a fault that only those bring out is left
//! to a check in the run, so that the model stays usable.

use fastrand::Rng;
use olc_ir::{Atom, Axis, Expr, Func, Sym};
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Facts;
use super::{Counterexample, Domain};

/// The sizes that are tried, which lie around the lengths of vectors and tiles.
const SIZES: [i64; 22] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 49, 64, 65, 129, 257];
/// How many mixtures of those are tried, after each has been tried for all symbols at once.
const MIXTURES: usize = 42;
/// The most points that are tried for each choice of sizes, and where there is no size to choose.
const POINTS_PER_CHOICE: usize = 32;
const CLOSED_POINTS: usize = 4096;
/// The most symbols that a claim may rest on.
const MAX_SYMBOLS: usize = 256;
/// How many facts near a claim are tested before its points are.
const NEARBY_FACTS: usize = 32;
/// How often a size is changed to satisfy a fact.
const REPAIRS: usize = 16;

/// Values of symbols and axes.
#[derive(Clone, Default)]
struct Values(FxHashMap<Atom, i64>);

impl Values {
    /// `None` if a value is missing, or if anything would wrap.
    fn evaluate(&self, expr: &Expr) -> Option<i64> {
        expr.terms().iter().try_fold(expr.offset(), |sum, term| {
            let mut product = term.coefficient;
            for atom in &term.atoms {
                product = product.checked_mul(match atom {
                    Atom::Call(func, args) => {
                        let b = self.evaluate(&args.1)?;
                        if b < 0 && matches!(func, Func::Div | Func::Mod) {
                            return None;
                        }
                        func.apply(self.evaluate(&args.0)?, b)
                    }
                    _ => *self.0.get(atom)?,
                })?;
            }
            sum.checked_add(product)
        })
    }

    fn holds(&self, expr: &Expr) -> Option<bool> {
        Some(self.evaluate(expr)? >= 0)
    }

    /// Works out some derived symbols, which are in the order of their definitions.
    fn derive(&mut self, facts: &Facts, derived: &[Sym]) {
        for sym in derived {
            match self.evaluate(&facts.definitions[sym]) {
                Some(value) => self.0.insert(Atom::Sym(*sym), value),
                None => self.0.remove(&Atom::Sym(*sym)),
            };
        }
    }
}

/// One coordinate of the points that are tried.
struct Coordinate<'a> {
    leaf: Atom,
    extent: &'a Expr,
    /// If not, it stays at zero.
    matters: bool,
}

struct Points<'a> {
    coordinates: Vec<Coordinate<'a>>,
    guards: &'a [Expr],
    claim: &'a Expr,
}

impl<'a> Points<'a> {
    fn new(ranges: &'a [(Sym, Expr)], domain: &'a Domain, claim: &'a Expr) -> Self {
        let symbols = ranges.iter().map(|(sym, count)| (Atom::Sym(*sym), count));
        let axes = domain.extents.iter().map(|(axis, extent)| (Atom::Axis(*axis), extent));
        let all: Vec<(Atom, &Expr)> = symbols.chain(axes).collect();
        let exprs = || all.iter().map(|(_, extent)| *extent).chain(&domain.guards).chain([claim]);
        let coordinate = |(leaf, extent): &(Atom, &'a Expr)| Coordinate {
            leaf: leaf.clone(),
            extent,
            matters: exprs().any(|expr| expr.any(&mut |atom| atom == leaf)),
        };
        Self { coordinates: all.iter().map(coordinate).collect(), guards: &domain.guards, claim }
    }

    fn fails(&self, values: &Values) -> Option<bool> {
        for guard in self.guards {
            if !values.holds(guard)? {
                return Some(false);
            }
        }
        Some(!values.holds(self.claim)?)
    }

    /// Whether the claim fails at any point, which is then left in `values`. `None` if they are too many.
    fn enumerate(&self, depth: usize, values: &mut Values, budget: &mut usize) -> Option<bool> {
        let Some(coordinate) = self.coordinates.get(depth) else { return self.fails(values) };
        let extent = values.evaluate(coordinate.extent)?;
        for position in 0..if coordinate.matters { extent } else { extent.min(1) } {
            *budget = budget.checked_sub(1)?;
            values.0.insert(coordinate.leaf.clone(), position);
            if self.enumerate(depth + 1, values, budget)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Whether the claim fails at a random point, which is most often at or near the domain's edges.
    fn sample(&self, values: &mut Values, rng: &mut Rng) -> Option<bool> {
        for coordinate in &self.coordinates {
            let last = values.evaluate(coordinate.extent).filter(|&extent| extent > 0)? - 1;
            let position = match rng.u8(..8) {
                _ if !coordinate.matters => 0,
                0 | 1 => 0,
                2..=4 => last,
                5 => last - rng.i64(0..=last.min(4)),
                _ => rng.i64(0..=last),
            };
            values.0.insert(coordinate.leaf.clone(), position);
        }
        self.fails(values)
    }

    fn find_failure(&self, values: &mut Values, mut budget: usize, rng: &mut Rng) -> bool {
        let samples = budget;
        self.enumerate(0, values, &mut budget)
            .unwrap_or_else(|| (0..samples).any(|_| self.sample(values, rng) == Some(true)))
    }
}

/// Whether a claim that uses no symbol has few enough points to be evaluated at all of them, and holds at each.
pub fn holds_at_every_point(domain: &Domain, claim: &Expr) -> bool {
    Points::new(&[], domain, claim).enumerate(0, &mut Values::default(), &mut { CLOSED_POINTS })
        == Some(false)
}

/// The symbols that some expressions rest on, each kind in order.
#[derive(Default)]
struct Support {
    given: Vec<Sym>,
    derived: Vec<Sym>,
    /// Whether there is also one that comes from data, or too many.
    is_open: bool,
}

impl Support {
    fn of<'a>(facts: &Facts, exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut support = Self::default();
        let mut pending: Vec<Sym> = exprs.into_iter().flat_map(Expr::symbols).collect();
        let mut seen = FxHashSet::default();
        while let Some(sym) = pending.pop() {
            if !seen.insert(sym) {
                continue;
            }
            if seen.len() > MAX_SYMBOLS {
                support.is_open = true;
                break;
            }
            if let Some(definition) = facts.definitions.get(&sym) {
                support.derived.push(sym);
                pending.extend(definition.symbols());
            } else if facts.given.contains(&sym) {
                support.given.push(sym);
            } else {
                support.is_open |= facts.ranges.iter().all(|(own, _)| *own != sym);
            }
        }
        support.given.sort_unstable();
        support.derived.sort_unstable();
        support
    }
}

/// What is left of the work that the searches of one walk may do.
pub struct Allowance {
    /// The atoms that may be evaluated.
    atoms: usize,
    /// The counterexamples that may be tested under all facts, which takes time that grows with the model.
    confirmations: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { atoms: 1 << 22, confirmations: 64 }
    }
}

pub struct Search<'a> {
    pub facts: &'a Facts,
    pub allowance: &'a mut Allowance,
}

impl Search<'_> {
    pub fn run(&mut self, domain: &Domain, claim: &Expr) -> Option<Counterexample> {
        let facts = self.facts;
        let points = Points::new(&facts.ranges, domain, claim);
        let extents = points.coordinates.iter().map(|coordinate| coordinate.extent);
        let exprs: Vec<Expr> = extents.chain(&domain.guards).chain([claim]).cloned().collect();
        let support = Support::of(facts, &exprs);
        let is_loose = |atom: &Atom| match atom {
            Atom::Axis(axis) => domain.extents.iter().all(|(own, _)| own != axis),
            _ => matches!(atom, Atom::Scalar(_)),
        };
        if facts.open_branches > 0
            || (facts.doubts_all && !support.given.is_empty())
            || support.is_open
            || exprs.iter().any(|expr| expr.any(&mut { is_loose }))
        {
            return None;
        }
        let nearby = facts.relevant(&exprs, NEARBY_FACTS);
        let (choices, budget) = if support.given.is_empty() {
            (1, CLOSED_POINTS)
        } else {
            (SIZES.len() + MIXTURES, POINTS_PER_CHOICE)
        };
        let atoms: usize = exprs.iter().map(Expr::size).sum();
        let mut rng = Rng::with_seed(0);
        for choice in 0..choices {
            self.allowance.atoms = self.allowance.atoms.checked_sub(2 * budget * atoms)?;
            let mut values = Values::default();
            for &sym in &support.given {
                let size = SIZES.get(choice).copied().unwrap_or_else(|| SIZES[rng.usize(..SIZES.len())]);
                values.0.insert(Atom::Sym(sym), sym.range.nearest(size));
            }
            values.derive(facts, &support.derived);
            if nearby.iter().any(|fact| values.holds(fact) == Some(false))
                || !points.find_failure(&mut values, budget, &mut rng)
            {
                continue;
            }
            self.allowance.confirmations = self.allowance.confirmations.checked_sub(1)?;
            if self.data_has_a_say(&support) {
                return None;
            }
            if let Some(values) = self.complete(values, &support) {
                return Some(counterexample(&values, domain));
            }
        }
        None
    }

    /// Whether a chain of facts and definitions joins the claim's sizes to data.
    fn data_has_a_say(&self, support: &Support) -> bool {
        let facts = self.facts;
        let definitions =
            facts.definitions.iter().map(|(&sym, definition)| [definition.symbols(), vec![sym]].concat());
        let links: Vec<Vec<Sym>> = facts.all().map(Expr::symbols).chain(definitions).collect();
        let mut links_of: FxHashMap<Sym, Vec<&[Sym]>> = FxHashMap::default();
        for link in &links {
            link.iter().for_each(|&sym| links_of.entry(sym).or_default().push(link));
        }
        let mut pending: Vec<Sym> =
            support.given.iter().chain(facts.ranges.iter().map(|(sym, _)| sym)).copied().collect();
        while let Some(sym) = pending.pop() {
            if facts.doubted.contains(&sym) || self.is_data(sym) {
                return true;
            }
            pending.extend(links_of.remove(&sym).into_iter().flatten().flatten());
        }
        false
    }

    fn is_data(&self, sym: Sym) -> bool {
        let facts = self.facts;
        !facts.given.contains(&sym)
            && !facts.definitions.contains_key(&sym)
            && facts.ranges.iter().all(|(own, _)| *own != sym)
    }

    /// Gives the inputs' other sizes values under which every fact holds that is not about data.
    fn complete(&self, mut values: Values, support: &Support) -> Option<Values> {
        let facts = self.facts;
        let mut derived: Vec<Sym> = facts.definitions.keys().copied().collect();
        derived.sort_unstable();
        let chosen: Vec<i64> = support.given.iter().map(|&sym| values.0[&Atom::Sym(sym)]).collect();
        for &sym in &facts.given {
            values.0.entry(Atom::Sym(sym)).or_insert(sym.range.nearest(1));
        }
        let of_sizes: Vec<&Expr> =
            facts.all().filter(|fact| !fact.symbols().into_iter().any(|sym| self.is_data(sym))).collect();
        for _ in 0..REPAIRS {
            values.derive(facts, &derived);
            let Some(&broken) = of_sizes.iter().find(|fact| values.holds(fact) != Some(true)) else {
                return Some(values);
            };
            let own = Support::of(facts, [broken]);
            let free = own.given.iter().rev().filter(|sym| !support.given.contains(sym));
            let present = own.given.iter().map(|&sym| values.0[&Atom::Sym(sym)]);
            let sizes: Vec<i64> = present
                .chain(chosen.iter().copied())
                .chain([broken.offset().saturating_abs().max(1)])
                .chain(SIZES)
                .collect();
            values = free
                .flat_map(|&sym| sizes.iter().map(move |&size| (sym, sym.range.nearest(size))))
                .find_map(|(sym, size)| {
                    let mut changed = values.clone();
                    changed.0.insert(Atom::Sym(sym), size);
                    changed.derive(facts, &own.derived);
                    changed.holds(broken)?.then_some(changed)
                })?;
        }
        None
    }
}

fn counterexample(values: &Values, domain: &Domain) -> Counterexample {
    let size =
        |(atom, &value): (&Atom, &i64)| if let Atom::Sym(sym) = atom { Some((*sym, value)) } else { None };
    let mut sizes: Vec<(Sym, i64)> = values.0.iter().filter_map(size).collect();
    sizes.sort_unstable();
    let position = |&(axis, _): &(Axis, Expr)| (axis, values.0[&Atom::Axis(axis)]);
    Counterexample { sizes, point: domain.extents.iter().map(position).collect() }
}
