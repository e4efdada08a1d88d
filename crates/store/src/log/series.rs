//! The values that every run has, and few runs differ in.

use toolgate_model::{Run, Status};

use crate::db::{Bindings, Value};
use crate::digest::label;

#[derive(Clone)]
pub(crate) struct Series {
    pub id: i64,
    pub status: Status,
    pub key_id: String,
    model: Option<String>,
    flow: Option<String>,
    environment: Option<String>,
}

impl Series {
    pub const INSERT: &str = "INSERT INTO series VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO NOTHING";

    pub fn of(run: &Run, model: Option<&str>) -> Self {
        let [model, flow, environment] =
            [model, run.flow.as_deref(), run.environment.as_deref()].map(|value| value.filter(|text| !text.is_empty()));
        let parts = [Some(run.status.as_str()), Some(&run.key_id), model, flow, environment];
        let id = label(&parts.map(Option::unwrap_or_default));
        let [model, flow, environment] = [model, flow, environment].map(|value| value.map(str::to_owned));
        Self { id, status: run.status, key_id: run.key_id.clone(), model, flow, environment }
    }

    pub fn row(&self) -> [Value<'_>; 8] {
        let (provider, model_name) = self.model.as_deref().and_then(|id| id.split_once('/')).unzip();
        [
            self.id.into(),
            self.status.as_str().into(),
            (&self.key_id).into(),
            self.model.as_ref().into(),
            provider.into(),
            model_name.into(),
            self.flow.as_ref().into(),
            self.environment.as_ref().into(),
        ]
    }
}

pub(crate) struct SeriesFilter<'a> {
    pub status: Option<Status>,
    pub key_id: Option<&'a str>,
    /// An id or a bare name.
    pub model: Option<&'a str>,
    pub provider: Option<&'a str>,
    pub flow: Option<&'a str>,
    pub environment: Option<&'a str>,
}

impl<'a> SeriesFilter<'a> {
    /// The condition on `series s`, unless every series passes.
    pub fn condition(&self, bindings: &mut Bindings<'a>) -> Option<String> {
        let wanted = [
            ("s.status", self.status.map(Status::as_str)),
            ("s.key_id", self.key_id),
            ("s.model, s.model_name", self.model),
            ("s.provider", self.provider),
            ("s.flow", self.flow),
            ("s.environment", self.environment),
        ];
        let terms =
            wanted.into_iter().filter_map(|(columns, value)| Some(format!("{} IN ({columns})", bindings.bind(value?))));
        terms.reduce(|all, term| format!("{all} AND {term}"))
    }
}
