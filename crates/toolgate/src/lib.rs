//! A self-hosted LLM tool gateway.
