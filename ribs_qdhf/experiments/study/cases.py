"""The cases of a study: tasks times methods times the values of each sweep."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from ribs_qdhf.experiments import option_text
from ribs_qdhf.experiments.cluster import shared_task
from ribs_qdhf.experiments.folder.creation import distinct_name
from ribs_qdhf.experiments.methods import find_method
from ribs_qdhf.experiments.option_text import SETTING_TYPES, Typed, as_text, shown
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.study.folder import Row
from ribs_qdhf.experiments.tasks import TaskSpec, name_of
from ribs_qdhf.experiments.unused_settings import ALWAYS_USED, refuse_unused, used_settings
from ribs_qdhf.storage.files import to_json
from ribs_qdhf.validation import check_count

MAX_CASES = 10_000
_LENGTHS = ("iterations", "evaluation_budget")
_BATCHES = ("batch_size", "initial")


@dataclass(frozen=True)
class Case:
    """One method on one task, to be run with each seed.

    Attributes:
        group: What is being solved. The cases of a group are compared.
        label: How it is being solved. With ``group``, it names the case's folder.
        overrides: Fields of :class:`Settings`, in place of the task's own.
        row: How the tables show it. By default, as ``group`` and ``label``.
    """

    group: str
    label: str
    spec: TaskSpec
    overrides: dict[str, Any] = field(default_factory=dict)
    row: Row | None = None

    def folder(self, study: Path, seed: int) -> Path:
        """Where the run with this seed is kept."""
        return Path(study, distinct_name(self.group), distinct_name(self.label), f"seed-{seed}")


class Plan(NamedTuple):
    """A case that is known to work: all its settings, and those that its method reads."""

    case: Case
    settings: Settings
    used: dict[str, Any]


def plans(cases: Sequence[Case], client: Any = None) -> list[Plan]:
    """Builds each task and search, so that a mistake shows before any run.

    Args:
        client: A Dask client. They are then built on a worker, as they may not build here.
    """
    if client is not None:
        return client.submit(lambda: plans(cases), pure=False).result()
    found, built = [], {}
    for case in cases:
        # The first prompt stands for all, as each may take a load of the models.
        options = case.spec.options | {"prompt": None} if case.spec.name == "lsi" else case.spec.options
        if (key := to_json([case.spec.name, options, case.overrides])) not in built:
            with shared_task(case.spec) as task:
                settings = Settings.for_task(task, **case.overrides)
                built[key] = settings, used_settings(task, settings)
        found.append(Plan(case, *built[key]))
    return found


class _Method(NamedTuple):
    """``NAME`` or ``NAME/MEASURE``, with a label and with settings and task options of its own."""

    name: str
    label: str | None
    own: dict[str, Any]


def cross(
    groups: Sequence[tuple[str, TaskSpec]],
    methods: Sequence[Any] | Mapping[str, Any],
    settings: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    client: Any = None,
) -> list[Plan]:
    """A plan for each named task, method and combination of swept values. See :func:`compare`."""
    sweep = {name: _swept_values(name, values) for name, values in sweep.items()}
    given = {name: value for name, value in settings.items() if value is not None}
    count = len(groups) * len(methods) * math.prod(map(len, sweep.values()))
    check_count("The number of tasks × methods × swept values", count, maximum=MAX_CASES)
    listed = methods.items() if isinstance(methods, Mapping) else [(None, each) for each in methods]
    # These change the problem, so each value makes a group. The others make variants of a method.
    of_group = [name for name in sweep if name not in SETTING_TYPES or name in _LENGTHS]
    of_method = [name for name in sweep if name not in of_group]
    swept_settings, swept_options = _parted(sweep)
    choices = []
    for group, spec in groups:
        read = [_read_method(spec.name, label, method) for label, method in listed]
        twice = swept_settings.keys() & given.keys() | swept_options.keys() & spec.options.keys()
        if twice := twice | {name for method in read for name in method.own if name in of_group}:
            raise ValueError(f"{min(twice)} is both given and swept.")
        choices += [
            _Choice(group, spec, given, method, conditions, swept)
            for conditions in _combinations(spec.name, sweep, of_group)
            for method in read
            for swept in _combinations(spec.name, sweep, [n for n in of_method if n not in method.own])
        ]
    made = plans([choice.case() for choice in choices], client)
    return _without_repeats(choices, made, given | dict.fromkeys(swept_settings, True))


@dataclass(frozen=True)
class _Choice:
    """What a case is made from."""

    group: str
    spec: TaskSpec
    given: dict[str, Any]
    method: _Method
    conditions: dict[str, Any]
    swept: dict[str, Any]

    def case(self) -> Case:
        name, label, own = self.method
        method, _, measure = name.partition("/")
        settings, options = _parted(self.conditions | self.swept | own)
        overrides = self.given | settings | {"method": method} | ({"measures": measure} if measure else {})
        conditions = {name.removeprefix("task."): value for name, value in self.conditions.items()}
        return Case(
            " ".join([self.group, *sorted(shown(conditions))]),
            " ".join([name, *sorted(shown(own | self.swept))]),
            TaskSpec(self.spec.name, self.spec.options | options),
            overrides,
            Row(
                self.group,
                label or ", ".join([name, *shown(own)]),
                {k: v for k, v in self.spec.options.items() if (k, v) != ("prompt", self.group)} | conditions,
                self.swept,
            ),
        )


def _without_repeats(choices: list[_Choice], made: list[Plan], shared: dict[str, Any]) -> list[Plan]:
    """A method that ignores a swept setting is run once. What else would change nothing is refused."""
    kept: dict[str, tuple[_Choice, Plan]] = {}
    used_by_any: set[str] = set()
    for choice, (case, settings, used) in zip(choices, made, strict=True):
        name, _, own = choice.method
        if "/" in name and "measures" not in used:
            raise ValueError(
                f"{name} would change nothing: {settings.method} takes no one hand-made measure."
            )
        refuse_unused(_parted(own)[0], used, f"the method {name}")
        read = used.keys() - own.keys() - ({"measures"} if "/" in name else set())
        used_by_any |= read
        swept = {k: v for k, v in choice.swept.items() if k in {*read, *_BATCHES}}
        plan = Plan(replace(choice, swept=swept).case(), settings, used)
        always = [getattr(settings, each) for each in sorted(ALWAYS_USED)]
        first, earlier = kept.setdefault(
            to_json([case.group, case.spec.options, always, used]), (choice, plan)
        )
        if first is not choice and (
            first.method is not choice.method or earlier.case.label != plan.case.label
        ):
            raise ValueError(
                f"{earlier.case.label} and {plan.case.label} are the same experiment on {case.group}."
            )
    refuse_unused(shared, used_by_any, ", ".join(dict.fromkeys(choice.method.name for choice in choices)))
    firsts: dict[str, Plan] = {}
    for _, plan in kept.values():
        first_plan = firsts.setdefault(plan.case.group, plan)
        if first_plan.settings.evaluations != plan.settings.evaluations:
            raise ValueError(
                f"The budgets must be equal, but on {plan.case.group}, {first_plan.case.label} would use "
                f"{first_plan.settings.evaluations:,} evaluations, and {plan.case.label} "
                f"{plan.settings.evaluations:,}. Give --evaluation-budget N in place of --iterations."
            )
    return [plan for _, plan in kept.values()]


def _parted(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings, and the task's options. ``task.NAME`` is an option that has a setting's name."""
    options = {
        name.removeprefix("task."): value for name, value in values.items() if name not in SETTING_TYPES
    }
    return {name: value for name, value in values.items() if name in SETTING_TYPES}, options


def _value(task: str, name: str, value: Any) -> Any:
    if not isinstance(value, Typed):
        return json.loads(to_json(value))
    if name in SETTING_TYPES:
        return option_text.read_setting(name, str(value))
    return option_text.read_option(task, name.removeprefix("task."), str(value))


def _swept_values(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"A sweep takes a list of values, but {name} got {values!r}.")
    return list(islice(values, MAX_CASES + 1))


def _combinations(task: str, sweep: Mapping[str, Sequence[Any]], names: list[str]) -> list[dict[str, Any]]:
    lists = [[_value(task, name, value) for value in sweep[name]] for name in names]
    for name, values in zip(names, lists, strict=True):
        if len(set(map(as_text, values))) < len(values):
            raise ValueError(f"The sweep over {name} has a value twice.")
    return [dict(zip(names, values, strict=True)) for values in product(*lists)]


def _read_method(task: str, label: str | None, method: Any) -> _Method:
    """Reads a function, a dict with ``method``, or ``LABEL=NAME/MEASURE[SETTING=VALUE,...]``."""
    own = dict(method) if isinstance(method, Mapping) else {"method": method}
    name = name_of(own.pop("method", Settings.method))
    *before, name = option_text.split(name, "=")
    if before:
        text = "=".join(before)
        label = label or (json.loads(text) if re.fullmatch(r'"([^"\\]|\\["\\])*"', text) else text)
    if found := re.fullmatch(r"(.*?)\s*\[(.*)\]", name, re.DOTALL):
        name = found[1]
        for pair in option_text.split(found[2]):
            setting, text = option_text.name_and_text(pair, "A method's brackets take NAME=VALUE")
            if setting in own:
                raise ValueError(f"{setting} is given twice for {name}.")
            own[setting] = Typed(text)
    if own.keys() & {"method", "seed"}:
        raise ValueError(f"{name} can't have a seed or a method of its own.")
    find_method(name.partition("/")[0])
    return _Method(name, label, {setting: _value(task, setting, value) for setting, value in own.items()})
