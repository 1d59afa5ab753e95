"""config/shop.toml and config/shop-skip.toml as they are shipped, each in front of the backend that it is for."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import stripe
from harness import eventually, json_answer, send

CONFIG = Path(__file__).parents[2] / "config"
SECRET = "whsec_of_the_examples"
SUCCEEDED = "payment_intent.succeeded"
both_examples = pytest.mark.parametrize("example", ["shop.toml", "shop-skip.toml"])


class Shop:
    """Ships from its checkout, its return page and its handler. If it `checks`, it looks first and ships later."""

    def __init__(self, checks):
        self.checks = checks
        self.shipped = []
        self.handled = []

    def answer(self, request):
        url = urlsplit(request.path)
        if url.path == "/hooks/stripe":
            return self.handle(request.json())
        order = parse_qs(url.query)["order"][0] if url.query else url.path.split("/")[2]
        self.ship(order)
        return json_answer(200, {"status": "succeeded", "payment_intent": f"pi_{order}"})

    def handle(self, event):
        if event["type"] == SUCCEEDED:
            self.ship(event["data"]["object"]["metadata"]["order_id"])
        self.handled.append(event["id"])
        return json_answer(200, {})

    def ship(self, order):
        if self.checks and order in self.shipped:
            return
        # This leaves room for a race between the check and the act.
        time.sleep(0.02)
        self.shipped.append(order)


@pytest.fixture
def shop(example, backend):
    shop = Shop(checks=example == "shop.toml")
    backend.answer = shop.answer
    return shop


@pytest.fixture
def proxy(example, shop, start_proxy, backend):
    toml = (CONFIG / example).read_text().replace("${STRIPE_WEBHOOK_SECRET}", SECRET)
    return start_proxy(toml.replace("http://127.0.0.1:9000", backend.url))


def pay(proxy, order="7", card="pm_1", session="s1"):
    headers = {"Content-Type": "application/json", "Cookie": f"session_id={session}"}
    return send(f"{proxy.url}/orders/{order}/pay", json.dumps({"card": card}), headers)


def come_back(proxy, order="7"):
    return send(f"{proxy.url}/checkout/return?order={order}", method="GET")


def notify(proxy, event_id, kind=SUCCEEDED, order="7", payment=None):
    payment = payment or f"pi_{order}"
    subject = {"id": "ch_1", "payment_intent": payment} if kind.startswith("charge.") else {"id": payment}
    subject["metadata"] = {"order_id": order}
    body = json.dumps({"id": event_id, "type": kind, "data": {"object": subject}})
    signature = stripe.WebhookSignature.generate_signature_header(body, SECRET, int(time.time()))
    answer = send(
        f"{proxy.url}/hooks/stripe", body, {"Content-Type": "application/json", "Stripe-Signature": signature}
    )
    assert answer.status == 200


def wait_for_queue(proxy):
    eventually(lambda: proxy.run_json("events", "list") == [], "the queue to empty")


@both_examples
def test_a_checkout_its_return_page_and_its_webhook_race_and_ship_once(proxy, shop):
    orders = [str(number) for number in range(30)]
    with ThreadPoolExecutor(9) as pool:
        calls = []
        for number, order in enumerate(orders):
            racers = [(pay, proxy, order), (come_back, proxy, order), (notify, proxy, f"evt_{order}", SUCCEEDED, order)]
            first = number % len(racers)
            calls += [pool.submit(*racer) for racer in racers[first:] + racers[:first]]
    for call in calls:
        call.result()
    wait_for_queue(proxy)
    assert sorted(shop.shipped) == sorted(orders)
    assert proxy.run_json("events", "list", "--second-payments") == []


@both_examples
def test_an_event_that_the_handler_ignores_does_not_stop_the_one_that_ships(proxy, shop):
    notify(proxy, "evt_1", "charge.succeeded")
    notify(proxy, "evt_2")
    wait_for_queue(proxy)
    assert (shop.handled, shop.shipped) == (["evt_1", "evt_2"], ["7"])
    assert proxy.run_json("events", "list", "--second-payments") == []


@both_examples
@pytest.mark.parametrize("card", ["pm_1", "pm_2"], ids=["the same card", "another card"])
@pytest.mark.parametrize(
    ("status", "word"), [(200, "requires_action"), (200, "requires_payment_method"), (402, "declined")]
)
def test_a_shopper_goes_on_after_3d_secure_or_a_decline(proxy, shop, backend, card, status, word):
    backend.answer = lambda _: json_answer(status, {"status": word})
    assert pay(proxy).json() == {"status": word}
    backend.answer = shop.answer
    assert pay(proxy, card=card).json()["status"] == "succeeded"
    assert pay(proxy, card=card).headers["Idempotent-Replayed"] == "true"
    assert (backend.count, shop.shipped) == (2, ["7"])


@both_examples
def test_an_answer_that_may_hide_a_payment_is_not_run_again(proxy, backend):
    backend.answer = lambda _: json_answer(200, {"status": "processing"})
    pay(proxy)
    assert pay(proxy).headers["Idempotent-Replayed"] == "true"
    assert pay(proxy, card="pm_2").json()["code"] == "key_reused"
    assert pay(proxy, session="after-a-login").json()["code"] == "credentials_changed"
    assert pay(proxy, card="pm_2", session="on-another-device").json()["code"] == "credentials_changed"
    assert backend.count == 1


@both_examples
def test_a_checkout_without_a_session_is_not_run(proxy, backend):
    answer = send(f"{proxy.url}/orders/7/pay", "card=pm_1")
    assert (answer.json()["code"], backend.count) == ("client_unidentified", 0)


@both_examples
@pytest.mark.parametrize("card", ["pm_1", "pm_2"], ids=["the same request", "another request"])
def test_a_stranger_gets_no_success_for_a_paid_order(proxy, backend, card):
    pay(proxy)
    answer = pay(proxy, card=card, session="a-stranger")
    assert answer.status >= 400
    assert not any(word in answer.body for word in [b"succeeded", b"paid", b"pi_7"])
    assert backend.count == 1


@pytest.mark.parametrize(("example", "status"), [("shop.toml", 200), ("shop-skip.toml", 303)])
def test_a_shopper_who_comes_back_after_the_webhook_gets_no_error(proxy, shop, status):
    notify(proxy, "evt_1")
    wait_for_queue(proxy)
    assert (come_back(proxy).status, shop.shipped) == (status, ["7"])


@both_examples
def test_a_second_payment_is_delivered_and_reported(proxy, shop):
    pay(proxy)
    notify(proxy, "evt_2", payment="pi_other")
    wait_for_queue(proxy)
    assert shop.handled == ["evt_2"]
    [event] = proxy.run_json("events", "list", "--second-payments")
    assert event["second_payment"] == {"order": "7", "payment": "pi_other", "event": "evt_2"}


@pytest.mark.parametrize(("example", "handled", "skipped"), [("shop.toml", 1, 0), ("shop-skip.toml", 0, 1)])
def test_only_the_skip_example_holds_back_the_event_of_the_checkouts_payment(proxy, shop, handled, skipped):
    pay(proxy)
    notify(proxy, "evt_1")
    wait_for_queue(proxy)
    assert (len(shop.handled), shop.shipped) == (handled, ["7"])
    causes = [event["cause"] for event in proxy.run_json("events", "list", "--state", "skipped")]
    assert causes == ["same_payment"] * skipped
