//! The jars of a Java program: those on its class path, and those that its main jar holds or names.

use std::io::Read;
use std::path::Path;

use rawzip::{CompressionMethod, ZipArchive};

use super::{MAX_NAMES, MAX_TEXT_BYTES, Search, file_name, note};
use crate::document;

const CLASS_PATH_OPTIONS: [&str; 5] = ["-cp", "-classpath", "--class-path", "-p", "--module-path"];
/// Where launchers look for jars that no class path names, beside the main jar or in an unpacked one.
const LIBRARIES: [&str; 4] = ["lib", "lib/main", "BOOT-INF/lib", "WEB-INF/lib"];
/// A long class path tells enough by its names.
const MAX_OPENED: usize = 8;

pub fn has_class_path(arguments: &[String]) -> bool {
    arguments.iter().any(|word| matches!(word.as_str(), "-jar" | "-cp" | "-classpath" | "--class-path"))
}

/// `spring-boot-3.4.1.jar` is `spring-boot`.
fn artifact(path: &str) -> Option<&str> {
    let name = file_name(path).strip_suffix(".jar").or(file_name(path).strip_suffix(".war"))?;
    let mut dashes = name.match_indices(['-', '_']).map(|(at, _)| at);
    Some(dashes.find(|&at| name[at + 1..].starts_with(|c: char| c.is_ascii_digit())).map_or(name, |at| &name[..at]))
}

impl Search {
    pub(super) fn java(&mut self, arguments: &[String]) {
        let mut words = Vec::new();
        for argument in arguments {
            let file = argument.strip_prefix('@').and_then(|name| self.locate(name));
            match file.and_then(|path| self.text(&path)) {
                Some(text) => words.extend(text.split_whitespace().map(|word| word.replace(['"', '\''], ""))),
                None => words.push(argument.clone()),
            }
        }
        let mut class_path = None;
        for [option, value] in words.array_windows() {
            if option == "-jar" {
                self.jars_named_in(value);
                if let Some(directory) = self.locate(value).as_deref().and_then(Path::parent) {
                    self.libraries_in(directory);
                }
                return;
            }
            if CLASS_PATH_OPTIONS.contains(&option.as_str()) {
                class_path.get_or_insert(value.as_str());
            }
        }
        let class_path = class_path.or(words.iter().find_map(|word| word.strip_prefix("--class-path=")));
        let class_path = class_path.unwrap_or(self.variable("CLASSPATH")).to_owned();
        for entry in class_path.split(':').take(MAX_NAMES) {
            match (entry.strip_suffix('*'), self.locate(entry.trim_end_matches('*'))) {
                (Some(_), Some(directory)) => self.jars_in(&directory),
                (None, Some(directory)) if directory.is_dir() => self.libraries_in(&directory),
                _ => self.jars_named_in(entry),
            }
        }
    }

    /// `word` may be a path, a class path or an assignment.
    pub(super) fn jars_named_in(&mut self, word: &str) {
        for path in word.split([':', '=']) {
            let Some(name) = artifact(path) else { continue };
            note(&mut self.traits.jars, name);
            if self.opened_jars < MAX_OPENED
                && let Some(path) = self.locate(path)
                && self.visits(&path)
            {
                self.opened_jars += 1;
                self.contents(&path);
            }
        }
    }

    fn libraries_in(&mut self, directory: &Path) {
        for library in LIBRARIES {
            self.jars_in(&directory.join(library));
        }
    }

    fn jars_in(&mut self, directory: &Path) {
        let entries = (directory.is_dir() && self.visits(directory)).then(|| directory.read_dir().ok()).flatten();
        for entry in entries.into_iter().flatten().take(MAX_NAMES).flatten() {
            self.note_jar(&entry.file_name().to_string_lossy());
        }
    }

    fn note_jar(&mut self, path: &str) {
        note(&mut self.traits.jars, artifact(path).unwrap_or_default());
    }

    /// Notes the jars inside a jar, the Maven artifacts that were merged into it, and its manifest's class path.
    fn contents(&mut self, path: &Path) -> Option<()> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_file(document::open_regular(path).ok()?, &mut buffer).ok()?;
        let mut entries = archive.entries(&mut buffer);
        let mut manifest = None;
        while self.is_in_time()
            && let Ok(Some(entry)) = entries.next_entry()
        {
            let name = entry.file_path();
            let name = String::from_utf8_lossy(name.as_ref());
            if name == "META-INF/MANIFEST.MF" {
                manifest = Some((entry.wayfinder(), entry.compression_method()));
            } else if let Some(directory) = name.strip_suffix("/pom.properties") {
                note(&mut self.traits.jars, file_name(directory));
            } else {
                self.note_jar(&name);
            }
        }
        let (place, method) = manifest?;
        let mut bytes = Vec::new();
        archive.get_entry(place).ok()?.reader().take(MAX_TEXT_BYTES).read_to_end(&mut bytes).ok()?;
        if method == CompressionMethod::DEFLATE {
            bytes = miniz_oxide::inflate::decompress_to_vec_with_limit(&bytes, MAX_TEXT_BYTES as usize).ok()?;
        }
        // A manifest breaks its lines at 72 bytes, and goes on after one space.
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace("\n ", "");
        for jar in text.lines().find_map(|line| line.strip_prefix("Class-Path:"))?.split_whitespace() {
            self.note_jar(jar);
        }
        Some(())
    }
}
