//! What a listener and the gateway say to each other, as JSON under `/api/v1/tunnels/{name}`.

use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The most body in one [`Part`]. In base64 it stays under 1 MiB, which is nginx's default limit.
pub const PART_BYTES: usize = 512 << 10;

/// Takes a tunnel's name, or keeps it for a few more seconds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TunnelHeartbeat")]
pub struct Heartbeat {
    /// A random number that one listener process uses in all its requests.
    pub listener: i64,
    /// The origin that it calls. The gateway only displays this.
    pub target: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TunnelStatus")]
pub struct Status {
    /// The listener keeps one poll open for each of these.
    pub nodes: Vec<i64>,
    /// Whether a registered callback origin matches the tunnel.
    pub registered: bool,
}

/// Asks one node for its calls. A listener gives up on a poll before it sends that node the next.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TunnelPoll")]
pub struct Poll {
    pub listener: i64,
    pub node: i64,
    /// Higher than that of any earlier poll.
    pub number: u64,
    /// The node's calls that the listener has received, and whose response the node does not have in full.
    pub serving: Vec<u64>,
    /// The listener is finishing its calls, and takes no more.
    pub closing: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TunnelCall")]
pub struct Call {
    pub id: u64,
    pub tool: String,
    pub method: String,
    /// With the query. It is never a whole URL.
    pub path: String,
    pub headers: Headers,
    pub body: Base64,
    pub timeout_ms: u64,
}

/// A piece of a call's response. Sending it twice does no harm.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TunnelPart")]
pub struct Part {
    pub listener: i64,
    pub node: i64,
    pub call: u64,
    /// From 0.
    pub number: u64,
    /// In the first part, if the app answered.
    pub head: Option<Head>,
    pub body: Base64,
    /// In the last part.
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TunnelHead")]
pub struct Head {
    pub status: u16,
    pub headers: Headers,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TunnelEnd")]
pub enum End {
    Complete,
    /// The app certainly did not get the call.
    Unsent(String),
    /// The app may have got the call.
    Broken(String),
}

/// The answer to a poll or a part.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TunnelWork")]
pub struct Work {
    pub calls: Vec<Call>,
    /// Whether the call's next part is wanted.
    pub more: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Headers(Vec<(String, Base64)>);

impl From<&HeaderMap> for Headers {
    fn from(headers: &HeaderMap) -> Self {
        Self(headers.iter().map(|(name, value)| (name.to_string(), Base64(value.as_bytes().to_vec().into()))).collect())
    }
}

impl Headers {
    /// `None` if one of them is not valid in HTTP.
    pub fn parse(self) -> Option<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in self.0 {
            let (name, value) = (HeaderName::try_from(name).ok()?, HeaderValue::from_maybe_shared(value.0).ok()?);
            headers.try_append(name, value).ok()?;
        }
        Some(headers)
    }
}

/// Bytes, in base64.
#[derive(Clone, Default, JsonSchema)]
#[schemars(inline)]
pub struct Base64(#[schemars(with = "String")] pub Bytes);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(BASE64_STANDARD.decode(String::deserialize(input)?).map_err(de::Error::custom)?.into()))
    }
}
