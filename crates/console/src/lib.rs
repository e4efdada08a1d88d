//! The web console's server-rendered pages.
