"""What clients send, and what the backend answers."""

import json
import random
import re
import string
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"

_PAYMENT = {
    "amount": 4999,
    "currency": "eur",
    "customer": "cus_Q7xYz12AbCdEfG",
    "payment_method": "pm_1PqL8x2eZvKYlo2CzYxWvUtS",
    "description": "Order 100482, annual renewal",
    "capture": True,
    "receipt_email": "buyer@example.test",
}
_METADATA = {"order_id": "100482", "channel": "web", "campaign": "winter"}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


PAYMENT = _compact(_PAYMENT | {"metadata": _METADATA})
PAYMENT_FORM = urlencode(_PAYMENT | {f"metadata[{name}]": value for name, value in _METADATA.items()})
PAYMENT_OF_ORDER = PAYMENT.replace('"order_id":"100482"', '"order_id":"@KEY@"')

# nginx fills in the variables.
CHARGE = (
    '{"id":"ch_$request_id","object":"charge","amount":4999,"amount_captured":4999,'
    '"amount_refunded":0,"currency":"eur","customer":"cus_Q7xYz12AbCdEfG",'
    '"description":"Order 100482, annual renewal","status":"succeeded","paid":true,'
    '"captured":true,"created":$msec,"livemode":false,"payment_method":"pm_1PqL8x2eZvKYlo2CzYxWvUtS",'
    '"payment_method_details":{"type":"card","card":{"brand":"visa","last4":"4242",'
    '"exp_month":12,"exp_year":2030,"country":"ES"}},"metadata":{"order_id":"100482",'
    '"channel":"web"},"balance_transaction":"txn_$connection_requests"}'
)

# In these templates, lua/backend.lua puts random characters in place of each <kindN>.
SMALL_ANSWER = re.sub(r"\$\w+", "<digits10>", CHARGE.replace("$request_id", "<id24>"))


def _fields(text: str) -> dict[str, Any]:
    """Members from words like `name=value`; a bare name is null."""
    pairs = (word.partition("=") for word in text.split())
    return {name: {"": None, "true": True, "false": False}.get(value, value) for name, _, value in pairs}


def _detailed_charge(items: int) -> dict[str, Any]:
    address = _fields("city=<word8> country=ES line1=<word14> line2 postal_code=<digits5> state=<word7>")
    person = {"address": address, "name": "<word6> <word9>"} | _fields("email=<word10>@<word6>.test phone=+<digits11>")
    card = _fields(
        "amount_authorized=<digits5> authorization_code=<digits6> brand=visa country=ES exp_month=<digits1> "
        "exp_year=203<digits1> fingerprint=<id16> funding=credit installments last4=<digits4> mandate network=visa "
        "network_transaction_id=<digits15> regulated_status=unregulated wallet"
    )
    card["checks"] = _fields("address_line1_check=pass address_postal_code_check=pass cvc_check=pass")
    card["three_d_secure"] = _fields(
        "authentication_flow=frictionless electronic_commerce_indicator=05 exemption_indicator result=authenticated "
        "result_reason transaction_id=<id32> version=2.2.0"
    )
    item = _fields("id=li_<id24> sku=<id8> description=<word12> quantity=<digits1> unit_amount=<digits4> tax_rate=21")
    return _fields(
        "id=ch_<id24> object=charge amount=<digits5> amount_captured=<digits5> amount_refunded=0 application "
        "application_fee application_fee_amount balance_transaction=txn_<id24> calculated_statement_descriptor=SHOP "
        "captured=true created=17<digits8> currency=eur customer=cus_<id14> description=<word20> destination dispute "
        "disputed=false failure_balance_transaction failure_code failure_message invoice=in_<id24> livemode=true "
        "on_behalf_of paid=true payment_intent=pi_<id24> payment_method=pm_<id24> receipt_number=<digits8> "
        "receipt_url=https://pay.example.test/receipts/<id96> refunded=false review source_transfer "
        "statement_descriptor statement_descriptor_suffix status=succeeded transfer_data transfer_group"
    ) | {
        "billing_details": person,
        "line_items": [item] * items,
        "metadata": _fields("order_id=<digits8> cart=<id20> channel=web campaign=<word8>"),
        "outcome": _fields("network_status=approved_by_network reason risk_level=normal risk_score=<digits2>"),
        "payment_method_details": {"card": card, "type": "card"},
        "shipping": person | _fields("carrier=<word5> tracking_number=<id18>"),
    }


DETAILED_ANSWER = _compact(_detailed_charge(items=4))


def _filled(template: str) -> str:
    alphabets = {"id": string.ascii_letters + string.digits, "word": string.ascii_lowercase, "digits": "123456789"}
    dice = random.Random(0)
    return re.sub(r"<([a-z]+)(\d+)>", lambda mark: "".join(dice.choices(alphabets[mark[1]], k=int(mark[2]))), template)


def stripe_event() -> str:
    """About 5 KB, indented as Stripe sends it."""
    event = _fields("id=evt_@KEY@ object=event api_version=2024-06-20 created=17<digits8>")
    event["data"] = {"object": _detailed_charge(items=4)}
    return _filled(json.dumps(event | _fields("livemode=true pending_webhooks=1 type=charge.succeeded"), indent=2))


def basket(size: int) -> str:
    """A payment with as many line items as fit, padded to `size` bytes."""
    item = _compact(_fields("sku=<id8> quantity=<digits1> description=<word24> amount=<digits4>"))
    start = '{"currency":"eur","amount":4999,"items":['
    items = _filled(",".join([item] * ((size - 64) // (len(_filled(item)) + 1))))
    return f'{start}{items}],"note":"'.ljust(size - 2, "x") + '"}'


def _numbers(count: int, spelling: int) -> list[int]:
    numbers = list(range(count))
    random.Random(spelling).shuffle(numbers)
    return numbers


def _flat_json(size: int, spelling: int) -> tuple[str, str]:
    return JSON, "{" + ",".join(f'"item_{n:08}":"{n:013}"' for n in _numbers(size // 32 - 1, spelling)) + "}"


def _nested_json(size: int, spelling: int) -> tuple[str, str]:
    """All the bulk lies under 120 objects, each of which must be sorted."""
    before, after = ('{"z":0,"a":', "}") if spelling % 2 else ('{"a":', ',"z":0}')
    return JSON, before * 120 + _flat_json(size - 2048, spelling)[1] + after * 120


def _form(size: int, spelling: int) -> tuple[str, str]:
    return FORM, "&".join(f"item%5B{n:08}%5D={n:012}" for n in _numbers(size // 32, spelling))


def _multipart(size: int, spelling: int) -> tuple[str, str]:
    boundary = f"boundary{spelling}"
    heads = (f'--{boundary}\r\nContent-Disposition: form-data; name="f{n}"\r\n\r\n' for n in range(size // 1024 - 1))
    parts = "".join(head.ljust(1022, "x") + "\r\n" for head in heads)
    return f"multipart/form-data; boundary={boundary}", f"{parts}--{boundary}--\r\n"


# Each gives a content type and a body of nearly `size` bytes. Every spelling of one size means the same.
SHAPES: dict[str, Callable[[int, int], tuple[str, str]]] = {
    "flat JSON": _flat_json,
    "nested JSON": _nested_json,
    "form": _form,
    "multipart": _multipart,
}
