"""What all components share: agents, critics, tasks and the rest, built in or a user's own."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_serializer,
    model_validator,
)

from her.core.needs import Need
from her.core.nested import Nested


def _count(value: Any) -> Any:
    """People write 1e6 for a count, which some YAML readers take for text."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    try:
        return float(value) if isinstance(value, str) and not value.isdigit() else value
    except ValueError:
        return value


Natural = Annotated[int, BeforeValidator(_count), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_count), Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Auto = Literal["auto"]
Widths = list[Annotated[Count, Field(le=16384)]]


class Section(BaseModel):
    """Settings, each declared as `name: type = default`."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True
    )


class Component:
    """A class that settings can name. It declares its own settings in a nested `Settings`."""

    class Settings(Section):
        pass

    settings: Any

    required: ClassVar[tuple[str, ...]] = ()
    """The methods that a subclass must define."""

    defaults: ClassVar[Nested] = {}
    """Defaults that an agent or a task gives to other settings of the run."""

    needs: frozenset[Need] = frozenset()
    """What a run must have for this component. Without it, the run is refused."""

    provides: frozenset[Need] = frozenset()
    """What this component gives to the run."""

    def state(self) -> Nested:
        """Whatever an exact resume needs, as NumPy arrays and JSON values."""
        return {}

    def load(self, state: Nested) -> None:
        """Take back what `state` gave."""


class Named(BaseModel):
    """A component's name, and its settings.

    Reading one imports nothing. `her.core.registry` finds its class and checks its settings.
    """

    model_config = ConfigDict(extra="allow")

    name: str

    @model_validator(mode="before")
    @classmethod
    def _read_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def given(self) -> Nested:
        return dict(self.model_extra or {})


class Choice(Named):
    """Without settings, it is written as the name alone."""

    @model_serializer
    def _write(self) -> Nested | str:
        return {"name": self.name, **self.given} if self.given else self.name


def is_auto(value: object) -> bool:
    """Whether a setting, or a choice of a component, is left for the run to decide."""
    return (value.name if isinstance(value, Named) else value) == "auto"
