from pathlib import Path
from typing import Any

import click

from gpuhmm.cli.files import INPUT, OUTPUT, open_run
from gpuhmm.cli.tables import print_table
from gpuhmm.cli.writing import write_table
from gpuhmm.terminal import show

SHOWN_SERIES = 5
SHOWN_CHAINS = 8
SHOWN_QUANTITIES = 12  # of the regimes, the worst


@click.command()
@click.argument("run", type=INPUT)
@click.option("--series", "names", metavar="NAME", multiple=True, help="Show this series; repeat it for several.")
@click.option("-o", "--output", type=OUTPUT, help="Write a row for each series and quantity as CSV.")
@click.option("--modes", type=OUTPUT, help="Write a row for each mode that a series' chains found.")
@click.option("--regimes", type=OUTPUT, help="Write R-hat and ESS for each regime's occupancy, level and spread.")
def diagnose(run: Path, names: tuple[str, ...], output: Path | None, modes: Path | None, regimes: Path | None) -> None:
    """Show the convergence figures with their limits, the chains and the modes that they found, and R-hat and ESS.

    The most doubtful series come first.
    """
    fit = open_run(run, [output, modes, regimes])
    for path, table in ((output, fit.diagnostics), (modes, fit.modes), (regimes, fit.regime_diagnostics)):
        if path:
            write_table(table(names or None), path)
    if output or modes or regimes:
        return
    rows = fit.summary(names or None).sort_values(["status", "chain_gap"], ascending=False).set_index("series")
    for name in names or rows.index[:SHOWN_SERIES]:
        _show(fit, name, rows.loc[name])
    show("An error is the sampling error of a probability. A gap is how far the worst chain is from all together.")
    if "regimes_gap" in rows:
        show("The last two figures must be within their limits, and so must either the first three or the next two.")
    if not names and len(rows) > SHOWN_SERIES:
        show(f"... and {len(rows) - SHOWN_SERIES:,} more series; pick with --series, or write all with -o.")


def _show_criteria(row: Any) -> None:
    from gpuhmm.answers.formatting import figure
    from gpuhmm.results.convergence import CRITERIA

    figures = [
        (meaning.removeprefix("the "), figure(row[name], 3), f"{most:g}{', exceeded' * bool(row[name] > most)}")
        for name, (meaning, most) in CRITERIA.items()
        if name in row
    ]
    print_table(("figure", "value", "limit"), figures)


def _show(fit: Any, name: str, row: Any) -> None:
    from gpuhmm.answers.formatting import figure, likeliest

    if row.failure:
        show(f"{name}: failed: {row.failure}\n")
        return
    show(f"{name}: {row.status} after {row.sweeps:,} sweeps{f', as {row.criterion}' * bool(row.criterion)}")
    _show_criteria(row)
    show(f"Share of draws near k_max: {row.near_k_max:.3f}.")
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
    if fit.stored.parameters(fit.stored.places[name]):
        _show_modes(fit.modes(name))
        _show_regimes(fit.regime_diagnostics(name), len(chains))
    show()


def _show_modes(table: Any) -> None:
    from gpuhmm.answers.formatting import figure

    show(f"The chains found {len(table):,} modes:" if len(table) > 1 else "The chains found one mode:")
    rows = [
        (figure(one.chains), f"{one.share:.1%}", figure(one.log_likelihood, 1), str(one.regimes), one.levels)
        for one in table.head(SHOWN_CHAINS).itertuples()
    ]
    print_table(("chains", "share", "log-likelihood", "regimes", "levels (share of the time)"), rows)
    if len(table) > 1:
        show("A share depends on where the chains started, and is not the mode's probability.")


def _show_regimes(table: Any, chains: int) -> None:
    from gpuhmm.answers.formatting import figure
    from gpuhmm.results.diagnostics import MANY_CHAINS

    worst = table.sort_values("rhat", ascending=False).head(SHOWN_QUANTITIES).sort_index()
    rows = [
        (str(one.state), one.quantity, figure(one.rhat, 3), figure(one.bulk_ess), figure(one.tail_ess))
        for one in worst.itertuples()
    ]
    print_table(
        ("regime", "quantity", "nested R-hat" if chains >= MANY_CHAINS else "R-hat", "bulk ESS", "tail ESS"), rows
    )
