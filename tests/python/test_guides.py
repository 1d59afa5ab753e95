"""Runs the commands of each page in docs/guides, checks the output that it shows, and counts at the backend."""

import pytest
from guide_reader import DOCS, Guide, GuideError, Reader
from harness import send


@pytest.fixture
def reader(binary, tmp_path):
    reader = Reader(binary, tmp_path)
    yield reader
    reader.close()


def ask_backend(reader, path):
    return send(reader.url(9000, path), method="GET")


def assert_cleans_up(reader, guide):
    reader.follow(guide.clean_up)
    assert reader.open_ports() == set()


def test_the_api_guide_charges_once_for_each_key(reader):
    guide = Guide.read("api.md")
    reader.follow(guide.steps)

    charges = ask_backend(reader, "/v1/charges").json()["data"]
    assert [charge["amount"] for charge in charges] == [4999, 2500]
    assert_cleans_up(reader, guide)


def test_the_shop_guide_charges_and_ships_twice_only_without_the_proxy(reader):
    guide = Guide.read("shop.md")
    reader.follow(guide.steps)

    assert ask_backend(reader, "/orders/1").body == b"charges=2 events=0 parcels=2\n"
    assert ask_backend(reader, "/orders/2").body == b"charges=1 events=0 parcels=1\n"
    assert ask_backend(reader, "/orders/3").body == b"charges=1 events=0 parcels=1\n"
    assert ask_backend(reader, "/orders/4").body == b"charges=1 events=1 parcels=1\n"
    assert_cleans_up(reader, guide)


def test_the_outbound_guide_charges_once_for_each_order(reader):
    guide = Guide.read("outbound.md")
    reader.follow(guide.steps)

    charges = ask_backend(reader, "/v1/charges").json()["data"]
    assert [charge["reference"] for charge in charges] == ["1001-1", "1002-2", "1003-1"]
    assert_cleans_up(reader, guide)


def test_a_guide_whose_command_goes_past_the_proxy_fails(reader):
    steps = Guide.read("outbound.md").steps.replace("localhost:8080", "localhost:9000")

    with pytest.raises(GuideError, match="the page shows"):
        reader.follow(steps)
    assert ask_backend(reader, "/v1/charges").json()["count"] == 2


def test_every_guide_has_a_test():
    assert {page.name for page in (DOCS / "guides").glob("*.md")} == {"api.md", "outbound.md", "shop.md"}
