//! Shows a run as it happens, and asks the user about the calls that wait for approval.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use futures_util::StreamExt;
use http::Method;
use serde_json::Value;
use toolgate_model::{Run, Status, Wait, WaitId, WaitKind};

use crate::client::{Client, Events, Refusal, escape, typed};
use crate::terminal::{self, Format};
use crate::{Ending, Fatal, decide, report};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Together they outlast a gateway's restart.
const MAX_RECONNECTS: u32 = 120;

pub struct Follower {
    client: Client,
    format: Format,
    last_event_id: Option<String>,
    /// The text of the present turn, which a terminal has been shown. A pipe gets only the final answer.
    typed: String,
    /// The waits that the user has been told of.
    shown: HashSet<WaitId>,
}

impl Follower {
    pub fn new(client: Client, format: Format) -> Self {
        Self { client, format, last_event_id: None, typed: String::new(), shown: HashSet::new() }
    }

    /// The run is cancelled if this process ends, unless it has waited for something by then.
    pub async fn run_flow(mut self, name: &str, mut options: Value) -> Result<Ending, Fatal> {
        options["stream"] = true.into();
        let events = self.client.events(Method::POST, &format!("/flows/{}/runs", escape(name)), Some(&options)).await?;
        let broke = "the connection broke before the run ended. `toolgate runs` shows how far it got";
        let reply = self.read(events).await?.ok_or(broke)?;
        self.finish(reply).await
    }

    pub async fn follow(mut self, id: &str) -> Result<Ending, Fatal> {
        // A wrong id or URL is reported at once, not tried again.
        self.client.get(&format!("/runs/{}", escape(id))).await?;
        let reply = self.resume(id).await?;
        self.finish(reply).await
    }

    /// Goes on from a reply until the run ends, or needs something that this command cannot give.
    async fn finish(mut self, mut reply: Value) -> Result<Ending, Fatal> {
        let mut run: Run = typed(&reply)?;
        while !run.status.has_ended() && self.attend(&run.waiting_for).await? {
            reply = self.resume(&run.id).await?;
            run = typed(&reply)?;
        }
        // The reply of `generate` has no `output`.
        if run.status.has_ended() && reply["output"].is_null() {
            reply = self.client.get(&format!("/runs/{}", escape(&run.id))).await?;
            run = typed(&reply)?;
        }
        let last_turn = self.end_turn()?;
        if self.format.json {
            terminal::print_json(&reply)?;
        } else {
            if run.status.has_ended() && run.output != last_turn.as_str() {
                terminal::say(run.output.decode())?;
            }
            terminal::remark(report::ending(&run));
        }
        Ok(match run.status {
            Status::Succeeded => Ending::Done,
            Status::Pending | Status::Waiting => Ending::Waiting,
            _ => Ending::InPart,
        })
    }

    /// Shows each new wait and answers it if it can. Returns whether to stay with the run.
    async fn attend(&mut self, waits: &[Wait]) -> Result<bool, Fatal> {
        let has_user = io::stdin().is_terminal() && io::stderr().is_terminal();
        let mut stays = true;
        let new: Vec<_> = waits.iter().filter(|wait| self.shown.insert(wait.id())).collect();
        if new.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        for wait in new {
            self.end_turn()?;
            terminal::remark(report::waiting(wait));
            stays &= match wait.kind {
                WaitKind::Approval => has_user && decide::ask(&self.client, wait).await?,
                WaitKind::Token if self.client.has_callback_token() => {
                    self.client.call(Method::POST, &format!("/runs/{}/resume", escape(&wait.run_id)), None).await?;
                    true
                }
                WaitKind::Token => false,
                WaitKind::Result => true,
            };
        }
        if !stays {
            waits.iter().filter_map(report::way_on).for_each(terminal::remark);
        }
        Ok(stays)
    }

    /// Reads on from the last event, through broken connections, until the run ends or waits.
    async fn resume(&mut self, id: &str) -> Result<Value, Fatal> {
        for _ in 0..MAX_RECONNECTS {
            let path = format!("/runs/{}/events?after={}", escape(id), self.last_event_id.as_deref().unwrap_or("0"));
            match self.client.events(Method::GET, &path, None).await {
                Ok(events) => {
                    if let Some(reply) = self.read(events).await? {
                        return Ok(reply);
                    }
                }
                Err(error) if error.downcast_ref::<Refusal>().is_some_and(|it| it.body["code"] != 503) => {
                    return Err(error);
                }
                Err(_) => {}
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Err(format!("the gateway stopped answering. The run may go on: try `toolgate runs follow {id}`").into())
    }

    /// Shows the events, and returns the reply in the last one. None if the stream broke off.
    async fn read(&mut self, mut events: Events) -> Result<Option<Value>, Fatal> {
        while let Some(Ok(event)) = events.next().await {
            let (Some(kind), Some(text)) = (event.event, event.data) else { continue };
            let data = serde_json::from_str::<Value>(&text)?["data"].take();
            self.last_event_id = event.id.or(self.last_event_id.take());
            match kind.as_str() {
                "run.completed" | "run.waiting" => return Ok(Some(data)),
                "run.failed" => {
                    self.end_turn()?;
                    return Err(Refusal::from(data).into());
                }
                _ if self.format.json => {}
                _ => self.show(&kind, &data)?,
            }
        }
        Ok(None)
    }

    fn show(&mut self, kind: &str, data: &Value) -> Result<(), Fatal> {
        let line = match kind {
            "content.delta" if io::stdout().is_terminal() => {
                let text = data["value"].as_str().unwrap_or_default();
                self.typed += text;
                return Ok(terminal::print(&terminal::harmless(text))?);
            }
            "turn.restarted" => "The model starts this turn again.".to_owned(),
            "tool.started" => report::placing(&typed(data)?),
            "tool.completed" | "tool.failed" => report::outcome(&typed(data)?),
            _ => return Ok(()),
        };
        self.end_turn()?;
        terminal::remark(line);
        Ok(())
    }

    /// Ends the line that was being typed, and returns its turn's text.
    fn end_turn(&mut self) -> io::Result<String> {
        if !self.typed.is_empty() {
            terminal::print("\n")?;
        }
        Ok(std::mem::take(&mut self.typed))
    }
}
