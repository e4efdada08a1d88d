//! Decides whether a file goes to a model as it is or through a processor, and runs the processor.

use std::fmt::Display;
use std::sync::Arc;

use toolgate_files::{Error as FileError, Facts, Format, Note, NoteKind, Processor, Task};
use toolgate_wire::catalog::Model;
use toolgate_wire::json::Text;
use toolgate_wire::{Document, Error, Processing, Reason, Source, WarningReason, Warnings};

use super::cache::Verdict;
use super::content::Spelling;
use super::{Content, Extraction, Made, Room, RunFiles, too_many_bytes, unreadable, unsupported};

const NO_VISION: &str = "no `[files] vision_model` is configured";

/// What a model is given for a file.
pub(crate) enum Form {
    File { media_type: String, base64: Text },
    Text(Text),
}

/// What the vision model must read before there is a [`Form`].
pub(crate) enum Unseen {
    Image,
    /// Every page of a PDF.
    Pages(u32),
    /// The pages that this text lacks.
    Gaps(Arc<Extraction>),
}

type Fitted = Result<Result<Form, Unseen>, Error>;

/// Fits the files of one prompt to one model, in their order.
pub(crate) struct Fitter<'a> {
    files: &'a RunFiles<'a>,
    room: Room<'a>,
    label: String,
    pub warnings: Warnings,
}

impl<'a> Fitter<'a> {
    pub fn new(files: &'a RunFiles<'a>, model: &'a Model, images: usize) -> Self {
        Self { files, room: Room::new(model, images), label: String::new(), warnings: Warnings::default() }
    }

    /// For files that a tool returns: it starts from the room that the prompt and earlier results have left.
    pub fn after_prompt(files: &'a RunFiles<'a>, model: &'a Model) -> Self {
        let mut fitter = Self::new(files, model, 0);
        fitter.room.used = *files.used.lock();
        fitter
    }

    /// Notes that the files fitted so far will be in the next prompt.
    pub fn keep(&self) {
        *self.files.used.lock() = self.room.used;
    }

    /// The model has spoken.
    pub fn next_turn(&mut self) {
        self.room.next_turn();
    }

    pub async fn fit(&mut self, document: &Document, content: &Arc<Content>) -> Fitted {
        self.label = format!("{:.200}", document.label());
        let directed = match &document.processing {
            Processing::Directed { processor } => Some(processor_named(processor)?),
            _ => None,
        };
        match (directed, &document.processing) {
            // The probe reads nothing, so it takes anything.
            _ if self.room.model.dialect.is_none() => Ok(Ok(as_it_came(content))),
            (Some(processor), _) => self.directed(processor, content).await,
            (None, Processing::None) => self.unprocessed(content).await.map(Ok),
            (None, _) => self.automatic(content).await,
        }
    }

    /// Makes `document` hold its form. Small files can convert to large texts, so their sum is bounded here.
    pub fn place(&mut self, form: Form, document: &mut Document) -> Result<(), Error> {
        let (Form::File { base64: data, .. } | Form::Text(data)) = &form;
        self.room.used.bytes += data.escaped().len();
        let limit = self.files.limits.run_file_bytes;
        if self.room.used.bytes > limit {
            return Err(too_many_bytes(limit));
        }
        (document.media_type, document.source) = match form {
            Form::File { media_type, base64 } => (Some(media_type), Source::Base64(base64)),
            Form::Text(text) => (None, Source::Text(text)),
        };
        Ok(())
    }

    /// An image, or one page of a PDF, as the model takes it.
    pub async fn picture(&mut self, content: &Arc<Content>, page: Option<u32>) -> Result<Form, Error> {
        let limits = self.room.image_limits();
        let task = match page {
            Some(page) => Task::RenderPages { pages: vec![page], limits },
            None => Task::FitImage(limits),
        };
        let form = match self.work(content, task).await?.map_err(refusal)? {
            Made::Image(picture) => {
                let ((width, height), media_type) = (picture.dimensions, picture.media_type.clone());
                let id = &self.room.model.id;
                self.converted(Processor::ImageFit, format!("{id} got it as {media_type}, {width}×{height} pixels"));
                self.left_out(&picture.notes);
                Form::File { media_type, base64: picture.base64.clone() }
            }
            _ => as_it_came(content),
        };
        self.room.take("image/", &Facts::default());
        Ok(form)
    }

    async fn unprocessed(&mut self, content: &Arc<Content>) -> Result<Form, Error> {
        if content.file.format.is_text() {
            return self.plain_text(content).await;
        }
        let refused = |why| unsupported(format!("{why}, and `processing` is `none`; use `auto` to have it converted"));
        self.native(content, true).await?.map_err(refused)
    }

    async fn automatic(&mut self, content: &Arc<Content>) -> Fitted {
        let format = content.file.format;
        if format == Format::Text || (format.is_text() && self.room.reads(&content.file.media_type)) {
            return self.plain_text(content).await.map(Ok);
        }
        if format.is_image() {
            let Some(why) = self.room.against_images() else { return self.picture(content, None).await.map(Ok) };
            if !self.files.shared.has_vision() {
                return Err(unreadable(format!("{why}, and {NO_VISION} to read this one")));
            }
            let fitted = self.for_vision(content).await?;
            self.converted(Processor::Vision, why);
            return Ok(Err(fitted));
        }
        let why = match self.native(content, false).await? {
            Ok(form) => return Ok(Ok(form)),
            Err(why) => why,
        };
        let Some(processor) = Processor::fitting(format) else {
            return Err(unsupported(format!("{why}, and no processor converts it")));
        };
        let files = self.files.shared;
        let (processor, fitted) = match self.extract(content, processor).await? {
            Err(FileError::Scanned { .. }) if files.has_vision() => {
                (Processor::Vision, Err(self.for_vision(content).await?))
            }
            Err(scan @ FileError::Scanned { .. }) => return Err(unreadable(format!("{scan}, and {NO_VISION}"))),
            Err(error) => return Err(refusal(error)),
            Ok(made) if files.has_vision() && (1..=files.vision_pages).contains(&made.unread_pages.len()) => {
                self.converted(Processor::Vision, format!("{} no readable text", pages_have(&made)));
                self.left_out(&made.notes);
                (processor, Err(Unseen::Gaps(made)))
            }
            Ok(made) => (processor, Ok(self.extracted(&made))),
        };
        self.converted(processor, why);
        Ok(fitted)
    }

    async fn directed(&mut self, processor: Processor, content: &Arc<Content>) -> Fitted {
        let media_type = content.file.media_type.clone();
        match processor {
            Processor::ImageFit | Processor::Vision if !processor.reads(content.file.format) => {
                Err(refusal(FileError::WrongProcessor { processor, media_type }))
            }
            Processor::ImageFit => match self.room.against_images() {
                Some(why) => Err(unsupported(why)),
                None => self.picture(content, None).await.map(Ok),
            },
            Processor::Vision if !self.files.shared.has_vision() => Err(unreadable(NO_VISION)),
            Processor::Vision => self.for_vision(content).await.map(Err),
            _ => {
                let made = self.extract(content, processor).await?.map_err(refusal)?;
                Ok(Ok(self.extracted(&made)))
            }
        }
    }

    /// The file as it is, or why the model cannot have it so.
    async fn native(&mut self, content: &Arc<Content>, insist: bool) -> Result<Result<Form, String>, Error> {
        if let Some(why) = self.room.against(content, &Facts::default()) {
            return Ok(Err(why));
        }
        let facts = self.inspect(content).await?;
        let locked = (facts.encrypted && !insist).then(|| "providers refuse a PDF with restrictions".to_owned());
        if let Some(why) = locked.or_else(|| self.room.against(content, &facts)) {
            return Ok(Err(why));
        }
        self.room.take(&content.file.media_type, &facts);
        Ok(Ok(as_it_came(content)))
    }

    /// Every model reads text, so this is no conversion.
    async fn plain_text(&self, content: &Arc<Content>) -> Result<Form, Error> {
        match &content.spelling {
            Spelling::Text(text) if !text.is_blank() => Ok(Form::Text(text.clone())),
            _ => Ok(Form::Text(self.extract(content, Processor::Text).await?.map_err(refusal)?.text.clone())),
        }
    }

    async fn for_vision(&mut self, content: &Arc<Content>) -> Result<Unseen, Error> {
        let (facts, limit) = (self.inspect(content).await?, self.files.shared.vision_pages);
        self.left_out(facts.animated.then_some(Note { kind: NoteKind::LaterFrames, count: 1 }).as_slice());
        match facts.pages {
            None => Ok(Unseen::Image),
            Some(pages) if pages as usize <= limit => Ok(Unseen::Pages(pages)),
            Some(pages) => {
                Err(unreadable(format!("it has {pages} pages, and `vision` reads {limit} (`[files] vision_pages`)")))
            }
        }
    }

    async fn inspect(&self, content: &Arc<Content>) -> Result<Facts, Error> {
        if content.file.format == Format::Other {
            return Ok(Facts::default());
        }
        match self.work(content, Task::Inspect).await?.map_err(refusal)? {
            Made::Facts(facts) => Ok(facts),
            _ => Ok(Facts::default()),
        }
    }

    async fn extract(
        &self,
        content: &Arc<Content>,
        processor: Processor,
    ) -> Result<Result<Arc<Extraction>, FileError>, Error> {
        Ok(self.work(content, Task::Extract(processor)).await?.and_then(Made::into_text))
    }

    async fn work(&self, content: &Arc<Content>, task: Task) -> Result<Verdict, Error> {
        self.files.work(content, task).await
    }

    fn extracted(&mut self, made: &Extraction) -> Form {
        self.left_out(&made.notes);
        if !made.unread_pages.is_empty() {
            let message = format!(
                "`{}`: {} no readable text, as in a scan, and the model was told that it is missing.",
                self.label,
                pages_have(made)
            );
            self.warnings.add(WarningReason::FilePagesUnread, message);
        }
        Form::Text(made.text.clone())
    }

    fn converted(&mut self, processor: Processor, why: impl Display) {
        self.warnings.add(WarningReason::FileConverted, format!("`{}` went through `{processor}`: {why}.", self.label));
    }

    /// Unread pages are not among these: they are either read by `vision` or listed by number.
    fn left_out(&mut self, notes: &[Note]) {
        let listed = notes.iter().filter(|note| note.kind != NoteKind::UnreadPage);
        let (uncertain, omitted): (Vec<&Note>, _) = listed.partition(|note| note.kind.is_about_layout());
        for (reason, notes) in
            [(WarningReason::FileContentOmitted, omitted), (WarningReason::FileLayoutUncertain, uncertain)]
        {
            let notes: Vec<_> = notes.into_iter().map(Note::to_string).collect();
            if !notes.is_empty() {
                self.warnings.add(reason, format!("`{}`: {}.", self.label, notes.join("; ")));
            }
        }
    }
}

fn as_it_came(content: &Content) -> Form {
    match &content.spelling {
        Spelling::Base64(base64) => Form::File { media_type: content.file.media_type.clone(), base64: base64.clone() },
        Spelling::Text(text) => Form::Text(text.clone()),
    }
}

fn processor_named(name: &str) -> Result<Processor, Error> {
    Processor::named(name).ok_or_else(|| {
        let known = Processor::ALL.map(Processor::name).join(", ");
        Error::new(Reason::InvalidRequest, format!("there is no processor `{name:.60}`. There are: {known}"))
    })
}

fn refusal(error: FileError) -> Error {
    match error {
        FileError::WrongProcessor { .. } | FileError::CannotFit(_) => unsupported(error),
        _ => unreadable(error),
    }
}

/// Such as "pages 2, 5-9 have".
fn pages_have(made: &Extraction) -> String {
    let runs = made.unread_pages.chunk_by(|a, b| a.number + 1 == b.number).map(|run| match run {
        [first, .., last] => format!("{}-{}", first.number, last.number),
        _ => run[0].number.to_string(),
    });
    let runs = runs.collect::<Vec<_>>().join(", ");
    if made.unread_pages.len() == 1 { format!("page {runs} has") } else { format!("pages {runs} have") }
}
