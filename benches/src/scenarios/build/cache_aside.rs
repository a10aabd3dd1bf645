// The baseline of the build scenario, which pastes this into its generated crate.

static REDIS: std::sync::OnceLock<redis::aio::MultiplexedConnection> = std::sync::OnceLock::new();

async fn connect(url: &str) {
    let client = redis::Client::open(url).unwrap();
    REDIS.set(client.get_multiplexed_async_connection().await.unwrap()).unwrap();
}

async fn cache_aside<T: serde::Serialize + serde::de::DeserializeOwned, E>(
    key: String,
    ttl: u64,
    null_ttl: u64,
    load: impl Future<Output = Result<Option<T>, E>>,
) -> Result<Option<T>, E> {
    use redis::AsyncCommands;
    let Some(mut redis) = REDIS.get().cloned() else { return load.await };
    if let Ok(Some(bytes)) = redis.get::<_, Option<Vec<u8>>>(&key).await
        && let Ok(row) = rmp_serde::from_slice(&bytes)
    {
        return Ok(row);
    }
    let row = load.await?;
    if let Ok(bytes) = rmp_serde::to_vec_named(&row) {
        let ttl = if row.is_some() { ttl } else { null_ttl };
        let _: Result<(), _> = redis.set_ex(&key, bytes, ttl).await;
    }
    Ok(row)
}
