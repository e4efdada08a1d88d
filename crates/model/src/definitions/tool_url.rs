//! A tool's `webUrl`, taken apart.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use toolgate_egress::Origin;

use super::{Segment, Template};

/// What to escape in a value, so that it cannot end its path segment or its query pair.
pub const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Placeholders can stand only in the path and in query values, so no value can move a call to another host.
#[derive(Clone, Debug)]
pub struct ToolUrl<'a> {
    /// `None` for a relative URL, which the caller's app serves.
    pub origin: Option<Origin>,
    pub path: &'a str,
    query: &'a str,
}

impl<'a> ToolUrl<'a> {
    /// An error never quotes the URL, which may hold a password.
    pub fn parse(url: &'a str) -> Result<Self, String> {
        let url = url.trim();
        if url.contains(|c: char| c.is_control() || matches!(c, '\\' | '#')) {
            return Err("it may not hold `#`, a backslash or a control character".into());
        }
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (origin, path) = match address.find("://") {
            _ if address.starts_with("//") => return Err("a relative URL starts with one `/`, not two".into()),
            _ if address.starts_with('/') => (None, address),
            Some(scheme) => {
                let host = scheme + "://".len();
                let (origin, path) =
                    address.split_at(address[host..].find('/').map_or(address.len(), |end| host + end));
                if origin.contains("[[") {
                    return Err("a placeholder may stand in the path or the query, but not in the host".into());
                }
                if origin.contains('@') {
                    return Err("it may not hold a user name or password. Put them in `headers`".into());
                }
                (Some(Origin::parse(origin).map_err(|cause| cause.to_string())?), path)
            }
            None => return Err("start with `https://`, or with `/` for a tool that the caller's app serves".into()),
        };
        let parsed = Self { origin, path, query };
        if path.split('/').any(|segment| matches!(&*segment.to_ascii_lowercase().replace("%2e", "."), "." | "..")) {
            return Err("its path may not hold `.` or `..`".into());
        }
        if parsed.pairs().any(|(key, _)| Template(key).any(|segment| matches!(segment, Segment::Placeholder(_)))) {
            return Err("a placeholder may be a query's value, but not its key".into());
        }
        Ok(parsed)
    }

    pub fn path_and_query(&self) -> String {
        [self.path, if self.query.is_empty() { "" } else { "?" }, self.query].concat()
    }

    /// The query's keys and values, as written.
    pub fn pairs(&self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> + use<'a> {
        let pairs = self.query.split('&').filter(|pair| !pair.is_empty());
        pairs.map(|pair| pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_could_name_another_host_or_path_is_refused() {
        for url in [
            "//other.test/x",
            "/\\other.test",
            "other.test/x",
            "https://[[tenant]].shop.test/x",
            "https://shop.test[[path]]",
            "https://a.shop.test@other.test/",
            "ftp://shop.test/x",
            "/a/%2E./b",
            "/a?[[key]]=1",
            "",
        ] {
            assert!(ToolUrl::parse(url).is_err(), "{url}");
        }
        assert!(ToolUrl::parse(" /go?to=https://shop.test/[[page]] ").unwrap().origin.is_none());
    }
}
