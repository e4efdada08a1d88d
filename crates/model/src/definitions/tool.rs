//! A tool that the gateway runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::json::{Json, null_as_default};
use toolgate_wire::{Error, Tool};

use super::secret::may_be_credential;
use super::{Imported, Secret, Selector, Serialization, Template, ToolUrl, check_name, check_schema};
use crate::Approver;
use crate::validator::Validator;

pub type SecretMap = BTreeMap<String, Secret>;

/// serde's own message would quote a secret that was written in place of the map.
fn unquoted<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    null_as_default(input).map_err(|_| serde::de::Error::custom("expected an object whose values are strings or null"))
}

/// The placeholders that the gateway fills itself.
pub const RUN_PLACEHOLDERS: [&str; 3] = ["run.id", "run.customerId", "call.id"];

const DEFAULT_WAIT: Duration = Duration::from_hours(24);

/// Headers that frame a request, or that the gateway sets.
const RESERVED_HEADERS: [&str; 8] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "x-shuttle-run-id",
    "x-shuttle-tool-call-id",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ToolDefinition {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub tool_type: ToolType,
    /// A JSON Schema. Arguments are checked against it before any call is placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Json>,
    /// Relative for a tool that the caller's app serves. It may hold `[[name]]` placeholders.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_url: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub method: Method,
    #[serde(deserialize_with = "unquoted")]
    pub headers: SecretMap,
    #[serde(deserialize_with = "unquoted")]
    pub secret_query: SecretMap,
    /// Values may hold placeholders. `Content-Type` chooses how the body is written.
    #[serde(deserialize_with = "null_as_default")]
    pub public_headers: BTreeMap<String, String>,
    /// Fixed fields, sent beside the model's arguments, or else the whole body. Strings may hold placeholders.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Json>,
    /// How lists and objects are written in a URL, a header or a form, by the name of the argument or placeholder.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub styles: BTreeMap<String, Serialization>,
    /// The header that carries the callback token, if not `X-Tool-Token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_token_header: Option<String>,
    /// What precedes the token in that header, such as `Bearer`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_token_scheme: Option<String>,
    /// Statuses beside 2xx whose response is a result, not a failure.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub accept_statuses: Vec<u16>,
    /// A JSONPath. The model gets only that part of a JSON result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select: Option<String>,
    /// A longer result reaches the model as its start. The default is a quarter of the model's context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_result_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u32>,
    /// Each call waits until it is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approver>,
    /// The endpoint may answer 202, and deliver the result later.
    #[serde(rename = "async", deserialize_with = "null_as_default", skip_serializing_if = "std::ops::Not::not")]
    pub is_async: bool,
    /// How long a call waits for a decision or a result. The default is 24 hours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    #[serde(deserialize_with = "null_as_default")]
    pub environment_overrides: BTreeMap<String, Override>,
    /// For an `mcp` tool, its name on the server, if that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_name: Option<String>,
    /// For an `agent` tool, the flow that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
}

/// What differs in one environment. Each field that is given replaces the tool's own, whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Override {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "unquoted")]
    pub headers: Option<SecretMap>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "unquoted")]
    pub secret_query: Option<SecretMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approver>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum ToolType {
    #[default]
    External,
    Mcp,
    Agent,
}

impl TryFrom<String> for ToolType {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match &*name.trim().to_ascii_lowercase() {
            "external" => Ok(Self::External),
            "mcp" => Ok(Self::Mcp),
            "agent" => Ok(Self::Agent),
            _ => Err("expected `external`, `mcp` or `agent`"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE", try_from = "String")]
pub enum Method {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl TryFrom<String> for Method {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let all = [Self::Get, Self::Post, Self::Put, Self::Patch, Self::Delete];
        let named = all.into_iter().find(|method| method.http().as_str().eq_ignore_ascii_case(name.trim()));
        named.ok_or("expected `GET`, `POST`, `PUT`, `PATCH` or `DELETE`")
    }
}

impl Method {
    pub fn http(self) -> http::Method {
        match self {
            Self::Get => http::Method::GET,
            Self::Post => http::Method::POST,
            Self::Put => http::Method::PUT,
            Self::Patch => http::Method::PATCH,
            Self::Delete => http::Method::DELETE,
        }
    }
}

impl ToolDefinition {
    /// The tool as the model sees it.
    pub fn declaration(&self) -> Tool {
        let description = self.description.as_deref().map(Into::into);
        Tool { name: self.name.as_str().into(), description, parameters: self.parameters.clone(), ..Tool::default() }
    }

    /// The placeholders in its URL, public headers and body.
    pub fn placeholders(&self, environment: Option<&str>) -> impl Iterator<Item = &str> {
        let bound = environment.and_then(|name| self.environment_overrides.get(name)?.web_url.as_deref());
        let headers = self.public_headers.values().map(String::as_str);
        let texts =
            bound.or(self.web_url.as_deref()).into_iter().chain(headers).chain(self.body.as_ref().map(Json::as_str));
        // The body is read as text, where `[[true]]` may be a list in a list.
        texts.flat_map(|text| Template(text).placeholders()).filter(|name| !matches!(*name, "true" | "false" | "null"))
    }

    /// Who must approve a call in this environment, if anyone must.
    pub fn approver(&self, environment: Option<&str>) -> Option<Approver> {
        environment.and_then(|name| self.environment_overrides.get(name)?.approval).or(self.approval)
    }

    pub fn wait(&self) -> Duration {
        self.wait_ms.map_or(DEFAULT_WAIT, Duration::from_millis)
    }

    /// Whether a call can write or wait, so that a run must not simply be started again.
    pub fn may_act(&self, environment: Option<&str>) -> bool {
        let only_reads = self.tool_type == ToolType::External && self.method == Method::Get;
        !only_reads || self.is_async || self.approver(environment).is_some()
    }

    /// Every secret, by the path of its field.
    pub fn secrets_mut(&mut self) -> impl Iterator<Item = (String, &mut Secret)> {
        let own =
            [("headers".to_owned(), Some(&mut self.headers)), ("secretQuery".to_owned(), Some(&mut self.secret_query))];
        let overridden = self.environment_overrides.iter_mut().flat_map(|(environment, replaced)| {
            [("headers", replaced.headers.as_mut()), ("secretQuery", replaced.secret_query.as_mut())]
                .map(|(field, secrets)| (format!("environmentOverrides.{environment}.{field}"), secrets))
        });
        own.into_iter().chain(overridden).flat_map(|(field, secrets)| {
            secrets.into_iter().flatten().map(move |(name, secret)| (format!("{field}.{name}"), secret))
        })
    }

    /// The values to mask if an endpoint echoes them.
    pub fn secret_values(&self) -> impl Iterator<Item = &str> {
        let overridden =
            self.environment_overrides.values().flat_map(|other| other.headers.iter().chain(&other.secret_query));
        [&self.headers, &self.secret_query]
            .into_iter()
            .chain(overridden)
            .flatten()
            .filter(|(name, _)| may_be_credential(name))
            .filter_map(|(_, secret)| secret.expose())
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        check_name("name", &self.name)?;
        let is_agent = self.tool_type == ToolType::Agent;
        let is_external = self.tool_type == ToolType::External;
        for (field, given, applies, required) in [
            ("body", self.body.is_some(), is_external, false),
            ("acceptStatuses", !self.accept_statuses.is_empty(), is_external, false),
            ("styles", !self.styles.is_empty(), !is_agent, false),
            ("webUrl", self.web_url.is_some(), !is_agent, !is_agent),
            ("async", self.is_async, self.tool_type == ToolType::External, false),
            ("flow", self.flow.is_some(), is_agent, is_agent),
            ("remoteName", self.remote_name.is_some(), self.tool_type == ToolType::Mcp, false),
            ("environmentOverrides", !self.environment_overrides.is_empty(), !is_agent, false),
        ] {
            match given {
                true if !applies => return Err(Error::invalid(field, "this type of tool has no use for it")),
                false if required => return Err(Error::invalid(field, "it is required for this type of tool")),
                _ => {}
            }
        }
        if let Some(schema) = &self.parameters {
            self.check_arguments_arrive(&*check_schema("parameters", schema)?)?;
        }
        if self.wait_ms == Some(0) {
            return Err(Error::invalid("waitMs", "it must be at least 1"));
        }
        if self.timeout_ms == Some(0) {
            return Err(Error::invalid("timeoutMs", "it must be at least 1"));
        }
        self.check_result_settings()?;
        if self.callback_token_scheme.as_ref().is_some_and(|scheme| HeaderName::try_from(scheme).is_err()) {
            return Err(Error::invalid("callbackTokenScheme", "it must be one word, such as `Bearer`"));
        }
        if let Some(name) = &self.callback_token_header {
            check_header("callbackTokenHeader", name, None)?;
        }
        let mut public_names = BTreeSet::new();
        for (name, value) in &self.public_headers {
            check_header("publicHeaders", name, Some(value))?;
            check_unrepeated("publicHeaders", name, &mut public_names)?;
        }
        let overridden = self.environment_overrides.iter().map(|(environment, other)| {
            (format!("environmentOverrides.{environment}."), &other.web_url, other.headers.as_ref())
        });
        for (prefix, url, headers) in
            [(String::new(), &self.web_url, Some(&self.headers))].into_iter().chain(overridden)
        {
            if let Some(url) = url {
                ToolUrl::parse(url).map_err(|problem| Error::invalid(format!("{prefix}webUrl"), problem))?;
            }
            let mut names = public_names.clone();
            for (name, secret) in headers.into_iter().flatten() {
                let field = format!("{prefix}headers.{name}");
                check_header(&field, name, secret.expose())?;
                check_unrepeated(&field, name, &mut names)?;
            }
        }
        Ok(())
    }

    fn check_result_settings(&self) -> Result<(), Error> {
        if let Some(status) = self.accept_statuses.iter().find(|status| !(200..600).contains(*status)) {
            return Err(Error::invalid("acceptStatuses", format!("{status} is not a status from 200 to 599")));
        }
        if self.max_result_bytes == Some(0) {
            return Err(Error::invalid("maxResultBytes", "it must be at least 1"));
        }
        let selector = self.select.as_deref().map(Selector::parse).transpose();
        selector.map(drop).map_err(|problem| Error::invalid("select", problem))
    }

    /// Catches mistakes that leave a definition valid, but its endpoint without the arguments that it should get.
    fn check_arguments_arrive(&self, schema: &Validator) -> Result<(), Error> {
        if !schema.allows_objects() {
            return Err(Error::invalid("parameters", r#"arguments are always an object, so write "type": "object""#));
        }
        if schema.is_bare_properties() {
            let problem = r#"it is a JSON Schema, so put the arguments under `properties`, beside "type": "object""#;
            return Err(Error::invalid("parameters", problem));
        }
        let parts = self.web_url.iter().flat_map(|url| url.trim().split(['/', '?', '&', '=']));
        let mut names = parts.filter(|part| part.starts_with(['{', ':'])).map(|it| it.trim_matches(['{', '}', ':']));
        match names.find(|name| schema.declares(name)) {
            Some(name) => Err(Error::invalid("webUrl", format!("write a placeholder as [[{name}]]"))),
            None => Ok(()),
        }
    }

    /// Fills each `null` from the stored tool, unless that would send the value somewhere new.
    pub(super) fn settle_secrets(&mut self, stored: Option<&Self>) -> Result<(), Error> {
        let mut stored = stored.cloned().unwrap_or_default();
        let stored: BTreeMap<_, _> = stored.secrets_mut().collect();
        let addresses = self.clone();
        for (field, secret) in self.secrets_mut() {
            let origins = addresses.origins_of(&field);
            match stored.get(&field) {
                Some(kept) if secret.value.is_none() && origins.is_subset(&kept.origins) => secret.clone_from(kept),
                _ if secret.value.is_some() => secret.origins = origins,
                Some(_) => {
                    return Err(Error::invalid(field, "the URL now names another host, so give the value again"));
                }
                None => return Err(Error::invalid(field, "no value is stored yet, so give one")),
            }
        }
        Ok(())
    }

    /// The origins written in the URLs that the secret at `field` goes with.
    fn origins_of(&self, field: &str) -> BTreeSet<String> {
        let (is_header, is_query) = (field.starts_with("headers."), field.starts_with("secretQuery."));
        let overrides = self.environment_overrides.iter().filter(|(environment, other)| {
            let inherits = (is_header && other.headers.is_none()) || (is_query && other.secret_query.is_none());
            inherits || field.starts_with(&format!("environmentOverrides.{environment}."))
        });
        let own = self.web_url.as_ref().filter(|_| is_header || is_query);
        let urls = overrides.filter_map(|(_, other)| other.web_url.as_ref().or(self.web_url.as_ref())).chain(own);
        urls.filter_map(|url| ToolUrl::parse(url).ok()?.origin).map(|origin| origin.to_string()).collect()
    }
}

fn check_unrepeated(field: &str, name: &str, earlier: &mut BTreeSet<String>) -> Result<(), Error> {
    if earlier.insert(name.to_ascii_lowercase()) {
        return Ok(());
    }
    Err(Error::invalid(field, format!("the tool already has a header named `{name}`. Letter case does not count")))
}

fn check_header(field: &str, name: &str, value: Option<&str>) -> Result<(), Error> {
    let problem = match HeaderName::try_from(name) {
        Err(_) => format!("{name:?} is not a header name"),
        Ok(parsed) if RESERVED_HEADERS.contains(&parsed.as_str()) => format!("the gateway sets `{name}` itself"),
        Ok(_) if value.is_some_and(|value| HeaderValue::from_str(value).is_err()) => {
            format!("the value of `{name}` holds a line break or a character that is not ASCII")
        }
        Ok(_) => return Ok(()),
    };
    Err(Error::invalid(field, problem))
}
