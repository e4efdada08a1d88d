//! The fixtures come from LibreOffice and Chromium: see `fixtures/make.sh`.

mod forms;
mod identify;
mod images;
mod office;
mod pdf;
mod pdf_layout;
mod samples;
mod sheets;
mod support;
mod text;
mod worker;

// The worker's memory cap has to hold with the allocator that the gateway uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
