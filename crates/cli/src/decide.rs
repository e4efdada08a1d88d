//! `toolgate runs approve` and `deny`, and the question that `run` and `follow` ask in a terminal.

use std::io::{self, Write};

use clap::Args;
use http::Method;
use serde_json::{Value, json};
use toolgate_model::{Run, Wait, WaitKind};
use toolgate_server::config::variable;

use crate::client::{Client, Refusal, escape, typed};
use crate::terminal::{self, Format};
use crate::{Fatal, report};

#[derive(Args)]
pub struct Decide {
    /// The run's id
    run: String,
    /// The call's id. It may be left out when only one call waits for approval
    call: Option<String>,
    /// For the record. With a denial, the model is given it too
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    /// Who decided [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// The app's token, for a run whose gateway has restarted since it began
    #[arg(long, env = "TOOLGATE_CALLBACK_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub callback_token: Option<String>,
}

impl Decide {
    pub async fn run(self, client: &Client, approve: bool, format: Format) -> Result<(), Fatal> {
        let (run, call) = match self.call {
            Some(call) => (self.run.trim().to_owned(), call),
            None => {
                let wait = only_approval(&typed(&client.get(&format!("/runs/{}", escape(self.run.trim()))).await?)?)?;
                terminal::remark(report::waiting(&wait));
                (wait.run_id, wait.call_id.to_string())
            }
        };
        let reply = send(client, &run, &call, approve, self.message, self.by).await?;
        let verdict = if approve { "Approved" } else { "Denied" };
        Ok(format.show(&reply, || format!("{verdict}. `toolgate runs follow {}` shows the rest.", self.run.trim()))?)
    }
}

fn only_approval(run: &Run) -> Result<Wait, String> {
    let waits: Vec<_> = run.waiting_for.iter().filter(|wait| wait.kind == WaitKind::Approval).collect();
    match waits[..] {
        [only] => Ok(only.clone()),
        [] => Err(format!("no call of this run waits for approval. The run is {}", run.status.as_str())),
        _ => {
            let listed = waits.iter().flat_map(|wait| [report::waiting(wait)].into_iter().chain(report::way_on(wait)));
            Err(format!("several calls wait for approval, so name one:\n{}", listed.collect::<Vec<_>>().join("\n")))
        }
    }
}

/// Asks the user, and sends their decision. Returns false if they leave the call waiting.
pub async fn ask(client: &Client, wait: &Wait) -> Result<bool, Fatal> {
    let approve = loop {
        let Some(answer) = prompt("Approve it? [y]es, [n]o or [l]ater: ").await? else { return Ok(false) };
        match answer.to_lowercase().as_str() {
            "y" | "yes" => break true,
            "n" | "no" => break false,
            "l" | "later" => return Ok(false),
            _ => {}
        }
    };
    let message = if approve { None } else { prompt("Why? The model is told (optional): ").await? };
    let message = message.filter(|text| !text.is_empty());
    match send(client, &wait.run_id, &wait.call_id.to_string(), approve, message, None).await {
        // Someone else has decided, or must.
        Err(error)
            if error.downcast_ref::<Refusal>().is_some_and(|it| it.body["code"] == 403 || it.body["code"] == 409) =>
        {
            terminal::remark(format!("{error}\nFollowing the run. Ctrl-C leaves it as it is."));
            Ok(true)
        }
        sent => sent.map(|_| true),
    }
}

/// A line from the user, or none at the end of input.
async fn prompt(question: &'static str) -> Result<Option<String>, Fatal> {
    write!(io::stderr(), "{question}")?;
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    Ok(line.map(|line| line.trim().to_owned()))
}

async fn send(
    client: &Client,
    run: &str,
    call: &str,
    approve: bool,
    message: Option<String>,
    by: Option<String>,
) -> Result<Value, Fatal> {
    let body = json!({"approve": approve, "message": message, "by": by.or_else(|| variable("USER"))});
    client.call(Method::POST, &format!("/runs/{}/calls/{}/decision", escape(run), escape(call)), Some(&body)).await
}
