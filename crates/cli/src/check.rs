//! `toolgate check`: everything that `serve` would do with the config and the environment, on a throwaway store.

use std::sync::Arc;

use clap::Args;
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use toolgate_model::{Caller, Generate, Grant, Key, RunOptions, RunRequest, Task};
use toolgate_server::app::App;
use toolgate_server::config::variable;
use toolgate_wire::catalog::{Auth, Catalog, Model, Provider};
use toolgate_wire::{Message, Prompt, Settings};

use crate::config_file::ConfigFile;
use crate::terminal::{self, Format, table};
use crate::{Ending, Fatal, NO_PROVIDER};

/// The least that every provider accepts.
const TRIAL_TOKENS: u32 = 16;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    config: ConfigFile,
    /// Also ask these models, or each provider's cheapest, for a few tokens
    #[arg(long, num_args = 0.., value_name = "MODEL")]
    contact: Option<Vec<String>>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    ok: bool,
    detail: String,
}

impl Finding {
    fn new(subject: String, outcome: Result<String, String>) -> Self {
        Self { subject, ok: outcome.is_ok(), detail: outcome.unwrap_or_else(|problem| problem) }
    }
}

impl Check {
    pub async fn run(self) -> Result<Ending, Fatal> {
        let (app, _data_dir) = self.config.scratch_app(false).await?;
        app.store.ensure_admin(variable("TOOLGATE_ADMIN_KEY").map(Into::into).as_ref()).await?;
        let catalog = &app.engine.catalog;

        let config = self
            .config
            .path
            .as_ref()
            .map_or_else(|| "none: the defaults".to_owned(), |path| path.display().to_string());
        let mut findings = vec![Finding::new("config".to_owned(), Ok(config))];
        findings.extend(
            providers(catalog)
                .map(|provider| Finding::new(format!("provider {}", provider.id), credentials(catalog, provider))),
        );
        findings.extend(catalog.aliases().map(|(alias, _)| {
            let ids = |models: Vec<Arc<Model>>| models.iter().map(|model| &*model.id).collect::<Vec<_>>().join(", ");
            Finding::new(format!("alias {alias}"), catalog.resolve(alias).map(ids).map_err(|error| error.message))
        }));
        match self.contact {
            Some(models) if models.is_empty() => {
                findings.extend(join_all(providers(catalog).map(|provider| contact_cheapest(&app, provider))).await);
            }
            models => findings.extend(join_all(models.iter().flatten().map(|model| contact(&app, model))).await),
        }

        let ok = findings.iter().all(|finding| finding.ok);
        let rows = findings.iter().map(|Finding { subject, ok, detail }| {
            [if *ok { "ok" } else { "FAILED" }.to_owned(), subject.clone(), detail.clone()]
        });
        self.format.show(&json!({"success": ok, "checks": findings}), || table(["", "CHECK", "DETAIL"], rows))?;
        let no_provider = providers(catalog).next().is_none().then(|| NO_PROVIDER.to_owned());
        for note in self.config.overlooked().into_iter().chain(no_provider) {
            terminal::remark(format!("note: {note}"));
        }
        Ok(if ok { Ending::Done } else { Ending::Failed })
    }
}

fn providers(catalog: &Catalog) -> impl Iterator<Item = &Arc<Provider>> {
    catalog.providers().filter(|provider| provider.id != "builtin")
}

/// Where they come from. Only `--contact` fetches a cloud's. Malformed ones have already stopped the check.
fn credentials(catalog: &Catalog, provider: &Provider) -> Result<String, String> {
    // A preset that is named but has no key resolves no model, and says which variable it lacks.
    let model = format!("{}/any-model", provider.id);
    catalog.resolve(&model).map_err(|error| error.message.replace(&format!("`{model}`"), "It"))?;
    Ok(match &provider.auth {
        Auth::None => "no key is sent".to_owned(),
        Auth::Header { variables, .. } => format!("key from {}", variables.join(", ")),
        Auth::AwsSigV4 { region } => format!("AWS credentials, for {region}"),
        Auth::GoogleOAuth => "Google credentials".to_owned(),
        Auth::AzureEntra => "Microsoft Entra credentials".to_owned(),
    })
}

async fn contact_cheapest(app: &App, provider: &Provider) -> Finding {
    let price = |model: &Model| model.price.as_ref().map_or(f64::INFINITY, |price| price.output);
    let models = app.engine.catalog.models().filter(|model| model.provider.id == provider.id);
    match models.min_by(|one, other| price(one).total_cmp(&price(other))) {
        Some(model) => contact(app, &model.id).await,
        None => {
            let problem = format!("it lists no model. Name one: --contact {}/MODEL", provider.id);
            Finding::new(format!("contact {}", provider.id), Err(problem))
        }
    }
}

async fn contact(app: &App, model: &str) -> Finding {
    let settings = Settings { max_tokens: Some(TRIAL_TOKENS), ..Settings::default() };
    let prompt = Prompt { messages: vec![Message::user("Say OK.")], settings, ..Prompt::default() };
    let task = Task::Generate(Generate { model: model.to_owned(), prompt, ..Generate::default() });
    let caller = Caller::new(Arc::new(Key { id: "check".to_owned(), grant: Grant::default() }));
    let request = RunRequest { task, options: RunOptions::default() };
    let run = app.engine.run(app.context(caller), request.into(), None).await.run;
    let outcome =
        run.error.map_or_else(|| Ok(format!("answered in {} ms", run.milliseconds)), |error| Err(error.message));
    Finding::new(format!("contact {model}"), outcome)
}
