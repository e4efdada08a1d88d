//! The hosts that `NO_PROXY` names. Programs disagree on its syntax, so this takes what curl or Go would take.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Host;

use crate::Origin;

/// `list` has entries between commas or spaces: `*`, a domain with its subdomains, an address or a range. Any but a range
/// may have a port.
pub(crate) fn is_listed(list: &str, origin: &Origin) -> bool {
    list.split([',', ' ', '\t', '\n']).filter(|entry| !entry.is_empty()).any(|entry| covers(entry, origin))
}

fn covers(entry: &str, origin: &Origin) -> bool {
    let host = match entry.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':')) {
        Some((_, port)) if port.parse() != Ok(origin.port()) => return false,
        Some((host, _)) => host,
        None => entry,
    };
    let address = match origin.host() {
        _ if host == "*" => return true,
        Host::Ipv4(address) => IpAddr::from(*address),
        Host::Ipv6(address) => IpAddr::from(*address),
        Host::Domain(name) => {
            let domain = host.trim_start_matches('*').trim_matches('.').to_ascii_lowercase();
            let below = name.trim_end_matches('.').strip_suffix(&domain);
            return below.is_some_and(|below| below.is_empty() || below.ends_with('.'));
        }
    };
    host.trim_matches(['[', ']']).parse() == Ok(address)
        || host.parse::<IpNet>().is_ok_and(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_mean_what_they_mean_to_curl_and_go() {
        for (list, url, expected) in [
            ("*", "https://a.test", true),
            ("b.test, A.Test", "https://api.a.test", true),
            (".a.test", "https://a.test", true),
            ("*.a.test", "https://api.a.test", true),
            ("a.test", "https://ba.test", false),
            ("a.test:8443", "https://a.test:8443", true),
            ("a.test:8443", "https://a.test", false),
            ("192.0.2.0/24", "https://192.0.2.7", true),
            ("2.7", "https://192.0.2.7", false),
            ("2001:db8::1", "https://[2001:db8::1]", true),
            ("[2001:db8::1]:443", "https://[2001:db8::1]", true),
            (",.,", "https://a.test", false),
        ] {
            assert_eq!(is_listed(list, &Origin::parse(url).unwrap()), expected, "{list} for {url}");
        }
    }
}
