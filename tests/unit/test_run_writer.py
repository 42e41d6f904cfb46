"""A run whose trials did not reach the disk must say so."""

import errno
import os

import pytest

from fabdiff.base.errors import FabdiffError
from fabdiff.store.directory import RunWriter
from support.made_up import header_of


@pytest.fixture
def writer(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    writer = RunWriter(tmp_path)
    writer.write_header(header_of([{"wait": "spin"}]))
    monkeypatch.setattr(os, "fdatasync", fail)
    return writer


def test_an_error_of_the_last_sync_is_told(writer):
    """NFS reports a full quota only when the data is flushed."""
    with pytest.raises(FabdiffError, match="quota exceeded"), writer:
        pass


def test_an_error_of_the_last_sync_hides_no_earlier_one(writer):
    with pytest.raises(KeyboardInterrupt), writer:
        raise KeyboardInterrupt
