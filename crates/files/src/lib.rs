//! Turns a file's bytes into text or a fitted image.
