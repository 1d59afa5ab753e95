"""The providers' official SDKs pay through the proxy, under their dialects, at a backend that runs every request."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import Adyen
import httpx
import modern_treasury
import pytest
import requests
import square
import stripe
from harness import DEADLINE_SECONDS, eventually, json_answer, send
from paypalserversdk.configuration import Configuration, Environment, Server
from paypalserversdk.exceptions.error_exception import ErrorException
from paypalserversdk.http.auth.o_auth_2 import ClientCredentialsAuthCredentials
from paypalserversdk.paypal_serversdk_client import PaypalServersdkClient
from square.core.api_error import ApiError

KEY = str(uuid.uuid4())
TOKEN_PATH = "/v1/oauth2/token"


# Each class drives one SDK. `pay` gives the id and amount of the object that the SDK returns, `made` is the backend's
# answer, `error` is what the SDK raises for a refusal, and `lost` what it raises for a lost answer, if it does not
# retry by itself.


class StripeSdk:
    dialect = "stripe"
    error = stripe.StripeError
    lost = None

    def __init__(self, url):
        self.client = stripe.StripeClient("sk_test_1", base_addresses={"api": url}, max_network_retries=2)

    def pay(self, key, amount):
        intent = self.client.v1.payment_intents.create({"amount": amount, "currency": "eur"}, {"idempotency_key": key})
        assert isinstance(intent, stripe.PaymentIntent)
        return intent.id, intent.amount

    @staticmethod
    def made(payment_id, amount):
        return json_answer(200, {"object": "payment_intent", "id": payment_id, "amount": amount})


class AdyenSdk:
    dialect = "adyen"
    error = Adyen.AdyenError
    lost = requests.ConnectionError

    def __init__(self, url):
        self.api = Adyen.Adyen(xapikey="key_1", platform="test").checkout.payments_api
        self.api.baseUrl = f"{url}/v72"

    def pay(self, key, amount):
        request = {"amount": {"value": amount, "currency": "EUR"}, "reference": "7", "merchantAccount": "Shop"}
        payment = self.api.payments(request, idempotency_key=key).message
        return payment["pspReference"], payment["amount"]["value"]

    @staticmethod
    def made(payment_id, amount):
        return json_answer(200, {"pspReference": payment_id, "resultCode": "Authorised", "amount": {"value": amount}})


class PaypalSdk:
    dialect = "paypal"
    error = ErrorException
    lost = requests.ConnectionError

    def __init__(self, url):
        credentials = ClientCredentialsAuthCredentials(o_auth_client_id="client_1", o_auth_client_secret="secret_1")
        # The SDK has no setting for its address.
        Configuration.environments = {Environment.SANDBOX: {Server.DEFAULT: url}}
        self.client = PaypalServersdkClient(client_credentials_auth_credentials=credentials)

    def pay(self, key, amount):
        body = {"intent": "CAPTURE", "purchase_units": [{"amount": {"currency_code": "JPY", "value": str(amount)}}]}
        order = self.client.orders.create_order({"body": body, "paypal_request_id": key}).body
        return order.id, int(order.purchase_units[0].amount.value)

    @staticmethod
    def made(payment_id, amount):
        units = [{"amount": {"currency_code": "JPY", "value": str(amount)}}]
        return json_answer(201, {"id": payment_id, "status": "COMPLETED", "purchase_units": units})


class SquareSdk:
    dialect = "square"
    error = ApiError
    lost = httpx.RemoteProtocolError

    def __init__(self, url):
        self.client = square.Square(token="token_1", base_url=url)

    def pay(self, key, amount):
        money = {"amount": amount, "currency": "USD"}
        payment = self.client.payments.create(source_id="cnon:1", idempotency_key=key, amount_money=money).payment
        return payment.id, payment.amount_money.amount

    @staticmethod
    def made(payment_id, amount):
        return json_answer(200, {"payment": {"id": payment_id, "amount_money": {"amount": amount, "currency": "USD"}}})


class ModernTreasurySdk:
    dialect = "modern-treasury"
    error = modern_treasury.APIStatusError
    lost = None

    def __init__(self, url):
        self.client = modern_treasury.ModernTreasury(api_key="key_1", organization_id="org_1", base_url=url)

    def pay(self, key, amount):
        order = self.client.payment_orders.create(
            amount=amount, direction="credit", originating_account_id="account_1", type="ach", idempotency_key=key
        )
        return order.id, order.amount

    @staticmethod
    def made(payment_id, amount):
        return json_answer(201, {"object": "payment_order", "id": payment_id, "amount": amount})


SDKS = [StripeSdk, AdyenSdk, PaypalSdk, SquareSdk, ModernTreasurySdk]


class Shop:
    """An SDK, a network that can lose answers, the proxy, and the provider's backend, in that order."""

    def __init__(self, sdk, network, proxy, backend):
        self.executions = 0
        self.attempts = 0
        self.answers_to_lose = 0
        self.backend_hangs_up = False
        self.backend_may_answer = threading.Event()
        self.backend_may_answer.set()
        self._proxy = proxy
        network.answer = self._carry
        backend.answer = self._execute
        self.sdk = sdk(network.url)

    def refusal_of(self, key, amount):
        with pytest.raises(self.sdk.error) as raised:
            self.sdk.pay(key, amount)
        return raised.value

    def _carry(self, request):
        is_payment = request.path != TOKEN_PATH
        self.attempts += is_payment
        answer = send(self._proxy.url + request.path, request.body, request.headers)
        if is_payment and self.answers_to_lose:
            self.answers_to_lose -= 1
            return None
        return answer

    def _execute(self, request):
        if request.path == TOKEN_PATH:
            return json_answer(200, {"access_token": "token_1", "token_type": "Bearer", "expires_in": 3600})
        self.executions += 1
        self.backend_may_answer.wait(DEADLINE_SECONDS)
        return None if self.backend_hangs_up else self.sdk.made(f"pay_{self.executions}", 1000)


@pytest.fixture
def open_shop(start_proxy, start_backend, backend):
    def open_with(sdk, settings=""):
        return Shop(sdk, start_backend(), start_proxy(f'[defaults]\ndialect = "{sdk.dialect}"\n{settings}'), backend)

    return open_with


@pytest.fixture(params=SDKS, ids=lambda sdk: sdk.dialect)
def shop(request, open_shop):
    return open_shop(request.param)


def test_a_payment_whose_answer_is_lost_runs_once_and_the_retry_gets_it(shop):
    shop.answers_to_lose = 1
    if shop.sdk.lost:
        with pytest.raises(shop.sdk.lost):
            shop.sdk.pay(KEY, 1000)
    assert shop.sdk.pay(KEY, 1000) == ("pay_1", 1000)
    assert (shop.attempts, shop.executions) == (2, 1)


@pytest.mark.parametrize("sdk", [StripeSdk, ModernTreasurySdk])
def test_a_key_that_the_sdk_makes_itself_protects_its_retry(open_shop, sdk):
    shop = open_shop(sdk)
    shop.answers_to_lose = 1
    assert shop.sdk.pay(None, 1000) == ("pay_1", 1000)
    assert (shop.attempts, shop.executions) == (2, 1)


def test_the_same_payment_under_another_key_runs(shop):
    assert [shop.sdk.pay(key, 1000)[0] for key in [KEY, str(uuid.uuid4()), KEY]] == ["pay_1", "pay_2", "pay_1"]


def test_an_unknown_outcome_is_an_error_to_the_sdk_and_is_never_run_again(shop):
    shop.backend_hangs_up = True
    shop.refusal_of(KEY, 1000)
    shop.backend_hangs_up = False
    shop.refusal_of(KEY, 1000)
    assert shop.executions == 1


def refusal_of_a_reused_key(shop):
    shop.sdk.pay(KEY, 1000)
    error = shop.refusal_of(KEY, 9900)
    assert (shop.attempts, shop.executions) == (2, 1), "the SDK must not retry, nor the backend run"
    return error


def test_stripe_raises_its_idempotency_error_for_a_reused_key(open_shop):
    assert isinstance(refusal_of_a_reused_key(open_shop(StripeSdk)), stripe.IdempotencyError)


def test_square_reports_its_code_for_a_reused_key(open_shop):
    error = refusal_of_a_reused_key(open_shop(SquareSdk))
    assert error.status_code == 400
    assert [(item.category, item.code) for item in error.errors] == [
        ("INVALID_REQUEST_ERROR", "IDEMPOTENCY_KEY_REUSED")
    ]


def test_adyen_can_read_the_refusal_of_a_reused_key(open_shop):
    error = refusal_of_a_reused_key(open_shop(AdyenSdk))
    assert isinstance(error, Adyen.exceptions.AdyenAPIUnprocessableEntity)
    assert error.error_code


def test_paypal_can_read_the_refusal_of_a_reused_key(open_shop):
    error = refusal_of_a_reused_key(open_shop(PaypalSdk))
    assert (error.response_code, error.name) == (422, "UNPROCESSABLE_ENTITY")
    assert error.details[0].issue


def test_modern_treasury_can_read_the_refusal_of_a_reused_key(open_shop):
    error = refusal_of_a_reused_key(open_shop(ModernTreasurySdk))
    assert isinstance(error, modern_treasury.UnprocessableEntityError)


def refusal_of_a_simultaneous_duplicate(shop):
    shop.backend_may_answer.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(shop.sdk.pay, KEY, 1000)
        try:
            eventually(lambda: shop.executions, "the first payment to run")
            error = shop.refusal_of(KEY, 1000)
        finally:
            shop.backend_may_answer.set()
        assert first.result() == shop.sdk.pay(KEY, 1000) == ("pay_1", 1000)
    assert shop.executions == 1
    return error


def test_paypal_refuses_a_simultaneous_duplicate_in_its_own_words(open_shop):
    error = refusal_of_a_simultaneous_duplicate(open_shop(PaypalSdk))
    assert (error.response_code, error.name) == (409, "RESOURCE_CONFLICT")
    assert error.details[0].issue == "PREVIOUS_REQUEST_IN_PROGRESS"


def test_adyen_marks_a_simultaneous_duplicate_as_transient(open_shop):
    error = refusal_of_a_simultaneous_duplicate(open_shop(AdyenSdk, 'wait = "0s"'))
    assert (error.error_code, error.headers["Transient-Error"]) == ("704", "true")


def test_stripe_retries_a_simultaneous_duplicate_and_then_reports_its_code(open_shop):
    shop = open_shop(StripeSdk, 'wait = "0s"')
    error = refusal_of_a_simultaneous_duplicate(shop)
    assert (error.http_status, error.error.code) == (409, "idempotency_key_in_use")
    assert shop.attempts == 5
