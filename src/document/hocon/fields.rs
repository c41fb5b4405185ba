//! The part of the parser that reads objects and their fields.

use std::rc::Rc;

use super::expr::{Expr, Field, Form, Object};
use super::keys::{Key, Owner};
use super::lexer::{Kind, QUOTE_IT, is_space};
use super::parser::Parser;
use super::{Fallible, blame, syntax};
use crate::document::{Problem, Span};

/// The field before the one being read, which may be the one at fault.
struct Previous {
    owner: Rc<Owner>,
    value: Span,
}

impl Parser<'_> {
    /// Reads an object. `open` is its `{`, which the outermost object may leave out.
    pub fn object(&mut self, open: Option<Span>) -> Fallible<Expr> {
        let span = open.unwrap_or(self.lexer.span_from(0));
        self.descend(1, span)?;
        let mut object = Object::default();
        let mut previous = None;
        self.lexer.skip_lines();
        while !self.closes(open)? {
            if self.at_include() {
                self.include(&mut object)?;
                previous = None;
            } else {
                previous = Some(self.field(&mut object, previous.as_ref())?);
            }
            if !self.separator() {
                self.expect_end(open.is_some(), previous.as_ref())?;
            }
        }
        self.depth -= 1;
        Ok(Expr::object(object, self.lexer.span_from(span.start as usize)))
    }

    fn closes(&mut self, open: Option<Span>) -> Fallible<bool> {
        let at = self.lexer.at;
        let is_over = self.lexer.rest().is_empty();
        let has_brace = self.lexer.eat("}");
        match (open, has_brace) {
            (None, true) => {
                Err(syntax(self.lexer.span_from(at), "has a `}` that closes nothing", "remove it, or add its `{`"))
            }
            (Some(open), true) => {
                if self.misclosed.is_none() && blame::closes_outer(self.lexer.text, open, at) {
                    self.misclosed = Some((open, self.owner.clone()));
                }
                Ok(true)
            }
            (Some(open), false) if is_over || (self.in_list && self.lexer.rest().starts_with(']')) => {
                let inner = self.misclosed.take().filter(|(inner, _)| inner.start > open.start);
                let (open, owner) = inner.unwrap_or((open, self.owner.clone()));
                let problem = syntax(open, "has a `{` that is never closed", "end the object with `}`");
                Err(self.loader.keys.about(problem, owner.as_deref()))
            }
            _ => Ok(is_over),
        }
    }

    fn expect_end(&self, has_brace: bool, previous: Option<&Previous>) -> Fallible<()> {
        let next = self.lexer.peek();
        let is_in_value = previous.is_some_and(|previous| previous.value.end == next.span.start);
        if next.kind == Kind::End || (next.kind == Kind::Mark('}') && (has_brace || !is_in_value)) {
            return Ok(());
        }
        let owner = previous.map(|previous| &*previous.owner).or(self.owner.as_deref());
        Err(self.loader.keys.about(blame::after_value(self.lexer), owner))
    }

    fn field(&mut self, object: &mut Object, previous: Option<&Previous>) -> Fallible<Previous> {
        let (owner, (sign, mark)) = self.key(previous)?;
        let outer = self.owner.replace(owner.clone());
        self.descend(owner.keys.len() - 1, owner.span)?;
        let order = self.loader.count(owner.keys.len(), owner.span)?;
        let expr = if sign == '{' {
            self.object(Some(mark))
        } else if !self.find_value(owner.span, mark) {
            Ok(Expr { form: Form::List(Vec::new()), span: mark })
        } else if sign == '+' {
            self.append(&owner, mark)
        } else {
            self.value()
        }?;
        let value = expr.span;
        self.define(object, &owner, order, expr)?;
        self.depth -= owner.keys.len() - 1;
        self.owner = outer;
        Ok(Previous { owner, value })
    }

    fn define(&self, object: &mut Object, owner: &Owner, order: u32, expr: Expr) -> Fallible<()> {
        if self.is_json && object.fields.contains_key(&owner.keys[0]) {
            return Err(self.fault(owner.span, "is given twice, which included JSON may not do", "remove one of them"));
        }
        object.define(owner.keys[0], nest(&owner.keys[1..], Field { key: owner.span, order, expr }));
        Ok(())
    }

    /// Reads a key, and the mark that follows it.
    fn key(&mut self, previous: Option<&Previous>) -> Fallible<(Rc<Owner>, (char, Span))> {
        let start = self.lexer.at;
        let first = self.lexer.peek();
        if !first.is_text() {
            return Err(self.not_a_key(blame::no_key(&first), start, previous));
        }
        let (keys, span) = self.path()?;
        let next = self.lexer.peek();
        self.lexer.skip_lines();
        let mark = self.lexer.next();
        let Kind::Mark(sign @ ('=' | ':' | '+' | '{')) = mark.kind else {
            return Err(self.not_a_key(blame::no_mark(span, &next), start, previous));
        };
        let inherited = self.owner.as_ref().and_then(|parent| parent.stand_in.clone());
        let stand_in = inherited.or_else(|| {
            let cut = previous.filter(|previous| self.gap(previous, start) == Some(","))?;
            Some(cut.owner.stand_in.clone().unwrap_or_else(|| cut.owner.clone()))
        });
        Ok((Rc::new(Owner { parent: self.owner.clone(), keys, span, stand_in }), (sign, mark.span)))
    }

    /// The text between the previous value and `start`, unless that value ends with a quote or a bracket.
    fn gap(&self, previous: &Previous, start: usize) -> Option<&str> {
        let (before, gap) = self.lexer.text[..start].split_at(previous.value.end as usize);
        (!before.ends_with(['"', '}', ']'])).then_some(gap)
    }

    fn not_a_key(&self, problem: Box<Problem>, start: usize, previous: Option<&Previous>) -> Box<Problem> {
        let Some(previous) = previous else { return self.owned(problem) };
        let is_dashed = |at: usize| self.lexer.text[at..].starts_with("- ");
        let problem = if self.gap(previous, start).is_some_and(|gap| !gap.contains('\n')) {
            let fix = format!("{QUOTE_IT}, or write a list as `[a, b]`");
            syntax(previous.value, "has a `,` outside quotes, which ends the value", fix)
        } else if is_dashed(start) && is_dashed(previous.value.start as usize) {
            syntax(previous.value, "is a list in YAML's style, which HOCON does not have", "write it as `[a, b]`")
        } else {
            return self.owned(problem);
        };
        self.loader.keys.about(problem, Some(&previous.owner))
    }

    /// Steps to the value of a field. If there is none, it reports that and returns false, and what follows is
    /// read as the next field.
    fn find_value(&mut self, key: Span, mark: Span) -> bool {
        let line_ended = self.lexer.skip_lines();
        let span = Span { end: mark.end, ..key };
        let fix = r#"give it a value (`""` for an empty one), or remove the line"#;
        let swallows = "has no value, so the next line is read as its value";
        let message = if self.lexer.rest().is_empty() || self.lexer.rest().starts_with(['}', ',']) {
            "has no value"
        } else if line_ended && blame::is_next_field(self.lexer, key) {
            swallows
        } else {
            if line_ended && blame::is_include(self.lexer) {
                self.surprise(span, "has no value, so the `include` after it is read as its value", fix);
            }
            return true;
        };
        self.lexer.at = mark.end as usize;
        let comment = self.lexer.rest().trim_start_matches(' ').strip_prefix('#');
        let fix = match comment {
            Some(comment) if !comment.starts_with(is_space) => "`#` starts a comment: put the value in double quotes",
            _ => fix,
        };
        let problem = self.fault(span, message, fix);
        self.loader.problems.push(*problem);
        false
    }

    /// `a += b` stands for `a = ${?a} [b]`.
    fn append(&mut self, owner: &Rc<Owner>, mark: Span) -> Fallible<Expr> {
        if self.in_list {
            return Err(self.fault(mark, "uses `+=` inside a list, where it cannot work", "write `= [...]` instead"));
        }
        self.in_list = true;
        let item = self.value()?;
        self.in_list = false;
        let span = item.span;
        let pieces = vec![self.refer(owner.path(), true, mark)?, Expr { form: Form::List(vec![item]), span }];
        Ok(Expr { form: Form::Concatenation(pieces, Some(owner.clone())), span })
    }
}

/// Wraps a field in one object for each of the later keys of its path.
pub fn nest(keys: &[Key], field: Field) -> Field {
    keys.iter().rev().fold(field, |field, &name| {
        let Field { key, order, expr: Expr { span, .. } } = field;
        Field { key, order, expr: Expr::object(Object { fields: [(name, field)].into(), is_sealed: false }, span) }
    })
}
