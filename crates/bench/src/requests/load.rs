//! Keeps connections busy for a while, and checks every reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::client::Client;
use super::http::{Connection, Message};
use super::stage::Subject;
use super::work::Answer;
use crate::Result;

/// Replies are held up to this size and checked between spells of load, so that checking never starves the subject.
const HELD_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Step {
    pub request: Vec<u8>,
    pub expected: Expected,
}

pub enum Expected {
    Bytes(Vec<u8>),
    Answer { client: Client, streamed: bool, answer: Answer },
}

impl Expected {
    fn check(&self, reply: &Message) -> Result<()> {
        let is_right = match self {
            Self::Bytes(bytes) => *bytes == reply.body,
            Self::Answer { client, streamed, answer } => client.read(&reply.body, *streamed).as_ref() == Some(answer),
        };
        if is_right && reply.word(1) == "200" {
            return Ok(());
        }
        Err(format!("a wrong reply, with status {}: {:.2000}", reply.word(1), String::from_utf8_lossy(&reply.body))
            .into())
    }
}

/// How long each pass through the subject's steps took. Every connection makes at least one. A wrong reply is an error.
pub async fn run(subject: &Subject, connections: u16, duration: Duration) -> Result<Vec<Duration>> {
    let mut idle = Vec::new();
    for _ in 0..connections {
        idle.push(Connection::to(subject.port).await?);
    }
    let (end, room) = (Instant::now() + duration, HELD_BYTES / idle.len());
    let mut times = Vec::new();
    while times.is_empty() || Instant::now() < end {
        let busy: JoinSet<_> = idle.drain(..).map(|each| spell(each, subject.steps.clone(), end, room)).collect();
        for spell in timeout(duration + TIMEOUT, busy.join_all()).await.map_err(|_| "a reply never came")? {
            let spell = spell?;
            let mut replies = spell.replies.iter().zip(subject.steps.iter().cycle());
            replies.try_for_each(|(reply, step)| step.expected.check(reply))?;
            times.extend(spell.times);
            idle.push(spell.connection);
        }
    }
    Ok(times)
}

struct Spell {
    connection: Connection,
    replies: Vec<Message>,
    times: Vec<Duration>,
}

async fn spell(mut connection: Connection, steps: Arc<[Step]>, end: Instant, room: usize) -> Result<Spell> {
    let (mut replies, mut times, mut held) = (Vec::new(), Vec::new(), 0);
    loop {
        let begun = Instant::now();
        for step in steps.iter() {
            connection.write(&step.request).await?;
            let reply = connection.read().await?;
            held += reply.body.len();
            replies.push(reply);
        }
        let now = Instant::now();
        times.push(now - begun);
        if now >= end || held >= room {
            return Ok(Spell { connection, replies, times });
        }
    }
}
