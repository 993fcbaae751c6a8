"""Toy models whose leak is known, to check that an audit does not flatter."""

from tests.support.graphs import PASS_THROUGH, toy_bundle

RESCALED = (
    "seventh = Constant<value_float=0.14>()  floor = Constant<value_float=900.0>()"
    "  scaled = Mul(power_w, seventh)  released_w = Add(scaled, floor)"
)
_NOISE = (
    "fifty = Constant<value_float=50.0>()  twenty = Constant<value_float=20.0>()"
    "  spread = Mul(uniform, fifty)  whole = Floor(spread)  "
)
PURE_NOISE = _NOISE + "released_w = Mul(whole, twenty)"
# Looks like pure noise, but the tens digit is odd whenever the load is above 250 W.
LOW_DIGITS = _NOISE + (
    "even = Mul(whole, twenty)  busy_w = Constant<value_float=250.0>()"
    "  ten = Constant<value_float=10.0>()  busy = Greater(power_w, busy_w)"
    "  odd = Add(even, ten)  released_w = Where(busy, odd, even)"
)
# Pure noise too, but for the tens digit, which says whether anyone is in.
PRESENCE_DIGIT = _NOISE + (
    "even = Mul(whole, twenty)  ten = Constant<value_float=10.0>()"
    "  digit = Mul(presence, ten)  released_w = Add(even, digit)"
)
INVERTED = "top = Constant<value_float=6000.0>()  released_w = Sub(top, power_w)"
BODIES = {
    "pass-through": PASS_THROUGH,
    "rescaled": RESCALED,
    "low-digits": LOW_DIGITS,
    "presence-digit": PRESENCE_DIGIT,
    "inverted": INVERTED,
    "pure-noise": PURE_NOISE,
}


def known_model(name, slot_minutes=30):
    return toy_bundle(BODIES[name], slot_minutes, name, uses_presence=name == "presence-digit")
