//! Measures how deeply MessagePack nests, without recursing.
//!
//! The decoder has a depth limit of its own, but it does not count the maps that wrap enums.

use rmp::Marker;
use smallvec::SmallVec;

/// Whether decoding `bytes` stays within a small multiple of `max_depth` levels.
#[inline]
pub(super) fn is_safe(bytes: &[u8], max_depth: usize) -> bool {
    // An enum level takes two bytes or more, so a short body cannot hold many.
    bytes.len() <= max_depth.saturating_mul(4) || scan(bytes, max_depth).is_some()
}

/// Steps over one value. `None` if it is cut short or nested too deeply.
fn scan(mut bytes: &[u8], max_depth: usize) -> Option<()> {
    // How many values are still to come at this level, and at each one around it.
    let mut left = 1;
    let mut outer = SmallVec::<usize, 16>::new();
    loop {
        while left == 0 {
            let Some(resumed) = outer.pop() else {
                return Some(());
            };
            left = resumed;
        }
        left -= 1;
        let (payload, children) = header(&mut bytes)?;
        bytes = bytes.get(payload..)?;
        if children > 0 {
            if outer.len() == max_depth {
                return None;
            }
            outer.push(left);
            left = children;
        }
    }
}

/// Reads a value's header: how many bytes of its own follow, and how many other values.
#[inline]
fn header(bytes: &mut &[u8]) -> Option<(usize, usize)> {
    let marker = Marker::from_u8(*bytes.split_off_first()?);
    let mut length = |width: usize| {
        let digits = bytes.split_off(..width)?;
        Some(digits.iter().fold(0, |sum, &digit| sum << 8 | usize::from(digit)))
    };
    Some(match marker {
        Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => {
            (0, 0)
        }
        Marker::U8 | Marker::I8 => (1, 0),
        Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
        Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
        Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
        Marker::FixStr(length) => (length.into(), 0),
        Marker::Str8 | Marker::Bin8 => (length(1)?, 0),
        Marker::Str16 | Marker::Bin16 => (length(2)?, 0),
        Marker::Str32 | Marker::Bin32 => (length(4)?, 0),
        Marker::FixArray(items) => (0, items.into()),
        Marker::Array16 => (0, length(2)?),
        Marker::Array32 => (0, length(4)?),
        Marker::FixMap(entries) => (0, usize::from(entries) * 2),
        Marker::Map16 => (0, length(2)? * 2),
        Marker::Map32 => (0, length(4)?.checked_mul(2)?),
        Marker::FixExt2 => (3, 0),
        Marker::FixExt4 => (5, 0),
        Marker::FixExt8 => (9, 0),
        Marker::FixExt16 => (17, 0),
        Marker::Ext8 => (length(1)? + 1, 0),
        Marker::Ext16 => (length(2)? + 1, 0),
        Marker::Ext32 => (length(4)?.checked_add(1)?, 0),
        Marker::Reserved => return None,
    })
}
