//! Watches for a JVM's exit. The static field `ApplicationShutdownHooks.hooks` becomes null
//! when the hooks start, and reading it needs no flag, signal, pause or writable /tmp.

use std::time::Duration;

use super::awaited::Progress;
use super::tables::Tables;
use crate::diagnose::runtime::{ExitState, Watch};
use crate::diagnose::target::Target;
use crate::sys::{Pid, proc};

const HOOKS_CLASS: &[u8] = b"java/lang/ApplicationShutdownHooks";
const CLASS_CLASS: &[u8] = b"java/lang/Class";
/// The JVM may be changing a list while we walk it, so a walk might otherwise never end.
const MAX_LINKS: usize = 200_000;
/// An exit counts only after this many readings, since a collector may be half way through moving the object.
const READINGS_TO_CONFIRM: usize = 3;
const BETWEEN_READINGS: Duration = Duration::from_millis(50);

pub struct JvmWatch {
    pid: Pid,
    tables: Tables,
    /// The address of libjvm. It can be read for as long as the JVM is there.
    library: u64,
    /// The `java` launcher ends with its JVM. A program that embeds one may outlive it.
    has_launcher: bool,
    is_exiting: bool,
    /// This and the classes below are found only once, since boot classes never move or unload.
    boot_loader: Option<u64>,
    newest_searched: u64,
    hooks_class: Option<u64>,
    class_class: Option<u64>,
    /// It is set once the JVM has begun to exit.
    progress: Option<Progress>,
}

impl Watch for JvmWatch {
    fn pid(&self) -> Pid {
        self.pid
    }

    fn exit_state(&mut self) -> ExitState {
        let readings = if self.is_exiting { 1 } else { READINGS_TO_CONFIRM };
        self.is_exiting = false;
        for reading in 0..readings {
            if reading > 0 {
                std::thread::sleep(BETWEEN_READINGS);
            }
            match self.hooks_have_started() {
                Some(true) => {}
                Some(false) => return ExitState::Running,
                None if self.tables.memory.word(self.library).is_none() => return ExitState::Gone,
                None => return ExitState::Unknown,
            }
        }
        self.is_exiting = true;
        let names: Vec<String> = proc::threads(self.pid).iter().filter_map(|task| Some(task.stat()?.name)).collect();
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        if !self.has_launcher && !has("VM Thread") {
            return ExitState::Running;
        }
        ExitState::Exiting { on_signal: has("SIGTERM handler") || has("SIGINT handler") || has("SIGHUP handler") }
    }

    fn has_own_locks(&self) -> bool {
        true
    }

    fn has_exit_worked(&mut self) -> Option<bool> {
        match &mut self.progress {
            Some(progress) => Some(progress.has_worked()),
            None => {
                self.progress = Some(Progress::start(self.pid));
                None
            }
        }
    }
}

impl JvmWatch {
    /// None unless the process has a HotSpot JVM that has loaded.
    pub fn open(target: &Target) -> Option<Self> {
        let library = target.images.mapping("libjvm.so")?;
        Some(Self {
            pid: target.task.pid,
            tables: Tables::load(target.task, library)?,
            library: library.range.start,
            has_launcher: target.images.has("libjli.so"),
            is_exiting: false,
            boot_loader: None,
            newest_searched: 0,
            hooks_class: None,
            class_class: None,
            progress: None,
        })
    }

    fn hooks_have_started(&mut self) -> Option<bool> {
        if self.hooks_class.is_none() {
            self.search_new_classes()?;
        }
        // The class loads with the first hook, and the field is also null until it is initialised.
        let Some(class) = self.hooks_class else { return Some(false) };
        let tables = &self.tables;
        if tables.number(class, "InstanceKlass::_init_state", 1)?
            != tables.constant("InstanceKlass::fully_initialized")?
        {
            return Some(false);
        }
        let statics = tables.number(self.class_class?, "Klass::_layout_helper", 4)? & !7;
        let back_pointer = tables.number(0, "java_lang_Class::_klass_offset", 4)?;
        let handle = tables.word(class, "Klass::_java_mirror")?;
        // The mirror is a heap object, which a collector may move at any moment.
        let mirror = || {
            let mirror = tables.memory.word(handle)?;
            (tables.memory.word(mirror.checked_add(back_pointer)?)? == class).then_some(mirror)
        };
        let before = mirror()?;
        let hooks = tables.memory.word(before.checked_add(statics)?)?;
        // After a 4-byte reference, JDK 21 and later keep the boolean `$assertionsDisabled`.
        (mirror()? == before).then_some(hooks & !(1 << 32) == 0)
    }

    /// New classes go to the head of the boot loader's list, so each is read only once.
    fn search_new_classes(&mut self) -> Option<()> {
        let tables = &self.tables;
        tables.place("Klass::_next_link")?;
        // New loaders go to the head of their list too, so the boot loader is the last one.
        let boot_loader = match self.boot_loader {
            Some(known) => known,
            None => *self
                .linked_list(tables.word(0, "ClassLoaderDataGraph::_head")?, "ClassLoaderData::_next", 0)?
                .last()?,
        };
        let newest = tables.word(boot_loader, "ClassLoaderData::_klasses")?;
        for class in self.linked_list(newest, "Klass::_next_link", self.newest_searched)? {
            // An agent that redefines a class adds a copy, so of two classes with one name the older is real.
            match tables.symbol(tables.word(class, "Klass::_name")?)?.as_slice() {
                HOOKS_CLASS => self.hooks_class = Some(class),
                CLASS_CLASS => {
                    self.class_class = self.class_class.filter(|_| self.newest_searched != 0).or(Some(class))
                }
                _ => {}
            }
        }
        self.class_class?;
        self.boot_loader = Some(boot_loader);
        self.newest_searched = newest;
        Some(())
    }

    fn linked_list(&self, first: u64, link: &str, until: u64) -> Option<Vec<u64>> {
        let mut nodes = Vec::new();
        let mut node = first;
        while node != 0 && node != until {
            if nodes.len() == MAX_LINKS {
                return None;
            }
            nodes.push(node);
            node = self.tables.word(node, link)?;
        }
        Some(nodes)
    }
}
