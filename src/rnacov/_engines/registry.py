"""The registered engines, and the choice between them."""

from rnacov._core.errors import DesignError
from rnacov._core.validation import check_choice
from rnacov._engines.mixed.engine import MixedEngine
from rnacov._engines.negative_binomial.engine import MixedNegativeBinomialEngine, NegativeBinomialEngine
from rnacov._engines.protocol import Engine, EngineInput
from rnacov._engines.voom.engine import VoomEngine

# In order of priority.
ENGINES: list[Engine] = [
    MixedNegativeBinomialEngine(),
    NegativeBinomialEngine(),
    MixedEngine(),
    VoomEngine(),
]


def validate_engine(option: str | None) -> None:
    """Raise `InputError` unless `option` is a valid value of the parameter `engine`."""
    if option is not None:
        check_choice("engine", option, sorted({engine.option for engine in ENGINES}))


def get_engine(name: str) -> Engine:
    return {engine.name: engine for engine in ENGINES}[name]


def is_count_engine(name: str) -> bool:
    return isinstance(get_engine(name), NegativeBinomialEngine)


def select_engine(inputs: EngineInput, option: str | None) -> Engine:
    """Return the first engine that `option`, a value of `engine`, allows and that can test `inputs`."""
    limitation: str | None = None
    for engine in ENGINES:
        if engine.is_default(inputs) if option is None else engine.option == option:
            is_supported = type(inputs.group.data_type) in engine.fit_templates
            limitation = engine.find_limitation(inputs) if is_supported else "it takes another data type"
            if limitation is None:
                return engine
    raise DesignError(f"engine={option!r} cannot test this model: {limitation}. Pass another engine.")
