//! Finding what to invalidate where the call cannot be written: by name, by tag, or a whole name.
//!
//! Only the functions that this process has called or named are known here.

use std::fmt::Display;

use super::Engine;
use crate::model::{Error, Family, Instance, KeyWriter, key};
use crate::services::Invalidation;

/// How many of a key's last segments are tried both plain and as digests.
const MAX_GUESSED: usize = 8;

pub(crate) fn invalidation_of_key(
    engine: &Engine,
    name: &str,
    segments: &KeyWriter,
) -> Result<Invalidation, Error> {
    let stem = stem_of(engine, name)?;
    let named = engine.functions.instances().filter(|instance| instance.label() == name);
    let mut secrets: Vec<_> = named.map(|instance| instance.policy.secrets).collect();
    if secrets.is_empty() {
        secrets.extend(0..1 << segments.segments().min(MAX_GUESSED));
    }
    let mut invalidation = settling(engine, |instance| instance.label() == name);
    for secrets in secrets {
        let mut segments = segments.concealing(secrets);
        let tail = segments.finish().map_err(Error::misuse)?;
        invalidation.targets.keys.insert(key::entry_key(&engine.settings.prefix, &stem, tail));
    }
    Ok(invalidation)
}

pub(crate) fn invalidation_of_name(engine: &Engine, name: &str) -> Result<Invalidation, Error> {
    let family = Family(key::entry_key(&engine.settings.prefix, &stem_of(engine, name)?, b""));
    let mut invalidation = settling(engine, |instance| instance.label() == name);
    invalidation.targets.families.insert(family);
    Ok(invalidation)
}

pub(crate) fn invalidation_of_tag(engine: &Engine, tag: &dyn Display) -> Invalidation {
    let mut invalidation = settling(engine, |instance| instance.policy.tagged);
    invalidation.targets.keys.insert(key::tag_key(&engine.settings.prefix, &tag.to_string()));
    invalidation
}

/// A function's path is key text already; any other name is a user's text.
fn stem_of(engine: &Engine, name: &str) -> Result<String, Error> {
    if name.is_empty() {
        return Err(Error::misuse("the name of a cached function cannot be empty"));
    }
    let is_path = |it: &Instance| it.policy.name.is_none() && it.identity.name == name;
    Ok(if engine.functions.instances().any(is_path) { name.into() } else { key::escape_name(name) })
}

/// An invalidation with the longest `settle` among some functions.
fn settling(engine: &Engine, applies: impl Fn(&Instance) -> bool) -> Invalidation {
    let mut invalidation = engine.invalidator.start();
    let instances = engine.functions.instances().filter(|instance| applies(instance));
    invalidation.settle = instances.filter_map(|instance| instance.policy.settle).max();
    invalidation
}
