//! `include` statements, and what all the files of one document have in common.

use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::expr::{Expr, Field, Form, Object, Style};
use super::fields::nest;
use super::keys::{Keys, Owner};
use super::lexer::{Kind, Lexer};
use super::parser::Parser;
use super::{Fallible, blame, limit, syntax, too_deep};
use crate::document::{
    Flaw, MAX_BYTES, MAX_DEPTH, MAX_EXPANSION, Node, Problem, Source, Span, properties, read_regular,
};
use crate::text::reason;

/// The library's own limit.
const MAX_INCLUDE_DEPTH: usize = 50;
const MAX_INCLUDES: usize = 1000;
/// The limit on keys and values together. It bounds memory, which the limit on bytes alone does not.
const MAX_VALUES: usize = 4_000_000;

/// A name with no extension includes the file with each of these, merged in this order.
const EXTENSIONS: [(&str, Syntax); 3] =
    [(".properties", Syntax::Properties), (".json", Syntax::Json), (".conf", Syntax::Hocon)];
/// The URL schemes that a JVM knows. A name with any other scheme is a file name.
const SCHEMES: [&str; 8] = ["file", "http", "https", "ftp", "jar", "jrt", "jmod", "mailto"];

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Hocon,
    Json,
    Properties,
}

/// Where in the document a file is included.
#[derive(Default)]
pub struct Place {
    pub owner: Option<Rc<Owner>>,
    pub depth: usize,
}

#[derive(Default)]
pub struct Loader {
    pub sources: Vec<Source>,
    /// The problems that did not stop the reading.
    pub problems: Vec<Problem>,
    pub keys: Keys,
    pub is_partial: bool,
    pub values: usize,
    reads_files: bool,
    /// The files being read, outermost first.
    open: Vec<Option<PathBuf>>,
    included_bytes: usize,
    /// The error that is being returned is that a required file is missing.
    lacks_file: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Plain,
    File,
    Url,
    Classpath,
}

struct Include {
    target: Target,
    name: String,
    is_required: bool,
    span: Span,
}

/// A file that an include may mean.
struct Candidate {
    name: String,
    path: PathBuf,
    syntax: Syntax,
}

impl Loader {
    pub fn new(reads_files: bool) -> Self {
        Self { reads_files, ..Self::default() }
    }

    /// Counts keys and values against the limit, and returns the total so far.
    pub fn count(&mut self, values: usize, span: Span) -> Fallible<u32> {
        self.values += values;
        if self.values > MAX_VALUES {
            return Err(limit(span, format!("has more than the limit of {MAX_VALUES} keys and values")));
        }
        Ok(self.values as u32)
    }

    pub fn load(&mut self, mut source: Source, syntax: Syntax, place: Place) -> Fallible<Expr> {
        let index = self.sources.len();
        // The parser borrows the text while it adds further sources.
        let text = mem::take(&mut source.text);
        self.open.push(source.path.as_ref().and_then(|path| path.canonicalize().ok()));
        self.sources.push(source);
        let lexer = Lexer { text: &text, source: index as u32, at: 0 };
        let expr = match syntax {
            Syntax::Hocon => Parser::new(lexer, self, false, place).document(),
            Syntax::Json => check_json(lexer).and_then(|()| Parser::new(lexer, self, true, place).document()),
            Syntax::Properties => self.properties(lexer, place.depth),
        };
        self.open.pop();
        self.sources[index].text = text;
        expr
    }

    fn properties(&mut self, lexer: Lexer, depth: usize) -> Fallible<Expr> {
        let here = |span| Span { source: lexer.source, ..span };
        let mut document = properties::parse(Source::new("", None, lexer.text.to_owned()));
        if let (None, Some(problem)) = (&document.root, document.problems.pop()) {
            let key = problem.key.map(|(name, span)| (name, here(span)));
            return Err(Box::new(Problem { span: here(problem.span), key, ..problem }));
        }
        let mut fields = Vec::new();
        for (name, entry) in document.root.iter().flat_map(Node::entries) {
            let key = here(entry.key);
            let path = self.keys.add_path(name.split('.').take(MAX_DEPTH + 1).map(str::to_owned));
            if depth + path.len() > MAX_DEPTH {
                return Err(too_deep(key));
            }
            let form = Form::Scalar(entry.node.as_str().unwrap_or_default().to_owned(), Style::Quoted);
            let order = self.count(path.len() + 1, key)?;
            fields.push((path, Field { key, order, expr: Expr { form, span: here(entry.node.span) } }));
        }
        // If both `a` and `a.b` are given, only `a.b` counts. Sorting puts them next to each other.
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let mut fields = fields.into_iter().peekable();
        let mut object = Object::default();
        while let Some((path, field)) = fields.next() {
            if !fields.peek().is_some_and(|(next, _)| next.starts_with(&path)) {
                object.define(path[0], nest(&path[1..], field));
            }
        }
        Ok(Expr::object(object, here(Span::new(0, lexer.text.len()))))
    }

    /// Returns None if the file is missing or cannot be opened.
    fn open(&mut self, file: Candidate, span: Span) -> Fallible<Option<Source>> {
        let text = match read_regular(&file.path, MAX_BYTES) {
            Ok(text) => text,
            Err(error) if is_refusal(&error, &file.path) => {
                return Err(limit(span, format!("includes a file that is not read: {}", reason(&error))));
            }
            Err(error) => {
                self.is_partial |= error.kind() == ErrorKind::PermissionDenied;
                return Ok(None);
            }
        };
        self.included_bytes += text.len();
        if file.path.canonicalize().is_ok_and(|path| self.open.contains(&Some(path))) {
            return Err(syntax(span, "includes a file that is already being included", "remove this include"));
        }
        let passed = if self.open.len() >= MAX_INCLUDE_DEPTH {
            format!("{MAX_INCLUDE_DEPTH} levels")
        } else if self.sources.len() > MAX_INCLUDES {
            format!("{MAX_INCLUDES} files")
        } else if self.included_bytes > MAX_EXPANSION {
            format!("{} MiB", MAX_EXPANSION >> 20)
        } else {
            return Ok(Some(Source::new(&file.name, Some(file.path), text)));
        };
        Err(limit(span, format!("includes more than the limit of {passed}")))
    }
}

/// Whether we refuse a file that the library would read: it is too large, not UTF-8, a FIFO or a device.
fn is_refusal(error: &io::Error, path: &Path) -> bool {
    error.raw_os_error().is_none() && path.exists() && !path.is_dir()
}

fn check_json(lexer: Lexer) -> Fallible<()> {
    let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(lexer.text) else { return Ok(()) };
    let line: usize = lexer.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let at = lexer.text.floor_char_boundary(line + error.column().saturating_sub(1));
    let fix = "write strict JSON, or give the file the extension .conf";
    Err(syntax(Lexer { at, ..lexer }.span_from(at), "is included as JSON, but is not valid JSON here", fix))
}

impl Parser<'_> {
    pub fn at_include(&self) -> bool {
        self.lexer.rest().starts_with("include") && self.lexer.peek().span.range().len() == "include".len()
    }

    pub fn include(&mut self, object: &mut Object) -> Fallible<()> {
        let include = self.statement()?;
        let Some(files) = self.candidates(&include)?.filter(|_| self.loader.reads_files) else {
            self.loader.is_partial = true;
            if include.is_required && self.loader.reads_files {
                let message = "requires an include that is not a local file, so it is not read";
                self.loader.problems.push(Problem::new(Flaw::Unresolved, include.span, message));
            }
            return Ok(());
        };
        let is_guessing = files.len() > 1;
        let mut found: Option<Expr> = None;
        for file in files {
            let syntax = file.syntax;
            let Some(source) = self.loader.open(file, include.span)? else { continue };
            let place = Place { owner: self.owner.clone(), depth: self.depth - 1 };
            match (self.loader.load(source, syntax, place), &mut found) {
                (Ok(expr), Some(found)) => found.redefine(expr),
                (Ok(expr), None) => found = Some(expr),
                // If a file that this one requires is missing, the library takes this file to be missing.
                (Err(_), _) if is_guessing && self.loader.lacks_file => self.loader.lacks_file = false,
                (Err(problem), _) => return Err(problem),
            }
        }
        self.merge_included(object, found, &include)
    }

    fn merge_included(&mut self, object: &mut Object, found: Option<Expr>, include: &Include) -> Fallible<()> {
        match found {
            Some(expr) if self.in_list && expr.has_substitutions() => {
                let message = "includes a file with substitutions inside a list, where they cannot work";
                return Err(self.fault(include.span, message, "move the include out of the list"));
            }
            Some(Expr { form: Form::Object(included), .. }) => object.absorb(*included),
            None if include.is_required => {
                self.loader.lacks_file = true;
                let fix = "supply the file, correct its name, or remove `required(...)`";
                return Err(self.fault(include.span, "requires a file that is missing or unreadable", fix));
            }
            // The library goes on to look for a plain name on the classpath.
            _ => self.loader.is_partial |= include.target == Target::Plain,
        }
        Ok(())
    }

    fn statement(&mut self) -> Fallible<Include> {
        let keyword = self.lexer.next().span;
        let is_required = self.word("required(");
        let target = self.target();
        let token = self.lexer.next();
        let parentheses = usize::from(is_required) + usize::from(target != Target::Plain);
        match token.kind {
            Kind::Quoted(name) => {
                for _ in 0..parentheses {
                    if !self.word(")") {
                        return Err(self.fault(keyword, "has an include with a `(` that is not closed", "add the `)`"));
                    }
                }
                Ok(Include { target, name, is_required, span: self.lexer.span_from(keyword.start as usize) })
            }
            Kind::Malformed(_) => Err(self.owned(blame::stray(&token))),
            _ => Err(self.fault(
                keyword,
                "has an `include` that is not followed by a name in double quotes",
                r#"write `include "name.conf"`, or `"include"` for a key of that name"#,
            )),
        }
    }

    fn target(&mut self) -> Target {
        for (word, target) in [("file(", Target::File), ("url(", Target::Url), ("classpath(", Target::Classpath)] {
            if self.word(word) {
                return target;
            }
        }
        Target::Plain
    }

    fn word(&mut self, word: &str) -> bool {
        self.lexer.skip_lines();
        self.lexer.eat(word)
    }

    /// The files that an include may mean, or None if it names something other than a local file.
    fn candidates(&self, include: &Include) -> Fallible<Option<Vec<Candidate>>> {
        let name = include.name.as_str();
        let url = name.trim().split_once(':').map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest));
        let url = url.filter(|(scheme, _)| SCHEMES.contains(&scheme.as_str()));
        let syntax_of = |name: &str| EXTENSIONS.iter().find(|(end, _)| name.ends_with(end)).map(|(_, syntax)| *syntax);
        let includer = &self.loader.sources[self.lexer.source as usize];
        let file = |name: String, syntax| match &includer.path {
            Some(path) if include.target == Target::Plain => Candidate {
                path: beside(path, &name),
                name: beside(Path::new(&*includer.name), &name).display().to_string(),
                syntax,
            },
            _ => Candidate { path: name.as_str().into(), name, syntax },
        };
        Ok(match (include.target, url, syntax_of(name)) {
            (Target::Classpath, ..) => None,
            (Target::Plain | Target::Url, Some((scheme, rest)), _) => {
                local_path(rest).filter(|_| scheme == "file").map(|name| {
                    let syntax = syntax_of(&name).unwrap_or(Syntax::Hocon);
                    vec![Candidate { path: name.as_str().into(), name, syntax }]
                })
            }
            (Target::Url, None, _) => {
                let fix = "start it with `file:` or `https:`, or write `file(...)`";
                return Err(self.fault(include.span, "includes a URL that is not valid", fix));
            }
            // A plain name is read in its includer's syntax, whatever its extension.
            (Target::Plain, _, Some(_)) => Some(vec![file(name.to_owned(), Syntax::Hocon)]),
            (Target::File, _, Some(syntax)) => Some(vec![file(name.to_owned(), syntax)]),
            (.., None) => Some(EXTENSIONS.map(|(end, syntax)| file(format!("{name}{end}"), syntax)).into()),
        })
    }
}

fn beside(path: &Path, name: &str) -> PathBuf {
    path.parent().unwrap_or(path).join(name)
}

/// The path in what follows `file:` in a URL, or None if the URL names another host.
fn local_path(url: &str) -> Option<String> {
    let path = match url.strip_prefix("//") {
        Some(rest) => Some(rest.strip_prefix("localhost").unwrap_or(rest)).filter(|path| path.starts_with('/'))?,
        None => url,
    };
    Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned())
}
