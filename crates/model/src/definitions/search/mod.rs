//! Finds stored tools: by a pattern over their names, or by ranking them against a query with BM25.

mod words;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use bm25::{EmbedderBuilder, Tokenizer};

use self::words::Stems;
use super::{Definitions, ToolDefinition};

/// A word of a name counts four times, so repeats must saturate later than with the usual 1.2.
const SATURATION: f32 = 4.0;
/// Below the usual 0.75, because a tool with many parameters is no less likely to be the right one.
const LENGTH_PENALTY: f32 = 0.5;

/// In a list of tools, `*` stands for any run of characters. No tool's name holds one.
pub fn is_pattern(entry: &str) -> bool {
    entry.contains('*')
}

/// Whether `entry`, a name or a pattern, covers `name`.
pub fn covers(entry: &str, name: &str) -> bool {
    let Some((start, rest)) = entry.split_once('*') else { return entry == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}

impl Definitions {
    /// The tools that `entry`, a name or a pattern, covers, in the order of their names.
    pub fn tools_matching<'a>(&'a self, entry: &'a str) -> impl Iterator<Item = &'a Arc<ToolDefinition>> {
        let start = entry.split('*').next().unwrap_or_default();
        let candidates = self.tools.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        let candidates = candidates.take_while(move |(name, _)| name.starts_with(start));
        candidates.filter(move |(name, _)| covers(entry, name)).map(|(_, tool)| tool)
    }

    /// The best `limit` matches among the tools that pass `is_allowed`, best first.
    ///
    /// The first search of a snapshot builds its index, so call this where blocking is allowed.
    pub fn search_tools(
        &self,
        query: &str,
        limit: usize,
        is_allowed: impl Fn(&ToolDefinition) -> bool,
    ) -> Vec<Arc<ToolDefinition>> {
        let index = self.index.0.get_or_init(|| Index::new(self.tools.values().cloned().collect()));
        let mut found: Vec<_> = index.scores(query).filter(|(_, tool)| is_allowed(tool)).collect();
        let best_first = |a: &(f32, &Arc<ToolDefinition>), b: &(f32, &Arc<ToolDefinition>)| {
            b.0.total_cmp(&a.0).then_with(|| a.1.name.cmp(&b.1.name))
        };
        if found.len() > limit {
            found.select_nth_unstable_by(limit, best_first);
            found.truncate(limit);
        }
        found.sort_unstable_by(best_first);
        found.into_iter().map(|(_, tool)| tool.clone()).collect()
    }
}

/// Built on first use. A copy starts empty, because definitions are copied in order to be edited.
#[derive(Default)]
pub struct SearchIndex(OnceLock<Index>);

impl Clone for SearchIndex {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for SearchIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SearchIndex")
    }
}

struct Index {
    /// In the order of their names.
    tools: Vec<Arc<ToolDefinition>>,
    /// For each stem, the tools that have it, with its weight there. The library's own scorer reads the whole of each
    /// matching document once for each word of the query.
    postings: HashMap<String, Vec<(u32, f32)>>,
}

/// Reads text that is already stems, set apart by spaces.
#[derive(Default)]
struct Stemmed;

impl Tokenizer for Stemmed {
    fn tokenize(&self, stems: &str) -> Vec<String> {
        stems.split_terminator(' ').map(str::to_owned).collect()
    }
}

impl bm25::TokenEmbedder for Stemmed {
    type EmbeddingSpace = String;

    fn embed(stem: &str) -> String {
        stem.to_owned()
    }
}

impl Index {
    fn new(tools: Vec<Arc<ToolDefinition>>) -> Self {
        let mut stems = Stems::default();
        let documents: Vec<_> = tools.iter().map(|tool| stems.of_tool(tool)).collect();
        let length: usize = documents.iter().map(|stems| stems.matches(' ').count()).sum();
        let embedder = EmbedderBuilder::<Stemmed, Stemmed>::with_avgdl(length as f32 / tools.len().max(1) as f32);
        let embedder = embedder.k1(SATURATION).b(LENGTH_PENALTY).build();
        let mut postings = HashMap::<_, Vec<_>>::new();
        for (position, document) in (0..).zip(&documents) {
            for stem in embedder.embed(document).0 {
                let holders = postings.entry(stem.index).or_default();
                if holders.last().is_none_or(|(last, _)| *last != position) {
                    holders.push((position, stem.value));
                }
            }
        }
        Self { tools, postings }
    }

    /// The tools that share a word with the query. One that the query names exactly outranks all others.
    fn scores(&self, query: &str) -> impl Iterator<Item = (f32, &Arc<ToolDefinition>)> {
        let mut scores = vec![0.0; self.tools.len()];
        let stems = Stems::default().of_text(query);
        for holders in BTreeSet::from_iter(stems.split(' ')).into_iter().filter_map(|stem| self.postings.get(stem)) {
            let rarity = ((self.tools.len() as f32 + 1.0) / (holders.len() as f32 + 0.5)).ln();
            for (position, weight) in holders {
                scores[*position as usize] += rarity * weight;
            }
        }
        if let Ok(named) = self.tools.binary_search_by(|tool| tool.name.as_str().cmp(query.trim())) {
            scores[named] = f32::INFINITY;
        }
        scores.into_iter().zip(&self.tools).filter(|(score, _)| *score > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn definitions(tools: impl IntoIterator<Item = Value>) -> Definitions {
        let read = |tool: Value| serde_json::from_str::<ToolDefinition>(&tool.to_string()).unwrap();
        let tools = tools.into_iter().map(read).map(|tool| (tool.name.clone(), Arc::new(tool))).collect();
        Definitions { tools, ..Definitions::default() }
    }

    fn names(all: &Definitions, query: &str, limit: usize) -> Vec<String> {
        all.search_tools(query, limit, |_| true).iter().map(|tool| tool.name.clone()).collect()
    }

    #[test]
    fn a_pattern_covers_names_by_its_stars() {
        for (entry, name, covered) in [
            ("shop_*", "shop_refund", true),
            ("shop_*", "workshop_refund", false),
            ("*_order*s", "list_order_items", true),
            ("ab*ba", "aba", false),
            ("*", "x", true),
            ("shop", "shop_refund", false),
        ] {
            assert_eq!(covers(entry, name), covered, "{entry} {name}");
        }
    }

    #[test]
    fn names_descriptions_and_parameters_are_searched_by_their_stems() {
        let postcode =
            json!({"properties": {"to": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"properties": {"postcode": {}}}}});
        let mut all = definitions([
            json!({"name": "refundOrder", "description": "Gives the money back."}),
            json!({"name": "list_orders", "description": "Lists orders, with any refund of each order."}),
            json!({"name": "ship", "parameters": postcode}),
            json!({"name": "tenki", "description": "東京の天気予報"}),
            json!({"name": "do"}),
        ]);
        assert_eq!(names(&all, "I am refunding", 5), ["refundOrder", "list_orders"]);
        assert_eq!(names(&all, "refunds", 1), ["refundOrder"]);
        assert_eq!(names(&all, "postcodes", 5), ["ship"]);
        assert_eq!(names(&all, "明日の天気", 5), ["tenki"]);
        assert_eq!(names(&all, "do", 5), ["do"]);
        assert!(names(&all, "what is the", 5).is_empty() && names(&all, "order", 0).is_empty());
        assert_eq!(all.search_tools("refund", 1, |tool| tool.name.starts_with("list"))[0].name, "list_orders");

        all = all.clone();
        all.tools.remove("ship");
        assert!(names(&all, "postcodes", 5).is_empty());
    }

    #[test]
    #[ignore = "a measurement: run it with --release --nocapture"]
    fn time_a_search_over_5000_tools() {
        let verbs = ["list", "create", "update", "delete", "refund"];
        let all = definitions((0..5000).map(|n| {
            let (verb, noun) = (verbs[n % 5], ["orders", "customers", "invoices", "payments"][n % 4]);
            let parameters = json!({"properties": {"customer_id": {"description": "The customer who placed the order."}}});
            json!({"name": format!("{verb}_{noun}_{n}"), "description": format!("{verb} the {noun} of a shop."), "parameters": parameters})
        }));
        for label in ["The first search, which builds the index,", "A later search"] {
            let started = std::time::Instant::now();
            let found = names(&all, "refund the payments for a customer's order in my shop", 5);
            println!("{label} took {:?}", started.elapsed());
            assert!(found.iter().all(|name| name.starts_with("refund_payments")));
        }
    }

    /// The queries and their labels are MetaTool's.
    #[test]
    fn most_sample_queries_find_their_tool_among_the_first_five() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/tool-search");
        let Ok(tools) = std::fs::read_to_string(folder.join("tools.json")) else { return };
        let tools: HashMap<String, String> = serde_json::from_str(&tools).unwrap();
        let all = definitions(tools.iter().map(|(name, text)| json!({"name": name, "description": text})));
        let queries = std::fs::read_to_string(folder.join("queries.jsonl")).unwrap();
        let is_found = |line: &&str| {
            let case: HashMap<String, String> = serde_json::from_str(line).unwrap();
            names(&all, &case["query"], 5).contains(&case["tool"])
        };
        let (found, asked) = (queries.lines().filter(is_found).count(), queries.lines().count());
        println!("{found} of {asked}");
        assert!(found * 100 >= asked * 63, "{found} of {asked}");
    }
}
