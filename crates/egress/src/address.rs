//! What kind of address an IP address is, after the IANA special-purpose registries.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use AddressKind::*;

/// The reason why an address is, or is not, public.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    Public,
    Loopback,
    Private,
    LinkLocal,
    /// Carrier-grade NAT.
    Shared,
    Multicast,
    Documentation,
    Benchmarking,
    Reserved,
    /// Where a cloud hands out the machine's own credentials.
    Metadata,
}

impl fmt::Display for AddressKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Public => "public",
            Loopback => "loopback",
            Private => "private",
            LinkLocal => "link-local",
            Shared => "shared (carrier-grade NAT)",
            Multicast => "multicast",
            Documentation => "documentation",
            Benchmarking => "benchmarking",
            Reserved => "reserved",
            Metadata => "cloud metadata",
        })
    }
}

/// Classifies an address. An IPv6 address that carries an IPv4 one is judged by what it carries.
pub fn classify(address: IpAddr) -> AddressKind {
    match address.to_canonical() {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

fn classify_v4(address: Ipv4Addr) -> AddressKind {
    match address.octets() {
        [169, 254, 169, 254] // AWS, Azure, Google, Oracle and most others
        | [169, 254, 170, 2 | 23] // ECS and EKS
        | [169, 254, 0, 23] // Tencent
        | [169, 254, 42, 42] // Scaleway
        | [100, 100, 100, 200] // Alibaba
        | [192, 0, 0, 192] // Oracle's older service
        | [168, 63, 129, 16] => Metadata, // Azure's wire server
        [127, ..] => Loopback,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Private,
        [169, 254, ..] => LinkLocal,
        [100, 64..=127, ..] => Shared,
        [224..=239, ..] => Multicast,
        [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] => Documentation,
        [198, 18..=19, ..] => Benchmarking,
        [0 | 240..=255, ..] | [192, 0, 0, _] | [192, 88, 99, _] => Reserved,
        _ => Public,
    }
}

fn classify_v6(address: Ipv6Addr) -> AddressKind {
    let carried = |high: u16, low: u16| classify_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    // Obsolete and local translations are never public, and must not hide a metadata address from an allowed range.
    let translated = |kinds: &[AddressKind]| if kinds.contains(&Metadata) { Metadata } else { Reserved };
    match address.segments() {
        [0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254 | 0x23] // AWS and EKS
        | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] // Google
        | [0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe] // Oracle
        | [0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42] // Scaleway
        | [0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1] // Akamai
        | [0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe] => Metadata, // OpenStack
        [0, 0, 0, 0, 0, 0, 0, 1] => Loopback,
        // NAT64 and 6to4.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        // IPv4-compatible, IPv4-translated and local NAT64.
        [0, 0, 0, 0, 0 | 0xffff, 0, high, low] | [0x64, 0xff9b, 1, .., high, low] => translated(&[carried(high, low)]),
        // Teredo: a server's address, and a client's inverted.
        [0x2001, 0, high, low, _, _, a, b] => translated(&[carried(high, low), carried(!a, !b)]),
        [0xfc00..=0xfdff, ..] => Private,
        [0xfe80..=0xfebf, ..] => LinkLocal,
        [0xff00..=0xffff, ..] => Multicast,
        [0x2001, 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Documentation,
        [0x2001, 2, 0, ..] => Benchmarking,
        [0x2001, 0..=0x1ff, ..] => Reserved,
        [0x2000..=0x3fff, ..] => Public,
        _ => Reserved,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn all(kind: AddressKind, addresses: &str) {
        for address in addresses.split_whitespace() {
            assert_eq!(classify(address.parse().unwrap()), kind, "{address}");
        }
    }

    #[test]
    fn each_ipv4_range_ends_where_it_should() {
        for (kind, inside, outside) in [
            (Reserved, "0.0.0.0 0.255.255.255", "1.0.0.0"),
            (Private, "10.0.0.0 10.255.255.255", "9.255.255.255 11.0.0.0"),
            (Shared, "100.64.0.0 100.127.255.255", "100.63.255.255 100.128.0.0"),
            (Loopback, "127.0.0.0 127.255.255.255", "126.255.255.255 128.0.0.0"),
            (LinkLocal, "169.254.0.0 169.254.255.255", "169.253.255.255 169.255.0.0"),
            (Private, "172.16.0.0 172.31.255.255", "172.15.255.255 172.32.0.0"),
            (Reserved, "192.0.0.0 192.0.0.255", "191.255.255.255 192.0.1.0"),
            (Documentation, "192.0.2.0 192.0.2.255", "192.0.1.255 192.0.3.0"),
            (Reserved, "192.88.99.0 192.88.99.255", "192.88.98.255 192.88.100.0"),
            (Private, "192.168.0.0 192.168.255.255", "192.167.255.255 192.169.0.0"),
            (Benchmarking, "198.18.0.0 198.19.255.255", "198.17.255.255 198.20.0.0"),
            (Documentation, "198.51.100.0 198.51.100.255", "198.51.99.255 198.51.101.0"),
            (Documentation, "203.0.113.0 203.0.113.255", "203.0.112.255 203.0.114.0"),
            (Multicast, "224.0.0.0 239.255.255.255", "223.255.255.255"),
            (Reserved, "240.0.0.0 255.255.255.255", ""),
            (Metadata, "168.63.129.16", "168.63.129.15 168.63.129.17"),
        ] {
            all(kind, inside);
            all(Public, outside);
        }
    }

    #[test]
    fn each_ipv6_range_ends_where_it_should() {
        all(Loopback, "::1");
        all(Private, "fc00:: fdff:ffff::1");
        all(LinkLocal, "fe80:: febf:ffff::1");
        all(Multicast, "ff00:: ffff::1");
        all(Documentation, "2001:db8:: 2001:db8:ffff::1 3fff:: 3fff:fff:ffff::1");
        all(Benchmarking, "2001:2:: 2001:2:0:ffff::1");
        all(Reserved, ":: ::2 100::1 1fff:ffff::1 4000:: 5f00::1 fbff::1 fe00:: fe7f::1 fec0:: feff::1");
        all(Reserved, "2001:: 2001:2:1:: 2001:1ff:ffff::1");
        all(Public, "2000:: 2001:200:: 2001:db7:ffff::1 2001:db9:: 2003:: 3ffe:ffff::1 3fff:1000::");
    }

    #[test]
    fn an_ipv4_address_cannot_hide_inside_ipv6() {
        all(Loopback, "::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1::");
        all(Private, "::ffff:10.0.0.1 64:ff9b::192.168.0.1 2002:ac10:1::1");
        all(Public, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::1");
        all(Reserved, "::127.0.0.1 ::11.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::10.0.0.1 64:ff9b::1:b00:1");
        all(Reserved, "2001:0:b00:1::80ff:fffe");
    }

    #[test]
    fn metadata_addresses_are_known_in_every_form() {
        all(Metadata, "169.254.169.254 169.254.170.2 169.254.170.23 169.254.0.23 169.254.42.42");
        all(Metadata, "100.100.100.200 192.0.0.192 fd00:ec2::254 fd00:ec2::23 fd20:ce::254");
        all(Metadata, "fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1 fe80::a9fe:a9fe");
        all(Metadata, "::ffff:169.254.169.254 ::169.254.169.254 ::ffff:0:169.254.169.254 2002:a9fe:a9fe::");
        all(Metadata, "64:ff9b::168.63.129.16 64:ff9b:1::a9fe:a9fe 2001:0:a9fe:a9fe:: 2001:0:b00:1::5601:5601");
        all(LinkLocal, "169.254.169.253 169.254.170.3");
        all(Private, "fd00:ec2::253");
    }
}
