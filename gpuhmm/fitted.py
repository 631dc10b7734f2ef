"""The object that `fit` and `load` return. It imports the sampler only for the methods that run it."""

from typing import Any

import pandas as pd

from gpuhmm.answers.new_data import read_new
from gpuhmm.answers.tables import Tables
from gpuhmm.data.reading import files_in
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.results.outputs import check_output
from gpuhmm.results.reading import read_tree
from gpuhmm.storage import Location, check_writable, replacing
from gpuhmm.terminal import say


class Fit(Tables):
    __doc__ = Tables.__doc__

    def report(self, path: Location, series: Names = None, *, backend: str = "auto") -> None:
        """Write one self-contained HTML page, with plots of these series or else of a dozen."""
        from gpuhmm.answers.report import render  # Matplotlib is slow to import

        output, page = check_output(path, "page", self.stored.tree), render(self, series, backend)
        with replacing(output) as partial:
            partial.write_text(page, encoding="utf-8")

    def score(
        self,
        data: Any,
        *,
        by: str = "series",
        follows: bool = False,
        refit: bool = True,
        backend: str = "auto",
        **reading: Any,
    ) -> pd.DataFrame:
        """The posterior predictive log-likelihood of new data, by "series", "sequence" or "step".

        The data is read as the fit's was. A sequence whose times continue a fitted one goes on from that, as one with
        no times does if it `follows`. With `refit` false, only the stored draws are used, which is quicker and rougher.
        """
        from gpuhmm.workflows import scoring

        return scoring.score(self.stored, self._new(data, reading, follows, known=False), by, backend, refit)

    def update(
        self,
        data: Any,
        *,
        follows: bool = False,
        replaces: bool = False,
        output: Location | None = None,
        force: bool = False,
        max_sweeps: int | None = None,
        seed: int | None = None,
        backend: str | None = None,
        memory: str | int | None = None,
        client: Any = None,
        scheduler: str | None = None,
        devices: str | None = None,
        progress: bool = True,
        **reading: Any,
    ) -> "Fit":
        """The fit of the old and this later data together, sampled from this one's draws. Regimes keep their numbers.

        The data is read as the fit's was, and a row at a fitted time replaces the fitted one. Rows with no times come
        after the fitted ones if `follows`, and start again from the first if `replaces`; otherwise their values must
        show which. Series with no new rows keep their draws. The other keywords are those of `gpuhmm.fit`.
        """
        from gpuhmm.engine.jobs import runner
        from gpuhmm.workflows.running import see_through
        from gpuhmm.workflows.updating import update_job, update_settings, with_new_rows

        settings = update_settings(self.stored, max_sweeps=max_sweeps, seed=seed, backend=backend, memory=memory)
        path = None if output is None else check_writable(output, *files_in(data))
        with runner.executor(self.stored.model, settings, client, scheduler, devices) as executor_for:
            stored = self.stored if self.tree is self.stored.tree else StoredFit(self.tree)
            revised = with_new_rows(stored, read_new(stored, data, reading, updating=True), follows, replaces)
            job = update_job(stored, revised, settings)
            if progress:
                say(revised.summary + (f" Series that keep their draws: {len(job.kept.series):,}." if job.kept else ""))
            return Fit(see_through(job, executor_for, path, force, progress))


def load(path: Location) -> Fit:
    """Read a fit that `Fit.save` or `gpuhmm fit` wrote."""
    return Fit(read_tree(path))
