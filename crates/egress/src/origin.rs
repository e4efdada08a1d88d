//! A scheme, host and port, parsed once so that nothing is ever compared as text.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

/// Why a text is not an origin or an origin pattern. It never repeats the text, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OriginError {
    #[error("it must start with http:// or https://")]
    Scheme,
    #[error("it must not hold a user name or password")]
    Userinfo,
    #[error("its host must be a domain name, an IPv4 address, or an IPv6 address in brackets")]
    Host,
    #[error("a number is not a host. Write a port as in localhost:5173, or an address as in 127.0.0.1")]
    Number,
    #[error("its port must be a number from 1 to 65535")]
    Port,
    #[error("it must not have a path, query or fragment")]
    Path,
    #[error("a wildcard must be the whole first label of a domain name, as in *.example.com")]
    MisplacedWildcard,
    #[error("the wildcard would match anyone's domain; narrow it, as in *.example.com")]
    BroadWildcard,
    #[error("a tunnel's name is 1 to 63 letters, digits, `-`, `_` or `.`, and starts with a letter or a digit")]
    TunnelName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    Http,
    Https,
    /// Served by `toolgate listen`. The host is the tunnel's name, and is never looked up.
    Tunnel,
}

/// A normalised origin. It prints as `https://app.example.com`, without a default port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub(crate) scheme: Scheme,
    host: Host,
    port: u16,
}

impl Origin {
    /// The origin of an HTTP or HTTPS URL. Spaces around it, and its path, query and fragment, are ignored.
    pub fn parse(text: &str) -> Result<Self, OriginError> {
        let (scheme, _) = text.trim().split_once("://").ok_or(OriginError::Scheme)?;
        Scheme::of_web(scheme)?;
        let url = Url::parse(text.trim()).map_err(|error| match error {
            url::ParseError::InvalidPort => OriginError::Port,
            _ => OriginError::Host,
        })?;
        Self::checked(&url)
    }

    /// Where a caller's tools are: as [`Origin::parse`], or `tunnel://NAME`.
    pub fn parse_callback(text: &str) -> Result<Self, OriginError> {
        match after_tunnel_scheme(text.trim()) {
            Some(rest) => Self::tunnel(rest.split(['/', '?', '#']).next().unwrap_or_default()),
            None => Self::parse(text),
        }
    }

    pub fn tunnel(name: &str) -> Result<Self, OriginError> {
        let fits = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if name.len() > 63 || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(fits) {
            return Err(OriginError::TunnelName);
        }
        Ok(Self { scheme: Scheme::Tunnel, host: Host::Domain(name.to_ascii_lowercase()), port: 0 })
    }

    /// The origin of `url`, or `None` where [`Origin::parse`] would refuse it.
    pub fn of(url: &Url) -> Option<Self> {
        Self::checked(url).ok()
    }

    fn checked(url: &Url) -> Result<Self, OriginError> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(OriginError::Userinfo);
        }
        Self::ignoring_userinfo(url)
    }

    pub(crate) fn ignoring_userinfo(url: &Url) -> Result<Self, OriginError> {
        Ok(Self {
            scheme: Scheme::of_web(url.scheme())?,
            host: well_formed(url.host().ok_or(OriginError::Host)?.to_owned())?,
            port: url.port_or_known_default().filter(|port| *port != 0).ok_or(OriginError::Port)?,
        })
    }

    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::Https
    }

    pub fn is_tunnel(&self) -> bool {
        self.scheme == Scheme::Tunnel
    }

    /// Whether the host is this machine by definition: a loopback address, `localhost` or a name under it.
    pub fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => !self.is_tunnel() && is_localhost(name),
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.to_canonical().is_loopback(),
        }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The host, and the port unless it is the scheme's default.
    pub fn authority(&self) -> String {
        match (self.scheme, self.port) {
            (Scheme::Https, 443) | (Scheme::Http, 80) | (Scheme::Tunnel, _) => self.host.to_string(),
            (_, port) => format!("{}:{port}", self.host),
        }
    }
}

impl FromStr for Origin {
    type Err = OriginError;

    fn from_str(text: &str) -> Result<Self, OriginError> {
        Self::parse(text)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.scheme.prefix(), self.authority())
    }
}

impl Scheme {
    pub fn of_web(name: &str) -> Result<Self, OriginError> {
        let mut known = [("https", Self::Https), ("http", Self::Http)].into_iter();
        known.find(|(known, _)| name.eq_ignore_ascii_case(known)).map(|(_, scheme)| scheme).ok_or(OriginError::Scheme)
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Http => "http://",
            Self::Https => "https://",
            Self::Tunnel => "tunnel://",
        }
    }
}

pub(crate) fn after_tunnel_scheme(text: &str) -> Option<&str> {
    text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("tunnel")).map(|(_, rest)| rest)
}

/// RFC 6761 reserves these names for loopback.
pub(crate) fn is_localhost(name: &str) -> bool {
    labels(name).next_back() == Some("localhost")
}

pub(crate) fn labels(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.strip_suffix('.').unwrap_or(name).split('.')
}

/// The URL standard lets through names that DNS cannot hold, such as `a,b`, `*.b` and `a..b`.
pub(crate) fn well_formed(host: Host) -> Result<Host, OriginError> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    match &host {
        Host::Domain(name) if name.len() > 254 || !labels(name).all(is_label) => Err(OriginError::Host),
        _ => Ok(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_normalised() {
        for (text, origin) in [
            (" HTTPS://App.Example.test:443/a?b#c\r\n", "https://app.example.test"),
            ("http://a.test:443", "http://a.test:443"),
            ("http://[0:0::1]:80/", "http://[::1]"),
            ("http://0x7f.1:81", "http://127.0.0.1:81"),
            ("https://bücher.test", "https://xn--bcher-kva.test"),
            ("https://other.test#.shop.test", "https://other.test"),
            ("https://other.test\\@a.shop.test", "https://other.test"),
        ] {
            assert_eq!(Origin::parse(text).unwrap().to_string(), origin);
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (error, texts) in [
            (OriginError::Scheme, &["", "a.test", "localhost:5173", "ftp://a.test", "https:a.test", "//a.test"][..]),
            (OriginError::Userinfo, &["https://a.shop.test@other.test", "https://:secret@a.test"]),
            (OriginError::Host, &["https://", "https://*.a.test", "https://.a.test", "http://a.test,http://b.test"]),
            (OriginError::Port, &["http://a.test:0", "http://a.test:65536", "http://a.test:x"]),
        ] {
            for text in texts {
                assert_eq!(Origin::parse(text), Err(error), "{text}");
            }
        }
    }

    #[test]
    fn only_a_callback_may_be_a_tunnel() {
        assert_eq!(Origin::parse_callback(" Tunnel://Ada.1/x?y ").unwrap().to_string(), "tunnel://ada.1");
        assert_eq!(Origin::parse("tunnel://ada"), Err(OriginError::Scheme));
        assert!(!Origin::tunnel("localhost").unwrap().is_loopback());
        for name in ["", "*", "..", "ada:80", "me@ada", "a b", "é", &"a".repeat(64)] {
            assert_eq!(Origin::parse_callback(&format!("tunnel://{name}")), Err(OriginError::TunnelName), "{name}");
        }
    }

    #[test]
    fn loopback_is_known_without_a_look_up() {
        let is_loopback = |host| Origin::parse(&format!("http://{host}")).unwrap().is_loopback();
        assert!(
            ["localhost", "A.b.LOCALHOST.", "127.1.2.3", "[::1]", "[::ffff:127.0.0.1]"].into_iter().all(is_loopback)
        );
        assert!(!["localhost.test", "notlocalhost", "127.0.0.1.test", "0.0.0.0"].into_iter().any(is_loopback));
    }
}
