//! Writes users' text and bytes in the characters that a key may hold.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smallvec::SmallVec;

/// Key text. Most keys fit without allocating.
pub(super) type Buffer = SmallVec<u8, 128>;

/// What is escaped in a segment's text, where the remaining punctuation is structure.
const SEGMENT: AsciiSet = escaped_but(NON_ALPHANUMERIC, b"-_.@/+");
/// A name keeps the punctuation of derived names, so that `clear` takes them as printed.
pub(super) const NAME: AsciiSet = escaped_but(&SEGMENT, b"(),=!~&");
/// A tag is the last thing in its key, and so may keep its colons.
pub(super) const TAG: AsciiSet = escaped_but(&NAME, b":");

/// The most text that follows a stem. Anything longer ends in a digest.
const MAX_TAIL: usize = 200;
/// What stays readable of a longer tail. With the digest it is again under [`MAX_TAIL`].
pub(super) const READABLE_HEAD: usize = 150;

const fn escaped_but(escaped: &AsciiSet, plain: &[u8]) -> AsciiSet {
    let [first, rest @ ..] = plain else { return escaped.union(AsciiSet::EMPTY) };
    escaped_but(&escaped.remove(*first), rest)
}

#[inline]
pub(super) fn escape(out: &mut Buffer, text: &str, escaped: &'static AsciiSet) {
    utf8_percent_encode(text, escaped).for_each(|piece| append(out, piece.as_bytes()));
}

/// Appends bytes that need no escaping.
#[inline]
pub(super) fn append(out: &mut Buffer, bytes: &[u8]) {
    out.extend_from_slice_copy(bytes);
}

/// Appends a string as a value. A leading `~` marks one that would read as something else.
#[inline]
pub(super) fn string(out: &mut Buffer, text: &str) {
    if matches!(text, "" | "true" | "false") || is_number(text.as_bytes()) {
        out.push(b'~');
    }
    escape(out, text, &SEGMENT);
}

#[inline]
fn is_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &unsigned[digits..] {
        [] => digits > 0,
        [b'.', fraction @ ..] => digits > 0 && fraction.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// Appends `bytes` in URL-safe Base64 without padding.
pub(super) fn base64(out: &mut Buffer, bytes: &[u8]) {
    append(out, BASE64_URL_SAFE_NO_PAD.encode(bytes).as_bytes());
}

/// Replaces everything from `start` on with `#` and its digest.
pub(super) fn conceal(out: &mut Buffer, start: usize) {
    digest(out, start, 0, b"#");
}

/// Cuts what follows `start` down to a head and a digest of the whole, if it is long.
#[inline]
pub(super) fn shorten(out: &mut Buffer, start: usize) {
    if out.len() > start + MAX_TAIL {
        // No other key holds `##`, so a shortened key cannot equal one that was short already.
        digest(out, start, READABLE_HEAD, b"##");
    }
}

fn digest(out: &mut Buffer, start: usize, keep: usize, mark: &[u8]) {
    let hash = blake3::hash(&out[start..]);
    out.truncate(start + keep);
    append(out, mark);
    base64(out, hash.as_bytes());
}
