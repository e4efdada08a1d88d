//! Failures, sorted by what they say about whether the request arrived. None holds a path, query or header.

use std::error::Error;

use crate::{AddressKind, Origin, Reach};

/// Why a request got no response.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The guard refused the host. Nothing was dialled.
    #[error("{host} is, or resolves to, a {kind} address, {}", way_out(*.kind, *.reach))]
    Blocked { host: String, kind: AddressKind, reach: Reach },
    /// The URL, DNS, TCP, the proxy or TLS failed, or took too long. The request was certainly not sent.
    #[error("could not connect to {0}")]
    Connect(String),
    /// The request was certainly not sent.
    #[error("no listener serves tunnel://{name}. Start `toolgate listen --name {name}` with the key that the run uses")]
    Offline { name: String },
    /// The request may have been received.
    #[error("no response came from {0}")]
    Broken(String),
}

impl SendError {
    pub(crate) fn connect(origin: &Origin, error: &dyn Error) -> Self {
        Self::Connect(format!("{origin}: {}", root_cause(error)))
    }

    pub(crate) fn broken(origin: &Origin, error: &dyn Error) -> Self {
        Self::Broken(format!("{origin}: {}", root_cause(error)))
    }
}

fn way_out(kind: AddressKind, reach: Reach) -> String {
    let dev = match kind {
        AddressKind::Metadata => return "which the gateway never dials, not even under --dev or [egress] allow".into(),
        AddressKind::Loopback | AddressKind::Private => "start the gateway with --dev, or ",
        _ => "",
    };
    let register = match reach {
        Reach::Operator => "",
        Reach::CallerChosen => " and register this exact origin",
    };
    format!("which is not public; to reach it, {dev}add its range to [egress] allow{register}")
}

/// Why a response's body could not be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the response is larger than the limit of {limit} bytes")]
    TooLarge { limit: usize },
    #[error("the response broke off: {0}")]
    Broken(String),
}

pub(crate) type Cause = Box<dyn Error + Send + Sync>;

/// How one exchange on one connection failed.
pub(crate) enum Failure {
    /// Nothing was written.
    Unsent(Cause),
    /// The connection died before any byte of a response.
    Unanswered(Cause),
    Broken(Cause),
}

pub(crate) fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
