"""PayPal's RSA scheme through the real binary. PayPal's SDK builds the signed text, and `cryptography` signs it."""

import base64
import ipaddress
import ssl
import zlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from harness import Answer, eventually
from paypalrestsdk import WebhookEvent
from senders import Event, assert_acknowledged, assert_refused, change_amount, endpoint, payload

STARTED = datetime.now(UTC)
WEBHOOK_ID = "0FV983392A0531201"
CERTIFICATE_PATH = "/v1/notifications/certs/CERT-1"


class Identity:
    """A key and its certificate for 127.0.0.1, as PEM files. With no issuer it is a CA."""

    def __init__(self, folder, name, issuer=None):
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        now, day = datetime.now(UTC), timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(
                (issuer or self).name,
                self.name,
                self.key.public_key(),
                x509.random_serial_number(),
                now - day,
                now + day,
            )
            .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign((issuer or self).key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        self.certificate_file, self.key_file = folder / f"{name}.pem", folder / f"{name}.key"
        self.certificate_file.write_bytes(certificate.public_bytes(pem))
        self.key_file.write_bytes(
            self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )

    def event(self, event_id, host_url, webhook_id=WEBHOOK_ID, transmission="transmission-1", age=timedelta()):
        body, time = payload(id=event_id), f"{STARTED - age:%Y-%m-%dT%H:%M:%SZ}"
        message = WebhookEvent._get_expected_sig(transmission, time, webhook_id, body)
        signature = self.key.sign(message.encode(), padding.PKCS1v15(), hashes.SHA256())
        headers = {
            "PayPal-Transmission-Id": transmission,
            "PayPal-Transmission-Time": time,
            "PayPal-Transmission-Sig": base64.b64encode(signature).decode(),
            "PayPal-Auth-Algo": "SHA256withRSA",
            "PayPal-Cert-Url": host_url + CERTIFICATE_PATH,
        }
        return Event(body, headers)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("certificates")


@pytest.fixture(scope="module")
def ca(folder):
    return Identity(folder, "ca")


@pytest.fixture(scope="module")
def paypal(folder, ca):
    return Identity(folder, "paypal", ca)


@pytest.fixture(scope="module")
def stranger(folder, ca):
    return Identity(folder, "stranger", ca)


@pytest.fixture
def start_host(start_backend, ca):
    """Starts an HTTPS host that serves an identity's certificate chain."""

    def start(identity):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity.certificate_file, identity.key_file)
        host = start_backend(tls)
        chain = identity.certificate_file.read_bytes() + ca.certificate_file.read_bytes()
        host.answer = lambda request: Answer(200, {}, chain)
        return host

    return start


@pytest.fixture
def host(start_host, paypal):
    return start_host(paypal)


def paypal_endpoint(settings):
    return endpoint("paypal", f'webhook_id = "{WEBHOOK_ID}"\n{settings}')


def fetching_from(host, ca):
    return paypal_endpoint(f'cert_hosts = ["{host.address}"]\nca = "{ca.certificate_file}"')


@pytest.fixture(params=["pinned", "fetched"])
def proxy(request, start_proxy, paypal, host, ca):
    pinned = paypal_endpoint(f'cert = "{paypal.certificate_file}"')
    return start_proxy(pinned if request.param == "pinned" else fetching_from(host, ca))


def test_each_genuine_event_reaches_the_backend_once_whatever_its_transmission(proxy, paypal, host, backend):
    first, second = paypal.event("WH-1", host.url), paypal.event("WH-2", host.url)
    for event in [first, paypal.event("WH-1", host.url, transmission="transmission-2"), second]:
        assert_acknowledged(event.send_to(proxy))
    assert [request.body.decode() for request in backend.requests] == [first.body, second.body]


def with_the_same_crc32(body):
    """Changes a long event id so that the checksum stays, which its being linear allows."""
    start = body.index("WH-") + len("WH-")
    # Adding a multiple of CRC-32's polynomial changes no checksum. Its 64th power has one bit to every eighth byte.
    polynomial = 0x1DB710641
    forged = bytearray(body.encode())
    for bit in range(33):
        forged[start + 8 * bit] ^= polynomial >> bit & 1
    assert forged != body.encode()
    assert zlib.crc32(forged) == zlib.crc32(body.encode())
    return forged.decode()


def test_a_transmission_is_good_only_for_its_first_body(proxy, paypal, host, backend):
    genuine = paypal.event("WH-" + "b" * 300, host.url)
    assert_acknowledged(genuine.send_to(proxy))
    answer = replace(genuine, body=with_the_same_crc32(genuine.body)).send_to(proxy)
    assert_refused(answer)
    assert "another body" in answer.json()["detail"]
    assert_acknowledged(genuine.send_to(proxy))
    assert backend.count == 1


def test_headers_are_refused_before_their_first_body_is_forgotten(proxy, paypal, host, backend):
    assert_refused(paypal.event("WH-1", host.url, age=timedelta(days=31)).send_to(proxy))
    assert backend.count == 0
    assert_acknowledged(paypal.event("WH-1", host.url, age=timedelta(days=29)).send_to(proxy))
    assert backend.count == 1


def test_a_changed_byte_another_key_or_another_webhooks_event_is_refused(proxy, paypal, stranger, host, backend):
    genuine = paypal.event("WH-1", host.url)
    for forgery in [
        change_amount(genuine),
        genuine.with_headers({"PayPal-Transmission-Id": "transmission-2"}),
        genuine.with_headers({"PayPal-Transmission-Time": f"{STARTED - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"}),
        stranger.event("WH-1", host.url),
        paypal.event("WH-1", host.url, webhook_id="ANOTHER"),
    ]:
        assert_refused(forgery.send_to(proxy))
    assert backend.count == 0
    assert_acknowledged(genuine.send_to(proxy))
    assert backend.count == 1


def test_a_host_that_is_not_allowed_is_never_contacted(proxy, stranger, start_host, backend):
    other_host = start_host(stranger)
    assert_refused(stranger.event("WH-1", other_host.url).send_to(proxy))
    assert (other_host.connections, backend.count) == (0, 0)


def test_a_certificate_is_fetched_once(start_proxy, paypal, host, ca):
    proxy = start_proxy(fetching_from(host, ca))
    for event_id in ["WH-1", "WH-2", "WH-3"]:
        assert_acknowledged(paypal.event(event_id, host.url).send_to(proxy))
    assert [(request.method, request.path) for request in host.requests] == [("GET", CERTIFICATE_PATH)]


def test_a_redirect_from_an_allowed_host_is_not_followed(start_proxy, stranger, host, start_host, ca, backend):
    other_host = start_host(stranger)
    host.answer = lambda request: Answer(302, {"Location": other_host.url + CERTIFICATE_PATH}, b"")
    assert stranger.event("WH-1", host.url).send_to(start_proxy(fetching_from(host, ca))).status >= 400
    assert (host.count, other_host.connections, backend.count) == (1, 0, 0)


def test_an_allowed_host_must_prove_itself_to_a_trusted_ca(start_proxy, folder, paypal, host, backend):
    proxy = start_proxy(fetching_from(host, Identity(folder, "other-ca")))
    assert paypal.event("WH-1", host.url).send_to(proxy).status >= 400
    assert host.connections > 0
    assert (host.count, backend.count) == (0, 0)


def test_an_event_whose_certificate_could_not_be_fetched_passes_when_resent(start_proxy, paypal, host, ca, backend):
    proxy, event = start_proxy(fetching_from(host, ca)), paypal.event("WH-1", host.url)
    working, host.answer = host.answer, lambda request: Answer(500, {}, b"")
    assert event.send_to(proxy).status >= 400
    assert backend.count == 0
    host.answer = working
    eventually(lambda: event.send_to(proxy).status == 201, "the resent event to pass")
    assert backend.count == 1
