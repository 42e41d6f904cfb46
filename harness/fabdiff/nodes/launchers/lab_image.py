"""The lab's kernel and initramfs, made once from Debian's packages."""

import hashlib
import lzma
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.apt import Archive

KERNEL = "vmlinux"
INITRAMFS = "initramfs"
_SUITE = "bookworm"
_INIT = Path(__file__).with_name("lab-init.sh")
# Soft-RoCE asks for its CRC by name at run time, so no module lists it as a dependency.
_MODULES = [
    "virtio_pci",
    "virtio_console",
    "9pnet_virtio",
    "9p",
    "crc32_generic",
    "crc32c_generic",
    "dummy",
    "ib_uverbs",
    "rdma_rxe",
    "rdma_ucm",
]


def _in_loading_order(
    names: Iterable[str], files: dict[str, Path], order: list[Path]
) -> list[Path]:
    for name in names:
        file = files[name.replace("-", "_")]
        if file not in order:
            needs = re.search(rb"\0depends=([\w,-]*)\0", file.read_bytes())
            _in_loading_order(
                filter(None, needs[1].decode().split(",") if needs else ()), files, order
            )
            order.append(file)
    return order


def _pack_initramfs(packages: Path, root: Path, target: Path) -> None:
    for folder in ("bin", "dev", "host", "modules"):
        (root / folder).mkdir(parents=True)
    busybox = shutil.copy(packages / "bin/busybox", root / "bin")
    Path(shutil.copy(_INIT, root / "init")).chmod(0o755)
    files = {file.stem.replace("-", "_"): file for file in packages.rglob("*.ko")}
    for index, file in enumerate(_in_loading_order(_MODULES, files, [])):
        shutil.copy(file, root / "modules" / f"{index:02}-{file.name}")
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with target.open("wb") as archive:
        argv = [busybox, "cpio", "-o", "-H", "newc"]
        subprocess.run(
            argv,
            input=names.encode(),
            stdout=archive,
            stderr=subprocess.DEVNULL,
            cwd=root,
            check=True,
        )


def _decompressed(bzimage: bytes) -> bytes:
    """Return the ELF kernel, which QEMU can boot and an emulated guest takes seconds to unpack."""
    # The x86 boot protocol fixes these offsets: setup_sects, and payload_offset.
    setup_bytes = (bzimage[0x1F1] + 1) * 512
    (payload_offset,) = struct.unpack_from("<I", bzimage, 0x248)
    return lzma.LZMADecompressor().decompress(bzimage[setup_bytes + payload_offset :])


def _make(directory: Path) -> None:
    with tempfile.TemporaryDirectory(dir=directory) as name:
        scratch = Path(name)
        archive = Archive(_SUITE, scratch / "apt")
        kernel = archive.dependencies("linux-image-amd64")[0]
        archive.unpack([kernel, "busybox-static"], scratch / "packages")
        bzimage = next(scratch.glob("packages/boot/vmlinuz-*")).read_bytes()
        (directory / KERNEL).write_bytes(_decompressed(bzimage))
        _pack_initramfs(scratch / "packages", scratch / "root", directory / INITRAMFS)


def directory() -> Path:
    recipe = _INIT.read_bytes() + repr((_SUITE, KERNEL, _MODULES)).encode()
    return paths.make_once(
        paths.cache_home() / f"lab-{hashlib.sha256(recipe).hexdigest()[:12]}", _make
    )
