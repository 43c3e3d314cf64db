"""Makes a wheel self-contained: adds the Debian libraries that it needs, and their licences.

python scripts/bundle_wheel.py WHEEL OUTPUT_DIRECTORY
"""

import argparse
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

LIBRARIES = "catamount.libs"
# auditwheel cannot see these, as the command loads them by name when it needs them.
LOADED_ON_DEMAND = ("libcurl.so.4", "libmicrohttpd.so.12")
# libavif, libheif and libtiff stay the system's: the first is large, and the others link GPL code.
# These packages' headers are compiled into the module or the command.
COMPILED_IN = (
    "libcli11-dev",
    "libflatbuffers-dev",
    "libfp16-dev",
    "libstb-dev",
    "nlohmann-json3-dev",
    "opencl-c-headers",
)
NOTICE = """\
Catamount's wheel holds code of nanobind, and of these Debian packages. Their licences are in this
directory. The shared libraries are in catamount.libs, where you may replace them. Only their names,
search paths and symbol tables were changed. `apt-get source NAME=VERSION` fetches the source.

"""


def run_command(*arguments: str | Path) -> str:
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


def repack_wheel(wheel: Path, modify: Callable[[Path], None], directory: Path) -> Path:
    """Unpacks `wheel`, calls `modify` on its root, and repacks it into `directory`."""
    with tempfile.TemporaryDirectory() as scratch:
        run_command(sys.executable, "-m", "wheel", "unpack", wheel, "--dest", scratch)
        (root,) = Path(scratch).iterdir()
        modify(root)
        directory.mkdir(parents=True, exist_ok=True)
        run_command(sys.executable, "-m", "wheel", "pack", root, "--dest-dir", directory)
    return directory / wheel.name


def add_libraries_loaded_on_demand(root: Path) -> None:
    (root / LIBRARIES).mkdir()
    for name in LOADED_ON_DEMAND:
        shutil.copy(Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), name), root / LIBRARIES)


def find_debian_package(library: Path) -> str:
    name = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)  # Without auditwheel's checksum.
    return run_command("dpkg-query", "--search", f"*/{name}").partition(":")[0]


def add_licences(root: Path) -> None:
    (metadata,) = root.glob("*.dist-info")
    directory = metadata / "licenses/bundled"
    shutil.copytree("/usr/share/common-licenses", directory / "common-licenses")
    packages = sorted({*COMPILED_IN, *map(find_debian_package, (root / LIBRARIES).iterdir())})
    for package in packages:
        shutil.copy(f"/usr/share/doc/{package}/copyright", directory / package)
    files = distribution("nanobind").files or []
    notices = [file.read_text() for file in files if file.name in ("LICENSE", "robin_map.h")]
    (directory / "nanobind").write_text("\n".join(text.partition("#ifndef")[0] for text in notices))
    line = "${Package}: ${source:Package}=${source:Version}\n"
    sources = run_command("dpkg-query", "--show", "--showformat", line, *packages)
    (directory / "README").write_text(NOTICE + sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        extended = repack_wheel(
            arguments.wheel, add_libraries_loaded_on_demand, Path(scratch, "extended")
        )
        run_command("auditwheel", "repair", "--strip", extended, "--wheel-dir", scratch)
        (repaired,) = Path(scratch).glob("*.whl")
        print(repack_wheel(repaired, add_licences, arguments.output_directory))


if __name__ == "__main__":
    main()
