"""One model on a server with OpenAI's chat API."""

import os
from typing import Any
from urllib.parse import urlsplit

from ribs_qdhf.answers.models.prompt import REPLY_FORMAT
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.feedback.judges import JudgeError

with needs_extra("openai"):
    import openai

_CLIENT_DEFAULTS = {"timeout": 120.0, "max_retries": 4}


def address(base_url: Any = None) -> str:
    """The server that the user named. The client's own default would send their material to a third party."""
    url = str(base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError(
            "A model as the judge needs its server's address in OPENAI_BASE_URL, or in Python as base_url: "
            "http://127.0.0.1:8080/v1, say, or https://api.openai.com/v1. Any key goes in OPENAI_API_KEY."
        )
    return url


class ModelServer:
    """Sends chats, from any thread, and turns each failure into a :class:`JudgeError` that names its cause.

    Args:
        options: Arguments of ``openai.OpenAI``.

    Attributes:
        name: The model and its address, less any password or query.
    """

    def __init__(self, model: str, options: dict[str, Any]) -> None:
        url = address(options.get("base_url"))
        self._key = options.get("api_key") or os.environ.get("OPENAI_API_KEY")
        # The client insists on a key, though a local server needs none.
        chosen = {**_CLIENT_DEFAULTS, **options, "base_url": url, "api_key": self._key or "none"}
        self._client = openai.OpenAI(**chosen)
        self._model = model
        self._parameters: dict[str, Any] = {"temperature": 0, "response_format": REPLY_FORMAT}
        parts = urlsplit(url)
        self.name = f"{model!r} at {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def reply(self, messages: list[Any]) -> str:
        """The model's words. The client retries what may pass, such as a rate limit."""
        parameters = self._parameters
        try:
            completion = self._client.chat.completions.create(
                model=self._model, messages=messages, **parameters
            )
            return (completion.choices[0].message.content or "").strip()
        except openai.APIStatusError as error:
            # Reasoning models take no temperature, and some servers no schema.
            refused = [name for name in parameters if name in error.message]
            if error.status_code in (400, 422) and refused:
                self._parameters = {name: each for name, each in parameters.items() if name not in refused}
                return self.reply(messages)
            problem = f"answered with status {error.status_code}: {self.quoted(error.response.text)}"
        except openai.APITimeoutError:
            problem = f"did not answer within {self._client.timeout} seconds"
        except openai.APIConnectionError as error:
            problem = f"could not be reached: {self.quoted(str(error.__cause__ or error))}"
        except openai.APIError, ValueError, LookupError, AttributeError, TypeError:
            problem = "sent something that is no chat completion. An address usually ends in /v1"
        raise JudgeError(f"The model {self.name} {problem}. The replies so far are stored.")

    def quoted(self, text: str) -> str:
        """The start of what the server sent, which may echo the key."""
        return repr((text.replace(self._key, "[key]") if isinstance(self._key, str) else text)[:300])

    def close(self) -> None:
        """Closes the connections."""
        self._client.close()
