//! Runs a job in a child process of this same program.

use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;
use toolgate_files::{Job, Processor, Task, worker};
use toolgate_tools::encoding::offload;
use toolgate_wire::{Error, Reason};

use super::cache::Verdict;
use super::{Content, FileSettings, Made, unreadable};
use crate::fair_queue::FairQueue;

/// On a busy machine a child waits for a core, so the clock allows more than its processor time.
const CLOCK_TO_CPU: u32 = 3;
/// An error is written even where the output limit is smaller than it.
const ERROR_BYTES: u64 = 4096;

pub(super) struct Workers {
    program: PathBuf,
    limits: worker::Limits,
    timeout: Duration,
    queue: FairQueue,
}

impl Workers {
    pub fn new(settings: &FileSettings) -> Result<Self, Error> {
        let FileSettings { memory_bytes, cpu_seconds, output_bytes, .. } = *settings;
        let workers = usize::from(settings.workers.get());
        // This link leads to the running program even after an upgrade has replaced or removed its file.
        let link = PathBuf::from("/proc/self/exe");
        Ok(Self {
            program: if link.exists() { link } else { std::env::current_exe().map_err(broken)? },
            limits: worker::Limits { memory_bytes, cpu_seconds: cpu_seconds.into(), output_bytes },
            timeout: Duration::from_secs(cpu_seconds.into()) * CLOCK_TO_CPU,
            queue: FairQueue::new(workers, settings.queue.into()),
        })
    }

    /// An error here says nothing lasting about the file. Dropping the future kills the child.
    pub async fn run(&self, key_id: &str, job: Job, content: Arc<Content>) -> Result<Verdict, Error> {
        let size = content.size;
        // Decoding text is linear and parses nothing, so it needs no process.
        if job.task == Task::Extract(Processor::Text) {
            return offload(size, move || toolgate_files::run(&job, &content.bytes()).map(Made::from)).await;
        }
        let _slot = self.queue.enter(key_id).await.ok_or_else(|| {
            Error::new(
                Reason::Overloaded,
                "too many of this key's files are waiting (`[files] queue`); try again shortly",
            )
            .retry_after(Duration::from_secs(1))
        })?;
        let bytes = offload(size, move || content.bytes()).await?;
        let ended = timeout(self.timeout, self.exchange(&job, bytes)).await;
        let (status, output) = ended.map_err(|_| unreadable(toolgate_files::Error::OutOfTime))?.map_err(broken)?;
        match offload(output.len(), move || worker::decode_outcome(status, &output).map(Made::from)).await? {
            Err(toolgate_files::Error::Worker(cause)) => Err(broken(cause)),
            verdict => Ok(verdict),
        }
    }

    async fn exchange(&self, job: &Job, bytes: Vec<u8>) -> io::Result<(ExitStatus, Vec<u8>)> {
        let mut child = Command::new(&self.program)
            .arg0("toolgate")
            .arg(worker::SUBCOMMAND)
            .env_clear()
            .envs(worker::ENVIRONMENT)
            // A Ctrl-C is meant for the gateway, which still finishes its runs.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        // If the child dies before it has read all this, its exit status says why.
        if stdin.write_all(&worker::encode_job(job, self.limits)).await.is_ok() {
            _ = stdin.write_all(&bytes).await;
        }
        drop((stdin, bytes));
        let mut output = Vec::new();
        stdout.take(ERROR_BYTES.max(self.limits.output_bytes as u64)).read_to_end(&mut output).await?;
        Ok((child.wait().await?, output))
    }
}

fn broken(cause: impl ToString) -> Error {
    Error::new(Reason::Overloaded, toolgate_files::Error::Worker(cause.to_string()).to_string())
}
