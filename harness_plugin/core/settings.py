"""The arguments that secondlook adds to a model's own, checked before anything is loaded."""

import difflib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.method_table import METHODS, SAMPLING_METHODS

DEFAULT_MODEL = "google/flan-t5-base"


def suggest(word: str, known: Collection[str]) -> str:
    """End an error message with the nearest known word, or else with all of them."""
    near = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(sorted(known))}."


class Settings(BaseModel):
    """Each description completes the sentence "It must be ..." in an error message."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    methods: tuple[str, ...] | None = Field(default=None, description="method names joined with +")
    top_k: int = Field(default=50, ge=1, le=1000, description="a whole number from 1 to 1000")
    tau: Literal["auto"] | Annotated[float, Field(ge=0, lt=1)] = Field(
        default="auto", description="auto, or a cosine from 0 up to but not including 1"
    )
    distractors: int = Field(default=3, ge=0, description="a whole number, 0 or more")
    distractor_style: Literal["assertion", "probe", "corruption", "mixed"] = Field(
        default="assertion", description="assertion, probe, corruption or mixed"
    )
    distractor_templates: str | None = Field(default=None, description="the path of a YAML file")
    calidist_scale: Literal["robust", "minmax"] = Field(
        default="robust", description="robust or minmax"
    )
    calibrator: str | None = Field(
        default=None, description="the path of a file from `secondlook fit`"
    )
    carry_calidist: bool = Field(default=False, description="true or false")
    predictions: str | None = Field(default=None, description="the path of the file to write")
    queue: str = Field(default="on", description="on, off or a database URL")
    review_rate: float = Field(default=0.10, ge=0, le=1, description="a share from 0 to 1")
    audit_rate: float = Field(default=0.02, ge=0, le=1, description="a share from 0 to 1")

    @field_validator("methods", mode="before")
    @classmethod
    def _split_methods(cls, value: Any) -> Any:
        names = [name.strip() for name in value.split("+")] if isinstance(value, str) else value
        for name in names if isinstance(names, list | tuple) else ():
            if name not in METHODS:
                raise SecondlookError(f"Unknown method {name!r}. {suggest(str(name), METHODS)}")
        return names

    @field_validator("queue", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        return ("on" if value else "off") if isinstance(value, bool) else value

    @classmethod
    def take(cls, arguments: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Split model arguments into these settings and the rest."""
        ours = {name: value for name, value in arguments.items() if name in cls.model_fields}
        try:
            settings = cls(**ours)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            given = f"{name}={ours[name]} is not possible" if name in ours else f"{name} is missing"
            raise SecondlookError(
                f"{given}. It must be {cls.model_fields[name].description}."
            ) from None
        return settings, {name: value for name, value in arguments.items() if name not in ours}

    def wants(self, method: str) -> bool:
        """Whether to report `method`. Sampling costs many requests, so it must be named."""
        return method not in SAMPLING_METHODS if self.methods is None else method in self.methods
