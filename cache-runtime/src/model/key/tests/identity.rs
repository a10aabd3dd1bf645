//! These ask the compiler for its spelling, so a release that changes it fails here.

use std::any::{type_name, type_name_of_val};

use proptest::prelude::*;

use super::{is_plain, seeded};
use crate::model::key::{escape_name, identity, type_fingerprint};

type Paths = (&'static str, &'static str);

macro_rules! here {
    () => {{
        let body = || {
            fn __cached_here() {}
            (type_name_of_val(&__cached_here), type_name_of_val(&|| ()))
        };
        body()
    }};
}

struct User;
struct Repo<T = u64>(T);
struct Shard<'a, const N: usize, const C: char>(std::marker::PhantomData<&'a ()>);

fn free<T>(_: T, _: impl Sized) -> Paths {
    here!()
}

impl<T> Repo<T> {
    fn all<U>(_: U) -> Paths {
        here!()
    }
}

impl Repo<User> {
    fn admins() -> Paths {
        here!()
    }
}

impl<const N: usize, const C: char> Shard<'_, N, C> {
    fn get() -> Paths {
        here!()
    }
}

trait Find<K> {
    fn find() -> Paths {
        here!()
    }
}

impl Find<u8> for User {}

impl<K, T> Find<K> for Repo<T> {
    fn find() -> Paths {
        here!()
    }
}

impl Find<String> for &User {
    fn find() -> Paths {
        here!()
    }
}

impl<T> Find<()> for [T; 2] {
    fn find() -> Paths {
        here!()
    }
}

trait Blanket {
    fn any() -> Paths;
}

impl<T> Blanket for T {
    fn any() -> Paths {
        here!()
    }
}

mod elsewhere {
    use super::*;

    impl<K, T> Find<K> for Option<T> {
        fn find() -> Paths {
            here!()
        }
    }
}

#[track_caller]
fn check((item, closure): Paths, name: &str, parameters: &str) {
    let short = |text: String| text.replace(&format!("{}.", module_path!().replace("::", ".")), "");
    let derived = identity(None, item, closure, &[]);
    assert_eq!(escape_name(&derived.name), derived.name);
    assert_eq!(short(derived.name), name);
    assert_eq!(short(derived.stem), format!("{name}{parameters}"));
    assert_eq!(short(identity(Some("a:b"), item, closure, &[]).stem), format!("a%3Ab{parameters}"));
}

#[test]
fn functions_and_inherent_impls() {
    check(free(1, || ()), "free", "");
    check(Repo::<User>::all(1), "Repo.all", "<User>");
    check(Repo::<Vec<&mut String>>::all(1), "Repo.all", "<Vec<str>>");
    check(Repo::<u64>::all(1), "Repo.all", "<_>");
    check(Repo::admins(), "Repo(User).admins", "");
    check(Shard::<3, '>'>::get(), "Shard.get", "<3,%27%3E%27>");
}

#[test]
fn trait_impls() {
    check(User::find(), "Find.find", "<User,u8>");
    check(<Repo<User> as Find<i8>>::find(), "(Repo@Find).find", "<User,i8>");
    check(<Option<User> as Find<i8>>::find(), "elsewhere.(Option@Find).find", "<User,i8>");
    check(<&User>::find(), "(&User@Find(String)).find", "");
    check(<[u8; 2]>::find(), "(!array(_,2)@Find(())).find", "<u8>");
    check(
        <(User, Box<dyn Fn(&str) -> u8 + Send>)>::any(),
        "(_@Blanket).any",
        "<(User,Box<dyn~Fn(str)=u8+Send>)>",
    );
}

#[test]
fn type_arguments_follow_those_of_the_impl() {
    let found = identity(
        None,
        "app::Repo<_>::get::{{closure}}::__cached_here",
        "app::Repo<a::Id>::get<'_, sqlx::Pool, b::Id>::{{closure}}::{{closure}}::{{closure}}",
        &["b::Id", "&'_ alloc::string::String"],
    );
    assert_eq!((&*found.name, &*found.stem), ("app.Repo.get", "app.Repo.get<a.Id,b.Id,str>"));
}

#[test]
fn a_crate_called_core_keeps_its_modules() {
    let arguments = ["core::option::Option<core::orders::Row>"];
    let found = identity(None, "core::time::get::__cached_here", "core::time::get", &arguments);
    assert_eq!(found.stem, "core.time.get<Option<core.orders.Row>>");
}

#[test]
fn a_fingerprint_ignores_modules_and_lifetimes() {
    assert_eq!(
        type_fingerprint(type_name::<Vec<User>>()),
        xxhash_rust::xxh3::xxh3_64(b"Vec<User>")
    );
    assert_eq!(
        type_fingerprint("alloc::borrow::Cow<'_, a::B<'_>>"),
        type_fingerprint("std::Cow<c::B>")
    );
    assert_ne!(type_fingerprint("a::User"), type_fingerprint("a::Order"));
}

#[test]
fn endless_brackets_do_not_overflow() {
    type_fingerprint(&"a<".repeat(100_000));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_spelling_gives_a_plain_stem(
        [item, closure] in prop::array::uniform2(r"(a|_|::| as | for |->|é|[<>()\[\]{},;&*'\\ :#]){0,24}"),
    ) {
        let found = identity(None, &item, &closure, &[&item]);
        prop_assert!(is_plain(&found.stem) && !found.stem.contains([':', '#']));
        prop_assert!(!found.name.contains('<') && found.stem.starts_with(&found.name));
    }
}
