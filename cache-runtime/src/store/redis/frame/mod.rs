//! Cuts what Redis sends into whole replies, and finds the strings in the answer to a read.
//!
//! Every other reply is left to redis-rs's parser. That takes an allocation and about 150 ns for
//! each string, all in the one task that a connection's callers wait for.

#[cfg(fuzzing)]
pub(super) mod fuzz;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use redis::{Parser, Value};

/// For a number, a status or an error. Values are counted strings, and not lines.
const LONGEST_LINE: usize = 64 << 10;
const MARKS: &[u8] = b"$=!*~>%|_+-:,#(";

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the server does not speak Redis's protocol")]
pub(super) struct Garbled;

/// One whole reply or push, as it was sent.
#[derive(Default)]
pub(super) struct Frame(Bytes);

/// Remembers how far it got, so that a long reply is scanned once however it arrives.
#[derive(Default)]
pub(super) struct Cutter {
    scanned: usize,
    /// Elements that the scanned part has announced and not yet given.
    owed: usize,
}

/// One element, without those nested in it.
struct Token {
    kind: Kind,
    /// Past the bytes at hand, if it has not all come.
    end: usize,
}

enum Kind {
    String {
        start: usize,
    },
    Nil,
    Array(usize),
    /// With so many nested elements.
    Other(usize),
}

pub(super) enum Cut {
    Whole(Frame),
    /// At least so many more bytes are needed.
    Short(usize),
}

impl Cutter {
    pub(super) fn cut(&mut self, input: &mut BytesMut) -> Result<Cut, Garbled> {
        loop {
            let Some(Token { kind, end }) = token(input, self.scanned)? else {
                return Ok(Cut::Short(1));
            };
            if end > input.len() {
                return Ok(Cut::Short(end - input.len()));
            }
            if input[end - 2..end] != *b"\r\n" {
                return Err(Garbled);
            }
            let nested = if let Kind::Array(count) | Kind::Other(count) = kind { count } else { 0 };
            self.owed = self.owed.saturating_sub(1).checked_add(nested).ok_or(Garbled)?;
            self.scanned = end;
            if self.owed == 0 {
                let whole = input.split_to(std::mem::take(&mut self.scanned));
                return Ok(Cut::Whole(Frame(whole.freeze())));
            }
        }
    }
}

impl Frame {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_push(&self) -> bool {
        self.0.starts_with(b">")
    }

    /// `Nil` if it does not parse, which no command that writes takes for success.
    pub(super) fn value(&self) -> Value {
        match &self.0[..] {
            b"+OK\r\n" => Value::Okay,
            b"*0\r\n" => Value::Array(Vec::new()),
            bytes => Parser::new().parse_value(bytes).unwrap_or_default(),
        }
    }

    #[inline]
    pub(super) fn get(&self, span: Range<usize>) -> &[u8] {
        &self.0[span]
    }

    /// Gives `take` the span of each of `count` strings, which is empty for a nil. Returns false,
    /// perhaps after giving some, if the frame is anything else.
    #[inline]
    pub(super) fn strings(&self, count: usize, mut take: impl FnMut(Range<usize>)) -> bool {
        let mut at = match token(&self.0, 0) {
            Ok(Some(Token { kind: Kind::Array(length), end })) if length == count => end,
            Ok(Some(Token { kind: Kind::String { .. }, .. })) if count == 1 => 0,
            _ => return false,
        };
        for _ in 0..count {
            let Ok(Some(Token { kind, end })) = token(&self.0, at) else { return false };
            match kind {
                Kind::String { start } => take(start..end - 2),
                Kind::Nil => take(0..0),
                Kind::Array(_) | Kind::Other(_) => return false,
            }
            at = end;
        }
        true
    }
}

/// `None` until the token's first line has come.
#[inline(always)]
fn token(bytes: &[u8], at: usize) -> Result<Option<Token>, Garbled> {
    let rest = &bytes[at..];
    let Some(length) = rest.iter().take(LONGEST_LINE).position(|byte| *byte == b'\n') else {
        let may_be_a_line =
            rest.len() < LONGEST_LINE && rest.first().is_none_or(|mark| MARKS.contains(mark));
        return if may_be_a_line { Ok(None) } else { Err(Garbled) };
    };
    let [mark, text @ .., b'\r'] = &rest[..length] else { return Err(Garbled) };
    let (start, mut end) = (at + length + 1, at + length + 1);
    let kind = match (mark, text) {
        (b'$' | b'*', b"-1") | (b'_', _) => Kind::Nil,
        (b'$' | b'=' | b'!', _) => {
            end = number(text)?.checked_add(start + 2).ok_or(Garbled)?;
            if *mark == b'$' { Kind::String { start } } else { Kind::Other(0) }
        }
        (b'*', _) => Kind::Array(number(text)?),
        (b'~' | b'>', _) => Kind::Other(number(text)?),
        (b'%', _) => Kind::Other(number(text)?.saturating_mul(2)),
        // Attributes, and the reply that they describe.
        (b'|', _) => Kind::Other(number(text)?.saturating_mul(2).saturating_add(1)),
        (b'+' | b'-' | b':' | b',' | b'#' | b'(', _) => Kind::Other(0),
        _ => return Err(Garbled),
    };
    Ok(Some(Token { kind, end }))
}

#[inline]
fn number(digits: &[u8]) -> Result<usize, Garbled> {
    let number = digits.iter().try_fold(0_usize, |number, digit| {
        number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as usize)
    });
    number.filter(|_| !digits.is_empty()).ok_or(Garbled)
}
