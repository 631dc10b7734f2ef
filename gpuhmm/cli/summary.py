import tomllib
from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import OUTPUT, open_run
from gpuhmm.cli.tables import print_table
from gpuhmm.cli.writing import write_table
from gpuhmm.errors import InputError
from gpuhmm.terminal import say, show

SHOWN_SERIES = 40
SHOWN_STATES = 12  # in a transition matrix


@click.command()
@options.RUN
@click.option("-o", "--output", type=OUTPUT, help="Write a row for each series, with all its probabilities, as CSV.")
@click.option("--regimes", type=OUTPUT, help="Write a row for each regime, with its parameters, as CSV.")
@click.option("--hierarchy", type=OUTPUT, help="Write a row for each number of regimes, with its split's strength.")
@click.option("--members", type=OUTPUT, help="Write a row for each member, with its own shift, as CSV.")
@click.option("--transitions", type=OUTPUT, help="Write a row for each pair of regimes as CSV.")
@click.option("--slopes", type=OUTPUT, help="Write a row for each transition and each covariate on it as CSV.")
@click.option("--stationary", type=OUTPUT, help="Write each regime's share of the time in the long run as CSV.")
@click.option(
    "--at",
    metavar="COL=VALUE",
    multiple=True,
    help="Give the transitions and those shares at this value of a covariate; repeatable.",
)
@options.NAMES
@options.regimes
@options.K_PLUS
@click.option("--interval", default=0.9, show_default=True, help="The intervals' probability.")
@click.option("--prior", metavar="TOML", multiple=True, help="Reweight p(K+) to a prior: 'k_prior = {poisson = 3}'.")
def summary(
    run: Path,
    output: Path | None,
    regimes: Path | None,
    hierarchy: Path | None,
    members: Path | None,
    transitions: Path | None,
    slopes: Path | None,
    stationary: Path | None,
    at: tuple[str, ...],
    prior: tuple[str, ...],
    **choice: Any,
) -> None:
    """Show how many regimes each series has, and for one series, or those named, what they are."""
    outputs = [output, regimes, hierarchy, members, transitions, slopes, stationary]
    fit = open_run(run, outputs, flags=choice)
    names = choice.pop("names")
    settings: dict[str, list[str]] = {}
    for pair in at:
        column, value = options.assignment(pair, "--at")
        settings.setdefault(column, []).append(value)
    reweighted = fit.sensitivity(names, **_priors(prior)) if prior else None
    if output:
        table = fit.summary(names)
        for quantity in ("regimes", "k_plus", "k"):
            table = table.join(fit.distribution(quantity).add_prefix(f"p_{quantity}_"), on="series")
        if reweighted is not None:
            table = table.join(reweighted.iloc[:, 1:].add_prefix("reweighted_"))
        write_table(table, output)
    if regimes:
        write_table(fit.regimes(names, **choice), regimes)
    if hierarchy:
        write_table(fit.hierarchy(names), hierarchy)
    if members:
        write_table(fit.members(names, interval=choice["interval"]), members)
    if transitions:
        write_table(fit.transitions(names, at=settings, **choice), transitions)
    if stationary:
        write_table(fit.stationary(names, at=settings, **choice), stationary)
    if slopes:
        write_table(fit.slopes(names, interval=choice["interval"]), slopes)
    if not any(outputs):
        rows = fit.summary(names)
        _show_series(fit, rows, reweighted, everyone=bool(names))
        for name in rows["series"][rows["clean_share"].notna()] if names or len(rows) == 1 else ():
            _show_choice(fit, name)
            _show_regimes(fit, name, **choice)
            _show_members(fit, name, choice["interval"])
            _show_transitions(fit, name, settings, **choice)
        if not names and len(rows) > 1:
            show("\n--series NAME shows a series' regimes; -o, --regimes and --transitions write all as CSV.")
    for warning in fit.warnings():
        say(warning)


def _priors(lines: tuple[str, ...]) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(lines))
    except ValueError as error:
        raise InputError(f"--prior takes a line of a config, such as 'k_prior = {{poisson = 3}}': {error}") from None


def _show_series(fit: Any, rows: Any, reweighted: Any, everyone: bool) -> None:
    from gpuhmm.answers.doubts import are_unsure
    from gpuhmm.answers.formatting import by_doubt, counted, figure, likeliest, listed_series

    unsure = are_unsure(fit.stored, rows)
    regimes = fit.distribution()
    k_plus = fit.distribution("k_plus")
    shown = rows
    if len(rows) > SHOWN_SERIES and not everyone:
        doubtful = by_doubt(rows, unsure).query("doubtful")
        show(f"{len(rows):,} series.  {counted(rows['status'].value_counts().items())}")
        show(f"Series by likeliest number of regimes.  {counted(rows['regimes'].value_counts().sort_index().items())}")
        if reweighted is not None:
            modes = reweighted["k_plus_mode"].value_counts().sort_index()
            show(f"By likeliest K+ under the other prior.  {counted(modes.items())}")
        shown = (doubtful if len(doubtful) else rows).head(SHOWN_SERIES // 2)
        heading = f"{len(shown)} of the {len(doubtful):,} doubtful ones (failed, unconverged, unsure or unclear):"
        show(f"\n{heading if len(doubtful) else 'None is doubtful. The first:'}")
    columns = {
        "series": shown["series"],
        "regimes": shown["regimes"].astype(object).map(figure),
        "p(regimes)": [likeliest(regimes.loc[name]) for name in shown["series"]],
        "p(K+)": [likeliest(k_plus.loc[name]) for name in shown["series"]],
        "family": shown["family"],
        "matched": [figure(value, 2) for value in shown["clean_share"]],
    }
    if rows["support"].notna().any():
        columns["support"] = [figure(value, 2) for value in shown["support"]]
    if "bic" in shown:
        columns["BIC"] = [figure(value, 1) for value in shown["bic"]]
    if reweighted is not None:
        chosen = reweighted.loc[shown.index]
        shares = chosen.filter(like="p_k_plus_").rename(columns=lambda name: int(name.rsplit("_", 1)[1]))
        columns["p(K+), reweighted"] = [likeliest(row) for _, row in shares.iterrows()]
        columns["weights' ESS"] = chosen["weights_ess"].map(figure)
    columns["status"] = shown["status"]
    printed = print_table(list(columns), zip(*columns.values(), strict=True), optional=("matched", "family", "p(K+)"))
    if "p(K+)" in printed:
        show("p(K+) counts the model's states, several of which may make one regime.")
    if "support" in printed:
        show("Support, from 0 to 1, is how far all the models that auto tried agree with the chosen one.")
    if fit.stored.merging and (asked := fit.stored.merging.regimes):
        show(f"Cut at {asked} regimes, as asked, so p(regimes) says only how many draws have that many states.")
    if unsure.any() and len(rows) > 1 and not everyone:
        names = listed_series(rows["series"][unsure])
        show(f"Unsure, as the support is low or another number of regimes is nearly as probable: {names}.")


def _show_choice(fit: Any, name: str) -> None:
    from gpuhmm.answers.doubts import alternatives, trial

    index = fit.stored.places[name]
    if sentences := list(filter(None, [trial(fit.stored, index), alternatives(fit.stored, index)])):
        show(f"\n{name}: " + "\n".join(sentences))


def _show_regimes(fit: Any, name: str, k_plus: int | None, interval: float) -> None:
    from gpuhmm.answers.formatting import regime_rows
    from gpuhmm.posterior.relabel import LEAST_CLEAN

    table = fit.regimes(name, k_plus=k_plus, interval=interval)
    draws = table["draws"][0]
    clean = table["clean_share"][0]
    given = f"K+ = {k_plus}" if k_plus else f"{len(table)} regimes" if len(table) > 1 else "one regime"
    show(f"\n{name}, given {given}: {draws:,} draws, of which {clean:.0%} matched cleanly.")
    if clean < LEAST_CLEAN:
        fewer = "a smaller --regime-count" if fit.stored.merging else "fewer states"
        show(f"Some of these are hard to tell apart; {fewer} may be clearer.")
    for rare, part in table.groupby("rare"):
        show("\nRarely visited:" if rare else f"Medians, with {interval:.0%} intervals:")
        (header, *rows), note = regime_rows(part)
        print_table(header, rows)
        if note:
            show(note)


def _show_members(fit: Any, name: str, interval: float) -> None:
    if fit.stored.encoder(fit.stored.places[name]).effects:
        table = fit.members(name, interval=interval)
        show(f"\nStandard deviations among the {len(table):,} members; --members FILE gives each one's own:")
        sds = [column for column in table if "_sd" in column and not column.endswith(("_lower", "_upper"))]
        rows = ([column, *(f"{table[column + end][0]:.3g}" for end in ("", "_lower", "_upper"))] for column in sds)
        print_table(["", "median", "from", "to"], rows)


def _show_transitions(fit: Any, name: str, at: dict[str, list[str]], k_plus: int | None, interval: float) -> None:
    from gpuhmm.answers.formatting import per_window, slope_rows

    if not fit.model.ordered:
        return
    table = fit.transitions(name, k_plus=k_plus, at=at)
    count = table["regimes"][0]
    if not 1 < count <= SHOWN_STATES:
        return
    driven = fit.model.transitions.covariates.columns
    states = list(map(str, table["to_state"][:count]))
    for first in range(0, len(table), count**2):
        part = table[first : first + count**2]
        setting = ", ".join(f"{column} = {part[f'at[{column}]'].iloc[0]}" for column in at) or "the covariates' means"
        show(f"\nTransitions{per_window(table)}{f', at {setting}' * bool(driven)}:")
        cells = part["prob"].map("{:.3f}".format).to_numpy().reshape(count, -1)
        print_table(["from", *(f"to {state}" for state in states)], zip(states, *cells.T, strict=True))
    if driven:
        show(f"\nSlopes on the log odds of a transition against staying, with {interval:.0%} intervals:")
        header, *slopes = slope_rows(fit.slopes(name, interval=interval))
        print_table(header, slopes)
