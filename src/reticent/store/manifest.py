"""manifest.json: what a folder is, its guarantee, and a checksum of every part."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from reticent.errors import InputError

FORMAT_VERSION = 3
MANIFEST = "manifest.json"


def build_manifest(summary: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    manifest = {
        "format": "reticent-model",
        "format_version": FORMAT_VERSION,
        "written_by": f"reticent {version('reticent')}",
        **summary,
        "files": {name: _digest(content) for name, content in files.items()},
    }
    return json.dumps({**manifest, "checksum": _checksum(manifest)}, indent=2, ensure_ascii=False).encode() + b"\n"


def read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise InputError(f"There is no model folder {folder}. Name the folder that --out made.")
    content = _read(folder, MANIFEST)
    try:
        manifest = json.loads(content)
    except ValueError as error:
        raise damaged(folder, f"{MANIFEST} is not valid JSON") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise damaged(folder, f"{MANIFEST} has no format version")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format {manifest['format_version']}, which is newer than this reticent's "
            f"{FORMAT_VERSION}. Upgrade reticent."
        )
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise damaged(folder, f"{MANIFEST} has been changed")
    return manifest


def read_files(folder: Path, manifest: Mapping[str, Any]) -> dict[str, bytes]:
    files = {name: _read(folder, Path(name).name) for name in manifest["files"]}
    for name, content in files.items():
        if _digest(content) != manifest["files"][name]:
            raise damaged(folder, f"{name} does not match its checksum")
    return files


def folder_checksum(folder: Path) -> str:
    """What `sha256sum manifest.json` prints. The manifest holds a checksum of every other file."""
    return _digest(_read(folder, MANIFEST))


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder} is damaged or is not a model folder: {cause}. Copy it again, or train a new one.")


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from error


def _digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def _checksum(manifest: Mapping[str, Any]) -> str:
    return _digest(json.dumps(manifest, sort_keys=True).encode())
