//! Puts unwedge into the workloads of one document, and takes it out again.

mod grace;
mod hazard;
mod installer;
mod plan;
mod pod;
mod ports;
mod record;
mod resources;
mod settings;
mod shell;

pub use plan::{Entrypoint, Plan, Selector};
pub use resources::Resources;

use serde_json::Value;

use crate::document::lists::{self, Editor};
use crate::document::{Document, Source, yaml};
use pod::Pod;
use record::Record;

/// What there is to tell of a whole stream. With any fault, its text is not to be used.
#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<String>,
    pub faults: Vec<String>,
    pub workloads: usize,
    /// The workloads that were injected, or undone.
    pub changed: usize,
    /// The containers that were passed over because of a profile's `match`.
    pub not_in_profile: usize,
}

struct Workload {
    name: String,
    /// "app.yaml:3: Deployment web".
    title: String,
    is_built_in: bool,
    /// The JSON pointer of its pod's spec.
    pod: String,
}

impl Workload {
    fn about(&self, remark: &str) -> String {
        format!("{}: {remark}", self.title)
    }

    fn spec<'a>(&self, editor: &'a Editor) -> &'a Value {
        editor.tree.pointer(&self.pod).unwrap_or(&Value::Null)
    }
}

fn items<'a>(map: &'a Value, key: &str) -> &'a [Value] {
    map[key].as_array().map_or(&[], Vec::as_slice)
}

fn name_of(map: &Value) -> &str {
    map["name"].as_str().unwrap_or_default()
}

fn words(map: &Value, key: &str) -> Vec<String> {
    items(map, key).iter().map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned)).collect()
}

fn parse(text: String) -> Document {
    yaml::parse(Source::new("", None, text))
}

fn why_not_editable(document: &Document) -> &'static str {
    if document.sources[0].text.lines().any(|line| line.contains('\r')) {
        return "cannot be changed in place, as its lines end with CR alone; save it with LF or CRLF";
    }
    "cannot be changed in place without changing something else, such as a node that shares an anchor with it; \
     write that node out in full"
}

fn workloads(document: &Document) -> Vec<Workload> {
    let source = &document.sources[0];
    let objects = document.root.iter().flat_map(|root| super::objects(source, root));
    let workload = |object: super::Object| {
        let pod = super::pod_spec(&object).filter(|pod| !pod.node.items_at(&["containers"]).is_empty())?;
        let (line, _) = source.line_at(object.place.node.span.start as usize);
        Some(Workload {
            name: object.name.to_owned(),
            title: format!("{}:{line}: {}", source.name, object.title()),
            is_built_in: object.is_built_in(),
            pod: format!("/{}", pod.path.replace(['.', '['], "/").replace(']', "")),
        })
    };
    objects.filter_map(workload).collect()
}

/// The document's new text, if it has one. An earlier injection is replaced.
pub fn inject(document: &Document, plan: &Plan, remarks: &mut Remarks) -> Option<String> {
    let mut workloads = workloads(document);
    remarks.workloads += workloads.len();
    let cannot_edit = workloads.first()?.about(why_not_editable(document));
    let faults = remarks.faults.len();
    let new = Editor::new(document).and_then(|editor| {
        workloads.retain(|workload| {
            let spec = workload.spec(&editor);
            let odd = ["initContainers", "volumes"].into_iter().find(|key| !pod::is_list(&spec[key]));
            let is_chosen = !Pod { workload, spec, plan }.chosen(remarks).is_empty();
            remarks
                .faults
                .extend(odd.filter(|_| is_chosen).map(|key| workload.about(&format!("its `{key}` is not a list"))));
            is_chosen
        });
        replace(document, &editor, &workloads, plan, remarks)
    });
    if new.is_none() && remarks.faults.len() == faults {
        remarks.faults.push(cannot_edit);
    }
    new
}

fn replace(
    old: &Document,
    editor: &Editor,
    workloads: &[Workload],
    plan: &Plan,
    remarks: &mut Remarks,
) -> Option<String> {
    let (clean, earlier) = remove(old, editor, workloads, remarks)?;
    let clean = parse(clean);
    let clean_editor = Editor::new(&clean)?;
    let mut additions = Vec::new();
    for (workload, earlier) in workloads.iter().zip(&earlier) {
        let own = Pod { workload, spec: workload.spec(&clean_editor), plan }.additions(
            &clean_editor,
            earlier.as_ref(),
            remarks,
        );
        remarks.changed += usize::from(!own.is_empty());
        additions.extend(own);
    }
    let new = parse(clean_editor.add(&additions)?);
    let new_editor = Editor::new(&new)?;
    // Another program may have written the same injection in its own style.
    if lists::is_same(&new_editor.tree, &editor.tree) {
        return Some(old.sources[0].text.clone());
    }
    let (undone, _) = remove(&new, &new_editor, workloads, remarks)?;
    (undone == clean.sources[0].text).then(|| new.sources[0].text.clone())
}

/// The text with no injection in these workloads, and the record that each one had.
fn remove(
    document: &Document,
    editor: &Editor,
    workloads: &[Workload],
    remarks: &mut Remarks,
) -> Option<(String, Vec<Option<Record>>)> {
    let (mut removals, mut records) = (Vec::new(), Vec::new());
    for workload in workloads {
        let spec = workload.spec(editor);
        let record = Record::find(spec).and_then(|found| {
            let Some((installer, record)) = found else { return Ok(None) };
            removals.extend(record.removals(spec, &workload.pod, installer)?);
            Ok(Some(record))
        });
        records.push(record.map_err(|fault| remarks.faults.push(workload.about(&fault))).ok()?);
    }
    let text = if removals.is_empty() { document.sources[0].text.clone() } else { editor.remove(&removals)? };
    Some((text, records))
}

/// The document's new text, if it has one. With selectors, only the workloads that have such a container.
pub fn undo(document: &Document, selectors: &[Selector], remarks: &mut Remarks) -> Option<String> {
    let mut workloads = workloads(document);
    remarks.workloads += workloads.len();
    let cannot_edit = workloads.first()?.about(why_not_editable(document));
    let faults = remarks.faults.len();
    let undone = Editor::new(document).and_then(|editor| {
        workloads.retain(|workload| {
            let all = ["containers", "initContainers"].into_iter().flat_map(|list| items(workload.spec(&editor), list));
            let named = all.flat_map(|one| selectors.iter().filter(|own| own.selects(&workload.name, name_of(one))));
            selectors.is_empty() || named.count() > 0
        });
        remove(document, &editor, &workloads, remarks)
    });
    if undone.is_none() && remarks.faults.len() == faults {
        remarks.faults.push(cannot_edit);
    }
    let (text, records) = undone?;
    remarks.changed += records.iter().flatten().count();
    Some(text)
}
