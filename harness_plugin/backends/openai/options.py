"""The arguments of `calibrated_api` that `Settings` does not cover, and the key."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings, suggest

KEY_VARIABLE = "SECONDLOOK_API_KEY"
_EXAMPLE = "base_url=http://localhost:8000/v1"
_OUR_FIELDS = {"model", "messages", "stream", "n", "logprobs", "top_logprobs"}


class ServerOptions(BaseModel):
    """Each description completes the sentence "It must be ..." in an error message."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    base_url: str
    model: str | None = Field(None, min_length=1, description="the server's name for the model")
    system: str | None = Field(None, description="the text of a system message")
    logprobs: Literal["auto", "on", "off"] = Field("auto", description="auto, on or off")
    top_logprobs: int = Field(20, ge=2, le=1000, description="a whole number from 2 to 1000")
    choices: Literal["auto", "spelled", "lettered"] = Field(
        "auto", description="auto, spelled or lettered"
    )
    spelling: Literal["loose", "exact"] = Field("loose", description="loose or exact")
    follow_ups: int = Field(4, ge=0, description="a whole number, 0 or more")
    min_label_mass: float = Field(0.01, ge=0, le=1, description="a share from 0 to 1")
    embeddings: str | None = Field(None, description="a model's name on the hub, or its folder")
    samples: int = Field(15, ge=2, le=1000, description="a whole number from 2 to 1000")
    sample_temperature: float = Field(1.0, gt=0, le=2, description="above 0 and at most 2")
    max_tokens: int | None = Field(None, ge=1, description="a whole number, 1 or more")
    extra_body: dict[str, Any] = Field(
        {}, description=f"a JSON object without the fields {', '.join(sorted(_OUR_FIELDS))}"
    )
    num_concurrent: int = Field(8, ge=1, le=512, description="a whole number from 1 to 512")
    timeout: float = Field(120, gt=0, le=86400, description="seconds, above 0 and up to a day")
    max_retries: int = Field(5, ge=0, description="a whole number, 0 or more")
    cache: str = Field("on", min_length=1, description="on, off or the path of a file")

    @field_validator("base_url", mode="before")
    @classmethod
    def _check_address(cls, value: Any) -> str:
        # No message repeats the address, since a wrong one may hold a password.
        try:
            parts = urlsplit(str(value).strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not parts.geturl().isprintable() or " " in parts.netloc:
            raise SecondlookError(f"base_url is not an http or https address. Write {_EXAMPLE}.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise SecondlookError(
                "base_url may hold no password or query, because it is printed and saved with "
                f"the results. Put the key in the environment variable {KEY_VARIABLE}."
            )
        # lm-eval's own API models take the whole endpoint, so people will paste that.
        return parts.geturl().rstrip("/").removesuffix("/completions").removesuffix("/chat")

    @field_validator("logprobs", "cache", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return {True: "on", False: "off"}[value] if isinstance(value, bool) else value

    @field_validator("extra_body", mode="before")
    @classmethod
    def _read_json(cls, value: Any) -> Any:
        fields = json.loads(value if isinstance(value, str) else json.dumps(value, default=str))
        if isinstance(fields, dict) and _OUR_FIELDS & fields.keys():
            raise ValueError("sets a field that secondlook sets")
        return fields

    @classmethod
    def read(cls, arguments: Mapping[str, Any]) -> Self:
        for name in sorted(arguments.keys() - cls.model_fields.keys()):
            if name.lower().replace("_", "") in ("apikey", "key", "token", "authtoken"):
                raise SecondlookError(
                    f"{name} is not an argument, because arguments are printed and saved with "
                    f"the results. Put the key in the environment variable {KEY_VARIABLE}."
                )
            known = [*cls.model_fields, *Settings.model_fields]
            advice = suggest("model" if name == "pretrained" else name, known)
            raise SecondlookError(f"calibrated_api has no argument {name!r}. {advice}")
        if not arguments.get("base_url"):
            raise SecondlookError(
                f"calibrated_api has no default address. Name your server, as in {_EXAMPLE}."
            )
        try:
            return cls(**arguments)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            wanted = cls.model_fields[name].description
            raise SecondlookError(
                f"{name}={arguments[name]} is not possible. It must be {wanted}."
            ) from None

    def key(self) -> str | None:
        """The key for this server. OpenAI's own variable is never sent anywhere else."""
        names = [KEY_VARIABLE]
        if self.base_url.startswith("https://api.openai.com/"):
            names.append("OPENAI_API_KEY")
        for name in names:
            if key := os.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise SecondlookError(
                        f"{name} holds a line break or a character outside ASCII. Copy it again."
                    )
                return key
        return None
