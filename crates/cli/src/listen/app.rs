//! The listener's requests to the developer's app. Whatever the gateway says, they go to `--to` and nowhere else.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{Method, Request, Response, Uri};
use toolgate_egress::{Body, Guarded, Origin, Policy, Reach, SendError};
use toolgate_server::tunnels::protocol::Call;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

pub struct App {
    pub origin: Origin,
    /// It follows no redirect, and sends only a `GET` twice.
    client: Guarded,
}

impl App {
    pub fn new(origin: Origin) -> Self {
        // The user named the host, so any address will do.
        let allow = ["0.0.0.0/0", "::/0"].into_iter().filter_map(|range| range.parse().ok()).collect();
        Self { origin, client: Guarded::new(Policy { dev: true, allow }, CONNECT_TIMEOUT) }
    }

    pub async fn send(&self, call: Call) -> Result<Response<Body>, SendError> {
        let invalid = || SendError::Connect(format!("{}: the call is not a request for a path", self.origin));
        self.client.send(Reach::Operator, request(&self.origin, call).ok_or_else(invalid)?).await
    }
}

fn request(origin: &Origin, call: Call) -> Option<Request<Bytes>> {
    let path = Some(call.path).filter(|path| path.starts_with('/'))?;
    let scheme = if origin.is_https() { "https" } else { "http" };
    let mut request = Request::new(call.body.0);
    *request.uri_mut() =
        Uri::builder().scheme(scheme).authority(origin.authority()).path_and_query(path).build().ok()?;
    *request.method_mut() = METHODS.into_iter().find(|method| method.as_str() == call.method)?;
    *request.headers_mut() = call.headers.parse()?;
    // With these, a server that hosts several apps could be steered to another.
    for name in [HOST, CONNECTION, UPGRADE] {
        request.headers_mut().remove(name);
    }
    Some(request)
}

/// `--to`: an origin, a host with its port, or a port on this machine.
pub fn parse_origin(text: &str) -> Result<Origin, String> {
    let url = match text.trim() {
        port if port.parse::<u16>().is_ok() => format!("http://localhost:{port}"),
        url if url.contains("://") => url.to_owned(),
        authority => format!("http://{authority}"),
    };
    let origin = Origin::parse(&url).map_err(|cause| cause.to_string())?;
    if url.trim_end_matches('/').split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '\\', '?', '#'])) {
        return Err(format!("give only the origin, {origin}. The path belongs in each tool's `webUrl`"));
    }
    Ok(origin)
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, HeaderValue};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn build(method: &str, path: &str) -> Option<Request<Bytes>> {
        let headers = HeaderMap::from_iter([(HOST, HeaderValue::from_static("other.test"))]);
        let (tool, method, path, headers) = (String::new(), method.into(), path.into(), (&headers).into());
        let call = Call { id: 1, tool, method, path, headers, body: Default::default(), timeout_ms: 1 };
        request(&parse_origin("3000").unwrap(), call)
    }

    #[test]
    fn only_an_ordinary_request_for_a_path_is_built() {
        assert_eq!(build("POST", "/a?b=c").unwrap().uri(), "http://localhost:3000/a?b=c");
        for path in ["http://other.test/", "@other.test/", ".other.test/", ":81/", "*", "", "/a b", "/a\r\nHost: b"] {
            assert!(build("GET", path).is_none(), "{path}");
        }
        assert!(build("CONNECT", "/").is_none());
    }

    #[test]
    fn the_target_is_an_origin() {
        for text in ["3000", "localhost:3000", " http://LOCALHOST:3000/ "] {
            assert_eq!(parse_origin(text).unwrap().to_string(), "http://localhost:3000");
        }
        for text in ["http://localhost:3000/api", "localhost:3000?a", "tunnel://ada", "0", ""] {
            assert!(parse_origin(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_path_or_header_changes_the_host(path in r"(/|\\|@|:|\.\.|\?|#|%2f|other\.test|http://|\r\n| ){0,8}") {
            if let Some(request) = build("GET", &path) {
                prop_assert_eq!(Origin::parse(&request.uri().to_string()).ok(), parse_origin("3000").ok());
                prop_assert!(request.headers().is_empty());
            }
        }
    }
}
