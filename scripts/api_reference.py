"""Writes docs/reference/api.md from the docstrings. Run it after changing a public one.

It reads the source and imports none of it, so the page is the same with any Python and any extras.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/api.md"

# A name goes in the first section that lists the start of its module's path within ribs_qdhf.
SECTIONS = {
    "Archives with learned measures": ("archives.learned", "plotting"),
    "Schedulers": ("schedulers",),
    "Judges and answers": ("feedback", "answers.models", "answers.recorded_judge"),
    "Measure models": ("measures",),
    "Picking": ("picking",),
    "Pages": ("web",),
    "Stored answers and crowd work": ("answers",),
    "Saving and exporting": ("storage",),
    "Hand-made measures": ("archives", "emitters", "alignment"),
    "Runs and studies": ("experiments",),
    "Tasks": ("qd_envs",),
}
# Beside all that ribs_qdhf exports.
OTHER_NAMES = {
    "ribs_qdhf.experiments.run": ["Run"],
    "ribs_qdhf.experiments.settings": ["Settings"],
    "ribs_qdhf.experiments.methods": ["Parts"],
    "ribs_qdhf.experiments.session": ["run_in_folder", "resume_folder", "Options"],
    "ribs_qdhf.experiments.tasks": ["TaskSpec"],
    "ribs_qdhf.experiments.study": ["compare", "Report", "run_study", "Case", "Row"],
    "qd_envs": ["make_task", "Task", "Evaluation"],
    "qd_envs.gym": ["GymTask"],
}
# These lead their sections, in this order.
FIRST = [
    *("SpreadArchive", "LearnedMeasureArchive", "QDHFScheduler", "QDHFBanditScheduler"),
    *("QDHFBayesianScheduler", "Judge", "DistanceJudge", "NoisyJudge", "MeasureModel", "TripletMeasure"),
    *("WebJudge", "Gallery", "BlindStudy", "AnswerStore", "export_triplets", "MultiMeasureArchive"),
]
# Members that only this project's other modules call.
INTERNAL = {
    *("state_dict", "load_state_dict", "blank_for", "from_state", "take_shape_of", "afresh"),
    *("encoding_once", "rank_for_strategies", "share_moved", "follow", "check_members", "standing"),
    *("keep_exhibits", "exhibit", "imports", "add_import", "take_back", "mark_random", "add_sheet", "sheet"),
    *("note", "notes", "last_id", "choices", "copy_to", "fit_is_overdue", "id", "swapped"),
    "AnswerStore.add",
}
INTRODUCTION = """\
# API

<!-- Written by scripts/api_reference.py. Edit the docstrings, and run that. -->

Import each name from `ribs_qdhf`, unless its entry gives another module. Archives, emitters and schedulers
also have the methods of [their pyribs bases](https://docs.pyribs.org). The built-in tasks' options are on
their own pages: [arm](../tasks/arm.md), [maze](../tasks/maze.md), [gauntlet](../tasks/gauntlet.md) and
[images](../tasks/images.md).

Two types come up often. `Rows` is a dict of arrays with one row for each solution, as `archive.data()` gives.
`Show` is a function that returns a solution as [text or a picture](../guides/people.md#what-people-see).
"""
_WIDTH = 100


class Definition(NamedTuple):
    """A class, function or assignment, and the module that holds it."""

    module: str
    node: ast.stmt


@cache
def statements(module: str) -> list[ast.stmt]:
    """Those of one of this project's modules. Another's has none."""
    path = ROOT.joinpath(*module.split("."))
    for file in (path / "__init__.pyi", path / "__init__.py", path.with_suffix(".py")):
        if file.is_file():
            return ast.parse(file.read_text(encoding="utf-8")).body
    return []


def find(module: str, name: str) -> Definition | None:
    """Follows a name through the imports."""
    for node in statements(module):
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return find(f"{module}.{node.module}" if node.level else node.module, name)
        if name in (getattr(node, "name", ""), *map(ast.unparse, getattr(node, "targets", []))):
            return Definition(module, node)
    return None


def lineage(own: Definition) -> Iterator[Definition]:
    """A class, then its bases in this project."""
    yield own
    for base in own.node.bases:
        if found := find(own.module, ast.unparse(base)):
            yield from lineage(found)


def default_text(module: str, value: ast.expr) -> str:
    """A named constant is given by its value, and a dataclass's field by its default."""
    if isinstance(value, ast.Name) and (found := find(module, value.id)):
        if isinstance(found.node, ast.Assign) and isinstance(found.node.value, ast.Constant):
            value = found.node.value
    elif isinstance(value, ast.Call):
        given = [*value.args, *(each.value for each in value.keywords if each.arg == "default")]
        return default_text(module, given[0]) if given else "..."
    return ast.unparse(value).replace("'", '"')


def parameter(module: str, name: str, kind: ast.expr | None, default: ast.expr | None) -> str:
    text = name if kind is None else f"{name}: " + ast.unparse(kind).replace("'", '"')
    return text if default is None else text + (" = " if kind else "=") + default_text(module, default)


def parameters(function: Definition, *, typed: bool) -> list[str]:
    given = function.node.args

    def one(argument: ast.arg, default: ast.expr | None = None, stars: str = "") -> str:
        return parameter(
            function.module, stars + argument.arg, argument.annotation if typed else None, default
        )

    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    texts = [
        one(*pair) for pair in zip(given.args, defaults, strict=True) if pair[0].arg not in ("self", "cls")
    ]
    texts += [one(given.vararg, stars="*")] if given.vararg else ["*"] * bool(given.kwonlyargs)
    texts += map(one, given.kwonlyargs, given.kw_defaults, strict=True)
    return texts + ([one(given.kwarg, stars="**")] if given.kwarg else [])


def methods(own: Definition) -> dict[str, Definition]:
    """Of each name, the first that has a docstring. A constructor needs none."""
    found: dict[str, Definition] = {}
    for module, owner in lineage(own):
        for node in owner.body:
            if isinstance(node, ast.FunctionDef) and (ast.get_docstring(node) or node.name == "__init__"):
                found.setdefault(node.name, Definition(module, node))
    return found


def signature(name: str, own: Definition) -> str:
    """How it is called. A protocol or an exception has none."""
    node, result = own.node, ""
    if isinstance(node, ast.Assign):
        return ast.unparse(node)
    if isinstance(node, ast.FunctionDef):
        texts, result = parameters(own, typed=True), f" -> {ast.unparse(node.returns)}"
    elif constructor := methods(own).get("__init__"):
        texts = parameters(constructor, typed=True)
    elif not (
        texts := [
            parameter(own.module, each.target.id, each.annotation, each.value)
            for each in node.body
            if isinstance(each, ast.AnnAssign)
        ]
    ):
        return ""
    if len(line := f"{name}({', '.join(texts)}){result}") <= _WIDTH:
        return line
    return f"{name}(\n" + "".join(f"    {text},\n" for text in texts) + f"){result}"


def docstring(own: Definition) -> str:
    if isinstance(own.node, ast.Assign):
        body = statements(own.module)
        return body[body.index(own.node) + 1].value.value
    return ast.get_docstring(own.node) or ""


def inline(text: str) -> str:
    """reStructuredText's markup as Markdown, on one line."""
    text = re.sub(r":\w+:`(?:~[\w.]+\.)?(.+?)`", r"`\1`", " ".join(text.split())).replace("``", "`")
    return re.sub(r"\bdocs/([\w/-]+\.md)", r"[\1](../\1)", text)


def blocks(text: str) -> Iterator[tuple[str, list[str]]]:
    """A docstring's paragraphs with no items, and the headings of its sections with theirs."""
    for part in re.split(r"\n\n+(?=\S)", text):
        if section := re.fullmatch(r"(Args|Attributes|Raises):\n(.*)", part, re.S):
            items = (item.partition(": ") for item in re.split(r"\n(?=\S)", textwrap.dedent(section[2])))
            heading = section[1].replace("Args", "Arguments")
            yield f"{heading}:", [f"- `{name}`: {inline(meaning)}" for name, _, meaning in items]
        else:
            yield inline(re.sub(r"^Returns:\s+(.)", lambda start: f"Returns {start[1].lower()}", part)), []


def member(owner: str, name: str, method: Definition) -> list[str]:
    decorators = " ".join(map(ast.unparse, method.node.decorator_list))
    call = f"{owner}." * ("classmethod" in decorators) + name
    call += f"({', '.join(parameters(method, typed=False))})" * ("property" not in decorators)
    parts = list(blocks(docstring(method)))
    summary = " ".join(text for text, items in parts if not items)
    return [f"- `{call}`: {summary}", *(f"  {item}" for _, items in parts for item in items)]


def entry(name: str, module: str, own: Definition, shown_under: dict[ast.stmt, str]) -> Iterator[str]:
    """Yields paragraphs. A member that an earlier entry has shown is only named."""
    yield f"### {name}"
    code = [f"from {module} import {name}"] * (module != "ribs_qdhf") + [signature(name, own)]
    if any(code):
        yield "```text\n" + "\n\n".join(filter(None, code)) + "\n```"
    for text, items in blocks(docstring(own)):
        yield from filter(None, [text, "\n".join(items)])
    lines, shared = [], {}
    for called, method in methods(own).items() if isinstance(own.node, ast.ClassDef) else ():
        if called[0] != "_" and INTERNAL.isdisjoint([called, f"{name}.{called}"]):
            if (owner := shown_under.setdefault(method.node, name)) == name:
                lines += member(name, called, method)
            else:
                shared.setdefault(owner, []).append(f"`{called}`")
    lines += [f"- As for {link(owner)}: {', '.join(names)}." for owner, names in shared.items()]
    if lines:
        yield from ("Members:", "\n".join(lines))


def link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})"


def page() -> str:
    """The whole reference."""
    exported = {"ribs_qdhf": [node.names[0].name for node in statements("ribs_qdhf")], **OTHER_NAMES}
    sections: dict[str, list[tuple[str, str, Definition]]] = {title: [] for title in SECTIONS}
    for module, names in exported.items():
        for name in names:
            if (own := find(module, name)) is None:
                raise LookupError(f"{module} has no {name}.")
            place = own.module.removeprefix("ribs_qdhf.")
            title = next(title for title, starts in SECTIONS.items() if place.startswith(starts))
            sections[title].append((name, module, own))
    contents, body, shown_under = ["| Topic | Names |", "|---|---|"], [], {}
    for title, entries in sections.items():
        entries.sort(key=lambda each: [*FIRST, each[0]].index(each[0]))
        contents.append(f"| {title} | {', '.join(link(name) for name, *_ in entries)} |")
        body += [f"## {title}", *(text for each in entries for text in entry(*each, shown_under))]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
