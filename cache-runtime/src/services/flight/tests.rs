use super::*;

fn join(flights: &Flights, fence: u64) -> Role {
    flights.join(7, &Moment { order: flights.now(), fence: Some(fence) })
}

fn follow(flights: &Flights) -> Follower {
    let Role::Follower(follower) = join(flights, 1) else { panic!("it leads") };
    follower
}

/// A leader whose load has begun under the fence 1.
fn loading(flights: &Flights) -> Leader {
    let Role::Leader(mut leader) = join(flights, 1) else { panic!("it follows") };
    leader.begin_load(Moment { order: flights.next_load(), fence: Some(1) });
    leader
}

fn promoted(follower: &mut Follower) -> Option<Leader> {
    if let Ok(Signal::Lead(leader)) = follower.signal.try_recv() { Some(leader) } else { None }
}

#[test]
fn followers_hear_how_the_flight_ends_and_nothing_stays_listed() {
    let flights = Flights::default();
    let (leader, mut follower) = (loading(&flights), follow(&flights));
    leader.end(|| End::Shed(Shed::Rate));
    assert!(matches!(follower.signal.try_recv(), Ok(Signal::End(End::Shed(Shed::Rate)))));
    assert!(flights.shards.iter().all(|shard| shard.lock().is_empty()));
}

#[test]
fn a_load_from_before_an_invalidation_serves_only_those_who_came_before_it() {
    let flights = Flights::default();
    let early = Moment { order: flights.now(), fence: Some(2) };
    let _leader = loading(&flights);
    assert!(matches!(flights.join(7, &early), Role::Follower(_)));
    assert!(matches!(join(&flights, 2), Role::Leader(_)));
}

#[test]
fn failed_loads_promote_waves_that_double_and_skip_the_cancelled() {
    let flights = Flights::default();
    let mut leaders = vec![loading(&flights)];
    let mut followers: Vec<_> = (0..9).map(|_| follow(&flights)).collect();
    followers.remove(0);
    for wave in [1, 2, 4, 1, 0] {
        leaders
            .drain(..)
            .for_each(|mut leader| leader.begin_load(Moment { order: 9, fence: None }));
        leaders.extend(followers.iter_mut().filter_map(promoted));
        assert_eq!(leaders.len(), wave);
    }
}

#[tokio::test(start_paused = true)]
async fn one_follower_takes_over_from_a_load_that_hangs() {
    let (flights, wait) = (Flights::default(), Duration::from_secs(1));
    let (_hung, first, second) = (loading(&flights), follow(&flights), follow(&flights));
    assert!(first.take_over(wait).is_err());
    tokio::time::advance(wait).await;
    let leader = first.take_over(wait).ok();
    assert!(leader.as_ref().is_some_and(|leader| leader.takes_over));
    assert_eq!(second.take_over(wait).err(), Some(Instant::now() + wait));
}
