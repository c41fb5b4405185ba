//! HOCON, as Lightbend Config 1.4.3 ("the library") reads it. Text becomes an expression (`lexer`, `parser`,
//! `includes`), which is resolved (`resolve`, `lookup`) and written out as a tree (`output`).

mod blame;
mod expr;
mod fields;
mod includes;
mod keys;
mod lexer;
mod lookup;
mod output;
mod parser;
mod resolve;
#[cfg(test)]
mod tests;
mod values;

use super::{Context, Document, Flaw, MAX_BYTES, MAX_DEPTH, Node, Problem, Source, Span};
use includes::{Loader, Place, Syntax};
use resolve::Resolver;

/// The problem is boxed to keep the frames of the recursive functions small.
type Fallible<T> = Result<T, Box<Problem>>;

pub fn parse(source: Source, context: &Context) -> Document {
    let mut loader = Loader::new(context.reads_files);
    let root = read(&mut loader, source, context);
    let Loader { sources, mut problems, is_partial, .. } = loader;
    let root = match root {
        Ok(root) => root,
        Err(problem) => {
            problems.push(*problem);
            None
        }
    };
    problems.sort_by_key(|problem| match problem.flaw {
        Flaw::Unresolved => (1, problem.span),
        Flaw::Surprise => (2, problem.span),
        _ => (0, Span::default()),
    });
    Document { sources, root, problems, is_partial }
}

fn read(loader: &mut Loader, source: Source, context: &Context) -> Fallible<Option<Node>> {
    if source.text.len() as u64 > MAX_BYTES {
        loader.sources.push(source);
        return Err(limit(Span::default(), format!("is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let expr = loader.load(source, Syntax::Hocon, Place::default())?;
    if loader.problems.iter().any(|problem| problem.flaw == Flaw::Syntax) {
        return Ok(None);
    }
    let written = loader.sources.iter().map(|source| source.text.len()).sum::<usize>();
    let mut resolver = Resolver::new(&loader.keys, context, loader.values);
    let value = resolver.root(&expr);
    loader.problems.extend(resolver.unresolved.into_values());
    value?.map(|value| output::tree(&resolver.store, value, written, loader.values)).transpose()
}

fn syntax(span: Span, message: impl Into<String>, fix: impl Into<String>) -> Box<Problem> {
    Box::new(Problem::new(Flaw::Syntax, span, message).fix(fix))
}

fn limit(span: Span, message: impl Into<String>) -> Box<Problem> {
    Box::new(Problem::new(Flaw::Limit, span, message))
}

fn too_deep(span: Span) -> Box<Problem> {
    limit(span, format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
}
