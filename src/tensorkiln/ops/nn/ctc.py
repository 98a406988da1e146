"""Connectionist temporal classification: the loss, and greedy decoding. Logits are `[time, batch, classes]`."""

from __future__ import annotations

import numpy as np

from tensorkiln.errors import FailedPreconditionError, InvalidArgumentError
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import as_sparse
from tensorkiln.primitives import require


def check_logits(logits: np.ndarray, lengths: np.ndarray, too_long: type[Exception] = FailedPreconditionError) -> None:
    if logits.ndim != 3 or not logits.shape[0] or not logits.shape[2]:
        raise InvalidArgumentError(f"inputs must be [time, batch, classes] with a step and a class, not {logits.shape}")
    require(lengths.ndim == 1, "sequence_length must be a vector, not of shape {}", lengths.shape)
    if len(lengths) != logits.shape[1]:
        raise too_long(f"there are {len(lengths)} sequence lengths for a batch of {logits.shape[1]}")
    if (lengths > len(logits)).any():
        raise too_long(f"the sequence length {lengths.max()} is more than the {len(logits)} steps given")


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@host_op("CTCGreedyDecoder", reason="its result is a sparse tensor whose size depends on the data")
def ctc_greedy_decoder(
    logits: np.ndarray, lengths: np.ndarray, *, merge_repeated: bool, blank_index: int
) -> tuple[np.ndarray, ...]:
    check_logits(logits, lengths)
    steps, _, classes = logits.shape
    require(-classes <= blank_index < classes, "blank_index {} is out of range for {} classes", blank_index, classes)
    running = np.arange(steps) < lengths[:, None]
    # TensorFlow's search for the best class starts at the first, and passes over any later NaN.
    scores = np.where(np.isnan(logits) & (np.arange(classes) > 0), -np.inf, logits)
    labels = scores.argmax(-1).T
    kept = running & (labels != blank_index % classes)
    if merge_repeated:
        kept[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    cost = np.sum(-scores.max(-1).T, 1, where=running, keepdims=True)
    return *as_sparse(labels[kept].astype(np.int64), kept.sum(1).tolist()), cost


def _label_sequences(indices: np.ndarray, values: np.ndarray, batch: int) -> list[np.ndarray]:
    if values.ndim != 1 or indices.shape != (len(values), 2):
        raise InvalidArgumentError(f"labels have indices of shape {indices.shape} and values of shape {values.shape}")
    rows, columns = indices.T
    ordered = (np.diff(rows) > 0) | ((np.diff(rows) == 0) & (np.diff(columns) > 0))
    if (indices < 0).any() or (rows >= batch).any() or not ordered.all():
        raise InvalidArgumentError(f"the labels' indices must be in order and within a batch of {batch}")
    return np.split(values, np.searchsorted(rows, np.arange(1, batch)))


def _target(labels: np.ndarray, blank: int, collapse_repeated: bool) -> np.ndarray:
    """The labels with blanks around each. A label that is the blank or beyond it ends the sequence."""
    if not labels.size:
        raise InvalidArgumentError("a sequence has no labels")
    if collapse_repeated:
        labels = labels[np.diff(labels, prepend=labels[0] - 1) != 0]
    real = labels < blank
    if (labels < 0).any() or (real[1:] & ~real[:-1]).any():
        raise InvalidArgumentError(f"labels must be in [0, {blank}), or follow all that are: {labels.tolist()}")
    target = np.full(2 * real.sum() + 1, blank)
    target[1::2] = labels[real]
    return target


def _arrivals(emissions: np.ndarray, target: np.ndarray, merge_repeated: bool) -> np.ndarray:
    """For each time and state, the log probability of all ways to reach it, before its own emission."""
    is_label = np.arange(len(target)) % 2 == 1
    stay = np.where(merge_repeated | ~is_label, 0, -np.inf)
    skip = np.where(is_label[2:] & ~(merge_repeated & (target[2:] == target[:-2])), 0, -np.inf)
    arrivals = np.full(emissions.shape, -np.inf)
    arrivals[0, :2] = 0
    for time in range(1, len(emissions)):
        before, now = arrivals[time - 1] + emissions[time - 1], arrivals[time]
        now[:] = before + stay
        now[1:] = np.logaddexp(now[1:], before[:-1])
        now[2:] = np.logaddexp(now[2:], before[:-2] + skip)
    return arrivals


@np.errstate(all="ignore")
def _loss_and_gradient(logits: np.ndarray, target: np.ndarray, merge_repeated: bool) -> tuple[float, np.ndarray]:
    log_probabilities = log_softmax(logits.astype(np.float64))
    emissions = log_probabilities[:, target]
    # The way back is the way forward through the reversed problem.
    backward = _arrivals(emissions[::-1, ::-1], target[::-1], merge_repeated)[::-1, ::-1]
    visits = _arrivals(emissions, target, merge_repeated) + emissions + backward
    total = np.logaddexp.reduce(visits[0])
    gradient = np.exp(log_probabilities)
    if total != -np.inf:
        np.subtract.at(gradient.T, target, np.exp(visits - total).T)
    return -total, gradient


def _define_loss(name: str, first_label: int) -> None:
    """The blank is the last class if labels start at 0, and the first if they start at 1."""

    @host_op(name, reason="its labels are a sparse tensor of sequences of different lengths")
    def ctc_loss(
        logits: np.ndarray,
        indices: np.ndarray,
        values: np.ndarray,
        lengths: np.ndarray,
        *,
        preprocess_collapse_repeated: bool,
        ctc_merge_repeated: bool,
        ignore_longer_outputs_than_inputs: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        check_logits(logits, lengths, InvalidArgumentError)
        _, batch, classes = logits.shape
        if not batch or (lengths < 0).any():
            raise InvalidArgumentError("the batch must not be empty, and no sequence length may be negative")
        if first_label and ((values < 1) | (values >= classes)).any():
            raise InvalidArgumentError(f"labels must be in [1, {classes})")
        losses, gradients = np.zeros(batch, logits.dtype), np.zeros_like(logits)
        sequences = _label_sequences(indices, values - first_label, batch)
        for row, (labels, length) in enumerate(zip(sequences, lengths, strict=True)):
            target = (_target(labels, classes - 1, preprocess_collapse_repeated) + first_label) % classes
            if len(labels) <= length:
                steps = np.s_[:length, row]
                losses[row], gradients[steps] = _loss_and_gradient(logits[steps], target, ctc_merge_repeated)
            elif not ignore_longer_outputs_than_inputs:
                raise InvalidArgumentError(f"sequence {row} has {len(labels)} labels but only {length} steps")
        return losses, gradients


_define_loss("CTCLoss", first_label=0)
_define_loss("CTCLossV2", first_label=1)
