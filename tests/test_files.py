import os
import sys
from pathlib import Path

import pytest
import torch

from recbole_ext import InputError
from recbole_ext.system.files import refuse_input_as_output, replacing, write_text
from recbole_ext.system.storage import load_tensors, save_tensors

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and /dev/fd")


def test_a_failed_write_leaves_nothing():
    with pytest.raises(ZeroDivisionError), replacing(Path("a/b/c")) as scratch:
        scratch.write_text(str(1 / scratch.write_text("")))
    assert os.listdir() == []


@posix
def test_a_link_is_written_through_and_permissions_stay():
    Path("link").symlink_to("target")
    write_text(Path("link"), "first")
    Path("target").chmod(0o600)
    write_text(Path("link"), "second")
    assert Path("link").is_symlink()
    assert (Path("target").read_text(), Path("target").stat().st_mode & 0o777) == ("second", 0o600)
    with pytest.raises(InputError, match="is an input"):
        refuse_input_as_output(Path("link"), [None, Path("target")])


@posix
def test_a_pipe_is_written_to():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(Path("pipe"), "rows")
        assert (reader.read(), Path("pipe").is_fifo()) == ("rows", True)


@posix
def test_a_file_that_the_shell_opened_keeps_its_lines():
    Path("out").write_text("earlier\n")
    with open("out", "a") as file:
        Path("stdout").symlink_to(f"/dev/fd/{file.fileno()}")
        write_text(Path("stdout"), "rows\n")
        file.write("later\n")
    assert Path("out").read_text() == "earlier\nrows\nlater\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nothing_stays_mapped_after_loading():
    save_tensors(path := Path("weights").absolute(), {"w": torch.ones(5000)}, {})
    stored = load_tensors(path)
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert stored.tensors["w"].sum() == 5000
