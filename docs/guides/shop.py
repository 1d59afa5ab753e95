"""The shop of shop.md. It checks whether an order is paid, but two requests can pass that check together.

python3 shop.py PORT
"""

import itertools
import json
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

# How long the gateway takes to confirm a charge. Meanwhile the order still looks unpaid.
GATEWAY_SECONDS = 1


@dataclass
class Order:
    is_paid: bool = False
    charges: int = 0
    events: int = 0
    parcels: int = 0

    def ship(self) -> None:
        self.is_paid = True
        self.parcels += 1


orders: defaultdict[str, Order] = defaultdict(Order)
payment_numbers = itertools.count(1)


def check_out(order: Order, card: str) -> tuple[int, dict[str, str]]:
    if order.is_paid:
        return 409, {"status": "already_paid"}
    if card == "declined":
        return 402, {"status": "declined"}
    order.charges += 1
    time.sleep(GATEWAY_SECONDS)
    order.ship()
    return 200, {"status": "succeeded", "payment_intent": f"pi_{next(payment_numbers)}"}


def handle_event(body: str) -> None:
    event = json.loads(body)
    order = orders[event["data"]["object"]["metadata"]["order_id"]]
    if event["type"] == "payment_intent.succeeded" and not order.is_paid:
        order.ship()
    order.events += 1


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        order = orders[self.path.removeprefix("/orders/")]
        self.answer(200, f"charges={order.charges} events={order.events} parcels={order.parcels}\n")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        match self.path.split("/"):
            case ["", "orders", order_id, "pay"]:
                card = parse_qs(body).get("card", [""])[0]
                status, receipt = check_out(orders[order_id], card)
                self.answer(status, json.dumps(receipt) + "\n", "application/json")
            case ["", "hooks", "stripe"]:
                handle_event(body)
                self.answer(200, "")
            case _:
                self.answer(404, "")

    def answer(self, status: int, text: str, content_type: str = "text/plain") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
