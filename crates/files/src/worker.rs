//! Runs one job in a child process that caps itself.
//!
//! The parent starts a process that calls [`main`], with [`ENVIRONMENT`] set. It writes [`encode_job`]'s header and
//! then the file to stdin, closes stdin, and hands the exit status and stdout to [`decode_outcome`]. It also keeps a
//! wall-clock deadline of its own. In both directions a message is one line of JSON followed by raw bytes.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::catch_unwind;
use std::process::{ExitCode, ExitStatus};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Job, Output, run};

/// The argument that makes the gateway's own binary call [`main`].
pub const SUBCOMMAND: &str = "file-worker";

/// The kernel counts writable mappings, and mimalloc maps a writable gigabyte before `main` unless told not to. That
/// gigabyte would stay usable under any smaller cap.
pub const ENVIRONMENT: [(&str, &str); 1] = [("MIMALLOC_ARENA_EAGER_COMMIT", "0")];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: u64,
    pub cpu_seconds: u64,
    /// The most that the worker writes, unless it is an error.
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 1 << 30, cpu_seconds: 20, output_bytes: 32 << 20 }
    }
}

/// The header that goes before the file's bytes.
pub fn encode_job(job: &Job, limits: Limits) -> Vec<u8> {
    header(&(job, limits))
}

/// Reads what a finished worker wrote, or explains its death.
pub fn decode_outcome(status: ExitStatus, stdout: &[u8]) -> Result<Output, Error> {
    match status.signal().and_then(Signal::from_named_raw) {
        Some(Signal::XCPU) => return Err(Error::OutOfTime),
        // Rust aborts when an allocation fails or the stack overflows.
        Some(Signal::ABORT | Signal::SEGV) => return Err(Error::OutOfMemory),
        _ if !status.success() => return Err(Error::Worker(status.to_string())),
        _ => {}
    }
    let ((outcome, lengths), mut rest): ((Result<Output, Error>, Vec<usize>), _) = split(stdout)?;
    let mut output = outcome?;
    if let Output::Images(images) = &mut output {
        for (image, length) in images.iter_mut().zip(lengths) {
            let bytes = rest.split_off(..length).ok_or_else(|| Error::Worker("its output broke off".to_owned()))?;
            image.bytes = bytes.to_vec();
        }
    }
    Ok(output)
}

/// The whole life of a worker process.
pub fn main() -> ExitCode {
    let mut input = Vec::new();
    let served = io::stdin().read_to_end(&mut input).and_then(|_| {
        let mut stdout = io::stdout().lock();
        stdout.write_all(&answer(&input, confine))?;
        stdout.flush()
    });
    if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Turns a worker's input into its output, calling `confine` before the file is touched.
pub fn answer(input: &[u8], confine: impl FnOnce(Limits) -> io::Result<()>) -> Vec<u8> {
    let answered = split(input).and_then(|((job, limits), bytes): ((Job, Limits), _)| {
        confine(limits).map_err(|cause| Error::Worker(format!("it could not limit itself: {cause}")))?;
        let outcome = catch_unwind(|| run(&job, bytes)).unwrap_or_else(|_| Err(Error::corrupt("its parser gave up")));
        let encoded = encode_outcome(&Ok(outcome?));
        if encoded.len() > limits.output_bytes {
            return Err(Error::TooLarge(format!("it converts to more than {} bytes", limits.output_bytes)));
        }
        Ok(encoded)
    });
    answered.unwrap_or_else(|error| encode_outcome(&Err(error)))
}

fn confine(limits: Limits) -> io::Result<()> {
    // Not the address-space limit, which would count what an allocator merely reserves.
    let caps = [(Resource::Data, limits.memory_bytes), (Resource::Cpu, limits.cpu_seconds), (Resource::Core, 0)];
    for (resource, cap) in caps {
        let maximum = getrlimit(resource).maximum;
        setrlimit(resource, Rlimit { current: Some(cap.min(maximum.unwrap_or(cap))), maximum })?;
    }
    Ok(())
}

fn encode_outcome(outcome: &Result<Output, Error>) -> Vec<u8> {
    let images = match outcome {
        Ok(Output::Images(images)) => images.as_slice(),
        _ => &[],
    };
    let lengths: Vec<usize> = images.iter().map(|image| image.bytes.len()).collect();
    let mut encoded = header(&(outcome, lengths));
    for image in images {
        encoded.extend_from_slice(&image.bytes);
    }
    encoded
}

fn header(value: &impl Serialize) -> Vec<u8> {
    // These types always serialize, and an empty header would be refused by `split`.
    let mut line = serde_json::to_vec(value).unwrap_or_default();
    line.push(b'\n');
    line
}

fn split<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8]), Error> {
    let end = memchr::memchr(b'\n', message).ok_or_else(|| Error::Worker("a message has no header".to_owned()))?;
    let header = serde_json::from_slice(&message[..end]).map_err(|cause| Error::Worker(cause.to_string()))?;
    Ok((header, &message[end + 1..]))
}
