//! Turning a file's bytes into base64 and back, without holding up other requests.

use base64::Engine;
use base64::engine::general_purpose::PAD;
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Reason};

/// Up to this size, decoding or hashing takes less time than handing it to another thread.
const INLINE_BYTES: usize = 32 << 10;

/// Does work that is linear in `size`, on a blocking thread if there is much of it.
pub async fn offload<T: Send + 'static>(size: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    if size <= INLINE_BYTES {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::new(Reason::Interrupted, "its reading was interrupted"))
}

/// Standard, padded base64, with SIMD where the machine has it.
pub fn standard() -> impl Engine {
    cfg_select! {
        any(target_arch = "x86_64", target_arch = "aarch64") => base64::engine::Simd::standard(PAD),
        _ => base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD),
    }
}

pub fn to_base64(bytes: &[u8]) -> Text {
    standard().encode(bytes).into()
}
