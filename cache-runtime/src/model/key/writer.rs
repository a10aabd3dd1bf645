//! Builds one key, a segment at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::KeyError;
use super::segment::Segment;
use super::text::{self, Buffer};
use super::unordered::referent;

/// A value that can be part of a cache key: anything that implements [`Serialize`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a cache key",
    label = "this does not implement `Serialize`",
    note = "if the result depends on it, add `#[derive(serde::Serialize)]` to its type",
    note = "if it does not, as with a pool or a client, leave it out with `skip(..)` in `#[cached]`"
)]
pub trait KeyPart: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> KeyPart for T {}

/// The segments of a key, each after its colon. After a part fails, the key as a whole fails.
#[derive(Default)]
pub struct KeyWriter {
    text: Buffer,
    error: Option<KeyError>,
}

impl KeyWriter {
    /// Adds a scope: no segment for `()`, one for each element of a tuple, else one.
    #[inline]
    pub fn scope<T: Serialize + ?Sized>(&mut self, scope: &T) {
        // By name, because serde also calls an array a tuple, and a `[u8; 16]` is one id.
        let name = referent::<T>();
        if name != "()" {
            self.push(scope, name.starts_with('('));
        }
    }

    /// Adds an argument as exactly one segment.
    #[inline]
    pub fn arg<T: KeyPart + ?Sized>(&mut self, arg: &T) {
        self.push(arg, false);
    }

    /// Adds one segment that is a digest of the argument.
    pub fn secret<T: KeyPart + ?Sized>(&mut self, arg: &T) {
        let start = self.text.len() + 1;
        self.push(arg, false);
        text::conceal(&mut self.text, start);
    }

    pub(crate) fn segments(&self) -> usize {
        self.text.iter().filter(|byte| **byte == b':').count()
    }

    /// A copy with some segments as [`secret`](Self::secret) writes them. Bit 0 is the last.
    pub(crate) fn concealing(&self, secrets: u64) -> Self {
        let mut text = Buffer::new();
        let segments = self.text.split(|byte| *byte == b':').skip(1);
        for (segment, from_end) in segments.zip((0..self.segments() as u32).rev()) {
            text.push(b':');
            let start = text.len();
            text::append(&mut text, segment);
            if secrets.unbounded_shr(from_end) & 1 == 1 {
                text::conceal(&mut text, start);
            }
        }
        Self { text, error: self.error }
    }

    /// What follows the stem. A long tail keeps a readable head, and ends in a digest.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<&[u8], KeyError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        text::shorten(&mut self.text, 0);
        Ok(&self.text)
    }

    #[inline]
    fn push<T: Serialize + ?Sized>(&mut self, value: &T, spread: bool) {
        self.text.push(b':');
        if let Err(error) = write(&mut self.text, value, spread) {
            self.error.get_or_insert(error);
        }
    }
}

/// A hash of the id's segment text, so the same in every build and for every integer width.
///
/// A row such as `(7,)` or `Some(7)`, or the string `"7"`, hashes as `7` does. Telling them apart
/// would hide every row from a function that spells its id otherwise than the rebuild's query.
#[inline]
pub(crate) fn id_hash<T: Serialize + ?Sized>(id: &T) -> Result<u128, KeyError> {
    let mut text = Buffer::new();
    write(&mut text, id, false)?;
    let mut bare = &text[..];
    while let Some([b'(', inner @ .., b')']) = bare.strip_prefix(b"!some").or(Some(bare)) {
        bare = inner;
    }
    Ok(xxh3_128(bare.strip_prefix(b"~").unwrap_or(bare)))
}

#[inline]
fn write<T: Serialize + ?Sized>(out: &mut Buffer, value: &T, spread: bool) -> Result<(), KeyError> {
    // The uncached function never serializes its arguments, so a panic here is the cache's fault.
    catch_unwind(AssertUnwindSafe(|| Segment::write(value, out, 0, spread)))
        .unwrap_or(Err(KeyError::Unserializable))
}
