//! HotSpot's metadata of classes: their names, fields and methods. It never moves.

use super::{Tables, number_in};

/// The JVM may be changing a list while we walk it, so a walk might otherwise never end.
const MAX_LINKS: usize = 200_000;
const MAX_ARRAY_BYTES: u64 = 256 << 10;
const MAX_SUPERCLASSES: usize = 64;
const OBJECT_CLASS_OF_JDK_8: &str = "SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]";
/// The bits that say which optional items follow a field in JDK 21 and later.
const OPTIONAL_ITEMS: [&str; 3] = [
    "FieldInfo::FieldFlags::_ff_initialized",
    "FieldInfo::FieldFlags::_ff_generic",
    "FieldInfo::FieldFlags::_ff_contended",
];

impl Tables {
    /// A class's name, such as "java/lang/Thread".
    pub fn class_name(&self, class: u64) -> Option<String> {
        self.symbol(self.word(class, "Klass::_name")?)
    }

    /// `class` itself or one of its superclasses, by name.
    pub fn superclass(&self, class: u64, name: &str) -> Option<u64> {
        let above = |&class: &u64| self.word(class, "Klass::_super").filter(|&above| above != 0);
        let mut lineage = std::iter::successors(Some(class), above).take(MAX_SUPERCLASSES);
        lineage.find(|&class| self.class_name(class).is_some_and(|found| found == name))
    }

    /// The text at `index` of a constant pool. The entries follow the pool's own fields.
    pub fn constant_text(&self, pool: u64, index: u64) -> Option<String> {
        self.symbol(self.memory.word(pool.checked_add(self.size_of("ConstantPool")?.checked_add(index * 8)?)?)?)
    }

    /// The offset of a field that `class` declares: in its instances or, for a static one, in its mirror.
    pub fn field_offset(&self, class: u64, name: &str) -> Option<u64> {
        let pool = self.word(class, "InstanceKlass::_constants")?;
        let fields = self.fields_in_stream(class).or_else(|| self.fields_in_slots(class))?;
        let is_wanted = |(index, _): &(u64, u64)| self.constant_text(pool, *index).is_some_and(|found| found == name);
        fields.into_iter().find(is_wanted).map(|(_, offset)| offset)
    }

    /// The index of each field's name, and its offset, as JDK 21 and later keep them.
    fn fields_in_stream(&self, class: u64) -> Option<Vec<(u64, u64)>> {
        let bytes = self.array(self.word(class, "InstanceKlass::_fieldinfo_stream")?, "Array<u1>::_data", 1)?;
        let mut stream = self.packed(&bytes);
        let count = stream.number()?;
        let _injected_count = stream.number()?;
        let mut fields = Vec::new();
        for _ in 0..count {
            let [name, _signature, offset, _access, flags] = [(); 5].map(|()| stream.number());
            for item in OPTIONAL_ITEMS {
                if flags?.checked_shr(self.constant(item)? as u32)? & 1 == 1 {
                    stream.number()?;
                }
            }
            fields.push((name?, offset?));
        }
        Some(fields)
    }

    /// The same, as earlier JDKs keep them.
    fn fields_in_slots(&self, class: u64) -> Option<Vec<(u64, u64)>> {
        let bytes = self.array(self.word(class, "InstanceKlass::_fields")?, "Array<u2>::_data", 2)?;
        let count = self.number(class, "InstanceKlass::_java_fields_count", 2)?;
        let slots = self.constant("FieldInfo::field_slots")?;
        let field = |index: u64| {
            let slot = |name| number_in(&bytes, (index * slots + self.constant(name)?) * 2, 2);
            let packed = slot("FieldInfo::high_packed_offset")? << 16 | slot("FieldInfo::low_packed_offset")?;
            let offset = packed.checked_shr(self.constant("FIELDINFO_TAG_SIZE")? as u32)?;
            Some((slot("FieldInfo::name_index_offset")?, offset))
        };
        (0..count).map(field).collect()
    }

    /// The first method of `class` that has this name.
    pub fn method(&self, class: u64, name: &str) -> Option<u64> {
        let bytes = self.array(self.word(class, "InstanceKlass::_methods")?, "Array<Method*>::_data", 8)?;
        let mut methods = bytes.as_chunks().0.iter().map(|&method| u64::from_le_bytes(method));
        methods.find(|&method| self.method_name(method).is_some_and(|found| found == name))
    }

    pub fn method_name(&self, method: u64) -> Option<String> {
        let constant = self.word(method, "Method::_constMethod")?;
        let pool = self.word(constant, "ConstMethod::_constants")?;
        self.constant_text(pool, self.number(constant, "ConstMethod::_name_index", 2)?)
    }

    /// The items of an `Array`, whose field `data` says where they begin.
    fn array(&self, array: u64, data: &str, item_bytes: u64) -> Option<Vec<u8>> {
        let length = self.number(array, "Array<int>::_length", 4)? * item_bytes;
        self.memory
            .bytes(array.checked_add(self.place(data)?)?, (length <= MAX_ARRAY_BYTES).then_some(length)? as usize)
    }

    pub(super) fn packed<'a>(&self, bytes: &'a [u8]) -> Packed<'a> {
        Packed { bytes: bytes.iter(), least_byte: self.place("InstanceKlass::_fieldinfo_stream").is_some().into() }
    }

    fn linked_list(&self, first: u64, link: &str, until: u64) -> Option<Vec<u64>> {
        let mut nodes = Vec::new();
        let mut node = first;
        while node != 0 && node != until {
            if nodes.len() == MAX_LINKS {
                return None;
            }
            nodes.push(node);
            node = self.word(node, link)?;
        }
        Some(nodes)
    }
}

/// Numbers in the coding that Pack200 calls UNSIGNED5.
pub struct Packed<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// Newer JDKs never write a zero byte.
    least_byte: u64,
}

impl Packed<'_> {
    pub fn byte(&mut self) -> Option<u64> {
        self.bytes.next().map(|&byte| byte.into())
    }

    pub fn number(&mut self) -> Option<u64> {
        const CONTINUES_FROM: u64 = 192;
        let mut sum = 0;
        for place in 0..5 {
            let byte = self.byte()?;
            sum += byte.checked_sub(self.least_byte)? << (6 * place);
            if byte < CONTINUES_FROM {
                break;
            }
        }
        Some(sum)
    }
}

/// Looks for one class of the JDK, which may be loaded at any time and never unloads. On JDK 8, it is found only
/// if it extends `Object` directly.
pub struct ClassSearch {
    name: &'static str,
    /// Where the head of the list of classes is kept, and the field that links one class to the next.
    list: Option<(u64, &'static str)>,
    newest_searched: u64,
    found: Option<u64>,
}

impl ClassSearch {
    pub fn new(name: &'static str) -> Self {
        Self { name, list: None, newest_searched: 0, found: None }
    }

    /// The inner None means that the class has not been loaded. New classes go to the head of the list, so
    /// each is read only once.
    pub fn find(&mut self, tables: &Tables) -> Option<Option<u64>> {
        if self.found.is_some() {
            return Some(self.found);
        }
        if self.list.is_none() {
            self.list = boot_classes(tables).or_else(|| subclasses_of_object(tables));
        }
        let (head, link) = self.list?;
        let newest = tables.memory.word(head)?;
        let mut found = None;
        for class in tables.linked_list(newest, link, self.newest_searched)? {
            // An agent that redefines a class adds a copy, so of two classes with one name the older is real.
            if tables.class_name(class)? == self.name {
                found = Some(class);
            }
        }
        self.newest_searched = newest;
        self.found = found;
        Some(found)
    }
}

fn boot_classes(tables: &Tables) -> Option<(u64, &'static str)> {
    let classes = tables.place("ClassLoaderData::_klasses")?;
    // New loaders go to the head of their list, so the boot loader is the last one.
    let loaders = tables.linked_list(tables.word(0, "ClassLoaderDataGraph::_head")?, "ClassLoaderData::_next", 0)?;
    Some((loaders.last()?.checked_add(classes)?, "Klass::_next_link"))
}

/// JDK 8 does not describe the list of a loader's classes.
fn subclasses_of_object(tables: &Tables) -> Option<(u64, &'static str)> {
    if tables.place("ClassLoaderData::_klasses").is_some() {
        return None;
    }
    let object = tables.word(0, OBJECT_CLASS_OF_JDK_8).filter(|&class| class != 0)?;
    Some((object.checked_add(tables.place("Klass::_subklass")?)?, "Klass::_next_sibling"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_numbers_are_read_in_the_old_coding_and_the_new() {
        let numbers = |bytes: &[u8], least_byte| {
            let mut stream = Packed { bytes: bytes.iter(), least_byte };
            Vec::from_iter(std::iter::from_fn(|| stream.number()))
        };
        assert_eq!(numbers(&[0, 191, 192, 0, 255, 1, 200], 0), [0, 191, 192, 319]);
        assert_eq!(numbers(&[1, 191, 192, 1, 255, 2, 0, 5], 1), [0, 190, 191, 318]);
    }
}
