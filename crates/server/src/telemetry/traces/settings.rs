//! The standard `OTEL_*` variables. No message quotes a value, since a URL or a header may hold a secret.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use toolgate_model::Trace;

use super::otlp::Encoding;

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Settings {
    pub endpoint: Uri,
    pub headers: HeaderMap,
    pub encoding: Encoding,
    pub timeout: Duration,
    pub resource: Vec<(String, String)>,
    pub sampler: Sampler,
}

impl Settings {
    /// `None` unless an endpoint is set: there is no default one.
    pub fn read(env: Env<'_>) -> Result<Option<Self>, String> {
        let is = |name, value: &str| env(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
        let otlp =
            |name| env(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(env(&format!("OTEL_EXPORTER_OTLP_{name}")));
        let under_base = || Some(format!("{}/v1/traces", env("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')));
        let endpoint = env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(under_base);
        let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = endpoint.filter(|_| !is_off) else { return Ok(None) };

        let is_usable = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
        };
        let endpoint = endpoint.parse().ok().filter(is_usable);
        let endpoint = endpoint.ok_or("the OTLP endpoint must be an http or https URL, without a user or password")?;
        let encoding = match otlp("PROTOCOL").map(|protocol| protocol.to_lowercase()).as_deref() {
            None | Some("http/protobuf") => Encoding::Protobuf,
            Some("http/json") => Encoding::Json,
            Some(_) => return Err("the OTLP protocol must be http/protobuf or http/json (usually port 4318)".into()),
        };
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers = pairs(otlp("HEADERS")).and_then(|pairs| pairs.into_iter().map(header).collect());
        let timeout = otlp("TIMEOUT").map_or(Ok(10_000), |milliseconds| milliseconds.parse());
        Ok(Some(Self {
            endpoint,
            headers: headers.ok_or("the OTLP headers must look like name=value,name=value")?,
            encoding,
            timeout: Duration::from_millis(timeout.map_err(|_| "the OTLP time-out must be in milliseconds")?),
            resource: resource(env).ok_or("OTEL_RESOURCE_ATTRIBUTES must look like name=value,name=value")?,
            sampler: Sampler::read(env)?,
        }))
    }
}

fn resource(env: Env<'_>) -> Option<Vec<(String, String)>> {
    let defaults = [("service.name", "toolgate"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let defaults = defaults.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
    let name = env("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
    let last_wins = defaults.chain(pairs(env("OTEL_RESOURCE_ATTRIBUTES"))?).chain(name);
    Some(std::collections::BTreeMap::from_iter(last_wins).into_iter().collect())
}

fn pairs(list: Option<String>) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pair = |pair: &str| pair.split_once('=').map(|(name, value)| (decode(name), decode(value)));
    list.unwrap_or_default().split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect()
}

#[derive(Clone, Copy)]
pub struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl Sampler {
    fn read(env: Env<'_>) -> Result<Self, String> {
        let name = env("OTEL_TRACES_SAMPLER").map_or("parentbased_always_on".into(), |name| name.to_lowercase());
        let own = name.strip_prefix("parentbased_");
        let ratio = match own.unwrap_or(&name) {
            "always_on" => Some(1.0),
            "always_off" => Some(0.0),
            "traceidratio" => env("OTEL_TRACES_SAMPLER_ARG").map_or(Some(1.0), |ratio| ratio.parse().ok()),
            _ => return Err("OTEL_TRACES_SAMPLER must be [parentbased_]always_on, always_off or traceidratio".into()),
        };
        let ratio =
            ratio.filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or("OTEL_TRACES_SAMPLER_ARG goes from 0 to 1")?;
        Ok(Self { follows_parent: own.is_some(), ratio })
    }

    pub fn keeps(self, trace: &Trace) -> bool {
        match trace.parent {
            Some(_) if self.follows_parent => trace.sampled,
            // The last bytes of an id are the ones that the standard has random.
            _ => f64::from(trace.id as u32) < self.ratio * 2f64.powi(32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(set: &[(&str, &str)]) -> Result<Option<Settings>, String> {
        let suffix_of = |name: &str, suffix: &str| name.strip_prefix("OTEL_") == Some(suffix);
        Settings::read(&|name| set.iter().find(|pair| suffix_of(name, pair.0)).map(|pair| pair.1.to_owned()))
    }

    #[test]
    fn variables_mean_what_the_standard_says() {
        let base = ("EXPORTER_OTLP_ENDPOINT", "http://collector.test/otlp/");
        assert!(read(&[]).unwrap().is_none() && read(&[base, ("SDK_DISABLED", "TRUE")]).unwrap().is_none());
        assert!(read(&[base, ("EXPORTER_OTLP_PROTOCOL", "grpc")]).is_err());
        let usual = read(&[base, ("EXPORTER_OTLP_HEADERS", "a=Basic%20x==, b=2")]).unwrap().unwrap();
        assert_eq!((usual.endpoint.path(), usual.headers["a"].as_bytes()), ("/otlp/v1/traces", &b"Basic x=="[..]));

        let exact = ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://collector.test/in");
        let half = [base, exact, ("TRACES_SAMPLER", "parentbased_traceidratio"), ("TRACES_SAMPLER_ARG", "0.5")];
        let Settings { endpoint, sampler, .. } = read(&half).unwrap().unwrap();
        let keeps = |id: u32, parent| sampler.keeps(&Trace { id: id.into(), parent, ..Trace::start() });
        assert_eq!(endpoint.path(), "/in");
        assert_eq!([keeps(1, None), keeps(u32::MAX, None), keeps(u32::MAX, Some(1))], [true, false, true]);
    }
}
