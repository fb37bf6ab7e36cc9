"""The Dockerfile, and that the stand-in for its image is as strict as a container."""

import shutil
import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest

from tests.deploy.cluster import DEPLOY, program
from tests.deploy.image import Image, Mount


@pytest.fixture
def image(tmp_path):
    return Image(tmp_path / "image")


def output(image, *command, **options):
    log = image.folder / "log"
    assert image.start(command, log, **options).wait() == 0, log.read_text()
    return log.read_text().split()


def test_dockerfile_passes_hadolint():
    done = subprocess.run(
        [program("hadolint"), DEPLOY.parent / "Dockerfile"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_a_container_has_its_own_user_and_sees_nothing_of_this_machine(image, monkeypatch):
    monkeypatch.setenv("OF_THIS_MACHINE", "1")
    code = f"""
import getpass, os, shutil
print(os.getpid(), os.getuid(), os.getgid(), getpass.getuser(), shutil.which("cc"))
print(os.getenv("OF_THIS_MACHINE"), os.path.exists({__file__!r}))
"""
    expected = ["1", "10001", "10001", "labelsieve", "None", "None", "False"]
    assert output(image, "python", "-c", code) == expected


def test_a_container_can_write_only_to_its_writable_mounts(image, tmp_path):
    mounts = {"/open": Mount(tmp_path, writable=True), "/shut": Mount(tmp_path)}
    folders = "/ /tmp /dev /etc /opt/models /opt/venv /opt/packages/* /usr/lib /shut /open"
    script = f'for folder in {folders}; do if test -w "$folder"; then echo "$folder"; fi; done'
    assert output(image, "sh", "-c", script, mounts=mounts) == ["/open"]


def test_the_loader_finds_a_driver_where_gke_mounts_it(image, tmp_path):
    mapped = Path("/proc/self/maps").read_text().split()
    maths = next(word for word in mapped if Path(word).name.startswith(("libm.", "libm-")))
    library = shutil.copy(maths, tmp_path)  # Any library will do as the driver.
    driver = "/usr/local/nvidia/lib64/libcuda.so.1"
    code = "import ctypes; ctypes.CDLL('libcuda.so.1'); print(open('/proc/self/maps').read())"
    assert driver in output(image, "python", "-c", code, mounts={driver: Mount(library)})


def test_the_image_asks_for_the_driver_library_that_nvjpeg_loads(image):
    found = [file for file in files("torchvision") if file.name.startswith("libnvjpeg")]
    if not found:
        pytest.skip("this build of torchvision has no nvJPEG")
    assert b"libnvcuvid.so" in found[0].read_binary()
    assert {"compute", "video"} <= {*image.variables["NVIDIA_DRIVER_CAPABILITIES"].split(",")}
