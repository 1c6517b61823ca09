"""Digests of the code that a job runs, so that an edit redoes just what depends on it."""

import ast
import re
import sys
from functools import cache, cached_property
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from regionsvm.errors import UserError
from regionsvm.files import content_hash, digest, read_json, write_json

PACKAGE = Path(__file__).parents[1]
# The libraries whose arithmetic can change a result, by the name that imports them.
LIBRARIES = {
    "PIL": "pillow",
    "cv2": "opencv-contrib-python-headless",
    "mahotas": "mahotas",
    "matplotlib": "matplotlib",
    "maxflow": "PyMaxflow",
    "numba": "numba",
    "numpy": "numpy",
    "onnxruntime": "onnxruntime",
    "pandas": "pandas",
    "scipy": "scipy",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tifffile": "tifffile",
    "timm": "timm",
    "torch": "torch",
}
# These only list the parts by name. A job's digest covers the parts that it uses.
_REGISTRIES = {f"regionsvm.{name}" for name in ("features", "masks", "models", "regions")}
_DATA_FILE = re.compile(r"[\w-]+\.(json|npy|npz|csv|txt|ya?ml)")


@cache
def library_version(module: str) -> str | None:
    try:
        return metadata.version(LIBRARIES[module])
    except metadata.PackageNotFoundError:
        return None


class Code:
    """Follows imports through this package and the user's own modules.

    Comments, docstrings and layout do not count. A data file counts if it lies beside a module
    that names it. What was found in each file is remembered in `memo`.
    """

    def __init__(self, memo: Path, own_folder: Path) -> None:
        self.memo, self.own_folder = memo, own_folder
        self.digest = cache(self._digest)

    @cached_property
    def _parsed(self) -> dict[str, Any]:
        return read_json(self.memo) if self.memo.exists() else {}

    def of_stage(self, stage: str) -> str:
        """The digest of `module:function` in this folder, without the functions beside it."""
        return self.digest(*f"{__package__}.{stage}".split(":"))

    def of_part(self, target: str) -> str:
        """The digest of the module of `module:Class`."""
        return self.digest(target.partition(":")[0])

    def _digest(self, root: str, function: str = "") -> str:
        if not self._file(root, root):
            raise UserError(f"Cannot find the module {root!r}.")
        found: dict[str, Any] = {}
        pending, known = [root], len(self._parsed)
        while pending:
            module = pending.pop()
            top, parent = module.partition(".")[0], module.rpartition(".")[0]
            if top in LIBRARIES:
                found[top] = library_version(top)
            elif module not in {*found, *_REGISTRIES} and (file := self._file(module, root)):
                code, imports, names = self._parse(file, module, function * (module == root))
                beside = filter(Path.is_file, map(file.with_name, names))
                found[module] = code, [content_hash(data.read_bytes()) for data in beside]
                pending += imports
                if module == PACKAGE.name:  # It imports its public names on first use.
                    exports = sys.modules[module]._EXPORTS
                    pending += [f"{module}.{source}" for source in exports.values()]
                elif parent and top != PACKAGE.name:
                    pending.append(parent)
        if len(self._parsed) > known:
            write_json(self.memo, self._parsed)
        return digest(sorted(found.items()))

    def _file(self, module: str, root: str) -> Path | None:
        top, *rest = module.split(".")
        folder = PACKAGE.parent if top == PACKAGE.name else self.own_folder
        if top != PACKAGE.name and top == root.partition(".")[0]:  # It may be installed.
            spec = PathFinder.find_spec(top, [str(self.own_folder), *sys.path])
            if spec:
                places = spec.submodule_search_locations or [spec.origin or ""]
                folder = Path(next(iter(places))).parent
        stem = folder.joinpath(top, *rest)
        return next(filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"]), None)

    def _parse(self, file: Path, module: str, function: str) -> tuple[str, list[str], list[str]]:
        """The digest of a file's code, the modules that it imports and the files that it names."""
        source = file.read_bytes()
        key = f"{module}:{function} {content_hash(source)}"
        if key not in self._parsed:
            try:
                tree = ast.parse(source, file)
            except SyntaxError as error:
                raise UserError(f"{file}, line {error.lineno}: {error.msg}") from error
            tree.body = _reached_from(function, tree.body) if function else tree.body
            package = module.split(".")[: None if file.stem == "__init__" else -1]
            imports, names = [], []
            for node in ast.walk(tree):
                if isinstance(node, ast.Import):  # `import a.b` gives access to all of `a`.
                    imports += [n for a in node.names for n in (a.name, a.name.partition(".")[0])]
                elif isinstance(node, ast.ImportFrom):
                    base = package[: len(package) - node.level + 1] if node.level else []
                    origin = ".".join([*base, *filter(None, [node.module])])
                    imports += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
                elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    node.body = node.body[ast.get_docstring(node) is not None :]
                elif isinstance(node, ast.Constant) and _DATA_FILE.fullmatch(str(node.value)):
                    names.append(str(node.value))
            self._parsed[key] = digest(ast.dump(tree)), imports, names
        return self._parsed[key]


def _reached_from(function: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of a module that define `function`, or a name that it leads to."""

    def names_in(node: ast.AST) -> set[str]:
        return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}

    def defined_by(node: ast.stmt) -> set[str]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        return {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else names_in(node)

    wanted = {function}
    while True:
        reached = [node for node in statements if defined_by(node) & wanted]
        if (more := set().union(*map(names_in, reached))) <= wanted:
            return reached
        wanted |= more
