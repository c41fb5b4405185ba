//! A document before its substitutions are resolved, and the merging that can be done that early.

use std::mem;
use std::rc::Rc;

use indexmap::IndexMap;

use super::keys::{Key, Keys, Owner};
use super::lexer::QUOTE_IT;
use super::{Fallible, syntax};
use crate::document::{Problem, Span};

pub struct Expr {
    pub form: Form,
    pub span: Span,
}

pub enum Form {
    /// The text is kept as it is spelled, since a number keeps its spelling inside a longer string.
    Scalar(String, Style),
    List(Vec<Expr>),
    Object(Box<Object>),
    Substitution(Box<Substitution>),
    /// Pieces written side by side, of which at least one is a substitution.
    Concatenation(Vec<Expr>, Option<Rc<Owner>>),
    /// One key's definitions, earliest first, where only resolving can tell how they combine.
    Layers(Vec<Expr>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// A number, a boolean or null.
    Literal,
    Unquoted,
    Quoted,
}

#[derive(Default)]
pub struct Object {
    pub fields: IndexMap<Key, Field>,
    /// The object replaced a value that is not an object, so no earlier definition is merged into it.
    pub is_sealed: bool,
}

pub struct Field {
    pub key: Span,
    /// Its position among all the fields that were read. The tree lists fields in this order.
    pub order: u32,
    pub expr: Expr,
}

pub struct Substitution {
    pub path: Vec<Key>,
    /// How many of those keys lead to the place where its file is included.
    pub prefix: usize,
    pub is_optional: bool,
    /// The substitution asks for an earlier value of the field that it defines.
    pub looks_back: bool,
    pub owner: Option<Rc<Owner>>,
}

impl Object {
    pub fn define(&mut self, key: Key, later: Field) {
        if let Some(field) = self.fields.get_mut(&key) {
            field.key = later.key;
            field.expr.redefine(later.expr);
        } else {
            self.fields.insert(key, later);
        }
    }

    /// If optional substitutions form a cycle, the result depends on which field is resolved first, so this
    /// follows the order of the library's hash table. A large object is resolved in written order instead,
    /// which keeps a long chain of substitutions from recursing.
    pub fn in_resolving_order(&self, keys: &Keys) -> Vec<(Key, &Field)> {
        let mut fields: Vec<_> = self.fields.iter().map(|(&key, field)| (key, field)).collect();
        if let Some(buckets) = [16, 32, 64].into_iter().find(|buckets| fields.len() <= buckets * 3 / 4) {
            fields.sort_by_key(|&(key, _)| keys.java_hash(key) as usize % buckets);
        }
        fields
    }

    pub fn absorb(&mut self, later: Self) {
        for (key, field) in later.fields {
            self.define(key, field);
        }
    }
}

impl Expr {
    pub fn object(object: Object, span: Span) -> Self {
        Self { form: Form::Object(Box::new(object)), span }
    }

    /// Whether even its type is unknown until it is resolved.
    pub fn is_deferred(&self) -> bool {
        matches!(self.form, Form::Substitution(_) | Form::Concatenation(..) | Form::Layers(_))
    }

    pub fn has_substitutions(&self) -> bool {
        match &self.form {
            Form::Scalar(..) => false,
            Form::List(items) => items.iter().any(Self::has_substitutions),
            Form::Object(object) => object.fields.values().any(|field| field.expr.has_substitutions()),
            _ => true,
        }
    }

    /// Whether earlier definitions are dropped unread, so that even their mistakes do not count.
    pub fn hides_earlier(&self) -> bool {
        match &self.form {
            Form::Object(object) => object.is_sealed,
            Form::Layers(layers) => layers.first().is_some_and(Self::hides_earlier),
            _ => !self.has_substitutions(),
        }
    }

    /// Finds a field inside this expression that is given more than once, and at least once by a substitution.
    pub fn deferred_redefinition(&self) -> Option<Span> {
        match &self.form {
            Form::Layers(layers) if layers.iter().any(Self::is_deferred) => Some(self.span),
            Form::Layers(items) | Form::List(items) => items.iter().find_map(Self::deferred_redefinition),
            Form::Object(object) => object.fields.values().find_map(|field| field.expr.deferred_redefinition()),
            _ => None,
        }
    }

    pub fn redefine(&mut self, mut later: Self) {
        if later.hides_earlier() {
            *self = later;
            return;
        }
        let seals = !self.is_deferred() && !matches!(self.form, Form::Object(_)) && !later.has_substitutions();
        match (&mut self.form, &mut later.form) {
            (Form::Object(object), Form::Object(added)) => object.absorb(mem::take(added)),
            (_, Form::Object(object)) if seals => {
                object.is_sealed = true;
                *self = later;
            }
            _ => {
                let all = Self { form: Form::Layers(Vec::new()), span: later.span };
                let mut layers = mem::replace(self, all).into_layers();
                layers.extend(later.into_layers());
                self.form = Form::Layers(layers);
            }
        }
    }

    fn into_layers(self) -> Vec<Self> {
        if let Form::Layers(layers) = self.form { layers } else { vec![self] }
    }

    /// Joins the piece that is written next. Neither piece may be deferred.
    pub fn join(&mut self, mut next: Self, keys: &Keys) -> Fallible<()> {
        let span = Span { end: next.span.end, ..self.span };
        let clash = (self.kind(), next.kind());
        match (&self.form, &next.form) {
            (Form::Object(_), Form::List(_)) => self.make_list(keys),
            (Form::List(_), Form::Object(_)) => next.make_list(keys),
            _ => {}
        }
        match (&mut self.form, &mut next.form) {
            (Form::Object(_), Form::Object(_)) => self.redefine(next),
            (Form::List(items), Form::List(more)) => items.append(more),
            (Form::Object(_) | Form::List(_), Form::Scalar(_, Style::Unquoted)) => return Ok(()),
            (Form::Scalar(text, style), Form::Scalar(more, _)) => {
                text.push_str(more);
                *style = Style::Quoted;
            }
            _ => return Err(cannot_join(next.span, clash.0, clash.1)),
        }
        self.span = span;
        Ok(())
    }

    fn make_list(&mut self, keys: &Keys) {
        if let Form::Object(object) = &mut self.form
            && let Some(items) = keys.numbered(object.fields.drain(..).map(|(key, field)| (key, field.expr)))
        {
            self.form = Form::List(items);
        }
    }

    fn kind(&self) -> &'static str {
        match self.form {
            Form::List(_) => "a list",
            Form::Object(_) => "an object",
            _ => "text",
        }
    }
}

pub fn cannot_join(span: Span, left: &str, right: &str) -> Box<Problem> {
    let fix = format!("join only values of one kind; if all of it is text, {QUOTE_IT}");
    syntax(span, format!("has {left} followed by {right}, and the two cannot be joined"), fix)
}
