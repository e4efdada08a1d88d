//! Strict fake providers and tool servers, for tests and the benchmark.
