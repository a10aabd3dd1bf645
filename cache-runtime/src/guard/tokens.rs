//! Fences and the names of lease holders.

/// The bits of a holder's name that say which cache it belongs to.
const OWNER: u64 = 0xFF_FFFF << 40;

pub(crate) struct Tokens {
    owner: u64,
}

impl Tokens {
    pub(crate) fn new() -> Self {
        Self { owner: (rand::random::<u64>() | 1 << 63) & OWNER }
    }

    /// Never zero.
    pub(crate) fn holder(&self) -> u64 {
        self.owner | (rand::random::<u64>() & !OWNER)
    }

    pub(crate) fn is_ours(&self, holder: u64) -> bool {
        holder & OWNER == self.owner
    }
}
