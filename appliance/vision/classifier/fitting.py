"""Fits the head, and scores every library case as a head that never saw its patient would."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from appliance.domain import Array, fingerprint
from appliance.vision.classifier.head import (
    BLOCK,
    RARE,
    Head,
    directions,
    kernel,
    leading_components,
)

FOLDS = 10
RIDGE = 0.14  # this and MIXING were chosen by cross-validation
MIXING = 3.0  # how freely one class's output may count for another
RETAKEN = 0.25  # a retaken copy's share of its case's weight
LANDMARKS = 8000  # beyond this many rows, the kernel is approximated and time grows linearly
DIMENSIONS = 256  # of a compressed head


def assign_folds(labels: Sequence[str], groups: Sequence[str]) -> Array:
    """Assign cross-validation folds, stratified by label, with each group in one fold."""
    counts = Counter(labels)
    rarest = dict[str, str]()
    for label, group in sorted(
        zip(labels, groups, strict=True), key=lambda p: (counts[p[0]], p[0])
    ):
        rarest.setdefault(group, label)
    order = sorted(rarest, key=lambda group: (rarest[group], fingerprint(group)))
    fold = {group: number % FOLDS for number, group in enumerate(order)}
    return np.array([fold[group] for group in groups])


def fit_head(
    views: Sequence[Array],
    labels: Sequence[str],
    groups: Sequence[str],
    classes: tuple[str, ...],
    local: Array | None = None,
    advance: Callable[[float], None] = lambda _: None,
) -> tuple[Head, Array, Array]:
    """Kernel ridge regression, then a softmax in which all classes weigh the same.

    `views` holds the cases' vectors, and then any of their retaken copies. If only some cases are
    `local`, the classes weigh the same among those. Returns the head and, for each view
    of each case with its patient left out, the logits and whether it looks retaken. `advance` is
    told the share of the work that is done.
    """
    truth = np.array([classes.index(label) for label in labels])
    local = np.ones(len(truth), bool) if local is None or not local.any() else local
    landmarks = _landmarks(len(views), truth, local)
    head = _unfitted(views, landmarks, classes)
    factor, inputs = _inputs(head, views, landmarks, lambda share: advance(0.6 * share))

    by_case = class_weights(truth) ** 0.5
    by_view = [1.0] if len(views) == 1 else [1 - RETAKEN, RETAKEN]
    row_weights = np.outer(by_view, by_case / by_case.mean()).reshape(-1, 1)
    # There is one output for each class, and a last one that tells which rows are retaken copies.
    one_hot = np.eye(len(classes))[truth]
    wanted = np.vstack([np.c_[one_hot, np.full(len(truth), view)] for view in range(len(views))])
    weights, left_out = _ridge_regression(
        inputs, wanted, row_weights, [*groups] * len(views), lambda s: advance(0.6 + 0.4 * s)
    )
    # From the factor's coordinates back to the landmarks. The last row is the constant's.
    weights[:-1] = solve_triangular(factor, weights[:-1].astype("f"), lower=True, trans="T")
    left_out = left_out.reshape(len(views), len(truth), -1)
    outputs = left_out[..., :-1]

    logits = np.empty_like(outputs)
    folds = assign_folds(labels, groups)
    for held in (folds == fold for fold in np.unique(folds)):
        mixing, bias = _output_layer(outputs[0], truth, local, ~held)
        logits[:, held] = outputs[:, held] @ mixing + bias
    mixing, bias = _output_layer(outputs[0], truth, local, folds >= 0)
    by_class = weights[:, :-1] @ mixing
    head = replace(head, weights=by_class[:-1], bias=bias + by_class[-1])
    if len(views) == 1:
        return head, logits, np.zeros(logits.shape[:2], bool)
    midway = left_out[:, local, -1].mean()
    change = np.r_[weights[:-1, -1], weights[-1, -1] - midway]
    return replace(head, change=change), logits, left_out[..., -1] > midway


def _ridge_regression(
    inputs: Array,
    wanted: Array,
    row_weights: Array,
    groups: Sequence[str],
    advance: Callable[[float], None],
) -> tuple[Array, Array]:
    """Return the coefficients, and each row's outputs from a fit without its group.

    To save memory, `inputs` is overwritten.
    """
    roots = np.sqrt(row_weights)
    inputs *= roots
    square = np.zeros((inputs.shape[1],) * 2, np.float32)
    for block in _blocks(inputs, lambda share: advance(share / 2)):
        square += block.T @ block
    square[np.diag_indices_from(square)] += RIDGE
    whitening = cholesky(square, lower=True, overwrite_a=True)
    for block in _blocks(inputs, lambda share: advance((1 + share) / 2)):
        block[:] = _forward(whitening, block)

    # The hat matrix is now `inputs @ inputs.T`, which gives the left-out errors with no second fit.
    moment = inputs.T @ (wanted * roots).astype(np.float32)
    errors = wanted * roots - inputs @ moment
    members = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    for rows in members.values():
        of_group = inputs[rows].astype(np.float64)
        errors[rows] = np.linalg.solve(np.eye(len(rows)) - of_group @ of_group.T, errors[rows])
    coefficients = solve_triangular(whitening, moment, lower=True, trans="T")
    return coefficients.astype(np.float64), wanted - errors / roots


def _output_layer(outputs: Array, truth: Array, local: Array, rows: Array) -> tuple[Array, Array]:
    """Learn from these rows how the regression's outputs become logits: `outputs @ mixing + bias`."""
    mixing, bias = _softmax(outputs[rows], truth[rows], class_weights(truth)[rows])
    if not local.all():
        bias = bias + _local_bias(outputs @ mixing + bias, truth, local & rows)
    return mixing, bias


def compressed(head: Head, vectors: Array) -> Head:
    """Project a fitted head's landmarks onto a few hundred directions, so that judging is cheap.

    The kernel is close to linear, and its linear part stays exact, because each output's own
    direction is among them. The landmarks' principal components carry the small rest. `vectors` has
    all of the library's cases, among which the similar ones are then found.
    """
    outputs = np.c_[head.weights, head.change[:-1]] if head.change.size else head.weights
    linear = (outputs.T.astype(np.float32) @ head.basis).T
    sample = head.basis[:: 1 + len(head.basis) // (8 * DIMENSIONS)]
    projection = np.linalg.qr(np.hstack([leading_components(sample, DIMENSIONS), linear]))[0]
    small = replace(head, basis=head.basis @ projection, projection=projection)
    cases = np.vstack([small.place(vectors[n : n + BLOCK]) for n in range(0, len(vectors), BLOCK)])
    return replace(small, cases=cases / (np.linalg.norm(cases, axis=1, keepdims=True) + 1e-12))


def _local_bias(logits: Array, truth: Array, rows: Array) -> Array:
    """After an import, what makes the classes that the hospital has weigh the same among its own cases."""
    bias = np.zeros(logits.shape[1])
    present = np.flatnonzero(np.bincount(truth[rows]) >= RARE)
    rows = rows & np.isin(truth, present)
    for _ in range(30 if len(present) > 1 else 0):
        scores = softmax(logits[np.ix_(rows, present)] + bias[present], axis=1)
        step = -np.log(np.average(scores, axis=0, weights=class_weights(truth[rows])))
        bias[present] += step - step.mean()
    return bias


def class_weights(truth: Array) -> Array:
    """Each case's weight, so that all classes weigh the same, but for rare ones."""
    return np.asarray(1 / np.maximum(np.bincount(truth), RARE)[truth])


def _landmarks(views: int, truth: Array, local: Array) -> list[Array]:
    """For each view, the cases whose rows are landmarks. In a small library, all are.

    Another case adds more than a copy of one that is there already. So the retaken copies are the
    first to give way, and those that stay are of other cases than the originals.
    """
    # The local cases first, and each class in turn, so that a rare one keeps all of its own.
    shuffled = np.random.default_rng(0).permutation(len(truth))
    turn = np.empty(len(truth))
    for index in np.unique(truth):
        turn[shuffled[truth[shuffled] == index]] = np.arange((truth == index).sum())
    order = np.lexsort((turn, ~local))[:LANDMARKS]
    if views == 1:
        return [np.sort(order)]
    originals = order[: round(LANDMARKS * (1 - RETAKEN))]
    return [np.sort(originals), np.sort(order[::-1][: LANDMARKS - len(originals)])]


def _unfitted(views: Sequence[Array], landmarks: list[Array], classes: tuple[str, ...]) -> Head:
    sample = views[0][landmarks[0]]
    mean = sample.mean(axis=0, dtype=np.float32)
    spread = sample.std(axis=0, dtype=np.float32)
    spread += 1e-3 * spread.mean() + 1e-6
    basis = np.empty((sum(map(len, landmarks)), len(mean)), np.float32)
    by_view = np.split(basis, [len(landmarks[0])])
    for view, rows, of_view in zip(views, landmarks, by_view, strict=False):
        directions(view, rows, mean, spread, of_view)
    return Head(classes, landmarks[0], mean, spread, basis, np.empty(0), np.empty(0), np.empty(0))


def _inputs(
    head: Head, views: Sequence[Array], landmarks: list[Array], advance: Callable[[float], None]
) -> tuple[Array, Array]:
    """The landmarks' Cholesky factor, and every row in its coordinates, with a constant."""
    among = head.basis @ head.basis.T
    for start in range(0, len(among), BLOCK):
        among[start : start + BLOCK] = kernel(among[start : start + BLOCK])
    among[np.diag_indices_from(among)] += 1e-3
    factor = cholesky(among, lower=True, overwrite_a=True)
    cases = len(views[0])
    inputs = np.ones((len(views) * cases, len(factor) + 1), np.float32)
    known = np.concatenate([number * cases + rows for number, rows in enumerate(landmarks)])
    inputs[known, :-1] = factor
    for rows in _blocks(np.setdiff1d(np.arange(len(inputs)), known), advance):
        vectors = np.array([views[row // cases][row % cases] for row in rows])
        inputs[rows, :-1] = _forward(factor, kernel(head.similarity(vectors)).astype("f"))
    return factor, inputs


def _blocks(rows: Array, advance: Callable[[float], None]) -> Iterator[Array]:
    for start in range(0, len(rows), 8 * BLOCK):
        advance(start / len(rows))
        yield rows[start : start + 8 * BLOCK]


def _forward(factor: Array, rows: Array) -> Array:
    solved = solve_triangular(factor, rows.T, lower=True, overwrite_b=True, check_finite=False)
    return np.asarray(solved.T)


def _softmax(outputs: Array, truth: Array, balance: Array) -> tuple[Array, Array]:
    """Logits as `outputs @ mixing + bias`. With few cases, mixing stays near a plain temperature."""
    count = outputs.shape[1]
    weights = balance[:, None] / balance.mean()
    wanted = np.eye(count)[truth]
    absent = np.where(wanted.any(axis=0), 0, -20.0)

    def unpack(flat: Array) -> tuple[Array, Array]:
        free = flat[1 + count :].reshape(count, count)
        return flat[0] * np.eye(count) + free, flat[1 : 1 + count] + absent

    penalty = np.r_[0.02, np.full(count, 0.01), np.full(count**2, 1 / MIXING)]

    def loss(flat: Array) -> tuple[float, Array]:
        mixing, bias = unpack(flat)
        logs = log_softmax(outputs @ mixing + bias, axis=1)
        errors = (np.exp(logs) - wanted) * weights
        by_mixing = outputs.T @ errors
        slope = np.r_[by_mixing.trace(), errors.sum(axis=0), by_mixing.ravel()]
        return -(logs * wanted * weights).sum() + penalty @ flat**2 / 2, slope + penalty * flat

    start = np.r_[5.0, np.zeros(count + count**2)]
    bounds = [(0.5, None), *[(None, None)] * (count + count**2)]
    return unpack(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
