//! `toolgate runs`.

use clap::{Args, Subcommand};
use http::Method;
use serde_json::json;
use toolgate_store::{RunPage, RunSummary};

use crate::client::{Callback, Client, Connection, escape, typed};
use crate::decide::Decide;
use crate::follow::Follower;
use crate::run_filter::RunFilter;
use crate::terminal::{self, Format, or_dash, table};
use crate::{Ending, Fatal, report};

#[derive(Args)]
pub struct Runs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Show this run in full, or the newest that passes the filters for `last`
    id: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filter: RunFilter,
    /// Runs whose last turn this model took
    #[arg(long)]
    model: Option<String>,
    /// The most runs to list, up to 1000
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Go on from where an earlier list ended
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    gateway: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Let a call that waits for approval go ahead
    Approve(Decide),
    /// Refuse a call that waits for approval
    Deny(Decide),
    /// End a run. Calls that were placed finish, and are recorded
    Cancel {
        /// The run's id
        id: String,
    },
    /// Show a run from its start until it ends, and ask about calls that wait for approval
    Follow {
        /// The run's id
        id: String,
        /// The app's token, for a run whose gateway has restarted since it began
        #[arg(long, env = "TOOLGATE_CALLBACK_TOKEN", hide_env_values = true, value_name = "TOKEN")]
        callback_token: Option<String>,
    },
}

impl Action {
    async fn run(self, client: Client, format: Format) -> Result<Ending, Fatal> {
        let with_token =
            |callback_token| client.clone().with_callback(&Callback { callback_url: None, callback_token });
        let approve = matches!(self, Self::Approve(_));
        match self {
            Self::Approve(decide) | Self::Deny(decide) => {
                let client = with_token(decide.callback_token.clone())?;
                decide.run(&client, approve, format).await?;
            }
            Self::Cancel { id } => {
                let reply = client.call(Method::POST, &format!("/runs/{}/cancel", escape(id.trim())), None).await?;
                let run = typed(&reply)?;
                format.show(&reply, || report::ending(&run))?;
            }
            Self::Follow { id, callback_token } => {
                return Follower::new(with_token(callback_token)?, format).follow(id.trim()).await;
            }
        }
        Ok(Ending::Done)
    }
}

impl Runs {
    pub async fn run(self) -> Result<Ending, Fatal> {
        let client = self.gateway.client()?;
        if let Some(action) = self.action {
            return action.run(client, self.format).await;
        }
        let list = self.filter.path(json!({"model": self.model, "limit": self.limit, "cursor": self.cursor}));
        let id = match self.id {
            Some(id) if id == "last" => {
                let page: RunPage = typed(&client.get(&list).await?)?;
                page.data.into_iter().next().ok_or("there is no such run yet")?.id
            }
            Some(id) => id,
            None => {
                let reply = client.get(&list).await?;
                let page: RunPage = typed(&reply)?;
                let headings = ["ID", "STARTED", "STATUS", "FLOW", "MODEL", "CALLS", "MS", "COST"];
                self.format.show(&reply, || table(headings, page.data.iter().map(row)))?;
                if !page.unreadable.is_empty() {
                    terminal::remark(format!("The gateway cannot read the records of: {}", page.unreadable.join(", ")));
                }
                if let Some(cursor) = page.next_cursor.filter(|_| !self.format.json) {
                    let so_far =
                        page.searched_until.map(|time| format!("The search has looked back to {time:.0}. To go on,"));
                    terminal::remark(format!(
                        "{} add --cursor {cursor}",
                        so_far.as_deref().unwrap_or("There are more:")
                    ));
                }
                return Ok(Ending::Done);
            }
        };
        let reply = client.get(&format!("/runs/{}", escape(id.trim()))).await?;
        let run = typed(&reply)?;
        self.format.show(&reply, || report::whole(&run))?;
        Ok(Ending::Done)
    }
}

fn row(run: &RunSummary) -> [String; 8] {
    [
        run.id.clone(),
        format!("{:.0}", run.timestamp),
        run.status.as_str().to_owned(),
        or_dash(run.flow.as_ref()),
        or_dash(run.model.as_ref().map(|model| &model.id)),
        run.tool_calls.len().to_string(),
        run.milliseconds.to_string(),
        report::dollars(run.usage.cost_usd),
    ]
}
