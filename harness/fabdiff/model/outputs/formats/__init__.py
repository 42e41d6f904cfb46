"""The formats that fabdiff recognises. A new one is a file here, and an entry in TABLES."""

from fabdiff.model.outputs.formats import json_objects
from fabdiff.model.outputs.formats.fabtests import Fabtests, FiPingpong
from fabdiff.model.outputs.formats.google_benchmark import GoogleBenchmark
from fabdiff.model.outputs.formats.imb import Imb
from fabdiff.model.outputs.formats.nccl import Nccl
from fabdiff.model.outputs.formats.netpipe import Netpipe
from fabdiff.model.outputs.formats.osu import Osu
from fabdiff.model.outputs.formats.perftest import Perftest
from fabdiff.model.outputs.formats.table import Table

TABLES: tuple[type[Table], ...] = (
    Osu,
    Imb,
    Netpipe,
    Fabtests,
    FiPingpong,
    Perftest,
    Nccl,
    GoogleBenchmark,
)
NAMES = (*(table.name for table in TABLES), json_objects.NAME)
