//! Reads the headers with which a caller says who it is and where its tools are.

use http::HeaderMap;
use toolgate_egress::Origin;
use toolgate_model::{Caller, RunOptions, Trace, Variables, plain, same_value};
use toolgate_store::Store;
use toolgate_wire::{Error, Reason, json};

use super::auth::authenticate;

const CALLBACK_URL: &str = "x-shuttle-callback-url";
pub const CALLBACK_TOKEN: &str = "x-shuttle-callback-token";
const DEBUG_URL: &str = "x-shuttle-debug-url";
const VARIABLES: &str = "x-shuttle-variables";

pub fn identify(store: &Store, headers: &HeaderMap) -> Result<Caller, Error> {
    let (key, secret) = authenticate(store, headers)?;
    describe(Caller { key_secret: Some(secret.into()), ..Caller::new(key) }, headers)
}

/// Adds what the headers say to a caller whose key is known.
pub fn describe(mut caller: Caller, headers: &HeaderMap) -> Result<Caller, Error> {
    caller.callback_origin = match origin(headers, CALLBACK_URL)? {
        Some(origin) => Some(origin),
        None => origin(headers, DEBUG_URL)?,
    };
    caller.callback_token = single(headers, CALLBACK_TOKEN)?.map(Into::into);
    // A malformed `traceparent` starts a new trace, as its standard says.
    let joined = headers.get("traceparent").and_then(|header| Trace::parse(header.to_str().ok()?));
    caller.trace = joined.unwrap_or(caller.trace);
    Ok(caller)
}

/// Adds what the headers say about a run to what its body said. A trusted proxy may have set the headers, so a body
/// that contradicts one is refused.
pub fn complete(options: &mut RunOptions, headers: &HeaderMap, max_nesting: usize) -> Result<(), Error> {
    if let Ok(Some(origin)) = origin(headers, DEBUG_URL) {
        options.tags.push(format!("DebugUrl:{origin}"));
    }
    for (header, field, value) in [
        ("x-shuttle-customer-id", "customerId", &mut options.customer_id),
        ("x-shuttle-conversation-id", "conversationId", &mut options.conversation_id),
        ("x-shuttle-environment", "environment", &mut options.environment),
    ] {
        if let Some(sent) = single(headers, header)?
            && value.get_or_insert_with(|| sent.to_owned()) != sent
        {
            return Err(contradiction(field, header));
        }
    }
    if let Some(text) = single(headers, VARIABLES)? {
        let variables: Variables = json::parse_request(text.to_owned().into(), max_nesting)
            .map_err(|_| invalid(VARIABLES, r#"is not a JSON object, such as {"shop": "north"}"#))?;
        for (name, sent) in variables {
            if options
                .variables
                .get(&name)
                .is_some_and(|in_body| plain(in_body).is_some() && !same_value(in_body, &sent))
            {
                return Err(contradiction(&name, VARIABLES));
            }
            options.variables.insert(name, sent);
        }
    }
    Ok(())
}

fn contradiction(field: &str, header: &str) -> Error {
    let header = capitalised(header);
    Error::invalid(field, format!("the body gives it another value than the header {header}. Leave it out of the body"))
}

pub fn stored_tools(headers: &HeaderMap) -> Result<Vec<String>, Error> {
    list(headers, "x-shuttle-tools")
}

/// The items of a header that is a list with commas.
pub fn list(headers: &HeaderMap, name: &'static str) -> Result<Vec<String>, Error> {
    let mut items = Vec::new();
    for value in headers.get_all(name) {
        let text = value.to_str().map_err(|_| invalid(name, "is not ASCII"))?;
        items.extend(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned));
    }
    Ok(items)
}

fn origin(headers: &HeaderMap, name: &'static str) -> Result<Option<Origin>, Error> {
    let parse =
        |text| Origin::parse_callback(text).map_err(|cause| invalid(name, format_args!("is not a URL: {cause}")));
    single(headers, name)?.map(parse).transpose()
}

/// A header's one value. A blank one counts as absent: clients send it so when their setting is empty.
pub fn single<'a>(headers: &'a HeaderMap, name: &'static str) -> Result<Option<&'a str>, Error> {
    // Most are absent, and comparing lengths with a few names is quicker than parsing and hashing this one.
    let mut values = headers.iter().filter(|(sent, _)| sent.as_str() == name).map(|(_, value)| value);
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err(invalid(name, "was sent twice, with different values"));
    }
    let text = str::from_utf8(first.as_bytes()).map_err(|_| invalid(name, "is not UTF-8"))?.trim();
    Ok(Some(text).filter(|text| !text.is_empty()))
}

pub fn invalid(name: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(Reason::InvalidHeader, format!("The header {} {problem}.", capitalised(name)))
}

fn capitalised(header: &str) -> String {
    header.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect::<Vec<_>>().join("-")
}
