"""The object that `fit` and `load` return. It imports the sampler only for the methods that run it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.answers import comparing
from gpuhmm.answers.new_data import read_new
from gpuhmm.answers.regimes import by_chain
from gpuhmm.answers.tables import Tables
from gpuhmm.data.reading import files_in
from gpuhmm.errors import InputError
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.results.outputs import check_output
from gpuhmm.results.reading import open_tree, read_tree
from gpuhmm.results.selection import read_series
from gpuhmm.storage import Location, check_writable, replacing
from gpuhmm.terminal import say
from gpuhmm.workflows import monitoring


class Fit(Tables):
    __doc__ = Tables.__doc__

    def report(self, path: Location, series: Names = None, *, backend: str = "auto") -> None:
        """Write one self-contained HTML page, with plots of these series or else of a dozen."""
        from gpuhmm.answers.report import render  # Matplotlib is slow to import

        output = check_output(path, "page", self.stored.tree)
        page = render(self, series, partial(self.latest, backend=backend), backend)
        with replacing(output) as unfinished:
            unfinished.write_text(page, encoding="utf-8")

    def latest(self, series: Names = None, *, within: int = 10, backend: str = "auto") -> pd.DataFrame:
        """A row for each series or member: its regime at its last step, and how surprising its last value is.

        `leave_prob` is the chance that it leaves that regime `within` so many steps.
        """
        return monitoring.latest(self.stored, series, within, backend)

    def compare(
        self, *others: "Fit | Location", names: Sequence[str] = (), series: Names = None, backend: str = "auto"
    ) -> pd.DataFrame:
        """A row for each series and each of these fits of the same data, by expected log predictive density.

        Unless `names` are given, a file is named by its path, and a `Fit` by its place, this one's being 0.
        """
        given = [self, *others]
        names = names or [str(place if isinstance(one, Fit) else one) for place, one in enumerate(given)]
        if len(set(names)) != len(given):
            raise InputError(f"each of the {len(given)} fits needs a name of its own")
        fits = [one if isinstance(one, Fit) else Fit(open_tree(one)) for one in given]
        return comparing.compare({name: fit.stored for name, fit in zip(names, fits, strict=True)}, series, backend)

    def to_arviz(self, series: str | None = None, *, backend: str = "auto") -> Any:
        """What the installed ArviZ works on: InferenceData before version 1, and a DataTree from it on.

        Its group `regimes` has the regimes' parameters, with matched labels. For one series, it also has the pointwise
        log-likelihood and the predictive draws.
        """
        try:
            import arviz
        except ImportError:
            raise InputError("to_arviz needs ArviZ: pip install arviz") from None
        from gpuhmm.workflows import exporting

        if series is not None and series not in self.series and self.stored.members:
            raise InputError("a pooled fit is one series, so to_arviz gives all its members; leave out the name")
        fit = self if series is None else Fit(read_series(self.tree, np.array([self.stored.one(series)])))
        tree = fit.to_xarray()
        if len(fit.failures) < len(fit.series):
            tree["regimes"] = by_chain(fit.stored)
            if series is not None or (
                len(fit.series) == 1 and exporting.size_of(fit.stored, 0) <= exporting.MOST_VALUES
            ):
                for name, group in exporting.predictive_groups(fit.stored, 0, backend).items():
                    tree[name] = group
                observed = tree["observed_data"].to_dataset()  # ArviZ would look for a prediction of each variable
                tree["observed_data"] = observed.set_coords([name for name in observed if name != "value"])
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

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
