//! A Redis cache in front of async functions.
