"""Cut a draw's tree of states into regimes."""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.merging import tree, work
from gpuhmm.backends.merging.filtering import LEAST_TRANSITION, find_densities, run_filter
from gpuhmm.backends.merging.survey import survey
from gpuhmm.backends.merging.tree import DISTANCE, MEMORY, VISIT, level_of
from gpuhmm.backends.merging.work import CHUNK, OWN_SIZE, SIZE, Tables, Vectors, cells_of, group_of, record_of
from gpuhmm.device.intrinsics import Pointer, inlined, jitted

# A split needs SHARE × (the strongest split's strength) ** POWER. Beside a weak one that is a quarter of it, and beside
# an overwhelming one a tenth or less.
SHARE = 1 / 3
POWER = 0.75
APART = 2.5  # a distance at which independent values leave an empty valley: 4.5 standard deviations, for normals
LEAST_EVIDENCE = 2.0  # nats; tails, skew and blurred switches give less
MOST_RESIDUAL = 3.0  # standard errors of autocorrelation, in values that count as independent
DOUBT = 1.5  # each draw's share and penalty are the usual ones, times or divided by up to this
PRIOR_COUNT = 0.5  # of each row of transitions between groups
SURE_STEP = -math.log(tree.LEAST_OVERLAP)  # the most evidence that one step can give


@inlined
def merge_draw(args: Arguments, merge: Record, scratch: Pointer) -> None:
    vectors = work.lay_out_vectors(args, merge, scratch)
    tables = work.lay_out_tables(merge, vectors, scratch, args.coefficient_count + 0)
    share_key = work.next_key(merge.key)
    penalty_key = work.next_key(share_key)
    runs, sampled = survey(args, merge, vectors, tables, penalty_key)
    fewest = tree.grow(args, merge, vectors, tables, runs, sampled)
    groups = max(min(merge.count + 0, merge.k + 0), fewest)
    if not merge.count:
        share = SHARE * DOUBT ** (2.0 * share_key / work.MODULUS - 1)
        penalty = math.log(_observed(merge, tables)) / 2 * DOUBT ** (2.0 * penalty_key / work.MODULUS - 1)
        groups = _cut(args, merge, vectors, tables, fewest, share, penalty)
    _report(merge, tables, fewest, groups, args.by_draw + merge.by_draw)


@inlined
def _observed(merge: Record, tables: Tables) -> float:
    steps = 0.0
    for k in range(merge.k):
        steps += record_of(tables, k)[OWN_SIZE]
    return steps


@inlined
def _evidence(level: Pointer) -> float:
    return level[VISIT] * level[DISTANCE]


@inlined
def _strength(level: Pointer) -> float:
    return _evidence(level) / math.sqrt(level[MEMORY])


@inlined
def _is_independent(level: Pointer) -> bool:
    """Whether the values are, within this level's groups."""
    return level[tree.CORRELATION] < MOST_RESIDUAL


@inlined
def _may_be_drift(level: Pointer) -> bool:
    """Whether a visit gives little evidence, and the values are correlated, so that any slicing would fit better."""
    is_correlated = not _is_independent(level) and level[tree.CORRELATION] < math.inf
    return is_correlated and _evidence(level) / level[MEMORY] < LEAST_EVIDENCE


@inlined
def _explains(level: Pointer, least: float) -> bool:
    """Whether the level leaves independent values, and its last split shows in one step or gives this evidence."""
    shows = level[DISTANCE] / level[MEMORY] > APART or _evidence(level) / level[MEMORY] > least
    return shows and _is_independent(level)


@jitted
def _cut(
    args: Arguments, merge: Record, vectors: Vectors, tables: Tables, fewest: int, share: float, penalty: float
) -> int:
    """The most groups whose last split says something about time, and is strong or else explains the series."""
    strongest = 0.0
    for groups in range(fewest + 1, merge.k + 1):
        strength = _strength(level_of(tables, groups))
        if strength > strongest and _is_real(args, merge, vectors, tables, groups, penalty):
            strongest = strength
    for groups in range(merge.k, fewest, -1):
        level = level_of(tables, groups)
        is_strong = _strength(level) >= share * strongest**POWER and not _may_be_drift(level)
        stands_out = is_strong or _strength(level) >= strongest or _explains(level, penalty)
        if stands_out and _is_real(args, merge, vectors, tables, groups, penalty):
            return groups
    return fewest


@jitted
def _is_real(args: Arguments, merge: Record, vectors: Vectors, tables: Tables, groups: int, penalty: float) -> bool:
    """Whether a split adds enough to the likelihood of the HMM whose states are the groups, by Schwarz's criterion.

    `penalty` is for one parameter. The split adds two transition probabilities for each group that there was, and does
    away with one weight. Where it lasts and leaves independent values, only a way in and a way out are counted, so
    that a rare regime isn't lost among many. Where one visit gives more evidence than that, no likelihood is found.
    """
    level = level_of(tables, groups)
    if level[VISIT] < merge.least_visit:
        return False
    if merge.spans_steps and level[tree.IS_LOPSIDED]:  # the brief side only marks the steps that span a switch
        return False
    added = 2 * groups - 3
    needed = penalty * (min(added, 2) if _is_independent(level) and level[VISIT] > tree.BRIEF else added)
    if _evidence(level) > needed + SURE_STEP:
        return True
    return _fit(args, merge, vectors, tables, groups) - _fit(args, merge, vectors, tables, groups - 1) > needed


@jitted
def _fit(args: Arguments, merge: Record, vectors: Vectors, tables: Tables, groups: int) -> float:
    """The log-likelihood of the HMM whose states are the groups, each emitting the mixture of its own states."""
    level = level_of(tables, groups)
    if not level[tree.IS_FITTED]:
        level[tree.IS_FITTED] = 1
        tree.set_groups(merge, tables, groups)
        _set_rows(merge, vectors, tables)
        for first in range(0, merge.steps, CHUNK):
            steps = min(merge.steps - first, CHUNK)
            if merge.steps > CHUNK:  # or else they are still there
                find_densities(args, merge, vectors, first, steps)
            level[tree.FIT] += run_filter(args, merge, vectors, first, steps)
    return level[tree.FIT]


@inlined
def _set_rows(merge: Record, vectors: Vectors, tables: Tables) -> None:
    """That HMM's transitions, from the path's, written out between the states."""
    k = merge.k + 0
    observed = _observed(merge, tables)
    counts = tables.visits  # the tree has no more use for that room
    for cell in range(k * k):
        counts[cell] = 0
    for cell in range(k * k):
        counts[group_of(tables, cell // k) * k + group_of(tables, cell % k)] += tables.counts[cell]
    for i in range(k):
        row = counts + group_of(tables, i) * k
        total = PRIOR_COUNT
        for j in range(k):
            total += row[j]
        cells_of(vectors.rows, 0, vectors.width)[i] = record_of(tables, i)[OWN_SIZE] / observed + LEAST_TRANSITION
        for j in range(k):
            size = record_of(tables, group_of(tables, j))[SIZE]
            chance = (row[group_of(tables, j)] + PRIOR_COUNT * size / observed) / total
            within = record_of(tables, j)[OWN_SIZE] / size
            cells_of(vectors.rows, 1 + i, vectors.width)[j] = chance * within + LEAST_TRANSITION


@inlined
def _describe(merge: Record, tables: Tables, group: int, out: Pointer) -> None:
    """A regime's level, spread and share of the path, for the convergence checks. Its columns are taken together."""
    level = 0.0
    variance = 0.0
    for column in range(merge.columns):
        count = 1e-9
        total = 0.0
        squares = 0.0
        for k in range(merge.k):
            if group_of(tables, k) == group:
                sums = work.sums_of(merge, tables, merge.k + k, column)
                count += sums[work.COUNT]
                total += sums[work.TOTAL]
                squares += sums[work.SQUARES]
        level += total / count
        variance += max(squares / count - (total / count) ** 2, 0.0)
    out[work.LEVEL * merge.k] = level / merge.columns
    out[work.SPREAD * merge.k] = math.sqrt(variance / merge.columns)
    out[work.SHARE * merge.k] = record_of(tables, group)[SIZE] / _observed(merge, tables)


@inlined
def _report(merge: Record, tables: Tables, fewest: int, groups: int, out: Pointer) -> None:
    labels = out + work.FIGURES
    tree.set_groups(merge, tables, groups)
    count = 0
    for k in range(merge.k):
        labels[k] = count if group_of(tables, k) == k else labels[group_of(tables, k)]
        count += int(group_of(tables, k) == k)
        labels[work.STRENGTH * merge.k + k] = _strength(level_of(tables, k + 1)) if k >= fewest else math.nan
        _describe(merge, tables, group_of(tables, k), labels + k)
    evidence = 1.0 if groups == fewest else 0.0
    for coarser in range(fewest + 1, groups + 1):
        evidence = max(evidence, _evidence(level_of(tables, coarser)) / level_of(tables, coarser)[MEMORY])
    last = level_of(tables, groups)
    out[work.EVIDENCE] = evidence
    least = math.log(_observed(merge, tables))  # twice the usual penalty, as this spares `auto` from trying more
    out[work.EXPLAINS] = _is_independent(last) if groups == fewest else _explains(last, least)
