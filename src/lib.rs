//! Support for the tests and examples.
