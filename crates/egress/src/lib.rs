//! The only code that dials: a trusted client for providers and a guarded one for all else.
