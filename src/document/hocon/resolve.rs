//! Resolves substitutions. While a key's definition is resolved, that definition and the later
//! ones are hidden, which is how a key can refer to its own earlier value.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::expr::{Expr, Form, Object, Substitution};
use super::keys::{Keys, Owner};
use super::lookup::Found;
use super::values::{Member, Resolved, Shape, Store};
use super::{Fallible, blame};
use crate::document::{Context, Problem, Span};

/// With more definitions than this to look back through, they are resolved earliest first, since
/// each may need the one before it and the recursion would be as deep as they are many.
const LONG_HISTORY: usize = 32;

pub enum Stop {
    /// The substitution at this place in `Resolver::active` needs its own value.
    Cycle(usize),
    Fault(Box<Problem>),
}

impl From<Box<Problem>> for Stop {
    fn from(problem: Box<Problem>) -> Self {
        Self::Fault(problem)
    }
}

/// None is what an optional substitution gives when nothing defines it.
type Outcome<'a> = Result<Option<Resolved<'a>>, Stop>;

pub struct Resolver<'a, 'c> {
    pub store: Store<'a>,
    /// The problems are keyed by span, since a substitution may be tried more than once.
    pub unresolved: HashMap<Span, Problem>,
    pub context: &'a Context<'c>,
    pub root: Option<&'a Expr>,
    /// The values resolved so far, by expression and by how many of its layers were visible.
    pub known: HashMap<(*const Expr, usize), Option<Resolved<'a>>>,
    /// How many layers are visible, for the expressions that have some hidden.
    visible_layers: HashMap<*const Expr, usize>,
    /// The expressions with a `LONG_HISTORY` whose layers have been resolved earliest first.
    replayed: HashSet<*const Expr>,
    /// The substitutions that are being resolved, outermost first.
    pub active: Vec<&'a Expr>,
    /// Part of the object being resolved was hidden, so the result must not be stored in `known`.
    is_incomplete: bool,
    broken_cycles: usize,
}

fn layers(expr: &Expr) -> &[Expr] {
    if let Form::Layers(layers) = &expr.form { layers } else { std::slice::from_ref(expr) }
}

impl<'a, 'c: 'a> Resolver<'a, 'c> {
    pub fn new(keys: &'a Keys, context: &'a Context<'c>, values: usize) -> Self {
        Self {
            store: Store::new(keys, values),
            unresolved: HashMap::new(),
            context,
            root: None,
            known: HashMap::new(),
            visible_layers: HashMap::new(),
            replayed: HashSet::new(),
            active: Vec::new(),
            is_incomplete: false,
            broken_cycles: 0,
        }
    }

    pub fn root(&mut self, root: &'a Expr) -> Fallible<Option<Resolved<'a>>> {
        self.root = Some(root);
        match self.field(root) {
            Ok(value) => Ok(value),
            Err(Stop::Fault(problem)) => Err(problem),
            Err(Stop::Cycle(from)) => Err(self.cycle(from)),
        }
    }

    pub fn visible(&self, expr: &Expr) -> usize {
        self.visible_layers.get(&(expr as *const Expr)).copied().unwrap_or(layers(expr).len())
    }

    /// Does `work` with only the first `count` layers of `expr` visible.
    pub fn looking_back<T>(&mut self, expr: &'a Expr, count: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.visible_layers.insert(expr, count);
        let result = work(self);
        match before {
            Some(count) => self.visible_layers.insert(expr, count),
            None => self.visible_layers.remove(&(expr as *const Expr)),
        };
        result
    }

    /// Resolves the visible layers of `expr`.
    fn field(&mut self, expr: &'a Expr) -> Outcome<'a> {
        let count = self.visible(expr);
        self.is_incomplete |= count < layers(expr).len();
        if count == 0 { Ok(None) } else { self.value(expr, count) }
    }

    pub fn value(&mut self, expr: &'a Expr, count: usize) -> Outcome<'a> {
        self.store.spend(1, expr.span)?;
        if let Form::Scalar(text, style) = &expr.form {
            return Ok(Some(Resolved { shape: Shape::Scalar(text, *style), span: expr.span }));
        } else if let Some(value) = self.known.get(&(expr as *const Expr, count)) {
            return Ok(*value);
        }
        self.store.enter(expr.span)?;
        let is_incomplete = mem::take(&mut self.is_incomplete);
        let broken_cycles = self.broken_cycles;
        let outcome = match &expr.form {
            Form::List(items) => self.list(items, expr.span),
            Form::Object(object) => self.object(object, expr.span),
            Form::Substitution(substitution) => self.substitute(expr, substitution),
            Form::Concatenation(pieces, owner) => self.concatenate(pieces, owner.as_deref(), expr.span),
            _ => self.merge_layers(expr, count),
        };
        self.store.leave();
        self.is_incomplete &= !matches!(expr.form, Form::Substitution(_) | Form::Concatenation(..));
        if let Ok(value) = &outcome
            && !self.is_incomplete
            && (value.is_some() || broken_cycles == self.broken_cycles)
        {
            self.known.insert((expr, count), *value);
        }
        self.is_incomplete |= is_incomplete;
        outcome
    }

    fn list(&mut self, items: &'a [Expr], span: Span) -> Outcome<'a> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.extend(self.field(item)?);
        }
        Ok(Some(Resolved { shape: self.store.list(values), span }))
    }

    fn object(&mut self, object: &'a Object, span: Span) -> Outcome<'a> {
        let mut members = Vec::with_capacity(object.fields.len());
        for (name, field) in object.in_resolving_order(self.store.keys) {
            if let Some(value) = self.field(&field.expr)? {
                members.push(Member { name, key: field.key, order: field.order, value });
            }
        }
        let shape = Shape::Object { fields: self.store.trie(&mut members, 0), is_sealed: object.is_sealed };
        Ok(Some(Resolved { shape, span }))
    }

    fn concatenate(&mut self, pieces: &'a [Expr], owner: Option<&Owner>, span: Span) -> Outcome<'a> {
        let mut values = Vec::with_capacity(pieces.len());
        for piece in pieces {
            if let Some(span) = piece.deferred_redefinition().filter(|_| self.context.resolves) {
                return Err(self.store.keys.about(blame::redefined_in_piece(span), owner).into());
            }
            values.extend(self.value(piece, 1)?);
        }
        self.join_all(values, owner, span)
    }

    fn join_all(&mut self, values: Vec<Resolved<'a>>, owner: Option<&Owner>, span: Span) -> Outcome<'a> {
        let mut values = values.into_iter();
        let Some(mut joined) = values.next() else { return Ok(None) };
        for next in values {
            joined = self.store.join(joined, next).map_err(|problem| self.store.keys.about(problem, owner))?;
        }
        Ok(Some(Resolved { span, ..joined }))
    }

    fn merge_layers(&mut self, expr: &'a Expr, count: usize) -> Outcome<'a> {
        let layers = layers(expr);
        if (LONG_HISTORY..layers.len()).contains(&count) && !self.replayed.contains(&(expr as *const Expr)) {
            self.replayed.insert(expr);
            for earlier in (1..count).filter(|&index| layers[index].is_deferred()) {
                self.looking_back(expr, earlier, |this| this.value(expr, earlier))?;
            }
        }
        let mut values = Vec::new();
        for (index, layer) in layers[..count].iter().enumerate().rev() {
            let value = if layer.is_deferred() {
                self.looking_back(expr, index, |this| this.value(layer, 1))
            } else {
                self.value(layer, 1)
            };
            values.extend(value?);
            if let Some(earlier) = self.known.get(&(expr as *const Expr, index)) {
                values.extend(*earlier);
                break;
            }
        }
        self.merge_all(values)
    }

    /// Merges the definitions of one key. `values` has the latest first.
    fn merge_all(&mut self, mut values: Vec<Resolved<'a>>) -> Outcome<'a> {
        let Some(mut merged) = values.pop() else { return Ok(None) };
        while let Some(later) = values.pop() {
            merged = self.store.merge(merged, later)?;
        }
        Ok(Some(merged))
    }

    fn substitute(&mut self, expr: &'a Expr, substitution: &'a Substitution) -> Outcome<'a> {
        self.activate(expr)?;
        let outcome = match self.targets(substitution, expr.span) {
            Ok(found) => self.merge_found(&found),
            Err(stop) => Err(stop),
        };
        self.conclude(expr, substitution, outcome)
    }

    pub fn activate(&mut self, expr: &'a Expr) -> Result<(), Stop> {
        if let Some(from) = self.active.iter().position(|active| std::ptr::eq(*active, expr)) {
            return Err(Stop::Cycle(from));
        }
        self.active.push(expr);
        Ok(())
    }

    /// Ends what `activate` began. A cycle stops at the innermost substitution, which fails unless
    /// it is optional.
    pub fn conclude(&mut self, expr: &'a Expr, substitution: &Substitution, outcome: Outcome<'a>) -> Outcome<'a> {
        let value = match outcome {
            Ok(None) if !substitution.is_optional => Some(self.undefined(expr.span, substitution)),
            Ok(value) => value,
            Err(Stop::Cycle(_)) if substitution.is_optional => {
                self.broken_cycles += 1;
                None
            }
            Err(Stop::Cycle(from)) if substitution.looks_back && from + 1 == self.active.len() => {
                Some(self.undefined(expr.span, substitution))
            }
            Err(Stop::Cycle(from)) => return Err(self.cycle(from).into()),
            Err(fault) => return Err(fault),
        };
        self.active.pop();
        Ok(value.map(|value| Resolved { span: expr.span, ..value }))
    }

    fn merge_found(&mut self, found: &[Found<'a>]) -> Outcome<'a> {
        let mut values = Vec::new();
        for (index, &definition) in found.iter().enumerate() {
            let is_last = index + 1 == found.len();
            let value = match definition {
                Found::Ready(value) => Some(value),
                Found::Written(expr) if found.len() > 1 && expr.is_deferred() && layers(expr).len() == 1 => {
                    self.looking_back(expr, 0, |this| this.value(expr, 1))?
                }
                Found::Written(expr) => self.field(expr)?,
            };
            values.extend(value);
            if !is_last && value.is_some_and(|value| !matches!(value.shape, Shape::Object { is_sealed: false, .. })) {
                break;
            }
        }
        self.merge_all(values)
    }

    fn undefined(&mut self, span: Span, substitution: &Substitution) -> Resolved<'a> {
        self.unresolved.entry(span).or_insert_with(|| blame::undefined(span, substitution, self.store.keys));
        Resolved { shape: Shape::Unknown, span }
    }

    fn cycle(&self, from: usize) -> Box<Problem> {
        blame::cycle(self.active.get(from..).unwrap_or_default(), self.store.keys)
    }
}
