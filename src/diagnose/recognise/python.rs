//! The packages that a Python program imports. One that is merely installed says nothing about the program.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::{Search, note};

const MAX_MODULES: usize = 64;
const MAX_ROOTS: usize = 16;
/// Where packages are installed, below an interpreter's prefix.
const SITES: [&str; 2] = ["lib*/python3*/*-packages", "local/lib/python3*/*-packages"];

pub fn is_interpreter(name: &str) -> bool {
    name.strip_prefix("python").is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// Where modules are looked for.
struct Roots {
    /// Every module there belongs to the program.
    own: Vec<PathBuf>,
    installed: Vec<PathBuf>,
}

/// A file of the program, with the top-level package that it is in. The first script is in none.
type Module = (PathBuf, Option<String>);

impl Search {
    pub(super) fn python(&mut self, interpreter: Option<&Path>, arguments: &[String]) {
        let mut own = self.places.clone();
        own.extend(self.variable("PYTHONPATH").split(':').take(MAX_ROOTS).map(|path| self.places[0].join(path)));
        let prefix = interpreter.and_then(|path| path.parent()?.parent()?.to_str()).map(glob::Pattern::escape);
        let sites = SITES.iter().filter_map(|site| glob::glob(&format!("{}/{site}", prefix.as_ref()?)).ok());
        let mut roots = Roots { own, installed: sites.flatten().flatten().take(MAX_ROOTS).collect() };

        let mut queue = VecDeque::new();
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let has_option = |letter| word.starts_with('-') && !word.starts_with("--") && word.ends_with(letter);
            if word == "-W" || word == "-X" {
                words.next();
            } else if let Some(module) = word.strip_prefix("-m").filter(|module| !module.is_empty()) {
                queue.extend(self.imports(&format!("from {module} import __main__"), None, &roots));
                break;
            } else if has_option('m') {
                let module = words.next().unwrap_or_default();
                queue.extend(self.imports(&format!("from {module} import __main__"), None, &roots));
                break;
            } else if has_option('c') {
                queue.extend(self.imports(words.next().unwrap_or_default(), None, &roots));
                break;
            } else if !word.starts_with('-') {
                let Some(script) = self.locate(word) else { return };
                roots.own.extend(script.parent().map(Path::to_owned));
                queue.push_back((script, None));
                break;
            }
        }
        let mut read = 0;
        while read < MAX_MODULES
            && let Some(module) = queue.pop_front()
        {
            if let Some(text) = self.text(&module.0) {
                read += 1;
                queue.extend(self.imports(&text, Some(&module), &roots));
            }
        }
    }

    /// Notes what `text` imports, and returns the files of those modules that are the program's own.
    fn imports(&mut self, text: &str, importer: Option<&Module>, roots: &Roots) -> Vec<Module> {
        let package = importer.and_then(|(_, package)| package.as_deref());
        let mut files = Vec::new();
        for module in text.split(['\n', ';']).flat_map(imported) {
            let name = module.trim_start_matches('.');
            let (top, directories): (Option<&str>, Vec<&Path>) = match module.len() - name.len() {
                0 => {
                    let top = name.split('.').next().unwrap_or_default();
                    note(&mut self.traits.python_packages, top);
                    // The first script may be a stub for an installed package. Other installed ones are libraries.
                    let installed = roots.installed.iter().filter(|_| package.is_none_or(|own| own == top));
                    (Some(top), roots.own.iter().chain(installed).map(PathBuf::as_path).collect())
                }
                dots => (package, importer.and_then(|(path, _)| path.ancestors().nth(dots)).into_iter().collect()),
            };
            if files.len() < MAX_MODULES && self.is_in_time() {
                let paths = directories.iter().map(|directory| directory.join(name.replace('.', "/")));
                let mut paths = paths.flat_map(|path| [path.join("__init__.py"), path.with_extension("py")]);
                files.extend(paths.find(|path| path.is_file()).map(|path| (path, top.map(str::to_owned))));
            }
        }
        files
    }
}

/// The modules that one statement may import. In `from a import b`, `b` may be a module too.
fn imported(statement: &str) -> Vec<String> {
    let is_name = |name: &&str| name.len() < 256 && name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    let names = |list: &str| {
        let first_words = list.split(',').take(MAX_MODULES).filter_map(|item| item.split_whitespace().next());
        Vec::from_iter(first_words.filter(is_name).map(str::to_owned))
    };
    let statement = statement.trim_start_matches('\u{feff}').trim();
    if let Some(list) = statement.strip_prefix("import ") {
        return names(list);
    }
    let parts = statement.strip_prefix("from ").and_then(|rest| rest.split_once(" import "));
    let Some((module, list)) = parts.filter(|(module, _)| is_name(module)) else { return Vec::new() };
    let dot = if module.ends_with('.') { "" } else { "." };
    let inner = names(list.trim_start_matches('(')).into_iter().map(|name| format!("{module}{dot}{name}"));
    [module.to_owned()].into_iter().chain(inner).collect()
}
