//! Turns tokens into an expression: values, lists, paths and substitutions. Objects are in `fields`.

use std::rc::Rc;

use super::expr::{Expr, Form, Style, Substitution, cannot_join};
use super::includes::{Loader, Place};
use super::keys::{Key, Owner};
use super::lexer::{Kind, Lexer, QUOTE_IT, Token, is_space};
use super::{Fallible, blame, syntax, too_deep};
use crate::document::{Flaw, MAX_DEPTH, Problem, Span};

pub struct Parser<'a> {
    pub lexer: Lexer<'a>,
    pub loader: &'a mut Loader,
    pub is_json: bool,
    pub owner: Option<Rc<Owner>>,
    /// The path at which this file is included.
    pub prefix: Vec<Key>,
    /// How many objects and lists are open.
    pub depth: usize,
    pub in_list: bool,
    /// The first `{` whose `}` is indented less than it is. If a `}` turns out to be missing, this is the likely place.
    pub misclosed: Option<(Span, Option<Rc<Owner>>)>,
}

impl<'a> Parser<'a> {
    pub fn new(lexer: Lexer<'a>, loader: &'a mut Loader, is_json: bool, place: Place) -> Self {
        let Place { owner, depth } = place;
        let prefix = owner.as_deref().map(Owner::path).unwrap_or_default();
        Self { lexer, loader, is_json, owner, prefix, depth, in_list: false, misclosed: None }
    }

    pub fn document(&mut self) -> Fallible<Expr> {
        self.lexer.skip_lines();
        let first = self.lexer.peek();
        match first.kind {
            Kind::Mark('[') => {
                let fix = "give the list a key; for a section, write `name { ... }`";
                Err(syntax(first.span, "starts with a list, but a document must be an object", fix))
            }
            Kind::Mark('{') => {
                self.lexer.next();
                let root = self.object(Some(first.span))?;
                self.lexer.skip_lines();
                let after = self.lexer.next();
                if after.kind != Kind::End {
                    let fix = "move this inside the outer braces, or remove them";
                    return Err(syntax(after.span, "goes on after the `}` that closes the document", fix));
                }
                Ok(root)
            }
            _ => self.object(None),
        }
    }

    pub fn owned(&self, problem: Box<Problem>) -> Box<Problem> {
        self.loader.keys.about(problem, self.owner.as_deref())
    }

    pub fn fault(&self, span: Span, message: &str, fix: &str) -> Box<Problem> {
        self.owned(syntax(span, message, fix))
    }

    pub fn surprise(&mut self, span: Span, message: &str, fix: &str) {
        let problem = self.owned(Box::new(Problem::new(Flaw::Surprise, span, message).fix(fix)));
        self.loader.problems.push(*problem);
    }

    pub fn descend(&mut self, levels: usize, span: Span) -> Fallible<()> {
        self.depth += levels;
        if self.depth > MAX_DEPTH { Err(too_deep(span)) } else { Ok(()) }
    }

    /// Reads a value, which is all the pieces that stand side by side on this line.
    pub fn value(&mut self) -> Fallible<Expr> {
        let mut pieces = Vec::new();
        let mut last = Kind::Newline;
        loop {
            let before = self.lexer;
            let token = self.lexer.next();
            let is_simple = token.is_text() || token.kind == Kind::Substitution;
            if !is_simple && !matches!(token.kind, Kind::Mark('{' | '[')) {
                self.lexer = before;
                return self.end_value(pieces, &last, &token);
            }
            self.between(&mut pieces, &last, before.at, &token)?;
            let piece = match token.kind {
                Kind::Mark('{') => self.object(Some(token.span)),
                Kind::Mark(_) => self.list(token.span),
                _ => self.simple(&token),
            };
            self.add(&mut pieces, piece?)?;
            last = token.kind;
        }
    }

    /// Spaces count as text between two pieces, unless one of them is in brackets.
    fn between(&mut self, pieces: &mut Vec<Expr>, last: &Kind, end: usize, next: &Token) -> Fallible<()> {
        let gap = Span { start: end as u32, end: next.span.start, ..next.span };
        match (pieces.last().map(|piece| &piece.form), &next.kind) {
            // The brackets are refused before their content is read. What looks like keys in there is really the
            // rest of a value, and must not be printed.
            (Some(Form::Scalar(..)), Kind::Mark(mark)) => {
                Err(self.owned(cannot_join(next.span, "text", if *mark == '[' { "a list" } else { "an object" })))
            }
            (None, _) | (_, Kind::Mark(_)) => Ok(()),
            _ if gap.start == gap.end || matches!(last, Kind::Mark(_)) => Ok(()),
            _ => {
                let form = Form::Scalar(self.lexer.text[gap.range()].to_owned(), Style::Unquoted);
                self.add(pieces, Expr { form, span: gap })
            }
        }
    }

    fn add(&mut self, pieces: &mut Vec<Expr>, piece: Expr) -> Fallible<()> {
        self.loader.count(1, piece.span)?;
        match pieces.last_mut() {
            Some(last) if !last.is_deferred() && !piece.is_deferred() => {
                last.join(piece, &self.loader.keys).map_err(|problem| self.owned(problem))
            }
            _ => {
                pieces.push(piece);
                Ok(())
            }
        }
    }

    fn end_value(&mut self, mut pieces: Vec<Expr>, last: &Kind, next: &Token) -> Fallible<Expr> {
        let Some(first) = pieces.first() else { return Err(self.owned(blame::stray(next))) };
        let span = self.lexer.span_from(first.span.start as usize);
        if matches!(last, Kind::Word | Kind::Literal)
            && matches!(pieces.last().map(|piece| &piece.form), Some(Form::Scalar(..)))
            && self.lexer.comment().is_some_and(|comment| comment.starts_with(|c| !is_space(c)))
        {
            let mark = if self.lexer.rest().starts_with('#') { "#" } else { "//" };
            self.surprise(span, &format!("is cut short by `{mark}`, which starts a comment"), QUOTE_IT);
        }
        if pieces.len() == 1 {
            return Ok(pieces.remove(0));
        }
        Ok(Expr { form: Form::Concatenation(pieces, self.owner.clone()), span })
    }

    fn simple(&mut self, token: &Token) -> Fallible<Expr> {
        let written = &self.lexer.text[token.span.range()];
        let (text, style) = match &token.kind {
            Kind::Substitution => return self.substitution(token.span),
            Kind::Quoted(text) => (text.as_str(), Style::Quoted),
            Kind::Literal => (written, Style::Literal),
            _ => (written, Style::Unquoted),
        };
        Ok(Expr { form: Form::Scalar(text.to_owned(), style), span: token.span })
    }

    fn list(&mut self, open: Span) -> Fallible<Expr> {
        self.descend(1, open)?;
        let was_in_list = std::mem::replace(&mut self.in_list, true);
        let mut items = Vec::new();
        self.lexer.skip_lines();
        while !self.lexer.eat("]") {
            let start = self.lexer;
            items.push(self.value().map_err(|problem| self.in_unclosed_list(problem, open, start))?);
            if !self.separator() && !self.lexer.rest().starts_with(']') {
                let problem = self.owned(blame::stray(&self.lexer.peek()));
                let is_over = self.lexer.rest().is_empty() || self.lexer.rest().starts_with('}');
                return Err(self.in_unclosed_list(problem, open, if is_over { self.lexer } else { start }));
            }
        }
        self.depth -= 1;
        self.in_list = was_in_list;
        Ok(Expr { form: Form::List(items), span: self.lexer.span_from(open.start as usize) })
    }

    /// An unclosed list runs on into the fields after it and fails there. This moves the problem to its `[`.
    fn in_unclosed_list(&self, problem: Box<Problem>, open: Span, item: Lexer) -> Box<Problem> {
        let ran_on = matches!(item.peek().kind, Kind::End | Kind::Mark('}')) || blame::field_mark(item).is_some();
        if ran_on && problem.flaw == Flaw::Syntax && !blame::list_is_closed(item) {
            return self.fault(open, "has a `[` that is never closed", "end the list with `]`");
        }
        problem
    }

    /// Steps over line ends and at most one comma. Returns false if there is neither.
    pub fn separator(&mut self) -> bool {
        let line_ended = self.lexer.skip_lines();
        let has_comma = self.lexer.eat(",");
        self.lexer.skip_lines();
        line_ended || has_comma
    }

    /// Reads a key, or the path in a substitution. The next token must be text.
    pub fn path(&mut self) -> Fallible<(Vec<Key>, Span)> {
        let start = self.lexer.peek().span.start as usize;
        self.lexer.at = start;
        let mut names: Vec<Option<String>> = vec![None];
        let extend = |names: &mut Vec<Option<String>>, text: &str| {
            if let Some(name) = names.last_mut() {
                name.get_or_insert_default().push_str(text);
            }
        };
        while let Some(token) = Some(self.lexer.peek()).filter(Token::is_text) {
            let unquoted_end = if matches!(token.kind, Kind::Quoted(_)) { token.span.start } else { token.span.end };
            for (index, part) in self.lexer.text[self.lexer.at..unquoted_end as usize].split('.').enumerate() {
                if index > 0 {
                    names.push(None);
                }
                if names.len() > MAX_DEPTH {
                    return Err(too_deep(token.span));
                } else if !part.is_empty() {
                    extend(&mut names, part);
                }
            }
            if let Kind::Quoted(text) = &token.kind {
                extend(&mut names, text);
            }
            self.lexer.at = token.span.end as usize;
        }
        let span = self.lexer.span_from(start);
        let Some(names) = names.into_iter().collect::<Option<Vec<_>>>() else {
            let fix = "remove the extra dot, or put the text in double quotes";
            return Err(self.fault(span, "has a path with a leading, trailing or doubled dot", fix));
        };
        Ok((self.loader.keys.add_path(names), span))
    }

    fn substitution(&mut self, open: Span) -> Fallible<Expr> {
        let is_optional = self.lexer.eat("?");
        let written = if self.lexer.peek().is_text() { self.path()?.0 } else { Vec::new() };
        let close = self.lexer.next();
        if written.is_empty() || close.kind != Kind::Mark('}') {
            return Err(self.owned(blame::bad_substitution(open, &close)));
        }
        let path = [self.prefix.as_slice(), &written].concat();
        self.refer(path, is_optional, self.lexer.span_from(open.start as usize))
    }

    pub fn refer(&mut self, path: Vec<Key>, is_optional: bool, span: Span) -> Fallible<Expr> {
        self.loader.count(1 + path.len() / 16, span)?;
        let owner = self.owner.clone();
        let looks_back = !self.in_list && owner.as_ref().is_some_and(|owner| path.starts_with(&owner.path()));
        let substitution = Substitution { path, prefix: self.prefix.len(), is_optional, looks_back, owner };
        Ok(Expr { form: Form::Substitution(Box::new(substitution)), span })
    }
}
