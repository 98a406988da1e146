"""The block LSTM and GRU cells, the LSTM over a whole sequence, and their gradients.

Values have TensorFlow's names: `i`, `f` and `o` are the input, forget and output gates, `ci` is the candidate, `cs` the
cell state, `co` its tanh, and `h` the output. `d_x` is the gradient of `x`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tensorkiln import primitives as p
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor, Tensors

# The order of the gates along the weights' columns: input, candidate, forget, output.
_ICFO, _IFCO = "icfo", "ifco"


def _split(x: Tensor, parts: int) -> list[Tensor]:
    size = x.shape[-1] // parts
    return [p.slice_axis(x, -1, part * size, size) for part in range(parts)]


def _by_transposed(x: Tensor, weights: Tensor) -> Tensor:
    return p.dot(x, p.transpose(weights, (1, 0)))


def _shaped(shape: Sequence[Dim], tensors: Tensors, what: str) -> list[Tensor]:
    return [p.with_shape(tensor, shape, what) for tensor in tensors]


@dataclass(frozen=True)
class _Lstm:
    input_weights: Tensor
    state_weights: Tensor
    bias: Tensor
    peepholes: dict[str, Tensor]  # by gate, and empty if there are none
    order: str

    def _peep(self, gate: str, total: Tensor, seen: Tensor) -> Tensor:
        return total + seen * self.peepholes[gate] if self.peepholes else total

    def project(self, x: Tensor) -> Tensor:
        """The gates' share that needs no state, so that one product serves a whole sequence."""
        return p.dot(x, self.input_weights) + self.bias

    def step(self, projected: Tensor, cs_prev: Tensor, h_prev: Tensor, forget_bias: float, clip: float) -> list[Tensor]:
        gates = dict(zip(self.order, _split(projected + p.dot(h_prev, self.state_weights), 4), strict=True))
        i = p.logistic(self._peep("i", gates["i"], cs_prev))
        f = p.logistic(self._peep("f", gates["f"] + forget_bias, cs_prev))
        ci = p.tanh(gates["c"])
        cs = ci * i + cs_prev * f
        cs = p.clip(cs, -clip, clip) if clip > 0 else cs
        o = p.logistic(self._peep("o", gates["o"], cs))
        co = p.tanh(cs)
        return [i, cs, f, o, ci, co, co * o]

    def step_back(self, cs_prev: Tensor, saved: Tensors, cs_grad: Tensor, h_grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the previous cell state and of the gates. Like TensorFlow's, they ignore clipping."""
        i, _, f, o, ci, co = saved
        d_o = o * (1 - o) * h_grad * co
        d_cs = self._peep("o", (1 - co * co) * h_grad * o + cs_grad, d_o)
        gates = {
            "i": i * (1 - i) * d_cs * ci,
            "c": (1 - ci * ci) * d_cs * i,
            "f": f * (1 - f) * d_cs * cs_prev,
            "o": d_o,
        }
        d_cs_prev = self._peep("f", self._peep("i", d_cs * f, gates["i"]), gates["f"])
        return d_cs_prev, p.concat([gates[gate] for gate in self.order], -1)

    def peephole_gradients(self, d_gates: Tensor, cs_prev: Tensor, cs: Tensor) -> list[Tensor]:
        if not self.peepholes:
            return [p.zeros(cs.shape[-1:], cs.dtype)] * 3
        gates = dict(zip(self.order, _split(d_gates, 4), strict=True))
        pairs = zip("ifo", (cs_prev, cs_prev, cs), strict=True)
        return [p.reduce_sum(gates[gate] * seen, range(cs.rank - 1)) for gate, seen in pairs]


def _lstm(inputs: Tensors, rank: int, use_peephole: bool, order: str) -> tuple[_Lstm, Tensor, Tensor, Tensor]:
    """Check the eight inputs that all LSTM ops have, and return the cell, `x`, `cs_prev` and `h_prev`."""
    x, cs_prev, h_prev, w, *peepholes, b = inputs
    require_rank(x, rank, "x")
    require_rank(w, 2, "w")
    cells = w.shape[1] // 4
    features = w.shape[0] - cells
    p.require(features >= 0, "w of shape {} has fewer rows than cells", w.shape)
    x = p.with_shape(x, (*x.shape[:-1], features), "x")
    cs_prev, h_prev = _shaped((x.shape[-2], cells), (cs_prev, h_prev), "a state")
    w, b = p.with_shape(w, (features + cells, 4 * cells), "w"), p.with_shape(b, [4 * cells], "b")
    by_gate = dict(zip("ifo", _shaped([cells], peepholes, "peephole weights"), strict=True)) if use_peephole else {}
    return _Lstm(w[:features], w[features:], b, by_gate, order), x, cs_prev, h_prev


@tf_op("LSTMBlockCell")
def lstm_block_cell(*inputs: Tensor, forget_bias: float, cell_clip: float, use_peephole: bool) -> Tensors:
    cell, x, cs_prev, h_prev = _lstm(inputs, 2, use_peephole, _ICFO)
    return cell.step(cell.project(x), cs_prev, h_prev, forget_bias, cell_clip)


@tf_op("LSTMBlockCellGrad")
def lstm_block_cell_grad(*inputs: Tensor, use_peephole: bool) -> Tensors:
    cell, _, cs_prev, _ = _lstm(inputs[:8], 2, use_peephole, _ICFO)
    *saved, cs_grad, h_grad = _shaped(cs_prev.shape, inputs[8:], "a gate or a gradient")
    d_cs_prev, d_gates = cell.step_back(cs_prev, saved, cs_grad, h_grad)
    return d_cs_prev, d_gates, *cell.peephole_gradients(d_gates, cs_prev, saved[1])


def _steps(seq_len_max: Tensor, x: Tensor) -> Dim:
    steps = p.size_of(p.with_shape(seq_len_max, (), "seq_len_max"))
    for fact in (steps >= 0, steps <= x.shape[0]):
        p.require(fact, "seq_len_max {} is not between 0 and {}", steps, x.shape[0])
    return steps


def _with_step(sequence: Tensor, time: Dim, value: Tensor) -> Tensor:
    return p.update_slice(sequence, value[None], (time, 0, 0))


def _run_lstm(inputs: Tensors, use_peephole: bool, order: str, forget_bias: float, clip: float) -> Tensors:
    cell, x, cs_prev, h_prev = _lstm(inputs[1:], 3, use_peephole, order)
    projected = cell.project(x)

    def advance(time: Dim, state: Tensors) -> Tensors:
        cs, h, *sequences = state
        results = cell.step(projected[time], cs, h, forget_bias, clip)
        _, cs, *_, h = results
        return [cs, h, *(_with_step(a, time, b) for a, b in zip(sequences, results, strict=True))]

    empty = p.zeros((x.shape[0], *cs_prev.shape), x.dtype)
    return p.for_loop(_steps(inputs[0], x), advance, [cs_prev, h_prev, *[empty] * 7])[2:]


def _run_lstm_back(inputs: Tensors, use_peephole: bool, order: str) -> Tensors:
    cell, x, cs_prev, h_prev = _lstm(inputs[1:9], 3, use_peephole, order)
    steps, (length, batch, features), cells = _steps(inputs[0], x), x.shape, cs_prev.shape[1]
    *saved, h, cs_grad, h_grad = _shaped((length, batch, cells), inputs[9:], "a gate or a gradient")
    cs_before, h_before = p.concat([cs_prev[None], saved[1]])[:steps], p.concat([h_prev[None], h])[:steps]

    def retreat(done: Dim, state: Tensors) -> Tensors:
        (d_cs, d_h, d_gates), time = state, steps - 1 - done
        now = [sequence[time] for sequence in saved]
        d_cs, d_step = cell.step_back(cs_before[time], now, d_cs + cs_grad[time], d_h + h_grad[time])
        return [d_cs, _by_transposed(d_step, cell.state_weights), _with_step(d_gates, time, d_step)]

    none = p.zeros(cs_prev.shape, x.dtype)
    d_cs, d_h, d_gates = p.for_loop(steps, retreat, [none, none, p.zeros((steps, batch, 4 * cells), x.dtype)])
    d_x = p.pad(_by_transposed(d_gates, cell.input_weights), (0, 0, 0), (length - steps, 0, 0))
    seen = p.reshape(p.concat([x[:steps], h_before], -1), (steps * batch, features + cells))
    d_w = p.dot(p.transpose(seen, (1, 0)), p.reshape(d_gates, (steps * batch, 4 * cells)))
    d_peepholes = cell.peephole_gradients(d_gates, cs_before, saved[1][:steps])
    return d_x, d_cs, d_h, d_w, *d_peepholes, p.reduce_sum(d_gates, (0, 1))


def _define_block_lstm(version: str, order: str) -> None:
    @tf_op(f"BlockLSTM{version}")
    def forward(*inputs: Tensor, cell_clip: float, use_peephole: bool, forget_bias: float = 0.0) -> Tensors:
        return _run_lstm(inputs, use_peephole, order, forget_bias, cell_clip)

    @tf_op(f"BlockLSTMGrad{version}")
    def backward(*inputs: Tensor, use_peephole: bool) -> Tensors:
        return _run_lstm_back(inputs, use_peephole, order)


_define_block_lstm("", _ICFO)
_define_block_lstm("V2", _IFCO)


def _gru_inputs(x: Tensor, h_prev: Tensor, w_ru: Tensor, w_c: Tensor, b_ru: Tensor, b_c: Tensor) -> Tensors:
    require_rank(x, 2, "x")
    require_rank(b_c, 1, "b_c")
    (batch, features), (cells,) = x.shape, b_c.shape
    return (
        x,
        p.with_shape(h_prev, (batch, cells), "h_prev"),
        p.with_shape(w_ru, (features + cells, 2 * cells), "w_ru"),
        p.with_shape(w_c, (features + cells, cells), "w_c"),
        p.with_shape(b_ru, [2 * cells], "b_ru"),
        b_c,
    )


@tf_op("GRUBlockCell")
def gru_block_cell(*inputs: Tensor) -> Tensors:
    x, h_prev, w_ru, w_c, b_ru, b_c = _gru_inputs(*inputs)
    r, u = _split(p.logistic(p.dot(p.concat([x, h_prev], 1), w_ru) + b_ru), 2)
    c = p.tanh(p.dot(p.concat([x, h_prev * r], 1), w_c) + b_c)
    return r, u, c, u * (h_prev - c) + c


@tf_op("GRUBlockCellGrad")
def gru_block_cell_grad(*inputs: Tensor) -> Tensors:
    x, h_prev, w_ru, w_c, _, _ = _gru_inputs(*inputs[:6])
    r, u, c, d_h = _shaped(h_prev.shape, inputs[6:], "a gate or a gradient")
    features = x.shape[1]
    d_c = d_h * (1 - u) * (1 - c * c)
    through_c = _by_transposed(d_c, w_c)
    d_reset_state = through_c[:, features:]
    d_ru = p.concat([d_reset_state * h_prev * r * (1 - r), d_h * (h_prev - c) * u * (1 - u)], 1)
    through_ru = _by_transposed(d_ru, w_ru)
    d_x = through_ru[:, :features] + through_c[:, :features]
    return d_x, through_ru[:, features:] + d_reset_state * r + d_h * u, d_c, d_ru
