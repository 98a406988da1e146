import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_matches_tensorflow
from scipy import special

from tensorkiln import primitives as p
from tensorkiln.ops.catalog import find_definition

RANDOM = np.random.default_rng(0)
POSITIVE = np.concatenate([10 ** RANDOM.uniform(-12, 2.8, 500), RANDOM.uniform(0, 40, 500)])
SIGNED = POSITIVE * RANDOM.choice([-1, 1], 1000)
UNIT = np.concatenate([10 ** RANDOM.uniform(-300, 0, 400), RANDOM.random(500), 1 - 10 ** RANDOM.uniform(-15, 0, 100)])
SHAPE = 10 ** RANDOM.uniform(-4, 3, 1000)
NEAR_SHAPE = SHAPE * np.exp(RANDOM.normal(size=1000) * 10 ** RANDOM.uniform(-2, 0.5, 1000))
BESSELS = [f"Bessel{kind}" for kind in ("I0", "I1", "I0e", "I1e", "K0", "K1", "K0e", "K1e", "J0", "J1", "Y0", "Y1")]

REFERENCES = {
    **{name: (getattr(special, name[6:].lower()), SIGNED if name[6] in "IJ" else POSITIVE) for name in BESSELS},
    "Dawsn": (special.dawsn, SIGNED),
    "Expint": (special.expi, POSITIVE),
    "FresnelSin": (lambda x: special.fresnel(x)[0], SIGNED),
    "FresnelCos": (lambda x: special.fresnel(x)[1], SIGNED),
    "Spence": (special.spence, POSITIVE),
    "Erfinv": (special.erfinv, UNIT),
    "Ndtri": (special.ndtri, UNIT),
    "Digamma": (special.digamma, SIGNED),
    "Polygamma": (special.polygamma, RANDOM.integers(0, 6, 1000).astype(float), SIGNED),
    "Zeta": (special.zeta, 1 + POSITIVE[::-1], POSITIVE),
    "Igamma": (special.gammainc, SHAPE, NEAR_SHAPE),
    "Igammac": (special.gammaincc, SHAPE, NEAR_SHAPE),
    "Betainc": (special.betainc, SHAPE, SHAPE[::-1], RANDOM.random(1000)),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_accuracy_in_float64(name):
    reference, *operands = REFERENCES[name]
    (result,) = find_definition(name)([p.constant(x) for x in operands], {})
    # Near a zero, and where a result is one minus another, only the absolute error is small.
    cancels = name[:7] in ("BesselJ", "BesselY", "Digamma", "Expint", "Betainc")
    np.testing.assert_allclose(result.array, reference(*operands), rtol=1e-10, atol=1e-12 if cancels else 1e-250)


def test_poles_and_domains_of_one_operand():
    names = [*BESSELS[:-1], "Dawsn", "Expint", "FresnelSin", "FresnelCos", "Spence", "Erfinv", "Ndtri", "Digamma"]
    x = np.array([0, 1, -1, 0.25, -0.25, 2, -3, 7.5, 9, 40, np.nan])
    assert_matches_tensorflow(
        lambda x: [getattr(tf.raw_ops, name)(x=x) for name in names], x, symbolic=True, require_native=True
    )


def test_poles_and_domains_of_two_operands():
    def function(a, x):
        gammas = [tf.raw_ops.Igamma, tf.raw_ops.Igammac, tf.raw_ops.IgammaGradA, tf.raw_ops.Polygamma]
        return [f(a=a, x=x) for f in gammas] + [tf.math.zeta(a, x), tf.raw_ops.RandomGammaGrad(alpha=a, sample=x)]

    values = np.array([0, 1, -1, 0.5, -2.25, 2, 3, 7.5, np.nan])
    assert_matches_tensorflow(function, values[:, None], values, symbolic=True, require_native=True)


def test_domain_of_the_incomplete_beta_function():
    values = np.float32([0, 1, -1, 0.25, 3, 1e-17, np.nan])
    operands = np.meshgrid(values, values, values)
    assert_matches_tensorflow(
        lambda a, b, x: [tf.math.betainc(a, b, x), tf.math.betainc(2.0, b, 0.5)], *operands, require_native=True
    )
