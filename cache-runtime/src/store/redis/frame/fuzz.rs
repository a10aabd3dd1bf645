//! Holds [`Frame::strings`](super::Frame::strings) to what redis-rs makes of the same bytes.

use bytes::BytesMut;
use redis::Value;

use super::{Cut, Cutter};

pub(crate) fn check_replies(pieces: &[&[u8]]) {
    let (mut cutter, mut input) = (Cutter::default(), BytesMut::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        while let Ok(Cut::Whole(frame)) = cutter.cut(&mut input) {
            let Value::Array(values) = frame.value() else { continue };
            let mut found = Vec::new();
            if frame.strings(values.len(), |span| found.push(frame.get(span))) {
                for (value, found) in values.into_iter().zip(found) {
                    let is_nil = value == Value::Nil && found.is_empty();
                    assert!(is_nil || value == Value::BulkString(found.to_vec()));
                }
            }
        }
    }
}
