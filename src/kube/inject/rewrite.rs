//! Injects or undoes one document by applying the changes of its workloads to its text.

use serde_json::Value;

use super::plan::{self, Mode, Plan, Selector};
use super::pod::Pod;
use super::record::Record;
use super::{Error, Problem, Summary, Workload, annotations, batches, name_of};
use crate::document::edit::lists::{self, Change, Editor, ListPath, Operation};
use crate::document::{Document, Source, yaml};
use crate::kube;

enum Failure {
    Problems(Vec<Problem>),
    /// The editor found no way to write the changes that leaves the rest of the document as it is.
    NotEditable,
}

/// Returns the text of the document with unwedge in its workloads. An earlier injection is replaced.
pub fn inject(document: Document, plan: &Plan, summary: &mut Summary) -> Result<String, Vec<Problem>> {
    in_batches(document, |document| inject_or_skip(document, plan, summary))
}

fn in_batches(
    mut document: Document,
    mut rewrite: impl FnMut(&Document) -> Result<String, Vec<Problem>>,
) -> Result<String, Vec<Problem>> {
    let Some(batches) = batches::of(&document) else { return rewrite(&document) };
    // The tree of a long List takes twenty times the memory of its text.
    document.root = None;
    let source = &document.sources[0];
    let mut new = String::new();
    let mut problems = Vec::new();
    let mut copied = 0;
    for batch in batches {
        new += &source.text[copied..batch.range.start];
        copied = batch.range.end;
        match rewrite(&batch.document(source)).as_mut().map(|rewritten| batch.items(rewritten)) {
            Ok(Some(items)) => new += items,
            Ok(None) => problems.push(Problem { place: source.name.to_string(), error: Error::SharedNode }),
            Err(own) => problems.append(own),
        }
    }
    if problems.is_empty() { Ok(new + &source.text[copied..]) } else { Err(problems) }
}

fn inject_or_skip(document: &Document, plan: &Plan, summary: &mut Summary) -> Result<String, Vec<Problem>> {
    let changed = summary.changed;
    match inject_all(document, plan, summary) {
        Err(problems) if plan.mode != Mode::Strict && document.root.is_some() => {
            summary.changed = changed;
            for Problem { place, error } in problems {
                summary.skip(&place, 1, &error.to_string());
            }
            Ok(text(document))
        }
        other => other,
    }
}

fn inject_all(document: &Document, plan: &Plan, summary: &mut Summary) -> Result<String, Vec<Problem>> {
    rewrite(document, summary, |editor, workloads, summary| {
        let mut selected = Vec::new();
        for workload in workloads {
            warn_of_misplaced_annotation(editor, workload, summary);
            let containers = Pod::new(workload, &editor.tree, plan, None).select(summary);
            if !containers.is_empty() {
                selected.push(workload);
            }
        }
        let (clean, earlier) = without_injections(document, editor, &selected)?;
        let clean = parse(clean);
        let new = parse(with_injections(&clean, &selected, &earlier, plan, summary)?);
        let new_editor = open(&new)?;
        // Another program may have written the same injection in its own style, which is then kept.
        if lists::is_same(&new_editor.tree, &editor.tree) {
            return Ok(text(document));
        }
        let (undone, _) = without_injections(&new, &new_editor, &selected)?;
        if undone == text(&clean) { Ok(text(&new)) } else { Err(Failure::NotEditable) }
    })
}

/// A workload's own labels and annotations never reach its pods, so a webhook would not see them.
fn warn_of_misplaced_annotation(editor: &Editor, workload: &Workload, summary: &mut Summary) {
    let Some(template) = workload.pointer.strip_suffix("/template/spec") else { return };
    let object = template.trim_end_matches("/spec").trim_end_matches("/spec/jobTemplate");
    for list in ["labels", "annotations"] {
        let map = |parent: &str| editor.tree.pointer(&format!("{parent}/metadata/{list}")).and_then(Value::as_object);
        let of_pod = map(&format!("{template}/template"));
        let is_misplaced =
            |key: &&String| key.starts_with(annotations::PREFIX) && of_pod.is_none_or(|own| !own.contains_key(*key));
        if let Some(key) = map(object).and_then(|own| own.keys().find(is_misplaced)) {
            let key = crate::text::clip(key, 100);
            summary.warnings.push(format!("{}: {key} counts only in the {list} of its pod's template", workload.title));
        }
    }
}

/// Returns the text of the document without unwedge. Selectors limit this to the workloads that they name.
pub fn undo(document: Document, selectors: &[Selector], summary: &mut Summary) -> Result<String, Vec<Problem>> {
    in_batches(document, |document| undo_all(document, selectors, summary))
}

fn undo_all(document: &Document, selectors: &[Selector], summary: &mut Summary) -> Result<String, Vec<Problem>> {
    rewrite(document, summary, |editor, workloads, summary| {
        let mut selected = Vec::new();
        for workload in workloads {
            let mut is_selected = selectors.is_empty();
            for (_, container) in workload.containers(spec(editor, workload)) {
                is_selected |= plan::mark_matches(selectors, &workload.name, name_of(container));
            }
            if is_selected {
                selected.push(workload);
            }
        }
        let (clean, records) = without_injections(document, editor, &selected)?;
        summary.changed += records.iter().flatten().count();
        Ok(clean)
    })
}

fn rewrite(
    document: &Document,
    summary: &mut Summary,
    edit: impl FnOnce(&Editor, &[Workload], &mut Summary) -> Result<String, Failure>,
) -> Result<String, Vec<Problem>> {
    let source = &document.sources[0];
    if let Some(problem) = syntax_problem(document) {
        return Err(vec![problem]);
    }
    let workloads = workloads(document);
    summary.workloads += workloads.len();
    let Some(first) = workloads.first() else { return Ok(text(document)) };
    let edited = match open(document) {
        Ok(editor) => edit(&editor, &workloads, summary),
        Err(failure) => Err(failure),
    };
    edited.map_err(|failure| match failure {
        Failure::Problems(problems) => problems,
        Failure::NotEditable if source.text.lines().any(|line| line.contains('\r')) => {
            vec![first.problem(Error::LoneCarriageReturns)]
        }
        Failure::NotEditable => vec![first.problem(Error::SharedNode)],
    })
}

pub(super) fn syntax_problem(document: &Document) -> Option<Problem> {
    let source = &document.sources[0];
    let problem = document.problems.last().filter(|_| document.root.is_none())?;
    let (line, _) = source.line_at(problem.span.start as usize);
    let fix = problem.fix.as_ref().map(|fix| format!("; {fix}")).unwrap_or_default();
    Some(Problem {
        place: format!("{}:{line}", source.name),
        error: Error::Syntax(format!("{}{fix}", problem.message)),
    })
}

pub(super) fn workloads(document: &Document) -> Vec<Workload> {
    let workload = |object: kube::Object| {
        let pod = kube::pod_spec(&object).filter(|pod| !pod.node.items_at(&["containers"]).is_empty())?;
        let (line, _) = object.source.line_at(object.place.node.span.start as usize);
        Some(Workload {
            name: object.name.to_owned(),
            #[cfg(feature = "cluster")]
            namespace: object.namespace.unwrap_or_default().to_owned(),
            title: format!("{}:{line}: {}", object.source.name, object.title()),
            is_built_in: object.is_built_in(),
            pointer: format!("/{}", pod.path.replace(['.', '['], "/").replace(']', "")),
        })
    };
    kube::objects_in(document).into_iter().filter_map(workload).collect()
}

/// `earlier` has, for each workload, the record of the injection that was taken out of it.
fn with_injections(
    clean: &Document,
    workloads: &[&Workload],
    earlier: &[Option<Record>],
    plan: &Plan,
    summary: &mut Summary,
) -> Result<String, Failure> {
    let editor = open(clean)?;
    let origin_of = |path: &ListPath| editor.origin(&path.parent, path.key);
    let mut changes = Vec::new();
    let mut problems = Vec::new();
    for (workload, earlier) in workloads.iter().zip(earlier) {
        let pod = Pod::new(workload, &editor.tree, plan, plan.lock.as_ref());
        // The containers have been selected once already, and the warnings about that have been given.
        match pod.changes(&pod.select(&mut Summary::default()), earlier.as_ref(), &origin_of, summary) {
            Ok(own) => {
                summary.changed += usize::from(!own.is_empty());
                changes.extend(own);
            }
            Err(own) => problems.extend(own),
        }
    }
    if !problems.is_empty() {
        return Err(Failure::Problems(problems));
    }
    apply(clean, &editor, changes)
}

/// Returns the text with no injection in these workloads, and the record that each of them had.
fn without_injections(
    document: &Document,
    editor: &Editor,
    workloads: &[&Workload],
) -> Result<(String, Vec<Option<Record>>), Failure> {
    let mut changes = Vec::new();
    let mut records = Vec::new();
    for workload in workloads {
        let failure = |error| Failure::Problems(vec![workload.problem(error)]);
        let spec = spec(editor, workload);
        let found = Record::find(spec).map_err(failure)?;
        if let Some(record) = &found {
            changes.extend(record.removals(workload, spec).map_err(failure)?);
        }
        records.push(found);
    }
    Ok((apply(document, editor, changes)?, records))
}

/// The editor makes removals and additions in separate passes.
fn apply(document: &Document, editor: &Editor, changes: Vec<Change>) -> Result<String, Failure> {
    let (additions, removals): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|change| matches!(change.operation, Operation::Prepend(_)));
    let neighbour = |key: &str| if matches!(key, "volumes" | "initContainers") { "containers" } else { "image" };
    let new = match (removals.is_empty(), additions.is_empty()) {
        (true, true) => Some(text(document)),
        (true, false) => editor.add(&additions, neighbour),
        (false, true) => editor.remove(&removals),
        (false, false) => {
            editor.remove(&removals).and_then(|text| Editor::new(&parse(text))?.add(&additions, neighbour))
        }
    };
    new.ok_or(Failure::NotEditable)
}

fn open(document: &Document) -> Result<Editor<'_>, Failure> {
    Editor::new(document).ok_or(Failure::NotEditable)
}

fn spec<'a>(editor: &'a Editor, workload: &Workload) -> &'a Value {
    editor.tree.pointer(&workload.pointer).unwrap_or(&Value::Null)
}

fn parse(text: String) -> Document {
    yaml::parse(Source::new("", None, text))
}

fn text(document: &Document) -> String {
    document.sources[0].text.clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_list_of_changes_can_remove_and_add() {
        let document = parse("command: [old, run]  # kept\n".to_owned());
        let changes = vec![
            Change::new("", "command", Operation::Remove { indices: vec![0], origin: None }),
            Change::new("", "command", Operation::Prepend(vec!["new".into()])),
        ];
        let new = apply(&document, &Editor::new(&document).expect("the text is YAML"), changes);
        assert_eq!(new.ok().as_deref(), Some("command: [\"new\", run]  # kept\n"));
    }
}
