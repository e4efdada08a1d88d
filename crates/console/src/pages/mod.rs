//! One module for each page, with its template of the same name.

pub mod audit;
pub mod conversation;
pub mod environments;
pub mod flow_editor;
pub mod flows;
pub mod keys;
pub mod models;
pub mod origins;
pub mod playground;
pub mod replay;
pub mod run;
pub mod runs;
pub mod sign_in;
mod tool_form;
pub mod tools;
pub mod tunnels;
pub mod usage;
pub mod waiting;
