import ast
import graphlib
from pathlib import Path

import pytest

import tallybayes

SOURCE = Path(tallybayes.__file__).parent
LAYERS = [
    "errors kernels parallel records __init__ __version__",
    "addresses",
    "io",
    "tokens embedding",
    "tally",
    "data",
    "options",
    "encoders",
    "models",
    "classifier",
    "tuning",
    "analysis",
    "comparison multilabel sequences",
    "wrappers",
    "mail report distributed serving",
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


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_file_imports_itself_through_others():
    modules = {module_name(path): path for path in SOURCE.rglob("*.py")}
    # The root package names the estimators only to load them lazily.
    del modules["tallybayes"]

    def imported(name):
        return next((dotted for end in (None, -1) if (dotted := ".".join(name[:end])) in modules), None)

    graph = {module: set(map(imported, imports(path))) - {None} for module, path in modules.items()}
    assert "tallybayes.classifier.part" in graph["tallybayes.classifier.settings"]
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError


def test_only_its_own_module_tests_the_type_of_a_part():
    trees = {path: ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}
    homes = {
        node.name: path
        for path, tree in trees.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
        and node.name.endswith(("Encoder", "Likelihood", "Scorer", "Normals"))
    }
    assert {"TermEncoder", "GaussianLikelihood", "CountScorer"} <= homes.keys()
    for path, tree in trees.items():
        for node in ast.walk(tree):
            is_isinstance = isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "isinstance",
                "issubclass",
            )
            if is_isinstance or isinstance(node, ast.Compare | ast.MatchClass):
                named = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
                assert all(homes[name] == path for name in named & homes.keys()), f"{path}:{node.lineno}"
