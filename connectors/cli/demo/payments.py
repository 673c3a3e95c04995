"""Simulated card payments, raw as a checkout would send them, with three kinds of fraud."""

import itertools
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

DAY = 86_400
PAYMENTS_A_DAY = 1000
CARDS = 2000
MERCHANTS = 200

_SKIMMED_DAYS = 12  # a merchant stays compromised this long; another joins every third of that
_SKIMMED_SHARE = 0.7
_STOLEN_SHARE = 0.01
_GOODS = ("groceries", "fuel", "coffee", "books", "pharmacy", "shoes", "train ticket", "dinner")
_RESALEABLE = ("gift card", "phone", "game credit")
# Each sign of a stolen card also shows in some honest payments, so no single rule finds them.
_SIGNS = {"resaleable": (0.03, 0.7), "large": (0.03, 0.7), "abroad": (0.04, 0.5)}

# A burst is a run of ordinary payments on a card that is new, so no label can have marked it.
# Honest customers bring far more new cards, so only the pace gives a burst away.
_BURST_CHANCE = 0.002  # that one starts at a payment
_BURST_LENGTH = 6
_BURST_SHARE = 0.6  # of all payments, while it lasts
_NEW_CARD_SHARE = 0.05


class Payment(NamedTuple):
    time: float  # seconds since 1970
    event: dict[str, Any]
    fraud: bool
    place_in_burst: int = 0  # from 1, or 0 if it is in none


def simulate(start: float, days: int, seed: int = 1) -> Iterator[Payment]:
    rng = random.Random(seed)
    usual_amounts = [rng.lognormvariate(3.2, 0.6) for _ in range(CARDS)]
    step = _SKIMMED_DAYS // 3
    skimmed_from = {rng.randrange(MERCHANTS): day for day in range(0, days, step)}
    cards = _cards(rng)
    for number in range(days * PAYMENTS_A_DAY):
        day = number / PAYMENTS_A_DAY
        card, place_in_burst = next(cards)
        merchant = rng.randrange(MERCHANTS)
        stolen = rng.random() < _STOLEN_SHARE
        skimmed = 0 <= day - skimmed_from.get(merchant, days) < _SKIMMED_DAYS
        signs = {sign for sign, chances in _SIGNS.items() if rng.random() < chances[stolen]}
        usual_amount = usual_amounts[card % CARDS]
        amount = usual_amount * rng.lognormvariate(2.0 if "large" in signs else 0.0, 0.4)
        goods = rng.choice(_RESALEABLE if "resaleable" in signs else _GOODS)
        time = start + day * DAY
        event = {
            "at": datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds"),
            "card": f"card-{card:04}",
            "merchant": f"shop-{merchant:03}",
            "amount": round(amount, 2),
            "country": rng.choice(("US", "BR", "SG")) if "abroad" in signs else "NZ",
            "text": f"{goods} #{rng.randrange(10_000):04}",
        }
        fraud = stolen or place_in_burst > 0 or (skimmed and rng.random() < _SKIMMED_SHARE)
        yield Payment(time, event, fraud, place_in_burst)


def _cards(rng: random.Random) -> Iterator[tuple[int, int]]:
    """Yield each payment's card, and its place in a burst, or 0."""
    new_cards = itertools.count(CARDS)

    def honest_card() -> int:
        return next(new_cards) if rng.random() < _NEW_CARD_SHARE else rng.randrange(CARDS)

    while True:
        yield honest_card(), 0
        if rng.random() < _BURST_CHANCE:
            card = next(new_cards)
            for place in range(1, _BURST_LENGTH + 1):
                while rng.random() > _BURST_SHARE:
                    yield honest_card(), 0
                yield card, place
