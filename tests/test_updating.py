"""An update holds the data that a fit of the whole does, loses nothing, and keeps what the user said."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, InputError
from gpuhmm.data import repeats
from tests.samples import regimes
from tests.test_released import RELEASED

pytestmark = pytest.mark.usefixtures("no_pilots")

QUIET = {"backend": "cpu", "progress": False}
ONE_DRAW = {"chains": 1, "warmup": 2, "draws": 1, "family": "gaussian"} | QUIET
SHORT = {"chains": 2, "warmup": 100, "draws": 100, "parameter_draws": 40} | QUIET
ROWS = 80


def two_levels(random, count):
    return random.normal(6.0 * (np.arange(count) // 25 % 2)).round(3)


def rows_of(name, count, first=0, **columns):
    values = two_levels(np.random.default_rng([zlib.crc32(repr((name, columns)).encode()), first]), count)
    return pd.DataFrame({"series": name, **columns, "t": first + np.arange(count), "value": values})


def assert_same_data(fit, other):
    for group, names in (("observed_data", None), ("constant_data", ("series", "sequence_name", "length"))):
        one, two = (own.tree.groups[group] for own in (fit, other))
        assert names or list(one) == list(two)
        for name in names or one:
            compare = np.testing.assert_allclose if one[name].values.dtype.kind == "f" else np.testing.assert_equal
            compare(one[name].values, two[name].values, err_msg=name)


def days(start, form, **options):
    return {"date": pd.date_range(start, periods=ROWS, **options).strftime(form)}


MONTHS = pd.date_range("1995-03-01", periods=ROWS, freq="MS")
HOURS = pd.date_range("2024-03-08", periods=ROWS, freq="h")
TIMES = {
    "none": {},
    "steps": {"t": np.arange(ROWS)},
    "decades": {"t": 1000 + 10 * np.arange(ROWS)},
    "fractions": {"time": 0.1 * np.arange(ROWS)},
    "iso": days("2024-01-01", "%Y-%m-%d"),
    "weekdays": days("2024-01-01", "%Y-%m-%d", freq="B"),
    "day first": days("2024-01-01", "%d/%m/%Y"),
    "month first": days("2024-01-01", "%m/%d/%Y"),
    "month first with dots": days("2024-01-01", "%m.%d.%Y"),
    "two-digit years": days("2045-11-01", "%d/%m/%y"),
    "compact": days("2024-01-01", "%Y%m%d"),
    "compact months": {"date": MONTHS.strftime("%Y%m")},
    "compact weeks": days("2023-06-05", "%G%V", freq="7D"),
    "spreadsheet days": {"date": 45_000 + np.arange(ROWS)},
    "short year": {"year": (50 + np.arange(ROWS)) % 100},
    "year and month": {"year": MONTHS.year, "month": MONTHS.month},
    "date and hour": {"date": HOURS.strftime("%Y-%m-%d"), "hour": HOURS.hour},
    "zoned hours": days("2024-03-08", "%Y-%m-%d %H:%M%z", freq="h", tz="America/New_York"),
    "zoned days": days("2024-02-01", "%Y-%m-%dT%H:%M%z", tz="Europe/Paris"),
}


def in_german(table):
    texts = (f"{value:,.1f}".removesuffix(".0").translate(str.maketrans(",.", ".,")) for value in table["value"])
    return table.assign(value=list(texts))


def save(table, name, form):
    path = Path(f"{name}.{form if form in ('xlsx', 'parquet') else 'csv'}")
    if form == "frame":
        return table.reset_index(drop=True)
    if form in ("xlsx", "parquet"):
        (table.to_excel if form == "xlsx" else table.to_parquet)(path, index=False)
    elif form == "tabs":
        in_german(table).to_csv(path, index=False, sep="\t")
    else:
        table.to_csv(path, index=False, **{"sep": ";", "decimal": ","} if form == "semicolons" else {})
    return path


FORMS = ("commas", "semicolons", "tabs", "xlsx", "parquet", "frame")


@pytest.mark.parametrize("times", TIMES)
def test_any_split_in_any_form_holds_the_data_of_the_whole(times, run):
    random = np.random.default_rng(zlib.crc32(times.encode()))
    for trial in range(6):
        names = [[], ["b", "c", "a"], ["b", "c", "a"]][trial % 3]
        table = pd.concat(pd.DataFrame({"series": name, "place": range(ROWS), **TIMES[times]}) for name in names or "x")
        table = table.assign(
            value=random.normal(1500, 100, len(table)).round(1), sky=random.choice(["sun", "rain"], len(table))
        )
        table["value"] = np.where(
            table["place"] > ROWS - 4, table["value"].round(), table["value"]
        )  # 1.275 then shows no decimal mark
        table = table.reset_index(drop=True)
        table = table[(table["place"] % 17 != 16) | (times == "none")].drop(columns=[] if names else "series")
        cut = random.choice([28, ROWS - 3, ROWS - 1, random.integers(30, ROWS)])
        old = (table["place"] < cut) & (table.get("series", "x") != "a")
        again = random.random() < 0.25
        options = ONE_DRAW | {"pooled": trial % 3 == 2, "covariate": "sky"}
        table = table.drop(columns="place")
        forms = random.choice(FORMS, 2)
        forms[1] = forms[0] if trial < 3 or forms[1] == "tabs" else forms[1]
        fit = gpuhmm.fit(save(table[old], "old", forms[0]), **options)
        updated = fit.update(save(table if again else table[~old], "new", forms[1]), **QUIET)
        whole = gpuhmm.fit(save(table, "whole", forms[0]), **options)
        if times == "two-digit years":  # the old rows alone end by 2045, and the whole table can't
            assert np.ptp(updated.states()["time"]) == np.ptp(whole.states()["time"])
        else:
            assert_same_data(updated, whole)


@pytest.mark.parametrize("timed", [False, True])
def test_a_wide_table_is_split_anywhere(timed):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(60, 4)), columns=list("abcd")).assign(**{"t": range(60)} if timed else {})
    table.loc[:39, "b"] = table.loc[45:, "c"] = table.loc[28:32, "d"] = np.nan
    table.loc[17:22, list("abcd")] = np.nan
    whole = gpuhmm.fit(table, wide=True, **ONE_DRAW)
    for cut in (20, 30, 50, 59):
        fit = gpuhmm.fit(table[:cut], wide=True, **ONE_DRAW)
        assert_same_data(fit.update(table[cut:], **QUIET), whole)
        assert_same_data(fit.update(table, **QUIET), whole)


def test_daily_stamps_may_come_back_in_another_zone():
    local = rows_of("a", 60).assign(t=pd.date_range("2024-02-20", periods=60, tz="Europe/Berlin"))
    fit = gpuhmm.fit(local[:30], **ONE_DRAW)
    assert_same_data(
        fit.update(local.assign(t=local["t"].dt.tz_convert("UTC")), **QUIET), gpuhmm.fit(local, **ONE_DRAW)
    )


def test_objects_with_no_times_are_followed_on():
    import xarray

    values = np.random.default_rng(0).normal(size=(60, 2))
    for make, options in (
        (lambda rows: xarray.DataArray(rows, dims=("time", "station")), {}),
        (lambda rows: {"y": rows[:, 0], "x": rows[:, 1]}, {"value": "y"}),
        (lambda rows: list(rows.T), {}),
    ):
        fit, whole = (gpuhmm.fit(make(rows), **ONE_DRAW | options) for rows in (values[:40], values))
        assert_same_data(fit.update(make(values[40:]), **QUIET), whole)
    with pytest.raises(InputError, match="--follows says"):
        gpuhmm.fit(rows_of("a", 40), **ONE_DRAW).update(rows_of("a", 40)[::-1].assign(t=range(40)), follows=True)


def test_the_time_step_is_found_again_from_all_the_rows():
    table = rows_of("a", 40).assign(t=lambda rows: 2 * rows["t"])
    assert_same_data(gpuhmm.fit(table[:3], **ONE_DRAW).update(table[3:], **QUIET), gpuhmm.fit(table, **ONE_DRAW))


@pytest.mark.parametrize("pooled", [False, True])
def test_another_name_is_another_series_or_sequence(pooled):
    options = ONE_DRAW | {"pooled": pooled}
    for old, new in (
        (rows_of("north", 60), rows_of("south", 40)),
        (rows_of("north", 60), rows_of("series", 40)),
        (rows_of("north", 60, sequence=1), rows_of("north", 40, sequence=0)),
        (pd.concat(rows_of(name, 50, sequence="1/2") for name in ("ann", "bob")), rows_of("ann", 50, sequence="3/4")),
    ):
        assert_same_data(gpuhmm.fit(old, **options).update(new, **QUIET), gpuhmm.fit(pd.concat([old, new]), **options))


def test_a_subject_that_was_alone_in_the_fit_is_told_from_another():
    ann, later, bob = (
        rows_of(*given).rename(columns={"series": "subject"}) for given in (("ann", 50), ("ann", 9, 50), ("bob", 30))
    )
    fit = gpuhmm.fit(ann, **ONE_DRAW)
    assert "ann" not in str(fit.tree.attributes)
    both = fit.update(bob, **QUIET)
    assert both.update(later, **QUIET).states()["series"].value_counts().to_dict() == {"ann": 59, "bob": 30}
    assert both.score(later)["log_likelihood"].notna().all()
    assert fit.update(later.assign(subject="ANN"), **QUIET).series == ["series"]
    scores = [
        fit.score(rows[:1])["log_likelihood"].item() for rows in (later, later.assign(subject="bob"), later.assign(t=0))
    ]
    assert scores[0] != scores[1] == scores[2]
    assert_same_data(fit.update(pd.concat([later, bob]), **QUIET), gpuhmm.fit(pd.concat([ann, later, bob]), **ONE_DRAW))


def test_what_is_ambiguous_is_refused():
    north, south = rows_of("north", 50), rows_of("south", 50)
    hours = north.assign(t=pd.date_range("2024-01-01", periods=50, freq="h", tz="Asia/Tokyo"))
    unzoned = hours.assign(t=hours["t"].dt.tz_localize(None))
    trials = pd.concat(rows_of("north", 20, sequence=name) for name in "ab")
    cities = [one.rename(columns={"series": "city"}) for one in (north, south)]
    for old, new, message in (
        (pd.concat([north, south]), north.drop(columns="series"), "which series"),
        (north.drop(columns="series"), south, "may be another"),
        (*cities, "its 'city' is not the fit's"),
        (trials, north, "several sequences"),
        (north, north["value"].to_numpy(), "needs times"),
        (north, pd.concat([north, north[-1:]]), "same time"),
        (north, [north, south.assign(series="north")], "two files or tables differ"),
        (hours, unzoned[-1:], "no time zone"),
        (unzoned, hours[-1:], "has a time zone"),
        ([north[["t", "value"]]] * 2, [south[["t", "value"]]], "only places for names"),
        ([north[["t", "value"]]] * 2, [south[["t", "value"]]] * 2, "only its place"),
        ((north["value"], [25, 25]), (south["value"], [25, 25]), "may be new sequences"),
        (np.zeros(30), np.zeros(40), "perhaps by chance"),
    ):
        with pytest.raises(InputError, match=message):
            gpuhmm.fit(old, **ONE_DRAW).update(new, **QUIET)
    assert_same_data(
        gpuhmm.fit(cities[0], **ONE_DRAW).update(cities[1], replaces=True, **QUIET), gpuhmm.fit(cities[1], **ONE_DRAW)
    )


def samples(random, count):
    path = regimes(random, count, 2, 0.03)
    return {
        "measurements": random.normal(4.0 * path),
        "rounded": random.normal(4.0 * path).round(),
        "counts": random.poisson(0.1 + 8 * path),
        "zeros and ones": random.random(count) < 0.1 + 0.8 * path,
        "a smooth season": np.sin(np.arange(count) * np.pi / 10) + random.normal(0, 0.01, count),
    }


def test_a_copy_with_no_times_is_told_from_later_rows():
    least = np.log(repeats.ODDS)
    for seed in range(40):
        random = np.random.default_rng(seed)
        for kind, values in samples(random, 800).items():
            values = values.astype(float)[:, None]
            corrected = values[:450].copy()
            corrected[random.integers(400, size=3)] += 1
            copies = (
                corrected,
                np.delete(values[:450], 300, axis=0),
                values[100:500],
                values[:450].astype(np.float32).round(2),
            )
            assert all(repeats.log_odds_of_copy(values[:400], copy.astype(float)) > least for copy in copies), kind
            assert repeats.log_odds_of_copy(values[:400], values[400:]) < least, kind


def test_a_corrected_file_with_no_times_needs_a_word(run):
    table = rows_of("a", 120)[["value"]]
    table[:100].to_csv("old.csv", index=False)
    table.loc[40, "value"] += 0.5
    table.to_csv("all.csv", index=False)
    run("fit old.csv -o run.nc --family gaussian --warmup 5 --draws 5")
    assert "--replaces" in run("update run.nc all.csv -o new.nc", code=2).err
    assert "Rows added: 20. Rows replaced: 1." in run("update run.nc all.csv -o new.nc --replaces").err
    np.testing.assert_array_equal(gpuhmm.load("new.nc").states()["value"], table["value"])
    assert "Rows added: 120. Rows replaced: 0." in run("update run.nc all.csv -o twice.nc --follows").err


def test_years_that_only_numbered_the_rows_place_new_ones():
    table = rows_of("a", 60, 1900).rename(columns={"t": "year"})[["year", "value"]]
    fit = gpuhmm.fit(table[:50], value="value", **ONE_DRAW)
    assert fit.update(table[53:], **QUIET).states()["value"].isna().tolist() == [False] * 50 + [True] * 3 + [False] * 7
    with pytest.raises(InputError, match="--replaces"):
        fit.update(table[20:21].assign(value=9.0), **QUIET)


@pytest.mark.parametrize("names", [[], ["north"], ["north", "south"]])
def test_monthly_files_and_sheets_are_rows_of_the_same_series(names, run):
    table = pd.concat(rows_of(name, 90) for name in names or "x").drop(columns=[] if names else "series")
    months = {"jan": table[table["t"] < 30], "feb": table[table["t"].between(30, 60)], "mar": table[table["t"] >= 60]}
    files = [
        save(rows, name, form) for (name, rows), form in zip(months.items(), FORMS[::-2][1:] + ("commas",), strict=True)
    ]
    fit, whole = gpuhmm.fit(files[0], **ONE_DRAW), gpuhmm.fit(table, **ONE_DRAW)
    assert_same_data(fit.update(files[1:], **QUIET), whole)
    with pd.ExcelWriter("book.xlsx") as book:
        for name, rows in months.items():
            rows.to_excel(book, sheet_name=name, index=False)
    assert_same_data(fit.update("book.xlsx", **QUIET), whole)


def test_one_file_updates_the_series_of_its_name(run):
    tables = {name: rows_of(name, 60).drop(columns="series") for name in ("north", "south")}
    fit = gpuhmm.fit([save(table[:50], name, "commas") for name, table in tables.items()], **ONE_DRAW)
    later = save(tables["south"][50:], "south", "semicolons")
    assert fit.update(later, **QUIET).states()["series"].value_counts().to_dict() == {"south": 60, "north": 50}
    assert fit.score(later)["series"].tolist() == ["south"]


def test_a_stated_format_gives_way_to_a_workbook_and_a_workbook_settles_no_mark(run):
    table = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=12), "value": 1.125 + np.arange(12)})
    table[:10].to_csv("old.csv", index=False, sep="\t", decimal=",", date_format="%d/%m/%Y")
    whole = gpuhmm.fit(table, **ONE_DRAW)
    for form in ("day-first", "%d/%m/%Y"):
        fit = gpuhmm.fit("old.csv", decimal=",", date_format=form, **ONE_DRAW)
        for saved in ("xlsx", "commas"):
            assert_same_data(fit.update(save(table[10:], "new", saved), **QUIET), whole)
    fit = gpuhmm.fit(save(table[:10], "old", "xlsx"), **ONE_DRAW)
    assert fit.decode(save(table[10:], "new", "semicolons"))["value"].tolist() == [11.125, 12.125]


def test_an_empty_cell_or_an_absent_column_erases_nothing(capsys):
    table = rows_of("a", 120).assign(other=lambda rows: rows["value"][::-1].to_numpy())
    table["label"] = pd.Series(np.where(table["t"] // 25 % 2, "high", "low")).where(table["t"] % 5 == 0)
    options = ONE_DRAW | {"known": "label", "value": ["value", "other"]}
    fit, whole = (gpuhmm.fit(rows, FiniteHMM(states=2), **options) for rows in (table[:100], table))
    blanked = table.assign(label=table["label"].where(table["t"] >= 100), other=table["other"].where(table["t"] > 9))
    assert_same_data(fit.update(blanked, **QUIET), whole)
    unlabelled = table.assign(label=table["label"].where(table["t"] < 100))
    assert_same_data(
        fit.update(table.drop(columns="label"), **QUIET), gpuhmm.fit(unlabelled, FiniteHMM(states=2), **options)
    )
    labelled = fit.update(table[11:12].assign(value=np.nan, label="High"))
    assert "filled in: 1." in capsys.readouterr().err
    assert labelled.states()["state"][11] == "high"


def test_a_stray_spelling_is_no_level(run):
    table = rows_of("north", 100).assign(sky=["sun", "rain"] * 50)
    stray = table.assign(sky=table["sky"].mask(table["t"] == 98, "SUN"))
    whole = gpuhmm.fit(table, covariate="sky", **ONE_DRAW)
    assert_same_data(gpuhmm.fit(stray, covariate="sky", **ONE_DRAW), whole)
    fit = gpuhmm.fit(table[:98], covariate="sky", **ONE_DRAW)
    assert_same_data(fit.update(stray[98:].assign(series="North"), **QUIET), whole)
    assert (
        "'SUN' is taken as 'sun'"
        in run(f"fit {save(stray, 'stray', 'commas')} -o run.nc --covariate sky --draws 1").err
    )
    genotypes = table.assign(sky=["AA", "Aa", "aa", "Aa"] * 25)
    assert len(gpuhmm.fit(genotypes, covariate="sky", **ONE_DRAW).stored.labels("covariate")) == 3


@pytest.mark.parametrize("model", [None, FiniteHMM(states=2)])
@pytest.mark.pilots
def test_names_survive_a_price_that_moves_on(model):
    wild = np.append(np.repeat([1, 0, 0], 100), np.repeat([0, 0, 1], 200))
    table = pd.DataFrame({"t": range(900), "price": np.cumsum(np.random.default_rng(0).normal(0.5, 1 + 4 * wild))})
    fit = gpuhmm.fit(table[:300], model, **QUIET)
    fit = fit.with_names(["calm", "wild"][:: 1 if fit.regimes()["spread"].is_monotonic_increasing else -1])
    assert (fit.update(table[300:], **QUIET).states()["state"] == np.where(wild, "wild", "calm")).mean() > 0.95


def test_the_rule_for_regimes_is_saved_and_passed_on(run):
    path = np.arange(360) // 30 % 3
    table = pd.DataFrame({"t": range(360), "y": np.random.default_rng(0).normal(np.array([0, 5, 15])[path])})
    fit = gpuhmm.fit(table[:300], **SHORT)
    coarse = fit.with_regimes(regime_count=2)
    coarse.save("coarse.nc")
    pd.testing.assert_frame_equal(gpuhmm.load("coarse.nc").regimes(), coarse.regimes())
    coarse.with_names(["low", "high"]).save("named.nc")
    named = gpuhmm.load("named.nc")
    assert named.update(table[300:], **QUIET).regimes()["state"].tolist() == ["low", "high"]
    assert len(coarse.update(table[300:], **QUIET).regimes()) == len(coarse.update(table[:300], **QUIET).regimes()) == 2
    assert len(named.with_regimes().regimes()) == len(fit.regimes()) == 3


def test_names_survive_a_larger_budget(run, data_file):
    line = "fit data.csv -o run.nc --family gaussian --parameter-draws 20 --backend cpu --max-sweeps"
    run(f"{line} 1500", code=1)
    run("name run.nc 0=first")
    run(f"{line} 3000", code=1)
    assert (
        gpuhmm.load("run.nc").regimes().query("series in ['s0', 's2']").groupby("series")["state"].first() == "first"
    ).all()


def assert_same_draws(fit, other, name):
    for quantity, draws in fit.posterior.items():
        np.testing.assert_array_equal(
            draws[..., fit.series.index(name)], other.posterior[quantity][..., other.series.index(name)]
        )
    for answer in ("regimes", "summary"):
        pd.testing.assert_frame_equal(getattr(fit, answer)(name), getattr(other, answer)(name))
    np.testing.assert_array_equal(fit.states(name)["prob"], other.states(name)["prob"])


@pytest.mark.parametrize("output", [None, "run2.nc"])
def test_series_with_no_new_rows_keep_their_draws_whatever_families_come(output, run, monkeypatch):
    from gpuhmm.engine.sampling.run import Run

    old = pd.concat(rows_of(name, 100) for name in "bcd")
    counts = rows_of("a", 100).assign(value=np.random.default_rng(0).poisson(2, 100))
    fit = gpuhmm.fit(old, **QUIET).with_names(["low", "high"])
    sampled, advance = set(), Run.advance
    monkeypatch.setattr(
        Run, "advance", lambda own, *rest: sampled.update(own.piece.dataset.names) or advance(own, *rest)
    )
    updated = fit.update(pd.concat([old, rows_of("c", 5, 100), counts]), output=output, **QUIET)
    assert sampled == {"a", "c"}
    assert updated.summary()["family"].tolist() == ["negative_binomial", *["gaussian"] * 3]
    assert set(updated.states(["b", "c", "d"])["state"]) == {"low", "high"}
    for name in "bd":
        assert_same_draws(fit, updated, name)
    assert_same_draws(updated, updated.update(counts, **QUIET), "c")


def test_a_kept_series_has_its_own_symbols_among_new_ones():
    random = np.random.default_rng(0)
    fit = gpuhmm.fit({name: random.choice(list("bd"), 60) for name in ("x", "y")}, **SHORT)
    updated = fit.update({"x": [], "y": list("acac")}, **QUIET)
    assert len(updated.states("y")) == 64
    pd.testing.assert_frame_equal(updated.regimes("x")[fit.regimes("x").columns], fit.regimes("x"))


def test_a_new_level_of_a_covariate_samples_every_series_again():
    old = pd.concat(rows_of(name, 60).assign(sky=["rain", "sun"] * 30) for name in "ab")
    fit = gpuhmm.fit(old, FiniteHMM(Gaussian(covariate="sky"), states=2), **SHORT)
    assert "slope[sky=rain]" in fit.update(rows_of("a", 5, 60, sky="fog"), **QUIET).regimes("b")


@pytest.mark.parametrize(("name", "data"), [("auto", "mixed"), ("pooled-offsets", "members"), ("product", "track")])
def test_a_released_result_with_its_own_data_again_is_unchanged(name, data):
    fit = gpuhmm.load(RELEASED / f"7432e97/{name}.nc")
    updated = fit.update(RELEASED / f"7432e97/{data}.csv", **QUIET)
    assert_same_data(updated, fit)
    assert_same_draws(updated, fit, fit.series[0])


def test_a_symbol_that_was_never_seen_gets_no_score(capsys):
    symbols = np.where(np.random.default_rng(0).random(200) < np.repeat([0.1, 0.9], 100), 1, 0)
    for values, other in ((np.array(["a", "b"])[symbols], "c"), (symbols, 7)):
        fit = gpuhmm.fit(pd.DataFrame({"t": range(200), "y": values}), **SHORT)
        new = pd.DataFrame({"t": range(200, 205), "y": [*values[:2], other, *values[:2]]})
        scores, gapped = (fit.score(rows, by="step")["log_likelihood"] for rows in (new, new.drop(2)))
        assert scores.isna().tolist() == [False, False, True, False, False]
        np.testing.assert_allclose(scores.fillna(0), gapped)
        assert f"such as '{other}'" in capsys.readouterr().err
        assert fit.score(new)["observations"].item() == 4
        assert fit.decode(new)["value"][2] == other
        assert len(fit.forecast(2, data=new))


def test_another_series_doesnt_follow_on_from_the_fitted_one():
    fit = gpuhmm.fit(rows_of("north", 200), **SHORT)
    later = rows_of("north", 1, 200).assign(value=6.0)
    scores = [
        fit.score(rows)["log_likelihood"].item() for rows in (later, later.assign(series="south"), later.assign(t=0))
    ]
    assert scores[0] > scores[1] == scores[2]
