//! The certificates that libpq accepts and the web's rules do not.
//!
//! PostgreSQL's own manual has people make a version 1 certificate, or one that is its own authority, with the host only
//! in its common name. rustls refuses all three.

use std::net::IpAddr;

use rustls::CertificateError::{self, BadEncoding, BadSignature, Expired, NotValidYet, UnknownIssuer};
use rustls::pki_types::{ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{AnyRef, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

pub(super) type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

const MAX_INTERMEDIATES: u8 = 4;

#[derive(Debug, PartialEq)]
pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Self, CertificateError> {
        x509_cert::Certificate::from_der(der).map(Self).map_err(|_| BadEncoding)
    }

    fn fields(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(&'a self) -> Option<T> {
        self.fields().get().ok().flatten().map(|(_, extension)| extension)
    }

    /// Whether rustls can check its chain, which it then should.
    pub fn suits_the_web(&self) -> bool {
        self.fields().version == Version::V3 && !self.extension::<BasicConstraints>().is_some_and(|basic| basic.ca)
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        self.fields().subject_public_key_info.to_der().map(Into::into).map_err(|_| BadEncoding)
    }

    /// Checks a signature that its key made with one of the `algorithms`.
    pub fn verify(&self, algorithms: Algorithms<'_>, message: &[u8], signature: &[u8]) -> Result<(), CertificateError> {
        let key = &self.fields().subject_public_key_info;
        let mut fitting = algorithms.iter().filter(|known| is(&key.algorithm, &known.public_key_alg_id()));
        let key = key.subject_public_key.raw_bytes();
        fitting.any(|known| known.verify_signature(key, message, signature).is_ok()).ok_or(BadSignature)
    }

    /// Checks that it is one of the `roots`, or that a chain of signatures leads to one.
    pub fn verify_chain(
        &self,
        intermediates: &[Self],
        roots: &[Self],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<(), CertificateError> {
        if self.extension::<ExtendedKeyUsage>().is_some_and(|usage| !usage.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose);
        }
        let mut current = self;
        for below in 0..=MAX_INTERMEDIATES {
            current.check_usable(now)?;
            if roots.contains(current) {
                return Ok(());
            }
            // A root may be of version 1, which cannot say that it is an authority.
            let roots = roots.iter().filter(|root| root.fields().version == Version::V1 || root.may_issue(below));
            let mut issuers = roots.chain(intermediates.iter().filter(|other| other.may_issue(below)));
            current = issuers.find(|issuer| issuer.signed(current, algorithms)).ok_or(UnknownIssuer)?;
        }
        Err(UnknownIssuer)
    }

    fn check_usable(&self, now: UnixTime) -> Result<(), CertificateError> {
        const UNDERSTOOD: [x509_cert::der::oid::ObjectIdentifier; 4] =
            [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        let (validity, mut extensions) = (&self.fields().validity, self.fields().extensions.iter().flatten());
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(NotValidYet)
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(Expired)
        } else if extensions
            .any(|one| one.extn_id == NameConstraints::OID || (one.critical && !UNDERSTOOD.contains(&one.extn_id)))
        {
            Err(CertificateError::UnhandledCriticalExtension)
        } else {
            Ok(())
        }
    }

    /// `below` is the number of intermediates between it and the server's certificate.
    fn may_issue(&self, below: u8) -> bool {
        let allows = |basic: BasicConstraints| basic.ca && basic.path_len_constraint.is_none_or(|most| below <= most);
        self.extension().is_some_and(allows) && self.extension::<KeyUsage>().is_none_or(|usage| usage.key_cert_sign())
    }

    fn signed(&self, other: &Self, algorithms: Algorithms<'_>) -> bool {
        let named = algorithms.iter().filter(|known| is(&other.0.signature_algorithm, &known.signature_alg_id()));
        let named: Vec<_> = named.copied().collect();
        let is_genuine = |message: Vec<u8>| self.verify(&named, &message, other.0.signature.raw_bytes()).is_ok();
        self.fields().subject == other.fields().issuer && other.fields().to_der().is_ok_and(is_genuine)
    }

    /// The common name counts only if no alternative name is of the host's kind.
    pub fn names(&self, host: &ServerName<'_>) -> bool {
        let host = host.to_str();
        let address = host.parse::<IpAddr>().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let mut has_its_kind = false;
        for name in self.extension::<SubjectAltName>().into_iter().flat_map(|names| names.0) {
            let (is_its_kind, fits) = match name {
                GeneralName::DnsName(name) => (address.is_none(), covers(name.as_bytes(), &host)),
                GeneralName::IpAddress(named) => (address.is_some(), address.as_deref() == Some(named.as_bytes())),
                _ => (false, false),
            };
            if fits {
                return true;
            }
            has_its_kind |= is_its_kind;
        }
        let mut subject = self.fields().subject.0.iter().flat_map(|part| part.0.iter());
        let common_name = subject.find(|attribute| attribute.oid == COMMON_NAME);
        !has_its_kind && common_name.is_some_and(|name| covers(name.value.value(), &host))
    }
}

/// rustls names an algorithm by the contents of its DER sequence.
fn is(algorithm: &AlgorithmIdentifierOwned, known: &[u8]) -> bool {
    algorithm.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|sequence| sequence.value() == known))
}

/// A leading `*` stands for one label.
fn covers(name: &[u8], host: &str) -> bool {
    match name.strip_prefix(b"*.").zip(host.split_once('.')) {
        Some((parent, (_, hosts_parent))) => parent.eq_ignore_ascii_case(hosts_parent.as_bytes()),
        None => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}
