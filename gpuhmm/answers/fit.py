"""The object that `fit` and `load` return."""

from gpuhmm.answers.source import Names
from gpuhmm.answers.tables import Tables
from gpuhmm.results.outputs import check_output
from gpuhmm.storage import Location, replacing


class Fit(Tables):
    __doc__ = Tables.__doc__

    def report(self, path: Location, series: Names = None, *, backend: str = "auto") -> None:
        """Write one self-contained HTML page, with plots of these series or else of a dozen."""
        from gpuhmm.answers.report import render  # Matplotlib is slow to import

        output, page = check_output(path, "page", self.tree), render(self, series, backend)
        with replacing(output) as partial:
            partial.write_text(page, encoding="utf-8")
