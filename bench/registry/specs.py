"""Where models live: our two packages, other packages' entry points, and users' files."""

import ast
import importlib
import importlib.util
import inspect
import sys
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.errors import InputError, unknown_name
from bench.protocol.tasks import TASKS
from bench.registry.compatibility import let_torch_geometric_build_layers
lazy from bench.kit import Model
lazy from bench.registry.classes import PackedClass

type ModelLike = str | Path | type[Model]
"""A registered name, `family:NAME`, the path of a Python file, or a class."""
ENTRY_POINT_GROUP = "poimark.models"
_PACKAGES = ("poimark_models", "poimark_baselines")


@dataclass(frozen=True)
class ModelSpec:
    """A model that has not been imported."""

    name: str
    file: Path
    module: str = ""
    """Empty for a user's file outside any package."""
    attribute: str = ""
    """The class, if an entry point names it."""
    search_path: tuple[Path, ...] = ()
    """For a user's file, the folders in which its imports are looked for first."""
    member: str = ""
    """NAME of `family:NAME`. It becomes the setting `name`."""
    is_ours: bool = False
    """Whether it ships with poimark. Any other model is keyed on its files, and guarded against leaks."""
    packed: "PackedClass | None" = None  # noqa: UP037 - a dataclass would import it at once
    """The model, if it was given as a class. `file` then only says where its own files are looked for."""
    is_debugged: bool = False
    """Whether it runs in the command's own process."""

    @property
    def source(self) -> str:
        """The path of a user's model file."""
        return str(self.file) if self.search_path and not self.packed else ""

    def load(self) -> type[Model]:
        let_torch_geometric_build_layers()
        model = self.packed.load() if self.packed else self._class_in(self._import())
        if inspect.isabstract(model):
            missing = " and ".join(f"`{name}`" for name in sorted(model.__abstractmethods__))
            where = "" if self.packed else f" in {self.file}"
            raise InputError(f"The model {model.__name__}{where} must define {missing}.")
        return model

    def skim(self) -> tuple[str, tuple[str, ...]]:
        """The docstring's first line and the declared tasks, read from the source."""
        tree = ast.parse(self.file.read_bytes())
        return (ast.get_docstring(tree) or "").partition("\n")[0], _declared(tree, "tasks", tuple(TASKS))

    def title(self) -> str:
        """The name that a paper prints, read from the source."""
        return self.member or _declared(ast.parse(self.file.read_bytes()), "title", "")

    def version(self) -> int | None:
        """The declared version, read from the source."""
        return _declared_version(self.file.read_bytes())

    def _class_in(self, module: ModuleType) -> type[Model]:
        if self.attribute:
            found = [getattr(module, self.attribute, None)]
        else:
            found = [each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__]
        models = {each for each in found if inspect.isclass(each) and issubclass(each, Model)}
        # A base class in the same file is not the model.
        leaves = [each for each in models if not models & set(each.__subclasses__())]
        finished = [each for each in leaves if not inspect.isabstract(each)] or leaves
        if len(finished) != 1:
            raise InputError(
                f"{self.file} must define one subclass of bench.kit.Model that has `fit` and `score`, "
                f"but it defines {len(finished)}."
            )
        return finished[0]

    def _import(self) -> ModuleType:
        if self.search_path:
            sys.path[:0] = map(str, self.search_path)
            sys.dont_write_bytecode = True
            _prefer_own_folders(self.search_path[0])
        if self.module:
            return importlib.import_module(self.module)
        name = f"_poimark_file_{self.file.stem}"
        if getattr(sys.modules.get(name), "__file__", None) != str(self.file):
            found_module = importlib.util.spec_from_file_location(name, self.file)
            assert found_module is not None
            assert found_module.loader is not None
            sys.modules[name] = importlib.util.module_from_spec(found_module)
            found_module.loader.exec_module(sys.modules[name])
        return sys.modules[name]


def _declared(tree: ast.Module, attribute: str, default: Any) -> Any:
    """The literal value that the last class to do so gives this attribute."""
    for statement in (line for node in tree.body if isinstance(node, ast.ClassDef) for line in node.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Tuple() | ast.Constant()) if name == attribute:
                default = ast.literal_eval(statement.value)
    return default


@cache
def _declared_version(source: bytes) -> int | None:
    return _declared(ast.parse(source), "version", None)


def _prefer_own_folders(root: Path) -> None:
    """A user's `models` folder without `__init__.py` would lose to ours, wherever poimark's checkout is on the path."""
    for name in (package.removeprefix("poimark_") for package in _PACKAGES):
        if (
            name not in sys.modules
            and (found_module := PathFinder.find_spec(name, [str(root)]))
            and found_module.origin is None
        ):
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(root / name)]


def registered_models() -> dict[str, ModelSpec]:
    """In our packages, a file, or a folder with a `model.py`, is one model and is named after it."""
    ours = _ours("[!_]*.py", "*/model.py")
    return ours | {point.name: _packaged(point) for point in _entry_points(tuple(sys.path)) if point.name not in ours}


def families() -> dict[str, ModelSpec]:
    """A folder with a `family.py` offers many models, as `folder:NAME`."""
    return _ours("*/family.py")


def find_model(wanted: ModelLike) -> ModelSpec:
    specs = registered_models()
    if not isinstance(wanted, str | Path):
        return _from_class(wanted, specs)
    name = str(wanted)
    if name.lower().endswith(".py"):
        return _from_file(Path(name).expanduser(), specs)
    family, _, member = name.partition(":")
    if member and family.lower() in families():
        return replace(families()[family.lower()], name=f"{family.lower()}:{member}", member=member)
    if spec := specs.get(name, specs.get(name.lower())):
        return spec
    raise unknown_name("model", name, [*specs, *(f"{family}:NAME" for family in families())])


def package_folders() -> dict[str, Path]:
    """Where each of our two packages of models is installed."""
    folders = {}
    for package in _PACKAGES:
        found_module = importlib.util.find_spec(package)
        if found_module is None or found_module.origin is None:
            raise InputError("poimark is not installed. In its folder, run: pip install -c constraints.txt -e .")
        folders[package] = Path(found_module.origin).parent
    return folders


def _ours(*patterns: str) -> dict[str, ModelSpec]:
    specs = {}
    for package, folder in package_folders().items():
        shipped = importlib.import_module(package).SHIPPED
        for file in sorted(file for pattern in patterns for file in folder.glob(pattern)):
            parts = file.relative_to(folder).with_suffix("").parts
            specs[parts[0]] = ModelSpec(parts[0], file, ".".join([package, *parts]), is_ours=parts[0] in shipped)
    return specs


@cache
def _entry_points(search_path: tuple[str, ...]) -> list[metadata.EntryPoint]:
    """Reading them is slow, so it is done once for each value of `sys.path`."""
    return sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)


def _packaged(point: metadata.EntryPoint) -> ModelSpec:
    """Finds the file without importing the package, which may be slow."""
    package, *inner = point.module.split(".")
    found_module = importlib.util.find_spec(package)
    if found_module is not None and found_module.origin and not inner:
        return ModelSpec(point.name, Path(found_module.origin), point.module, point.attr or "")
    for folder in (found_module and found_module.submodule_search_locations) or []:
        path = Path(folder).joinpath(*inner)
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if file.is_file():
                return ModelSpec(point.name, file, point.module, point.attr or "")
    raise InputError(f"The installed model '{point.name}' points to {point.module}, which is missing. Reinstall it.")


def _from_file(path: Path, registered: dict[str, ModelSpec]) -> ModelSpec:
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    file = path.resolve()
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    module = "" if root == file.parent else ".".join(file.relative_to(root).with_suffix("").parts)
    name = file.parent.name if file.stem == "model" else file.stem
    search_path = tuple(dict.fromkeys([root, file.parent, Path.cwd()]))
    # It must not take the row of a registered model.
    return ModelSpec(f"{name}.py" if name in registered else name, file, module, search_path=search_path)


def _from_class(model: type[Model], registered: dict[str, ModelSpec]) -> ModelSpec:
    if isinstance(model, Model):
        raise InputError(f"Give the class {type(model).__name__} itself, and its settings as `settings={{...}}`.")
    if not (inspect.isclass(model) and issubclass(model, Model)):
        raise InputError(f"A model is a name, a Python file or a subclass of bench.kit.Model, not {model!r}.")
    for spec in registered.values():
        if spec.module == model.__module__ and spec.load() is model:
            return spec
    # It must not take the row of a registered model.
    name = f"{model.__name__}-class" if model.__name__.lower() in registered else model.__name__
    return ModelSpec(name, Path.cwd() / name, search_path=(Path.cwd(),), packed=PackedClass(model))
