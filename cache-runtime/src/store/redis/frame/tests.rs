use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn counted(mark: char, bytes: &[u8]) -> Vec<u8> {
    [format!("{mark}{}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn nested(mark: char, count: usize, elements: &[Vec<u8>]) -> Vec<u8> {
    [format!("{mark}{count}\r\n").into_bytes(), elements.concat()].concat()
}

/// Bytes that are mostly the protocol's own.
fn confusing() -> impl Strategy<Value = Vec<u8>> {
    vec(prop::sample::select(&b"\r\n\r\n$*>%|_+-019\xC1"[..]), 0..24)
}

fn reply() -> impl Strategy<Value = Vec<u8>> {
    let lines = &["+OK", "-ERR no", ":-7", ",1.5", "#t", "(12", "_", "$-1", "*-1"][..];
    let leaf = prop_oneof![
        prop::sample::select(lines).prop_map(|line| format!("{line}\r\n").into_bytes()),
        confusing().prop_map(|bytes| counted('$', &bytes)),
        Just(counted('=', b"txt:a\r\nb")),
        Just(counted('!', b"ERR a\r\nb")),
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|items| nested('*', items.len(), &items)),
            vec(inner.clone(), 0..4).prop_map(|items| nested('~', items.len(), &items)),
            vec(inner.clone(), 2).prop_map(|pair| nested('%', 1, &pair)),
            vec(inner, 3).prop_map(|items| nested('|', 1, &items)),
        ]
    })
}

/// The frames in `stream` when it arrives in pieces of `piece` bytes.
fn cut_all(stream: &[u8], piece: usize) -> Result<Vec<Frame>, Garbled> {
    let (mut cutter, mut input, mut frames) = (Cutter::default(), BytesMut::new(), Vec::new());
    for piece in stream.chunks(piece) {
        input.extend_from_slice(piece);
        while let Cut::Whole(frame) = cutter.cut(&mut input)? {
            frames.push(frame);
        }
    }
    Ok(frames)
}

fn strings(frame: &Frame, count: usize) -> Option<Vec<&[u8]>> {
    let mut found = Vec::new();
    frame.strings(count, |span| found.push(frame.get(span))).then_some(found)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn replies_come_out_whole_however_they_arrive(replies in vec(reply(), 0..6), piece in 1..40_usize) {
        let frames = cut_all(&replies.concat(), piece).unwrap();
        prop_assert_eq!(frames.iter().map(|frame| frame.0.to_vec()).collect::<Vec<_>>(), replies.clone());
        for (frame, reply) in frames.iter().zip(&replies) {
            prop_assert_eq!(frame.value(), redis::parse_redis_value(reply).unwrap());
        }
    }

    #[test]
    fn a_read_gives_each_key_its_own_string(values in vec(prop::option::of(confusing()), 1..9)) {
        let spell = |value: &Option<Vec<u8>>| value.as_ref().map_or(b"_\r\n".to_vec(), |bytes| counted('$', bytes));
        let frame = Frame(nested('*', values.len(), &values.iter().map(spell).collect::<Vec<_>>()).into());
        let expected: Vec<_> = values.iter().map(|value| value.as_deref().unwrap_or_default()).collect();
        prop_assert_eq!(strings(&frame, values.len()), Some(expected));
        prop_assert_eq!(strings(&frame, values.len() + 1), None);
        prop_assert_eq!(strings(&frame, values.len() - 1), None);
    }

    #[test]
    fn any_bytes_are_cut_alike_or_refused(stream in vec(confusing(), 0..4), piece in 1..8_usize) {
        let stream = stream.concat();
        let read = |piece| cut_all(&stream, piece).map(|frames| {
            frames.iter().map(|frame| (frame.value(), strings(frame, 1).map(|all| all.concat()))).collect::<Vec<_>>()
        });
        prop_assert_eq!(read(piece), read(usize::MAX));
    }
}

#[test]
fn a_push_inside_a_read_is_no_value() {
    let frames = cut_all(b"*2\r\n>2\r\n$1\r\na\r\n_\r\n_\r\n", 64).unwrap();
    assert_eq!(strings(&frames[0], 2), None);
}

#[test]
fn what_is_not_the_protocol_is_refused() {
    let endless = vec![b'+'; LONGEST_LINE];
    let huge = format!("*{0}\r\n*{0}\r\n", usize::MAX);
    let streams: [&[u8]; 9] = [
        b"HTTP/1.1 400 Bad Request\r\n",
        b"+OK\n",
        b"\x15\x03\x01",
        b"$\r\n",
        b"$-2\r\n",
        b"$1\r\nabc",
        b"$18446744073709551615\r\n",
        huge.as_bytes(),
        &endless,
    ];
    for stream in streams {
        assert!(cut_all(stream, usize::MAX).is_err(), "{}", stream.escape_ascii());
    }
}
