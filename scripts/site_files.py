"""An MkDocs hook. It brings in the files outside docs/, so that links work as in the repository."""

from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = {"index.md": "README.md"} | {name: name for name in ("CONTRIBUTING.md", "CHANGELOG.md")}
LINKED = (
    "LICENSE",
    "CITATION.cff",
    "examples/*.*",
    "scripts/*.py",
    "configs/**/*.toml",
    "configs/**/*.yml",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    linked = (path.relative_to(ROOT).as_posix() for each in LINKED for path in ROOT.glob(each))
    for name, source in (PAGES | {name: name for name in linked}).items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](docs/", "](").replace("](../", "](")
