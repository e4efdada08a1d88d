//! Passes a provider's own response to a client. Only what names the response has to change.

use crate::dialect::downstream::Head;
use crate::dialect::downstream::marker::digits;
use crate::json::{self, Json, Members, Text, writer};
use crate::reply::Frame;

pub(super) struct Forwarder {
    /// The request's, which the gateway served from its log.
    previous: Option<Text>,
    /// A later request may name the response, and the gateway finds it by the run in its id.
    needs_own_id: bool,
    /// How many events the client has had, once any was the provider's.
    sent: Option<u64>,
    /// How many events of the gateway's own are among them.
    pub added: u64,
    /// The response as the provider last described it.
    snapshot: Option<Json>,
}

pub(super) fn response_id(head: Head<'_>) -> String {
    ["resp_", digits(head.run_id)].concat()
}

impl Forwarder {
    pub fn new(previous: Option<Text>, is_stored: bool) -> Self {
        Self { previous, needs_own_id: is_stored, sent: None, added: 0, snapshot: None }
    }

    pub fn response(&self, head: Head<'_>, response: &mut Members, report: Option<&Json>) {
        if self.needs_own_id {
            response.set("id", response_id(head));
        }
        self.previous.iter().for_each(|previous| _ = response.set("previous_response_id", previous));
        report.into_iter().for_each(|report| _ = response.set("toolgate", report));
    }

    pub fn event(&mut self, head: Head<'_>, frame: &Frame, report: Option<&Json>, out: &mut Vec<u8>) {
        // The gateway opened the stream itself, to keep it alive while the provider was silent.
        let is_opened = self.sent.is_none() && self.added > 0;
        self.needs_own_id |= is_opened;
        let number = *self.sent.get_or_insert(self.added);
        let needs_change = self.added > 0 || frame.data.contains(r#""response""#);
        match needs_change.then(|| json::parse::<Members>(&frame.data).ok()).flatten() {
            Some(event) if is_opened && event.is("type", "response.created") => return,
            Some(mut event) => {
                if let Some(mut response) = event.get("response").filter(Json::is_object).as_ref().map(Members::of) {
                    self.response(head, &mut response, report);
                    event.set("response", &*self.snapshot.insert(response.to_json()));
                    report.into_iter().for_each(|report| _ = event.set("toolgate", report));
                }
                if self.added > 0 {
                    event.set("sequence_number", number);
                }
                frame.write(event.to_json().as_str(), out);
            }
            None => frame.write(&frame.data, out),
        }
        self.sent = Some(number + 1);
    }

    /// Returns how many events the client has had, if any was the provider's.
    pub fn stop(&mut self) -> Option<u64> {
        self.sent.take()
    }

    /// False if the client has had no response from the provider.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) -> bool {
        let (Some(number), Some(response)) = (&mut self.sent, &self.snapshot) else { return false };
        let kind = "response.in_progress";
        writer::event(out, Some(kind), |event| {
            event.field("type", kind).field("sequence_number", *number).field("response", response);
        });
        (*number, self.added) = (*number + 1, self.added + 1);
        true
    }
}
