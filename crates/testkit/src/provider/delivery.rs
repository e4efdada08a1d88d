//! Turns a scripted reply into bytes, pauses and faults.

use bytes::Bytes;

use super::reply::{At, Content, Fault, Part, Reply};
use super::sensible;
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::loopback::{Delivery, Step};
use crate::{Dialect, Host};

/// The delivery, and the signatures that it carries.
pub(super) fn plan(context: &Context, reply: Reply) -> (Delivery, Vec<String>) {
    let mut delivery =
        Delivery { status: Some(200), delay: reply.delay, then_close: reply.then_close, ..Delivery::default() };
    let (codec, streamed) = (context.dialect().codec(), context.transcript.stream);
    let mut signatures = Vec::new();
    let mut turn = |parts: Vec<Part>| {
        let turn = Turn::new(context, parts, reply.finish.clone(), reply.usage);
        signatures = turn.signatures();
        turn
    };
    let mut content_type = "application/json";
    let mut fault = reply.fault.clone();
    let content = match (&reply.content, &fault) {
        (_, Some((_, Fault::Error(status, message)))) if !streamed => {
            let content = Content::Error { status: *status, message: message.clone(), in_200: false };
            fault = None;
            content
        }
        (content, _) => content.clone(),
    };
    let mut say = |parts| {
        let turn = turn(parts);
        if !streamed {
            return Frames::halved((codec.whole)(context, &turn).to_string().into(), fault.is_some());
        }
        content_type = stream_type(context);
        (codec.stream)(context, &turn)
    };
    let frames = match content {
        Content::Sensible => say(sensible::parts(context.transcript, (codec.thinks)(context))),
        Content::Parts(parts) => say(parts),
        Content::Error { status, message, in_200: true } if streamed => {
            content_type = stream_type(context);
            Frames::halved((codec.error_event)(context, &Refusal::new(status, message)), false)
        }
        Content::Error { status, message, in_200 } => {
            let error = Refusal::new(status, message);
            delivery.status = Some(if in_200 { 200 } else { status });
            delivery.headers = error_headers(context, &error);
            let body = (codec.error)(context, &error);
            let body = if in_200 { crate::dialect::failed_body(context, body) } else { body };
            Frames::halved(body.to_string().into(), fault.is_some())
        }
        Content::Raw { status, body } => {
            delivery.status = Some(status);
            Frames::halved(body, fault.is_some())
        }
        Content::Disconnect => return (Delivery { status: None, ..delivery }, signatures),
    };

    if !reply.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        delivery.headers.push(("content-type".to_owned(), content_type.to_owned()));
    }
    delivery.steps = steps(context, frames, fault, &reply);
    delivery.headers.extend(reply.headers);
    (delivery, signatures)
}

pub(super) fn refuse(context: &Context, refusal: &Refusal) -> Delivery {
    let body = (context.dialect().codec().error)(context, refusal).to_string();
    let mut headers = error_headers(context, refusal);
    headers.push(("content-type".to_owned(), "application/json".to_owned()));
    Delivery { status: Some(refusal.status), headers, steps: vec![Step::Send(body.into())], ..Delivery::default() }
}

fn error_headers(context: &Context, error: &Refusal) -> Vec<(String, String)> {
    let kind = || ("x-amzn-errortype".to_owned(), crate::dialect::bedrock::exception(error.status).to_owned());
    (context.host == Host::Bedrock).then(kind).into_iter().collect()
}

fn stream_type(context: &Context) -> &'static str {
    if context.dialect() == Dialect::Bedrock { "application/vnd.amazon.eventstream" } else { "text/event-stream" }
}

fn steps(context: &Context, frames: Frames, fault: Option<(At, Fault)>, reply: &Reply) -> Vec<Step> {
    let place = fault.as_ref().map_or(0, |(at, _)| frames.place(*at));
    let mut steps: Vec<Step> = frames.into_bytes().map(Step::Send).collect();
    match fault.map(|(_, fault)| fault) {
        None => {}
        Some(Fault::Stall(silence)) => steps.insert(place, Step::Wait(silence)),
        Some(ending) => {
            steps.truncate(place);
            steps.push(match ending {
                Fault::Error(status, message) => {
                    Step::Send((context.dialect().codec().error_event)(context, &Refusal::new(status, message)))
                }
                Fault::Reset => Step::Abort,
                _ => Step::Send(Bytes::new()),
            });
        }
    }

    let mut played = Vec::new();
    for step in steps {
        if !reply.pace.is_zero() && !played.is_empty() {
            played.push(Step::Wait(reply.pace));
        }
        match step {
            Step::Send(bytes) if reply.byte_by_byte => {
                played.extend((0..bytes.len()).map(|index| Step::Send(bytes.slice(index..=index))));
            }
            other => played.push(other),
        }
    }
    played
}
