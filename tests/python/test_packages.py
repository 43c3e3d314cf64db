"""Installs each package outside the checkout, and classifies an image with a trained ResNet-50."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from examples import demo
from support import manual
from support.manual import ROOT

pytestmark = pytest.mark.packages

BARE_ROOT = ROOT / "build/bare-root"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
# Classifies the cat three times: with the CLI, from Python, and through the server.
CLASSIFY_SCRIPT = """
catamount compile resnet50.onnx -o cat.catm --preprocess torchvision --labels labels.txt
catamount run cat.catm cat.jpg --top 1 -o scores.npz
python -I -c 'import catamount
model = catamount.compile("resnet50.onnx", preprocess="torchvision", labels="labels.txt")
print(model.classify("cat.jpg")[0].label)'
coproc catamount serve cat.catm --port 0
trap "kill $COPROC_PID" EXIT
while read -r word _ url && [[ $word != Serving ]]; do :; done <&"${COPROC[0]}"
catamount run "$url" cat.jpg --top 1
"""
CAT_LABEL = re.compile(r"\bcat$", re.M)


def run_command(*command, directory=None, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    return subprocess.run(
        command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture
def directory(tmp_path):
    demo.download_model(tmp_path)
    return tmp_path


@pytest.fixture
def wheel():
    (path,) = ROOT.glob("dist/*.whl")
    return path


def test_the_wheel_works_in_a_root_that_has_only_python(wheel, directory):
    run_command(
        sys.executable, "-m", "pip", "download", "--quiet", wheel, "--dest", directory / "wheels"
    )
    script = f"""
        dpkg-query --show | grep -e -dev -e libcurl -e libprotobuf && exit 1
        cd /mnt
        python3 -m venv /tmp/venv
        . /tmp/venv/bin/activate
        pip install --quiet --no-index --find-links wheels catamount
        {CLASSIFY_SCRIPT}"""
    chroot_script = """
        mount --bind "$1" "$0/mnt" && mount -t proc proc "$0/proc" && mount -t tmpfs tmp "$0/tmp"
        exec chroot "$0" env -i PATH=/usr/bin bash -ec "$2"
    """
    isolated = *AS_ROOT, "unshare", "--mount", "--pid", "--fork"
    assert (
        len(
            CAT_LABEL.findall(
                run_command(*isolated, "sh", "-ec", chroot_script, BARE_ROOT, directory, script)
            )
        )
        == 3
    )


def test_the_wheel_includes_the_licences_of_its_libraries(wheel):
    with zipfile.ZipFile(wheel) as archive:
        texts = {
            Path(name).name: archive.read(name)
            for name in archive.namelist()
            if "/licenses/" in name
        }
    assert {"LICENSE", "LGPL-2.1", "nanobind", "libgif7", "libmicrohttpd12"} <= set(texts)
    assert b"libgif7: giflib=" in texts["README"]


def test_pip_builds_the_last_commit_from_its_git_url(directory):
    run_command(sys.executable, "-m", "venv", directory / "venv")
    # With the main build's flags and relative paths, most objects are ccache hits.
    ccache_variables = {
        "TMPDIR": directory,
        "CCACHE_BASEDIR": directory,
        "CMAKE_ARGS": "-DCATAMOUNT_WERROR=ON",
    }
    run_command(
        directory / "venv/bin/pip", "install", "--quiet", f"git+file://{ROOT}", **ccache_variables
    )
    stdout = run_command(
        "bash", "-ec", CLASSIFY_SCRIPT, directory=directory, PATH=f"{directory}/venv/bin:/usr/bin"
    )
    assert len(CAT_LABEL.findall(stdout)) == 3


def test_documented_programs_build_against_the_installed_package(directory):
    run_command("cmake", "--install", ROOT / "build/dev", "--prefix", directory / "staged")
    prefix = (directory / "staged").rename(directory / "moved")
    program, *fragments = manual.read_code_blocks("docs/cpp.md", "cpp")
    fragments += manual.read_code_blocks("docs/custom-operators.md", "cpp")
    (directory / "classify.cc").write_text(program)
    (directory / "fragments.cc").write_text(
        '#include <catamount/catamount.h>\nint main() {\nconst auto model = catamount::Load("'
        f'resnet50.catm");\n{"".join(fragments)}}}'
    )
    (project,) = manual.read_code_blocks("docs/cpp.md", "cmake")
    (directory / "CMakeLists.txt").write_text(f"""{project}
        add_executable(fragments fragments.cc)
        target_link_libraries(fragments PRIVATE Catamount::runtime)""")
    run_command(
        "cmake",
        "-S",
        directory,
        "-B",
        directory / "build",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run_command("cmake", "--build", directory / "build")

    assert CAT_LABEL.search(run_command(directory / "build/classify", directory=directory))
    assert CAT_LABEL.search(
        run_command(
            prefix / "bin/catamount", "run", "resnet50.catm", "cat.jpg", directory=directory
        )
    )
    run_command(directory / "build/fragments", directory=directory)
    assert "protobuf" not in run_command("ldd", directory / "build/fragments")
