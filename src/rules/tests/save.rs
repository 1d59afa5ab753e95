use std::time::Duration;

use super::build::*;
use super::check;
use crate::rules::claim::Claim;
use crate::rules::digest::RequestDigest;
use crate::rules::outcome::Outcome;
use crate::rules::record::{Cause, Done, Record, Unknown};
use crate::rules::redirect::Redirect;
use crate::rules::save::ClaimStatus::{self, Confirmed, InDoubt};
use crate::rules::save::{
    PendingWrite, after_giving_way, early_answer_until, head_start, time_left_to_owner,
};
use crate::rules::time::Timestamp;
use crate::rules::version::{Found, Version};

const EARLIER: Version = Version(1);
const CLAIM: Version = Version(2);
const THEIRS: Version = Version(3);

fn write(record: Record, claim_status: ClaimStatus) -> PendingWrite {
    PendingWrite {
        record,
        version: Version(4),
        claim: CLAIM,
        claim_status,
        deadline: DEADLINE,
    }
}

fn row(version: Version, value: Record) -> Found<Record> {
    Found::Present { version, value }
}

#[test]
fn an_answer_outranks_all_but_another_attempt_or_answer() {
    let save = write(done(Some(201)), Confirmed);
    let over = |record| save.replaces(&row(THEIRS, record));
    check([
        (
            "its own claim",
            save.replaces(&row(CLAIM, running(request()))),
            true,
        ),
        ("nothing", save.replaces(&Found::Absent), true),
        ("released", over(Record::Released), true),
        ("a barrier", over(barrier(RULES)), true),
        ("reserved", over(reserved(request())), true),
        ("unknown", over(unknown(request())), true),
        ("queued", over(queued()), true),
        ("running", over(running(request())), false),
        ("done", over(done(Some(200))), false),
        ("done with no answer", over(done(None)), false),
    ]);
}

#[test]
fn a_refusal_that_is_put_back_does_not_erase_a_later_unknown_outcome() {
    let of_other_request = Done {
        digest: RequestDigest {
            fingerprint: [9; 16],
            ..DIGEST
        },
        ..finished(Some(402))
    };
    let of_earlier_attempt = Done {
        claimed: Timestamp(1),
        ..finished(Some(402))
    };
    for refusal in [of_other_request, of_earlier_attempt] {
        let undo = write(Record::Done(refusal), Confirmed);
        assert!(undo.replaces(&row(CLAIM, running(request()))));
        assert!(!undo.replaces(&row(THEIRS, unknown(request()))));
    }
}

#[test]
fn only_a_success_settles_the_unknown_outcome_of_a_resend() {
    let resend = Record::Unknown(Unknown {
        deadline: AFTER_DEADLINE,
        ..doubt(request(), Cause::CutOff)
    });
    let settles = |status, theirs| write(done(status), Confirmed).replaces(&row(THEIRS, theirs));
    check([
        (
            "its own refusal",
            settles(Some(402), unknown(request())),
            true,
        ),
        (
            "an earlier refusal",
            settles(Some(402), resend.clone()),
            false,
        ),
        (
            "an earlier answer that is gone",
            settles(None, resend.clone()),
            false,
        ),
        ("an earlier success", settles(Some(201), resend), true),
    ]);
}

#[test]
fn any_other_ending_replaces_only_its_own_claim() {
    for record in [Record::Released, unknown(request()), queued()] {
        let save = write(record, Confirmed);
        assert!(save.replaces(&row(CLAIM, running(request()))));
        assert!(!save.replaces(&Found::Absent));
        for theirs in [
            Record::Released,
            reserved(request()),
            running(request()),
            unknown(request()),
            queued(),
            done(None),
        ] {
            assert!(!save.replaces(&row(THEIRS, theirs.clone())), "{theirs:?}");
        }
    }
}

#[test]
fn undoing_a_claim_in_doubt_also_replaces_what_that_claim_expects() {
    let new_key = write(Record::Released, InDoubt { expects: None });
    let used_key = write(
        Record::Released,
        InDoubt {
            expects: Some(EARLIER),
        },
    );
    check([
        (
            "new key, landed",
            new_key.replaces(&row(CLAIM, running(request()))),
            true,
        ),
        (
            "new key, on its way",
            new_key.replaces(&Found::Absent),
            true,
        ),
        (
            "new key, lost the race",
            new_key.replaces(&row(THEIRS, running(request()))),
            false,
        ),
        (
            "used key, landed",
            used_key.replaces(&row(CLAIM, running(request()))),
            true,
        ),
        (
            "used key, on its way",
            used_key.replaces(&row(EARLIER, Record::Released)),
            true,
        ),
        (
            "used key, lost the race",
            used_key.replaces(&row(THEIRS, running(request()))),
            false,
        ),
        (
            "used key, expired",
            used_key.replaces(&Found::Absent),
            false,
        ),
    ]);
}

#[test]
fn a_caller_gets_a_stored_answer_only_if_it_is_to_the_same_request() {
    const OWN: Outcome<Live> = Outcome::Executed(Live);
    let after = |theirs: Record| after_giving_way(OWN, &DIGEST, Some(&theirs));
    let done_for = |digest| {
        Record::Done(Done {
            digest,
            ..finished(Some(200))
        })
    };
    check([
        (
            "the same request",
            after(done(Some(200))),
            Outcome::Overruled {
                stored: answer(200),
                own: Box::new(OWN),
            },
        ),
        (
            "another body",
            after(done_for(RequestDigest {
                fingerprint: [2; 16],
                ..DIGEST
            })),
            OWN,
        ),
        (
            "other credentials",
            after(done_for(RequestDigest {
                credentials: Some([9; 16]),
                ..DIGEST
            })),
            OWN,
        ),
        ("no answer", after(done(None)), OWN),
        ("released", after(Record::Released), OWN),
        ("reserved", after(reserved(request())), OWN),
        ("running", after(running(request())), OWN),
        ("unknown", after(unknown(request())), OWN),
        ("queued", after(queued()), OWN),
        ("gone", after_giving_way(OWN, &DIGEST, None), OWN),
    ]);
}

#[test]
fn an_answer_is_early_only_if_nothing_builds_on_its_save() {
    let early =
        |claim: Claim, record| early_answer_until(&claim, DEADLINE, &record, &HOLD).is_some();
    let payment = |record| early(fresh(request()), record);
    let success = || done(Some(201));
    let redirect = Record::Done(Done {
        redirect: Some(Redirect {
            location: [3; 16],
            content: [4; 16],
        }),
        ..finished(Some(307))
    });
    check([
        ("a success", payment(success()), true),
        ("a decline", payment(done(Some(402))), true),
        ("an answer that is not kept", payment(done(None)), true),
        ("a redirect", payment(redirect), false),
        ("a release", payment(Record::Released), false),
        ("an unknown outcome", payment(unknown(request())), false),
        (
            "over a barrier",
            early(over(barrier(RULES), request()), success()),
            true,
        ),
        ("a direct event", early(fresh(direct()), success()), true),
        ("a checkout", early(fresh(checkout()), success()), false),
        ("a resend", early(resending(request()), success()), false),
        ("a delivery", early(delivering(), success()), false),
    ]);
}

#[test]
fn an_answer_is_early_only_while_nobody_else_may_settle_its_record() {
    let early_for = |deadline_ms| {
        let deadline = CLAIMED + Duration::from_millis(deadline_ms);
        let until = early_answer_until(&fresh(request()), deadline, &done(Some(201)), &HOLD);
        until.unwrap().since(CLAIMED).as_millis()
    };
    let left_at = |record, now_ms| {
        time_left_to_owner(&record, CLAIMED + Duration::from_millis(now_ms)).as_millis()
    };
    let with_near_deadline = Record::Running {
        work: request(),
        deadline: CLAIMED + Duration::from_millis(300),
    };
    check([
        ("before operators may", early_for(60_000), 2000),
        ("in the first half of `give_up`", early_for(30_500), 500),
        ("a young attempt", left_at(running(request()), 500), 2500),
        ("an old attempt", left_at(running(request()), 3000), 0),
        ("a near deadline", left_at(with_near_deadline, 100), 200),
        ("an unknown outcome", left_at(unknown(request()), 500), 0),
    ]);
}

#[test]
fn a_save_to_a_far_store_gets_a_head_start() {
    let for_round_trip = |ms| head_start(Duration::from_millis(ms)).as_millis();
    check([
        ("2 ms", for_round_trip(2), 0),
        ("50 ms", for_round_trip(50), 0),
        ("200 ms", for_round_trip(200), 75),
    ]);
}
