"""Each HMAC scheme through the real binary."""

import json

import pytest
from senders import (
    OTHER_SECRET,
    SECRET,
    SENDERS,
    adyen_batch,
    adyen_item,
    assert_acknowledged,
    assert_refused,
)

every_sender = pytest.mark.parametrize("sender", SENDERS.values(), ids=SENDERS)


@every_sender
def test_each_genuine_event_reaches_the_backend_once_and_unchanged(sender, start_proxy, backend):
    proxy = start_proxy(sender.endpoint())
    first, second = sender.event("evt_1", SECRET), sender.event("evt_2", SECRET)
    for event in [first, first, second, sender.event("evt_1", SECRET)]:
        assert_acknowledged(event.send_to(proxy))
    assert backend.count == 2
    for event, request in zip([first, second], backend.requests, strict=True):
        assert request.body == event.body.encode()
        assert {name: request.headers[name] for name in event.headers} == event.headers


@every_sender
def test_a_changed_byte_or_another_secret_is_refused_and_uses_up_no_id(sender, start_proxy, backend):
    proxy = start_proxy(sender.endpoint())
    genuine = sender.event("evt_1", SECRET)
    assert_refused(sender.forge(genuine).send_to(proxy))
    assert_refused(sender.event("evt_1", OTHER_SECRET).send_to(proxy))
    assert backend.count == 0
    assert_acknowledged(genuine.send_to(proxy))
    assert backend.count == 1
    assert_refused(sender.forge(genuine).send_to(proxy))


@every_sender
def test_either_secret_passes_while_rotating_and_a_copy_is_still_a_copy(sender, start_proxy, backend):
    proxy = start_proxy(sender.endpoint(secret=[OTHER_SECRET, SECRET]))
    for secret in [SECRET, OTHER_SECRET]:
        assert_acknowledged(sender.event("evt_1", secret).send_to(proxy))
        assert backend.count == 1


@every_sender
def test_a_captured_signature_does_not_pass_with_an_empty_body(sender, start_proxy, backend):
    event = sender.event("evt_1", SECRET)
    event.body = ""
    assert_refused(event.send_to(start_proxy(sender.endpoint())))
    assert backend.count == 0


@pytest.mark.parametrize("name", ["stripe", "standard-webhooks", "svix", "custom"])
def test_a_timestamp_an_hour_from_now_is_refused(name, start_proxy, backend):
    sender = SENDERS[name]
    proxy = start_proxy(sender.endpoint())
    for age_seconds in [3600, -3600]:
        answer = sender.event("evt_1", SECRET, age_seconds).send_to(proxy)
        assert_refused(answer)
        assert "tolerance" in answer.json()["detail"]
    assert backend.count == 0


def test_a_forged_item_behind_a_genuine_one_is_refused(start_proxy, backend):
    proxy = start_proxy(SENDERS["adyen-json"].endpoint())
    assert_refused(adyen_batch(adyen_item("1", SECRET), adyen_item("2", OTHER_SECRET)).send_to(proxy))
    assert backend.count == 0
    assert_acknowledged(adyen_batch(*(adyen_item(str(number), SECRET) for number in range(6))).send_to(proxy))
    assert backend.count == 1


def test_adyen_events_that_share_a_reference_are_all_delivered_but_a_later_copy_is_not(start_proxy, backend):
    proxy = start_proxy(SENDERS["adyen-json"].endpoint())
    distinct = [{}, {"eventCode": "CHARGEBACK"}, {"success": "false"}, {"merchantAccountCode": "Other"}]
    for changes in [*distinct, {"eventDate": "2027-01-02T12:00:00+01:00"}]:
        assert_acknowledged(adyen_batch(adyen_item("1", SECRET, **changes)).send_to(proxy))
    assert backend.count == len(distinct)


def test_one_adyen_endpoint_takes_all_three_formats(start_proxy, backend):
    proxy = start_proxy(SENDERS["adyen-json"].endpoint())
    for name in ["adyen-json", "adyen-form", "adyen-header"]:
        assert_acknowledged(SENDERS[name].event(name, SECRET).send_to(proxy))
    assert backend.count == 3


@pytest.mark.parametrize(
    ("name", "selector", "order"),
    [
        ("redsys-HMAC_SHA512_V2", "json:/Ds_Date", "02/01/2027"),
        ("adyen-form", "json:/notificationItems/0/NotificationRequestItem/merchantAccountCode", "Shop"),
    ],
)
def test_json_selectors_read_what_a_form_post_decodes_to(name, selector, order, start_proxy):
    sender = SENDERS[name]
    proxy = start_proxy(sender.endpoint(f'order = {{ id = "{selector}", to = "paid" }}\n[orders]\nstates = ["paid"]'))
    assert_acknowledged(sender.event("evt_1", SECRET).send_to(proxy))
    assert json.loads(proxy.run("orders", "show", order, "--json"))["state"] == "paid"


@pytest.mark.parametrize(
    ("name", "header"),
    [("github", "X-GitHub-Delivery"), ("shopify", "X-Shopify-Webhook-Id"), ("modern-treasury", "X-Webhook-ID")],
)
def test_an_event_without_its_id_is_refused(name, header, start_proxy, backend):
    event = SENDERS[name].event("evt_1", SECRET)
    del event.headers[header]
    assert event.send_to(start_proxy(SENDERS[name].endpoint())).status == 400
    assert backend.count == 0
