import ast
from pathlib import Path

import pytest

import tallybayes

SOURCE = Path(tallybayes.__file__).parent
LAYERS = [
    "errors kernels parallel records __init__ __version__",
    "io",
    "tally tokens",
    "data",
    "encoders",
    "models",
    "classifier",
    "tuning",
    "analysis",
    "comparison",
    "mail report distributed",
    "plots",
    "estimators cli",
    "__main__",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def files_of(layer):
    return [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]


@pytest.mark.parametrize(
    "layer",
    sorted(
        {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
        - {"__init__"}
    ),
)
def test_imports_point_down_and_only_the_estimators_and_compare_load_scikit_learn(layer):
    names = [name for path in files_of(layer) for name in imports(path)]
    ours = {name[1] for name in names if name[0] == "tallybayes"} - {layer}
    assert {other for other in ours if HEIGHTS[other] >= HEIGHTS[layer]} == set()
    assert layer in ("estimators", "analysis", "comparison") or "sklearn" not in {name[0] for name in names}
