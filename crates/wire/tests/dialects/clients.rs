//! What must hold for any bytes that a client sends to a compatible route. The fuzz targets use this file too.

use bytes::Bytes;
use toolgate_wire::catalog::Model;
use toolgate_wire::dialect::downstream::{
    ChatClient, Client, Ending, Head, MessagesClient, Recorded, Relay, Request, ResponsesClient, View, named_runs,
    restore,
};
use toolgate_wire::json::{Json, MAX_NESTING};
use toolgate_wire::reply::Delta;
use toolgate_wire::{Ask, Embeddings, Error, Message, Part, Usage};

use crate::invariants::{MODELS, assert_encodes, assert_json};

/// The first byte chooses the model and the second the route: chat, responses, messages or embeddings.
/// Returns whether the model would be asked.
pub fn any_client_request(input: &[u8]) -> bool {
    let [model, route, body @ ..] = input else { return false };
    let (model, body) = (&MODELS[usize::from(*model) % MODELS.len()], Bytes::copy_from_slice(body));
    match route % 4 {
        0 => converse::<ChatClient>(model, body),
        1 => converse::<ResponsesClient>(model, body),
        2 => converse::<MessagesClient>(model, body),
        _ => Embeddings::read(body, MAX_NESTING).map_err(assert_refusal::<ChatClient>).is_ok_and(|(_, embeddings)| {
            embeddings.request(model).inspect(|request| assert_json(&request.body)).is_ok()
        }),
    }
}

fn converse<C: Client>(model: &Model, body: Bytes) -> bool {
    let Ok((request, client)) = C::read(body, MAX_NESTING).map_err(assert_refusal::<C>) else { return false };
    let said: Vec<_> = request.prompt.messages.iter().filter(|message| message.is_from_model()).cloned().collect();
    assert_answers(client, &said);
    is_asked(model, request)
}

fn is_asked(model: &Model, Request { mut prompt, stream, .. }: Request) -> bool {
    // Every run that it names is in the log, and said one thing.
    let recorded = || Recorded::from(vec![Part::Content("Earlier.".into()).into()]);
    let runs = named_runs(&prompt.messages).into_keys().map(|id| (id, recorded())).collect();
    prompt.messages = restore(prompt.messages, &runs);
    prompt.lift_system();
    assert_encodes(&prompt, model, &Ask { stream, ..Ask::default() })
}

fn assert_refusal<C: Client>(error: Error) {
    assert!((400..500).contains(&error.code), "{error}");
    let mut body = Vec::new();
    C::error(&error, None, &mut body);
    assert_json(&body);
}

/// A reply repeats parts of its request. This one also says again all that the request has from a model.
fn assert_answers<C: Client>(client: C, said: &[Message]) {
    let head = Head { run_id: "run_0123456789abcdef0123456789abcd", created: 1 };
    let ending = Ending { usage: &Usage::default(), completed: 1, report: &Json::EMPTY_OBJECT };
    let (mut relay, mut whole, mut events) = (Relay::new(client, View::default()), Vec::new(), Vec::new());
    relay.whole(relay.view, head, said, None, ending, &mut whole);
    assert_json(&whole);
    Delta::replay(said).for_each(|delta| relay.delta(head, 1, &delta, &mut events));
    relay.finish(head, said, ending, &mut events);
    for line in events.split(|byte| b"\r\n".contains(byte)) {
        match line.strip_prefix(b"data: ") {
            Some(b"[DONE]") => {}
            Some(data) => assert_json(data),
            None => assert!(line.is_empty() || line.starts_with(b"event: "), "{}", line.escape_ascii()),
        }
    }
}
