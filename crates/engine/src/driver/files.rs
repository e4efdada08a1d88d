//! Files in a run: those of a prompt before each turn, and those of a stored tool as they come back.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use toolgate_providers::Host;
use toolgate_tools::CallOutcome;
use toolgate_wire::catalog::Model;
use toolgate_wire::{
    Document, Error, Failure, FailureReason, Message, Part, Prompt, Reason, ToolResult, WarningReason,
};

use super::Driver;
use crate::documents::{self, Content, Fitter, Form, Found, ends_the_run, named};

impl Driver<'_> {
    /// A copy in which every document is text, or clean base64 of a media type that the model reads. None is needed
    /// for a prompt without files, or whose provider fetches them all itself.
    pub(super) async fn convert_files(&mut self, prompt: &Prompt, model: &Model) -> Result<Option<Box<Prompt>>, Error> {
        if prompt.messages.iter().flat_map(Message::documents).all(prompt.forwarded_files(model)) {
            return Ok(None);
        }
        // Boxed, so that a run with no file does not carry this future.
        let fitting: BoxFuture<'_, _> = Box::pin(self.fit_prompt(prompt, model));
        fitting.await.map(Some)
    }

    async fn fit_prompt(&mut self, prompt: &Prompt, model: &Model) -> Result<Box<Prompt>, Error> {
        let (files, is_forwarded, mut prompt) = (self.files, prompt.forwarded_files(model), Box::new(prompt.clone()));
        let documents: Vec<_> =
            prompt.messages.iter().flat_map(Message::documents).filter(|it| !is_forwarded(it)).collect();
        self.within_run(files.fetch_all(&documents)).await?;
        let mut images = 0;
        for document in prompt.messages.iter_mut().flat_map(Message::documents_mut).filter(|it| !is_forwarded(it)) {
            files.resolve(document);
            images += usize::from(self.load(document).await?.is_some_and(|content| content.file.format.is_image()));
        }

        let mut fitter = Fitter::new(files, model, images);
        let first_of_run = prompt.messages.len().saturating_sub(self.record.messages.len());
        for (position, message) in prompt.messages.iter_mut().enumerate() {
            if message.is_from_model() {
                fitter.next_turn();
            }
            let from_stored_tool = position >= first_of_run;
            let documents = message.documents_mut().iter_mut().filter(|it| !is_forwarded(it)).collect();
            let fitted = self.fit_documents(&mut fitter, documents, from_stored_tool).await;
            match (fitted, &mut message.part) {
                (Err(error), Part::Result(result)) if from_stored_tool && !ends_the_run(&error) => {
                    self.fail_late(result, error);
                    self.record.messages[position - first_of_run].part = message.part.clone();
                }
                (fitted, _) => fitted?,
            }
        }
        fitter.next_turn();
        fitter.keep();
        self.record.warnings.extend(fitter.warnings);
        Ok(prompt)
    }

    async fn fit_documents(
        &mut self,
        fitter: &mut Fitter<'_>,
        documents: Vec<&mut Document>,
        from_stored_tool: bool,
    ) -> Result<(), Error> {
        for document in documents {
            let Some(content) = self.load(document).await? else {
                let message =
                    format!("Only the hash of `{:.200}` is known, so the model was not given it.", document.label());
                self.record.warnings.add(WarningReason::FileContentOmitted, message);
                continue;
            };
            let form = match self.within_run(fitter.fit(document, &content)).await {
                Ok(Ok(form)) => Ok(form),
                Ok(Err(unseen)) => Box::pin(self.look(&content, unseen, from_stored_tool)).await.map(Form::Text),
                Err(error) => Err(error),
            };
            form.and_then(|form| fitter.place(form, document)).map_err(|error| named(document.label(), error))?;
        }
        Ok(())
    }

    async fn load(&mut self, document: &Document) -> Result<Option<Arc<Content>>, Error> {
        let loading = self.files.content(document);
        self.within_run(loading).await.map_err(|error| named(document.label(), error))
    }

    /// Turns an outcome into a failure unless its files are safe to show, and the model in use can have them.
    pub(super) async fn admit_files(&mut self, outcome: &mut CallOutcome) {
        let failure = match self.check_files(outcome).await {
            Ok(true) => return,
            Ok(false) => Failure::new(
                502,
                FailureReason::SecretInFile,
                "The tool returned a file that holds a secret, so it was withheld.",
            ),
            Err(error) => Failure::from(error),
        };
        outcome.documents.clear();
        if outcome.content.is_empty() {
            outcome.content.clone_from(&failure.message);
        }
        outcome.failure.get_or_insert(failure);
    }

    /// False if a secret cannot be taken out.
    async fn check_files(&mut self, outcome: &mut CallOutcome) -> Result<bool, Error> {
        let files = self.files;
        let mask = self.secrets().clone();
        for document in &mut outcome.documents {
            // Even a run that is stopping finishes this, because the tool's result is kept for whoever continues it.
            let found = Box::pin(documents::hide_secrets(files, &mask, document)).await;
            let found = found.map_err(|error| named(document.label(), error))?;
            outcome.redacted |= !matches!(found, Found::Nothing);
            if matches!(found, Found::Embedded) {
                return Ok(false);
            }
            if let Some(content) = files.content(document).await?.filter(|content| !content.file.format.is_text()) {
                document.media_type = Some(content.file.media_type.clone());
                // The record's digest is looked up under the labels that the document keeps.
                files.content(document).await?;
            }
        }
        // The turn that follows makes the same forms again from memory, and gives their warnings.
        let Some(model) = self.job.models.get(self.model) else { return Ok(true) };
        let mut fitter = Fitter::after_prompt(files, model);
        match self.fit_documents(&mut fitter, outcome.documents.clone().iter_mut().collect(), true).await {
            Ok(()) => fitter.keep(),
            Err(error) if error.reason == Reason::Cancelled => {}
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// For a tool's file that was admitted, but is no use to a fallback. The reply must show what that model was told.
    fn fail_late(&mut self, result: &mut ToolResult, error: Error) {
        self.record.warnings.add(WarningReason::FileContentOmitted, error.message.clone());
        let failure = Failure::from(error);
        if let Some(record) = self.record.tool_calls.iter_mut().rfind(|record| record.id == result.id) {
            record.failure.get_or_insert_with(|| failure.clone());
        }
        result.documents.clear();
        result.failure = Some(failure);
    }

    /// Drops `work`, and with it any child process, when the run must end.
    pub(super) fn within_run<T: Send>(
        &mut self,
        work: impl Future<Output = Result<T, Error>> + Send,
    ) -> impl Future<Output = Result<T, Error>> {
        let whole_run = Duration::from_millis(self.services.limits.run_timeout_ms);
        // Boxed at once: each layer that a future is passed down through would hold one more copy of it.
        let mut work = Box::pin(work);
        async move {
            self.clock.check()?;
            loop {
                if let Some(done) = self.wait(whole_run, &mut work).await? {
                    return done;
                }
            }
        }
    }
}
