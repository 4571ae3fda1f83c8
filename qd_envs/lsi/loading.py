"""Loading a model whole, or saying what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError


class ModelError(OSError):
    """A model is missing, gated or incomplete, or would run downloaded code."""


def model_name(model: str | Path) -> str:
    """Returns a folder as an absolute path, so that it means the same from anywhere, and a hub name as is."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if str(model) and folder.is_dir() else str(model)


@contextmanager
def loading(role: str, name: str, alternative: str = "") -> Iterator[None]:
    """Turns any failure to load the model ``name`` into a `ModelError` that says what to do."""
    try:
        yield
    except Exception as error:  # Each library has its own errors for the same few causes.
        detail = " ".join(str(error).split())[:300]
        raise ModelError(
            f"Could not load the {role} {name!r}. {_advice(name, error)} {alternative}".rstrip()
            + f"\nThe cause: {detail}"
        ) from error


def _advice(name: str, error: BaseException) -> str:
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) is not None:
        causes.append(cause)
    if any(isinstance(cause, GatedRepoError) for cause in causes):
        return f"It is gated: accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    if "trust_remote_code" in str(error):
        return (
            "It runs downloaded code. If you trust that, pass --trust-remote-code (trust_remote_code=True)."
        )
    if any(isinstance(cause, ImportError) for cause in causes):
        return "A library that it needs is missing or too old. Install or upgrade the one named below."
    if Path(name).is_dir():
        return "The folder is incomplete, or holds another kind of model. Download or save the model again."
    if any(isinstance(cause, RepositoryNotFoundError | HFValidationError) for cause in causes):
        return (
            "No folder or public hub model has that name. Check it, or run `hf auth login` if it is private."
        )
    return "Check its name and your connection, or download it elsewhere and give its folder."


def load_whole(model_class: Any, name: str | Path, *, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """Calls ``from_pretrained``, but refuses to fill missing weights at random, as the libraries do.

    Layers named in ``unused`` may be missing, and are then removed.
    """
    model, report = model_class.from_pretrained(name, output_loading_info=True, **options)
    missing = sorted(report["missing_keys"])
    if needed := [key for key in missing if key.split(".")[0] not in unused]:
        raise ValueError(f"{name} lacks {len(needed)} of its weights, such as {needed[0]}.")
    for layer in {key.split(".")[0] for key in missing}:
        setattr(model, layer, None)
    return model.eval()
