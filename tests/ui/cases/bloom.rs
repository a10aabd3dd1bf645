use std::time::Duration;

use cache_runtime::{Bloom, cached};

pub static NO_NAME: Bloom = Bloom::new("", 1000, 0.01); //~
pub static NO_IDS: Bloom = Bloom::new("ids", 0, 0.01); //~
pub static NEVER_WRONG: Bloom = Bloom::new("ids", 1000, 0.0); //~
pub static A_PERCENTAGE: Bloom = Bloom::new("ids", 1000, 3.0); //~
pub static TOO_LARGE: Bloom = Bloom::new("ids", u64::MAX, 0.01); //~
pub static NEVER_TRUSTED: Bloom = Bloom::new("ids", 1000, 0.01).max_age(Duration::ZERO); //~

static IDS: Bloom = Bloom::new("ids", 1000, 0.01);
static NOT_A_FILTER: u32 = 0;

#[cached(ttl = "5m", bloom = IDS)] //~
pub async fn never_absent(id: u32) -> Result<u32, ()> { Ok(id) }

#[cached(ttl = "5m", bloom = NOT_A_FILTER)] //~
pub async fn not_a_filter(id: u32) -> Option<u32> { Some(id) }

fn main() {}
