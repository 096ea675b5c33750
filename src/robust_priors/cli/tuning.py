"""The flags of `fit` that choose the estimator and set its arguments."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from robust_priors._messages import InputError
from robust_priors.cli.options import Names, Seed, Switch, assignments
from robust_priors.tables.names import match_name, name_key

if TYPE_CHECKING:
    from robust_priors.cli.training import PreparedTable


@Parameter(name="*", group=Group("The estimator", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The estimator's other arguments.

    Parameters
    ----------
    smooth
        Let these numeric columns follow curves; alone, all of them.
    interactions
        Let these pairs of columns interact, each as A:B; alone, all that the data support.
    theta
        The penalty's strength, from 0 to inf. By default, a grid scaled to the data.
    l1_ratio
        0 is ridge, 1 the lasso, and anything between an elastic net.
    select
        How the candidates become one model. By default their average, or with an L1 term the best.
    bounds
        Hard limits on coefficients, as COLUMN=LOWER:UPPER, or LOWER:UPPER for all. Either
        end may be left empty.
    cv
        The number of folds (10; fewer on a large table).
    penalty_factor
        Multiply a column's penalty, as COLUMN=FACTOR; 0 leaves it unpenalised.
    class_weight
        Give the classes equal total weight.
    fit_intercept
        Fit an intercept.
    standardize
        Penalise coefficients in standard deviations of their columns.
    tol
        The solver's tolerance.
    max_iter
        The most solver steps at each theta.
    n_jobs
        Threads for the folds or chains.
    random_state
        Seeds the folds, or the sampler.
    bayes
        Fit a Bayesian model, which gives intervals.
    shrinkage
        The Bayesian model's kind (ridge).
    draws
        Its draws in each chain (1000).
    chains
        Its chains (4).
    """

    smooth: Names = None
    interactions: Names = None
    theta: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None
    l1_ratio: float | None = None
    select: Literal["average", "min", "1se"] | None = None
    bounds: Names = None
    cv: int | None = None
    penalty_factor: Names = None
    class_weight: Literal["balanced"] | None = None
    fit_intercept: bool = True
    standardize: bool = True
    tol: float | None = None
    max_iter: int | None = None
    n_jobs: int | None = None
    random_state: Seed = 0
    bayes: Switch = False
    shrinkage: Literal["ridge", "lasso", "horseshoe"] | None = None
    draws: int | None = None
    chains: int | None = None

    @property
    def named(self) -> list[str]:
        """The columns and levels that these flags speak of."""
        return [*assignments("--penalty-factor", self.penalty_factor), *self._named_bounds]

    @property
    def _named_bounds(self) -> dict[str, str]:
        return assignments("--bounds", [entry for entry in self.bounds or () if "=" in entry])

    def estimator(self, training: "PreparedTable", row_flags: list[str]) -> Any:
        """Return the unfitted estimator that these flags and the table ask for.

        `row_flags` are the flags about roles that were given.
        """
        from robust_priors import BayesianClassifier, BayesianRegressor
        from robust_priors.evaluation.lineup import estimator_for

        family = training.data.outcome.family
        model = estimator_for(family)()
        if self.bayes:
            bayesian = {"gaussian": BayesianRegressor, "nominal": BayesianClassifier}
            if family not in bayesian:
                raise InputError(f"A model of the {family} family cannot be combined with --bayes.")
            model = bayesian[family]()
        given = vars(self) | training.settings | {"prior": training.prior}
        given = {key: value for key, value in given.items() if value is not None and key != "bayes"}
        accepted = model.get_params().keys()
        # A Cox model has no intercept, so the flag's default means nothing to it.
        misfits = given.keys() - accepted - {"fit_intercept", "weight_kind"}
        for key in [*misfits, *(row_flags if self.bayes else ())]:
            raise InputError(f"--{key.replace('_', '-')} {self._misfit(key)}.")
        given |= self._parsed(training)
        if self.bayes and given.get("prior", "auto") == "auto":
            given["prior"] = "tallying" if training.settings["directions"] else "zero"
        return model.set_params(**{key: given[key] for key in given.keys() & accepted})

    def _misfit(self, key: str) -> str:
        if self.bayes:
            return "cannot be combined with --bayes"
        return (
            "is for classification, but this is a regression"
            if key == "class_weight"
            else "needs --bayes"
        )

    def _parsed(self, training: "PreparedTable") -> dict[str, Any]:
        """Return the arguments that a flag spells otherwise than Python does."""
        parsed: dict[str, Any] = {}
        encoding = training.encoding
        respelled = partial(encoding.features.respelled, whole=True)
        if self.smooth is not None:
            parsed["smooth"] = [_column(name, encoding.names) for name in self.smooth] or True
        if self.interactions is not None:
            parsed["interactions"] = [_pair(p, encoding.names) for p in self.interactions] or True
        if self.theta and len(self.theta) == 1:
            parsed["theta"] = self.theta[0]
        if factors := assignments("--penalty-factor", self.penalty_factor):
            parsed["penalty_factor"] = respelled("--penalty-factor", factors)
        if self.bounds:
            spans = {
                name: entry
                for entry in self.bounds
                if "=" not in entry
                for name in encoding.feature_names
            }
            spans |= respelled("--bounds", self._named_bounds)
            parsed["bounds"] = {name: _span(text) for name, text in spans.items()}
        return parsed


def _column(name: str, columns: list[str]) -> str:
    return match_name(name, columns, "There is no predictor")


def _pair(entry: str, columns: list[str]) -> tuple[str, str]:
    """Split A:B at the colon that ends a column's name, which may hold colons itself."""
    ends = [end for end, letter in enumerate(entry) if letter == ":"]
    if not ends:
        raise InputError(f"--interactions takes pairs of columns as A:B, not {entry!r}.")
    keys = set(map(name_key, columns))
    end = next((end for end in ends if name_key(entry[:end]) in keys), ends[0])
    return _column(entry[:end], columns), _column(entry[end + 1 :], columns)


def _span(text: str) -> list[float | None]:
    try:
        lower, upper = text.split(":")
        return [float(end) if end.strip() else None for end in (lower, upper)]
    except ValueError as error:
        raise InputError(f"--bounds takes LOWER:UPPER, such as 0:1 or 0:, not {text!r}.") from error
