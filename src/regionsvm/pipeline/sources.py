"""Digests of the code that a job runs, so that an edit redoes just what depends on it."""

import ast
import hashlib
import json
import sys
from functools import cache, cached_property
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from regionsvm.errors import UserError
from regionsvm.files import read_json, write_json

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
    "scipy": "scipy",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "torch": "torch",
    "transformers": "transformers",
}


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


@cache
def library_version(module: str) -> str | None:
    try:
        return metadata.version(LIBRARIES[module])
    except metadata.PackageNotFoundError:
        return None


class Sources:
    """Follows a module's imports through this package and the user's own modules.

    Comments, docstrings and layout do not count. Parsed files are remembered in `memo`.
    """

    def __init__(self, memo: Path, own_folder: Path) -> None:
        self.memo, self.own_folder = memo, own_folder
        self.digests: dict[str, str] = {}

    @cached_property
    def parsed(self) -> dict[str, Any]:
        return read_json(self.memo) if self.memo.exists() else {}

    def digest(self, target: str) -> str:
        """The digest of `module` or `module:name`, with all that it imports."""
        root = target.partition(":")[0]
        if root not in self.digests:
            if not self._file(root, root):
                raise UserError(f"Cannot find the module {root!r} of {target!r}.")
            found: dict[str, str | None] = {}
            pending, known = [root], len(self.parsed)
            while pending:
                module = pending.pop()
                top = module.partition(".")[0]
                if top in LIBRARIES:
                    found[top] = library_version(top)
                elif module not in found and (file := self._file(module, root)):
                    found[module], imports = self._parse(file, module)
                    pending += imports
            self.digests[root] = digest(found)
            if len(self.parsed) > known:
                write_json(self.memo, self.parsed)
        return self.digests[root]

    def _file(self, module: str, root: str) -> Path | None:
        top, *rest = module.split(".")
        folder = PACKAGE.parent if top == PACKAGE.name else self.own_folder
        if top != PACKAGE.name and top == root.partition(".")[0]:
            spec = PathFinder.find_spec(top, [str(self.own_folder), *sys.path])
            if spec:
                folder = Path(
                    next(iter(spec.submodule_search_locations or [spec.origin or ""]))
                ).parent
        stem = folder.joinpath(top, *rest)
        return next(
            (f for f in (stem.with_suffix(".py"), stem / "__init__.py") if f.is_file()), None
        )

    def _parse(self, file: Path, module: str) -> tuple[str, list[str]]:
        source = file.read_bytes()
        key = f"{module} {hashlib.sha256(source).hexdigest()}"
        if key not in self.parsed:
            tree, imports = ast.parse(source, file), []
            package = module.split(".")[: None if file.stem == "__init__" else -1]
            for node in ast.walk(tree):
                if isinstance(node, ast.Import):
                    imports += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    base = package[: len(package) - node.level + 1] if node.level else []
                    origin = ".".join([*base, *filter(None, [node.module])])
                    imports += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
                elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    node.body = node.body[ast.get_docstring(node) is not None :]
            self.parsed[key] = digest(ast.dump(tree)), imports
        code, imports = self.parsed[key]
        # Numbers that ship beside our code, such as the objectness weights, are part of it.
        if file.stem == "__init__" and file.is_relative_to(PACKAGE):
            code = digest(code, [data.read_text() for data in sorted(file.parent.glob("*.json"))])
        return code, imports
