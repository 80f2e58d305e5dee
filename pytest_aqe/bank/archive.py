"""A portable brain: one zip file of JSON and vectors, whose manifest has a hash of each."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from pytest_aqe.errors import BadInput, needs_extra

FORMAT, MANIFEST, SIGNATURE, LOG = 1, "manifest.json", "manifest.sig", "provenance.jsonl"
MAX_BYTES, _MAX_MANIFEST = 1_000_000_000, 1_000_000


class Tampered(BadInput):
    pass


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def chained(log: Sequence[str], entry: Mapping[str, Any]) -> str:
    """A line for the log, which holds a hash of the line before."""
    return json.dumps(
        {**entry, "previous": digest(log[-1].encode()) if log else None}, sort_keys=True
    )


def _key(file: Path, is_private: bool) -> Any:
    with needs_extra("sign"):
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ed25519

    try:
        data = file.read_bytes()
        key = (
            serialization.load_pem_private_key(data, None)
            if is_private
            else serialization.load_pem_public_key(data)
        )
    except (OSError, ValueError, TypeError) as error:
        kind = "an unencrypted private" if is_private else "a public"
        raise BadInput(f"{file} is not {kind} key in PEM") from error
    if not isinstance(key, ed25519.Ed25519PrivateKey | ed25519.Ed25519PublicKey):
        raise BadInput(f"{file} is not an Ed25519 key")
    return key


def write(
    file: Path, manifest: dict[str, Any], members: Mapping[str, bytes], key: Path | None
) -> None:
    manifest["files"] = {name: digest(data) for name, data in members.items()}
    text = json.dumps(manifest, indent=1).encode()
    signature = {SIGNATURE: _key(key, is_private=True).sign(text)} if key else {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {MANIFEST: text, **signature, **members}.items():
            archive.writestr(name, data)


class Archive:
    def __init__(self, opened: zipfile.ZipFile) -> None:
        self._zip = opened
        # zipfile reads no more of a member than its entry says.
        if sum(each.file_size for each in opened.infolist()) > MAX_BYTES:
            raise BadInput(f"it would unpack to over {MAX_BYTES // 10**9} GB")
        if opened.getinfo(MANIFEST).file_size > _MAX_MANIFEST:
            raise BadInput("its manifest is over 1 MB")
        self._text = opened.read(MANIFEST)
        self.manifest: dict[str, Any] = json.loads(self._text)
        self.is_signed = SIGNATURE in opened.namelist()

    def members(self) -> dict[str, bytes]:
        """Raises Tampered unless all are as the manifest has them."""
        if self.manifest["compatibility"]["format"] != FORMAT:
            raise BadInput("it is from a newer release of pytest-aqe")
        files = self.manifest["files"]
        if sorted(self._zip.namelist()) != sorted(
            (MANIFEST, *[SIGNATURE] * self.is_signed, *files)
        ):
            raise Tampered("its files are not those that its manifest lists")
        found = {name: self._zip.read(name) for name in files}
        if wrong := [name for name, data in found.items() if digest(data) != files[name]]:
            raise Tampered(f"{wrong[0]} has been changed")
        log = found[LOG].decode().splitlines()
        for place, line in enumerate(log):
            if line != chained(log[max(place - 1, 0) : place], json.loads(line)):
                raise Tampered(f"its provenance log breaks at entry {place + 1}")
        return found

    def signer(self, keys: Sequence[Path]) -> Path:
        """Which of the trusted keys has signed it. Raises Tampered if none has."""
        trusted = [(each, _key(each, is_private=False)) for each in keys]
        from cryptography.exceptions import InvalidSignature

        for file, key in trusted if self.is_signed else ():
            try:
                key.verify(self._zip.read(SIGNATURE), self._text)
            except InvalidSignature:
                continue
            return file
        raise Tampered("no trusted key has signed it" if self.is_signed else "it is not signed")


@contextmanager
def opened(file: Path) -> Iterator[Archive]:
    """Whatever is wrong with the file or its content, the error is a BadInput that names it."""
    try:
        with zipfile.ZipFile(file) as archive:
            yield Archive(archive)
    except BadInput as error:
        raise type(error)(f"{file} is refused: {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise Tampered(f"{file} is refused: it is damaged, or is no zip file ({error})") from error
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
        AttributeError,
        OverflowError,
    ) as error:
        raise BadInput(f"{file} is not a brain that can be read: {error}") from error
