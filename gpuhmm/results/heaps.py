"""Checksums for an HDF5 file's heaps, which hold its text and the links between its dimensions.

They are the one part that HDF5 doesn't check, and it loops for ever on one that has been zeroed. So their checksums
follow the end of the file proper, where they can be read first. Other readers ignore them, and other writers drop them.
"""

import zlib
from collections.abc import Iterable
from typing import IO

import numpy as np

HEAP = b"GCOL"  # how each starts; its size is eight bytes further on
SUPERBLOCK = b"\x89HDF\r\n\x1a\n\x03"  # the version that we write
END = slice(28, 36)  # where the superblock has the file's end
ENTRY = np.dtype([("start", "<u8"), ("size", "<u8"), ("checksum", "<u8")])


def append_checksums(file: IO[bytes], starts: Iterable[int]) -> None:
    heaps = [(start, int.from_bytes(_read(file, start + 8, 8), "little")) for start in sorted(starts)]
    entries = np.array([(*heap, zlib.crc32(_read(file, *heap))) for heap in heaps], ENTRY)
    file.seek(_end(file))
    file.write(entries.tobytes())


def are_whole(file: IO[bytes]) -> bool:
    """True too for a file that has no such checksums."""
    if _read(file, 0, len(SUPERBLOCK)) != SUPERBLOCK:
        return True
    entries = np.frombuffer(_read(file, _end(file), -1), ENTRY).tolist()
    return all(size and zlib.crc32(_read(file, start, size)) == checksum for start, size, checksum in entries)


def _end(file: IO[bytes]) -> int:
    return int.from_bytes(_read(file, 0, END.stop)[END], "little")


def _read(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)
