//! Completes a client's conversation from the run log. A request that names no run costs no read.

use std::collections::HashMap;
use std::mem;

use toolgate_model::{Run, Status, Thread};
use toolgate_wire::dialect::downstream::{Keep, Need, Recorded, Request, named_runs, restore, run_of_response};
use toolgate_wire::{Document, Error, Message, Reason, Source, WarningReason};

use crate::web::Incoming;

/// How much of a transcript is kept unasked. A client that resends its own every turn will hardly name this response,
/// and would make the log grow with the square of the conversation.
pub const UNASKED_TRANSCRIPT_BYTES: usize = 32 << 10;

/// Returns what the new run's record must keep for later requests.
pub async fn complete(incoming: &Incoming, request: &mut Request) -> Result<Thread, Error> {
    let named = named_runs(&request.prompt.messages);
    let limits = &incoming.app.engine.limits;
    let mut log = Log { incoming, bytes: limits.body_bytes, reads: limits.messages };
    let mut runs = HashMap::new();

    let unknown = || expired("`previous_response_id` is not the id of a response of this gateway");
    let previous = request.previous.as_ref().map(|id| run_of_response(&id.decode()).ok_or_else(unknown)).transpose()?;
    let mut chain = Vec::new();
    let mut next = previous.clone();
    while let Some(id) = next {
        let gone = |why| expired(format_args!("`previous_response_id` leads to the run {id}, {why}"));
        let Run { thread, messages, .. } = log.read(&id).await?.map_err(gone)?;
        let way_out = "whose input was not kept. A long transcript, or a file URL with a query, needs `store: true`";
        chain.extend([messages.clone(), thread.input.ok_or_else(|| gone(way_out))?]);
        runs.insert(id, Recorded::from(messages));
        next = thread.previous_run_id;
    }

    for (id, need) in named {
        if runs.contains_key(&id) {
            continue;
        }
        match log.read(&id).await? {
            Ok(run) => _ = runs.insert(id, Recorded::from(run.messages)),
            Err(why) if need == Need::History => {
                return Err(expired(format_args!("Part of this conversation is in the run {id}, {why}")));
            }
            Err(why) => {
                request.warnings.add(WarningReason::ReasoningDropped, format!("Reasoning is in the run {id}, {why}."))
            }
        }
    }

    let messages = &mut request.prompt.messages;
    if !runs.is_empty() {
        *messages = restore(mem::take(messages), &runs);
    }
    let input = keeps(request.keep, messages).then(|| messages.clone());
    messages.splice(..0, chain.into_iter().rev().flatten());
    Ok(Thread {
        previous_run_id: previous,
        keeps_files: input.is_some(),
        input,
        hides_calls: true,
        ..Thread::default()
    })
}

fn keeps(keep: Keep, input: &[Message]) -> bool {
    let is_long_transcript = || input.iter().any(Message::is_from_model) && size(input) > UNASKED_TRANSCRIPT_BYTES;
    let may_be_signed = |file: &Document| matches!(&file.source, Source::Url(url) if url.contains(['?', '@']));
    let holds_a_signed_url = || input.iter().flat_map(Message::documents).any(may_be_signed);
    keep == Keep::Yes || (keep == Keep::Perhaps && !is_long_transcript() && !holds_a_signed_url())
}

fn size(messages: &[Message]) -> usize {
    let files = messages.iter().flat_map(Message::documents).map(|file| match &file.source {
        Source::Base64(data) | Source::Text(data) => data.escaped().len(),
        Source::Url(url) => url.len(),
        Source::Digest { .. } => 0,
    });
    messages.iter().map(Message::text_size).chain(files).sum()
}

/// The caller's own runs, and how much more of them one request may read.
struct Log<'a> {
    incoming: &'a Incoming,
    bytes: usize,
    reads: usize,
}

impl Log<'_> {
    /// The run with all of its messages, or why it cannot be had.
    async fn read(&mut self, id: &str) -> Result<Result<Run, &'static str>, Error> {
        let too_long = || {
            let message = "With its stored turns the conversation is past `[limits] body_bytes` or `messages`.";
            Error::new(Reason::LimitExceeded, message)
        };
        self.reads = self.reads.checked_sub(1).ok_or_else(too_long)?;
        let found = self.incoming.app.store.run(id).await?.filter(|run| run.key_id == self.incoming.caller.key.id);
        let Some(mut run) = found else { return Ok(Err("which is not in the log for this key")) };
        if run.warnings.has(WarningReason::ContentNotRecorded) {
            return Ok(Err("whose content was not recorded (`[log] record_content`)"));
        }
        if run.error.is_some() || run.usage.finish_reason.is_none() || run.status == Status::Pending {
            return Ok(Err("which did not reach an answer"));
        }
        if !run.recover_files() {
            return Ok(Err("whose tools returned files. They are kept only with a stored response"));
        }
        let read = size(&run.messages) + run.thread.input.as_deref().map_or(0, size);
        self.bytes = self.bytes.checked_sub(read).ok_or_else(too_long)?;
        Ok(Ok(run))
    }
}

fn expired(cause: impl std::fmt::Display) -> Error {
    Error::new(Reason::StateExpired, format!("{cause}. Send the conversation again without that turn, or start anew."))
}
