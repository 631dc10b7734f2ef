"""Files on a disk or in object storage. Both are paths; a URL's has the same methods, from universal-pathlib."""

import errno
import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast
from uuid import uuid4

from gpuhmm.errors import InputError

Location = str | os.PathLike[str]
STREAMS = re.compile(r"/dev/(stdout|stderr|fd/\d+)$|/proc/\w+/fd/\d+$")


def locate(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):  # it is a URL's path already
        return location
    if not isinstance(location, str) or not re.match(r"[\w+]{2,}://(?<!^file://)", location):
        return Path(os.fspath(location).removeprefix("file://")).expanduser()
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


def is_stream(path: Path) -> bool:
    """Whether it is written in place, as /dev/stdout is, wherever that leads."""
    return not is_remote(path) and (path.is_fifo() or path.is_char_device() or bool(STREAMS.match(str(path))))


def signature(path: Path) -> str:
    """Hashes of a file's name and size, and of its location. They identify it later without revealing either."""
    place = str(path if is_remote(path) else path.resolve())
    marks = f"{path.name} {path.stat().st_size}", place
    return " ".join(hashlib.sha256(os.fsencode(mark)).hexdigest()[:12] for mark in marks)


def remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        if is_remote(path):
            path.fs.rm_file(path.path)  # type: ignore[attr-defined]  # `unlink` would take the name for a pattern
        else:
            path.unlink()


def check_writable(location: Location, *inputs: Location | None) -> Path:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if is_stream(output := locate(location)):
        return output
    try:
        (probe := _partial(output, _followed(output).parent)).write_bytes(b"")
        remove(probe)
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
    """A local file to write, beside the target or in `folder`. It takes the target's place only once whole and safe.

    A link is written through, and an earlier file's permissions are kept.
    """
    target = locate(location)
    elsewhere = is_remote(target) or is_stream(target)
    real = _followed(target)
    beside = real.parent if elsewhere or target.is_symlink() else folder or real.parent
    partial = _partial(target, Path(tempfile.gettempdir()) if elsewhere else beside)
    try:
        mode = 0o600 if elsewhere else stat.S_IMODE(real.stat().st_mode) if real.exists() else None
        partial.touch(0o666 if mode is None else 0o600)
        yield partial
        if elsewhere:
            _send(partial, target)
            return
        _sync(partial, os.O_RDWR)
        if mode is not None:
            partial.chmod(mode)
        partial.replace(real)
        if os.name == "posix":
            _sync(real.parent, os.O_RDONLY)
    except OSError as error:
        raise OSError(error.errno, f"can't write {target}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def _followed(path: Path) -> Path:
    return path if is_remote(path) else path.resolve()


def _send(partial: Path, target: Path) -> None:
    if not is_remote(target):
        with partial.open("rb") as source, target.open("ab") as stream:
            shutil.copyfileobj(source, stream)
        return
    with reaching(target):  # an object appears only once its upload is complete
        target.fs.put_file(str(partial), target.path)  # type: ignore[attr-defined]


@contextmanager
def reaching(path: Path) -> Iterator[None]:
    """Turn a remote store's errors into OSError, since each store's library has its own."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) or not is_remote(path):
            raise
        raise OSError(errno.EIO, str(error)) from None


def _partial(target: Path, folder: Path) -> Path:
    return folder / f".{uuid4().hex[:8]}.partial.{target.name[-100:]}"  # the ending tells pandas how to compress


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
