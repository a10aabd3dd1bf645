//! Names a function, and one instantiation of it, from what the compiler calls things in its body.
//!
//! An item in the body has the path as written, `app::Repo<_>::find`. A closure there has it as
//! instantiated, `app::Repo<app::User>::find<u8>`. Where the two differ are the impl's parameters.

use xxhash_rust::xxh3::xxh3_64;

use super::escape_name;
use super::type_name::{Bracket, COLONS, HOLE, Node, Style, parse, spell};

/// How the keys of one instantiation of a function begin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    /// Escaped and without type parameters: what `clear` and the statistics go by.
    pub name: String,
    /// The name, then `<A,B>` if any type parameters count.
    pub stem: String,
}

/// Works out a function's identity.
///
/// `item_path` and `closure_path` are the type names of `fn __cached_here` and of a closure, both
/// declared in its body. Of the function's own generic arguments only `type_args` count.
pub(crate) fn identity(
    explicit_name: Option<&str>,
    item_path: &str,
    closure_path: &str,
    type_args: &[&str],
) -> Identity {
    let mut written = function_path(item_path.strip_suffix("::__cached_here").unwrap_or(item_path));
    let mut actual = function_path(closure_path);
    actual.pop_if(|node| matches!(node, Node::Group(Bracket::Arguments, _)));

    let mut parameters = Vec::new();
    match (written.first(), actual.first()) {
        // A default method is written `Trait::method` and runs as `<Type as Trait<A>>::method`.
        (Some(Node::Word(_)), Some(Node::Group(Bracket::Impl, parts))) => {
            parameters.extend(parts.first().map(|owner| parameter(owner)));
            if let [_, the_trait] = &parts[..]
                && let Some(Node::Group(_, arguments)) = the_trait.last()
            {
                parameters.extend(arguments.iter().map(|argument| parameter(argument)));
            }
        }
        _ => compare(&mut written, &actual, &mut parameters),
    }
    parameters.extend(type_args.iter().map(|argument| parameter(&parse(argument))));

    let name = explicit_name.map_or_else(|| spell(&written, Style::Name), escape_name);
    let stem = if parameters.is_empty() {
        name.clone()
    } else {
        format!("{name}<{}>", parameters.join(","))
    };
    Identity { name, stem }
}

/// A hash of a type's name that survives moving the type to another module.
pub(crate) fn type_fingerprint(type_name: &str) -> u64 {
    xxh3_64(spell(&parse(type_name), Style::Fingerprint).as_bytes())
}

/// Parses a path without its closures, of which other attributes add any number.
fn function_path(path: &str) -> Vec<Node<'_>> {
    let mut nodes = Vec::new();
    for node in parse(path) {
        if matches!(node, Node::Word(word) if word.starts_with('{')) {
            nodes.pop_if(|last| *last == COLONS);
        } else {
            nodes.push(node);
        }
    }
    nodes
}

fn parameter(nodes: &[Node<'_>]) -> String {
    spell(nodes, Style::Parameter)
}

/// Collects whatever `actual` has in place of `written`, so no difference is ever lost.
fn compare<'a>(written: &mut [Node<'a>], mut actual: &[Node<'a>], found: &mut Vec<String>) {
    let alone = written.len() == 1;
    for node in written {
        match (node, actual) {
            (Node::Group(kind, parts), [Node::Group(other, actual_parts), rest @ ..])
                if kind == other =>
            {
                compare_parts(parts, actual_parts, found);
                actual = rest;
            }
            // The compiler leaves out arguments that equal their defaults.
            (Node::Group(Bracket::Arguments, parts), _) => compare_parts(parts, &[], found),
            (node, [same, rest @ ..]) if node == same => actual = rest,
            (node, _) => {
                // A const parameter shows under its own name, which must not reach the key.
                if alone {
                    *node = HOLE;
                }
                found.push(if actual.is_empty() { "_".to_owned() } else { parameter(actual) });
                return;
            }
        }
    }
    if !actual.is_empty() {
        found.push(parameter(actual));
    }
}

fn compare_parts<'a>(
    written: &mut [Vec<Node<'a>>],
    actual: &[Vec<Node<'a>>],
    found: &mut Vec<String>,
) {
    let mut actual = actual.iter();
    for part in written {
        compare(part, actual.next().map_or(&[], Vec::as_slice), found);
    }
    found.extend(actual.map(|part| parameter(part)));
}
