"""`viewaudit data`, against a server on loopback. Every fetch names it as the mirror, so no real host is asked."""

import errno
import gzip
import hashlib
import io
import json
import os
import random
import shutil
import socket
import stat
import subprocess
import sys
import tarfile
import threading
import tracemalloc
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from viewaudit.data.archives import unpack
from viewaudit.data.datasets import DATASETS

TAR, ZIP = "robustnerf.tar.gz", "on-the-go.zip"
NOISE = random.Random(0).randbytes(40_000)
SCENES = {"yoda/images/a.JPG": NOISE, "石像 {1}/images/b.JPG": b"b"}


def tar(members):
    """Not compressed. A member is its bytes, or a tar type and a link's target."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return buffer.getvalue()


def tar_gz(members):
    return gzip.compress(tar(members), mtime=0)


def zipped(members):
    modes = {tarfile.SYMTYPE: stat.S_IFLNK, tarfile.CHRTYPE: stat.S_IFCHR, tarfile.FIFOTYPE: stat.S_IFIFO}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)
            if not isinstance(content, bytes):
                info.external_attr, content = modes[content[0]] << 16, content[1]
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


both_formats = pytest.mark.parametrize(
    ("name", "file", "pack"), [("robustnerf", TAR, tar_gz), ("on-the-go", ZIP, zipped)]
)


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".lock"
    }


def inside(top, members):
    return {f"{top}/{name}": content for name, content in members.items()}


def link(target):
    return tarfile.SYMTYPE, target


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.removeprefix("/mirror/")
        server.asked.append(name)
        if name not in server.files:
            return self.send_error(404)
        body = server.files[name]
        self.send_response(200)
        for key, value in ({"Content-Length": len(body)} | server.headers).items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        server.halfway.set()
        server.go_on.wait(60)
        self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(variable, "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.headers, server.asked = {}, {}, []
        server.halfway, server.go_on = threading.Event(), threading.Event()
        server.go_on.set()
        server.handle_error = lambda *_: None  # clients hang up on purpose
        server.url = f"http://127.0.0.1:{server.server_port}/mirror/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def data(tmp_path):
    return tmp_path / "my {data} 数据"


@pytest.fixture
def fetch(viewaudit, server, data):
    """Checks the exit status, and returns standard error."""

    def run(*names, status=0, mirror=server.url):
        got, output, errors = viewaudit("data", "fetch", *names, "--data", data, "--mirror", mirror)
        assert (got, output) == (status, ""), errors
        return errors

    return run


@pytest.fixture
def start_fetch(server, data):
    """Starts a fetch of RobustNeRF in a process of its own, with progress bars."""
    started = []

    def start():
        command = [sys.executable, "-m", "viewaudit", "data", "fetch", "robustnerf", "--data", data]
        environment = {key: value for key, value in os.environ.items() if key != "TQDM_DISABLE"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        started.append(subprocess.Popen([*command, "--mirror", server.url], env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def change(monkeypatch, name, **fields):
    monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], **fields))


def pin(monkeypatch, name, content):
    (archive,) = DATASETS[name].archives
    change(monkeypatch, name, archives=(replace(archive, sha256=hashlib.sha256(content).hexdigest()),))


def test_the_list_says_what_is_there_and_how_to_get_the_rest(viewaudit, data):
    (data / "gso" / "Mug").mkdir(parents=True)
    (data / "rtmv").mkdir()
    status, output, _ = viewaudit("data", "list", "--data", data)
    blocks = {block.partition(":")[0]: block for block in output.strip().split("\n\n")}
    assert status == 0
    assert list(blocks) == ["robustnerf", "on-the-go", "spotless", "mipnerf360", "objaverse", "gso", "rtmv"]
    assert [name for name, block in blocks.items() if "(there)" in block] == ["gso"]
    assert [name for name, block in blocks.items() if "no checksum known" not in block] == ["mipnerf360"]
    assert [name for name, block in blocks.items() if "data fetch" not in block] == ["spotless", "gso", "rtmv"]
    assert "about 1700 GB; refused past 2500 GB" in blocks["objaverse"]


def test_the_list_and_the_help_import_nothing_heavy():
    code = "import sys, viewaudit.cli; print({'pooch', 'requests', 'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("name", "words"), [("onthego", "Did you mean 'on-the-go'"), ("spotless", "token"), ("rtmv", "EXR"), ("gso", "obj")]
)
def test_a_name_that_cannot_be_fetched_is_refused_before_any_download(fetch, server, data, name, words):
    assert words in fetch("robustnerf", name, status=2)
    assert not server.asked and not data.exists()


@both_formats
@pytest.mark.parametrize("top", [".", "wrapper", "./wrapper"])
def test_a_fetch_leaves_only_the_dataset_and_happens_once(fetch, server, data, name, file, pack, top):
    server.files[file] = pack(inside(top, SCENES))
    errors = fetch(name)
    assert hashlib.sha256(server.files[file]).hexdigest() in errors and "not checked against anything" in errors
    assert files_in(data) == inside(name, SCENES)
    assert "already there" in fetch(name) and server.asked == [file]


def test_a_server_may_remove_the_gzip_layer(fetch, server, data):
    server.files[TAR], server.headers = tar_gz(SCENES), {"Content-Encoding": "gzip"}
    fetch("robustnerf")
    assert files_in(data / "robustnerf") == SCENES


def test_fetched_scenes_are_read_as_captures(fetch, server, data, tiny_scene, monkeypatch):
    from viewaudit.data.capture_files import find_capture
    from viewaudit.data.colmap import read_capture

    scene, original = files_in(tiny_scene), read_capture(find_capture(tiny_scene))
    server.files[TAR] = tar_gz(inside("robustnerf/yoda", scene) | inside("robustnerf/crab2", scene))
    server.files["360_v2.zip"] = zipped(inside("garden", scene) | inside("room", scene) | {"flowers.txt": b""})
    pin(monkeypatch, "mipnerf360", server.files["360_v2.zip"])
    assert "360_v2.zip matches its known SHA-256" in fetch("robustnerf", "mipnerf360")
    for folder in ("robustnerf/yoda", "mipnerf360/garden"):
        found = read_capture(find_capture(data / folder))
        for ours, theirs in zip(original.train + original.test, found.train + found.test, strict=True):
            assert np.array_equal(ours.image, theirs.image) and np.array_equal(ours.viewmat, theirs.viewmat)


def test_a_fetched_on_the_go_scene_is_read_with_its_split(fetch, server, data):
    from viewaudit.data.capture_files import find_capture
    from viewaudit.data.colmap import read_capture
    from viewaudit.data.tabletop import Tabletop, tabletop_capture

    views = tabletop_capture(Tabletop(occlusion=0.02, views=20, test_views=2, width=256, points=300)).train
    scene, frames = {"split.json": json.dumps({"clutter": list(range(1, 20)), "extra": [0]}).encode()}, []
    for index, view in enumerate(views):
        Image.fromarray(view.image).save(photo := io.BytesIO(), "JPEG", quality=98)
        scene[name := f"images/IMG_{index:04}.JPG"] = photo.getvalue()
        camtoworld = np.linalg.inv(view.viewmat) @ np.diag([1, -1, -1, 1])
        frames.append({"file_path": f"./{name}", "transform_matrix": camtoworld.tolist()})
    lens = {"w": 256, "h": 192, "fl_x": view.K[0, 0], "fl_y": view.K[1, 1], "cx": 128, "cy": 96}
    scene["transforms.json"] = json.dumps(lens | {"frames": frames}).encode()
    server.files[ZIP] = zipped(inside("on-the-go/patio", scene) | inside("on-the-go/spot", scene))
    fetch("on-the-go")
    found = read_capture(find_capture(data / "on-the-go" / "patio"))
    assert (len(found.train), [view.name for view in found.test]) == (19, ["IMG_0000"])
    np.testing.assert_allclose(found.test[0].viewmat, views[0].viewmat, atol=1e-9)


def test_objaverse_gets_its_list_beside_the_objects_and_keeps_a_finished_download(fetch, server, data):
    from viewaudit.data.render_folders import RenderFolders, find_rendered_objects, objaverse_split
    from viewaudit.geometry.cameras import opengl_worldtocams

    orbit, renders = np.array([1.0, 0.5, 2.0]), {}
    for name, colour in {"aa": "red", "bb": "blue"}.items():
        Image.new("RGBA", (8, 8), colour).save(image := io.BytesIO(), "PNG")
        np.save(camera := io.BytesIO(), opengl_worldtocams(orbit))
        renders |= {f"{name}/000.png": image.getvalue(), f"{name}/000.npy": camera.getvalue()}
    listing = {"valid_paths.json": b'["bb", "aa"]', "__MACOSX/._valid_paths.json": b""}
    server.files["valid_paths.json.zip"] = zipped(listing)
    assert "views_release.tar.gz: the server answered 404" in fetch("objaverse", status=2)
    assert not (data / "objaverse").exists()

    server.files = {"views_release.tar.gz": tar_gz(inside("views_release", renders))}
    fetch("objaverse")
    root = data / "objaverse"
    images, orbits = RenderFolders(root, objaverse_split(root)[0], 1, 4).read([0], [0])
    assert (images == [0, 0, 255]).all() and np.allclose(orbits, orbit)
    assert [found.folder for found in find_rendered_objects(root)] == [root / "aa"]
    assert all(name.startswith("objaverse/") for name in files_in(data))


def test_a_wrong_checksum_is_refused_and_only_our_copy_is_dropped(fetch, server, data):
    server.files["360_v2.zip"] = content = zipped(SCENES)
    errors = fetch("mipnerf360", status=2)
    assert hashlib.sha256(content).hexdigest() in errors and DATASETS["mipnerf360"].archives[0].sha256 in errors
    assert not files_in(data)
    (data / "360_v2.zip").write_bytes(content)
    assert "should have" in fetch("mipnerf360", status=2)
    assert files_in(data) == {"360_v2.zip": content}


@pytest.mark.parametrize("known", [False, True])
def test_the_users_own_archive_is_used_and_kept(fetch, server, data, monkeypatch, known):
    data.mkdir()
    (data / TAR).write_bytes(content := tar_gz(SCENES))
    if known:
        pin(monkeypatch, "robustnerf", content)
    assert ("matches" if known else "not checked") in fetch("robustnerf")
    assert files_in(data) == inside("robustnerf", SCENES) | {TAR: content} and not server.asked


@pytest.mark.parametrize(
    ("theirs", "status"),
    [("robustnerf/mine/a.JPG", 0), ("robustnerf/notes.txt", 2), (f"robustnerf/{TAR}", 2), ("robustnerf", 2)],
)
def test_the_users_files_are_left_alone(fetch, server, data, theirs, status):
    (data / theirs).parent.mkdir(parents=True)
    (data / theirs).write_bytes(b"mine")
    assert ("in the way" if status else "already there") in fetch("robustnerf", status=status)
    assert files_in(data) == {theirs: b"mine"} and not server.asked


def test_an_empty_folder_on_another_disk_is_filled_through_its_link(fetch, server, data, tmp_path):
    (scratch := tmp_path / "scratch" / "scenes").mkdir(parents=True)
    data.mkdir()
    (data / "robustnerf").symlink_to(scratch)
    server.files[TAR] = tar_gz(SCENES)
    fetch("robustnerf")
    assert files_in(scratch.parent) == inside("scenes", SCENES) and (data / "robustnerf").is_symlink()


def test_no_network_names_the_file_and_where_to_put_it(fetch, data):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        errors = fetch("robustnerf", status=2, mirror=mirror)
    assert f"{mirror}/{TAR}: there is no network" in errors and str(data / TAR) in errors
    assert "must start with http" in fetch("robustnerf", status=2, mirror=data)


def test_a_transfer_that_breaks_off_is_not_kept(fetch, server, data):
    content = tar_gz(SCENES)
    server.files[TAR], server.headers = content[:-100], {"Content-Length": len(content)}
    assert "broke off" in fetch("robustnerf", status=2) and not files_in(data)
    server.files[TAR] = content
    fetch("robustnerf")


def flipped(content, at=20_000):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


SECOND_HEADER = 512 + 79 * 512  # after the first header and NOISE
DAMAGED = {
    "gzip cut": tar_gz(SCENES)[:20_000],
    "gzip without its CRC": tar_gz(SCENES)[:-8],
    "gzip with a flipped bit": flipped(tar_gz(SCENES)),
    "tar cut in a file": tar(SCENES)[:20_000],
    "tar cut between files": tar(SCENES)[:SECOND_HEADER],
    "tar with a broken header": tar(SCENES)[:SECOND_HEADER] + b"x" + tar(SCENES)[SECOND_HEADER + 1 :],
    "zip cut": zipped(SCENES)[:-30],
    "zip with a flipped bit": flipped(zipped(SCENES)),
    "zip with a wrong length in its index": flipped(zipped(SCENES), zipped(SCENES).index(b"PK\x01\x02") + 33),
    "zip with a wrong offset of its index": flipped(zipped(SCENES), -4),
    "web page": b"<html>Please log in</html>",
    "nothing": b"",
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damage_is_caught_with_no_length_or_checksum_to_go_by(fetch, server, data, damage):
    server.files[TAR], server.headers = DAMAGED[damage], {"Content-Length": None}
    errors = fetch("robustnerf", status=2)
    (kept,) = files_in(data)
    assert f"{data / kept} is cut short, damaged or not an archive" in errors and not (data / "robustnerf").exists()


def test_an_empty_archive_is_no_dataset(fetch, server):
    server.files[ZIP] = zipped({})
    assert "holds no files" in fetch("on-the-go", status=2)


@both_formats
@pytest.mark.parametrize(
    "members",
    [
        {"../../../../escaped": b"x"},
        {"top/yoda/../yoda/b": b"x"},
        {"..\\escaped": b"x"},
        {"{outside}/escaped": b"x"},
        {"top/out": link("{outside}")},
        {"top/out": link("../../..")},
        {"top/out": link("..")},  # inside the archive, but outside once the wrapper is stripped
        {"top/out": link("{outside}"), "top/out/escaped": b"x"},
        {"top/in": link("yoda"), "top/in/through": b"x"},
        {"top/yoda": b"a file where a folder is"},
        {"top/device": (tarfile.CHRTYPE, "")},
        {"top/pipe": (tarfile.FIFOTYPE, "")},
    ],
    ids=str,
)
def test_members_that_could_do_harm_are_refused(fetch, server, data, tmp_path, name, file, pack, members):
    def placed(value):
        return value if isinstance(value, bytes) else (value[0], value[1].format(outside=tmp_path))

    members = {key.format(outside=tmp_path): placed(value) for key, value in members.items()}
    server.files[file] = pack(inside("top", SCENES) | members)
    assert "is refused" in fetch(name, status=2)
    assert [Path(kept).name for kept in files_in(tmp_path)] == [file] and not (data / name).exists()


def test_a_hard_link_to_a_file_outside_is_refused(fetch, server, tmp_path):
    (tmp_path / "mine").write_bytes(b"mine")
    server.files[TAR] = tar_gz(SCENES | {"out": (tarfile.LNKTYPE, str(tmp_path / "mine"))})
    assert "the link 'out' leaves its folder" in fetch("robustnerf", status=2)


@both_formats
def test_links_inside_work_and_a_chain_of_them_stays_inside(fetch, server, data, name, file, pack):
    links = {"yoda/images_1": link("images"), "yoda/up": link(".."), "chain": link("yoda/up/..")}
    hard = {"top/same": (tarfile.LNKTYPE, "top/yoda/images/a.JPG")} if file == TAR else {"top/same": NOISE}
    server.files[file] = pack(inside("top", SCENES | links) | hard)
    fetch(name)
    assert (data / name / "yoda/images_1/a.JPG").read_bytes() == (data / name / "same").read_bytes() == NOISE
    assert (data / name / "chain").resolve().is_relative_to(data / name)


@both_formats
@pytest.mark.parametrize("members", [{"big": bytes(2_000_000)}, {f"empty/{index}": b"" for index in range(2000)}])
def test_an_archive_past_the_limit_is_refused(fetch, server, data, monkeypatch, name, file, pack, members):
    change(monkeypatch, name, limit_gigabytes=0.001)
    server.files[file] = pack(SCENES | members)
    assert "limit of 0.001 GB" in fetch(name, status=2)
    assert [Path(kept).name for kept in files_in(data)] == [file]


@pytest.mark.parametrize("last", [{"big": bytes(2_000_000)}, {"../out": b""}], ids=["size", "path"])
def test_a_zip_is_refused_before_anything_is_written(tmp_path, last):
    (tmp_path / ZIP).write_bytes(zipped(SCENES | last))
    with pytest.raises(ValueError, match="is refused"):
        unpack(tmp_path / ZIP, tmp_path / "out", 0.001)
    assert not any((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("length", "body"), [(10**15, b""), (None, bytes(2_000_000))], ids=["declared", "streamed"])
def test_a_download_past_the_limit_is_refused(fetch, server, data, monkeypatch, length, body):
    change(monkeypatch, "robustnerf", limit_gigabytes=0.001)
    server.files[TAR], server.headers = body, {"Content-Length": length}
    assert "limit of 0.001 GB" in fetch("robustnerf", status=2) and not files_in(data)


@both_formats
@pytest.mark.parametrize(("free", "downloads"), [(60_000, 2), (500_000, 1)], ids=["to download", "to unpack"])
def test_too_little_room_is_refused(fetch, server, data, monkeypatch, name, file, pack, free, downloads):
    server.files[file] = pack(members := SCENES | {"big": bytes(1_000_000)})
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
        assert "GB are free" in fetch(name, status=2) and not (data / name).exists()
    fetch(name)
    assert files_in(data) == inside(name, members) and len(server.asked) == downloads


def test_a_disk_that_fills_leaves_no_half_of_a_dataset(fetch, server, data, monkeypatch):
    def copy(source, target, _):
        target.write(source.read(1))
        if target.name.endswith("b.JPG"):
            raise OSError(errno.ENOSPC, "No space left on device")

    server.files[TAR] = tar_gz(SCENES)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", copy)
        assert "is full" in fetch("robustnerf", status=2)
    assert [Path(kept).name for kept in files_in(data)] == [TAR]
    fetch("robustnerf")
    assert files_in(data) == inside("robustnerf", SCENES) and server.asked == [TAR]


def test_a_kill_in_the_download_leaves_nothing_that_is_trusted(fetch, start_fetch, server, data):
    server.files[TAR] = tar_gz(SCENES)
    server.go_on.clear()
    process = start_fetch()
    assert server.halfway.wait(60)
    process.kill()
    process.wait()
    assert files_in(data) and not (data / "robustnerf").exists()
    server.go_on.set()
    fetch("robustnerf")
    assert files_in(data) == inside("robustnerf", SCENES)


def test_a_kill_in_the_unpacking_leaves_nothing_that_is_trusted(fetch, server, data):
    server.files[TAR] = tar_gz(SCENES)
    code = "import os, shutil, viewaudit.cli; shutil.copyfileobj = lambda *_: os._exit(9); viewaudit.cli.main()"
    arguments = "data", "fetch", "robustnerf", "--data", data, "--mirror", server.url
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 9
    assert any(data.rglob("a.JPG")) and not (data / "robustnerf").exists()
    fetch("robustnerf")
    assert files_in(data) == inside("robustnerf", SCENES) and server.asked == [TAR]


def test_two_fetches_at_once_download_once_and_show_progress_on_standard_error(start_fetch, server, data):
    server.files[TAR] = tar_gz(SCENES)
    server.go_on.clear()
    first = start_fetch()
    assert server.halfway.wait(60)
    second = start_fetch()
    assert "Waiting for another fetch" in second.stderr.readline()
    server.go_on.set()
    output, errors = first.communicate(timeout=60)
    assert not output and f"Downloading {TAR}" in errors and f"Unpacking {TAR}" in errors
    assert (first.returncode, second.wait(60), server.asked) == (0, 0, [TAR])
    assert files_in(data) == inside("robustnerf", SCENES)


def test_a_tar_is_read_once_and_its_members_are_not_remembered(tmp_path, monkeypatch):
    class Counted(io.FileIO):
        total = 0

        def read(self, size=-1):
            Counted.total += len(chunk := super().read(size))
            return chunk

    def peak(count):
        sizes = 0, 100, 512, 3000
        members = {f"{index % 7}/{index}": NOISE[: sizes[index % 4]] for index in range(count)}
        (file := tmp_path / f"{count}.tar.gz").write_bytes(tar_gz(members))
        Counted.total = 0
        tracemalloc.start()
        unpack(file, tmp_path / str(count), 1)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert Counted.total == file.stat().st_size + 2  # the first two bytes tell the format
        return highest

    plain = Path.open
    monkeypatch.setattr(Path, "open", lambda path, mode, **_: Counted(path) if mode == "rb" else plain(path, mode))
    monkeypatch.setattr(sys, "intern", str)  # pathlib interns names, and the table of them is resized now and then
    few = peak(100)
    assert peak(2100) - few < 2000 * 50  # a remembered header takes about 400 bytes
