"""The object that `fit` and `load` return."""

from pathlib import Path
from typing import Any

from gpuhmm.answers.new_data import read_new
from gpuhmm.answers.source import Names, Source
from gpuhmm.answers.tables import Tables
from gpuhmm.answers.updating import update_job, update_settings, with_new_rows
from gpuhmm.answers.warm import carry_on
from gpuhmm.data.reading import files_in
from gpuhmm.engine.jobs import runner
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.results.outputs import check_output
from gpuhmm.results.reading import open_tree
from gpuhmm.storage import Location, check_writable, is_stream, replacing
from gpuhmm.terminal import say


class Fit(Tables):
    __doc__ = Tables.__doc__

    def report(self, path: Location, series: Names = None, *, backend: str = "auto") -> None:
        """Write one self-contained HTML page, with plots of these series or else of a dozen."""
        from gpuhmm.answers.report import render  # Matplotlib is slow to import

        output, page = check_output(path, "page", self.source.tree), render(self, series, backend)
        with replacing(output) as partial:
            partial.write_text(page, encoding="utf-8")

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
        settings = update_settings(self.source, max_sweeps=max_sweeps, seed=seed, backend=backend, memory=memory)
        path = None if output is None else check_writable(output, *files_in(data))
        with runner.executor(self.source.model, settings, client, scheduler, devices) as executor_for:
            source = self.source if self.tree is self.source.tree else Source(self.tree)
            revised = with_new_rows(source, read_new(source, data, reading, updating=True), follows, replaces)
            job = update_job(source, revised, settings)
            if progress:
                say(revised.summary + (f" Series that keep their draws: {len(job.kept.series):,}." if job.kept else ""))
            return see_through(job, executor_for(job), path, force, progress)


def see_through(job: Piece, where: runner.Executor, path: Path | None, force: bool, progress: bool) -> Fit:
    if path and not is_stream(path):
        fresh = runner.into_file(job, where, progress, path, force, carry_on)
        result = Fit(open_tree(path))
    else:
        fresh, result = True, Fit(runner.into_memory(job, where, progress))
        if path:  # nothing can be kept beside a stream
            result.save(path)
    for line in ([f"{path} already holds this fit."] * (not fresh) + result.warnings()) if progress else ():
        say(line)
    return result
