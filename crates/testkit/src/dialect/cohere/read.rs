use crate::dialect::chat::conversation;
use crate::{HttpRequest, Transcript};

pub(super) fn transcript(request: &HttpRequest) -> Transcript {
    let response_schema = request.json["response_format"].get("json_schema").cloned();
    Transcript { response_schema, ..conversation(&request.json) }
}
