"""OCI image archives that hold a static busybox and perhaps more, written without a builder or a registry."""

import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Content(NamedTuple):
    """Programs come with their libraries. They and the files have the same paths as on the machine, unless `moved`."""

    programs: Sequence[Path] = ()
    files: Sequence[Path] = ()
    texts: Mapping[str, str] = {}
    library_path: str = ""
    moved: Mapping[str, Path] = {}


def write_image(archive: Path, name: str, busybox: Path, command: list[str], content: Content) -> None:
    with tarfile.open(archive, "w") as tar:
        layer = _add_blob(tar, "layer.v1.tar", _layer(name, busybox, content))
        config = _json(
            os="linux",
            architecture=_ARCHITECTURES[platform.machine()],
            config={"Env": ["PATH=/bin", f"LD_LIBRARY_PATH={content.library_path}"], "Entrypoint": command},
            rootfs={"type": "layers", "diff_ids": [layer["digest"]]},
        )
        manifest = _json(
            schemaVersion=2,
            mediaType="application/vnd.oci.image.manifest.v1+json",
            config=_add_blob(tar, "config.v1+json", config),
            layers=[layer],
        )
        entry = _add_blob(tar, "manifest.v1+json", manifest) | {"annotations": {"io.containerd.image.name": name}}
        _add(tar, "index.json", _json(schemaVersion=2, manifests=[entry]))
        _add(tar, "oci-layout", _json(imageLayoutVersion="1.0.0"))


def _layer(name: str, busybox: Path, content: Content) -> bytes:
    applets = set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for folder in "bin", "etc", "tmp":
            _add(tar, folder, kind=tarfile.DIRTYPE)
        for path in dict.fromkeys([*content.programs, *_libraries(content), *content.files]):
            _add(tar, os.path.normpath(path).lstrip("/"), path.read_bytes())
        for place, path in content.moved.items():
            _add(tar, place, path.read_bytes())
        for program in content.programs:
            _add(tar, f"bin/{program.name}", kind=tarfile.SYMTYPE, target=str(program))
        for place, text in content.texts.items():
            _add(tar, place, text.encode())
        _add(tar, "etc/image", name.encode())  # No two images share a layer, so a pull really downloads.
        _add(tar, "bin/busybox", busybox.read_bytes())
        for applet in sorted(applets):
            _add(tar, f"bin/{applet}", kind=tarfile.SYMTYPE, target="busybox")
    return layer.getvalue()


def _libraries(content: Content) -> list[Path]:
    environment = {**os.environ, "LD_LIBRARY_PATH": content.library_path}
    # ldd fails for a static program.
    runs = (
        subprocess.run(["ldd", each], capture_output=True, text=True, env=environment, check=False)
        for each in content.programs
    )
    listings = (run.stdout for run in runs)
    return [Path(path) for listing in listings for path in re.findall(r"(/\S+) \(0x", listing)]


def _add_blob(tar: tarfile.TarFile, media_type: str, data: bytes) -> dict[str, Any]:
    digest = hashlib.sha256(data).hexdigest()
    _add(tar, f"blobs/sha256/{digest}", data)
    return {"mediaType": f"application/vnd.oci.image.{media_type}", "digest": f"sha256:{digest}", "size": len(data)}


def _add(tar: tarfile.TarFile, path: str, data: bytes = b"", kind: bytes = tarfile.REGTYPE, target: str = "") -> None:
    member = tarfile.TarInfo(path)
    member.size, member.type, member.linkname = len(data), kind, target
    member.mode = 0o1777 if path == "tmp" else 0o755
    tar.addfile(member, io.BytesIO(data))


def _json(**fields: object) -> bytes:
    return json.dumps(fields).encode()
