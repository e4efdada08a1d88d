#![allow(clippy::unwrap_used, reason = "test support")]

use std::io::Write;
use std::process::{Command, ExitStatus, Stdio};

use image::ImageFormat;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use toolgate_files::worker::{self, Limits};
use toolgate_files::{Error, Output, run};

use crate::images::sample;
use crate::pdf::handwritten;
use crate::support::{assert_fails, fixture, job, repack, with_content};

const AS_WORKER: &str = "TOOLGATE_FILES_TEST_WORKER";
/// Parts the test harness's chatter from the worker's output.
const MARKER: &[u8] = b"<worker>";

fn request(label: &str, bytes: &[u8], limits: Limits) -> Vec<u8> {
    [&worker::encode_job(&job(label, bytes), limits), bytes].concat()
}

fn in_child(label: &str, bytes: &[u8], limits: Limits) -> Result<Output, Error> {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "worker::a_child_process_gives_the_same_output", "--nocapture"])
        .envs(worker::ENVIRONMENT)
        .env(AS_WORKER, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(&request(label, bytes, limits)).unwrap();
    let output = child.wait_with_output().unwrap();
    let start = memchr::memmem::find(&output.stdout, MARKER).unwrap() + MARKER.len();
    worker::decode_outcome(output.status, &output.stdout[start..])
}

/// Also the child's entry point, so that no second binary has to be built.
#[test]
fn a_child_process_gives_the_same_output() {
    if std::env::var_os(AS_WORKER).is_some() {
        std::io::stdout().write_all(MARKER).and_then(|()| std::io::stdout().flush()).unwrap();
        std::process::exit(i32::from(worker::main() != std::process::ExitCode::SUCCESS));
    }
    let files = ["page.pdf", "password.pdf", "report.docx", "ledger.xls"].map(fixture);
    for bytes in files.iter().chain([&sample(20, 20, ImageFormat::Bmp)]) {
        assert_eq!(in_child("", bytes, Limits::default()), run(&job("", bytes), bytes));
    }
}

#[test]
fn memory_is_capped() {
    // A screen of 400 MB, which is within the pixel limit.
    let mut gif = sample(4, 4, ImageFormat::Gif);
    gif[6..10].copy_from_slice(&[0x10, 0x27, 0x10, 0x27]);
    let limits = Limits { memory_bytes: 128 << 20, ..Limits::default() };
    assert_eq!(in_child("", &gif, limits), Err(Error::OutOfMemory));
    assert!(in_child("", &fixture("report.pdf"), limits).is_ok());
}

#[test]
fn a_stack_overflow_ends_only_the_child() {
    let nested = "<w:sdt>".repeat(100_000) + &"</w:sdt>".repeat(100_000);
    let outcome = in_child("", &with_content("report.docx", "word/document.xml", "w:body", &nested), Limits::default());
    assert!(matches!(outcome, Err(Error::OutOfMemory | Error::Corrupt(_))), "{outcome:?}");
}

#[test]
fn processor_time_is_capped() {
    // An HTML parser's time grows with the square of the nesting depth.
    let limits = Limits { cpu_seconds: 1, ..Limits::default() };
    assert_eq!(in_child("a.html", "<div>".repeat(500_000).as_bytes(), limits), Err(Error::OutOfTime));
}

fn in_process(request: &[u8]) -> Result<Output, Error> {
    worker::decode_outcome(ExitStatus::default(), &worker::answer(request, |_| Ok(())))
}

#[test]
fn output_is_capped() {
    let limits = Limits { output_bytes: 1000, ..Limits::default() };
    assert_fails(in_process(&request("a.txt", &[b'a'; 1000], limits)), "more than 1000 bytes");
}

#[test]
fn a_broken_message_is_not_blamed_on_the_file() {
    assert!(matches!(in_process(b"{}\n"), Err(Error::Worker(_))));
    let answer = worker::answer(&request("", &sample(8, 8, ImageFormat::Png), Limits::default()), |_| Ok(()));
    assert_fails(worker::decode_outcome(ExitStatus::default(), &answer[..answer.len() - 1]), "broke off");
}

fn mutate(bytes: &mut Vec<u8>, random: &mut StdRng) {
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len().max(1));
        let end = (at + random.random_range(1..16)).min(bytes.len());
        // Changing a number keeps the syntax whole, and so reaches the code behind the parser.
        let digit = bytes[at..].iter().position(u8::is_ascii_digit).map(|offset| at + offset);
        match (random.random_range(0..6), digit) {
            (0, _) => drop(bytes.drain(at..end)),
            (1, _) => bytes[at..end].fill(random.random()),
            (2, Some(digit)) => drop(bytes.splice(digit..=digit, *b"4294967295")),
            (_, Some(digit)) => bytes[digit] = random.random_range(b'0'..=b'9'),
            _ => {}
        }
    }
}

#[test]
fn no_damaged_file_gets_past_the_worker() {
    let rounds = std::env::var("MUTATION_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    let mut random = StdRng::seed_from_u64(6);
    let check = |label: &str, bytes: &[u8]| {
        let outcome = in_child(label, bytes, Limits { cpu_seconds: 2, ..Limits::default() });
        assert!(!matches!(outcome, Err(Error::Worker(_))), "{label}: {outcome:?}");
    };
    let mut files =
        Vec::from(["report.pdf", "ledger.xls", "orders.xls", "sources/page.html"].map(|name| (name, fixture(name))));
    files.push(("a.csv", "Title\na;b\n\"1;é\"; \"2\"\n".into()));
    files.push((
        "a.pdf",
        handwritten("BT /F 12 Tf 50 700 Td (a)Tj 99 0 Td (1)Tj -99 -14 Td (b)Tj 99 0 Td (2)Tj ET", ""),
    ));
    files
        .extend([ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Tiff].map(|format| ("a.png", sample(9, 9, format))));
    for _ in 0..rounds {
        for (label, bytes) in &files {
            let mut bytes = bytes.clone();
            mutate(&mut bytes, &mut random);
            check(label, &bytes);
        }
        // Damage to the archive itself would only ever reach its checksums.
        for name in ["report.docx", "deck.pptx", "ledger.xlsx", "orders.xlsx", "orders.ods"] {
            let damage = |_: &str, part: &mut Vec<u8>| {
                if random.random_ratio(1, 4) {
                    mutate(part, &mut random);
                }
            };
            check(name, &repack(name, damage));
        }
    }
}
