"""run.json: what a run is, and whether it may be opened."""

import filecmp
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ribs_qdhf.experiments.folder import trust as signatures
from ribs_qdhf.experiments.folder.files import INPUTS, RUN, read_json
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec, module_origin
from ribs_qdhf.storage.files import FORMAT_VERSION, as_storage_error, atomic_write, to_json, write_json
from ribs_qdhf.validation import check_count


@dataclass(frozen=True)
class GivenAnswers:
    """The answers that a run started from: those in its store up to ``last_id``, copied from ``source``."""

    source: str | None
    last_id: int

    def __post_init__(self) -> None:
        check_count("last_id", self.last_id, 0, 2**62)


@dataclass(frozen=True)
class Manifest:
    """All that is needed to build a run's search.

    Attributes:
        task: With its options as they were given.
        inputs: For each option that names a file, the name of that file's copy in the folder.
        host: The address on which its judging page was last served.
        is_own: Whether this user wrote it, and it is unchanged since.
        is_trusted: Whether it is their own, or they vouched for it.
        is_current: Whether it is stored in today's format.
    """

    folder: Path
    task: TaskSpec
    settings: Settings
    inputs: dict[str, str] = field(default_factory=dict)
    given_answers: GivenAnswers | None = None
    host: str | None = None
    is_own: bool = True
    is_trusted: bool = True
    is_current: bool = True

    @classmethod
    def read(cls, folder: Path, *, trust: bool = False) -> Self:
        """Reads a folder's. Without ``trust``, it refuses one that names code, unless this user wrote it."""
        if not (folder / RUN).is_file():
            raise FileNotFoundError(f"{folder} is not the folder of one run: it has no {RUN}.")
        content = read_json(folder / RUN)
        with as_storage_error(folder / RUN):
            if not (is_current := content["format_version"] == FORMAT_VERSION):
                from ribs_qdhf.storage import format_1  # It loads pyribs.

                content = format_1.manifest(content, folder)
            manifest = cls._from(content, folder)
            is_own = "signature" in content and signatures.is_signed(
                manifest._signed(content["settings"]), content["signature"]
            )
        if not (is_own or trust) and (code := manifest.code()):
            raise signatures.TrustError(
                f"Opening {folder} would run {' and '.join(code)}. It is not signed as yours: "
                "someone else or an earlier version made it, it was edited, or its code has moved. "
                "If you trust it, add --trust."
            )
        # Someone else's file must not open this machine to the network.
        host = manifest.host if is_own or trust else None
        return replace(manifest, host=host, is_own=is_own, is_trusted=is_own or trust, is_current=is_current)

    @classmethod
    def _from(cls, content: dict[str, Any], folder: Path) -> Self:
        task, inputs, given = TaskSpec(**content["task"]), content["inputs"], content["given_answers"]
        if not (
            isinstance(task.name, str)
            and isinstance(task.options, dict)
            and isinstance(content["host"], str | None)
        ):
            raise ValueError("Its task or its host is not valid.")
        for option, name in inputs.items():
            if not (
                isinstance(task.options[option], str)
                and Path(name).name == name
                and (folder / INPUTS / name).is_file()
            ):
                raise ValueError(f"Its {option} file should be {folder / INPUTS / name}.")
        return cls(
            folder,
            task,
            Settings(**content["settings"]),
            inputs,
            None if given is None else GivenAnswers(**given),
            content["host"],
        )

    @property
    def spec(self) -> TaskSpec:
        """The task, on the folder's own copies of its files."""
        copies = {
            option: str((self.folder / INPUTS / name).resolve()) for option, name in self.inputs.items()
        }
        return TaskSpec(self.task.name, self.task.options | copies)

    def code(self) -> list[str]:
        """Describes what building the run would execute, other than this project's own code."""
        options = f" with {_shortened(self.task.options)}" * bool(self.task.options)
        code = [f"the task {self.task.name!r}{options}"] * (":" in self.task.name)
        code += [f"the method {self.settings.method!r}"] * (":" in self.settings.method)
        if self.task.options.get("trust_remote_code"):
            code.append(f"code that its models download{options}")
        return code

    def with_copies(self, files: Mapping[str, str | os.PathLike[str]]) -> Self:
        """Copies into the folder the files that these options of the task name."""
        inputs = dict(self.inputs)
        for option in (files.keys() & self.task.options.keys()) - inputs.keys():
            inputs[option] = option + Path(files[option]).suffix
            (self.folder / INPUTS).mkdir(exist_ok=True)
            with (
                open(files[option], "rb") as source,
                atomic_write(self.folder / INPUTS / inputs[option]) as copy,
            ):
                shutil.copyfileobj(source, copy)
        return replace(self, inputs=inputs)

    def write(self) -> None:
        """Someone else's code stays unsigned, so that it goes on needing ``--trust``."""
        content = self._content()
        if self.is_own if self.code() or self.settings.model else self.host:
            content["signature"] = signatures.sign(self._signed(content["settings"]))
        write_json(self.folder / RUN, content)

    def check_same_task(self, spec: TaskSpec) -> None:
        """Refuses another task. Files are compared by what they hold."""
        options = dict(spec.options)
        for option, name in self.inputs.items():
            if isinstance(path := options.get(option), str | Path) and os.path.isfile(path):
                if not filecmp.cmp(path, self.folder / INPUTS / name, shallow=False):
                    raise FileExistsError(
                        f"{self.folder} holds a run with another {option} than {path} has now. "
                        "Choose another folder."
                    )
                options[option] = self.task.options[option]
        self._check_same(self.task, TaskSpec(spec.name, options))

    def check_same_run(self, spec: TaskSpec, settings: Settings) -> None:
        """Refuses another task, or other settings."""
        self.check_same_task(spec)
        self._check_same(self.settings, settings)

    def _check_same(self, stored: Any, given: Any) -> None:
        for name, wanted in vars(given).items():
            if json.loads(to_json(held := getattr(stored, name))) != json.loads(to_json(wanted)):
                raise FileExistsError(
                    f"{self.folder} holds a run with {name} {held!r}, not {wanted!r}. Choose another folder."
                )

    def _content(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "task": asdict(self.task),
            "inputs": self.inputs,
            "settings": asdict(self.settings),
            "given_answers": self.given_answers and asdict(self.given_answers),
            "host": self.host,
        }

    def _signed(self, stored_settings: Collection[str]) -> str:
        """Where the modules are found counts too, or a folder could bring its own under the same names."""
        content = self._content()
        # A setting that a later release added was not signed, and has its default.
        content["settings"] = {k: v for k, v in content["settings"].items() if k in stored_settings}
        names = [name for name in (self.task.name, self.settings.method) if ":" in name]
        origins = [module_origin(name, [os.getcwd(), *sys.path]) for name in names]
        digests = [file_digest(self.folder / INPUTS / name) for name in self.inputs.values()]
        return to_json([content, origins, digests])


def file_digest(path: str | os.PathLike[str]) -> str:
    """A file's SHA-256."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _shortened(options: dict[str, Any]) -> str:
    return ", ".join(f"{name!r}: {repr(value)[:200]}" for name, value in options.items())
