//! An entry in the list of registered callback origins.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use url::Host;

use crate::origin::{Scheme, after_tunnel_scheme, is_localhost, labels, well_formed};
use crate::{Origin, OriginError};

/// Labels under which national registries sell names, as in `co.uk`. The Public Suffix List would not do: it also
/// holds the tunnel and preview hosts that wildcards exist for.
const REGISTRY_LABELS: &[&str] = &[
    "ac", "biz", "co", "com", "edu", "gen", "go", "gob", "gouv", "gov", "govt", "info", "ltd", "me", "mil", "ne",
    "net", "nom", "or", "org", "plc", "sch",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OriginPattern(Pattern);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Pattern {
    Web(WebPattern),
    /// `tunnel://NAME`
    Tunnel(Origin),
    /// `tunnel://*`. It is safe, because a run reaches only its own key's tunnels.
    AnyTunnel,
}

/// `[scheme://][*.]host[:port]`. Without a scheme it matches HTTP and HTTPS, and without a port any port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct WebPattern {
    scheme: Option<Scheme>,
    /// Matches the sub-domains of `host`, at any depth, and not `host` itself.
    wildcard: bool,
    host: Host,
    port: Option<NonZeroU16>,
}

impl OriginPattern {
    pub fn matches(&self, origin: &Origin) -> bool {
        match &self.0 {
            Pattern::Web(pattern) => !origin.is_tunnel() && pattern.matches(origin),
            Pattern::Tunnel(tunnel) => tunnel == origin,
            Pattern::AnyTunnel => origin.is_tunnel(),
        }
    }

    /// Whether the entry names one host.
    pub fn is_exact(&self) -> bool {
        !matches!(self.0, Pattern::AnyTunnel | Pattern::Web(WebPattern { wildcard: true, .. }))
    }
}

impl FromStr for OriginPattern {
    type Err = OriginError;

    fn from_str(text: &str) -> Result<Self, OriginError> {
        // A list pasted from a file may begin with a byte order mark.
        let text = text.trim_start_matches('\u{feff}').trim();
        Ok(Self(match after_tunnel_scheme(text).map(|name| name.strip_suffix('/').unwrap_or(name)) {
            Some("*") => Pattern::AnyTunnel,
            Some(name) => Pattern::Tunnel(Origin::tunnel(name)?),
            None => Pattern::Web(WebPattern::parse(text)?),
        }))
    }
}

impl WebPattern {
    fn matches(&self, origin: &Origin) -> bool {
        let host_matches = match (&self.host, origin.host()) {
            (Host::Domain(parent), Host::Domain(name)) if self.wildcard => {
                name.strip_suffix(parent).is_some_and(|child| child.ends_with('.'))
            }
            (host, other) => host == other,
        };
        host_matches
            && self.scheme.is_none_or(|scheme| scheme == origin.scheme)
            && self.port.is_none_or(|port| port.get() == origin.port())
    }

    fn parse(text: &str) -> Result<Self, OriginError> {
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(Scheme::of_web(scheme)?), rest),
            None => (None, text),
        };
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains(['/', '\\', '?', '#']) {
            return Err(OriginError::Path);
        }
        if authority.contains('@') {
            return Err(OriginError::Userinfo);
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
            _ => (authority, None),
        };
        let (wildcard, host) = parse_host(host)?;
        Ok(Self { scheme, wildcard, host, port: port.map(parse_port).transpose()? })
    }
}

fn parse_port(text: &str) -> Result<NonZeroU16, OriginError> {
    text.parse().ok().filter(|_| !text.starts_with('+')).ok_or(OriginError::Port)
}

fn parse_host(text: &str) -> Result<(bool, Host), OriginError> {
    let parent = text.strip_prefix("*.");
    let name = match parent.unwrap_or(text) {
        "*" => return Err(OriginError::BroadWildcard),
        name if name.contains('*') => return Err(OriginError::MisplacedWildcard),
        name => name,
    };
    let host = well_formed(Host::parse(name).map_err(|_| OriginError::Host)?)?;
    match (parent, &host) {
        (Some(_), Host::Domain(name)) if is_registry(name) => Err(OriginError::BroadWildcard),
        (Some(_), Host::Ipv4(_) | Host::Ipv6(_)) => Err(OriginError::MisplacedWildcard),
        // URL parsers read `5173` as the address 0.0.20.53.
        (None, Host::Ipv4(address)) if address.to_string() != name => Err(OriginError::Number),
        _ => Ok((parent.is_some(), host)),
    }
}

fn is_registry(name: &str) -> bool {
    match labels(name).collect::<Vec<_>>()[..] {
        [_] => !is_localhost(name),
        [label, country] => country.len() == 2 && REGISTRY_LABELS.contains(&label),
        _ => false,
    }
}

impl fmt::Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Pattern::Web(WebPattern { scheme, wildcard, host, port }) => {
                write!(f, "{}{}{host}", scheme.map_or("", Scheme::prefix), if *wildcard { "*." } else { "" })?;
                port.map_or(Ok(()), |port| write!(f, ":{port}"))
            }
            Pattern::Tunnel(origin) => origin.fmt(f),
            Pattern::AnyTunnel => f.write_str("tunnel://*"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_entry_is_normalised() {
        for (text, normal) in [
            ("\u{feff} HTTPS://App.Example.com/ \r", "https://app.example.com"),
            ("https://a.test:443", "https://a.test:443"),
            ("LOCALHOST:5173", "localhost:5173"),
            ("[0::1]", "[::1]"),
            ("http://[::1]:80", "http://[::1]:80"),
            ("*.Bücher.test", "*.xn--bcher-kva.test"),
        ] {
            assert_eq!(text.parse::<OriginPattern>().unwrap().to_string(), normal);
        }
        for text in ["*.ngrok-free.dev", "*.vercel.app", "*.localhost", "*.shop.co.uk", "https://*.ngrok.io:8443"] {
            let pattern: OriginPattern = text.parse().unwrap();
            assert_eq!((pattern.to_string().as_str(), pattern.is_exact()), (text, false));
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (error, texts) in [
            (
                OriginError::BroadWildcard,
                &["*", "https://*", "*:80", "*.*", "*.com", "*.COM.", "*.co.uk", "*.com.au"][..],
            ),
            (OriginError::MisplacedWildcard, &["*a.test", "a.*.test", "*.*.a.test", "pr-*.a.test", "*.0.0.1"]),
            (OriginError::Path, &["https://a.test/x", "a.test?x", "a.test#x", "a.test//", "a.test\\x"]),
            (OriginError::Number, &["5173", "http://3000", "127.1", "0x7f.0.0.1:80"]),
            (OriginError::Userinfo, &["https://me:secret@a.test", "me@a.test"]),
            (OriginError::Scheme, &["ftp://a.test", "://a.test", "*://a.test"]),
            (OriginError::Port, &["a.test:", "a.test:0", "a.test:65536", "a.test:*", "a.test:+80"]),
            (OriginError::Host, &["", "https://", "*.", "a b.test", "a.test,b.test", ".a.test", "::1", "%2A.a.test"]),
        ] {
            for text in texts {
                assert_eq!(text.parse::<OriginPattern>(), Err(error), "{text}");
            }
        }
    }

    #[test]
    fn what_is_given_must_match() {
        for (pattern, matched, unmatched) in [
            (
                "*.x.test",
                "https://a.x.test http://a.b.x.test:81",
                "https://x.test https://evil-x.test http://a.x.test.y",
            ),
            ("https://a.test", "https://A.test https://a.test:8443", "http://a.test https://b.a.test"),
            ("a.test:443", "https://a.test http://a.test:443", "http://a.test"),
            ("localhost:5173", "http://localhost:5173", "http://localhost:5174 http://127.0.0.1:5173"),
            ("[::1]", "http://[0::1]:9", "http://[::2]"),
            ("tunnel://*", "tunnel://ada tunnel://bo", "http://ada"),
            ("TUNNEL://Ada/", "tunnel://ada", "tunnel://bo http://ada"),
            ("ada", "http://ada", "tunnel://ada"),
        ] {
            let pattern: OriginPattern = pattern.parse().unwrap();
            let matches = |origin| pattern.matches(&Origin::parse_callback(origin).unwrap());
            assert!(matched.split(' ').all(matches) && !unmatched.split(' ').any(matches), "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_parses_prints_as_itself(text in r"(https?://|tunnel://)?(\*\.)?(a|Ü|1|\.|\.test|:8|\[::1\]|[*@/#%\\ :。]){0,6}") {
            if let Ok(pattern) = text.parse::<OriginPattern>() {
                prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
            }
            if let Ok(origin) = Origin::parse(&text) {
                prop_assert!(origin.to_string().parse::<OriginPattern>().unwrap().matches(&origin));
                prop_assert_eq!(origin.to_string().parse(), Ok(origin));
            }
        }
    }
}
