//! The neutral conversation, the model catalog and every provider dialect.
