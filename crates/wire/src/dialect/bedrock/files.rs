//! Writes files, and gives each document a name that Bedrock accepts.

use std::collections::HashSet;

use crate::fit::File;
use crate::json::writer::Object;

/// Bedrock's limit is 200, and a number may have to follow.
const MAX_NAME_CHARS: usize = 180;

/// The formats that are not named as the media type's second half is.
const FORMATS: &[(&str, &str)] = &[
    ("plain", "txt"),
    ("markdown", "md"),
    ("msword", "doc"),
    ("vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"),
    ("vnd.ms-excel", "xls"),
    ("vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
    ("quicktime", "mov"),
];

/// The files of one request. A name depends only on the documents before it, so a longer history never changes it.
#[derive(Default)]
pub(super) struct Files {
    names: HashSet<String>,
}

impl Files {
    pub fn write(&mut self, block: &mut Object<'_>, file: &File) {
        let (family, subtype) = file.media_type.split_once('/').unwrap_or_default();
        let kind = ["image", "video", "audio"].into_iter().find(|kind| *kind == family);
        let format = FORMATS.iter().find(|(known, _)| *known == subtype).map_or(subtype, |(_, format)| format);
        block.object(kind.unwrap_or("document"), |fields| {
            fields.field("format", format).optional("name", kind.is_none().then(|| self.name(&file.name)));
            fields.object("source", |source| _ = source.field("bytes", &file.base64));
        });
    }

    fn name(&mut self, given: &str) -> String {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-()[]".contains(c);
        let words: Vec<_> = given.split(|c| !allowed(c)).filter(|word| !word.is_empty()).collect();
        let joined = if words.is_empty() { "document".to_owned() } else { words.join(" ") };
        let stem = joined[..joined.len().min(MAX_NAME_CHARS)].trim_end();
        let numbered = (self.names.len() + 1..).map(|number| format!("{stem} ({number})"));
        let mut candidates = std::iter::once(stem.to_owned()).chain(numbered);
        candidates.find(|name| self.names.insert(name.clone())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_valid_and_distinct() {
        let mut files = Files::default();
        let names = ["q3_final.pdf", "q3  final.pdf", "q3 final pdf (2)", "Отчёт", ""].map(|name| files.name(name));
        assert_eq!(names, ["q3 final pdf", "q3 final pdf (2)", "q3 final pdf (2) (3)", "document", "document (5)"]);
        assert_eq!(files.name(&"a ".repeat(300)).len(), MAX_NAME_CHARS - 1);
    }
}
