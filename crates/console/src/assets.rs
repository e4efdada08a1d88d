//! The stylesheet, scripts and icon, embedded in the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use crate::show::fingerprint;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 6] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("console.js", SCRIPT, include_str!("../assets/console.js")),
    ("forms.js", SCRIPT, include_str!("../assets/forms.js")),
    ("live.js", SCRIPT, include_str!("../assets/live.js")),
    ("playground.js", SCRIPT, include_str!("../assets/playground.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// The folder's name changes with the assets, so a browser may cache them, and scripts may import one another.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| fingerprint(ASSETS));
    format!("/console/assets/{}/{name}", *VERSION)
}

pub async fn serve(Path((_, asked)): Path<(String, String)>) -> Response {
    match ASSETS.into_iter().find(|(name, ..)| *name == asked) {
        Some((_, media_type, body)) => {
            ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=86400")], body).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
