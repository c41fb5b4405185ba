//! Whether a JVM has begun to run its shutdown hooks. There are two ways to tell, and each covers a gap in the
//! other: the method `runHooks` has been called, or the static field `hooks` has become null.

use crate::diagnose::jvm::memory::{ClassSearch, Heap, Tables};

pub struct Hooks {
    search: ClassSearch,
    /// It is set once the class has been initialised.
    class: Option<HooksClass>,
}

struct HooksClass {
    address: u64,
    run_hooks: Option<u64>,
    field_offset: Option<u64>,
}

impl Hooks {
    pub fn new() -> Self {
        Self { search: ClassSearch::new("java/lang/ApplicationShutdownHooks"), class: None }
    }

    pub fn have_started(&mut self, heap: &Heap) -> Option<bool> {
        let tables = &heap.tables;
        if self.class.is_none() {
            // The class loads with the first hook, and the field is also null until it is initialised.
            let Some(address) = self.search.find(tables)? else { return Some(false) };
            let state = tables.number(address, "InstanceKlass::_init_state", 1)?;
            if state != tables.constant("InstanceKlass::fully_initialized")? {
                return Some(false);
            }
            let run_hooks = tables.method(address, "runHooks");
            self.class = Some(HooksClass { address, run_hooks, field_offset: tables.field_offset(address, "hooks") });
        }
        let class = self.class.as_ref()?;
        if class.run_hooks.and_then(|method| was_called(tables, method)) == Some(true) {
            return Some(true);
        }
        // The mirror is a heap object, which a collector may move at any moment.
        let mirror = heap.mirror(class.address)?;
        let hooks = heap.reference_at(mirror.checked_add(class.field_offset?)?)?;
        (heap.mirror(class.address)? == mirror).then_some(hooks == 0)
    }
}

/// Only the interpreter counts calls, and only if there is a compiler, so -Xint and -Xcomp always give false.
fn was_called(tables: &Tables, method: u64) -> Option<bool> {
    let counters = tables.word(method, "Method::_method_counters")?;
    if counters == 0 {
        return Some(false);
    }
    let counter = tables.number(counters, "MethodCounters::_invocation_counter", 4)?;
    // JDK 8 does not give the number of its flag bits.
    let flag_bits = tables.constant("InvocationCounter::count_shift").unwrap_or(3);
    Some(counter.checked_shr(flag_bits as u32)? != 0)
}
