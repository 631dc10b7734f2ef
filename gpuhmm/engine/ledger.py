"""Which parts of a job are done, and their results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpuhmm.engine.job import Extent, Piece
from gpuhmm.engine.run import Run
from gpuhmm.results.excerpt import Excerpt
from gpuhmm.results.file import Tree
from gpuhmm.results.merge import in_series_order


class Ledger:
    """This one holds them in memory, and can't outlive its process."""

    durable = False

    def __init__(self, job: Piece) -> None:
        self.job = job
        self.parts: dict[Extent, Tree | Excerpt] = {}

    def add(self, piece: Piece, tree: Tree) -> None:
        self.parts[piece.extent] = tree

    def save(self, run: Run) -> None:
        pass

    def unfinished(self) -> Run | None:
        return None

    def is_free(self, extent: Extent) -> bool:
        """Whether a part could join these: those that share any series must share all, and have other chains."""
        return not any(
            _overlap(extent.series, other.series)
            and (extent.series != other.series or _overlap(extent.chains, other.chains))
            for other in self.parts
        )

    def remaining(self, *under_way: Extent) -> list[Piece]:
        job, chains = self.job, defaultdict(list)
        for extent in (*self.parts, *under_way):
            chains[extent.series].append(extent.chains)
        begun = [job.part(series, gap) for series, taken in chains.items() for gap in gaps(job.chains, taken)]
        return begun + [piece for gap in gaps(job.series, chains) for piece in job.part(gap, job.chains).split_to_fit()]

    def trees(self) -> Iterator[Tree]:
        order = sorted(self.parts, key=lambda extent: (extent.series.start, extent.chains.start))
        parts = (self.parts[extent] for extent in order)
        return in_series_order((own if isinstance(own, Tree) else own.read() for own in parts), self.job.attributes)


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def gaps(whole: range, taken: Iterable[range]) -> list[range]:
    ordered = sorted(taken, key=lambda own: own.start)
    starts, stops = [whole.start, *(own.stop for own in ordered)], [*(own.start for own in ordered), whole.stop]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]
