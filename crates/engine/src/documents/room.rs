//! What a model still takes as it is. Files are counted in order, so a later one never changes an earlier one's fate.

use toolgate_files::{Facts, ImageLimits};
use toolgate_wire::catalog::Model;

use super::Content;

/// The formats that `image-fit` can write.
const WRITTEN: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];

pub(super) struct Room<'a> {
    pub model: &'a Model,
    max_side: Option<u32>,
    pub used: Used,
}

/// What the files so far take up.
#[derive(Clone, Copy, Default)]
pub(super) struct Used {
    pub bytes: usize,
    images: usize,
    documents: usize,
    pages: u32,
}

impl<'a> Room<'a> {
    /// `images` is how many the whole request has.
    pub fn new(model: &'a Model, images: usize) -> Self {
        let limits = &model.quirks.files;
        let lowered = limits.max_side_of_many_images.filter(|_| limits.many_images.is_some_and(|many| images > many));
        Self { model, max_side: lowered.or(limits.max_image_side), used: Used::default() }
    }

    pub fn next_turn(&mut self) {
        if self.model.quirks.files.counted_by_turn {
            (self.used.images, self.used.documents) = (0, 0);
        }
    }

    pub fn reads(&self, media_type: &str) -> bool {
        self.model.capabilities.media_types.iter().any(|read| read.eq_ignore_ascii_case(media_type))
    }

    pub fn reads_images(&self) -> bool {
        WRITTEN.iter().any(|media_type| self.reads(media_type))
    }

    pub fn image_limits(&self) -> ImageLimits {
        let media_types = self.model.capabilities.media_types.iter().filter(|read| read.starts_with("image/"));
        ImageLimits {
            media_types: media_types.cloned().collect(),
            max_bytes: self.model.quirks.files.max_image_bytes.unwrap_or(usize::MAX),
            max_side: self.max_side.unwrap_or(u32::MAX),
            max_pixels: u64::MAX,
        }
    }

    /// Why the model takes no further image, however it is fitted.
    pub fn against_images(&self) -> Option<String> {
        if !self.reads_images() {
            return Some(format!("{} reads no images", self.model.id));
        }
        self.past(self.used.images + 1, self.model.quirks.files.max_images, "images")
    }

    /// Why the model does not take this file as it is.
    pub fn against(&self, content: &Content, facts: &Facts) -> Option<String> {
        let (limits, media_type) = (&self.model.quirks.files, &content.file.media_type);
        if !self.reads(media_type) {
            return Some(format!("{} does not read {media_type}", self.model.id));
        }
        if media_type.starts_with("image/") {
            let side = facts.dimensions.map_or(0, |(width, height)| width.max(height));
            return (self.past(self.used.images + 1, limits.max_images, "images"))
                .or_else(|| self.past(content.size, limits.max_image_bytes, "bytes in an image"))
                .or_else(|| self.past(side, self.max_side, "pixels on a side"));
        }
        (self.past(self.used.documents + 1, limits.max_documents, "documents"))
            .or_else(|| self.past(content.size, limits.max_document_bytes, "bytes in a document"))
            .or_else(|| self.past(self.used.pages + facts.pages.unwrap_or(0), limits.max_pdf_pages, "PDF pages"))
    }

    pub fn take(&mut self, media_type: &str, facts: &Facts) {
        *(if media_type.starts_with("image/") { &mut self.used.images } else { &mut self.used.documents }) += 1;
        self.used.pages += facts.pages.unwrap_or(0);
    }

    fn past<T: PartialOrd + std::fmt::Display>(&self, amount: T, limit: Option<T>, unit: &str) -> Option<String> {
        limit.filter(|limit| amount > *limit).map(|limit| format!("{} takes at most {limit} {unit}", self.model.id))
    }
}
