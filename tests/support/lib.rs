//! What the tests share beyond their servers, which `testbed` provides.

mod logs;
mod origin;
mod stores;

pub use self::logs::Logs;
pub use self::origin::{Failure, Gate, Origin, Row};
pub use self::stores::{PATIENT, builder, connect};

/// Compiles and runs the code in the README and the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => {$(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*};
    }

    pages! {
        readme: "README.md",
        arguments: "docs/arguments.md",
        bloom: "docs/bloom.md",
        guards: "docs/guards.md",
        invalidates: "docs/invalidates.md",
        operating: "docs/operating.md",
        testing: "docs/testing.md",
        writes: "docs/writes.md",
    }
}
