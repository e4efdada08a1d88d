//! The dialects, through the crate's public face.
#![cfg(test)]

mod bedrock;
mod clients;
mod cohere;
mod costs;
mod forwarding;
mod gemini;
mod harness;
mod invariants;
mod mutation;
mod passage;
mod recordings;
mod support;
mod translation;
