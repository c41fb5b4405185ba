//! The modules that a Go program was built from. Go 1.18 and later list them in `.go.buildinfo`.

use std::path::Path;

use super::{Search, note};
use crate::diagnose::elf::Image;
use crate::sys::memory::Mapping;

const MAX_BUILD_INFO_BYTES: usize = 512 << 10;

impl Search {
    pub(super) fn go_modules(&mut self, path: &Path) {
        let unloaded = Mapping { range: 0..0, offset: 0, path: String::new() };
        let image = self.visits(path).then(|| Image::open(path, &unloaded)).flatten();
        let Some(info) = image.and_then(|image| image.section_bytes(".go.buildinfo", 0, MAX_BUILD_INFO_BYTES)) else {
            return;
        };
        for line in String::from_utf8_lossy(&info).lines() {
            if let Some(module) = line.strip_prefix("dep\t").or(line.strip_prefix("mod\t")) {
                note(&mut self.traits.go_modules, module.split('\t').next().unwrap_or_default());
            }
        }
    }
}
