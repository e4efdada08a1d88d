//! What the operator sets under `[files]`.

use std::num::NonZero;

use serde::Deserialize;
use toolgate_files::worker;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileSettings {
    /// A model or alias that reads images and scans for models that cannot.
    pub vision_model: Option<String>,
    /// The most pages of one file that it is asked to read.
    pub vision_pages: usize,
    /// Child processes at once for one key. There is one more for the other keys.
    pub workers: NonZero<u16>,
    /// Files of one key that may wait for a child process.
    pub queue: u16,
    pub cache_bytes: u64,
    /// This and the next two are for each child process.
    pub memory_bytes: u64,
    pub cpu_seconds: u32,
    pub output_bytes: usize,
}

impl Default for FileSettings {
    fn default() -> Self {
        let worker::Limits { memory_bytes, cpu_seconds, output_bytes } = worker::Limits::default();
        // At least two, so that one slow file does not hold up all others.
        let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4) as u16);
        Self {
            vision_model: None,
            vision_pages: 30,
            workers: NonZero::new(workers).unwrap_or(NonZero::<u16>::MIN),
            queue: 256,
            cache_bytes: 128 << 20,
            memory_bytes,
            cpu_seconds: cpu_seconds as u32,
            output_bytes,
        }
    }
}
