"""Checks on a prompt. Models would silently cut one that is too long."""

import textwrap

MAX_CHARACTERS = 5000


def check_prompt(prompt: str) -> str:
    """Returns ``prompt`` on one line, or says why no model could take it."""
    if not isinstance(prompt, str):
        raise ValueError(f"The prompt must be text, but got {type(prompt).__name__}.")
    if len(prompt) > MAX_CHARACTERS:
        raise ValueError(f"The prompt is too long: {len(prompt):,} characters. CLIP takes about 60 words.")
    line = " ".join(prompt.split())
    if not any(character.isprintable() and character != " " for character in line):
        raise ValueError('The prompt is empty. Describe the image that you want, such as "a red apple".')
    return line


def check_length(prompt: str, tokens: int, limit: int, role: str) -> None:
    if tokens > limit:
        raise ValueError(
            f"The prompt {textwrap.shorten(prompt, 50)!r} is too long: it has {tokens} tokens, "
            f"and the {role} reads only {limit}. Shorten it."
        )
