"""Files on a disk or in object storage. Both are paths; a URL's has the same methods, from universal-pathlib."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast
from uuid import uuid4

from gpuhmm.errors import InputError

Location = str | os.PathLike[str]


def locate(location: Location) -> Path:
    if not isinstance(location, str) or not re.match(r"[\w+]{2,}://(?<!^file://)", location):
        return (
            Path(os.fspath(location).removeprefix("file://")).expanduser()
            if isinstance(location, str | os.PathLike)
            else location
        )
    protocol = location.split(":")[0]
    if re.search(r"://[^/]*:.*@|\?", location):  # refused unquoted, since messages and libraries' errors name paths
        raise InputError(f"that {protocol} URL may hold a password or a token; give credentials in the environment")
    try:
        from upath import UPath

        path = UPath(location, use_listings_cache=False)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise InputError(f"{protocol} URLs need the extra `cloud`, and fsspec's package for them: {error}") from None
    return cast(Path, path)


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def existing(location: Location) -> Path:
    path = locate(location)
    try:
        if is_remote(path):
            path.stat()  # is_file would hide a refusal
        found = path.is_file()
    except FileNotFoundError:
        found = False
    except Exception as error:  # each store's library has its own
        raise InputError(f"can't read {path}: {error}") from None
    if not found:
        raise InputError(f"there is no file {path}")
    return path


def signature(path: Path) -> str:
    """Enough to know a file again, without saying what or where it is."""
    return hashlib.sha256(os.fsencode(f"{path.name} {path.stat().st_size}")).hexdigest()[:12]


def check_writable(location: Location, *inputs: Location | None) -> Path:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    output = locate(location)
    try:
        (probe := _partial(output, output.parent)).write_bytes(b"")
        probe.unlink()
    except Exception as error:
        raise InputError(f"can't write {output}: {getattr(error, 'strerror', None) or error}") from None
    if output.exists() and not output.is_file():
        raise InputError(f"{output} is not an ordinary file; choose another output")
    for path in map(locate, filter(None, inputs)) if output.exists() else ():
        if output == path if is_remote(output) or is_remote(path) else path.exists() and output.samefile(path):
            raise InputError(f"{output} is also an input; choose another output")
    return output


@contextmanager
def local_copy(location: Location) -> Iterator[Path]:
    if not is_remote(path := existing(location)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        path.fs.get_file(path.path, str(copy := Path(folder, path.name)))  # type: ignore[attr-defined]
        yield copy


@contextmanager
def replacing(location: Location, folder: Path | None = None) -> Iterator[Path]:
    """A local file to write, beside the target or in `folder`. It takes the target's place only once whole and safe."""
    target = locate(location)
    partial = _partial(target, Path(tempfile.gettempdir()) if is_remote(target) else folder or target.parent)
    try:
        yield partial
        if is_remote(target):  # an object appears only once its upload is complete
            target.fs.put_file(str(partial), target.path)  # type: ignore[attr-defined]
        else:
            _sync(partial, os.O_RDWR)
            partial.replace(target)
            if os.name == "posix":
                _sync(target.parent, os.O_RDONLY)
    except OSError as error:
        raise OSError(error.errno, f"can't write {target}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def _partial(target: Path, folder: Path) -> Path:
    return folder / f".{uuid4().hex[:8]}.partial.{target.name[-100:]}"  # the ending tells pandas how to compress


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
