//! Writes users' text and bytes in the characters that a key may hold.

use smallvec::SmallVec;

/// Key text. Most keys fit without allocating.
pub(super) type Buffer = SmallVec<u8, 128>;

/// The bytes that are written as themselves. All others are percent-escaped.
pub(super) struct Alphabet([bool; 256]);

/// For text in a segment, where the remaining punctuation is structure.
const SEGMENT: Alphabet = Alphabet::alphanumeric_and(b"-_.@/+");
/// For names. It has the punctuation of derived names, so that `clear` takes them as printed.
pub(super) const NAME: Alphabet = Alphabet::alphanumeric_and(b"-_.@/+(),=!~&");
/// For tags, which are the last thing in their key and so may keep their colons.
pub(super) const TAG: Alphabet = Alphabet::alphanumeric_and(b"-_.@/+(),=!~&:");

/// The most text that follows a stem. Anything longer ends in a digest.
const MAX_TAIL: usize = 200;
/// What stays readable of a longer tail. With the digest it is again under [`MAX_TAIL`].
pub(super) const READABLE_HEAD: usize = 150;

impl Alphabet {
    const fn alphanumeric_and(punctuation: &[u8]) -> Self {
        let mut plain = [false; 256];
        let mut i = 0;
        while i < plain.len() {
            plain[i] = (i as u8).is_ascii_alphanumeric();
            i += 1;
        }
        i = 0;
        while i < punctuation.len() {
            plain[punctuation[i] as usize] = true;
            i += 1;
        }
        Self(plain)
    }

    /// Appends `text`, percent-escaping the bytes outside this alphabet.
    #[inline]
    pub(super) fn escape(&self, out: &mut Buffer, text: &str) {
        const HEX: &[u8; 16] = b"0123456789ABCDEF";
        let mut rest = text.as_bytes();
        while let Some(at) = rest.iter().position(|&byte| !self.0[usize::from(byte)]) {
            let byte = usize::from(rest[at]);
            append(out, &rest[..at]);
            append(out, &[b'%', HEX[byte >> 4], HEX[byte & 15]]);
            rest = &rest[at + 1..];
        }
        append(out, rest);
    }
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
    SEGMENT.escape(out, text);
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
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for chunk in bytes.chunks(3) {
        let byte = |i| usize::from(chunk.get(i).copied().unwrap_or(0));
        let bits = byte(0) << 16 | byte(1) << 8 | byte(2);
        let digits = [18, 12, 6, 0].map(|shift| DIGITS[bits >> shift & 63]);
        append(out, &digits[..=chunk.len()]);
    }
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
