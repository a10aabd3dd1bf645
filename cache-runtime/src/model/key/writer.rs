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
    /// The last segment, until it has to be formatted. A near hit never does, and is a third faster.
    number: Option<u64>,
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
        let start = self.text().len() + 1;
        self.push(arg, false);
        text::conceal(self.text(), start);
    }

    pub(crate) fn segments(&self) -> usize {
        self.text.iter().filter(|byte| **byte == b':').count()
    }

    /// A copy with some segments as [`secret`](Self::secret) writes them. Bit 0 is the last.
    pub(crate) fn concealing(&self, secrets: u64) -> Self {
        let mut plain = Self { text: self.text.clone(), ..*self };
        let (mut text, count) = (Buffer::new(), self.segments() as u32);
        let segments = plain.text().split(|byte| *byte == b':').skip(1);
        for (segment, from_end) in segments.zip((0..count).rev()) {
            text.push(b':');
            let start = text.len();
            text::append(&mut text, segment);
            if secrets.unbounded_shr(from_end) & 1 == 1 {
                text::conceal(&mut text, start);
            }
        }
        Self { text, number: None, error: self.error }
    }

    /// What follows the stem. A long tail keeps a readable head, and ends in a digest.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<&[u8], KeyError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        text::shorten(self.text(), 0);
        Ok(&self.text)
    }

    /// What [`split_number`] makes of the finished tail.
    #[inline]
    pub(crate) fn split(&mut self) -> Result<(&[u8], u64), KeyError> {
        match self.number {
            Some(number) if self.error.is_none() && self.text.len() < text::READABLE_HEAD => {
                Ok((&self.text, number))
            }
            _ => self.finish().map(split_number),
        }
    }

    #[inline]
    fn text(&mut self) -> &mut Buffer {
        if let Some(number) = self.number.take() {
            text::append(&mut self.text, itoa::Buffer::new().format(number).as_bytes());
        }
        &mut self.text
    }

    #[inline]
    fn push<T: Serialize + ?Sized>(&mut self, value: &T, spread: bool) {
        self.text().push(b':');
        if let Err(error) = write(&mut self.text, value, spread, Some(&mut self.number)) {
            self.error.get_or_insert(error);
        }
    }
}

/// A tail up to its last colon and the number after that, or else all of it and zero.
pub(crate) fn split_number(tail: &[u8]) -> (&[u8], u64) {
    let digits = tail.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (head, last) = tail.split_at(tail.len() - digits);
    let number = || str::from_utf8(last).ok()?.parse().ok();
    head.ends_with(b":").then(number).flatten().map_or((tail, 0), |number| (head, number))
}

/// A hash of the id's segment text, so the same in every build and for every integer width.
///
/// A row such as `(7,)` or `Some(7)`, or the string `"7"`, hashes as `7` does. Telling them apart
/// would hide every row from a function that spells its id otherwise than the rebuild's query.
#[inline]
pub(crate) fn id_hash<T: Serialize + ?Sized>(id: &T) -> Result<u128, KeyError> {
    let mut text = Buffer::new();
    write(&mut text, id, false, None)?;
    let mut bare = &text[..];
    while let Some([b'(', inner @ .., b')']) = bare.strip_prefix(b"!some").or(Some(bare)) {
        bare = inner;
    }
    Ok(xxh3_128(bare.strip_prefix(b"~").unwrap_or(bare)))
}

#[inline]
fn write<T: Serialize + ?Sized>(
    out: &mut Buffer,
    value: &T,
    spread: bool,
    number: Option<&mut Option<u64>>,
) -> Result<(), KeyError> {
    // The uncached function never serializes its arguments, so a panic here is the cache's fault.
    catch_unwind(AssertUnwindSafe(|| Segment::write(value, out, 0, spread, number)))
        .unwrap_or(Err(KeyError::Unserializable))
}
