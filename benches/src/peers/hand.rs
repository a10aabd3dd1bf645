//! What a careful developer writes on redis-rs: `GET`, and `SET EX` after a miss, unguarded.
//!
//! One multiplexed connection with `TCP_NODELAY` and no response timeout, and MessagePack with field
//! names, as ours has. The near tier is moka's async cache, keyed by the bare id. Nothing tells it
//! of another process's writes.

use anyhow::Result;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncCommands, AsyncConnectionConfig, IntoConnectionInfo};
use xxhash_rust::xxh3::xxh3_128;

use super::{Client, HAND, NEAR_CAPACITY, Peer, Setup, TTL};
use crate::origin;
use crate::values::{Batch, User, Value};

pub struct Hand<V = User, C = MultiplexedConnection> {
    redis: C,
    near: Option<moka::future::Cache<u64, V>>,
    key: fn(u64) -> String,
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

pub async fn connect(url: &str) -> Result<MultiplexedConnection> {
    let client = redis::Client::open(url.into_connection_info()?.set_tcp_settings(no_delay()))?;
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
}

impl<V: Value, C> Hand<V, C> {
    fn on(redis: C) -> Self {
        Self { redis, near: None, key: |id| format!("cache:user:{id}") }
    }

    pub fn with_near(self) -> Self {
        let near = moka::future::Cache::builder().max_capacity(NEAR_CAPACITY as u64);
        Self { near: Some(near.time_to_live(TTL).build()), ..self }
    }

    pub fn with_key(self, key: fn(u64) -> String) -> Self {
        Self { key, ..self }
    }
}

impl<V: Value> Hand<V> {
    pub async fn new(url: &str) -> Result<Self> {
        Ok(Self::on(connect(url).await?))
    }
}

impl Hand<User, ClusterConnection> {
    pub async fn cluster(seeds: Vec<String>) -> Result<Self> {
        let client = ClusterClient::builder(seeds).tcp_settings(no_delay()).build()?;
        Ok(Self::on(client.get_async_connection().await?))
    }
}

impl Hand {
    /// One `MGET`, and one pipeline for what was missing.
    pub async fn get_many(&self, ids: Vec<u64>) -> Result<Batch> {
        let mut redis = self.redis.clone();
        let keys: Vec<String> = ids.iter().copied().map(self.key).collect();
        let stored: Vec<Option<Vec<u8>>> = redis.mget(keys).await?;
        let (mut users, mut missing) = (Batch::with_capacity(ids.len()), Vec::new());
        for (id, bytes) in ids.into_iter().zip(stored) {
            match bytes {
                Some(bytes) => drop(users.insert(id, rmp_serde::from_slice(&bytes)?)),
                None => missing.push(id),
            }
        }
        if !missing.is_empty() {
            let mut writes = redis::pipe();
            for (id, user) in origin::load_many(&missing) {
                writes.set_ex((self.key)(id), rmp_serde::to_vec_named(&user)?, TTL.as_secs());
                users.insert(id, user);
            }
            writes.exec_async(&mut redis).await?;
        }
        Ok(users)
    }

    /// The counterpart of the embedded store: moka alone, holding encoded values as that does.
    pub fn embedded() -> impl Client {
        struct Embedded(moka::future::Cache<u64, std::sync::Arc<[u8]>>);

        impl Client for Embedded {
            type Value = User;

            async fn get(&self, id: u64) -> Result<User> {
                if let Some(bytes) = self.0.get(&id).await {
                    return Ok(rmp_serde::from_slice(&bytes)?);
                }
                let user = origin::load(id).await;
                self.0.insert(id, rmp_serde::to_vec_named(&user)?.into()).await;
                Ok(user)
            }
        }

        let cache = moka::future::Cache::builder().max_capacity(NEAR_CAPACITY as u64);
        Embedded(cache.time_to_live(TTL).build())
    }
}

impl<V: Value, C: ConnectionLike + Clone + Send + Sync + 'static> Client for Hand<V, C> {
    type Value = V;

    async fn get(&self, id: u64) -> Result<V> {
        if let Some(near) = &self.near
            && let Some(value) = near.get(&id).await
        {
            return Ok(value);
        }
        let (mut redis, key) = (self.redis.clone(), (self.key)(id));
        let value: V = match redis.get::<_, Option<Vec<u8>>>(&key).await? {
            Some(bytes) => rmp_serde::from_slice(&bytes)?,
            None => {
                let value = origin::load(id).await;
                let () =
                    redis.set_ex(&key, rmp_serde::to_vec_named(&value)?, TTL.as_secs()).await?;
                value
            }
        };
        if let Some(near) = &self.near {
            near.insert(id, value.clone()).await;
        }
        Ok(value)
    }

    async fn invalidate(&self, id: u64) -> Result<()> {
        let () = self.redis.clone().del((self.key)(id)).await?;
        if let Some(near) = &self.near {
            near.invalidate(&id).await;
        }
        Ok(())
    }
}

impl Peer for Hand {
    const NAME: &str = HAND;

    async fn connect(url: &str, setup: Setup) -> Result<Self> {
        let hand = Self::new(url).await?;
        Ok(if setup == Setup::NearHits { hand.with_near() } else { hand })
    }
}

/// The textbook Bloom filter in one Redis string, asked by a pipeline of one `GETBIT` per hash.
pub struct HandFilter {
    redis: MultiplexedConnection,
    bits: u64,
    hashes: u64,
}

impl HandFilter {
    const KEY: &str = "bloom";

    /// Holds the ids below `ids`.
    pub async fn build(url: &str, ids: u64, rate: f64) -> Result<Self> {
        let hashes = -rate.log2();
        let bits = (ids as f64 * hashes / std::f64::consts::LN_2) as u64;
        let mut filter = Self { redis: connect(url).await?, bits, hashes: hashes.round() as u64 };
        let mut bitmap = vec![0_u8; bits.div_ceil(8) as usize];
        for bit in (0..ids).flat_map(|id| filter.bits_of(id)) {
            bitmap[bit as usize / 8] |= 0x80 >> (bit % 8);
        }
        let () = filter.redis.set(Self::KEY, bitmap).await?;
        Ok(filter)
    }

    pub async fn may_contain(&self, id: u64) -> Result<bool> {
        let mut reads = redis::pipe();
        for bit in self.bits_of(id) {
            reads.getbit(Self::KEY, bit as usize);
        }
        let bits: Vec<bool> = reads.query_async(&mut self.redis.clone()).await?;
        Ok(!bits.contains(&false))
    }

    fn bits_of(&self, id: u64) -> impl Iterator<Item = u64> {
        let hash = xxh3_128(&id.to_le_bytes());
        let (first, step) = (hash as u64, (hash >> 64) as u64);
        (0..self.hashes).map(move |nth| first.wrapping_add(step.wrapping_mul(nth)) % self.bits)
    }
}
