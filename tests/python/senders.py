"""Webhook senders. Each signature is made or checked by code that owes nothing to the proxy's."""

import base64
import hmac
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlencode

import Adyen.util
import gidgethub.sansio
import modern_treasury
import redsys.crypto
import standardwebhooks
import stripe
from harness import send
from mollie.utils.webhooks.signature_validator import SignatureValidator
from shopify_app import ShopifyApp
from square.utils.webhooks_helper import verify_signature

PATH = "/hook"
PUBLIC_URL = "https://shop.example/hook"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}

# Both are well-formed secrets for every provider: text, hexadecimal, and the Base64 of 24 bytes.
SECRET = "0123456789abcdef0123456789abcdef"
OTHER_SECRET = "fedcba9876543210fedcba9876543210"

# Every sender signs the amount, so changing a digit of it is a forgery.
AMOUNT, FORGED_AMOUNT = "4999", "4998"


@dataclass
class Event:
    body: str
    headers: dict

    def send_to(self, proxy):
        return send(proxy.url + PATH, self.body.encode(), {"Content-Type": "application/json", **self.headers})

    def with_headers(self, headers):
        return replace(self, headers={**self.headers, **headers})


def change_amount(event):
    assert event.body.count(AMOUNT) == 1
    return replace(event, body=event.body.replace(AMOUNT, FORGED_AMOUNT))


@dataclass
class Sender:
    provider: str
    # From an event's id and a secret to the signed event.
    event: Callable[[str, str], Event]
    settings: str = ""
    forge: Callable[[Event], Event] = change_amount

    def endpoint(self, settings="", secret=SECRET):
        return endpoint(self.provider, f"secret = {json.dumps(secret)}\n{self.settings}\n{settings}")


def endpoint(provider, settings):
    return f'[[webhook]]\npath = "{PATH}"\nprovider = "{provider}"\n{settings}\n'


def payload(**members):
    """Oddly spaced and not ASCII, so that no signature survives a body that is written anew."""
    return json.dumps({**members, "amount": int(AMOUNT), "note": "café"}, indent=3, ensure_ascii=False) + "\n"


def base64_hmac(secret, message, algorithm="sha256"):
    return base64.b64encode(hmac.digest(secret.encode(), message.encode(), algorithm)).decode()


def stripe_event(event_id, secret, age_seconds=0):
    body = payload(id=event_id, object="event", type="payment_intent.succeeded")
    header = stripe.WebhookSignature.generate_signature_header(body, secret, int(time.time()) - age_seconds)
    return Event(body, {"Stripe-Signature": header})


def standard_event(event_id, secret, age_seconds=0, prefix="webhook"):
    body, timestamp = payload(), int(time.time()) - age_seconds
    signature = standardwebhooks.Webhook(secret).sign(event_id, datetime.fromtimestamp(timestamp, UTC), body)
    headers = {"id": event_id, "timestamp": str(timestamp), "signature": signature}
    return Event(body, {f"{prefix}-{name}": value for name, value in headers.items()})


def adyen_item(reference, secret, **changes):
    item = {
        "pspReference": reference,
        "merchantAccountCode": "Shop",
        "merchantReference": "order:7 \\ café/+",
        "amount": {"value": int(AMOUNT), "currency": "EUR"},
        "eventCode": "AUTHORISATION",
        "success": "true",
        **changes,
    }
    return {**item, "additionalData": {"hmacSignature": Adyen.util.generate_notification_sig(item, secret).decode()}}


def adyen_batch(*items):
    entries = [{"NotificationRequestItem": item} for item in items]
    return Event(json.dumps({"live": "false", "notificationItems": entries}), {})


def adyen_form(event_id, secret):
    item = adyen_item(event_id, secret)
    amount, signature = item.pop("amount"), item.pop("additionalData")["hmacSignature"]
    return Event(urlencode({**item, **amount, "additionalData.hmacSignature": signature}), FORM)


def adyen_platform_event(event_id, secret):
    body = payload(type="balancePlatform.transfer.updated", data={"id": event_id, "sequenceNumber": 1})
    signature = Adyen.util.generate_payload_sig(body.encode(), secret).decode()
    return Event(body, {"HmacSignature": signature, "Protocol": "HmacSHA256"})


def square_event(event_id, secret):
    body = payload(event_id=event_id)
    signature = base64_hmac(secret, PUBLIC_URL + body)
    assert verify_signature(
        request_body=body, signature_header=signature, signature_key=secret, notification_url=PUBLIC_URL
    )
    return Event(body, {"X-Square-HmacSha256-Signature": signature})


def modern_treasury_event(event_id, secret):
    webhooks = modern_treasury.ModernTreasury(api_key="key_1", organization_id="org_1", webhook_key=secret).webhooks
    return Event(payload(), {"X-Signature": webhooks.get_signature(payload()), "X-Webhook-ID": event_id})


def shopify_event(event_id, secret):
    headers = {"X-Shopify-Hmac-Sha256": base64_hmac(secret, payload()), "X-Shopify-Webhook-Id": event_id}
    request = {"method": "POST", "url": PUBLIC_URL, "headers": headers, "body": payload()}
    assert ShopifyApp("client_1", secret).verify_webhook_req(request).ok
    return Event(payload(), headers)


def github_event(event_id, secret):
    signature = "sha256=" + hmac.digest(secret.encode(), payload().encode(), "sha256").hex()
    gidgethub.sansio.validate_event(payload().encode(), signature=signature, secret=secret)
    return Event(payload(), {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": event_id})


def mollie_event(event_id, secret):
    body = payload(id=event_id, entityId="tr_1")
    return Event(body, {"X-Mollie-Signature": "sha256=" + SignatureValidator.create_signature(body, secret)})


def redsys_parameters(order, amount=AMOUNT):
    parameters = {"Ds_Amount": amount, "Ds_Order": order, "Ds_Date": "02%2F01%2F2027", "Ds_Response": "0000"}
    return base64.urlsafe_b64encode(json.dumps(parameters).encode())


def redsys_event(version, order, secret):
    parameters = redsys_parameters(order)
    signature = redsys.crypto.get_signer(secret, version).sign(order, parameters)
    form = {"Ds_SignatureVersion": version, "Ds_MerchantParameters": parameters, "Ds_Signature": signature}
    return Event(urlencode(form), FORM)


def change_redsys_amount(event):
    # The amount comes first, and Base64 spells each 3 bytes by themselves.
    genuine, forged = (redsys_parameters("", amount)[:32].decode() for amount in [AMOUNT, FORGED_AMOUNT])
    assert genuine in event.body
    return replace(event, body=event.body.replace(genuine, forged))


def custom_event(event_id, secret, age_seconds=0):
    timestamp = str(int(time.time()) - age_seconds)
    signature = base64_hmac(secret, f"{event_id}:{timestamp}:{payload()}", "sha512")
    return Event(payload(), {"X-Id": event_id, "X-Time": timestamp, "X-Sig": f"v2={signature}"})


CUSTOM_SETTINGS = """
id = "header:X-Id"
signature.header = "X-Sig"
signature.prefix = "v2="
signature.algorithm = "sha512"
signature.encoding = "base64"
signature.message = "{header:X-Id}:{timestamp}:{body}"
signature.timestamp_header = "X-Time"
"""

SENDERS = {
    "stripe": Sender("stripe", stripe_event),
    "standard-webhooks": Sender("standard-webhooks", standard_event),
    "svix": Sender("standard-webhooks", partial(standard_event, prefix="svix")),
    "adyen-json": Sender("adyen", lambda event_id, secret: adyen_batch(adyen_item(event_id, secret))),
    "adyen-form": Sender("adyen", adyen_form),
    "adyen-header": Sender("adyen", adyen_platform_event),
    "square": Sender("square", square_event, f'public_url = "{PUBLIC_URL}"'),
    "modern-treasury": Sender("modern-treasury", modern_treasury_event),
    "shopify": Sender("shopify", shopify_event),
    "github": Sender("github", github_event),
    "mollie": Sender("mollie", mollie_event),
    "custom": Sender("custom", custom_event, CUSTOM_SETTINGS),
    **{
        f"redsys-{version}": Sender("redsys", partial(redsys_event, version), forge=change_redsys_amount)
        for version in redsys.crypto.SIGNATURE_VERSIONS
    },
}


def assert_refused(answer):
    assert (answer.status, answer.headers["Onceward-Error"]) == (400, "signature_invalid"), answer.body


def assert_acknowledged(answer):
    assert 200 <= answer.status < 300, answer.body
