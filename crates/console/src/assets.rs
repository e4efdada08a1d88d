//! The stylesheet, scripts and icon, embedded in the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use crate::show::fingerprint;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 4] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("console.js", SCRIPT, include_str!("../assets/console.js")),
    ("playground.js", SCRIPT, include_str!("../assets/playground.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// It changes with the assets, so a browser may keep what it got.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| fingerprint(ASSETS));
    format!("/console/assets/{name}?v={}", *VERSION)
}

pub async fn serve(Path(asked): Path<String>) -> Response {
    match ASSETS.into_iter().find(|(name, ..)| *name == asked) {
        Some((_, media_type, body)) => {
            ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=86400")], body).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
