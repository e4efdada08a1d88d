//! Keeps the gateway's provider keys out of a reply that is forwarded as the provider wrote it.

use secrecy::{ExposeSecret, SecretString};
use toolgate_model::Mask;
use toolgate_wire::json::Json;
use toolgate_wire::reply::{Delta, DeltaKind, Frame, OriginalReply, ProviderEvent};

/// A plain search comes first, because it costs much less than making the run's [`Mask`].
#[derive(Default)]
pub(crate) struct Echoes(pub Vec<SecretString>);

impl Echoes {
    pub fn hide_in_delta<'m>(&self, delta: &mut Delta, mask: impl Fn() -> &'m Mask) {
        if let DeltaKind::Provider(event) = &mut delta.kind
            && let ProviderEvent::Frame(frame) = &mut **event
        {
            self.hide_in_frame(frame, mask);
        }
    }

    pub fn hide_in_reply<'m>(&self, reply: &mut Option<OriginalReply>, mask: impl Fn() -> &'m Mask) {
        match reply {
            Some(OriginalReply::Events(frames)) => frames.iter_mut().for_each(|frame| self.hide_in_frame(frame, &mask)),
            Some(OriginalReply::Body(body)) => {
                if let Some(masked) = self.masked(body.as_str(), mask) {
                    *reply = Json::inside(&masked.into()).ok().map(OriginalReply::Body);
                }
            }
            None => {}
        }
    }

    fn hide_in_frame<'m>(&self, frame: &mut Frame, mask: impl Fn() -> &'m Mask) {
        if let Some(masked) = self.masked(&frame.data, mask) {
            frame.data = masked.into();
        }
    }

    fn masked<'m>(&self, text: &str, mask: impl Fn() -> &'m Mask) -> Option<String> {
        let mut masked = self.0.iter().any(|key| text.contains(key.expose_secret())).then(|| text.to_owned())?;
        mask().apply(&mut masked).then_some(masked)
    }
}
