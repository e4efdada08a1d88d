//! Carries out one call to a stored tool.
