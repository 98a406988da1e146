"""The rules of ops whose formulas' derivatives are not TensorFlow's, or not finite, or needlessly slow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I64, float_info
from tensorkiln.ops.gradients.calling import call, call_all
from tensorkiln.ops.gradients.primitive_rules import power_base, power_exponent
from tensorkiln.ops.gradients.rules import HELD_OPERANDS, REFUSED, Partial, op_rule, summed_to
from tensorkiln.ops.gradients.steps import Cotangents
from tensorkiln.ops.gradients.windows import fractional_maximum
from tensorkiln.primitives import Dims, Tensor, Tensors, conj


def _elementwise(names: str, *partials: Partial) -> None:
    op_rule(names, *partials, elementwise=True)


def _slope(name: str, derivative: Callable[[Tensor, Tensor], Tensor]) -> None:
    """For a function of one operand, with its derivative in terms of the operand and the result."""
    op_rule(name, lambda g, x, out: g * conj(derivative(x, out)))


# Constant almost everywhere, or declared so

op_rule("StopGradient Sign FloorDiv TruncateDiv Round Rint OnesLike ZerosLike Range LinSpace OneHot", None)
op_rule("NonMaxSuppressionV5 DrawBoundingBoxes DrawBoundingBoxesV2 ExtractGlimpse RandomShuffle", None)
REFUSED.update(["PreventGradient", "Bitcast", "QuantizeV2", "CombinedNonMaxSuppression"])
HELD_OPERANDS.update(dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], (3, 4)))
HELD_OPERANDS.update(dict.fromkeys(["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"], (1, 3)))
HELD_OPERANDS["ScaleAndTranslate"] = (2, 3)

# Arithmetic

op_rule("Cast", lambda g, dtypes: p.convert(g, dtypes[0]))
op_rule("XlaReducePrecision", lambda g: g)  # as for a cast to a narrower type and back
_elementwise("Pow", power_base, power_exponent)
_elementwise("NextAfter", lambda g: g, None)
_elementwise("FloorMod", lambda g: g, lambda g, x, y: -g * p.floor(x / y))
_elementwise("MulNoNan", lambda g, y: call("MulNoNan", g, conj(y)), lambda g, x: call("MulNoNan", conj(x), g))
_elementwise(
    "DivNoNan",
    lambda g, y: call("DivNoNan", g, conj(y)),
    lambda g, y, out: -g * conj(call("DivNoNan", out, y)),
)
_elementwise(
    "Xdivy",
    lambda g, x, y: g * conj(call("Xdivy", p.convert(p.ne(x, 0), x.dtype), y)),
    lambda g, x, y: g * conj(call("Xdivy", -x, y * y)),
)
_elementwise("Xlogy", lambda g, y: g * conj(p.log(y)), lambda g, x, y: g * conj(call("Xdivy", x, y)))
_elementwise("Xlog1py", lambda g, y: g * conj(call("Log1p", y)), lambda g, x, y: g * conj(call("Xdivy", x, y + 1)))
_elementwise("SquaredDifference", lambda g, x, y: 2 * g * (x - y), lambda g, x, y: -2 * g * (x - y))
op_rule("Square", lambda g, x: g * conj(2 * x))
op_rule("Rsqrt", lambda g, out: call("RsqrtGrad", out, g))
op_rule("Reciprocal Inv", lambda g, out: call("ReciprocalGrad", out, g))
# These are written with selections that keep a zero cotangent zero, which would hide that cotangent's own gradient.
op_rule("SqrtGrad", lambda g, x, out: -conj(g / x) * out, lambda g, x: 0.5 * g / x)
op_rule("RsqrtGrad", lambda g, x, y: -1.5 * conj(g * x * x) * y, lambda g, x: -0.5 * g * x * x * x)
op_rule("ReciprocalGrad InvGrad", lambda g, x, y: -2 * conj(g * x) * y, lambda g, x: -g * x * x)

# The formulas of these for complex numbers have kinks on the axes, and those of the special functions are fits.

op_rule("Sigmoid", lambda g, out: g * conj(out * (1 - out)))
op_rule("Tanh", lambda g, out: g * conj(1 - out * out))
_slope("Tan", lambda x, y: 1 + y * y)
_slope("Sin", lambda x, y: call("Cos", x))
_slope("Cos", lambda x, y: -call("Sin", x))
_slope("Sinh", lambda x, y: call("Cosh", x))
_slope("Cosh", lambda x, y: call("Sinh", x))
_slope("Asin", lambda x, y: 1 / p.sqrt(1 - x * x))
_slope("Acos", lambda x, y: -1 / p.sqrt(1 - x * x))
_slope("Atan", lambda x, y: 1 / (1 + x * x))
_slope("Asinh", lambda x, y: 1 / call("Cosh", y))
_slope("Acosh", lambda x, y: 1 / call("Sinh", y))
_slope("Atanh", lambda x, y: 1 / (1 - x * x))
_slope("Expm1", lambda x, y: p.exp(x))
_slope("Log1p", lambda x, y: 1 / (1 + x))
_slope("Erfinv", lambda x, y: math.sqrt(math.pi) / 2 * p.exp(y * y))
_slope("Ndtri", lambda x, y: math.sqrt(2 * math.pi) * p.exp(y * y / 2))
_slope("Digamma", lambda x, y: call("Polygamma", p.full((), 1, x.dtype), x))
_slope("Dawsn", lambda x, y: 1 - 2 * x * y)
_slope("Expint", lambda x, y: p.exp(x) / x)
_slope("FresnelCos", lambda x, y: p.cos(math.pi / 2 * x * x))
_slope("FresnelSin", lambda x, y: p.sin(math.pi / 2 * x * x))
_slope("Spence", lambda x, y: p.select(p.eq(x, 1), -1, p.log(x) / (1 - x)))
_slope("BesselI0", lambda x, y: call("BesselI1", x))
_slope("BesselI0e", lambda x, y: call("BesselI1e", x) - call("Sign", x) * y)
_slope("BesselI1", lambda x, y: call("BesselI0", x) - _over(y, x))
_slope("BesselI1e", lambda x, y: call("BesselI0e", x) - call("Sign", x) * y - _over(y, x))
_slope("BesselJ0", lambda x, y: -call("BesselJ1", x))
_slope("BesselJ1", lambda x, y: call("BesselJ0", x) - _over(y, x))
_slope("BesselK0", lambda x, y: -call("BesselK1", x))
_slope("BesselK0e", lambda x, y: y - call("BesselK1e", x))
_slope("BesselK1", lambda x, y: -call("BesselK0", x) - y / x)
_slope("BesselK1e", lambda x, y: y * (1 - 1 / x) - call("BesselK0e", x))
_slope("BesselY0", lambda x, y: -call("BesselY1", x))
_slope("BesselY1", lambda x, y: call("BesselY0", x) - y / x)


def _over(y: Tensor, x: Tensor) -> Tensor:
    """A Bessel function of order one over its argument, with its limit at zero."""
    return p.select(p.eq(x, 0), 0.5, y / x)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return p.exp((a - 1) * p.log(x) - x - p.lgamma(a))


def _beta_density(g: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    log_beta = p.lgamma(x) + p.lgamma(y) - p.lgamma(x + y)
    return g * p.exp(call("Xlog1py", y - 1, -z) + call("Xlogy", x - 1, z) - log_beta)


_elementwise("Igamma", lambda g, x, y: g * call("IgammaGradA", x, y), lambda g, x, y: g * _gamma_density(x, y))
_elementwise("Igammac", lambda g, x, y: -g * call("IgammaGradA", x, y), lambda g, x, y: -g * _gamma_density(x, y))
_elementwise("Betainc", None, None, _beta_density)
_elementwise("Zeta", None, lambda g, x, y: -g * x * call("Zeta", x + 1, y))
_elementwise("Polygamma", None, lambda g, x, y: g * call("Polygamma", x + 1, y))
REFUSED.update(["IgammaGradA", "RandomGammaGrad"])

# Activations and losses

op_rule("Relu", lambda g, out: call("ReluGrad", g, out))
op_rule("Relu6", lambda g, out: call("Relu6Grad", g, out))
op_rule("Elu", lambda g, out: call("EluGrad", g, out))
op_rule("Selu", lambda g, out: call("SeluGrad", g, out))
op_rule("Softplus", lambda g, x: g * p.logistic(x))
op_rule("Softmax", lambda g, out: _through_softmax(g, out))
op_rule("LogSoftmax", lambda g, out: g - p.reduce_sum(g, -1, keepdims=True) * p.exp(out))


def _through_softmax(g: Tensor, probabilities: Tensor) -> Tensor:
    return (g - p.reduce_sum(g * probabilities, -1, keepdims=True)) * probabilities


def _logits(g: Tensor, gs: Cotangents, x: Tensor, outs: Tensors) -> Tensor:
    """The op's second result is the gradient of its first."""
    total = g[:, None] * outs[1]
    if gs[1] is not None:
        total = total + _through_softmax(gs[1], call("Softmax", p.broadcast(x, total.shape)))
    return summed_to(total, x.shape)


def _labels(g: Tensor, x: Tensor, shapes: Sequence[Dims], outs: Tensors) -> Tensor:
    return summed_to(-g[:, None] * call("LogSoftmax", p.broadcast(x, outs[1].shape)), shapes[1])


op_rule("SoftmaxCrossEntropyWithLogits", _logits, _labels)
op_rule("SparseSoftmaxCrossEntropyWithLogits", _logits, None)

# Windows. The gradient ops of a convolution leave out the padding, which the primitive's rule would compute and drop.


def _define_convolution(name: str) -> None:
    op_rule(
        name,
        lambda g, y, shapes, attrs: call(f"{name}BackpropInput", p.from_sizes(shapes[0], I64), y, g, **attrs),
        lambda g, x, shapes, attrs: call(f"{name}BackpropFilter", x, p.from_sizes(shapes[1], I64), g, **attrs),
    )


_define_convolution("Conv2D")
_define_convolution("DepthwiseConv2dNative")
op_rule("FractionalMaxPool", fractional_maximum)
op_rule("MaxPool3D", lambda g, x, out, attrs: call("MaxPool3DGrad", x, out, g, **attrs))
# At ties these two are not each other's transposes, but TensorFlow takes them to be.
op_rule("MaxPool3DGrad", None, None, lambda g, x, y, attrs: call("MaxPool3DGradGrad", x, y, g, **attrs))
op_rule("MaxPool3DGradGrad", None, None, lambda g, x, y, attrs: call("MaxPool3DGrad", x, y, g, **attrs))
op_rule(
    "Dilation2D",
    lambda g, x, y, attrs: call("Dilation2DBackpropInput", x, y, g, **attrs),
    lambda g, x, y, attrs: call("Dilation2DBackpropFilter", x, y, g, **attrs),
)


def _nth_element(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    chosen = p.convert(p.eq(x, out[..., None]), g.dtype)
    return chosen * g[..., None] / p.reduce_sum(chosen, -1, keepdims=True)


def _log_sums(g: Tensor, x: Tensor, y: Tensor, out: Tensor, exclusive: bool, reverse: bool) -> Tensor:
    """The sums of `g exp(x - out)`, taken in logarithms for each sign of `g` so that nothing overflows."""

    def part(weights: Tensor) -> Tensor:
        logs = p.select(weights > 0, p.log(p.select(weights > 0, weights, 1)) - out, -math.inf)
        logs = p.select(p.eq(out, -math.inf), -math.inf, logs)
        return p.exp(call("CumulativeLogsumexp", logs, y, exclusive=exclusive, reverse=not reverse) + x)

    return part(g) - part(-g)


op_rule("NthElement", _nth_element, None)
op_rule("CumulativeLogsumexp", _log_sums, None)

# Samples move with their distribution's parameters so as to keep their quantile. Counts do not move.


def _gamma_sample(g: Tensor, operands: Tensors, out: Tensor) -> Tensor:
    alpha = operands[-1]
    return summed_to(g * call("RandomGammaGrad", p.broadcast(alpha, out.shape), out), alpha.shape)


def _bounded_normal_sample(g: Tensor, operands: Tensors, out: Tensor, at: int) -> Tensor:
    """As in TensorFlow, the bounds are taken to move along with the mean and the deviation."""
    _, _, mean, deviation, *bounds = operands
    z, low, high = ((each - mean) / deviation for each in (out, *bounds))
    below, below_low, below_high = (p.erfc(each * -math.sqrt(0.5)) for each in (z, low, high))
    limits = float_info(z.dtype)
    quantile = p.clip((below - below_low) / (below_high - below_low), float(limits.tiny), 1 - float(limits.eps))
    for_bounds = p.exp((z * z - low * low) / 2) * (1 - quantile), p.exp((z * z - high * high) / 2) * quantile
    terms = [g, g * z, *(g * slope for slope in for_bounds)]
    return summed_to(terms[at - 2], operands[at].shape)


op_rule("RandomGamma StatelessRandomGammaV2 StatelessRandomGammaV3", None, _gamma_sample)
op_rule("StatelessParameterizedTruncatedNormal", None, None, _bounded_normal_sample)
op_rule("RandomPoisson RandomPoissonV2 StatelessRandomPoisson ParameterizedTruncatedNormal", None)
op_rule("StatefulRandomBinomial StatelessRandomBinomial", None)

# Rounding to quantised levels passes the gradient straight through, inside the range.


def _define_straight_through(name: str) -> None:
    op_rule(name, lambda g, operands, attrs, at: call_all(f"{name}Gradient", g, *operands, **attrs)[at])


for _name in ("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"):
    _define_straight_through(_name)
op_rule("QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3", lambda g: g, None)
op_rule(
    "QuantizeAndDequantizeV4",
    lambda g, operands, axis: call("QuantizeAndDequantizeV4Grad", g, *operands, axis=axis),
    None,
)
