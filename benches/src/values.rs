//! What gets cached. Each value follows from its id, so every answer can be checked.

use std::collections::HashMap;
use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Value: Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync + 'static {
    fn make(id: u64) -> Self;

    /// A check that is cheap enough for every timed call. The warm-up compares whole values.
    fn is_for(&self, id: u64) -> bool;
}

#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct User {
    id: u64,
    name: String,
    email: String,
}

impl Value for User {
    fn make(id: u64) -> Self {
        Self { id, name: format!("User {id}"), email: format!("user{id}@example.com") }
    }

    fn is_for(&self, id: u64) -> bool {
        self.id == id && !self.name.is_empty() && !self.email.is_empty()
    }
}

/// The ids of the `page`th hundred rows.
pub fn page(page: u64) -> Range<u64> {
    page * 100..(page + 1) * 100
}

/// A list of 100 rows, cached as one value.
impl Value for Vec<User> {
    fn make(id: u64) -> Self {
        page(id).map(User::make).collect()
    }

    fn is_for(&self, id: u64) -> bool {
        self.len() == 100 && self[0].is_for(page(id).start)
    }
}

/// A batch of 100 rows, each cached by itself.
pub type Batch = HashMap<u64, User>;

impl Value for Batch {
    fn make(id: u64) -> Self {
        page(id).map(|id| (id, User::make(id))).collect()
    }

    fn is_for(&self, id: u64) -> bool {
        let first = page(id).start;
        self.len() == 100 && self.get(&first).is_some_and(|user| user.is_for(first))
    }
}

/// `LEN` bytes of words from a vocabulary of `WORDS`. The fewer words, the better it compresses.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Text<const LEN: usize, const WORDS: u64>(String);

/// Compresses to about a half.
pub type Prose<const LEN: usize> = Text<LEN, 200>;
/// Does not compress under LZ4.
pub type Noise<const LEN: usize> = Text<LEN, { u64::MAX }>;

impl<const LEN: usize, const WORDS: u64> Value for Text<LEN, WORDS> {
    fn make(id: u64) -> Self {
        let (mut random, mut text) = (SmallRng::seed_from_u64(id), format!("{id:08}"));
        while text.len() < LEN {
            let word = random.random_range(0..WORDS).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            text.extend(word.to_le_bytes().map(|byte| char::from(b'0' + byte % 64)));
        }
        text.truncate(LEN);
        Self(text)
    }

    fn is_for(&self, id: u64) -> bool {
        self.0.len() == LEN && self.0[..8].parse() == Ok(id)
    }
}

/// Whether a Bloom filter turned an id away, which is the right answer wherever this is used.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Refused(pub bool);

impl Value for Refused {
    fn make(_: u64) -> Self {
        Self(true)
    }

    fn is_for(&self, _: u64) -> bool {
        self.0
    }
}
