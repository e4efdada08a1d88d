//! Which addresses may be dialled. Only this module can make the [`Cleared`] address that a dialler takes.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use crate::{AddressKind, SendError, classify};

/// How far the operator has widened the guard beyond public addresses. Nothing opens a metadata address.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Allows loopback and private addresses.
    pub dev: bool,
    /// Ranges that [`Reach::Operator`] may dial.
    pub allow: Vec<IpNet>,
}

/// Who chose the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The operator defined or registered it, so [`Policy::allow`] applies.
    Operator,
    /// A caller named it freely, so [`Policy::allow`] does not apply.
    CallerChosen,
}

impl Policy {
    /// Whether `address` may be dialled, and if not, what kind of address it is.
    pub fn check(&self, reach: Reach, address: IpAddr) -> Result<(), AddressKind> {
        let address = address.to_canonical();
        match classify(address) {
            AddressKind::Public => Ok(()),
            AddressKind::Metadata => Err(AddressKind::Metadata),
            AddressKind::Loopback | AddressKind::Private if self.dev => Ok(()),
            _ if reach == Reach::Operator && self.allow.iter().any(|range| range.contains(&address)) => Ok(()),
            kind => Err(kind),
        }
    }
}

/// An address that has passed its client's guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cleared(SocketAddr);

impl Cleared {
    pub fn get(self) -> SocketAddr {
        self.0
    }
}

pub(crate) enum Guard {
    /// The operator wrote the destination into the configuration.
    Trusting,
    Checking(Policy, Reach),
}

impl Guard {
    pub fn clear(&self, host: &url::Host, address: IpAddr, port: u16) -> Result<Cleared, SendError> {
        if let Self::Checking(policy, reach) = self {
            let blocked = |kind| SendError::Blocked { host: host.to_string(), kind, reach: *reach };
            policy.check(*reach, address).map_err(blocked)?;
        }
        Ok(Cleared(SocketAddr::new(address.to_canonical(), port)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(dev: bool, allow: &[&str], reach: Reach, address: &str) -> bool {
        let policy = Policy { dev, allow: allow.iter().map(|range| range.parse().unwrap()).collect() };
        policy.check(reach, address.parse().unwrap()).is_ok()
    }

    #[test]
    fn dev_opens_loopback_and_private_ranges_only() {
        for reach in [Reach::Operator, Reach::CallerChosen] {
            assert!(allows(false, &[], reach, "11.0.0.1"));
            for address in ["127.0.0.1", "::1", "10.0.0.1", "fd12::1"] {
                assert!(allows(true, &[], reach, address) && !allows(false, &[], reach, address), "{address}");
            }
            for address in ["0.0.0.0", "169.254.1.1", "100.64.0.1", "224.0.0.1"] {
                assert!(!allows(true, &[], reach, address), "{address}");
            }
        }
    }

    #[test]
    fn allowed_ranges_serve_the_operator_only() {
        let ranges = ["10.1.0.0/16"];
        assert!(allows(false, &ranges, Reach::Operator, "10.1.2.3"));
        assert!(allows(false, &ranges, Reach::Operator, "::ffff:10.1.2.3"));
        assert!(!allows(false, &ranges, Reach::Operator, "10.2.0.0"));
        assert!(!allows(false, &ranges, Reach::CallerChosen, "10.1.2.3"));
    }

    #[test]
    fn nothing_opens_a_metadata_address() {
        for address in ["169.254.169.254", "fd00:ec2::254", "100.100.100.200", "::ffff:168.63.129.16"] {
            assert!(!allows(true, &["0.0.0.0/0", "::/0"], Reach::Operator, address), "{address}");
        }
    }
}
