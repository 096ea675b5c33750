"""Late entry, successive intervals, competing events, and each stratum's own baseline."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import cohort, split_intervals
from statsmodels.duration.hazard_regression import PHReg

import robust_priors as rp
from robust_priors import InputError, PriorCox

X, y = cohort(150)
WORDS = np.array(["alive", "relapse", "death"])[y[:, 2].astype(int)]


def unpenalised(**settings):
    return PriorCox("zero", theta=0, **{"event": 1} | settings)


def by_the_docstring(model, X, horizon, stratum=0, entry=0.0):
    eta, baseline = X @ np.array([model.coef_, *model.competing_coef_]).T, model.baseline_
    own = slice(*baseline.starts[stratum : stratum + 2])
    jumps, survival, risk = (
        np.diff(np.exp(baseline.log_hazards[:, own]), prepend=0),
        1.0,
        0 * X[:, 0],
    )
    for jump in jumps.T[(baseline.times[own] > entry) & (baseline.times[own] <= horizon)]:
        gain = np.exp(eta) * jump
        fall = survival * -np.expm1(-gain.sum(axis=1))
        risk, survival = risk + fall * gain[:, 0] / gain.sum(axis=1), survival - fall
    return risk


def test_each_cause_has_the_coefficients_of_statsmodels():
    model = unpenalised().fit(X, y)
    for status, coef in enumerate([model.coef_, *model.competing_coef_], 1):
        peer = PHReg(y[:, 1], X, y[:, 2] == status, entry=y[:, 0]).fit()
        assert_allclose(coef, peer.params, atol=1e-6)


@pytest.mark.parametrize("prior", ["zero", "tallying", "correlation", [0.5, 0.1]], ids=str)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_cutting_the_follow_up_into_intervals_changes_nothing(prior, l1_ratio):
    halves, cut, patients = split_intervals(X, y)
    model = PriorCox(prior, theta=5, l1_ratio=l1_ratio, event=1, censored=[0, 2], standardize=False)
    whole = model.fit(X, y).predict_risk(X, [1, 2])
    assert_allclose(model.fit(halves, cut, groups=patients).predict_risk(X, [1, 2]), whole, 1e-4)


def test_rows_that_plainly_chain_are_one_patient(caplog):
    halves, cut, patients = split_intervals(X, y)
    model = PriorCox(event=1, censored=[0, 2])
    expected = model.fit(halves, cut, groups=patients).coef_
    assert_array_equal(model.fit(halves, cut).coef_, expected)
    assert any("intervals of 150 patients" in notice for notice in model.notices_)
    halves, cut, _ = split_intervals(*cohort(150, late=False))
    order = np.random.default_rng(0).permutation(300)
    model.fit(halves[order], cut[order])
    assert "If they are successive intervals, name the patients in groups" in caplog.text


def test_incidences_and_survival_sum_to_one():
    first, second = (unpenalised(event=k).fit(X, y) for k in (1, 2))
    for entry in (None, y[:, 0]):
        parts = [first.predict_risk, second.predict_risk, first.predict_survival]
        assert_allclose(sum(part(X, [0, 0.5, 3], entry=entry) for part in parts), 1)


@pytest.mark.parametrize(("n", "tolerance"), [(150, 1e-12), (4000, 1e-6)], ids=["steps", "blocks"])
@pytest.mark.parametrize("entry", [0.0, 0.4, 1.5])
def test_risks_follow_from_the_attributes(n, tolerance, entry):
    X, y = cohort(n)
    model, some = unpenalised().fit(X, y, strata=np.arange(n) % 2), 2 * X[:40]
    for stratum in (0, 1):
        risks = model.predict_risk(some, [2, 0.7], strata=[stratum] * 40, entry=entry)
        expected = [by_the_docstring(model, some, time, stratum, entry) for time in (2, 0.7)]
        assert_allclose(risks.T, expected, atol=tolerance, rtol=0)


def test_the_prior_and_the_offset_speak_of_the_event_alone():
    model = PriorCox([2.0, 0.0], theta=np.inf, event=1).fit(X, y, offset=X[:, 1])
    assert_allclose(model.competing_coef_[0], PriorCox(event=2, censored=[0, 1]).fit(X, y).coef_)


def test_competing_events_keep_their_curves_and_gaps_in_a_file(tmp_path):
    gaps = np.where(np.arange(300).reshape(150, 2) % 17, X, np.nan)
    model = PriorCox("zero", theta=1, smooth=True, missing="impute", event="relapse", cv=2)
    model.fit(gaps, (y[:, 0], y[:, 1], WORDS))
    rp.save(model, path := tmp_path / "model.json")
    assert model.competing_curves_[0] is not None
    assert_array_equal(rp.load(path).predict_risk(gaps, [2]), model.predict_risk(gaps, [2]))
    document = json.loads(path.read_text())
    document["fitted"]["baseline_"]["Baseline"]["times"]["floats"].reverse()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="times should rise"):
        rp.load(path)


def test_a_sparse_table_gives_the_same_risks():
    sparse = scipy.sparse.csr_array(X)
    expected = unpenalised().fit(X, y).predict_risk(X, [2])
    assert_allclose(unpenalised().fit(sparse, y).predict_risk(sparse, [2]), expected, atol=1e-7)


def test_a_cause_of_one_event_breaks_no_fit_and_no_fold():
    rare = np.column_stack([y[:, :2], np.append(3, y[1:, 2])])
    model = unpenalised().fit(X, rare)
    assert (model.competing_, model.competing_coef_[1].tolist()) == ([2, 3], [0, 0])
    assert rp.hold_out(model, X, rare).metrics.notna().all(axis=None)


def test_every_form_of_y_gives_one_model():
    expected = unpenalised().fit(X, y).predict_risk(X, [2])
    frame = pd.DataFrame({"from": y[:, 0], "to": y[:, 1], "state": WORDS})
    days = frame.assign(**{name: pd.to_timedelta(frame[name], "D") for name in ("from", "to")})
    for given in (
        frame.astype({"state": "category"}),
        frame.to_records(index=False),
        frame.to_numpy().tolist(),
        pl.DataFrame(frame.to_dict("list")),
        days,
        days.to_numpy(),
    ):
        model = unpenalised(event="relapse").fit(X, given)
        assert_allclose(model.predict_risk(X, pd.Timedelta(hours=48)), expected)
        assert (model.event_, model.censored_, model.competing_) == (
            "relapse",
            ["alive"],
            ["death"],
        )
    sentence = "'relapse' as the event; 'alive' as censored; 'death' as competing"
    assert any(sentence in notice for notice in model.notices_)


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        (y, {}, "Name the one of interest in event"),
        (y + np.array([0, 0, 1]), {"event": 2}, "Name those that are no event in censored"),
        (y, {"event": 7}, "event is 7, but the statuses are '0', '1', '2'"),
        (y, {"event": 1, "censored": [0, 1]}, "both the event and censored"),
        (y[:, [1, 0, 2]], {"event": 1}, "must come after its entry, but row 0"),
        (y[:, [2, 1]], {}, "last column has 150 different values"),
        (pd.DataFrame({"t": y[:, 1], "censored": y[:, 2] == 0}), {}, "By its name, 'censored'"),
        ((pd.date_range("2020", periods=150), y[:, 2] > 0), {}, "holds dates"),
        ((y[:, 1], np.where(y[:, 2] == 2, None, WORDS)), {}, "no status"),
    ],
)
def test_what_cannot_be_told_is_asked(given, settings, message):
    with pytest.raises(InputError, match=message):
        PriorCox(**settings).fit(X, given)


@pytest.mark.parametrize("model", [PriorCox(), rp.PriorRegressor(), rp.PriorClassifier()], ids=str)
def test_a_missing_duration_is_an_error(model):
    days = pd.Series(pd.to_timedelta(np.where(np.arange(150) == 3, np.nan, y[:, 2]), "D"))
    given = pd.DataFrame({"t": days, "s": 1}) if isinstance(model, PriorCox) else days
    for form in (given, given.to_numpy(), given.to_numpy().tolist() if given.ndim > 1 else [*days]):
        with pytest.raises(InputError, match="NaT in row 3"):
            model.fit(X, form)


def test_whole_years_give_the_observed_risks():
    years = np.ceil(np.random.default_rng(0).exponential(2, 2000))
    model = PriorCox("zero", theta=np.inf).fit(X.repeat(14, 0)[:2000], (years, years > 0))
    observed = (years[:, None] <= [1, 2, 3]).mean(axis=0)
    assert_allclose(model.predict_risk(X[:1], [1, 2, 3])[0], observed, atol=1e-3)


def test_a_stratum_has_no_risk_past_its_own_follow_up(caplog):
    sites, short = np.array(["brief", "long"])[np.arange(150) % 2], y[:, 1:].copy()
    short[::2] = np.where(short[::2, :1] > 1, [1, 0], short[::2])
    model = unpenalised().fit(X, short, strata=sites)
    with pytest.raises(InputError, match="stratum 'brief', whose last follow-up is 1,"):
        model.predict_risk(X, [2], strata=sites)
    risks = model.predict_risk(X, [1, 2], strata=sites, beyond="nan")
    assert_array_equal(np.isnan(risks), np.outer(sites == "brief", [False, True]))
    found = rp.validate(model, X, short, 2, strata=sites).metrics.loc["brier"]
    alone = rp.validate(model, X[1::2], short[1::2], 2, strata=sites[1::2]).metrics.loc["brier"]
    assert_allclose(found, alone)
    assert "The follow-up of 'brief' ends before the horizon 2" in caplog.text
    assert rp.hold_out(model, X, short, horizon=2, strata=sites).metrics.notna().all(axis=None)


def test_matched_pairs_take_room_in_proportion_to_their_rows(tmp_path):
    X, y = cohort(4000, late=False)
    model = unpenalised(censored=[0, 2]).fit(X, y, strata=np.arange(4000) // 2)
    rp.save(model, tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 50 * 4000


@pytest.mark.parametrize("theta", [0, 300, np.inf])
def test_shrinkage_raises_no_alarm_about_proportional_hazards(theta):
    X, y = cohort(1500)
    exact = rp.proportional_hazards(unpenalised().fit(X, y), X, y)
    model = PriorCox("zero", theta=theta, event=1, censored=[0, 2]).fit(X, y)
    assert_allclose(rp.proportional_hazards(model, X, y)["p"], exact["p"], atol=0.03)
    assert not any("proportional" in notice for notice in model.notices_)


def test_crossing_hazards_are_named():
    rng, arm = np.random.default_rng(0), np.array(["a", "b", "c"] * 100)
    table = pd.DataFrame({"age": rng.normal(size=300), "arm": arm, "same": 1.0})
    times = rng.weibull(np.where(arm == "c", 0.6, 2)), np.ones(300)
    model = PriorCox().fit(table, times)
    tests = rp.proportional_hazards(model, table, times)
    assert tests["df"].to_dict() == {"age": 1, "arm": 2, "same": 0}
    assert "The hazards of 'arm' are not" in " ".join(model.notices_)
    wide = table.join(pd.DataFrame(rng.normal(size=(300, 120))).add_prefix("x"))
    tests = rp.proportional_hazards(PriorCox("zero", theta=300).fit(wide, times), wide, times)
    assert tests.index[tests["p"] < 1e-4].tolist() == ["arm"]


def test_new_rows_that_are_coded_otherwise_are_not_read_by_the_old_codes(caplog):
    time, ended = y[:, 1], 1 * (y[:, 2] == 1)
    model = PriorCox("zero", theta=1).fit(X, (time, ended))
    with pytest.raises(InputError, match="Name the one of interest"):
        model.score(X, (time, ended + 1))
    with pytest.raises(InputError, match="By its name"):
        model.score(X, pd.DataFrame({"time": time, "censored": 1 - ended}))
    assert model.score(X, y[:, 1:]) == model.score(X, (time, ended))
    assert "'2' as competing" in caplog.text
    words = np.where(ended, "dead", "alive")
    assert model.score(X, (time, words)) == model.score(X, (time, ended))


def test_censored_may_be_a_set_and_must_name_a_status():
    assert unpenalised(event="relapse", censored={"alive"}).fit(X, (y[:, 1], WORDS)).censored_
    with pytest.raises(InputError, match="censored is 'alvie'"):
        unpenalised(event="relapse", censored="alvie").fit(X, (y[:, 1], WORDS))


@pytest.mark.parametrize(
    "status", ["Died, relapse-free", "Disease-free death", "Alive with relapse"]
)
def test_a_status_that_speaks_of_an_event_and_of_none_is_asked_about(status):
    with pytest.raises(InputError, match="may be censoring or an event"):
        unpenalised(event="relapse").fit(X, (y[:, 1], np.where(WORDS == "death", status, WORDS)))


@pytest.mark.parametrize("arguments", [{"entry": X}, {"entry": -1}, {"times": ["soon"]}])
def test_risks_refuse_what_is_no_time(arguments):
    with pytest.raises(InputError):
        unpenalised().fit(X, y).predict_risk(X, **{"times": [1]} | arguments)


def test_intervals_that_centres_cannot_link_are_pointed_out():
    rows, halves, patient = split_intervals(X, y * [0, 1, 1])
    order = np.arange(len(rows)).reshape(-1, 2).T.ravel()

    def notices(ends, groups):
        return " ".join(unpenalised().fit(rows[order], ends[order], groups=groups[order]).notices_)

    assert "a patient of its own" in notices(halves, patient % 5)
    assert "a patient of its own" not in notices(halves, patient)
    halves[::2, 2] = 1
    assert "a patient of its own" not in notices(halves, patient)
