//! One metric with its series, and Prometheus's text format for it.

use std::fmt::{self, Display, Formatter};

use foldhash::HashMap;

/// Labels come from the catalog and the definitions. This holds even if an admin keeps making new ones.
const MAX_SERIES: usize = 2000;
const OVERFLOW: &str = "overflow=\"true\"";
/// In milliseconds, from a local tool to a run's usual limit.
const BUCKETS: [u64; 14] = [5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 30_000, 60_000, 120_000, 600_000];

/// Labels as they are written between the braces. The buffer is reused, so that counting allocates nothing.
#[derive(Default)]
pub struct Labels(String);

impl Labels {
    pub fn of(&mut self, pairs: &[(&str, &str)]) -> &str {
        self.0.clear();
        for (name, value) in pairs {
            self.0.extend([if self.0.is_empty() { "" } else { "," }, name, "=\""]);
            match value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
                true => self.0.push_str(&value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")),
                false => self.0.push_str(value),
            }
            self.0.push('"');
        }
        &self.0
    }
}

pub trait Sample: Default {
    const TYPE: &str;
    type Amount;

    fn add(&mut self, amount: Self::Amount);
    fn write(&self, name: &str, labels: &str, out: &mut Formatter<'_>) -> fmt::Result;
}

#[derive(Clone, Default)]
pub struct Counter(f64);

impl Sample for Counter {
    const TYPE: &str = "counter";
    type Amount = f64;

    fn add(&mut self, amount: f64) {
        self.0 += amount;
    }

    fn write(&self, name: &str, labels: &str, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{name}{{{labels}}} {}", self.0)
    }
}

/// Takes milliseconds and shows seconds.
#[derive(Clone, Default)]
pub struct Histogram {
    counts: [u64; BUCKETS.len() + 1],
    sum: u64,
}

impl Sample for Histogram {
    const TYPE: &str = "histogram";
    type Amount = u64;

    fn add(&mut self, milliseconds: u64) {
        self.counts[BUCKETS.partition_point(|bound| *bound < milliseconds)] += 1;
        self.sum += milliseconds;
    }

    fn write(&self, name: &str, labels: &str, out: &mut Formatter<'_>) -> fmt::Result {
        let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;
        let bounds = BUCKETS.iter().map(|bound| seconds(*bound).to_string()).chain(["+Inf".to_owned()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(self.counts) {
            total += count;
            writeln!(out, "{name}_bucket{{{labels},le=\"{bound}\"}} {total}")?;
        }
        writeln!(out, "{name}_sum{{{labels}}} {}\n{name}_count{{{labels}}} {total}", seconds(self.sum))
    }
}

#[derive(Clone)]
pub struct Family<S> {
    name: &'static str,
    help: &'static str,
    series: HashMap<Box<str>, S>,
}

impl<S: Sample> Family<S> {
    pub fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, series: HashMap::default() }
    }

    pub fn add(&mut self, labels: &str, amount: S::Amount) {
        if let Some(sample) = self.series.get_mut(labels) {
            return sample.add(amount);
        }
        let labels = if self.series.len() < MAX_SERIES { labels } else { OVERFLOW };
        self.series.entry(labels.into()).or_default().add(amount);
    }
}

impl<S: Sample> Display for Family<S> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&heading(self.name, S::TYPE, self.help))?;
        let mut series: Vec<_> = self.series.iter().collect();
        series.sort_unstable_by_key(|(labels, _)| *labels);
        series.into_iter().try_for_each(|(labels, sample)| sample.write(self.name, labels, out))
    }
}

pub fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_stay_text_and_series_are_capped() {
        let (mut family, mut labels) = (Family::<Counter>::new("calls", ""), Labels::default());
        family.add(labels.of(&[("a", "\"\\\n"), ("b", "")]), 1.5);
        (0..MAX_SERIES + 9).for_each(|index| family.add(labels.of(&[("a", &index.to_string())]), 1.0));
        let text = family.to_string();
        assert!(text.contains(r#"calls{a="\"\\\n",b=""} 1.5"#) && text.contains(r#"calls{overflow="true"} 10"#));
        assert_eq!(text.lines().count(), 2 + MAX_SERIES + 1);
    }

    #[test]
    fn buckets_include_their_bound_and_accumulate() {
        let mut family = Family::<Histogram>::new("t", "");
        [5, 6, 700_000].into_iter().for_each(|milliseconds| family.add("a", milliseconds));
        for line in ["\"0.005\"} 1\n", "\"600\"} 2\n", "\"+Inf\"} 3\n", "t_sum{a} 700.011\n", "t_count{a} 3\n"] {
            assert!(family.to_string().contains(line), "{line} in {family}");
        }
    }
}
