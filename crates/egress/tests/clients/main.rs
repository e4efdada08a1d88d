//! Both clients against servers on loopback.
#![cfg(test)]

mod bodies;
mod guard;
mod reuse;
mod support;
mod tls;
