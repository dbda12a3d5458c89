"""Nothing that a user brings, or that another account can write, is run as code or allowed to fill the memory."""

import gzip
import os
import pickle
import re
import sys
import tarfile
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from capped_python import printed_under_cap

from viewaudit import kernel_cache, processes
from viewaudit.errors import UserError
from viewaudit.runs.fingerprints import PACKAGE

SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def files_with(pattern):
    return {name for name, source in SOURCES.items() if re.search(pattern, source)}


def test_only_the_reviewed_files_unpickle_and_none_runs_remote_code():
    # The first two are tested below. A worker takes its jobs from the scheduler that its user chose.
    assert files_with(r"pickle\.(load|Unpickler)|from pickle") == {"kernel_cache.py", "processes.py", "runs/worker.py"}
    assert not files_with(r"allow_pickle=(?!False)|read_pickle|joblib\.load|torch\.load\((?!.*weights_only=True)")
    assert not files_with(r"trust_remote_code|torch\.hub\.load|from_pretrained\((?!None)|custom_pipeline|lpips\.LPIPS")
    assert not files_with(r"(?<![\w.])(eval|exec)\(|shell=True|os\.system|yaml\.(unsafe|full)_load")


@pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")
@pytest.mark.parametrize("exposure", ["mode", "owner"])
def test_a_compiled_kernel_that_another_account_could_write_is_not_loaded(exposure, tmp_path):
    entries = kernel_cache._Entries(tmp_path / "kernel", b"stamp")
    entries.save("key", "code")
    assert entries.load("key") == "code"
    (file,) = tmp_path.iterdir()
    if exposure == "mode":
        file.chmod(0o666)
    elif os.getuid() == 0:
        os.chown(file, 54321, -1)
    else:
        pytest.skip("only root can give a file away")
    assert entries.load("key") is None


def test_an_outcome_that_no_child_wrote_is_not_unpickled(tmp_path):
    class Planted:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (file := tmp_path / ".outcome-0").write_bytes(bytes(32) + pickle.dumps(Planted()))
    with pytest.raises(UserError, match="not written by this run"):
        processes._first_outcome([SimpleNamespace(poll=lambda: None)], [file], b"key")
    assert not (tmp_path / "ran").exists()


def tar_of_zeros(kind, path):
    """One member that claims 1 GB, and has it: gzip lets members follow each other."""
    info = tarfile.TarInfo("a")
    info.type, info.size = kind, 2**30
    path.write_bytes(gzip.compress(info.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(bytes(2**20)) * 1025)


def one_zipped(name, compression, path):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr(name, bytes(2**20))


UNPACK = """try:
    unpack(*map(Path, sys.argv[1:]), 0.5)
except UserError as error:
    print(error)"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize(
    ("write", "words"),
    [
        (partial(tar_of_zeros, tarfile.REGTYPE), "limit of 0.5 GB"),
        (partial(tar_of_zeros, tarfile.GNUTYPE_LONGNAME), "a header claims"),
        (partial(tar_of_zeros, tarfile.XHDTYPE), "a header claims"),
        (partial(one_zipped, "a", zipfile.ZIP_BZIP2), "deflate"),
        (partial(one_zipped, "../a", zipfile.ZIP_DEFLATED), "could leave its folder"),
    ],
)
def test_an_archive_is_refused_under_a_memory_cap_with_nothing_written(write, words, tmp_path):
    write(archive := tmp_path / "archive")
    imports = "from viewaudit.data.archives import UserError, unpack"
    assert words in printed_under_cap(imports, UNPACK, archive, tmp_path / "out")[0]
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [archive]
