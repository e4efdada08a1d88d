//! The tables that a tagged PDF declares.

use std::collections::{HashMap, HashSet};

use hayro::hayro_syntax::object::{Dict, Name, Object, ObjectIdentifier};

const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaggedCell {
    pub table: u32,
    /// No two rows in a file have the same number.
    pub row: u32,
    /// Its place among the row's cells.
    pub index: u32,
}

#[derive(Default)]
pub struct Tags {
    /// By page, and by the id of the marked content.
    cells: HashMap<(ObjectIdentifier, u32), TaggedCell>,
    /// How many cells each row has, empty ones included.
    row_lengths: Vec<u32>,
}

/// Where in the tree an element is.
#[derive(Clone, Copy, Default)]
struct Place {
    page: Option<ObjectIdentifier>,
    table: Option<u32>,
    row: Option<u32>,
    cell: Option<TaggedCell>,
    depth: usize,
}

struct Walk<'a> {
    tags: Tags,
    /// The standard names of the file's own kinds of element.
    roles: Dict<'a>,
    seen: HashSet<ObjectIdentifier>,
    tables: u32,
}

impl Tags {
    pub fn read(catalog: &Dict) -> Self {
        let Some(root) = catalog.get::<Dict>("StructTreeRoot") else { return Self::default() };
        let roles = root.get("RoleMap").unwrap_or_default();
        let mut walk = Walk { tags: Self::default(), roles, seen: HashSet::new(), tables: 0 };
        walk.element(&root, Place::default());
        walk.tags
    }

    pub fn cell(&self, page: ObjectIdentifier, content: u32) -> Option<TaggedCell> {
        self.cells.get(&(page, content)).copied()
    }

    pub fn row_length(&self, cell: TaggedCell) -> u32 {
        self.row_lengths[cell.row as usize]
    }
}

impl Walk<'_> {
    fn element(&mut self, element: &Dict, mut place: Place) {
        place.page = element.get_ref("Pg").map(Into::into).or(place.page);
        place.depth += 1;
        if let Some(content) = element.get::<u32>("MCID") {
            return self.content(content, place);
        }
        let kind = element.get::<Name>("S");
        let role = kind.as_ref().and_then(|kind| self.roles.get::<Name>(&**kind));
        let lengths = &mut self.tags.row_lengths;
        match (role.as_deref().or(kind.as_deref()), place.table, place.row) {
            (Some(b"Table"), ..) => {
                self.tables += 1;
                (place.table, place.row) = (Some(self.tables), None);
            }
            (Some(b"TR"), Some(_), _) => {
                place.row = Some(lengths.len() as u32);
                lengths.push(0);
            }
            (Some(b"TD" | b"TH"), Some(table), Some(row)) => {
                place.cell = Some(TaggedCell { table, row, index: lengths[row as usize] });
                lengths[row as usize] += 1;
            }
            _ => {}
        }
        if self.is_new(element.get_ref("K").map(Into::into)) && place.depth < MAX_DEPTH {
            element.get::<Object>("K").into_iter().for_each(|kids| self.kids(kids, place));
        }
    }

    /// A tree may lead back into itself.
    fn is_new(&mut self, id: Option<ObjectIdentifier>) -> bool {
        id.is_none_or(|id| self.seen.insert(id))
    }

    fn kids(&mut self, kids: Object, place: Place) {
        let Object::Array(kids) = kids else { return self.kid(kids, place) };
        for (raw, kid) in kids.raw_iter().zip(kids.iter::<Object>()) {
            if self.is_new(raw.as_obj_ref().map(Into::into)) {
                self.kid(kid, place);
            }
        }
    }

    fn kid(&mut self, kid: Object, place: Place) {
        match kid {
            Object::Number(content) => self.content(content.as_i64() as u32, place),
            Object::Dict(element) => self.element(&element, place),
            _ => {}
        }
    }

    fn content(&mut self, content: u32, place: Place) {
        self.tags.cells.extend(place.page.zip(place.cell).map(|(page, cell)| ((page, content), cell)));
    }
}
