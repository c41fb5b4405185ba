//! The part of the resolver that finds what a substitution names, in the document or the environment.

use super::expr::{Expr, Form, Style, Substitution};
use super::keys::Key;
use super::resolve::{Resolver, Stop};
use super::values::{Resolved, Shape};
use crate::document::{Lookup, Span};

/// One of the definitions that a path leads to.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    Written(&'a Expr),
    Ready(Resolved<'a>),
}

impl<'a, 'c: 'a> Resolver<'a, 'c> {
    /// The definitions that a substitution names, latest first.
    pub fn targets(&mut self, substitution: &Substitution, span: Span) -> Result<Vec<Found<'a>>, Stop> {
        let ready = |shape| vec![Found::Ready(Resolved { shape, span })];
        let Some(root) = self.root.filter(|_| self.context.resolves) else { return Ok(ready(Shape::Unknown)) };
        let written = &substitution.path[substitution.prefix..];
        let mut found = Vec::new();
        self.find(Found::Written(root), &substitution.path, &mut found)?;
        if found.is_empty() && substitution.prefix > 0 {
            self.find(Found::Written(root), written, &mut found)?;
        }
        Ok(if found.is_empty() { self.variable(written).map(ready).unwrap_or_default() } else { found })
    }

    fn variable(&self, path: &[Key]) -> Option<Shape<'a>> {
        let names: Vec<&str> = path.iter().map(|&key| self.store.keys.name(key)).collect();
        // The library splits a variable's name at its dots, so a key that holds one matches none.
        if names.iter().any(|name| name.contains('.')) {
            return None;
        }
        match (self.context.variable)(&names.join(".")) {
            Lookup::Set(text) => Some(Shape::Scalar(text, Style::Quoted)),
            Lookup::Unset => None,
            Lookup::Unknown => Some(Shape::Unknown),
        }
    }

    /// Adds the definitions at `path` inside `within`, resolving only what is on the way there.
    /// Returns whether `within` hides all earlier definitions.
    fn find(&mut self, within: Found<'a>, path: &[Key], found: &mut Vec<Found<'a>>) -> Result<bool, Stop> {
        let expr = match within {
            Found::Ready(value) => return Ok(self.find_in_value(value, path, found)),
            Found::Written(expr) => expr,
        };
        let count = self.visible(expr);
        if count == 0 {
            return Ok(false);
        } else if path.is_empty() {
            found.push(within);
            return Ok(false);
        }
        self.store.enter(expr.span)?;
        let hides = self.find_inside(expr, count, path, found);
        self.store.leave();
        hides
    }

    fn find_inside(
        &mut self,
        expr: &'a Expr,
        count: usize,
        path: &[Key],
        found: &mut Vec<Found<'a>>,
    ) -> Result<bool, Stop> {
        let value = match &expr.form {
            Form::Scalar(..) | Form::List(_) => return Ok(true),
            Form::Object(object) => {
                let Some(field) = object.fields.get(&path[0]) else { return Ok(object.is_sealed) };
                return Ok(self.find(Found::Written(&field.expr), &path[1..], found)? || object.is_sealed);
            }
            _ if self.known.contains_key(&(expr as *const Expr, count)) => self.value(expr, count)?,
            Form::Concatenation(..) => self.value(expr, count)?,
            Form::Layers(layers) => return self.find_in_layers(expr, &layers[..count], path, found),
            Form::Substitution(substitution) => return self.find_through(expr, substitution, path, found),
        };
        let Some(value) = value else { return Ok(false) };
        Ok(self.find_in_value(value, path, found))
    }

    fn find_in_layers(
        &mut self,
        expr: &'a Expr,
        layers: &'a [Expr],
        path: &[Key],
        found: &mut Vec<Found<'a>>,
    ) -> Result<bool, Stop> {
        let before = found.len();
        for (index, layer) in layers.iter().enumerate().rev() {
            let visible = if layer.is_deferred() { index } else { layers.len() };
            if self.looking_back(expr, visible, |this| this.find(Found::Written(layer), path, found))? {
                if matches!(layer.form, Form::Scalar(..) | Form::List(_))
                    && is_overlooked(&layers[index + 1..], path[0])
                    && self.any_pending(&layers[index + 1..], path)?
                {
                    found.truncate(before);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a substitution is still visible once those on the way to `path` are resolved.
    fn any_pending(&mut self, layers: &[Expr], path: &[Key]) -> Result<bool, Stop> {
        let mut waiting: Vec<_> = layers.iter().map(|layer| (layer, path)).collect();
        while let Some((expr, path)) = waiting.pop() {
            let count = self.visible(expr);
            let before = waiting.len();
            match &expr.form {
                Form::Scalar(..) => {}
                Form::List(items) => waiting.extend(items.iter().map(|item| (item, &[][..]))),
                Form::Object(object) => waiting.extend(
                    object
                        .fields
                        .iter()
                        .map(|(name, field)| (&field.expr, path.strip_prefix(&[*name]).unwrap_or_default())),
                ),
                Form::Layers(layers) => waiting.extend(layers[..count].iter().map(|layer| (layer, path))),
                _ if count > 0 && path.is_empty() => return Ok(true),
                _ => {}
            }
            self.store.spend(waiting.len() - before, expr.span)?;
        }
        Ok(false)
    }

    fn find_through(
        &mut self,
        expr: &'a Expr,
        substitution: &Substitution,
        path: &[Key],
        found: &mut Vec<Found<'a>>,
    ) -> Result<bool, Stop> {
        self.activate(expr)?;
        let before = found.len();
        let outcome = self.find_in_targets(substitution, expr.span, path, found);
        if let Ok(Some(hides)) = outcome {
            self.active.pop();
            return Ok(hides);
        }
        found.truncate(before);
        let value = self.conclude(expr, substitution, outcome.map(|_| None))?;
        let Some(value) = value else { return Ok(false) };
        Ok(self.find_in_value(value, path, found))
    }

    /// Like `find`, in each definition that a substitution names. Returns None if it names none.
    fn find_in_targets(
        &mut self,
        substitution: &Substitution,
        span: Span,
        path: &[Key],
        found: &mut Vec<Found<'a>>,
    ) -> Result<Option<bool>, Stop> {
        let targets = self.targets(substitution, span)?;
        for &target in &targets {
            if self.find(target, path, found)? {
                return Ok(Some(true));
            }
        }
        Ok((!targets.is_empty()).then_some(false))
    }

    fn find_in_value(&self, mut value: Resolved<'a>, path: &[Key], found: &mut Vec<Found<'a>>) -> bool {
        let mut hides = false;
        for &name in path {
            match value.shape {
                Shape::Object { fields, is_sealed } => {
                    hides |= is_sealed;
                    let Some(inner) = self.store.get(fields, name) else { return hides };
                    value = inner;
                }
                Shape::Unknown => break,
                _ => return true,
            }
        }
        found.push(Found::Ready(value));
        hides
    }
}

/// In an object that has replaced a plain value and is not yet resolved, the library finds only the
/// fields that are plain values themselves. `layers` are those above the replaced value.
fn is_overlooked(layers: &[Expr], name: Key) -> bool {
    let mut is_in_object = false;
    for layer in layers {
        let Form::Object(object) = &layer.form else { return false };
        if let Some(field) = object.fields.get(&name) {
            if field.expr.hides_earlier() {
                return false;
            }
            is_in_object = true;
        }
    }
    is_in_object
}
