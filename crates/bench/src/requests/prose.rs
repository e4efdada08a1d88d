//! Seeded text of the kinds that agents send: prose, code and JSON, with quotes, line breaks and other scripts.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

const PLAIN: &str = "the of and to in is that for with as on it was be by this are from or an which order account \
    invoice customer request value status shipment report total region record pending result update before after \
    between should could because however service schedule payment balance category supplier quarter review";
const AWKWARD: &[&str] = &[
    "\"quoted\"",
    "it's",
    "C:\\data",
    "café",
    "größer",
    "naïve",
    "—",
    "€12",
    "東京",
    "данные",
    "مرحبا",
    "🙂",
    "<b>",
    "a/b",
    "end.\n",
    "list:\n\n-",
    "\tcell",
    "2027-01-15",
    "3.5%",
];

pub struct Prose {
    random: StdRng,
    plain: Vec<&'static str>,
}

impl Prose {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), plain: PLAIN.split_whitespace().collect() }
    }

    fn plain_word(&mut self) -> &'static str {
        self.plain[self.random.random_range(..self.plain.len())]
    }

    /// One word in twelve needs an escape or is not ASCII, or is otherwise no plain word.
    pub fn words(&mut self, count: usize) -> String {
        let word = |_| match self.random.random_ratio(1, 12) {
            true => AWKWARD[self.random.random_range(..AWKWARD.len())],
            false => self.plain_word(),
        };
        (0..count).map(word).collect::<Vec<_>>().join(" ")
    }

    pub fn name(&mut self) -> String {
        format!("{}_{}", self.plain_word(), self.plain_word())
    }

    pub fn call_id(&mut self) -> String {
        format!("call_{:024x}", self.random.random::<u128>() >> 32)
    }

    /// A schema that requires `query`, and has this many optional properties too.
    pub fn schema(&mut self, optional: usize) -> Value {
        let mut properties = Map::new();
        properties.insert("query".into(), json!({"type": "string", "description": self.words(6)}));
        for index in 0..optional {
            let mut property = match index % 4 {
                0 => json!({"type": "integer", "minimum": 1, "maximum": 100}),
                1 => json!({"type": "string", "enum": [self.name(), self.name(), self.name()]}),
                2 => json!({"type": "array", "items": {"type": "string"}}),
                _ => json!({"type": "object", "properties": {self.name(): {"type": "boolean"}}}),
            };
            property["description"] = self.words(8).into();
            properties.insert(self.name(), property);
        }
        json!({"type": "object", "properties": properties, "required": ["query"]})
    }

    /// A JSON array of about this many bytes.
    pub fn records(&mut self, bytes: usize) -> String {
        let record = |prose: &mut Self| {
            let (id, amount) = (prose.random.random::<u32>(), f64::from(prose.random.random::<u16>()) / 100.0);
            json!({"id": id, "kind": prose.name(), "amount": amount, "note": prose.words(10)}).to_string()
        };
        format!("[{}]", self.fill(bytes, ",", record))
    }

    /// A tool's output of about this many bytes: records, source code or paragraphs, by turns.
    pub fn output(&mut self, turn: usize, bytes: usize) -> String {
        let statement = |prose: &mut Self| {
            format!(
                "    if {}.get(\"{}\"):\n        return {}  # {}",
                prose.name(),
                prose.name(),
                prose.name(),
                prose.words(4)
            )
        };
        match turn % 3 {
            0 => self.records(bytes),
            1 => self.fill(bytes, "\n", statement),
            _ => self.fill(bytes, "\n\n", |prose| prose.words(40)),
        }
    }

    fn fill(&mut self, bytes: usize, separator: &str, piece: impl Fn(&mut Self) -> String) -> String {
        let mut text = piece(self);
        while text.len() < bytes {
            text += separator;
            text += &piece(self);
        }
        text
    }
}
