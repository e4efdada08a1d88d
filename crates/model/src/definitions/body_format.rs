//! How a tool's body is written, which its `Content-Type` decides.

/// In the order in which an import prefers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BodyFormat {
    Json,
    Form,
    Multipart,
    /// A string as it is. Any other value is still written as JSON.
    Text,
}

impl BodyFormat {
    pub fn of(content_type: &str) -> Self {
        match &*content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase() {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            "*/*" | "application/*" => Self::Json,
            other if other.ends_with("/json") || other.ends_with("+json") => Self::Json,
            _ => Self::Text,
        }
    }
}
