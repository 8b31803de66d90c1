"""Files pinned by their checksum, from a folder, the cache or the network."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..._util.storage import StrPath, file_errors, write_atomically
from ...errors import StorageError

_MAX_BYTES = 2**24


@dataclass(frozen=True)
class PinnedFile:
    path: str
    """Its place in a folder of benchmarks."""
    url: str
    sha256: str

    def read(self, folder: StrPath | None = None) -> str:
        """The text in `folder`, or else in the cache, which is filled at first use."""
        if folder is not None:
            path = Path(folder, self.path)
            return self._checked(_read(path), path)
        from platformdirs import user_cache_path

        cached = user_cache_path("diversekit") / "benchmarks" / self.path
        if cached.is_file() and self._matches(content := _read(cached)):
            return content.decode()
        text = self._checked(self._download(), self.url)
        write_atomically(cached, text)
        return text

    def _download(self) -> bytes:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import urlopen

        try:
            with urlopen(self.url, timeout=30) as response:
                return bytes(response.read(_MAX_BYTES))
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError):
                error.close()
            raise StorageError(
                f"Cannot download {self.url}: {error}. Without a network, save that file as "
                f"DATA/{self.path} and pass folder=DATA (--data-folder DATA)."
            ) from error

    def _matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def _checked(self, content: bytes, origin: StrPath) -> str:
        if not self._matches(content):
            raise StorageError(
                f"{origin} is damaged or is not the benchmark's file: its SHA-256 should be "
                f"{self.sha256}."
            )
        return content.decode()


def _read(path: Path) -> bytes:
    with file_errors(path, "read"), path.open("rb") as file:
        return file.read(_MAX_BYTES)
