//! The near tier, Bloom filters, and what a cache shows of itself.

#[macro_use]
mod site;

mod bloom;
mod near;
mod observe;
