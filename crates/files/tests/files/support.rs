#![allow(clippy::unwrap_used, reason = "test support")]

use std::io::{Cursor, Read, Write};

use toolgate_files::{Error, Extracted, Facts, Job, Output, Processor, Task, identify, run};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The job of the fitting processor. The label is a media type or a file name.
pub fn job(label: &str, bytes: &[u8]) -> Job {
    let file = identify(Some(label), Some(label), bytes);
    let task = match Processor::fitting(file.format) {
        Some(Processor::ImageFit) => Task::FitImage(Default::default()),
        processor => Task::Extract(processor.unwrap_or(Processor::Text)),
    };
    Job { file, task }
}

pub fn extract(label: &str, bytes: &[u8]) -> Result<Extracted, Error> {
    match run(&job(label, bytes), bytes)? {
        Output::Text(extracted) => Ok(extracted),
        other => panic!("{other:?}"),
    }
}

pub fn text(label: &str, bytes: impl AsRef<[u8]>) -> String {
    extract(label, bytes.as_ref()).unwrap().text
}

pub fn read(name: &str) -> Extracted {
    extract(name, &fixture(name)).unwrap()
}

pub fn inspect(bytes: &[u8]) -> Result<Facts, Error> {
    match run(&Job { task: Task::Inspect, ..job("", bytes) }, bytes)? {
        Output::Facts(facts) => Ok(facts),
        other => panic!("{other:?}"),
    }
}

pub fn notes(extracted: &Extracted) -> Vec<String> {
    extracted.notes.iter().map(ToString::to_string).collect()
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected\n{expected}\nin\n{text}");
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, cause: &str) {
    assert_has(&outcome.unwrap_err().to_string(), cause);
}

/// A zipped fixture with each part passed through `edit`.
pub fn repack(name: &str, mut edit: impl FnMut(&str, &mut Vec<u8>)) -> Vec<u8> {
    let mut archive = ZipArchive::new(Cursor::new(fixture(name))).unwrap();
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).unwrap();
        let (part, mut bytes) = (entry.name().unwrap().into_owned(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        edit(&part, &mut bytes);
        writer.start_file(part, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        writer.write_all(&bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A zipped fixture with the content of one element replaced.
pub fn with_content(name: &str, part: &str, element: &str, content: &str) -> Vec<u8> {
    repack(name, |found, bytes| {
        if found == part {
            let xml = str::from_utf8(bytes).unwrap();
            let (open, close) = (format!("<{element}>"), format!("</{element}>"));
            let (before, after) = (xml.split_once(&open).unwrap().0, xml.split_once(&close).unwrap().1);
            *bytes = [before, &open, content, &close, after].concat().into_bytes();
        }
    })
}
