//! Office documents: zip archives of XML parts.

pub mod docx;
mod numbering;
mod package;
pub mod pptx;
pub mod xml;

pub use package::{Package, Relations};

/// Opens the container of pre-2007 Office files, and of any encrypted one.
pub const COMPOUND_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";
