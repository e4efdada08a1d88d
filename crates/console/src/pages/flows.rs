//! Flows: the list, and one flow's versions, differences and pins.

use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use similar::{ChangeTag, TextDiff};
use toolgate_model::definitions::{Definitions, Flow, PRODUCTION};
use toolgate_wire::Error;

use super::flow_editor::listing;
use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::form::Form;
use crate::show::{encoded, fingerprint};

/// Past this, a comparison settles for a longer list of changes.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Template)]
#[template(path = "flows.html")]
struct Flows<'a> {
    context: &'a RequestContext,
    all: &'a Definitions,
}

#[derive(Template)]
#[template(path = "flow.html")]
struct FlowPage<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    name: &'a str,
    flow: &'a Flow,
    version: u32,
    lines: Vec<(ChangeTag, String)>,
}

impl FlowPage<'_> {
    fn versions(&self) -> Vec<u32> {
        (1..=self.flow.newest()).rev().collect()
    }

    fn earlier_pin(&self, environment: &str) -> Option<&u32> {
        self.flow.pins.get(environment)?.iter().rev().nth(1)
    }

    /// Pinning is asked about only if it changes what runs in another environment too.
    fn pin_question(&self, environment: &str) -> Option<String> {
        let mut after = self.flow.clone();
        after.pins.insert(environment.to_owned(), vec![self.version]);
        let others = self.context.environments().into_iter().filter(|other| other != environment);
        let effects = self.effects(&after, others.map(Some));
        (!effects.is_empty()).then(|| format!("Pin v{} in {environment}?{effects}", self.version))
    }

    fn unpin_question(&self, environment: &str) -> String {
        let mut after = self.flow.clone();
        after.pins.remove(environment);
        let everywhere = self.context.environments().into_iter().map(Some).chain([None]);
        format!("Unpin {environment}?{}", self.effects(&after, everywhere))
    }

    /// A line for each of these environments whose runs would take another version, or none.
    fn effects(&self, after: &Flow, environments: impl Iterator<Item = Option<String>>) -> String {
        let choice = |flow: &Flow, environment: Option<&str>| {
            let version = flow.choose(environment, None).ok()?;
            let is_pinned = flow.pinned(environment.unwrap_or(PRODUCTION)).is_ok();
            Some(if is_pinned { format!("v{version}") } else { format!("the newest version (now v{version})") })
        };
        let effect = |environment: Option<String>| {
            let environment = environment.as_deref();
            let runs =
                environment.map_or_else(|| "Runs that name no environment".into(), |name| format!("Runs in {name}"));
            match (choice(self.flow, environment), choice(after, environment)) {
                (before, after) if before == after => None,
                (_, Some(version)) => Some(format!("\n{runs} will take {version}.")),
                (_, None) => Some(format!("\n{runs} will be refused until a version is pinned there.")),
            }
        };
        environments.filter_map(effect).collect()
    }
}

pub async fn list(Extension((context, _)): Asked) -> Response {
    page(&Flows { context: &context, all: &context.definitions() }, None)
}

pub async fn show(Extension((context, form)): Asked, Path(name): Path<String>) -> PageResult {
    render(&context, form, &name)
}

fn render(context: &RequestContext, mut form: Form, name: &str) -> PageResult {
    let flow = context.definitions().flow(name)?.clone();
    let version = form.number("version")?.unwrap_or(flow.newest());
    let base = form.number("base")?.unwrap_or(version.saturating_sub(1).max(1));
    form.set("version", version);
    form.set("base", base);
    form.set("seen", fingerprint(&flow.pins));
    let (new, old) = (listing(flow.version(version)?), listing(flow.version(base)?));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new);
    let lines = diff.iter_all_changes().map(|change| (change.tag(), change.value().trim_end_matches('\n').to_owned()));
    Ok(page(
        &FlowPage { context, form: &form, name, flow: &flow, version, lines: lines.collect() },
        form.error.as_ref(),
    ))
}

pub async fn change_pin(Extension((context, form)): Asked, Path(name): Path<String>) -> PageResult {
    let (typed, flow) = (form.clone(), name.clone());
    let changed = context.store().edit(move |all| {
        typed.check_not_stale(&fingerprint(&all.flow(&flow)?.pins))?;
        match (typed.get("environment"), typed.get("do")) {
            (environment, "unpin") => all.unpin(&flow, environment),
            (environment, "rollback") => all.roll_back(&flow, environment).map(drop),
            (environment, _) => {
                let version = typed.number("pin")?.ok_or_else(|| Error::invalid("pin", "choose a version"))?;
                all.pin(&flow, version, environment)
            }
        }
    });
    match changed.await {
        Ok(()) => Ok(done(&format!("flows/{}", encoded(&name)), "saved")),
        Err(error) => render(&context, form.failed(error), &name),
    }
}

pub async fn delete(Extension((context, _)): Asked, Path(name): Path<String>) -> PageResult {
    let flow = name.clone();
    match context.store().edit(move |all| all.delete_flow(&flow)).await {
        Ok(()) => Ok(done("flows", "deleted")),
        Err(error) => render(&context, Form::default().failed(error), &name),
    }
}
