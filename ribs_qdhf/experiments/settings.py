"""The settings of a run. The command's options are made from these, so this module must load quickly."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ribs_qdhf.validation import check_count

if TYPE_CHECKING:
    from qd_envs import Task

_METHODS = (
    "From judgments: qdhf (the default), qdhf-paper, qdhf-base. "
    "Its controls: oracle, no-judgments. "
    "From features alone: aurora-pre-pca, aurora-inc-pca, aurora-pre-ae, aurora-inc-ae. "
    "One hand-made measure: map-elites, cvt-map-elites, dns, menov, mepgd, ns, nslc. "
    "Several: me-me, menov-menov, ns-ns, ns-nslc, frontier, qdhf-frontier. "
    "Baselines: fitness, best-of-n, best-of-n-plus, varied-pick. Your own: module:function."
)
EMITTERS = ("gaussian", "iso-line", "cma-me", "cma-mae")


def _setting(default: Any, meaning: str, topic: str = "Search (the defaults are the task's)") -> Any:
    return field(default=default, metadata={"meaning": meaning, "topic": topic})


@dataclass(frozen=True)
class Settings:
    """Everything but the task that decides a run's result. ``qdhf run --help`` says what each means."""

    method: str = _setting("qdhf", _METHODS)
    measures: str | None = _setting(None, "The hand-made measure, for methods that take one.")
    seed: int = _setting(0, "One seed gives one result. The default is 0.")
    iterations: int = _setting(1000, "Batches, the initial one included.")
    batch_size: int = _setting(100, "Solutions per batch.")
    sigma: float = _setting(0.1, "The strength of mutation.")
    initial: int = _setting(100, "Random solutions to start from.")
    judgments: int = _setting(1000, "The most judgments to ask.", "Judge")
    noise: float = _setting(0.0, "The share of answers to flip.", "Judge")
    dims: tuple[int, ...] | None = _setting(
        None,
        "Fixes the learned axes and the archive's size along each, such as 50x50. "
        "By default qdhf takes as many axes as the answers support.",
    )
    capacity: int = _setting(
        2500, "The most elites, where --dims is not given. A learned grid is then square."
    )
    judge: str = _setting(
        "simulated",
        "simulated (the default), web to ask people, or model:NAME to ask a model at OPENAI_BASE_URL.",
        "Judge",
    )
    wait: bool = _setting(True, "Whether the search waits for answers (the default).", "Judge")
    quality: float = _setting(
        0.5, "From 0, spread at any price, to 1, the best alone. The default, 0.5, drops junk."
    )
    min_objective: float | None = _setting(
        None, "Only solutions with a higher objective are kept. cma-mae's thresholds start here, or at 0."
    )
    compare: str | None = _setting(None, 'What a model is to compare, such as "the mood".', "Judge")
    emitter: str | None = _setting(None, f"In place of the method's own mutation: {', '.join(EMITTERS)}.")
    evaluation_budget: int | None = _setting(
        None, "In place of --iterations: exactly this many evaluations, whatever the sizes of the batches."
    )
    min_quantile: float = _setting(
        0.0, "Only solutions as good as this quantile of the random start are kept. 0 is no limit."
    )

    def __post_init__(self) -> None:
        for name in ("iterations", "batch_size", "initial", "capacity"):
            check_count(name, getattr(self, name))
        if self.evaluation_budget is not None:
            later = max(0, check_count("evaluation_budget", self.evaluation_budget) - self.initial)
            object.__setattr__(self, "iterations", 1 + -(-later // self.batch_size))
        check_count("seed", self.seed, minimum=0)
        check_count("judgments", self.judgments, minimum=0)
        if not isinstance(self.method, str) or not isinstance(self.measures, str | None):
            raise ValueError(
                f"method and measures must be names, but got {self.method!r} and {self.measures!r}."
            )
        if self.emitter not in (None, *EMITTERS):
            raise ValueError(f"emitter must be one of {', '.join(EMITTERS)}, but got {self.emitter!r}.")
        if not 0 <= self.sigma < math.inf:
            raise ValueError(f"sigma must be finite and not negative, but got {self.sigma}.")
        if not 0 <= self.noise <= 1:
            raise ValueError(f"noise must be from 0 to 1, but got {self.noise}.")
        if not 0 <= self.quality <= 1:
            raise ValueError(f"quality must be from 0 to 1, but got {self.quality}.")
        if not 0 <= self.min_quantile < 1:
            raise ValueError(f"min_quantile must be at least 0 and below 1, but got {self.min_quantile}.")
        if self.min_objective is not None and not math.isfinite(self.min_objective):
            raise ValueError(f"min_objective must be finite, but got {self.min_objective}.")
        if self.dims is not None:
            object.__setattr__(self, "dims", tuple(self.dims))
        if self.judge not in ("simulated", "web") and not self.model:
            raise ValueError(f"judge must be 'simulated', 'web' or 'model:NAME', but got {self.judge!r}.")
        if self.compare is not None and not (self.model and isinstance(self.compare, str)):
            raise ValueError("--compare is text for --judge model:NAME, and would change nothing without.")

    @classmethod
    def for_task(cls, task: Task, **overrides: Any) -> Settings:
        """The task's own settings, then those of ``overrides`` that are not None."""
        from qd_envs.task import FullTask

        own, given = dict(FullTask.of(task).settings), {k: v for k, v in overrides.items() if v is not None}
        if own.get("method") == "varied-pick" and given.keys() & {"judge", "judgments"}:
            del own["method"]  # It asks nothing.
        chosen = own | given
        settings = cls(**{"initial": chosen.get("batch_size", cls.initial), **chosen})
        if overrides.get("iterations") not in (None, settings.iterations):
            raise ValueError("Give either --iterations or --evaluation-budget.")
        return settings

    @property
    def model(self) -> str:
        """The name of the model that judges, or nothing."""
        kind, _, name = str(self.judge).partition(":")
        return name.strip() if kind == "model" else ""

    @property
    def evaluations(self) -> int:
        """The number of solutions that the run evaluates."""
        return self.evaluation_budget or self.initial + (self.iterations - 1) * self.batch_size
