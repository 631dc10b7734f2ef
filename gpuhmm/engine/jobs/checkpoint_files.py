"""The files of one job in its checkpoint folder: their names, and the checkpoints of the runs under way.

Files are never changed, and each is named by its job, so even two runs that share a folder can't mix their draws.
"""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.sampling.piece import Extent
from gpuhmm.engine.sampling.run import Run
from gpuhmm.storage import reaching, remove

NAME = re.compile(r"(?P<job>\w{12})-[-\w]+-chains-(?P<first>\d+)-(?P<end>\d+)(?:\.nc|-(?P<count>\d+)\.npz)")
DECISIONS = "-decisions.npz"


class File(NamedTuple):
    path: Path
    job: str
    chains: range
    number: int | None  # of a checkpoint; finished series have none


class CheckpointFiles(NamedTuple):
    """A job's files in a folder. This object is small, so that it can be sent to a cluster's workers."""

    folder: Path
    key: str

    @staticmethod
    def of(folder: Path, attributes: dict[str, Any]) -> "CheckpointFiles":
        identity = json.dumps([json.loads(attributes["job"]), attributes.get("shard")], sort_keys=True)
        return CheckpointFiles(folder, hashlib.sha256(identity.encode()).hexdigest()[:12])

    @property
    def decisions(self) -> Path:
        return self.folder / f"{self.key}{DECISIONS}"

    def listing(self) -> list[File]:
        """The files of any job: finished series, and then checkpoints from the oldest to the newest."""
        paths = self.folder.iterdir() if self.folder.exists() else []
        found = []
        for path in paths:
            if name := NAME.fullmatch(path.name):
                chains = range(int(name["first"]), int(name["end"]))
                found.append(File(path, name["job"], chains, int(name["count"]) if name["count"] else None))
        return sorted(found, key=lambda file: (-1 if file.number is None else file.number, file.path.name))

    def stem(self, extent: Extent) -> str:
        digest = hashlib.sha256(extent.series.astype("<i8").tobytes()).hexdigest()[:12]
        return f"{self.key}-part-{digest}-chains-{extent.chains.start}-{extent.chains.stop}"

    def newest(self, extent: Extent) -> Path | None:
        """The newest checkpoint of just these series and chains."""
        stem = f"{self.stem(extent)}-"
        return next((file.path for file in reversed(self.listing()) if file.path.name.startswith(stem)), None)

    def clear(self) -> None:
        for path in (file.path for file in self.listing() if file.job == self.key):
            remove(path)
        if self.decisions.exists():
            remove(self.decisions)

    def save(self, run: Run, previous: Path | None) -> Path:
        """The run's previous checkpoint goes once this one is whole."""
        with reaching(self.folder):
            number = max((file.number or 0 for file in self.listing()), default=0) + 1
        checkpoint.save(run, path := self.folder / f"{self.stem(run.piece.extent)}-{number}.npz")
        if previous:
            with suppress(OSError), reaching(previous):  # or else it goes when the job ends
                remove(previous)
        return path
