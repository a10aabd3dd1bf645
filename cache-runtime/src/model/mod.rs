//! The lowest layer: plain data, and the formats in which it is stored.

#![allow(missing_docs, reason = "public only for the macros")]

pub(crate) mod background;
pub(crate) mod codec;
mod compound;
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

pub(crate) use self::codec::{Body, Limits, Same, Unstorable};
pub(crate) use self::entry::{Content, Header, Record, SmallBytes, Start};
pub(crate) use self::error::{Error, Kind};
pub(crate) use self::filter::Filter;
pub(crate) use self::key::{Family, Key, KeyPart, KeyWriter};
pub(crate) use self::lifetime::{Freshness, Lifetime};
pub(crate) use self::policy::{Guard, Policy};
pub(crate) use self::settings::Settings;
pub(crate) use self::shed::Shed;
pub(crate) use self::site::{Instance, Site, TypeNames};
pub(crate) use self::time::{Millis, Throttle, coarse_now, millis};
