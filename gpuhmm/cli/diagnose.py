from pathlib import Path
from typing import Any

import click

from gpuhmm.cli.files import INPUT, OUTPUT, open_run
from gpuhmm.cli.tables import print_table
from gpuhmm.cli.writing import write_table
from gpuhmm.terminal import show

SHOWN_SERIES = 5
SHOWN_CHAINS = 8


@click.command()
@click.argument("run", type=INPUT)
@click.option("--series", "names", metavar="NAME", multiple=True, help="Show this series; repeat it for several.")
@click.option("-o", "--output", type=OUTPUT, help="Write a row for each series and quantity as CSV.")
def diagnose(run: Path, names: tuple[str, ...], output: Path | None) -> None:
    """Show each chain's log-likelihood and p(K+), and R-hat and effective sample sizes.

    The most doubtful series come first.
    """
    fit = open_run(run, [output])
    if output:
        write_table(fit.diagnostics(names or None), output)
        return
    rows = fit.summary(names or None).sort_values(["status", "chain_gap"], ascending=False).set_index("series")
    for name in names or rows.index[:SHOWN_SERIES]:
        _show(fit, name, rows.loc[name])
    if not names and len(rows) > SHOWN_SERIES:
        show(f"... and {len(rows) - SHOWN_SERIES:,} more series; pick with --series, or write all with -o.")


def _show(fit: Any, name: str, row: Any) -> None:
    from gpuhmm.answers.formatting import figure, likeliest

    if row.failure:
        show(f"{name}: failed: {row.failure}\n")
        return
    show(f"{name}: {row.status} after {row.sweeps:,} sweeps{f', as {row.criterion}' * bool(row.criterion)}")
    show(f"Largest gap between chains' p(K+): {row.chain_gap:.3f}.  Share of draws near k_max: {row.near_k_max:.3f}.")
    if "regimes_gap" in row:
        show(
            f"Regimes: error {row.regimes_error:.3f}, gap between chains {row.regimes_gap:.3f}, gap in "
            f"segmentation {row.segmentation_gap:.3f}."
        )
    chains = fit.chain_distributions(name)
    errors = fit.distribution_errors([name]).iloc[0]
    pooled = chains.mean().nlargest(4).sort_index()
    overall = "  ".join(f"{k}: {p:.3f} ± {errors[k]:.3f}" for k, p in pooled.items() if p)
    likelihoods = fit.chain_log_likelihoods(name)
    numbers = sorted({*chains.index[:SHOWN_CHAINS], likelihoods.idxmin()})  # a stuck chain is among them
    shown = [(str(chain), figure(likelihoods[chain], 1), likeliest(chains.loc[chain])) for chain in numbers]
    shown.append((f"all {len(chains):,}", figure(likelihoods.mean(), 1), overall))
    print_table(("chain", "log-likelihood", "p(K+)"), shown)
    quantities = [
        (one.quantity, figure(one.rhat, 3), figure(one.nested_rhat, 3), figure(one.bulk_ess), figure(one.tail_ess))
        for one in fit.diagnostics([name]).itertuples()
    ]
    print_table(("quantity", "R-hat", "nested R-hat", "bulk ESS", "tail ESS"), quantities)
    show()
