//! Definitions, keys and the run log, on SQLite and PostgreSQL.
