//! Reads parts from the archive, within a budget.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use zip::ZipArchive;

use super::COMPOUND_SIGNATURE;
use super::xml::{self, Element};
use crate::Error;

const MAX_UNPACKED_BYTES: u64 = 128 << 20;

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    budget: u64,
}

struct Relation {
    id: String,
    /// The last word of the relation's type, such as `slide`.
    kind: String,
    /// A part's full name, or an external address.
    target: String,
    external: bool,
}

/// What one part refers to.
#[derive(Default)]
pub struct Relations {
    all: Vec<Relation>,
    by_id: HashMap<String, usize>,
}

impl Relations {
    pub fn target(&self, id: Option<&str>) -> Option<&str> {
        Some(&self.all[*self.by_id.get(id?)?].target)
    }

    /// The target, if it lies outside the file.
    pub fn address(&self, id: Option<&str>) -> Option<&str> {
        Some(&self.all[*self.by_id.get(id?)?]).filter(|relation| relation.external).map(|relation| &*relation.target)
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |relation| relation.kind == kind).map(|relation| relation.target.as_str())
    }
}

fn too_large() -> Error {
    Error::TooLarge(format!("it unpacks to more than {} MiB of XML", MAX_UNPACKED_BYTES >> 20))
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.starts_with(COMPOUND_SIGNATURE) {
            return Err(Error::Encrypted);
        }
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(Error::corrupt)?;
        let mut unpacked = 0u64;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(Error::corrupt)?;
            let name = entry.name().map_err(Error::corrupt)?;
            if entry.encrypted() || name == "encrypted-package" {
                return Err(Error::Encrypted);
            }
            if name.ends_with(".xml") || name.ends_with(".rels") {
                unpacked = unpacked.saturating_add(entry.size());
            }
        }
        if unpacked > MAX_UNPACKED_BYTES {
            return Err(too_large());
        }
        Ok(Self { archive, budget: MAX_UNPACKED_BYTES })
    }

    pub fn has(&self, name: &str) -> bool {
        self.archive.index_for_name(name).is_some()
    }

    pub fn read(&mut self, name: &str) -> Result<String, Error> {
        let damaged = |cause: &dyn std::fmt::Display| Error::corrupt(format!("{name}: {cause}"));
        let entry = self.archive.by_name(name).map_err(|cause| damaged(&cause))?;
        // The sizes checked on opening are only what the archive claims, and a part may be named many times.
        let mut bytes = Vec::new();
        entry.take(self.budget + 1).read_to_end(&mut bytes).map_err(|cause| damaged(&cause))?;
        self.budget = self.budget.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        let text = match encoding_rs::Encoding::for_bom(&bytes) {
            Some((encoding, mark)) => {
                encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).map(String::from)
            }
            None => String::from_utf8(bytes).ok(),
        };
        text.ok_or_else(|| damaged(&"its text is not valid Unicode"))
    }

    /// The first part of a kind, or an empty document where there is none.
    pub fn read_related(&mut self, relations: &Relations, kind: &str) -> Result<String, Error> {
        match relations.of_kind(kind).next() {
            Some(name) => self.read(name),
            None => Ok("<none/>".to_owned()),
        }
    }

    /// The name of the part that is the document itself.
    pub fn main_part(&mut self) -> Result<String, Error> {
        let relations = self.relations("")?;
        let main = relations.of_kind("officeDocument").next();
        main.map(str::to_owned).ok_or_else(|| Error::corrupt("the archive holds no Office document"))
    }

    pub fn relations(&mut self, part: &str) -> Result<Relations, Error> {
        let (folder, file) = part.rsplit_once('/').unwrap_or(("", part));
        let name = resolve(folder, &format!("_rels/{file}.rels"));
        if !self.has(&name) {
            return Ok(Relations::default());
        }
        let source = self.read(&name)?;
        let relation = |node: roxmltree::Node| {
            let target = node.attr("Target")?;
            let external = node.attr("TargetMode") == Some("External");
            Some(Relation {
                id: node.attr("Id")?.to_owned(),
                kind: node.attr("Type")?.rsplit('/').next()?.to_owned(),
                target: if external { target.to_owned() } else { resolve(folder, target) },
                external,
            })
        };
        let all: Vec<_> = xml::parse(&source)?.root_element().children().filter_map(relation).collect();
        let by_id = all.iter().enumerate().map(|(index, relation)| (relation.id.clone(), index)).collect();
        Ok(Relations { all, by_id })
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut path = Vec::new();
    for step in base.split('/').chain(target.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(path.pop()),
            name => path.push(name),
        }
    }
    path.join("/")
}
