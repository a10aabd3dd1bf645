//! The lowest layer: plain data, and the formats in which it is stored.

pub(crate) mod background;
pub(crate) mod codec;
pub(crate) mod entry;
pub(crate) mod error;
pub(crate) mod filter;
pub(crate) mod key;
pub(crate) mod lifetime;
pub(crate) mod policy;
pub(crate) mod settings;
pub(crate) mod shed;
pub(crate) mod site;
pub(crate) mod time;
