//! Text with `[[name]]` placeholders.

/// Brackets around anything but a name, as in `[[1, 2]]`, are plain text.
#[derive(Clone, Copy, Debug)]
pub struct Template<'a>(pub &'a str);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Segment<'a> {
    Literal(&'a str),
    Placeholder(&'a str),
}

impl<'a> Template<'a> {
    pub fn placeholders(self) -> impl Iterator<Item = &'a str> {
        self.filter_map(|segment| if let Segment::Placeholder(name) = segment { Some(name) } else { None })
    }
}

impl<'a> Iterator for Template<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
        let text = self.0;
        let first = text.match_indices('[').find_map(|(at, _)| Some((at, placeholder(&text[at..])?)));
        let (segment, rest) = match first {
            Some((0, (name, rest))) => (Segment::Placeholder(name), rest),
            Some((at, _)) => (Segment::Literal(&text[..at]), &text[at..]),
            None if text.is_empty() => return None,
            None => (Segment::Literal(text), ""),
        };
        self.0 = rest;
        Some(segment)
    }
}

/// Frameworks bind `schema_id`, `SchemaId` and `schema.id` to the same field, so they count as one name.
pub fn fold_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The name in the placeholder that opens `text`, and what follows it.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix("[[")?.trim_start_matches(' ');
    let (name, rest) = inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.'))?);
    let rest = rest.trim_start_matches(' ').strip_prefix("]]")?;
    name.starts_with(|first: char| first.is_alphabetic() || first == '_').then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::Segment::*;
    use super::*;

    #[test]
    fn only_names_are_placeholders() {
        let segments: Vec<_> = Template("[[[a]]] [[1,2]] [[ b_2 ]][[c").collect();
        assert_eq!(
            segments,
            [Literal("["), Placeholder("a"), Literal("] [[1,2]] "), Placeholder("b_2"), Literal("[[c")]
        );
    }
}
