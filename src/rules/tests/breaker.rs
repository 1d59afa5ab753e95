//! The breaker, step by step. Times are milliseconds from the start of each test.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::check;
use crate::rules::breaker::{Breaker, Hold, Lane, Pass, ProbeResult, ServerId, Signal, Trouble};

const WAIT: Duration = Duration::from_secs(10);

fn server(number: usize) -> ServerId {
    let address = SocketAddr::from(([127, 0, 0, 1], 9000));
    ServerId {
        url: number,
        address,
    }
}

fn lane(route: &str, client: u8) -> Lane {
    Lane::of_route(route, Some([client; 16]))
}

fn alice() -> Lane {
    lane("/pay", 1)
}

fn bob() -> Lane {
    lane("/pay", 2)
}

struct Scene {
    breaker: Breaker,
    start: Instant,
}

impl Scene {
    fn with_servers(count: usize) -> Self {
        let start = Instant::now();
        let mut breaker = Breaker::new(start);
        breaker.set_servers(&(0..count).map(server).collect::<Vec<_>>(), start);
        Self { breaker, start }
    }

    fn at(&self, ms: u64) -> Instant {
        self.start + Duration::from_millis(ms)
    }

    fn admit(&mut self, lane: Lane, ms: u64) -> Result<Pass, Hold> {
        self.breaker.admit(Some(lane), &[], self.at(ms))
    }

    #[track_caller]
    fn send(&mut self, lane: Lane, ms: u64) -> Pass {
        let mut pass = self.admit(lane, ms).unwrap();
        assert!(self.breaker.start(&mut pass, self.at(ms)));
        pass
    }

    fn end(&mut self, pass: &Pass, signal: Signal, ms: u64) -> bool {
        self.breaker.end(pass, signal, self.at(ms))
    }

    /// Sends a request that ends at once. Returns its server.
    #[track_caller]
    fn try_once(&mut self, lane: Lane, signal: Signal, ms: u64) -> usize {
        let pass = self.send(lane, ms);
        self.end(&pass, signal, ms);
        pass.server.url
    }

    #[track_caller]
    fn probe(&mut self, number: usize, result: ProbeResult, ms: u64) {
        let now = self.at(ms);
        let probe = self.breaker.next_probe(server(number), now).unwrap();
        self.breaker.probed(server(number), probe, result, now);
    }

    /// A payment fails, and the probe after it passes.
    #[track_caller]
    fn fail(&mut self, lane: Lane, ms: u64) -> usize {
        let number = self.try_once(lane, Signal::Failed, ms);
        while self.breaker.trouble(server(number)).is_some() {
            self.probe(number, ProbeResult::Passed, ms);
        }
        number
    }

    fn trouble(&self) -> Option<Trouble> {
        self.breaker.trouble(server(0))
    }

    fn paused(&self, until: u64) -> Result<Pass, Hold> {
        let until = self.at(until);
        Err(Hold::Paused { until })
    }

    fn probing(&self, since: u64) -> Result<Pass, Hold> {
        let since = self.at(since);
        Err(Hold::Probing { since })
    }
}

#[test]
fn the_least_busy_server_is_picked_and_equal_ones_take_turns() {
    let mut scene = Scene::with_servers(3);
    let picks = [0; 4].map(|_| scene.try_once(alice(), Signal::Answered, 0));
    assert_eq!(picks, [0, 1, 2, 0]);
    let _busy = [scene.send(alice(), 0), scene.send(alice(), 0)];
    let picks = [0; 3].map(|_| scene.try_once(alice(), Signal::Answered, 0));
    assert_eq!(picks, [0; 3]);
}

#[test]
fn a_failure_holds_payments_until_a_probe_passes_and_holds_no_other_traffic() {
    for signal in [Signal::Failed, Signal::NotSent] {
        let mut scene = Scene::with_servers(1);
        assert_eq!(scene.breaker.start_probes(), []);
        scene.try_once(alice(), signal, 5);
        assert_eq!(scene.admit(bob(), 6), scene.probing(5));
        assert_eq!(scene.breaker.start_probes(), [server(0)]);
        assert_eq!(scene.breaker.start_probes(), []);

        let mut page = scene.breaker.admit(None, &[], scene.at(6)).unwrap();
        assert!(scene.breaker.start(&mut page, scene.at(6)));
        scene.end(&page, Signal::Answered, 6);
        assert_eq!(scene.trouble(), Some(Trouble::Failing));

        scene.probe(0, ProbeResult::Passed, 7);
        assert_eq!(scene.breaker.next_probe(server(0), scene.at(7)), None);
        let _both = [scene.send(bob(), 7), scene.send(alice(), 7)];
    }
}

#[test]
fn a_request_that_was_admitted_before_a_failure_is_not_written() {
    let mut scene = Scene::with_servers(1);
    let mut claiming = scene.admit(bob(), 0).unwrap();
    let mut written = scene.send(bob(), 0);
    scene.fail(alice(), 1);
    assert!(!scene.breaker.start(&mut claiming, scene.at(2)));
    assert!(scene.breaker.start(&mut written, scene.at(2)));
}

#[test]
fn neither_an_answer_nor_a_probe_from_before_a_failure_ends_it() {
    let mut scene = Scene::with_servers(1);
    let [slow, failing] = [scene.send(bob(), 0), scene.send(alice(), 0)];
    assert!(scene.admit(bob(), 1000).is_err());
    let early = scene.breaker.next_probe(server(0), scene.at(1000)).unwrap();
    scene.end(&failing, Signal::Failed, 1001);
    assert!(scene.end(&slow, Signal::Answered, 1002));
    let now = scene.at(1003);
    scene
        .breaker
        .probed(server(0), early, ProbeResult::Passed, now);
    assert_eq!(scene.admit(bob(), 1004), scene.probing(1000));
}

#[test]
fn after_a_failed_probe_five_must_pass_and_then_requests_ramp_up() {
    for failure in [ProbeResult::Failed, ProbeResult::TimedOut] {
        let mut scene = Scene::with_servers(1);
        scene.try_once(alice(), Signal::NotSent, 0);
        scene.probe(0, failure, 1);
        for _ in 0..5 {
            assert_eq!(scene.trouble(), Some(Trouble::Failing));
            scene.probe(0, ProbeResult::Passed, 10);
        }
        scene.try_once(bob(), Signal::Answered, 10);
        assert_eq!(scene.admit(bob(), 109), scene.paused(110));
        scene.try_once(bob(), Signal::Answered, 110);
        assert_eq!(scene.admit(bob(), 110), scene.paused(185));

        let passed = (185..450).filter(|ms| scene.admit(bob(), *ms).is_ok());
        assert!((30..60).contains(&passed.count()));
        let _both = [scene.send(bob(), 450), scene.send(bob(), 450)];
    }
}

#[test]
fn a_ramp_follows_only_an_outage_in_which_requests_could_pile_up() {
    for (back_at, is_ramped) in [(100, false), (101, true)] {
        let mut scene = Scene::with_servers(1);
        scene.try_once(alice(), Signal::NotSent, 0);
        scene.probe(0, ProbeResult::Passed, back_at);
        scene.try_once(bob(), Signal::Answered, back_at);
        assert_eq!(scene.admit(bob(), back_at).is_err(), is_ramped);
        let _both = [scene.send(bob(), 1101), scene.admit(bob(), 1101).unwrap()];
    }
}

#[test]
fn a_failure_during_the_ramp_needs_five_probes_again() {
    for (fails_at, probes) in [(299, 5), (300, 1)] {
        let mut scene = Scene::with_servers(1);
        scene.try_once(alice(), Signal::NotSent, 0);
        scene.probe(0, ProbeResult::Passed, 200);
        let first = scene.send(bob(), 200);
        scene.end(&first, Signal::NotSent, fails_at);
        for _ in 0..probes {
            scene.probe(0, ProbeResult::Passed, 300);
        }
        assert_eq!(scene.trouble(), None);
    }
}

#[test]
fn one_payment_is_tried_every_thirty_seconds_and_a_replay_uses_up_no_trial() {
    let mut scene = Scene::with_servers(1);
    scene.try_once(alice(), Signal::Failed, 0);
    assert_eq!(scene.admit(alice(), 29_999), scene.probing(0));
    let replay = scene.admit(alice(), 30_000).unwrap();
    assert_eq!(scene.admit(bob(), 30_000), scene.probing(0));
    assert!(scene.end(&replay, Signal::Unused, 30_001));

    scene.try_once(alice(), Signal::Failed, 30_002);
    // A failed trial is not held against its route.
    assert_eq!(scene.admit(alice(), 30_003), scene.probing(0));
    assert_eq!(scene.admit(bob(), 60_001), scene.probing(0));
    scene.try_once(bob(), Signal::Answered, 60_002);
    assert_eq!(scene.trouble(), None);
}

#[test]
fn silence_counts_from_the_last_answer_while_requests_are_out() {
    let mut scene = Scene::with_servers(1);
    assert!(!scene.admit(alice(), 5000).unwrap().connects_first);
    let slow = scene.send(alice(), 5000);
    let second = scene.send(alice(), 5999);
    assert_eq!(scene.admit(bob(), 6000), scene.probing(6000));
    assert_eq!(scene.trouble(), Some(Trouble::Silent));
    scene.end(&second, Signal::Answered, 6500);
    let _both = [
        scene.admit(bob(), 7499).unwrap(),
        scene.admit(bob(), 7499).unwrap(),
    ];
    scene.end(&slow, Signal::Unused, 7499);
    assert!(scene.admit(bob(), 20_000).is_ok());
}

#[test]
fn any_answer_to_the_default_probe_ends_a_silence() {
    let after = |result| {
        let mut scene = Scene::with_servers(1);
        let _slow = scene.send(alice(), 0);
        assert!(scene.admit(bob(), 1000).is_err());
        scene.probe(0, result, 1001);
        scene.trouble()
    };
    check([
        ("passed", after(ProbeResult::Passed), None),
        (
            "unhealthy",
            after(ProbeResult::Unhealthy),
            Some(Trouble::Silent),
        ),
        ("failed", after(ProbeResult::Failed), None),
        (
            "timed out",
            after(ProbeResult::TimedOut),
            Some(Trouble::Silent),
        ),
        (
            "refused",
            after(ProbeResult::ConnectionFailed),
            Some(Trouble::Refusing),
        ),
    ]);
}

#[test]
fn each_request_tries_each_refusing_server_once() {
    let mut scene = Scene::with_servers(2);
    scene.try_once(alice(), Signal::ConnectionFailed, 1);
    assert_eq!(scene.try_once(alice(), Signal::Answered, 2), 1);
    assert_eq!(scene.try_once(alice(), Signal::ConnectionFailed, 3), 1);

    let now = scene.at(60_000);
    for lane in [Some(alice()), None] {
        let hold = Hold::Unreachable {
            since: scene.at(3),
            has_worked: true,
        };
        let both = [server(0), server(1)];
        assert_eq!(scene.breaker.admit(lane, &both, now), Err(hold));
        let pass = scene.breaker.admit(lane, &both[..1], now).unwrap();
        assert_eq!((pass.server, pass.connects_first), (server(1), true));
    }
    scene.send(alice(), 60_000);
    assert_eq!(scene.trouble(), None);
}

#[test]
fn a_name_with_no_addresses_is_unreachable_from_when_it_lost_them() {
    let mut scene = Scene::with_servers(2);
    scene.try_once(alice(), Signal::NotSent, 0);
    scene.breaker.set_servers(&[server(0)], scene.at(1));
    assert_eq!(scene.admit(alice(), 2), scene.probing(0));
    assert!(scene.breaker.has_servers());
    for ms in [7, 8] {
        scene.breaker.set_servers(&[], scene.at(ms));
    }
    assert!(!scene.breaker.has_servers());
    let hold = Hold::Unreachable {
        since: scene.at(7),
        has_worked: false,
    };
    assert_eq!(scene.admit(alice(), 9), Err(hold));
}

#[test]
fn probing_rests_a_minute_after_the_last_request_and_the_outage_is_not_forgotten() {
    let mut scene = Scene::with_servers(1);
    scene.try_once(alice(), Signal::NotSent, 1000);
    assert_eq!(scene.breaker.last_asked(), scene.at(1000));
    scene.probe(0, ProbeResult::Failed, 60_999);
    assert_eq!(scene.breaker.next_probe(server(0), scene.at(61_000)), None);
    let _trial = scene.send(alice(), 61_000);
    assert_eq!(scene.admit(bob(), 61_001), scene.probing(61_000));
    assert_eq!(scene.breaker.start_probes(), [server(0)]);
}

#[test]
fn it_is_open_while_requests_come_and_no_server_is_in_service() {
    let mut scene = Scene::with_servers(2);
    scene.try_once(alice(), Signal::NotSent, 0);
    assert!(!scene.breaker.is_open(scene.at(0)));
    scene.try_once(bob(), Signal::NotSent, 1000);
    assert!(scene.breaker.is_open(scene.at(60_999)));
    assert!(!scene.breaker.is_open(scene.at(61_000)));
}

#[test]
fn a_lane_gives_way_at_the_next_trial_if_another_has_asked() {
    let mut scene = Scene::with_servers(1);
    for ms in [0, 30_000, 60_000] {
        scene.try_once(alice(), Signal::Failed, ms);
    }
    assert!(scene.admit(bob(), 60_001).is_err());
    assert!(scene.admit(alice(), 119_999).is_err());
    scene.try_once(alice(), Signal::Failed, 120_000);
    assert!(scene.admit(bob(), 120_001).is_err());
    assert!(scene.admit(alice(), 150_000).is_err());
    assert!(scene.admit(bob(), 150_001).is_ok());
}

#[test]
fn a_route_that_a_balancer_keeps_turning_away_is_slowed_too() {
    let mut scene = Scene::with_servers(1);
    for ms in [0, 1] {
        scene.try_once(alice(), Signal::NotSent, ms);
        scene.probe(0, ProbeResult::Passed, ms);
    }
    assert_eq!(scene.admit(alice(), 2), scene.paused(251));
}

#[test]
fn routes_that_fail_together_share_their_trials_and_hold_back_no_other() {
    let mut scene = Scene::with_servers(1);
    let refund = lane("/refund", 1);
    scene.fail(alice(), 0);
    scene.fail(refund, 1);
    assert_eq!(scene.admit(alice(), 2), scene.paused(251));
    let trial = scene.send(alice(), 251);
    assert_eq!(scene.admit(refund, 252), Err(Hold::BehindTrial));
    assert!(scene.admit(bob(), 252).is_ok());
    assert!(scene.admit(lane("/payout", 1), 252).is_ok());
    scene.end(&trial, Signal::Failed, 30_000);
    scene.probe(0, ProbeResult::Passed, 30_000);
    assert_eq!(scene.admit(refund, 30_000), scene.paused(30_500));
    assert!(scene.admit(refund, 30_001).is_ok());
}

#[test]
fn only_the_routes_that_share_trials_change_their_pauses() {
    let mut scene = Scene::with_servers(1);
    let refund = lane("/refund", 1);
    scene.fail(alice(), 0);
    scene.try_once(lane("/well", 1), Signal::Answered, 1);
    scene.fail(refund, 2);
    scene.try_once(lane("/well", 1), Signal::Answered, 3);
    scene.fail(lane("/payout", 1), 4);
    scene.try_once(lane("/well", 1), Signal::Answered, 5);
    assert_eq!(scene.admit(alice(), 6), scene.paused(252));
}

#[test]
fn failures_in_a_row_bring_growing_pauses_and_one_trial_at_a_time() {
    let mut scene = Scene::with_servers(1);
    scene.fail(alice(), 0);
    let mut now = 1;
    for pause in [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000] {
        scene.fail(alice(), now);
        assert_eq!(
            scene.admit(alice(), now + pause - 1),
            scene.paused(now + pause)
        );
        now += pause;
    }
    let replay = scene.admit(alice(), now).unwrap();
    assert_eq!(scene.admit(alice(), now + 29_999), Err(Hold::BehindTrial));
    let trial = scene.send(alice(), now + 30_000);
    now += 30_001;
    scene.end(&replay, Signal::Unused, now);
    assert_eq!(scene.admit(alice(), now), Err(Hold::BehindTrial));

    assert!(scene.end(&trial, Signal::Answered, now));
    scene.try_once(alice(), Signal::Answered, now);
    assert_eq!(scene.admit(alice(), now), scene.paused(now + 100));
    scene.fail(alice(), now + 100);
    assert_eq!(scene.admit(alice(), now + 100), scene.paused(now + 350));
}

#[test]
fn failures_count_as_one_if_they_overlap_or_a_success_or_two_minutes_lie_between() {
    let mut scene = Scene::with_servers(1);
    let overlapping = [scene.send(alice(), 0), scene.send(alice(), 0)];
    for pass in overlapping {
        scene.end(&pass, Signal::Failed, 1);
    }
    scene.probe(0, ProbeResult::Passed, 1);
    scene.try_once(alice(), Signal::Answered, 2);
    scene.fail(alice(), 3);
    scene.fail(alice(), 120_003);
    let pass = scene.send(alice(), 120_004);
    assert!(scene.end(&pass, Signal::Answered, 120_004));
    let pass = scene.send(alice(), 120_005);
    assert!(!scene.end(&pass, Signal::Answered, 120_005));
}

#[test]
fn one_client_holds_back_only_itself_and_two_hold_back_their_route() {
    let mut scene = Scene::with_servers(1);
    for ms in [0, 1, 251] {
        scene.fail(alice(), ms);
    }
    for _ in 0..2 {
        scene.try_once(bob(), Signal::Answered, 252);
    }
    assert_eq!(scene.admit(alice(), 252), scene.paused(751));

    for ms in [751, 1751] {
        scene.fail(alice(), ms);
    }
    scene.fail(bob(), 1752);
    assert_eq!(scene.admit(lane("/pay", 3), 1753), scene.paused(2252));
    assert!(scene.admit(lane("/refund", 2), 1753).is_ok());
    let _trial = scene.send(lane("/pay", 3), 2252);
    assert_eq!(scene.admit(lane("/pay", 4), 2252), Err(Hold::BehindTrial));
}

#[test]
fn a_server_whose_payments_keep_failing_is_passed_over_between_trials() {
    let mut scene = Scene::with_servers(2);
    for ms in [0, 1] {
        assert_eq!(scene.fail(alice(), ms), 0);
        assert_eq!(scene.try_once(alice(), Signal::Answered, ms), 1);
    }
    let picks = [2, 250, 251].map(|ms| scene.send(alice(), ms).server.url);
    assert_eq!(picks, [1, 1, 0]);
    assert_eq!(scene.send(alice(), 252).server.url, 1);
}

#[test]
fn unlisted_paths_that_differ_only_in_ids_share_a_lane() {
    let same =
        |one, other| Lane::of_unlisted_path(one, None) == Lane::of_unlisted_path(other, None);
    check([
        ("numbers", same("/orders/7/pay", "/orders/1001/pay"), true),
        ("ids", same("/c/ch_3Nq8x", "/c/ch_1AbcdEfgh"), true),
        ("versions", same("/v1/charges", "/v2/charges"), false),
        ("long words", same("/payments", "/transfers"), false),
        ("short ids", same("/c/ch_3Nq8", "/c/ch_4Nq8"), false),
    ]);
}

#[test]
fn a_request_waits_only_while_the_outage_is_younger_than_its_wait() {
    let scene = Scene::with_servers(0);
    let deadline = |hold: Hold, wait| hold.deadline(scene.at(5000), wait);
    let refusing = |since, has_worked| Hold::Unreachable {
        since: scene.at(since),
        has_worked,
    };
    let probing = |since| Hold::Probing {
        since: scene.at(since),
    };
    let paused = |until| Hold::Paused {
        until: scene.at(until),
    };
    let none = Duration::ZERO;
    check([
        (
            "refusing",
            deadline(refusing(1000, true), WAIT),
            scene.at(11_000),
        ),
        (
            "refusing, no wait",
            deadline(refusing(5000, true), none),
            scene.at(5000),
        ),
        (
            "never worked",
            deadline(refusing(5000, false), WAIT),
            scene.at(5000),
        ),
        ("probing", deadline(probing(1000), WAIT), scene.at(11_000)),
        (
            "began later",
            deadline(probing(9000), WAIT),
            scene.at(15_000),
        ),
        (
            "probing, no wait",
            deadline(probing(5000), none),
            scene.at(6000),
        ),
        (
            "a pause that ends in time",
            deadline(paused(15_000), WAIT),
            scene.at(15_000),
        ),
        (
            "a longer pause",
            deadline(paused(15_001), WAIT),
            scene.at(5000),
        ),
        (
            "a trial",
            deadline(Hold::BehindTrial, WAIT),
            scene.at(15_000),
        ),
    ]);
}

#[test]
fn a_route_that_held_clients_back_ramps_up_again() {
    let mut scene = Scene::with_servers(1);
    scene.fail(alice(), 0);
    scene.fail(bob(), 1);
    scene.try_once(alice(), Signal::Answered, 251);
    let newcomer = scene.send(lane("/pay", 3), 251);
    assert!(scene.end(&newcomer, Signal::Answered, 251));
    assert_eq!(scene.admit(alice(), 251), scene.paused(351));
}

#[test]
fn a_request_on_any_route_wakes_waiters_while_the_upstream_has_a_streak() {
    let mut scene = Scene::with_servers(1);
    scene.fail(alice(), 0);
    let refund = scene.send(lane("/refund", 2), 1);
    assert!(scene.end(&refund, Signal::Answered, 1));
}

#[test]
fn a_server_is_not_passed_over_for_one_failure() {
    let mut scene = Scene::with_servers(2);
    for _ in 0..2 {
        scene.try_once(alice(), Signal::Answered, 0);
    }
    assert_eq!(scene.fail(alice(), 1), 0);
    let picks = [0; 2].map(|_| scene.send(bob(), 2).server.url);
    assert_eq!(picks, [1, 0]);
}

#[test]
fn clients_and_routes_count_as_slowed_until_their_pauses_end() {
    let mut scene = Scene::with_servers(1);
    for ms in [0, 1] {
        scene.fail(alice(), ms);
    }
    scene.fail(bob(), 2);
    let slowed = [250, 251, 502].map(|ms| scene.breaker.health(scene.at(ms)).slowed);
    assert_eq!(slowed, [2, 1, 0]);
}
