//! Reads the compiler's spelling of a type or a path, and spells it again for a key.
//!
//! `type_name` promises no format, so any text parses: what is not understood is kept as it is.

use super::escape_name;

/// Brackets nested deeper than this are kept as plain text, which bounds the recursion.
const MAX_NESTING: usize = 64;

/// One piece of a type or a path. Lifetimes and spaces are gone.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node<'a> {
    /// An identifier, a keyword, a literal, `_` or `{{closure}}`.
    Word(&'a str),
    /// Punctuation, such as `::` or `&`.
    Mark(&'a str),
    /// Brackets, and the parts that they hold.
    Group(Bracket, Vec<Vec<Node<'a>>>),
}

/// What a pair of brackets stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bracket {
    /// `<A, B>` after a name.
    Arguments,
    /// `<Type as Trait>`, `<impl Trait for Type>` or `<impl Type>`. The type comes first.
    Impl,
    /// `(A, B)`.
    Tuple,
    /// `[T]` or `[T; N]`.
    Array,
}

/// Stands for a parameter of the enclosing impl.
pub(super) const HOLE: Node<'static> = Node::Word("_");
/// Separates the segments of a path.
pub(super) const COLONS: Node<'static> = Node::Mark("::");

/// Parses what `type_name` returned.
pub(super) fn parse(mut text: &str) -> Vec<Node<'_>> {
    part(&mut text, 0).0
}

/// Reads up to the token that ends a part of a group, and returns that token too.
fn part<'a>(text: &mut &'a str, nesting: usize) -> (Vec<Node<'a>>, &'a str) {
    let mut nodes = Vec::new();
    while let Some(token) = token(text) {
        match token {
            "," | ";" | "as" | ">" | ")" | "]" if nesting > 0 => return (nodes, token),
            "for" if nesting > 0 && !text.starts_with('<') => return (nodes, token),
            "for" | "impl" => {}
            "<" | "(" | "[" if nesting < MAX_NESTING => {
                let bracket = match (token, nodes.last()) {
                    ("(", _) => Bracket::Tuple,
                    ("[", _) => Bracket::Array,
                    (_, Some(Node::Word(_))) => Bracket::Arguments,
                    _ => Bracket::Impl,
                };
                let parts = parts(text, nesting + 1);
                // Angle brackets that held only lifetimes go with them.
                if token != "<" || !parts.is_empty() {
                    nodes.push(Node::Group(bracket, parts));
                }
            }
            _ if token.starts_with('\'') && !token.ends_with('\'') => {}
            _ if token.starts_with(|c| is_word(c) || c == '\'') => nodes.push(Node::Word(token)),
            _ => nodes.push(Node::Mark(token)),
        }
    }
    (nodes, "")
}

fn parts<'a>(text: &mut &'a str, nesting: usize) -> Vec<Vec<Node<'a>>> {
    let mut parts = Vec::new();
    let mut trait_first = false;
    loop {
        let (nodes, end) = part(text, nesting);
        if !nodes.is_empty() {
            parts.push(nodes);
        }
        trait_first |= end == "for";
        if !matches!(end, "," | ";" | "as" | "for") {
            break;
        }
    }
    if trait_first {
        parts.reverse();
    }
    parts
}

fn token<'a>(text: &mut &'a str) -> Option<&'a str> {
    let rest = text.trim_start();
    let word = |from: usize| rest[from..].find(|c| !is_word(c)).map_or(rest.len(), |n| from + n);
    let mut chars = rest.chars();
    let length = match (chars.next()?, chars.next(), chars.next()) {
        (':', Some(':'), _) | ('-', Some('>'), _) => 2,
        // A `char` constant, which may itself be a bracket or a quote.
        ('\'', Some('\\'), Some(_)) => chars
            .as_str()
            .split_once('\'')
            .map_or(rest.len(), |(_, after)| rest.len() - after.len()),
        ('\'', Some(c), Some('\'')) => c.len_utf8() + 2,
        ('\'', ..) => word(1),
        (c, ..) if is_word(c) => word(0),
        (c, ..) => c.len_utf8(),
    };
    let (token, after) = rest.split_at(length);
    *text = after;
    Some(token)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '{' | '}') || !c.is_ascii()
}

/// What a spelling is for, which decides what it leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// A function's path. References stay: `impl Trait for &T` is another function.
    Name,
    /// A type parameter. Borrowed and owned forms agree, as they do in arguments.
    Parameter,
    /// The type of a stored value, without any module path.
    Fingerprint,
}

/// Spells `nodes` in the characters that a stem may hold.
pub(super) fn spell(mut nodes: &[Node<'_>], style: Style) -> String {
    let mut out = String::new();
    let mut after_word = false;
    while let [node, rest @ ..] = nodes {
        nodes = rest;
        match node {
            Node::Word(first) => {
                if after_word {
                    out.push('~');
                }
                // After a dot this is the rest of a path, not a crate.
                let standard = is_standard(first, nodes) && !out.ends_with('.');
                let mut word = *first;
                while let [COLONS, Node::Word(next), rest @ ..] = nodes {
                    if !standard && style != Style::Fingerprint {
                        out += &spell_word(word);
                        out.push('.');
                    }
                    (word, nodes) = (next, rest);
                }
                let owned_str = standard && word == "String" && style == Style::Parameter;
                out += &spell_word(if owned_str { "str" } else { word });
            }
            Node::Mark("&") if style == Style::Parameter => {
                nodes = nodes.strip_prefix(&[Node::Word("mut")]).unwrap_or(nodes);
                continue;
            }
            Node::Mark("::") => out.push('.'),
            Node::Mark("->") => out.push('='),
            Node::Mark(mark) => out += &escape_name(mark),
            Node::Group(bracket, parts) => out += &spell_group(*bracket, parts, style),
        }
        after_word = matches!(node, Node::Word(_));
    }
    out
}

/// Whether a path is the standard library's, whose modules move between releases and are left out.
/// A user's crate may be called `core` too, and there the modules tell functions and types apart.
fn is_standard(first: &str, rest: &[Node<'_>]) -> bool {
    let is_type = |name: &str| name.starts_with(char::is_uppercase);
    match (first, rest) {
        ("std" | "alloc", _) => true,
        ("core", [COLONS, Node::Word(module), COLONS, Node::Word(name), ..]) => match *module {
            "option" | "result" | "marker" => is_type(name),
            "time" => *name == "Duration",
            "ops" | "num" | "net" => {
                matches!(*name, "function" | "range" | "nonzero" | "ip_addr" | "socket_addr")
            }
            _ => false,
        },
        _ => false,
    }
}

fn spell_word(word: &str) -> String {
    escape_name(word.trim_matches(['{', '}']))
}

fn spell_group(bracket: Bracket, parts: &[Vec<Node<'_>>], style: Style) -> String {
    let (open, between, close) = match (bracket, style) {
        (Bracket::Arguments, Style::Name) if parts.iter().all(|part| *part == [HOLE]) => {
            return String::new();
        }
        // A name ends at the first `<`.
        (Bracket::Arguments, Style::Name) | (Bracket::Tuple, _) => ("(", ",", ")"),
        (Bracket::Arguments, _) => ("<", ",", ">"),
        (Bracket::Impl, _) => ("(", "@", ")"),
        (Bracket::Array, _) => ("!array(", ",", ")"),
    };
    let parts: Vec<_> = parts.iter().map(|part| spell(part, style)).collect();
    format!("{open}{}{close}", parts.join(between))
}
